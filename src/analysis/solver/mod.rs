//! Shows that conditions on two iterations of a loop cannot all hold.
//!
//! The [`Prover`](super::range::Prover) follows one chain of bounds. This is slower and sees more:
//! it solves equations, knows what each operation means, and splits on cases. [`linear`] decides
//! each case, once [`products`] has told it what it needs to know of strides that are not constant.
//! The work is bounded by [`Fuel`], so "not refuted" does not mean that there is a solution.
//!
//! An atom is defined only when a fact that mentions it is assumed. One in the arm of a branch
//! that was not taken has no value, and its definition need not have a solution.

mod bits;
mod case;
mod definitions;
mod linear;
mod products;
mod twins;

pub use twins::Twins;

use std::collections::VecDeque;
use std::mem;

use super::range::{Atom, Atoms, Condition, Meaning, Polynomial};
use case::{Case, Clause, is_tight, is_vast};
use linear::{System, Variables};

/// The most atoms that are defined in one case. Any more may have any value.
const MAX_ATOMS: usize = 128;

/// How much work is left, in rows of linear systems.
#[derive(Default)]
pub struct Fuel(pub usize);

impl Fuel {
    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }

    /// Whether there was enough.
    pub fn spend(&mut self, amount: usize) -> bool {
        self.0 = self.0.saturating_sub(amount);
        !self.is_spent()
    }
}

pub struct Solver<'a> {
    atoms: &'a mut Atoms,
    twins: &'a mut Twins,
    /// The [`Meaning::Wrapped`] atoms whose arithmetic may be taken not to wrap.
    trusted: &'a [Atom],
    variables: Variables,
    fuel: &'a mut Fuel,
}

/// What came of one kind of reasoning about a case.
#[derive(PartialEq, Eq)]
enum Outcome {
    Refuted,
    Advanced,
    Stuck,
}

impl Outcome {
    fn or_else(self, next: impl FnOnce() -> Self) -> Self {
        if self == Self::Stuck { next() } else { self }
    }
}

impl<'a> Solver<'a> {
    pub fn new(
        atoms: &'a mut Atoms,
        twins: &'a mut Twins,
        trusted: &'a [Atom],
        fuel: &'a mut Fuel,
    ) -> Self {
        Self { atoms, twins, trusted, variables: Variables::default(), fuel }
    }

    /// Whether the conditions contradict each other. The likeliest to matter should come first.
    pub fn refutes(mut self, conditions: &[Condition]) -> bool {
        let mut case = Case::default();
        self.assume(&mut case, conditions.iter().cloned());
        self.search(case)
    }

    fn search(&mut self, mut case: Case) -> bool {
        loop {
            let Some(system) = self.linearise(&mut case) else { return true };
            match self.advance(&mut case, &system) {
                Outcome::Refuted => return true,
                _ if self.fuel.is_spent() => return false,
                Outcome::Advanced => {}
                Outcome::Stuck => break,
            }
        }
        let Some(open) = case.clauses.iter().position(|it| !it.is_lemma) else { return false };
        case.clauses.remove(open).arms.into_iter().all(|arm| {
            let mut case = case.clone();
            self.assume(&mut case, [arm]);
            self.search(case)
        })
    }

    /// Takes the first kind of step that gets anywhere. Those most often needed come first.
    fn advance(&mut self, case: &mut Case, system: &System) -> Outcome {
        self.propagate(case, system).or_else(|| {
            let (lean, [across, within]) = (self.system(case, false), self.factorings(case));
            (self.multiply(case, &lean, across))
                .or_else(|| self.deepen(case))
                .or_else(|| self.multiply(case, &lean, within))
                .or_else(|| self.scale(case, &lean))
        })
    }

    /// Adds conditions, and the bounds of their atoms.
    fn assume(&mut self, case: &mut Case, conditions: impl IntoIterator<Item = Condition>) {
        let mut pending = VecDeque::from_iter(conditions);
        while let Some(condition) = pending.pop_front() {
            case.is_vast = case.is_vast || condition.polynomials().into_iter().any(is_vast);
            match condition {
                Condition::Both(parts) => pending.extend(parts.iter().cloned()),
                Condition::Either(_) => case.add_clause(Clause::new(condition, false)),
                Condition::Natural(fact) => {
                    for atom in fact.atoms() {
                        if case.atoms.len() < MAX_ATOMS && !case.atoms.contains(&atom) {
                            case.atoms.push(atom);
                            pending.push_back(self.introduce(case, atom));
                        }
                    }
                    case.add(&fact);
                }
            }
        }
    }

    /// Takes apart the next layer of operations. Most proofs need few, and are quicker without more.
    fn deepen(&mut self, case: &mut Case) -> Outcome {
        let layer = mem::replace(&mut case.opened, case.atoms.len())..case.atoms.len();
        let definitions: Vec<_> = layer.filter_map(|position| self.open(case, position)).collect();
        let outcome = if definitions.is_empty() { Outcome::Stuck } else { Outcome::Advanced };
        self.assume(case, definitions);
        outcome
    }

    /// The facts as a linear system, unless that has no solution.
    fn linearise(&mut self, case: &mut Case) -> Option<System> {
        // Each number is put in terms of its digits, and strides stay as they were written.
        case.solve_equations(|atom, is_factor| {
            let atom = self.twins.original(atom).unwrap_or(atom);
            let is_wrapped = matches!(self.atoms[atom].meaning, Meaning::Wrapped(..));
            (!is_wrapped, is_factor, self.twins.is_shared(self.atoms, atom), atom)
        });
        let system = self.system(case, case.is_vast);
        (!system.clone().reaches_contradiction(self.fuel)).then_some(system)
    }

    /// The bounds of types make elimination much slower, so they are left out where they can be.
    fn system(&mut self, case: &Case, with_types: bool) -> System {
        let mut system = System::default();
        for fact in case.facts.iter().filter(|fact| with_types || is_tight(fact)) {
            system.require(fact, &mut self.variables);
        }
        for product in &case.products {
            system.require(product, &mut self.variables);
        }
        self.fuel.spend(case.facts.len() + case.products.len());
        system
    }

    /// Drops the arms that the facts rule out, and assumes those that are left alone.
    fn propagate(&mut self, case: &mut Case, system: &System) -> Outcome {
        let mut forced = Vec::new();
        for mut clause in mem::take(&mut case.clauses) {
            clause.arms.retain(|arm| !self.rules_out(system, case, arm));
            match clause.arms.len() {
                0 => return Outcome::Refuted,
                1 => forced.append(&mut clause.arms),
                _ => case.clauses.push(clause),
            }
        }
        let outcome = if forced.is_empty() { Outcome::Stuck } else { Outcome::Advanced };
        self.assume(case, forced);
        outcome
    }

    fn rules_out(&mut self, system: &System, case: &Case, condition: &Condition) -> bool {
        let mut system = system.clone();
        for fact in conjuncts(condition) {
            system.require(&case.resolve(fact), &mut self.variables);
        }
        system.reaches_contradiction(self.fuel)
    }
}

/// The polynomials that a condition says outright are at least zero.
fn conjuncts(condition: &Condition) -> Vec<&Polynomial> {
    match condition {
        Condition::Natural(fact) => vec![fact],
        Condition::Both(parts) => parts.iter().flat_map(conjuncts).collect(),
        Condition::Either(_) => Vec::new(),
    }
}
