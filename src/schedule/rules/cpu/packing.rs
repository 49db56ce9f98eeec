//! Schedules that first copy their inputs into the forms that their inner loops read fastest.

use itertools::Itertools;

use super::choice::Choice;
use super::vectors::Survey;
use crate::ir::{BinaryOp, Edge, Function, Op, Value};
use crate::schedule::decisions::{Binding, Schedule, Staging, Stores, Tiling};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::settings::Key;
use crate::schedule::survey::reuse::{Movable, Movables};
use crate::schedule::{Context, product};
use crate::types::{Formula, Operator};

/// Packing pays once each packed value is read this many times.
const LEAST_REUSE: i64 = 12;
/// As many, for a value that one load gives to a whole vector, and that is copied on its own.
const LEAST_BROADCAST_REUSE: i64 = 256;
/// A work-item fills this many panels, for at most this many iterations of each inner loop, so
/// that what it reads stays in cache whatever the layout.
const COPIED_BLOCK: (u32, i64) = (4, 64);
/// The same two limits for panels of broadcast values.
const BROADCAST_BLOCK: (u32, i64) = (16, 128);
const DEPTH: u32 = 4;

/// The schedules that pack, the one that packs most first.
pub fn packed(nest: &Nest, choice: &Choice, context: Context) -> Vec<Schedule> {
    let Some(vector) = choice.vector.filter(|_| !choice.packed.is_empty()) else {
        return Vec::new();
    };
    let mut choice = choice.clone();
    if choice.partner.is_some() {
        let block = panels_in_cache(nest, &choice, vector, context);
        choice.blocks[vector].get_or_insert(block);
    }
    let partner =
        choice.partner.filter(|&it| choice.copies[it] > 1 && !choice.broadcast.is_empty());
    let both = partner.map(|partner| schedule(nest, &choice, vector, Some(partner), context));
    both.into_iter().chain([schedule(nest, &choice, vector, None, context)]).collect()
}

/// The panels that one work-item goes through again and again should stay in a core's own cache.
fn panels_in_cache(nest: &Nest, choice: &Choice, vector: usize, context: Context) -> Formula {
    let bytes = choice.packed.iter().map(|movable| {
        let inner = movable.loops.iter().filter(|axis| movable.indices.contains(&axis.index));
        let element = Formula::from(nest.function.ty(movable.value).padded_size() as i64);
        product(inner.map(Axis::count).chain([element]))
    });
    let bytes = bytes.fold(Formula::from(0), |sum, bytes| sum.apply(Operator::Add, bytes));
    let width = i64::from(choice.cells(vector));
    let room = Formula::from(i64::from(context.hardware().cache_bytes) / width);
    let panels = room.apply(Operator::Div, bytes.apply(Operator::Max, 1));
    panels.apply(Operator::Max, 1).apply(Operator::Mul, width)
}

fn schedule(
    nest: &Nest,
    choice: &Choice,
    vector: usize,
    partner: Option<usize>,
    context: Context,
) -> Schedule {
    let name = if partner.is_some() { "packed_both" } else { "packed" };
    let mut schedule = choice.schedule(name, nest, context);
    // Copies make up for any strides, so only what is read in place needs them to be 1.
    schedule.assumptions.unit_strides = false;
    let along_vector = choice.packed.iter().map(|value| (value, vector, LEAST_REUSE));
    let along_partner = partner.into_iter().flat_map(|partner| {
        choice.broadcast.iter().map(move |value| (value, partner, LEAST_BROADCAST_REUSE))
    });
    let mut copied = Vec::new();
    for (value, axis, times) in along_vector.chain(along_partner) {
        schedule.preferences.push(value.reuse(nest).apply(Operator::Ge, times));
        if axis == vector && panel_width(&nest.function, value) == Some(choice.cells(vector)) {
            schedule.assumptions.unit_strides = true;
            continue;
        }
        copied.extend(value.recipe.walk().filter_map(|step| step.result));
        schedule.staged.push(Staging::Panels { value: value.clone(), axis: nest.axes[axis].index });
    }
    let padded = padded(nest, &copied);
    // Unrolling saves the addressing of loads that are known to be contiguous, and of no others.
    let is_contiguous = !padded.is_empty() || schedule.assumptions.unit_strides;
    let is_wide = choice.copies[vector] > 1 && partner.is_some();
    let depth = if is_wide || (partner.is_none() && is_contiguous) { DEPTH } else { 1 };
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
