//! Puts the axes of a nest in the order in which they index its result.
//!
//! The rules break their ties by that order, so `forall t, n` and `forall n, t` then run alike.

use itertools::Itertools;

use crate::ir::Op;
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::survey::affine::Definitions;

/// Without an inner loop, what is read counts for as much as the result, and the author's order stays.
pub fn order_axes(nest: &mut Nest) {
    let Nest { function, axes, body, .. } = nest;
    if !body.has_loop() {
        return;
    }
    let definitions = Definitions::of([&*body]);
    let stores = body.walk().filter_map(|instruction| match &instruction.op {
        Op::Store(access, _) if function[access.object].is_global() => Some(access),
        _ => None,
    });
    let mut orders = stores.filter_map(|store| {
        let place = |axis: &Axis| {
            store.indices.iter().position(|index| {
                let recipe = definitions.slice(index.value);
                index.value == axis.index || recipe.uses().contains(&axis.index)
            })
        };
        axes.iter().map(place).collect::<Option<Vec<_>>>()
    });
    if let Some(places) = orders.next() {
        let placed = places.into_iter().zip(axes.clone()).sorted_by_key(|(place, _)| *place);
        *axes = placed.map(|(_, axis)| axis).collect();
    }
}
