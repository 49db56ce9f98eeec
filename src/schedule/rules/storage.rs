//! How many iterations are under way at once, where each needs memory for its temporaries.

use crate::schedule::decisions::{Binding, Groups, Schedule};
use crate::schedule::hardware::Hardware;
use crate::schedule::nest::Nest;
use crate::schedule::product;
use crate::transform::stage::size;
use crate::types::{Formula, Operator};

/// What the temporaries may take, unless the fewest groups need more.
const BUDGET_BYTES: i64 = 64 << 20;
/// The fewest and the most work-items for each of a GPU's units.
const ITEMS: [u32; 2] = [512, 2048];

/// Has each of a GPU's groups go through several tiles, and use the same memory for all.
pub fn limit_groups(nest: &Nest, schedule: &mut Schedule, hardware: Hardware) {
    let Binding::Groups(Groups { size: group, .. }) = schedule.binding else { return };
    if nest.temporaries.is_empty() || schedule.split.is_some() || !schedule.privatised.is_empty() {
        return;
    }
    let bytes = nest.temporaries.iter().fold(Formula::from(0), |sum, temporary| {
        let data = &nest.function[temporary.tensor];
        let extents = data.extents.iter().enumerate();
        let inner = extents.filter(|(axis, _)| !temporary.outer.contains(axis));
        let elements = product(inner.map(|(_, &extent)| size(&nest.function, extent)));
        sum.apply(Operator::Add, elements.apply(Operator::Mul, data.element.padded_size() as i64))
    });
    let tile = product(schedule.axes.iter().map(|tiling| tiling.size()));
    let iterations =
        Formula::from(BUDGET_BYTES).apply(Operator::Div, bytes.apply(Operator::Max, 1));
    let [fewest, most] = ITEMS.map(|items| hardware.groups(items.div_ceil(group)));
    let groups = iterations.apply(Operator::Div, tile).apply(Operator::Max, fewest);
    share_tiles(nest, schedule, groups.apply(Operator::Min, most));
}

/// Shares the tiles among about so many groups. Each axis is cut only as far as those outside it
/// leave too few.
pub fn share_tiles(nest: &Nest, schedule: &mut Schedule, groups: Formula) {
    let mut tiles = Formula::from(1);
    for position in 0..schedule.axes.len() {
        let count = schedule.count(nest, schedule.axes[position].of).expect("an axis has a count");
        let own = schedule.axes[position].tiles(count);
        tiles = tiles.apply(Operator::Mul, own.clone());
        let even = tiles.clone().apply(Operator::CeilDiv, groups.clone());
        schedule.axes[position].serial =
            Some(even.apply(Operator::Min, own).apply(Operator::Max, 1));
    }
}
