//! Asking a driver what the kernels of some OpenCL C take.

use ocl::{core as cl, ffi};

use super::Device;
use super::build::{Built, Code, build};
use super::driver::{self, Outcome, failed_to};
use super::function::{create_kernel, group_property};
use crate::error::{Error, ErrorKind, Result};

pub struct DeclaredKernel {
    pub name: String,
    pub parameters: Vec<DeclaredParameter>,
    pub group_size: Option<[u32; 3]>,
}

pub struct DeclaredParameter {
    pub name: String,
    /// As written, without qualifiers: `float4*`.
    pub ty: String,
    pub is_local: bool,
    /// Whether it points into constant memory.
    pub is_constant: bool,
    pub is_read: bool,
    /// For a pointer or an image, whether the kernel may write through it.
    pub is_written: bool,
}

impl Device {
    /// Builds the source, and describes what was built.
    pub(crate) fn inspect(
        &self,
        source: &str,
        options: &str,
    ) -> Result<(Built, Vec<DeclaredKernel>)> {
        // This code is the user's, so a failure to build it is not the driver's.
        let program = build(
            self,
            "the kernel",
            Code::Source(source),
            &format!("{options} -cl-kernel-arg-info"),
        )
        .map_err(|error| Error::new(ErrorKind::Program, error))?;
        let describe = || {
            // SAFETY: the program is live, and `ask` gives room for `size` bytes.
            let names = driver::text(driver::ask(|size, to, needed| unsafe {
                ffi::clGetProgramInfo(
                    program.as_ptr(),
                    ffi::CL_PROGRAM_KERNEL_NAMES,
                    size,
                    to,
                    needed,
                )
            })?);
            let names = names.split(';').filter(|name| !name.is_empty());
            names.map(|name| self.declared_kernel(&program, name)).collect::<Outcome<_>>()
        };
        let kernels = describe().map_err(failed_to("describe the kernels"))?;
        Ok((program, kernels))
    }

    fn declared_kernel(&self, program: &cl::Program, name: &str) -> Outcome<DeclaredKernel> {
        let kernel = create_kernel(program, name)?;
        // SAFETY: the kernel is live, and `ask` gives room for `size` bytes.
        let count: u32 = driver::value(driver::ask(|size, to, needed| unsafe {
            ffi::clGetKernelInfo(kernel.as_ptr(), ffi::CL_KERNEL_NUM_ARGS, size, to, needed)
        })?)?;
        let size: [usize; 3] =
            group_property(&kernel, self.info(), ffi::CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?;
        let parameters = (0..count).map(|index| declared_parameter(&kernel, index));
        Ok(DeclaredKernel {
            name: name.into(),
            parameters: parameters.collect::<Outcome<_>>()?,
            group_size: (size != [0; 3]).then(|| size.map(|extent| extent as u32)),
        })
    }
}

fn declared_parameter(kernel: &cl::Kernel, index: u32) -> Outcome<DeclaredParameter> {
    // SAFETY: the kernel is live, and `ask` gives room for `size` bytes.
    let ask = |request| {
        driver::ask(|size, to, needed| unsafe {
            ffi::clGetKernelArgInfo(kernel.as_ptr(), index, request, size, to, needed)
        })
    };
    let space: u32 = driver::value(ask(ffi::CL_KERNEL_ARG_ADDRESS_QUALIFIER)?)?;
    let access: u32 = driver::value(ask(ffi::CL_KERNEL_ARG_ACCESS_QUALIFIER)?)?;
    let qualifiers: u64 = driver::value(ask(ffi::CL_KERNEL_ARG_TYPE_QUALIFIER)?)?;
    let is_constant = space == ffi::CL_KERNEL_ARG_ADDRESS_CONSTANT;
    let is_only_read = is_constant
        || qualifiers & ffi::CL_KERNEL_ARG_TYPE_CONST != 0
        || access == ffi::CL_KERNEL_ARG_ACCESS_READ_ONLY;
    // PoCL renames built-ins by macros, which also catch a parameter called `step` or `length`.
    let name = driver::text(ask(ffi::CL_KERNEL_ARG_NAME)?);
    Ok(DeclaredParameter {
        name: name.strip_prefix("_cl_").unwrap_or(&name).into(),
        ty: driver::text(ask(ffi::CL_KERNEL_ARG_TYPE_NAME)?),
        is_local: space == ffi::CL_KERNEL_ARG_ADDRESS_LOCAL,
        is_constant,
        is_read: access != ffi::CL_KERNEL_ARG_ACCESS_WRITE_ONLY,
        is_written: !is_only_read,
    })
}
