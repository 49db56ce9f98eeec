//! Ends the loops that a fault could keep alive.
//!
//! A loop may be waiting for a value that a faulting work-item never wrote, in this group or in an
//! earlier stage. So each one counts down, and looks at the fault record whenever the count runs
//! out. Once there is a fault the count stays at zero, and every later loop ends at once.
//!
//! Where the work-items of a group run a loop in step, later barriers may rely on their doing so.
//! Such a loop is ended for all of them together.

use std::vec;

use super::{Guard, is_collective, termination};
use crate::analysis::Uniformity;
use crate::ir::{
    Access, BinaryOp, Block, Builder, Comparison, Edge, Fence, Object, ObjectKind, Op, UnaryOp,
    Value,
};
use crate::types::{Scalar, Type};

/// The iterations between looks at the record, each of which costs an atomic operation.
const PATIENCE: i32 = 1024;

pub struct Watchdog {
    /// What each loop needs, in source order.
    watches: vec::IntoIter<Watch>,
    countdown: Option<Object>,
    group: Option<Verdicts>,
}

#[derive(Clone, Copy, PartialEq)]
enum Watch {
    Never,
    Alone,
    Together,
}

/// How one work-item tells the rest of its group to stop. Iterations use two cells in turn, so
/// that one barrier is enough to keep each write apart from the reads before and after it.
#[derive(Clone, Copy)]
struct Verdicts {
    cells: Object,
    turn: Object,
    is_leader: Value,
}

impl Watchdog {
    /// Declares what the loops of `body` need.
    pub fn new(builder: &mut Builder, body: &Block, can_fault: bool, has_group: bool) -> Self {
        let uniformity = (can_fault && has_group).then(|| Uniformity::of(builder, body));
        let watches = body.walk().filter_map(|instruction| {
            let Op::Loop(inner) = &instruction.op else { return None };
            let is_in_step = |uniformity: &Uniformity| {
                uniformity.is_in_step(instruction) || inner.walk().any(is_collective)
            };
            Some(if !can_fault || termination::always_ends(builder, inner) {
                Watch::Never
            } else if uniformity.as_ref().is_some_and(is_in_step) {
                Watch::Together
            } else {
                Watch::Alone
            })
        });
        let watches: Vec<_> = watches.collect();
        let countdown = watches.iter().any(|&watch| watch != Watch::Never).then(|| {
            let patience = builder.i32(PATIENCE);
            builder.variable("patience", patience)
        });
        let group = watches.contains(&Watch::Together).then(|| Verdicts::declare(builder));
        Self { watches: watches.into_iter(), countdown, group }
    }

    /// Notes that this work-item has faulted.
    pub fn alert(&self, builder: &mut Builder) {
        if let Some(countdown) = self.countdown {
            let zero = builder.i32(0);
            builder.assign(countdown, zero);
        }
    }
}

impl Guard<'_> {
    /// Begins an iteration of the next loop in source order.
    pub(super) fn watch(&mut self, builder: &mut Builder) {
        let watch = self.watchdog.watches.next();
        let stop = match (watch, self.watchdog.countdown, self.watchdog.group) {
            (Some(Watch::Alone), Some(countdown), _) => self.must_stop(builder, countdown),
            (Some(Watch::Together), Some(countdown), Some(Verdicts { cells, turn, is_leader })) => {
                let (last, one) = (builder.read(turn), builder.i32(1));
                let now = builder.binary(BinaryOp::Xor, last, one);
                builder.assign(turn, now);
                let cell = Access::new(cells, [now], Edge::Inside);
                builder.when(is_leader, |builder| {
                    let stop = self.must_stop(builder, countdown);
                    let verdict = builder.convert(stop, Scalar::I32);
                    builder.store(cell.clone(), verdict);
                });
                builder.barrier(Fence::LocalAndGlobal);
                let verdict = builder.load(cell);
                builder.compare(Comparison::Eq, verdict, one)
            }
            _ => return,
        };
        builder.when(stop, |builder| builder.run(Op::Break));
    }

    fn must_stop(&mut self, builder: &mut Builder, countdown: Object) -> Value {
        let (left, zero) = (builder.read(countdown), builder.i32(0));
        let is_due = builder.compare(Comparison::Eq, left, zero);
        let look = |builder: &mut Builder| {
            let site = self.atomic(builder, "atomic_or", &[zero]);
            let is_clear = builder.compare(Comparison::Eq, site, zero);
            let patience = builder.i32(PATIENCE);
            let next = builder.select(is_clear, patience, zero);
            builder.assign(countdown, next);
            builder.unary(UnaryOp::Not, is_clear)
        };
        builder.choose(is_due, look, |builder| {
            let next = builder.exact_by(BinaryOp::Sub, left, 1);
            builder.assign(countdown, next);
            builder.bool(false)
        })
    }
}

impl Verdicts {
    fn declare(builder: &mut Builder) -> Self {
        let cells = builder.array("stop", ObjectKind::Local, Type::I32, &[2], None);
        let zero = builder.i32(0);
        let turn = builder.variable("turn", zero);
        let position = (0..3).fold(zero, |position, dimension| {
            let id = builder.work_item("get_local_id", dimension);
            builder.binary(BinaryOp::Or, position, id)
        });
        Self { cells, turn, is_leader: builder.compare(Comparison::Eq, position, zero) }
    }
}
