//! Runs kernels that `build.rs` compiled. Try `cargo run`.

use quern::{Device, TensorOf};

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

fn main() -> quern::Result<()> {
    let device = Device::open()?;
    let kernels = kernels::load(&device)?;

    let spot = TensorOf::from_slice(&device, [3, 3], &[0., 0., 0., 0., 16., 0., 0., 0., 0.])?;
    let blurred = kernels.blur(&spot)?;
    println!("middle row: {:?}", kernels.row(&blurred, 1)?.to_vec()?);

    // Launching does not wait, so a fault comes with the next read.
    if let Err(fault) = kernels.row(&blurred, 3)?.to_vec() {
        println!("{fault}");
    }
    Ok(())
}
