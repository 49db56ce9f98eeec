//! Other forms of a branch: with a variable for its value, and with selections for its effects.

use crate::ir::{Access, Accumulation, Block, Builder, Instruction, Object, Op, Value};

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

/// Code that changes nothing outside it unless a condition `holds`, and has no branch for that. What it
/// would then store to the `unseen` objects is never read, so those stores stay as they are.
pub fn predicated(builder: &mut Builder, body: Block, holds: Value, unseen: &[Object]) -> Block {
    let mut outer = body.free_objects();
    outer.retain(|object| !unseen.contains(object));
    builder.rewrite(body, &mut |builder, mut instruction| {
        match &mut instruction.op {
            Op::Store(place, value) if outer.contains(&place.object) => {
                let before = builder.compute(builder.ty(*value), Op::Load(place.clone()));
                *value = builder.select(holds, *value, before);
            }
            Op::Accumulate(step) if outer.contains(&step.variables[0]) => {
                mask_step(builder, step, holds);
            }
            _ => {}
        }
        builder.push(instruction);
    })
}

/// Has a step of a reduction add nothing unless a condition `holds`.
pub fn mask_step(builder: &mut Builder, step: &mut Accumulation, holds: Value) {
    for (value, identity) in step.values.iter_mut().zip(step.combiner.identity()) {
        let nothing = identity.constant(builder.ty(*value));
        let nothing = builder.constant(nothing);
        *value = builder.select(holds, *value, nothing);
    }
}
