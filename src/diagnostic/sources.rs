//! The files of one compilation, and positions within them.

use std::fmt;
use std::ops::Range;

use codespan_reporting::files::{Files, SimpleFiles};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{CallId, Calls};

/// Identifies a file among [`Sources`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(pub(super) u32);

/// A range of bytes in one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub file: FileId,
    pub start: u32,
    pub end: u32,
    /// The call of the helper that it is in.
    pub call: CallId,
}

impl Span {
    pub fn new(file: FileId, Range { start, end }: Range<u32>) -> Self {
        Self { file, start, end, call: CallId::default() }
    }

    #[must_use]
    pub fn within(self, call: CallId) -> Self {
        Self { call, ..self }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// From its start to the end of `last`.
    #[must_use]
    pub fn to(self, last: Self) -> Self {
        Self { end: last.end, ..self }
    }

    pub fn contains(self, inner: Self) -> bool {
        self.file == inner.file && self.start <= inner.start && inner.end <= self.end
    }
}

/// A span that outlives its file, with enough of the text to show it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    /// Counted from 1, in characters.
    pub column: usize,
    /// How many characters of the line the span covers.
    pub length: usize,
    /// The whole line.
    pub text: String,
    /// The calls that led here, innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Caller>,
}

/// A call of a helper or a kernel. It keeps no source text, since a signature repeats it for each
/// place in the callee that can fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub callee: String,
    pub file: String,
    pub line: usize,
    pub column: usize,
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { callee, file, line, column } = self;
        write!(f, "in `{callee}`, called at {file}:{line}:{column}")
    }
}

impl Location {
    /// The calls that led here, as the end of a message.
    pub fn trail(&self) -> String {
        self.calls.iter().map(|call| format!("; {call}")).join("")
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// The names and texts of the files that have been read.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub(super) files: SimpleFiles<String, String>,
    pub calls: Calls,
}

pub(super) const OWN_SPAN: &str = "spans lie within the sources that they came from";

impl Sources {
    /// A byte-order mark is dropped, so that it is not counted as a column, and a carriage return
    /// that stands alone ends a line.
    pub fn add(&mut self, name: impl Into<String>, text: impl Into<String>) -> FileId {
        let mut text = text.into().split("\r\n").map(|it| it.replace('\r', "\n")).join("\r\n");
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        FileId(self.files.add(name.into(), text) as u32)
    }

    pub fn ids(&self) -> impl Iterator<Item = FileId> {
        (0..).map(FileId).take_while(|file| self.files.get(file.0 as usize).is_ok())
    }

    pub fn name(&self, file: FileId) -> &str {
        self.files.get(file.0 as usize).expect(OWN_SPAN).name()
    }

    pub fn text(&self, file: FileId) -> &str {
        self.files.get(file.0 as usize).expect(OWN_SPAN).source()
    }

    pub fn locate(&self, span: Span) -> Location {
        self.locate_among(&self.calls, span)
    }

    /// As [`Self::locate`], while the calls are still being collected.
    pub fn locate_among(&self, calls: &Calls, span: Span) -> Location {
        let caller = |(callee, span): &(String, Span)| {
            let Location { file, line, column, .. } = self.position(*span);
            Caller { callee: callee.clone(), file, line, column }
        };
        let calls = calls.chain(span).into_iter().map(caller).collect();
        Location { calls, ..self.position(span) }
    }

    fn position(&self, span: Span) -> Location {
        let (file, Range { start, end }) = (span.file.0 as usize, span.range());
        let line = self.files.line_index(file, start).expect(OWN_SPAN);
        let bytes = self.files.line_range(file, line).expect(OWN_SPAN);
        let source = self.text(span.file);
        let text = source[bytes.clone()].trim_end_matches(['\r', '\n']);
        Location {
            file: self.name(span.file).to_owned(),
            line: line + 1,
            column: source[bytes.start..start].chars().count() + 1,
            length: source[start..end.min(bytes.start + text.len()).max(start)].chars().count(),
            text: text.to_owned(),
            calls: Vec::new(),
        }
    }
}
