//! One access that stands for many.
//!
//! Their indices are written over the atoms that they have in common, and each coefficient in which
//! they differ becomes an unknown between bounds. So `y[4 * i]`, `y[4 * i + 1]` and `y[4 * i + 2]`
//! make `y[4 * i + k]` with `k` in `0..3`, and `y[i]` and `y[i + 3 * N]` make `y[i + 3 * k * N]`.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use num_integer::gcd;

use super::Forall;
use super::touch::Touch;
use crate::analysis::range::{Atom, Condition, Context, Interval, Polynomial, Terms};
use crate::ir::{Object, Value};
use crate::types::Scalar;

/// The most coefficients that an index is taken apart into.
const MAX_COEFFICIENTS: usize = 8;

/// Wherever one of its accesses happens, it can happen too, at the same element.
pub struct Hull {
    pub object: Object,
    /// `None` on an axis where it may be anywhere.
    pub indices: Vec<Option<Polynomial>>,
    /// What holds wherever it happens, the nearest first.
    pub guards: Vec<Condition>,
    /// The atoms that stand for its accesses' wrapping, and the values that wrap.
    pub wraps: HashMap<Atom, Vec<Value>>,
}

impl Forall<'_, '_> {
    pub(super) fn hull(&mut self, touches: &[Touch]) -> Hull {
        let (prover, first) = (&self.ranges.prover, &touches[0]);
        let mut guards = prover.path(first.context).cloned().collect_vec();
        for context in touches.iter().map(|touch| touch.context).unique().skip(1) {
            guards.retain(|guard| prover.path(context).contains(guard));
        }
        let mut wraps = HashMap::default();
        let index = |axis: usize| {
            let forms = touches.iter().map(|touch| &touch.indices[axis]);
            if forms.clone().all_equal() {
                return Some(first.indices[axis].clone());
            }
            let ideal = self.span(touches, axis)?;
            let values = forms.flat_map(|form| self.ranges.wrapping_values(form)).collect_vec();
            if values.is_empty() {
                return Some(ideal);
            }
            let atom = self.ranges.prover.atoms.wrapped(&ideal, Scalar::I32);
            wraps.entry(atom).or_insert_with(Vec::new).extend(values);
            Some(atom.into())
        };
        let indices = (0..first.indices.len()).map(index).collect();
        Hull { object: first.object, indices, guards, wraps }
    }

    /// A polynomial that can be each index on an axis, as that would be if nothing wrapped.
    fn span(&mut self, touches: &[Touch], axis: usize) -> Option<Polynomial> {
        let atoms = &self.ranges.prover.atoms;
        let ideals = touches.iter().map(|it| atoms.unwrapped(&it.indices[axis], 32)).collect_vec();
        let kept: HashSet<_> = (ideals.iter().flat_map(Polynomial::atoms).unique())
            .filter(|&atom| self.is_always_known(atom) || ideals.iter().all(|it| it.contains(atom)))
            .collect();
        let is_kept = |atom: &Atom| kept.contains(atom);
        let terms = ideals.iter().flat_map(Polynomial::terms);
        let products = terms.map(|term| term.atoms.iter().copied().filter(is_kept).collect_vec());
        let products = products.unique().collect_vec();
        if products.len() > MAX_COEFFICIENTS || ideals.iter().any(Polynomial::is_lost) {
            return None;
        }
        let mut sum = Polynomial::from(0);
        for product in products {
            let coefficients = ideals.iter().zip(touches).map(|(ideal, touch)| {
                let own = ideal.only(|it| it.atoms.iter().filter(|it| is_kept(it)).eq(&product));
                (own.substitute(|atom| is_kept(&atom).then(|| 1.into())), touch.context)
            });
            let coefficient = self.any_of(&coefficients.unique().collect_vec())?;
            sum = sum + product.iter().fold(coefficient, |term, &atom| term * atom);
        }
        (!sum.is_lost()).then_some(sum)
    }

    /// A progression that covers each of some polynomials, in the context that goes with it.
    fn any_of(&mut self, values: &[(Polynomial, Context)]) -> Option<Polynomial> {
        let origin = values[0].0.constant();
        let step = values.iter().fold(0, |step, (value, _)| gcd(step, (value - origin).content()));
        if step == 0 {
            return Some(origin.into());
        }
        let count = self.unknown(Interval::ALL);
        for sign in [1, -1] {
            let mut least: Option<Polynomial> = None;
            for (value, context) in values {
                let steps = ((value - origin) * sign).divided(&step.into()).0;
                let outside = Terms::Outside(self.depth());
                let mut bounds = self.ranges.prover.least(*context, &steps, outside).into_iter();
                let own = bounds.find(|it| it.atoms().all(|atom| self.is_always_known(atom)))?;
                least = Some(match least {
                    Some(least) => self.ranges.prover.smaller(self.inside, &least, &own),
                    None => own,
                });
            }
            self.ranges.prover.atoms[count].facts.push(Polynomial::from(count) * sign - least?);
        }
        Some(Polynomial::from(count) * step + origin)
    }

    /// Whether an atom has a value in every iteration, whichever branches it takes.
    fn is_always_known(&self, atom: Atom) -> bool {
        atom == self.index || (self.is_shared(atom) && self.ranges.prover.atoms.is_total(atom))
    }
}
