//! `quern split`

mod undelimited;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use super::{Failure, files};
use crate::error::Error;
use crate::output::replace;
use crate::split::{DEFAULT_DELIMITER, split_source};

/// List the kernels of an OpenCL C file, or write each to a file that builds alone
#[derive(Args)]
#[command(after_help = "Examples:
  quern split kernels.cl
  quern build blur.qn | quern split - -o pieces")]
pub struct Split {
    /// OpenCL C, or `-`
    file: PathBuf,
    /// Write each kernel to DIR/NAME.cl, with the text that all of them share
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// What starts the line above each kernel; the rest of that line is the kernel's name
    /// [default: `// Function: `, if the file has such lines]
    #[arg(long, value_name = "TEXT")]
    delimiter: Option<String>,
}

impl Split {
    pub fn run(self) -> Result<(), Failure> {
        let source = files::read_text(&self.file)?;
        let refuse = |cause: String| {
            Failure::Input(format!("cannot split `{}`: {cause}", files::display_name(&self.file)))
        };
        let delimiter = self.delimiter.as_deref().unwrap_or(DEFAULT_DELIMITER);
        let split = split_source(&source, delimiter).map_err(|error| refuse(error.to_string()))?;
        let pieces = match split.names().len() {
            0 if self.delimiter.is_some() => {
                return Err(refuse(format!("no line starts with `{delimiter}`")));
            }
            0 => undelimited::split(&source).map_err(refuse)?,
            _ => split.names().filter_map(|name| Some((name, split.source(name)?))).collect(),
        };
        let mut names = pieces.iter().map(|&(name, _)| name);
        let Some(folder) = &self.output else {
            return names.try_for_each(|name| Ok(writeln!(io::stdout(), "{name}")?));
        };
        if let Some(name) = names.find(|name| name.contains(['/', '\\'])) {
            return Err(refuse(format!("`{name}` cannot be the name of a file")));
        }
        Ok(write_all(&pieces, folder).map_err(|cause| Error::io("write to", folder, cause))?)
    }
}

fn write_all(pieces: &[(&str, String)], folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    pieces.iter().try_for_each(|(name, source)| {
        replace::write(&folder.join(format!("{name}.cl")), source.as_bytes())
    })
}
