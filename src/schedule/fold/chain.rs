//! Scans a long range on a CPU in one pass over memory.
//!
//! Work-items take shares that fit their caches, in order. Each finds the total of its next share
//! while it scans its current one, so that reads and writes overlap as in a copy. A scan starts from
//! the totals of all the earlier shares, which the others post on a [`Board`].
//!
//! Nobody waits: whoever lacks a total finds it again. All combine the same totals in the same order,
//! so the results do not depend on who ran what, or when.

use super::Kernels;
use super::board::Board;
use super::code::Code;
use super::lanes::{self, Vectors};
use super::walk::Walk;
use crate::ir::BinaryOp::{Add, And, Max, Mul};
use crate::ir::Comparison::{Eq, Ge, Gt, Lt};
use crate::ir::{Block, Builder, For, ForKind, Object, Op, Value};
use crate::schedule::survey::effects::written;
use crate::schedule::{Role, Variant};
use crate::transform::stage::scratch_of;
use crate::types::{Formula, Operator, Type};

/// With more instructions than this for an element, memory is not what a scan waits for.
const MOST_INSTRUCTIONS: usize = 100;
/// A range is cut into at least this many shares. If that makes them small, it fits the caches.
const LEAST_SHARES: i64 = 32;

/// The variant for a scan of `count` elements in vectors of `lanes`, if it suits.
pub fn variant(mut kernels: Kernels, code: &Code, lanes: u8, count: Formula) -> Option<Variant> {
    // Elements that a scan in place has overwritten could not be read again.
    let results = written(&kernels.function, &code.output);
    let is_in_place = code.step.free_objects().iter().any(|object| results.contains(object));
    let is_light = code.step.walk().count() <= MOST_INSTRUCTIONS;
    if !code.is_scan() || is_in_place || !is_light || lanes < Vectors::STREAMS {
        return None;
    }
    // Two shares are in use at once, and may fill half of the cache.
    let (hardware, turn) = (kernels.context.hardware(), u32::from(Vectors::STREAMS * lanes));
    let largest = i64::from(hardware.cache_bytes / 4 / hardware.vector_bytes * u32::from(lanes));
    let size = count.clone().apply(Operator::CeilDiv, LEAST_SHARES).apply(Operator::Max, 1);
    let size = size.apply(Operator::Min, largest).round_up(turn);
    let shares = count.clone().apply(Operator::CeilDiv, size.clone()).apply(Operator::Max, 1);
    let workers = shares.clone().apply(Operator::Min, i64::from(hardware.units));

    let board = Board::new(&mut kernels.function, code.fields(), &shares, kernels.span);
    let clear =
        kernels.dispatch(Some(Role::Clear), Walk::Serial, &1.into(), |it, _| board.clear(it));
    let scan = kernels.dispatch(None, Walk::Lanes(lanes), &workers, |builder, _| {
        let stream = size.clone().apply(Operator::Div, i64::from(Vectors::STREAMS));
        let last = shares.clone().apply(Operator::Sub, 1);
        let [stream, last] = [(stream, "stream_length"), (last, "last_share")].map(|(it, name)| {
            let value = builder.launch(Type::I32, it);
            builder.named(value, name)
        });
        let vectors = Vectors::new(builder, code, lanes);
        Worker { code, lanes, vectors, board: &board, stream, last }.run(builder);
    });
    let name = code.name(&kernels.function);
    Some(Variant {
        name: "chained".into(),
        dispatches: vec![clear, scan],
        scratch: board.tensors().map(|it| scratch_of(&kernels.function, it)).into(),
        preferences: vec![count.apply(Operator::Ge, LEAST_SHARES * largest)],
        account: vec![
            format!(
                "`{name}` is read from memory once, in shares of up to {largest} that post their totals"
            ),
            format!("each share is taken by {}", Walk::Lanes(lanes)),
        ],
        ..Variant::default()
    })
}

struct Worker<'a> {
    code: &'a Code,
    lanes: u8,
    vectors: Vectors<'a>,
    board: &'a Board,
    /// The elements in each of a share's streams.
    stream: Value,
    /// Only this share may be short, and nobody needs its total.
    last: Value,
}

impl Worker<'_> {
    /// The code has one copy of each sum, so a driver cannot round a total in two ways.
    fn run(&self, builder: &mut Builder) {
        let (zero, none) = (builder.i32(0), builder.i32(-1));
        // `before` is the total of the first `known` shares.
        let (before, known) = (self.code.identity(builder), builder.variable("known", zero));
        let own = builder.variable("own", none);
        let body = builder.block(|builder| {
            let current = builder.read(own);
            self.catch_up(builder, &before, known, current);
            let missing = builder.read(known);
            let is_ready = builder.compare(Ge, missing, current);
            let ahead = builder.choose(is_ready, |builder| self.board.take(builder), |_| missing);
            let [is_ready, ahead] = [(is_ready, "is_ready"), (ahead, "ahead")]
                .map(|(value, name)| builder.named(value, name));

            let can_scan = builder.compare(Eq, missing, current);
            self.overlap(builder, ahead, (current, can_scan), &before);
            builder.when(is_ready, |builder| {
                let is_last = builder.compare(Eq, current, self.last);
                builder.when(is_last, |builder| self.finish(builder, &before));
                let is_done = builder.compare(Gt, ahead, self.last);
                builder.when(is_done, |builder| builder.run(Op::Break));
                builder.assign(own, ahead);
            });
        });
        builder.run(Op::Loop(body));
    }

    /// Takes in the totals up to the share `until`, as far as they have been posted.
    fn catch_up(&self, builder: &mut Builder, before: &[Object], known: Object, until: Value) {
        let start = builder.read(known);
        builder.repeat("earlier", (start, until), 1, |builder, share| {
            let (total, is_posted) = self.board.look(builder, share);
            let otherwise = builder.block(|builder| builder.run(Op::Break));
            builder.run(Op::If { condition: is_posted, then: Block::default(), otherwise });
            let total = lanes::variables(builder, "total", &total);
            self.code.combine(builder, before, &total);
            let next = builder.exact_by(Add, share, 1);
            builder.assign(known, next);
        });
    }

    /// Posts the total of the share `ahead`, and meanwhile scans the current one if it can.
    fn overlap(
        &self,
        builder: &mut Builder,
        ahead: Value,
        (current, can_scan): (Value, Value),
        before: &[Object],
    ) {
        let [is_wanted, is_whole] = [ahead, current].map(|it| builder.compare(Lt, it, self.last));
        let scans = builder.binary(And, can_scan, is_whole);
        let totals = self.vectors.carry(builder, self.code.fields());
        let carry = self.vectors.carry(builder, before);
        let bounds = (builder.i32(0), self.stream);
        builder.repeat("offset", bounds, self.lanes.into(), |builder, offset| {
            builder.when(is_wanted, |builder| {
                let starts = [0, 1, 2, 3].map(|stream| {
                    let skipped = builder.exact_by(Mul, self.stream, stream);
                    let within = builder.exact(Add, skipped, offset);
                    self.index(builder, ahead, within)
                });
                self.vectors.take_streams(builder, starts, &totals);
            });
            builder.when(scans, |builder| {
                let within = builder.exact_by(Mul, offset, Vectors::STREAMS);
                let start = self.index(builder, current, within);
                self.scan_turn(builder, start, &carry);
            });
        });
        builder.when(is_wanted, |builder| {
            let total = self.vectors.join_streams(builder, &totals);
            self.board.post(builder, ahead, &total);
        });
    }

    /// Scans as many vectors as there are streams.
    fn scan_turn(&self, builder: &mut Builder, first: Value, carry: &[Object]) {
        let (index, step) = (builder.computed(Type::I32, Some("lane".into())), self.lanes.into());
        let (start, end) = (builder.i32(0), builder.i32(i32::from(Vectors::STREAMS) * step));
        let body = builder.block(|builder| {
            let at = builder.exact(Add, first, index);
            self.vectors.take(builder, at, carry);
        });
        builder.run(Op::For(For { kind: ForKind::Unrolled, index, start, end, step, body }));
    }

    /// Scans the last share.
    fn finish(&self, builder: &mut Builder, before: &[Object]) {
        let zero = builder.i32(0);
        let start = self.index(builder, self.last, zero);
        let end = builder.binary(Max, start, self.code.range.end);
        lanes::walk(builder, self.code, self.lanes, [start, end], before);
    }

    fn index(&self, builder: &mut Builder, share: Value, within: Value) -> Value {
        let size = builder.exact_by(Mul, self.stream, Vectors::STREAMS);
        let skipped = builder.exact(Mul, share, size);
        let start = builder.exact(Add, self.code.range.start, skipped);
        builder.exact(Add, start, within)
    }
}
