//! What each atom means, as conditions on it and on its parts.

use super::Solver;
use super::case::{Case, Clause};
use crate::analysis::range::{Atom, Condition, Interval, Meaning, Polynomial, is_infinite};
use crate::types::Operator;

use Condition::Natural;

impl Solver<'_> {
    /// The bounds and facts of an atom or a twin, and what it is if it stands for wrapping.
    pub(super) fn introduce(&mut self, case: &mut Case, atom: Atom) -> Condition {
        let original = self.twins.original(atom).unwrap_or(atom);
        let (x, data) = (Polynomial::from(original), &self.atoms[original]);
        let facts = data.facts.iter().cloned().map(Natural);
        let mut known = facts.fold(within(&x, data.interval), Condition::and);
        if let Meaning::Wrapped(mut value, scalar) = data.meaning.clone() {
            if !self.trusted.contains(&original) {
                let turns = Polynomial::from(self.atoms.unknown(Interval::ALL, data.depth));
                // Once it is known not to wrap, that should be an equation.
                let is_exact = Condition::equal(&self.beside(atom, &turns), 0);
                case.add_clause(Clause::new(is_exact.clone().or(!is_exact), true));
                value = value - turns * (1 << scalar.bits());
            }
            known = known.and(Condition::equal(&x, value));
        }
        known.map(&mut |value| self.beside(atom, value))
    }

    /// If one of a case's atoms is the result of an operation, what that says of it, and how it
    /// bears on the atoms before it.
    pub(super) fn open(&mut self, case: &mut Case, position: usize) -> Option<Condition> {
        let (atom, earlier) = (case.atoms[position], &case.atoms[..position]);
        let original = self.twins.original(atom).unwrap_or(atom);
        let (x, data) = (Polynomial::from(original), &self.atoms[original]);
        let definition = match data.is_small().then(|| data.meaning.clone())? {
            Meaning::Apply(operator, a, b) => self.operation(&x, operator, &a, &b),
            Meaning::Choice(condition, a, b) => {
                condition.choose(Condition::equal(&x, a), Condition::equal(&x, b))
            }
            _ => return None,
        };
        let nestings = earlier.iter().filter_map(|&other| self.nesting(atom, other));
        let nestings = nestings.fold(Condition::constant(true), Condition::and);
        let (relations, lemmas) = self.bit_laws(atom, earlier);
        lemmas.into_iter().for_each(|lemma| case.add_clause(Clause::new(lemma, true)));
        Some(definition.map(&mut |value| self.beside(atom, value)).and(nestings).and(relations))
    }

    /// A polynomial over original atoms, in the iteration that `atom` is from.
    pub(super) fn beside(&mut self, atom: Atom, value: &Polynomial) -> Polynomial {
        match self.twins.original(atom) {
            Some(_) => self.twins.polynomial(self.atoms, value),
            None => value.clone(),
        }
    }

    /// That `x` is the result of an operation.
    fn operation(
        &mut self,
        x: &Polynomial,
        operator: Operator,
        a: &Polynomial,
        b: &Polynomial,
    ) -> Condition {
        let unknown = Condition::constant(true);
        match operator {
            Operator::Min => greatest(&-x, &-a, &-b),
            Operator::Max => greatest(x, a, b),
            Operator::Div | Operator::Rem => {
                let [quotient, rest] =
                    [Operator::Div, Operator::Rem].map(|it| self.atoms.apply(it, a, b));
                let is_below =
                    |size: Polynomial| Natural(&size - 1 - &rest).and(Natural(size - 1 + &rest));
                let size = self.by_sign(b, is_below(b.clone()), is_below(-b));
                let sign = self.by_sign(a, Natural(rest.clone()), Natural(-&rest));
                Condition::equal(&rest, a - b * quotient).and(size).and(sign)
            }
            Operator::CeilDiv => {
                self.by_sign(b, Condition::between(0, &(b * x - a), b - 1), unknown)
            }
            Operator::Shr => {
                let power = self.atoms.apply(Operator::Shl, &1.into(), b);
                Condition::equal(x, self.floor(a, &power))
            }
            Operator::BitAnd => self.masked(a, b).map_or(unknown, |it| Condition::equal(x, it)),
            Operator::BitOr | Operator::BitXor => {
                let common = self.atoms.apply(Operator::BitAnd, a, b);
                let times = if operator == Operator::BitOr { 1 } else { 2 };
                Condition::equal(x, a + b - common * times)
            }
            _ => unknown,
        }
    }

    /// If two atoms of one iteration come of dividing `a` by `b` and by `b * c`, that `a / (b * c)`
    /// is `a / b / c`.
    fn nesting(&mut self, atom: Atom, other: Atom) -> Option<Condition> {
        let [own, theirs] = [atom, other].map(|atom| {
            let data = &self.atoms[self.twins.original(atom).unwrap_or(atom)];
            match &data.meaning {
                Meaning::Apply(Operator::Div | Operator::Rem, a, b) if data.is_small() => {
                    Some((a.clone(), b.clone(), self.twins.original(atom).is_some()))
                }
                _ => None,
            }
        });
        let ((a, b, is_twin), theirs) = own.zip(theirs)?;
        (theirs.0 == a && theirs.1 != b && theirs.2 == is_twin).then_some(())?;
        [(&b, &theirs.1), (&theirs.1, &b)].into_iter().find_map(|(small, large)| {
            let (c, rest) = self.plain(large).divided(&self.plain(small));
            (rest == 0.into()).then_some(())?;
            let [fine, coarse] = [small, large].map(|by| self.atoms.apply(Operator::Div, &a, by));
            let law = Condition::equal(&coarse, self.atoms.apply(Operator::Div, &fine, &c));
            Some(law.map(&mut |value| self.beside(atom, value)))
        })
    }

    /// The quotient by a positive divisor, rounded down.
    pub(super) fn floor(&mut self, value: &Polynomial, divisor: &Polynomial) -> Polynomial {
        -self.atoms.apply(Operator::CeilDiv, &-value, divisor)
    }

    fn by_sign(&self, value: &Polynomial, natural: Condition, negative: Condition) -> Condition {
        if self.atoms.interval(value).least >= 0 {
            return natural;
        }
        let is_natural = Natural(value.clone());
        is_natural.clone().and(natural).or((!is_natural).and(negative))
    }
}

/// That `x` is the greater of two.
fn greatest(x: &Polynomial, a: &Polynomial, b: &Polynomial) -> Condition {
    Natural(x - a).and(Natural(x - b)).and(Natural(a - x).or(Natural(b - x)))
}

fn within(value: &Polynomial, Interval { least, greatest }: Interval) -> Condition {
    let ends = [(least, value - least), (greatest, -value + greatest)];
    let facts = ends.into_iter().filter(|(end, _)| !is_infinite(*end));
    facts.fold(Condition::constant(true), |all, (_, fact)| all.and(Natural(fact)))
}
