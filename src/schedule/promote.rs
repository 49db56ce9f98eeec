//! Keeps in a variable an element that every iteration of an inner loop updates.
//!
//! `for k in 0..K { c[i, j] += … }` can then be tiled in registers, as a reduction is.

use std::mem;

use itertools::Itertools;

use super::nest::Nest;
use crate::ir::{Access, Builder, For, ForKind, Function, Instruction, Op};
use crate::types::{Formula, Operator};

/// Gives the launch conditions that this relies on: that each such loop runs at all.
pub fn promote(nest: &mut Nest) -> Vec<Formula> {
    let (mut conditions, body) = (Vec::new(), mem::take(&mut nest.body));
    let mut builder = Builder::new(&mut nest.function, nest.span);
    nest.body = builder.rewrite(body, &mut |builder, mut instruction| {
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
    conditions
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
    if repeat.kind != ForKind::Serial || body.escapes() {
        return Vec::new();
    }
    stored.unique_by(|it| it.object).filter(|it| is_fixed(it) && is_alone(it)).cloned().collect()
}
