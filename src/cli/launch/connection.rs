//! A device that has been chosen, and whose context is made only when it is needed.

use std::sync::OnceLock;
use std::{mem, thread};

use crate::error::{Error, Result};
use crate::runtime::{Device, DeviceInfo};

pub struct Connection {
    pub info: DeviceInfo,
    device: OnceLock<Result<Device>>,
}

impl Connection {
    pub fn named(name: &str) -> Result<Self> {
        Ok(Self { info: DeviceInfo::named(name)?, device: OnceLock::new() })
    }

    pub fn open(&self) -> Result<&Device> {
        // With its last context PoCL frees its built-ins, a tenth of a first run's time.
        let keep_context = |device: &Device| mem::forget(device.context().clone());
        let opened = self.device.get_or_init(|| Device::new(&self.info).inspect(keep_context));
        opened.as_ref().map_err(Error::clone)
    }

    /// Does `work` while another thread opens the device, which can take longer than compiling.
    pub fn while_opening<T>(&self, work: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            scope.spawn(|| self.open());
            work()
        })
    }
}
