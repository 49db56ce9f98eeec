//! Develops a raw frame with the kernels of `photo.qn`:
//! `cargo run --release --example photo -- examples/ink/coffee.jpg developed.png`.

mod cube;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use quern::build::Compiler;
use quern::{Call, Device, DeviceTensor, ImageKind, Kernel, Scalar, Tensor};

/// Develops a raw frame, and prints each kernel's time and the result's histogram.
#[derive(Parser)]
struct Arguments {
    /// An RGGB mosaic, as a 16-bit grey PNG or .npy file. A colour picture is first made into one.
    input: PathBuf,
    /// A PNG or JPEG file to write.
    output: PathBuf,
    /// The sensor's reading in the dark.
    #[arg(long, default_value_t = 0.0)]
    black: f32,
    /// Its reading when saturated.
    #[arg(long, default_value_t = 65535.0)]
    white: f32,
    /// The white balance: what red, green and blue are multiplied by.
    #[arg(long, num_args = 3, action = clap::ArgAction::Set, default_values_t = [2.0, 1.0, 1.6])]
    gains: Vec<f32>,
    /// How large a difference of colour is taken for noise, from 0 to 1.
    #[arg(long, default_value_t = 0.05)]
    noise: f32,
    /// A 3D colour table in the .cube format, in place of the built-in look.
    #[arg(long)]
    table: Option<PathBuf>,
    /// The strength of the unsharp mask.
    #[arg(long, default_value_t = 0.5)]
    sharpen: f32,
    /// The result's width in pixels. The default is the frame's.
    #[arg(long, value_parser = clap::value_parser!(i32).range(1..))]
    width: Option<i32>,
}

fn main() -> ExitCode {
    develop(&Arguments::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn develop(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let &Arguments { black, white, noise, sharpen, width, .. } = arguments;
    let gains: [f32; 3] = arguments.gains[..].try_into()?;
    if !(black < white && noise > 0.0 && gains.iter().all(|&gain| gain > 0.0)) {
        return Err("--white must exceed --black, and --noise and --gains must be positive".into());
    }
    let input = Tensor::load(&arguments.input)?;
    if !matches!(
        (input.scalar(), input.shape()),
        (Scalar::U16, [_, _]) | (Scalar::U8, [_, _, 3 | 4])
    ) {
        let found = format!("{:?} of {}", input.shape(), input.scalar());
        return Err(format!("expected 16-bit grey or 8-bit colour, found {found}").into());
    }
    let table = arguments.table.as_deref().map(cube::read).transpose()?;

    let device = Device::open()?;
    let bundle =
        Compiler::new().device(&device).bundle_source("photo.qn", include_str!("photo.qn"))?;
    let program = device.load(&bundle)?;
    let kernel = |name| program.kernel(name);
    let table = match table {
        Some(table) => table,
        None => stage(&kernel("film")?, |it| it.arg("size", 17))?.read()?,
    };
    let table = device.image(ImageKind::Image3d, Scalar::F32, &table)?;

    let mut x = device.share(input)?;
    if x.shape().len() == 3 {
        x = x.slice(2, ..3)?;
        x = stage(&kernel("expose")?, |it| {
            it.arg("pixel", &x).arg("gains", gains).arg("black", black).arg("white", white)
        })?;
    }
    let aspect = x.shape()[0] as f64 / x.shape()[1] as f64;
    let columns = width.unwrap_or(x.shape()[1] as i32);
    let rows = (aspect * f64::from(columns)).round().max(1.0) as i32;
    x = stage(&kernel("develop")?, |it| {
        let sensor = it.arg("raw", &x).arg("gains", gains).arg("black", black).arg("white", white);
        let look = sensor.arg("noise", noise).arg("table", &table).arg("amount", sharpen);
        look.arg("rows", rows).arg("columns", columns)
    })?;
    let counts = stage(&kernel("histogram")?, |it| it.arg("x", &x))?;

    x.into_host()?.save(&arguments.output)?;
    print_histogram(&counts.read()?.to_vec()?);
    Ok(())
}

/// Runs a kernel to its end, prints its time, and gives its `result`.
fn stage<'a>(
    kernel: &'a Kernel,
    bind: impl FnOnce(Call<'a>) -> Call<'a>,
) -> quern::Result<DeviceTensor> {
    let (outputs, times) = bind(kernel.call()).profile()?;
    let time: Duration = times.iter().map(|it| it.elapsed).sum();
    println!("{:8.1} ms  {}", time.as_secs_f64() * 1e3, kernel.name());
    outputs.tensor("result")
}

/// One line a channel, with four levels to a bar.
fn print_histogram(counts: &[u32]) {
    const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    println!();
    for (name, counts) in ["red", "green", "blue"].into_iter().zip(counts.chunks(256)) {
        let heights = counts.chunks(4).map(|it| it.iter().copied().map(u64::from).sum::<u64>());
        let tallest = heights.clone().fold(1, u64::max);
        let bars: String = heights.map(|it| BARS[(8 * it).div_ceil(tallest) as usize]).collect();
        println!("{name:>5} {bars} {} at 0, {} at 255", counts[0], counts[255]);
    }
}
