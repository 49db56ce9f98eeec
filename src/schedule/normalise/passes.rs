//! Makes reductions over the same ranges share one pass, where neither needs the other.

use foldhash::HashSet;
use itertools::Itertools;

use super::MOST_TRIPS;
use crate::ir::{Block, For, Function, Instruction, Op, Renaming};
use crate::schedule::survey::ranges::ranges;
use crate::transform::accumulate::may_regroup;
use crate::types::FloatMode;

/// Does so at any depth. Short reductions are left to be written out.
pub fn share_passes(function: &Function, block: &mut Block, float: FloatMode) {
    let is_long = |it: &Instruction| {
        let mut trips = it.as_for().into_iter().flat_map(ranges).map(|it| function.trip_count(it));
        trips.any(|it| it.is_none_or(|trips| trips > MOST_TRIPS))
    };
    loop {
        let loops = block.instructions.iter().positions(is_long).collect_vec();
        if !loops.into_iter().array_combinations().any(|it| share_pass(function, block, it, float))
        {
            break;
        }
    }
    let inner = block.instructions.iter_mut().flat_map(|it| it.op.blocks_mut());
    inner.for_each(|inner| share_passes(function, inner, float));
}

/// Moves the later of two loops into the earlier, if they are such reductions. Says whether it did.
pub fn share_pass(
    function: &Function,
    block: &mut Block,
    [earlier, later]: [usize; 2],
    float: FloatMode,
) -> bool {
    let all = &mut block.instructions;
    let bounds = |it: &Instruction| {
        let chain = ranges(it.as_for().filter(|it| may_regroup(function, it, float))?);
        let is_flat = !chain.last()?.body.has_loop();
        is_flat.then(|| chain.iter().map(|it| (it.start, it.end)).collect_vec())
    };
    if bounds(&all[earlier]).is_none_or(|it| Some(it) != bounds(&all[later])) {
        return false;
    }
    let Some(needed) = movable(function, &all[earlier..=later]) else { return false };
    let Op::For(second) = all.remove(later).op else { unreachable!("it has bounds") };
    let Op::For(first) = &mut all[earlier].op else { unreachable!("it has bounds") };
    join(first, second);
    let between = all.drain(earlier..later).enumerate();
    let reordered =
        between.sorted_by_key(|(at, _)| !needed.contains(at)).map(|(_, it)| it).collect_vec();
    all.splice(earlier..earlier, reordered);
    true
}

/// The positions of what the last instruction needs, if it and they could all run before the rest.
fn movable(function: &Function, code: &[Instruction]) -> Option<HashSet<usize>> {
    let (mut moved, mut values, mut objects) = (HashSet::default(), HashSet::default(), Vec::new());
    let mut can_fault = false;
    for (position, instruction) in code.iter().enumerate().rev() {
        let ops = || instruction.walk().map(|it| &it.op);
        let faults = ops().any(|op| op.can_fault(function));
        let is_needed = position == code.len() - 1
            || instruction.result.is_some_and(|it| values.contains(&it))
            || matches!(instruction.op, Op::Declare { object, .. } if objects.contains(&object));
        if is_needed {
            let op = &instruction.op;
            if position < code.len() - 1
                && !op.is_pure()
                && !matches!(op, Op::Load(_) | Op::Declare { .. })
            {
                return None;
            }
            moved.insert(position);
            values.extend(instruction.walk().flat_map(Instruction::uses));
            objects.extend(ops().flat_map(Op::objects));
            can_fault |= faults;
            continue;
        }
        // A struct's fields overlap the struct as a whole.
        let is_seen = |written| {
            objects.iter().any(|&it| {
                it == written
                    || function[it].is_global()
                        && function[it].source_name() == function[written].source_name()
            })
        };
        let has_effect =
            ops().any(|op| matches!(op, Op::Builtin(it, _) if !it.effect().only_gives_a_value()));
        if ops().flat_map(|op| op.written(function)).any(is_seen)
            || (faults && can_fault)
            || has_effect
            || instruction.escapes()
        {
            return None;
        }
    }
    Some(moved)
}

fn join(first: &mut For, second: For) {
    let mut body =
        Renaming::replacing(second.index, first.index).renamed(&second.body).instructions;
    let own = &mut first.body.instructions;
    let Some(mut inner) = own.pop_if(|it| it.as_for().is_some()) else {
        return own.append(&mut body);
    };
    if let (Op::For(first), Some(Op::For(second))) = (&mut inner.op, body.pop().map(|it| it.op)) {
        join(first, second);
    }
    own.extend(body.into_iter().chain([inner]));
}
