//! Source positions, and the errors and warnings that point at them.

mod calls;
mod code;
mod render;
mod sources;

pub use calls::{CallId, Calls};
pub use code::Code;
pub use sources::{FileId, Location, Sources, Span};

pub use codespan_reporting::diagnostic::Severity;

/// One error or warning. The first label is the primary one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub code: Code,
    pub message: String,
    pub labels: Vec<(Span, String)>,
    pub notes: Vec<String>,
}

impl Diagnostic {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), labels: Vec::new(), notes: Vec::new() }
    }

    #[must_use]
    pub fn label(mut self, span: Span, text: impl Into<String>) -> Self {
        self.labels.push((span, text.into()));
        self
    }

    /// Adds advice on how to mend the program.
    #[must_use]
    pub fn hint(mut self, text: impl AsRef<str>) -> Self {
        self.notes.push(format!("hint: {}", text.as_ref()));
        self
    }

    /// Adds a fact that helps to explain it.
    #[must_use]
    pub fn note(mut self, text: impl AsRef<str>) -> Self {
        self.notes.push(format!("note: {}", text.as_ref()));
        self
    }

    /// Where its primary label points.
    pub fn span(&self) -> Option<Span> {
        self.labels.first().map(|(span, _)| *span)
    }

    /// What it has in common with the same finding at another call of its helper.
    pub fn identity(&self) -> (Code, String, Option<Span>) {
        (self.code, self.message.clone(), self.span().map(|span| span.within(CallId::default())))
    }

    pub fn is_error(&self) -> bool {
        self.code.severity() == Severity::Error
    }
}
