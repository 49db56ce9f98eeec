//! Folds the storage of temporaries: an iteration takes over the part of one that has finished.

use std::mem;

use itertools::Itertools;

use super::{Applied, alternate, define_indices};
use crate::ir::{BinaryOp, Builder, Comparison, Edge, Index, Value};
use crate::schedule::decisions::{Binding, Schedule, Tiling};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::product;
use crate::transform::stage::{
    Temporary, fixed_axes, for_each_place, picks_part, places, scratch_of,
};
use crate::types::{Formula, Operator, Scalar, Type};

/// The work-items among which the iterations are dealt, where each would have had its own.
const FLAT_ITEMS: i64 = 1 << 13;

/// Allocates the temporaries that a nest uses, with a part for each iteration that is under way.
pub fn fold_storage(nest: &mut Nest, schedule: &Schedule, applied: &mut Applied) {
    let mut used = nest.temporaries.clone();
    used.retain(|it| places(&nest.body, it.tensor).next().is_some());
    let folded = used.iter().filter_map(|it| of_one_iteration(nest, it)).collect_vec();
    if !folded.is_empty() {
        let (slot, slots) = match schedule.binding {
            Binding::Flat => deal_out(nest),
            _ => slot_in_tiles(nest, &schedule.axes),
        };
        folded.iter().for_each(|temporary| place(nest, temporary, slot, slots.clone()));
    }
    for Temporary { tensor, .. } in used {
        let data = &mut nest.function[tensor];
        data.name = format!("{}#shrunk{}", data.source_name(), applied.scratch.len());
        applied.scratch.push(scratch_of(&nest.function, tensor));
    }
}

/// The nest may have more axes than its stage had. `None` if their iterations share a part.
fn of_one_iteration(
    nest: &Nest,
    &Temporary { tensor, ref outer }: &Temporary,
) -> Option<Temporary> {
    let Nest { function, body, axes, .. } = nest;
    let mut fixed = fixed_axes(function, body, tensor);
    fixed.retain(|&axis| places(body, tensor).all(|it| it.indices[axis].edge == Edge::Inside));
    let outer = outer.iter().copied().chain(fixed).unique().collect_vec();
    let is_own = axes.iter().all(|axis| picks_part(function, body, axis.index, tensor, &outer));
    is_own.then_some(Temporary { tensor, outer })
}

/// The rank stays as it is, so that a fault names the same axis.
fn place(
    nest: &mut Nest,
    &Temporary { tensor, ref outer }: &Temporary,
    slot: Value,
    slots: Formula,
) {
    let [zero, one, slots] =
        [0.into(), 1.into(), slots].map(|it| nest.function.launch(Type::I32, it));
    for (&axis, position) in outer.iter().zip(0..) {
        let (value, extent) = if position == 0 { (slot, slots) } else { (zero, one) };
        nest.function[tensor].extents[axis] = extent;
        for_each_place(&mut nest.body, tensor, |it| {
            it.indices[axis] = Index { value, edge: Edge::Inside }
        });
    }
}

/// A group goes through its tiles in turn, so they can all have the same slots.
fn slot_in_tiles(nest: &mut Nest, tilings: &[Tiling]) -> (Value, Formula) {
    let (axes, mut slot, mut slots) = (nest.axes.clone(), None, Formula::from(1));
    nest.rebuild(|builder, body| {
        let mut number = builder.i32(0);
        for (axis, tiling) in axes.iter().zip(tilings) {
            let (own, count) = slot_along(builder, axis, tiling);
            let stride = builder.launch(Type::I32, count.clone());
            let first = builder.exact(BinaryOp::Mul, number, stride);
            number = builder.exact(BinaryOp::Add, first, own);
            slots = slots.clone().apply(Operator::Mul, count);
        }
        slot = Some(builder.named(number, "slot"));
        builder.append(body);
    });
    (slot.expect("the body was rebuilt"), slots)
}

fn slot_along(builder: &mut Builder, axis: &Axis, tiling: &Tiling) -> (Value, Formula) {
    let [start, _] = axis.bounds(builder);
    let position = builder.exact(BinaryOp::Sub, axis.index, start);
    if tiling.serial == Some(1.into()) {
        return (position, axis.count());
    }
    let [block, size] = [tiling.block(), tiling.size()].map(|it| builder.launch(Type::I32, it));
    let mut in_order = position;
    if tiling.alternates {
        let tile = builder.exact(BinaryOp::Div, position, size);
        let all = builder.launch(Type::I32, tiling.tiles(axis.count()));
        let turn = alternate::turn_of(builder, tile, all);
        in_order = builder.exact(BinaryOp::Mul, turn, size);
    }
    let group = builder.exact(BinaryOp::Div, in_order, block);
    let first = builder.exact(BinaryOp::Mul, group, size);
    let cell = builder.exact(BinaryOp::Rem, position, size);
    let count = tiling.blocks(axis.count()).apply(Operator::Mul, tiling.size());
    // Taken in order, no iteration has a slot beyond its own position.
    let count = if tiling.alternates { count } else { count.apply(Operator::Min, axis.count()) };
    (builder.exact(BinaryOp::Add, first, cell), count)
}

/// Leaves the nest one axis of slots, each of which runs its share of the iterations in turn.
fn deal_out(nest: &mut Nest) -> (Value, Formula) {
    let total = product(nest.axes.iter().map(Axis::count));
    let slots = total.clone().apply(Operator::Min, FLAT_ITEMS);
    let slot = nest.function.computed(Type::I32, Some("slot".into()));
    let axes = mem::replace(&mut nest.axes, vec![Axis::counting(slot, slots.clone())]);
    nest.rebuild(|builder, body| {
        let turns = builder.launch(Type::I32, total.clone().apply(Operator::CeilDiv, FLAT_ITEMS));
        let (zero, total) = (builder.i32(0), builder.launch(Type::I64, total));
        builder.repeat("turn", (zero, turns), 1, |builder, turn| {
            let [turn, slot] = [turn, slot].map(|it| builder.convert(it, Scalar::I64));
            let first = builder.exact_by(BinaryOp::Mul, turn, FLAT_ITEMS);
            let number = builder.exact(BinaryOp::Add, first, slot);
            let exists = builder.compare(Comparison::Lt, number, total);
            builder.when(exists, |builder| {
                define_indices(builder, &axes, number);
                builder.append(body);
            });
        });
    });
    (slot, slots)
}
