//! `quern split`

mod undelimited;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use super::{Failure, files};
use crate::error::{Error, Result};
use crate::output::replace;
use crate::split::{DEFAULT_DELIMITER, SplitSource, split_source};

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
        let split = match &self.delimiter {
            Some(delimiter) => split_source(&source, delimiter).map(Some),
            None => delimited(&source),
        };
        let pieces = match split.map_err(|error| refuse(error.to_string()))? {
            Some(split) => {
                split.names().filter_map(|name| Some((name, split.source(name)?))).collect()
            }
            None => undelimited::split(&source).map_err(refuse)?,
        };
        if let Some(delimiter) = self.delimiter.as_ref().filter(|_| pieces.is_empty()) {
            return Err(refuse(format!("no line starts with `{delimiter}`")));
        }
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

/// The pieces under the usual delimiter, unless it is absent, or is just how the author heads every
/// function, helpers too.
pub fn delimited(source: &str) -> Result<Option<SplitSource<'_>>> {
    let split = split_source(source, DEFAULT_DELIMITER)?;
    if split.names().len() == 0 {
        return Ok(None);
    }
    let helpers = undelimited::helpers(source);
    let marks_kernels = !split.names().any(|it| helpers.contains(&it));
    Ok(marks_kernels.then_some(split))
}

fn write_all(pieces: &[(&str, String)], folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    pieces.iter().try_for_each(|(name, source)| {
        replace::write(&folder.join(format!("{name}.cl")), source.as_bytes())
    })
}
