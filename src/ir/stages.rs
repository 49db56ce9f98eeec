//! Which code among stages the host must take part in.

use super::{Block, For, ForKind, Function, Instruction, ObjectKind, Op};

/// A reduction with fewer steps than this is not worth a dispatch of its own.
pub const SMALL_REDUCTION: u32 = 1024;

impl Function {
    /// Whether an instruction among stages is one, or is control around one. Any other is better
    /// run whole in one work-item than with a launch for each step.
    pub fn holds_stages(&self, instruction: &Instruction) -> bool {
        match &instruction.op {
            _ if self.is_explicit_stage(instruction) => true,
            Op::For(repeat) => match repeat.kind {
                ForKind::Parallel { .. } | ForKind::Stages => true,
                ForKind::Reduction | ForKind::Fold(_) => self.is_long(repeat),
                ForKind::Serial | ForKind::Short | ForKind::Unrolled | ForKind::Rolled => false,
            },
            op => op.blocks().into_iter().any(|block| self.has_stages(block)),
        }
    }

    /// Whether an instruction among stages is one that no single work-item could stand in for.
    pub fn is_explicit_stage(&self, instruction: &Instruction) -> bool {
        match &instruction.op {
            Op::Launch { .. } | Op::Swap(_) => true,
            Op::Declare { object, .. } => self[*object].kind == ObjectKind::Scratch,
            op => matches!(op, Op::For(repeat) if repeat.kind.is_parallel()),
        }
    }

    pub fn has_stages(&self, block: &Block) -> bool {
        block.instructions.iter().any(|instruction| self.holds_stages(instruction))
    }

    /// Whether a reduction or a fold may have enough steps to be spread over the device.
    pub fn is_long(&self, reduction: &For) -> bool {
        let steps = |repeat: &For| self.trip_count(repeat).map(u64::from);
        let mut loops = reduction.body.walk().filter_map(|inner| match &inner.op {
            Op::For(repeat) => Some(steps(repeat)),
            Op::Loop(_) => Some(None),
            _ => None,
        });
        let total = steps(reduction)
            .and_then(|own| loops.try_fold(own, |total, steps| total.checked_mul(steps?)));
        total.is_none_or(|total| total >= SMALL_REDUCTION.into())
    }
}
