//! `quern fmt`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use super::{Failure, files, source};
use crate::diagnostic::Sources;
use crate::syntax::{self, Unformatted};

/// Rewrite source files in the standard style
#[derive(Args)]
#[command(after_help = "Examples:
  quern fmt blur.qn kernels/
  quern fmt --check .
  quern fmt - < blur.qn")]
pub struct Fmt {
    /// Files, folders to search for `.qn` files, or `-` for standard input and output
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Change nothing: list the files that would change, and fail if there are any
    #[arg(long)]
    check: bool,
}

impl Fmt {
    pub fn run(self) -> Result<(), Failure> {
        Failure::for_each(&files::sources(&self.paths)?, |path| self.format(path))
    }

    fn format(&self, path: &Path) -> Result<(), Failure> {
        let (name, text) = (files::display_name(path), files::read_text(path)?);
        let mut sources = Sources::default();
        let file = sources.add(&name, &text);
        let formatted = match syntax::format(file, sources.text(file)) {
            Ok(formatted) => formatted,
            Err(Unformatted::Syntax(errors)) => {
                return Err(source::reject(&sources, &errors));
            }
            Err(refusal) => {
                return Err(Failure::Input(format!("cannot format `{name}`: {refusal}")));
            }
        };
        match (self.check, formatted == text) {
            (true, false) => {
                let same = text.lines().zip(formatted.lines()).take_while(|(old, new)| old == new);
                // The status gives the verdict, even if nobody reads this.
                let _ = writeln!(io::stdout(), "{name}:{}: not formatted", same.count() + 1);
                Err(Failure::Reported)
            }
            (true, true) => Ok(()),
            (false, true) if !files::is_standard_stream(path) => Ok(()),
            (false, _) => files::write(path, formatted.as_bytes()),
        }
    }
}
