//! Other ways to look at the same memory. None of them copies.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use itertools::Itertools;

use super::Tensor;
use crate::error::{Result, bail};
use crate::types::{Scalar, View};

/// Views. Axes are numbered from 0 at the outermost, as they are written in a shape.
impl<Memory: Clone> Tensor<Memory> {
    /// The part whose indices along `axis` are in `range`.
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let extent = self.extent(axis)?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => extent,
        };
        if start > end || end > extent {
            bail!(Data, "{start}..{end} is out of range for axis {axis} of {}", self.view);
        }
        Ok(self.edit(|view| {
            view.shape[axis] = end - start;
            advance(view, axis, start);
        }))
    }

    /// Every `step`th index along `axis`, from the first, or with a negative step from the last.
    pub fn step_by(&self, axis: usize, step: isize) -> Result<Self> {
        let extent = self.extent(axis)?;
        if step == 0 {
            bail!(Data, "a step cannot be zero");
        }
        Ok(self.edit(|view| {
            if step < 0 {
                advance(view, axis, extent.saturating_sub(1));
            }
            view.shape[axis] = extent.div_ceil(step.unsigned_abs());
            if view.shape[axis] > 1 {
                view.strides[axis] *= step;
            }
        }))
    }

    /// The part at one index along `axis`, without that axis. It has no layout.
    pub fn select(&self, axis: usize, index: usize) -> Result<Self> {
        Ok(self.slice(axis, index..=index)?.edit(|view| {
            view.shape.remove(axis);
            view.strides.remove(axis);
            view.layout = None;
        }))
    }

    /// The tensor whose axis `i` is this one's `axes[i]`. Roles move with their axes.
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        if !axes.iter().copied().sorted().eq(0..self.shape().len()) {
            bail!(Data, "{axes:?} does not name each axis of {} once", self.view);
        }
        Ok(self.with_view(self.view.permuted(axes)))
    }

    /// The tensor with its axes in the opposite order.
    #[must_use]
    pub fn transpose(&self) -> Self {
        self.with_view(self.view.permuted(&(0..self.shape().len()).rev().collect_vec()))
    }

    /// Repeats the tensor along new outer axes and those of extent 1, by NumPy's rules.
    pub fn broadcast(&self, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let shape = shape.into();
        let added = shape.len().checked_sub(self.shape().len());
        let kept = || self.shape().iter().zip(self.strides()).zip(&shape[added.unwrap_or(0)..]);
        let Some(added) = added.filter(|_| kept().all(|((&from, _), &to)| from == to || from == 1))
        else {
            bail!(Data, "cannot broadcast {} to the shape {shape:?}", self.view);
        };
        let kept = kept().map(|((from, &stride), to)| if from == to { stride } else { 0 });
        let strides = std::iter::repeat_n(0, added).chain(kept).collect_vec();
        let layout = self.layout().filter(|_| added == 0).cloned();
        Ok(self.with_strides(shape, strides, self.offset())?.edit(|view| view.layout = layout))
    }

    /// The scalars of a packed tensor under another shape. It has no layout.
    pub fn reshape(&self, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let (from, to) = (&self.view, View::packed(self.scalar(), shape.into())?);
        if from.len() != to.len() {
            bail!(Data, "cannot reshape {from} ({} scalars) to {to} ({})", from.len(), to.len());
        }
        if !self.is_packed() {
            bail!(Data, "cannot reshape {from}, whose strides {:?} are not packed", from.strides);
        }
        self.with_strides(to.shape, to.strides, self.offset())
    }

    /// The bytes of a packed tensor as one axis of other scalars, for which they must be aligned.
    pub fn reinterpret(&self, scalar: Scalar) -> Result<Self> {
        let (from, bytes, size) = (&self.view, self.view.byte_reach(), scalar.size());
        if !self.is_packed() || scalar == Scalar::Bool {
            bail!(Data, "cannot reinterpret {from} with strides {:?} as {scalar}", from.strides);
        }
        if !bytes.start.is_multiple_of(size) || !bytes.end.is_multiple_of(size) {
            bail!(Data, "the bytes {bytes:?} are not whole, aligned scalars of {scalar}");
        }
        let capacity = self.capacity * self.scalar().size() / size;
        let view =
            View::strided(scalar, vec![bytes.len() / size], vec![1], bytes.start / size, capacity)?;
        Ok(Self::from_parts(self.memory.clone(), capacity, Arc::new(view)))
    }

    /// Any view of the whole of the memory, such as padded rows. Strides and the offset count
    /// scalars. It is an error to reach outside the memory.
    pub fn with_strides(
        &self,
        shape: impl Into<Vec<usize>>,
        strides: impl Into<Vec<isize>>,
        offset: usize,
    ) -> Result<Self> {
        View::strided(self.scalar(), shape.into(), strides.into(), offset, self.capacity)
            .map(|view| self.with_view(view))
    }

    /// Labels the axes with roles, such as `NCHW`, so that binding can put them in the order that
    /// a parameter declares. A last axis that holds the lanes of vectors takes no letter.
    pub fn with_layout(&self, layout: &str) -> Result<Self> {
        Ok(self.with_view(self.view.labelled(layout)?))
    }

    /// Reorders the axes of a labelled tensor to follow another layout of the same letters.
    pub fn to_layout(&self, layout: &str) -> Result<Self> {
        let Some(current) = self.layout() else {
            bail!(Data, "{} has no layout to reorder; call `with_layout` first", self.view);
        };
        Ok(self.with_view(self.view.permuted(&current.permutation_to(&layout.parse()?)?)))
    }

    fn extent(&self, axis: usize) -> Result<usize> {
        match self.shape().get(axis) {
            Some(&extent) => Ok(extent),
            None => bail!(Data, "{} has no axis {axis}", self.view),
        }
    }

    fn edit(&self, change: impl FnOnce(&mut View)) -> Self {
        let mut view = View::clone(&self.view);
        change(&mut view);
        self.with_view(view)
    }

    fn with_view(&self, view: View) -> Self {
        Self::from_parts(self.memory.clone(), self.capacity, Arc::new(view))
    }
}

/// Moves the origin along an axis. An empty view has no scalar to move it to.
fn advance(view: &mut View, axis: usize, steps: usize) {
    if !view.is_empty() {
        view.offset = view.offset.wrapping_add_signed(view.strides[axis] * steps as isize);
    }
}
