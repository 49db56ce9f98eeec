//! Which values to pack, so that panels are no larger than the tensors that they are made from.
//!
//! Narrow weights stay narrow, and are widened as they are read, once for all the rows of a tile.

use itertools::Itertools;

use super::cost;
use crate::ir::BinaryOp::{And, Shr};
use crate::ir::{Function, Op, Value};
use crate::schedule::survey::reuse::{Movable, Movables};

/// The most operations to repeat for each tile, rather than store what they give.
const MOST_OPERATIONS: usize = 12;
/// The iterations to suppose of a loop whose length is not a constant.
const LONG: u32 = 1 << 10;

/// The values to pack along an axis in place of some that are computed from them.
pub fn narrowest(
    function: &Function,
    movables: &Movables,
    values: &[Movable],
    along: Value,
) -> Vec<Movable> {
    let cutter = Cutter { function, movables, along };
    let parts = values.iter().flat_map(|value| match cutter.operations(value) {
        ..=MOST_OPERATIONS => cutter.parts(value.clone()),
        _ => vec![value.clone()],
    });
    // An element may be loaded twice, as for the two halves of a byte.
    parts
        .unique_by(|part| (movables.definitions.get(part.value), function.ty(part.value)))
        .collect()
}

struct Cutter<'a> {
    function: &'a Function,
    movables: &'a Movables<'a>,
    along: Value,
}

impl Cutter<'_> {
    fn parts(&self, whole: Movable) -> Vec<Movable> {
        let last = whole.recipe.instructions.last().expect("a recipe ends with its value");
        let source: f64 = self.loads(&whole).map(|load| self.bytes(&load)).sum();
        let is_cheap = last.op.is_pure() && cost::unit(self.function, last) <= 1.0;
        // The fields of a byte share its panel.
        let is_field = matches!(last.op, Op::Binary(And | Shr, ..) | Op::Exact(And | Shr, ..));
        if !is_cheap || (self.bytes(&whole) <= source && !is_field) {
            return vec![whole];
        }
        let operands = last.uses().unique().filter_map(|operand| self.data(operand));
        operands.flat_map(|operand| self.parts(operand)).collect()
    }

    /// A value that is made of what is read along the axis.
    fn data(&self, value: Value) -> Option<Movable> {
        let movable = self.movables.get(value).filter(|it| it.indices.contains(&self.along))?;
        let reads = self.loads(&movable).next().is_some();
        reads.then_some(movable)
    }

    fn loads(&self, of: &Movable) -> impl Iterator<Item = Movable> {
        let loads = of.recipe.walk().filter(|step| matches!(step.op, Op::Load(_)));
        loads.filter_map(|load| self.movables.get(load.result?))
    }

    fn operations(&self, of: &Movable) -> usize {
        let steps = of.recipe.walk().filter(|step| step.op.is_pure());
        steps.filter_map(|step| self.data(step.result?)).count()
    }

    /// What its panels would take for one iteration of the axis.
    fn bytes(&self, of: &Movable) -> f64 {
        let loops = of.loops.iter().filter(|axis| of.indices.contains(&axis.index));
        let counts = loops.map(|axis| {
            let period = of.quotient(self.function, axis).map_or(1, |(_, period)| period);
            f64::from(axis.constant_count().unwrap_or(LONG).div_ceil(period))
        });
        counts.product::<f64>() * self.function.ty(of.value).padded_size() as f64
    }
}
