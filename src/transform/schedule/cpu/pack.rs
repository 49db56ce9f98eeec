//! Copies what the inner loops reuse into panels, in the order in which they read it.
//!
//! A panel holds one vector step of the vector axis for every iteration of the inner loops, so
//! the main kernel streams through it whatever the layout of the source.

use std::mem;

use itertools::Itertools;

use super::choice::Schedule;
use crate::ir::{Access, BinaryOp, Builder, Edge, Object, ObjectData, ObjectKind, Op, Renaming};
use crate::transform::layout::Addressing;
use crate::transform::schedule::hints::setting;
use crate::transform::schedule::nest::{Axis, Nest};
use crate::transform::schedule::reuse::Movable;
use crate::transform::schedule::{Scheduled, Work, product};
use crate::transform::stage::scratch_of;
use crate::types::{FloatMode, Operator, Type};

/// Packing pays once each packed value is read this many times.
const LEAST_REUSE: i64 = 12;
const MOST_BYTES: i64 = 1 << 28;
/// The default block: tiles along the axis of reuse, and panels.
const BLOCK_TILES: u32 = 16;
const BLOCK_PANELS: u32 = 2;

pub fn packed(nest: &Nest, schedule: &Schedule, float: FloatMode) -> Option<Scheduled> {
    let (vector, values) =
        (schedule.vector.filter(|_| !schedule.packed.is_empty())?, &schedule.packed);
    let (mut nest, mut schedule) = (nest.clone(), schedule.clone());
    let width = schedule.step(vector).size();
    let (mut works, mut scratch, mut conditions) = (Vec::new(), Vec::new(), Vec::new());
    for (number, movable) in values.iter().enumerate() {
        let panels = Panels::new(&mut nest, movable, vector, width, number);
        works.push(Work {
            role: Some("pack"),
            ..panels.copy(&nest, movable, schedule.lanes, float)
        });
        let mut builder = Builder::new(&mut nest.function, nest.span);
        let read = builder.block(|builder| {
            let access = panels.access(builder);
            builder.define(movable.value, Op::Load(access));
        });
        nest.body = movable.replace_in(&mut builder, mem::take(&mut nest.body), &read);

        let tensor = scratch_of(&nest.function, panels.object);
        let most = MOST_BYTES / tensor.element.padded_size() as i64;
        let others = nest
            .axes
            .iter()
            .chain(&movable.loops)
            .filter(|axis| !movable.indices.contains(&axis.index));
        // This also says that those loops run at all, which proofs about the recipe may rely on.
        conditions.push(product(others.map(Axis::count)).apply(Operator::Ge, LEAST_REUSE));
        conditions.push(product(tensor.extents.iter().cloned()).apply(Operator::Le, most));
        scratch.push(tensor);
    }
    if let Some(partner) = schedule.partner {
        schedule.blocks[partner].get_or_insert(schedule.tiles[partner] * BLOCK_TILES);
        schedule.blocks[vector].get_or_insert(width * BLOCK_PANELS);
    }
    let mut main = super::apply(nest, &schedule, float);
    main.account.insert(0, "what the inner loops read again is first packed into panels".into());
    works.append(&mut main.works);
    Some(Scheduled {
        name: "packed",
        works,
        scratch,
        conditions,
        addressing: Addressing::default(),
        ..main
    })
}

/// A tensor indexed by the other axes, the panel, the inner loops and the place in the panel.
struct Panels {
    object: Object,
    outer: Vec<Axis>,
    vector: Axis,
    inner: Vec<Axis>,
    width: u32,
}

impl Panels {
    fn new(nest: &mut Nest, movable: &Movable, vector: usize, width: u32, number: usize) -> Self {
        let vector = nest.axes[vector].clone();
        let used = |axes: &[Axis]| {
            let used = axes
                .iter()
                .filter(|axis| movable.indices.contains(&axis.index) && axis.index != vector.index);
            used.cloned().collect_vec()
        };
        let (outer, inner) = (used(&nest.axes), used(&movable.loops));
        let panels = vector.count().apply(Operator::CeilDiv, i64::from(width));
        let extents = (outer.iter().map(Axis::count).chain([panels]))
            .chain(inner.iter().map(Axis::count).chain([i64::from(width).into()]));
        let data = ObjectData {
            name: format!("packed.{number}"),
            kind: ObjectKind::Scratch,
            element: nest.function.ty(movable.value),
            extents: extents.map(|extent| nest.function.launch(Type::I32, extent)).collect(),
            span: nest.span,
        };
        Self { object: nest.function.add_object(data), outer, vector, inner, width }
    }

    /// The element for the current values of the indices.
    fn access(&self, builder: &mut Builder) -> Access {
        let mut position = |axis: &Axis| {
            let [start, _] = axis.bounds(builder);
            builder.exact(BinaryOp::Sub, axis.index, start)
        };
        let (outer, inner) = (
            self.outer.iter().map(&mut position).collect_vec(),
            self.inner.iter().map(position).collect_vec(),
        );
        let [panel, place] = [BinaryOp::Div, BinaryOp::Rem]
            .map(|op| builder.exact_by(op, self.vector.index, self.width));
        Access::new(self.object, [outer, vec![panel], inner, vec![place]].concat(), Edge::Inside)
    }

    /// The kernel that fills the panels.
    fn copy(&self, nest: &Nest, movable: &Movable, lanes: u8, float: FloatMode) -> Work {
        let mut function = nest.function.clone();
        let vector_name = "packed_along";
        function[self.vector.index].name = Some(vector_name.into());
        let mut builder = Builder::new(&mut function, nest.span);
        let mut renaming = Renaming::default();
        let recipe = renaming.duplicate(&mut builder, &movable.recipe);
        builder.append(recipe);
        let access = self.access(&mut builder);
        builder.store(access, renaming.value(movable.value));
        let body = builder.finish();
        let axes = [&self.outer[..], &self.inner, std::slice::from_ref(&self.vector)].concat();
        let hints = vec![setting("vector", Some(vector_name), lanes)];
        let copy =
            Nest { function, prelude: nest.prelude.clone(), axes, body, hints, span: nest.span };
        let schedule =
            Schedule::choose(&copy, float, false).expect("straight code can be vectorised");
        super::apply(copy, &schedule, float).works.remove(0)
    }
}
