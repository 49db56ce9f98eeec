//! Asks the solver whether two accesses can meet, and finds the least that it must take on trust.

use std::ptr;

use itertools::{Itertools, chain, izip};

use super::Forall;
use super::hull::Hull;
use crate::analysis::range::{Atom, Condition, Meaning, Polynomial};
use crate::analysis::solver::{Fuel, Solver};
use crate::ir::{Comparison, Value};

/// The work that one question may take.
const FUEL: usize = 200_000;

/// No more guards are added to a question that has this many atoms.
const MAX_ATOMS: usize = 64;

/// The most atoms that are tried without their wrapping.
const MAX_TRUSTED: usize = 12;

/// A factor this large belongs to a hash, which is meant to wrap, unless it gives the index itself.
const HASH_FACTOR: u128 = 1 << 20;

/// That two accesses happen in different iterations, with whatever else is asked of them.
pub struct Meeting {
    /// The most telling first.
    conditions: Vec<Condition>,
    /// All that they speak of, as it is named in the first iteration. The nearest come first.
    atoms: Vec<Atom>,
}

/// An atom that is trusted not to wrap, and the values that are checked to make that so.
type Check = (Atom, Vec<Value>);

/// Which elements a [`Meeting`] is at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Elements {
    Same,
    Any,
}

impl Forall<'_, '_> {
    /// If they cannot meet, the values that must not wrap for that to be so.
    pub(super) fn keep_apart(&mut self, hulls: [&Hull; 2]) -> Option<Vec<Value>> {
        // The commonest case by far needs no solver: both have the loop's variable as one index.
        let own = Some(Polynomial::from(self.index));
        if izip!(&hulls[0].indices, &hulls[1].indices).any(|(a, b)| *a == own && *b == own) {
            return Some(Vec::new());
        }
        let mut meeting = self.meeting(hulls, Elements::Same);
        let mut checks = self.checks(&meeting, hulls);
        let mut work = self.refute(&meeting, &checks, FUEL);
        if work.is_none() && self.guard(&mut meeting, hulls) {
            checks = self.checks(&meeting, hulls);
            work = self.refute(&meeting, &checks, FUEL);
        }
        // A check that is not needed could fault where the author meant the arithmetic to wrap.
        // If it is not, the proof should be little harder without it.
        let limit = work? * 3 / 2 + FUEL / 32;
        if checks.is_empty() || self.refute(&meeting, &[], limit).is_some() {
            return Some(Vec::new());
        }
        for position in (0..checks.len()).rev() {
            let check = checks.remove(position);
            if checks.is_empty() || self.refute(&meeting, &checks, limit).is_none() {
                checks.insert(position, check);
            }
        }
        if self.guard(&mut meeting, hulls) && self.refute(&meeting, &[], limit).is_some() {
            return Some(Vec::new());
        }
        Some(checks.into_iter().flat_map(|(_, values)| values).collect())
    }

    /// Whether the two can never both happen, in different iterations.
    pub(super) fn exclude_each_other(&mut self, hulls: [&Hull; 2]) -> bool {
        let mut meeting = self.meeting(hulls, Elements::Any);
        self.guard(&mut meeting, hulls);
        self.refute(&meeting, &[], FUEL).is_some()
    }

    fn meeting(&mut self, [a, b]: [&Hull; 2], elements: Elements) -> Meeting {
        let order = if ptr::eq(a, b) { Comparison::Lt } else { Comparison::Ne };
        let index = Polynomial::from(self.index);
        let mut conditions = vec![Condition::compare(&index, order, &self.twin(&index))];
        let mut mentioned = vec![index];
        for (own, other, &extent) in izip!(&a.indices, &b.indices, &self.function[a.object].extents)
        {
            let (Some(own), Some(other)) = (own, other) else { continue };
            let (twin, last) = (self.twin(other), self.ranges.form(extent) - 1);
            conditions.push(match elements {
                Elements::Same => Condition::equal(own, twin),
                Elements::Any => Condition::between(0, &twin, &last),
            });
            conditions.push(Condition::between(0, own, &last));
            mentioned.extend([own.clone(), other.clone(), last]);
        }
        let atoms = self.ranges.prover.atoms.behind(&mentioned);
        Meeting { conditions, atoms }
    }

    /// Adds the branches and the requirements that bear on a meeting, directly or through others.
    /// Tells whether any was new. Most meetings are refuted without them, and sooner.
    fn guard(&mut self, meeting: &mut Meeting, [a, b]: [&Hull; 2]) -> bool {
        let (atoms, before) = (&mut self.ranges.prover.atoms, meeting.conditions.len());
        let own = chain!(&self.supposed, &a.guards, &self.ranges.premises).map(|it| (it, false));
        let mut remaining = (own.interleave(b.guards.iter().map(|it| (it, true))))
            .map(|(guard, is_twin)| (guard, is_twin, atoms.behind(guard.polynomials())))
            .collect_vec();
        while meeting.atoms.len() < MAX_ATOMS {
            let bears = |behind: &[Atom]| behind.iter().any(|atom| meeting.atoms.contains(atom));
            let found = remaining.extract_if(.., |(.., behind)| bears(behind)).collect_vec();
            if found.is_empty() {
                break;
            }
            for (guard, is_twin, behind) in found {
                let guard =
                    if is_twin { self.twins.condition(atoms, guard) } else { guard.clone() };
                if !meeting.conditions.contains(&guard) {
                    meeting.conditions.push(guard);
                    meeting.atoms = chain(&meeting.atoms, &behind).copied().unique().collect();
                }
            }
        }
        meeting.conditions.len() > before
    }

    fn checks(&self, meeting: &Meeting, hulls: [&Hull; 2]) -> Vec<Check> {
        let checks = meeting.atoms.iter().filter_map(|&it| Some((it, self.to_check(it, hulls)?)));
        checks.take(MAX_TRUSTED).collect()
    }

    /// If an atom stands for wrapping that can be made a fault, the values to check.
    fn to_check(&self, atom: Atom, hulls: [&Hull; 2]) -> Option<Vec<Value>> {
        let Meaning::Wrapped(ideal, scalar) = &self.ranges.prover.atoms[atom].meaning else {
            return None;
        };
        let mut indices = hulls.iter().flat_map(|hull| hull.indices.iter().flatten());
        let mut factors = ideal.terms().iter().filter(|term| !term.atoms.is_empty());
        let is_hash = factors.any(|term| term.coefficient.unsigned_abs() >= HASH_FACTOR)
            && !indices.any(|index| index.contains(atom));
        if is_hash || scalar.bits() != 32 {
            return None;
        }
        let mut values = self.ranges.wrapping_values(&atom.into());
        values.extend(hulls.iter().filter_map(|hull| hull.wraps.get(&atom)).flatten());
        values.iter().all(|&value| self.function.ty(value).scalar.bits() == 32).then_some(values)
    }

    /// The work that it took to rule the meeting out, if that could be done within a limit.
    fn refute(&mut self, meeting: &Meeting, checks: &[Check], limit: usize) -> Option<usize> {
        let (trusted, mut fuel) = (checks.iter().map(|(atom, _)| *atom).collect_vec(), Fuel(limit));
        let solver =
            Solver::new(&mut self.ranges.prover.atoms, &mut self.twins, &trusted, &mut fuel);
        let is_refuted = solver.refutes(&meeting.conditions);
        self.fuel.spend(limit - fuel.0);
        is_refuted.then_some(limit - fuel.0)
    }

    fn twin(&mut self, value: &Polynomial) -> Polynomial {
        self.twins.polynomial(&mut self.ranges.prover.atoms, value)
    }
}
