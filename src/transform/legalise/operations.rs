//! The operations whose meaning in Quern is not what C's or LLVM's have.

use super::{compute, replace};
use crate::ir::BinaryOp::{self, And, Max, Min, Or, Rem, Xor};
use crate::ir::Comparison::{self, Eq, Ge, Gt, Le, Lt, Ne};
use crate::ir::{Builder, Function, Op, UnaryOp, Value};
use crate::transform::expand::{real, test};
use crate::types::{Constant, FloatMode, Scalar};

pub fn lower(function: &mut Function, float: FloatMode) {
    replace(function, |b, op, result| {
        let ty = b.ty(result);
        match *op {
            Op::Binary(op @ (Min | Max), x, y) if ty.scalar.is_float() => {
                let either = extreme(b, op, x, y);
                Some(if float == FloatMode::Strict {
                    order_zeros(b, op, [x, y], either)
                } else {
                    either
                })
            }
            Op::Binary(Rem, x, y) if ty.scalar.is_float() => Some(compute(b, "fmod", &[x, y])),
            Op::Compare(comparison, x, y) if b.ty(x).scalar == Scalar::Bool => {
                Some(compare_truths(b, comparison, x, y))
            }
            Op::Convert(x) => match (b.ty(x).scalar, ty.scalar) {
                (from, to) if from == to => Some(x),
                (Scalar::Bool, to) => Some(number(b, x, to)),
                (_, Scalar::Bool) => Some(truth(b, x)),
                (from, to) if from.is_float() && to.is_integer() => Some(saturate(b, x, to)),
                _ => None,
            },
            _ => None,
        }
    });
}

/// 1 where `mask` holds, and otherwise 0.
pub fn number(b: &mut Builder, mask: Value, to: Scalar) -> Value {
    let ty = b.ty(mask).with_scalar(to);
    let (one, zero) = (b.constant(Constant::splat(ty, Scalar::Bool.convert(1, to))), b.zero(ty));
    b.select(mask, one, zero)
}

/// Whether each lane is not zero.
pub fn truth(b: &mut Builder, x: Value) -> Value {
    let zero = b.zero(b.ty(x));
    b.compare(Ne, x, zero)
}

/// Against a number, comparing and selecting skips a NaN too, and is one instruction.
fn extreme(b: &mut Builder, op: BinaryOp, x: Value, y: Value) -> Value {
    let scalar = b.ty(x).scalar;
    let is_number = |value| {
        let is_nan = |&bits: &u64| scalar.decode_float(bits).is_nan();
        b.as_constant(value).is_some_and(|constant| !constant.lanes().iter().any(is_nan))
    };
    let (x, limit) = match (is_number(x), is_number(y)) {
        (_, true) => (x, y),
        (true, false) => (y, x),
        (false, false) => return compute(b, if op == Min { "fmin" } else { "fmax" }, &[x, y]),
    };
    let is_better = b.compare(if op == Min { Lt } else { Gt }, x, limit);
    b.select(is_better, x, limit)
}

/// Puts -0 below +0, where OpenCL may give `either`. Equal floats differ in no other bit.
pub fn order_zeros(b: &mut Builder, op: BinaryOp, [x, y]: [Value; 2], either: Value) -> Value {
    let (scalar, are_equal) = (b.ty(x).scalar, b.compare(Eq, x, y));
    let [x, y] = [x, y].map(|value| b.reinterpret(value, scalar.unsigned()));
    let merged = b.binary(if op == Min { Or } else { And }, x, y);
    let merged = b.reinterpret(merged, scalar);
    b.select(are_equal, merged, either)
}

fn compare_truths(b: &mut Builder, comparison: Comparison, x: Value, y: Value) -> Value {
    let (op, negated, other) = match comparison {
        Ne => return b.binary(Xor, x, y),
        Eq => (Xor, x, y),
        Lt => (And, x, y),
        Le => (Or, x, y),
        Gt => (And, y, x),
        Ge => (Or, y, x),
    };
    let negated = b.unary(UnaryOp::Not, negated);
    b.binary(op, negated, other)
}

/// Clamps before converting, since the drivers' own `convert_*_sat` is slow and can be wrong.
fn saturate(b: &mut Builder, x: Value, to: Scalar) -> Value {
    let from = b.ty(x).scalar;
    let (least, greatest) = to.limits();
    // The power of two past the greatest integer is a float, though that integer may not be.
    let past = (greatest + 1) as f64;
    let last = from.decode_float(from.encode_float(past) - 1).floor();

    let mut inside = x;
    if to.is_signed() {
        let (is_number, zero) = (b.compare(Eq, x, x), real(b, x, 0.0));
        inside = b.select(is_number, x, zero);
    }
    for (op, limit) in [(Max, least as f64), (Min, last)] {
        let limit = real(b, x, limit);
        inside = extreme(b, op, inside, limit);
    }
    // Processors convert only to their wider types.
    let wide = b.convert(inside, if to.size() < 4 { Scalar::I32 } else { to });
    let converted = b.convert(wide, to);
    if last as i128 == greatest {
        return converted;
    }
    let (is_past, greatest) = (test(b, x, Ge, past), b.integer(b.ty(converted), greatest));
    b.select(is_past, greatest, converted)
}
