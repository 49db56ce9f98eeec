//! Has every work-item of a group run a body's loops, whether or not its cells exist.
//!
//! Cells can then share those loops, and work-items the barriers in them. Only what could be seen, or
//! do harm, is guarded.

use std::mem;

use foldhash::HashSet;

use super::join::Joins;
use super::multiply::Stretches;
use super::staging::Tile;
use super::taint::Taint;
use super::window::{Cells, Team, Window};
use crate::ir::{
    BinaryOp, Block, Builder, Comparison, Fence, For, ForKind, Function, Instruction, Object, Op,
    Value,
};
use crate::schedule::apply::extremes;
use crate::schedule::decisions::{Schedule, Tiling};
use crate::schedule::nest::Axis;
use crate::schedule::survey::affine::Definitions;
use crate::schedule::survey::effects::has_outward_effect;
use crate::transform::accumulate::accumulators;
use crate::transform::strips::length;
use crate::types::{Scalar, Type};

pub struct Cooperation<'s> {
    tile: Tile<'s>,
    /// The work-items that share the inner loops.
    team: Team,
    is_shared: bool,
    taint: Taint,
    joins: Joins,
    stretches: Stretches,
}

/// What holds at some place in the body.
#[derive(Clone)]
struct Scope {
    /// Whether the cell exists.
    exists: Value,
    /// Whether it also is the one of its team that writes.
    writes: Value,
    /// In a tiled loop: its accumulators, and whether the cell exists along that loop.
    steps: Option<(Vec<Object>, Value)>,
    /// Whether a team runs it together, outside any loop that they share.
    is_together: bool,
    is_repeated: bool,
}

impl<'s> Cooperation<'s> {
    /// Appends the body for all of a work-item's cells. Gives the reductions left to be joined, and
    /// the stretches left to be multiplied.
    pub fn run(
        builder: &mut Builder,
        schedule: &'s Schedule,
        group: u32,
        team: Team,
        sides: &[Cells<'s>],
        body: Block,
    ) -> (Joins, Stretches) {
        let mut this = Self {
            taint: Taint::of(builder, &body, &|it| is_entered(schedule, it)),
            tile: Tile {
                schedule,
                group,
                definitions: Definitions::of([&body]),
                sides: sides.to_vec(),
            },
            is_shared: schedule.inner.iter().any(Tiling::is_shared),
            team,
            joins: Joins::default(),
            stretches: Stretches::default(),
        };
        let exists = builder.bool(true);
        this.cells(builder, sides, exists, body);
        (this.joins, this.stretches)
    }

    fn cells(&mut self, builder: &mut Builder, sides: &[Cells], exists: Value, mut body: Block) {
        if let Some((side, rest)) = sides.split_first() {
            return side.clamped(builder, |builder, own| {
                let exists = builder.binary(BinaryOp::And, exists, own);
                self.cells(builder, rest, exists, body);
            });
        }
        let first = builder.i32(0);
        let is_leader = builder.compare(Comparison::Eq, self.team.rank, first);
        let writes = builder.binary(BinaryOp::And, exists, is_leader);
        let scope =
            Scope { exists, writes, steps: None, is_together: self.is_shared, is_repeated: false };
        body = self.tile.stage_outside_loops(builder, body);
        let tail = after_loops(&mut body);
        let mut unfenced = self.block(builder, body, &scope, Hazards::default());
        if scope.is_together {
            unfenced.fence(builder, &self.taint, &tail.instructions);
        }
        builder.when(writes, |builder| _ = builder.append(tail));
    }

    /// Takes and gives what the team has done to tensors since its last barrier.
    fn block(
        &mut self,
        builder: &mut Builder,
        block: Block,
        scope: &Scope,
        mut unfenced: Hazards,
    ) -> Hazards {
        for instruction in block.instructions {
            builder.span = instruction.span;
            if scope.is_together {
                unfenced.fence(builder, &self.taint, std::slice::from_ref(&instruction));
            }
            if is_entered(self.tile.schedule, &instruction) {
                let Op::For(repeat) = instruction.op else {
                    unreachable!("only loops are entered")
                };
                self.enter(builder, repeat, scope);
                continue;
            }
            let is_step = |(own, _): &&(Vec<Object>, Value)| {
                instruction.op.objects().iter().any(|object| own.contains(object))
            };
            match scope.steps.as_ref().filter(is_step) {
                Some(&(_, is_new)) => builder.only_if(is_new, instruction),
                None if has_outward_effect(builder, &instruction) => {
                    builder.only_if(scope.writes, instruction)
                }
                None if self.taint.needs_guard(builder, &instruction) => {
                    builder.only_if(scope.exists, instruction)
                }
                None => builder.push(instruction),
            }
        }
        unfenced
    }

    fn enter(&mut self, builder: &mut Builder, mut repeat: For, scope: &Scope) {
        let is_joined = scope.is_together && repeat.kind == ForKind::Reduction;
        let is_in_step = scope.is_together && repeat.kind == ForKind::Serial;
        let inner = Scope { is_together: is_in_step, is_repeated: true, ..scope.clone() };
        let body = mem::take(&mut repeat.body);
        let repeat = match self.tile.schedule.tiling(repeat.index) {
            Some(tiling) if self.tile.stages(tiling) => {
                let staged = self.tile.stage_loop(builder, tiling, repeat);
                let body = builder
                    .block(|builder| _ = self.block(builder, body, &inner, Hazards::default()));
                return staged.run(builder, &self.tile, body, &mut self.stretches);
            }
            Some(tiling) => self.share(builder, tiling, For { body, ..repeat }, &inner),
            None => {
                // The next turn must wait for all of this one.
                let unfenced = Hazards::of(builder, &self.taint, &body.instructions);
                For {
                    body: builder.block(|builder| _ = self.block(builder, body, &inner, unfenced)),
                    ..repeat
                }
            }
        };
        if is_joined {
            self.joins.add(repeat.index, self.team, scope.is_repeated);
        }
        match builder.trip_count(&repeat) {
            Some(1) if !is_joined => _ = builder.append(repeat.only_turn()),
            _ => builder.run(Op::For(repeat)),
        }
    }

    /// Where a loop ends for the shortest row of a block and for the longest, if rows go in blocks.
    fn ends(&self, builder: &mut Builder, end: Value) -> [Value; 2] {
        if self.tile.schedule.row_blocks.is_none() || builder.as_formula(end).is_some() {
            return [end; 2];
        }
        let corners: Vec<_> = self.tile.sides.iter().map(|it| it.window.corners(builder)).collect();
        let sum = self.tile.definitions.exact(builder, end);
        extremes(builder, &sum, &corners).map(|end| builder.convert(end, Scalar::I32))
    }

    /// Whether every cell of the innermost tile exists, in a loop that no row ends before `nearest`.
    fn is_whole(&self, builder: &mut Builder, nearest: Value) -> Value {
        let innermost = self.tile.sides.last().expect("a loop is being shared").window;
        let (_, [_, last]) = innermost.corners(builder);
        let is_common = builder.compare(Comparison::Lt, last, nearest);
        self.tile.sides.iter().filter(|it| !it.window.is_full).fold(is_common, |all, side| {
            let size = builder.launch(Type::I32, side.tiling.size());
            let is_full = builder.compare(Comparison::Eq, side.window.length, size);
            builder.binary(BinaryOp::And, all, is_full)
        })
    }

    /// A loop over the tiles of `repeat`, in each of which this work-item runs its own cells.
    fn share(
        &mut self,
        builder: &mut Builder,
        tiling: &'s Tiling,
        repeat: For,
        outer: &Scope,
    ) -> For {
        let [nearest, furthest] = self.ends(builder, repeat.end);
        let end = match (&tiling.serial, Axis::of(builder, &repeat)) {
            (Some(tiles), _) => builder.launch(Type::I32, tiles.clone()),
            (_, Some(range)) => builder.launch(Type::I32, tiling.tiles(range.count())),
            _ => tiles_between(builder, [repeat.start, furthest], tiling),
        };
        let For { kind, start, end: stop, mut body, .. } = repeat;
        let index = builder.computed(Type::I32, Some("tile".into()));
        let body = builder.block(|builder| {
            let window =
                Window::of_inner(builder, self.tile.schedule, tiling, [start, furthest], index);
            let cells = Cells::new(builder, tiling, window, self.team);
            self.tile.sides.push(cells);
            // Runs that a row's end may cut can move together only in the tiles where none does.
            let is_whole = self
                .tile
                .schedule
                .moves_ragged_runs(tiling)
                .then(|| self.is_whole(builder, nearest));
            cells.clamped(builder, |builder, mut is_new| {
                if furthest != stop {
                    let is_own = builder.compare(Comparison::Lt, tiling.of, stop);
                    is_new = builder.binary(BinaryOp::And, is_new, is_own);
                }
                let exists = builder.binary(BinaryOp::And, outer.exists, is_new);
                let steps = Some((accumulators(&body), is_new));
                let scope =
                    Scope { exists, writes: exists, steps, is_together: false, is_repeated: true };
                let tail = is_whole.map(|condition| (condition, after_loops(&mut body)));
                self.block(builder, body, &scope, Hazards::default());
                if let Some((condition, tail)) = tail {
                    let then = cells.unclamped(builder, &tail);
                    let otherwise = builder
                        .block(|builder| _ = self.block(builder, tail, &scope, Hazards::default()));
                    builder.run(Op::If { condition, then, otherwise });
                }
            });
            self.tile.sides.pop();
        });
        For { kind, index, start: builder.i32(0), end, step: 1, body }
    }
}

/// Takes what follows the last loop of a block.
fn after_loops(block: &mut Block) -> Block {
    let last = block.instructions.iter().rposition(|it| it.as_for().is_some());
    block.instructions.split_off(last.map_or(0, |it| it + 1)).into()
}

/// Whether an instruction is a loop that has a tiling, or holds one.
fn is_entered(schedule: &Schedule, instruction: &Instruction) -> bool {
    let mut loops = instruction.walk().filter_map(Instruction::as_for);
    instruction.as_for().is_some() && loops.any(|repeat| schedule.tiling(repeat.index).is_some())
}

/// How many tiles it takes to cover a range.
pub fn tiles_between(builder: &mut Builder, bounds: [Value; 2], tiling: &Tiling) -> Value {
    let (length, size) = (length(builder, bounds), builder.launch(Type::I32, tiling.size()));
    let (size, zero) = (builder.convert(size, Scalar::U32), builder.zero(Scalar::U32.into()));
    let [whole, over] = [BinaryOp::Div, BinaryOp::Rem].map(|op| builder.exact(op, length, size));
    let has_more = builder.compare(Comparison::Ne, over, zero);
    let [whole, more] = [whole, has_more].map(|count| builder.convert(count, Scalar::I32));
    builder.binary(BinaryOp::Add, whole, more)
}

/// The written tensors that some code touches, and those among them that it writes.
#[derive(Default)]
struct Hazards {
    touched: HashSet<Object>,
    written: HashSet<Object>,
}

impl Hazards {
    fn of(function: &Function, taint: &Taint, code: &[Instruction]) -> Self {
        let ops = || code.iter().flat_map(Instruction::walk).map(|it| &it.op);
        let is_outside = |object: &Object| taint.written.contains(object);
        Self {
            touched: ops().flat_map(|op| op.objects()).copied().filter(is_outside).collect(),
            written: ops().flat_map(|op| op.written(function)).filter(is_outside).collect(),
        }
    }

    /// Appends a barrier if `next` could meet what other work-items are still doing.
    fn fence(&mut self, builder: &mut Builder, taint: &Taint, next: &[Instruction]) {
        let next = Self::of(builder, taint, next);
        if !next.touched.is_disjoint(&self.written) || !next.written.is_disjoint(&self.touched) {
            builder.barrier(Fence::LocalAndGlobal);
            *self = Self::default();
        }
        self.touched.extend(next.touched);
        self.written.extend(next.written);
    }
}
