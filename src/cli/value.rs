//! The `VALUE`s that stand for tensors, and the flags for printing them.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use super::Failure;
use super::flags::choice;
use crate::error::{Result, bail};
use crate::tensor::files::{Address, Loaded};
use crate::tensor::parse::Text;
use crate::tensor::{PrintMode, Tensor};
use crate::types::Scalar;

/// Reads a tensor string, `@FILE`, `SHAPExTYPE=@FILE` or `SHAPExTYPE=random`. `origin` is what
/// errors call the text, and `wanted` is the type that it is read for, if any.
pub fn read(value: &str, origin: &str, seed: u64, wanted: Option<Scalar>) -> Result<Loaded> {
    if value.trim_start().starts_with('@') {
        return address(value.trim_start())?.wanting(wanted).load();
    }
    let text = Text::new(value, origin);
    let (header, contents) = value.split_once('=').unwrap_or((value, ""));
    let (tensor, mode) = match (contents.trim(), contents.trim_start().strip_prefix('@')) {
        ("random", _) => {
            let (view, mode) = text.header(header)?;
            (Tensor::random(view.scalar, view.shape, seed)?, mode)
        }
        (_, Some(path)) => {
            let (view, mode) = text.header(header)?;
            (Tensor::load_raw(expand_home(path), view.scalar, view.shape)?, mode)
        }
        _ => match text.tensor() {
            Err(_) if Path::new(value).is_file() => {
                bail!(Data, "{origin}: a file is written `@{value}`, found `{value}`")
            }
            parsed => parsed?,
        },
    };
    Ok(Loaded { tensor, is_picture: false, mode })
}

/// Reads `@FILE` or `@FILE:KEY`, whose `@` may be left out where only a file can be meant.
pub fn address(text: &str) -> Result<Address> {
    match text.strip_prefix('@').unwrap_or(text) {
        "" => bail!(Data, "expected the name of a file, found `{text}`"),
        path => Ok(Address::new(&expand_home(path))),
    }
}

/// Shells leave a `~` alone when it comes after `@`.
fn expand_home(path: &str) -> PathBuf {
    let within_home = path.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest)));
    within_home.unwrap_or_else(|| path.into())
}

#[derive(Args, Clone)]
pub struct PrintFlags {
    /// Print the same bytes as hex, signed, unsigned or float
    #[arg(long, value_name = "MODE", value_parser = choice(PrintMode::LETTERS))]
    pub print_mode: Option<PrintMode>,
    /// Elide a printed tensor after this many elements
    #[arg(long, value_name = "N", default_value_t = 1024, allow_negative_numbers = true)]
    max_entries: usize,
}

impl PrintFlags {
    /// Refuses a mode that the tensor cannot be shown in.
    pub fn check(&self, tensor: &Tensor) -> Result<()> {
        tensor.display(self.print_mode.unwrap_or_default(), 0).map(drop)
    }

    /// Prints one line on standard output.
    pub fn print(&self, prefix: &str, tensor: &Tensor) -> Result<(), Failure> {
        let shown = tensor.display(self.print_mode.unwrap_or_default(), self.max_entries)?;
        let mut out = BufWriter::new(io::stdout().lock());
        writeln!(out, "{prefix}{shown}")?;
        Ok(out.flush()?)
    }
}
