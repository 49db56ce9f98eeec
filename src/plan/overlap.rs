//! Whether views share an element.
//!
//! Two views meet when a linear equation in their indices has a solution within the extents. That
//! is a hard problem in general, but strides that come from slicing leave a search few choices.

use itertools::Itertools;
use num_integer::gcd;

use super::{Given, Place};
use crate::error::{Result, bail};
use crate::signature::Interface;
use crate::types::View;

/// The choices that a search may try before the views are refused as too tangled.
const PATIENCE: usize = 1 << 20;

/// Refuses a written argument that shares an element with itself or with any other.
pub fn check(interface: &Interface, given: &[Given<'_>]) -> Result<()> {
    let arrays = interface.parameters.iter().zip(given).filter_map(|pair| match pair {
        (parameter, &Given::Array(view, place)) if !view.is_empty() => {
            Some((parameter, view, place))
        }
        _ => None,
    });
    let verb = |certain| if certain == Some(true) { "shares" } else { "may share" };
    for (written, view, place) in arrays.clone().filter(|(it, ..)| it.direction.is_written()) {
        let name = &written.name;
        let overlap = meets_itself(view);
        if overlap != Some(false) {
            let (verb, strides) = (verb(overlap), &view.strides);
            bail!(
                Argument,
                "`{name}` is written, but {view} with strides {strides:?} {verb} memory between its \
                 own elements"
            );
        }
        for (other, other_view, other_place) in arrays.clone() {
            if other.name == *name || other_place.allocation != place.allocation {
                continue;
            }
            let overlap = meet([(view, place), (other_view, other_place)]);
            if overlap != Some(false) {
                let (verb, other) = (verb(overlap), &other.name);
                bail!(Argument, "`{name}` is written, but {verb} an element with `{other}`");
            }
        }
    }
    Ok(())
}

/// `step * x`, for any `x` in `0..=most`.
#[derive(Clone, Copy)]
struct Term {
    step: i128,
    most: i128,
}

fn terms(view: &View, unit: usize) -> impl Iterator<Item = Term> {
    view.shape.iter().zip(&view.strides).filter(|&(&extent, _)| extent > 1).map(
        move |(&extent, &stride)| Term {
            step: stride.unsigned_abs() as i128 * unit as i128,
            most: extent as i128 - 1,
        },
    )
}

/// `None` when the search gave up.
fn meet(views: [(&View, Place); 2]) -> Option<bool> {
    // Counting in the largest unit that everything is a multiple of keeps common factors in sight.
    let sizes = views.iter().flat_map(|(view, place)| [view.scalar.size(), place.start]);
    let unit = sizes.fold(0, gcd);
    let [(first, low), (second, high)] = views.map(|(view, place)| {
        let (size, reach) = (view.scalar.size() / unit, view.reach());
        let within_scalar = Term { step: 1, most: size as i128 - 1 };
        let position = |scalars: usize| (place.start / unit + scalars * size) as i128;
        (terms(view, size).chain([within_scalar]), position(reach.start)..position(reach.end))
    });
    // Walk up from the first view's lowest unit, and down from the second's highest.
    reaches(first.chain(second).collect(), high.end - 1 - low.start)
}

fn meets_itself(view: &View) -> Option<bool> {
    let terms = terms(view, 1).collect_vec();
    // Two indices first differ on some axis, by 1 or more; on later axes they differ either way.
    for (axis, first) in terms.iter().enumerate() {
        let later = &terms[axis + 1..];
        let centre: i128 = later.iter().map(|term| term.step * term.most).sum();
        let either_way = later.iter().map(|term| Term { most: 2 * term.most, ..*term });
        let differences = either_way.chain([Term { most: first.most - 1, ..*first }]);
        if reaches(differences.collect(), centre - first.step)? {
            return Some(true);
        }
    }
    Some(false)
}

/// Whether the terms can add up to `total`.
fn reaches(mut terms: Vec<Term>, total: i128) -> Option<bool> {
    terms.retain(|term| term.step > 0 && term.most > 0);
    terms.sort_by_key(|term| -term.step);
    terms.dedup_by(|next, kept| {
        let is_same = next.step == kept.step;
        kept.most += if is_same { next.most } else { 0 };
        is_same
    });
    search(&terms, total, &mut { PATIENCE })
}

fn search(terms: &[Term], total: i128, patience: &mut usize) -> Option<bool> {
    let Some((term, rest)) = terms.split_first() else { return Some(total == 0) };
    if total < 0 || total % terms.iter().fold(0, |factor, term| gcd(factor, term.step)) != 0 {
        return Some(false);
    }
    let most_of_rest: i128 = rest.iter().map(|term| term.step * term.most).sum();
    let least = ((total - most_of_rest).max(0) + term.step - 1) / term.step;
    for x in least..=term.most.min(total / term.step) {
        *patience = patience.checked_sub(1)?;
        if search(rest, total - term.step * x, patience)? {
            return Some(true);
        }
    }
    Some(false)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::types::Scalar;
    use pretty_assertions::assert_eq;

    const START: Place = Place { allocation: 0, start: 0 };

    fn random_view(random: &mut fastrand::Rng) -> View {
        let rank = random.usize(0..4);
        let shape = (0..rank).map(|_| random.usize(1..5)).collect();
        let strides = (0..rank).map(|_| random.isize(-9..10)).collect();
        let scalar = [Scalar::U8, Scalar::F32, Scalar::F32][random.usize(..3)];
        View::strided(scalar, shape, strides, 400 / scalar.size() + random.usize(..9), 999).unwrap()
    }

    fn bytes(view: &View) -> HashSet<usize> {
        let size = view.scalar.size();
        view.positions().flat_map(|position| position * size..(position + 1) * size).collect()
    }

    #[test]
    fn agrees_with_listing_every_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let (a, b) = (random_view(&mut random), random_view(&mut random));
            assert_eq!(meets_itself(&a), Some(!a.positions().all_unique()), "{a:?}");
            let shared = !bytes(&a).is_disjoint(&bytes(&b));
            assert_eq!(meet([(&a, START), (&b, START)]), Some(shared), "{a:?} {b:?}");
        }
    }

    #[test]
    fn huge_interleaved_slices_are_settled() {
        let columns = |offset| {
            View::strided(Scalar::F32, vec![1 << 24, 1 << 10], vec![2049, 2], offset, 1 << 40)
        };
        let [even, odd, shifted] = [0, 1, 2].map(|offset| columns(offset).unwrap());
        assert_eq!(meet([(&even, START), (&odd, START)]), Some(false));
        assert_eq!(meet([(&even, START), (&shifted, START)]), Some(true));
        assert_eq!(meets_itself(&even), Some(false));
    }
}
