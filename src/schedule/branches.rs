//! Gives each branch that has a value a variable instead.

use crate::ir::{Access, Block, Builder, Instruction, Op};

/// Leaves only branches without results. Jamming and vectorising turn one value into several,
/// which variables can carry out of a branch and a result cannot.
pub fn without_results(builder: &mut Builder, block: Block) -> Block {
    builder.rewrite(block, &mut |builder, instruction| {
        let Instruction { result: Some(result), op: mut op @ Op::If { .. }, span } = instruction
        else {
            return builder.push(instruction);
        };
        let name = builder[result].name.clone().unwrap_or_else(|| "chosen".into());
        let zero = builder.zero(builder.ty(result));
        let variable = builder.variable(name, zero);
        for arm in op.blocks_mut() {
            let assignment =
                arm.result.take().map(|value| Op::Store(Access::variable(variable), value));
            arm.instructions.extend(assignment.map(|op| Instruction { result: None, op, span }));
        }
        builder.run(op);
        builder.define(result, Op::Load(Access::variable(variable)));
    })
}
