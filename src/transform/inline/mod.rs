//! Replaces the jumps that end a body early by branches, so that a helper's needs no block.

mod exits;

use std::mem;

use crate::diagnostic::{Diagnostic, Span};
use crate::ir::{Block, Entry, Function, Instruction, Op};
use exits::{Exit, remove_exits};

/// The entry point without an [`Op::Inlined`], a return, or a `continue` of a `forall`.
pub fn inline(entry: &Entry) -> Result<Function, Diagnostic> {
    let mut function = entry.function.clone();
    let body = mem::take(&mut function.body);
    let mut inliner = Inliner { function, span: entry.span, size: 0 };
    let body = inliner.block(body, 0)?;
    let mut function = inliner.function;
    function.body = body;
    function.rewrite(|builder, mut instruction| {
        match &mut instruction.op {
            Op::Launch { body, .. } => remove_exits(builder, body, Exit::Return, None),
            Op::For(repeat) if repeat.kind.is_parallel() => {
                remove_exits(builder, &mut repeat.body, Exit::Continue, None);
            }
            _ => {}
        }
        builder.push(instruction);
    });
    Ok(function)
}

struct Inliner {
    function: Function,
    span: Span,
    size: usize,
}

impl Inliner {
    fn block(&mut self, block: Block, depth: usize) -> Result<Block, Diagnostic> {
        let mut instructions = Vec::new();
        let mut pending = vec![block.instructions.into_iter()];
        while let Some(rest) = pending.last_mut() {
            let Some(mut instruction) = rest.next() else {
                pending.pop();
                continue;
            };
            self.size += 1;
            self.function.check_size(self.size, depth, self.span)?;
            if let Instruction { result, op: Op::Inlined(mut body), span } = instruction {
                let ty = result.map(|result| self.function.ty(result));
                remove_exits(&mut self.function, &mut body, Exit::Return, ty);
                let copy =
                    body.result.map(|value| Instruction { result, op: Op::Copy(value), span });
                body.instructions.extend(copy);
                pending.push(body.instructions.into_iter());
                continue;
            }
            for inner in instruction.op.blocks_mut() {
                *inner = self.block(mem::take(inner), depth + 1)?;
            }
            instructions.push(instruction);
        }
        Ok(Block { instructions, result: block.result })
    }
}
