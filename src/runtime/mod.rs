//! Running bundles on OpenCL devices.
//!
//! A [`Device`] is one in-order queue. Each launch is enqueued whole under the device's lock, which
//! is what lets every kernel share one set of scratch buffers. A [`Kernel`]'s own lock is always
//! taken before its device's.

#![allow(unsafe_code)]

mod argument;
mod buffer;
mod build;
pub(crate) mod cache;
mod device;
mod driver;
mod enqueue;
mod faults;
mod function;
mod image;
mod info;
#[cfg(feature = "cli")]
mod inspect;
mod kept;
mod kernel;
mod loader;
pub(crate) mod pocl;
mod pool;
mod prepared;
mod program;
mod route;
mod storage;
mod texels;
mod typed;

pub use argument::{Argument, Outputs};
pub use buffer::{DeviceMemory, DeviceTensor};
pub use cache::Cache;
pub use device::Device;
pub use image::Image;
pub use info::{DeviceInfo, DeviceKind};
#[cfg(feature = "cli")]
pub(crate) use inspect::DeclaredParameter;
pub use kernel::{Call, Kernel, StageTime};
pub use program::{LoadOptions, Program, Via};
pub use typed::{ImageOf, TensorOf};

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A number that nothing else in this process has had. Drivers reuse the addresses of handles.
fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// What the locks guard stays consistent between statements, so a panic elsewhere spoils nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Where warnings go unless the application says otherwise.
fn print_warning(message: &str) {
    // One write, which a running kernel's `printf` cannot break into. If it fails, no more can be said.
    let _ = io::stderr().write_all(format!("warning: {message}\n").as_bytes());
}
