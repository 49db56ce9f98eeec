//! Polynomials with whole coefficients, over numbers that nothing else is known about here.

use std::mem;
use std::ops::{Add, Mul, Neg, Sub};

use itertools::Itertools;
use num_integer::gcd;
use smallvec::{SmallVec, smallvec};

const MAX_TERMS: usize = 48;
const MAX_DEGREE: usize = 8;

/// A number that a polynomial does not take apart.
///
/// Those that the host knows sort first, and the rest after whatever defines them, so that
/// eliminating the greatest atom of a polynomial makes progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Atom {
    pub(super) is_varying: bool,
    pub(super) number: u32,
}

/// A sum of terms in canonical order, in arithmetic that never wraps.
///
/// One that grows too large is *lost*. Like a NaN it spreads, and nothing can be proved of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Polynomial(Option<Vec<Term>>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    /// Greatest first, with repeats. A proof copies many terms, so the usual few stay off the heap.
    pub atoms: SmallVec<[Atom; 2]>,
    pub coefficient: i128,
}

impl Polynomial {
    fn sum(terms: impl IntoIterator<Item = Option<Term>>) -> Self {
        Self::gathered(terms.into_iter().collect())
    }

    fn gathered(terms: Option<Vec<Term>>) -> Self {
        Self(terms.and_then(|mut terms| {
            terms.sort_by(|a, b| b.atoms.cmp(&a.atoms));
            for next in 1..terms.len() {
                if terms[next - 1].atoms == terms[next].atoms {
                    let earlier = mem::take(&mut terms[next - 1].coefficient);
                    terms[next].coefficient = terms[next].coefficient.checked_add(earlier)?;
                }
            }
            terms.retain(|term| term.coefficient != 0);
            let is_small =
                |term: &Term| term.atoms.len() <= MAX_DEGREE && term.coefficient != i128::MIN;
            (terms.len() <= MAX_TERMS && terms.iter().all(is_small)).then_some(terms)
        }))
    }

    pub fn is_lost(&self) -> bool {
        self.0.is_none()
    }

    /// The leading term first, and the constant last.
    pub fn terms(&self) -> &[Term] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn as_constant(&self) -> Option<i128> {
        (!self.is_lost() && self.top().is_none()).then(|| self.constant())
    }

    pub fn as_atom(&self) -> Option<Atom> {
        self.top().filter(|&atom| *self == atom.into())
    }

    /// The term without atoms.
    pub fn constant(&self) -> i128 {
        self.coefficient(&[])
    }

    pub fn coefficient(&self, atoms: &[Atom]) -> i128 {
        self.terms().iter().find(|term| *term.atoms == *atoms).map_or(0, |term| term.coefficient)
    }

    /// The greatest atom.
    pub fn top(&self) -> Option<Atom> {
        self.terms().first()?.atoms.first().copied()
    }

    /// With repeats.
    pub fn atoms(&self) -> impl Iterator<Item = Atom> {
        self.terms().iter().flat_map(|term| term.atoms.iter().copied())
    }

    pub fn contains(&self, atom: Atom) -> bool {
        self.atoms().contains(&atom)
    }

    /// Whether the host can work it out.
    pub fn is_launch(&self) -> bool {
        !self.is_lost() && self.top().is_none_or(|top| !top.is_varying)
    }

    /// The sum of the terms that pass a test.
    pub fn only(&self, keep: impl Fn(&Term) -> bool) -> Self {
        Self(self.0.as_ref().map(|terms| terms.iter().filter(|term| keep(term)).cloned().collect()))
    }

    /// `slope` and `rest` such that this is `slope * atom + rest`, with no `atom` in `rest`.
    pub fn split(&self, atom: Atom) -> (Self, Self) {
        let slope = self.terms().iter().filter_map(|term| term.over(&Term::from(atom))).map(Some);
        (Self::sum(slope), self.only(|term| !term.atoms.contains(&atom)))
    }

    /// Replaces the atoms for which `replacement` has a polynomial.
    pub fn substitute(&self, replacement: impl Fn(Atom) -> Option<Self>) -> Self {
        let factor = |&atom: &Atom| replacement(atom).unwrap_or_else(|| atom.into());
        let term =
            |term: &Term| term.atoms.iter().map(factor).fold(term.coefficient.into(), Self::mul);
        self.terms().iter().map(term).fold(self.only(|_| false), Self::add)
    }

    pub fn replace(&self, atom: Atom, by: &Self) -> Self {
        let with = self.only(|term| term.atoms.contains(&atom));
        let replaced = with.substitute(|other| (other == atom).then(|| by.clone()));
        replaced + self.only(|term| !term.atoms.contains(&atom))
    }

    /// The quotient and the remainder: takes away multiples of `divisor` for as long as a term is
    /// one of its leading term.
    pub fn divided(&self, divisor: &Self) -> (Self, Self) {
        let (mut quotient, mut rest) = (Self::from(0), self.clone());
        for _ in 0..MAX_TERMS {
            let Some(lead) = divisor.terms().first() else { break };
            let Some(part) = rest.terms().iter().find_map(|term| term.over(lead)) else { break };
            let part = Self::sum([Some(part)]);
            (quotient, rest) = (quotient + &part, rest - divisor * part);
        }
        (quotient, rest)
    }

    /// The greatest number that divides every coefficient.
    pub fn content(&self) -> i128 {
        self.terms().iter().fold(0, |divisor, term| gcd(divisor, term.coefficient))
    }

    /// The polynomial with the smallest coefficients that is at least zero exactly when this is.
    pub fn reduced(&self) -> Self {
        let variable = self.terms().iter().filter(|term| !term.atoms.is_empty());
        let divisor = variable.fold(0, |divisor, term| gcd(divisor, term.coefficient.abs()));
        if divisor <= 1 {
            return self.clone();
        }
        Self::sum(self.terms().iter().map(|Term { atoms, coefficient }| {
            Some(Term { atoms: atoms.clone(), coefficient: coefficient.div_euclid(divisor) })
        }))
    }
}

impl Term {
    pub fn times(&self, other: &Self) -> Option<Self> {
        let atoms = self.atoms.iter().merge_by(&other.atoms, |a, b| a >= b).copied().collect();
        Some(Self { atoms, coefficient: self.coefficient.checked_mul(other.coefficient)? })
    }

    /// The quotient, if there is no remainder.
    fn over(&self, divisor: &Self) -> Option<Self> {
        let mut atoms = self.atoms.clone();
        for atom in &divisor.atoms {
            atoms.remove(atoms.iter().position(|own| own == atom)?);
        }
        let coefficient = self.coefficient / divisor.coefficient;
        (self.coefficient % divisor.coefficient == 0).then_some(Self { atoms, coefficient })
    }
}

impl From<Atom> for Term {
    fn from(atom: Atom) -> Self {
        Self { atoms: smallvec![atom], coefficient: 1 }
    }
}

impl From<Atom> for Polynomial {
    fn from(atom: Atom) -> Self {
        Self(Some(vec![atom.into()]))
    }
}

impl From<i128> for Polynomial {
    fn from(coefficient: i128) -> Self {
        Self::gathered(Some(vec![Term { atoms: SmallVec::new(), coefficient }]))
    }
}

impl From<&Polynomial> for Polynomial {
    fn from(polynomial: &Polynomial) -> Self {
        polynomial.clone()
    }
}

impl<T: Into<Polynomial>> Add<T> for Polynomial {
    type Output = Self;

    fn add(self, other: T) -> Self {
        Self::gathered(self.0.zip(other.into().0).map(|(mut a, b)| {
            a.extend(b);
            a
        }))
    }
}

impl<T: Into<Polynomial>> Mul<T> for Polynomial {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        match (self.0, other.into().0) {
            (Some(a), Some(b)) => {
                Self::sum(a.iter().cartesian_product(&b).map(|(a, b)| a.times(b)))
            }
            _ => Self(None),
        }
    }
}

impl<T: Into<Polynomial>> Sub<T> for Polynomial {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self.add(other.into().neg())
    }
}

impl Neg for Polynomial {
    type Output = Self;

    fn neg(mut self) -> Self {
        self.0.iter_mut().flatten().for_each(|term| term.coefficient = -term.coefficient);
        self
    }
}

macro_rules! by_reference {
    ($($operator:ident $method:ident),*) => {$(
        impl<T: Into<Polynomial>> $operator<T> for &Polynomial {
            type Output = Polynomial;

            fn $method(self, other: T) -> Polynomial {
                self.clone().$method(other)
            }
        }
    )*};
}
by_reference!(Add add, Sub sub, Mul mul);

impl Neg for &Polynomial {
    type Output = Polynomial;

    fn neg(self) -> Polynomial {
        -self.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    fn atoms() -> [Polynomial; 2] {
        [0, 1].map(|number| Atom { is_varying: false, number }.into())
    }

    #[test]
    fn equal_sums_have_one_form() {
        let [x, y] = atoms();
        assert_eq!((&x + &y) * (&x - &y), &x * &x - &y * &y);
        assert_eq!((&x + 1 - &x).as_constant(), Some(1));
    }

    #[test]
    fn reducing_rounds_the_constant_down() {
        let [x, _] = atoms();
        assert_eq!((&x * 4 - 1).reduced(), x - 1);
    }

    #[test]
    fn dividing_takes_out_multiples() {
        let [x, y] = atoms();
        assert_eq!(((&x - 1) * &y * 3 + 2).divided(&(x - 1)), (y * 3, 2.into()));
    }

    #[test]
    fn overflow_spreads() {
        let huge = Polynomial::from(i128::MAX) * 2;
        assert_eq!((&huge - &huge).as_constant(), None);
    }
}
