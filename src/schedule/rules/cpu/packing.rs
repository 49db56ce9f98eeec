//! Schedules that first copy their inputs into the forms that their inner loops read fastest.

use itertools::Itertools;

use super::choice::Choice;
use super::vectors::Survey;
use crate::ir::{BinaryOp, Edge, Function, Op, Value};
use crate::schedule::decisions::{Binding, Schedule, Staging, Stores, Tiling};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::settings::Key;
use crate::schedule::survey::reuse::{Movable, Movables};
use crate::schedule::survey::weight::weighted;
use crate::schedule::{Context, product};
use crate::types::{Formula, Operator};

/// Packing pays once each packed value is read this many times.
const LEAST_REUSE: i64 = 12;
/// As many, against loops that already load whole vectors along the reduction, where it is kept and
/// where it is not.
const LEAST_REUSE_OVER_DOTS: [i64; 2] = [8, 48];
/// As many, for a value that one load gives to a whole vector, and that is copied on its own.
const LEAST_BROADCAST_REUSE: i64 = 256;
/// A work-item fills this many panels, for at most this many iterations of each inner loop, so
/// that what it reads stays in cache whatever the layout.
const COPIED_BLOCK: (u32, i64) = (4, 64);
/// The same two limits for panels of broadcast values.
const BROADCAST_BLOCK: (u32, i64) = (16, 128);
const DEPTH: u32 = 4;
/// The steps of a reduction that pay for dividing a fused index again.
const LEAST_FUSED_STEPS: f64 = 64.0;
/// With this many tiles along an axis, the ragged last one wastes little.
const AMPLE_TILES: u32 = 4;

/// The schedules that pack, the one that packs most first. `fast` is the one that does not.
pub fn packed(nest: &Nest, choice: &Choice, fast: &Schedule, context: Context) -> Vec<Schedule> {
    let Some(vector) = choice.vector.filter(|_| !choice.packed.is_empty()) else {
        return Vec::new();
    };
    let is_asked_for = Key::Pack.get(&nest.hints, None).is_some();
    let has_rival = !is_asked_for && fast.inner.iter().any(|tiling| tiling.lanes > 1);
    let fused = Choice { fuses_rows: gains_from_fusing(nest, choice), ..choice.clone() };
    let partner =
        choice.partner.filter(|&it| choice.copies[it] > 1 && !choice.broadcast.is_empty());
    let both = partner.map(|partner| {
        let mut both = schedule(nest, choice.clone(), vector, Some(partner), has_rival, context);
        let ample = i64::from(AMPLE_TILES * choice.cells(partner));
        let is_ample = choice.count(nest, partner).apply(Operator::Ge, ample);
        both.preferences.extend(fused.fuses_rows.then_some(is_ample));
        both
    });
    both.into_iter().chain([schedule(nest, fused, vector, None, has_rival, context)]).collect()
}

/// Tiles that run on from one row into the next leave only one that is ragged.
fn gains_from_fusing(nest: &Nest, choice: &Choice) -> bool {
    let is_untouched = |&row: &usize| choice.copies[row] == 1 && choice.blocks[row].is_none();
    let mut weights = weighted(&nest.function, &nest.body).into_iter();
    !choice.rows.is_empty()
        && choice.rows.iter().all(is_untouched)
        && nest.live.is_empty()
        && nest.temporaries.is_empty()
        && weights.any(|(_, weight)| weight >= LEAST_FUSED_STEPS)
}

/// The panels that one work-item goes through again and again should stay in a core's own cache,
/// and leave work for every core even where the rows are few.
fn panels_in_a_block(nest: &Nest, choice: &Choice, vector: usize, context: Context) -> Formula {
    let bytes = choice.packed.iter().map(|movable| {
        let inner = movable.loops.iter().filter(|axis| movable.indices.contains(&axis.index));
        let element = Formula::from(nest.function.ty(movable.value).padded_size() as i64);
        product(inner.map(Axis::count).chain([element]))
    });
    let bytes = bytes.fold(Formula::from(0), |sum, bytes| sum.apply(Operator::Add, bytes));
    let (hardware, width) = (context.hardware(), i64::from(choice.cells(vector)));
    let room = Formula::from(i64::from(hardware.cache_bytes) / width);
    let cached = room.apply(Operator::Div, bytes.apply(Operator::Max, 1));
    let tile: u32 = (0..nest.axes.len()).map(|axis| choice.cells(axis)).product();
    let iterations = product(nest.axes.iter().map(Axis::count));
    let even = iterations.apply(Operator::CeilDiv, hardware.groups(tile));
    cached.apply(Operator::Min, even).apply(Operator::Max, 1).apply(Operator::Mul, width)
}

/// When panels along the vector axis are better than none: if the host keeps them, and if not.
///
/// A rival, which takes its vectors along the reduction, copies nothing and has no lanes to fill.
/// But it needs its inputs to be contiguous.
fn worth(nest: &Nest, choice: &Choice, value: &Movable, has_rival: bool) -> [Formula; 2] {
    let is_reused = |times| value.reuse(nest).apply(Operator::Ge, times);
    let Some(vector) = choice.vector.filter(|_| has_rival) else {
        return [1.into(), is_reused(LEAST_REUSE)];
    };
    let is_filled = choice.count(nest, vector).apply(Operator::Ge, i64::from(choice.cells(vector)));
    let [kept, copied] = LEAST_REUSE_OVER_DOTS.map(is_reused);
    let gaps = nest.body.free_objects().into_iter().filter_map(|it| nest.function[it].has_gaps());
    [kept.apply(Operator::And, is_filled), copied]
        .map(|wins| gaps.clone().fold(wins, |so_far, gap| so_far.apply(Operator::Or, gap)))
}

fn schedule(
    nest: &Nest,
    mut choice: Choice,
    vector: usize,
    partner: Option<usize>,
    has_rival: bool,
    context: Context,
) -> Schedule {
    if choice.partner.is_some() {
        let block = panels_in_a_block(nest, &choice, vector, context);
        choice.blocks[vector].get_or_insert(block);
    }
    let name = if partner.is_some() { "packed_both" } else { "packed" };
    let mut schedule = choice.schedule(name, nest, context);
    // Copies make up for any strides, so only what is read in place needs them to be 1.
    schedule.assumptions.unit_strides = false;
    let along_vector =
        choice.packed.iter().map(|it| (it, vector, worth(nest, &choice, it, has_rival)));
    let along_partner = partner.into_iter().flat_map(|partner| {
        choice.broadcast.iter().map(move |value| {
            let is_reused = value.reuse(nest).apply(Operator::Ge, LEAST_BROADCAST_REUSE);
            (value, partner, [is_reused, 1.into()])
        })
    });
    let mut copied = Vec::new();
    for (value, axis, [wins, pays]) in along_vector.chain(along_partner) {
        if axis == vector && panel_width(&nest.function, value) == Some(choice.cells(vector)) {
            schedule.preferences.push(pays);
            schedule.assumptions.unit_strides = true;
            continue;
        }
        // What changes at every step is the most to copy.
        let decides = value.is_read_in_turn();
        schedule.preferences.extend(decides.then_some(wins));
        copied.extend(value.recipe.walk().filter_map(|step| step.result));
        let (value, axis) = (value.clone(), nest.axes[axis].index);
        let pays = if decides { pays } else { 1.into() };
        schedule.staged.push(Staging::Panels { value, axis, pays });
    }
    let padded = padded(nest, &copied);
    // Unrolling saves the addressing of loads that are known to be contiguous, and of no others.
    let is_contiguous = !padded.is_empty() || schedule.assumptions.unit_strides;
    let is_wide = choice.copies[vector] > 1 && partner.is_some();
    // A tile of few rows has little of that to save.
    let is_tall = choice.copies[vector] <= 2;
    let depth = if is_wide || (partner.is_none() && is_contiguous && is_tall) { DEPTH } else { 1 };
    let depth = Key::Depth.get(&nest.hints, None).unwrap_or(depth);
    schedule.staged.extend(padded);
    if let Binding::Blocks(blocks) = &mut schedule.binding {
        (blocks.collapses, blocks.depth) = (true, Some(depth).filter(|&depth| depth > 1));
        // Work-items that read the same panels follow one another.
        blocks.is_rotated = true;
    }
    if !schedule.assumptions.unit_strides {
        schedule.stores = Stores::Cached;
    }
    schedule.settings.note(Key::Pack, None, Some(1));
    schedule.settings.note(Key::Depth, None, Some(depth.into()));
    schedule
}

/// The width of the panels that the author keeps a value in, as in `w[f / 16, k, f % 16]`.
pub fn panel_width(function: &Function, movable: &Movable) -> Option<u32> {
    let [.., step, place] = movable.recipe.instructions.last()?.op.access()?.indices[..] else {
        return None;
    };
    movable.loops.last().filter(|axis| axis.index == step.value)?;
    match movable.recipe.walk().find(|step| step.result == Some(place.value))?.op {
        Op::Exact(BinaryOp::Rem, index, period) if movable.indices.contains(&index) => {
            function.as_integer(period)?.try_into().ok()
        }
        _ => None,
    }
}

/// The loads with an edge mode in inner loops, where the host can tell how far they read. Their
/// tests would crowd the accumulators out of the registers.
fn padded(nest: &Nest, copied: &[Value]) -> Vec<Staging> {
    let movables = Movables::of(nest);
    let loads = nest.body.walk().filter(|load| {
        movables.reach(load).is_some() && load.result.is_some_and(|it| !copied.contains(&it))
    });
    let mut groups = Vec::<(_, Vec<Value>)>::new();
    for (access, load) in loads.filter_map(|load| load.op.access().zip(load.result)) {
        let modes = (access.object, access.indices.iter().map(|it| it.edge).collect::<Vec<Edge>>());
        match groups.iter_mut().find(|(others, _)| *others == modes) {
            Some((_, loads)) => loads.push(load),
            None => groups.push((modes, vec![load])),
        }
    }
    groups.into_iter().map(|(_, loads)| Staging::Padded { loads }).collect_vec()
}

/// For a nest that copies a tensor with its edges.
pub fn for_padding(copy: &Nest, context: Context) -> Schedule {
    Schedule { stores: Stores::Cached, ..along_last(copy, context).schedule("pad", copy, context) }
}

/// For a nest that fills the panels of `tiling`. Its axes are `outer` others, the inner loops, and
/// the tiled axis.
pub fn for_panels(copy: &Nest, tiling: &Tiling, outer: usize, context: Context) -> Schedule {
    let last = copy.axes.len() - 1;
    let (mut choice, (panels, iterations)) = if tiling.lanes > 1 {
        (Choice { lanes: tiling.lanes, ..along_last(copy, context) }, COPIED_BLOCK)
    } else {
        let mut choice = Choice { innermost: Some(last - 1), ..Choice::scalar(copy) };
        choice.copies[last] = tiling.copies;
        (choice, BROADCAST_BLOCK)
    };
    choice.blocks[outer..].fill(Some(iterations.into()));
    choice.blocks[last] = Some(i64::from(tiling.cells() * panels).into());
    let schedule = choice.schedule("pack", copy, context);
    Schedule { stores: Stores::Cached, ..schedule }
}

fn along_last(copy: &Nest, context: Context) -> Choice {
    let vectorised = Survey::of(copy, context, false, false).along(copy.axes.len() - 1, None);
    vectorised.expect("straight code can be vectorised").0
}
