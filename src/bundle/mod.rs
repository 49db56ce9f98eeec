//! Compiled programs, in memory and as `.qnb` files.
//!
//! A bundle is all that the runtime ever sees of a program. Every build in one has the same entry
//! points with the same interfaces; only their schedules differ.

mod file;

pub use file::is_bundle;
#[cfg(all(any(fuzzing, test), feature = "cli"))]
pub use file::wrap;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::signature::Signature;
use crate::split::{DEFAULT_DELIMITER, split_source};
use crate::types::Target;

/// A compiled program: its signatures, and its kernels in every form that a driver may want.
///
/// A bundle holds code that runs on the device, which may be the CPU of this process. Its checksum
/// finds damage, not malice: load only bundles that you would trust as a shared library.
///
/// ```no_run
/// // quern build kernels.qn -o kernels.qnb
/// let bundle = quern::Bundle::load("kernels.qnb")?;
/// let blur = quern::Device::open()?.load(&bundle)?.kernel("blur")?;
/// # Ok::<(), quern::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Bundle {
    /// Never empty, and at most one for each target.
    pub(crate) builds: Vec<Build>,
    /// The text of the tuning that chose the schedules, or empty. Kept as a record only.
    pub(crate) tuning: String,
}

/// A program as scheduled for one target.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Build {
    pub signature: Signature,
    /// OpenCL C, with each kernel function under a [`DEFAULT_DELIMITER`] line.
    pub source: String,
    /// One module for each kernel function, by its name. Empty if compiled without LLVM.
    pub spirv: BTreeMap<String, Vec<u8>>,
    /// What drivers made of each kernel function, by its name.
    pub binaries: BTreeMap<Driver, BTreeMap<String, Vec<u8>>>,
}

/// The one device and driver release that a binary is good for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Driver {
    /// `CL_PLATFORM_VERSION`
    pub platform: String,
    /// `CL_DEVICE_NAME`
    pub device: String,
    /// `CL_DRIVER_VERSION`
    pub version: String,
}

impl Bundle {
    /// The names of the maps and kernels, in the source's order.
    pub fn entry_points(&self) -> impl Iterator<Item = &str> {
        self.builds[0].signature.entries.iter().map(|entry| entry.interface.name.as_str())
    }

    /// The build for `target`, or else another, since code for either target runs on both.
    pub(crate) fn build_for(&self, target: Target) -> &Build {
        self.builds.iter().find(|build| build.signature.target == target).unwrap_or(&self.builds[0])
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bundle").field(&self.entry_points().collect::<Vec<_>>()).finish()
    }
}

impl From<Build> for Bundle {
    fn from(build: Build) -> Self {
        Self { builds: vec![build], tuning: String::new() }
    }
}

impl Build {
    /// A build with OpenCL C only.
    pub fn new(signature: Signature, source: String) -> Self {
        Self { signature, source, spirv: BTreeMap::new(), binaries: BTreeMap::new() }
    }

    /// The OpenCL C that builds `function` and no other kernel.
    pub fn source_of(&self, function: &str) -> Option<String> {
        split_source(&self.source, DEFAULT_DELIMITER).ok()?.source(function)
    }

    /// Each kernel function's name, with what [`Self::source_of`] gives for it.
    #[cfg(feature = "compiler")]
    pub fn sources(&self) -> Vec<(&str, String)> {
        let pieces = split_source(&self.source, DEFAULT_DELIMITER).expect("kernels' names differ");
        pieces.names().filter_map(|name| Some((name, pieces.source(name)?))).collect()
    }

    pub fn binary_of(&self, function: &str, driver: &Driver) -> Option<&[u8]> {
        self.binaries.get(driver)?.get(function).map(Vec::as_slice)
    }
}
