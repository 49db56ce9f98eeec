//! Statements about polynomials.

use std::ops::Not;
use std::rc::Rc;

use super::Polynomial;
use crate::ir::Comparison;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    /// The polynomial is at least zero.
    Natural(Polynomial),
    Both(Rc<[Condition; 2]>),
    Either(Rc<[Condition; 2]>),
}

impl Condition {
    pub fn constant(holds: bool) -> Self {
        Self::Natural((i128::from(holds) - 1).into())
    }

    pub fn compare(a: &Polynomial, comparison: Comparison, b: &Polynomial) -> Self {
        match comparison {
            Comparison::Ge => Self::Natural(a - b),
            Comparison::Gt => Self::Natural(a - b - 1),
            Comparison::Le => Self::Natural(b - a),
            Comparison::Lt => Self::Natural(b - a - 1),
            Comparison::Eq => Self::Natural(a - b).and(Self::Natural(b - a)),
            Comparison::Ne => !Self::compare(a, Comparison::Eq, b),
        }
    }

    /// `least <= value && value <= greatest`
    pub fn between(least: i128, value: &Polynomial, greatest: impl Into<Polynomial>) -> Self {
        Self::Natural(value - least).and(Self::Natural(greatest.into() - value))
    }

    pub fn equal(a: &Polynomial, b: impl Into<Polynomial>) -> Self {
        Self::compare(a, Comparison::Eq, &b.into())
    }

    pub fn as_constant(&self) -> Option<bool> {
        if let Self::Natural(value) = self { Some(value.as_constant()? >= 0) } else { None }
    }

    pub fn and(self, other: Self) -> Self {
        match (self.as_constant(), other.as_constant()) {
            (Some(true), _) | (_, Some(false)) => other,
            (Some(false), _) | (_, Some(true)) => self,
            _ => Self::Both(Rc::new([self, other])),
        }
    }

    pub fn or(self, other: Self) -> Self {
        match (self.as_constant(), other.as_constant()) {
            (Some(false), _) | (_, Some(true)) => other,
            (Some(true), _) | (_, Some(false)) => self,
            _ => Self::Either(Rc::new([self, other])),
        }
    }

    /// `if self { then } else { otherwise }`
    pub fn choose(self, then: Self, otherwise: Self) -> Self {
        match (then.as_constant(), otherwise.as_constant()) {
            (_, Some(false)) => self.and(then),
            (Some(true), _) => self.or(otherwise),
            (_, Some(true)) => (!self).or(then),
            (Some(false), _) => (!self).and(otherwise),
            _ => self.clone().and(then).or((!self).and(otherwise)),
        }
    }

    /// The same statement about other polynomials.
    pub fn map(&self, change: &mut impl FnMut(&Polynomial) -> Polynomial) -> Self {
        match self {
            Self::Natural(value) => Self::Natural(change(value)),
            Self::Both(parts) => parts[0].map(change).and(parts[1].map(change)),
            Self::Either(parts) => parts[0].map(change).or(parts[1].map(change)),
        }
    }

    pub fn polynomials(&self) -> Vec<&Polynomial> {
        match self {
            Self::Natural(value) => vec![value],
            Self::Both(parts) | Self::Either(parts) => {
                parts.iter().flat_map(Self::polynomials).collect()
            }
        }
    }
}

impl Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Natural(value) => Self::Natural(-value - 1),
            Self::Both(parts) => Self::Either(Rc::new((*parts).clone().map(Self::not))),
            Self::Either(parts) => Self::Both(Rc::new((*parts).clone().map(Self::not))),
        }
    }
}
