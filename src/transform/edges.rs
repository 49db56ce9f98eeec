//! Turns the edge modes of loads into index arithmetic.

use itertools::Itertools;

use crate::ir::{
    Access, BinaryOp, Builder, Comparison, Edge, Function, Index, Instruction, Op, Value,
};
use crate::types::{Formula, Operator, Scalar};

/// Leaves only [`Edge::Inside`] and [`Edge::Fault`].
///
/// With `settle` the code has no branches, since it assumes that an element exists to be read in
/// place of a missing one. The launch conditions that say so are returned.
pub fn lower_edges(function: &mut Function, settle: bool) -> Vec<Formula> {
    let mut conditions = Vec::new();
    function.rewrite(|builder, instruction| match instruction {
        Instruction { result: Some(result), op: Op::Load(access), .. } => {
            let mut load = Load { builder, settle, conditions: &mut conditions };
            load.lower(result, access);
        }
        _ => builder.push(instruction),
    });
    conditions.into_iter().unique().collect()
}

/// Whether `index` is in `0..extent`, in one comparison.
pub fn is_in_range(builder: &mut Builder, index: Value, extent: Value) -> Value {
    let [index, extent] = [index, extent].map(|value| builder.convert(value, Scalar::U32));
    builder.compare(Comparison::Lt, index, extent)
}

struct Load<'a, 'f> {
    builder: &'a mut Builder<'f>,
    settle: bool,
    conditions: &'a mut Vec<Formula>,
}

impl Load<'_, '_> {
    fn lower(&mut self, result: Value, mut access: Access) {
        let (extents, skip) = (self.builder[access.object].extents.clone(), access.skip);
        let (mut inside, mut fill, mut is_safe) = (self.builder.bool(true), None, true);
        for (index, &extent) in access.indices.iter_mut().zip(&extents) {
            if matches!(index.edge, Edge::Inside | Edge::Fault) {
                continue;
            }
            let is_occupied = self.is_occupied(extent);
            *index = if let Edge::Fill(value) = index.edge {
                let in_range = is_in_range(self.builder, index.value, extent);
                inside = self.builder.binary(BinaryOp::And, inside, in_range);
                (fill, is_safe) = (Some(value), is_safe && is_occupied);
                let first = self.builder.i32(0);
                Index {
                    value: self.builder.select(in_range, index.value, first),
                    edge: Edge::Inside,
                }
            } else {
                let edge = if is_occupied { Edge::Inside } else { Edge::Fault };
                Index { value: self.fold_back(*index, extent), edge }
            };
        }
        let Some(fill) = fill else { return self.builder.define(result, Op::Load(access)) };
        let builder = &mut *self.builder;
        let (ty, element) = (builder.ty(result), builder.ty(fill));
        let fill = builder.swizzle(fill, (0..ty.lanes).map(|lane| (skip + lane) % element.lanes));
        let value = if is_safe && access.is_inside() {
            let element = builder.compute(ty, Op::Load(access));
            builder.select(inside, element, fill)
        } else {
            builder.choose(inside, |builder| builder.compute(ty, Op::Load(access)), |_| fill)
        };
        builder.define(result, Op::Copy(value));
    }

    /// Whether the code may assume that an axis has an element.
    fn is_occupied(&mut self, extent: Value) -> bool {
        match self.builder.as_formula(extent) {
            Some(Formula::Constant(extent)) => extent > 0,
            Some(extent) if self.settle => {
                self.conditions.push(extent.apply(Operator::Gt, 0));
                true
            }
            _ => false,
        }
    }

    /// The index that a mode reads. On an empty axis it is 0, which then faults.
    fn fold_back(&mut self, Index { value, edge }: Index, extent: Value) -> Value {
        let builder = &mut *self.builder;
        let (zero, one) = (builder.i32(0), builder.i32(1));
        let length = builder.binary(BinaryOp::Max, extent, one);
        let last = builder.exact(BinaryOp::Sub, length, one);
        if edge == Edge::Clamp {
            let at_least_first = builder.binary(BinaryOp::Max, value, zero);
            return builder.binary(BinaryOp::Min, at_least_first, last);
        }
        // Most indices are in range, and should not pay for a division.
        let in_range = is_in_range(builder, value, length);
        builder.choose(
            in_range,
            |_| value,
            |builder| {
                let [value, length, last] =
                    [value, length, last].map(|v| builder.convert(v, Scalar::I64));
                // A mirrored axis runs forwards, then backwards from `turn - length`.
                let (period, turn) = match edge {
                    Edge::Mirror => {
                        let period = builder.exact_by(BinaryOp::Mul, length, 2);
                        (period, Some(builder.exact_by(BinaryOp::Sub, period, 1)))
                    }
                    Edge::Reflect => {
                        let turn = builder.exact_by(BinaryOp::Mul, last, 2);
                        let one = builder.convert(one, Scalar::I64);
                        (builder.binary(BinaryOp::Max, turn, one), Some(turn))
                    }
                    _ => (length, None),
                };
                let remainder = builder.exact(BinaryOp::Rem, value, period);
                let positive = builder.exact(BinaryOp::Add, remainder, period);
                let mut phase = builder.exact(BinaryOp::Rem, positive, period);
                if let Some(turn) = turn {
                    let backwards = builder.exact(BinaryOp::Sub, turn, phase);
                    phase = builder.binary(BinaryOp::Min, phase, backwards);
                }
                builder.convert(phase, Scalar::I32)
            },
        )
    }
}
