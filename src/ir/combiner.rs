//! How a reduction joins two results, as data.
//!
//! A result is a tuple: one field for `sum`, and the value and its position for `argmin`. No pass
//! needs to know which reduction it has: it starts a share from the identity, and joins shares.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::BinaryOp::{self, Add, And, Max, Min, Mul, Or};
use super::Comparison::{self, Eq, Gt, Lt};
use super::{Builder, Value, eval};
use crate::types::{Constant, Scalar, Type};
use Term::{Binary, Compare, Next, Select, SoFar};

/// One item for each field of a reduction's result.
pub type Tuple<T> = SmallVec<[T; Combiner::MOST_FIELDS]>;

/// An operation on tuples that has an identity, and is associative and commutes but for rounding
/// and the sign of a zero. It works lane by lane, so all fields have the same number of lanes,
/// which may be any.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Combiner {
    pub name: &'static str,
    fields: &'static [(Identity, Term)],
}

/// What a field holds before any element is seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Identity {
    Zero,
    One,
    Least,
    Greatest,
}

/// An expression in the fields of the two tuples being joined.
#[derive(Debug, PartialEq, Eq, Hash)]
enum Term {
    SoFar(usize),
    Next(usize),
    Binary(BinaryOp, &'static Term, &'static Term),
    Compare(Comparison, &'static Term, &'static Term),
    Select(&'static Term, &'static Term, &'static Term),
}

/// A combiner of one field, which an operator joins.
macro_rules! fold {
    ($name:literal, $op:ident) => {
        &Combiner { name: $name, fields: &[(Identity::of($op), Binary($op, &SoFar(0), &Next(0)))] }
    };
}

/// A combiner that keeps the whole of the next tuple if it `wins`.
macro_rules! contest {
    ($name:literal, $wins:expr, $($field:literal: $identity:ident),+) => {
        &Combiner {
            name: $name,
            fields: &[$((Identity::$identity, Select(&$wins, &Next($field), &SoFar($field)))),+],
        }
    };
}

const IS_LESS: Term = Compare(Lt, &Next(0), &SoFar(0));
const IS_GREATER: Term = Compare(Gt, &Next(0), &SoFar(0));
const WINS_TIE: Term =
    Binary(And, &Compare(Eq, &Next(0), &SoFar(0)), &Compare(Lt, &Next(1), &SoFar(1)));

impl Combiner {
    pub const MOST_FIELDS: usize = 2;

    pub const SUM: &Self = fold!("sum", Add);
    pub const PRODUCT: &Self = fold!("product", Mul);
    pub const MIN: &Self = fold!("min", Min);
    pub const MAX: &Self = fold!("max", Max);
    pub const ANY: &Self = fold!("any", Or);
    pub const ALL: &Self = fold!("all", And);
    // The result so far is never NaN, so one comparison skips NaN, and costs less than `fmax`.
    pub const FLOAT_MIN: &Self = contest!("min", IS_LESS, 0: Greatest);
    pub const FLOAT_MAX: &Self = contest!("max", IS_GREATER, 0: Least);
    // The second field is an `i32` position. Ranges are half-open, so none is the greatest.
    pub const ARGMIN: &Self =
        contest!("argmin", Binary(Or, &IS_LESS, &WINS_TIE), 0: Greatest, 1: Greatest);
    pub const ARGMAX: &Self =
        contest!("argmax", Binary(Or, &IS_GREATER, &WINS_TIE), 0: Least, 1: Greatest);

    /// The result of reducing nothing, field by field.
    pub fn identity(&self) -> impl ExactSizeIterator<Item = Identity> {
        self.fields.iter().map(|&(identity, _)| identity)
    }

    /// Whether the order of the steps can show in fields of these types: because it rounds, or
    /// because it keeps the first of two zeros, which are equal and have different signs.
    pub fn shows_order(&self, types: &[Type]) -> bool {
        let breaks_no_tie = matches!(types, [only] if only.scalar.is_float());
        breaks_no_tie || self.fields.iter().any(|(_, term)| term.rounds(types))
    }

    /// Whether a field only ever holds its identity or what some element gave it.
    pub fn picks(&self, field: usize) -> bool {
        let (Select(_, a, b) | Binary(Min | Max, a, b)) = self.fields[field].1 else {
            return false;
        };
        [a, b].iter().all(|term| [SoFar(field), Next(field)].contains(term))
    }

    /// Appends the code that joins two tuples.
    pub fn emit(&self, builder: &mut Builder, so_far: &[Value], next: &[Value]) -> Vec<Value> {
        let mut known = HashMap::default();
        self.fields.iter().map(|(_, term)| term.emit(builder, [so_far, next], &mut known)).collect()
    }

    /// Joins one lane of two tuples, each field given as its type and bits.
    pub fn evaluate(&self, so_far: &[Bits], next: &[Bits]) -> impl Iterator<Item = u64> {
        self.fields.iter().map(move |(_, term)| term.evaluate([so_far, next]).1)
    }
}

type Bits = (Scalar, u64);

impl Identity {
    /// What an operator that reduces leaves unchanged. `And` is taken on `bool`.
    pub const fn of(op: BinaryOp) -> Self {
        match op {
            Add | Or => Self::Zero,
            Mul | And => Self::One,
            Min => Self::Greatest,
            Max => Self::Least,
            _ => panic!("no reduction uses this operator"),
        }
    }

    pub fn constant(self, ty: Type) -> Constant {
        match (self, ty.scalar.is_float()) {
            (Self::Zero, _) => Constant::splat(ty, 0),
            (Self::One, true) => Constant::float(ty, 1.0),
            (Self::One, false) => Constant::integer(ty, 1),
            (Self::Least, true) => Constant::float(ty, f64::NEG_INFINITY),
            (Self::Least, false) => Constant::integer(ty, ty.scalar.limits().0),
            (Self::Greatest, true) => Constant::float(ty, f64::INFINITY),
            (Self::Greatest, false) => Constant::integer(ty, ty.scalar.limits().1),
        }
    }
}

impl Term {
    fn scalar(&self, types: &[Type]) -> Scalar {
        match *self {
            SoFar(field) | Next(field) => types[field].scalar,
            Compare(..) => Scalar::Bool,
            Binary(_, like, _) | Select(_, like, _) => like.scalar(types),
        }
    }

    fn rounds(&self, types: &[Type]) -> bool {
        match *self {
            SoFar(_) | Next(_) => false,
            Binary(op, ..) if !matches!(op, Min | Max) && self.scalar(types).is_float() => true,
            Binary(_, a, b) | Compare(_, a, b) => a.rounds(types) || b.rounds(types),
            Select(condition, a, b) => [condition, a, b].iter().any(|term| term.rounds(types)),
        }
    }

    fn emit<'t>(
        &'t self,
        builder: &mut Builder,
        tuples: [&[Value]; 2],
        known: &mut HashMap<&'t Self, Value>,
    ) -> Value {
        if let Some(&value) = known.get(self) {
            return value;
        }
        let operand = |term: &'t Self| term.emit(builder, tuples, known);
        let value = match *self {
            SoFar(field) => tuples[0][field],
            Next(field) => tuples[1][field],
            Binary(op, a, b) => {
                let [a, b] = [a, b].map(operand);
                builder.binary(op, a, b)
            }
            Compare(comparison, a, b) => {
                let [a, b] = [a, b].map(operand);
                builder.compare(comparison, a, b)
            }
            Select(condition, a, b) => {
                let [condition, a, b] = [condition, a, b].map(operand);
                builder.select(condition, a, b)
            }
        };
        known.insert(self, value);
        value
    }

    fn evaluate(&self, tuples: [&[Bits]; 2]) -> Bits {
        match *self {
            SoFar(field) => tuples[0][field],
            Next(field) => tuples[1][field],
            Binary(op, a, b) => {
                let ((scalar, a), (_, b)) = (a.evaluate(tuples), b.evaluate(tuples));
                (scalar, eval::binary(op, scalar, a, b).expect("no combiner divides"))
            }
            Compare(comparison, a, b) => {
                let ((scalar, a), (_, b)) = (a.evaluate(tuples), b.evaluate(tuples));
                (Scalar::Bool, eval::compare(comparison, scalar, a, b).into())
            }
            Select(condition, a, b) => {
                if condition.evaluate(tuples).1 != 0 { a } else { b }.evaluate(tuples)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::{Itertools, iproduct};
    use pretty_assertions::assert_eq;

    use super::*;

    /// Schedules rely on these laws, which nothing else states.
    #[test]
    fn every_combiner_is_a_commutative_monoid() {
        use Scalar::{Bool, F32, I8, I32};
        let cases: [(&Combiner, &[Scalar]); 10] = [
            (Combiner::SUM, &[I8]),
            (Combiner::PRODUCT, &[I8]),
            (Combiner::MIN, &[I8]),
            (Combiner::MAX, &[I8]),
            (Combiner::ANY, &[Bool]),
            (Combiner::ALL, &[Bool]),
            (Combiner::FLOAT_MIN, &[F32]),
            (Combiner::FLOAT_MAX, &[F32]),
            (Combiner::ARGMIN, &[F32, I32]),
            (Combiner::ARGMAX, &[I8, I32]),
        ];
        for (combiner, scalars) in cases {
            let typed = |bits: Vec<u64>| scalars.iter().copied().zip(bits).collect_vec();
            let join = |a: &[Bits], b: &[Bits]| typed(combiner.evaluate(a, b).collect());
            let empty = combiner.identity().zip(scalars);
            let empty = typed(empty.map(|(it, &of)| it.constant(of.into()).lanes()[0]).collect());
            let samples =
                |&scalar| [-100, 0, 1, 77].map(|n| I32.convert(I32.encode_integer(n), scalar));
            let tuples = scalars.iter().map(samples).multi_cartesian_product();
            let tuples = tuples.map(typed).collect_vec();
            for (a, b, c) in iproduct!(&tuples, &tuples, &tuples) {
                assert_eq!(&join(&empty, a), a, "{}", combiner.name);
                assert_eq!(join(a, b), join(b, a), "{}", combiner.name);
                assert_eq!(join(&join(a, b), c), join(a, &join(b, c)), "{}", combiner.name);
            }
        }
    }
}
