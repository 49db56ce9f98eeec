//! Diagnostics as text for a person.

use std::io;

use codespan_reporting::diagnostic::{self, Label, LabelStyle};
use codespan_reporting::term::termcolor::{Ansi, ColorSpec, NoColor, WriteColor};
use codespan_reporting::term::{self, Config, DisplayStyle};
use itertools::Itertools;

use super::sources::OWN_SPAN;
use super::{Diagnostic, Sources, Span};

/// A line with more bytes than this was not written by hand, and would flood the terminal.
const LONGEST_LINE: usize = 500;

impl Sources {
    /// The diagnostic with its source lines, as plain text.
    pub fn render(&self, diagnostic: &Diagnostic) -> String {
        let bytes = self.emit(diagnostic, NoColor::new(Vec::new())).into_inner();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// As [`Self::render`], with ANSI colours.
    pub fn render_in_colour(&self, diagnostic: &Diagnostic) -> String {
        let bytes = self.emit(diagnostic, Ansi::new(Vec::new())).into_inner();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The diagnostic with a label at each call that led to one of its own.
    pub fn with_calls(&self, diagnostic: &Diagnostic) -> Diagnostic {
        let calls = diagnostic.labels.iter().flat_map(|(span, _)| self.calls.chain(*span));
        let calls = calls.unique_by(|(_, span)| (span.file, span.range()));
        calls.fold(diagnostic.clone(), |diagnostic, (callee, span)| {
            diagnostic.label(*span, format!("in this call of `{callee}`"))
        })
    }

    fn emit<W: WriteColor>(&self, diagnostic: &Diagnostic, output: W) -> W {
        let diagnostic = &self.with_calls(diagnostic);
        let labels = diagnostic.labels.iter().enumerate().map(|(position, (span, text))| {
            let style = if position == 0 { LabelStyle::Primary } else { LabelStyle::Secondary };
            Label::new(style, span.file.0 as usize, span.range()).with_message(text)
        });
        let mut report = diagnostic::Diagnostic::new(diagnostic.code.severity())
            .with_code(diagnostic.code.as_str())
            .with_message(&diagnostic.message)
            .with_labels_iter(labels)
            .with_notes(diagnostic.notes.clone());
        let mut config = Config::default();
        if diagnostic.labels.iter().any(|(span, _)| self.is_on_long_line(*span)) {
            config.display_style = DisplayStyle::Medium;
            let labels = diagnostic.labels.iter().filter(|(_, text)| !text.is_empty());
            report
                .notes
                .splice(..0, labels.map(|(span, text)| format!("{}: {text}", self.locate(*span))));
        }
        let mut output = Printable(output);
        term::emit_to_write_style(&mut output, &config, &self.files, &report).expect(OWN_SPAN);
        output.0
    }

    fn is_on_long_line(&self, span: Span) -> bool {
        let end = Span { start: span.end, ..span };
        [span, end].into_iter().any(|span| self.locate(span).text.len() > LONGEST_LINE)
    }
}

/// Keeps control characters in the source from reaching the terminal, while colours do.
struct Printable<W>(W);

impl<W: io::Write> io::Write for Printable<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let is_control = |c: char| c.is_control() && c != '\n';
        let text = String::from_utf8_lossy(bytes).replace(is_control, "\u{fffd}");
        self.0.write_all(text.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl<W: WriteColor> WriteColor for Printable<W> {
    fn supports_color(&self) -> bool {
        self.0.supports_color()
    }

    fn set_color(&mut self, colour: &ColorSpec) -> io::Result<()> {
        self.0.set_color(colour)
    }

    fn reset(&mut self) -> io::Result<()> {
        self.0.reset()
    }
}
