//! Rules for CPUs: groups of one work-item, each with a block of long, vectorised loops.
//!
//! | Where | The schedule |
//! | --- | --- |
//! | Neighbouring iterations of an axis touch neighbouring elements | Runs that axis in lanes. A branch becomes a mask, and a `while` runs until no lane is live |
//! | Only those of an inner loop do | Vectorises that loop, and jams up to two axes that share its loads. The next tile's rows are prefetched |
//! | Such a tile's loops are long enough | Shifts their last steps back, in place of narrower ones |
//! | An inner loop's load is the same along another axis | Runs several iterations of that axis together, in registers |
//! | Such a load is also a vector | Packs it into panels, unless it is read from such already, and pads what is read past its edges |
//! | Loads run across the axis of the stores | Loads rows, and transposes them in registers |
//! | A stencil has many taps | Runs several rows together. If its taps do not overlap along the lanes, only while that axis is short |
//! | An index with an edge mode moves with the lanes | Solves for the interior, and tests only outside it |
//! | A large result is only written, with no inner loop or stencil | Stores past the caches. A transposed tile does so only if told to, since it gains only where rows start on cache lines |
//! | An inner loop gathers over a range read from a tensor | Stays scalar, since such rows are mostly short |
//! | A small tensor is only added to atomically | Counts privately in each work-item, and adds once |
//! | A reduction has few results | Splits it into shares whose number does not depend on the cores, so nor do the bits |

mod bytes;
mod choice;
mod cost;
mod dots;
mod inner;
mod narrowest;
mod packing;
mod rows;
mod stencil;
mod vectors;

pub use cost::unit as unit_cost;
pub use packing::{for_padding, for_panels};
pub use rows::in_row_blocks;

use super::{Proposal, SHORT_REDUCTION};
use crate::analysis::variation::{Pattern, Variation};
use crate::diagnostic::Diagnostic;
use crate::schedule::decisions::{Binding, Blocks, Schedule, Split};
use crate::schedule::nest::Nest;
use crate::schedule::normalise::{interleave, unrolled};
use crate::schedule::settings::Key;
use crate::schedule::survey::ranges::{fusable, ranges, splittable};
use crate::schedule::{Context, product};
use crate::types::{Formula, Operator};
use choice::Choice;

/// With fewer work-items than this, some cores of even a small machine would wait.
const FEW_WORK_ITEMS: i64 = 16;
/// Fewer steps than this end before a second dispatch could join their shares.
const WORTH_SPLITTING: i64 = 1 << 13;
/// The same, where the steps run in lanes.
const WORTH_SPLITTING_IN_LANES: i64 = 1 << 17;
/// The shares of a flat loop are whole numbers of cache lines.
const LINE: u32 = 64;

pub fn propose(nest: Nest, context: Context) -> Result<Vec<Proposal>, Diagnostic> {
    let nest = unrolled(nest, context);
    let mut proposals = bytes::records(&nest, context);
    if let Some((_, last)) = proposals.last() {
        // What records leave is too small to need words, or panels.
        if last.preferences.iter().any(|it| *it != 1.into()) {
            let fast = Choice::of(&nest, context, false, false)?.schedule("fast", &nest, context);
            let rest = split(&nest, context)?.into_iter().chain([fast]);
            proposals.extend(rest.map(|schedule| (nest.clone(), schedule)));
        }
        return Ok(proposals);
    }
    let Some(words) = bytes::words(&nest, context)? else {
        return propose_as_it_is(nest, context);
    };
    // The loop for the last few bytes can keep the loop over words from being split.
    if split(&words, context)?.is_none() {
        proposals.extend(split(&nest, context)?.map(|schedule| (nest, schedule)));
    }
    proposals.extend(propose_as_it_is(words, context)?.into_iter().map(|(nest, mut schedule)| {
        // Words that are read in place need their bytes side by side.
        schedule.assumptions.unit_strides |= schedule.staged.len() < 2;
        (nest, schedule)
    }));
    Ok(proposals)
}

fn propose_as_it_is(nest: Nest, context: Context) -> Result<Vec<Proposal>, Diagnostic> {
    let split = split(&nest, context)?;
    if let Some(always) = split.as_ref().filter(|it| it.preferences.is_empty()) {
        return Ok(vec![(nest, Schedule { name: "fast".into(), ..always.clone() })]);
    }
    let packing = Choice::of(&nest, context, Key::Pack.get(&nest.hints, None) != Some(0), false)?;
    // Where packing does not pay, another axis may suit the vectors better.
    let fast = match packing.packed[..] {
        [] => packing.schedule("fast", &nest, context),
        _ => Choice::of(&nest, context, false, false)?.schedule("fast", &nest, context),
    };
    let packed = packing::packed(&nest, &packing, &fast, context);
    let with_nest = |schedule| (nest.clone(), schedule);
    let first = split.into_iter().chain(packed).map(with_nest);
    let jammed = stencil::jammed("stencil", &nest, &packing, context);
    let last = jammed.into_iter().chain(dots::in_whole_tiles(&nest, &fast)).chain([fast]);
    let mut forms = [true, false].into_iter().filter_map(|whole| interleave(&nest, whole));
    let interleaved = forms.find_map(|it| interleaved(it, context)).into_iter().flatten();
    Ok(first.chain(interleaved).chain(last.map(with_nest)).collect())
}

/// Blocks of scalar iterations.
pub fn scalar(nest: &Nest, context: Context) -> Schedule {
    let axes = Choice::scalar(nest).schedule("general", nest, context).axes;
    Schedule { axes, ..Schedule::new("general", nest, Binding::Blocks(Blocks::default())) }
}

pub fn join(nest: &Nest, split: &Schedule, context: Context) -> Schedule {
    // A split that is only for few work-items, each with one result, has too few to fill a vector.
    if !split.preferences.is_empty() && split.axes.iter().all(|it| it.cells() == 1) {
        return Choice::scalar(nest).schedule("join", nest, context);
    }
    let mut choice = Choice::of(nest, context, false, false).expect("only a hint can be refused");
    // It is too little work to pay for the code of a tile.
    choice.copies.fill(1);
    choice.schedule("join", nest, context)
}

/// For when a long reduction has too few results to keep the cores busy.
///
/// The shares do not depend on the number of cores, and so nor do the bits of the result.
fn split(nest: &Nest, context: Context) -> Result<Option<Schedule>, Diagnostic> {
    let (function, hinted) = (&nest.function, Key::Split.get(&nest.hints, None));
    let Some(outermost) = splittable(nest, context.float).filter(|_| hinted != Some(1)) else {
        return Ok(None);
    };
    let (ranges, is_flat) = (ranges(outermost), !outermost.body.has_loop());
    let counts = ranges.iter().map(|range| Some(nest.range(range.index)?.count()));
    let steps = counts.collect::<Option<Vec<_>>>().map(product);
    let is_short = is_flat && function.trip_count(outermost).is_some_and(|it| it < SHORT_REDUCTION);
    if is_short || (steps.is_none() && !nest.axes.is_empty()) {
        return Ok(None);
    }
    let mut schedule = Choice::of(nest, context, false, is_flat)?.schedule("split", nest, context);
    // The last range stays a loop of its own, for the vectors.
    let outer = &ranges[..(ranges.len() - 1).max(1)];
    let can_fuse = outer.len() > 1
        && fusable(function, outer).len() == outer.len()
        && outer.iter().all(|range| schedule.tiling(range.index).is_none());
    let of = if can_fuse { outer[outer.len() - 1].index } else { outermost.index };
    schedule.fused.extend(can_fuse.then(|| outer.iter().map(|range| range.index).collect()));
    let mut shares = Formula::from(i64::from(hinted.unwrap_or(context.hardware().units)));
    if let Some(steps) = steps.filter(|_| !nest.axes.is_empty() && hinted.is_none()) {
        let in_lanes =
            ranges.iter().any(|it| schedule.tiling(it.index).is_some_and(|it| it.lanes > 1));
        let least = if in_lanes { WORTH_SPLITTING_IN_LANES } else { WORTH_SPLITTING };
        let is_thin = schedule.grid(nest).apply(Operator::Lt, FEW_WORK_ITEMS);
        schedule.preferences = vec![is_thin, steps.clone().apply(Operator::Ge, least)];
        let most = steps.apply(Operator::Div, i64::from(SHORT_REDUCTION));
        shares = shares.apply(Operator::Min, most).apply(Operator::Max, 1);
    }
    schedule.settings.note(Key::Split, None, shares.as_constant());
    let granule = if is_flat { LINE } else { 1 };
    schedule.split = Some(Split { of, shares, granule, group_bits: 0.into() });
    Ok(Some(schedule))
}

/// `None` unless some tensor of pixels then moves in whole runs.
fn interleaved(nest: Nest, context: Context) -> Option<Vec<Proposal>> {
    let choice = Choice::of(&nest, context, false, false).ok()?;
    let variation = Variation::along(&nest.function, &nest.body, nest.axes[choice.vector?].index);
    nest.body.walk().filter_map(|instruction| instruction.op.access()).find(|access| {
        nest.pixels.iter().any(|it| it.stand_in == access.object)
            && matches!(variation.pattern(access), Pattern::Run(_))
    })?;
    let jammed = stencil::jammed("interleaved_stencil", &nest, &choice, context);
    let schedules = jammed.into_iter().chain([choice.schedule("interleaved", &nest, context)]);
    Some(schedules.map(|schedule| (nest.clone(), schedule)).collect())
}
