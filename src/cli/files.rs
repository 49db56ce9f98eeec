//! The files that commands are given, where `-` is a standard stream.

use std::io::{self, Read, Write};
use std::path::Path;

use super::Failure;
use crate::error::Error;
use crate::output::replace;

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// The name under which messages refer to a file.
pub fn display_name(path: &Path) -> String {
    if is_standard_stream(path) { "<stdin>".into() } else { path.display().to_string() }
}

pub fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    let bytes = if is_standard_stream(path) {
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    Ok(bytes.map_err(|cause| Error::io("read", display_name(path).as_ref(), cause))?)
}

pub fn read_text(path: &Path) -> Result<String, Failure> {
    text(path, read(path)?)
}

/// The bytes that were read from `path`, as text.
pub fn text(path: &Path, bytes: Vec<u8>) -> Result<String, Failure> {
    String::from_utf8(bytes).map_err(|error| {
        Failure::Input(format!("`{}` is not UTF-8 text: {error}", display_name(path)))
    })
}

/// Replaces the file whole, or leaves it as it was.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    if is_standard_stream(path) {
        return Ok(io::stdout().write_all(bytes)?);
    }
    Ok(replace::write(path, bytes).map_err(|cause| Error::io("write", path, cause))?)
}
