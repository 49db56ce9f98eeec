//! How long the sums are whose accuracy suffers from their length.

use itertools::Itertools;

use super::affine::Definitions;
use crate::ir::{Block, Function, Instruction, Object, Op, Value};
use crate::schedule::nest::Axis;
use crate::transform::cascade::open_sums;
use crate::types::{Formula, Operator};

/// A bound on the terms of each such sum in `body`, if the launch can give one for all. `trips` are
/// those of the loops that will not run their whole ranges.
pub fn lengths(
    function: &Function,
    body: &Block,
    axes: &[Axis],
    trips: &[(Value, Formula)],
) -> Option<Vec<Formula>> {
    let counter = Counter { function, definitions: Definitions::of([body]), axes, trips };
    let sums = body.walk().flat_map(|instruction| {
        let open = instruction.as_for().into_iter().flat_map(|it| open_sums(function, it));
        open.map(move |sum| (sum, instruction))
    });
    let outermost = sums.unique_by(|&(sum, _)| sum);
    outermost.map(|(sum, repeat)| counter.terms(sum, repeat)).collect()
}

struct Counter<'n> {
    function: &'n Function,
    definitions: Definitions,
    axes: &'n [Axis],
    trips: &'n [(Value, Formula)],
}

impl Counter<'_> {
    /// The most that an instruction adds to a sum.
    fn terms(&self, sum: Object, Instruction { op, .. }: &Instruction) -> Option<Formula> {
        let mut terms = Formula::from(i64::from(op.objects().contains(&&sum)));
        for inner in op.blocks().into_iter().flat_map(|block| &block.instructions) {
            terms = terms.apply(Operator::Add, self.terms(sum, inner)?);
        }
        let repeat = match op {
            Op::For(repeat) if terms != 0.into() => repeat,
            _ => return Some(terms),
        };
        if let Some((_, trips)) = self.trips.iter().find(|(index, _)| *index == repeat.index) {
            return Some(trips.clone().apply(Operator::Mul, terms));
        }
        let (function, bounds) = (self.function, [repeat.start, repeat.end]);
        let range = Axis::of(function, repeat)
            .or_else(|| self.definitions.hull(function, repeat.index, bounds, self.axes))?;
        Some(range.count().apply(Operator::Mul, terms))
    }
}
