//! Writes out `exp` and `tanh` of `f32` in line.
//!
//! A CPU driver calls a library for these, which spills every vector register around the call.
//! These forms keep within OpenCL's bounds of 3 and 5 ulp, with or without fused multiply-adds.

use std::f64::consts::LOG2_E;

use crate::ir::{BinaryOp, Builder, Comparison, Function, Op, Operand, Value};
use crate::types::{Constant, Scalar};

/// Adding this leaves the nearest integer in the low bits of a float.
const ROUNDER: f64 = (3 << 22) as f64;
/// ln 2 in two parts, the first short enough for its multiples to be exact.
const LN_2: [f64; 2] = [0.693_115_234_375, 3.194_618_3e-5];
/// The minimax polynomial for `(exp(r) - 1 - r) / r²` on `|r| <= ln(2) / 2`, highest power first.
const TAIL: [f64; 5] = [0.001_381_446_7, 0.008_368_781, 0.041_668_393, 0.166_665_2, 0.499_999_94];

pub fn inline_functions(function: &mut Function) {
    function.rewrite(|builder, instruction| {
        let (Some(result), Op::Builtin(builtin, operands)) = (instruction.result, &instruction.op)
        else {
            return builder.push(instruction);
        };
        let is_f32 = builder.ty(result).scalar == Scalar::F32;
        let value = match (builtin.name(), &operands[..]) {
            ("exp", &[Operand::Value(x)]) if is_f32 => exp(builder, x),
            ("tanh", &[Operand::Value(x)]) if is_f32 => tanh(builder, x),
            _ => return builder.push(instruction),
        };
        builder.define(result, Op::Copy(value));
    });
}

fn exp(builder: &mut Builder, x: Value) -> Value {
    // Beyond these the result is zero or infinite in any case.
    let x = limit(builder, x, Comparison::Lt, -104.0);
    let x = limit(builder, x, Comparison::Gt, 89.0);
    let (power, fraction) = reduce(builder, x);
    let mantissa = with(builder, BinaryOp::Add, fraction, 1.0);
    // Two factors reach the denormals and infinity, which one cannot.
    let half = builder.exact_by(BinaryOp::Shr, power, 1);
    let rest = builder.binary(BinaryOp::Sub, power, half);
    [half, rest].into_iter().fold(mantissa, |product, power| {
        let factor = two_to_the(builder, power);
        builder.binary(BinaryOp::Mul, product, factor)
    })
}

/// `e / (e + 2)` with `e = exp(2|x|) - 1`, which loses nothing near zero.
fn tanh(builder: &mut Builder, x: Value) -> Value {
    let ty = builder.ty(x);
    let bits = builder.reinterpret(x, Scalar::U32);
    let sign = builder.exact_by(BinaryOp::And, bits, 1u32 << 31);
    let magnitude = builder.binary(BinaryOp::Xor, bits, sign);
    let magnitude = builder.bitcast(magnitude, ty);
    let magnitude = limit(builder, magnitude, Comparison::Gt, 10.0);
    let doubled = builder.binary(BinaryOp::Add, magnitude, magnitude);
    let (power, fraction) = reduce(builder, doubled);
    let scale = two_to_the(builder, power);
    let whole = with(builder, BinaryOp::Sub, scale, 1.0);
    let e = multiply_add(builder, scale, fraction, whole);
    let divisor = with(builder, BinaryOp::Add, e, 2.0);
    let quotient = builder.binary(BinaryOp::Div, e, divisor);
    let quotient = builder.reinterpret(quotient, Scalar::U32);
    let signed = builder.binary(BinaryOp::Or, quotient, sign);
    builder.bitcast(signed, ty)
}

/// `n` and `f` such that `exp(x)` is `2ⁿ (1 + f)`.
fn reduce(builder: &mut Builder, x: Value) -> (Value, Value) {
    let [log2_e, rounder] = [LOG2_E, ROUNDER].map(|value| like(builder, x, value));
    let shifted = multiply_add(builder, x, log2_e, rounder);
    let [shifted, rounder] =
        [shifted, rounder].map(|value| builder.reinterpret(value, Scalar::I32));
    let power = builder.binary(BinaryOp::Sub, shifted, rounder);
    let n = builder.convert(power, Scalar::F32);
    let r = LN_2.into_iter().fold(x, |r, part| {
        let part = like(builder, x, -part);
        multiply_add(builder, n, part, r)
    });
    let coefficients = TAIL.map(|value| like(builder, x, value)).into_iter();
    let tail = coefficients.reduce(|tail, next| multiply_add(builder, tail, r, next));
    let square = builder.binary(BinaryOp::Mul, r, r);
    (power, multiply_add(builder, tail.expect("there are coefficients"), square, r))
}

fn two_to_the(builder: &mut Builder, power: Value) -> Value {
    let power = builder.reinterpret(power, Scalar::U32);
    let biased = builder.exact_by(BinaryOp::Add, power, 127);
    let bits = builder.exact_by(BinaryOp::Shl, biased, 23);
    builder.reinterpret(bits, Scalar::F32)
}

/// `bound` where `x` is beyond it. A NaN passes through.
fn limit(builder: &mut Builder, x: Value, beyond: Comparison, bound: f64) -> Value {
    let bound = like(builder, x, bound);
    let is_beyond = builder.compare(beyond, x, bound);
    builder.select(is_beyond, bound, x)
}

fn multiply_add(builder: &mut Builder, a: Value, b: Value, c: Value) -> Value {
    let product = builder.binary(BinaryOp::Mul, a, b);
    builder.binary(BinaryOp::Add, product, c)
}

fn with(builder: &mut Builder, operator: BinaryOp, x: Value, constant: f64) -> Value {
    let constant = like(builder, x, constant);
    builder.binary(operator, x, constant)
}

/// A constant of the same type as `model`.
fn like(builder: &mut Builder, model: Value, value: f64) -> Value {
    let constant = Constant::float(builder.ty(model), value);
    builder.constant(constant)
}
