//! `quern split`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use super::{Failure, files};
use crate::error::Error;
use crate::output::replace;
use crate::split::{DEFAULT_DELIMITER, SplitSource, split_source};

/// List the kernels of an OpenCL C file, or write each to a file that builds alone
#[derive(Args)]
#[command(after_help = "Examples:
  quern split kernels.cl
  quern build blur.qn | quern split - -o pieces")]
pub struct Split {
    /// OpenCL C with a delimiter line above each kernel, or `-`
    file: PathBuf,
    /// Write each kernel to DIR/NAME.cl, after the text that precedes the first delimiter
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// What starts the line above each kernel; the rest of that line is the kernel's name
    #[arg(long, value_name = "TEXT", default_value = DEFAULT_DELIMITER)]
    delimiter: String,
}

impl Split {
    pub fn run(self) -> Result<(), Failure> {
        let source = files::read_text(&self.file)?;
        let refuse = |cause: String| {
            Failure::Input(format!("cannot split `{}`: {cause}", files::display_name(&self.file)))
        };
        let pieces =
            split_source(&source, &self.delimiter).map_err(|error| refuse(error.to_string()))?;
        if pieces.names().len() == 0 {
            return Err(refuse(format!("no line starts with `{}`", self.delimiter)));
        }
        let Some(folder) = &self.output else {
            return pieces.names().try_for_each(|name| Ok(writeln!(io::stdout(), "{name}")?));
        };
        if let Some(name) = pieces.names().find(|name| name.contains(['/', '\\'])) {
            return Err(refuse(format!("`{name}` cannot be the name of a file")));
        }
        Ok(write_all(&pieces, folder).map_err(|cause| Error::io("write to", folder, cause))?)
    }
}

fn write_all(pieces: &SplitSource, folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    pieces.names().try_for_each(|name| {
        let source = pieces.source(name).expect("every listed kernel has a source");
        replace::write(&folder.join(format!("{name}.cl")), source.as_bytes())
    })
}
