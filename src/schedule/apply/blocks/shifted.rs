//! Covers a range with whole steps alone, by shifting those at its ends inwards. Some iterations then
//! run twice.

use super::strip::Step;
use crate::ir::{BinaryOp, Block, Builder, Comparison, Op, Renaming, Value};
use crate::schedule::jam::{jam, spaced};
use crate::schedule::vectorise::{Width, vectorise};

/// Appends the steps, and gives where they stop, which is the start if not even one fits. A step is
/// either one vector or several scalar iterations.
pub fn shifted_steps(
    builder: &mut Builder,
    original: Value,
    [start, end]: [Value; 2],
    body: &Block,
    step @ Step { lanes, copies, .. }: Step,
) -> Value {
    let [zero, size] = [0, step.size() as i32].map(|it| builder.i32(it));
    let last = builder.binary(BinaryOp::Sub, end, size);
    let tests = [(zero, start), (start, last)].map(|(a, b)| builder.compare(Comparison::Le, a, b));
    let fits = builder.binary(BinaryOp::And, tests[0], tests[1]);
    let data = builder[original].clone();
    let index = builder.add_value(data);
    let mut body = Renaming::replacing(original, index).duplicate(builder, body);
    if lanes > 1 {
        body = vectorise(builder, body, index, Width { lanes, aligned: false }, &[]);
    }
    builder.when(fits, |builder| {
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
    });
    builder.select(fits, end, start)
}
