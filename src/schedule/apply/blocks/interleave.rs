//! Orders straight code so that each value is computed as late as it can be.
//!
//! Jamming puts all that copies share first, and then each copy in turn. For a long body, that fills
//! the registers, and leaves each step waiting for the one before. Drivers mostly keep the order.

use std::cmp::Reverse;
use std::mem;

use foldhash::HashMap;
use itertools::Itertools;

use crate::ir::{Block, Function, Instruction, Op};

pub fn interleave(function: &mut Function) {
    let mut body = mem::take(&mut function.body);
    body.walk_mut(&mut |instruction| {
        if let Op::For(repeat) = &mut instruction.op
            && repeat.body.instructions.iter().all(|it| is_movable(function, it))
        {
            sort_by_height(function, &mut repeat.body);
        }
    });
    function.body = body;
}

fn is_movable(function: &Function, Instruction { op, .. }: &Instruction) -> bool {
    let is_private = op.objects().into_iter().all(|&it| function[it].is_variable());
    let is_quiet = match op {
        Op::Declare { .. } | Op::Store(..) | Op::Accumulate(_) => is_private,
        _ => op.is_pure() || matches!(op, Op::Load(_)),
    };
    is_quiet && !op.can_fault(function)
}

/// An instruction's height is the longest chain of others that must follow it.
fn sort_by_height(function: &Function, block: &mut Block) {
    let (mut values, mut variables) = (HashMap::default(), HashMap::default());
    let measured = block.instructions.drain(..).rev().map(|instruction| {
        let mut touched = instruction.op.objects();
        touched.retain(|it| function[**it].is_variable());
        let later = touched.iter().filter_map(|it| variables.get(*it));
        let above = instruction.result.and_then(|it| values.get(&it)).into_iter().chain(later);
        let height = above.max().map_or(0, |it| it + 1);
        variables.extend(touched.into_iter().map(|&it| (it, height)));
        for value in instruction.uses() {
            let highest = values.entry(value).or_insert(0u32);
            *highest = height.max(*highest);
        }
        (height, instruction)
    });
    let in_order = measured.collect_vec().into_iter().rev();
    block.instructions = in_order.sorted_by_key(|it| Reverse(it.0)).map(|it| it.1).collect();
}
