//! Has a group compute what its tile reads into local memory, and read it from there.
//!
//! A staged loop runs in stretches. The next stretch is loaded into registers before this one is
//! worked on, and stored into a second buffer afterwards, so each costs one barrier and no wait.

use itertools::Itertools;

use super::cooperate::tiles_between;
use super::window::{Cells, Window};
use crate::ir::{
    Access, BinaryOp, Block, Builder, Comparison, Edge, Fence, For, ForKind, Object, ObjectKind,
    Op, Renaming, Value,
};
use crate::schedule::apply::extremes;
use crate::schedule::decisions::{Schedule, Staging, Tiling};
use crate::schedule::survey::affine::Definitions;
use crate::schedule::survey::reuse::redefine;
use crate::transform::strips::length;
use crate::types::{Scalar, Type};

pub struct Tile<'s> {
    pub schedule: &'s Schedule,
    pub group: u32,
    pub definitions: Definitions,
    /// The axes, and the shared loops that the code is in.
    pub sides: Vec<Cells<'s>>,
}

/// One staged value. Its array is indexed by the buffer, the row and the place along `side`.
struct Operand<'s> {
    value: Value,
    array: Object,
    side: Cells<'s>,
    rows: u32,
    /// Whether the copy runs along the side, rather than down the rows.
    is_along_side: bool,
    lanes: u8,
}

/// One run of an operand, in registers.
struct Fetched {
    /// The row and the place of each value.
    values: Vec<([Value; 2], Value)>,
    /// False for a work-item that had no run left, and repeated the last.
    is_own: Value,
}

/// A loop whose operands have their arrays. Its body is kept apart.
pub struct StagedLoop<'s> {
    tiling: &'s Tiling,
    repeat: For,
    operands: Vec<Operand<'s>>,
}

impl<'s> Tile<'s> {
    /// Whether values are staged for each stretch of this inner loop.
    pub fn stages(&self, tiling: &Tiling) -> bool {
        let is_row = |[a, b]: [Value; 2]| a == tiling.of && self.side(b).is_some();
        self.staged().any(|(_, [a, b], _)| is_row([a, b]) || is_row([b, a]))
    }

    fn staged(&self) -> impl Iterator<Item = (Value, [Value; 2], u8)> + use<'s> {
        self.schedule.staged.iter().filter_map(|staging| match *staging {
            Staging::Local { value, along, across, lanes } => Some((value, [along, across], lanes)),
            _ => None,
        })
    }

    fn side(&self, index: Value) -> Option<Cells<'s>> {
        self.sides.iter().find(|side| side.window.index == index).copied()
    }

    /// Stages the values that lie along two axes.
    pub fn stage_outside_loops(&self, builder: &mut Builder, mut body: Block) -> Block {
        let (zero, mut is_staged) = (builder.i32(0), false);
        for (value, [along, across], lanes) in self.staged() {
            let Some((down, side)) = self.side(along).zip(self.side(across)) else { continue };
            let operand =
                Operand::declare(builder, value, side, [1, size(down.tiling)], false, lanes);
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
        let operands = self.staged().filter_map(|(value, loops, lanes)| {
            let depth = loops.iter().position(|&it| it == tiling.of)?;
            let side = self.side(loops[1 - depth]).expect("the other loop is around this one");
            Some(Operand::declare(builder, value, side, [2, size(tiling)], depth == 1, lanes))
        });
        StagedLoop { tiling, operands: operands.collect(), repeat }
    }
}

fn size(tiling: &Tiling) -> u32 {
    tiling.size().as_constant().expect("a staged tile has a fixed size") as u32
}

impl StagedLoop<'_> {
    /// Runs the stretches that every cell has whole, and then whatever some have left.
    pub fn run(self, builder: &mut Builder, tile: &Tile, body: Block) {
        let For { start, end, .. } = self.repeat;
        let corners = tile.sides.iter().map(|side| side.window.corners(builder)).collect_vec();
        let sum = tile.definitions.exact(builder, end);
        let is_ragged = corners.iter().any(|(index, _)| sum.coefficient(index) != 0);
        let [least, most] = match is_ragged {
            true => extremes(builder, &sum, &corners).map(|end| builder.convert(end, Scalar::I32)),
            false => [end; 2],
        };
        let common = length(builder, [start, least]);
        let whole = builder.exact_by(BinaryOp::Div, common, size(self.tiling));
        let whole = builder.convert(whole, Scalar::I32);
        let stretch = |builder: &mut Builder, number| {
            Window::of_inner(builder, tile.schedule, self.tiling, [start, most], number)
        };
        self.pipelined(builder, tile, &body, whole, &|builder, number| Window {
            is_full: true,
            ..stretch(builder, number)
        });
        if self.tiling.granule == size(self.tiling) && !is_ragged {
            return;
        }
        let all = tiles_between(builder, [start, most], self.tiling);
        builder.short_loop("stretch", (whole, all), |builder, number| {
            let (window, buffer) = (stretch(builder, number), builder.i32(0));
            for operand in &self.operands {
                let fetched = operand.fetch(builder, tile, window);
                operand.keep(builder, buffer, fetched);
            }
            builder.barrier(Fence::Local);
            let body = builder.block(|builder| match is_ragged {
                true => {
                    let is_own = builder.compare(Comparison::Lt, self.repeat.index, end);
                    builder.when(is_own, |builder| _ = builder.append(body));
                }
                false => _ = builder.append(body),
            });
            self.work(builder, &body, Window { is_full: true, ..window }, buffer, ForKind::Short);
            builder.barrier(Fence::Local);
        });
    }

    fn pipelined(
        &self,
        builder: &mut Builder,
        tile: &Tile,
        body: &Block,
        count: Value,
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
            let length = builder.integer(Type::I32, size(self.tiling));
            let window = Window { length, ..stretch(builder, number) };
            self.work(builder, body, window, buffer, ForKind::Unrolled);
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
    ) {
        let (index, start) = (builder.computed(Type::I32, Some("step".into())), builder.i32(0));
        let body = builder.block(|builder| {
            let read = |body, operand: &Operand| operand.read_in(builder, body, [buffer, index]);
            let body = self.operands.iter().fold(body.clone(), read);
            let position = window.at(builder, index, start, 1);
            let body = window.substitute(builder, body, position);
            let body = Renaming::default().duplicate(builder, &body);
            builder.append(body);
        });
        builder.run(Op::For(For { kind, index, start, end: window.length, step: 1, body }));
    }
}

impl<'s> Operand<'s> {
    fn declare(
        builder: &mut Builder,
        value: Value,
        side: Cells<'s>,
        [buffers, rows]: [u32; 2],
        is_along_side: bool,
        lanes: u8,
    ) -> Self {
        // Spare columns keep a copy down the rows out of a single bank, and whole runs aligned.
        let spare = if is_along_side { 0 } else { side.tiling.lanes.into() };
        let extents = [buffers, rows, size(side.tiling) + spare];
        let array = builder.array("tile", ObjectKind::Local, builder.ty(value), &extents, None);
        Self { value, array, side, rows, is_along_side, lanes }
    }

    /// Computes this work-item's runs, for the rows in `window`.
    fn fetch(&self, builder: &mut Builder, tile: &Tile, window: Window) -> Vec<Fetched> {
        let mut lines = [(window, self.rows), (self.side.window, size(self.side.tiling))];
        lines.rotate_left(self.is_along_side.into());
        let [(along, length), (across, count)] = lines;
        let (recipe, per_line) =
            (tile.definitions.slice(self.value), length / u32::from(self.lanes));
        let (own, zero) = (builder.work_item("get_local_id", 0), builder.i32(0));
        let runs = (0..per_line * count).step_by(tile.group as usize).map(|first| {
            let (mut number, mut is_own) =
                (builder.exact_by(BinaryOp::Add, own, first), builder.bool(true));
            if first + tile.group > per_line * count {
                let last = builder.integer(Type::I32, per_line * count - 1);
                is_own = builder.compare(Comparison::Le, number, last);
                number = builder.binary(BinaryOp::Min, number, last);
            }
            let number = builder.convert(number, Scalar::U32);
            let [line, run] = [BinaryOp::Div, BinaryOp::Rem].map(|op| {
                let digit = builder.exact_by(op, number, per_line);
                builder.convert(digit, Scalar::I32)
            });
            let run = builder.exact_by(BinaryOp::Mul, run, self.lanes);
            let position = across.at(builder, line, zero, 1);
            let recipe = across.substitute(builder, recipe.clone(), position);
            let values = (0..self.lanes).map(|lane| {
                let lane = builder.integer(Type::I32, lane);
                let position = along.at(builder, run, lane, self.lanes);
                let (code, mut renaming) =
                    (along.substitute(builder, recipe.clone(), position), Renaming::default());
                let code = renaming.duplicate(builder, &code);
                builder.append(code);
                let mut place = [builder.exact(BinaryOp::Add, run, lane), line];
                place.rotate_left(self.is_along_side.into());
                (place, renaming.value(self.value))
            });
            Fetched { values: values.collect(), is_own }
        });
        runs.collect()
    }

    fn keep(&self, builder: &mut Builder, buffer: Value, runs: Vec<Fetched>) {
        for Fetched { values, is_own } in runs {
            builder.when(is_own, |builder| {
                for ([row, place], value) in values {
                    builder
                        .store(Access::new(self.array, [buffer, row, place], Edge::Inside), value);
                }
            });
        }
    }

    /// Has a cell's code read the value from a row of a buffer.
    fn read_in(&self, builder: &mut Builder, body: Block, [buffer, row]: [Value; 2]) -> Block {
        let read = builder.block(|builder| {
            let place =
                Access::new(self.array, [buffer, row, self.side.place(builder)], Edge::Inside);
            builder.define(self.value, Op::Load(place));
        });
        redefine(builder, body, self.value, &read)
    }
}
