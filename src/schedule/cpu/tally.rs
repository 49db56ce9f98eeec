//! Lets each work-item keep its own counts, and add them to a small shared tensor once.
//!
//! An atomic costs a CPU tens of cycles, and many more when cores share its cache line.

use std::mem;

use foldhash::HashSet;
use itertools::Itertools;

use crate::builtin::Builtin;
use crate::diagnostic::Span;
use crate::ir::{
    Access, BinaryOp, Block, Builder, Comparison, Edge, Function, Instruction, Object, ObjectKind,
    Op, Operand, Value,
};
use crate::transform::edges::is_in_range;
use crate::types::Type;

/// The most elements that a work-item keeps for one tensor.
const CAPACITY: u32 = 4096;

/// The tensors that `body` only ever adds to, without looking at what they held.
pub fn tallied(function: &Function, body: &Block) -> Vec<Object> {
    let used = body.uses().collect::<HashSet<_>>();
    let is_blind_add = |instruction: &Instruction| {
        addition(&instruction.op).is_some()
            && instruction.result.is_none_or(|old| !used.contains(&old))
    };
    let targets =
        body.walk().filter_map(|instruction| Some(addition(&instruction.op)?.0.object)).unique();
    let only_added_to = |target: &Object| {
        body.walk().all(|instruction| {
            !instruction.op.objects().contains(&target) || is_blind_add(instruction)
        })
    };
    targets
        .filter(only_added_to)
        .filter(|&target| kept_extents(function, target).is_some())
        .collect()
}

/// The element that an operation adds to, and the amount unless it is one.
fn addition(op: &Op) -> Option<(&Access, Option<Value>)> {
    let Op::Builtin(builtin, operands) = op else { return None };
    match (builtin.name(), &operands[..]) {
        ("atomic_add", [Operand::Element(access), Operand::Value(amount)]) => {
            Some((access, Some(*amount)))
        }
        ("atomic_inc", [Operand::Element(access)]) => Some((access, None)),
        _ => None,
    }
}

/// The part of a tensor to keep: all of it, or the start of its one axis of unknown length.
fn kept_extents(function: &Function, tensor: Object) -> Option<Vec<u32>> {
    let known =
        function[tensor].extents.iter().map(|&extent| function.as_integer(extent)).collect_vec();
    let size =
        known.iter().flatten().try_fold(1u32, |size, &extent| size.checked_mul(extent as u32))?;
    let room = CAPACITY.checked_div(size).filter(|&room| room > 0)?;
    let extents = known.iter().map(|extent| extent.map_or(room, |extent| extent as u32));
    (known.iter().filter(|extent| extent.is_none()).count() <= 1).then(|| extents.collect())
}

/// Rewrites the kernel of a work-item, for one tensor that [`tallied`] gave.
pub fn keep_privately(function: &mut Function, tensor: Object, span: Span) {
    let (body, shared) = (mem::take(&mut function.body), function[tensor].clone());
    let extents = kept_extents(function, tensor).expect("the tensor was accepted");
    let mut builder = Builder::new(function, span);
    let zero = builder.zero(shared.element);
    let own = builder.array(
        format!("own_{}", shared.name),
        ObjectKind::Private,
        shared.element,
        &extents,
        Some(zero),
    );
    let limits = extents.iter().zip(shared.extents).map(|(&kept, extent)| {
        let kept = builder.integer(Type::I32, kept);
        builder.binary(BinaryOp::Min, extent, kept)
    });
    let limits = limits.collect_vec();
    let body = builder.rewrite(body, &mut |builder, instruction| {
        let Some((access, amount)) =
            addition(&instruction.op).filter(|(access, _)| access.object == tensor)
        else {
            return builder.push(instruction);
        };
        let indices = access.indices.iter().map(|index| index.value).collect_vec();
        let always = builder.bool(true);
        let condition = indices.iter().zip(&limits).fold(always, |all, (&index, &limit)| {
            let is_kept = is_in_range(builder, index, limit);
            builder.binary(BinaryOp::And, all, is_kept)
        });
        let then = builder.block(|builder| {
            let place = Access::new(own, indices, Edge::Inside);
            let (before, one) = (builder.load(place.clone()), builder.integer(shared.element, 1));
            let after = builder.binary(BinaryOp::Add, before, amount.unwrap_or(one));
            builder.store(place, after);
        });
        builder.run(Op::If { condition, then, otherwise: vec![instruction].into() });
    });
    builder.append(body);
    hand_over(&mut builder, [own, tensor], &limits, Vec::new());
    function.body = builder.finish();
}

/// Adds each element that is not zero to the tensor. `indices` are those of the loops so far.
fn hand_over(
    builder: &mut Builder,
    [own, tensor]: [Object; 2],
    limits: &[Value],
    indices: Vec<Value>,
) {
    if let Some(&limit) = limits.get(indices.len()) {
        let first = builder.i32(0);
        return builder.repeat("bin", (first, limit), 1, |builder, index| {
            hand_over(builder, [own, tensor], limits, [indices, vec![index]].concat());
        });
    }
    let (ty, count) =
        (builder[own].element, builder.load(Access::new(own, indices.clone(), Edge::Inside)));
    let zero = builder.zero(ty);
    let is_counted = builder.compare(Comparison::Ne, count, zero);
    builder.when(is_counted, |builder| {
        let add = Builtin::named("atomic_add").expect("`atomic_add` is a built-in");
        let place = Operand::Element(Access::new(tensor, indices, Edge::Inside));
        builder.compute(ty, Op::Builtin(add, vec![place, count.into()]));
    });
}
