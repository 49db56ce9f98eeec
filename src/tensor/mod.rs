//! Tensors on the host, and the views that they share with tensors on a device.

// Testing it without the feature lets the tests and the examples share one build of the crate.
#[cfg(any(feature = "ndarray", test))]
mod arrays;
mod compare;
mod element;
#[cfg(feature = "files")]
pub mod files;
mod memory;
pub mod parse;
mod print;
mod stored;
mod texels;
mod views;

pub use compare::Tolerance;
pub use element::{Element, read_bits, write_bits};
pub use memory::HostMemory;
pub use parse::{element_size, parse_shape};
pub use print::PrintMode;
pub use stored::Stored;

use std::panic::RefUnwindSafe;
use std::sync::Arc;

use crate::error::{Error, Result, bail, error};
use crate::types::{Layout, Scalar, View};

/// Scalars of one type, laid out in memory by a shape and strides.
///
/// Cloning a tensor, or taking a view of it, copies no data. A host tensor behaves as a value:
/// changing one never changes another.
///
/// ```
/// use quern::Tensor;
///
/// let matrix = Tensor::from_slice([2, 3], &[1, 2, 3, 4, 5, 6])?;
/// assert_eq!(matrix.transpose().slice(0, 1..)?.to_vec::<i32>()?, [2, 5, 3, 6]);
/// # Ok::<(), quern::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor<Memory = HostMemory> {
    memory: Memory,
    /// The scalars that `memory` holds. The view reaches no further.
    capacity: usize,
    view: Arc<View>,
}

impl<Memory> Tensor<Memory> {
    /// The type of the scalars.
    pub fn scalar(&self) -> Scalar {
        self.view.scalar
    }

    /// The extents, outermost first. The lanes of vector elements are one more axis.
    pub fn shape(&self) -> &[usize] {
        &self.view.shape
    }

    /// How many scalars apart neighbours lie along each axis, outermost first.
    pub fn strides(&self) -> &[isize] {
        &self.view.strides
    }

    /// How many scalars lie in memory before the one whose indices are all zero.
    pub fn offset(&self) -> usize {
        self.view.offset
    }

    /// The roles of the axes, if they are labelled.
    pub fn layout(&self) -> Option<&Layout> {
        self.view.layout.as_ref()
    }

    /// The number of scalars.
    pub fn len(&self) -> usize {
        self.view.len()
    }

    /// Whether some extent is zero.
    pub fn is_empty(&self) -> bool {
        self.view.is_empty()
    }

    /// Whether the scalars follow one another in row-major order.
    pub fn is_packed(&self) -> bool {
        self.view.is_packed()
    }

    pub(crate) fn from_parts(memory: Memory, capacity: usize, view: Arc<View>) -> Self {
        debug_assert!(view.reach().end <= capacity);
        Self { memory, capacity, view }
    }

    pub(crate) fn memory(&self) -> &Memory {
        &self.memory
    }

    pub(crate) fn into_memory(self) -> Memory {
        self.memory
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(crate) fn view(&self) -> &Arc<View> {
        &self.view
    }
}

impl Tensor {
    /// A packed tensor of zeros.
    pub fn zeros(scalar: Scalar, shape: impl Into<Vec<usize>>) -> Result<Self> {
        Self::zeroed(View::packed(scalar, shape.into())?)
    }

    /// A packed copy of `values`, which are in row-major order.
    pub fn from_slice<T: Element>(shape: impl Into<Vec<usize>>, values: &[T]) -> Result<Self> {
        let view = View::packed(T::SCALAR, shape.into())?;
        if view.len() != values.len() {
            bail!(Data, "{view} needs {} values, found {}", view.len(), values.len());
        }
        Self::from_bytes(T::SCALAR, view.shape, bytemuck::cast_slice(values))
    }

    /// A packed tensor whose scalar number `i`, in row-major order, is `value(i)`.
    pub fn from_fn<T: Element>(
        shape: impl Into<Vec<usize>>,
        mut value: impl FnMut(usize) -> T,
    ) -> Result<Self> {
        let mut tensor = Self::zeros(T::SCALAR, shape)?;
        tensor.as_mut_slice()?.iter_mut().enumerate().for_each(|(i, slot)| *slot = value(i));
        Ok(tensor)
    }

    /// A packed copy of `bytes`, which are in row-major order and this machine's byte order.
    pub fn from_bytes(scalar: Scalar, shape: impl Into<Vec<usize>>, bytes: &[u8]) -> Result<Self> {
        let view = View::packed(scalar, shape.into())?;
        let wanted = view.len() * scalar.size();
        if wanted != bytes.len() {
            bail!(Data, "{view} needs {wanted} bytes, found {}", bytes.len());
        }
        let mut tensor = Self::zeroed(view)?;
        tensor.buffer_mut().copy_from_slice(bytes);
        tensor.normalise_bools();
        Ok(tensor)
    }

    /// A tensor of `u8` with one axis that takes over some memory, such as a mapped file's, with no
    /// copy. That must start on a multiple of 128 bytes.
    pub fn from_memory(
        memory: impl AsRef<[u8]> + AsMut<[u8]> + Send + Sync + RefUnwindSafe + 'static,
    ) -> Result<Self> {
        let length = memory.as_ref().len();
        if length == 0 {
            return Self::zeros(Scalar::U8, [0]);
        }
        let Some(memory) = HostMemory::adopt(Box::new(memory)) else {
            bail!(Data, "the memory does not start on a multiple of 128 bytes; use `from_bytes`");
        };
        Ok(Self::from_parts(memory, length, Arc::new(View::packed(Scalar::U8, vec![length])?)))
    }

    /// The scalars of a packed tensor, without a copy.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.expect_scalar(T::SCALAR)?;
        T::cast(self.as_bytes()?).ok_or_else(not_bools)
    }

    /// The scalars in row-major order, to change in place. A tensor that is not packed, or that
    /// shares its memory with another, is copied first.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.expect_scalar(T::SCALAR)?;
        *self = self.to_packed()?;
        let bytes = self.view.byte_reach();
        T::cast_mut(&mut self.buffer_mut()[bytes]).ok_or_else(not_bools)
    }

    /// The bytes of a packed tensor, without a copy.
    pub fn as_bytes(&self) -> Result<&[u8]> {
        if !self.is_packed() {
            let (view, strides) = (&self.view, self.strides());
            bail!(Data, "{view} with strides {strides:?} is not packed; call `to_packed` first");
        }
        Ok(&self.buffer()[self.view.byte_reach()])
    }

    /// A copy of the scalars in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        Ok(self.to_packed()?.as_slice()?.to_vec())
    }

    /// The same tensor in row-major order with no gaps, copied only if it is not so already.
    pub fn to_packed(&self) -> Result<Self> {
        if self.is_packed() {
            return Ok(self.clone());
        }
        let mut packed = self.zeros_like(self.scalar())?;
        let (outer, size) = (self.shape().len() - self.view.packed_axes(), self.scalar().size());
        let run = self.shape()[outer..].iter().product::<usize>() * size;
        let starts = View { shape: self.shape()[..outer].to_vec(), ..View::clone(&self.view) };
        let source = self.buffer();
        for (target, start) in packed.buffer_mut().chunks_exact_mut(run).zip(starts.positions()) {
            target.copy_from_slice(&source[start * size..][..run]);
        }
        Ok(packed)
    }

    /// Converts each scalar as Quern's `as` does.
    pub fn cast(&self, to: Scalar) -> Result<Self> {
        if to == self.scalar() {
            return Ok(self.clone());
        }
        let mut converted = self.zeros_like(to)?;
        converted.fill(self.bits().map(|bits| self.scalar().convert(bits, to)));
        Ok(converted)
    }

    /// Random values, the same for the same seed: floats from 0 up to but not including 1, and
    /// integers over their whole range.
    pub fn random(scalar: Scalar, shape: impl Into<Vec<usize>>, seed: u64) -> Result<Self> {
        let mut tensor = Self::zeros(scalar, shape)?;
        let mut generator = fastrand::Rng::with_seed(seed);
        // With no more digits than the type holds, rounding cannot reach 1.
        let fraction = |bits: u64, digits: u32| {
            scalar.encode_float((bits >> (64 - digits)) as f64 / (1u64 << digits) as f64)
        };
        tensor.fill(std::iter::repeat_with(|| generator.u64(..)).map(|bits| match scalar {
            Scalar::Bool => bits >> 63,
            Scalar::F16 => fraction(bits, half::f16::MANTISSA_DIGITS),
            Scalar::BF16 => fraction(bits, half::bf16::MANTISSA_DIGITS),
            Scalar::F32 => fraction(bits, f32::MANTISSA_DIGITS),
            Scalar::F64 => fraction(bits, f64::MANTISSA_DIGITS),
            _ => bits,
        }));
        Ok(tensor)
    }

    /// Zeros in new memory that is just large enough for `view`.
    pub(crate) fn zeroed(view: View) -> Result<Self> {
        let capacity = view.reach().end;
        let Some(memory) = HostMemory::zeroed(capacity * view.scalar.size()) else {
            bail!(Data, "not enough memory for {view} ({} bytes)", capacity * view.scalar.size());
        };
        Ok(Self::from_parts(memory, capacity, Arc::new(view)))
    }

    fn zeros_like(&self, scalar: Scalar) -> Result<Self> {
        let layout = self.layout().cloned();
        Self::zeroed(View { layout, ..View::packed(scalar, self.shape().to_vec())? })
    }

    /// All of the memory, which the view's positions index.
    pub(crate) fn buffer(&self) -> &[u8] {
        self.memory.bytes()
    }

    /// As [`Self::buffer`], after copying the memory if another tensor shares it.
    pub(crate) fn buffer_mut(&mut self) -> &mut [u8] {
        self.memory.bytes_mut()
    }

    /// Each scalar in row-major order, encoded as a lane of a [`crate::types::Constant`] is.
    pub(crate) fn bits(&self) -> impl ExactSizeIterator<Item = u64> {
        let (buffer, size) = (self.buffer(), self.scalar().size());
        self.view.positions().map(move |at| element::read_bits(&buffer[at * size..][..size]))
    }

    /// Overwrites the memory from its start, until it or `bits` runs out.
    pub(crate) fn fill(&mut self, bits: impl IntoIterator<Item = u64>) {
        let size = self.scalar().size();
        for (bytes, bits) in self.buffer_mut().chunks_exact_mut(size).zip(bits) {
            element::write_bits(bits, bytes);
        }
    }

    /// Makes every true byte of foreign data a 1.
    pub(crate) fn normalise_bools(&mut self) {
        if self.scalar() == Scalar::Bool && self.buffer().iter().any(|&byte| byte > 1) {
            self.buffer_mut().iter_mut().for_each(|byte| *byte = (*byte != 0).into());
        }
    }

    fn expect_scalar(&self, wanted: Scalar) -> Result<()> {
        if self.scalar() != wanted {
            bail!(Data, "expected a tensor of {wanted}, found {}", self.view);
        }
        Ok(())
    }
}

fn not_bools() -> Error {
    error!(Data, "a tensor of bool holds a byte that is neither 0 nor 1")
}

/// Tensors are equal when their types, their shapes and the bits of their scalars are.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        (self.scalar(), self.shape()) == (other.scalar(), other.shape())
            && self.bits().eq(other.bits())
    }
}
