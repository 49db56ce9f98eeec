//! Rewrites a nest so that different spellings of one computation get the same schedule.
//!
//! Afterwards a loop is parallel just if its iterations are independent, every axis that can be is
//! one of the nest's, and a bound that the host can work out is a launch value.

mod arrays;
mod axes;
mod channels;
mod distribute;
mod forward;
mod guards;
mod hoist;
mod loops;
mod order;
mod passes;
mod predicate;
mod promote;
mod recurrence;
mod sink;
mod unroll;

pub use channels::{Pixels, interleave};
pub use distribute::distribute;
pub use order::order_axes;
pub use passes::{share_pass, share_passes};
pub use predicate::without_branches;
pub use sink::sink;
pub use unroll::MOST_TRIPS;

use super::Context;
use super::nest::Nest;
use crate::types::Formula;

pub fn normalise(mut nest: Nest, Context { float, trace, .. }: Context) -> Nest {
    nest.run(trace, "bounds", loops::settle_bounds);
    nest.run(trace, "forward", forward::forward_arrays);
    nest.run(trace, "promote", promote::promote);
    nest.run(trace, "classify", loops::classify);
    nest.run(trace, "absorb", axes::absorb);
    nest.run(trace, "reorder", order::order_axes);
    nest.run(trace, "speculate", guards::speculate);
    nest.run(trace, "orient", |nest| loops::orient(nest, float));
    nest.run(trace, "share", |nest| share_passes(&nest.function, &mut nest.body, float));
    nest.run(trace, "sink", |nest| {
        nest.simplify();
        sink(&nest.function, &mut nest.body, true);
    });
    nest
}

/// A nest whose private arrays are temporaries, if that lets its loops run in parallel. Then another
/// whose recurrences are also cut into passes, with what must hold at launch for that to pay.
pub fn in_passes(
    mut nest: Nest,
    Context { trace, .. }: Context,
) -> (Nest, Option<(Nest, Vec<Formula>)>) {
    let mut cut = None;
    if let Some((mut expanded, gains)) = arrays::expand_arrays(&nest) {
        expanded.run(trace, "arrays", Nest::simplify);
        let mut form = without_branches(&expanded).unwrap_or_else(|| expanded.clone());
        let pays = form.run(trace, "recurrences", recurrence::cut_recurrences);
        cut = pays.map(|pays| (form, pays));
        nest = if gains { expanded } else { nest };
    }
    nest.run(trace, "hoist", hoist::hoist);
    (nest, cut)
}

/// The nest with its short inner loops written out.
pub fn unrolled(mut nest: Nest, Context { float, trace, .. }: Context) -> Nest {
    nest.run(trace, "unroll", |nest| {
        unroll::unroll_short_loops(nest, float);
        nest.simplify();
    });
    nest
}
