//! Classifies a picture with ResNet-18. Every operator is in `resnet.qn`.

// Made by `quern build resnet.qn --emit rust-methods -o kernels.rs`.
mod kernels;
mod model;
mod timing;

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use quern::build::Compiler;
use quern::{Bundle, Device, Tensor};
use serde_json::Value;

use kernels::Kernels;
use model::Model;

/// Prints a picture's five likeliest classes, and the time of each layer.
#[derive(Parser)]
#[command(args_override_self = true)]
struct Arguments {
    /// A PNG or JPEG file, with 8-bit channels.
    picture: PathBuf,
    /// A .safetensors or .npz file, with timm's names for the tensors.
    #[arg(long)]
    weights: PathBuf,
    /// A Hugging Face config.json, whose `id2label` names the classes.
    #[arg(long)]
    labels: Option<PathBuf>,
    /// The side of the square that the network sees.
    #[arg(long, default_value_t = 224, value_parser = clap::value_parser!(i32).range(1..))]
    size: i32,
    /// What `quern build resnet.qn --precompile` made, which saves compiling as the program starts.
    #[arg(long)]
    bundle: Option<PathBuf>,
    /// Saves the logits to this file, such as logits.npy.
    #[arg(long)]
    logits: Option<PathBuf>,
    /// How many more runs to time.
    #[arg(long, default_value_t = 20)]
    runs: usize,
}

fn main() -> ExitCode {
    classify(&Arguments::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn classify(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let start = Instant::now();
    let picture = as_rgb(Tensor::load(&arguments.picture)?)?;
    let labels: Value = match &arguments.labels {
        Some(file) => serde_json::from_slice(&read(file)?)
            .map_err(|cause| format!("`{}` is not JSON: {cause}", file.display()))?,
        None => Value::Null,
    };
    let device = Device::open()?;
    let bundle = match &arguments.bundle {
        Some(file) => Bundle::from_bytes(&read(file)?)?,
        None => {
            Compiler::new().device(&device).bundle_source("resnet.qn", include_str!("resnet.qn"))?
        }
    };
    let kernels = Kernels::from(device.load(&bundle)?);
    let model = Model::load(&device, &kernels, &arguments.weights)?;

    let input = kernels.prepare(&device.share(picture)?.typed()?, arguments.size)?;
    let logits = model.forward(&input, |_, _| Ok(()))?;
    let (classes, probabilities) = kernels.likeliest(&logits)?;
    for (class, probability) in classes.to_vec()?.into_iter().zip(probabilities.to_vec()?) {
        let label = labels["id2label"][class.to_string()].as_str().unwrap_or_default();
        println!("{:5.1}%  {class:3}  {label}", 100.0 * probability);
    }
    println!("\nfirst answer after {:.2?} on {}", start.elapsed(), device.info().name);

    if let Some(file) = &arguments.logits {
        logits.read()?.save(file)?;
    }
    if arguments.runs > 0 {
        timing::report(&model, &input, arguments.runs)?;
    }
    Ok(())
}

/// Drops any alpha, and repeats grey in all three channels.
fn as_rgb(picture: Tensor) -> quern::Result<Tensor> {
    match *picture.shape() {
        [rows, columns] => as_rgb(picture.reshape([rows, columns, 1])?),
        [rows, columns, 1 | 2] => picture.slice(2, ..1)?.broadcast([rows, columns, 3])?.to_packed(),
        _ => picture.slice(2, ..3),
    }
}

fn read(file: &Path) -> Result<Vec<u8>, String> {
    fs::read(file).map_err(|cause| format!("cannot read `{}`: {cause}", file.display()))
}
