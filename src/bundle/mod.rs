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

use crate::signature::{DeviceTest, Signature};
use crate::split::{DEFAULT_DELIMITER, split_source};
use crate::types::Profile;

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
    /// Never empty. A device gets the first that is for it, or else the very first.
    pub(crate) builds: Vec<Build>,
    /// The text of the tuning that chose the schedules, or empty. Kept as a record only.
    pub(crate) tuning: String,
}

/// A program as scheduled for one profile.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Build {
    pub devices: DeviceTest,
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

    /// Puts the builds in the order that devices should try them. The last of each target also
    /// takes the devices of that target that no profile was made for.
    pub(crate) fn new(mut builds: Vec<Build>, tuning: String) -> Self {
        builds
            .sort_by_key(|it| Profile::ALL.iter().position(|&known| known == it.signature.profile));
        for target in builds.chunk_by_mut(|a, b| a.general() == b.general()) {
            let last = target.last_mut().expect("a chunk is not empty");
            last.devices = last.general().devices();
        }
        Self { builds, tuning }
    }

    /// The position of the build for a device that `passes` tests.
    pub(crate) fn choose(&self, passes: impl Fn(&DeviceTest) -> bool) -> usize {
        self.builds.iter().position(|build| passes(&build.devices)).unwrap_or(0)
    }

    /// The build of `profile`, or else the nearest, since code for any profile runs anywhere.
    pub(crate) fn build_for(&self, profile: Profile) -> &Build {
        let exact = self.builds.iter().find(|build| build.signature.profile == profile);
        let kindred = || self.builds.iter().rfind(|build| build.general() == profile.general());
        exact.or_else(kindred).unwrap_or(&self.builds[0])
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bundle").field(&self.entry_points().collect::<Vec<_>>()).finish()
    }
}

impl From<Build> for Bundle {
    fn from(build: Build) -> Self {
        Self::new(vec![build], String::new())
    }
}

impl Build {
    /// A build with OpenCL C only.
    pub fn new(signature: Signature, source: String) -> Self {
        let devices = signature.profile.devices();
        Self { devices, signature, source, spirv: BTreeMap::new(), binaries: BTreeMap::new() }
    }

    fn general(&self) -> Profile {
        self.signature.profile.general()
    }

    /// The OpenCL C that builds `function` and no other kernel.
    pub fn source_of(&self, function: &str) -> Option<String> {
        split_source(&self.source, DEFAULT_DELIMITER).ok()?.source(function)
    }

    /// The OpenCL C that builds `function` and the kernels that are sure to run with it.
    pub fn source_of_all_with(&self, function: &str) -> Option<String> {
        let variants = self.signature.entries.iter().find_map(|it| it.variants_with(function))?;
        let pieces = split_source(&self.source, DEFAULT_DELIMITER).ok()?;
        variants
            .iter()
            .flat_map(|it| &it.dispatches)
            .map(|it| pieces.source(&it.function))
            .collect()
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::FloatMode;
    use pretty_assertions::assert_eq;

    /// What a device takes if it passes the tests of just these profiles.
    fn taken(held: &[Profile], device: &[Profile]) -> Profile {
        let build = |&profile| {
            let signature =
                Signature { version: 2, profile, float: FloatMode::Default, entries: vec![] };
            Build::new(signature, String::new())
        };
        let bundle = Bundle::new(held.iter().map(build).collect(), String::new());
        let chosen = bundle.choose(|test| device.iter().any(|profile| profile.devices() == *test));
        bundle.builds[chosen].signature.profile
    }

    #[test]
    fn a_device_takes_its_own_build_or_else_one_of_its_target_or_else_any() {
        use Profile::*;
        assert_eq!(taken(&[Cpu, Avx2, Gpu], &[Avx512, Avx2, Cpu]), Avx2);
        assert_eq!(taken(&[Cpu, Gpu, Mali], &[Mali, Gpu]), Mali);
        assert_eq!(taken(&[Cpu, Nvidia, Mali], &[Amd, Gpu]), Nvidia);
        assert_eq!(taken(&[Mali], &[Cpu]), Mali);
    }
}
