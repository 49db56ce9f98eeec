//! Writes files so that nobody ever sees half of one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::draft::Draft;

/// Replaces the file at `path` with `bytes`, or leaves it as it was.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut replacement = Replacement::begin(path)?;
    replacement.file().write_all(bytes)?;
    replacement.commit()
}

/// The one name of the file that `path` leads to, which need not exist yet. A symbolic link is
/// followed, so that it stays a link.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    // A cycle of links is another error than `NotFound`, so this ends.
    let absent = match fs::canonicalize(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => cause,
        resolved => return resolved,
    };
    let path = std::path::absolute(path)?;
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Err(absent) };
    let folder = fs::canonicalize(folder)?;
    match fs::read_link(folder.join(name)) {
        Ok(target) => resolve(&folder.join(target)),
        Err(_) => Ok(folder.join(name)),
    }
}

/// New contents for a file, which take its place only on [`Self::commit`].
pub enum Replacement {
    Draft {
        draft: Draft,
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
        let path = resolve(path)?;
        let mut draft = Draft::beside(&path)?;
        if let Some(existing) = existing {
            draft.file().set_permissions(existing.permissions())?;
        }
        Ok(Self::Draft { draft, path })
    }

    pub fn file(&mut self) -> &mut File {
        match self {
            Self::Draft { draft, .. } => draft.file(),
            Self::Stream(file) => file,
        }
    }

    pub fn commit(self) -> io::Result<()> {
        if let Self::Draft { draft, path } = self {
            draft.persist(&path)?;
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

    #[test]
    #[cfg(target_os = "linux")]
    fn a_killed_process_would_leave_no_trace() {
        let folder = tempfile::tempdir().unwrap();
        let mut replacement = Replacement::begin(&folder.path().join("new")).unwrap();
        replacement.file().write_all(b"half").unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}
