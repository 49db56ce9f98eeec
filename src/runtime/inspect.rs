//! Asking a driver what the kernels of some OpenCL C take.

use ocl::core::{
    self as cl, KernelArgAccessQualifier, KernelArgAddressQualifier, KernelArgInfo,
    KernelArgInfoResult, KernelInfoResult, KernelWorkGroupInfoResult,
};

use super::build::{Code, build};
use super::{Device, failed_to};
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
    /// For a pointer or an image, whether the kernel may write through it.
    pub is_written: bool,
}

impl Device {
    pub(crate) fn inspect(&self, source: &str, options: &str) -> Result<Vec<DeclaredKernel>> {
        // This code is the user's, so a failure to build it is not the driver's.
        let program = build(self, Code::Source(source), &format!("{options} -cl-kernel-arg-info"))
            .map_err(|error| Error::new(ErrorKind::Program, error))?;
        let describe = || {
            let names = cl::get_program_info(&program, cl::ProgramInfo::KernelNames)?.to_string();
            let names = names.split(';').filter(|name| !name.is_empty());
            names.map(|name| self.declared_kernel(&program, name)).collect::<cl::Result<_>>()
        };
        describe().map_err(failed_to("describe the kernels"))
    }

    fn declared_kernel(&self, program: &cl::Program, name: &str) -> cl::Result<DeclaredKernel> {
        let kernel = cl::create_kernel(program, name)?;
        let count = match cl::get_kernel_info(&kernel, cl::KernelInfo::NumArgs)? {
            KernelInfoResult::NumArgs(count) => count,
            _ => 0,
        };
        let request = cl::KernelWorkGroupInfo::CompileWorkGroupSize;
        let group_size = match cl::get_kernel_work_group_info(&kernel, self.info().id, request)? {
            KernelWorkGroupInfoResult::CompileWorkGroupSize(size) if size != [0; 3] => {
                Some(size.map(|extent| extent as u32))
            }
            _ => None,
        };
        let parameters = (0..count).map(|index| declared_parameter(&kernel, index));
        Ok(DeclaredKernel {
            name: name.into(),
            parameters: parameters.collect::<cl::Result<_>>()?,
            group_size,
        })
    }
}

fn declared_parameter(kernel: &cl::Kernel, index: u32) -> cl::Result<DeclaredParameter> {
    use KernelArgInfoResult::{AccessQualifier, AddressQualifier, TypeQualifier};
    let ask = |request| cl::get_kernel_arg_info(kernel, index, request, None);
    let space = ask(KernelArgInfo::AddressQualifier)?;
    let is_constant = matches!(space, AddressQualifier(KernelArgAddressQualifier::Constant))
        || matches!(ask(KernelArgInfo::TypeQualifier)?, TypeQualifier(it) if it.contains(cl::KERNEL_ARG_TYPE_CONST))
        || matches!(
            ask(KernelArgInfo::AccessQualifier)?,
            AccessQualifier(KernelArgAccessQualifier::ReadOnly)
        );
    Ok(DeclaredParameter {
        name: ask(KernelArgInfo::Name)?.to_string(),
        ty: ask(KernelArgInfo::TypeName)?.to_string(),
        is_local: matches!(space, AddressQualifier(KernelArgAddressQualifier::Local)),
        is_written: !is_constant,
    })
}
