//! Spells out the bounds checks of image accesses, which have no indices to carry them.

use crate::ir::{BinaryOp, Block, Builder, Comparison, Function, Instruction, Object, Op, Value};
use crate::signature::Fault;

/// Puts each write and unsampled read of an image under a check of its coordinates, and a branch
/// that skips it. Both can then be proved away like any others.
pub fn check_images(function: &mut Function) {
    function.rewrite(|builder, instruction| {
        let Some((image, coordinate)) = instruction.op.texel() else {
            return builder.push(instruction);
        };
        let condition = check(builder, image, coordinate);
        let (result, span) = (instruction.result, instruction.span);
        let (then, zero) = builder.as_arm(instruction);
        let otherwise = Block { instructions: Vec::new(), result: zero };
        builder.push(Instruction { result, op: Op::If { condition, then, otherwise }, span });
    });
}

/// Gives whether the coordinate, whose lanes are the axes innermost first, is in the image.
fn check(builder: &mut Builder, image: Object, coordinate: Value) -> Value {
    let data = builder[image].clone();
    let zero = builder.i32(0);
    let axes = data.extents.iter().enumerate().map(|(axis, &extent)| {
        let index = builder.lane(coordinate, (data.extents.len() - 1 - axis) as u8);
        let from_start = builder.compare(Comparison::Ge, index, zero);
        let before_end = builder.compare(Comparison::Lt, index, extent);
        let condition = builder.binary(BinaryOp::And, from_start, before_end);
        let fault = Fault::Index { of: data.name.clone(), axis };
        builder.run(Op::Check { condition, fault, details: Some([index, extent]) });
        condition
    });
    let axes: Vec<_> = axes.collect();
    let all = axes.into_iter().reduce(|a, b| builder.binary(BinaryOp::And, a, b));
    all.expect("an image has an axis")
}
