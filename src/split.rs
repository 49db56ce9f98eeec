//! Cutting OpenCL C into kernels that each build alone.

use std::collections::HashMap;

/// What Quern, like TVM, writes on the line above each kernel, before the kernel's name.
pub const DEFAULT_DELIMITER: &str = "// Function: ";

/// Splits OpenCL C at each line that starts with `delimiter`. The rest of that line names a kernel.
///
/// ```
/// let source = "#define N 4\n// Function: a\nkernel void a() {}\n// Function: b\nkernel void b() {}\n";
/// let pieces = quern::split_source(source, quern::DEFAULT_DELIMITER)?;
/// assert!(pieces.names().eq(["a", "b"]));
/// assert_eq!(pieces.source("b").unwrap(), "#define N 4\n// Function: b\nkernel void b() {}\n");
/// # Ok::<(), quern::SplitError>(())
/// ```
pub fn split_source<'a>(source: &'a str, delimiter: &str) -> Result<SplitSource<'a>, SplitError> {
    // Editors trim the space that ends a delimiter when no name follows it.
    let bare_delimiter = delimiter.trim();
    if bare_delimiter.is_empty() {
        return Err(SplitError::EmptyDelimiter);
    }
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    let mut starts = Vec::new();
    let mut first_lines = HashMap::new();
    let mut offset = 0;
    for (text, line) in source.split_inclusive('\n').zip(1..) {
        if text.trim() == bare_delimiter {
            return Err(SplitError::MissingName { line });
        }
        if let Some(name) = text.trim_start().strip_prefix(delimiter.trim_start()).map(str::trim) {
            if let Some(first) = first_lines.insert(name, line) {
                return Err(SplitError::RepeatedName { name: name.to_owned(), first, line });
            }
            starts.push((name, offset));
        }
        offset += text.len();
    }
    let mut bounds = starts.iter().map(|&(_, start)| start).chain([source.len()]);
    let prelude = &source[..bounds.next().unwrap_or_default()];
    let kernels =
        starts.iter().zip(bounds).map(|(&(name, start), end)| (name, &source[start..end]));
    Ok(SplitSource { prelude, kernels: kernels.collect() })
}

/// The kernels of one source, as [`split_source`] found them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SplitSource<'a> {
    prelude: &'a str,
    kernels: Vec<(&'a str, &'a str)>,
}

impl<'a> SplitSource<'a> {
    /// The text before the first delimiter, which every kernel shares.
    pub fn prelude(&self) -> &'a str {
        self.prelude
    }

    /// The kernels' names, in the source's order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &'a str> {
        self.kernels.iter().map(|&(name, _)| name)
    }

    /// One kernel's own text, without the prelude. It starts with the delimiter's line.
    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.kernels.iter().find(|(kernel, _)| *kernel == name).map(|&(_, text)| text)
    }

    /// A source that builds alone: the prelude, then the kernel's text.
    pub fn source(&self, name: &str) -> Option<String> {
        self.text(name).map(|text| [self.prelude, text].concat())
    }
}

/// Why a source cannot be split. Lines count from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SplitError {
    /// The delimiter is empty or only whitespace.
    #[error("the delimiter is empty")]
    EmptyDelimiter,
    /// Nothing follows a delimiter.
    #[error("expected a kernel's name after the delimiter on line {line}")]
    MissingName {
        /// The delimiter's line.
        line: usize,
    },
    /// Two kernels have one name.
    #[error("the name `{name}` is repeated: it starts a kernel on line {first} and on line {line}")]
    RepeatedName {
        /// The name.
        name: String,
        /// The line of its first use.
        first: usize,
        /// The line of its second use.
        line: usize,
    },
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    fn split(source: &str) -> Result<SplitSource<'_>, SplitError> {
        split_source(source, DEFAULT_DELIMITER)
    }

    #[test]
    fn crlf_and_a_byte_order_mark_stay_out_of_the_names() {
        let pieces = split("\u{feff}// Function: a\r\nA\r\n// Function: b \r\nB").unwrap();
        let kernels = [("a", "// Function: a\r\nA\r\n"), ("b", "// Function: b \r\nB")];
        assert_eq!(pieces, SplitSource { prelude: "", kernels: kernels.into() });
    }

    #[test]
    fn a_delimiter_counts_only_at_the_start_of_a_line() {
        let source = "printf(\"// Function: a\");\n";
        assert_eq!(split(source), Ok(SplitSource { prelude: source, kernels: Vec::new() }));
    }

    #[test]
    fn another_delimiter_ignores_the_default() {
        let pieces = split_source("// Function: a\n//@b\nB\n", "//@").unwrap();
        assert_eq!(pieces.names().collect::<Vec<_>>(), ["b"]);
        assert_eq!(pieces.prelude(), "// Function: a\n");
        assert_eq!(pieces.source("a"), None);
    }

    #[test]
    fn names_must_be_present_and_distinct() {
        assert_eq!(split("\n// Function:\n"), Err(SplitError::MissingName { line: 2 }));
        let repeated = SplitError::RepeatedName { name: "a".into(), first: 1, line: 3 };
        assert_eq!(split("// Function: a\n\n// Function: a\n"), Err(repeated));
        assert_eq!(split_source("x", " "), Err(SplitError::EmptyDelimiter));
    }
}
