//! An open device: a context, an in-order queue, and what its launches share.

use std::collections::HashMap;
use std::fmt;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard};

use itertools::Itertools;
use ocl::core::{self as cl, CommandQueue, Context, DeviceId};
use ocl::ffi;

use super::buffer::Buffer;
use super::build::Unsaved;
use super::driver::{self, Handle, Outcome, Status, check, create, failed_to, retain};
use super::faults::Faults;
use super::kept::Kept;
use super::pool::Pool;
use super::{DeviceInfo, lock, print_warning};
use crate::error::{Result, bail};
use crate::types::Sampler;

/// An open OpenCL device, on which work runs in the order that it is launched.
///
/// Clones are the same device with the same queue, and any thread may use them.
///
/// ```no_run
/// let device = quern::Device::open()?;
/// println!("running on {}", device.info().name);
/// # Ok::<(), quern::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<Open>);

struct Open {
    state: Mutex<State>,
    /// Programs for the cache. Some drivers finish compiling only at the first launch.
    unsaved: Mutex<Vec<Unsaved>>,
    queue: Handle<CommandQueue>,
    context: Handle<Context>,
    info: DeviceInfo,
}

/// What launches share. Holding it is the right to enqueue kernels.
#[derive(Default)]
pub(super) struct State {
    pub scratch: Pool,
    pub kept: Kept,
    /// Where a map reads the inputs that its result overwrites.
    pub snapshot: Option<Buffer>,
    pub samplers: HashMap<Sampler, Handle<cl::Sampler>>,
    pub faults: Faults,
}

impl Device {
    /// Opens the device that the environment variable `QUERN_DEVICE` names, as [`Self::named`]
    /// does. Without it, opens a GPU if there is one, and otherwise the first device.
    pub fn open() -> Result<Self> {
        Self::named(&std::env::var("QUERN_DEVICE").unwrap_or_default())
    }

    /// Opens a device by its position in [`DeviceInfo::list`], or by part of its name or its
    /// platform's in any case, or by `gpu` or `cpu`. Of several that match, a GPU is preferred.
    ///
    /// A device that cannot describe itself is passed over, with a warning on standard error.
    pub fn named(name: &str) -> Result<Self> {
        Self::new(&DeviceInfo::named(name)?)
    }

    /// Opens a device from [`DeviceInfo::list`], with a context and a queue of its own.
    pub fn new(info: &DeviceInfo) -> Result<Self> {
        let properties = [ffi::CL_CONTEXT_PLATFORM as isize, info.platform_id.as_ptr() as isize, 0];
        let id = info.id.as_raw();
        // SAFETY: the properties end with a zero, and name the device's own platform.
        let context: Handle<Context> = unsafe {
            create(|status| {
                ffi::clCreateContext(properties.as_ptr(), 1, &id, None, null_mut(), status)
            })
        }
        .map_err(failed_to("create a context"))?;
        // SAFETY: the context has the device.
        let queue =
            unsafe { create(|status| ffi::clCreateCommandQueue(context.as_ptr(), id, 0, status)) };
        Ok(Self::of(queue.map_err(failed_to("create a queue"))?, context, info.clone()))
    }

    /// Works on the caller's own queue, with its context and device, so that Quern's launches and
    /// the caller's commands run in order. An `&ocl::Queue` will do. It must be an in-order queue.
    pub fn from_queue(queue: &CommandQueue) -> Result<Self> {
        let (failed, queue) = (failed_to("describe the queue"), queue.as_ptr());
        // SAFETY: the queue is live, and `ask` gives room for `size` bytes.
        let ask = |request| {
            driver::ask(|size, to, needed| unsafe {
                ffi::clGetCommandQueueInfo(queue, request, size, to, needed)
            })
        };
        let properties: u64 =
            ask(ffi::CL_QUEUE_PROPERTIES).and_then(driver::value).map_err(&failed)?;
        if properties & ffi::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 {
            bail!(Unsupported, "stages must run in order, but the queue is an out-of-order one");
        }
        let handle = |request| match driver::value::<usize>(ask(request)?)? {
            0 => Err(Status(ffi::CL_INVALID_COMMAND_QUEUE)),
            address => Ok(address as *mut _),
        };
        // SAFETY: the queue keeps its context and its device alive.
        let adopt = || unsafe {
            let info = DeviceInfo::of(DeviceId::from_raw(handle(ffi::CL_QUEUE_DEVICE)?))?;
            Ok(Self::of(retain(queue)?, retain(handle(ffi::CL_QUEUE_CONTEXT)?)?, info))
        };
        adopt().map_err(failed)
    }

    /// What the device is, and what it can do.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// The OpenCL context, for objects of the caller's own.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// The OpenCL queue, for commands of the caller's own.
    pub fn queue(&self) -> &CommandQueue {
        &self.0.queue
    }

    /// Makes the driver start on what has been launched, without waiting for it.
    pub fn flush(&self) -> Result<()> {
        // SAFETY: the queue is live.
        check(unsafe { ffi::clFlush(self.queue().as_ptr()) })
            .map_err(failed_to("start the queued work"))
    }

    /// Waits for everything launched so far, and reports the first fault since the last wait.
    ///
    /// A fault goes to the next thread that waits or reads, and also to the thread that launched
    /// the kernel, so that neither takes its outputs for good ones.
    pub fn wait(&self) -> Result<()> {
        // What failed may have been filling a form.
        self.finish().inspect_err(|_| self.state().kept.clear())?;
        let unsaved = std::mem::take(&mut *lock(&self.0.unsaved));
        unsaved.into_iter().for_each(Unsaved::save);
        self.state().faults.report(self.queue())
    }

    /// Frees the temporary buffers that launches have left for later ones to reuse, and the forms
    /// that they have made of constants.
    pub fn release_scratch(&self) {
        let state = &mut *self.state();
        (state.scratch, state.snapshot) = (Pool::default(), None);
        state.kept.clear();
    }

    /// Only waits, leaving faults for [`Self::wait`].
    pub(crate) fn finish(&self) -> Result<()> {
        self.0.finish().map_err(failed_to("run the queued work"))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    pub(super) fn save_after_launch(&self, program: Unsaved) {
        lock(&self.0.unsaved).push(program);
    }

    fn of(queue: Handle<CommandQueue>, context: Handle<Context>, info: DeviceInfo) -> Self {
        let (state, unsaved) = Default::default();
        Self(Arc::new(Open { state, unsaved, queue, context, info }))
    }
}

impl DeviceInfo {
    /// The one that [`Device::named`] opens.
    pub(crate) fn named(name: &str) -> Result<Self> {
        let all = Self::list_aloud()?;
        if all.is_empty() {
            bail!(NoDevice, "no OpenCL device is installed");
        }
        let wanted = name.trim().to_lowercase();
        let matches = |(position, info): &(usize, &Self)| match wanted.parse::<usize>() {
            // A large number is more likely part of a name, such as 4090.
            Ok(index) if index < all.len().max(100) => index == *position,
            _ => info.answers_to(&wanted),
        };
        let found = all.iter().enumerate().filter(matches).map(|(_, it)| it.clone()).collect_vec();
        match Self::preferred(&found) {
            Some(position) => Ok(found[position].clone()),
            None => {
                let names = all.iter().enumerate().map(|(i, info)| format!("{i} `{}`", info.name));
                bail!(
                    NoDevice,
                    "no device matches `{name}`; the devices are {}",
                    names.format(", ")
                )
            }
        }
    }

    /// As [`Self::list`], with a warning for whatever is left out.
    pub(crate) fn list_aloud() -> Result<Vec<Self>> {
        let (devices, failures) = Self::survey()?;
        failures.iter().for_each(|it| print_warning(&format!("{it}; going on without")));
        Ok(devices)
    }

    fn answers_to(&self, lowercase: &str) -> bool {
        match lowercase {
            "gpu" => self.kind == super::DeviceKind::Gpu,
            "cpu" => self.kind == super::DeviceKind::Cpu,
            part => [&self.name, &self.platform, &self.version]
                .iter()
                .any(|text| text.to_lowercase().contains(part)),
        }
    }
}

impl Open {
    fn finish(&self) -> Outcome {
        // SAFETY: the queue is live.
        check(unsafe { ffi::clFinish(self.queue.as_ptr()) })
    }
}

impl Drop for Open {
    /// Drivers crash if the process ends while their threads are at work.
    fn drop(&mut self) {
        if self.finish().is_ok() {
            lock(&self.unsaved).drain(..).for_each(Unsaved::save);
        }
    }
}

/// Devices are equal when one is a clone of the other.
impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.info().name).finish()
    }
}
