//! Removes what nothing uses.

use std::mem;

use foldhash::HashSet;

use crate::ir::{Block, Function, Instruction, Object, ObjectKind, Op};

pub fn remove(function: &mut Function) {
    let mut body = mem::take(&mut function.body);
    // An object stays if it is read, or if a store to it can fault.
    let needs_object = |instruction: &&Instruction| {
        !is_plain_write(&instruction.op) || instruction.op.can_fault(function)
    };
    let needed = body.walk().filter(needs_object).flat_map(|i| i.op.objects()).copied().collect();
    let used = vec![false; function.values().len()];
    Sweep { function, needed, used }.block(&mut body);
    function.body = body;
}

fn is_plain_write(op: &Op) -> bool {
    match op {
        // One field of a tuple may be worked out from another.
        Op::Accumulate(step) => step.variables.len() == 1,
        _ => matches!(op, Op::Declare { .. } | Op::Store(..)),
    }
}

struct Sweep<'f> {
    function: &'f Function,
    needed: HashSet<Object>,
    used: Vec<bool>,
}

impl Sweep<'_> {
    /// Goes backwards, so that every use of a value is seen before its definition.
    fn block(&mut self, block: &mut Block) {
        if let Some(result) = block.result {
            self.used[result.index()] = true;
        }
        block.instructions.reverse();
        block.instructions.retain_mut(|instruction| self.keep(instruction));
        block.instructions.reverse();
    }

    fn keep(&mut self, instruction: &mut Instruction) -> bool {
        let is_used = instruction.result.is_some_and(|result| self.used[result.index()]);
        if let Op::If { then, otherwise, .. } = &mut instruction.op
            && !is_used
        {
            (instruction.result, then.result, otherwise.result) = (None, None, None);
        }
        instruction.op.blocks_mut().into_iter().for_each(|block| self.block(block));
        let keep = is_used || self.has_effect(&instruction.op);
        if keep {
            instruction.op.values().into_iter().for_each(|value| self.used[value.index()] = true);
        }
        keep
    }

    fn has_effect(&self, op: &Op) -> bool {
        match op {
            _ if op.can_fault(self.function) => true,
            _ if is_plain_write(op) => op.objects().into_iter().any(|&object| {
                self.function[object].kind != ObjectKind::Private || self.needed.contains(&object)
            }),
            Op::Load(_) | Op::Address(_) => false,
            Op::Builtin(builtin, _) => !builtin.effect().only_gives_a_value(),
            Op::If { .. } | Op::For(_) | Op::Launch { .. } => {
                op.blocks().iter().any(|block| !block.instructions.is_empty())
            }
            _ => !op.is_pure(),
        }
    }
}
