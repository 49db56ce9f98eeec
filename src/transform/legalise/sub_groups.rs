//! Defines `sub_group_broadcast` for any lane. OpenCL wants one that exists, and is the same for all.

use std::collections::BTreeMap;

use super::replace;
use crate::analysis::Uniformity;
use crate::builtin::Builtin;
use crate::ir::BinaryOp::{Add, Max, Min, Mul, Sub};
use crate::ir::{
    Access, Builder, Comparison, Edge, Kernel, Object, ObjectKind, Op, Operand, Value,
};
use crate::types::Type;

const BROADCAST: &str = "sub_group_broadcast";

pub fn lower(kernel: &mut Kernel) {
    let (shape, function) = (kernel.group_size(), &mut kernel.function);
    if !function.body.walk().any(|instruction| as_broadcast(&instruction.op).is_some()) {
        return;
    }
    let uniformity = Uniformity::of(function, &function.body);
    // Shuffles of one type share an array.
    let (mut arrays, mut declarations) = (BTreeMap::new(), Vec::new());
    replace(function, |b, op, _| {
        let (value, lane) = as_broadcast(op)?;
        let size = b.builtin("get_sub_group_size", Type::I32, &[]);
        let (last, clamped) = (b.exact_by(Sub, size, 1), b.exact_by(Max, lane, 0));
        let clamped = b.exact(Min, clamped, last);
        let ty = b.ty(value);
        Some(match shape {
            _ if uniformity.is_the_same(lane) => b.builtin(BROADCAST, ty, &[value, clamped]),
            Some([items, 1, 1]) => {
                let cells = *arrays.entry(ty).or_insert_with(|| {
                    let outer = b.open();
                    let cells = b.array("shuffle_cells", ObjectKind::Local, ty, &[items], None);
                    declarations.extend(b.close(outer, None).instructions);
                    cells
                });
                through_memory(b, cells, value, clamped)
            }
            _ => in_turns(b, value, clamped, last),
        })
    });
    function.body.instructions.splice(0..0, declarations);
}

fn as_broadcast(op: &Op) -> Option<(Value, Value)> {
    let Op::Builtin(builtin, operands) = op else { return None };
    let [Operand::Value(value), Operand::Value(lane)] = operands[..] else { return None };
    (builtin.name() == BROADCAST).then_some((value, lane))
}

/// `cells` has one for each work-item. That is enough only in a group of one dimension: in any
/// other, a driver may end a sub-group early at each row.
fn through_memory(b: &mut Builder, cells: Object, value: Value, wanted: Value) -> Value {
    let [number, size, own] =
        ["get_sub_group_id", "get_max_sub_group_size", "get_sub_group_local_id"]
            .map(|name| b.builtin(name, Type::I32, &[]));
    let first = b.exact(Mul, number, size);
    let [own, wanted] =
        [own, wanted].map(|lane| Access::new(cells, [b.exact(Add, first, lane)], Edge::Inside));
    let barrier = Builtin::named("sub_group_barrier").expect("it is a built-in");
    b.store(own, value);
    b.run(Op::Builtin(barrier, Vec::new()));
    let result = b.load(wanted);
    // No work-item may refill its cell while another has yet to read it.
    b.run(Op::Builtin(barrier, Vec::new()));
    result
}

/// Broadcasts each lane in turn, and keeps the `wanted` one. A sub-group that ends early takes as
/// many turns as the others, since a driver may have the whole group wait at each.
fn in_turns(b: &mut Builder, value: Value, wanted: Value, last: Value) -> Value {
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
