//! Buffers that are made of the same memory.
//!
//! A driver may keep a copy of each buffer. So OpenCL leaves it undefined to write one while using
//! another that overlaps it, even if no element is touched through both.

use std::ops::Range;

use super::argument::Kind;
use super::buffer::Buffer;
use crate::error::{Result, bail};
use crate::signature::Parameter;

/// What a buffer is made of, if not of memory of its own.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Storage {
    /// Where a sub-buffer starts in its parent.
    pub origin: Option<usize>,
    /// The address of the host's memory that it uses.
    pub host: Option<usize>,
}

/// Enough of a buffer to tell whether another may be made of the same memory.
pub struct Footprint {
    allocation: usize,
    host: Option<Range<usize>>,
}

impl Buffer {
    pub fn footprint(&self) -> Footprint {
        let host = self.storage.host.map(|start| start..start + self.bytes);
        Footprint { allocation: self.place.allocation, host }
    }
}

impl Footprint {
    pub fn meets(&self, other: &Self) -> bool {
        let hosts = self.host.as_ref().zip(other.host.as_ref());
        self.allocation == other.allocation
            || hosts.is_some_and(|(a, b)| a.start < b.end && b.start < a.end)
    }
}

/// Refuses a written tensor whose buffer overlaps another that the launch takes.
pub fn check(parameters: &[Parameter], arguments: &[Kind<'_>]) -> Result<()> {
    let buffers = parameters.iter().zip(arguments).filter_map(|pair| match pair {
        (parameter, Kind::Tensor(it)) if !it.is_empty() => Some((parameter, it.buffer())),
        _ => None,
    });
    if buffers.clone().all(|(_, buffer)| buffer.storage == Storage::default()) {
        return Ok(());
    }
    for (written, buffer) in buffers.clone().filter(|(it, _)| it.direction.is_written()) {
        if let Some((other, _)) = buffers.clone().find(|(_, other)| overlap(buffer, other)) {
            let (name, other) = (&written.name, &other.name);
            bail!(
                Argument,
                "`{name}` is written, but its buffer overlaps that of `{other}`; pass views of one buffer"
            );
        }
    }
    Ok(())
}

fn overlap(a: &Buffer, b: &Buffer) -> bool {
    let (first, second) = match a.storage.host.zip(b.storage.host) {
        _ if a.mem.as_ptr() == b.mem.as_ptr() => return false,
        Some(addresses) => addresses,
        None if a.place.allocation != b.place.allocation => return false,
        None => (a.storage.origin.unwrap_or(0), b.storage.origin.unwrap_or(0)),
    };
    first < second + b.bytes && second < first + a.bytes
}
