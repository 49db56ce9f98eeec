//! Shortens formulas for a reader.
//!
//! Schedules guard their formulas against overflow, and those guards stay in what a host evaluates.
//! The result here has the same value wherever both have one.

use itertools::Itertools;

use super::Values;
use crate::signature::{Interface, ParameterKind, map_extent};
use crate::types::Formula::{self, Apply, Constant};
use crate::types::Operator::{self, *};
use crate::types::{MAX_RANK, Symbol};

/// The least and the greatest value. Both fit an `i64`, so that no operator overflows on them.
type Bounds = [i128; 2];

const ANY: Bounds = [i64::MIN as i128, i64::MAX as i128];

/// What is known of an entry point's symbols.
#[derive(Clone)]
pub struct Facts<'a> {
    extents: Vec<Symbol>,
    values: Option<Values<'a>>,
}

impl<'a> Facts<'a> {
    pub fn new(Interface { parameters, .. }: &Interface, values: Option<Values<'a>>) -> Self {
        let names = parameters.iter().flat_map(|parameter| match &parameter.kind {
            ParameterKind::Element { .. } => {
                (0..MAX_RANK).rev().map(|dimension| Symbol::Name(map_extent(dimension))).collect()
            }
            kind => kind.extents().iter().flat_map(Formula::symbols).cloned().collect_vec(),
        });
        let is_parameter =
            |symbol: &Symbol| parameters.iter().any(|it| it.name == symbol.to_string());
        Self { extents: names.unique().filter(|it| !is_parameter(it)).collect(), values }
    }

    pub fn without_values(&self) -> Self {
        Self { values: None, ..self.clone() }
    }

    pub fn has_values(&self) -> bool {
        self.values.is_some()
    }

    /// The names that the shapes of the arguments give values to.
    pub fn extents(&self) -> impl Iterator<Item = &Symbol> {
        self.extents.iter()
    }

    pub fn value(&self, symbol: &Symbol) -> Option<i64> {
        self.values?(symbol)
    }

    pub fn simplify(&self, formula: &Formula) -> Formula {
        match formula {
            Constant(_) => formula.clone(),
            Formula::Symbol(symbol) => self.value(symbol).map_or_else(|| formula.clone(), Constant),
            Apply(operator, a, b) => self.apply(*operator, self.simplify(a), self.simplify(b)),
        }
    }

    /// The operands are simple already.
    fn apply(&self, operator: Operator, a: Formula, b: Formula) -> Formula {
        let [[a_least, a_most], [b_least, b_most]] = [&a, &b].map(|it| self.bounds(it));
        let value = a.as_constant().zip(b.as_constant());
        let value = value.and_then(|(a, b)| operator.evaluate(a.into(), b.into()));
        if let Some(value) = value.and_then(|it| i64::try_from(it).ok()) {
            return value.into();
        }
        match (operator, &a, &b) {
            (Min, ..) if a_most <= b_least => a,
            (Max, ..) if a_least >= b_most => a,
            (Min, ..) if b_most <= a_least => b,
            (Max, ..) if b_least >= a_most => b,
            (Min | Max, Constant(_), _) => b.apply(operator, a),
            (Le, ..) if a_most <= b_least => Constant(1),
            (Sub, ..) if a == b => Constant(0),
            (Mul, Constant(0), _) | (Mul, _, Constant(0)) => Constant(0),
            (Shl | Shr, _, Constant(0)) => a,
            (Add | Sub, _, Constant(_)) => with_one_addend(Apply(operator, a.into(), b.into())),
            (Add, Apply(Add, rest, addend), _) if addend.as_constant().is_some() => {
                self.apply(Add, self.apply(Add, (**rest).clone(), b), (**addend).clone())
            }
            (Add, Apply(Mul, x, m), Apply(Mul, y, n))
                if x == y && m.as_constant().and(n.as_constant()).is_some() =>
            {
                (**x).clone().apply(Mul, self.apply(Add, (**m).clone(), (**n).clone()))
            }
            (Div | CeilDiv, Apply(Mul, rest, factor), Constant(1..)) if **factor == b => {
                (**rest).clone()
            }
            (Ge | Lt, _, &Constant(limit @ 1..)) => self.uncapped(&a, limit).apply(operator, b),
            _ => a.apply(operator, b),
        }
    }

    /// A formula that reaches a positive `limit` just when this one does.
    fn uncapped(&self, formula: &Formula, limit: i64) -> Formula {
        match formula {
            Apply(Min, value, cap) if **cap == Constant(limit) => self.uncapped(value, limit),
            Apply(Mul, a, b) if self.bounds(a)[0] >= 0 && self.bounds(b)[0] >= 0 => {
                self.uncapped(a, limit).apply(Mul, self.uncapped(b, limit))
            }
            _ => formula.clone(),
        }
    }

    fn bounds(&self, formula: &Formula) -> Bounds {
        let (operator, a, b) = match formula {
            &Constant(value) => return [value.into(); 2],
            Formula::Symbol(symbol) if self.extents.contains(symbol) => {
                return [0, i32::MAX.into()];
            }
            Formula::Symbol(_) => return ANY,
            Apply(operator, a, b) => (*operator, self.bounds(a), self.bounds(b)),
        };
        // Each of these is monotonic in either operand, so its extremes are at the corners.
        let is_monotonic = match operator {
            Add | Sub | Mul | Min | Max | CeilLog2 => true,
            Div | CeilDiv => b[0] > 0,
            Shl | Shr => b[0] >= 0 && b[1] < 32,
            _ => false,
        };
        let corners =
            a.into_iter().cartesian_product(b).filter_map(|(a, b)| operator.evaluate(a, b));
        match corners.minmax().into_option().filter(|_| is_monotonic) {
            Some((least, most)) => [least, most].map(|it| it.clamp(ANY[0], ANY[1])),
            None => ANY,
        }
    }
}

/// Gathers the constants that are added last: `N - 1 + 2 - -1` is `N + 2`.
fn with_one_addend(formula: Formula) -> Formula {
    let (mut rest, mut sum) = (&formula, 0);
    while let Apply(operator @ (Add | Sub), left, right) = rest
        && let Some(next) = right.as_constant().and_then(|it| operator.evaluate(sum, it.into()))
    {
        (rest, sum) = (left, next);
    }
    match i64::try_from(sum.abs()) {
        Ok(size) => rest.clone().apply(if sum < 0 { Sub } else { Add }, size),
        Err(_) => formula,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Width;
    use pretty_assertions::assert_eq;

    /// `N` is an extent, and `k` is not.
    fn facts() -> Facts<'static> {
        Facts { extents: vec![Symbol::Name("N".into())], values: None }
    }

    #[test]
    fn guards_that_cannot_matter_go() {
        let [n, k] = ["N", "k"].map(|name| move || Formula::name(name));
        let formulas = [
            n().apply(CeilDiv, 256).apply(Max, 1).apply(Min, 1 << 30),
            n().apply(Min, 99).apply(Mul, n()).apply(Min, 99).apply(Ge, 99),
            k().apply(Min, 99).apply(Mul, k()).apply(Ge, 99),
            n().apply(Sub, 1).apply(Add, 2).apply(Sub, -1).apply(Max, 0),
            n().apply(Mul, 3).apply(Add, 1).apply(Add, n().apply(Mul, 4)),
            n().apply(Add, Formula::from(0).apply(Mul, k().apply(Max, 0))),
            n().apply(Min, 64).apply(Le, 64),
        ];
        let expected = [
            "max(ceil_div(N, 256), 1)",
            "N * N >= 99",
            "min(k, 99) * k >= 99",
            "N + 2",
            "N * 7 + 1",
            "N",
            "1",
        ];
        assert_eq!(formulas.map(|it| facts().simplify(&it).to_string()), expected);
    }

    #[test]
    fn random_formulas_keep_their_values() {
        const NUMBERS: [i64; 9] = [0, 1, 2, 5, 40, i32::MAX as i64, -1, -7, i64::MIN];
        const OPERATORS: [Operator; 16] =
            [Add, Sub, Mul, Div, Rem, CeilDiv, CeilLog2, Min, Max, Shl, Shr, Lt, Le, Ge, And, Or];
        fn formula(random: &mut fastrand::Rng, depth: u32) -> Formula {
            match random.u32(..if depth == 0 { 4 } else { 12 }) {
                0 => Formula::name("N"),
                1 => Formula::name("k"),
                2 | 3 => random.choice(NUMBERS).unwrap().into(),
                _ => {
                    let [a, b] = [(); 2].map(|()| formula(random, depth - 1).into());
                    Apply(random.choice(OPERATORS).unwrap(), a, b)
                }
            }
        }
        let random = &mut fastrand::Rng::with_seed(0);
        for _ in 0..20_000 {
            let long = formula(random, 3);
            let short = facts().simplify(&long);
            let (n, k) = (NUMBERS[random.usize(..6)], random.choice(NUMBERS).unwrap());
            let value_of = |it: &Symbol| Some(if it.to_string() == "N" { n } else { k });
            if let [Ok(before), Ok(after)] =
                [&long, &short].map(|it| it.evaluate(Width::I64, &value_of))
            {
                assert_eq!(before, after, "{long} became {short}, with N = {n} and k = {k}");
            }
        }
    }
}
