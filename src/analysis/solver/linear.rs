//! Shows that linear constraints have no solution in whole numbers, by Pugh's Omega test.
//!
//! Equations are solved exactly, and other variables go by Fourier–Motzkin elimination, with each
//! bound rounded inwards. Only the real shadow is taken, so a system that passes may yet have no
//! solution. Each product of atoms is a variable of its own.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::{EitherOrBoth, Itertools};
use num_integer::{Integer, gcd};

use super::Fuel;
use crate::analysis::range::{Atom, Interval, Polynomial, is_infinite};

/// The most rows that eliminating one variable adds to a system. The longest are dropped.
const MAX_GROWTH: usize = 8;

/// Variables in order, each with its coefficient.
type Sum = Vec<(usize, i128)>;

#[derive(Clone, Default)]
pub struct System {
    /// The bounds of each sum. Its coefficients have no common factor, and the first is positive.
    rows: BTreeMap<Sum, Interval>,
    is_contradictory: bool,
}

/// Numbers the products of atoms.
#[derive(Default)]
pub struct Variables(HashMap<Vec<Atom>, usize>);

impl Variables {
    /// A polynomial without its constant.
    fn sum(&mut self, value: &Polynomial) -> Sum {
        let terms = value.terms().iter().filter(|term| !term.atoms.is_empty());
        terms.map(|term| (self.of(&term.atoms), term.coefficient)).sorted().collect()
    }

    fn of(&mut self, product: &[Atom]) -> usize {
        let next = self.0.len();
        self.0.get(product).copied().unwrap_or_else(|| {
            self.0.insert(product.to_vec(), next);
            next
        })
    }
}

impl System {
    /// Adds that a polynomial is at least zero.
    pub fn require(&mut self, value: &Polynomial, variables: &mut Variables) {
        self.add(variables.sum(value), Interval::new(-value.constant(), Interval::INFINITY));
    }

    pub fn reaches_contradiction(mut self, fuel: &mut Fuel) -> bool {
        while !self.is_contradictory && fuel.spend(self.rows.len()) {
            let equation = self.rows.iter().find(|(_, bounds)| bounds.least == bounds.greatest);
            if let Some((sum, bounds)) = equation {
                self.solve(sum.clone(), bounds.least);
            } else if let Some(variable) = self.cheapest() {
                self.project(variable, fuel);
            } else {
                break;
            }
        }
        self.is_contradictory
    }

    fn add(&mut self, mut sum: Sum, mut bounds: Interval) {
        let Some(&(_, first)) = sum.first() else {
            self.is_contradictory |= bounds.least > 0 || bounds.greatest < 0;
            return;
        };
        let divisor = sum.iter().fold(0, |divisor, &(_, weight)| gcd(divisor, weight));
        if first < 0 || divisor > 1 {
            sum.iter_mut().for_each(|(_, weight)| *weight /= divisor * first.signum());
            let Interval { least, greatest } = bounds.times(point(first.signum()));
            let down =
                |end| if is_infinite(end) { end } else { Integer::div_floor(&end, &divisor) };
            bounds = Interval::new(-down(-least), down(greatest));
        }
        let known = self.rows.entry(sum).or_insert(bounds);
        *known = known.meet(bounds);
        self.is_contradictory |= known.least > known.greatest;
    }

    /// Removes the rows that have a variable, and gives each with its coefficient there.
    fn take(&mut self, variable: usize) -> Vec<(i128, Sum, Interval)> {
        let rows = self.rows.extract_if(.., |sum, _| weight(sum, variable) != 0);
        rows.map(|(sum, bounds)| (weight(&sum, variable), sum, bounds)).collect()
    }

    /// Uses `sum == value` to remove a variable, or else takes one step of Euclid's algorithm on
    /// its coefficients, by a change of variable that keeps to whole numbers.
    fn solve(&mut self, sum: Sum, value: i128) {
        let &(variable, least) = sum.iter().min_by_key(|it| it.1.abs()).expect("no row is empty");
        let (step, value) = if least.abs() == 1 {
            (sum.iter().map(|&(other, weight)| (other, weight * least)).collect(), value * least)
        } else {
            let others = sum.iter().filter(|&&(other, _)| other != variable);
            (others.map(|&(other, weight)| (other, weight / least)).collect_vec(), 0)
        };
        for (weight, sum, bounds) in self.take(variable) {
            if let Some(sum) = combine(1, &sum, -weight, &step) {
                self.add(sum, bounds.plus(point(value).times(point(-weight))));
            }
        }
    }

    /// The variable whose elimination loses least, and then makes the fewest rows.
    fn cheapest(&self) -> Option<usize> {
        // For each, the bounds from below and from above, and whether any has a coefficient.
        let mut uses: Vec<[(usize, bool); 2]> = Vec::new();
        for (sum, bounds) in &self.rows {
            for &(variable, weight) in sum {
                if uses.len() <= variable {
                    uses.resize(variable + 1, Default::default());
                }
                for (end, is_upper) in [(bounds.least, weight < 0), (bounds.greatest, weight > 0)] {
                    if !is_infinite(end) {
                        let (count, is_scaled) = &mut uses[variable][usize::from(is_upper)];
                        *count += 1;
                        *is_scaled |= weight.abs() > 1;
                    }
                }
            }
        }
        let used = uses.into_iter().enumerate().filter(|(_, [low, high])| low.0 + high.0 > 0);
        Some(used.min_by_key(|(_, [low, high])| (low.1 && high.1, low.0 * high.0))?.0)
    }

    fn project(&mut self, variable: usize, fuel: &mut Fuel) {
        let (rows, mut shadow) = (self.take(variable), Vec::new());
        for (position, (a, first, first_bounds)) in rows.iter().enumerate() {
            fuel.spend(position);
            for (b, second, second_bounds) in &rows[..position] {
                let bounds = first_bounds.times(point(*b)).plus(second_bounds.times(point(-a)));
                if bounds != Interval::ALL
                    && let Some(sum) = combine(*b, first, -a, second)
                {
                    shadow.push((sum, bounds));
                }
            }
        }
        shadow.sort_by_key(|(sum, _)| sum.len());
        let limit = self.rows.len() + rows.len() + MAX_GROWTH;
        for (sum, bounds) in shadow {
            if self.rows.len() < limit {
                self.add(sum, bounds);
            }
        }
    }
}

fn point(value: i128) -> Interval {
    Interval::new(value, value)
}

fn weight(sum: &Sum, variable: usize) -> i128 {
    sum.binary_search_by_key(&variable, |term| term.0).map_or(0, |at| sum[at].1)
}

/// `a * first + b * second`, unless a coefficient grows too large. Dropping a row is always safe.
fn combine(a: i128, first: &Sum, b: i128, second: &Sum) -> Option<Sum> {
    let mut sum = Sum::with_capacity(first.len() + second.len());
    for pair in first.iter().merge_join_by(second, |x, y| x.0.cmp(&y.0)) {
        let (variable, x, y) = match pair {
            EitherOrBoth::Left(x) => (x.0, x.1, 0),
            EitherOrBoth::Right(y) => (y.0, 0, y.1),
            EitherOrBoth::Both(x, y) => (x.0, x.1, y.1),
        };
        match a.checked_mul(x)?.checked_add(b.checked_mul(y)?)? {
            0 => {}
            weight if weight.unsigned_abs() >= Interval::INFINITY as u128 => return None,
            weight => sum.push((variable, weight)),
        }
    }
    Some(sum)
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;

    use super::*;

    #[test]
    fn most_systems_without_a_solution_are_refuted_and_no_others() {
        let mut random = fastrand::Rng::with_seed(0);
        let (mut unsolvable, mut refuted) = (0, 0);
        for _ in 0..1000 {
            let mut row = || {
                let (weights, least) =
                    ([(); 3].map(|()| random.i128(-6..=6)), random.i128(-12..12));
                (weights, Interval::new(least, least + random.i128(0..6)))
            };
            let rows = [row(), row(), row()];
            let mut system = System::default();
            (0..3).for_each(|variable| system.add(vec![(variable, 1)], Interval::new(-3, 3)));
            for (weights, bounds) in rows {
                system
                    .add(weights.into_iter().enumerate().filter(|it| it.1 != 0).collect(), bounds);
            }
            let is_solvable = iproduct!(-3..=3, -3..=3, -3..=3).any(|(x, y, z)| {
                rows.iter().all(|([a, b, c], bounds)| {
                    (bounds.least..=bounds.greatest).contains(&(a * x + b * y + c * z))
                })
            });
            let is_refuted = system.reaches_contradiction(&mut Fuel(usize::MAX));
            assert!(!(is_solvable && is_refuted), "{rows:?} has a solution");
            unsolvable += usize::from(!is_solvable);
            refuted += usize::from(is_refuted);
        }
        assert!(unsolvable > 300 && refuted * 5 > unsolvable * 4, "{refuted} of {unsolvable}");
    }
}
