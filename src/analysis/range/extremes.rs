//! Bounds on a polynomial in terms of what does not change: launch values, or a loop's invariants.

use itertools::Itertools;

use super::atoms::Meaning;
use super::{Atom, Context, Polynomial, Prover};
use crate::types::Operator;

/// The most bounds that are kept for one polynomial.
const MAX_BOUNDS: usize = 4;

/// What a bound may be made of.
#[derive(Clone, Copy)]
pub enum Terms<'a> {
    /// Whatever the loop at this depth does not change.
    Outside(usize),
    Launch,
    /// Launch values, and only by reasoning that the code can be expected to bear out, so that the
    /// bound is reached. Nothing is known well enough of the atoms listed.
    Tight(&'a [Atom]),
}

impl Prover {
    /// Polynomials that `value` is never below.
    pub fn least(&mut self, context: Context, value: &Polynomial, terms: Terms) -> Vec<Polynomial> {
        self.refuel();
        self.descend(context, value, terms, 1)
    }

    /// Polynomials that `value` is never above.
    pub fn greatest(
        &mut self,
        context: Context,
        value: &Polynomial,
        terms: Terms,
    ) -> Vec<Polynomial> {
        self.least(context, &-value, terms).into_iter().map(|bound| -bound).collect()
    }

    /// The smaller of two polynomials, which is an atom only if it is not always the same one.
    pub fn smaller(&mut self, context: Context, a: &Polynomial, b: &Polynomial) -> Polynomial {
        self.refuel();
        self.minimum(context, a, b)
    }

    fn minimum(&mut self, context: Context, a: &Polynomial, b: &Polynomial) -> Polynomial {
        match self.sign(context, &(b - a)) {
            Some(1) => a.clone(),
            Some(_) => b.clone(),
            None => self.atoms.apply(Operator::Min, a, b),
        }
    }

    fn keeps(&self, terms: Terms, atom: Atom) -> bool {
        match terms {
            Terms::Outside(depth) => self.atoms[atom].depth < depth,
            Terms::Launch | Terms::Tight(_) => !atom.is_varying,
        }
    }

    fn descend(
        &mut self,
        context: Context,
        value: &Polynomial,
        terms: Terms,
        detours: u8,
    ) -> Vec<Polynomial> {
        let Some(atom) = value.atoms().filter(|&atom| !self.keeps(terms, atom)).max() else {
            return if value.is_lost() { Vec::new() } else { vec![value.clone()] };
        };
        if self.fuel == 0 || !self.is_tight(value, atom, terms) {
            return Vec::new();
        }
        self.fuel -= 1;
        let (slope, rest) = value.split(atom);
        let mut bounds = Vec::new();
        let sign = self.sign(context, &slope);
        for (end, detours) in
            sign.map_or(Vec::new(), |sign| self.ends(context, atom, sign, terms, detours))
        {
            bounds.extend(self.descend(context, &(&slope * end + &rest), terms, detours));
        }
        let cases = match self.cases(context, atom) {
            Some(cases) => Some(cases),
            // Whichever way a straight line slopes, it is lowest at one of its ends.
            None if sign.is_none() && !slope.contains(atom) => {
                let [low, high] = [1, -1].map(|sign| self.ends(context, atom, sign, terms, 0));
                low.into_iter()
                    .zip(high)
                    .next()
                    .map(|(low, high)| [(context, low.0), (context, high.0)])
            }
            None => None,
        };
        if let Some(cases) = cases {
            let [a, b] = cases.map(|(context, case)| {
                self.descend(context, &value.replace(atom, &case), terms, detours)
            });
            bounds.extend(a.iter().cartesian_product(&b).map(|(a, b)| self.minimum(context, a, b)));
        }
        bounds.into_iter().filter(|bound| !bound.is_lost()).unique().take(MAX_BOUNDS).collect()
    }

    /// Bounds on an atom, from below if `sign` is 1, each with the detours that are left after it.
    fn ends(
        &mut self,
        context: Context,
        atom: Atom,
        sign: i128,
        terms: Terms,
        detours: u8,
    ) -> Vec<(Polynomial, u8)> {
        let is_tight = matches!(terms, Terms::Tight(_));
        let mut ends = Vec::new();
        let mut facts = self.stated(context, atom);
        match self.atoms[atom].meaning.clone() {
            Meaning::Apply(
                operator @ (Operator::Div | Operator::CeilDiv | Operator::Shr),
                a,
                b,
            ) if b.atoms().all(|atom| self.keeps(terms, atom))
                && (operator == Operator::Shr || self.aside(context, &(&b - 1))) =>
            {
                for bound in self.descend(context, &(a * sign), terms, detours) {
                    ends.push((self.atoms.apply(operator, &(bound * sign), &b), detours));
                }
            }
            Meaning::Apply(Operator::Div | Operator::CeilDiv | Operator::Shr, ..) if is_tight => {}
            _ => facts.extend(self.implied(context, atom)),
        }
        if !is_tight {
            facts.extend(self.limits(atom));
        }
        for fact in facts {
            let (weight, rest) = fact.split(atom);
            let is_detour = rest.atoms().any(|other| other > atom && !self.keeps(terms, other));
            if let Some(weight @ 1..) = (weight * sign).as_constant()
                && let Some(detours) = detours.checked_sub(is_detour.into())
            {
                let rounding = if sign == 1 { Operator::CeilDiv } else { Operator::Div };
                ends.push((self.atoms.apply(rounding, &(rest * -sign), &weight.into()), detours));
            }
        }
        ends
    }

    /// Whether `atom` can be expected to reach its bounds while the rest of `value` reaches theirs.
    fn is_tight(&self, value: &Polynomial, atom: Atom, terms: Terms) -> bool {
        let Terms::Tight(unsure) = terms else { return true };
        let dividend = |atom: Atom| match &self.atoms[atom].meaning {
            Meaning::Apply(
                Operator::Div | Operator::Rem | Operator::Shr | Operator::BitAnd,
                a,
                _,
            ) => Some(a),
            _ => None,
        };
        let roots = self.atoms.roots(atom);
        // The digits of one number vary freely, but a number and one of its digits do not.
        let is_tied = |other: Atom| {
            dividend(other) != dividend(atom)
                && self.atoms.roots(other).iter().any(|it| roots.contains(it))
        };
        !self.atoms[atom].is_loose
            && !unsure.contains(&atom)
            && (dividend(atom).is_none() || !value.atoms().any(is_tied))
    }
}
