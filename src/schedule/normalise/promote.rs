//! Keeps in a variable an element that every iteration of an inner loop updates.
//!
//! `for k in 0..K { c[i, j] += … }` can then be tiled in registers, as a reduction is.

use itertools::Itertools;

use crate::ir::{Access, For, ForKind, Function, Instruction, Op};
use crate::schedule::nest::Nest;
use crate::types::Operator;

/// It becomes a launch condition that each such loop runs at all.
pub fn promote(nest: &mut Nest) {
    let mut conditions = Vec::new();
    nest.rewrite(|builder, mut instruction| {
        let mut updates = Vec::new();
        if let Op::For(repeat) = &mut instruction.op
            && let Some((start, end)) =
                builder.as_formula(repeat.start).zip(builder.as_formula(repeat.end))
        {
            for element in updated_elements(builder, repeat) {
                conditions.push(start.clone().apply(Operator::Lt, end.clone()));
                let before = builder.load(element.clone());
                let variable =
                    builder.variable(builder[element.object].source_name().to_owned(), before);
                repeat.body.walk_mut(&mut |inner| {
                    if let Some(access) = inner.op.access_mut().filter(|it| **it == element) {
                        *access = Access::variable(variable);
                    }
                });
                updates.push((element, variable));
            }
        }
        builder.push(instruction);
        for (element, variable) in updates {
            let after = builder.read(variable);
            builder.store(element, after);
        }
    });
    nest.conditions.append(&mut conditions);
}

/// The elements that each iteration stores to, and that are all that the loop touches of their tensors.
fn updated_elements(function: &Function, repeat: &For) -> Vec<Access> {
    let body = &repeat.body;
    let stored = body.instructions.iter().filter_map(|instruction| match &instruction.op {
        Op::Store(access, _) if function[access.object].is_global() => Some(access),
        _ => None,
    });
    let is_fixed = |element: &Access| {
        let mut changing = body.walk().filter_map(Instruction::defines).chain([repeat.index]);
        element.is_inside()
            && !changing.any(|value| element.indices.iter().any(|it| it.value == value))
    };
    let is_alone = |element: &Access| {
        body.walk().filter(|it| it.op.objects().contains(&&element.object)).all(|it| {
            let moves_it_whole = it
                .moved()
                .is_some_and(|value| function.ty(value) == function[element.object].element);
            moves_it_whole && element.skip == 0 && it.op.access() == Some(element)
        })
    };
    // The iterations of an inner `forall` could not share a variable.
    let is_in_forall = |element: &Access| {
        let foralls =
            body.walk().filter_map(Instruction::as_for).filter(|it| it.kind.is_parallel());
        foralls.flat_map(|it| it.body.walk()).any(|it| it.op.access() == Some(element))
    };
    if repeat.kind != ForKind::Serial || body.escapes() {
        return Vec::new();
    }
    let elements = stored.unique_by(|it| it.object);
    elements.filter(|it| is_fixed(it) && is_alone(it) && !is_in_forall(it)).cloned().collect()
}
