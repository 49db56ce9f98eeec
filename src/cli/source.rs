//! Compiles the source file that a command was given, and shows what is wrong with it.

use std::io::{self, Write};
use std::path::Path;

use super::{Failure, files};
use crate::compile::{self, Checked, Lowered, Options, Rejected};
use crate::diagnostic::{Diagnostic, Sources};

/// Reads and checks a file, with its diagnostics on standard error.
pub fn load(path: &Path, options: &Options) -> Result<Checked, Failure> {
    check(path, files::read_text(path)?, options)
}

/// As [`load`], for a file that has been read.
pub fn check(path: &Path, text: String, options: &Options) -> Result<Checked, Failure> {
    match compile::check(&files::display_name(path), text, options) {
        Ok(checked) => show(&checked.sources, &checked.warnings).map(|()| checked),
        Err(Rejected { sources, diagnostics }) => {
            show(&sources, &diagnostics).and(Err(Failure::Reported))
        }
    }
}

pub fn lower(checked: &Checked, options: &Options) -> Result<Lowered, Failure> {
    checked
        .lower(options)
        .or_else(|error| show(&checked.sources, &[error]).and(Err(Failure::Reported)))
}

pub fn show(sources: &Sources, diagnostics: &[Diagnostic]) -> Result<(), Failure> {
    let mut stream = io::stderr().lock();
    diagnostics
        .iter()
        .try_for_each(|diagnostic| Ok(write!(stream, "{}", sources.render(diagnostic))?))
}
