//! Which tensors are only counted into, and how much of each to keep near.

use foldhash::HashSet;
use itertools::Itertools;

use crate::ir::{Function, Instruction, Object};
use crate::schedule::nest::Nest;
use crate::schedule::survey::effects::addition;

/// The tensors that a nest only ever adds to, without looking at what they held.
pub fn counters(Nest { body, .. }: &Nest) -> Vec<Object> {
    let used = body.uses().collect::<HashSet<_>>();
    let is_blind_add = |instruction: &Instruction| {
        addition(&instruction.op).is_some()
            && instruction.result.is_none_or(|old| !used.contains(&old))
    };
    let only_added_to = |target: &Object| {
        body.walk().all(|it| !it.op.objects().contains(&target) || is_blind_add(it))
    };
    let targets = body.walk().filter_map(|it| Some(addition(&it.op)?.0.object));
    targets.unique().filter(only_added_to).collect()
}

/// The part of a tensor that `capacity` elements hold: all of it, or the start of its one axis of
/// unknown length.
pub fn kept_extents(function: &Function, tensor: Object, capacity: u32) -> Option<Vec<u32>> {
    let known = function[tensor].extents.iter().map(|&it| function.as_integer(it)).collect_vec();
    let size = known.iter().flatten().try_fold(1u32, |size, &it| size.checked_mul(it as u32))?;
    let room = capacity.checked_div(size).filter(|&room| room > 0)?;
    let extents = known.iter().map(|extent| extent.map_or(room, |extent| extent as u32));
    (known.iter().filter(|extent| extent.is_none()).count() <= 1).then(|| extents.collect())
}
