//! The fault records of launches that nobody has waited for yet.
//!
//! A record only numbers a site within one entry point, and only keeps its own first fault. So each
//! unbroken run of launches of one kernel by one thread has its own, and they are read in order.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use ocl::core::CommandQueue;

use super::Device;
use super::buffer::Buffer;
use crate::error::{Error, Result, error};
use crate::signature::{FAULT_RECORD_WORDS, FaultSite};

/// When this many records are unread, the next launch that needs another waits and reads them.
const MOST_UNREAD: usize = 256;
/// Faults kept for threads that have not waited since, and may have ended.
const MOST_OWED: usize = 1024;
const CLEAN: [i32; FAULT_RECORD_WORDS] = [0; FAULT_RECORD_WORDS];

#[derive(Default)]
pub struct Faults {
    /// Oldest first.
    unread: Vec<Run>,
    /// Records that hold zeros.
    spare: Vec<Buffer>,
    /// The first fault since anyone last waited.
    first: Option<Error>,
    /// Each thread's own first fault since it last waited.
    owed: Vec<(ThreadId, Error)>,
}

struct Run {
    record: Buffer,
    sites: Arc<[FaultSite]>,
    thread: ThreadId,
}

impl Faults {
    /// The record for a launch that is about to be enqueued, of the kernel that owns `sites`.
    pub fn record(&mut self, device: &Device, sites: &Arc<[FaultSite]>) -> Result<&Buffer> {
        let thread = thread::current().id();
        let continues = |run: &Run| Arc::ptr_eq(&run.sites, sites) && run.thread == thread;
        if !self.unread.last().is_some_and(continues) {
            if self.unread.len() == MOST_UNREAD {
                self.read(device.queue())?;
            }
            let fresh = || Buffer::with_contents(device, bytemuck::bytes_of(&CLEAN));
            let record = self.spare.pop().map_or_else(fresh, Ok)?;
            self.unread.push(Run { record, sites: sites.clone(), thread });
        }
        Ok(&self.unread.last().expect("one was just ensured").record)
    }

    /// Waits for the launches, and gives the fault that the calling thread should hear of.
    pub fn report(&mut self, queue: &CommandQueue) -> Result<()> {
        self.read(queue)?;
        let caller = thread::current().id();
        let own = self.owed.iter().position(|(thread, _)| *thread == caller);
        let own = own.map(|position| self.owed.remove(position).1);
        self.first.take().or(own).map_or(Ok(()), Err)
    }

    fn read(&mut self, queue: &CommandQueue) -> Result<()> {
        for Run { record, sites, thread } in self.unread.drain(..) {
            let mut words = CLEAN;
            record.read(queue, 0, bytemuck::bytes_of_mut(&mut words))?;
            let [site, details @ ..] = words;
            if site == 0 {
                self.spare.push(record);
                continue;
            }
            let fault = match sites.get((site as usize).wrapping_sub(1)) {
                Some(site) => error!(Fault, "{}", site.fault.describe(details)).at(&site.location),
                None => error!(Fault, "a kernel overwrote its fault record"),
            };
            if self.owed.iter().all(|(other, _)| *other != thread) {
                self.owed.drain(..self.owed.len().saturating_sub(MOST_OWED));
                self.owed.push((thread, fault.clone()));
            }
            self.first.get_or_insert(fault);
        }
        Ok(())
    }
}
