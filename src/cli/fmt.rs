//! `quern fmt`

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use super::{Failure, files, source};
use crate::diagnostic::Sources;
use crate::error::Error;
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
        let mut found = Vec::new();
        self.paths.iter().try_for_each(|path| gather(path, &mut found))?;
        let mut outcome = Ok(());
        for path in &found {
            // One bad file is no reason to leave the others.
            match self.format(path) {
                Ok(()) => {}
                Err(Failure::ClosedPipe) if !self.check => return Err(Failure::ClosedPipe),
                Err(failure) => {
                    failure.report();
                    outcome = Err(Failure::Reported);
                }
            }
        }
        outcome
    }

    fn format(&self, path: &Path) -> Result<(), Failure> {
        let (name, text) = (files::display_name(path), files::read_text(path)?);
        let mut sources = Sources::default();
        let file = sources.add(&name, &text);
        let formatted = match syntax::format(file, sources.text(file)) {
            Ok(formatted) => formatted,
            Err(Unformatted::Syntax(errors)) => {
                return source::show(&sources, &errors).and(Err(Failure::Reported));
            }
            Err(refusal) => {
                return Err(Failure::Input(format!("cannot format `{name}`: {refusal}")));
            }
        };
        match (self.check, formatted == text) {
            (true, false) => {
                let same = text.lines().zip(formatted.lines()).take_while(|(old, new)| old == new);
                writeln!(io::stdout(), "{name}:{}: not formatted", same.count() + 1)?;
                Err(Failure::Reported)
            }
            (true, true) => Ok(()),
            (false, true) if !files::is_standard_stream(path) => Ok(()),
            (false, _) => files::write(path, formatted.as_bytes()),
        }
    }
}

/// A file is taken whatever its name. Within a folder, links, hidden entries and caches such as
/// Cargo's `target` are passed over.
fn gather(path: &Path, found: &mut Vec<PathBuf>) -> Result<(), Failure> {
    if files::is_standard_stream(path) || !path.is_dir() {
        found.push(path.to_owned());
        return Ok(());
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
    let mut entries = entries.map_err(|cause| Error::io("read", path, cause))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let (path, is_hidden) =
            (entry.path(), entry.file_name().as_encoded_bytes().starts_with(b"."));
        let is_source = path.extension().is_some_and(|extension| extension == "qn");
        let is_cache = path.join("CACHEDIR.TAG").exists();
        if !is_hidden
            && !is_cache
            && entry.file_type().is_ok_and(|it| it.is_dir() || (it.is_file() && is_source))
        {
            gather(&path, found)?;
        }
    }
    Ok(())
}
