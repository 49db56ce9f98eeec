//! A file that is being written, and is not yet in its place.

use std::fs::File;
use std::io;
use std::path::Path;

use tempfile::{Builder, NamedTempFile};

pub enum Draft {
    /// No folder lists it, so it goes when the process does, however that ends.
    #[cfg(target_os = "linux")]
    Unnamed(File),
    /// A hidden file, where the system has nothing better.
    Hidden(NamedTempFile),
}

impl Draft {
    /// An empty file in the folder of `path`.
    pub fn beside(path: &Path) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if let Some(file) = unnamed::create(folder(path)) {
            return Ok(Self::Unnamed(file));
        }
        let create =
            |name: &Path| File::options().read(true).write(true).create_new(true).open(name);
        hidden(path, create).map(Self::Hidden)
    }

    pub fn file(&mut self) -> &mut File {
        match self {
            #[cfg(target_os = "linux")]
            Self::Unnamed(file) => file,
            Self::Hidden(file) => file.as_file_mut(),
        }
    }

    /// Puts it in the place of whatever is at `path`, in one step.
    pub fn persist(self, path: &Path) -> io::Result<()> {
        let name = match self {
            // A link cannot replace a file, but a renaming can.
            #[cfg(target_os = "linux")]
            Self::Unnamed(file) => {
                hidden(path, |name| unnamed::link(&file, name))?.into_temp_path()
            }
            Self::Hidden(file) => file.into_temp_path(),
        };
        Ok(name.persist(path)?)
    }
}

fn hidden<F>(
    path: &Path,
    make: impl FnMut(&Path) -> io::Result<F>,
) -> io::Result<NamedTempFile<F>> {
    Builder::new().prefix(".quern").make_in(folder(path), make)
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};

    /// `None` if the file system has no such files, or if there is no `/proc` to name one through.
    pub fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        handle(&file).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn handle(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}
