//! The schedule for a tile of dot products whose loops are long enough to need no narrower tiles.
//!
//! The tails of nested loops multiply, until they are most of what the driver has to build.

use crate::analysis::variation::{Pattern, Variation};
use crate::ir::ForKind;
use crate::schedule::decisions::{Remainder, Schedule, Tiling};
use crate::schedule::nest::Nest;
use crate::schedule::survey::effects::is_repeatable;
use crate::transform::accumulate::accumulators;
use crate::types::Operator;

/// `fast`, with the last vector of each reduction shifted back, and so too the last tile of a row.
/// `None` unless it jams iterations, and every loop that it runs in lanes can be shifted.
pub fn in_whole_tiles(nest: &Nest, fast: &Schedule) -> Option<Schedule> {
    let columns = fast.axes.iter().rposition(|it| it.copies > 1)?;
    if fast.inner.is_empty() || !fast.inner.iter().all(|it| can_shift(nest, it)) {
        return None;
    }
    let mut schedule = Schedule { name: "dots".into(), is_abridged: true, ..fast.clone() };
    schedule.inner.iter_mut().for_each(|it| it.remainder = Remainder::Shifted);
    for tiling in &schedule.inner {
        let count = fast.count(nest, tiling.of)?;
        schedule.preferences.push(count.apply(Operator::Ge, i64::from(tiling.lanes)));
    }
    let columns = &mut schedule.axes[columns];
    let count = fast.count(nest, columns.of)?;
    if count.as_constant().is_none() && is_repeatable(&nest.function, &nest.body) {
        columns.remainder = Remainder::Shifted;
    }
    Some(schedule)
}

/// Whether a loop is a reduction in single vectors, which are as quick to load from any place.
/// A constant length has only the tails that it needs.
fn can_shift(nest: &Nest, tiling: &Tiling) -> bool {
    let repeat = nest.inner(tiling.of).expect("an inner tiling is of a loop");
    let body = &repeat.body;
    let variation = Variation::new(&nest.function, body, repeat.index, 1, accumulators(body));
    let mut accesses = body.walk().filter_map(|it| it.op.access());
    repeat.kind == ForKind::Reduction
        && (tiling.copies == 1 && tiling.lanes > 1 && !body.has_loop())
        && nest.range(tiling.of).is_some_and(|it| it.constant_count().is_none())
        && accesses.all(|it| it.is_inside() && variation.pattern(it) != Pattern::Scattered)
}
