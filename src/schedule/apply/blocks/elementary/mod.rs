//! Writes out the commonest functions of `f32` in line.
//!
//! A CPU driver calls a library for these, which spills every vector register around the call, and
//! may go lane by lane. These forms keep within OpenCL's error bounds, with or without fused
//! multiply-adds.

mod arithmetic;
mod circular;
mod exponential;
mod logarithm;

use crate::ir::{Builder, Function, Op, Operand, Value};
use crate::types::{Scalar, Type};

/// A result, and the lanes in which it is right.
type Partial = (Value, Value);

pub fn inline_functions(function: &mut Function) {
    function.rewrite(|builder, instruction| {
        let (Some(result), call @ Op::Builtin(builtin, operands)) =
            (instruction.result, &instruction.op)
        else {
            return builder.push(instruction);
        };
        let value = match (builtin.name(), &operands[..]) {
            _ if builder.ty(result).scalar != Scalar::F32 => return builder.push(instruction),
            ("exp", &[Operand::Value(x)]) => exponential::exp(builder, x),
            ("tanh", &[Operand::Value(x)]) => exponential::tanh(builder, x),
            ("erf", &[Operand::Value(x)]) => exponential::erf(builder, x),
            ("sin", &[Operand::Value(x)]) => or_library(builder, call, |it| circular::sin(it, x)),
            ("cos", &[Operand::Value(x)]) => or_library(builder, call, |it| circular::cos(it, x)),
            ("log", &[Operand::Value(x)]) => or_library(builder, call, |it| logarithm::log(it, x)),
            ("pow" | "powr", &[Operand::Value(x), Operand::Value(y)]) => {
                or_library(builder, call, |it| logarithm::pow(it, x, y))
            }
            _ => return builder.push(instruction),
        };
        builder.define(result, Op::Copy(value));
    });
}

/// The lanes that `inline` gets wrong, being rare, go to the library.
fn or_library(
    builder: &mut Builder,
    call: &Op,
    inline: impl FnOnce(&mut Builder) -> Partial,
) -> Value {
    let (value, is_usual) = inline(builder);
    let ty = builder.ty(value);
    let are_all_usual =
        if ty.is_vector() { builder.builtin("all", Type::BOOL, &[is_usual]) } else { is_usual };
    builder.choose(
        are_all_usual,
        |_| value,
        |builder| {
            let called = builder.compute(ty, call.clone());
            builder.select(is_usual, value, called)
        },
    )
}
