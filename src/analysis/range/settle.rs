//! Finds launch conditions under which something that cannot be proved holds after all.
//!
//! A launch that fails one falls back on a slower variant, so a condition is worth having only if
//! ordinary valid arguments meet it.

use foldhash::HashSet;
use itertools::Itertools;

use super::atoms::Meaning;
use super::demand::Demand;
use super::{Atom, Condition, Context, Polynomial, Ranges, Terms};
use crate::types::{Formula, Operator};

/// The largest factor that is taken for a stride, rather than for part of a hash.
const fn largest_stride(demand: Demand) -> i128 {
    match demand {
        Demand::Checked => 1 << 24,
        Demand::Unchecked => 1 << 12,
    }
}

/// What overflow must leave of 32 bits for the launch values to fill.
const LEAST_ROOM: i128 = 1 << 29;

/// No condition asks that a launch value be as large as this.
const VAST: i128 = 1 << 24;

/// The most conditions that are each compared with all the others.
const MAX_COMPARED: usize = 24;

/// Why a condition is wanted.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// The program faults without it.
    Check,
    /// Index arithmetic wraps without it.
    Fit(Demand),
}

impl Ranges<'_> {
    /// Whether a condition holds, if need be by adding to the launch conditions.
    pub fn ensure(&mut self, context: Context, condition: &Condition, purpose: Purpose) -> bool {
        let Some(needs) = self.needs(context, condition, purpose) else { return false };
        for need in needs {
            self.prover.establish(&need);
            self.settled.push(need);
        }
        true
    }

    /// What [`Self::ensure`] has come to rely on, less what follows from the rest and the `given`.
    pub fn launch_conditions(&self, given: &[Formula]) -> Vec<Formula> {
        let kind = |condition: &&Condition| match condition {
            Condition::Natural(value) => Condition::Natural(value - value.constant()),
            _ => (*condition).clone(),
        };
        let slack = |condition: &&Condition| condition.polynomials()[0].constant();
        let mut strongest: HashSet<_> =
            self.settled.iter().sorted_by_key(slack).unique_by(kind).collect();
        let kept = self.settled.iter().filter(|condition| strongest.remove(condition));
        let test = |it| self.prover.atoms.test(it).expect("the host can test what is settled");
        let mut tests = kept.map(test).collect_vec();
        if (2..=MAX_COMPARED).contains(&tests.len()) {
            // This prover has not been told that the conditions hold.
            let mut prover = Self::before_stage(self.function, given).prover;
            let mut remaining =
                tests.iter().map(|it| Some(prover.atoms.condition(it))).collect_vec();
            for position in 0..remaining.len() {
                let own = remaining[position].take();
                let others = remaining.iter().flatten();
                let context =
                    others.fold(Context::default(), |context, it| prover.assume(context, it));
                remaining[position] = own.filter(|own| !prover.holds(context, own));
            }
            tests = tests
                .into_iter()
                .zip(remaining)
                .filter_map(|(test, kept)| kept.and(Some(test)))
                .collect();
        }
        tests
    }

    fn needs(
        &mut self,
        context: Context,
        condition: &Condition,
        purpose: Purpose,
    ) -> Option<Vec<Condition>> {
        if let Condition::Both(parts) = condition {
            let first = self.needs(context, &parts[0], purpose)?;
            return Some([first, self.needs(context, &parts[1], purpose)?].concat());
        }
        if self.prover.holds(context, condition) {
            return Some(Vec::new());
        }
        if !self.may_settle {
            return None;
        }
        let needs = match (condition, purpose) {
            (Condition::Natural(value), Purpose::Fit(demand)) => {
                let bounds = self.prover.least(context, value, Terms::Launch).into_iter();
                let parts = bounds.map(|bound| self.parts(bound));
                let mut roomy =
                    parts.filter(|parts| parts.iter().all(|part| is_roomy(part, demand)));
                roomy.next()?.iter().map(|part| Condition::Natural(part.reduced())).collect()
            }
            (Condition::Natural(value), Purpose::Check) => {
                let unsure = self.unsure(context)?;
                let bounds = self.prover.least(context, value, Terms::Tight(&unsure));
                self.weakest(bounds)?
            }
            (_, Purpose::Check) => self.unsure(context).map(|_| vec![condition.clone()])?,
            (_, Purpose::Fit(_)) => vec![condition.clone()],
        };
        let needs: Vec<_> =
            needs.into_iter().filter(|need| !self.prover.holds(Context::default(), need)).collect();
        needs.iter().all(|need| self.is_possible(need)).then_some(needs)
    }

    /// The condition that one of the bounds is at least zero.
    fn weakest(&mut self, bounds: Vec<Polynomial>) -> Option<Vec<Condition>> {
        let mut kept: Vec<Polynomial> = Vec::new();
        for bound in bounds.iter().map(Polynomial::reduced) {
            if self.is_possible(&Condition::Natural(bound.clone()))
                && !kept.iter().any(|other| self.implies(&bound, other))
            {
                kept.retain(|other| !self.implies(other, &bound));
                kept.push(bound);
            }
        }
        if let [only] = &kept[..] {
            return Some(
                self.parts(only.clone())
                    .iter()
                    .map(|it| Condition::Natural(it.reduced()))
                    .collect(),
            );
        }
        Some(vec![kept.into_iter().map(Condition::Natural).reduce(Condition::or)?])
    }

    fn implies(&mut self, premise: &Polynomial, conclusion: &Polynomial) -> bool {
        let context = self.prover.assume(Context::default(), &Condition::Natural(premise.clone()));
        self.prover.is_natural(context, conclusion)
    }

    /// Whether ordinary arguments could meet it. A sentinel's bound would ask for a vast extent.
    fn is_possible(&mut self, need: &Condition) -> bool {
        !matches!(need, Condition::Natural(slack) if slack.constant() <= -VAST)
            && self.prover.atoms.test(need).is_some()
            && !self.prover.holds(Context::default(), &!need.clone())
    }

    /// The polynomials that a bound is the least of.
    fn parts(&self, bound: Polynomial) -> Vec<Polynomial> {
        match bound.as_atom().map(|atom| &self.prover.atoms[atom].meaning) {
            Some(Meaning::Apply(Operator::Min, a, b)) => {
                [a, b].map(|it| self.parts(it.clone())).concat()
            }
            _ => vec![bound],
        }
    }

    /// The atoms that branches restrict in ways that bounds cannot follow, as `i % 2 == 0` does.
    /// `None` in code that an argument switches off, which may leave its tensors empty.
    fn unsure(&self, context: Context) -> Option<Vec<Atom>> {
        let atoms = &self.prover.atoms;
        let mut unsure = Vec::new();
        for branch in self.prover.assumptions(context).filter(|assumption| assumption.is_branch) {
            let polynomials = branch.condition.polynomials();
            if polynomials.iter().all(|polynomial| atoms.depth(polynomial) == 0) {
                return None;
            }
            let is_bound = matches!(branch.condition, Condition::Natural(_));
            for term in polynomials.iter().flat_map(|polynomial| polynomial.terms()) {
                let roots = term.atoms.iter().flat_map(|&atom| atoms.roots(atom)).collect_vec();
                if !(is_bound && *roots == *term.atoms) || roots.len() > 1 {
                    unsure.extend(roots);
                }
            }
        }
        Some(unsure)
    }
}

/// Whether the room that is left before overflow is enough for arguments of ordinary size.
fn is_roomy(room: &Polynomial, demand: Demand) -> bool {
    let mut terms = room.terms().iter().filter(|term| !term.atoms.is_empty());
    room.constant() >= LEAST_ROOM
        && terms.all(|term| {
            term.coefficient.abs()
                <= largest_stride(demand).saturating_mul((room.constant() >> 31).max(1))
                && term.atoms.chunk_by(PartialEq::eq).all(|power| power.len() <= 2)
        })
}
