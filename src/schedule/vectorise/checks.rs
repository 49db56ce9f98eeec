//! Checks the indices of all the lanes of a gather or scatter at once.

use itertools::Itertools;

use super::Vectoriser;
use crate::ir::{BinaryOp, Builder, Comparison, Edge, Instruction, Op, UnaryOp, Value};
use crate::signature::Fault;
use crate::types::{Scalar, Type};

/// The indices along one axis, without their signs, and which of them are out of range.
struct Strays {
    axis: usize,
    indices: Value,
    are_outside: Value,
}

impl Vectoriser<'_, '_> {
    /// Does an access for each active lane in turn. If any lane would fault, none does it.
    pub(super) fn gather(&mut self, instruction: &Instruction) -> Vec<Value> {
        let mut inside = instruction.clone();
        let is_one_element = self.builder.elements_touched(instruction) == 1;
        let Some(access) =
            inside.op.access_mut().filter(|it| is_one_element && !self.variation.is_own(it.object))
        else {
            return self.lane_by_lane(instruction);
        };
        let data = self.builder[access.object].clone();
        let checked =
            access.indices.iter_mut().enumerate().filter(|(_, it)| it.edge == Edge::Fault);
        let strays = checked.map(|(axis, index)| {
            index.edge = Edge::Inside;
            self.strays(axis, index.value, data.extents[axis])
        });
        let strays = strays.collect_vec();
        let masks = strays.iter().map(|strays| strays.are_outside);
        let Some(faulting) = masks.reduce(|a, b| self.builder.binary(BinaryOp::Or, a, b)) else {
            return self.lane_by_lane(instruction);
        };
        let faults = self.builder.builtin("any", Type::BOOL, &[faulting]);
        self.either(instruction, faults, |this, faults| {
            if !faults {
                return this.lane_by_lane(&inside);
            }
            for Strays { axis, indices, are_outside } in &strays {
                let fails = this.builder.builtin("any", Type::BOOL, &[*are_outside]);
                let details = [least(this.builder, *indices, *are_outside), data.extents[*axis]];
                let condition = this.builder.unary(UnaryOp::Not, fails);
                let fault = Fault::Index { of: data.source_name().to_owned(), axis: *axis };
                this.builder.run(Op::Check { condition, fault, details: Some(details) });
            }
            Vec::new()
        })
    }

    fn strays(&mut self, axis: usize, index: Value, extent: Value) -> Strays {
        let [indices, limit] = [index, extent].map(|value| {
            let all = self.component(value, 0);
            self.builder.convert(all, Scalar::U32)
        });
        let outside = self.builder.compare(Comparison::Ge, indices, limit);
        let are_outside =
            self.mask.map_or(outside, |mask| self.builder.binary(BinaryOp::And, mask, outside));
        Strays { axis, indices, are_outside }
    }
}

/// The least of the `chosen` lanes of unsigned `indices`, with its sign again.
fn least(builder: &mut Builder, indices: Value, chosen: Value) -> Value {
    let greatest = builder.integer(builder.ty(indices), u32::MAX);
    let mut rest = builder.select(chosen, indices, greatest);
    while let half @ 1.. = builder.ty(rest).lanes / 2 {
        let [low, high] = [0, half].map(|first| builder.swizzle(rest, first..first + half));
        rest = builder.binary(BinaryOp::Min, low, high);
    }
    builder.convert(rest, Scalar::I32)
}
