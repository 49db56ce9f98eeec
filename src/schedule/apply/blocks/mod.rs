//! Gives each work-item a block of iterations, and builds vectorised loops over it.

mod elementary;
mod halves;
mod hoist;
mod interior;
mod interleave;
mod nontemporal;
mod shifted;
mod strip;
mod transpose;
mod unroll;
mod unswitch;

pub use nontemporal::store_past_caches;

use std::mem;

use itertools::Itertools;

use super::{digits, when_live};
use crate::ir::{
    BinaryOp, Block, Builder, Comparison, For, ForKind, Function, Instruction, Kernel, Op,
    Renaming, Trace, Value,
};
use crate::schedule::decisions::{Blocks, Remainder, Schedule, Stores, Tiling};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::{Dispatch, product};
use crate::transform::accumulate::{Partial, accumulators, open_reductions};
use crate::transform::simplify;
use crate::types::Type;
use strip::{Shares, Step, clamped_tiles, shifted_reduction, shifted_strip, strip, whole_steps};

pub fn bind(mut nest: Nest, schedule: &Schedule, how: &Blocks, trace: Trace) -> Dispatch {
    let vector = schedule.axes.iter().find(|tiling| tiling.lanes > 1);
    if how.is_polished && vector.is_none() {
        nest.run(trace, "vectorise", |nest| {
            nest.rebuild(|builder, body| _ = tile_inner_loops(builder, body, &schedule.inner, &[]));
        });
    }
    let mut grid = nest.axes.iter().cloned().zip(&schedule.axes).collect_vec();
    let turns = usize::from(how.is_rotated).min(grid.len());
    grid.rotate_right(turns);
    let parts = grid.iter().map(|(axis, tiling)| tiling.blocks(axis.count())).collect_vec();
    let live = mem::take(&mut nest.live);
    let mut function = nest.into_function(|builder, axes, mut body| {
        for ((axis, _), count) in grid.iter().zip(&parts) {
            let name =
                format!("{}_blocks", builder[axis.index].name.as_deref().unwrap_or_default());
            let count = builder.launch(Type::I32, count.clone());
            builder.named(count, name);
        }
        let item = builder.work_item("get_global_id", 0);
        let blocks = grid.iter().zip(digits(builder, item, &parts));
        let blocks =
            blocks.map(|((axis, tiling), part)| (axis.index, block(builder, axis, tiling, part)));
        let mut blocks = blocks.collect_vec();
        for (axis, tiling) in axes.iter().zip(&schedule.axes).rev() {
            let (_, bounds) =
                blocks.iter().find(|(index, _)| *index == axis.index).expect("it has a block");
            if tiling.block() == 1.into() && !body.escapes() {
                body = Renaming::replacing(axis.index, bounds[0]).renamed(&body);
                continue;
            }
            let repeat = axis.repeat(*bounds, body);
            let (step, aligned) = (Step::from(tiling), axis.start == 0.into());
            body = builder.block(|builder| {
                if tiling.remainder == Remainder::Shifted {
                    shifted_strip(builder, repeat, step);
                } else if step.size() > 1 && tiling.granule == step.size() {
                    whole_steps(builder, repeat, step, aligned);
                } else {
                    strip(builder, repeat, step, aligned, &[]);
                }
            });
        }
        for (_, [_, end]) in &mut blocks {
            *end = builder.exact_by(BinaryOp::Sub, *end, 1);
        }
        when_live(builder, &live, &blocks, body);
    });
    trace.after("bind", || &function);
    if how.is_polished {
        polish(&mut function, schedule.stores, vector, how, trace);
    }
    Dispatch {
        role: None,
        kernel: Kernel { register_bits: how.register_bits, ..Kernel::new(function, Some(vec![1])) },
        global: vec![product(parts)],
    }
}

/// Appends a block with each loop that has a tiling in strips, and gives its result. `held` are the
/// shares that the ranges around it keep.
fn tile_inner_loops(
    builder: &mut Builder,
    block: Block,
    tilings: &[Tiling],
    held: &[Shares],
) -> Option<Value> {
    let tiling_of = |repeat: &For| tilings.iter().find(|tiling| tiling.of == repeat.index);
    for mut instruction in block.instructions {
        builder.span = instruction.span;
        let mut all = held.to_vec();
        if let Op::For(repeat) = &instruction.op {
            if let Some(tiling) = tiling_of(repeat) {
                let aligned = builder.as_integer(repeat.start) == Some(0);
                let mut repeat = repeat.clone();
                if repeat
                    .body
                    .walk()
                    .filter_map(Instruction::as_for)
                    .any(|it| tiling_of(it).is_some())
                {
                    repeat.body = builder.block(|it| {
                        _ = tile_inner_loops(it, mem::take(&mut repeat.body), tilings, &[])
                    });
                }
                let step = Step::from(tiling);
                match tiling.remainder {
                    Remainder::Peeled => strip(builder, repeat, step, aligned, held),
                    Remainder::Shifted => shifted_reduction(builder, repeat, step, aligned, held),
                    Remainder::Clamped => clamped_tiles(builder, repeat, step.copies),
                }
                continue;
            }
            // A reduction over several ranges keeps its lanes apart until the outermost ends.
            let is_range = repeat.kind == ForKind::Reduction;
            let open = if is_range { accumulators(&repeat.body) } else { Vec::new() };
            for inner in repeat.body.walk().filter_map(Instruction::as_for) {
                let Some(step) = tiling_of(inner).map(Step::from) else { continue };
                for whole in open_reductions(&inner.body).iter().map(Partial::of) {
                    if whole.variables().all(|it| open.contains(&it))
                        && !all.iter().any(|it| it.is_of(whole, step))
                    {
                        all.push(Shares::declare(builder, whole, step));
                    }
                }
            }
        }
        for within in instruction.op.blocks_mut() {
            let outer = builder.open();
            let result = tile_inner_loops(builder, mem::take(within), tilings, &all);
            *within = builder.close(outer, result);
        }
        match instruction.op {
            Op::For(repeat) if !repeat.body.has_loop() => {
                interior::check_bounds_once(builder, repeat)
            }
            _ => builder.push(instruction),
        }
        all[held.len()..].iter().for_each(|shares| shares.join(builder));
    }
    block.result
}

/// Where one of an axis's blocks starts and ends.
fn block(builder: &mut Builder, axis: &Axis, tiling: &Tiling, part: Value) -> [Value; 2] {
    let name = builder[axis.index].name.clone().unwrap_or_default();
    let ([first, last], size) = (axis.bounds(builder), builder.launch(Type::I32, tiling.block()));
    builder.named(size, format!("{name}_block"));
    let distance = builder.exact(BinaryOp::Mul, part, size);
    let start = builder.exact(BinaryOp::Add, first, distance);
    let remaining = builder.exact(BinaryOp::Sub, last, start);
    let length = match tiling.slack() {
        0 => builder.binary(BinaryOp::Min, size, remaining),
        slack => {
            let beyond = builder.exact_by(BinaryOp::Sub, remaining, slack);
            let is_last = builder.compare(Comparison::Le, beyond, size);
            builder.select(is_last, remaining, size)
        }
    };
    let end = builder.exact(BinaryOp::Add, start, length);
    let suffix = if tiling.block() == 1.into() { "" } else { "_start" };
    [builder.named(start, format!("{name}{suffix}")), builder.named(end, format!("{name}_end"))]
}

fn polish(
    function: &mut Function,
    stores: Stores,
    vector: Option<&Tiling>,
    how: &Blocks,
    trace: Trace,
) {
    let lanes = vector.map_or(1, |tiling| tiling.lanes);
    trace.run("elementary", function, elementary::inline_functions);
    trace.run("halves", function, halves::widen_in_vectors);
    trace.run("simplify", function, simplify);
    if how.transposes {
        trace.run("transpose", function, transpose::transpose);
    }
    if how.has_records {
        trace.run("interleave", function, interleave::interleave);
    }
    if let Some(depth) = how.depth {
        trace.run("unroll", function, |function| unroll::unroll(function, lanes, depth));
    }
    if let Some(vector) = vector.filter(|_| stores != Stores::Cached) {
        trace.run("non-temporal", function, |it| store_past_caches(it, vector.cells(), stores));
    }
    trace.run("unswitch", function, |function| unswitch::unswitch(function, lanes.max(2)));
}
