//! An entry point's formulas as one table, in which each distinct part is worked out once.

use std::collections::HashMap;
use std::ops::Index;

use crate::types::{Formula, Operator, Symbol, Width};

/// A row of [`Terms`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term(usize);

/// Each row comes after its operands.
#[derive(Default)]
pub(super) struct Terms {
    rows: Vec<Row>,
    known: HashMap<Row, Term>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Row {
    Constant(i64),
    /// It has one value for the whole call.
    Input(Symbol),
    /// The walk assigns it.
    Variable(String),
    Apply(Operator, Term, Term),
}

/// A term that the walk assigns.
pub(super) struct Variable {
    pub name: String,
    pub term: Term,
    /// The terms that change with it, in order.
    pub dependents: Vec<Term>,
}

/// What each term comes to.
pub(super) struct Values(Vec<Option<Value>>);

#[derive(Clone, Copy)]
pub(super) struct Value {
    number: i64,
    /// Whether some step on the way does not fit 32 bits.
    is_wide: bool,
}

impl Terms {
    /// `meaning` gives the term of any symbol that is not an input.
    pub fn add(&mut self, formula: &Formula, meaning: &impl Fn(&Symbol) -> Option<Term>) -> Term {
        match formula {
            Formula::Constant(value) => self.intern(Row::Constant(*value)),
            Formula::Symbol(symbol) => {
                meaning(symbol).unwrap_or_else(|| self.intern(Row::Input(symbol.clone())))
            }
            Formula::Apply(operator, left, right) => {
                let (left, right) = (self.add(left, meaning), self.add(right, meaning));
                self.intern(Row::Apply(*operator, left, right))
            }
        }
    }

    /// A new one, whatever else has had the name.
    pub fn declare(&mut self, name: &str) -> Term {
        self.rows.push(Row::Variable(name.into()));
        Term(self.rows.len() - 1)
    }

    /// Describes a term from [`Self::declare`], once all that use it have been added.
    pub fn variable(&self, term: Term) -> Variable {
        let mut changes = vec![false; self.rows.len()];
        changes[term.0] = true;
        let dependents = (term.0 + 1..self.rows.len()).filter(|&at| {
            changes[at] =
                matches!(self.rows[at], Row::Apply(_, a, b) if changes[a.0] || changes[b.0]);
            changes[at]
        });
        let dependents = dependents.map(Term).collect();
        Variable { name: self.formula(term).to_string(), term, dependents }
    }

    /// For a message.
    pub fn formula(&self, term: Term) -> Formula {
        match &self.rows[term.0] {
            Row::Constant(value) => Formula::Constant(*value),
            Row::Input(symbol) => Formula::Symbol(symbol.clone()),
            Row::Variable(name) => Formula::name(name),
            &Row::Apply(operator, left, right) => {
                Formula::Apply(operator, self.formula(left).into(), self.formula(right).into())
            }
        }
    }

    /// Works out all that needs no variable.
    pub fn evaluate(&self, value_of: impl Fn(&Symbol) -> Option<i64>) -> Values {
        let mut values = Values(Vec::with_capacity(self.rows.len()));
        for row in &self.rows {
            let value = match *row {
                Row::Constant(number) => Some(Value::given(number)),
                Row::Input(ref symbol) => value_of(symbol).map(Value::given),
                Row::Variable(_) => None,
                Row::Apply(operator, left, right) => values.apply(operator, left, right),
            };
            values.0.push(value);
        }
        values
    }

    pub fn assign(&self, values: &mut Values, variable: &Variable, number: i64) {
        values.0[variable.term.0] = Some(Value::given(number));
        for &Term(at) in &variable.dependents {
            if let Row::Apply(operator, left, right) = self.rows[at] {
                values.0[at] = values.apply(operator, left, right);
            }
        }
    }

    fn intern(&mut self, row: Row) -> Term {
        *self.known.entry(row).or_insert_with_key(|row| {
            self.rows.push(row.clone());
            Term(self.rows.len() - 1)
        })
    }
}

impl Values {
    /// What [`Formula::evaluate`] gives.
    #[inline]
    pub fn get(&self, term: Term, width: Width) -> Option<i64> {
        self[term].filter(|value| width == Width::I64 || !value.is_wide).map(|value| value.number)
    }

    fn apply(&self, operator: Operator, left: Term, right: Term) -> Option<Value> {
        let left = self[left]?;
        if operator == if left.number == 0 { Operator::And } else { Operator::Or } {
            return Some(Value { number: (left.number != 0).into(), ..left });
        }
        let right = self[right]?;
        let number = operator.evaluate(left.number.into(), right.number.into())?.try_into().ok()?;
        let is_wide = left.is_wide || right.is_wide || i32::try_from(number).is_err();
        Some(Value { number, is_wide })
    }
}

impl Index<Term> for Values {
    type Output = Option<Value>;

    fn index(&self, term: Term) -> &Option<Value> {
        &self.0[term.0]
    }
}

impl Value {
    fn given(number: i64) -> Self {
        Self { number, is_wide: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Operator::*;
    use pretty_assertions::assert_eq;

    fn random_formula(random: &mut fastrand::Rng, depth: u32) -> Formula {
        let operators = [Add, Sub, Mul, Div, Rem, CeilDiv, Min, Shl, Lt, And, Or];
        match random.u32(..3 + 3 * depth) {
            0 => random.choice([0, 1, -3, 1 << 20, 1 << 40]).unwrap().into(),
            1 => Formula::name("N"),
            2 => Formula::name("turn"),
            _ => Formula::Apply(
                random.choice(operators).unwrap(),
                random_formula(random, depth - 1).into(),
                random_formula(random, depth - 1).into(),
            ),
        }
    }

    #[test]
    fn agrees_with_evaluating_each_formula_as_a_variable_changes() {
        let (mut random, mut terms) = (fastrand::Rng::with_seed(1), Terms::default());
        let turn = terms.declare("turn");
        let is_turn = |symbol: &Symbol| symbol.to_string() == "turn";
        let formulas: Vec<_> = (0..500).map(|_| random_formula(&mut random, 4)).collect();
        let added: Vec<_> =
            formulas.iter().map(|it| terms.add(it, &|it| is_turn(it).then_some(turn))).collect();
        let (turn, mut values) = (terms.variable(turn), terms.evaluate(|_| Some(70_000)));
        for (number, width) in itertools::iproduct!([0, 5, -40_000], [Width::I32, Width::I64]) {
            terms.assign(&mut values, &turn, number);
            for (formula, &term) in formulas.iter().zip(&added) {
                let value_of = |it: &Symbol| Some(if is_turn(it) { number } else { 70_000 });
                assert_eq!(values.get(term, width), formula.evaluate(width, &value_of).ok());
                assert_eq!(terms.formula(term), *formula);
            }
        }
    }
}
