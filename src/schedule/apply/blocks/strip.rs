//! Cuts a loop into strips: wide steps while they fit, then narrower ones, then single iterations.

use std::mem;

use itertools::Itertools;

use super::interior::{Interior, interior};
use super::shifted::{masked_step, shifted_steps, shifted_steps_that_fit};
use crate::ir::{
    BinaryOp, Block, Builder, Comparison, For, ForKind, Function, Instruction, Object, Op,
    Renaming, Value,
};
use crate::schedule::decisions::Tiling;
use crate::schedule::jam::{apart, by_place, jam, spaced};
use crate::schedule::survey::effects::is_repeatable;
use crate::schedule::vectorise::{Width, vectorise};
use crate::transform::accumulate::{Partial, open_reductions, reduces_vectors};
use crate::types::Scalar;

/// The fewest jammed iterations that keep a CPU's arithmetic busy. Fewer take just as long.
const TAIL_ROWS: u32 = 4;

/// The iterations that one step takes: `copies` jammed vectors of `lanes` each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub lanes: u8,
    pub copies: u32,
    /// Whether each copy goes through its own part of the range, rather than beside the others.
    pub is_spread: bool,
    /// A bound on the loop, where that rules out the widest steps.
    pub most_iterations: Option<u32>,
}

impl Step {
    pub fn size(self) -> u32 {
        u32::from(self.lanes) * self.copies
    }

    fn can_run(self) -> bool {
        self.most_iterations.is_none_or(|most| self.size() <= most)
    }

    /// This step, then those for what it leaves over, unless single iterations do as well. They do for
    /// the last few terms of a reduction, whose lanes would have to be joined.
    fn cascade(self, function: &Function, body: &Block) -> impl Iterator<Item = Self> + use<> {
        let reduces = !open_reductions(body).is_empty();
        let (lanes, copies) = match (self.lanes, self.copies) {
            (1, copies) => (1, if copies > 4 { 2 } else { 1 }),
            (8, 1) if reduces => (1, 1),
            (lanes, 1) => (if lanes > 4 { 4 } else { 1 }, 1),
            (lanes, _) => (lanes.min(8), 1),
        };
        let narrower = Self { lanes, copies, is_spread: false, ..self };
        let is_broad = self.lanes > 1 && self.copies >= 4 && !self.is_spread;
        // Each lane of a sum of vectors has a register, so one copy keeps the arithmetic busy.
        let has_half = is_broad && !(reduces_vectors(function, body) && lanes == self.lanes);
        let half = has_half.then_some(Self { copies: self.copies / 2, ..self });
        [self].into_iter().chain(half).chain([narrower]).filter(|step| step.size() > 1)
    }
}

impl From<&Tiling> for Step {
    fn from(&Tiling { lanes, copies, is_spread, most_iterations, .. }: &Tiling) -> Self {
        Self { lanes, copies, is_spread, most_iterations }
    }
}

/// The parts of a reduction that each lane of each copy of a step keeps.
#[derive(Clone)]
pub struct Shares {
    whole: Partial,
    step: Step,
    copies: Vec<Partial>,
}

impl Shares {
    pub fn declare(builder: &mut Builder, whole: Partial, step: Step) -> Self {
        let ty = whole.ty(builder);
        let ty = ty.with_lanes(ty.lanes * step.lanes);
        Self {
            whole,
            step,
            copies: (0..step.copies).map(|_| whole.fresh_as(builder, ty)).collect(),
        }
    }

    /// Those of each reduction that is open in `body`, and the ones among them that were not `held`.
    fn all(
        builder: &mut Builder,
        body: &Block,
        step: Step,
        held: &[Self],
    ) -> (Vec<Self>, Vec<Self>) {
        let mut own = Vec::new();
        let all = open_reductions(body).into_iter().map(|reduction| {
            let whole = Partial::of(&reduction);
            held.iter().find(|it| it.is_of(whole, step)).cloned().unwrap_or_else(|| {
                let shares = Self::declare(builder, whole, step);
                own.push(shares.clone());
                shares
            })
        });
        (all.collect(), own)
    }

    pub fn is_of(&self, whole: Partial, step: Step) -> bool {
        self.step == step && self.whole.variables().eq(whole.variables())
    }

    pub fn join(&self, builder: &mut Builder) {
        let results = self.copies.iter().map(|share| share.read(builder)).collect_vec();
        let joined = results.into_iter().tree_reduce(|a, b| self.whole.combine(builder, &a, &b));
        let mut joined = joined.expect("a step has a copy");
        if self.step.lanes > 1 {
            joined = self.whole.combine_lanes(builder, joined);
        }
        self.whole.add(builder, &joined);
    }
}

/// Each variable of the reductions, with the one that the first copy keeps its share in.
fn firsts(shares: &[Shares]) -> Vec<(Object, Object)> {
    shares.iter().flat_map(|it| it.whole.variables().zip(it.copies[0].variables())).collect()
}

/// Appends loops that run the iterations of `repeat`, which must be free to go in any order.
/// `aligned` says that it starts at a non-negative multiple of the step's size. The caller joins the
/// shares that it has `held`.
pub fn strip(builder: &mut Builder, mut repeat: For, step: Step, aligned: bool, held: &[Shares]) {
    repeat.kind = ForKind::Serial;
    if step.size() == 1 {
        return builder.run(Op::For(repeat));
    }
    repeat.end = builder.binary(BinaryOp::Max, repeat.end, repeat.start);
    if step.lanes == 1
        && step.copies > TAIL_ROWS
        && repeat.body.has_loop()
        && is_repeatable(builder, &repeat.body)
    {
        let carries = |it: &For| it.body.has_loop() || !open_reductions(&it.body).is_empty();
        if repeat.body.walk().filter_map(Instruction::as_for).any(carries) {
            return tall_tiles(builder, repeat, step, aligned);
        }
        if step.can_run() {
            let bounds = [repeat.start, repeat.end];
            repeat.start =
                shifted_steps_that_fit(builder, repeat.index, bounds, &repeat.body, step);
        }
        return builder.run(Op::For(For { kind: ForKind::Short, ..repeat }));
    }
    let has_vectors = step.lanes > 1 && step.cascade(builder, &repeat.body).any(Step::can_run);
    let solved = if has_vectors { interior(builder, &mut repeat) } else { None };
    let has_edges = solved.is_some();
    let Interior { start, end, body } = solved.unwrap_or_else(|| Interior {
        start: repeat.start,
        end: repeat.end,
        body: repeat.body.clone(),
    });
    let mut cursor = start;
    for part in step.cascade(builder, &body) {
        if !part.can_run() {
            repeat.kind = ForKind::Short;
            continue;
        }
        let is_alone = part == step && step.copies == 1 && !body.has_loop();
        if is_alone && (has_edges || !aligned) && is_repeatable(builder, &body) {
            cursor = shifted_steps_that_fit(builder, repeat.index, [start, end], &body, step);
            repeat.kind = ForKind::Short;
            continue;
        }
        let stop = last_whole_step(builder, cursor, end, part.size());
        let strip = For {
            start: cursor,
            end: stop,
            step: part.size() as i32,
            body: Block::default(),
            ..repeat.clone()
        };
        if builder.trip_count(&strip) != Some(0) {
            let aligned = aligned && !has_edges && step.size().is_multiple_of(part.size());
            wide_loop(builder, strip, &body, part, aligned, held);
        }
        (cursor, repeat.kind) = (stop, ForKind::Short);
    }
    if has_edges {
        both_ends(builder, repeat, start, cursor);
    } else {
        builder.run(Op::For(For { start: cursor, ..repeat }));
    }
}

/// As [`strip`], for a loop whose length is a multiple of the step's size.
pub fn whole_steps(builder: &mut Builder, mut repeat: For, step: Step, aligned: bool) {
    let body = mem::take(&mut repeat.body);
    wide_loop(builder, For { step: step.size() as i32, ..repeat }, &body, step, aligned, &[]);
}

/// As [`strip`], for a repeatable loop that has a whole step, and does not start below zero.
pub fn shifted_strip(builder: &mut Builder, mut repeat: For, step: Step) {
    repeat.kind = ForKind::Short;
    let solved = if step.lanes > 1 { interior(builder, &mut repeat) } else { None };
    let Some(Interior { start, end, body }) = solved else {
        return shifted_steps(
            builder,
            repeat.index,
            [repeat.start, repeat.end],
            &repeat.body,
            step,
        );
    };
    let stop = shifted_steps_that_fit(builder, repeat.index, [start, end], &body, step);
    both_ends(builder, repeat, start, stop);
}

/// As [`strip`], for a reduction in single vectors that has a whole one, and no other effect.
pub fn shifted_reduction(
    builder: &mut Builder,
    repeat: For,
    step: Step,
    aligned: bool,
    held: &[Shares],
) {
    let stop = last_whole_step(builder, repeat.start, repeat.end, step.size());
    let (kind, size) = (ForKind::Serial, step.size() as i32);
    let whole = For { kind, end: stop, step: size, body: Block::default(), ..repeat };
    let (shares, own) = Shares::all(builder, &repeat.body, step, held);
    wide_loop(builder, whole, &repeat.body, step, aligned, &shares);
    masked_step(builder, For { start: stop, ..repeat }, step.lanes, &firsts(&shares));
    own.iter().for_each(|shares| shares.join(builder));
}

/// Finishes with clamped tiles of [`TAIL_ROWS`].
fn tall_tiles(builder: &mut Builder, repeat: For, step: Step, aligned: bool) {
    if !step.can_run() {
        return clamped_tiles(builder, repeat, TAIL_ROWS);
    }
    let size = step.size() as i32;
    let stop = last_whole_step(builder, repeat.start, repeat.end, step.size());
    // One or two iterations left over do better shared out with the last whole tile.
    let (over, [zero, two]) =
        (builder.exact(BinaryOp::Sub, repeat.end, stop), [0, 2].map(|it| builder.i32(it)));
    let tests = [
        (Comparison::Gt, over, zero),
        (Comparison::Le, over, two),
        (Comparison::Gt, stop, repeat.start),
    ];
    let tests = tests.map(|(comparison, a, b)| builder.compare(comparison, a, b));
    let is_awkward = tests
        .into_iter()
        .reduce(|a, b| builder.binary(BinaryOp::And, a, b))
        .expect("there are tests");
    let whole_tile = builder.i32(size);
    let taken_back = builder.select(is_awkward, whole_tile, zero);
    let stop = builder.exact(BinaryOp::Sub, stop, taken_back);
    let whole = For { end: stop, step: size, body: Block::default(), ..repeat.clone() };
    wide_loop(builder, whole, &repeat.body, step, aligned, &[]);
    clamped_tiles(builder, For { start: stop, ..repeat }, TAIL_ROWS);
}

/// Jams `copies` iterations at a time, and runs the last again where a tile overhangs. The loop must be
/// repeatable, and far shorter than the greatest `i32`.
pub fn clamped_tiles(builder: &mut Builder, repeat: For, copies: u32) {
    let end = builder.binary(BinaryOp::Max, repeat.end, repeat.start);
    let (zero, count) = (builder.i32(0), builder.exact(BinaryOp::Sub, end, repeat.start));
    builder.repeat("tile", (zero, count), copies as i32, |builder, first| {
        let last = builder.exact_by(BinaryOp::Sub, count, 1);
        let copies = (0..copies).map(|copy| {
            let mut place = builder.exact_by(BinaryOp::Add, first, copy);
            if copy > 0 {
                place = builder.binary(BinaryOp::Min, place, last);
            }
            Renaming::replacing(repeat.index, builder.exact(BinaryOp::Add, repeat.start, place))
        });
        let copies = copies.collect();
        jam(builder, repeat.body, repeat.index, copies);
    });
}

/// Where the whole steps from `start` stop. A range can be longer than the greatest `i32`.
pub fn last_whole_step(builder: &mut Builder, start: Value, end: Value, size: u32) -> Value {
    let [from, to] = [start, end].map(|bound| builder.convert(bound, Scalar::U32));
    let length = builder.binary(BinaryOp::Sub, to, from);
    let over = builder.exact_by(BinaryOp::Rem, length, size);
    let over = builder.convert(over, Scalar::I32);
    let stop = builder.exact(BinaryOp::Sub, end, over);
    builder.named(stop, "stop")
}

/// Each lane of each copy keeps its own share of any reduction, and they are joined at the end.
fn wide_loop(
    builder: &mut Builder,
    mut strip: For,
    body: &Block,
    step: Step,
    aligned: bool,
    held: &[Shares],
) {
    let original = builder[strip.index].clone();
    let index = builder.add_value(original);
    let mut body = Renaming::replacing(strip.index, index).duplicate(builder, body);
    let (shares, own) = Shares::all(builder, &body, step, held);
    let firsts = firsts(&shares);
    body = match step.lanes {
        1 => {
            Renaming { objects: firsts.into_iter().collect(), ..Renaming::default() }.renamed(&body)
        }
        lanes => vectorise(builder, body, index, Width { lanes, aligned }, &firsts),
    };
    strip.index = index;
    let distance = step.is_spread.then(|| keep_first_part(builder, &mut strip, step));
    strip.body = builder.block(|builder| {
        let (index, mut copies) = match distance {
            Some(distance) => (index, apart(builder, index, step.copies, distance)),
            None if aligned && step.lanes == 1 => by_place(builder, &mut body, index, step.copies),
            None => (index, spaced(builder, index, step.copies, step.lanes.into())),
        };
        for Shares { copies: shares, .. } in &shares {
            shares
                .iter()
                .zip(&mut copies)
                .for_each(|(&share, copy)| shares[0].redirect(share, copy));
        }
        jam(builder, body, index, copies);
    });
    builder.run(Op::For(strip));
    own.iter().for_each(|shares| shares.join(builder));
}

/// Leaves a strip the share of its first copy, and gives that share's length.
fn keep_first_part(builder: &mut Builder, strip: &mut For, step: Step) -> Value {
    let [from, to] = [strip.start, strip.end].map(|bound| builder.convert(bound, Scalar::U32));
    let length = builder.binary(BinaryOp::Sub, to, from);
    let share = builder.exact_by(BinaryOp::Div, length, step.copies);
    let end = builder.binary(BinaryOp::Add, from, share);
    (strip.end, strip.step) = (builder.convert(end, Scalar::I32), step.lanes.into());
    builder.convert(share, Scalar::I32)
}

/// Runs the iterations before `done_from` and those from `done_to` in one loop, to keep code small.
fn both_ends(builder: &mut Builder, repeat: For, done_from: Value, done_to: Value) {
    let done = builder.binary(BinaryOp::Sub, done_to, done_from);
    let start = builder.binary(BinaryOp::Add, repeat.start, done);
    builder.repeat("edge", (start, repeat.end), 1, |builder, position| {
        let condition = builder.compare(Comparison::Lt, position, done_to);
        let if_true = builder.binary(BinaryOp::Sub, position, done);
        builder.define(repeat.index, Op::Select { condition, if_true, if_false: position });
        builder.append(repeat.body);
    });
}
