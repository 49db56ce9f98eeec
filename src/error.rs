//! The library's one error type.

use std::fmt;
use std::path::Path;

use codespan_reporting::diagnostic::{Diagnostic, Label};
use codespan_reporting::files::SimpleFile;
use codespan_reporting::term;

use crate::diagnostic::{self, Location, Sources};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed, in words that say what was wanted and what was found.
///
/// `Display` gives the position, the message and any calls that led there. `Debug` adds the lines of source, so that an error
/// reads well when `main` returns it or `unwrap` meets it.
///
/// ```
/// let error = quern::Tensor::from_slice([2, 2], &[1, 2, 3]).unwrap_err();
/// assert_eq!(error.kind(), quern::ErrorKind::Data);
/// assert_eq!(error.to_string(), "2x2xi32 needs 4 values, found 3");
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    location: Option<Box<Location>>,
    /// Every diagnostic of a program that does not compile, rendered.
    diagnostics: Option<Box<str>>,
}

/// The classes of [`Error`] that a caller may want to treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A program does not compile, or a bundle is damaged.
    Program,
    /// The arguments of a launch do not fit the entry point. Nothing was run.
    Argument,
    /// A tensor, a view, some text to parse or the contents of a file are not valid.
    Data,
    /// A file cannot be read or written.
    Io,
    /// A kernel faulted, so its outputs are unspecified.
    Fault,
    /// No OpenCL device is installed, or none is the one asked for.
    NoDevice,
    /// The device lacks something that the kernel needs. Nothing was run.
    Unsupported,
    /// The OpenCL driver failed.
    Driver,
}

impl Error {
    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What went wrong, without the position.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The file, line and column of a fault, a failed `require`, a program's first error, or a
    /// mistake in a tensor string. Lines and columns count from 1.
    pub fn position(&self) -> Option<(&str, usize, usize)> {
        self.location.as_ref().map(|at| (at.file.as_str(), at.line, at.column))
    }

    /// The error as the `quern` command shows it, with the line of source if there is one. For a
    /// program that does not compile, it has all the errors and warnings.
    pub fn render(&self) -> String {
        if let Some(diagnostics) = &self.diagnostics {
            return diagnostics.to_string();
        }
        let plain = || format!("error: {self}\n");
        self.location.as_ref().and_then(|at| self.render_at(at)).unwrap_or_else(plain)
    }

    fn render_at(&self, at: &Location) -> Option<String> {
        // Locations come from bundles too, so an absurd line number must not be believed.
        let lines_before = at.line.checked_sub(1).filter(|&lines| lines < 1 << 24)?;
        let file = SimpleFile::new(&at.file, "\n".repeat(lines_before) + &at.text);
        let byte = |characters| {
            lines_before + at.text.chars().take(characters).map(char::len_utf8).sum::<usize>()
        };
        let first = at.column.saturating_sub(1);
        let label = Label::primary((), byte(first)..byte(first.saturating_add(at.length)));
        let report = Diagnostic::error().with_message(&self.message).with_label(label);
        let report = report.with_notes_iter(at.calls.iter().map(ToString::to_string));
        term::emit_into_string(&term::Config::default(), &file, &report).ok()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), location: None, diagnostics: None }
    }

    /// The refusal of a program. The first error among `all` gives the message and the position.
    pub(crate) fn rejection(sources: &Sources, all: &[diagnostic::Diagnostic]) -> Self {
        let first = all.iter().find(|it| it.is_error()).expect("a refusal has a cause");
        Self {
            location: first.span().map(|span| Box::new(sources.locate(span))),
            diagnostics: Some(all.iter().map(|it| sources.render(it)).collect::<String>().into()),
            ..Self::new(ErrorKind::Program, &first.message)
        }
    }

    /// A failure to `action` (read, write, …) a file.
    pub(crate) fn io(action: &str, path: &Path, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action} `{}`: {cause}", path.display()))
    }

    /// Points at the source, unless the line is 0, which stands for no position.
    #[must_use]
    pub(crate) fn at(mut self, location: &Location) -> Self {
        self.location = (location.line > 0).then(|| Box::new(location.clone()));
        self
    }

    /// Names what the error is about, as `subject: message`.
    #[must_use]
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Some(location) => write!(f, "{location}: {}{}", self.message, location.trail()),
            None => f.write_str(&self.message),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Rust itself starts the line, with `Error: `.
        let rendered = self.render();
        match rendered.trim_end().strip_prefix("error: ") {
            Some(rest) => f.write_str(rest),
            None => write!(f, "the program does not compile\n\n{}", rendered.trim_end()),
        }
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`] of one kind from a format string: `error!(Data, "found {found}")`.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns an [`error!`].
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error::error!($($error)+))
    };
}

pub(crate) use {bail, error};

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    #[test]
    fn a_located_error_shows_its_line() {
        let text = "/* é */ a / b".into();
        let at = Location {
            file: "f.qn".into(),
            line: 12,
            column: 9,
            length: 5,
            text,
            calls: Vec::new(),
        };
        let error = error!(Fault, "division by zero").at(&at);
        assert_eq!(error.to_string(), "f.qn:12:9: division by zero");
        let shown = "error: division by zero\n   ┌─ f.qn:12:9\n   │\n12 │ /* é */ a / b\n   │         ^^^^^";
        assert_eq!(error.render().trim_end(), shown);
        assert_eq!(format!("error: {error:?}"), shown);
    }
}
