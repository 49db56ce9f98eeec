//! Things that hold data: variables, arrays, tensors, images and samplers.

use std::sync::Arc;

use super::Value;
use crate::diagnostic::Span;
use crate::types::{Direction, Formula, ImageKind, Operator, Sampler, Scalar, Symbol, Type};

/// Identifies an object within its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Object(pub(super) u32);

impl Object {
    /// A small number, for dense tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
pub struct ObjectData {
    /// A parameter's or scratch tensor's name is the one that the host knows it by.
    pub name: String,
    pub kind: ObjectKind,
    /// For an image, the scalar that its texels are read as. Meaningless for a sampler.
    pub element: Type,
    /// `i32` values, outermost first, that no instruction defines.
    pub extents: Vec<Value>,
    /// Where it was declared.
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ObjectKind {
    /// A parameter, with any strides.
    Tensor(Direction),
    /// One field of all the structs in the parameter that [`ObjectData::source_name`] names.
    Field(Arc<Field>),
    /// A packed tensor that the host allocates.
    Scratch,
    /// Shared by a work-group, with extents that are known at launch, and never zero if they vary.
    Local,
    /// A work-item's own, with constant extents. A `var` has rank 0.
    Private,
    /// A constant array: the bits of every lane of every element, in row-major order.
    Table(Arc<[u64]>),
    Image(ImageKind, Direction),
    /// A constant, or with `None` a parameter.
    Sampler(Option<Sampler>),
    /// Global memory after laying out: scalars under one index, an `i32` or `i64`, and no extents.
    Buffer {
        writable: bool,
    },
    /// A buffer that is read as an image, after laying out. A texel is four of these.
    Texels(Scalar),
    /// Local memory that the host sizes, after laying out. It is indexed as a buffer is.
    LocalBuffer {
        bytes: Formula,
    },
}

/// Where a scalar or a vector lies within a struct, in bytes.
///
/// As an object, it has the axes of its parameter, and then those of the arrays around it. The
/// parameter itself is a field too: an array of all the bytes, which only zeroing touches.
#[derive(Debug, PartialEq)]
pub struct Field {
    pub direction: Direction,
    pub offset: u32,
    /// One for each axis within the struct.
    pub strides: Vec<u32>,
    pub record_size: u32,
}

/// An object's name without any suffix that sets it apart for the host. One after a `.` is a field or
/// counts the author's namesakes. One after a `#` marks the compiler's own, which so meets none of those.
pub fn source_name(name: &str) -> &str {
    name.split_once(['.', '#']).map_or(name, |(stem, _)| stem)
}

impl ObjectData {
    /// Which way a tensor or an image that is a parameter goes.
    pub fn direction(&self) -> Option<Direction> {
        match &self.kind {
            ObjectKind::Tensor(direction) | ObjectKind::Image(_, direction) => Some(*direction),
            ObjectKind::Field(field) => Some(field.direction),
            _ => None,
        }
    }

    /// For a tensor that is a parameter and has axes, the condition that its last is not packed.
    pub fn has_gaps(&self) -> Option<Formula> {
        (matches!(self.kind, ObjectKind::Tensor(_)) && !self.extents.is_empty()).then(|| {
            let stride = Formula::from(Symbol::Stride { stride: 0, of: self.name.clone() });
            stride.apply(Operator::Ne, i64::from(self.element.lanes))
        })
    }

    pub fn source_name(&self) -> &str {
        source_name(&self.name)
    }

    /// Whether it is a `var`, rather than an array or anything else.
    pub fn is_variable(&self) -> bool {
        self.kind == ObjectKind::Private && self.extents.is_empty()
    }

    /// Whether it is scalars under one index, which a kernel gets as a pointer.
    pub fn is_buffer(&self) -> bool {
        matches!(self.kind, ObjectKind::Buffer { .. } | ObjectKind::LocalBuffer { .. })
    }

    /// Whether it lives in global memory.
    pub fn is_global(&self) -> bool {
        use ObjectKind::*;
        matches!(self.kind, Tensor(_) | Field(_) | Scratch | Buffer { .. })
    }

    /// Whether it lives in global memory, where neighbours on its last axis may lie side by side.
    pub fn may_be_packed(&self) -> bool {
        self.is_global() && !matches!(self.kind, ObjectKind::Field(_))
    }

    pub fn is_writable(&self) -> bool {
        match self.kind {
            ObjectKind::Tensor(_) | ObjectKind::Field(_) | ObjectKind::Image(..) => {
                self.direction().is_some_and(Direction::is_written)
            }
            ObjectKind::Buffer { writable } => writable,
            ObjectKind::Scratch
            | ObjectKind::Local
            | ObjectKind::LocalBuffer { .. }
            | ObjectKind::Private => true,
            ObjectKind::Table(_) | ObjectKind::Sampler(_) | ObjectKind::Texels(_) => false,
        }
    }
}
