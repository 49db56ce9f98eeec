//! Notes which of a CPU's tiled loops are too short, in the one call compiled for, to fill a tile.
//!
//! Their wider steps would never run, and on small tensors are nearly all that the driver builds.

use super::decisions::{Binding, Schedule};
use super::nest::Nest;
use super::survey::affine::Definitions;
use crate::ir::Value;
use crate::transform::cascade::BLOCK;
use crate::types::{Formula, Operator};

pub fn trim(nest: &Nest, schedule: &mut Schedule, fails: impl Fn(&[Formula]) -> bool) {
    // These run other loops than the nest's own.
    if !matches!(&schedule.binding, Binding::Blocks(it) if !it.collapses)
        || schedule.row_blocks.is_some()
    {
        return;
    }
    let is_at_most =
        |count: &Formula, most: u32| fails(&[count.clone().apply(Operator::Gt, i64::from(most))]);
    // A long sum's blocks follow from its loops, and so do its bits.
    let are_sums_short =
        schedule.sum_lengths(nest).is_some_and(|all| all.iter().all(|it| is_at_most(it, BLOCK)));
    let inner = schedule.inner.iter().filter(|_| are_sums_short);
    let bounds = schedule.axes.iter().chain(inner).map(|tiling| {
        let count = schedule.count(nest, tiling.of).or_else(|| longest(nest, tiling.of))?;
        (0..tiling.cells()).rev().take_while(|&most| is_at_most(&count, most)).last()
    });
    let bounds: Vec<_> = bounds.collect();
    for (tiling, bound) in schedule.axes.iter_mut().chain(&mut schedule.inner).zip(bounds) {
        tiling.most_iterations = bound;
    }
}

/// The iterations of a loop whose range moves with the axes.
fn longest(nest: &Nest, index: Value) -> Option<Formula> {
    let (repeat, definitions) = (nest.inner(index)?, Definitions::of([&nest.body]));
    Some(definitions.hull(&nest.function, index, [repeat.start, repeat.end], &nest.axes)?.count())
}
