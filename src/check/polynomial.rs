//! Integer arithmetic in a normal form, so that `2 * F - F` and `F` are seen to be one extent.

use std::collections::BTreeMap;

use crate::ir::Value;
use crate::types::Operator;

/// The most terms in a product. A larger one is left as an atom.
const TERMS: usize = 32;

/// The coefficient of each product of atoms, which are sorted. None is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Polynomial(BTreeMap<Vec<Atom>, i64>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    Value(Value),
    Apply(Operator, Polynomial, Polynomial),
}

impl Polynomial {
    pub fn constant(value: i64) -> Self {
        Self((value != 0).then_some((Vec::new(), value)).into_iter().collect())
    }

    pub fn terms(&self) -> impl Iterator<Item = (&[Atom], i64)> {
        self.0.iter().map(|(atoms, &coefficient)| (atoms.as_slice(), coefficient))
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms().try_fold(0, |_, (atoms, value)| atoms.is_empty().then_some(value))
    }

    pub fn as_atom(&self) -> Option<&Atom> {
        match self.terms().next()? {
            ([atom], 1) if self.0.len() == 1 => Some(atom),
            _ => None,
        }
    }

    #[must_use]
    pub fn apply(self, operator: Operator, right: Self) -> Self {
        let divides = |by: i64| by > 0 && self.terms().all(|(_, it)| it % by == 0);
        let result = match (operator, right.as_constant()) {
            (Operator::Add, _) => self.plus(&right, 1),
            (Operator::Sub, _) => self.plus(&right, -1),
            (Operator::Mul, _) => self.times(&right),
            (Operator::Shl, Some(count @ 0..31)) => self.times(&Self::constant(1 << count)),
            (Operator::Div | Operator::CeilDiv, Some(by)) if divides(by) => {
                Some(Self(self.terms().map(|(atoms, it)| (atoms.to_vec(), it / by)).collect()))
            }
            _ => None,
        };
        result.unwrap_or_else(|| Atom::Apply(operator, self, right).into())
    }

    fn plus(&self, other: &Self, times: i64) -> Option<Self> {
        let mut sum = self.clone();
        other
            .terms()
            .try_for_each(|(atoms, it)| sum.add(atoms.to_vec(), it.checked_mul(times)?))?;
        Some(sum)
    }

    fn times(&self, other: &Self) -> Option<Self> {
        let mut product = Self::default();
        for (left, a) in self.terms() {
            for (right, b) in other.terms() {
                let mut atoms = [left, right].concat();
                atoms.sort();
                product.add(atoms, a.checked_mul(b)?)?;
            }
        }
        (product.0.len() <= TERMS).then_some(product)
    }

    fn add(&mut self, atoms: Vec<Atom>, coefficient: i64) -> Option<()> {
        let total = self.0.remove(&atoms).unwrap_or(0).checked_add(coefficient)?;
        self.0.extend((total != 0).then_some((atoms, total)));
        Some(())
    }
}

impl From<Atom> for Polynomial {
    fn from(atom: Atom) -> Self {
        Self([(vec![atom], 1)].into())
    }
}
