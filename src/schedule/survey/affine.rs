//! Indices and bounds as sums of multiples of other values.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use crate::ir::{
    Access, BinaryOp, Block, Builder, Edge, For, Function, Instruction, Op, UnaryOp, Value,
};
use crate::schedule::nest::Axis;
use crate::types::{Formula, Operator, Scalar, Type};

/// Keeps every sum of products here far within 64 bits.
const LARGEST_COEFFICIENT: i64 = 1 << 16;
/// How many operations deep a value is taken apart.
const DEEPEST: usize = 10;

/// A constant plus multiples of `i32`s.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Affine<T = Value> {
    pub terms: BTreeMap<T, i64>,
    pub constant: i64,
}

impl<T: Clone + Ord> Affine<T> {
    pub fn constant(constant: i64) -> Self {
        Self { terms: BTreeMap::new(), constant }
    }

    pub fn term(term: T) -> Self {
        Self { terms: BTreeMap::from([(term, 1)]), constant: 0 }
    }

    pub fn coefficient(&self, term: &T) -> i64 {
        self.terms.get(term).copied().unwrap_or(0)
    }

    pub fn offset(self, by: i64) -> Self {
        Self { constant: self.constant + by, ..self }
    }

    /// `self + factor * other`, unless that grows too large.
    pub fn plus(mut self, factor: i64, other: &Self) -> Option<Self> {
        self.constant = self.constant.checked_add(other.constant.checked_mul(factor)?)?;
        for (term, &coefficient) in &other.terms {
            *self.terms.entry(term.clone()).or_default() += factor * coefficient;
        }
        self.terms.retain(|_, coefficient| *coefficient != 0);
        let is_small = self.terms.values().all(|it| it.abs() <= LARGEST_COEFFICIENT);
        (is_small && i32::try_from(self.constant).is_ok()).then_some(self)
    }

    pub fn times(&self, factor: i64) -> Option<Self> {
        Self::constant(0).plus(factor, self)
    }
}

impl Affine {
    /// The sum as an `i64`.
    pub fn emit(&self, builder: &mut Builder) -> Value {
        let constant = builder.integer(Type::I64, self.constant);
        self.terms.iter().fold(constant, |sum, (&value, &coefficient)| {
            let wide = builder.convert(value, Scalar::I64);
            let term = builder.exact_by(BinaryOp::Mul, wide, coefficient);
            builder.exact(BinaryOp::Add, term, sum)
        })
    }
}

impl Affine<Formula> {
    pub fn of(formula: &Formula) -> Option<Self> {
        match formula {
            Formula::Constant(constant) => Some(Self::constant(*constant)),
            Formula::Apply(Operator::Add, a, b) => Self::of(a)?.plus(1, &Self::of(b)?),
            Formula::Apply(Operator::Sub, a, b) => Self::of(a)?.plus(-1, &Self::of(b)?),
            _ => Some(Self::term(formula.clone())),
        }
    }

    pub fn formula(&self) -> Formula {
        let terms = self.terms.iter().map(|(term, &coefficient)| (term.clone(), coefficient));
        let terms =
            terms.chain([(1.into(), self.constant)]).sorted_by_key(|(_, factor)| *factor < 0);
        terms.fold(0.into(), |sum, (term, coefficient)| {
            let operator = if coefficient < 0 { Operator::Sub } else { Operator::Add };
            sum.apply(operator, term.apply(Operator::Mul, coefficient.abs()))
        })
    }
}

/// The same formula, without the terms that cancel.
pub fn tidy(formula: Formula) -> Formula {
    Affine::of(&formula).map_or(formula, |sum| sum.formula())
}

/// The arithmetic and the loads of some code, by their results.
pub struct Definitions(HashMap<Value, (usize, Instruction)>);

impl Definitions {
    pub fn of<'b>(blocks: impl IntoIterator<Item = &'b Block>) -> Self {
        let all = blocks.into_iter().flat_map(Block::walk).enumerate();
        let simple = all.filter(|(_, it)| it.op.is_pure() || matches!(it.op, Op::Load(_)));
        Self(simple.filter_map(|(turn, it)| Some((it.result?, (turn, it.clone())))).collect())
    }

    pub fn get(&self, value: Value) -> Option<&Op> {
        self.0.get(&value).map(|(_, instruction)| &instruction.op)
    }

    /// The instructions that compute a value, in order.
    pub fn slice(&self, value: Value) -> Block {
        let (mut slice, mut pending) = (BTreeMap::new(), vec![value]);
        while let Some(needed) = pending.pop() {
            if let Some((turn, instruction)) = self.0.get(&needed)
                && slice.insert(turn, instruction.clone()).is_none()
            {
                pending.extend(instruction.uses());
            }
        }
        slice.into_values().collect_vec().into()
    }

    /// A sum that an `i32` is equal to.
    pub fn exact(&self, function: &Function, value: Value) -> Affine {
        self.expand(function, value, false, DEEPEST)
    }

    /// A sum that an `i32` is equal to modulo 2³², and so outright wherever the sum is in range.
    pub fn modular(&self, function: &Function, value: Value) -> Affine {
        self.expand(function, value, true, DEEPEST)
    }

    fn expand(&self, function: &Function, value: Value, may_wrap: bool, depth: usize) -> Affine {
        let constant = |value| function.as_integer(value).map(|constant| constant as i64);
        let expand = |value| self.expand(function, value, may_wrap, depth - 1);
        let arithmetic = |operator, a, b| match (constant(a), operator, constant(b)) {
            (_, BinaryOp::Add, _) => expand(a).plus(1, &expand(b)),
            (_, BinaryOp::Sub, _) => expand(a).plus(-1, &expand(b)),
            (_, BinaryOp::Mul, Some(factor)) => expand(a).times(factor),
            (Some(factor), BinaryOp::Mul, _) => expand(b).times(factor),
            _ => None,
        };
        let sum = match self.get(value).filter(|_| depth > 0) {
            Some(&Op::Copy(a)) => Some(expand(a)),
            Some(&Op::Exact(operator, a, b)) => arithmetic(operator, a, b),
            Some(&Op::Binary(operator, a, b)) if may_wrap => arithmetic(operator, a, b),
            Some(&Op::Unary(UnaryOp::Neg, a)) if may_wrap => expand(a).times(-1),
            _ => constant(value).map(Affine::constant),
        };
        sum.unwrap_or_else(|| Affine::term(value))
    }

    /// The formula of an `i32` that the host could work out.
    pub fn formula(&self, function: &Function, value: Value) -> Option<Formula> {
        self.formula_within(function, value, DEEPEST / 2)
    }

    fn formula_within(&self, function: &Function, value: Value, depth: usize) -> Option<Formula> {
        let (operator, a, b) = match self.get(value).filter(|_| function.ty(value) == Type::I32) {
            Some(&Op::Exact(BinaryOp::Add, a, b)) => (Operator::Add, a, b),
            Some(&Op::Exact(BinaryOp::Sub, a, b)) => (Operator::Sub, a, b),
            Some(&Op::Exact(BinaryOp::Mul, a, b)) => (Operator::Mul, a, b),
            Some(&Op::Exact(BinaryOp::Div, a, b)) => (Operator::Div, a, b),
            Some(&Op::Binary(BinaryOp::Min, a, b)) => (Operator::Min, a, b),
            Some(&Op::Binary(BinaryOp::Max, a, b)) => (Operator::Max, a, b),
            _ => return function.as_formula(value),
        };
        let [a, b] = [a, b].map(|it| self.formula_within(function, it, depth.checked_sub(1)?));
        Some(a?.apply(operator, b?))
    }

    /// The least that a sum can be while its indices go through `ranges`, if the host can tell.
    pub fn least(
        &self,
        function: &Function,
        sum: &Affine,
        ranges: &[Axis],
    ) -> Option<Affine<Formula>> {
        sum.terms.iter().try_fold(Affine::constant(sum.constant), |least, (&term, &coefficient)| {
            let extreme = match ranges.iter().find(|range| range.index == term) {
                Some(range) if coefficient > 0 => Affine::of(&range.start)?,
                Some(range) => Affine::of(&range.end)?.offset(-1),
                None => Affine::of(&self.formula(function, term)?)?,
            };
            least.plus(coefficient, &extreme)
        })
    }

    /// The range that holds a loop's own, for every iteration of the `ranges` around it.
    pub fn hull(
        &self,
        function: &Function,
        index: Value,
        [start, end]: [Value; 2],
        ranges: &[Axis],
    ) -> Option<Axis> {
        let start = self.least(function, &self.exact(function, start), ranges)?;
        let end = self.least(function, &self.exact(function, end).times(-1)?, ranges)?.times(-1)?;
        Some(Axis::new(function, index, start.formula(), end.formula()))
    }

    /// The condition that a loop runs in every iteration of the `ranges` around it, if it might.
    pub fn always_runs(
        &self,
        function: &Function,
        repeat: &For,
        ranges: &[Axis],
    ) -> Option<Formula> {
        let [start, end] = [repeat.start, repeat.end].map(|it| self.exact(function, it));
        let turns = self.least(function, &end.plus(-1, &start)?, ranges)?.formula();
        Some(turns.apply(Operator::Ge, 1)).filter(|it| *it != 0.into())
    }

    /// Whether an instruction is harmless for every iteration of `ranges`, even those in which the
    /// program does not reach it. What was proved of its indices there cannot be relied on.
    pub fn is_harmless_over(
        &self,
        function: &Function,
        instruction: &Instruction,
        ranges: &[Axis],
    ) -> bool {
        let Some(Access { object, indices, .. }) = instruction.op.access() else {
            return instruction.op.is_speculable(function);
        };
        let is_natural = |sum: Option<Affine>| {
            let least = sum.and_then(|sum| self.least(function, &sum, ranges));
            least.is_some_and(|least| least.terms.is_empty() && least.constant >= 0)
        };
        let is_inside = |position: Affine, extent: Value| {
            let room = self.exact(function, extent).offset(-1).plus(-1, &position);
            is_natural(Some(position)) && is_natural(room)
        };
        matches!(instruction.op, Op::Load(_))
            && function.elements_touched(instruction) == 1
            && indices.iter().zip(&function[*object].extents).all(|(index, &extent)| {
                match index.edge {
                    Edge::Inside => is_inside(self.modular(function, index.value), extent),
                    edge => edge != Edge::Fault,
                }
            })
    }
}
