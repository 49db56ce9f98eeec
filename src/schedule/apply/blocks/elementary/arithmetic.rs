//! Shorthand for arithmetic on floats with any number of lanes.

use crate::ir::{BinaryOp, Builder, Comparison, Value};
use crate::types::{Constant, Scalar};

/// Adding this leaves the nearest integer in the low bits of a float.
const ROUNDER: f64 = (3 << 22) as f64;

/// The `i32` nearest to a product below 2²².
pub fn nearest(builder: &mut Builder, x: Value, factor: f64) -> Value {
    let [factor, rounder] = [factor, ROUNDER].map(|value| like(builder, x, value));
    let shifted = multiply_add(builder, x, factor, rounder);
    let [shifted, rounder] = [shifted, rounder].map(|it| builder.reinterpret(it, Scalar::I32));
    builder.binary(BinaryOp::Sub, shifted, rounder)
}

/// A number without its sign, and the sign's bit.
pub fn split_sign(builder: &mut Builder, x: Value) -> (Value, Value) {
    let bits = builder.reinterpret(x, Scalar::U32);
    let sign = builder.exact_by(BinaryOp::And, bits, 1u32 << 31);
    (flip(builder, x, sign), sign)
}

/// Negates the lanes in which `sign` has the sign's bit.
pub fn flip(builder: &mut Builder, x: Value, sign: Value) -> Value {
    let bits = builder.reinterpret(x, Scalar::U32);
    let bits = builder.binary(BinaryOp::Xor, bits, sign);
    builder.reinterpret(bits, Scalar::F32)
}

/// The highest power comes first.
pub fn polynomial(builder: &mut Builder, coefficients: &[f64], x: Value) -> Value {
    let highest = like(builder, x, coefficients[0]);
    coefficients[1..].iter().fold(highest, |sum, &next| {
        let next = like(builder, x, next);
        multiply_add(builder, sum, x, next)
    })
}

/// `bound` where `x` is beyond it. A NaN passes through.
pub fn limit(builder: &mut Builder, x: Value, beyond: Comparison, bound: f64) -> Value {
    let bound = like(builder, x, bound);
    let is_beyond = builder.compare(beyond, x, bound);
    builder.select(is_beyond, bound, x)
}

pub fn multiply_add(builder: &mut Builder, a: Value, b: Value, c: Value) -> Value {
    let product = builder.binary(BinaryOp::Mul, a, b);
    builder.binary(BinaryOp::Add, product, c)
}

pub fn with(builder: &mut Builder, operator: BinaryOp, x: Value, constant: f64) -> Value {
    let constant = like(builder, x, constant);
    builder.binary(operator, x, constant)
}

/// A constant of the same type as `model`.
pub fn like(builder: &mut Builder, model: Value, value: f64) -> Value {
    let constant = Constant::float(builder.ty(model), value);
    builder.constant(constant)
}
