//! Writes files so that nobody ever sees half of one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Replaces the file at `path` with `bytes`, or leaves it as it was.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut replacement = Replacement::begin(path)?;
    replacement.file().write_all(bytes)?;
    replacement.commit()
}

/// New contents for a file, which take its place only on [`Self::commit`].
pub enum Replacement {
    Draft {
        draft: NamedTempFile,
        path: PathBuf,
    },
    /// A device or a pipe, such as `/dev/null`, which must not be renamed over.
    Stream(File),
}

impl Replacement {
    pub fn begin(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return File::options().write(true).open(path).map(Self::Stream);
        }
        // A symbolic link stays one: its target is what gets replaced.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        let create =
            |name: &Path| File::options().read(true).write(true).create_new(true).open(name);
        let draft = tempfile::Builder::new().prefix(".quern").make_in(folder, create)?;
        if let Some(existing) = existing {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        Ok(Self::Draft { draft, path })
    }

    pub fn file(&mut self) -> &mut File {
        match self {
            Self::Draft { draft, .. } => draft.as_file_mut(),
            Self::Stream(file) => file,
        }
    }

    pub fn commit(self) -> io::Result<()> {
        if let Self::Draft { draft, path } = self {
            draft.persist(path)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    #[test]
    fn an_abandoned_replacement_leaves_no_trace() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("kept");
        write(&path, b"old").unwrap();
        Replacement::begin(&path).unwrap().file().write_all(b"new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
