//! Defines `sub_group_broadcast` for any lane. OpenCL wants one that exists, and is the same for all.

use super::replace;
use crate::analysis::Uniformity;
use crate::ir::BinaryOp::{Max, Min, Sub};
use crate::ir::{Builder, Comparison, Function, Op, Operand, Value};
use crate::types::Type;

const BROADCAST: &str = "sub_group_broadcast";

pub fn lower(function: &mut Function) {
    if !function.body.walk().any(|instruction| as_broadcast(&instruction.op).is_some()) {
        return;
    }
    let uniformity = Uniformity::of(function, &function.body);
    replace(function, |b, op, _| {
        let (value, lane) = as_broadcast(op)?;
        let size = b.builtin("get_sub_group_size", Type::I32, &[]);
        let (last, clamped) = (b.exact_by(Sub, size, 1), b.exact_by(Max, lane, 0));
        let clamped = b.exact(Min, clamped, last);
        Some(match uniformity.is_the_same(lane) {
            true => b.builtin(BROADCAST, b.ty(value), &[value, clamped]),
            false => shuffle(b, value, clamped, last),
        })
    });
}

fn as_broadcast(op: &Op) -> Option<(Value, Value)> {
    let Op::Builtin(builtin, operands) = op else { return None };
    let [Operand::Value(value), Operand::Value(lane)] = operands[..] else { return None };
    (builtin.name() == BROADCAST).then_some((value, lane))
}

/// Broadcasts each lane in turn, and keeps the `wanted` one. A sub-group that ends early takes as
/// many turns as the others, since a driver may have the whole group wait at each.
fn shuffle(b: &mut Builder, value: Value, wanted: Value, last: Value) -> Value {
    let bounds = (b.i32(0), b.builtin("get_max_sub_group_size", Type::I32, &[]));
    let kept = b.variable("shuffled", value);
    b.repeat("lane", bounds, 1, |b, lane| {
        let source = b.exact(Min, lane, last);
        let offered = b.builtin(BROADCAST, b.ty(value), &[value, source]);
        let is_wanted = b.compare(Comparison::Eq, lane, wanted);
        b.when(is_wanted, |b| b.assign(kept, offered));
    });
    b.read(kept)
}
