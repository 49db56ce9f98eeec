//! Prints the outcome of each shared case, through the module that `--emit rust` writes.

#![deny(warnings)]

mod kernels;

use quern::{Device, Element, ImageKind, ImageOf, Result, Scalar, Stored, Tensor, TensorOf};

fn tensor<T: Element>(device: &Device, shape: &[usize], bytes: &[u8]) -> Result<TensorOf<T>> {
    device.upload(&Tensor::from_bytes(T::SCALAR, shape, bytes)?)?.typed()
}

fn structs<T: Stored>(device: &Device, shape: &[usize], bytes: &[u8]) -> Result<TensorOf<T>> {
    device.upload(&Tensor::from_bytes(Scalar::U8, shape, bytes)?)?.structs()
}

fn image(device: &Device, kind: ImageKind, shape: &[usize], bytes: &[u8]) -> Result<ImageOf<f32>> {
    ImageOf::new(device, kind, &Tensor::from_bytes(Scalar::F32, shape, bytes)?)
}

fn run(case: impl FnOnce() -> Result<Vec<Tensor>>) {
    match case() {
        Ok(outputs) => {
            print!("gives");
            for output in outputs {
                print!(" ");
                output.shape().iter().for_each(|extent| print!("{extent},"));
                output.as_bytes().unwrap().iter().for_each(|byte| print!("{byte:02x}"));
            }
            println!();
        }
        Err(failure) => println!("fails {failure}"),
    }
}

fn check_structs(device: &Device, kernels: &kernels::Kernels) -> Result<()> {
    use kernels::{Span, load};

    assert_eq!((size_of::<load>(), align_of::<load>()), (load::BYTES, 4));
    let [first, second] = [3, -4].map(|class| Span { class, NULL: class < 0 });
    let one = load { self_: 1, int: [1., 2., 3.], lambda: [first, second] };
    let all = TensorOf::from_structs(device, [2], &[one; 2])?;
    let spans = kernels.advance(&all, one)?;
    assert_eq!(all.to_structs()?, [load { self_: 2, int: [2., 4., 6.], ..one }; 2]);
    kernels.widen_into(&spans, &spans)?;
    assert_eq!(spans.to_structs()?, [Span { class: -8, NULL: false }; 2]);
    assert!(spans.slice(1, 1..)?.to_structs().is_err());
    assert!(TensorOf::from_structs(device, [3], &[one; 2]).is_err());
    Ok(())
}

fn check_a_map_in_place(device: &Device, kernels: &kernels::Kernels) -> Result<()> {
    let whole = TensorOf::from_slice(device, [6], &[1, 2, 3, 4, 5, 6])?;
    let odd_backwards = whole.step_by(0, -2)?;
    kernels.add_into(&odd_backwards, &odd_backwards, &odd_backwards)?;
    kernels.add_into(&whole.step_by(0, 2)?, &odd_backwards, &odd_backwards)?;
    assert_eq!(whole.to_vec()?, [1, 9, 3, 11, 5, 13]);
    assert!(kernels.add_into(&whole.step_by(0, -1)?, &whole, &whole).is_err());
    Ok(())
}

fn main() -> Result<()> {
    let device = &Device::open()?;
    let kernels = kernels::load(device)?;
    include!("cases.inc");
    check_structs(device, &kernels)?;
    check_a_map_in_place(device, &kernels)
}
