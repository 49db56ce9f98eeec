//! Moves out of a loop what does not change within it.
//!
//! Drivers do this too. It is done here only where another pass must test such a value first.

use foldhash::HashSet;

use crate::ir::{Builder, For, Instruction, Op, Value};

/// Appends the invariant arithmetic of a loop's body, at any depth, and removes it from there.
/// Gives the values that the loop still defines.
pub fn hoist(builder: &mut Builder, repeat: &mut For) -> HashSet<Value> {
    let mut inner: HashSet<_> = repeat.body.walk().filter_map(Instruction::defines).collect();
    inner.insert(repeat.index);
    let mut pending = vec![&mut repeat.body];
    while let Some(block) = pending.pop() {
        let invariant = block.instructions.extract_if(.., |instruction| {
            let is_invariant = instruction.op.is_speculable(builder)
                && instruction.uses().all(|value| !inner.contains(&value));
            is_invariant && instruction.result.is_some_and(|result| inner.remove(&result))
        });
        let invariant: Vec<_> = invariant.collect();
        builder.append(invariant.into());
        // Exact arithmetic may rely on the branch that it is under, so only loops are entered.
        pending.extend(block.instructions.iter_mut().filter_map(|instruction| {
            match &mut instruction.op {
                Op::For(inner) => Some(&mut inner.body),
                _ => None,
            }
        }));
    }
    inner
}
