//! The loops among stages that the host must not count, since their ranges may wrap.
//!
//! The host refuses a range that overflows. A loop that is only around reductions is ordinary code,
//! whose arithmetic wraps, unless the kernel has both in its own text and under no branch.

use super::body::Body;
use super::jump::FrameKind;
use crate::diagnostic::CallId;
use crate::ir::{Block, ForKind, Instruction, Value};
use crate::types::Operator;

impl Body<'_, '_> {
    /// Whether a step of a launch-time expression may overflow, or it uses the variable of a loop
    /// whose range may.
    pub fn may_wrap(&mut self, value: Value) -> bool {
        let Some((operator, left, right)) = self.recipes.of(value) else {
            return self.recipes.wrapping.contains(&value);
        };
        let zero = self.ir.i32(0);
        let may_overflow = match operator {
            Operator::Add | Operator::Mul | Operator::Shl => true,
            Operator::Sub => !self.is_at_most(zero, left) || !self.is_at_most(zero, right),
            Operator::Div | Operator::CeilDiv => !self.is_at_most(zero, right),
            _ => false,
        };
        may_overflow || self.may_wrap(left) || self.may_wrap(right)
    }

    /// Whether a loop with this body is ordinary code. The host would know its index as `counter`.
    pub fn is_ordinary_loop(&self, body: &Block, counter: &str) -> bool {
        let is_in_plain_sight = self.guards == 0
            && self.frames.iter().all(|it| matches!(it.kind, FrameKind::Serial { ranges: 1.. }));
        let mut sizes = body.uses().filter_map(|it| self.ir.as_formula(it));
        !(is_in_plain_sight && shows_reduction(body))
            && body.walk().all(|it| !self.ir.is_explicit_stage(it))
            && sizes.all(|it| !it.mentions(counter))
    }
}

/// Whether a reduction of the kernel's own stands in the block, under nothing but the host's loops.
fn shows_reduction(block: &Block) -> bool {
    let shows = |instruction: &Instruction| match instruction.as_for() {
        Some(repeat) if repeat.kind == ForKind::Stages => shows_reduction(&repeat.body),
        Some(repeat) => {
            repeat.kind == ForKind::Reduction && instruction.span.call == CallId::default()
        }
        None => false,
    };
    block.instructions.iter().any(shows)
}
