//! `quern tensor`

use clap::Args;

use super::value::{self, PrintFlags};
use super::{Failure, files};
use crate::tensor::files::{Loaded, save_all};
use crate::tensor::parse::element;
use crate::types::Scalar;

/// Print a tensor, or convert it to another file format, type or layout
#[derive(Args)]
#[command(after_help = "Examples:
  quern tensor @model.safetensors:fc.bias
  quern tensor @photo.jpg --layout HWC:CHW --cast f32 -o @planar.npy")]
pub struct Tensor {
    /// A tensor string, @FILE, SHAPExTYPE=@FILE for raw bytes, or SHAPExTYPE=random
    value: String,
    /// Save it instead: .npy, .npz, .safetensors, .png, .jpg, .txt, or .bin for raw bytes
    #[arg(short, long, value_name = "@FILE")]
    output: Option<String>,
    /// Convert the elements to this type, as `as` does
    #[arg(long, value_name = "TYPE", value_parser = scalar)]
    cast: Option<Scalar>,
    /// Reorder the axes, such as HWC:CHW
    #[arg(long, value_name = "FROM:TO", value_parser = reordering)]
    layout: Option<(String, String)>,
    /// Chooses the values of `random`
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    print: PrintFlags,
}

impl Tensor {
    pub fn run(mut self) -> Result<(), Failure> {
        let value = if self.value == "-" { "@-" } else { &self.value };
        let Loaded { mut tensor, mode, .. } = value::read(value, "<value>", self.seed, self.cast)?;
        if let Some((from, to)) = &self.layout {
            tensor = tensor.with_layout(from)?.to_layout(to)?;
        }
        match self.cast {
            Some(scalar) => tensor = tensor.cast(scalar)?,
            None => self.print.print_mode = self.print.print_mode.or(Some(mode)),
        }
        match self.output.as_deref().map(value::address).transpose()? {
            Some(address) if !files::is_standard_stream(&address.path) => {
                Ok(save_all(&[(address.or_key("tensor"), tensor)])?)
            }
            _ => self.print.print("", &tensor),
        }
    }
}

fn scalar(name: &str) -> Result<Scalar, &'static str> {
    element(name).map(|(scalar, _)| scalar).ok_or("expected a type such as u8 or f32")
}

fn reordering(text: &str) -> Result<(String, String), &'static str> {
    let (from, to) = text.split_once(':').ok_or("expected two layouts, such as HWC:CHW")?;
    Ok((from.into(), to.into()))
}
