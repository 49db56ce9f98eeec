//! The part of a loop that a group is at, and a work-item's cells in it.

use crate::ir::{BinaryOp, Block, Builder, Comparison, Renaming, Value};
use crate::schedule::apply::fuse::divide_base;
use crate::schedule::decisions::{Schedule, Tiling};
use crate::schedule::jam::{jam, numbered};
use crate::transform::accumulate::accumulators;
use crate::types::{Formula, Operator, Scalar, Type};

/// The work-items that share a tile along one loop.
#[derive(Clone, Copy)]
pub struct Team {
    /// The work-item's number in its group, of which the rank is some bits.
    pub id: Value,
    /// This work-item's place among them.
    pub rank: Value,
    /// The base-2 logarithms of their number, and of the distance between their ids.
    pub bits: Value,
    pub shift: Value,
}

impl Team {
    /// With `is_highest`, no bits of the id are above its own.
    pub fn new(
        builder: &mut Builder,
        id: Value,
        shift: Formula,
        bits: Formula,
        is_highest: bool,
    ) -> Self {
        let mask = Formula::from(1).apply(Operator::Shl, bits.clone()).apply(Operator::Sub, 1);
        let named = [(shift, "shift"), (bits, "bits"), (mask, "mask")];
        let [shift, bits, mask] = named.map(|(formula, name)| {
            let value = builder.launch(Type::I32, formula);
            builder.named(value, name)
        });
        let rank = builder.exact(BinaryOp::Shr, id, shift);
        let rank = match builder.as_integer(mask) {
            Some(0) => mask,
            _ if is_highest => rank,
            _ => builder.binary(BinaryOp::And, rank, mask),
        };
        Self { id, rank, bits, shift }
    }
}

/// A stretch of a loop, whose last iteration stands in for any place beyond it.
#[derive(Clone, Copy)]
pub struct Window {
    pub index: Value,
    pub first: Value,
    /// The iterations in it, of which there is at least one.
    pub length: Value,
    /// Divides `length`, and the rows of a fused loop.
    pub granule: u32,
    /// Whether every place that will be asked for is within it.
    pub is_full: bool,
    pub is_fused: bool,
}

/// An iteration, as the sum of two parts that lie in one row of a fused loop.
#[derive(Clone, Copy)]
pub struct Position {
    parts: [Value; 2],
    /// False if it only stands in for one beyond the window.
    pub exists: Value,
}

impl Window {
    /// Tile `number` of a loop, which must have so many. Its range may be longer than any `i32`.
    pub fn of_inner(
        builder: &mut Builder,
        schedule: &Schedule,
        tiling: &Tiling,
        [start, end]: [Value; 2],
        number: Value,
    ) -> Self {
        let size = builder.launch(Type::I32, tiling.size());
        let distance = builder.binary(BinaryOp::Mul, number, size);
        let first = builder.binary(BinaryOp::Add, start, distance);
        let remaining = builder.binary(BinaryOp::Sub, end, first);
        let [remaining, size] = [remaining, size].map(|it| builder.convert(it, Scalar::U32));
        let length = builder.binary(BinaryOp::Min, remaining, size);
        let length = builder.convert(length, Scalar::I32);
        Self::new(builder, schedule, tiling, [first, length])
    }

    /// As [`Self::of_inner`], for a range whose length fits an `i32`.
    pub fn of_axis(
        builder: &mut Builder,
        schedule: &Schedule,
        tiling: &Tiling,
        [start, end]: [Value; 2],
        number: Value,
    ) -> Self {
        let size = builder.launch(Type::I32, tiling.size());
        let distance = builder.exact(BinaryOp::Mul, number, size);
        let first = builder.exact(BinaryOp::Add, start, distance);
        let remaining = builder.exact(BinaryOp::Sub, end, first);
        let length = builder.binary(BinaryOp::Min, remaining, size);
        Self {
            is_full: tiling.size() == 1.into(),
            ..Self::new(builder, schedule, tiling, [first, length])
        }
    }

    fn new(
        builder: &mut Builder,
        schedule: &Schedule,
        tiling: &Tiling,
        [first, length]: [Value; 2],
    ) -> Self {
        let name = builder[tiling.of].name.clone().unwrap_or_default();
        Self {
            index: tiling.of,
            first: builder.named(first, format!("{name}_first")),
            length: builder.named(length, format!("{name}_count")),
            granule: tiling.granule,
            is_full: false,
            is_fused: schedule.members(tiling.of).len() > 1,
        }
    }

    /// Its index, with that index's first and last values.
    pub fn corners(&self, builder: &mut Builder) -> (Value, [Value; 2]) {
        let last = builder.exact_by(BinaryOp::Sub, self.length, 1);
        (self.index, [self.first, builder.exact(BinaryOp::Add, self.first, last)])
    }

    /// One `lane` of the run of `lanes` that starts at the place `run`.
    pub fn at(&self, builder: &mut Builder, run: Value, lane: Value, lanes: u8) -> Position {
        let (place, zero) = (builder.exact(BinaryOp::Add, run, lane), builder.i32(0));
        if self.is_full {
            let exists = builder.bool(true);
            return match self.granule {
                1 => Position {
                    parts: [builder.exact(BinaryOp::Add, self.first, place), zero],
                    exists,
                },
                _ => Position { parts: [self.first, place], exists },
            };
        }
        let is_whole = self.granule.is_multiple_of(lanes.into());
        let (place, offset, length) = if is_whole { (run, lane, lanes) } else { (place, zero, 1) };
        let last = builder.exact_by(BinaryOp::Sub, self.length, length);
        let clamped = builder.binary(BinaryOp::Min, place, last);
        Position {
            parts: [builder.exact(BinaryOp::Add, self.first, clamped), offset],
            exists: builder.compare(Comparison::Lt, place, self.length),
        }
    }

    /// Code for an iteration of the loop, as code for the one at a position.
    pub fn substitute(
        &self,
        builder: &mut Builder,
        mut code: Block,
        Position { parts, .. }: Position,
    ) -> Block {
        if self.is_fused {
            code = divide_base(builder, code, self.index, parts);
        }
        builder.block(|builder| {
            let index = builder.exact(BinaryOp::Add, parts[0], parts[1]);
            let name = builder[self.index].name.clone().unwrap_or_default();
            builder.named(index, name);
            builder.append(Renaming::replacing(self.index, index).renamed(&code));
        })
    }
}

/// A work-item's iterations in a window: runs of neighbours, a team's width apart.
#[derive(Clone, Copy)]
pub struct Cells<'s> {
    pub tiling: &'s Tiling,
    pub window: Window,
    team: Team,
    /// What code for one cell knows its run and its place in that run by, until it is jammed.
    copy: Value,
    lane: Value,
}

impl<'s> Cells<'s> {
    pub fn new(builder: &mut Builder, tiling: &'s Tiling, window: Window, team: Team) -> Self {
        let [copy, lane] = [(); 2].map(|()| builder.computed(Type::I32, None));
        Self { tiling, window, team, copy, lane }
    }

    /// The place in the window at which a run starts.
    fn run(&self, builder: &mut Builder, copy: Value) -> Value {
        let width = self.tiling.items().apply(Operator::Mul, i64::from(self.tiling.lanes));
        let width = builder.launch(Type::I32, width);
        let own = builder.exact_by(BinaryOp::Mul, self.team.rank, self.tiling.lanes);
        let skipped = builder.exact(BinaryOp::Mul, copy, width);
        builder.exact(BinaryOp::Add, own, skipped)
    }

    /// The place in the window of the cell that the code is for.
    pub fn place(&self, builder: &mut Builder) -> Value {
        let run = self.run(builder, self.copy);
        builder.exact(BinaryOp::Add, run, self.lane)
    }

    /// The place in the window of the cell with this number.
    pub fn place_of(&self, builder: &mut Builder, cell: Value) -> Value {
        let [copy, lane] =
            [BinaryOp::Div, BinaryOp::Rem].map(|op| builder.exact_by(op, cell, self.tiling.lanes));
        let run = self.run(builder, copy);
        builder.exact(BinaryOp::Add, run, lane)
    }

    /// Jams what `build` gives for one cell, given whether that exists.
    pub fn clamped(&self, builder: &mut Builder, build: impl FnOnce(&mut Builder, Value)) {
        let cell = builder.block(|builder| {
            let run = self.run(builder, self.copy);
            let position = self.window.at(builder, run, self.lane, self.tiling.lanes);
            let code = builder.block(|builder| build(builder, position.exists));
            let code = self.window.substitute(builder, code, position);
            builder.append(code);
        });
        let all = self.jam(builder, cell);
        builder.append(all);
    }

    /// A copy of code within [`Self::clamped`], for where its cell is known to exist.
    pub fn unclamped(&self, builder: &mut Builder, code: &Block) -> Block {
        builder.block(|builder| {
            let place = self.place(builder);
            let index = builder.exact(BinaryOp::Add, self.window.first, place);
            let copy = Renaming::replacing(self.window.index, index).duplicate(builder, code);
            builder.append(copy);
        })
    }

    /// An iteration's code for every cell, which must all exist.
    pub fn all_at_once(&self, builder: &mut Builder, code: Block) -> Block {
        let cell = builder.block(|builder| {
            let run = self.run(builder, self.copy);
            let parts = [builder.exact(BinaryOp::Add, self.window.first, run), self.lane];
            let position = Position { parts, exists: builder.bool(true) };
            let code = self.window.substitute(builder, code, position);
            builder.append(code);
        });
        self.jam(builder, cell)
    }

    /// Appends a loop that runs an iteration's code for each cell that exists.
    pub fn one_by_one(&self, builder: &mut Builder, code: Block) {
        let cell = |builder: &mut Builder, number| {
            let place = self.place_of(builder, number);
            let exists = builder.compare(Comparison::Lt, place, self.window.length);
            builder.when(exists, |builder| {
                let position = Position { parts: [self.window.first, place], exists };
                let code = self.window.substitute(builder, code, position);
                builder.append(code);
            });
        };
        let bounds = (builder.i32(0), builder.integer(Type::I32, self.tiling.cells()));
        if self.tiling.cells() == 1 {
            cell(builder, bounds.0)
        } else {
            builder.repeat("cell", bounds, 1, cell)
        }
    }

    fn jam(&self, builder: &mut Builder, mut code: Block) -> Block {
        // A step counts for each cell, even if it is the same in all.
        let steps: Vec<_> = accumulators(&code).into_iter().map(|it| (it, it)).collect();
        for (place, count) in
            [(self.lane, self.tiling.lanes.into()), (self.copy, self.tiling.copies)]
        {
            let mut copies = numbered(builder, place, count);
            copies.iter_mut().for_each(|copy| copy.objects.extend(steps.iter().copied()));
            code = builder.block(|builder| jam(builder, code, place, copies));
        }
        code
    }
}
