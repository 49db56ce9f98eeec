//! Having the driver build one program, through the cache.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use itertools::Itertools;
use ocl::{core as cl, ffi};

use super::cache::{Cache, Key, Kind};
use super::driver::{self, Handle, Outcome, Status, check, create, failed_to};
use super::{Device, DeviceInfo};
use crate::error::{Error, Result, bail, error};

/// A program in a form that drivers take.
#[derive(Clone, Copy)]
pub enum Code<'a> {
    Source(&'a str),
    Spirv(&'a [u8]),
    Binary(&'a [u8]),
}

/// A program that the driver has built.
pub type Built = Arc<Handle<cl::Program>>;

/// A program whose binary should go into the cache once it has run.
pub struct Unsaved {
    program: Built,
    cache: Cache,
    key: Key,
}

/// As [`build`], but takes the binary from `cache`, or else arranges for it to be saved there.
/// A binary that the driver has come to dislike is rebuilt, unless `rebuild` gives an error.
pub fn build_cached(
    device: &Device,
    what: &str,
    code: Code<'_>,
    options: &str,
    cache: Option<&Cache>,
    rebuild: impl FnOnce(&Error) -> Result<()>,
) -> Result<Built> {
    let (cache, bytes) = match (cache, code) {
        (Some(cache), Code::Source(text)) => (cache, text.as_bytes()),
        (Some(cache), Code::Spirv(module)) => (cache, module),
        _ => return build(device, what, code, options),
    };
    let driver = device.info().driver();
    let texts = [options, &driver.platform, &driver.device, &driver.version].map(str::as_bytes);
    let key = Key::of(Kind::Program, &[&texts[..], &[bytes]].concat());
    match cache.load(&key).map(|binary| build(device, what, Code::Binary(&binary), options)) {
        Some(Ok(program)) => return Ok(program),
        Some(Err(failure)) => rebuild(&failure)?,
        None => {}
    }
    let program = build(device, what, code, options)?;
    device.save_after_launch(Unsaved { program: program.clone(), cache: cache.clone(), key });
    Ok(program)
}

/// `what` is the code's name in a message, whose first line has the cause and the rest the log.
pub fn build(device: &Device, what: &str, code: Code<'_>, options: &str) -> Result<Built> {
    let info = device.info();
    let options = CString::new(options).map_err(|_| error!(Program, "the options hold a NUL"))?;
    if matches!(code, Code::Source(text) if text.contains('\0')) {
        bail!(Program, "the code holds a NUL");
    }
    let program = load(device, code).map_err(|status| build_failure(info, what, status, ""))?;
    let (raw, id) = (program.as_ptr(), info.id.as_raw());
    // SAFETY: the program's context has the device.
    match check(unsafe { ffi::clBuildProgram(raw, 1, &id, options.as_ptr(), None, null_mut()) }) {
        Ok(()) => Ok(Arc::new(program)),
        Err(status) => {
            // SAFETY: as above, and `ask` gives room for `size` bytes.
            let log = driver::ask(|size, to, needed| unsafe {
                ffi::clGetProgramBuildInfo(raw, id, ffi::CL_PROGRAM_BUILD_LOG, size, to, needed)
            });
            Err(build_failure(info, what, status, &log.map(driver::text).unwrap_or_default()))
        }
    }
}

/// The cause is the log's first error, or else its first line, or else the status.
pub fn build_failure(info: &DeviceInfo, what: &str, status: Status, log: &str) -> Error {
    let line = log.lines().find(|line| line.contains("error")).or(log.lines().next());
    let cause = line.map_or(status.to_string(), |line| line.trim().into());
    let rest = if log.contains('\n') { format!("\n{log}") } else { String::new() };
    error!(Driver, "{info} could not build {what}: {cause}{rest}")
}

fn load(device: &Device, code: Code<'_>) -> Outcome<Handle<cl::Program>> {
    let (context, info) = (device.context().as_ptr(), device.info());
    // SAFETY: each call is given bytes with their length, and copies them.
    unsafe {
        match code {
            // A length of zero would mean that the text ends with a NUL.
            Code::Source("") => load(device, Code::Source("\n")),
            Code::Source(text) => create(|status| {
                ffi::clCreateProgramWithSource(
                    context,
                    1,
                    &text.as_ptr().cast(),
                    &text.len(),
                    status,
                )
            }),
            Code::Spirv(module) => {
                let with_il = spirv_loader(info).ok_or(Status(ffi::CL_INVALID_OPERATION))?;
                create(|status| with_il(context, module.as_ptr().cast(), module.len(), status))
            }
            Code::Binary(binary) => create(|status| {
                let (id, size, bytes) = (info.id.as_raw(), binary.len(), binary.as_ptr());
                ffi::clCreateProgramWithBinary(context, 1, &id, &size, &bytes, null_mut(), status)
            }),
        }
    }
}

type WithIl =
    unsafe extern "system" fn(ffi::cl_context, *const c_void, usize, *mut i32) -> ffi::cl_program;

/// Before OpenCL 2.1 the function belongs to `cl_khr_il_program`, and calling the core's can crash.
fn spirv_loader(info: &DeviceInfo) -> Option<WithIl> {
    let is_core =
        |version: &str| !["OpenCL 1.", "OpenCL 2.0"].iter().any(|it| version.starts_with(it));
    let of_extension = || {
        let (platform, name) = (info.platform_id.as_ptr(), c"clCreateProgramWithILKHR".as_ptr());
        // SAFETY: the extension gives the function this type, and null becomes `None`.
        unsafe {
            let address = ffi::clGetExtensionFunctionAddressForPlatform(platform, name);
            std::mem::transmute::<*mut c_void, Option<WithIl>>(address)
        }
    };
    let of_core = is_core(&info.platform_version).then_some(ffi::clCreateProgramWithIL as WithIl);
    if is_core(&info.version) { of_core.or_else(of_extension) } else { of_extension().or(of_core) }
}

/// The one binary of a program that was built for one device, though its context may have more.
pub fn binary_of(program: &cl::Program) -> Result<Vec<u8>> {
    let (raw, failed) = (program.as_ptr(), failed_to("give a binary"));
    // SAFETY: the program is live, and `ask` gives room for `size` bytes.
    let sizes = driver::ask(|size, to, needed| unsafe {
        ffi::clGetProgramInfo(raw, ffi::CL_PROGRAM_BINARY_SIZES, size, to, needed)
    });
    let sizes: Vec<usize> = bytemuck::pod_collect_to_vec(&sizes.map_err(&failed)?);
    let mut binaries = sizes.into_iter().map(|size| vec![0u8; size]).collect_vec();
    let place = |it: &mut Vec<u8>| if it.is_empty() { null_mut() } else { it.as_mut_ptr() };
    let mut places = binaries.iter_mut().map(place).collect_vec();
    let (size, to) = (size_of_val(&places[..]), places.as_mut_ptr().cast());
    // SAFETY: each place has the room that the driver asked for.
    check(unsafe { ffi::clGetProgramInfo(raw, ffi::CL_PROGRAM_BINARIES, size, to, null_mut()) })
        .map_err(failed)?;
    let binary = binaries.into_iter().find(|binary| !binary.is_empty());
    binary.ok_or_else(|| error!(Unsupported, "the OpenCL driver gives no binaries"))
}

impl Unsaved {
    pub fn save(self) {
        if let Ok(binary) = binary_of(&self.program) {
            // A full or read-only disk only makes the next start slower.
            self.cache.store(&self.key, &binary).ok();
        }
    }
}
