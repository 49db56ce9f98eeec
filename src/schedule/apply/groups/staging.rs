//! Has a group compute what its tile reads into local memory, and read it from there.
//!
//! A staged loop runs in stretches. The next stretch is loaded into registers before this one is
//! worked on, and stored into a second buffer afterwards, so each costs one barrier and no wait.

use itertools::Itertools;

use super::cooperate::tiles_between;
use super::fragments::Fragments;
use super::multiply::{Source, Stretch, Stretches};
use super::operand::Operand;
use super::window::{Cells, Window};
use crate::ir::{BinaryOp, Block, Builder, Comparison, Fence, For, ForKind, Op, Renaming, Value};
use crate::schedule::apply::extremes;
use crate::schedule::decisions::{Schedule, Staging, Tiling};
use crate::schedule::survey::affine::Definitions;
use crate::transform::strips::length;
use crate::types::{Scalar, Type};

pub struct Tile<'s> {
    pub schedule: &'s Schedule,
    pub group: u32,
    pub definitions: Definitions,
    /// The axes, and the shared loops that the code is in.
    pub sides: Vec<Cells<'s>>,
}

/// A loop whose operands have their arrays. Its body is kept apart.
pub struct StagedLoop<'s> {
    tiling: &'s Tiling,
    repeat: For,
    operands: Vec<Operand<'s>>,
    /// The same, if they are packed to be multiplied.
    sources: Vec<Source>,
}

impl<'s> Tile<'s> {
    /// Whether values are staged for each stretch of this inner loop.
    pub fn stages(&self, tiling: &Tiling) -> bool {
        let is_row = |[a, b]: [Value; 2]| a == tiling.of && self.side(b).is_some();
        self.staged().any(|(_, [a, b])| is_row([a, b]) || is_row([b, a]))
    }

    fn staged(&self) -> impl Iterator<Item = (&'s Staging, [Value; 2])> + use<'s> {
        self.schedule.staged.iter().filter_map(|staging| match *staging {
            Staging::Local { along, across, .. } => Some((staging, [along, across])),
            _ => None,
        })
    }

    fn side(&self, index: Value) -> Option<Cells<'s>> {
        self.sides.iter().find(|side| side.window.index == index).copied()
    }

    /// Stages the values that lie along two axes.
    pub fn stage_outside_loops(&self, builder: &mut Builder, mut body: Block) -> Block {
        let (zero, mut is_staged) = (builder.i32(0), false);
        for (staging, [along, across]) in self.staged() {
            let Some((down, side)) = self.side(along).zip(self.side(across)) else { continue };
            let operand =
                Operand::declare(builder, staging, side, [1, down.tiling.fixed_size()], None);
            let fetched = operand.fetch(builder, self, down.window);
            operand.keep(builder, zero, fetched);
            let row = down.place(builder);
            (body, is_staged) = (operand.read_in(builder, body, [zero, row]), true);
        }
        if is_staged {
            builder.barrier(Fence::Local);
        }
        body
    }

    pub fn stage_loop(
        &self,
        builder: &mut Builder,
        tiling: &'s Tiling,
        repeat: For,
    ) -> StagedLoop<'s> {
        let (fragments, mut operands, mut sources) = (Fragments::of(self.schedule), vec![], vec![]);
        for (staging, loops) in self.staged() {
            let Some(depth) = loops.iter().position(|&it| it == tiling.of) else { continue };
            let side = self.side(loops[1 - depth]).expect("the other loop is around this one");
            let packing = fragments.as_ref().map(|it| it.packing(staging));
            let operand =
                Operand::declare(builder, staging, side, [2, tiling.fixed_size()], packing);
            sources.extend(fragments.as_ref().map(|it| Source::new(builder, it, &operand)));
            operands.push(operand);
        }
        StagedLoop { tiling, repeat, operands, sources }
    }
}

impl StagedLoop<'_> {
    /// Runs the stretches that every cell has whole, and then whatever some have left.
    pub fn run(self, builder: &mut Builder, tile: &Tile, body: Block, stretches: &mut Stretches) {
        let (For { start, end, .. }, size) = (&self.repeat, self.tiling.fixed_size());
        let (start, end) = (*start, *end);
        let corners = tile.sides.iter().map(|side| side.window.corners(builder)).collect_vec();
        let sum = tile.definitions.exact(builder, end);
        let is_ragged = corners.iter().any(|(index, _)| sum.coefficient(index) != 0);
        let [least, most] = match is_ragged {
            true => extremes(builder, &sum, &corners).map(|end| builder.convert(end, Scalar::I32)),
            false => [end; 2],
        };
        let common = length(builder, [start, least]);
        let whole = builder.exact_by(BinaryOp::Div, common, size);
        let whole = builder.convert(whole, Scalar::I32);
        let stretch = |builder: &mut Builder, number| {
            Window::of_inner(builder, tile.schedule, self.tiling, [start, most], number)
        };
        self.pipelined(builder, tile, &body, whole, stretches, &|builder, number| Window {
            is_full: true,
            ..stretch(builder, number)
        });
        if self.tiling.granule == size && !is_ragged {
            return;
        }
        let body = builder.block(|builder| match is_ragged {
            true => {
                let is_own = builder.compare(Comparison::Lt, self.repeat.index, end);
                builder.when(is_own, |builder| _ = builder.append(body));
            }
            false => _ = builder.append(body),
        });
        let all = tiles_between(builder, [start, most], self.tiling);
        builder.repeat_as(ForKind::Short, "stretch", (whole, all), |builder, number| {
            let (window, buffer) = (stretch(builder, number), builder.i32(0));
            // Cells that end apart cannot be multiplied together, so each reads for itself.
            if is_ragged && !self.sources.is_empty() {
                let steps = self.steps(builder, &body, window, None, ForKind::Short);
                return builder.run(Op::For(steps));
            }
            for operand in &self.operands {
                let fetched = operand.fetch(builder, tile, window);
                operand.keep(builder, buffer, fetched);
            }
            builder.barrier(Fence::Local);
            self.work(builder, &body, window, buffer, ForKind::Short, stretches);
            builder.barrier(Fence::Local);
        });
    }

    fn pipelined(
        &self,
        builder: &mut Builder,
        tile: &Tile,
        body: &Block,
        count: Value,
        stretches: &mut Stretches,
        stretch: &dyn Fn(&mut Builder, Value) -> Window,
    ) {
        let fetch = |builder: &mut Builder, number| {
            let window = stretch(builder, number);
            self.operands.iter().map(|it| it.fetch(builder, tile, window)).collect_vec()
        };
        let keep = |builder: &mut Builder, buffer, fetched: Vec<_>| {
            self.operands.iter().zip(fetched).for_each(|(it, runs)| it.keep(builder, buffer, runs));
            builder.barrier(Fence::Local);
        };
        let (zero, one) = (builder.i32(0), builder.i32(1));
        let has_any = builder.compare(Comparison::Gt, count, zero);
        builder.when(has_any, |builder| {
            let first = fetch(builder, zero);
            keep(builder, zero, first);
        });
        builder.repeat("stretch", (zero, count), 1, |builder, number| {
            // The last stretch is loaded twice, which costs less than a branch in every one.
            let [next, last] = [(BinaryOp::Add, number), (BinaryOp::Sub, count)]
                .map(|(op, it)| builder.exact(op, it, one));
            let next = builder.binary(BinaryOp::Min, next, last);
            let ahead = fetch(builder, next);
            let buffer = builder.binary(BinaryOp::And, number, one);
            let length = builder.integer(Type::I32, self.tiling.fixed_size());
            let window = Window { length, ..stretch(builder, number) };
            self.work(builder, body, window, buffer, ForKind::Unrolled, stretches);
            let other = builder.binary(BinaryOp::Xor, buffer, one);
            keep(builder, other, ahead);
        });
    }

    /// Runs the iterations of a stretch that is in local memory.
    fn work(
        &self,
        builder: &mut Builder,
        body: &Block,
        window: Window,
        buffer: Value,
        kind: ForKind,
        stretches: &mut Stretches,
    ) {
        let is_multiplied = !self.sources.is_empty();
        let steps =
            self.steps(builder, body, window, Some(buffer).filter(|_| !is_multiplied), kind);
        if is_multiplied {
            let sources = self.sources.clone();
            stretches.add(steps.index, Stretch { depth: self.tiling.clone(), buffer, sources });
        }
        builder.run(Op::For(steps));
    }

    /// A loop over a stretch, which reads its operands from `buffer`, or else as it always did.
    fn steps(
        &self,
        builder: &mut Builder,
        body: &Block,
        window: Window,
        buffer: Option<Value>,
        kind: ForKind,
    ) -> For {
        let (index, start) = (builder.computed(Type::I32, Some("step".into())), builder.i32(0));
        let window = Window { is_full: true, ..window };
        let body = builder.block(|builder| {
            let mut body = body.clone();
            for (buffer, operand) in buffer.into_iter().cartesian_product(&self.operands) {
                body = operand.read_in(builder, body, [buffer, index]);
            }
            let position = window.at(builder, index, start, 1);
            let body = window.substitute(builder, body, position);
            let body = Renaming::default().duplicate(builder, &body);
            builder.append(body);
        });
        For { kind, index, start, end: window.length, step: 1, body }
    }
}
