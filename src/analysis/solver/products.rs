//! What a linear system cannot see of products.
//!
//! For it `N * i - N * j` is any number at all, where in truth it is zero or else at least `N` in
//! size. So wherever a fact has the form `stride * count + rest`, this tries the count on each side
//! of zero, with the product that goes with that, and keeps whichever is forced.

use foldhash::HashMap;
use itertools::Itertools;

use super::case::{Case, Clause, factors, is_tight};
use super::linear::System;
use super::{Outcome, Solver};
use crate::analysis::range::{Atom, Condition, Polynomial};

use Condition::Natural;

/// A stride and a count.
type Factoring = (Polynomial, Polynomial);

impl Solver<'_> {
    /// Adds the side of zero that each count must be on, if any, and its product with the stride.
    pub(super) fn multiply(
        &mut self,
        case: &mut Case,
        system: &System,
        factorings: Vec<Factoring>,
    ) -> Outcome {
        let (mut system, mut outcome) = (system.clone(), Outcome::Stuck);
        let mut multipliers = HashMap::default();
        for (stride, count) in factorings {
            let multiplier = multipliers
                .entry(stride)
                .or_insert_with_key(|stride| self.multiplier(case, &system, stride));
            let Some(multiplier) = multiplier else { continue };
            for threshold in [0, 1] {
                let sides = [&count - threshold, -&count + threshold - 1];
                let products = sides.each_ref().map(|side| side.reduced() * &*multiplier);
                if products.iter().any(|product| case.drawn.contains(product)) {
                    continue;
                }
                let systems = [0, 1].map(|at| {
                    let mut system = system.clone();
                    system.require(&sides[at], &mut self.variables);
                    system.require(&products[at], &mut self.variables);
                    system
                });
                let forced = match systems.clone().map(|it| it.reaches_contradiction(self.fuel)) {
                    [true, true] => return Outcome::Refuted,
                    [false, false] => continue,
                    [is_second, _] => usize::from(is_second),
                };
                system = systems[forced].clone();
                case.add(&sides[forced]);
                case.draw(products[forced].clone());
                outcome = Outcome::Advanced;
                // An equation is worth more than any further bound.
                if case.facts.contains(&-sides[forced].reduced()) {
                    return outcome;
                }
            }
        }
        outcome
    }

    /// Multiplies facts by the factors of products, wherever that makes no new product. So `i < M`
    /// bounds `N * i` by `N * M`.
    pub(super) fn scale(&mut self, case: &mut Case, system: &System) -> Outcome {
        let terms = case.facts.iter().flat_map(Polynomial::terms);
        let products = terms.map(|term| &term.atoms).filter(|atoms| atoms.len() > 1).unique();
        let products = products.cloned().collect_vec();
        let factors = products.iter().flat_map(|all| all.iter().combinations(all.len() - 1));
        let mut outcome = Outcome::Stuck;
        for atoms in factors.unique() {
            let factor = atoms.into_iter().fold(Polynomial::from(1), |all, &atom| all * atom);
            let is_closed = |fact: &&Polynomial| {
                let mut terms = fact.terms().iter().filter(|term| !term.atoms.is_empty());
                let factor = &factor.terms()[0];
                terms.all(|term| term.times(factor).is_some_and(|it| products.contains(&it.atoms)))
            };
            let facts = case.facts.iter().filter(|fact| is_tight(fact));
            let facts = facts.filter(is_closed).cloned().collect_vec();
            if !facts.is_empty()
                && let Some(multiplier) = self.multiplier(case, system, &factor)
            {
                for fact in facts {
                    if case.draw(fact * &multiplier) {
                        outcome = Outcome::Advanced;
                    }
                }
            }
        }
        outcome
    }

    /// The stride's size, less one if it cannot be zero. If its sign is open, that becomes a clause.
    fn multiplier(
        &mut self,
        case: &mut Case,
        system: &System,
        stride: &Polynomial,
    ) -> Option<Polynomial> {
        let mut holds = |value: &Polynomial| self.rules_out(system, case, &Natural(-value - 1));
        let size = [stride.clone(), -stride].into_iter().find(&mut holds);
        let found = size.map(|size| if holds(&(&size - 1)) { size - 1 } else { size });
        if found.is_none() && !case.unsigned.contains(stride) {
            case.unsigned.push(stride.clone());
            case.add_clause(Clause::new(Natural(stride.clone()).or(Natural(-stride - 1)), false));
        }
        found
    }

    /// Those whose counts compare the two iterations, and then the rest.
    pub(super) fn factorings(&self, case: &Case) -> [Vec<Factoring>; 2] {
        let mut found = Vec::new();
        for fact in case.facts.iter().filter(|fact| is_tight(fact)) {
            for atom in factors(fact).unique() {
                if fact.coefficient(&[atom, atom]) != 0 {
                    found.extend(self.difference_of_squares(case, atom));
                }
                for stride in [atom.into(), primitive(&fact.split(atom).0)] {
                    if stride.atoms().all(|atom| self.twins.is_shared(self.atoms, atom)) {
                        found.push((stride.clone(), fact.divided(&stride).0));
                    }
                }
            }
        }
        let is_product =
            |(stride, count): &Factoring| stride.top().is_some() && count.top().is_some();
        let found = found.into_iter().filter(is_product).map(|(a, b)| (a, primitive(&b))).unique();
        let (mut across, within): (Vec<_>, Vec<_>) = found.partition(|it| self.spans_both(&it.1));
        for [(stride, a), (other, b)] in within.iter().array_combinations() {
            let difference = a - a.constant() - b + b.constant();
            if stride == other && self.spans_both(&difference) {
                across.push((stride.clone(), primitive(&difference)));
            }
        }
        [across.into_iter().unique().collect(), within]
    }

    /// That of an atom and its twin, if both have values, as in the rows of a packed triangle.
    fn difference_of_squares(&self, case: &Case, atom: Atom) -> Option<Factoring> {
        let own = self.twins.original(atom).unwrap_or(atom);
        let twin = *case.atoms.iter().find(|&&it| self.twins.original(it) == Some(own))?;
        let [a, b] = [own, twin].map(|it| case.resolve(&it.into()));
        case.atoms.contains(&own).then(|| (&a + &b, a - b))
    }

    fn spans_both(&self, value: &Polynomial) -> bool {
        let varying = value.atoms().filter(|&atom| !self.twins.is_shared(self.atoms, atom));
        !varying.map(|atom| self.twins.original(atom).is_some()).all_equal()
    }
}

/// A polynomial without any constant factor, and with a positive leading term.
fn primitive(value: &Polynomial) -> Polynomial {
    let Some(lead) = value.terms().first() else { return value.clone() };
    value.divided(&(value.content() * lead.coefficient.signum()).into()).0
}
