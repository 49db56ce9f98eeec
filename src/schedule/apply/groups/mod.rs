//! Gives each group a tile of the axes, and each of its work-items some cells of that tile.
//!
//! The code is written for one cell and then jammed, so it stays scalar, as a GPU's registers are.
//! Only memory moves in vectors, which [`widen`] sees to last. A cell past the end of a loop repeats
//! the last one, so that all reach the barriers, and only its effects are guarded.

mod cooperate;
mod fragments;
mod join;
mod multiples;
mod multiply;
mod operand;
mod records;
mod staging;
mod stand_in;
mod taint;
mod widen;
mod window;

use std::mem;

use itertools::Itertools;

use super::{alternate, digits, when_live};
use crate::ir::{
    BinaryOp, Block, Builder, Comparison, Fence, Function, Kernel, Op, Renaming, Value,
};
use crate::schedule::decisions::{Groups, Schedule, Tail, Tiling};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::normalise::sink;
use crate::schedule::survey::affine::tidy;
use crate::schedule::{Context, Dispatch, bytes, fits, product};
use crate::transform::simplify;
use crate::types::{Formula, Operator, Type};
use cooperate::Cooperation;
use fragments::Fragments;
use join::Joins;
use multiply::Stretches;
use window::{Cells, Team, Window};

/// Adds what the code relies on to `conditions`.
pub fn bind(
    mut nest: Nest,
    schedule: &Schedule,
    how: &Groups,
    context: Context,
    conditions: &mut Vec<Formula>,
) -> Dispatch {
    let trace = context.trace;
    let blocks =
        nest.axes.iter().zip(&schedule.axes).map(|(axis, tiling)| tiling.blocks(axis.count()));
    // The two innermost axes have a dimension of the grid each, and the rest share the third.
    let mut outer = blocks.collect_vec();
    let mut dimensions =
        [outer.pop(), outer.pop()].into_iter().flatten().map(|it| vec![it]).collect_vec();
    dimensions.extend((!outer.is_empty() || dimensions.is_empty()).then_some(outer));
    let mut global = dimensions.iter().map(|blocks| product(blocks.clone())).collect_vec();
    global[0] = global[0].clone().apply(Operator::Mul, i64::from(how.size));
    conditions.extend(global.get(2).filter(|_| dimensions[2].len() > 1).cloned().map(fits));
    let ranges = schedule.inner.iter().filter_map(|tiling| nest.range(tiling.of));
    conditions.extend(ranges.map(|range| range.count()).filter(|it| it.operations() > 0).map(fits));

    let unpacks = schedule.unpacks_words(&nest);
    let live = mem::take(&mut nest.live);
    let (mut joins, mut stretches) = (Joins::default(), Stretches::default());
    let has_turns = schedule.axes.iter().any(|it| it.serial != Some(1.into()));
    let mut function = nest.into_function(|builder, axes, body| {
        let parts = dimensions.iter().enumerate().rev().flat_map(|(dimension, blocks)| {
            let id = builder.work_item("get_group_id", dimension);
            digits(builder, id, blocks)
        });
        let parts = parts.collect_vec();
        let (teams, inner) = teams(builder, schedule, how);
        let axes = itertools::izip!(axes, &schedule.axes, parts, teams).collect_vec();
        each_tile(builder, schedule, &axes, Vec::new(), |builder, sides| {
            let tile = builder.block(|builder| match how.tail {
                Tail::Branch => branch(builder, &sides, body),
                Tail::Clamp => {
                    (joins, stretches) =
                        Cooperation::run(builder, schedule, how.size, inner, &sides, body)
                }
            });
            let corners = sides.iter().map(|side| side.window.corners(builder)).collect_vec();
            when_live(builder, &live, &corners, tile);
            if has_turns && how.tail == Tail::Clamp && schedule.privatised.is_empty() {
                // The next tile has the same memory.
                builder.barrier(Fence::LocalAndGlobal);
            }
        });
    });
    trace.after("bind", || &function);
    if let Some(fragments) = Fragments::of(schedule) {
        trace.run("multiply", &mut function, |function| stretches.expand(function, &fragments));
    }
    trace.run("join", &mut function, |function| joins.expand(function, how.size));
    trace.run("simplify", &mut function, simplify);
    conditions.extend(trace.run("widen", &mut function, |it| widen::widen(it, how.is_wide)));
    if how.is_wide {
        conditions.extend(trace.run("records", &mut function, records::load_whole));
    }
    if unpacks {
        simplify(&mut function);
        trace.run("words", &mut function, |function| bytes::in_registers(function, context));
    }
    trace.run("sink", &mut function, sink_everywhere);
    let group = [how.size, 1, 1][..global.len()].to_vec();
    Dispatch { role: None, kernel: Kernel::new(function, Some(group)), global }
}

/// This work-item's part in each axis, and in the inner loops. Each has some bits of its local id.
fn teams(builder: &mut Builder, schedule: &Schedule, how: &Groups) -> (Vec<Team>, Team) {
    let inner = schedule
        .inner
        .iter()
        .find(|it| it.is_shared())
        .map_or(0.into(), |it| it.group_bits.clone());
    let mut levels = schedule.axes.iter().rev().map(|it| it.group_bits.clone()).collect_vec();
    let position = if how.is_inner_fastest { 0 } else { levels.len() };
    levels.insert(position, inner);
    let (mut below, mut id) = (Formula::from(0), builder.work_item("get_local_id", 0));
    if let Some(fragments) = Fragments::of(schedule) {
        id = fragments.number(builder, id);
    }
    let teams = levels.into_iter().map(|bits| {
        let above = tidy(below.clone().apply(Operator::Add, bits.clone()));
        let is_highest = above == i64::from(how.size.ilog2()).into();
        Team::new(builder, id, mem::replace(&mut below, above), bits, is_highest)
    });
    let mut teams = teams.collect_vec();
    let inner = teams.remove(position);
    teams.reverse();
    (teams, inner)
}

/// Runs `tile` for each tile of this group's block. `sides` are those of the axes so far.
fn each_tile<'s>(
    builder: &mut Builder,
    schedule: &Schedule,
    axes: &[(&Axis, &'s Tiling, Value, Team)],
    mut sides: Vec<Cells<'s>>,
    tile: impl FnOnce(&mut Builder, Vec<Cells<'s>>),
) {
    let Some((&(axis, tiling, part, team), rest)) = axes.split_first() else {
        return tile(builder, sides);
    };
    let all = tiling.tiles(axis.count());
    let within = |builder: &mut Builder, mut number| {
        if tiling.alternates {
            let all = builder.launch(Type::I32, all.clone());
            number = alternate::tile_at(builder, number, all);
        }
        let bounds = axis.bounds(builder);
        let window = Window::of_axis(builder, schedule, tiling, bounds, number);
        sides.push(Cells::new(builder, tiling, window, team));
        each_tile(builder, schedule, rest, sides, tile);
    };
    let Some(serial) = tiling.serial.clone().filter(|it| *it != 1.into()) else {
        return { within }(builder, part);
    };
    let [serial, all] = [serial, all.clone()].map(|count| builder.launch(Type::I32, count));
    let first = builder.exact(BinaryOp::Mul, part, serial);
    let remaining = builder.exact(BinaryOp::Sub, all, first);
    let count = builder.binary(BinaryOp::Min, serial, remaining);
    let end = builder.exact(BinaryOp::Add, first, count);
    builder.repeat("tile", (first, end), 1, within);
}

/// Runs a work-item's cells together if they all exist, and otherwise those that do in turn.
fn branch(builder: &mut Builder, sides: &[Cells], body: Block) {
    let always = builder.bool(true);
    let condition = sides.iter().fold(always, |all, side| {
        let last = builder.integer(Type::I32, side.tiling.cells() - 1);
        let last = side.place_of(builder, last);
        let exists = builder.compare(Comparison::Lt, last, side.window.length);
        builder.binary(BinaryOp::And, all, exists)
    });
    let is_all_or_nothing = |side: &Cells| {
        side.tiling.granule.is_multiple_of(side.tiling.cells()) && side.tiling.copies == 1
    };
    let mut otherwise = Block::default();
    if !sides.iter().all(is_all_or_nothing) {
        otherwise = Renaming::default().duplicate(builder, &body);
        for side in sides.iter().rev() {
            otherwise = builder.block(|builder| side.one_by_one(builder, otherwise));
        }
    }
    let then = sides.iter().rev().fold(body, |body, side| side.all_at_once(builder, body));
    builder.run(Op::If { condition, then, otherwise });
}

/// Jamming puts every cell's indices first, where they would fill the registers all through a loop.
fn sink_everywhere(function: &mut Function) {
    simplify(function);
    let mut body = mem::take(&mut function.body);
    sink(function, &mut body, false);
    body.walk_mut(&mut |instruction| {
        instruction.op.blocks_mut().into_iter().for_each(|block| sink(function, block, false));
    });
    function.body = body;
}
