//! Constant bounds: the quick answer to most questions.

use crate::types::{Operator, Scalar};

/// The numbers from `least` to `greatest`. An end at [`Interval::INFINITY`] is no end at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub least: i128,
    pub greatest: i128,
}

impl Interval {
    pub const INFINITY: i128 = 1 << 120;
    pub const ALL: Self = Self { least: -Self::INFINITY, greatest: Self::INFINITY };

    pub fn new(least: i128, greatest: i128) -> Self {
        // An end that is too far out to keep can only be moved in the direction that loses nothing.
        let far = Self::INFINITY - 1;
        Self {
            least: least.clamp(-Self::INFINITY, far),
            greatest: greatest.clamp(-far, Self::INFINITY),
        }
    }

    pub fn of(scalar: Scalar) -> Self {
        let (least, greatest) = scalar.limits();
        Self { least, greatest }
    }

    pub fn plus(self, other: Self) -> Self {
        let sum =
            |a: i128, b: i128| [a, b].into_iter().find(|&end| is_infinite(end)).unwrap_or(a + b);
        Self::new(sum(self.least, other.least), sum(self.greatest, other.greatest))
    }

    pub fn times(self, other: Self) -> Self {
        self.corners(other, i128::saturating_mul)
    }

    pub fn squared(self) -> Self {
        let product = self.times(self);
        Self { least: product.least.max(0), ..product }
    }

    pub fn join(self, other: Self) -> Self {
        Self::new(self.least.min(other.least), self.greatest.max(other.greatest))
    }

    pub fn meet(self, other: Self) -> Self {
        Self::new(self.least.max(other.least), self.greatest.min(other.greatest))
    }

    /// The results of an operator that no polynomial expresses. A shift's left operand is 1.
    pub fn apply(self, operator: Operator, other: Self) -> Self {
        let size = |of: Self| of.least.abs().max(of.greatest.abs());
        let towards_zero = Self::new(self.least.min(0), self.greatest.max(0));
        let is_count = other.least >= 0 && other.greatest < 32;
        let counts = if is_count { other } else { Self::new(0, 31) };
        let keep_infinite = |end: i128, result: i128| if is_infinite(end) { end } else { result };
        let are_natural = self.least >= 0 && other.least >= 0;
        match operator {
            Operator::Div if other.least > 0 => self.corners(other, |a, b| keep_infinite(a, a / b)),
            Operator::CeilDiv if other.least > 0 => {
                self.corners(other, |a, b| keep_infinite(a, -(-a).div_euclid(b)))
            }
            Operator::Div | Operator::CeilDiv if other.least == 0 => towards_zero,
            Operator::Div | Operator::CeilDiv => Self::new(-size(self), size(self)),
            Operator::Rem => {
                let limit = keep_infinite(size(other), (size(other) - 1).max(0));
                towards_zero.meet(Self::new(-limit, limit))
            }
            Operator::CeilLog2 => self.corners(other, |a, b| {
                keep_infinite(a.max(0), operator.evaluate(a, b).unwrap_or(0))
            }),
            Operator::Min => self.corners(other, i128::min),
            Operator::Max => self.corners(other, i128::max),
            Operator::Shl => Self::new(1 << counts.least, 1 << counts.greatest),
            Operator::Shr => self.corners(counts, |a, count| keep_infinite(a, a >> count)),
            Operator::BitAnd if self.least >= 0 || other.least >= 0 => {
                let natural = [self, other].into_iter().filter(|it| it.least >= 0);
                natural.fold(Self::ALL, |all, it| all.meet(Self::new(0, it.greatest)))
            }
            Operator::BitAnd | Operator::BitOr | Operator::BitXor => {
                let span = (size(self).max(size(other)) as u128 + 1).next_power_of_two() as i128;
                Self::new(if are_natural { 0 } else { -span }, span - 1)
            }
            Operator::Add | Operator::Sub | Operator::Mul => Self::ALL,
            _ => Self::new(0, 1),
        }
    }

    /// The results of a function that is monotonic in each operand.
    fn corners(self, other: Self, function: impl Fn(i128, i128) -> i128) -> Self {
        let ends = |a| [function(a, other.least), function(a, other.greatest)];
        let ([a, b], [c, d]) = (ends(self.least), ends(self.greatest));
        Self::new(a.min(b).min(c).min(d), a.max(b).max(c).max(d))
    }
}

pub fn is_infinite(end: i128) -> bool {
    end.abs() >= Interval::INFINITY
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{Formula, Operator::*, Width};
    use itertools::{Itertools, iproduct};

    #[test]
    fn every_result_lies_within_the_interval() {
        let intervals = || [-9, -2, -1, 0, 1, 3, 8].into_iter().combinations_with_replacement(2);
        let operators = [Div, CeilDiv, CeilLog2, Rem, Min, Max, Shr, BitAnd, BitOr, BitXor];
        for (operator, a, b) in iproduct!(operators, intervals(), intervals()) {
            let [left, right] = [&a, &b].map(|ends| Interval::new(ends[0].into(), ends[1].into()));
            let bounds = left.apply(operator, right);
            for (a, b) in iproduct!(a[0]..=a[1], b[0]..=b[1]) {
                let formula = Formula::Constant(a).apply(operator, b);
                if let Ok(result) = formula.evaluate(Width::I64, &|_| None) {
                    let is_within = (bounds.least..=bounds.greatest).contains(&result.into());
                    assert!(is_within, "{a} {operator:?} {b} is outside {bounds:?}");
                }
            }
        }
    }
}
