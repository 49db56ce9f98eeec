//! Copies what the inner loops reuse into panels, in the order in which they read it.
//!
//! A panel holds one vector step of the vector axis for every iteration of the inner loops, so
//! the main kernel streams through it whatever the layout of the source.

use std::mem;

use itertools::Itertools;

use super::choice::Schedule;
use super::prepare::Preparation;
use crate::ir::{Access, BinaryOp, Builder, Edge, Function, Object, Op, Renaming};
use crate::transform::schedule::nest::{Axis, Nest};
use crate::transform::schedule::product;
use crate::transform::schedule::reuse::Movable;
use crate::types::{Formula, Operator};

/// Packing pays once each packed value is read this many times.
const LEAST_REUSE: i64 = 12;
/// The panels that one work-item goes through again and again should stay in a core's own cache.
const BLOCK_BYTES: i64 = 160 << 10;
/// A work-item fills this many panels, for at most this many iterations of each inner loop, so
/// that what it reads stays in cache whatever the layout.
const COPIED_PANELS: u32 = 4;
const LONGEST_COPY: i64 = 64;

/// Has the nest read the schedule's packed values from panels, and sizes its blocks to suit.
pub fn pack(nest: &mut Nest, schedule: &mut Schedule, preparation: &mut Preparation) {
    let vector = schedule.vector.expect("only values along a vector axis are packed");
    let width = schedule.step(vector).size();
    let mut step_bytes = Formula::from(0);
    for movable in &schedule.packed {
        let others = nest
            .axes
            .iter()
            .chain(&movable.loops)
            .filter(|axis| !movable.indices.contains(&axis.index));
        // This also says that those loops run at all, which proofs about the recipe may rely on.
        preparation
            .conditions
            .push(product(others.map(Axis::count)).apply(Operator::Ge, LEAST_REUSE));
        let inner = movable.loops.iter().filter(|axis| movable.indices.contains(&axis.index));
        let element = Formula::from(nest.function.ty(movable.value).padded_size() as i64);
        step_bytes =
            step_bytes.apply(Operator::Add, product(inner.map(Axis::count).chain([element])));
        if is_in_panels(&nest.function, movable, width) {
            preparation.assumptions.unit_strides = true;
            continue;
        }
        let panels = Panels::new(nest, preparation, movable, vector, width);
        panels.fill(nest, preparation, movable, schedule.lanes);
        let mut builder = Builder::new(&mut nest.function, nest.span);
        let read = builder.block(|builder| {
            let access = panels.access(builder);
            builder.define(movable.value, Op::Load(access));
        });
        nest.body = movable.replace_in(&mut builder, mem::take(&mut nest.body), &read);
    }
    if schedule.partner.is_some() {
        let fitting = Formula::from(BLOCK_BYTES / i64::from(width))
            .apply(Operator::Div, step_bytes.apply(Operator::Max, 1));
        schedule.blocks[vector]
            .get_or_insert(fitting.apply(Operator::Max, 1).apply(Operator::Mul, i64::from(width)));
    }
}

/// Whether the author keeps the value in panels already, as in `w[f / 16, k, f % 16]`.
fn is_in_panels(function: &Function, movable: &Movable, width: u32) -> bool {
    let is_place = |value| {
        movable.recipe.walk().any(|step| {
            matches!(step.op, Op::Exact(BinaryOp::Rem, index, period) if step.result == Some(value)
                && movable.indices.contains(&index)
                && function.as_integer(period) == Some(width.into()))
        })
    };
    let Some(Op::Load(access)) = movable.recipe.instructions.last().map(|last| &last.op) else {
        return false;
    };
    matches!(access.indices[..], [.., step, place]
        if is_place(place.value) && movable.loops.last().is_some_and(|axis| axis.index == step.value))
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
    fn new(
        nest: &mut Nest,
        preparation: &mut Preparation,
        movable: &Movable,
        vector: usize,
        width: u32,
    ) -> Self {
        let vector = nest.axes[vector].clone();
        let is_used =
            |axis: &&Axis| movable.indices.contains(&axis.index) && axis.index != vector.index;
        let [outer, inner] = [&nest.axes, &movable.loops]
            .map(|axes| axes.iter().filter(is_used).cloned().collect_vec());
        let panels = vector.count().apply(Operator::CeilDiv, i64::from(width));
        let extents = (outer.iter().map(Axis::count).chain([panels]))
            .chain(inner.iter().map(Axis::count).chain([i64::from(width).into()]));
        let element = nest.function.ty(movable.value);
        let object = preparation.tensor(nest, "packed.", element, extents.collect());
        Self { object, outer, vector, inner, width }
    }

    /// The element for the current values of the indices.
    fn access(&self, builder: &mut Builder) -> Access {
        let mut position = |axis: &Axis| {
            let [start, _] = axis.bounds(builder);
            builder.exact(BinaryOp::Sub, axis.index, start)
        };
        let [outer, inner] =
            [&self.outer, &self.inner].map(|axes| axes.iter().map(&mut position).collect_vec());
        let [panel, place] = [BinaryOp::Div, BinaryOp::Rem]
            .map(|op| builder.exact_by(op, self.vector.index, self.width));
        Access::new(self.object, [outer, vec![panel], inner, vec![place]].concat(), Edge::Inside)
    }

    fn fill(&self, nest: &mut Nest, preparation: &mut Preparation, movable: &Movable, lanes: u8) {
        let (mut builder, mut renaming) =
            (Builder::new(&mut nest.function, nest.span), Renaming::default());
        let recipe = renaming.duplicate(&mut builder, &movable.recipe);
        builder.append(recipe);
        let access = self.access(&mut builder);
        builder.store(access, renaming.value(movable.value));
        let (body, axes) = (
            builder.finish(),
            [&self.outer[..], &self.inner, std::slice::from_ref(&self.vector)].concat(),
        );
        preparation.copy("pack", nest, axes, body, |schedule| {
            schedule.lanes = lanes;
            let blocks = self
                .inner
                .iter()
                .map(|_| LONGEST_COPY)
                .chain([(self.width * COPIED_PANELS).into()]);
            schedule.blocks.splice(self.outer.len().., blocks.map(|size| Some(size.into())));
        });
    }
}
