//! Calling the driver.
//!
//! `ocl` panics on a status that it has no name for, and when a release fails. It also lets an
//! environment variable of its own hide devices. So Quern takes only its types and declarations,
//! and makes the calls through these.

use std::ffi::c_void;
use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::null_mut;

use bytemuck::Pod;
use num_traits::FromPrimitive;
use ocl::{core as cl, ffi};

use crate::error::{Error, error};

/// A code other than `CL_SUCCESS`. Vendors have their own, so it may be any number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub i32);

pub type Outcome<T = ()> = Result<T, Status>;

pub fn check(code: i32) -> Outcome {
    if code == ffi::CL_SUCCESS { Ok(()) } else { Err(Status(code)) }
}

/// Words a driver's failure to `action`.
pub fn failed_to(action: &str) -> impl Fn(Status) -> Error {
    move |status| error!(Driver, "the OpenCL driver failed to {action}: {status}")
}

/// The answer of a `clGet…Info` function, which `call` hands its last three arguments.
pub fn ask(call: impl Fn(usize, *mut c_void, *mut usize) -> i32) -> Outcome<Vec<u8>> {
    let mut size = 0;
    check(call(0, null_mut(), &mut size))?;
    let mut answer = vec![0u8; size];
    if size > 0 {
        check(call(size, answer.as_mut_ptr().cast(), null_mut()))?;
    }
    Ok(answer)
}

/// The value at the start of an answer.
pub fn value<T: Pod>(answer: Vec<u8>) -> Outcome<T> {
    let bytes = answer.get(..size_of::<T>()).ok_or(Status(ffi::CL_INVALID_VALUE))?;
    Ok(bytemuck::pod_read_unaligned(bytes))
}

pub fn text(answer: Vec<u8>) -> String {
    String::from_utf8_lossy(&answer).trim_matches(|c: char| c == '\0' || c.is_whitespace()).into()
}

/// The handles that a `clGet…IDs` function lists, which `call` hands its last three arguments.
pub fn list(call: impl Fn(u32, *mut *mut c_void, *mut u32) -> i32) -> Outcome<Vec<*mut c_void>> {
    let mut count = 0;
    match check(call(0, null_mut(), &mut count)) {
        Err(Status(ffi::CL_PLATFORM_NOT_FOUND_KHR | ffi::CL_DEVICE_NOT_FOUND)) => count = 0,
        outcome => outcome?,
    }
    let mut handles = vec![null_mut(); count as usize];
    if count > 0 {
        check(call(count, handles.as_mut_ptr(), null_mut()))?;
    }
    handles.retain(|handle| !handle.is_null());
    Ok(handles)
}

/// One reference to an OpenCL object.
pub struct Handle<T: Object>(ManuallyDrop<T>);

/// One of `ocl`'s types for an object that counts its references.
pub trait Object {
    const RETAIN: unsafe extern "system" fn(*mut c_void) -> i32;
    const RELEASE: unsafe extern "system" fn(*mut c_void) -> i32;

    /// # Safety
    /// `raw` is a reference to an object of this type, which the result takes over.
    unsafe fn adopt(raw: *mut c_void) -> Self;

    fn raw(&self) -> *mut c_void;
}

macro_rules! objects {
    ($($name:ident: $retain:ident $release:ident,)*) => {$(
        impl Object for cl::$name {
            const RETAIN: unsafe extern "system" fn(*mut c_void) -> i32 = ffi::$retain;
            const RELEASE: unsafe extern "system" fn(*mut c_void) -> i32 = ffi::$release;

            unsafe fn adopt(raw: *mut c_void) -> Self {
                // SAFETY: as the caller promises.
                unsafe { Self::from_raw_create_ptr(raw) }
            }

            #[allow(unused_unsafe, reason = "`ocl` marks only a sampler's as unsafe")]
            fn raw(&self) -> *mut c_void {
                // SAFETY: it only reads the pointer.
                unsafe { Self::as_ptr(self) }
            }
        }
    )*};
}

objects! {
    CommandQueue: clRetainCommandQueue clReleaseCommandQueue,
    Context: clRetainContext clReleaseContext,
    Kernel: clRetainKernel clReleaseKernel,
    Mem: clRetainMemObject clReleaseMemObject,
    Program: clRetainProgram clReleaseProgram,
    Sampler: clRetainSampler clReleaseSampler,
}

/// The object that a `clCreate…` function makes, which `call` hands the place for its status.
///
/// # Safety
/// The function makes a `T`.
pub unsafe fn create<T: Object>(call: impl FnOnce(*mut i32) -> *mut c_void) -> Outcome<Handle<T>> {
    let mut code = ffi::CL_SUCCESS;
    let raw = call(&mut code);
    check(code)?;
    if raw.is_null() {
        return Err(Status(ffi::CL_OUT_OF_RESOURCES));
    }
    // SAFETY: as the caller promises.
    Ok(Handle(ManuallyDrop::new(unsafe { T::adopt(raw) })))
}

/// A new reference to someone else's object.
///
/// # Safety
/// `raw` is a live `T`.
pub unsafe fn retain<T: Object>(raw: *mut c_void) -> Outcome<Handle<T>> {
    // SAFETY: as the caller promises.
    unsafe {
        check(T::RETAIN(raw))?;
        create(|_| raw)
    }
}

impl<T: Object> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Object> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: this reference is ours. A lost device may refuse, and then nothing can be done.
        unsafe { T::RELEASE(self.raw()) };
    }
}

impl<T: Object> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw().fmt(f)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OpenCL error {}", self.0)?;
        cl::Status::from_i32(self.0).map_or(Ok(()), |name| write!(f, " ({name})"))
    }
}
