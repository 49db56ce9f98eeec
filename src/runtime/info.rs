//! Finding devices, and what each can do.

use std::fmt;

use bytemuck::Pod;
use itertools::Itertools;
use ocl::core::{self as cl, DeviceId, PlatformId};
use ocl::ffi;
use serde::Serialize;

use super::failed_to;
use crate::bundle::Driver;
use crate::error::{Result, bail};
use crate::signature::{DeviceTest, Dispatch, DriverOption, Need};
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
    platform_version: String,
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

impl DeviceInfo {
    /// Every available device of every platform. Empty if OpenCL is not installed.
    pub fn list() -> Result<Vec<Self>> {
        // Two threads must not start the drivers at once: some then report no devices.
        static STARTING: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let _alone = super::lock(&STARTING);
        // Left to find that there are no platforms, `ocl` would wait ten seconds for some.
        let mut count = 0;
        // SAFETY: only the count is asked for.
        let status = unsafe { ffi::clGetPlatformIDs(0, std::ptr::null_mut(), &mut count) };
        if status == ffi::CL_PLATFORM_NOT_FOUND_KHR || (status, count) == (ffi::CL_SUCCESS, 0) {
            return Ok(Vec::new());
        }
        let platforms = cl::get_platform_ids().map_err(failed_to("list its platforms"))?;
        // A driver whose hardware is absent fails here, and must not hide the others.
        let devices = platforms.iter().flat_map(|platform| {
            cl::get_device_ids(platform, Some(cl::DEVICE_TYPE_ALL), None).unwrap_or_default()
        });
        let is_available = |&id: &DeviceId| query(id, ffi::CL_DEVICE_AVAILABLE) != Ok(0u32);
        devices.filter(is_available).map(Self::of).collect()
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

    pub(super) fn of(id: DeviceId) -> Result<Self> {
        // SAFETY: the driver gave this handle.
        let platform_id =
            unsafe { PlatformId::from_raw(query::<usize>(id, ffi::CL_DEVICE_PLATFORM)? as _) };
        let platform = |request| {
            let answer = cl::get_platform_info(platform_id, request);
            answer.map(|it| it.to_string().trim().to_owned()).map_err(failed_to("describe itself"))
        };
        // OpenCL 1.2 has no such question, and no SPIR-V.
        let languages = text(id, ffi::CL_DEVICE_IL_VERSION).unwrap_or_default();
        let spirv = languages.split_whitespace().filter_map(|language| {
            let (major, minor) = language.strip_prefix("SPIR-V_")?.split_once('.')?;
            Some((major.parse().ok()?, minor.parse().ok()?))
        });
        let is_64_bit = query::<u32>(id, ffi::CL_DEVICE_ADDRESS_BITS)? == 64;
        let extensions = text(id, ffi::CL_DEVICE_EXTENSIONS)?;
        Ok(Self {
            name: text(id, ffi::CL_DEVICE_NAME)?,
            platform: platform(cl::PlatformInfo::Name)?,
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
            platform_version: platform(cl::PlatformInfo::Version)?,
        })
    }

    pub(crate) fn profile(&self) -> Profile {
        Profile::of_device(&|query| self.ask(query))
    }

    pub(crate) fn passes(&self, test: &DeviceTest) -> bool {
        test.passes(&|query| self.ask(query))
    }

    fn ask(&self, query: u32) -> Option<Vec<u8>> {
        cl::get_device_info_raw(self.id, query).ok()
    }

    pub(crate) fn driver(&self) -> Driver {
        Driver {
            platform: self.platform_version.clone(),
            device: self.name.clone(),
            version: self.driver_version.clone(),
        }
    }

    /// The words of those options that apply to this device, and to this form of code.
    pub(super) fn options(&self, options: &[DriverOption], is_spirv: bool) -> String {
        let applies = |it: &&DriverOption| !(it.source_only && is_spirv) && self.passes(&it.when);
        options.iter().filter(applies).map(|option| &option.text).join(" ")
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

pub(super) fn query<T: Pod>(id: DeviceId, request: u32) -> Result<T> {
    let bytes = cl::get_device_info_raw(id, request).map_err(failed_to("describe a device"))?;
    match bytes.get(..size_of::<T>()) {
        Some(bytes) => Ok(bytemuck::pod_read_unaligned(bytes)),
        None => bail!(Driver, "the OpenCL driver cut short its answer to query {request:#x}"),
    }
}

fn text(id: DeviceId, request: u32) -> Result<String> {
    let bytes = cl::get_device_info_raw(id, request).map_err(failed_to("describe a device"))?;
    Ok(String::from_utf8_lossy(&bytes).trim_matches(['\0', ' ']).to_owned())
}
