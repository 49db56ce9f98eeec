//! `convert_*` in terms of `as`.
//!
//! LLVM's SPIR-V back end mistranslates the integer forms, and drivers the directed roundings.

use super::numeric::sign_bit;
use super::{by, call, test};
use crate::builtin::{Conversion, Rounding};
use crate::ir::BinaryOp::{Add, And, Max, Min, Or, Sub};
use crate::ir::Comparison::{Ge, Gt, Lt};
use crate::ir::{Builder, UnaryOp, Value};
use crate::types::Scalar;

pub fn convert(b: &mut Builder, mut x: Value, to: Scalar, how: Conversion) -> Value {
    let from = b.ty(x).scalar;
    if to.is_float() {
        return to_float(b, x, to, how.rounding);
    }
    if from.is_float() {
        let round = match how.rounding {
            Rounding::TowardsZero => return b.convert(x, to),
            Rounding::NearestEven => "rint",
            Rounding::Up => "ceil",
            Rounding::Down => "floor",
        };
        // Converting an `f16` must not need arithmetic in it.
        x = b.convert(x, from.max(Scalar::F32));
        x = call(b, round, &[x]);
    } else if how.saturate {
        let (least, greatest) = to.limits();
        if least > from.limits().0 {
            x = by(b, Max, x, least);
        }
        if greatest < from.limits().1 {
            x = by(b, Min, x, greatest);
        }
    }
    b.convert(x, to)
}

/// Rounds to nearest, then moves to the neighbour if that went the wrong way.
fn to_float(b: &mut Builder, x: Value, to: Scalar, rounding: Rounding) -> Value {
    let from = b.ty(x).scalar;
    let is_exact = from.size() < to.size() || from == to;
    if is_exact || rounding == Rounding::NearestEven {
        return b.convert(x, to);
    }
    if to == Scalar::F16 && from.is_integer() {
        // Rounding twice in one direction is the same as rounding once.
        let single = to_float(b, x, Scalar::F32, rounding);
        return to_float(b, single, to, rounding);
    }
    let nearest = b.convert(x, to);
    let back = b.convert(nearest, from);
    let (mut is_above, is_below) = (b.compare(Gt, back, x), b.compare(Lt, back, x));
    if from.is_integer() {
        // Converting back saturates, which hides a step just past the greatest integer.
        let is_past = test(b, nearest, Ge, (from.limits().1 + 1) as f64);
        is_above = b.binary(Or, is_above, is_past);
    }
    let is_negative = sign_bit(b, nearest);
    let is_positive = b.unary(UnaryOp::Not, is_negative);

    // Among floats of one sign, the next integer is the next float away from zero.
    let steps: &[_] = match rounding {
        Rounding::Up => &[(is_below, is_positive, Add), (is_below, is_negative, Sub)],
        Rounding::Down => &[(is_above, is_positive, Sub), (is_above, is_negative, Add)],
        _ => &[(is_above, is_positive, Sub), (is_below, is_negative, Sub)],
    };
    let ty = b.ty(nearest);
    let bits = b.bitcast(nearest, ty.with_scalar(to.unsigned()));
    let moved = steps.iter().fold(bits, |bits, &(is_wrong, has_sign, op)| {
        let applies = b.binary(And, is_wrong, has_sign);
        let step = b.convert(applies, to.unsigned());
        b.binary(op, bits, step)
    });
    b.bitcast(moved, ty)
}
