//! If-conversion: both arms of a branch run, and each changes something only where it would have.
//!
//! A mask such as `if j <= i` then no longer hides the loops and loads under it from the rules.

use std::mem;

use foldhash::HashSet;

use super::loops::is_independent;
use crate::ir::{Block, Edge, For, Function, Instruction, Object, Op, UnaryOp};
use crate::schedule::branches::predicated;
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::survey::affine::Definitions;
use crate::schedule::survey::effects::{lasting, touches};
use crate::transform::prove;
use crate::transform::stage::Temporary;

/// `None` if there is no branch around a loop or an access, or if the nest could then fault or race.
pub fn without_branches(nest: &Nest) -> Option<Nest> {
    let results = lasting(nest);
    let is_convertible =
        |function: &Function, it: &Instruction| is_convertible(function, it, &results);
    nest.body.walk().find(|it| is_convertible(&nest.function, it))?;
    let mut nest = nest.clone();
    let temporaries = nest.temporaries.clone();
    nest.rewrite(|builder, instruction| {
        let converts = is_convertible(builder, &instruction);
        let (condition, arms) = match instruction.op {
            Op::If { condition, then, otherwise } if converts => (condition, [then, otherwise]),
            _ => return builder.push(instruction),
        };
        let mut conditions = [condition, builder.unary(UnaryOp::Not, condition)].into_iter();
        let values = arms.map(|mut arm| {
            unprove(&mut arm, &temporaries);
            let arm = predicated(builder, arm, conditions.next().expect("each arm has one"), &[]);
            builder.append(arm)
        });
        if let (Some(result), [Some(if_true), Some(if_false)]) = (instruction.result, values) {
            builder.define(result, Op::Select { condition, if_true, if_false });
        }
    });
    let (mut function, innermost) = (nest.as_function(), nest.axes.last()?.index);
    nest.conditions.extend(prove(&mut function, &[], true));
    let whole = mem::take(&mut function.body);
    nest.body =
        whole.walk().filter_map(Instruction::as_for).find(|it| it.index == innermost)?.body.clone();
    nest.function = function;
    nest.simplify();
    let (function, definitions) = (&nest.function, Definitions::of([&nest.prelude, &nest.body]));
    // An iteration of a `forall` now stores where only another used to.
    let may_race = |it: &For| it.kind.is_parallel() && !is_independent(function, &definitions, it);
    let is_unsafe =
        nest.body.walk().any(|it| it.op.can_fault(function)) || nest.loops().any(may_race);
    (!is_unsafe).then_some(nest)
}

fn is_convertible(function: &Function, branch: &Instruction, results: &HashSet<Object>) -> bool {
    let is_access =
        |it: &Instruction| it.op.access().is_some_and(|it| !function[it.object].is_variable());
    let can_run_anyway = |Instruction { op, .. }: &Instruction| match op {
        Op::For(repeat) => Axis::of(function, repeat).is_some(),
        Op::If { .. } | Op::Declare { .. } | Op::Load(_) | Op::Store(..) | Op::Accumulate(_) => {
            true
        }
        _ => op.is_pure(),
    };
    matches!(branch.op, Op::If { .. })
        && branch.walk().any(is_access)
        && branch.walk().all(can_run_anyway)
        && !touches(branch, results)
}

/// Puts back the checks that the condition may have served to remove.
fn unprove(arm: &mut Block, temporaries: &[Temporary]) {
    arm.walk_mut(&mut |Instruction { op, .. }| match op {
        &mut Op::Exact(operator, a, b) => *op = Op::Binary(operator, a, b),
        Op::Extract { lane, .. } | Op::Insert { lane, .. } => lane.edge = Edge::Fault,
        Op::Load(place) | Op::Store(place, _) => {
            let temporary = temporaries.iter().find(|it| it.tensor == place.object);
            for (axis, index) in place.indices.iter_mut().enumerate() {
                if index.edge == Edge::Inside
                    && !temporary.is_some_and(|it| it.outer.contains(&axis))
                {
                    index.edge = Edge::Fault;
                }
            }
        }
        _ => {}
    });
}
