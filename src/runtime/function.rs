//! One built OpenCL kernel, and the arguments that it already holds.

use ocl::core::{self as cl, ArgVal, CommandQueue, KernelWorkGroupInfo, KernelWorkGroupInfoResult};

use super::{DeviceInfo, NO_EVENT, failed_to};
use crate::error::Result;
use crate::signature::Dispatch;
use crate::tensor::write_bits;
use crate::types::{Constant, Type};

pub struct Function {
    pub name: String,
    kernel: cl::Kernel,
    /// Identifies each argument's current value, so that a repeated launch sets only what changed.
    held: Vec<Option<u64>>,
    /// The built kernel's own limits, which can be tighter than the device's.
    max_group_size: usize,
    local_bytes: u64,
}

/// The work-items of a dispatch, innermost first.
#[derive(Clone, Copy)]
pub struct Grid {
    pub dimensions: u32,
    pub global: [usize; 3],
    pub local: Option<[usize; 3]>,
}

impl Function {
    pub fn new(program: &cl::Program, dispatch: &Dispatch, info: &DeviceInfo) -> Result<Self> {
        let name = dispatch.function.clone();
        let kernel = cl::create_kernel(program, &name)
            .map_err(failed_to(&format!("create the kernel `{name}`")))?;
        let ask = |request| cl::get_kernel_work_group_info(&kernel, info.id, request);
        let max_group_size = match ask(KernelWorkGroupInfo::WorkGroupSize) {
            Ok(KernelWorkGroupInfoResult::WorkGroupSize(size @ 1..)) => size,
            _ => info.max_group_size,
        };
        let local_bytes = match ask(KernelWorkGroupInfo::LocalMemSize) {
            Ok(KernelWorkGroupInfoResult::LocalMemSize(bytes)) => bytes,
            _ => dispatch.local_bytes,
        };
        let held = vec![None; dispatch.arguments.len()];
        Ok(Self { name, kernel, held, max_group_size, local_bytes })
    }

    pub fn check_group(&self, dispatch: &Dispatch, info: &DeviceInfo) -> Result<()> {
        let most = self.max_group_size.min(info.max_group_size);
        info.check_group(dispatch, most, self.local_bytes.max(dispatch.local_bytes))
    }

    /// Sets an argument, unless `identity` is that of its current value.
    pub fn set(&mut self, index: usize, identity: Option<u64>, value: ArgVal<'_>) -> Result<()> {
        if identity.is_none() || self.held[index] != identity {
            self.held[index] = None;
            cl::set_kernel_arg(&self.kernel, index as u32, value).map_err(|cause| {
                failed_to(&format!("set argument {index} of `{}`", self.name))(cause)
            })?;
            self.held[index] = identity;
        }
        Ok(())
    }

    pub fn set_value(&mut self, index: usize, value: &Constant) -> Result<()> {
        let (ty, lanes) = (value.ty(), value.lanes());
        let mut words = [0u64; Type::MAX_LANES as usize];
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        for (bytes, &bits) in bytes.chunks_exact_mut(ty.scalar.size()).zip(lanes) {
            write_bits(bits, bytes);
        }
        // SAFETY: `words` has room for the largest vector, and outlives the call.
        let argument = unsafe { ArgVal::from_raw(ty.padded_size(), words.as_ptr().cast(), false) };
        self.set(index, (!ty.is_vector()).then_some(lanes[0]), argument)
    }

    /// # Safety
    /// Every argument has been set as the signature describes, so that the kernel's checks and its
    /// variant's conditions keep it within its buffers.
    pub unsafe fn enqueue(&self, queue: &CommandQueue, grid: &Grid) -> Result<()> {
        let Grid { dimensions, global, local } = *grid;
        // SAFETY: as the caller promises.
        unsafe {
            cl::enqueue_kernel(
                queue,
                &self.kernel,
                dimensions,
                None,
                &global,
                local,
                NO_EVENT,
                NO_EVENT,
            )
        }
        .map_err(|cause| failed_to(&format!("launch `{}`", self.name))(cause))
    }
}
