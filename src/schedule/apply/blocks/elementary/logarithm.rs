//! `log`, and `pow`, which needs more of its bits.

use std::f64::consts::FRAC_1_SQRT_2;

use super::Partial;
use super::arithmetic::{like, multiply_add, polynomial, with};
use super::exponential::{LN_2, rebuild, reduce, within_range};
use crate::ir::{BinaryOp, Builder, Comparison, UnaryOp, Value};
use crate::types::Scalar;

/// The minimax polynomial for `(2 atanh(s) - 2s) / s³` in `s²`, on `|s| <= 3 - 2√2`.
const ATANH_TAIL: [f64; 3] = [0.29872215, 0.39977524, 0.66666776];

pub fn log(builder: &mut Builder, x: Value) -> Partial {
    let [high, low] = wide_log(builder, x);
    (builder.binary(BinaryOp::Add, high, low), is_positive_normal(builder, x))
}

/// Right where `y` is moderate, and `x` is positive and normal, or is zero under a positive `y`.
pub fn pow(builder: &mut Builder, x: Value, y: Value) -> Partial {
    let ([log_high, log_low], y_high) = (wide_log(builder, x), upper_half(builder, y));
    let y_low = builder.binary(BinaryOp::Sub, y, y_high);
    let high = builder.binary(BinaryOp::Mul, y_high, log_high);
    let low = builder.binary(BinaryOp::Mul, y, log_low);
    let low = multiply_add(builder, y_low, log_high, low);
    let (sum, zero) = (builder.binary(BinaryOp::Add, high, low), like(builder, x, 0.0));
    let limited = within_range(builder, sum);
    let is_within = builder.compare(Comparison::Eq, limited, sum);
    let (high, low) =
        (builder.select(is_within, high, limited), builder.select(is_within, low, zero));
    let reduced = reduce(builder, high, Some(low));
    let power = rebuild(builder, reduced);

    let (bits, no_bits) =
        (builder.reinterpret(x, Scalar::U32), builder.reinterpret(zero, Scalar::U32));
    let (is_zero, grows) =
        (builder.compare(Comparison::Eq, bits, no_bits), builder.compare(Comparison::Gt, y, zero));
    let (vanishes, is_normal) =
        (builder.binary(BinaryOp::And, is_zero, grows), is_positive_normal(builder, x));
    let (square, largest) =
        (builder.binary(BinaryOp::Mul, y, y), like(builder, x, f32::MAX.into()));
    let is_moderate = builder.compare(Comparison::Lt, square, largest);
    let is_usual = builder.binary(BinaryOp::Or, is_normal, vanishes);
    (builder.select(vanishes, zero, power), builder.binary(BinaryOp::And, is_usual, is_moderate))
}

fn is_positive_normal(builder: &mut Builder, x: Value) -> Value {
    let [least, greatest] =
        [f32::MIN_POSITIVE, f32::MAX].map(|limit| like(builder, x, limit.into()));
    let (above, below) =
        (builder.compare(Comparison::Ge, x, least), builder.compare(Comparison::Le, x, greatest));
    builder.binary(BinaryOp::And, above, below)
}

/// The logarithm of a positive normal number, as twelve leading bits and the rest.
///
/// With `x = 2ⁿ m` and `m` near 1, it is `n ln 2 + 2 atanh(s)`, where `s = (m - 1) / (m + 1)`.
fn wide_log(builder: &mut Builder, x: Value) -> [Value; 2] {
    let (bits, least) = (builder.reinterpret(x, Scalar::I32), like(builder, x, FRAC_1_SQRT_2));
    let least = builder.reinterpret(least, Scalar::I32);
    let above = builder.binary(BinaryOp::Sub, bits, least);
    let power = builder.exact_by(BinaryOp::Shr, above, 23);
    let exponent = builder.exact_by(BinaryOp::Shl, power, 23);
    let m = builder.binary(BinaryOp::Sub, bits, exponent);
    let (m, n) = (builder.reinterpret(m, Scalar::F32), builder.convert(power, Scalar::F32));

    let (top, bottom, one) = (
        with(builder, BinaryOp::Sub, m, 1.0),
        with(builder, BinaryOp::Add, m, 1.0),
        like(builder, x, 1.0),
    );
    let reciprocal = builder.binary(BinaryOp::Div, one, bottom);
    let s = builder.binary(BinaryOp::Mul, top, reciprocal);
    let (s_high, bottom_high) = (upper_half(builder, s), upper_half(builder, bottom));
    let m_high = with(builder, BinaryOp::Sub, bottom_high, 1.0);
    let (bottom_low, negated) =
        (builder.binary(BinaryOp::Sub, m, m_high), builder.unary(UnaryOp::Neg, s_high));
    let remainder = [bottom_high, bottom_low]
        .into_iter()
        .fold(top, |rest, part| multiply_add(builder, negated, part, rest));
    let s_low = builder.binary(BinaryOp::Mul, remainder, reciprocal);

    let s = builder.binary(BinaryOp::Add, s_high, s_low);
    let square = builder.binary(BinaryOp::Mul, s, s);
    let (cube, tail) =
        (builder.binary(BinaryOp::Mul, square, s), polynomial(builder, &ATANH_TAIL, square));
    let [doubled_high, doubled_low] =
        [s_high, s_low].map(|part| builder.binary(BinaryOp::Add, part, part));
    let [whole_high, whole_low] = LN_2.map(|part| with(builder, BinaryOp::Mul, n, part));
    let rest = multiply_add(builder, cube, tail, doubled_low);
    let rest = builder.binary(BinaryOp::Add, rest, whole_low);
    let sum = |builder: &mut Builder, first| {
        [doubled_high, rest]
            .into_iter()
            .fold(first, |sum, term| builder.binary(BinaryOp::Add, sum, term))
    };
    let rough = sum(builder, whole_high);
    let high = upper_half(builder, rough);
    let excess = builder.binary(BinaryOp::Sub, whole_high, high);
    [high, sum(builder, excess)]
}

/// The twelve leading bits of a number, so that the product of two such is exact.
fn upper_half(builder: &mut Builder, x: Value) -> Value {
    let bits = builder.reinterpret(x, Scalar::U32);
    let bits = builder.exact_by(BinaryOp::And, bits, 0xffff_f000_u32);
    builder.reinterpret(bits, Scalar::F32)
}
