//! How each value is used, which decides whether it is declared or folded into its use.

use super::lanes;
use crate::ir::{Block, Function, Op, Value};
use crate::types::Type;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// The uses not yet written. Lanes that C names together count as one.
    pub remaining: usize,
    pub is_used_in_inner_block: bool,
    /// C would evaluate it only on some condition, after `?`, `&&` or `||`.
    pub is_conditional: bool,
    pub is_stored: bool,
    /// The number of blocks around its definition.
    depth: usize,
}

/// Indexed by value.
pub fn usage(function: &Function) -> Vec<Usage> {
    let mut found = vec![Usage::default(); function.values().len()];
    visit(function, &function.body, 0, &mut found);
    found
}

fn visit(function: &Function, block: &Block, depth: usize, found: &mut [Usage]) {
    let note = |found: &mut [Usage], value: Value| {
        let usage = &mut found[value.index()];
        usage.remaining += 1;
        usage.is_used_in_inner_block |= usage.depth != depth;
    };
    for instruction in &block.instructions {
        let used: Vec<_> = match &instruction.op {
            Op::Lanes(all) => lanes::parts(function, all).iter().map(|part| part.of).collect(),
            op => op.values().into_iter().copied().collect(),
        };
        used.into_iter().for_each(|value| note(found, value));
        match instruction.op {
            Op::Select { condition, if_true, if_false } if function.ty(condition) == Type::BOOL => {
                found[if_true.index()].is_conditional = true;
                found[if_false.index()].is_conditional = true;
            }
            Op::Binary(_, _, right) if function.ty(right) == Type::BOOL => {
                found[right.index()].is_conditional = true;
            }
            Op::Store(_, value) => found[value.index()].is_stored = true,
            _ => {}
        }
        for inner in instruction.op.blocks() {
            visit(function, inner, depth + 1, found);
        }
        if let Some(value) = instruction.result {
            found[value.index()].depth = depth;
        }
    }
    block.result.into_iter().for_each(|value| note(found, value));
}
