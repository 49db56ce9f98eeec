//! Rewrites a body so that it always runs to its end.
//!
//! Branches suit the later analyses and the vectoriser best, so what follows an `if` moves into the
//! arm that goes on. A flag is the second choice, and a loop that runs once the last.

use std::mem;

use crate::diagnostic::Span;
use crate::ir::{Block, Builder, Function, Instruction, Object, Op, UnaryOp, Value};
use crate::types::Type;

/// Each exit nests the rest of the body one level deeper, so more than this many get a loop.
const MAX_NESTED_EXITS: usize = 24;

/// The jump that ends a body early.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Return,
    Continue,
}

/// Removes every `exit` from `body`, which then yields a `result` if there is one.
pub fn remove_exits(function: &mut Function, body: &mut Block, exit: Exit, result: Option<Type>) {
    let exits = body.instructions.iter().flat_map(|instruction| exit.within(instruction)).count();
    let (block, remover) = (mem::take(body), Remover { exit, result });
    let builder = &mut Builder::new(function, Span::default());
    *body = remover.arm(builder, |builder| {
        if exits <= MAX_NESTED_EXITS {
            remover.tail(builder, block)
        } else {
            remover.once(builder, block)
        }
    });
}

impl Exit {
    /// Where it is taken within an instruction.
    fn within(self, instruction: &Instruction) -> Vec<Span> {
        match (self, &instruction.op) {
            (Self::Return, Op::Return(_)) | (Self::Continue, Op::Continue) => {
                vec![instruction.span]
            }
            (_, Op::Inlined(_) | Op::Launch { .. }) => Vec::new(),
            (Self::Return, op) | (Self::Continue, op @ Op::If { .. }) => {
                let inner = op.blocks().into_iter().flat_map(|block| &block.instructions);
                inner.flat_map(|inner| self.within(inner)).collect()
            }
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Copy)]
struct Remover {
    exit: Exit,
    result: Option<Type>,
}

/// The variables that stand for an exit having been taken.
#[derive(Clone, Copy)]
struct Flag {
    done: Object,
    value: Option<Object>,
}

impl Remover {
    /// Appends a block after which nothing more of the body runs, and gives the body's value.
    ///
    /// A branch that stands for an exit gets the exit's span, for diagnostics to point at.
    fn tail(self, builder: &mut Builder, block: Block) -> Option<Value> {
        let Some((exiting, span, rest)) = self.up_to_exit(builder, block.instructions) else {
            return block.result;
        };
        let rest = Block { instructions: rest, result: block.result };
        match exiting.op {
            Op::Return(value) => value,
            Op::Continue => None,
            Op::If { condition, then, otherwise }
                if rest.instructions.is_empty()
                    || !(then.falls_through() && otherwise.falls_through()) =>
            {
                let span = if rest.instructions.is_empty() { exiting.span } else { span };
                let [then, otherwise] = [then, otherwise].map(|arm| {
                    let arm = continued(arm, exiting.result, &rest, span);
                    self.arm(builder, |builder| self.tail(builder, arm))
                });
                let result = self.result.map(|ty| builder.computed(ty, None));
                builder.push(Instruction {
                    result,
                    op: Op::If { condition, then, otherwise },
                    span,
                });
                result
            }
            op => {
                let flag = self.flag(builder);
                self.flagged(builder, Instruction { op, ..exiting }, flag, false);
                if rest != Block::default() {
                    let rest = builder.block(|builder| {
                        let value = self.tail(builder, rest);
                        flag.keep(builder, value);
                    });
                    builder.span = span;
                    let condition = flag.goes_on(builder);
                    builder.run(Op::If { condition, then: rest, otherwise: Block::default() });
                }
                flag.value.map(|value| builder.read(value))
            }
        }
    }

    /// As [`Self::tail`], in a loop that every exit breaks.
    fn once(self, builder: &mut Builder, block: Block) -> Option<Value> {
        let flag = self.flag(builder);
        let body = builder.block(|builder| {
            let body = self.flagged_block(builder, block, flag, true, None);
            let ends = body.falls_through();
            let value = builder.append(body);
            if ends {
                flag.keep(builder, value);
                builder.run(Op::Break);
            }
        });
        builder.run(Op::Loop(body));
        flag.value.map(|value| builder.read(value))
    }

    /// Appends an instruction whose exits set the flag instead, and break if they are in a loop.
    fn flagged(
        self,
        builder: &mut Builder,
        mut instruction: Instruction,
        flag: Flag,
        in_loop: bool,
    ) {
        builder.span = instruction.span;
        if instruction.op.is_jump() {
            if let Op::Return(value) = instruction.op {
                flag.keep(builder, value);
            }
            let yes = builder.bool(true);
            builder.assign(flag.done, yes);
            if in_loop {
                builder.run(Op::Break);
            }
            return;
        }
        let is_loop = !matches!(instruction.op, Op::If { .. });
        let ty = instruction.result.map(|result| builder.ty(result));
        let span = self.exit.within(&instruction)[0];
        for inner in instruction.op.blocks_mut() {
            *inner = self.flagged_block(builder, mem::take(inner), flag, in_loop || is_loop, ty);
        }
        builder.push(instruction);
        if is_loop && in_loop {
            builder.span = span;
            let done = builder.read(flag.done);
            builder.when(done, |builder| builder.run(Op::Break));
        }
    }

    /// A block that has to yield a `ty` yields zero where it used to exit.
    fn flagged_block(
        self,
        builder: &mut Builder,
        block: Block,
        flag: Flag,
        in_loop: bool,
        ty: Option<Type>,
    ) -> Block {
        let outer = builder.open();
        let Block { mut instructions, mut result } = block;
        let zero = ty.map(|ty| builder.zero(ty));
        while let Some((exiting, span, rest)) = self.up_to_exit(builder, instructions) {
            self.flagged(builder, exiting, flag, in_loop);
            instructions = rest;
            if !in_loop && !instructions.is_empty() {
                let then =
                    self.flagged_block(builder, Block { instructions, result }, flag, false, ty);
                let otherwise = Block { instructions: Vec::new(), result: zero };
                builder.span = span;
                let condition = flag.goes_on(builder);
                result = ty.map(|ty| builder.computed(ty, None));
                builder.push(Instruction {
                    result,
                    op: Op::If { condition, then, otherwise },
                    span,
                });
                break;
            }
        }
        builder.close(outer, result.or(zero.filter(|_| !in_loop)))
    }

    /// Appends instructions until one can exit. Gives that one, its first exit, and the rest.
    fn up_to_exit(
        self,
        builder: &mut Builder,
        instructions: Vec<Instruction>,
    ) -> Option<(Instruction, Span, Vec<Instruction>)> {
        let mut instructions = instructions.into_iter();
        while let Some(instruction) = instructions.next() {
            match self.exit.within(&instruction).first() {
                Some(&span) => return Some((instruction, span, instructions.collect())),
                None => builder.push(instruction),
            }
        }
        None
    }

    /// Builds a block that yields the body's value. One that never ends has none, and gets zero.
    fn arm(
        self,
        builder: &mut Builder,
        build: impl FnOnce(&mut Builder) -> Option<Value>,
    ) -> Block {
        let outer = builder.open();
        let value = build(builder);
        let value = self.result.map(|ty| value.unwrap_or_else(|| builder.zero(ty)));
        builder.close(outer, value)
    }

    fn flag(self, builder: &mut Builder) -> Flag {
        let no = builder.bool(false);
        let done = builder.variable("done", no);
        let zero = self.result.map(|ty| builder.zero(ty));
        Flag { done, value: zero.map(|zero| builder.variable("result", zero)) }
    }
}

impl Flag {
    fn keep(self, builder: &mut Builder, value: Option<Value>) {
        if let (Some(variable), Some(value)) = (self.value, value) {
            builder.assign(variable, value);
        }
    }

    fn goes_on(self, builder: &mut Builder) -> Value {
        let done = builder.read(self.done);
        builder.unary(UnaryOp::Not, done)
    }
}

/// One arm of an `if` that defined `result`, followed by the `rest` if it goes on to that.
fn continued(mut arm: Block, result: Option<Value>, rest: &Block, span: Span) -> Block {
    if !arm.falls_through() {
        return Block { result: None, ..arm };
    }
    if rest.instructions.is_empty() {
        return if rest.result == result { arm } else { Block { result: rest.result, ..arm } };
    }
    arm.instructions.extend(arm.result.map(|value| Instruction {
        result,
        op: Op::Copy(value),
        span,
    }));
    arm.instructions.extend(rest.instructions.iter().cloned());
    Block { result: rest.result, ..arm }
}
