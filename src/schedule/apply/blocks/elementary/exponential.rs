//! `exp`, and the functions that follow from it.

use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E};

use super::arithmetic::{flip, like, limit, multiply_add, nearest, polynomial, split_sign, with};
use crate::ir::{BinaryOp, Builder, Comparison, Value};
use crate::types::Scalar;

/// ln 2 in two parts, the first short enough for its multiples to be exact.
pub const LN_2: [f64; 2] = [0.693_115_234_375, 3.194_618_3e-5];
/// The minimax polynomial for `(exp(r) - 1 - r) / r²` on `|r| <= ln(2) / 2`.
const EXP_TAIL: [f64; 5] =
    [0.001_381_446_7, 0.008_368_781, 0.041_668_393, 0.166_665_2, 0.499_999_94];
/// The same for `atanh(erf(x)) / x` in `x²`, on `|x| <= 4`, weighted by its effect on `erf`.
const ERF_SLOPE: [f64; 7] = [
    1.418_519_8e-7,
    -5.668_471e-6,
    8.763_73e-5,
    -0.000_619_784_6,
    -0.000_191_830_9,
    0.102_769_054,
    FRAC_2_SQRT_PI,
];

pub fn exp(builder: &mut Builder, x: Value) -> Value {
    let x = within_range(builder, x);
    let reduced = reduce(builder, x, None);
    rebuild(builder, reduced)
}

/// `e / (e + 2)` with `e = exp(2|x|) - 1`, which loses nothing near zero.
pub fn tanh(builder: &mut Builder, x: Value) -> Value {
    let (magnitude, sign) = split_sign(builder, x);
    let magnitude = limit(builder, magnitude, Comparison::Gt, 10.0);
    let doubled = builder.binary(BinaryOp::Add, magnitude, magnitude);
    let (power, fraction) = reduce(builder, doubled, None);
    let scale = two_to_the(builder, power);
    let whole = with(builder, BinaryOp::Sub, scale, 1.0);
    let e = multiply_add(builder, scale, fraction, whole);
    let divisor = with(builder, BinaryOp::Add, e, 2.0);
    let quotient = builder.binary(BinaryOp::Div, e, divisor);
    flip(builder, quotient, sign)
}

pub fn erf(builder: &mut Builder, x: Value) -> Value {
    let x = limit(builder, x, Comparison::Lt, -4.0);
    let x = limit(builder, x, Comparison::Gt, 4.0);
    let square = builder.binary(BinaryOp::Mul, x, x);
    let slope = polynomial(builder, &ERF_SLOPE, square);
    let stretched = builder.binary(BinaryOp::Mul, x, slope);
    tanh(builder, stretched)
}

/// Beyond these limits `exp` is zero or infinite in any case.
pub fn within_range(builder: &mut Builder, x: Value) -> Value {
    let x = limit(builder, x, Comparison::Lt, -104.0);
    limit(builder, x, Comparison::Gt, 89.0)
}

/// `n` and `f` such that `exp(x + extra)` is `2ⁿ (1 + f)`, where `extra` is small beside `x`.
pub fn reduce(builder: &mut Builder, x: Value, extra: Option<Value>) -> (Value, Value) {
    let plus_extra =
        |builder: &mut Builder, x| extra.map_or(x, |extra| builder.binary(BinaryOp::Add, x, extra));
    let [high, low] = LN_2.map(|part| like(builder, x, -part));
    let whole = plus_extra(builder, x);
    let power = nearest(builder, whole, LOG2_E);
    let n = builder.convert(power, Scalar::F32);
    let r = multiply_add(builder, n, high, x);
    let r = plus_extra(builder, r);
    let r = multiply_add(builder, n, low, r);
    let (tail, square) = (polynomial(builder, &EXP_TAIL, r), builder.binary(BinaryOp::Mul, r, r));
    (power, multiply_add(builder, tail, square, r))
}

/// The inverse of [`reduce`].
pub fn rebuild(builder: &mut Builder, (power, fraction): (Value, Value)) -> Value {
    let mantissa = with(builder, BinaryOp::Add, fraction, 1.0);
    // Two factors reach the denormals and infinity, which one cannot.
    let half = builder.exact_by(BinaryOp::Shr, power, 1);
    let rest = builder.binary(BinaryOp::Sub, power, half);
    [half, rest].into_iter().fold(mantissa, |product, power| {
        let factor = two_to_the(builder, power);
        builder.binary(BinaryOp::Mul, product, factor)
    })
}

fn two_to_the(builder: &mut Builder, power: Value) -> Value {
    let power = builder.reinterpret(power, Scalar::U32);
    let biased = builder.exact_by(BinaryOp::Add, power, 127);
    let bits = builder.exact_by(BinaryOp::Shl, biased, 23);
    builder.reinterpret(bits, Scalar::F32)
}
