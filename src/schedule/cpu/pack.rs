//! Copies what the inner loops reuse into panels, in the order in which they read it.
//!
//! A panel holds one step of a tiled axis for every iteration of the inner loops, so
//! the main kernel streams through it whatever the layout of the source.

use std::mem;

use itertools::Itertools;

use super::choice::Schedule;
use super::prepare::Preparation;
use crate::ir::{Access, BinaryOp, Builder, Edge, Function, Object, Op, Renaming};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::product;
use crate::schedule::reuse::Movable;
use crate::types::{Formula, Operator};

/// Packing pays once each packed value is read this many times.
const LEAST_REUSE: i64 = 12;
/// As many, for a value that one load gives to a whole vector, and that is copied on its own.
const LEAST_BROADCAST_REUSE: i64 = 256;
/// The panels that one work-item goes through again and again should stay in a core's own cache.
const BLOCK_BYTES: i64 = 160 << 10;
/// A work-item fills this many panels, for at most this many iterations of each inner loop, so
/// that what it reads stays in cache whatever the layout.
const COPIED_PANELS: u32 = 4;
const LONGEST_COPY: i64 = 64;
/// The same two limits for panels of broadcast values.
const BROADCAST_BLOCK: (u32, i64) = (16, 128);

/// Has the nest read the schedule's packed values from panels, and sizes its blocks to suit.
pub fn pack(nest: &mut Nest, schedule: &mut Schedule, preparation: &mut Preparation) {
    let vector = schedule.vector.expect("only values along a vector axis are packed");
    let width = schedule.step(vector).size();
    let mut step_bytes = Formula::from(0);
    for movable in &schedule.packed {
        preparation.conditions.push(is_reused(nest, movable, LEAST_REUSE));
        let inner = movable.loops.iter().filter(|axis| movable.indices.contains(&axis.index));
        let element = Formula::from(nest.function.ty(movable.value).padded_size() as i64);
        step_bytes =
            step_bytes.apply(Operator::Add, product(inner.map(Axis::count).chain([element])));
        if is_in_panels(&nest.function, movable, width) {
            preparation.assumptions.unit_strides = true;
            continue;
        }
        let panels = Panels::new(nest, preparation, movable, vector, width);
        panels.install(nest, preparation, movable, |copy| {
            let mut copying = Schedule { lanes: schedule.lanes, ..Schedule::for_copying(copy) };
            panels.limit(&mut copying, (COPIED_PANELS, LONGEST_COPY));
            copying
        });
    }
    for movable in &schedule.broadcast {
        let partner = schedule.partner.expect("broadcast values lie along the partner");
        let height = schedule.tiles[partner];
        preparation.conditions.push(is_reused(nest, movable, LEAST_BROADCAST_REUSE));
        let panels = Panels::new(nest, preparation, movable, partner, height);
        panels.install(nest, preparation, movable, |copy| {
            let (mut copying, last) = (Schedule::scalar(copy), copy.axes.len() - 1);
            (copying.tiles[last], copying.innermost) = (height, Some(last - 1));
            panels.limit(&mut copying, BROADCAST_BLOCK);
            copying
        });
    }
    if schedule.partner.is_some() {
        let fitting = Formula::from(BLOCK_BYTES / i64::from(width))
            .apply(Operator::Div, step_bytes.apply(Operator::Max, 1));
        schedule.blocks[vector]
            .get_or_insert(fitting.apply(Operator::Max, 1).apply(Operator::Mul, i64::from(width)));
    }
}

/// This also says that the loops around a value run at all, which proofs about it may rely on.
fn is_reused(nest: &Nest, movable: &Movable, times: i64) -> Formula {
    let around = nest.axes.iter().chain(&movable.loops);
    let others = around.filter(|axis| !movable.indices.contains(&axis.index));
    product(others.map(Axis::count)).apply(Operator::Ge, times)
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
    tiled: Axis,
    inner: Vec<Axis>,
    width: u32,
}

impl Panels {
    fn new(
        nest: &mut Nest,
        preparation: &mut Preparation,
        movable: &Movable,
        tiled: usize,
        width: u32,
    ) -> Self {
        let tiled = nest.axes[tiled].clone();
        let is_used =
            |axis: &&Axis| movable.indices.contains(&axis.index) && axis.index != tiled.index;
        let [outer, inner] = [&nest.axes, &movable.loops]
            .map(|axes| axes.iter().filter(is_used).cloned().collect_vec());
        let panels = tiled.count().apply(Operator::CeilDiv, i64::from(width));
        let extents = (outer.iter().map(Axis::count).chain([panels]))
            .chain(inner.iter().map(Axis::count).chain([i64::from(width).into()]));
        let element = nest.function.ty(movable.value);
        let object = preparation.tensor(nest, "packed.", element, extents.collect());
        Self { object, outer, tiled, inner, width }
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
            .map(|op| builder.exact_by(op, self.tiled.index, self.width));
        Access::new(self.object, [outer, vec![panel], inner, vec![place]].concat(), Edge::Inside)
    }

    /// Adds a kernel that fills the panels, and has the nest read the value from them.
    fn install(
        &self,
        nest: &mut Nest,
        preparation: &mut Preparation,
        movable: &Movable,
        schedule: impl FnOnce(&Nest) -> Schedule,
    ) {
        let (mut builder, mut renaming) =
            (Builder::new(&mut nest.function, nest.span), Renaming::default());
        let fill = builder.block(|builder| {
            let recipe = renaming.duplicate(builder, &movable.recipe);
            builder.append(recipe);
            let access = self.access(builder);
            builder.store(access, renaming.value(movable.value));
        });
        let read = builder.block(|builder| {
            let access = self.access(builder);
            builder.define(movable.value, Op::Load(access));
        });
        nest.body = movable.replace_in(&mut builder, mem::take(&mut nest.body), &read);
        let axes = [&self.outer[..], &self.inner, std::slice::from_ref(&self.tiled)].concat();
        preparation.copy("pack", nest, axes, fill, schedule);
    }

    /// Gives each work-item of the copy so many panels, and so many iterations of each inner loop.
    fn limit(&self, copying: &mut Schedule, (panels, iterations): (u32, i64)) {
        let blocks = self.inner.iter().map(|_| iterations).chain([(self.width * panels).into()]);
        copying.blocks.splice(self.outer.len().., blocks.map(|size| Some(size.into())));
    }
}
