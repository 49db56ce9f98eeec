//! Ends the loops that a fault could keep alive.
//!
//! Each work-item counts down the iterations of those loops, and looks at the fault record whenever
//! the count runs out. Once there is a fault the count stays at zero, and every later one ends at
//! once. [`super::watches`] says which loops they are.

use std::vec;

use super::Guard;
use super::watches::Watch;
use crate::ir::{
    Access, BinaryOp, Block, Builder, Comparison, Edge, Fence, For, Object, ObjectKind, Op,
    UnaryOp, Value,
};
use crate::transform::strips::{Range, length};
use crate::types::{Scalar, Type};

/// The iterations before a work-item's first look, which is all that a late starter can waste.
pub const PATIENCE: u32 = 1024;
/// The iterations between later looks, each of which is an atomic operation that all contend for.
const LATER_PATIENCE: u32 = 32 * PATIENCE;
const TURNS: Type = Type::new(Scalar::U32, 1);

pub struct Watchdog {
    /// What each loop needs, in source order.
    watches: vec::IntoIter<Watch>,
    countdown: Option<Object>,
    group: Option<Verdicts>,
}

/// How one work-item tells the rest of its group to stop. Verdicts use two cells in turn, so that
/// one barrier is enough to keep each write apart from the reads before and after it.
#[derive(Clone, Copy)]
struct Verdicts {
    cells: Object,
    turn: Object,
    is_leader: Value,
}

impl Watchdog {
    /// Declares what the watches need.
    pub fn new(builder: &mut Builder, watches: Vec<Watch>) -> Self {
        let countdown = watches.iter().any(|&watch| watch != Watch::Never).then(|| {
            let patience = builder.integer(TURNS, PATIENCE);
            builder.variable("patience", patience)
        });
        let group = watches.contains(&Watch::Together).then(|| Verdicts::declare(builder));
        Self { watches: watches.into_iter(), countdown, group }
    }

    /// Notes that this work-item has faulted.
    pub fn alert(&self, builder: &mut Builder) {
        if let Some(countdown) = self.countdown {
            let zero = builder.zero(TURNS);
            builder.assign(countdown, zero);
        }
    }

    fn next_watch(&mut self) -> Watch {
        self.watches.next().expect("each loop has a watch")
    }
}

impl Guard<'_> {
    /// Appends a loop that runs until a `break`.
    pub(super) fn endless_loop(&mut self, builder: &mut Builder, body: Block) {
        let watch = self.watchdog.next_watch();
        let body = self.iteration(builder, body, watch);
        builder.run(Op::Loop(body));
    }

    pub(super) fn counted_loop(&mut self, builder: &mut Builder, repeat: For) {
        let (watch, span) = (self.watchdog.next_watch(), builder.span);
        let each_turn = if watch == Watch::Alone { watch } else { Watch::Never };
        let repeat = For { body: self.iteration(builder, repeat.body, each_turn), ..repeat };
        builder.span = span;
        match watch {
            Watch::Never | Watch::Alone => builder.run(Op::For(repeat)),
            Watch::OnEntry => {
                let turns = length(builder, [repeat.start, repeat.end]);
                let stop = self.must_stop(builder, turns);
                let end = builder.select(stop, repeat.start, repeat.end);
                builder.run(Op::For(For { end, ..repeat }));
            }
            // A barrier in every iteration would cost more than most of them do.
            Watch::Together => {
                let most = builder.integer(Type::I32, PATIENCE);
                Range::of(&repeat).in_strips(builder, most, |builder, strip| {
                    let turns = length(builder, [strip.start, strip.end]);
                    let stop = self.group_must_stop(builder, turns);
                    builder.when(stop, |builder| builder.run(Op::Break));
                    strip.run(builder, repeat);
                });
            }
        }
    }

    /// A loop's body, which begins by leaving if it must.
    fn iteration(&mut self, builder: &mut Builder, body: Block, watch: Watch) -> Block {
        builder.block(|builder| {
            let one = builder.integer(TURNS, 1);
            let stop = match watch {
                Watch::Never | Watch::OnEntry => None,
                Watch::Alone => Some(self.must_stop(builder, one)),
                Watch::Together => Some(self.group_must_stop(builder, one)),
            };
            if let Some(stop) = stop {
                builder.when(stop, |builder| builder.run(Op::Break));
            }
            let rest = self.block(builder, body);
            builder.append(rest);
        })
    }

    /// Counts some iterations that are about to run, and gives whether they must not.
    fn must_stop(&mut self, builder: &mut Builder, turns: Value) -> Value {
        let countdown = self.watchdog.countdown.expect("a watch has a countdown");
        let left = builder.read(countdown);
        let is_due = builder.compare(Comparison::Lt, left, turns);
        let look = |builder: &mut Builder| {
            let none = builder.i32(0);
            let site = self.atomic(builder, "atomic_or", &[none]);
            let is_clear = builder.compare(Comparison::Eq, site, none);
            let [patience, zero] = [LATER_PATIENCE, 0].map(|it| builder.integer(TURNS, it));
            let next = builder.select(is_clear, patience, zero);
            builder.assign(countdown, next);
            builder.unary(UnaryOp::Not, is_clear)
        };
        builder.choose(is_due, look, |builder| {
            let next = builder.exact(BinaryOp::Sub, left, turns);
            builder.assign(countdown, next);
            builder.bool(false)
        })
    }

    /// As [`Self::must_stop`], with one answer for the whole group.
    fn group_must_stop(&mut self, builder: &mut Builder, turns: Value) -> Value {
        let Verdicts { cells, turn, is_leader } =
            self.watchdog.group.expect("a group that watches has verdicts");
        let (last, one) = (builder.read(turn), builder.i32(1));
        let now = builder.binary(BinaryOp::Xor, last, one);
        builder.assign(turn, now);
        let cell = Access::new(cells, [now], Edge::Inside);
        builder.when(is_leader, |builder| {
            let stop = self.must_stop(builder, turns);
            let verdict = builder.convert(stop, Scalar::I32);
            builder.store(cell.clone(), verdict);
        });
        builder.barrier(Fence::LocalAndGlobal);
        let verdict = builder.load(cell);
        builder.compare(Comparison::Eq, verdict, one)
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
