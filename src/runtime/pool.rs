//! The scratch buffers that all of a device's launches share.

use std::ops::Index;

use super::Device;
use super::buffer::Buffer;
use crate::error::Result;

#[derive(Default)]
pub(super) struct Pool(Vec<Buffer>);

impl Pool {
    /// Makes a buffer at least as large as wanted, which may lose its contents. The driver keeps a
    /// replaced one alive for the launches that still use it.
    pub fn reserve(&mut self, device: &Device, number: usize, bytes: usize) -> Result<()> {
        while self.0.len() <= number {
            self.0.push(Buffer::new(device, if self.0.len() == number { bytes } else { 0 })?);
        }
        let had = self.0[number].bytes;
        if had < bytes {
            // A size that creeps up, as with a position in a cache, seldom needs a new buffer.
            let ample = (had as u64 + had as u64 / 4).min(device.info().max_buffer_bytes);
            self.0[number] = Buffer::new(device, bytes.max(ample as usize))?;
        }
        Ok(())
    }
}

impl Index<usize> for Pool {
    type Output = Buffer;

    fn index(&self, number: usize) -> &Buffer {
        &self.0[number]
    }
}
