//! A two-layer network that computes exclusive or. Four launches pass their tensors along on the
//! device, and the host waits only once, to read the answer: `cargo run --example chain`.

use quern::build::Compiler;
use quern::{Device, DeviceTensor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bundle = Compiler::new().bundle_source("kernels.qn", include_str!("kernels.qn"))?;
    let device = Device::open()?;
    let program = device.load(&bundle)?;
    let (dense, relu) = (program.kernel("dense")?, program.kernel("relu")?);
    let classify = program.kernel("classify")?;

    let upload = |text: &str| device.upload(&text.parse()?);
    let layer = |x: &DeviceTensor, w: &str, bias: &str| {
        // The weights are written one output to a row. Transposing them copies nothing.
        let (w, bias) = (upload(w)?.transpose(), upload(bias)?);
        dense.call().arg("x", x).arg("w", &w).arg("bias", &bias).launch()?.tensor("y")
    };

    let inputs = upload("4x2xf32=[0 0][0 1][1 0][1 1]")?;
    let hidden = layer(&inputs, "2x2xf32=[1 1][1 1]", "2xf32=0 -1")?;
    let hidden = relu.call().arg("leak", 0.01f32).arg("v", &hidden).launch()?.tensor("result")?;
    let scores = layer(&hidden, "2x2xf32=[-1 2][1 -2]", "2xf32=1 0")?;
    let classes = classify.call().arg("scores", &scores).launch()?.tensor("class")?;

    println!("{}", classes.read()?);
    Ok(())
}
