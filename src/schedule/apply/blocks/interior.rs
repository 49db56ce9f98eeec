//! Solves for the part of a loop in which no access that moves with it leaves its tensor.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::hoist::hoist;
use crate::ir::{
    BinaryOp, Block, Builder, Comparison, Edge, For, Instruction, Op, Renaming, UnaryOp, Value,
};
use crate::schedule::survey::affine::{Affine, Definitions};
use crate::types::Scalar;

/// A part of a loop, within its bounds, and a body for it with fewer edge modes and checks.
pub struct Interior {
    pub start: Value,
    pub end: Value,
    pub body: Block,
}

/// `repeat.end` must not be below `repeat.start`.
pub fn interior(builder: &mut Builder, repeat: &mut For) -> Option<Interior> {
    let accesses = repeat.body.walk().filter_map(|instruction| instruction.op.access());
    if accesses.into_iter().all(|access| access.is_inside()) {
        return None;
    }
    let changing = hoist(builder, repeat);
    let loops =
        repeat.body.walk().filter_map(Instruction::as_for).map(|it| (it.index, it)).collect();
    let definitions = Definitions::of([&repeat.body]);
    let solver = Solver { index: repeat.index, changing, definitions, loops };
    let (mut body, mut limits) = (repeat.body.clone(), BTreeMap::new());
    body.walk_mut(&mut |instruction| {
        let overhang = i64::from(builder.elements_touched(instruction)) - 1;
        let Some(access) = instruction.op.access_mut() else { return };
        let extent = builder[access.object].extents.last().copied();
        if let Some((index, extent)) = access.indices.last_mut().zip(extent)
            && index.edge != Edge::Inside
            && let Some(conditions) = solver.in_range(builder, index.value, overhang, extent)
        {
            index.edge = Edge::Inside;
            for Affine { terms, constant } in conditions {
                let strongest = limits.entry(terms).or_insert(constant);
                *strongest = constant.min(*strongest);
            }
        }
    });
    let limits = limits.into_iter().map(|(terms, constant)| Affine { terms, constant });
    let limits: Vec<_> = limits.collect();
    let (start, end) = (!limits.is_empty()).then(|| narrow(builder, repeat, limits))?;
    Some(Interior { start, end, body })
}

/// Appends a loop, with a second form for when its ends show that checks in it cannot fail.
pub fn check_bounds_once(builder: &mut Builder, mut repeat: For) {
    let accesses = repeat.body.walk().filter_map(|instruction| instruction.op.access());
    if !accesses.filter_map(|access| access.indices.last()).any(|it| it.edge == Edge::Fault) {
        return builder.run(Op::For(repeat));
    }
    repeat.end = builder.binary(BinaryOp::Max, repeat.end, repeat.start);
    let Some(Interior { start, end, body }) = interior(builder, &mut repeat) else {
        return builder.run(Op::For(repeat));
    };
    let [starts, ends] = [(start, repeat.start), (end, repeat.end)]
        .map(|(inner, whole)| builder.compare(Comparison::Eq, inner, whole));
    let condition = builder.binary(BinaryOp::And, starts, ends);
    let unchecked = builder.block(|builder| builder.run(Op::For(For { body, ..repeat.clone() })));
    let then = Renaming::default().duplicate(builder, &unchecked);
    let otherwise = builder.block(|builder| builder.run(Op::For(repeat)));
    builder.run(Op::If { condition, then, otherwise });
}

/// The bounds within which every one of `limits` is at least zero.
fn narrow(builder: &mut Builder, repeat: &For, limits: Vec<Affine>) -> (Value, Value) {
    let [first, last] = [repeat.start, repeat.end].map(|bound| builder.convert(bound, Scalar::I64));
    let (mut start, mut end) = (first, last);
    for mut limit in limits {
        let slope = limit.terms.remove(&repeat.index).expect("each limit moves with the loop");
        let rest = limit.emit(builder);
        let steps = floor_divide(builder, rest, slope.abs());
        if slope > 0 {
            let least = builder.unary(UnaryOp::Neg, steps);
            start = builder.binary(BinaryOp::Max, start, least);
        } else {
            let beyond = builder.exact_by(BinaryOp::Add, steps, 1);
            end = builder.binary(BinaryOp::Min, end, beyond);
        }
    }
    let start = builder.binary(BinaryOp::Min, start, last);
    let end = builder.binary(BinaryOp::Max, end, start);
    let [start, end] = [start, end].map(|bound| builder.convert(bound, Scalar::I32));
    (builder.named(start, "interior_start"), builder.named(end, "interior_end"))
}

fn floor_divide(builder: &mut Builder, dividend: Value, divisor: i64) -> Value {
    if divisor == 1 {
        return dividend;
    }
    let quotient = builder.exact_by(BinaryOp::Div, dividend, divisor);
    let remainder = builder.exact_by(BinaryOp::Rem, dividend, divisor);
    let borrow = builder.exact_by(BinaryOp::Shr, remainder, 63);
    builder.exact(BinaryOp::Add, quotient, borrow)
}

struct Solver<'b> {
    index: Value,
    changing: HashSet<Value>,
    definitions: Definitions,
    loops: HashMap<Value, &'b For>,
}

impl Solver<'_> {
    /// Two sums over the loop's index and invariants. Where neither is negative, `position` and
    /// the `overhang` elements after it are in range.
    fn in_range(
        &self,
        builder: &Builder,
        position: Value,
        overhang: i64,
        extent: Value,
    ) -> Option<[Affine; 2]> {
        let position = self.definitions.modular(builder, position);
        position.terms.get(&self.index)?;
        let mut room = self.definitions.modular(builder, extent).plus(-1, &position)?;
        room.constant -= 1 + overhang;
        let limits = [self.least(builder, position)?, self.least(builder, room)?];
        limits.iter().all(|limit| limit.terms.contains_key(&self.index)).then_some(limits)
    }

    /// The least that a sum can be, over all the iterations of the inner loops.
    fn least(&self, builder: &Builder, mut sum: Affine) -> Option<Affine> {
        let is_inner = |value: &Value| *value != self.index && self.changing.contains(value);
        while let Some(inner) = sum.terms.keys().copied().find(is_inner) {
            let repeat = self.loops.get(&inner)?;
            let coefficient = sum.terms.remove(&inner)?;
            let bound = if coefficient > 0 { repeat.start } else { repeat.end };
            // A bound that wraps is not its sum, so only invariant ones will do.
            let bound = Some(bound).filter(|bound| !self.changing.contains(bound))?;
            let mut extreme = self.definitions.modular(builder, bound);
            extreme.constant -= i64::from(coefficient < 0);
            sum = sum.plus(coefficient, &extreme)?;
        }
        Some(sum)
    }
}
