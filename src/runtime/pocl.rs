//! When PoCL compiles, which only its environment variables can change.
//!
//! It compiles a kernel twice: at a launch for the size of its groups and of its grid, and for any
//! sizes when its binary is wanted.

use std::env;
use std::ffi::OsStr;
use std::sync::Mutex;

use itertools::Itertools;
use ocl::core as cl;

use super::build::binary_of;
use super::{DeviceInfo, lock};
use crate::error::Result;

/// The binary of a kernel that has never run, with all that a launch in such a `group` will need.
///
/// PoCL 7 ignores the general code in a binary. It can be made to add the special code now, for one
/// class of grid: those under 65,535 work-items wide, as the CPU schedules' are.
pub fn binary_before_launch(
    info: &DeviceInfo,
    program: &cl::Program,
    group: Option<&[u32]>,
) -> Result<Vec<u8>> {
    const SPECIALISATIONS: &str = "POCL_BINARY_SPECIALIZE_WG";
    static ENVIRONMENT: Mutex<()> = Mutex::new(());
    let Some(group) = group.filter(|_| version(info) >= Some(7)) else {
        return binary_of(program);
    };
    let size = group.iter().copied().pad_using(3, |_| 1).join("-");
    let _alone = lock(&ENVIRONMENT);
    let earlier = env::var_os(SPECIALISATIONS).unwrap_or_default();
    set(SPECIALISATIONS, format!("{size}-goffs0-smallgrid"));
    let binary = binary_of(program);
    set(SPECIALISATIONS, earlier);
    binary
}

/// Has PoCL launch the general code from now on, and so compile only once, if that is as quick for
/// `entry`. It is where every group is one work-item.
#[cfg(feature = "cli")]
pub fn launch_what_is_cached(info: &DeviceInfo, entry: &crate::signature::Entry) {
    const SPECIALISES: &str = "POCL_WORK_GROUP_SPECIALIZATION";
    let variants = entry.stages().into_iter().flat_map(|stage| &stage.variants);
    let are_alone = variants.flat_map(|it| &it.dispatches).all(|it| it.local == Some(vec![1]));
    if version(info).is_some() && are_alone && env::var_os(SPECIALISES).is_none() {
        set(SPECIALISES, "0");
    }
}

/// `None` for any other driver.
fn version(info: &DeviceInfo) -> Option<u32> {
    let major = info.driver_version.split('.').next().and_then(|it| it.parse().ok());
    major.filter(|_| info.platform == "Portable Computing Language")
}

fn set(variable: &str, value: impl AsRef<OsStr>) {
    // SAFETY: Rust's own readers of the environment take a lock. Any others are already at the
    // mercy of PoCL, which sets variables as it starts, and `Device::precompile` says so.
    unsafe { env::set_var(variable, value) };
}
