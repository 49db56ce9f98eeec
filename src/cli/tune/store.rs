//! Where tuning is kept between runs: beside the cache of built programs.

use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::cli::{Failure, files};
use crate::compile::{Checked, Options, Tuning};
use crate::runtime::{Cache, DeviceInfo};

/// The file for one entry point on one device. It is named by the program's meaning, so moving a
/// file or editing a comment keeps its tuning, and changing its code does not.
pub fn path(cache: &Cache, checked: &Checked, options: &Options, device: &DeviceInfo) -> PathBuf {
    let key = (&options.entry, options.float, options.unchecked, device.driver());
    let digest = Sha256::new().chain_update(format!("{key:?}{}", checked.module)).finalize();
    let name: String = digest[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    cache.folder().join("tuning").join(name).with_extension("json")
}

pub fn read(path: &Path) -> Result<Tuning, Failure> {
    let refuse = |cause| Failure::Input(format!("cannot use `{}`: {cause}", path.display()));
    Tuning::parse(&files::read_text(path)?).map_err(refuse)
}

pub fn write(path: &Path, text: &str) -> Result<(), Failure> {
    let folder = path.parent().expect("the file is within the cache");
    fs::create_dir_all(folder)
        .map_err(|cause| Failure::Input(format!("cannot make `{}`: {cause}", folder.display())))?;
    files::write(path, text.as_bytes())
}
