//! Rewrites a nest so that different spellings of one computation get the same schedule.
//!
//! Afterwards a loop is parallel just if its iterations are independent, every axis that can be is
//! one of the nest's, and a bound that the host can work out is a launch value.

mod axes;
mod channels;
mod distribute;
mod guards;
mod loops;
mod order;
mod promote;
mod sink;
mod unroll;

pub use channels::{Pixels, interleave};
pub use distribute::distribute;
pub use sink::sink;

use super::Context;
use super::nest::Nest;

pub fn normalise(mut nest: Nest, Context { float, trace, .. }: Context) -> Nest {
    nest.run(trace, "bounds", loops::settle_bounds);
    nest.run(trace, "promote", promote::promote);
    nest.run(trace, "classify", loops::classify);
    nest.run(trace, "absorb", axes::absorb);
    nest.run(trace, "reorder", order::order_axes);
    nest.run(trace, "speculate", guards::speculate);
    nest.run(trace, "orient", |nest| loops::orient(nest, float));
    nest.run(trace, "sink", |nest| {
        nest.simplify();
        sink(&nest.function, &mut nest.body, true);
    });
    nest
}

/// The nest with its short inner loops written out.
pub fn unrolled(mut nest: Nest, Context { float, trace, .. }: Context) -> Nest {
    nest.run(trace, "unroll", |nest| {
        unroll::unroll_short_loops(nest, float);
        nest.simplify();
    });
    nest
}
