//! The files that commands are given, where `-` is a standard stream.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::Failure;
use crate::error::Error;
use crate::output::replace;

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// Whether two paths lead to one file that exists.
pub fn are_same(one: &Path, other: &Path) -> bool {
    matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
}

/// The name under which messages refer to a file.
pub fn display_name(path: &Path) -> String {
    if is_standard_stream(path) { "<stdin>".into() } else { path.display().to_string() }
}

pub fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    read_with(path, |file| {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map(|_| bytes)
    })
}

pub fn read_with(
    path: &Path,
    read: impl FnOnce(&mut dyn Read) -> io::Result<Vec<u8>>,
) -> Result<Vec<u8>, Failure> {
    let bytes = if is_standard_stream(path) {
        read(&mut io::stdin())
    } else {
        fs::File::open(path).and_then(|mut file| read(&mut file))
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

/// The files that some paths name, with the `.qn` files in each folder among them.
pub fn sources(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let mut found = Vec::new();
    paths.iter().try_for_each(|path| gather(path, &mut found)).map(|()| found)
}

/// A file is taken whatever its name. Within a folder, links, hidden entries and caches such as
/// Cargo's `target` are passed over.
fn gather(path: &Path, found: &mut Vec<PathBuf>) -> Result<(), Failure> {
    if is_standard_stream(path) || !path.is_dir() {
        found.push(path.to_owned());
        return Ok(());
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
    let mut entries = entries.map_err(|cause| Error::io("read", path, cause))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let (path, is_hidden) =
            (entry.path(), entry.file_name().as_encoded_bytes().starts_with(b"."));
        let is_source = path.extension().is_some_and(|extension| extension == "qn");
        let is_cache = path.join("CACHEDIR.TAG").exists();
        if !is_hidden
            && !is_cache
            && entry.file_type().is_ok_and(|it| it.is_dir() || (it.is_file() && is_source))
        {
            gather(&path, found)?;
        }
    }
    Ok(())
}
