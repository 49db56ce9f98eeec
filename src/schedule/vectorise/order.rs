//! Whether a body's vectors can stay in the order that they have in memory.
//!
//! A blur of `u8x4` pixels treats every channel alike, so it need not part them. Each component is
//! then simply the next piece of the run, and nothing is shuffled.

use itertools::Itertools;

use super::{is_lanewise, moves_as_run};
use crate::analysis::variation::{Class, Pattern, Variation};
use crate::ir::{Block, Edge, Function, Instruction, Op};

/// Whether all that varies, indices apart, is vectors of one length that are treated lane by lane.
pub fn keeps_memory_order(function: &Function, body: &Block, variation: &Variation) -> bool {
    let is_varying = |value| variation.class(value) == Class::Varying;
    let varying = body.walk().filter_map(Instruction::defines).filter(|&value| is_varying(value));
    let Ok(lanes @ 2..) = varying.map(|value| function.ty(value).lanes).all_equal_value() else {
        return false;
    };
    let is_private = |&object| variation.is_own(object) && function[object].element.lanes == lanes;
    let outer = body.free_objects();
    !outer.into_iter().any(|object| variation.is_own(object))
        && body.walk().all(|instruction| match &instruction.op {
            op if variation.diverges(op) => false,
            _ if variation.is_shared(instruction) => true,
            Op::Load(access) | Op::Store(access, _) => {
                let element = function[access.object].element;
                let is_whole = instruction.moved().map(|it| function.ty(it)) == Some(element);
                let has_fill = access
                    .indices
                    .iter()
                    .any(|it| matches!(it.edge, Edge::Fill(fill) if variation.varies(fill)));
                let is_dense = access.indices.last().is_some_and(|it| it.edge == Edge::Inside)
                    && variation.pattern(access) == Pattern::Run(1)
                    && moves_as_run(function, &instruction.op, element, 1);
                let is_variable =
                    function[access.object].is_variable() && is_private(&access.object);
                is_whole && element.lanes == lanes && !has_fill && (is_dense || is_variable)
            }
            op @ (Op::Declare { .. } | Op::Accumulate(_)) => {
                op.objects().into_iter().all(is_private)
            }
            Op::If { .. } | Op::Copy(_) => true,
            _ if instruction.result.is_some_and(|result| !is_varying(result)) => true,
            _ => is_lanewise(function, instruction),
        })
}
