//! The bounds, kinds and directions of inner loops.

use std::mem;

use foldhash::HashSet;
use itertools::Itertools;

use crate::ir::{Access, BinaryOp, For, ForKind, Function, Instruction, Op, Renaming, Value};
use crate::schedule::fits;
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::survey::affine::Definitions;
use crate::schedule::survey::effects::{sets_outer_variable, written_outside};
use crate::transform::accumulate::may_regroup;
use crate::types::{FloatMode, Formula, Operator, Type};

/// Has the host work out the bounds that it can.
pub fn settle_bounds(nest: &mut Nest) {
    let definitions = Definitions::of([&nest.prelude, &nest.body]);
    let Nest { function, body, conditions, .. } = nest;
    body.walk_mut(&mut |instruction| {
        let Op::For(For { start, end, .. }) = &mut instruction.op else { return };
        for bound in [start, end] {
            if function.as_formula(*bound).is_none()
                && let Some(formula) = definitions.formula(function, *bound)
            {
                conditions.extend(is_i32(&formula));
                *bound = function.launch(Type::I32, formula);
            }
        }
    });
}

/// The conditions that a formula's value is an `i32`.
pub fn is_i32(formula: &Formula) -> Vec<Formula> {
    let least = formula.clone().apply(Operator::Ge, i64::from(i32::MIN));
    if formula.operations() == 0 { Vec::new() } else { vec![least, fits(formula.clone())] }
}

/// Makes a loop parallel just if its iterations could run in different lanes or work-items.
///
/// A `forall` that writes a private object declared outside it cannot, since each would have its own.
pub fn classify(nest: &mut Nest) {
    let definitions = Definitions::of([&nest.prelude, &nest.body]);
    let function = &nest.function;
    nest.body.walk_mut(&mut |instruction| {
        let Op::For(repeat) = &mut instruction.op else { return };
        match repeat.kind {
            ForKind::Reduction => {}
            _ if sets_outer_variable(function, &repeat.body) => repeat.kind = ForKind::Serial,
            ForKind::Serial if is_independent(function, &definitions, repeat) => {
                repeat.kind = ForKind::PARALLEL
            }
            _ => {}
        }
    });
}

/// Whether each iteration has its own place along some axis of every tensor that the loop writes.
pub fn is_independent(function: &Function, definitions: &Definitions, repeat: &For) -> bool {
    let body = &repeat.body;
    let inner: HashSet<_> = body.walk().filter_map(Instruction::defines).collect();
    let is_own_place = |index: Value| {
        let sum = definitions.exact(function, index);
        sum.coefficient(&repeat.index) != 0 && !sum.terms.keys().any(|term| inner.contains(term))
    };
    let is_apart = |tensor| {
        let uses = body.walk().filter(|it| it.op.objects().contains(&&tensor));
        let places = uses.map(|it| {
            it.op.access().filter(|_| it.moved().is_some() && function.elements_touched(it) == 1)
        });
        let Some(places) = places.collect::<Option<Vec<&Access>>>() else { return false };
        (0..function[tensor].extents.len()).any(|axis| {
            let mut indices = places.iter().map(|place| place.indices[axis]);
            indices.all_equal_value().is_ok_and(|index| is_own_place(index.value))
        })
    };
    // Which fault comes first is part of what a `for` means.
    let is_ordered = |Instruction { op, .. }: &Instruction| op.can_fault(function) || op.prints();
    !body.escapes()
        && !body.walk().any(is_ordered)
        && written_outside(function, body).into_iter().all(is_apart)
}

/// Where order is free, has a loop go forwards through memory, and start at the same place in
/// every iteration around it.
pub fn orient(nest: &mut Nest, float: FloatMode) {
    let definitions = Definitions::of([&nest.prelude, &nest.body]);
    let (axes, mut conditions) = (nest.axes.clone(), Vec::new());
    nest.rewrite(|builder, mut instruction| {
        if let Op::For(repeat) = &mut instruction.op
            && (repeat.kind.is_parallel() || may_regroup(builder, repeat, float))
            && builder.as_formula(repeat.end).is_some()
            && let Some(hull) = reversible(builder, &definitions, repeat, &axes)
        {
            let span = hull.end.clone().apply(Operator::Sub, hull.start.clone());
            conditions.extend(is_i32(&span));
            let old = builder.computed(Type::I32, None);
            let body = Renaming::replacing(repeat.index, old).renamed(&mem::take(&mut repeat.body));
            repeat.body = builder.block(|builder| {
                let last = builder.exact_by(BinaryOp::Sub, repeat.end, 1);
                builder.define(old, Op::Exact(BinaryOp::Sub, last, repeat.index));
                builder.append(body);
            });
            repeat.end = match builder.as_formula(repeat.start) {
                Some(_) => builder.launch(Type::I32, span),
                None => builder.exact(BinaryOp::Sub, repeat.end, repeat.start),
            };
            repeat.start = builder.i32(0);
        }
        builder.push(instruction);
    });
    nest.conditions.append(&mut conditions);
}

/// The hull of a loop that would do better the other way round.
fn reversible(
    function: &Function,
    definitions: &Definitions,
    repeat: &For,
    axes: &[Axis],
) -> Option<Axis> {
    if let Some(range) = Axis::of(function, repeat) {
        let indices = repeat.body.walk().filter_map(|it| it.op.access()).flat_map(|it| &it.indices);
        let slopes =
            indices.map(|it| definitions.modular(function, it.value).coefficient(&repeat.index));
        return (slopes.map(i64::signum).sum::<i64>() < 0).then_some(range);
    }
    // Only a tile gains from a common start, so only a loop that reads along two axes is reversed.
    let is_tileable = axes.len() > 1 && repeat.kind == ForKind::Reduction;
    definitions
        .hull(function, repeat.index, [repeat.start, repeat.end], axes)
        .filter(|_| is_tileable)
}
