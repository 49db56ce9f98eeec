//! Taking turns at files that are read, changed and replaced.

use std::fs::File;
use std::path::Path;

use crate::error::Result;

/// While it lives, no other thread or process has a lock on the same files.
///
/// Their folders are what is locked, since a file may not exist yet, and replacing it would shed
/// its lock. So no lock file is ever left behind.
pub struct Lock {
    _folders: Vec<File>,
}

impl Lock {
    /// Waits for the files at some [resolved](super::replace::resolve) paths.
    #[cfg(unix)]
    pub fn acquire<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        use std::collections::BTreeMap;
        use std::io::ErrorKind;
        use std::os::unix::fs::MetadataExt;

        use crate::error::Error;

        // Each is taken once, and by everyone in one order, so that there is no deadlock.
        let mut folders = BTreeMap::new();
        for path in paths.into_iter().filter_map(Path::parent) {
            let opened = File::open(path).and_then(|folder| Ok((folder.metadata()?, folder)));
            let (metadata, folder) = opened.map_err(|cause| Error::io("lock", path, cause))?;
            folders.insert((metadata.dev(), metadata.ino()), (path, folder));
        }
        for (path, folder) in folders.values() {
            match folder.lock() {
                Err(cause) if cause.kind() == ErrorKind::Unsupported => {}
                locked => locked.map_err(|cause| Error::io("lock", path, cause))?,
            }
        }
        Ok(Self { _folders: folders.into_values().map(|(_, folder)| folder).collect() })
    }

    /// Other systems cannot lock a folder.
    #[cfg(not(unix))]
    pub fn acquire<'a>(_paths: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        Ok(Self { _folders: Vec::new() })
    }
}
