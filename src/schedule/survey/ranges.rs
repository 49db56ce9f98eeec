//! Loops that nest as the ranges of one reduction or `forall` do.

use std::iter::successors;

use super::effects::has_outward_effect;
use crate::ir::{For, Function, Instruction, Op};
use crate::schedule::nest::{Axis, Nest};
use crate::transform::accumulate::may_regroup;
use crate::types::FloatMode;

/// A loop and those of its kind that follow it inwards, with only arithmetic and loads between.
pub fn ranges(outermost: &For) -> Vec<&For> {
    let chain = successors(Some(outermost), |outer| {
        let (last, before) = outer.body.instructions.split_last()?;
        let is_quiet = before.iter().all(|it| it.op.is_pure() || matches!(it.op, Op::Load(_)));
        last.as_for().filter(|inner| is_quiet && inner.kind == outer.kind && !inner.body.escapes())
    });
    chain.collect()
}

/// The last of some [`ranges`], with as many before it as could be fused with it.
pub fn fusable<'r, 'f>(function: &Function, ranges: &'r [&'f For]) -> &'r [&'f For] {
    let is_box = |range: &For| Axis::of(function, range).is_some();
    let can_sink = |range: &For| {
        range.body.instructions.iter().rev().skip(1).all(|Instruction { op, .. }| {
            !op.can_fault(function)
                && op.access().is_none_or(|it| !function[it.object].is_writable())
        })
    };
    let pairs =
        ranges.windows(2).rev().take_while(|it| is_box(it[0]) && is_box(it[1]) && can_sink(it[0]));
    &ranges[ranges.len() - 1 - pairs.count()..]
}

/// The first loop of a nest, if it is a reduction that could be split along the grid.
///
/// What comes before it runs in both dispatches. What comes after it runs in the second, which has
/// few work-items, so it may hold a loop only if it was serial anyway.
pub fn splittable(nest: &Nest, float: FloatMode) -> Option<&For> {
    let (function, body) = (&nest.function, &nest.body.instructions);
    let has_loop = |it: &Instruction| it.walk().any(|it| matches!(it.op, Op::For(_) | Op::Loop(_)));
    let position = body.iter().position(has_loop)?;
    let is_quiet = |it: &Instruction| !has_outward_effect(function, it) && !it.escapes();
    let is_last = nest.axes.is_empty() || !body[position + 1..].iter().any(has_loop);
    let can_split = is_last && body[..position].iter().all(is_quiet);
    body[position].as_for().filter(|repeat| can_split && may_regroup(function, repeat, float))
}
