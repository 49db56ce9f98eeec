//! Having the driver build one program, through the cache.

use std::env;
use std::ffi::{CString, OsStr};
use std::sync::Mutex;

use itertools::Itertools;
use ocl::core::{self as cl, ProgramBuildInfo, ProgramBuildInfoResult, ProgramInfoResult};

use super::cache::{Cache, Key};
use super::{Device, DeviceInfo, failed_to, lock};
use crate::error::{Result, bail, error};

/// A program in a form that drivers take.
#[derive(Clone, Copy)]
pub enum Code<'a> {
    Source(&'a str),
    Spirv(&'a [u8]),
    Binary(&'a [u8]),
}

/// A program whose binary should go into the cache once it has run.
pub struct Unsaved {
    program: cl::Program,
    cache: Cache,
    key: Key,
}

/// As [`build`], but takes the binary from `cache`, or else arranges for it to be saved there.
pub fn build_cached(
    device: &Device,
    code: Code<'_>,
    options: &str,
    cache: Option<&Cache>,
) -> Result<cl::Program> {
    let (cache, bytes) = match (cache, code) {
        (Some(cache), Code::Source(text)) => (cache, text.as_bytes()),
        (Some(cache), Code::Spirv(module)) => (cache, module),
        _ => return build(device, code, options),
    };
    let driver = device.info().driver();
    let texts = [options, &driver.platform, &driver.device, &driver.version].map(str::as_bytes);
    let key = Key::of(&[&texts[..], &[bytes]].concat());
    // A binary that the driver has come to dislike is rebuilt, like a missing one.
    let cached = cache.load(&key).and_then(|it| build(device, Code::Binary(&it), options).ok());
    if let Some(program) = cached {
        return Ok(program);
    }
    let program = build(device, code, options)?;
    device.state().unsaved.push(Unsaved { program: program.clone(), cache: cache.clone(), key });
    Ok(program)
}

pub fn build(device: &Device, code: Code<'_>, options: &str) -> Result<cl::Program> {
    let (context, info) = (device.context(), device.info());
    let c_string = |text| CString::new(text).map_err(|_| error!(Program, "the code holds a NUL"));
    let program = match code {
        Code::Source(text) => cl::create_program_with_source(context, &[c_string(text)?]),
        Code::Spirv(module) => cl::create_program_with_il(context, module, None),
        Code::Binary(binary) => cl::create_program_with_binary(context, &[info.id], &[binary]),
    };
    let program = program.map_err(failed_to("load a program"))?;
    let built = cl::build_program(&program, Some(&[info.id]), &c_string(options)?, None, None);
    // `ocl` calls a failed build a success if its log is empty, so the status has the last word.
    let ask = |request| cl::get_program_build_info(&program, info.id, request);
    if let (Ok(()), Ok(ProgramBuildInfoResult::BuildStatus(cl::ProgramBuildStatus::Success))) =
        (&built, ask(ProgramBuildInfo::BuildStatus))
    {
        return Ok(program);
    }
    match ask(ProgramBuildInfo::BuildLog).map(|log| log.to_string()) {
        Ok(log) if !log.trim().is_empty() => {
            bail!(Driver, "{info} could not build the kernel:\n{}", log.trim())
        }
        _ => built.map_err(failed_to("build the kernel"))?,
    }
    bail!(Driver, "{info} could not build the kernel, and gave no reason")
}

/// The binary of a kernel that has never run, with all that a launch in such a `group` will need.
///
/// PoCL 7 ignores the general code in a binary, and at the first launch compiles the kernel again
/// for the size of its groups and of its grid. Only an environment variable makes it do that now,
/// and then for one class of grid: those under 65,535 work-items wide, as the CPU schedules' are.
pub fn binary_before_launch(
    device: &Device,
    program: &cl::Program,
    group: Option<&[u32]>,
) -> Result<Vec<u8>> {
    const SPECIALISATIONS: &str = "POCL_BINARY_SPECIALIZE_WG";
    static ENVIRONMENT: Mutex<()> = Mutex::new(());
    let Some(group) = group.filter(|_| is_pocl_7_or_later(device.info())) else {
        return binary_of(program);
    };
    let size = group.iter().copied().pad_using(3, |_| 1).join("-");
    let _alone = lock(&ENVIRONMENT);
    let earlier = env::var_os(SPECIALISATIONS).unwrap_or_default();
    // SAFETY: Rust's own readers of the environment take a lock. Any others are already at the
    // mercy of PoCL, which sets variables as it starts, and `Device::precompile` says so.
    let set = |value: &OsStr| unsafe { env::set_var(SPECIALISATIONS, value) };
    set(format!("{size}-goffs0-smallgrid").as_ref());
    let binary = binary_of(program);
    set(&earlier);
    binary
}

fn is_pocl_7_or_later(info: &DeviceInfo) -> bool {
    let major = info.driver_version.split('.').next().and_then(|it| it.parse::<u32>().ok());
    info.platform == "Portable Computing Language" && major >= Some(7)
}

/// The one binary of a program that was built for one device, though its context may have more.
fn binary_of(program: &cl::Program) -> Result<Vec<u8>> {
    let answer = cl::get_program_info(program, cl::ProgramInfo::Binaries);
    if let ProgramInfoResult::Binaries(binaries) = answer.map_err(failed_to("give a binary"))?
        && let Some(binary) = binaries.into_iter().find(|binary| !binary.is_empty())
    {
        return Ok(binary);
    }
    bail!(Unsupported, "the OpenCL driver gives no binaries")
}

impl Unsaved {
    pub fn save(self) {
        if let Ok(binary) = binary_of(&self.program) {
            // A full or read-only disk only makes the next start slower.
            self.cache.store(&self.key, &binary).ok();
        }
    }
}
