//! An application's own declarations of OpenCL's functions, which `ocl` does not have.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use quern::ocl::ffi;

use super::Rig;

#[link(name = "OpenCL")]
unsafe extern "system" {
    fn clCreateBufferWithProperties(
        context: ffi::cl_context,
        properties: *const u64,
        flags: u64,
        size: usize,
        host: *mut c_void,
        status: *mut i32,
    ) -> ffi::cl_mem;
}

#[test]
fn a_function_of_opencl_3_links_and_reaches_the_driver() {
    let Some(rig) = Rig::open() else { return };
    let (context, flags) = (rig.device.context().as_ptr(), ffi::CL_MEM_READ_WRITE);
    let mut status = 1;
    // SAFETY: the context is live, and the buffer is released once.
    unsafe {
        clCreateBufferWithProperties(context, null(), flags, 0, null_mut(), &mut status);
        assert_eq!(status, ffi::CL_INVALID_BUFFER_SIZE);
        let made = clCreateBufferWithProperties(context, null(), flags, 8, null_mut(), &mut status);
        assert_eq!((status, ffi::clReleaseMemObject(made)), (0, 0));
    }
}
