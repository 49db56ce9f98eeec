//! How much floating-point arithmetic a stage does, for reporting a rate.

use crate::builtin::Effect;
use crate::ir::{Block, Function, Instruction, Op};
use crate::types::{Formula, Operator};

/// The operations in a block, where a call counts as one. `None` if that depends on the data.
pub fn count(function: &Function, block: &Block) -> Option<Formula> {
    let (mut plain, mut repeated) = (0, Formula::from(0));
    for instruction in &block.instructions {
        plain += own(function, instruction);
        for inner in instruction.op.blocks() {
            let each = count(function, inner)?;
            if each != 0.into() {
                repeated = repeated.apply(
                    Operator::Add,
                    times(function, &instruction.op)?.apply(Operator::Mul, each),
                );
            }
        }
    }
    Some(repeated.apply(Operator::Add, plain))
}

fn own(function: &Function, instruction: &Instruction) -> i64 {
    let value = match &instruction.op {
        Op::Binary(..) => instruction.result,
        Op::Builtin(builtin, _) if builtin.effect() == Effect::Pure => instruction.result,
        Op::Accumulate(step) => Some(step.values[0]),
        _ => None,
    };
    value
        .map(|value| function.ty(value))
        .filter(|ty| ty.scalar.is_float())
        .map_or(0, |ty| ty.lanes.into())
}

fn times(function: &Function, op: &Op) -> Option<Formula> {
    let Op::For(repeat) = op else { return None };
    let span =
        function.as_formula(repeat.end)?.apply(Operator::Sub, function.as_formula(repeat.start)?);
    Some(span.apply(Operator::Max, 0))
}
