//! Holds each `bf16` in a `u16`, as the upper half of the `f32` that does its arithmetic.
//!
//! It comes before built-ins are expanded, and no later pass meets the type. The checker has already
//! written out reductions, and the built-ins that compute, in `f32`.

use std::mem;

use super::bits::{hold_as_bits, mentions};
use crate::diagnostic::Span;
use crate::ir::BinaryOp::{self, Add, And, Or, Shl, Shr, Xor};
use crate::ir::Comparison::{Gt, Ne};
use crate::ir::{Builder, Function, Op, Operand, Origin, UnaryOp, Value, ValueData};
use crate::types::Scalar::{self, BF16, F16, F32, U16, U32};
use crate::types::Type;

const SIGN: u32 = 0x8000;
const QUIET: u32 = 0x40;

pub fn lower_bfloats(function: &mut Function) {
    if !mentions(function, BF16) {
        return;
    }
    function.rewrite(|b, instruction| {
        if let Some(result) = instruction.result
            && let Some(value) = lowered(b, &instruction.op, b.ty(result).scalar)
        {
            b.define(result, Op::Copy(value));
        } else {
            b.push(instruction);
        }
    });
    hide_parameters(function);
    hold_as_bits(function, BF16);
}

/// Has each `bf16` parameter arrive as the `f16` of the same bits, which no device need compute in.
/// Later passes would take a `u16` for an integer that the host's formulas can name.
fn hide_parameters(function: &mut Function) {
    let (mut parameters, body) =
        (mem::take(&mut function.parameters), mem::take(&mut function.body));
    let mut b = Builder::new(function, Span::default());
    for parameter in &mut parameters {
        if let Operand::Value(value) = *parameter
            && let ty @ Type { scalar: BF16, .. } = b.ty(value)
        {
            let computed = ValueData { ty, origin: Origin::Computed, name: None };
            let given = mem::replace(&mut b[value], computed);
            let half = b.add_value(ValueData { ty: ty.with_scalar(F16), ..given });
            b.define(value, Op::Bitcast(half));
            *parameter = half.into();
        }
    }
    b.append(body);
    function.body = b.finish();
    function.parameters = parameters;
}

/// Another way to the result of an operation, if it treats a `bf16` as a number.
fn lowered(b: &mut Builder, op: &Op, to: Scalar) -> Option<Value> {
    Some(match *op {
        Op::Unary(UnaryOp::Neg, x) if to == BF16 => {
            let bits = b.reinterpret(x, U16);
            let negated = by(b, Xor, bits, SIGN);
            b.reinterpret(negated, BF16)
        }
        Op::Binary(op, x, y) if to == BF16 => {
            let (x, y) = (widen(b, x), widen(b, y));
            let single = b.binary(op, x, y);
            narrow(b, single)
        }
        Op::Compare(comparison, x, y) if b.ty(x).scalar == BF16 => {
            let (x, y) = (widen(b, x), widen(b, y));
            b.compare(comparison, x, y)
        }
        Op::Convert(x) => match (b.ty(x).scalar, to) {
            (BF16, BF16) => x,
            (BF16, _) => {
                let single = widen(b, x);
                b.convert(single, to)
            }
            (_, BF16) => {
                let single = round_to_odd(b, x);
                narrow(b, single)
            }
            _ => return None,
        },
        _ => return None,
    })
}

fn widen(b: &mut Builder, x: Value) -> Value {
    let bits = b.reinterpret(x, U16);
    let low = b.convert(bits, U32);
    let high = by(b, Shl, low, 16);
    b.reinterpret(high, F32)
}

/// Rounds an `f32` to nearest even. A NaN is cut short instead, since its digits could carry.
fn narrow(b: &mut Builder, x: Value) -> Value {
    let bits = b.reinterpret(x, U32);
    let high = by(b, Shr, bits, 16);
    let is_odd = by(b, And, high, 1);
    let bias = by(b, Add, is_odd, 0x7fff);
    let biased = b.binary(Add, bits, bias);
    let (rounded, nan) = (by(b, Shr, biased, 16), by(b, Or, high, QUIET));

    let size = by(b, And, bits, u32::MAX >> 1);
    let infinity = b.integer(b.ty(bits), f32::INFINITY.to_bits());
    let is_nan = b.compare(Gt, size, infinity);
    let chosen = b.select(is_nan, nan, rounded);
    let short = b.convert(chosen, U16);
    b.reinterpret(short, BF16)
}

/// An `f32` that rounds to the `bf16` which `x` itself would: its last bit says if any were lost.
fn round_to_odd(b: &mut Builder, x: Value) -> Value {
    let from = b.ty(x);
    if from.scalar == F32 || from.scalar.size() < F32.size() {
        return b.convert(x, F32);
    }
    let single = from.with_scalar(F32);
    let truncated = b.builtin(&format!("convert_{}_rtz", single.opencl_name()), single, &[x]);
    let back = b.convert(truncated, from.scalar);
    let is_inexact = b.compare(Ne, back, x);
    let (bits, last) = (b.reinterpret(truncated, U32), b.convert(is_inexact, U32));
    let odd = b.binary(Or, bits, last);
    b.reinterpret(odd, F32)
}

fn by(b: &mut Builder, op: BinaryOp, x: Value, constant: u32) -> Value {
    let constant = b.integer(b.ty(x), constant);
    b.binary(op, x, constant)
}
