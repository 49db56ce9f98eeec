//! The common, integer and relational built-ins that have short formulas.

use std::f64::consts::PI;

use super::{across, by, call, real, test};
use crate::ir::BinaryOp::{self, Add, And, Div, Max, Min, Mul, Or, Shl, Shr, Sub, Xor};
use crate::ir::Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
use crate::ir::{Builder, UnaryOp, Value};
use crate::types::{Constant, Formula, Operator, Scalar, Type};

/// The value of a call that gives a `ty`, or `None` if it should stay a call.
pub fn expand(b: &mut Builder, name: &str, arguments: &[Value], ty: Type) -> Option<Value> {
    Some(match (name, arguments) {
        ("abs", &[x]) if ty.scalar.is_float() => call(b, "fabs", &[x]),
        ("abs", &[x]) if ty.scalar.is_unsigned() => x,
        ("abs", &[x]) => {
            let negated = b.unary(UnaryOp::Neg, x);
            b.binary(Max, x, negated)
        }
        ("abs_diff", &[x, y]) => {
            let [high, low] = [Max, Min].map(|op| b.binary(op, x, y));
            let [high, low] = [high, low].map(|end| b.convert(end, ty.scalar));
            b.binary(Sub, high, low)
        }
        ("min" | "fmin", &[x, y]) => b.binary(Min, x, y),
        ("max" | "fmax", &[x, y]) => b.binary(Max, x, y),
        ("clamp", &[x, low, high]) => chain(b, x, [(Max, low), (Min, high)]),
        ("mul24", &[x, y]) => b.binary(Mul, x, y),
        ("mad" | "mad24", &[x, y, z]) => chain(b, x, [(Mul, y), (Add, z)]),
        ("mad_sat", &[x, y, z]) if ty.scalar.size() >= 4 => mad_sat(b, x, y, z),
        ("mix", &[x, y, share]) => chain(b, y, [(Sub, x), (Mul, share), (Add, x)]),
        ("smoothstep", &[low, high, x]) => smoothstep(b, low, high, x),
        ("step", &[edge, x]) => {
            let (is_below, zero, one) = (b.compare(Lt, x, edge), real(b, x, 0.0), real(b, x, 1.0));
            b.select(is_below, zero, one)
        }
        ("sign", &[x]) => sign(b, x),
        ("fract", &[x]) => fract(b, x),
        ("degrees" | "radians", &[x]) => {
            let factor = real(b, x, if name == "degrees" { 180.0 / PI } else { PI / 180.0 });
            b.binary(Mul, x, factor)
        }
        ("nan", _) => b.constant(Constant::float(ty, f64::NAN)),
        ("ceil_div", &[x, y]) => ceil_div(b, x, y),
        ("ceil_log2", &[x]) => ceil_log2(b, x),
        ("upsample", &[high, low]) => {
            let [high, low] = [high, low].map(|half| b.convert(half, ty.scalar));
            let high = by(b, Shl, high, ty.scalar.bits() / 2);
            b.binary(Or, high, low)
        }
        ("bitselect", &[x, y, mask]) => {
            let bits = if ty.scalar.is_float() { ty.with_scalar(ty.scalar.unsigned()) } else { ty };
            let [x, y, mask] = [x, y, mask].map(|value| b.bitcast(value, bits));
            let chosen = chain(b, x, [(Xor, y), (And, mask), (Xor, x)]);
            b.bitcast(chosen, ty)
        }
        ("select", &[if_false, if_true, mask]) => b.select(mask, if_true, if_false),
        ("any", &[mask]) => across(b, Or, mask),
        ("all", &[mask]) => across(b, And, mask),
        _ => return relation(b, name, arguments),
    })
}

fn relation(b: &mut Builder, name: &str, arguments: &[Value]) -> Option<Value> {
    let size_is = |b: &mut Builder, x, comparison, limit| {
        let size = call(b, "fabs", &[x]);
        test(b, size, comparison, limit)
    };
    let (op, first, second) = match (name, arguments) {
        ("isequal", &[x, y]) => return Some(b.compare(Eq, x, y)),
        ("isnotequal", &[x, y]) => return Some(b.compare(Ne, x, y)),
        ("isless", &[x, y]) => return Some(b.compare(Lt, x, y)),
        ("islessequal", &[x, y]) => return Some(b.compare(Le, x, y)),
        ("isgreater", &[x, y]) => return Some(b.compare(Gt, x, y)),
        ("isgreaterequal", &[x, y]) => return Some(b.compare(Ge, x, y)),
        ("isnan", &[x]) => return Some(b.compare(Ne, x, x)),
        ("isinf", &[x]) => return Some(size_is(b, x, Eq, f64::INFINITY)),
        ("isfinite", &[x]) => return Some(size_is(b, x, Lt, f64::INFINITY)),
        ("signbit", &[x]) => return Some(sign_bit(b, x)),
        ("islessgreater", &[x, y]) => (Or, b.compare(Lt, x, y), b.compare(Gt, x, y)),
        ("isordered", &[x, y]) => (And, b.compare(Eq, x, x), b.compare(Eq, y, y)),
        ("isunordered", &[x, y]) => (Or, b.compare(Ne, x, x), b.compare(Ne, y, y)),
        ("isnormal", &[x]) => {
            let scalar = b.ty(x).scalar;
            let lowest_exponent_bit = 1 << scalar.encode_float(f64::INFINITY).trailing_zeros();
            let least = scalar.decode_float(lowest_exponent_bit);
            (And, size_is(b, x, Ge, least), size_is(b, x, Lt, f64::INFINITY))
        }
        _ => return None,
    };
    Some(b.binary(op, first, second))
}

/// Applies each operator in turn, with the result so far on its left.
fn chain<const N: usize>(b: &mut Builder, first: Value, steps: [(BinaryOp, Value); N]) -> Value {
    steps.into_iter().fold(first, |so_far, (op, right)| b.binary(op, so_far, right))
}

pub fn sign_bit(b: &mut Builder, x: Value) -> Value {
    let ty = b.ty(x).with_scalar(b.ty(x).scalar.signed());
    let (bits, zero) = (b.bitcast(x, ty), b.zero(ty));
    b.compare(Lt, bits, zero)
}

/// Intel's CPU runtime gets this wrong on 32 and 64 bits.
fn mad_sat(b: &mut Builder, x: Value, y: Value, z: Value) -> Value {
    let ty = b.ty(x);
    let (least, greatest) = ty.scalar.limits();
    if ty.scalar.size() < 8 {
        let wide = if ty.scalar.is_signed() { Scalar::I64 } else { Scalar::U64 };
        let [x, y, z] = [x, y, z].map(|value| b.convert(value, wide));
        let [least, greatest] = [least, greatest].map(|end| b.integer(b.ty(x), end));
        let clamped = chain(b, x, [(Mul, y), (Add, z), (Max, least), (Min, greatest)]);
        return b.convert(clamped, ty.scalar);
    }
    // The sum in 128 bits fits if its high half only extends its low half.
    let extension =
        |b: &mut Builder, low| if ty.scalar.is_signed() { by(b, Shr, low, 63) } else { b.zero(ty) };
    let low = chain(b, x, [(Mul, y), (Add, z)]);
    let [after, before] = [low, z].map(|value| b.convert(value, Scalar::U64));
    let carry = b.compare(Lt, after, before);
    let addends = [(Add, b.convert(carry, ty.scalar)), (Add, extension(b, z))];
    let high = call(b, "mul_hi", &[x, y]);
    let (high, expected) = (chain(b, high, addends), extension(b, low));
    let (fits, sign) = (b.compare(Eq, high, expected), extension(b, high));
    let end = by(b, Xor, sign, greatest);
    b.select(fits, low, end)
}

fn smoothstep(b: &mut Builder, low: Value, high: Value, x: Value) -> Value {
    let [zero, one, two, three] = [0.0, 1.0, 2.0, 3.0].map(|value| real(b, x, value));
    let width = b.binary(Sub, high, low);
    let t = chain(b, x, [(Sub, low), (Div, width), (Max, zero), (Min, one)]);
    let twice = b.binary(Mul, two, t);
    let rest = b.binary(Sub, three, twice);
    chain(b, t, [(Mul, t), (Mul, rest)])
}

fn sign(b: &mut Builder, x: Value) -> Value {
    let [zero, one, minus_one] = [0.0, 1.0, -1.0].map(|value| real(b, x, value));
    [(Eq, x), (Lt, minus_one), (Gt, one)].into_iter().fold(
        zero,
        |otherwise, (comparison, value)| {
            let holds = b.compare(comparison, x, zero);
            b.select(holds, value, otherwise)
        },
    )
}

fn fract(b: &mut Builder, x: Value) -> Value {
    let ty = b.ty(x);
    let below_one = b.constant(Constant::splat(ty, ty.scalar.encode_float(1.0) - 1));
    let whole = call(b, "floor", &[x]);
    let part = b.binary(Sub, x, whole);
    let rounded_up = b.compare(Gt, part, below_one);
    let part = b.select(rounded_up, below_one, part);

    let (size, zero) = (call(b, "fabs", &[x]), b.zero(ty));
    let [is_zero, is_infinite] = [0.0, f64::INFINITY].map(|end| test(b, size, Eq, end));
    let has_no_part = b.binary(Or, is_zero, is_infinite);
    let signed_zero = call(b, "copysign", &[zero, x]);
    b.select(has_no_part, signed_zero, part)
}

fn ceil_div(b: &mut Builder, x: Value, y: Value) -> Value {
    let ty = b.ty(x);
    if let (Type::I32, Some(dividend), Some(divisor @ Formula::Constant(1..))) =
        (ty, b.as_formula(x), b.as_formula(y))
    {
        return b.launch(ty, dividend.apply(Operator::CeilDiv, divisor));
    }
    if b.as_integer(y).is_some_and(|divisor| divisor > 0) {
        return b.ceil_div(x, y);
    }
    let quotient = b.binary(Div, x, y);
    let (whole, zero) = (b.binary(Mul, quotient, y), b.zero(ty));
    let mut falls_short = b.compare(Ne, whole, x);
    if ty.scalar.is_signed() {
        let signs = b.binary(Xor, x, y);
        let is_positive = b.compare(Ge, signs, zero);
        falls_short = b.binary(And, falls_short, is_positive);
    }
    let carry = b.convert(falls_short, ty.scalar);
    b.binary(Add, quotient, carry)
}

fn ceil_log2(b: &mut Builder, x: Value) -> Value {
    let ty = b.ty(x);
    if let (Type::I32, Some(formula)) = (ty, b.as_formula(x)) {
        return b.launch(ty, formula.apply(Operator::CeilLog2, 0));
    }
    let (one, bits) = (b.integer(ty, 1), b.integer(ty, ty.scalar.bits()));
    let below = chain(b, x, [(Max, one), (Sub, one)]);
    let zeros = call(b, "clz", &[below]);
    b.binary(Sub, bits, zeros)
}
