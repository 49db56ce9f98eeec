//! Formulas as a person would write them, with names for the parts that repeat.

use std::collections::{HashMap, HashSet};
use std::fmt;

use itertools::Itertools;

use crate::output::Outline;
use crate::types::{Formula, Operator};

/// A repeated part with fewer characters than this is as easily read as a made-up name.
const WORTH_A_NAME: usize = 18;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Term {
    Word(String),
    Call(&'static str, Vec<Self>),
    /// It has two operands.
    Infix(Operator, Vec<Self>),
}

impl Term {
    pub fn of(formula: &Formula) -> Self {
        use Formula::{Apply, Constant};
        use Operator::{CeilDiv, CeilLog2, Max, Min, Mul};
        let (operator, left, right) = match formula {
            Apply(operator, left, right) => (*operator, &**left, &**right),
            word => return Self::Word(word.to_string()),
        };
        let call =
            |name, of: &[&Formula]| Self::Call(name, of.iter().map(|it| Self::of(it)).collect());
        match (operator, left, right) {
            (Mul, Apply(CeilDiv, value, divisor), factor) if **divisor == *factor => {
                call("round_up", &[value, factor])
            }
            (Min, Apply(Max, value, least), &Constant(most))
                if least.as_constant().is_some_and(|least| least <= most) =>
            {
                Self::Call("clamp", vec![Self::of(value), Self::of(least), Self::limit(most)])
            }
            (Max, Apply(Min, value, most), &Constant(least))
                if most.as_constant().is_some_and(|most| least <= most) =>
            {
                Self::of(&Apply(
                    Min,
                    Apply(Max, value.clone(), Constant(least).into()).into(),
                    most.clone(),
                ))
            }
            (CeilLog2, ..) => call("ceil_log2", &[left]),
            _ => {
                let operands = vec![
                    Self::of(left),
                    right.as_constant().map_or_else(|| Self::of(right), Self::limit),
                ];
                match operator.spelling() {
                    (function, None) => Self::Call(function, operands),
                    _ => Self::Infix(operator, operands),
                }
            }
        }
    }

    /// A constant in a formula. A large one is likely a power of two, or just short of one.
    fn limit(value: i64) -> Self {
        if value < 1 << 20 {
            return Self::Word(value.to_string());
        }
        let power = (value as u64).next_power_of_two();
        let word = Self::Word(format!("2^{}", power.ilog2()));
        match power - value as u64 {
            0 => word,
            short @ ..=16 => Self::Infix(Operator::Sub, vec![word, Self::Word(short.to_string())]),
            _ => Self::Word(value.to_string()),
        }
    }

    fn operands(&self) -> &[Self] {
        match self {
            Self::Word(_) => &[],
            Self::Call(_, operands) | Self::Infix(_, operands) => operands,
        }
    }

    /// As an operand of `outer`. Few remember how tightly the operators on bits bind.
    fn write_within(&self, f: &mut fmt::Formatter, outer: Operator, is_right: bool) -> fmt::Result {
        use Operator::{BitAnd, BitOr, BitXor, Shl, Shr};
        let Self::Infix(inner, _) = self else { return write!(f, "{self}") };
        let (own, least) = (inner.spelling().1, outer.spelling().1);
        let is_clear = !matches!(outer, Shl | Shr | BitAnd | BitOr | BitXor)
            && (own > least || own == least && !is_right);
        if is_clear { write!(f, "{self}") } else { write!(f, "({self})") }
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Word(word) => f.write_str(word),
            Self::Call(function, operands) => {
                write!(f, "{function}({})", operands.iter().format(", "))
            }
            Self::Infix(operator, operands) => {
                operands[0].write_within(f, *operator, false)?;
                write!(f, " {} ", operator.spelling().0)?;
                operands[1].write_within(f, *operator, true)
            }
        }
    }
}

/// Names the parts that some terms repeat, each in a `let` line before its first use.
pub struct Glossary {
    /// How often each part would be written, if none that holds it were written twice.
    uses: HashMap<Term, usize>,
    preferred: HashMap<Term, String>,
    /// Every word that means something already.
    taken: HashSet<String>,
    abbreviated: HashMap<Term, Term>,
}

impl Glossary {
    /// `names` are in use beside the terms, and some stand for one.
    pub fn new(terms: &[Term], names: impl Iterator<Item = (String, Option<Term>)>) -> Self {
        let (mut uses, mut pending) = (HashMap::<_, usize>::new(), terms.iter().collect_vec());
        while let Some(term) = pending.pop() {
            let count = uses.entry(term.clone()).or_default();
            *count += 1;
            if *count == 1 {
                pending.extend(term.operands());
            }
        }
        let words = uses.keys().filter(|term| term.operands().is_empty());
        let mut taken: HashSet<_> = words.map(Term::to_string).collect();
        let (names, mut preferred) = (names.unique().collect_vec(), HashMap::new());
        let meanings = names.iter().map(|(name, _)| name).counts();
        for (name, term) in &names {
            if let Some(term) =
                term.as_ref().filter(|_| meanings[name] == 1 && !taken.contains(name))
            {
                preferred.entry(term.clone()).or_insert_with(|| name.clone());
            }
            taken.insert(name.clone());
        }
        Self { uses, preferred, taken, abbreviated: HashMap::new() }
    }

    /// One of the terms, after writing whatever definitions it needs.
    pub fn abbreviate(&mut self, text: &mut Outline, term: &Term) -> Term {
        if let Some(known) = self.abbreviated.get(term) {
            return known.clone();
        }
        let operands = term.operands().iter().map(|it| self.abbreviate(text, it)).collect();
        let mut short = match term {
            Term::Word(_) => return term.clone(),
            Term::Call(function, _) => Term::Call(function, operands),
            Term::Infix(operator, _) => Term::Infix(*operator, operands),
        };
        if self.uses[term] > 1
            && let Some(name) = self.name_for(term, short.to_string().len())
        {
            text.line(format!("let {name} = {short}"));
            short = Term::Word(name);
        }
        self.abbreviated.insert(term.clone(), short.clone());
        short
    }

    fn name_for(&mut self, term: &Term, length: usize) -> Option<String> {
        let mut made_up = (1..).map(|number| format!("t{number}"));
        match self.preferred.remove(term) {
            None if length >= WORTH_A_NAME => made_up.find(|name| self.taken.insert(name.clone())),
            name => name,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Operator::*, *};
    use pretty_assertions::assert_eq;

    fn n() -> Formula {
        Formula::name("N")
    }

    #[test]
    fn idioms_get_their_names_and_shifts_their_parentheses() {
        let formulas = [
            n().apply(Max, 4).apply(Min, 1 << 30).round_up(16),
            n().apply(Min, 64).apply(Max, 1),
            n().apply(Min, 1).apply(Max, 64),
            Formula::from(1).apply(Shl, n().apply(Sub, 1)).apply(Le, i64::from(i32::MAX)),
            n().apply(Sub, n().apply(Sub, i64::MAX)).apply(Mul, 5_000_000),
        ];
        let expected = [
            "round_up(clamp(N, 4, 2^30), 16)",
            "clamp(N, 1, 64)",
            "max(min(N, 1), 64)",
            "1 << (N - 1) <= 2^31 - 1",
            "(N - (N - (2^63 - 1))) * 5000000",
        ];
        assert_eq!(formulas.map(|it| Term::of(&it).to_string()), expected);
    }

    #[test]
    fn a_name_is_defined_before_its_use_and_means_one_thing() {
        let (block, tiles) = (n().apply(Div, 3), n().apply(CeilDiv, 1000).apply(Max, 2));
        let all =
            [tiles.clone().apply(Mul, block.clone()), block, tiles, n()].map(|it| Term::of(&it));
        let names = [("block", Some(1)), ("size", Some(2)), ("size", Some(3)), ("t1", None)];
        let names = names.map(|(name, at)| (name.into(), at.map(|at: usize| all[at].clone())));
        let (mut glossary, mut text) = (Glossary::new(&all, names.into_iter()), Outline::new(""));
        assert_eq!(glossary.abbreviate(&mut text, &all[0]).to_string(), "t2 * block");
        assert_eq!(text.finish(), "let t2 = max(ceil_div(N, 1000), 2)\nlet block = N / 3\n");
    }
}
