//! Compiles the source file that a command was given, and shows what is wrong with it.

use std::env;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::LazyLock;

use super::kind::Kind;
use super::{Failure, files};
use crate::compile::{self, Call, Checked, Lowered, Options, Rejected};
use crate::diagnostic::{Diagnostic, Sources};
use crate::syntax::limits;

/// Reads and checks a file, with its diagnostics on standard error.
pub fn load(path: &Path, options: &Options) -> Result<Checked, Failure> {
    check(path, read(path)?, options)
}

/// The text of a file that should be Quern source.
pub fn read(path: &Path) -> Result<String, Failure> {
    let bytes = files::read_with(path, |file| limits::read_source(file))?;
    if matches!(Kind::of(path, &bytes), Kind::Bundle | Kind::Spirv) {
        let name = files::display_name(path);
        return Err(Failure::Input(format!("`{name}` is compiled already; give its .qn source")));
    }
    files::text(path, bytes)
}

/// As [`load`], for a file that has been read.
pub fn check(path: &Path, text: String, options: &Options) -> Result<Checked, Failure> {
    match compile::check(&files::display_name(path), text, options) {
        Ok(checked) => show(&checked.sources, &checked.warnings).map(|()| checked),
        Err(Rejected { sources, diagnostics }) => Err(reject(&sources, &diagnostics)),
    }
}

pub fn lower(checked: &Checked, options: &Options) -> Result<Lowered, Failure> {
    lower_for(None, checked, options)
}

pub fn lower_for(
    call: Option<Call>,
    checked: &Checked,
    options: &Options,
) -> Result<Lowered, Failure> {
    checked.lower_for(call, options).map_err(|error| reject(&checked.sources, &[error]))
}

/// Shows why a program is refused. It is a failure even if nobody reads that.
pub fn reject(sources: &Sources, diagnostics: &[Diagnostic]) -> Failure {
    let _ = show(sources, diagnostics);
    Failure::Reported
}

pub fn show(sources: &Sources, diagnostics: &[Diagnostic]) -> Result<(), Failure> {
    let render = if *WANTS_COLOUR { Sources::render_in_colour } else { Sources::render };
    let mut stream = io::stderr().lock();
    for diagnostic in diagnostics {
        write!(stream, "{}", render(sources, diagnostic))?;
    }
    if let Some(error) = diagnostics.iter().find(|diagnostic| diagnostic.is_error()) {
        writeln!(stream, "For more, run `quern explain {}`.", error.code.as_str())?;
    }
    Ok(())
}

/// On a terminal, unless the usual variables say otherwise.
pub static WANTS_COLOUR: LazyLock<bool> = LazyLock::new(|| {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let is_dumb = env::var_os("TERM").is_some_and(|terminal| terminal == "dumb");
    !is_set("NO_COLOR") && (is_set("CLICOLOR_FORCE") || (io::stderr().is_terminal() && !is_dumb))
});
