//! Which integers are multiples of a power of two, or would be under some launch conditions.
//!
//! Wrapping and conversion keep such a factor, so neither needs any care.

use foldhash::HashMap;
use num_integer::gcd;

use crate::ir::{BinaryOp, Function, Op, Value};
use crate::schedule::survey::affine::{Affine, Definitions};
use crate::types::Formula;

/// The launch conditions under which something holds, or `None` if there are none.
pub type Proof = Option<Vec<Formula>>;

pub struct Multiples {
    pub definitions: Definitions,
    known: HashMap<(Value, u32), Proof>,
}

impl Multiples {
    pub fn of(function: &Function) -> Self {
        Self { definitions: Definitions::of([&function.body]), known: HashMap::default() }
    }

    /// That `factor` divides a sum, leaving out its constant. The launch values count together.
    pub fn terms(&mut self, function: &Function, sum: &Affine, factor: u32) -> Proof {
        let (mut conditions, mut of_launch) = (Vec::new(), Affine::constant(0));
        for (&term, &coefficient) in &sum.terms {
            let rest = factor / gcd(factor, coefficient.unsigned_abs() as u32);
            match function.as_formula(term) {
                _ if rest == 1 => {}
                Some(formula) if formula.is_multiple_of(rest) == 1.into() => {}
                Some(formula) => of_launch = of_launch.plus(coefficient, &Affine::of(&formula)?)?,
                None => conditions.extend(self.value(function, term, rest)?),
            }
        }
        conditions.push(of_launch.formula().is_multiple_of(factor));
        // Extents are usually round, so one that is off by a constant is not worth asking for.
        (of_launch.constant % i64::from(factor) == 0).then_some(conditions)
    }

    fn value(&mut self, function: &Function, value: Value, factor: u32) -> Proof {
        if let Some(formula) = function.as_formula(value) {
            let condition = formula.is_multiple_of(factor);
            return (condition != 0.into()).then(|| vec![condition]);
        }
        if let Some(known) = self.known.get(&(value, factor)) {
            return known.clone();
        }
        let is_plain = |proof: &Vec<Formula>| proof.iter().all(|it| *it == 1.into());
        let op = self.definitions.get(value)?.clone();
        let mut of = |value| self.value(function, value, factor);
        let proof = match op {
            Op::Copy(a) => of(a),
            Op::Convert(a) if function.ty(a).scalar.is_integer() => of(a),
            Op::Select { if_true: a, if_false: b, .. } => {
                of(a).zip(of(b)).map(|(a, b)| [a, b].concat())
            }
            Op::Binary(BinaryOp::Mul, a, b) | Op::Exact(BinaryOp::Mul, a, b) => {
                match (of(a), of(b)) {
                    (Some(proof), _) | (_, Some(proof)) if is_plain(&proof) => Some(proof),
                    (a, b) => b.or(a),
                }
            }
            Op::Binary(operator, a, b) | Op::Exact(operator, a, b) => {
                use BinaryOp::{Add, Max, Min, Rem, Sub};
                let keeps_factor = matches!(operator, Add | Sub | Min | Max | Rem);
                of(a).zip(of(b)).filter(|_| keeps_factor).map(|(a, b)| [a, b].concat())
            }
            _ => None,
        };
        let proof = proof.map(|mut conditions| {
            conditions.sort();
            conditions.dedup();
            conditions
        });
        self.known.insert((value, factor), proof.clone());
        proof
    }
}
