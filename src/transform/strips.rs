//! Runs a long loop in strips, so that something can be done now and then at no cost to its body.

use crate::ir::{BinaryOp, Block, Builder, Comparison, For, Function, Object, Op, Value};
use crate::types::{Formula, Operator, Scalar, Type};

/// The indices of a loop.
#[derive(Clone, Copy, PartialEq)]
pub struct Range {
    pub start: Value,
    pub end: Value,
    step: i32,
}

/// The distance from `start` up to `end`, as a `u32`. It can be beyond the greatest `i32`.
pub fn length(builder: &mut Builder, [start, end]: [Value; 2]) -> Value {
    let end = builder.binary(BinaryOp::Max, start, end);
    let length = builder.binary(BinaryOp::Sub, end, start);
    builder.convert(length, Scalar::U32)
}

impl Range {
    pub fn of(&For { start, end, step, .. }: &For) -> Self {
        Self { start, end, step }
    }

    /// Its iterations, if they go one by one and the launch knows them.
    pub fn count(self, function: &Function) -> Option<Formula> {
        let [start, end] = [self.start, self.end].map(|bound| function.as_formula(bound));
        Some(end?.apply(Operator::Sub, start?)).filter(|_| self.step == 1)
    }

    /// Its whole steps, or `most` if that is fewer.
    pub fn turns(self, builder: &mut Builder, most: Value) -> Value {
        let length = length(builder, [self.start, self.end]);
        let turns = builder.exact_by(BinaryOp::Div, length, self.step);
        let most = builder.convert(most, Scalar::U32);
        let turns = builder.binary(BinaryOp::Min, turns, most);
        builder.convert(turns, Scalar::I32)
    }

    /// Appends a loop over its strips of `turns` iterations, which must be at least 2. The last may
    /// be shorter, and an empty range has one. `strip` runs each, and may break to skip the rest.
    pub fn in_strips(
        self,
        builder: &mut Builder,
        turns: Value,
        strip: impl FnOnce(&mut Builder, Self),
    ) {
        self.in_strips_with(builder, turns, strip, |_| {});
    }

    /// As [`Self::in_strips`], with something to do `between` one and the next.
    pub fn in_strips_with(
        self,
        builder: &mut Builder,
        turns: Value,
        strip: impl FnOnce(&mut Builder, Self),
        between: impl FnOnce(&mut Builder),
    ) {
        let span = builder.exact_by(BinaryOp::Mul, turns, self.step);
        let stop_after = |builder: &mut Builder, start| {
            let taken = Self { start, step: 1, ..self }.turns(builder, span);
            builder.exact(BinaryOp::Add, start, taken)
        };
        let first_stop = stop_after(builder, self.start);
        let from = builder.variable("strip_start", self.start);
        let to = builder.variable("strip_end", first_stop);
        // More than enough, which saves a division, and still lets later passes see that it ends.
        let [before, most] = [-1, i32::MAX].map(|number| builder.integer(Type::I32, number));
        let bounds = (before, self.turns(builder, most));
        builder.repeat("strip", bounds, 1, |builder, _| {
            let [start, end] = [from, to].map(|bound| builder.read(bound));
            strip(builder, Self { start, end, ..self });
            let is_last = builder.compare(Comparison::Ge, end, self.end);
            builder.when(is_last, |builder| builder.run(Op::Break));
            between(builder);
            let next_stop = stop_after(builder, end);
            builder.assign(from, end);
            builder.assign(to, next_stop);
        });
    }

    /// Appends `repeat` over this strip of its range. A `break` in it skips the other strips too.
    pub fn run(self, builder: &mut Builder, mut repeat: For) {
        let breaks = repeat.body.jumps(&Op::Break);
        let has_left = breaks.then(|| note_breaks(builder, &mut repeat.body));
        builder.run(Op::For(For { start: self.start, end: self.end, ..repeat }));
        if let Some(has_left) = has_left {
            let has_left = builder.read(has_left);
            builder.when(has_left, |builder| builder.run(Op::Break));
        }
    }
}

/// Declares a variable that each `break` of a loop's body sets.
fn note_breaks(builder: &mut Builder, body: &mut Block) -> Object {
    let [no, yes] = [false, true].map(|truth| builder.bool(truth));
    let has_left = builder.variable("has_left", no);
    let note = builder.block(|builder| builder.assign(has_left, yes)).instructions;
    let mut pending = vec![body];
    while let Some(Block { instructions, .. }) = pending.pop() {
        if let Some(jump) = instructions.pop_if(|last| last.op == Op::Break) {
            instructions.extend(note.iter().cloned().chain([jump]));
        }
        let branches = instructions.iter_mut().filter(|it| matches!(it.op, Op::If { .. }));
        pending.extend(branches.flat_map(|branch| branch.op.blocks_mut()));
    }
    has_left
}
