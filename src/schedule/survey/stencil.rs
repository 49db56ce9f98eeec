//! Loads that neighbouring iterations have in common.

use itertools::Itertools;

use super::affine::Definitions;
use super::effects::written;
use crate::ir::Value;
use crate::schedule::nest::Nest;

/// Whether neighbouring iterations along an axis load the same element, as a stencil's do.
pub fn overlaps(nest: &Nest, axis: Value) -> bool {
    reach(nest, axis) > 0
}

/// The most iterations along an axis between two that load the same element.
pub fn reach(nest: &Nest, axis: Value) -> i64 {
    let ends = offsets(nest, axis).filter_map(|offsets| offsets.into_iter().minmax().into_option());
    ends.map(|(least, most)| most.saturating_sub(least)).max().unwrap_or(0)
}

/// The fewest, if any two do.
pub fn dilation(nest: &Nest, axis: Value) -> Option<u64> {
    let pairs = offsets(nest, axis).flat_map(|it| it.into_iter().sorted().dedup().tuple_windows());
    pairs.map(|(a, b)| a.abs_diff(b)).min()
}

/// The constants of each set of indices that move with an axis, and differ in nothing else.
fn offsets(Nest { function, body, .. }: &Nest, axis: Value) -> impl Iterator<Item = Vec<i64>> {
    let (definitions, written) = (Definitions::of([body]), written(function, body));
    let accesses = body.walk().filter_map(|it| it.op.access());
    let inputs =
        accesses.filter(|it| function[it.object].is_global() && !written.contains(&it.object));
    let moving = inputs.flat_map(|access| {
        let sums = access.indices.iter().map(|it| definitions.modular(function, it.value));
        let sums = sums.enumerate().filter(|(_, sum)| sum.coefficient(&axis).abs() == 1);
        sums.map(|(place, sum)| ((access.object, place, sum.terms), sum.constant)).collect_vec()
    });
    moving.into_group_map().into_values()
}
