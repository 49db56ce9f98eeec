//! Between the protocol's places and the compiler's: URIs and paths, UTF-16 columns and bytes.

use std::path::Path;

use lsp_types::{Position, Range, Uri};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Where the lines of a text start. As in the protocol, a lone carriage return ends one too.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn new(text: &str) -> Self {
        let ends =
            text.match_indices(['\n', '\r']).filter(|(at, _)| !text[*at..].starts_with("\r\n"));
        Self([0].into_iter().chain(ends.map(|(at, _)| at + 1)).collect())
    }

    pub fn range(&self, text: &str, bytes: std::ops::Range<usize>) -> Range {
        let position = |offset: usize| {
            let line = self.0.partition_point(|&start| start <= offset) - 1;
            Position::new(line as u32, text[self.0[line]..offset].encode_utf16().count() as u32)
        };
        Range::new(position(bytes.start), position(bytes.end))
    }

    /// A position beyond its line or its text means the end of that.
    pub fn offset(&self, text: &str, position: Position) -> usize {
        let Some(&start) = self.0.get(position.line as usize) else { return text.len() };
        let mut units = 0;
        let length = text[start..].find(|character: char| {
            units += character.len_utf16();
            units > position.character as usize || matches!(character, '\r' | '\n')
        });
        length.map_or(text.len(), |length| start + length)
    }
}

/// The path of a `file:` URI. Any other, such as that of a buffer never saved, stands for itself.
pub fn file_name(uri: &Uri) -> String {
    if !uri.as_str().starts_with("file:") {
        return uri.as_str().to_owned();
    }
    let path = percent_decode_str(uri.path().as_str()).decode_utf8_lossy();
    if cfg!(windows) { path.trim_start_matches('/').to_owned() } else { path.into_owned() }
}

pub fn file_uri(name: &str) -> Option<Uri> {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
    let path = Path::new(name).canonicalize().ok()?;
    let path = path.to_str()?.trim_start_matches(r"\\?\").replace(std::path::MAIN_SEPARATOR, "/");
    format!("file:///{}", utf8_percent_encode(path.trim_start_matches('/'), ESCAPED)).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    const TEXT: &str = "a\r\né😀b\rc";

    #[test]
    fn columns_count_utf16_units() {
        let range = Range::new(Position::new(1, 3), Position::new(2, 0));
        assert_eq!(Lines::new(TEXT).range(TEXT, 9..11), range);
        assert_eq!(Lines::new(TEXT).offset(TEXT, range.start), 9);
    }

    #[test]
    fn stray_positions_land_on_characters() {
        let offset = |line, column| Lines::new(TEXT).offset(TEXT, Position::new(line, column));
        assert_eq!([offset(0, 99), offset(1, 2), offset(9, 0)], [1, 5, TEXT.len()]);
    }
}
