//! `sin` and `cos` of moderate angles.

use std::f64::consts::{FRAC_1_PI, FRAC_PI_2};

use super::Partial;
use super::arithmetic::{flip, like, multiply_add, nearest, polynomial, split_sign, with};
use crate::ir::{BinaryOp, Builder, Comparison, Value};
use crate::types::Scalar;

const LARGEST_ANGLE: f64 = 8000.0;
/// π / 2 in parts, all but the last short enough for their multiples up to that angle to be exact.
const QUARTER_TURN: [f64; 4] =
    [1.570_312_5, 4.837_512_969_970_703e-4, 7.549_533_620_476_723e-8, 2.563_344_068_257_09e-12];
/// The minimax polynomial for `(sin(r) - r) / r³` in `r²`, on a little over `|r| <= π / 2`.
const SIN_TAIL: [f64; 4] = [2.601_945_2e-6, -0.000_198_079_42, 0.008_333_045, -0.166_666_58];

pub fn sin(builder: &mut Builder, x: Value) -> Partial {
    let (angle, sign) = split_sign(builder, x);
    let half_turns = nearest(builder, angle, FRAC_1_PI);
    let value = sine(builder, angle, half_turns, 0);
    (flip(builder, value, sign), is_moderate(builder, angle))
}

pub fn cos(builder: &mut Builder, x: Value) -> Partial {
    let (angle, _) = split_sign(builder, x);
    let ahead = with(builder, BinaryOp::Add, angle, FRAC_PI_2);
    let half_turns = nearest(builder, ahead, FRAC_1_PI);
    (sine(builder, angle, half_turns, 1), is_moderate(builder, angle))
}

/// The sine of `angle` plus `lead` quarter turns, given the `half_turns` nearest to that sum.
fn sine(builder: &mut Builder, angle: Value, half_turns: Value, lead: i32) -> Value {
    let lead = builder.integer(builder.ty(half_turns), lead);
    let quarters = builder.binary(BinaryOp::Add, half_turns, half_turns);
    let quarters = builder.binary(BinaryOp::Sub, quarters, lead);
    let quarters = builder.convert(quarters, Scalar::F32);
    let r = QUARTER_TURN.into_iter().fold(angle, |rest, part| {
        let part = like(builder, angle, -part);
        multiply_add(builder, quarters, part, rest)
    });
    let square = builder.binary(BinaryOp::Mul, r, r);
    let (cube, tail) =
        (builder.binary(BinaryOp::Mul, square, r), polynomial(builder, &SIN_TAIL, square));
    let value = multiply_add(builder, cube, tail, r);
    let parity = builder.reinterpret(half_turns, Scalar::U32);
    let sign = builder.exact_by(BinaryOp::Shl, parity, 31);
    flip(builder, value, sign)
}

fn is_moderate(builder: &mut Builder, angle: Value) -> Value {
    let largest = like(builder, angle, LARGEST_ANGLE);
    builder.compare(Comparison::Le, angle, largest)
}
