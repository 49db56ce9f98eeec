//! What is known in one branch of the search.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::analysis::range::{Atom, Condition, Polynomial};

/// A fact with a constant this large says only that something fits its type.
const VAST: i128 = 1 << 24;

#[derive(Clone, Default)]
pub struct Case {
    /// Polynomials that are at least zero, without the atoms that have been solved for.
    pub facts: Vec<Polynomial>,
    /// More of them, which are products of others.
    pub products: Vec<Polynomial>,
    /// The disjunctions that are still open, the most telling first.
    pub clauses: Vec<Clause>,
    /// The atoms that facts have mentioned, in order.
    pub atoms: Vec<Atom>,
    /// How many of them have been taken apart. The rest have only their bounds.
    pub opened: usize,
    /// The products that have been drawn, as they were then.
    pub drawn: HashSet<Polynomial>,
    /// The strides whose signs have been made into clauses.
    pub unsigned: Vec<Polynomial>,
    /// Whether anything in it is large enough for the bounds of types to matter.
    pub is_vast: bool,
    solved: HashMap<Atom, Polynomial>,
}

/// Conditions of which at least one holds.
#[derive(Clone, PartialEq, Eq)]
pub struct Clause {
    pub arms: Vec<Condition>,
    /// Whether it is only drawn on once a single arm is left, and never split.
    pub is_lemma: bool,
}

impl Clause {
    pub fn new(condition: Condition, is_lemma: bool) -> Self {
        let (mut arms, mut pending) = (Vec::new(), vec![condition]);
        while let Some(condition) = pending.pop() {
            match condition {
                Condition::Either(parts) => pending.extend(parts.iter().rev().cloned()),
                arm => arms.push(arm),
            }
        }
        Self { arms, is_lemma }
    }
}

impl Case {
    /// A polynomial in terms of the atoms that are left.
    pub fn resolve(&self, value: &Polynomial) -> Polynomial {
        if value.atoms().any(|atom| self.solved.contains_key(&atom)) {
            value.substitute(|atom| self.solved.get(&atom).cloned())
        } else {
            value.clone()
        }
    }

    pub fn add(&mut self, fact: &Polynomial) {
        self.facts.push(self.resolve(fact).reduced());
    }

    /// Adds a product, and tells whether it is new.
    pub fn draw(&mut self, product: Polynomial) -> bool {
        let is_new = self.drawn.insert(product.clone());
        self.products.extend(is_new.then_some(product));
        is_new
    }

    pub fn add_clause(&mut self, clause: Clause) {
        if !self.clauses.contains(&clause) {
            self.clauses.push(clause);
        }
    }

    /// Substitutes for each atom that an equation gives, in products too. Of several, it takes the
    /// one of least rank. `rank` is told whether the atom is a factor of any product.
    pub fn solve_equations<R: Ord>(&mut self, rank: impl Fn(Atom, bool) -> R) {
        loop {
            let is_news = |it: &Polynomial| it.top().is_some() || it.constant() < 0;
            for known in [&mut self.facts, &mut self.products] {
                *known = known.drain(..).filter(is_news).unique().collect();
            }
            let Some((atom, value)) = self.solution(&rank) else { return };
            let known = self.facts.iter_mut().chain(&mut self.products);
            for fact in known.filter(|fact| fact.contains(atom)) {
                *fact = fact.replace(atom, &value).reduced();
            }
            for earlier in self.solved.values_mut().filter(|it| it.contains(atom)) {
                *earlier = earlier.replace(atom, &value);
            }
            self.solved.insert(atom, value);
        }
    }

    fn solution<R: Ord>(&self, rank: impl Fn(Atom, bool) -> R) -> Option<(Atom, Polynomial)> {
        let all: HashSet<_> = self.facts.iter().collect();
        let factors: HashSet<_> = self.facts.iter().flat_map(factors).collect();
        let equations = self.facts.iter().filter(|&fact| {
            fact.terms().first().is_some_and(|lead| lead.coefficient > 0) && all.contains(&-fact)
        });
        let pivots = equations.flat_map(|zero| {
            let is_pivot = |&atom: &Atom| {
                zero.coefficient(&[atom]).abs() == 1
                    && zero.atoms().filter(|&other| other == atom).count() == 1
            };
            zero.atoms().filter(is_pivot).map(move |atom| (atom, zero))
        });
        let (atom, zero) = pivots.min_by_key(|&(atom, _)| rank(atom, factors.contains(&atom)))?;
        Some((atom, zero.split(atom).1 * -zero.coefficient(&[atom])))
    }
}

/// Whether a fact is more than that something fits its type.
pub fn is_tight(fact: &Polynomial) -> bool {
    fact.constant() < VAST
}

/// Whether a fact could be at odds with something fitting its type.
pub fn is_vast(fact: &Polynomial) -> bool {
    let mut factors = fact.terms().iter().filter(|term| !term.atoms.is_empty());
    fact.constant() <= -VAST || factors.any(|term| term.coefficient.abs() >= VAST)
}

/// The atoms that are multiplied by others, with repeats.
pub fn factors(value: &Polynomial) -> impl Iterator<Item = Atom> {
    value.terms().iter().filter(|term| term.atoms.len() > 1).flat_map(|term| &term.atoms).copied()
}
