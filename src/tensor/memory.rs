//! Aligned bytes that are copied when written while shared.

use std::ops::Range;
use std::sync::Arc;

/// The memory of a [`crate::Tensor`] on the host.
#[derive(Clone)]
pub struct HostMemory(Arc<Block>);

struct Block {
    allocation: Box<[u8]>,
    used: Range<usize>,
}

/// Drivers use host memory in place only if it starts on a page, or for CPUs on 128 bytes.
const PAGE: usize = 4096;
const LEAST_ALIGNMENT: usize = 128;

impl HostMemory {
    /// `None` if the system refuses that much. Pages cost nothing until they are touched.
    pub(crate) fn zeroed(bytes: usize) -> Option<Self> {
        Block::zeroed(bytes).map(|block| Self(Arc::new(block)))
    }

    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0.allocation[self.0.used.clone()]
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        let block = Arc::make_mut(&mut self.0);
        &mut block.allocation[block.used.clone()]
    }
}

impl Block {
    fn zeroed(bytes: usize) -> Option<Self> {
        let alignment = if bytes < PAGE { LEAST_ALIGNMENT } else { PAGE };
        let allocation: Box<[u8]> =
            bytemuck::try_zeroed_slice_box(bytes.checked_add(alignment)?).ok()?;
        let start = allocation.as_ptr().addr().wrapping_neg() % alignment;
        Some(Self { allocation, used: start..start + bytes })
    }
}

impl Clone for Block {
    fn clone(&self) -> Self {
        let mut copy = Self::zeroed(self.used.len()).expect("out of memory");
        copy.allocation[copy.used.clone()].copy_from_slice(&self.allocation[self.used.clone()]);
        copy
    }
}
