//! Views: where the elements of a tensor are, or where one is.
//!
//! Memory is one object for each scalar or vector within its element, so a struct's fields lie apart.
//! All have the same leading dimensions, and an array within a struct adds its own. A view says
//! where in those it starts, and how each of its axes moves through them. It emits no code until an
//! element is named, and then only the arithmetic that the author would have written.

use super::body::Body;
use super::place::Place;
use super::term::Term;
use super::ty::{Leaf, Record, Ty};
use crate::diagnostic::Span;
use crate::ir::{Access, Edge, Index, Object, ObjectData, ObjectKind, Op, Value};
use crate::signature::Fault;
use crate::types::{Direction, Operator, Type};

#[derive(Clone)]
pub struct View {
    /// What messages call it.
    pub name: String,
    pub element: Ty,
    /// One for each leaf of the element.
    pub objects: Vec<Object>,
    /// Where its first element is, along each dimension of the objects that is not within one.
    pub origin: Vec<Index>,
    pub axes: Vec<Axis>,
    pub rights: Rights,
}

#[derive(Clone, Copy)]
pub struct Axis {
    pub dimension: usize,
    pub step: Value,
    pub extent: Value,
    /// Whether it is all of its dimension, so that the IR's own check and edge modes serve.
    pub is_whole: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rights {
    /// Nothing writes it, so a reference is as good as a copy.
    Frozen,
    Read,
    Write,
}

impl Rights {
    pub fn of(direction: Direction) -> Self {
        if direction.is_written() { Self::Write } else { Self::Frozen }
    }
}

impl View {
    pub fn extents(&self) -> Vec<Value> {
        self.axes.iter().map(|axis| axis.extent).collect()
    }

    #[must_use]
    pub fn with_rights(self, most: Rights) -> Self {
        Self { rights: self.rights.min(most), ..self }
    }

    /// The scalar or the vector that a view with no axes is.
    pub fn access(&self) -> Access {
        Access { indices: self.origin.clone(), ..Access::variable(self.objects[0]) }
    }

    /// Whether it is every element of its objects, each in its own place.
    pub fn is_whole(&self) -> bool {
        self.axes.len() == self.origin.len() && self.axes.iter().all(|axis| axis.is_whole)
    }
}

impl Body<'_, '_> {
    /// Adds the objects for elements of this type, and gives a view of them all.
    pub fn memory(
        &mut self,
        name: &str,
        element: &Ty,
        extents: &[Value],
        span: Span,
        mut kind: impl FnMut(&Leaf) -> ObjectKind,
    ) -> View {
        let objects = element.leaves().into_iter().map(|leaf| {
            let within = leaf.axes.iter().map(|&(extent, _)| self.ir.integer(Type::I32, extent));
            let extents = extents.iter().copied().chain(within).collect();
            let (name, kind) = (format!("{name}{}", leaf.path), kind(&leaf));
            self.ir.add_object(ObjectData { name, kind, element: leaf.ty, extents, span })
        });
        let (objects, name, element) = (objects.collect(), name.to_owned(), element.clone());
        let (origin, axes) = Default::default();
        let mut view = View { name, element, objects, origin, axes, rights: Rights::Write };
        extents.iter().for_each(|&extent| self.add_axis(&mut view, extent, true));
        view
    }

    fn add_axis(&mut self, view: &mut View, extent: Value, is_whole: bool) {
        view.axes.push(Axis {
            dimension: view.origin.len(),
            step: self.ir.i32(1),
            extent,
            is_whole,
        });
        view.origin.push(Index { value: self.ir.i32(0), edge: Edge::Fault });
    }

    /// Moves the start of a view this many elements along an axis.
    pub fn advance(&mut self, view: &mut View, axis: Axis, position: Value) {
        let distance = self.arithmetic(Operator::Mul, position, axis.step);
        let start = &mut view.origin[axis.dimension].value;
        *start = self.arithmetic(Operator::Add, *start, distance);
    }

    /// Faults unless a position is within an axis of the view, if the IR would not see to that.
    pub fn check_position(&mut self, view: &View, axis: usize, position: Value) {
        if !view.axes[axis].is_whole {
            let fault = Fault::Index { of: view.name.clone(), axis };
            self.check_index(position, view.axes[axis].extent, fault);
        }
    }

    pub fn check_index(&mut self, index: Value, extent: Value, fault: Fault) {
        if !self.is_inside(index, extent) {
            let zero = self.ir.i32(0);
            let from_start = self.arithmetic(Operator::Ge, index, zero);
            let before_end = self.arithmetic(Operator::Lt, index, extent);
            let condition = self.arithmetic(Operator::And, from_start, before_end);
            self.ir.run(Op::Check { condition, fault, details: Some([index, extent]) });
        }
    }

    /// The element at positions that are within the view, or whose check has been made.
    pub fn element_at(&mut self, view: &View, positions: &[Value]) -> View {
        let mut element = View { axes: Vec::new(), ..view.clone() };
        view.axes
            .iter()
            .zip(positions)
            .for_each(|(&axis, &at)| self.advance(&mut element, axis, at));
        element
    }

    /// One field of the struct that a view is, or of every struct in it.
    pub fn field_of(&mut self, view: &View, record: &Record, position: usize) -> View {
        let leaves = |fields: usize| -> usize {
            record.fields[..fields].iter().map(|field| field.element.leaf_count()).sum()
        };
        let field = &record.fields[position];
        let mut inner = View {
            name: format!("{}.{}", view.name, field.name),
            element: field.element.clone(),
            objects: view.objects[leaves(position)..leaves(position + 1)].to_vec(),
            origin: view.origin.clone(),
            axes: view.axes.clone(),
            rights: view.rights,
        };
        for &extent in &field.extents {
            let extent = self.ir.integer(Type::I32, extent);
            self.add_axis(&mut inner, extent, false);
        }
        inner
    }

    /// As [`Self::field_of`], for one struct.
    pub fn field_place(&mut self, element: &View, record: &Record, position: usize) -> Place {
        match self.field_of(element, record, position) {
            array if !array.axes.is_empty() => Place::Term(Term::Tensor(array)),
            field => Place::Element(field),
        }
    }
}
