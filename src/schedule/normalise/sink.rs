//! Moves what a body's loops do not need to after them, so that it holds no registers meanwhile.

use foldhash::HashSet;

use crate::ir::{Block, Function, Op};

/// `with_loads` moves those too.
pub fn sink(function: &Function, body: &mut Block, with_loads: bool) {
    let Some(last) = body.instructions.iter().rposition(|it| it.as_for().is_some()) else { return };
    let after = body.instructions.split_off(last + 1);
    let (mut needed, mut overwritten) = (HashSet::default(), HashSet::default());
    let (mut kept, mut sunk) = (Vec::new(), Vec::new());
    for instruction in body.instructions.drain(..).rev() {
        let op = &instruction.op;
        let is_stable = op.is_pure()
            || matches!(op, Op::Load(it) if with_loads && !overwritten.contains(&it.object));
        if is_stable
            && !op.can_fault(function)
            && instruction.result.is_some_and(|it| !needed.contains(&it))
        {
            sunk.push(instruction);
            continue;
        }
        for inner in instruction.walk() {
            needed.extend(inner.uses());
            overwritten.extend(inner.op.written(function));
        }
        kept.push(instruction);
    }
    body.instructions.extend(kept.into_iter().rev().chain(sunk.into_iter().rev()).chain(after));
}
