//! Uses the library as the first release had it, with objects of `quern::ocl`.

use std::error::Error;

use quern::build::Compiler;
use quern::{
    Bundle, Device, ErrorKind, LoadOptions, Scalar, StageTime, Tensor, TensorOf, Via, ocl,
};

const SOURCE: &str = "map divide(uniform a: i32, b: i32) -> i32 { a / b }";

pub fn main() -> Result<(), Box<dyn Error>> {
    let opened = Device::open()?;
    let id = ocl::Device::from(opened.queue().device()?);
    let platform = opened.context().platform()?.ok_or("no platform")?;
    let context = ocl::Context::builder().platform(platform.into()).devices(id).build()?;
    let queue = ocl::Queue::new(&context, id, None)?;
    let own =
        ocl::Buffer::builder().queue(queue.clone()).len(2).copy_host_slice(&[2, 3]).build()?;

    let device = Device::from_queue(&queue)?;
    let bundle = Bundle::from_bytes(&Compiler::new().bundle_source("k.qn", SOURCE)?.to_bytes())?;
    let options = LoadOptions::default().via(Via::Source).cache(None);
    let divide = device.load_with(&bundle, options)?.kernel("divide")?;
    let b = device.wrap(&own, Scalar::I32, [2])?;
    let (outputs, times) = divide.call().arg("a", 12).arg("b", &b).profile()?;
    let result: TensorOf<i32> = outputs.tensor("result")?.typed()?;
    assert_eq!(result.to_vec()?, [6, 4]);
    assert!(matches!(times[..], [StageTime { stage: 0, dispatches: 1, .. }]));
    let _: &ocl::core::Mem = result.as_mem();

    b.write(&Tensor::from_slice([2], &[1, 0])?)?;
    divide.call().arg("a", 1).arg("b", &b).arg("result", &result).launch()?;
    device.flush()?;
    assert_eq!(device.wait().map_err(|error| error.kind()), Err(ErrorKind::Fault));
    device.release_scratch();
    Ok(())
}
