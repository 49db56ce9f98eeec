//! Where the scalars of a tensor lie in a buffer.

use std::fmt;
use std::ops::Range;

use super::{Layout, Scalar};
use crate::error::{Result, bail, error};

/// A shape laid over a buffer. Axes are outermost first; strides and the offset count scalars.
///
/// The bytes of a packed copy fit an `isize`, and so does every position that the view reaches,
/// none of which is negative.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    pub scalar: Scalar,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    /// The position of the scalar whose indices are all zero.
    pub offset: usize,
    /// The roles of the axes, except perhaps a last one that holds the lanes of vectors.
    pub layout: Option<Layout>,
}

impl View {
    /// Row-major order with no gaps.
    pub fn packed(scalar: Scalar, shape: Vec<usize>) -> Result<Self> {
        let mut view =
            Self { scalar, strides: vec![0; shape.len()], shape, offset: 0, layout: None };
        let mut bytes = scalar.size() as isize;
        for axis in (0..view.shape.len()).rev() {
            view.strides[axis] = bytes / scalar.size() as isize;
            let extent = isize::try_from(view.shape[axis].max(1)).ok();
            bytes = (extent.and_then(|extent| bytes.checked_mul(extent)))
                .ok_or_else(|| error!(Data, "{view} is too large to address"))?;
        }
        Ok(view)
    }

    /// Any strides, provided that they stay within a buffer of `capacity` scalars.
    pub fn strided(
        scalar: Scalar,
        shape: Vec<usize>,
        strides: Vec<isize>,
        offset: usize,
        capacity: usize,
    ) -> Result<Self> {
        if strides.len() != shape.len() {
            bail!(Data, "{} axes need as many strides, found {}", shape.len(), strides.len());
        }
        let view = Self { strides, offset, ..Self::packed(scalar, shape)? };
        if view.is_empty() {
            return Self::packed(scalar, view.shape);
        }
        let Range { start, end } = view.exact_reach();
        if start < 0 || end > capacity as i128 {
            let (strides, last) = (&view.strides, end - 1);
            bail!(
                Data,
                "{view} with strides {strides:?} and offset {offset} reaches positions {start} to \
                 {last}, but the buffer holds {capacity} scalars"
            );
        }
        Ok(view)
    }

    /// The number of scalars.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Whether the scalars follow one another in row-major order.
    pub fn is_packed(&self) -> bool {
        self.is_empty() || self.packed_axes() == self.shape.len()
    }

    /// How many of the innermost axes together form one run of consecutive scalars.
    pub fn packed_axes(&self) -> usize {
        let mut run = 1;
        let continues = |&(&extent, &stride): &(&usize, &isize)| {
            let continues = extent <= 1 || stride == run;
            run *= extent as isize;
            continues
        };
        self.shape.iter().zip(&self.strides).rev().take_while(continues).count()
    }

    /// The least range of positions that holds every scalar.
    pub fn reach(&self) -> Range<usize> {
        if self.is_empty() {
            return 0..0;
        }
        let Range { start, end } = self.exact_reach();
        start as usize..end as usize
    }

    /// As [`Self::reach`], in bytes.
    pub fn byte_reach(&self) -> Range<usize> {
        let (reach, size) = (self.reach(), self.scalar.size());
        reach.start * size..reach.end * size
    }

    /// The same view of a buffer that starts at the lowest position reached.
    pub fn trimmed(&self) -> Self {
        Self { offset: self.offset - self.reach().start, ..self.clone() }
    }

    fn exact_reach(&self) -> Range<i128> {
        let mut reach = self.offset as i128..self.offset as i128 + 1;
        for (&extent, &stride) in self.shape.iter().zip(&self.strides) {
            let span = (extent as i128 - 1) * stride as i128;
            *if span < 0 { &mut reach.start } else { &mut reach.end } += span;
        }
        reach
    }

    /// The position of each scalar, in row-major order.
    pub fn positions(&self) -> impl ExactSizeIterator<Item = usize> {
        let mut index = vec![0; self.shape.len()];
        let mut position = self.offset as isize;
        (0..self.len()).map(move |_| {
            let current = position as usize;
            for axis in (0..index.len()).rev() {
                if index[axis] + 1 < self.shape[axis] {
                    index[axis] += 1;
                    position += self.strides[axis];
                    break;
                }
                position -= self.strides[axis] * std::mem::take(&mut index[axis]) as isize;
            }
            current
        })
    }

    /// The same view, whose axes have the roles that `layout` spells.
    pub fn labelled(&self, layout: &str) -> Result<Self> {
        let (layout, rank) = (layout.parse::<Layout>()?, self.shape.len());
        if layout.rank() != rank && layout.rank() + 1 != rank {
            bail!(Data, "layout {layout} has {} axes, but {self} has {rank}", layout.rank());
        }
        Ok(Self { layout: Some(layout), ..self.clone() })
    }

    /// The view whose axis `i` is this one's `axes[i]`. Further axes stay where they are.
    pub fn permuted(&self, axes: &[usize]) -> Self {
        let order = || axes.iter().copied().chain(axes.len()..self.shape.len());
        Self {
            shape: order().map(|axis| self.shape[axis]).collect(),
            strides: order().map(|axis| self.strides[axis]).collect(),
            layout: self.layout.as_ref().and_then(|layout| {
                let roles: Vec<char> = layout.roles().collect();
                let moved = order().take(roles.len()).map(|axis| roles.get(axis));
                moved.collect::<Option<String>>()?.parse().ok()
            }),
            ..*self
        }
    }
}

/// The shape and type as a tensor string starts: `2x3xf32`.
impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shape.iter().try_for_each(|extent| write!(f, "{extent}x"))?;
        write!(f, "{}", self.scalar)
    }
}
