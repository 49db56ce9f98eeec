//! One OpenCL kernel, and the arguments that it already holds.

use std::ffi::{CString, c_void};
use std::fmt::Display;
use std::ptr::{null, null_mut};

use bytemuck::Pod;
use ocl::{core as cl, ffi};

use super::buffer::Buffer;
use super::build::build_failure;
use super::driver::{self, Handle, Object, Status, check, create};
use super::program::Loaded;
use super::route::Route;
use super::{Device, DeviceInfo};
use crate::error::{Error, Result, error};
use crate::plan::{Launch, Operand, Script};
use crate::signature::{Dispatch, DriverOption, Entry, Source};
use crate::tensor::write_bits;
use crate::types::{Constant, Type};

/// Those of a [`Script`] that some launch has wanted.
pub struct Functions(Vec<Option<Slot>>);

/// What has become of one of a signature's functions.
pub struct Slot {
    /// An error if the device cannot run it or every route failed, which is not worth finding out
    /// twice.
    pub built: Result<Function>,
    untried: Vec<Route>,
}

pub struct Function {
    name: String,
    device: Device,
    kernel: Handle<cl::Kernel>,
    held: Vec<Held>,
    /// The built kernel's own limits, which can be tighter than the device's.
    max_group_size: usize,
    local_bytes: u64,
}

/// An argument's current value, so that a repeated launch sets only what changed.
enum Held {
    Unknown,
    Identity(u64),
    /// A buffer that is never written, so that launches still in the queue can share it.
    Contents(Vec<u8>, #[expect(dead_code, reason = "kernels do not keep buffers alive")] Buffer),
}

impl Functions {
    pub fn new(script: &Script) -> Self {
        Self((0..script.functions).map(|_| None).collect())
    }

    /// Checks that the device can run a dispatch, and builds its function if this is the first.
    pub fn admit(&mut self, loaded: &Loaded, entry: &Entry, launch: &Launch<'_>) -> Result<()> {
        let (Launch { within, dispatch, work, scope, .. }, info) = (launch, loaded.device.info());
        let slot = match &mut self.0[work.function] {
            Some(slot) => slot,
            absent => absent.insert({
                let fits = info.check_needs(&entry.interface.name, &within.needs).and_then(|()| {
                    info.check_group(dispatch, info.max_group_size, dispatch.local_bytes)
                });
                match fits {
                    Ok(()) => Slot::new(loaded, dispatch, &within.options)?,
                    Err(refusal) => Slot { built: Err(refusal), untried: Vec::new() },
                }
            }),
        };
        slot.built.as_ref().map_err(Error::clone)?;
        let local_bytes = work.operands.iter().fold(dispatch.local_bytes, |total, it| match *it {
            Operand::Local(bytes) => total.saturating_add(scope.value(bytes) as u64),
            _ => total,
        });
        info.check_local_memory(local_bytes)
    }

    pub fn admitted(&mut self, launch: &Launch<'_>) -> &mut Slot {
        self.0[launch.work.function].as_mut().expect("it was admitted")
    }
}

impl Slot {
    fn new(loaded: &Loaded, dispatch: &Dispatch, options: &[DriverOption]) -> Result<Self> {
        let mut untried = loaded.routes(&dispatch.function, options)?;
        let attempt = |route| Function::new(loaded, dispatch, options, route);
        let built = loaded.first_that_works(&mut untried, options, None, attempt);
        let built = built.and_then(|function| function.check_group(dispatch).map(|()| function));
        Ok(Self { built, untried })
    }

    /// Answers a failed launch by building the function another way. The old one stays if there is
    /// none, since the cause may pass, as a lack of memory does.
    pub fn rebuild(
        &mut self,
        loaded: &Loaded,
        dispatch: &Dispatch,
        options: &[DriverOption],
        failure: Error,
    ) -> Result<()> {
        let attempt = |route| {
            let function = Function::new(loaded, dispatch, options, route)?;
            // The plans that have admitted it must stay good.
            function.check_group(dispatch).map(|()| function)
        };
        let rebuilt =
            loaded.first_that_works(&mut self.untried, options, Some(failure.clone()), attempt);
        self.built = Ok(rebuilt.map_err(|_| failure)?);
        Ok(())
    }
}

impl Function {
    fn new(
        loaded: &Loaded,
        dispatch: &Dispatch,
        options: &[DriverOption],
        route: Route,
    ) -> Result<Self> {
        let (name, device) = (dispatch.function.clone(), loaded.device.clone());
        let (program, info) = (loaded.program(&name, options, route)?, device.info());
        let kernel = create_kernel(&program, &name)
            .map_err(|status| build_failure(info, &format!("the kernel `{name}`"), status, ""))?;
        let most = group_property(&kernel, info, ffi::CL_KERNEL_WORK_GROUP_SIZE).ok();
        let max_group_size = most.filter(|&it| it > 0).unwrap_or(info.max_group_size);
        let local_bytes = group_property(&kernel, info, ffi::CL_KERNEL_LOCAL_MEM_SIZE).unwrap_or(0);
        let held = dispatch.arguments.iter().map(|_| Held::Unknown).collect();
        let mut function = Self { name, device, kernel, held, max_group_size, local_bytes };
        for (index, argument) in dispatch.arguments.iter().enumerate() {
            if let Source::Table { scalar, bits } = &argument.source {
                let mut bytes = vec![0; bits.len() * scalar.size()];
                write_lanes(bits, scalar.size(), &mut bytes);
                match argument.ty.ends_with('*') {
                    true => function.set_contents(index, bytes)?,
                    // Only other compilers' kernels take a struct by value.
                    false => function.set(index, None, &bytes)?,
                }
            }
        }
        Ok(function)
    }

    fn check_group(&self, dispatch: &Dispatch) -> Result<()> {
        let info = self.device.info();
        let most = self.max_group_size.min(info.max_group_size);
        info.check_group(dispatch, most, self.local_bytes.max(dispatch.local_bytes))
    }

    /// Sets an argument, unless `identity` is that of its current value.
    pub fn set(&mut self, index: usize, identity: Option<u64>, bytes: &[u8]) -> Result<()> {
        match self.held[index] {
            Held::Identity(held) if Some(held) == identity => Ok(()),
            _ => {
                self.set_raw(index, bytes.len(), bytes.as_ptr().cast())?;
                self.held[index] = identity.map_or(Held::Unknown, Held::Identity);
                Ok(())
            }
        }
    }

    pub fn set_object(
        &mut self,
        index: usize,
        identity: Option<u64>,
        object: &Handle<impl Object>,
    ) -> Result<()> {
        self.set(index, identity, &object.raw().expose_provenance().to_ne_bytes())
    }

    pub fn set_value(&mut self, index: usize, value: &Constant) -> Result<()> {
        let identity = (!value.ty().is_vector()).then(|| value.lanes()[0]);
        with_bytes(value, |bytes| self.set(index, identity, bytes))
    }

    pub fn set_local(&mut self, index: usize, bytes: usize) -> Result<()> {
        self.set_raw(index, bytes, null())
    }

    /// Sets an argument to a buffer that holds these bytes.
    pub fn set_contents(&mut self, index: usize, bytes: Vec<u8>) -> Result<()> {
        if !matches!(&self.held[index], Held::Contents(held, _) if *held == bytes) {
            let buffer = Buffer::with_contents(&self.device, &bytes)?;
            self.set_object(index, None, &buffer.mem)?;
            self.held[index] = Held::Contents(bytes, buffer);
        }
        Ok(())
    }

    fn set_raw(&mut self, index: usize, size: usize, value: *const c_void) -> Result<()> {
        self.held[index] = Held::Unknown;
        // SAFETY: the callers give null or `size` bytes, which the driver copies.
        check(unsafe { ffi::clSetKernelArg(self.kernel.as_ptr(), index as u32, size, value) })
            .map_err(|status| match status {
                // Only the bytes given for a plain kernel's struct can be so.
                Status(ffi::CL_INVALID_ARG_SIZE) => {
                    self.launch_failure(format_args!("argument {index} does not take {size} bytes"))
                }
                _ => self.launch_failure(status),
            })
    }

    /// # Safety
    /// Every argument has been set as the signature describes, so that the kernel's checks and its
    /// variant's conditions keep it within its buffers.
    pub unsafe fn enqueue(&self, Launch { dispatch, global, .. }: &Launch<'_>) -> Result<()> {
        let padded =
            |sizes: &Vec<u32>| [0, 1, 2].map(|i| sizes.get(i).map_or(1, |&it| it as usize));
        let local = dispatch.local.as_ref().map(padded);
        let (queue, kernel) = (self.device.queue().as_ptr(), self.kernel.as_ptr());
        let (global, local) = (global.as_ptr(), local.as_ref().map_or(null(), |it| it.as_ptr()));
        // SAFETY: as the caller promises.
        check(unsafe {
            ffi::clEnqueueNDRangeKernel(
                queue,
                kernel,
                dispatch.global.len() as u32,
                null(),
                global,
                local,
                0,
                null(),
                null_mut(),
            )
        })
        .map_err(|status| self.launch_failure(status))
    }

    fn launch_failure(&self, cause: impl Display) -> Error {
        error!(
            Driver,
            "{} could not launch the kernel `{}`: {cause}",
            self.device.info(),
            self.name
        )
    }
}

/// Shows `then` the bytes of a value as an argument.
pub fn with_bytes<T>(value: &Constant, then: impl FnOnce(&[u8]) -> T) -> T {
    // Some drivers read a value in place, so it is aligned.
    let mut words = [0u64; Type::MAX_LANES as usize];
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
    write_lanes(value.lanes(), value.ty().scalar.size(), bytes);
    then(&bytes[..value.ty().padded_size()])
}

fn write_lanes(lanes: &[u64], size: usize, bytes: &mut [u8]) {
    bytes.chunks_exact_mut(size).zip(lanes).for_each(|(bytes, &bits)| write_bits(bits, bytes));
}

pub fn create_kernel(program: &cl::Program, name: &str) -> Result<Handle<cl::Kernel>, Status> {
    let name = CString::new(name).map_err(|_| Status(ffi::CL_INVALID_KERNEL_NAME))?;
    // SAFETY: the program is live.
    unsafe { create(|status| ffi::clCreateKernel(program.as_ptr(), name.as_ptr(), status)) }
}

pub fn group_property<T: Pod>(
    kernel: &cl::Kernel,
    info: &DeviceInfo,
    request: u32,
) -> Result<T, Status> {
    // SAFETY: the kernel was built for the device, and `ask` gives room for `size` bytes.
    driver::ask(|size, to, needed| unsafe {
        ffi::clGetKernelWorkGroupInfo(kernel.as_ptr(), info.id.as_raw(), request, size, to, needed)
    })
    .and_then(driver::value)
}
