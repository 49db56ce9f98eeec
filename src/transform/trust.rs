//! What `--unchecked` does before scheduling, so that no schedule works round a check that will go.

use crate::ir::{Edge, Function};

/// Takes every index that could fault to be in range.
pub fn trust_indices(function: &mut Function) {
    function.body.walk_mut(&mut |instruction| {
        let indices = instruction.op.access_mut().into_iter().flat_map(|it| &mut it.indices);
        indices.filter(|it| it.edge == Edge::Fault).for_each(|index| index.edge = Edge::Inside);
    });
}
