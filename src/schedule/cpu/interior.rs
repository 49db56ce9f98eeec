//! Solves for the part of a loop in which no access that moves with it leaves its tensor.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::ir::{
    BinaryOp, Block, Builder, Comparison, Edge, For, Instruction, Op, Renaming, UnaryOp, Value,
};
use crate::schedule::hoist::hoist;
use crate::types::{Scalar, Type};

/// Keeps every sum of products here far within 64 bits.
const LARGEST_COEFFICIENT: i64 = 1 << 16;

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
    let definitions = repeat.body.walk().filter_map(|i| Some((i.defines()?, i))).collect();
    let solver = Solver { index: repeat.index, changing, definitions };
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
            for Sum { terms, constant } in conditions {
                let strongest = limits.entry(terms).or_insert(constant);
                *strongest = constant.min(*strongest);
            }
        }
    });
    let limits = limits.into_iter().map(|(terms, constant)| Sum { terms, constant });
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
fn narrow(builder: &mut Builder, repeat: &For, limits: Vec<Sum>) -> (Value, Value) {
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

/// A constant plus multiples of `i32` values.
#[derive(Clone, Default)]
struct Sum {
    terms: BTreeMap<Value, i64>,
    constant: i64,
}

impl Sum {
    fn of(value: Value) -> Self {
        Self { terms: BTreeMap::from([(value, 1)]), constant: 0 }
    }

    /// `self + factor * other`, unless that grows too large.
    fn plus(mut self, factor: i64, other: &Self) -> Option<Self> {
        self.constant = self.constant.checked_add(other.constant.checked_mul(factor)?)?;
        for (&value, &coefficient) in &other.terms {
            *self.terms.entry(value).or_default() += factor * coefficient;
        }
        self.terms.retain(|_, coefficient| *coefficient != 0);
        let is_small =
            self.terms.values().all(|coefficient| coefficient.abs() <= LARGEST_COEFFICIENT);
        (is_small && i32::try_from(self.constant).is_ok()).then_some(self)
    }

    fn emit(&self, builder: &mut Builder) -> Value {
        let constant = builder.integer(Type::I64, self.constant);
        self.terms.iter().fold(constant, |sum, (&value, &coefficient)| {
            let wide = builder.convert(value, Scalar::I64);
            let term = builder.exact_by(BinaryOp::Mul, wide, coefficient);
            builder.exact(BinaryOp::Add, term, sum)
        })
    }
}

struct Solver<'b> {
    index: Value,
    changing: HashSet<Value>,
    definitions: HashMap<Value, &'b Instruction>,
}

impl Solver<'_> {
    /// Two sums over the loop's index and invariants. Where neither is negative, `position` and
    /// the `overhang` elements after it are in range. An index that wraps is equal to its sum
    /// modulo 2³², so it is the sum itself wherever that is in range.
    fn in_range(
        &self,
        builder: &Builder,
        position: Value,
        overhang: i64,
        extent: Value,
    ) -> Option<[Sum; 2]> {
        let position = self.expand(builder, position, 0)?;
        position.terms.get(&self.index)?;
        let mut room = self.expand(builder, extent, 0)?.plus(-1, &position)?;
        room.constant -= 1 + overhang;
        let limits = [self.least(builder, position)?, self.least(builder, room)?];
        limits.iter().all(|limit| limit.terms.contains_key(&self.index)).then_some(limits)
    }

    /// The least that a sum can be, over all the iterations of the inner loops.
    fn least(&self, builder: &Builder, mut sum: Sum) -> Option<Sum> {
        let is_inner = |value: &Value| *value != self.index && self.changing.contains(value);
        while let Some(inner) = sum.terms.keys().copied().find(is_inner) {
            let Op::For(repeat) = &self.definitions[&inner].op else { return None };
            let coefficient = sum.terms.remove(&inner)?;
            let bound = if coefficient > 0 { repeat.start } else { repeat.end };
            // A bound that wraps is not its sum, so only invariant ones will do.
            let mut extreme =
                self.expand(builder, bound, 0).filter(|_| !self.changing.contains(&bound))?;
            extreme.constant -= i64::from(coefficient < 0);
            sum = sum.plus(coefficient, &extreme)?;
        }
        Some(sum)
    }

    fn expand(&self, builder: &Builder, value: Value, depth: usize) -> Option<Sum> {
        const DEEPEST: usize = 10;
        let constant = |value| builder.as_integer(value).map(|constant| constant as i64);
        if let Some(constant) = constant(value) {
            return Some(Sum { constant, ..Sum::default() });
        }
        let Some(definition) = self.definitions.get(&value).filter(|_| depth < DEEPEST) else {
            return Some(Sum::of(value));
        };
        let expand = |value| self.expand(builder, value, depth + 1);
        match definition.op {
            Op::Unary(UnaryOp::Neg, a) => Sum::default().plus(-1, &expand(a)?),
            Op::Binary(operator, a, b) | Op::Exact(operator, a, b) => {
                match (constant(a), operator, constant(b)) {
                    (_, BinaryOp::Add, _) => expand(a)?.plus(1, &expand(b)?),
                    (_, BinaryOp::Sub, _) => expand(a)?.plus(-1, &expand(b)?),
                    (_, BinaryOp::Mul, Some(factor)) => Sum::default().plus(factor, &expand(a)?),
                    (Some(factor), BinaryOp::Mul, _) => Sum::default().plus(factor, &expand(b)?),
                    _ => None,
                }
            }
            _ => Some(Sum::of(value)),
        }
    }
}
