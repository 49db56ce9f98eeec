//! Makes a nest of its own out of a contraction that is only the first thing an iteration does.
//!
//! Iterations are independent, so all of them may do that before any does the rest.

use super::axes::is_repeatable;
use crate::schedule::nest::Nest;
use crate::schedule::survey::effects::written;

/// The nest up to its first inner `forall`, and the nest without that, if it holds another loop.
pub fn distribute(nest: &Nest) -> Option<[Nest; 2]> {
    let (body, written) = (&nest.body.instructions, written(&nest.function, &nest.body));
    let position = body.iter().position(|it| !is_repeatable(&nest.function, it, &written))?;
    body[position].as_for().filter(|it| it.kind.is_parallel() && it.body.has_loop())?;
    // A temporary does not outlast its iteration.
    let is_free = nest.hints.is_empty() && nest.temporaries.is_empty();
    if position + 1 == body.len() || nest.axes.is_empty() || !is_free {
        return None;
    }
    let (mut first, mut rest) = (nest.clone(), nest.clone());
    first.body.instructions.truncate(position + 1);
    rest.body.instructions.remove(position);
    Some([first, rest])
}
