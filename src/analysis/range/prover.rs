//! Decides whether a condition follows from what is known at some point in the code.
//!
//! To show that a polynomial is at least zero, it cancels the greatest atom against a fact about
//! that atom, and tries again on what is left, until constant bounds settle the matter. Each
//! question gets a fixed amount of fuel, so the answer may be "not proved", but it comes quickly.

use std::iter;

use foldhash::HashMap;
use itertools::Itertools;

use super::atoms::{Atoms, Meaning};
use super::interval::{Interval, is_infinite};
use super::{Atom, Condition, Polynomial};
use crate::types::Operator;

/// The steps that one question may take.
const FUEL: u32 = 300;
const LITTLE_FUEL: u32 = 40;

/// The steps that all questions share, on top of the allowance that each brings. An ordinary kernel
/// never runs short; a huge one costs no more than its allowances.
const RESERVE: u32 = 4000;

/// The allowance of a question about an index, and of any other.
pub(super) const GENEROUS: u32 = 24;
pub(super) const FRUGAL: u32 = 1;

/// How many of the latest assumptions, and of the lasting facts about an atom, are looked at.
const MEMORY: usize = 32;

/// How often one proof may use a fact that brings in a greater atom than it cancels.
const DETOURS: u8 = 2;

pub struct Prover {
    pub atoms: Atoms,
    assumptions: Vec<Assumption>,
    /// What holds everywhere, under each atom that it mentions.
    lasting: HashMap<Atom, Vec<Condition>>,
    pub(super) fuel: u32,
    pub(super) allowance: u32,
    reserve: u32,
}

impl Default for Prover {
    fn default() -> Self {
        let (atoms, assumptions, lasting) = Default::default();
        Self { atoms, assumptions, lasting, fuel: 0, allowance: GENEROUS, reserve: RESERVE }
    }
}

/// The assumptions in force at some point: the last of a chain. The default has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Context(Option<u32>);

pub(super) struct Assumption {
    /// Never [`Condition::Both`].
    pub condition: Condition,
    /// Whether it is the condition of a branch, which may be there to keep an access valid.
    pub is_branch: bool,
    earlier: Context,
}

impl Prover {
    /// Begins a question.
    pub(super) fn refuel(&mut self) {
        let available = self.reserve.saturating_add(self.fuel + self.allowance);
        self.fuel = available.min(FUEL);
        self.reserve = available - self.fuel;
    }

    /// Ends a walk, so that what it spent does not count against the questions that follow.
    pub(super) fn rest(&mut self) {
        (self.allowance, self.reserve) = (GENEROUS, RESERVE);
    }

    pub fn holds(&mut self, context: Context, condition: &Condition) -> bool {
        match condition {
            Condition::Both(parts) => parts.iter().all(|part| self.holds(context, part)),
            _ => {
                self.refuel();
                self.follows(context, condition)
            }
        }
    }

    /// As [`Self::holds`], with little fuel, for a question whose answer is mostly no.
    pub fn plainly_holds(&mut self, context: Context, condition: &Condition) -> bool {
        self.refuel();
        self.with_little_fuel(|prover| prover.follows(context, condition))
    }

    fn follows(&mut self, context: Context, condition: &Condition) -> bool {
        match condition {
            Condition::Natural(value) => self.search(context, value, DETOURS),
            Condition::Both(parts) => parts.iter().all(|part| self.follows(context, part)),
            Condition::Either(parts) => {
                let atom = condition.polynomials()[0].top();
                let lasting = atom.and_then(|atom| self.lasting.get(&atom)).into_iter().flatten();
                let assumed = self.assumptions(context).map(|assumption| &assumption.condition);
                assumed.chain(lasting).contains(condition)
                    || parts.iter().any(|part| self.follows(context, part))
            }
        }
    }

    /// Whether a polynomial is at least zero.
    pub fn is_natural(&mut self, context: Context, value: &Polynomial) -> bool {
        self.refuel();
        self.search(context, value, DETOURS)
    }

    /// The context within a branch on `condition`.
    pub fn branch(&mut self, context: Context, condition: &Condition) -> Context {
        self.refuel();
        self.extend(context, condition, true)
    }

    /// The context once something else has shown `condition` to hold.
    pub fn assume(&mut self, context: Context, condition: &Condition) -> Context {
        self.refuel();
        self.extend(context, condition, false)
    }

    fn extend(&mut self, context: Context, condition: &Condition, is_branch: bool) -> Context {
        self.clauses(context, condition).into_iter().fold(context, |earlier, condition| {
            self.assumptions.push(Assumption { condition, is_branch, earlier });
            Context(Some(self.assumptions.len() as u32 - 1))
        })
    }

    /// Notes that a condition over launch values holds everywhere.
    pub fn establish(&mut self, condition: &Condition) {
        self.refuel();
        for clause in self.clauses(Context::default(), condition) {
            if let Condition::Natural(value) = &clause
                && let Some(atom) = value.top()
                && let (slope, rest) = value.split(atom)
                && let (Some(slope @ (1 | -1)), Some(rest)) =
                    (slope.as_constant(), rest.as_constant())
            {
                let (least, greatest) =
                    if slope == 1 { (-rest, i128::MAX) } else { (i128::MIN, rest) };
                let interval = &mut self.atoms[atom].interval;
                *interval = interval.meet(Interval::new(least, greatest));
                continue;
            }
            for atom in clause.polynomials().into_iter().flat_map(Polynomial::atoms).unique() {
                let facts = self.lasting.entry(atom).or_default();
                // A run of accesses at rising offsets would fill the memory with one kind of fact.
                let recent = facts.len().saturating_sub(MEMORY)..;
                facts.extract_if(recent, |fact| supersedes(&clause, fact)).for_each(drop);
                facts.push(clause.clone());
            }
        }
    }

    /// The parts of a condition that are news, and what plainly follows from them.
    fn clauses(&mut self, context: Context, condition: &Condition) -> Vec<Condition> {
        match condition {
            Condition::Both(parts) => {
                parts.iter().flat_map(|part| self.clauses(context, part)).collect()
            }
            Condition::Either(parts) => {
                match parts.iter().position(|part| self.follows(context, &!part.clone())) {
                    Some(failing) => self.clauses(context, &parts[1 - failing]),
                    None => vec![condition.clone()],
                }
            }
            Condition::Natural(value) if self.atoms.interval(value).least >= 0 => Vec::new(),
            Condition::Natural(value) => {
                // A product of natural numbers is positive only if they all are.
                let factors = match value.terms() {
                    [product, least] if product.coefficient > 0 && least.coefficient < 0 => {
                        let is_natural = |&atom: &Atom| self.atoms[atom].interval.least >= 0;
                        let is_product = least.atoms.is_empty() && product.atoms.len() > 1;
                        let applies = is_product && product.atoms.iter().all(is_natural);
                        if applies { &product.atoms[..] } else { &[] }
                    }
                    _ => &[],
                };
                let factors = factors.iter().map(|&factor| Polynomial::from(factor) - 1);
                factors.chain([value.reduced()]).map(Condition::Natural).collect()
            }
        }
    }

    /// What the nearest branches and loops say, the latest first.
    pub fn path(&self, context: Context) -> impl Iterator<Item = &Condition> {
        self.assumptions(context).map(|assumption| &assumption.condition)
    }

    /// The latest first.
    pub(super) fn assumptions(&self, context: Context) -> impl Iterator<Item = &Assumption> {
        let find = |context: Context| Some(&self.assumptions[context.0? as usize]);
        iter::successors(find(context), move |assumption| find(assumption.earlier)).take(MEMORY)
    }

    fn search(&mut self, context: Context, goal: &Polynomial, detours: u8) -> bool {
        let Interval { least, greatest } = self.atoms.interval(goal);
        if least >= 0 || greatest < 0 || self.fuel == 0 {
            return least >= 0;
        }
        self.fuel -= 1;
        let goal = goal.reduced();
        let Some(atom) = goal.top() else { return false };
        let (slope, _) = goal.split(atom);
        let sign = self.sign(context, &slope);
        let facts = [self.stated(context, atom), self.implied(context, atom), self.limits(atom)];
        for fact in facts.iter().flatten() {
            if let Some(detours) = detours.checked_sub((fact.top() != Some(atom)).into())
                && let Some(rest) = self.cancel(context, &goal, atom, sign, fact)
                && self.search(context, &rest, detours)
            {
                return true;
            }
        }
        self.cases(context, atom).is_some_and(|cases| {
            cases
                .iter()
                .all(|(context, value)| self.search(*context, &goal.replace(atom, value), detours))
        })
    }

    /// A polynomial without the goal's leading term that is at least zero only if the goal is.
    ///
    /// It is `a * (goal + 1) - 1 - b * fact`, for some `a >= 1` and `b >= 0`.
    fn cancel(
        &mut self,
        context: Context,
        goal: &Polynomial,
        atom: Atom,
        sign: Option<i128>,
        fact: &Polynomial,
    ) -> Option<Polynomial> {
        let lead = &goal.terms()[0];
        let (own, (weight, _)) = (fact.coefficient(&lead.atoms), fact.split(atom));
        let (a, b) = if weight.as_constant().is_none() && own.signum() == lead.coefficient.signum()
        {
            (own.abs().into(), lead.coefficient.abs().into())
        } else {
            let (weight, slope) = (weight * sign?, goal.split(atom).0 * sign?);
            let is_usable = !weight.contains(atom) && self.aside(context, &(&weight - 1));
            is_usable.then_some((weight, slope))?
        };
        Some(a * (goal + 1) - 1 - b * fact)
    }

    /// 1 if a polynomial is never negative, and -1 if it is never positive.
    pub(super) fn sign(&mut self, context: Context, value: &Polynomial) -> Option<i128> {
        // The likelier answer goes first, since failing is what takes the fuel.
        let likely = value.terms().first().map_or(1, |lead| lead.coefficient.signum());
        [likely, -likely].into_iter().find(|&sign| self.aside(context, &(value * sign)))
    }

    /// Answers a question on the way to another, with only a share of the fuel.
    pub(super) fn aside(&mut self, context: Context, value: &Polynomial) -> bool {
        self.with_little_fuel(|prover| prover.search(context, value, 1))
    }

    fn with_little_fuel(&mut self, question: impl FnOnce(&mut Self) -> bool) -> bool {
        let reserve = self.fuel.saturating_sub(LITTLE_FUEL);
        self.fuel -= reserve;
        let holds = question(self);
        self.fuel += reserve;
        holds
    }

    /// What branches, requirements and its own definition say of an atom.
    pub(super) fn stated(&self, context: Context, atom: Atom) -> Vec<Polynomial> {
        let lasting = self.lasting.get(&atom).into_iter().flatten().rev().take(MEMORY);
        let conditions = self.assumptions(context).map(|it| &it.condition).chain(lasting);
        let facts = conditions.filter_map(|condition| match condition {
            Condition::Natural(fact) if atom.is_varying || fact.is_launch() => Some(fact),
            _ => None,
        });
        facts.filter(|fact| fact.contains(atom)).chain(&self.atoms[atom].facts).cloned().collect()
    }

    /// What follows from the operation that an atom is the result of.
    pub(super) fn implied(&mut self, context: Context, atom: Atom) -> Vec<Polynomial> {
        let x = Polynomial::from(atom);
        let (operator, a, b) = match self.atoms[atom].meaning.clone() {
            Meaning::Apply(operator, a, b) => (operator, a, b),
            // Wrapping can only take a value towards the other end of its type.
            Meaning::Wrapped(value, scalar) if self.atoms[atom].is_small() => {
                let (least, greatest) = scalar.limits();
                let ends = [(&value - least, &value - &x), (-&value + greatest, &x - &value)];
                let facts = ends.into_iter().filter(|(room, _)| self.aside(context, room));
                return facts.map(|(_, fact)| fact).collect();
            }
            _ => return Vec::new(),
        };
        let b = if operator == Operator::Shr {
            self.atoms.apply(Operator::Shl, &1.into(), &b)
        } else {
            b
        };
        let mut is_natural = |value: &Polynomial| self.aside(context, value);
        // `a` is `b` times the quotient, and this much more.
        let excess = &a - &b * &x;
        match operator {
            Operator::Min => vec![a - &x, b - &x],
            Operator::Max => vec![&x - a, &x - b],
            Operator::Div | Operator::Shr | Operator::CeilDiv | Operator::Rem
                if is_natural(&(&b - 1)) =>
            {
                let (last, is_upwards) = (b - 1, is_natural(&a));
                let mut facts = match operator {
                    Operator::Rem => vec![&last - &x, last + &x],
                    Operator::CeilDiv => vec![-&excess, excess + last],
                    Operator::Div if !is_upwards => vec![&last - &excess, excess + last],
                    _ => vec![last - &excess, excess],
                };
                facts.extend([a - &x, x].into_iter().filter(|_| is_upwards));
                facts
            }
            Operator::BitAnd => {
                let masks = [a, b].into_iter().filter(|mask| is_natural(mask));
                masks.flat_map(|mask| [mask - &x, x.clone()]).collect()
            }
            Operator::BitOr | Operator::BitXor if is_natural(&a) && is_natural(&b) => {
                vec![a + b - &x, x]
            }
            _ => Vec::new(),
        }
    }

    /// An atom's constant bounds, as facts.
    pub(super) fn limits(&self, atom: Atom) -> Vec<Polynomial> {
        let Interval { least, greatest } = self.atoms[atom].interval;
        let ends = [(1, least), (-1, greatest)].into_iter().filter(|(_, end)| !is_infinite(*end));
        ends.map(|(sign, end)| (Polynomial::from(atom) - end) * sign).collect()
    }

    /// The two values that an atom must be one of, each with the context in which it is.
    pub(super) fn cases(
        &mut self,
        context: Context,
        atom: Atom,
    ) -> Option<[(Context, Polynomial); 2]> {
        if !self.atoms[atom].is_small() {
            return None;
        }
        let (condition, a, b) = match self.atoms[atom].meaning.clone() {
            Meaning::Apply(Operator::Min, a, b) => (Condition::Natural(&b - &a), a, b),
            Meaning::Apply(Operator::Max, a, b) => (Condition::Natural(&a - &b), a, b),
            Meaning::Choice(condition, a, b) => (condition, a, b),
            _ => return None,
        };
        Some(
            [(condition.clone(), a), (!condition, b)]
                .map(|(condition, value)| (self.extend(context, &condition, false), value)),
        )
    }
}

/// Whether a fact is another with no more slack.
fn supersedes(new: &Condition, old: &Condition) -> bool {
    let (Condition::Natural(new), Condition::Natural(old)) = (new, old) else { return false };
    (old - new).as_constant().is_some_and(|slack| slack >= 0)
}
