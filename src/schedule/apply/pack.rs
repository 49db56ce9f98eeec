//! Copies what the inner loops reuse into panels, in the order in which they read it.
//!
//! A panel holds one tile of an axis for every iteration of the inner loops, so the main kernel
//! streams through it whatever the layout of the source.

use itertools::Itertools;

use super::Applied;
use crate::ir::{Access, BinaryOp, Builder, Edge, Op, Renaming};
use crate::schedule::decisions::Tiling;
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::prefetch::Stream;
use crate::schedule::survey::reuse::Movable;
use crate::types::{Formula, Operator};

/// Has the nest read a value from panels. Gives the nest that fills them, and how many of its axes
/// come before those that were inner loops.
pub fn pack(
    nest: &mut Nest,
    movable: &Movable,
    tiling: &Tiling,
    pays: &Formula,
    applied: &mut Applied,
) -> (Nest, usize) {
    // What was proved of the value may rely on the loops around it running at all.
    applied.conditions.push(movable.reuse(nest).apply(Operator::Ge, 1));
    let (tiled, width) = (nest.axis(tiling.of).expect("it is an axis").clone(), tiling.cells());
    let is_used = |axis: &&Axis| movable.indices.contains(&axis.index) && axis.index != tiled.index;
    let outer = nest.axes.iter().filter(is_used).cloned().collect_vec();
    // What changes only with `k / 32` is stored once for each such quotient.
    let inner = movable.loops.iter().filter(is_used).map(|axis| {
        let Some((quotient, period)) = movable.quotient(&nest.function, axis) else {
            return axis.clone();
        };
        Axis::counting(quotient, axis.count().apply(Operator::CeilDiv, i64::from(period)))
    });
    let inner = inner.collect_vec();
    let panels = tiled.count().apply(Operator::CeilDiv, i64::from(width));
    let extents = (outer.iter().map(Axis::count).chain([panels]))
        .chain(inner.iter().map(Axis::count).chain([i64::from(width).into()]));
    let element = nest.function.ty(movable.value);
    let object = applied.tensor(nest, "packed#", element, extents.collect());
    let name = &nest.function[object].name;
    applied.unless_kept.push((name.clone(), pays.clone()));
    // A panel that an inner loop goes over again and again is in the cache already.
    let moves_on = movable.loops.first().is_some_and(|it| movable.indices.contains(&it.index));
    let is_stream = tiling.lanes > 1 && movable.is_read_in_turn() && moves_on;
    applied.streams.extend(is_stream.then(|| Stream::Panels(name.clone())));
    let place = |builder: &mut Builder| {
        let mut position = |axis: &Axis| {
            let [start, _] = axis.bounds(builder);
            builder.exact(BinaryOp::Sub, axis.index, start)
        };
        let [outer, inner] = [&outer, &inner].map(|it| it.iter().map(&mut position).collect_vec());
        let [panel, place] =
            [BinaryOp::Div, BinaryOp::Rem].map(|op| builder.exact_by(op, tiled.index, width));
        Access::new(object, [outer, vec![panel], inner, vec![place]].concat(), Edge::Inside)
    };

    let axes = [&outer[..], &inner, std::slice::from_ref(&tiled)].concat();
    let mut recipe = movable.recipe.clone();
    recipe.instructions.retain(|step| inner.iter().all(|axis| step.result != Some(axis.index)));
    let mut copy = nest.auxiliary(axes, recipe);
    copy.rebuild(|builder, recipe| {
        let mut renaming = Renaming::default();
        let recipe = renaming.duplicate(builder, &recipe);
        builder.append(recipe);
        let place = place(builder);
        builder.store(place, renaming.value(movable.value));
    });
    let last = movable.recipe.instructions.last().expect("a recipe ends with its value");
    nest.rewrite(|builder, instruction| match instruction.result {
        Some(result) if instruction.op == last.op && builder.ty(result) == element => {
            let place = place(builder);
            builder.define(result, Op::Load(place));
        }
        _ => builder.push(instruction),
    });
    (copy, outer.len())
}
