//! The files of one compilation, and positions within them.

use std::fmt;
use std::ops::Range;

use codespan_reporting::files::{Files, SimpleFiles};

use serde::{Deserialize, Serialize};

/// Identifies a file among [`Sources`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(pub(super) u32);

/// A range of bytes in one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub file: FileId,
    pub start: u32,
    pub end: u32,
}

impl Span {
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
}

pub(super) const OWN_SPAN: &str = "spans lie within the sources that they came from";

impl Sources {
    /// A byte-order mark is dropped, so that it is not counted as a column.
    pub fn add(&mut self, name: impl Into<String>, text: impl Into<String>) -> FileId {
        let mut text = text.into();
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
        }
    }
}
