//! Masks and powers of two, as arithmetic. `|` and `^` are defined by way of `&`.

use itertools::{Itertools, iproduct};

use super::Solver;
use crate::analysis::range::{Atom, Condition, Meaning, Polynomial};
use crate::types::Operator;

/// The most places at which the bits of a constant mask may change.
const MAX_EDGES: u32 = 6;

impl Solver<'_> {
    /// `a & b`, if either is a constant, or has one bit or all those on one side of it.
    pub(super) fn masked(&mut self, a: &Polynomial, b: &Polynomial) -> Option<Polynomial> {
        [(a, b), (b, a)].into_iter().find_map(|(value, mask)| {
            let mask = self.plain(mask);
            let inverse = -&mask - 1;
            self.under_mask(value, &mask)
                .or_else(|| Some(value - self.under_mask(value, &inverse)?))
        })
    }

    fn under_mask(&mut self, value: &Polynomial, mask: &Polynomial) -> Option<Polynomial> {
        if let Some(mask) = mask.as_constant() {
            // Each run of ones adds the bits from its first upwards, and takes off those above it.
            let edges = mask ^ (mask << 1);
            let sum = |sum: Polynomial, bit: i128| {
                let part = self.floor(value, &bit.into()) * bit;
                if mask & bit == 0 { sum - part } else { sum + part }
            };
            let bits = (0..=64).map(|at| 1 << at).filter(|bit| edges & bit != 0);
            let is_simple = edges.count_ones() <= MAX_EDGES && edges >> 65 == 0;
            is_simple.then(|| bits.fold(0.into(), sum))
        } else if self.alignment(mask) == *mask {
            let high = self.floor(value, mask);
            Some(mask * (&high - self.floor(&high, &2.into()) * 2))
        } else {
            let power = -mask;
            (self.alignment(&power) == power).then(|| self.floor(value, &power) * power)
        }
    }

    /// The greatest power of two that plainly divides a polynomial.
    fn alignment(&self, value: &Polynomial) -> Polynomial {
        let Some(lead) = value.terms().first() else { return 1.into() };
        let is_common = |&atom: &Atom| {
            matches!(self.atoms[atom].meaning, Meaning::Apply(Operator::Shl, ..))
                && value.terms().iter().all(|term| term.atoms.contains(&atom))
        };
        let constant = Polynomial::from(1 << value.content().trailing_zeros());
        lead.atoms.iter().copied().dedup().filter(is_common).fold(constant, |all, atom| all * atom)
    }

    /// The same number, without the wrapping that is trusted not to happen, or exact quotients.
    pub(super) fn plain(&mut self, value: &Polynomial) -> Polynomial {
        value.atoms().unique().fold(value.clone(), |value, atom| {
            let (dividend, divisor) = match self.atoms[atom].meaning.clone() {
                _ if !self.atoms[atom].is_small() => return value,
                Meaning::Wrapped(inner, _) if self.trusted.contains(&atom) => (inner, 1.into()),
                Meaning::Apply(Operator::Div, a, b) => (a, b),
                Meaning::Apply(Operator::Shr, a, b) => {
                    (a, self.atoms.apply(Operator::Shl, &1.into(), &b))
                }
                _ => return value,
            };
            match self.plain(&dividend).divided(&divisor) {
                (quotient, rest) if rest == 0.into() => value.replace(atom, &quotient),
                _ => value,
            }
        })
    }

    /// How an atom bears on earlier ones of its kind: a condition, and lemmas.
    pub(super) fn bit_laws(&mut self, atom: Atom, earlier: &[Atom]) -> (Condition, Vec<Condition>) {
        let (mut relations, mut lemmas) = (Condition::constant(true), Vec::new());
        if let Some([_, count]) = self.operands(atom, Operator::Shl) {
            for &other in earlier {
                if let Some([_, theirs]) = self.operands(other, Operator::Shl)
                    && let Some(more) = (&count - theirs).as_constant()
                {
                    // Counts are taken modulo 32.
                    let (x, y, more) = (Polynomial::from(atom), Polynomial::from(other), more & 31);
                    let rises = Condition::equal(&x, &y * (1 << more));
                    relations =
                        relations.and(rises.or(Condition::equal(&y, x * (1 << (32 - more)))));
                }
            }
        } else if let Some(own) = self.operands(atom, Operator::BitAnd) {
            lemmas = self.bounds_of_and(atom);
            for &other in earlier {
                if let Some(theirs) = self.operands(other, Operator::BitAnd) {
                    let shared = iproduct!(0..2, 0..2).find(|&(i, j)| own[i] == theirs[j]);
                    lemmas.extend(shared.into_iter().flat_map(|(i, j)| {
                        under_one_mask(&own[i], (&own[1 - i], atom), (&theirs[1 - j], other))
                    }));
                }
            }
        }
        (relations, lemmas)
    }

    /// Those of an atom or a twin, if it is a result of this operator that has no exact definition.
    fn operands(&mut self, atom: Atom, wanted: Operator) -> Option<[Polynomial; 2]> {
        let original = self.twins.original(atom).unwrap_or(atom);
        let data = &self.atoms[original];
        let Meaning::Apply(operator, a, b) = data.meaning.clone() else { return None };
        let is_open = operator == wanted
            && data.is_small()
            && (operator != Operator::BitAnd || self.masked(&a, &b).is_none());
        is_open.then(|| [a, b].map(|operand| self.beside(atom, &operand)))
    }

    /// `a & b` is at most either that is not negative, and zero if one is below the other's bits.
    fn bounds_of_and(&mut self, atom: Atom) -> Vec<Condition> {
        let original = self.twins.original(atom).unwrap_or(atom);
        let Meaning::Apply(_, a, b) = self.atoms[original].meaning.clone() else {
            return Vec::new();
        };
        let x = Polynomial::from(original);
        let mut lemmas = Vec::new();
        for (low, high) in [(&a, &b), (&b, &a)] {
            let high = self.plain(high);
            let is_below = Condition::between(0, low, self.alignment(&high) - 1);
            lemmas.push((!is_below).or(Condition::equal(&x, 0)));
            lemmas.push((!Condition::Natural(low.clone())).or(Condition::between(0, &x, low)));
        }
        lemmas.iter().map(|lemma| lemma.map(&mut |value| self.beside(atom, value))).collect()
    }
}

/// Laws for `x = a & mask` and `y = b & mask`, from which `^ mask` is its own inverse.
fn under_one_mask(
    mask: &Polynomial,
    (a, x): (&Polynomial, Atom),
    (b, y): (&Polynomial, Atom),
) -> [Condition; 4] {
    let [x, y] = [x, y].map(Polynomial::from);
    let [a_flipped, b_flipped] = [(a, &x), (b, &y)].map(|(value, and)| value + mask - and * 2);
    let (same, opposite) = (Condition::equal(&x, &y), Condition::equal(&(&x + &y), mask));
    [
        (!Condition::equal(a, b)).or(same.clone()),
        (!Condition::equal(&a_flipped, &b_flipped)).or(same),
        (!Condition::equal(&a_flipped, b)).or(opposite.clone()),
        (!Condition::equal(a, &b_flipped)).or(opposite),
    ]
}
