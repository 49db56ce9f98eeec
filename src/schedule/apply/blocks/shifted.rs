//! Covers a range with whole steps alone, by shifting those at its ends inwards. Some iterations then
//! run twice, or are masked off.

use super::strip::Step;
use crate::ir::{BinaryOp, Block, Builder, Comparison, For, Object, Op, Renaming, Value};
use crate::schedule::branches::mask_step;
use crate::schedule::jam::{jam, spaced};
use crate::schedule::vectorise::{Width, vectorise};

/// Appends the steps if even one fits, and gives where they stop.
pub fn shifted_steps_that_fit(
    builder: &mut Builder,
    original: Value,
    [start, end]: [Value; 2],
    body: &Block,
    step: Step,
) -> Value {
    let [zero, size] = [0, step.size() as i32].map(|it| builder.i32(it));
    let last = builder.binary(BinaryOp::Sub, end, size);
    let tests = [(zero, start), (start, last)].map(|(a, b)| builder.compare(Comparison::Le, a, b));
    let fits = builder.binary(BinaryOp::And, tests[0], tests[1]);
    builder.when(fits, |builder| shifted_steps(builder, original, [start, end], body, step));
    builder.select(fits, end, start)
}

/// A step is either one vector or several scalar iterations. The range must hold one, and not start
/// below zero.
pub fn shifted_steps(
    builder: &mut Builder,
    original: Value,
    [start, end]: [Value; 2],
    body: &Block,
    step @ Step { lanes, copies, .. }: Step,
) {
    let size = builder.i32(step.size() as i32);
    let last = builder.binary(BinaryOp::Sub, end, size);
    let data = builder[original].clone();
    let index = builder.add_value(data);
    let mut body = Renaming::replacing(original, index).duplicate(builder, body);
    if lanes > 1 {
        body = vectorise(builder, body, index, Width { lanes, aligned: false }, &[]);
    }
    // Vectors start at multiples of their length, so that no store straddles two cache lines.
    let mask = builder.i32(-i32::from(lanes));
    let first = builder.binary(BinaryOp::And, start, mask);
    // The count runs a step behind, so that it cannot overflow.
    let first = builder.exact(BinaryOp::Sub, first, size);
    builder.repeat("behind", (first, last), step.size() as i32, |builder, behind| {
        let place = builder.exact(BinaryOp::Add, behind, size);
        let place = builder.binary(BinaryOp::Max, place, start);
        builder.define(index, Op::Binary(BinaryOp::Min, place, last));
        let copies = spaced(builder, index, copies, 1);
        jam(builder, body, index, copies);
    });
}

/// Appends one vector of a reduction that ends where the range does. Its lanes before `start` add
/// nothing. `shares` pairs each accumulator with a vector of them.
pub fn masked_step(builder: &mut Builder, repeat: For, lanes: u8, shares: &[(Object, Object)]) {
    let For { index, start, end, body, .. } = repeat;
    let has_any = builder.compare(Comparison::Lt, start, end);
    builder.when(has_any, |builder| {
        let size = builder.i32(lanes.into());
        builder.define(index, Op::Exact(BinaryOp::Sub, end, size));
        let body = builder.rewrite(body, &mut |builder, mut instruction| {
            if let Op::Accumulate(step) = &mut instruction.op
                && shares.iter().any(|&(whole, _)| whole == step.variables[0])
            {
                let is_new = builder.compare(Comparison::Ge, index, start);
                mask_step(builder, step, is_new);
            }
            builder.push(instruction);
        });
        let body = vectorise(builder, body, index, Width { lanes, aligned: false }, shares);
        builder.append(body);
    });
}
