//! Writes out `exp`, `tanh`, `log` and `pow` of `f32` in line.
//!
//! A CPU driver calls a library for these, which spills every vector register around the call, and
//! for `pow` may go lane by lane. These forms keep within OpenCL's bounds of 3, 5, 3 and 16 ulp,
//! with or without fused multiply-adds.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use crate::ir::{BinaryOp, Builder, Comparison, Function, Op, Operand, UnaryOp, Value};
use crate::types::{Constant, Scalar, Type};

/// Adding this leaves the nearest integer in the low bits of a float.
const ROUNDER: f64 = (3 << 22) as f64;
/// ln 2 in two parts, the first short enough for its multiples to be exact.
const LN_2: [f64; 2] = [0.693_115_234_375, 3.194_618_3e-5];
/// The minimax polynomial for `(exp(r) - 1 - r) / r²` on `|r| <= ln(2) / 2`, highest power first.
const EXP_TAIL: [f64; 5] =
    [0.001_381_446_7, 0.008_368_781, 0.041_668_393, 0.166_665_2, 0.499_999_94];

/// The same for `(2 atanh(s) - 2s) / s³` in `s²`, on `|s| <= 3 - 2√2`.
const ATANH_TAIL: [f64; 3] = [0.29872215, 0.39977524, 0.66666776];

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
            ("log", &[Operand::Value(x)]) if is_f32 => {
                let (value, is_usual) = (log(builder, x), is_positive_normal(builder, x));
                or_library(builder, is_usual, value, &instruction.op)
            }
            ("pow" | "powr", &[Operand::Value(x), Operand::Value(y)]) if is_f32 => {
                let (value, is_usual) = pow(builder, x, y);
                or_library(builder, is_usual, value, &instruction.op)
            }
            _ => return builder.push(instruction),
        };
        builder.define(result, Op::Copy(value));
    });
}

/// `value` in the lanes where `is_usual` holds. Any others, being rare, go to the library.
fn or_library(builder: &mut Builder, is_usual: Value, value: Value, call: &Op) -> Value {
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

fn exp(builder: &mut Builder, x: Value) -> Value {
    let x = within_range(builder, x);
    let reduced = reduce(builder, x, None);
    rebuild(builder, reduced)
}

/// Beyond these limits `exp` is zero or infinite in any case.
fn within_range(builder: &mut Builder, x: Value) -> Value {
    let x = limit(builder, x, Comparison::Lt, -104.0);
    limit(builder, x, Comparison::Gt, 89.0)
}

/// The inverse of [`reduce`].
fn rebuild(builder: &mut Builder, (power, fraction): (Value, Value)) -> Value {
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
    let (power, fraction) = reduce(builder, doubled, None);
    let scale = two_to_the(builder, power);
    let whole = with(builder, BinaryOp::Sub, scale, 1.0);
    let e = multiply_add(builder, scale, fraction, whole);
    let divisor = with(builder, BinaryOp::Add, e, 2.0);
    let quotient = builder.binary(BinaryOp::Div, e, divisor);
    let quotient = builder.reinterpret(quotient, Scalar::U32);
    let signed = builder.binary(BinaryOp::Or, quotient, sign);
    builder.bitcast(signed, ty)
}

fn log(builder: &mut Builder, x: Value) -> Value {
    let [high, low] = wide_log(builder, x);
    builder.binary(BinaryOp::Add, high, low)
}

/// The power, and the lanes in which it is right: `y` is moderate, and `x` is positive and normal,
/// or is zero under a positive `y`.
fn pow(builder: &mut Builder, x: Value, y: Value) -> (Value, Value) {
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

/// `n` and `f` such that `exp(x + extra)` is `2ⁿ (1 + f)`, where `extra` is small beside `x`.
fn reduce(builder: &mut Builder, x: Value, extra: Option<Value>) -> (Value, Value) {
    let plus_extra =
        |builder: &mut Builder, x| extra.map_or(x, |extra| builder.binary(BinaryOp::Add, x, extra));
    let [log2_e, rounder, high, low] =
        [LOG2_E, ROUNDER, -LN_2[0], -LN_2[1]].map(|value| like(builder, x, value));
    let whole = plus_extra(builder, x);
    let shifted = multiply_add(builder, whole, log2_e, rounder);
    let [shifted, rounder] =
        [shifted, rounder].map(|value| builder.reinterpret(value, Scalar::I32));
    let power = builder.binary(BinaryOp::Sub, shifted, rounder);
    let n = builder.convert(power, Scalar::F32);
    let r = multiply_add(builder, n, high, x);
    let r = plus_extra(builder, r);
    let r = multiply_add(builder, n, low, r);
    let (tail, square) = (polynomial(builder, &EXP_TAIL, r), builder.binary(BinaryOp::Mul, r, r));
    (power, multiply_add(builder, tail, square, r))
}

fn polynomial(builder: &mut Builder, coefficients: &[f64], x: Value) -> Value {
    let highest = like(builder, x, coefficients[0]);
    coefficients[1..].iter().fold(highest, |sum, &next| {
        let next = like(builder, x, next);
        multiply_add(builder, sum, x, next)
    })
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
