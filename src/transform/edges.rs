//! Turns the edge modes of loads into index arithmetic.

use itertools::Itertools;

use crate::ir::edge::{fold_back, is_in_range};
use crate::ir::{Access, BinaryOp, Builder, Edge, Function, Index, Instruction, Op, Value};
use crate::types::{Formula, Operator};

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
                Index { value: fold_back(self.builder, *index, extent), edge }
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
}
