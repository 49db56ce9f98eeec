//! Keeps a CPU's driver from unrolling the code that only finishes what whole tiles leave over.
//!
//! That gains nothing, and can be a third of the time that the driver takes to build a kernel.

use std::mem;

use crate::ir::{Block, For, ForKind, Function, ObjectKind, Op};

/// A kernel that only joins the shares of a reduction `is_all_tail`.
pub fn roll_tails(function: &mut Function, is_all_tail: bool) {
    let mut body = mem::take(&mut function.body);
    roll(function, &mut body, is_all_tail);
    function.body = body;
}

fn roll(function: &Function, block: &mut Block, is_in_tail: bool) {
    for instruction in &mut block.instructions {
        let mut is_in_tail = is_in_tail;
        if let Op::For(repeat) = &mut instruction.op {
            let is_fixed = function.trip_count(repeat).is_some();
            is_in_tail |= repeat.kind == ForKind::Short && !is_fixed;
            if is_in_tail && !(is_fixed && has_private_array(function, repeat)) {
                repeat.kind = ForKind::Rolled;
            }
        }
        instruction.op.blocks_mut().into_iter().for_each(|it| roll(function, it, is_in_tail));
    }
}

/// Such an array stays in registers only if every loop over it is unrolled.
fn has_private_array(function: &Function, repeat: &For) -> bool {
    let mut objects = repeat.body.free_objects().into_iter().map(|it| &function[it]);
    objects.any(|it| it.kind == ObjectKind::Private && !it.is_variable())
}
