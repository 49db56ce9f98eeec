//! What each atom stands for, and the way between polynomials and formulas.

use std::ops::{Index, IndexMut};

use foldhash::HashMap;
use itertools::Itertools;

use super::interval::Interval;
use super::polynomial::Term;
use super::{Atom, Condition, Polynomial};
use crate::ir::Comparison;
use crate::types::{Formula, Operator, Scalar, Symbol};

/// An atom made of more parts than this is left whole: it has no formula, roots or cases.
const MAX_SIZE: usize = 64;

#[derive(Default)]
pub struct Atoms {
    table: Vec<AtomData>,
    known: HashMap<Meaning, Atom>,
}

pub struct AtomData {
    pub meaning: Meaning,
    pub interval: Interval,
    /// How many of the loops around it can change it, counted from the outside.
    pub depth: usize,
    /// Polynomials over it and earlier atoms that are at least zero wherever it exists.
    pub facts: Vec<Polynomial>,
    /// Whether a valid program may well keep it clear of the bounds that its facts allow.
    pub is_loose: bool,
    size: usize,
}

/// Atoms of one meaning, other than [`Meaning::Unknown`], are the same atom.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Meaning {
    /// A loop index, a loaded value, or anything else that only its facts describe.
    Unknown,
    Symbol(Symbol),
    /// As in a [`Formula`]. The left operand of a left shift is 1.
    Apply(Operator, Polynomial, Polynomial),
    /// The value of this type that is congruent to the polynomial.
    Wrapped(Polynomial, Scalar),
    Choice(Condition, Polynomial, Polynomial),
}

impl AtomData {
    /// Whether it has few enough parts to be worth taking apart.
    pub fn is_small(&self) -> bool {
        self.size <= MAX_SIZE
    }
}

impl Meaning {
    fn parts(&self) -> Vec<&Polynomial> {
        match self {
            Self::Unknown | Self::Symbol(_) => Vec::new(),
            Self::Apply(_, a, b) => vec![a, b],
            Self::Wrapped(value, _) => vec![value],
            Self::Choice(condition, a, b) => [condition.polynomials(), vec![a, b]].concat(),
        }
    }
}

impl Atoms {
    pub fn unknown(&mut self, interval: Interval, depth: usize) -> Atom {
        let atom = self.add(Meaning::Unknown, interval);
        self[atom].depth = depth;
        atom
    }

    /// The interval counts only the first time that a symbol is seen.
    pub fn symbol(&mut self, symbol: &Symbol, interval: Interval) -> Atom {
        self.intern(Meaning::Symbol(symbol.clone()), interval)
    }

    pub fn apply(&mut self, operator: Operator, a: &Polynomial, b: &Polynomial) -> Polynomial {
        let folded = as_formula(a).zip(as_formula(b)).map(|(a, b)| a.apply(operator, b));
        if let Some(Formula::Constant(value)) = folded {
            return i128::from(value).into();
        }
        match (operator, b.as_constant()) {
            _ if a.is_lost() || b.is_lost() => a + b,
            (Operator::Add, _) => a + b,
            (Operator::Sub, _) => a - b,
            (Operator::Mul, _) => a * b,
            (Operator::Shl, Some(count)) => a * (1 << (count & 31)),
            (Operator::Shl, None) if a.as_constant() != Some(1) => {
                a * self.apply(operator, &1.into(), b)
            }
            (Operator::Div | Operator::CeilDiv, Some(1)) | (Operator::Shr, Some(0)) => a.clone(),
            (Operator::Max, Some(least)) if self.interval(a).least >= least => a.clone(),
            _ => {
                let interval = self.interval(a).apply(operator, self.interval(b));
                self.intern(Meaning::Apply(operator, a.clone(), b.clone()), interval).into()
            }
        }
    }

    pub fn wrapped(&mut self, value: &Polynomial, scalar: Scalar) -> Atom {
        let plain = self.unwrapped(value, scalar.bits());
        let value = if plain.is_lost() { value.clone() } else { plain };
        self.intern(Meaning::Wrapped(value, scalar), Interval::of(scalar))
    }

    /// A polynomial that agrees with `value` in its low `bits`, with wrapping taken out.
    pub fn unwrapped(&self, value: &Polynomial, bits: u32) -> Polynomial {
        value.substitute(|atom| match &self[atom].meaning {
            Meaning::Wrapped(inner, scalar) if scalar.bits() >= bits => Some(inner.clone()),
            _ => None,
        })
    }

    pub fn choice(&mut self, condition: &Condition, a: Polynomial, b: Polynomial) -> Polynomial {
        match condition.as_constant() {
            Some(false) => b,
            None if a != b => {
                let interval = self.interval(&a).join(self.interval(&b));
                self.intern(Meaning::Choice(condition.clone(), a, b), interval).into()
            }
            _ => a,
        }
    }

    fn intern(&mut self, meaning: Meaning, interval: Interval) -> Atom {
        if let Some(&atom) = self.known.get(&meaning) {
            return atom;
        }
        let atom = self.add(meaning.clone(), interval);
        self.known.insert(meaning, atom);
        atom
    }

    fn add(&mut self, meaning: Meaning, interval: Interval) -> Atom {
        let parts = meaning.parts();
        let inner = || parts.iter().flat_map(|part| part.atoms()).map(|atom| &self[atom]);
        let size = inner().fold(1, |size: usize, part| size.saturating_add(part.size));
        let depth = inner().map(|part| part.depth).max().unwrap_or(0);
        let is_launch = matches!(meaning, Meaning::Symbol(_) | Meaning::Apply(..))
            && size <= MAX_SIZE
            && parts.iter().all(|part| part.is_launch());
        let is_loose = matches!(meaning, Meaning::Apply(Operator::BitOr | Operator::BitXor, ..));
        self.table.push(AtomData { meaning, interval, depth, facts: Vec::new(), is_loose, size });
        Atom { is_varying: !is_launch, number: self.table.len() as u32 - 1 }
    }

    pub fn interval(&self, value: &Polynomial) -> Interval {
        let term = |Term { atoms, coefficient }: &Term| {
            let pairs = atoms.chunk_by(PartialEq::eq).flat_map(|power| power.chunks(2));
            let factors = pairs.map(|pair| match self[pair[0]].interval {
                interval if pair.len() == 2 => interval.squared(),
                interval => interval,
            });
            factors.fold(Interval::new(*coefficient, *coefficient), Interval::times)
        };
        let start = if value.is_lost() { Interval::ALL } else { Interval::new(0, 0) };
        value.terms().iter().map(term).fold(start, Interval::plus)
    }

    /// How many loops can change a polynomial, counted from the outside.
    pub fn depth(&self, value: &Polynomial) -> usize {
        value.atoms().map(|atom| self[atom].depth).max().unwrap_or(0)
    }

    /// The loop indices and data that an atom is worked out from.
    pub fn roots(&self, atom: Atom) -> Vec<Atom> {
        let data = &self[atom];
        match data.meaning {
            _ if !atom.is_varying => Vec::new(),
            _ if data.meaning == Meaning::Unknown || !data.is_small() => vec![atom],
            _ => {
                let inner = data.meaning.parts().into_iter().flat_map(Polynomial::atoms);
                inner.flat_map(|inner| self.roots(inner)).collect()
            }
        }
    }

    /// The atoms of some polynomials, then those that define or bound these, and so on to a limit.
    pub fn behind<'p>(&self, values: impl IntoIterator<Item = &'p Polynomial>) -> Vec<Atom> {
        let mut found = values.into_iter().flat_map(Polynomial::atoms).unique().collect_vec();
        for next in 0..MAX_SIZE {
            let Some(data) = found.get(next).map(|&atom| &self[atom]) else { break };
            let is_open = data.is_small() || matches!(data.meaning, Meaning::Wrapped(..));
            let parts = data.meaning.parts().into_iter().filter(|_| is_open);
            for atom in parts.chain(&data.facts).flat_map(Polynomial::atoms) {
                if !found.contains(&atom) {
                    found.push(atom);
                }
            }
        }
        found
    }

    /// Whether working an atom out could not fault, were wrapping checked.
    pub fn is_total(&self, atom: Atom) -> bool {
        let data = &self[atom];
        let is_safe = match &data.meaning {
            Meaning::Apply(Operator::Div | Operator::Rem | Operator::CeilDiv, _, divisor) => {
                self.interval(divisor).least > 0
            }
            Meaning::Wrapped(..) => false,
            _ => true,
        };
        let mut parts = data.meaning.parts().into_iter().flat_map(Polynomial::atoms);
        is_safe && data.is_small() && parts.all(|part| self.is_total(part))
    }

    pub fn polynomial(&mut self, formula: &Formula) -> Polynomial {
        match formula {
            Formula::Constant(value) => i128::from(*value).into(),
            Formula::Symbol(symbol) => self.symbol(symbol, Interval::ALL).into(),
            Formula::Apply(operator, a, b) => {
                let (a, b) = (self.polynomial(a), self.polynomial(b));
                let value = self.apply(*operator, &a, &b);
                if value.is_lost() { self.unknown(Interval::ALL, 0).into() } else { value }
            }
        }
    }

    /// The condition that a formula is not zero.
    pub fn condition(&mut self, formula: &Formula) -> Condition {
        let zero = Formula::Constant(0);
        let (a, comparison, b) = match formula {
            Formula::Apply(Operator::And, a, b) => return self.condition(a).and(self.condition(b)),
            Formula::Apply(Operator::Or, a, b) => return self.condition(a).or(self.condition(b)),
            Formula::Apply(Operator::Eq, a, b) => (&**a, Comparison::Eq, &**b),
            Formula::Apply(Operator::Ne, a, b) => (&**a, Comparison::Ne, &**b),
            Formula::Apply(Operator::Lt, a, b) => (&**a, Comparison::Lt, &**b),
            Formula::Apply(Operator::Le, a, b) => (&**a, Comparison::Le, &**b),
            Formula::Apply(Operator::Gt, a, b) => (&**a, Comparison::Gt, &**b),
            Formula::Apply(Operator::Ge, a, b) => (&**a, Comparison::Ge, &**b),
            _ => (formula, Comparison::Ne, &zero),
        };
        Condition::compare(&self.polynomial(a), comparison, &self.polynomial(b))
    }

    /// The condition as the host can test it, written as a person would: `N < M`.
    pub fn test(&self, condition: &Condition) -> Option<Formula> {
        let value = match condition {
            Condition::Natural(value) => value,
            Condition::Both(parts) => {
                return Some(self.test(&parts[0])?.apply(Operator::And, self.test(&parts[1])?));
            }
            Condition::Either(parts) => match &**parts {
                [Condition::Natural(a), Condition::Natural(b)]
                    if (a + b).as_constant() == Some(-2) =>
                {
                    return self.relation(&(b + 1), Operator::Ne, Operator::Ne);
                }
                [a, b] => return Some(self.test(a)?.apply(Operator::Or, self.test(b)?)),
            },
        };
        match value.constant() {
            -1 => self.relation(&(value + 1), Operator::Gt, Operator::Lt),
            _ => self.relation(value, Operator::Ge, Operator::Le),
        }
    }

    /// Compares a polynomial with zero. Its negative terms change sides, and a lone constant is last.
    fn relation(
        &self,
        value: &Polynomial,
        forwards: Operator,
        backwards: Operator,
    ) -> Option<Formula> {
        let positive = value.only(|term| term.coefficient > 0);
        let negative = &positive - value;
        let (a, b) = (self.formula(&positive)?, self.formula(&negative)?);
        Some(if negative.top().is_none() { a.apply(forwards, b) } else { b.apply(backwards, a) })
    }

    pub(super) fn formula(&self, value: &Polynomial) -> Option<Formula> {
        let terms = value.terms().iter().sorted_by_key(|term| term.coefficient < 0);
        let mut sum = value.is_launch().then_some(Formula::Constant(0))?;
        for Term { atoms, coefficient } in terms {
            let mut product = as_formula(&coefficient.abs().into())?;
            for &atom in atoms.iter().rev() {
                let factor = match &self[atom].meaning {
                    Meaning::Symbol(symbol) => symbol.clone().into(),
                    Meaning::Apply(operator, a, b) => {
                        self.formula(a)?.apply(*operator, self.formula(b)?)
                    }
                    _ => return None,
                };
                product = product.apply(Operator::Mul, factor);
            }
            sum = sum.apply(if *coefficient < 0 { Operator::Sub } else { Operator::Add }, product);
        }
        Some(sum)
    }
}

fn as_formula(constant: &Polynomial) -> Option<Formula> {
    Some(Formula::Constant(constant.as_constant()?.try_into().ok()?))
}

impl Index<Atom> for Atoms {
    type Output = AtomData;

    fn index(&self, atom: Atom) -> &AtomData {
        &self.table[atom.number as usize]
    }
}

impl IndexMut<Atom> for Atoms {
    fn index_mut(&mut self, atom: Atom) -> &mut AtomData {
        &mut self.table[atom.number as usize]
    }
}
