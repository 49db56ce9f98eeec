//! Finding devices, and what each can do.

use std::fmt;
use std::num::NonZero;

use bytemuck::Pod;
use itertools::Itertools;
use ocl::core::{DeviceId, PlatformId};
use ocl::ffi;
use serde::Serialize;

use super::driver::{self, Outcome, Status, failed_to};
use crate::bundle::Driver;
use crate::error::{Error, Result, bail};
use crate::signature::{DeviceTest, Dispatch, Need};
use crate::types::Profile;

/// An OpenCL device, and those of its properties that decide what Quern can run on it.
///
/// ```
/// for info in quern::DeviceInfo::list()? {
///     println!("{}: {:?}, f64 {}", info.name, info.kind, info.has_extension("cl_khr_fp64"));
/// }
/// # Ok::<(), quern::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The device's name.
    pub name: String,
    /// The name of its platform, which is the driver's.
    pub platform: String,
    /// The sort of processor.
    pub kind: DeviceKind,
    /// The OpenCL version, as the device words it.
    pub version: String,
    /// The driver's own version.
    pub driver_version: String,
    /// The newest SPIR-V that it loads, as major and minor version.
    pub spirv: Option<(u8, u8)>,
    /// Its OpenCL extensions, sorted.
    pub extensions: Vec<String>,
    /// Whether it has images and samplers.
    pub images: bool,
    /// Whether it works in the host's memory, so that [`crate::Device::share`] need not copy.
    pub shares_host_memory: bool,
    /// The number of compute units.
    pub compute_units: u32,
    /// The most work-items in a group.
    pub max_group_size: usize,
    /// The most work-items along each dimension of a group.
    pub max_group_extents: [usize; 3],
    /// The local memory of a group.
    pub local_memory_bytes: u64,
    /// All of its global memory.
    pub global_memory_bytes: u64,
    /// The largest single buffer.
    pub max_buffer_bytes: u64,
    #[serde(skip)]
    pub(super) id: DeviceId,
    #[serde(skip)]
    pub(super) platform_id: PlatformId,
    #[serde(skip)]
    pub(super) platform_version: String,
}

/// The sort of processor that a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DeviceKind {
    /// A graphics processor.
    Gpu,
    /// The host's processor.
    Cpu,
    /// Anything else.
    Accelerator,
}

/// Two threads must not start the drivers at once: some then report no devices.
static STARTING: std::sync::Mutex<()> = std::sync::Mutex::new(());

impl DeviceInfo {
    /// Every available device of every platform. Empty if OpenCL is not installed.
    ///
    /// A platform or a device that cannot describe itself is left out.
    pub fn list() -> Result<Vec<Self>> {
        Ok(Self::survey()?.0)
    }

    /// Loads the drivers, which is most of what [`Self::list`] takes. That reports any failure.
    #[cfg(feature = "cli")]
    pub(crate) fn load_drivers() {
        let _alone = super::lock(&STARTING);
        platforms().ok();
    }

    /// As [`Self::list`], with why each of the others was left out.
    pub(crate) fn survey() -> Result<(Vec<Self>, Vec<Error>)> {
        let _alone = super::lock(&STARTING);
        let (mut found, mut failures) = (Vec::new(), Vec::new());
        for platform in platforms().map_err(failed_to("list its platforms"))? {
            let name = platform_text(platform, ffi::CL_PLATFORM_NAME).unwrap_or_default();
            let mut leave_out = |what, status| {
                failures
                    .push(failed_to(&format!("describe {what} of the platform `{name}`"))(status));
            };
            // SAFETY: as above, and the driver gave the platform.
            let ids = driver::list(|most, to, count| unsafe {
                ffi::clGetDeviceIDs(platform, ffi::CL_DEVICE_TYPE_ALL, most, to, count)
            });
            for id in
                ids.inspect_err(|&status| leave_out("the devices", status)).unwrap_or_default()
            {
                // SAFETY: the driver gave this handle.
                let id = unsafe { DeviceId::from_raw(id) };
                if query(id, ffi::CL_DEVICE_AVAILABLE) != Ok(0u32) {
                    found.extend(Self::of(id).map_err(|status| leave_out("a device", status)));
                }
            }
        }
        Ok((found, failures))
    }

    /// The position in `devices` of the one to use when none is named: the first GPU with memory
    /// of its own, or else the first GPU, or else the first.
    pub(crate) fn preferred(devices: &[Self]) -> Option<usize> {
        devices.iter().position_min_by_key(|device| match device.kind {
            DeviceKind::Gpu => u8::from(device.shares_host_memory),
            _ => 2,
        })
    }

    /// Whether it has an OpenCL extension, such as `cl_khr_fp64`.
    pub fn has_extension(&self, name: &str) -> bool {
        self.extensions.iter().any(|extension| extension == name)
    }

    pub(super) fn of(id: DeviceId) -> Outcome<Self> {
        let platform_id = NonZero::new(query::<usize>(id, ffi::CL_DEVICE_PLATFORM)?);
        let platform_id = platform_id.ok_or(Status(ffi::CL_INVALID_PLATFORM))?.get();
        // SAFETY: the driver gave this handle.
        let platform_id = unsafe { PlatformId::from_raw(platform_id as _) };
        let platform = |request| platform_text(platform_id.as_ptr(), request);
        // OpenCL 1.2 has no such question, and no SPIR-V, without `cl_khr_il_program`.
        let languages = text(id, ffi::CL_DEVICE_IL_VERSION).unwrap_or_default();
        let spirv = languages.split_whitespace().filter_map(|language| {
            let (major, minor) = language.strip_prefix("SPIR-V_")?.split_once('.')?;
            Some((major.parse().ok()?, minor.parse().ok()?))
        });
        let is_64_bit = query::<u32>(id, ffi::CL_DEVICE_ADDRESS_BITS)? == 64;
        let extensions = text(id, ffi::CL_DEVICE_EXTENSIONS)?;
        Ok(Self {
            name: text(id, ffi::CL_DEVICE_NAME)?,
            platform: platform(ffi::CL_PLATFORM_NAME)?,
            kind: match query::<u64>(id, ffi::CL_DEVICE_TYPE)? {
                bits if bits & ffi::CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Cpu,
                bits if bits & ffi::CL_DEVICE_TYPE_GPU != 0 => DeviceKind::Gpu,
                _ => DeviceKind::Accelerator,
            },
            version: text(id, ffi::CL_DEVICE_VERSION)?,
            driver_version: text(id, ffi::CL_DRIVER_VERSION)?,
            spirv: spirv.max().filter(|_| is_64_bit),
            extensions: extensions.split_whitespace().sorted().dedup().map(Into::into).collect(),
            images: query::<u32>(id, ffi::CL_DEVICE_IMAGE_SUPPORT)? != 0,
            shares_host_memory: query(id, ffi::CL_DEVICE_HOST_UNIFIED_MEMORY) == Ok(1u32),
            compute_units: query(id, ffi::CL_DEVICE_MAX_COMPUTE_UNITS)?,
            max_group_size: query(id, ffi::CL_DEVICE_MAX_WORK_GROUP_SIZE)?,
            max_group_extents: query(id, ffi::CL_DEVICE_MAX_WORK_ITEM_SIZES)?,
            local_memory_bytes: query(id, ffi::CL_DEVICE_LOCAL_MEM_SIZE)?,
            global_memory_bytes: query(id, ffi::CL_DEVICE_GLOBAL_MEM_SIZE)?,
            max_buffer_bytes: query(id, ffi::CL_DEVICE_MAX_MEM_ALLOC_SIZE)?,
            id,
            platform_id,
            platform_version: platform(ffi::CL_PLATFORM_VERSION)?,
        })
    }

    pub(crate) fn profile(&self) -> Profile {
        Profile::of_device(&|query| self.ask(query))
    }

    pub(crate) fn passes(&self, test: &DeviceTest) -> bool {
        test.passes(&|query| self.ask(query))
    }

    fn ask(&self, query: u32) -> Option<Vec<u8>> {
        ask(self.id, query).ok()
    }

    pub(crate) fn driver(&self) -> Driver {
        Driver {
            platform: self.platform_version.clone(),
            device: self.name.clone(),
            version: self.driver_version.clone(),
        }
    }

    /// Refuses code of the entry point `name` that needs what the device lacks.
    pub(crate) fn check_needs(&self, name: &str, needs: &[Need]) -> Result<()> {
        match needs.iter().find(|need| !self.passes(&need.test)) {
            Some(Need { what, .. }) => {
                bail!(Unsupported, "`{name}` needs {what}, which {self} lacks")
            }
            None => Ok(()),
        }
    }

    /// Refuses a dispatch whose work-group is too large, given the most items that it may have
    /// and the local memory that it takes.
    pub(crate) fn check_group(&self, dispatch: &Dispatch, most: usize, bytes: u64) -> Result<()> {
        let local = dispatch.local.as_deref().unwrap_or_default();
        let items = local.iter().fold(1usize, |items, &size| items.saturating_mul(size as usize));
        if items > most {
            bail!(
                Unsupported,
                "the kernel needs work-groups of {items} items, but {self} allows {most}"
            );
        }
        for (dimension, (&size, &most)) in local.iter().zip(&self.max_group_extents).enumerate() {
            if size as usize > most {
                bail!(
                    Unsupported,
                    "the kernel needs work-groups of {size} items along dimension {dimension}, but \
                     {self} allows {most}"
                );
            }
        }
        self.check_local_memory(bytes)
    }

    pub(crate) fn check_local_memory(&self, bytes: u64) -> Result<()> {
        if bytes > self.local_memory_bytes {
            let most = self.local_memory_bytes;
            bail!(
                Unsupported,
                "the kernel needs {bytes} bytes of local memory, but {self} has {most}"
            );
        }
        Ok(())
    }
}

/// As messages name it: ``the device `name` ``.
impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the device `{}`", self.name)
    }
}

fn ask(id: DeviceId, request: u32) -> Outcome<Vec<u8>> {
    // SAFETY: devices live as long as the process, and `ask` gives room for `size` bytes.
    driver::ask(|size, to, needed| unsafe {
        ffi::clGetDeviceInfo(id.as_raw(), request, size, to, needed)
    })
}

pub(super) fn query<T: Pod>(id: DeviceId, request: u32) -> Outcome<T> {
    ask(id, request).and_then(driver::value)
}

fn text(id: DeviceId, request: u32) -> Outcome<String> {
    ask(id, request).map(driver::text)
}

fn platforms() -> Outcome<Vec<ffi::cl_platform_id>> {
    // SAFETY: `list` gives room for `most` handles.
    driver::list(|most, to, count| unsafe { ffi::clGetPlatformIDs(most, to, count) })
}

fn platform_text(id: ffi::cl_platform_id, request: u32) -> Outcome<String> {
    // SAFETY: as for a device.
    driver::ask(|size, to, needed| unsafe { ffi::clGetPlatformInfo(id, request, size, to, needed) })
        .map(driver::text)
}
