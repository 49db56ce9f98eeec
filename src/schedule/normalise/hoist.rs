//! Gives a pass of its own to costly work that every column of a pass would do again.
//!
//! In `forall d { … sum(exp(w[j]) * v[j, d] for j in 0..n) }`, each `exp` is then taken once.

use foldhash::HashSet;
use itertools::Itertools;

use super::axes::is_repeatable;
use crate::analysis::variation::Variation;
use crate::ir::{BinaryOp, Block, For, ForKind, Function, Instruction, Op, Renaming, Value};
use crate::schedule::expansion::Expansion;
use crate::schedule::nest::Nest;
use crate::schedule::survey::affine::Definitions;
use crate::schedule::survey::effects::written;
use crate::schedule::survey::reuse::redefine;
use crate::types::Operator;

/// The program asked for no memory for the pass, and each iteration under way gets this much.
const LONGEST_PASS: i64 = 1 << 20;

/// Leaves alone a nest that needs no memory yet.
pub fn hoist(nest: &mut Nest) {
    if nest.temporaries.is_empty() || !nest.hints.is_empty() {
        return;
    }
    let definitions = Definitions::of([&nest.prelude, &nest.body]);
    let (axes, mut expansion, mut conditions) =
        (nest.axes.clone(), Expansion::new(&nest.axes), Vec::new());
    nest.rebuild(|builder, body| {
        for mut instruction in body.instructions {
            builder.span = instruction.span;
            while let Op::For(pass) = &mut instruction.op
                && let Some((inner, value, recipe)) = repeated_work(builder, pass)
                && let Some(runs) = definitions.always_runs(builder, pass, &axes)
                && let Some(hull) =
                    definitions.hull(builder, inner.index, [inner.start, inner.end], &axes)
            {
                conditions.extend([runs, hull.count().apply(Operator::Le, LONGEST_PASS)]);
                let hulls = [hull];
                let tensor = expansion.tensor_for(builder, value, &hulls);
                let within = Definitions::of([&pass.body]);
                let fill = builder.block(|builder| {
                    builder.append(within.slice(inner.end));
                    let body = builder.block(|builder| {
                        let mut renaming = Renaming::default();
                        let recipe = renaming.duplicate(builder, &recipe);
                        builder.append(recipe);
                        let element = expansion.element(builder, tensor, &hulls);
                        builder.store(element, renaming.value(value));
                    });
                    builder.run(Op::For(For { kind: ForKind::PARALLEL, body, ..inner }));
                });
                let fill = Renaming::default().duplicate(builder, &fill);
                builder.append(fill);
                let read = builder.block(|builder| {
                    let element = expansion.element(builder, tensor, &hulls);
                    builder.define(value, Op::Load(element));
                });
                pass.body = redefine(builder, pass.body.clone(), value, &read);
            }
            builder.push(instruction);
        }
    });
    nest.temporaries.extend(expansion.temporaries);
    nest.conditions.extend(conditions);
    nest.simplify();
}

/// An inner loop, a costly value in it that is the same for every column, and how to compute that.
fn repeated_work(function: &Function, pass: &For) -> Option<(For, Value, Block)> {
    let body = Some(&pass.body).filter(|it| pass.kind.is_parallel() && !it.escapes())?;
    let (definitions, written) = (Definitions::of([body]), written(function, body));
    let across = Variation::along(function, body, pass.index);
    let defined: HashSet<_> = body.walk().filter_map(Instruction::defines).collect();
    let mut loops = body.instructions.iter().filter_map(Instruction::as_for);
    loops.find_map(|inner| {
        let along = Variation::along(function, &inner.body, inner.index);
        let recipe_of = |value: Value| {
            let recipe = definitions.slice(value);
            let is_at_hand = |it: &Value| *it == inner.index || !defined.contains(it);
            let is_movable = !across.varies(value)
                && (definitions.get(value).is_some() || is_at_hand(&value))
                && recipe.walk().all(|it| is_repeatable(function, it, &written))
                && recipe.free_values().iter().all(is_at_hand);
            is_movable.then_some(recipe)
        };
        let is_costly = |Instruction { result, op, .. }: &Instruction| {
            matches!(op, Op::Builtin(..) | Op::Binary(BinaryOp::Div, ..))
                && result.is_some_and(|it| along.varies(it) && function.ty(it).scalar.is_float())
        };
        function
            .as_formula(inner.start)
            .and(recipe_of(inner.end))
            .filter(|_| !inner.body.escapes())?;
        let steps = &inner.body.instructions;
        let movable =
            steps.iter().filter_map(|it| Some((it.result?, recipe_of(it.result?)?))).collect_vec();
        let users = inner
            .body
            .walk()
            .filter(|it| !movable.iter().any(|(value, _)| it.result == Some(*value)));
        let used: HashSet<_> = users.flat_map(Instruction::uses).collect();
        let (value, recipe) = movable
            .into_iter()
            .find(|(it, recipe)| used.contains(it) && recipe.walk().any(is_costly))?;
        Some((inner.clone(), value, recipe))
    })
}
