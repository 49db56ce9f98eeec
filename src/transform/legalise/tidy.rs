//! Clears away the copies and unused values that the other steps leave.

use crate::ir::{Block, Function, Op, Origin, Renaming};

pub fn tidy(function: &mut Function) {
    let mut copies = Renaming::default();
    let mut body = std::mem::take(&mut function.body);
    for instruction in body.walk() {
        if let (&Op::Copy(original), Some(copy)) = (&instruction.op, instruction.result) {
            let original = copies.value(original);
            copies.values.insert(copy, original);
            if let Some(name) = function[copy].name.clone()
                && function[original].origin == Origin::Computed
            {
                function[original].name.get_or_insert(name);
            }
        }
    }
    rename(&mut body, &copies);
    sweep(&mut body, &mut vec![false; function.values().len()]);
    function.body = body;
}

/// Renames every use within a block.
pub fn rename(block: &mut Block, renaming: &Renaming) {
    for instruction in &mut block.instructions {
        renaming.apply(&mut instruction.op);
        instruction.op.blocks_mut().into_iter().for_each(|inner| rename(inner, renaming));
    }
    block.result = block.result.map(|value| renaming.value(value));
}

/// Goes backwards, so that it meets every use of a value before its definition.
fn sweep(block: &mut Block, is_used: &mut [bool]) {
    block.result.into_iter().for_each(|value| is_used[value.index()] = true);
    block.instructions.reverse();
    block.instructions.retain_mut(|instruction| {
        let only_gives_a_value = match &instruction.op {
            Op::Native(declaration, _) => declaration.effect().only_gives_a_value(),
            op => op.is_pure() || matches!(op, Op::Load(_)),
        };
        if only_gives_a_value && instruction.result.is_some_and(|value| !is_used[value.index()]) {
            return false;
        }
        instruction.op.blocks_mut().into_iter().for_each(|inner| sweep(inner, is_used));
        instruction.op.values().into_iter().for_each(|value| is_used[value.index()] = true);
        true
    });
    block.instructions.reverse();
}
