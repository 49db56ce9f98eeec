//! The launch conditions of a variant, each said once.

use itertools::Itertools;

use crate::types::{Formula, Operator};

/// Leaves out the conditions that always hold, or that another plainly implies.
pub fn essential(mut conditions: Vec<Formula>) -> Vec<Formula> {
    conditions.retain(|condition| condition.as_constant().is_none_or(|holds| holds == 0));
    let conditions = conditions.into_iter().unique().collect_vec();
    let is_implied =
        |it: &Formula| conditions.iter().any(|other| other != it && implies(other, it));
    conditions.iter().filter(|it| !is_implied(it)).cloned().collect()
}

fn implies(premise: &Formula, conclusion: &Formula) -> bool {
    use Operator::{Eq, Ge, Le, Rem};
    let Some(((operator, a, m), (other, b, n))) =
        against_constant(premise).zip(against_constant(conclusion))
    else {
        return false;
    };
    match (operator, other, against_constant(a), against_constant(b)) {
        (Ge, Ge, ..) => a == b && m >= n,
        (Le, Le, ..) => a == b && m <= n,
        (Eq, Eq, Some((Rem, a, many)), Some((Rem, b, few))) => {
            a == b && (m, n) == (0, 0) && many.checked_rem(few) == Some(0)
        }
        _ => false,
    }
}

fn against_constant(formula: &Formula) -> Option<(Operator, &Formula, i64)> {
    let Formula::Apply(operator, left, right) = formula else { return None };
    Some((*operator, left, right.as_constant()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    #[test]
    fn only_the_strongest_of_a_kind_is_kept() {
        let [m, n] = ["M", "N"].map(Formula::name);
        let all = vec![
            m.clone().apply(Operator::Ge, 1),
            n.is_multiple_of(4),
            1.into(),
            m.clone().apply(Operator::Ge, 12),
            n.is_multiple_of(8),
            n.is_multiple_of(3),
            n.apply(Operator::Ge, 2),
            m.apply(Operator::Ge, 12),
        ];
        assert_eq!(essential(all).iter().join(", "), "M >= 12, N % 8 == 0, N % 3 == 0, N >= 2");
    }
}
