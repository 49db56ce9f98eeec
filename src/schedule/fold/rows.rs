//! Gives each iteration of a `forall` a group, or a CPU's lanes, for the folds along its row.
//!
//! All of a group's work-items run what only computes, so they agree on every private value.

use super::code::{Code, is_long};
use super::walk::Walk;
use super::{Kernels, operand};
use crate::analysis::variation::Variation;
use crate::ir::{BinaryOp, Block, Builder, Fence, For, ForKind, Function, Hint, Instruction, Op};
use crate::schedule::apply::define_indices;
use crate::schedule::hardware::Hardware;
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::survey::effects::{has_outward_effect, sets_outer_variable};
use crate::schedule::{Context, Variant, fits, product};
use crate::transform::stage::{Stage, StageKind};
use crate::types::{FloatMode, Operator};

/// A shorter row does not repay a group.
const LONG_ROW: i64 = 256;

/// Who runs one instruction of an iteration.
enum Piece {
    Everyone(Instruction),
    /// A brief one with an effect.
    One(Instruction),
    /// An inner `forall`, whose iterations the work-items take in turn.
    Shared(For, Axis),
    Fold(Box<Code>, Walk, Axis),
}

/// There is no such variant unless the stage folds along rows, and all else in it is a [`Piece`].
pub fn by_rows(stage: &Stage, tuning: &[Hint], context: Context) -> Option<Variant> {
    let folds = stage.function.body.walk().filter_map(Instruction::as_fold).count() as u32;
    if stage.kind != StageKind::Forall || folds == 0 {
        return None;
    }
    let Nest { function, prelude, axes, body, hints, span, .. } =
        Nest::with_folds(stage.clone(), tuning);
    if !hints.is_empty() {
        return None;
    }
    let hardware = context.hardware();
    let hardware = Hardware { local_bytes: hardware.local_bytes / folds, ..hardware };
    let pieces = body.instructions.into_iter();
    let pieces = pieces.map(|it| Piece::of(&function, it, hardware, context.float));
    let pieces: Vec<_> = pieces.collect::<Option<_>>()?;

    let mut variant = Variant { name: "rows".into(), ..Variant::default() };
    let (mut walks, items) = (Vec::new(), i64::from(hardware.group));
    for piece in &pieces {
        match piece {
            Piece::Fold(code, walk, range) => {
                let name = code.name(&function);
                variant.account.push(format!("in each iteration, `{name}` is taken by {walk}"));
                variant.preferences.push(range.count().apply(Operator::Ge, LONG_ROW));
                variant.conditions.push(fits(range.count()));
                walks.push(*walk);
            }
            Piece::Shared(_, range) => {
                let furthest = range.start.clone().apply(Operator::Max, range.end.clone());
                variant.conditions.push(fits(furthest.apply(Operator::Add, items)));
            }
            Piece::Everyone(_) | Piece::One(_) => {}
        }
    }
    let (&team, rows) = (walks.first()?, product(axes.iter().map(Axis::count)));
    variant.conditions.push(fits(rows.clone().apply(Operator::Mul, items)));
    let mut kernels = Kernels { function, prelude, span, context };
    variant.dispatches.push(kernels.dispatch(None, team, &rows, |builder, row| {
        define_indices(builder, &axes, row);
        pieces.into_iter().for_each(|piece| piece.emit(builder, team));
    }));
    Some(Variant { assumptions: kernels.assumptions(), ..variant })
}

impl Piece {
    fn of(
        function: &Function,
        instruction: Instruction,
        hardware: Hardware,
        float: FloatMode,
    ) -> Option<Self> {
        if let Some((repeat, fold)) = instruction.as_fold() {
            let suits = fold.may_regroup(function, &repeat.body, float);
            let code =
                Code::of(function, repeat).filter(|_| suits && is_along_row(function, repeat))?;
            return match Walk::best(function, &code, hardware) {
                Walk::Serial => None,
                walk => Some(Self::Fold(code.into(), walk, Axis::of(function, repeat)?)),
            };
        }
        let alone = Block::from(vec![instruction.clone()]);
        let is_brief = !is_long(function, &alone);
        if !has_outward_effect(function, &instruction) {
            return is_brief.then_some(Self::Everyone(instruction));
        }
        if instruction.result.is_some() || sets_outer_variable(function, &alone) {
            return None;
        }
        match instruction.op {
            _ if is_brief => Some(Self::One(instruction)),
            // On a CPU, the rules would do better with it.
            Op::For(repeat) if repeat.kind.is_parallel() && hardware.group > 1 => {
                Axis::of(function, &repeat).map(|range| Self::Shared(repeat, range))
            }
            _ => None,
        }
    }

    fn emit(self, builder: &mut Builder, team: Walk) {
        // What one work-item writes, another may read before or after.
        let wait = |builder: &mut Builder| {
            if team.items() > 1 {
                builder.barrier(Fence::LocalAndGlobal);
            }
        };
        match self {
            Self::Everyone(instruction) => return builder.push(instruction),
            Self::One(instruction) => team.once(builder, |builder| builder.push(instruction)),
            Self::Shared(repeat, _) => {
                wait(builder);
                let item = builder.work_item("get_local_id", 0);
                let start = builder.exact(BinaryOp::Add, repeat.start, item);
                let step = team.items() as i32;
                builder.run(Op::For(For { kind: ForKind::Serial, start, step, ..repeat }));
            }
            Self::Fold(code, walk, _) => {
                wait(builder);
                let so_far = walk.run_whole(builder, &code);
                operand::store(builder, &so_far, code.fields(), None);
            }
        }
        wait(builder);
    }
}

/// Whether a fold moves along the last axis of some tensor. One that goes down columns is better
/// left to neighbouring iterations, side by side.
fn is_along_row(function: &Function, repeat: &For) -> bool {
    let variation = Variation::along(function, &repeat.body, repeat.index);
    let places = repeat.body.walk().filter_map(|instruction| instruction.op.access());
    let places = places.filter(|place| function[place.object].is_global());
    places.filter_map(|place| place.indices.last()).any(|it| variation.varies(it.value))
}
