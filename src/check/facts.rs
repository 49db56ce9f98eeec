//! What is plain about extents and indices from how they are written.
//!
//! This spares a view the checks and the arithmetic that the author would not have written, and
//! sizes private arrays. It takes no account of wrapping, so no access to memory relies on it.

use std::collections::{HashMap, HashSet};

use super::body::Body;
use super::polynomial::{Atom, Polynomial};
use crate::ir::{Origin, Value};
use crate::types::{Formula, Operator, Type};

/// The operations that are looked through for one value.
const OPERATIONS: usize = 64;

#[derive(Default)]
pub struct Facts {
    /// What is never negative.
    naturals: HashSet<Polynomial>,
    /// What each loop's index stays below.
    ends: HashMap<Value, Value>,
    /// The greatest values that the `require`s so far allow.
    pub limits: Vec<(Polynomial, i64)>,
}

impl Body<'_, '_> {
    pub fn learn_natural(&mut self, value: Value) {
        let natural = self.polynomial(value);
        if natural.as_constant().is_none() {
            self.facts.naturals.insert(natural);
        }
    }

    pub fn learn_range(&mut self, index: Value, start: Value, end: Value) {
        self.facts.ends.insert(index, end);
        if self.polynomial(start).is_natural(&self.facts) {
            self.learn_natural(index);
        }
    }

    /// Notes the upper bounds among conditions joined by `&&`.
    pub fn learn_limits(&mut self, condition: Value) {
        let mut pending = vec![condition];
        for _ in 0..OPERATIONS {
            let Some(condition) = pending.pop() else { return };
            let (low, high, gap) = match self.recipes.of(condition) {
                Some((Operator::And, a, b)) => {
                    pending.extend([a, b]);
                    continue;
                }
                Some((Operator::Eq, a, b)) if self.ir.as_constant(a).is_some() => (b, a, 0),
                Some((Operator::Le | Operator::Eq, a, b) | (Operator::Ge, b, a)) => (a, b, 0),
                Some((Operator::Lt, a, b) | (Operator::Gt, b, a)) => (a, b, 1),
                _ => continue,
            };
            if let Some(limit) = self.greatest(high) {
                let bounded = self.polynomial(low);
                self.facts.limits.push((bounded, limit.saturating_sub(gap)));
            }
        }
    }

    pub fn are_equal(&mut self, a: Value, b: Value) -> bool {
        a == b || self.polynomial(a) == self.polynomial(b)
    }

    pub fn is_at_most(&mut self, low: Value, high: Value) -> bool {
        self.gap(low, high).is_natural(&self.facts)
    }

    /// `high - low`
    pub fn gap(&mut self, low: Value, high: Value) -> Polynomial {
        self.polynomial(high).apply(Operator::Sub, self.polynomial(low))
    }

    /// Whether two positions are at least `extent` apart.
    pub fn are_apart(&mut self, a: Value, b: Value, extent: Value) -> bool {
        let extent = self.polynomial(extent);
        [self.gap(a, b), self.gap(b, a)]
            .into_iter()
            .any(|gap| gap.apply(Operator::Sub, extent.clone()).is_natural(&self.facts))
    }

    pub fn is_inside(&mut self, index: Value, extent: Value) -> bool {
        let is_below = match self.facts.ends.get(&index) {
            Some(&end) => self.is_at_most(end, extent),
            None => {
                let room = self.gap(index, extent).apply(Operator::Sub, Polynomial::constant(1));
                room.is_natural(&self.facts)
            }
        };
        is_below && self.polynomial(index).is_natural(&self.facts)
    }

    /// `high - low`, with no arithmetic if it is a constant or a value that is at hand.
    pub fn difference(&mut self, high: Value, low: Value) -> Value {
        let gap = self.gap(low, high);
        self.plain(&gap).unwrap_or_else(|| self.arithmetic(Operator::Sub, high, low))
    }

    /// The value of a polynomial that needs no arithmetic.
    pub fn plain(&mut self, polynomial: &Polynomial) -> Option<Value> {
        match polynomial.as_atom() {
            Some(&Atom::Value(value)) => (self.ir.ty(value) == Type::I32).then_some(value),
            _ => Some(self.ir.i32(polynomial.as_constant()?.try_into().ok()?)),
        }
    }

    /// A number that the value does not exceed.
    pub fn greatest(&mut self, value: Value) -> Option<i64> {
        let polynomial = self.polynomial(value);
        self.greatest_of(&polynomial)
    }

    fn greatest_of(&mut self, polynomial: &Polynomial) -> Option<i64> {
        let by_terms = polynomial.terms().try_fold(0_i64, |sum, (atoms, coefficient)| {
            let are_natural = atoms.iter().all(|atom| atom.is_natural(&self.facts));
            let term = match atoms {
                [_, ..] if coefficient < 0 => are_natural.then_some(0)?,
                [_, _, ..] if !are_natural => return None,
                _ => atoms.iter().try_fold(coefficient, |product, atom| {
                    product.checked_mul(self.greatest_atom(atom)?)
                })?,
            };
            sum.checked_add(term)
        });
        self.facts.limit(polynomial).into_iter().chain(by_terms).min()
    }

    fn greatest_atom(&mut self, atom: &Atom) -> Option<i64> {
        let by_form = match atom {
            Atom::Value(index) => {
                self.facts.ends.get(index).copied().and_then(|end| Some(self.greatest(end)? - 1))
            }
            Atom::Apply(operator, a, b) => {
                match (operator, self.greatest_of(a), self.greatest_of(b), b.as_constant()) {
                    (Operator::Min, a, b, _) => a.into_iter().chain(b).min(),
                    (Operator::Max, Some(a), Some(b), _) => Some(a.max(b)),
                    (Operator::Rem, .., Some(by @ 1..)) => Some(by - 1),
                    (
                        Operator::Div | Operator::CeilDiv | Operator::Shr,
                        Some(a),
                        _,
                        Some(by @ 1..),
                    ) => operator.evaluate(a.into(), by.into()).map(|it| it as i64),
                    (Operator::Div | Operator::CeilDiv, Some(a @ 0..), ..) => {
                        b.is_natural(&self.facts).then_some(a)
                    }
                    _ => None,
                }
            }
        };
        self.facts.limit(&atom.clone().into()).into_iter().chain(by_form).min()
    }

    pub fn polynomial(&mut self, value: Value) -> Polynomial {
        self.expanded(value, &mut OPERATIONS.clone())
    }

    fn expanded(&mut self, value: Value, budget: &mut usize) -> Polynomial {
        if let Some(constant) = self.ir.as_integer(value).and_then(|it| it.try_into().ok()) {
            return Polynomial::constant(constant);
        }
        let recipe = match self.ir[value].origin.clone() {
            _ if *budget == 0 || self.ir.ty(value) != Type::I32 => None,
            Origin::Launch(Formula::Apply(operator, a, b)) => {
                Some((operator, self.ir.launch(Type::I32, *a), self.ir.launch(Type::I32, *b)))
            }
            _ => self.recipes.of(value),
        };
        let Some((operator, a, b)) = recipe else { return Atom::Value(value).into() };
        *budget -= 1;
        self.expanded(a, budget).apply(operator, self.expanded(b, budget))
    }
}

impl Facts {
    fn limit(&self, polynomial: &Polynomial) -> Option<i64> {
        self.limits.iter().filter(|(bounded, _)| bounded == polynomial).map(|it| it.1).min()
    }
}

impl Polynomial {
    fn is_natural(&self, facts: &Facts) -> bool {
        let is_natural = |(atoms, coefficient): (&[Atom], i64)| {
            coefficient > 0 && atoms.iter().all(|atom| atom.is_natural(facts))
        };
        facts.naturals.contains(self) || self.terms().all(is_natural)
    }
}

impl Atom {
    fn is_natural(&self, facts: &Facts) -> bool {
        use Operator::*;
        facts.naturals.contains(&self.clone().into())
            || match self {
                Self::Apply(Max | BitAnd, a, b) => a.is_natural(facts) || b.is_natural(facts),
                Self::Apply(Min | Div | CeilDiv, a, b) => {
                    a.is_natural(facts) && b.is_natural(facts)
                }
                Self::Apply(Rem | Shr, a, _) => a.is_natural(facts),
                Self::Apply(operator, ..) => *operator == CeilLog2,
                Self::Value(_) => false,
            }
    }
}
