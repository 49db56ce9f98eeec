//! Runs `reduce` and `scan` in parallel, keeping their order.
//!
//! [`code`] takes a fold's loop apart, and a [`Walk`] puts it together again for a stretch of the
//! range: serially, in [`lanes`], or in a [`group`]. [`device`] cuts a fold among stages into such
//! stretches, and [`rows`] takes one for each iteration of a `forall`. [`chain`] spares a CPU's long
//! scans their second pass.

mod board;
mod chain;
mod code;
mod device;
mod group;
mod lanes;
mod operand;
mod rows;
mod walk;

pub use device::Folding;
pub use rows::by_rows;

use super::apply::store_past_caches;
use super::decisions::Stores;
use super::{Context, Dispatch, Role};
use crate::diagnostic::Span;
use crate::ir::{BinaryOp, Block, Builder, Comparison, Function, Kernel, Value};
use crate::transform::layout::Assumptions;
use crate::transform::simplify;
use crate::types::{Formula, Operator, Target};
use walk::Walk;

/// What all the kernels of one stage have in common.
#[derive(Clone)]
struct Kernels {
    /// Owns the values and objects. Its own body is empty.
    function: Function,
    prelude: Block,
    span: Span,
    context: Context,
}

impl Kernels {
    /// Those of a fast variant.
    fn assumptions(&self) -> Assumptions {
        Assumptions { unit_strides: true, narrow: self.context.hardware().has_narrow_offsets }
    }

    /// A walk for each of some `shares`. `build` is given the number of its own.
    fn dispatch(
        &mut self,
        role: Option<Role>,
        walk: Walk,
        shares: &Formula,
        build: impl FnOnce(&mut Builder, Value),
    ) -> Dispatch {
        let group = match walk {
            Walk::Group(tile) => Some(tile.items),
            _ => (self.context.profile.target() == Target::Cpu).then_some(1),
        };
        let mut builder = Builder::new(&mut self.function, self.span);
        builder.append(self.prelude.clone());
        let id = if let Walk::Group(_) = walk { "get_group_id" } else { "get_global_id" };
        let share = builder.work_item(id, 0);
        builder.named(share, "share");
        build(&mut builder, share);
        let mut body = builder.finish();
        body.serialise_folds();

        let mut kernel = Kernel::new(self.function.clone(), group.map(|items| vec![items]));
        let (trace, function) = (self.context.trace, &mut kernel.function);
        function.body = body;
        trace.after("fold", || &*function);
        if let Walk::Lanes(lanes) = walk {
            trace.run("simplify", function, simplify);
            trace.run("non-temporal", function, |it| {
                store_past_caches(it, lanes.into(), Stores::NonTemporalWhenLarge)
            });
            kernel.register_bits = self.context.hardware().register_bits;
        }
        let global = vec![shares.clone().apply(Operator::Mul, i64::from(walk.items()))];
        Dispatch { role, kernel, global }
    }
}

/// Runs `act` on the number before `number`, unless that is zero.
fn with_previous(builder: &mut Builder, number: Value, act: impl FnOnce(&mut Builder, Value)) {
    let zero = builder.i32(0);
    let has_previous = builder.compare(Comparison::Gt, number, zero);
    builder.when(has_previous, |builder| {
        let previous = builder.exact_by(BinaryOp::Sub, number, 1);
        act(builder, previous);
    });
}
