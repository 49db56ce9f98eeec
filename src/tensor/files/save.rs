//! Saving several tensors at once.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{Address, Cause, Format, numpy, picture, safetensors};
use crate::error::{Error, Result, bail};
use crate::output::Lock;
use crate::output::replace::{Replacement, resolve};
use crate::tensor::Tensor;

/// One file, with all that goes into it.
struct Target<'a> {
    /// As it was first spelled.
    path: &'a Path,
    resolved: PathBuf,
    format: Format,
    /// Packed tensors by their keys. Only an archive has several.
    members: Vec<(&'a str, Tensor)>,
}

/// Writes every file aside before any takes its place, so that a failure changes none.
pub fn save_all(tensors: &[(Address, Tensor)]) -> Result<()> {
    let targets = targets(tensors)?;
    // An archive is copied with its new members, and the copy must not miss another saver's.
    let archives = targets.iter().filter(|target| target.format.has_keys());
    let _lock = Lock::acquire(archives.map(|archive| &*archive.resolved))?;
    let draft = |target: &Target| target.draft().map_err(|it| Error::io("write", target.path, it));
    let drafts: Vec<_> = targets.iter().map(draft).try_collect()?;
    drafts.into_iter().zip(&targets).try_for_each(|(draft, target)| {
        draft.commit().map_err(|cause| Error::io("write", target.path, cause))
    })
}

fn targets(tensors: &[(Address, Tensor)]) -> Result<Vec<Target<'_>>> {
    let mut targets = Vec::<Target>::new();
    for (address @ Address { path, key, .. }, tensor) in tensors {
        let (format, key) = (address.format_to_write()?, key.as_deref().unwrap_or_default());
        let resolved = resolve(path).map_err(|cause| Error::io("write", path, cause))?;
        let member = (key, tensor.to_packed()?);
        match targets.iter_mut().find(|target| target.resolved == resolved) {
            None => targets.push(Target { path, resolved, format, members: vec![member] }),
            Some(target) if target.has_room(format, key) => target.members.push(member),
            Some(_) => {
                bail!(Data, "two tensors would be saved to one place in `{}`", path.display())
            }
        }
    }
    Ok(targets)
}

impl Target<'_> {
    fn has_room(&self, format: Format, key: &str) -> bool {
        self.format == format && self.members.iter().all(|(taken, _)| *taken != key)
    }

    fn draft(&self) -> Result<Replacement, Cause> {
        let mut draft = Replacement::begin(self.path)?;
        self.write(&mut BufWriter::new(draft.file()))?;
        Ok(draft)
    }

    fn write(&self, writer: &mut BufWriter<&mut File>) -> Result<(), Cause> {
        let (members, tensor) = (&self.members, &self.members[0].1);
        match self.format {
            Format::Npy => numpy::write_array(writer, tensor)?,
            Format::Npz => numpy::write_archive(&mut *writer, members, self.old()?)?,
            Format::Safetensors => safetensors::write(writer, members, self.old()?)?,
            Format::Png | Format::Jpeg => picture::write(writer, tensor, self.format)?,
            Format::Raw => writer.write_all(tensor.as_bytes()?)?,
            Format::Text => writeln!(writer, "{tensor}")?,
        }
        Ok(writer.flush()?)
    }

    /// What is there now, unless that is nothing.
    fn old(&self) -> io::Result<Option<File>> {
        match File::open(self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            file => file.and_then(|file| Ok((file.metadata()?.len() > 0).then_some(file))),
        }
    }
}
