//! The two ways in which sums keep their finished blocks.

use super::levels::Levels;
use crate::ir::{BinaryOp, Builder, Object};

pub enum Subtotals {
    /// Each sum, and a variable that its blocks are added to in turn. So are they in the lowest of
    /// the levels, so until that is full this gives the same bits in far less code.
    Running(Vec<(Object, Object)>),
    Levels(Levels),
}

impl Subtotals {
    pub fn declare(builder: &mut Builder, sums: &[Object], has_few_blocks: bool) -> Self {
        if !has_few_blocks {
            return Self::Levels(Levels::declare(builder, sums));
        }
        let pairs = sums.iter().map(|&sum| {
            let zero = builder.zero(builder[sum].element);
            (sum, builder.variable("subtotal", zero))
        });
        Self::Running(pairs.collect())
    }

    /// Empties the sums.
    pub fn end_block(&self, builder: &mut Builder) {
        match self {
            Self::Running(pairs) => pairs.iter().for_each(|&(sum, subtotal)| {
                add_to(builder, subtotal, sum);
                let zero = builder.zero(builder[sum].element);
                builder.assign(sum, zero);
            }),
            Self::Levels(levels) => levels.end_block(builder),
        }
    }

    /// Leaves the sums with their totals.
    pub fn finish(&self, builder: &mut Builder) {
        match self {
            Self::Running(pairs) => {
                pairs.iter().for_each(|&(sum, subtotal)| add_to(builder, sum, subtotal))
            }
            Self::Levels(levels) => levels.finish(builder),
        }
    }
}

fn add_to(builder: &mut Builder, total: Object, part: Object) {
    let [so_far, part] = [total, part].map(|it| builder.read(it));
    let both = builder.binary(BinaryOp::Add, so_far, part);
    builder.assign(total, both);
}
