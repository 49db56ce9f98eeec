//! Refuses a barrier or a group function that only some work-items of a group might reach.

use itertools::Itertools;

use super::uniformity::{Cause, Uniformity};
use crate::builtin::Effect;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Function, Op};

/// One error for each such call in an inlined entry point.
pub fn barriers(function: &Function) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for launch in function.body.walk() {
        let Op::Launch { body, .. } = &launch.op else { continue };
        let uniformity = Uniformity::of(function, body);
        for call in body.walk() {
            if let Op::Builtin(builtin, _) = call.op
                && builtin.effect() == Effect::Collective
                && let [nearest, .., origin] = uniformity.causes(call)[..]
            {
                errors.push(divergent(builtin.name(), call.span, nearest, origin));
            }
        }
    }
    errors.into_iter().unique_by(|error| error.labels[0].0).collect()
}

fn divergent(name: &str, call: Span, nearest: (Cause, Span), origin: (Cause, Span)) -> Diagnostic {
    let hint = match nearest.0 {
        Cause::Bound | Cause::Break => {
            "give the loop the same number of iterations in every work-item, and put the work that \
             only some of them do under an `if` inside it"
        }
        _ => "let every work-item get to this call, and put only the work around it under an `if`",
    };
    let message = format!("some work-items of a group might not reach this `{name}`");
    let error = Diagnostic::new(Code::DivergentBarrier, message)
        .label(call, "this waits for the whole group")
        .label(nearest.1, describe(nearest.0))
        .label(origin.1, describe(origin.0));
    match (origin.0, nearest.0) {
        (Cause::Read, Cause::Bound) => error.hint(
            "to count up to a value in shared memory, pass it through `work_group_reduce_max(…)`, \
             which is the same in every work-item",
        ),
        (Cause::Read, _) => error.hint(
            "to act on a flag in shared memory, test it through `work_group_any(…)`, which is the \
             same in every work-item",
        ),
        _ => error,
    }
    .hint(hint)
}

fn describe(cause: Cause) -> &'static str {
    match cause {
        Cause::Call => "this differs between work-items",
        Cause::Read => "work-items write this memory, so they may read different values",
        Cause::Branch => "work-items can part ways here",
        Cause::Bound => "work-items can run this loop a different number of times",
        Cause::Break => "only some work-items may leave the loop here",
        Cause::Continue => "only some work-items may skip the rest of the iteration here",
    }
}
