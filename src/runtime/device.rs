//! An open device: a context, an in-order queue, and what its launches share.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use itertools::Itertools;
use ocl::core::{self as cl, CommandQueue, CommandQueueInfoResult, Context};

use super::buffer::Buffer;
use super::build::Unsaved;
use super::faults::Faults;
use super::{DeviceInfo, failed_to, lock};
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
    queue: CommandQueue,
    context: Context,
    info: DeviceInfo,
}

/// What launches share. Holding it is the right to enqueue kernels.
#[derive(Default)]
pub(super) struct State {
    pub scratch: Vec<Buffer>,
    pub samplers: HashMap<Sampler, cl::Sampler>,
    pub faults: Faults,
    /// Programs for the cache. Some drivers finish compiling only at the first launch.
    pub unsaved: Vec<Unsaved>,
}

impl Device {
    /// Opens the device that the environment variable `QUERN_DEVICE` names, as [`Self::named`]
    /// does. Without it, opens a GPU if there is one, and otherwise the first device.
    pub fn open() -> Result<Self> {
        Self::named(&std::env::var("QUERN_DEVICE").unwrap_or_default())
    }

    /// Opens a device by its position in [`DeviceInfo::list`], or by part of its name or its
    /// platform's in any case, or by `gpu` or `cpu`. Of several that match, a GPU is preferred.
    pub fn named(name: &str) -> Result<Self> {
        let all = DeviceInfo::list()?;
        if all.is_empty() {
            bail!(NoDevice, "no OpenCL device is installed");
        }
        let wanted = name.trim().to_lowercase();
        let matches = |(position, info): &(usize, &DeviceInfo)| match wanted.parse::<usize>() {
            // A large number is more likely part of a name, such as 4090.
            Ok(index) if index < all.len().max(100) => index == *position,
            _ => info.answers_to(&wanted),
        };
        let found = all.iter().enumerate().filter(matches).map(|(_, it)| it.clone()).collect_vec();
        match DeviceInfo::preferred(&found) {
            Some(position) => Self::new(&found[position]),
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

    /// Opens a device from [`DeviceInfo::list`], with a context and a queue of its own.
    pub fn new(info: &DeviceInfo) -> Result<Self> {
        let properties = cl::ContextProperties::new().platform(info.platform_id);
        let context = cl::create_context(Some(&properties), &[info.id], None, None)
            .map_err(failed_to("create a context"))?;
        let queue = cl::create_command_queue(&context, info.id, None)
            .map_err(failed_to("create a queue"))?;
        Ok(Self(Arc::new(Open { state: Mutex::default(), queue, context, info: info.clone() })))
    }

    /// Works on the caller's own queue, with its context and device, so that Quern's launches and
    /// the caller's commands run in order. An `&ocl::Queue` will do. It must be an in-order queue.
    pub fn from_queue(queue: &CommandQueue) -> Result<Self> {
        let failed = failed_to("describe the queue");
        let properties = cl::get_command_queue_info(queue, cl::CommandQueueInfo::Properties);
        if let CommandQueueInfoResult::Properties(properties) = properties.map_err(&failed)?
            && properties.contains(cl::QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        {
            bail!(Unsupported, "stages must run in order, but the queue is an out-of-order one");
        }
        let info = DeviceInfo::of(queue.device().map_err(&failed)?)?;
        let context = queue.context().map_err(&failed)?;
        Ok(Self(Arc::new(Open { state: Mutex::default(), queue: queue.clone(), context, info })))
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
        cl::flush(self.queue()).map_err(failed_to("start the queued work"))
    }

    /// Waits for everything launched so far, and reports the first fault since the last wait.
    ///
    /// A fault goes to the next thread that waits or reads, and also to the thread that launched
    /// the kernel, so that neither takes its outputs for good ones.
    pub fn wait(&self) -> Result<()> {
        self.finish()?;
        let unsaved = std::mem::take(&mut self.state().unsaved);
        unsaved.into_iter().for_each(Unsaved::save);
        self.state().faults.report(self.queue())
    }

    /// Frees the temporary buffers that launches have left for later ones to reuse.
    pub fn release_scratch(&self) {
        self.state().scratch.clear();
    }

    /// Only waits, leaving faults for [`Self::wait`].
    pub(crate) fn finish(&self) -> Result<()> {
        cl::finish(self.queue()).map_err(failed_to("run the queued work"))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }
}

impl DeviceInfo {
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

impl Drop for Open {
    /// Drivers crash if the process ends while their threads are at work.
    fn drop(&mut self) {
        if cl::finish(&self.queue).is_ok() {
            lock(&self.state).unsaved.drain(..).for_each(Unsaved::save);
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
