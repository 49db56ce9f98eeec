//! Takes the loops out from under a guard on the axes, such as `if j <= i`.
//!
//! The iterations of a tile can then run them together. Those that the guard rules out compute
//! something that nothing uses, unless their whole tile is skipped.

use std::mem;

use foldhash::HashSet;

use crate::ir::{BinaryOp, Block, Comparison, Function, Instruction, Object, Op, UnaryOp, Value};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::survey::affine::{Affine, Definitions};
use crate::schedule::survey::effects::{has_outward_effect, touches, written_outside};
use crate::types::Type;

pub fn speculate(nest: &mut Nest) {
    while speculate_once(nest).is_some() {}
}

fn speculate_once(nest: &mut Nest) -> Option<()> {
    let function = &nest.function;
    let (last, before) = nest.body.instructions.split_last()?;
    let Instruction { result: None, op: Op::If { condition, then, otherwise }, .. } = last else {
        return None;
    };
    let (guarded, holds) = match (then.instructions.is_empty(), otherwise.instructions.is_empty()) {
        (false, true) => (then, true),
        (true, false) => (otherwise, false),
        _ => return None,
    };
    let length = 1 + guarded.instructions.iter().rposition(|it| it.as_for().is_some())?;
    let guard = Guard {
        function,
        definitions: Definitions::of([&nest.prelude, &nest.body]),
        written: written_outside(function, &nest.body),
    };
    let live = guard.sums(*condition, holds, &nest.axes)?;
    if before.iter().any(|it| has_outward_effect(function, it) || it.op.can_fault(function)) {
        return None;
    }
    let head = &guarded.instructions[..length];
    let is_hoisted = |it| guard.is_harmless(it, &nest.axes);
    let is_kept = |it: &Instruction| it.moved().is_some() && touches(it, &guard.written);
    head.iter().all(|it| is_hoisted(it) || is_kept(it)).then_some(())?;
    let kept: Vec<_> = head.iter().map(is_kept).collect();
    let (condition, mut tail) = (*condition, guarded.clone());
    nest.live.extend(live);
    nest.rebuild(|builder, mut before| {
        before.instructions.pop();
        builder.append(before);
        let condition = if holds { condition } else { builder.unary(UnaryOp::Not, condition) };
        for (instruction, is_kept) in tail.instructions.drain(..length).zip(kept) {
            match is_kept {
                true => builder.only_if(condition, instruction),
                false => _ = builder.append(wrapping(instruction)),
            }
        }
        builder.when(condition, |builder| _ = builder.append(mem::take(&mut tail)));
    });
    Some(())
}

/// Exact arithmetic may have relied on the guard. An index does not, having been checked again.
fn wrapping(instruction: Instruction) -> Block {
    let mut block = Block::from(vec![instruction]);
    let indices = block.walk().flat_map(|it| match &it.op {
        Op::For(repeat) => vec![repeat.start, repeat.end],
        op => op.access().iter().flat_map(|it| &it.indices).map(|it| it.value).collect(),
    });
    let indices: HashSet<_> = indices.collect();
    block.walk_mut(&mut |Instruction { result, op, .. }| {
        if let Op::Exact(operator @ (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul), a, b) = *op
            && result.is_some_and(|result| !indices.contains(&result))
        {
            *op = Op::Binary(operator, a, b);
        }
    });
    block
}

struct Guard<'f> {
    function: &'f Function,
    definitions: Definitions,
    written: HashSet<Object>,
}

impl Guard<'_> {
    /// Sums over the axes that are all at least zero just where `condition` is `holds`.
    fn sums(&self, condition: Value, holds: bool, axes: &[Axis]) -> Option<Vec<Affine>> {
        use Comparison::*;
        match (self.definitions.get(condition)?, holds) {
            (&Op::Unary(UnaryOp::Not, inner), _) => self.sums(inner, !holds, axes),
            (&Op::Binary(BinaryOp::And, a, b), true) | (&Op::Binary(BinaryOp::Or, a, b), false) => {
                Some([self.sums(a, holds, axes)?, self.sums(b, holds, axes)?].concat())
            }
            (&Op::Compare(comparison, a, b), _) if self.function.ty(a) == Type::I32 => {
                let (greater, lesser, gap) = match (comparison, holds) {
                    (Ge, true) | (Lt, false) => (a, b, 0),
                    (Gt, true) | (Le, false) => (a, b, 1),
                    (Le, true) | (Gt, false) => (b, a, 0),
                    (Lt, true) | (Ge, false) => (b, a, 1),
                    (Eq | Ne, _) => return None,
                };
                let [greater, lesser] =
                    [greater, lesser].map(|it| self.definitions.exact(self.function, it));
                let sum = greater.offset(-gap).plus(-1, &lesser)?;
                let is_known = |&term: &Value| {
                    self.function.as_formula(term).is_some()
                        || axes.iter().any(|it| it.index == term)
                };
                sum.terms.keys().all(is_known).then(|| vec![sum])
            }
            _ => None,
        }
    }

    fn is_harmless(&self, instruction: &Instruction, ranges: &[Axis]) -> bool {
        let function = self.function;
        match &instruction.op {
            Op::For(repeat) => {
                let bounds = [repeat.start, repeat.end];
                self.definitions.hull(function, repeat.index, bounds, ranges).is_some_and(|hull| {
                    let ranges = [ranges, &[hull]].concat();
                    repeat.body.instructions.iter().all(|it| self.is_harmless(it, &ranges))
                })
            }
            Op::Declare { .. } | Op::Accumulate(_) => true,
            Op::Load(place) | Op::Store(place, _) if function[place.object].is_variable() => true,
            _ => {
                !touches(instruction, &self.written)
                    && self.definitions.is_harmless_over(function, instruction, ranges)
            }
        }
    }
}
