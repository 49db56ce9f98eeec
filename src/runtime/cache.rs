//! Drivers' binaries, and the bundles that the command compiles, kept on disk between processes.
//!
//! An entry is a file named by its key, holding a checksum and then the bytes. It appears whole
//! by a rename, so processes need no lock, and one whose checksum is wrong is just a miss. The
//! cache only saves time: a failure to read or write it is never an error.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use crate::error::{Error, Result};

/// A folder of compiled programs, keyed by code, build options, device and driver version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    folder: PathBuf,
    limit: u64,
}

/// Stands for everything that an entry depends on.
pub(crate) struct Key {
    kind: Kind,
    digest: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// What a driver made of a kernel.
    Program,
    /// What the compiler made of an entry point.
    Bundle,
}

const DEFAULT_LIMIT: u64 = 256 << 20;
/// A draft this old was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

impl Cache {
    /// A cache of up to 256 MiB in `folder`, which is made when first needed.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), limit: DEFAULT_LIMIT }
    }

    /// The cache in the folder that `QUERN_CACHE` names, or else in `quern/programs` under the
    /// user's cache folder. `None` if `QUERN_CACHE` is `off`, or the user has no such folder.
    pub fn standard() -> Option<Self> {
        match std::env::var_os("QUERN_CACHE").filter(|value| !value.is_empty()) {
            Some(value) if value == "off" => None,
            Some(folder) => Some(Self::new(folder)),
            None => Some(Self::new(dirs::cache_dir()?.join("quern").join("programs"))),
        }
    }

    /// Sets the size beyond which the programs that were least recently used are removed.
    #[must_use]
    pub fn with_limit(self, bytes: u64) -> Self {
        Self { limit: bytes, ..self }
    }

    /// Where the programs are kept.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The number of drivers' programs, and the bytes that all entries take.
    pub(crate) fn usage(&self) -> (usize, u64) {
        let files = self.files();
        let programs = files.iter().filter(|file| file.kind == Some(Kind::Program)).count();
        (programs, files.iter().map(|file| file.bytes).sum())
    }

    /// Removes all that is cached, and nothing else that is in the folder.
    pub fn clear(&self) -> Result<()> {
        self.files().iter().try_for_each(|file| match fs::remove_file(&file.path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(Error::io("remove", &file.path, cause))
            }
            _ => Ok(()),
        })
    }

    pub(crate) fn load(&self, key: &Key) -> Option<Vec<u8>> {
        let mut file = File::open(self.path(key)).ok()?;
        let (mut stated, mut binary) = ([0; 32], Vec::new());
        file.read_exact(&mut stated).and_then(|()| file.read_to_end(&mut binary)).ok()?;
        file.set_modified(SystemTime::now()).ok();
        (stated == key.checksum(&binary)).then_some(binary)
    }

    pub(crate) fn store(&self, key: &Key, binary: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        crate::output::replace::write(&self.path(key), &[&key.checksum(binary), binary].concat())?;
        let mut files = self.files();
        files.sort_by_key(|file| std::cmp::Reverse(file.used));
        let mut total = 0;
        for file in files {
            total += file.bytes;
            if total > self.limit || file.kind.is_none() {
                // Another process may have been quicker.
                fs::remove_file(file.path).ok();
            }
        }
        Ok(())
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.folder.join(&key.digest).with_extension(key.kind.extension())
    }

    /// The entries, and any drafts that will never become entries.
    fn files(&self) -> Vec<Stored> {
        let stored = |entry: io::Result<fs::DirEntry>| {
            let entry = entry.ok()?;
            let (path, metadata) = (entry.path(), entry.metadata().ok()?);
            let (stem, used) = (path.file_stem()?.to_str()?, metadata.modified().ok()?);
            let kind = path.extension().and_then(Kind::with_extension).filter(|_| stem.len() == 64);
            let is_abandoned = stem.starts_with(".quern")
                && metadata.is_file()
                && used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER);
            let bytes = metadata.len();
            (kind.is_some() || is_abandoned).then_some(Stored { path, bytes, used, kind })
        };
        fs::read_dir(&self.folder).into_iter().flatten().filter_map(stored).collect()
    }
}

struct Stored {
    path: PathBuf,
    bytes: u64,
    used: SystemTime,
    /// An abandoned draft has none.
    kind: Option<Kind>,
}

impl Kind {
    fn extension(self) -> &'static str {
        match self {
            Self::Program => "program",
            Self::Bundle => "bundle",
        }
    }

    fn with_extension(extension: &OsStr) -> Option<Self> {
        [Self::Program, Self::Bundle].into_iter().find(|kind| extension == kind.extension())
    }
}

impl Key {
    pub fn of(kind: Kind, parts: &[&[u8]]) -> Self {
        let mut hash = Sha256::new();
        for part in parts {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        Self { kind, digest: hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect() }
    }

    /// Covers the key too, so that an entry under the wrong name is a miss.
    fn checksum(&self, binary: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(&self.digest).chain_update(binary).finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    fn age(path: &Path, seconds: u64) {
        let then = SystemTime::now() - Duration::from_secs(seconds);
        File::open(path).unwrap().set_modified(then).unwrap();
    }

    #[test]
    fn a_damaged_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, key) = (Cache::new(folder.path()), Key::of(Kind::Program, &[b"ab", b"c"]));
        cache.store(&key, b"binary").unwrap();
        assert_eq!(cache.load(&key).unwrap(), b"binary");
        assert_eq!(cache.load(&Key::of(Kind::Program, &[b"a", b"bc"])), None);
        let whole = fs::read(cache.path(&key)).unwrap();
        for length in 0..whole.len() {
            fs::write(cache.path(&key), &whole[..length]).unwrap();
            assert_eq!(cache.load(&key), None);
        }
    }

    #[test]
    fn the_least_recently_used_and_abandoned_drafts_go() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path()).with_limit(300);
        let [first, second, third] =
            [(Kind::Bundle, b"1"), (Kind::Bundle, b"2"), (Kind::Program, b"3")]
                .map(|(kind, part)| Key::of(kind, &[part]));
        for (key, seconds) in [(&first, 200), (&second, 100)] {
            cache.store(key, &[0; 100]).unwrap();
            age(&cache.path(key), seconds);
        }
        let [draft, stranger] = [".quernAbC123", "notes.txt"].map(|name| folder.path().join(name));
        for path in [&draft, &stranger] {
            fs::write(path, "half").unwrap();
            age(path, 9999);
        }
        cache.load(&first).unwrap();
        cache.store(&third, &[0; 100]).unwrap();
        assert_eq!(
            [first, second, third].map(|key| cache.load(&key).is_some()),
            [true, false, true]
        );
        assert!(!draft.exists());
        cache.clear().unwrap();
        assert_eq!((cache.usage(), stranger.exists()), ((0, 0), true));
    }

    #[test]
    fn racing_writers_never_show_a_reader_half_an_entry() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, key) = (&Cache::new(folder.path()), &Key::of(Kind::Program, &[]));
        cache.store(key, &[0; 5000]).unwrap();
        std::thread::scope(|scope| {
            for byte in 1..4 {
                scope.spawn(move || {
                    for _ in 0..20 {
                        cache.store(key, &[byte; 5000]).unwrap();
                        assert_eq!(cache.load(key).unwrap().len(), 5000);
                    }
                });
            }
        });
    }
}
