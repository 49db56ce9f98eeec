//! The schedules that run several rows of a stencil together, so that they share their loads.
//!
//! Such a body is large, and each narrower copy would cost the driver as long again to build. So a
//! schedule shifts its last tiles back, and leaves what is smaller than a tile to the next.

use super::choice::Choice;
use crate::schedule::Context;
use crate::schedule::decisions::{Remainder, Schedule};
use crate::schedule::nest::Nest;
use crate::schedule::settings::Key;
use crate::schedule::survey::effects::is_repeatable;
use crate::schedule::survey::stencil::{dilation, reach};
use crate::types::Operator;

/// A tile that goes through longer runs than this side by side, all in one page, defeats the prefetcher.
const SHORT_TAP: i64 = 96;
const NARROW_LANES: u8 = 4;
/// Rows with no load in common still share the tests of their edges, but more of them crowd the cache.
const DILATED_ROWS: u32 = 2;

/// In whole vectors, and then in narrow ones. There are none unless the choice is for a stencil.
pub fn jammed(name: &str, nest: &Nest, choice: &Choice, context: Context) -> Vec<Schedule> {
    let (Some((position, copies)), Some(vector)) = (choice.stencil, choice.vector) else {
        return Vec::new();
    };
    let (rows, vector) = (nest.axes[position].index, &nest.axes[vector]);
    if Key::Tile.get(&nest.hints, Some(nest.name(rows))).is_some() {
        return Vec::new();
    }
    let (can_shift, reach) = (is_repeatable(&nest.function, &nest.body), reach(nest, vector.index));
    let in_lanes = |name: &str, lanes, copies, has_whole_vector: bool| {
        let mut choice = Choice { lanes, ..choice.clone() };
        choice.copies[position] = copies;
        let mut schedule = choice.schedule(name, nest, context);
        for tiling in &mut schedule.axes {
            let is_one_vector = has_whole_vector && tiling.of == vector.index && tiling.copies == 1;
            if can_shift && (tiling.of == rows || is_one_vector) {
                tiling.remainder = Remainder::Shifted;
            }
        }
        // With no reach, each tap is a run of its own, as over pixels with channels.
        schedule
            .preferences
            .extend((reach == 0).then(|| vector.count().apply(Operator::Le, SHORT_TAP)));
        schedule
    };
    let shares_loads = dilation(nest, rows).is_some_and(|it| it < copies.into());
    let height = if shares_loads { copies } else { copies.min(DILATED_ROWS) };
    let mut wide = in_lanes(name, choice.lanes, height, true);
    if choice.lanes <= NARROW_LANES || Key::Vector.find(&nest.hints).is_some() {
        return vec![wide];
    }
    // The interior must hold a vector too.
    let least = reach.saturating_add(choice.lanes.into());
    wide.preferences.push(vector.count().apply(Operator::Ge, least));
    // Pixels share their loads however few channels they have.
    let mut narrow = in_lanes(&format!("{name}_narrow"), NARROW_LANES, copies, reach > 0);
    narrow.preferences.push(vector.count().apply(Operator::Lt, least));
    vec![wide, narrow]
}
