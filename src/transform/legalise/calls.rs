//! Turns each built-in into a call of OpenCL's, with OpenCL's types.

use super::operations::order_zeros;
use super::{argument, compute, native};
use crate::builtin::{AddressSpace, Builtin, CType, Effect};
use crate::ir::{
    Access, BinaryOp, Builder, Comparison, Fence, Function, ObjectKind, Op, Operand, Value,
};
use crate::transform::expand::{real, test};
use crate::types::{Scalar, Type};

pub fn lower(function: &mut Function) {
    function.rewrite(|b, instruction| {
        let Op::Builtin(builtin, operands) = instruction.op else { return b.push(instruction) };
        let value = call(b, builtin, operands);
        if let Some((result, value)) = instruction.result.zip(value) {
            let value = b.convert(value, b.ty(result).scalar);
            b.define(result, Op::Copy(value));
        }
    });
}

fn call(b: &mut Builder, builtin: Builtin, mut operands: Vec<Operand>) -> Option<Value> {
    let name = builtin.name();
    let value =
        |operand: &Operand| if let Operand::Value(value) = operand { Some(*value) } else { None };
    let values: Vec<_> = operands.iter().filter_map(value).collect();
    match (name, &values[..], operands.first()) {
        (_, _, Some(Operand::Element(target))) => return Some(atomic(b, name, target, &values)),
        ("any" | "all", &[mask], _) => return Some(vote(b, mask, name == "all")),
        ("ilogb", &[x], _) => return Some(ilogb(b, x)),
        ("sin" | "cos" | "tan", &[x], _)
            if b.ty(x).is_vector() && b.ty(x).scalar == Scalar::F32 =>
        {
            return Some(circular(b, name, x));
        }
        ("barrier" | "sub_group_barrier", [], _) => {
            operands.push(b.integer(Scalar::U32.into(), Fence::LocalAndGlobal as u32).into());
        }
        _ => {}
    }
    let arguments = operands.into_iter().enumerate().map(|(position, operand)| match operand {
        Operand::Value(value) => {
            let value = b.convert(value, parameter(builtin, position, b.ty(value)));
            argument(b, value)
        }
        Operand::Object(object) => match b[object].kind {
            ObjectKind::Image(kind, way) => (operand, CType::image(kind, way.is_written())),
            _ => (operand, CType::Sampler),
        },
        _ => (operand, CType::pointer(AddressSpace::Constant, Scalar::I8)),
    });
    let arguments = arguments.collect();
    native(b, name, arguments)
}

/// The scalar that OpenCL wants where Quern passes a `ty`.
fn parameter(builtin: Builtin, position: usize, ty: Type) -> Scalar {
    let is_promoted = builtin.effect() == Effect::Print && !ty.is_vector() && ty.scalar.size() < 4;
    match ty.scalar {
        _ if builtin.effect() == Effect::WorkItem => Scalar::U32,
        _ if (builtin.name(), position) == ("sub_group_broadcast", 1) => Scalar::U32,
        Scalar::Bool => Scalar::I32,
        Scalar::F16 if is_promoted => Scalar::F32,
        _ if is_promoted => Scalar::I32,
        scalar => scalar,
    }
}

fn atomic(b: &mut Builder, name: &str, target: &Access, values: &[Value]) -> Value {
    let ty = b[target.object].element.lane();
    match (name.trim_start_matches("atomic_"), ty) {
        ("add", _) if ty.scalar.is_float() => {
            atomic_update(b, target, |b, old| b.binary(BinaryOp::Add, old, values[0]))
        }
        // With the zeros in order, the result does not depend on which work-item comes first.
        (operation @ ("min" | "max"), Type::F32) => atomic_update(b, target, |b, old| {
            let op = if operation == "min" { BinaryOp::Min } else { BinaryOp::Max };
            let either = b.binary(op, old, values[0]);
            order_zeros(b, op, [old, values[0]], either)
        }),
        (operation, Type::F32) => {
            let bits = b.bitcast(values[0], Type::I32);
            let old = atomic_integer(b, operation, target, &[bits]);
            b.bitcast(old, ty)
        }
        (operation @ ("inc" | "dec"), _) => {
            let one = b.integer(ty, 1);
            atomic_integer(b, if operation == "inc" { "add" } else { "sub" }, target, &[one])
        }
        (operation, _) => atomic_integer(b, operation, target, values),
    }
}

/// Treats the target as having the type of the values.
fn atomic_integer(b: &mut Builder, operation: &str, target: &Access, values: &[Value]) -> Value {
    let ty = b.ty(values[0]);
    let prefix = if ty.scalar.size() == 8 { "atom" } else { "atomic" };
    let space =
        if b[target.object].is_global() { AddressSpace::Global } else { AddressSpace::Local };
    let mut arguments = vec![(Operand::Element(target.clone()), CType::pointer(space, ty))];
    arguments.extend(values.iter().map(|&value| argument(b, value)));
    native(b, &format!("{prefix}_{operation}"), arguments).expect("an atomic gives the old value")
}

/// Exchanges until the element was as expected. Comparing bits lets a NaN end the loop too, and the
/// first guess is zero since a plain read of the element would be a race.
fn atomic_update(
    b: &mut Builder,
    target: &Access,
    update: impl FnOnce(&mut Builder, Value) -> Value,
) -> Value {
    let float = b[target.object].element.scalar;
    let zero = b.zero(float.signed().into());
    let guess = b.variable("expected", zero);
    let attempt = b.block(|b| {
        let expected = b.read(guess);
        let old = b.reinterpret(expected, float);
        let new = update(b, old);
        let new = b.reinterpret(new, float.signed());
        let found = atomic_integer(b, "cmpxchg", target, &[expected, new]);
        let found = b.named(found, "found");
        let succeeded = b.compare(Comparison::Eq, found, expected);
        b.when(succeeded, |b| b.run(Op::Break));
        b.assign(guess, found);
    });
    b.run(Op::Loop(attempt));
    let old = b.read(guess);
    b.reinterpret(old, float)
}

/// `any` or `all` of a mask, as one comparison of its lanes packed into an integer. Drivers make a
/// mask test of that, which they do not of OpenCL's own `any`.
fn vote(b: &mut Builder, mut mask: Value, is_unanimous: bool) -> Value {
    let op = if is_unanimous { BinaryOp::And } else { BinaryOp::Or };
    let packed = match b.ty(mask).lanes {
        1 => return mask,
        2 => Scalar::U16,
        3 => {
            mask = b.swizzle(mask, [0, 1, 2, 2]);
            Scalar::U32
        }
        4 => Scalar::U32,
        8 => Scalar::U64,
        _ => {
            let (low, high) = (b.swizzle(mask, 0..8), b.swizzle(mask, 8..16));
            mask = b.binary(op, low, high);
            Scalar::U64
        }
    };
    let bytes = b.ty(mask).with_scalar(Scalar::I8);
    // Intel's GPU compiler crashes on a comparison with zero, so `any` is "not all are clear".
    let (ones, zeros) = (b.integer(bytes, -1), b.zero(bytes));
    let (bytes, comparison) = match is_unanimous {
        true => (b.select(mask, ones, zeros), Comparison::Eq),
        false => (b.select(mask, zeros, ones), Comparison::Ne),
    };
    let (bits, full) = (b.bitcast(bytes, packed.into()), b.integer(packed.into(), -1));
    b.compare(comparison, bits, full)
}

/// When one lane is huge, PoCL reduces them all by a method that fails for small angles. Two terms of
/// the series are enough for those.
fn circular(b: &mut Builder, name: &str, x: Value) -> Value {
    const SMALL: f64 = 1.0 / 128.0;
    let coefficient = match name {
        "sin" => -1.0 / 6.0,
        "cos" => -0.5,
        _ => 1.0 / 3.0,
    };
    let (coefficient, one) = (real(b, x, coefficient), real(b, x, 1.0));
    let square = b.binary(BinaryOp::Mul, x, x);
    let term = b.binary(BinaryOp::Mul, square, coefficient);
    let even = b.binary(BinaryOp::Add, term, one);
    let series = if name == "cos" { even } else { b.binary(BinaryOp::Mul, even, x) };
    let (is_small, called) =
        (test(b, square, Comparison::Lt, SMALL * SMALL), compute(b, name, &[x]));
    b.select(is_small, series, called)
}

/// OpenCL lets each device choose what zero and NaN give.
fn ilogb(b: &mut Builder, x: Value) -> Value {
    let exponent = compute(b, "ilogb", &[x]);
    let (is_zero, is_nan) = (test(b, x, Comparison::Eq, 0.0), b.compare(Comparison::Ne, x, x));
    [(is_zero, i32::MIN), (is_nan, i32::MAX)].into_iter().fold(exponent, |otherwise, (is, end)| {
        let end = b.integer(b.ty(exponent), end);
        b.select(is, end, otherwise)
    })
}
