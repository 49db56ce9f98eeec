//! Keeps drivers from reordering the float arithmetic that a loop carries from turn to turn.
//!
//! Intel's runtime for CPUs vectorises whatever looks like a reduction, though nothing lets it. A
//! pragma stops that in OpenCL C, but SPIR-V has none. So what is carried is read through
//! `copysign(x, x)`, which that runtime sees through only afterwards, and others at once.

use foldhash::HashSet;

use crate::analysis::variation::Variation;
use crate::ir::{Access, Block, ForKind, Function, Instruction, Object, Op, Value};
use crate::types::Scalar;

/// Leaves alone the accumulations that have not been lowered, which may go in any order.
pub fn keep_order(function: &mut Function) {
    let loops = function.body.walk().filter_map(|instruction| match &instruction.op {
        Op::For(repeat) if repeat.kind == ForKind::Unrolled => None,
        Op::For(repeat) => Some((&repeat.body, Some(repeat.index))),
        Op::Loop(body) => Some((body, None)),
        _ => None,
    });
    let carried: HashSet<_> =
        loops.flat_map(|(body, index)| carried(function, body, index)).collect();
    function.rewrite(|builder, instruction| match instruction.result {
        Some(result) if carried.contains(&result) => {
            let read = builder.compute(builder.ty(result), instruction.op);
            let same = builder.builtin("copysign", builder.ty(result), &[read, read]);
            builder.define(result, Op::Copy(same));
        }
        _ => builder.push(instruction),
    });
}

/// The scalar floats that a loop's body might read from where an earlier turn stored them.
fn carried(function: &Function, body: &Block, index: Option<Value>) -> Vec<Value> {
    let (mut stored, mut declared, mut has_halves) =
        (HashSet::default(), HashSet::default(), false);
    for instruction in body.walk() {
        match &instruction.op {
            Op::Store(access, _) => _ = stored.insert(access.object),
            Op::Declare { object, .. } => _ = declared.insert(*object),
            Op::Binary(_, a, _) => has_halves |= function.ty(*a).scalar == Scalar::F16,
            // No driver runs the turns of a loop side by side across a barrier.
            Op::Builtin(builtin, _) if builtin.name() == "barrier" => return Vec::new(),
            _ => {}
        }
    }
    stored = &stored - &steering(body);
    let reads = body.walk().filter_map(|instruction| match instruction {
        Instruction { result: Some(read), op: Op::Load(place), .. } => Some((*read, place)),
        _ => None,
    });
    let is_carried = |&(read, Access { object, .. }): &(Value, &Access)| {
        let ty = function.ty(read);
        // Merely moving an `f16` needs no extension, and must not come to.
        let is_computed = ty.scalar.is_float() && (ty.scalar != Scalar::F16 || has_halves);
        is_computed && !ty.is_vector() && stored.contains(object) && !declared.contains(object)
    };
    let mut reads: Vec<_> = reads.filter(is_carried).collect();
    if let Some(index) = index.filter(|_| reads.iter().any(|(_, it)| !it.indices.is_empty())) {
        let variation = Variation::along(function, body, index);
        reads.retain(|(_, place)| !place.indices.iter().any(|it| variation.varies(it.value)));
    }
    reads.into_iter().map(|(read, _)| read).collect()
}

/// The variables from which a loop's body works out whether to leave. They are no reductions.
fn steering(body: &Block) -> HashSet<Object> {
    let (mut needed, mut objects) = (HashSet::default(), HashSet::default());
    let breaks = |arm: &&Block| arm.instructions.last().is_some_and(|last| last.op == Op::Break);
    for instruction in body.instructions.iter().rev() {
        let is_exit =
            matches!(instruction.op, Op::If { .. }) && instruction.op.blocks().iter().any(breaks);
        if is_exit || instruction.result.is_some_and(|result| needed.contains(&result)) {
            needed.extend(instruction.op.values().into_iter().copied());
            objects.extend(
                instruction.op.access().filter(|it| it.indices.is_empty()).map(|it| it.object),
            );
        }
    }
    objects
}
