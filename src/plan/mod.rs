//! From the shapes of the arguments to the work that runs an entry point.
//!
//! Nothing here touches data or a device, so every error that the arguments can cause is known
//! before anything runs, but for those in turns of a loop that data decides on. [`bind`] serves
//! every device, the reference one included; [`walk`] then chooses variants and evaluates their
//! dispatches, from a [`Script`] of the steps in which nothing is looked up by name.

mod bind;
mod in_place;
mod map;
mod overlap;
mod scope;
mod script;
mod steps;
mod survey;
mod terms;

pub use bind::{bind, check_image, evaluate_extent, explain, image_formats};
pub use in_place::bind_in_place;
pub use scope::{Frame, Scope};
pub use script::{Operand, Script};
pub use steps::{Form, Keeping, Launch, Visitor, walk};
pub use survey::decisive_names;

use std::collections::BTreeMap;

use crate::types::{Constant, Layout, Sampler, Symbol, View};

/// What the caller supplies for one parameter.
#[derive(Clone, Copy, Debug)]
pub enum Given<'a> {
    /// Nothing, which only an `out` parameter allows.
    Nothing,
    /// Only the layout in which to allocate an `out` tensor.
    Layout(&'a Layout),
    Value(&'a Constant),
    Sampler(Sampler),
    /// The data of a tensor or an image.
    Array(&'a View, Place),
}

/// Where a view's buffer lies, so that overlaps and alignment can be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Equal for buffers that are parts of one allocation.
    pub allocation: usize,
    /// The buffer's first byte, counted from a fully aligned address at or before that allocation.
    pub start: usize,
}

/// Arguments that have been found to fit an interface.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    /// Each extent name, each [`crate::signature::map_extent`] of a map, and each integer or
    /// `bool` parameter that an `i64` can hold.
    pub names: BTreeMap<String, i64>,
    /// One for each parameter.
    pub arguments: Vec<Bound>,
    /// For each parameter, the value of [`Symbol::Alignment`].
    pub alignments: Vec<usize>,
    /// For each parameter, whether the caller has said that it will not change. None has, at first.
    pub constants: Vec<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Bound {
    Value(Constant),
    Sampler(Sampler),
    /// `allocate` is the caller's view of a new buffer, where an `out` parameter was given none.
    Tensor {
        elements: Elements,
        allocate: Option<View>,
    },
    /// `extents` leaves out the channels. `allocate` is as for a tensor, and has four channels.
    Image {
        extents: Vec<usize>,
        allocate: Option<View>,
    },
}

/// A tensor as the kernel indexes it: in the declared layout, outermost first, with no axis for
/// the lanes, which are consecutive. Strides and the offset count scalars.
///
/// A map's tensors have exactly [`crate::types::MAX_RANK`] axes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Elements {
    pub extents: Vec<usize>,
    pub strides: Vec<isize>,
    pub offset: usize,
}

impl Given<'_> {
    /// What has yet to be allocated, or is empty, is fully aligned.
    fn alignment(&self) -> usize {
        let address = match self {
            Self::Array(view, at) if !view.is_empty() => {
                at.start + view.offset * view.scalar.size()
            }
            _ => 0,
        };
        1 << (address | Symbol::FULL_ALIGNMENT).trailing_zeros()
    }
}

impl Bound {
    /// The view of the buffer or image that the caller must allocate, if any.
    pub fn allocate(&self) -> Option<&View> {
        match self {
            Self::Tensor { allocate, .. } | Self::Image { allocate, .. } => allocate.as_ref(),
            Self::Value(_) | Self::Sampler(_) => None,
        }
    }
}

impl Elements {
    /// Gives each axis that is never stepped along the stride that it would have if packed, so
    /// that it cannot rule out a variant.
    fn new(extents: Vec<usize>, mut strides: Vec<isize>, offset: usize, lanes: usize) -> Self {
        let is_empty = extents.contains(&0);
        let mut packed = lanes as isize;
        for (&extent, stride) in extents.iter().zip(&mut strides).rev() {
            if is_empty || extent == 1 {
                *stride = packed;
            }
            packed *= extent.max(1) as isize;
        }
        Self { extents, strides, offset: if is_empty { 0 } else { offset } }
    }
}
