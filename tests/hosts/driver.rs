//! Prints the outcome of each shared case, through the module that `--emit rust` writes.

#![deny(warnings)]

mod kernels;

use quern::{Device, Element, ImageKind, ImageOf, Result, Scalar, Tensor, TensorOf};

fn tensor<T: Element>(device: &Device, shape: &[usize], bytes: &[u8]) -> Result<TensorOf<T>> {
    device.upload(&Tensor::from_bytes(T::SCALAR, shape, bytes)?)?.typed()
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

fn main() -> Result<()> {
    let device = &Device::open()?;
    let kernels = kernels::load(device)?;
    include!("cases.inc");
    Ok(())
}
