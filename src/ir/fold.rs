//! Loops that combine their elements with the author's own function.

use super::{BinaryOp, Block, For, ForKind, Function, Instruction, Object, Op};
use crate::types::FloatMode;

/// The two operands of an associative combiner, with an object for each field. Both are declared
/// before the loop, and `so_far` starts as the identity.
///
/// The loop means what a serial one does. A step writes its element to `next`, perhaps under a
/// filter or in further ranges, and the code from there to the last write of `so_far` is the
/// combiner. A step has no other effect. A scan then stores `so_far`, where no other iteration looks.
///
/// A schedule may give the combiner any operands, so no analysis may assume anything of theirs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    pub so_far: Vec<Object>,
    pub next: Vec<Object>,
}

/// The body of a fold's loop: `step`, which holds `combiner`, and then `output`.
pub struct FoldParts<'b> {
    pub step: &'b [Instruction],
    pub combiner: &'b [Instruction],
    /// Empty for a reduction.
    pub output: &'b [Instruction],
}

impl Fold {
    /// There are none if no step can reach the combiner.
    pub fn parts<'b>(&self, function: &Function, body: &'b Block) -> Option<FoldParts<'b>> {
        let (step, output) =
            body.instructions.split_at(last_write(function, body, &self.so_far)? + 1);
        Some(FoldParts { step, combiner: self.combiner(function, body)?, output })
    }

    /// Whether the steps may be grouped otherwise, which shows in the rounding of float arithmetic.
    pub fn may_regroup(&self, function: &Function, body: &Block, float: FloatMode) -> bool {
        let rounds = |Instruction { result, op, .. }: &Instruction| {
            let computed = match op {
                Op::Binary(BinaryOp::Min | BinaryOp::Max, ..) => None,
                Op::Builtin(call, _) if matches!(call.name(), "fmin" | "fmax" | "fabs") => None,
                Op::Binary(..) | Op::Builtin(..) => *result,
                Op::Accumulate(step) => Some(step.values[0]),
                _ => None,
            };
            computed.is_some_and(|value| function.ty(value).scalar.is_float())
        };
        self.combiner(function, body).is_some_and(|combiner| {
            float != FloatMode::Strict || !combiner.iter().flat_map(Instruction::walk).any(rounds)
        })
    }

    fn combiner<'b>(&self, function: &Function, block: &'b Block) -> Option<&'b [Instruction]> {
        let given = last_write(function, block, &self.next)?;
        let combined = last_write(function, block, &self.so_far)?;
        if given < combined {
            return Some(&block.instructions[given + 1..=combined]);
        }
        let mut within = block.instructions[combined].op.blocks().into_iter();
        within.find_map(|inner| self.combiner(function, inner))
    }
}

impl Instruction {
    pub fn as_fold(&self) -> Option<(&For, &Fold)> {
        let repeat = self.as_for()?;
        if let ForKind::Fold(fold) = &repeat.kind { Some((repeat, fold)) } else { None }
    }
}

impl Block {
    /// Makes each fold the serial loop that it means.
    pub fn serialise_folds(&mut self) {
        self.walk_mut(&mut |instruction| {
            if let Op::For(For { kind: kind @ ForKind::Fold(_), .. }) = &mut instruction.op {
                *kind = ForKind::Serial;
            }
        });
    }
}

fn last_write(function: &Function, block: &Block, objects: &[Object]) -> Option<usize> {
    block.instructions.iter().rposition(|instruction| {
        instruction.walk().flat_map(|it| it.op.written(function)).any(|it| objects.contains(&it))
    })
}
