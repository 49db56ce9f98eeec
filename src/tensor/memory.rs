//! Aligned bytes that are copied when written while shared.

use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

/// The memory of a [`crate::Tensor`] on the host.
#[derive(Clone)]
pub struct HostMemory(Arc<Block>);

struct Block {
    allocation: Box<dyn Allocation>,
    used: Range<usize>,
}

pub trait Allocation: AsRef<[u8]> + AsMut<[u8]> + Send + Sync + RefUnwindSafe {}

impl<T: AsRef<[u8]> + AsMut<[u8]> + Send + Sync + RefUnwindSafe> Allocation for T {}

/// Drivers use host memory in place only if it starts on a page, or for CPUs on 128 bytes.
const PAGE: usize = 4096;
const LEAST_ALIGNMENT: usize = 128;

impl HostMemory {
    /// `None` if the system refuses that much. Pages cost nothing until they are touched.
    pub(crate) fn zeroed(bytes: usize) -> Option<Self> {
        Block::zeroed(bytes).map(|block| Self(Arc::new(block)))
    }

    /// `None` if the bytes are not aligned as Quern's own are.
    pub(crate) fn adopt(allocation: Box<dyn Allocation>) -> Option<Self> {
        let bytes = (*allocation).as_ref();
        let (used, address) = (0..bytes.len(), bytes.as_ptr().addr());
        address.is_multiple_of(LEAST_ALIGNMENT).then(|| Self(Arc::new(Block { allocation, used })))
    }

    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        Arc::make_mut(&mut self.0).bytes_mut()
    }
}

impl Block {
    fn zeroed(bytes: usize) -> Option<Self> {
        let alignment = if bytes < PAGE { LEAST_ALIGNMENT } else { PAGE };
        let allocation: Box<[u8]> =
            bytemuck::try_zeroed_slice_box(bytes.checked_add(alignment)?).ok()?;
        let start = allocation.as_ptr().addr().wrapping_neg() % alignment;
        Some(Self { allocation: Box::new(allocation), used: start..start + bytes })
    }

    fn bytes(&self) -> &[u8] {
        &(*self.allocation).as_ref()[self.used.clone()]
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut (*self.allocation).as_mut()[self.used.clone()]
    }
}

impl Clone for Block {
    fn clone(&self) -> Self {
        let mut copy = Self::zeroed(self.used.len()).expect("out of memory");
        copy.bytes_mut().copy_from_slice(self.bytes());
        copy
    }
}
