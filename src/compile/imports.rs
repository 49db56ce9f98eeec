//! Reads sources, and finds their imports, on disk.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::check::{Import, Imports, library};
use crate::syntax::limits;

/// The text of a source file, or as much of it as shows that it is too large.
pub fn read_source(path: &Path) -> io::Result<String> {
    io::read_to_string(&limits::read_source(fs::File::open(path)?)?[..])
}

/// Looks beside the importing file, then in each of some folders, then in the standard library.
pub struct Folders<'a> {
    include: &'a [PathBuf],
    read: Vec<PathBuf>,
}

impl<'a> Folders<'a> {
    pub fn new(include: &'a [PathBuf]) -> Self {
        Self { include, read: Vec::new() }
    }

    /// The imports that are on disk, which the standard library is not.
    pub fn into_read(self) -> Vec<PathBuf> {
        self.read.into_iter().unique().collect()
    }
}

impl Imports for Folders<'_> {
    fn find(&mut self, importer: &str, path: &str) -> Result<Import, String> {
        let beside = Path::new(importer).parent().unwrap_or(Path::new(""));
        let folders = [beside].into_iter().chain(self.include.iter().map(PathBuf::as_path));
        let candidates = folders.map(|folder| folder.join(path)).unique().collect_vec();
        for candidate in &candidates {
            let name = candidate.display().to_string();
            let text = match fs::metadata(candidate) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                // A device or a pipe might never end.
                Ok(found) if !found.is_file() => return Err(format!("`{name}` is not a file")),
                _ => read_source(candidate),
            };
            let text = text.map_err(|error| format!("cannot read `{name}`: {error}"))?;
            self.read.push(candidate.clone());
            return Ok(Import { name, text });
        }
        let tried = candidates.iter().map(|candidate| format!("`{}`", candidate.display()));
        let missing = format!("there is no {}", tried.format(" or "));
        match library::find(path) {
            Some(found) => found.map_err(|why| format!("{missing}, and {why}")),
            None => Err(missing),
        }
    }

    fn identity(&mut self, name: &str) -> String {
        fs::canonicalize(name).map_or_else(|_| name.to_owned(), |path| path.display().to_string())
    }
}
