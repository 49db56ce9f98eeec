//! Makes an axis of the nest out of a parallel loop that is all that its body does.

use std::mem;

use foldhash::HashSet;

use super::loops::is_i32;
use crate::ir::{BinaryOp, Comparison, For, Function, Instruction, Object, Op};
use crate::schedule::fits;
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::survey::affine::Definitions;
use crate::schedule::survey::effects::written;

/// The most instructions before the loop, which each of its iterations will then repeat.
const MOST_SUNK: usize = 16;

pub fn absorb(nest: &mut Nest) {
    while let Some(axis) = next_axis(nest) {
        nest.conditions.extend([is_i32(&axis.start), is_i32(&axis.end)].concat());
        nest.conditions.push(fits(axis.count()));
        nest.rebuild(|builder, mut before| {
            let Some(Op::For(repeat)) = before.instructions.pop().map(|last| last.op) else {
                unreachable!("the body ends with the loop")
            };
            let For { index, start, end, mut body, .. } = repeat;
            builder.append(before);
            let mut within = builder.bool(true);
            for (comparison, bound) in [(Comparison::Ge, start), (Comparison::Lt, end)] {
                if builder.as_formula(bound).is_none() {
                    let holds = builder.compare(comparison, index, bound);
                    within = builder.binary(BinaryOp::And, within, holds);
                }
            }
            builder.when(within, |builder| _ = builder.append(mem::take(&mut body)));
        });
        nest.axes.push(axis);
        nest.simplify();
    }
}

/// The loop's range, or the box around a triangle that has work enough to be worth tiling.
fn next_axis(nest: &Nest) -> Option<Axis> {
    let function = &nest.function;
    let (last, before) = nest.body.instructions.split_last()?;
    let repeat = last.as_for().filter(|it| it.kind.is_parallel() && !it.body.escapes())?;
    // A short loop is better written out, and a hint may count on its being an inner one.
    let is_named =
        |name: &str| nest.hints.iter().any(|hint| hint.variable.as_deref() == Some(name));
    if before.len() > MOST_SUNK
        || !before.iter().all(|it| is_repeatable(function, it, &written(function, &nest.body)))
        || function.trip_count(repeat).is_some_and(|trips| trips <= super::unroll::MOST_TRIPS)
        || is_named(nest.name(repeat.index))
    {
        return None;
    }
    let bounds = [repeat.start, repeat.end];
    // A band would fill too little of its box.
    let is_triangle = bounds.iter().any(|&bound| function.as_formula(bound).is_some());
    Axis::of(function, repeat).or_else(|| {
        let definitions = Definitions::of([&nest.prelude, &nest.body]);
        let hull = definitions.hull(function, repeat.index, bounds, &nest.axes);
        hull.filter(|_| is_triangle && repeat.body.has_loop())
    })
}

pub fn is_repeatable(
    function: &Function,
    Instruction { op, .. }: &Instruction,
    written: &HashSet<Object>,
) -> bool {
    let reads_input = matches!(op, Op::Load(access) if !written.contains(&access.object));
    (op.is_pure() || reads_input) && !op.can_fault(function)
}
