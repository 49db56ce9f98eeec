//! Cutting OpenCL C into kernels that each build alone.

use std::collections::HashMap;

use crate::error::{Result, bail};

/// What Quern, like TVM, writes on the line above each kernel, before the kernel's name.
pub const DEFAULT_DELIMITER: &str = "// Function: ";

/// Splits OpenCL C at each line that starts with `delimiter`. The rest of that line names a kernel.
/// It is an error if a name is missing or repeated.
///
/// ```
/// use quern::split::{DEFAULT_DELIMITER, split_source};
///
/// let source = "#define N 4\n// Function: a\nkernel void a() {}\n// Function: b\nkernel void b() {}\n";
/// let pieces = split_source(source, DEFAULT_DELIMITER)?;
/// assert!(pieces.names().eq(["a", "b"]));
/// assert_eq!(pieces.source("b").unwrap(), "#define N 4\n// Function: b\nkernel void b() {}\n");
/// # Ok::<(), quern::Error>(())
/// ```
pub fn split_source<'a>(source: &'a str, delimiter: &str) -> Result<SplitSource<'a>> {
    // Editors trim the space that ends a delimiter when no name follows it.
    let bare_delimiter = delimiter.trim();
    if bare_delimiter.is_empty() {
        bail!(Data, "the delimiter is empty");
    }
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    let mut starts = Vec::new();
    let mut first_lines = HashMap::new();
    let mut offset = 0;
    for (text, line) in lines(source).zip(1..) {
        if text.trim() == bare_delimiter {
            bail!(Data, "expected a kernel's name after the delimiter on line {line}");
        }
        if let Some(name) = text.trim_start().strip_prefix(delimiter.trim_start()).map(str::trim) {
            if let Some(first) = first_lines.insert(name, line) {
                bail!(
                    Data,
                    "the name `{name}` is repeated: it starts a kernel on line {first} and on line \
                     {line}"
                );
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

/// Each line with its ending, which to a C compiler is CRLF, LF or a lone CR.
fn lines(source: &str) -> impl Iterator<Item = &str> {
    source.split_inclusive('\n').flat_map(|run| {
        let before_ending = run.strip_suffix("\r\n").unwrap_or(run);
        let (early, last) = run.split_at(before_ending.rfind('\r').map_or(0, |at| at + 1));
        early.split_inclusive('\r').chain([last])
    })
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

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    fn split(source: &str) -> Result<SplitSource<'_>> {
        split_source(source, DEFAULT_DELIMITER)
    }

    #[test]
    fn crlf_and_a_byte_order_mark_stay_out_of_the_names() {
        let pieces = split("\u{feff}// Function: a\r\nA\r\n// Function: b \r\nB").unwrap();
        let kernels = [("a", "// Function: a\r\nA\r\n"), ("b", "// Function: b \r\nB")];
        assert_eq!(pieces, SplitSource { prelude: "", kernels: kernels.into() });
    }

    #[test]
    fn a_lone_carriage_return_ends_a_line() {
        let pieces = split("P\r// Function: a\rA\r\r\n// Function: b\rB\r").unwrap();
        let kernels = [("a", "// Function: a\rA\r\r\n"), ("b", "// Function: b\rB\r")];
        assert_eq!(pieces, SplitSource { prelude: "P\r", kernels: kernels.into() });
        assert!(split("\r\r\n\n// Function:").unwrap_err().to_string().ends_with("line 4"));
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
        let refusal = |result: Result<SplitSource>| result.unwrap_err().to_string();
        assert!(refusal(split("\n// Function:\n")).ends_with("after the delimiter on line 2"));
        assert!(refusal(split("// Function: a\n\n// Function: a\n")).ends_with("1 and on line 3"));
        assert_eq!(refusal(split_source("x", " ")), "the delimiter is empty");
    }
}
