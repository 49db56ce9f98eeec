//! Schedules in which each work-item reads straight from memory into a small tile of registers.

use itertools::Itertools;

use super::patterns::Survey;
use super::sharing::Sharing;
use super::{bits_for, name};
use crate::ir::Value;
use crate::schedule::decisions::{Binding, Groups, Privatisation, Schedule, Tail, Tiling};
use crate::schedule::rules::counters::{counters, kept_extents};
use crate::schedule::rules::storage::share_tiles;
use crate::schedule::settings::Key;
use crate::schedule::survey::affine::tidy;
use crate::types::{Formula, Operator};

/// The most instructions in an iteration so short that a work-item should have several in flight.
const SHORT: usize = 32;
/// The most iterations in a work-item, where they share no more than some loads.
const MOST_CELLS: u32 = 32;
/// The iterations along an axis that share their loads, or have them in flight together.
const RUN: u32 = 4;
/// Runs along a third axis would add more registers than they save loads.
const MOST_REUSING: u32 = 2;
/// The groups for each unit, when each has counts of its own to hand over.
const COUNTING_GROUPS: u32 = 8;
/// The counters to keep of a tensor whose length is not known, for each copy that would fit.
const UNKNOWN_COUNTERS: u32 = 4;

/// No work-item shares a loop. With `runs`, each goes through those loops in aligned runs.
pub fn schedule(survey: &Survey, runs: Option<&Sharing>, is_wide: bool) -> Schedule {
    let mut schedule = start(survey, "fast", is_wide, false);
    let walks_rows = runs.is_some_and(|it| it.is_fastest);
    schedule.axes = register_tile(survey, is_wide, !walks_rows, MOST_CELLS);
    if let Some(runs) = runs.filter(|_| is_wide) {
        runs.tile_alone(&mut schedule);
    }
    let spare =
        share_out(survey, schedule.axes.iter_mut().rev(), i64::from(survey.group.ilog2()).into());
    give(&mut schedule.axes, spare);
    if survey.axes.is_empty() {
        schedule.binding = Binding::Groups(Groups { size: 1, ..groups(survey, is_wide, false) });
    } else {
        privatise(survey, &mut schedule);
    }
    note_tiles(survey, &mut schedule);
    schedule
}

/// A schedule for groups, with nothing tiled yet.
pub fn start(survey: &Survey, stem: &str, is_wide: bool, is_inner_fastest: bool) -> Schedule {
    let binding = Binding::Groups(groups(survey, is_wide, is_inner_fastest));
    let mut schedule = Schedule::new(&name(stem, is_wide), survey.nest, binding);
    schedule.assumptions.unit_strides = true;
    schedule.settings.note(Key::Group, None, Some(survey.group.into()));
    schedule
}

fn groups(survey: &Survey, is_wide: bool, is_inner_fastest: bool) -> Groups {
    // Clamped indices would hide which loads neighbouring iterations have in common.
    let tail = if survey.nest.body.has_loop() { Tail::Clamp } else { Tail::Branch };
    Groups { size: survey.group, tail, is_inner_fastest, is_wide }
}

/// The iterations along each axis that a work-item runs together, up to `most` in all.
///
/// With `is_coalesced`, neighbouring work-items take neighbouring values of the last axis.
pub fn register_tile(survey: &Survey, is_wide: bool, is_coalesced: bool, most: u32) -> Vec<Tiling> {
    let (nest, body) = (survey.nest, &survey.nest.body);
    let mut room = survey.most_cells().min(most);
    let mut tilings = survey.axes.iter().map(|&axis| Tiling::of_axis(axis)).collect_vec();
    let reuses = |axis: Value| survey.overlaps(axis) || survey.shares_loads(axis);
    let is_stream = body.walk().count() <= SHORT
        && !body.has_loop()
        && !survey.axes.iter().any(|&it| reuses(it));
    let mut reusing = 0;
    for (depth, tiling) in tilings.iter_mut().rev().enumerate() {
        let (axis, is_fastest) = (tiling.of, depth == 0 && is_coalesced);
        let count = nest.range(axis).and_then(|range| range.constant_count()).unwrap_or(u32::MAX);
        if is_fastest && is_wide {
            let widest = survey.run_elements(body, axis).into_iter().max();
            let lanes = u32::from(widest.map_or(1, |bytes| survey.lanes_for(bytes))).min(room);
            if survey.may_divide(axis, lanes) {
                (tiling.lanes, tiling.granule) = (lanes as u8, lanes);
            }
        }
        let wanted = match (reuses(axis) && reusing < MOST_REUSING, is_fastest) {
            (true, false) if body.has_loop() && depth > 0 => 2 * RUN,
            (true, _) => RUN,
            (false, true) if is_stream && count > 16 => RUN.max(2 * tiling.cells()).min(16),
            (false, _) => 1,
        };
        let wanted = survey.hint(Key::Tile, axis).unwrap_or(wanted.min(room).min(count.max(1)));
        reusing += u32::from(reuses(axis));
        match is_fastest {
            true => tiling.copies = (wanted / tiling.cells()).max(1),
            false => tiling.lanes = wanted as u8,
        }
        if let Some(copies) = Key::Unroll.get(&nest.hints, None).filter(|_| is_fastest) {
            tiling.copies = copies;
        }
        room = (room / tiling.cells()).max(1);
    }
    tilings
}

/// Gives each axis in turn as many of a group's `bits` as it can use. Returns the rest.
pub fn share_out<'t>(
    survey: &Survey,
    axes: impl Iterator<Item = &'t mut Tiling>,
    bits: Formula,
) -> Formula {
    let (mut wanted, mut given) = (Formula::from(0), Formula::from(0));
    for tiling in axes {
        let count = survey.nest.range(tiling.of).expect("an axis has a range").count();
        let hinted =
            survey.hint(Key::Items, tiling.of).map(|items| i64::from(items.ilog2()).into());
        wanted =
            wanted.apply(Operator::Add, hinted.unwrap_or_else(|| bits_for(count, tiling.cells())));
        let so_far = wanted.clone().apply(Operator::Min, bits.clone());
        tiling.group_bits = tidy(so_far.clone().apply(Operator::Sub, given));
        given = so_far;
    }
    tidy(bits.apply(Operator::Sub, given))
}

/// Leaves a group's spare work-items idle along the outermost axis.
pub fn give(axes: &mut [Tiling], spare: Formula) {
    if let Some(outermost) = axes.first_mut() {
        outermost.group_bits = tidy(outermost.group_bits.clone().apply(Operator::Add, spare));
    }
}

pub fn note_tiles(survey: &Survey, Schedule { axes, settings, .. }: &mut Schedule) {
    for tiling in axes {
        let name = Some(survey.nest.name(tiling.of));
        settings.note(Key::Tile, name, Some(tiling.cells().min(16).into()));
        settings.note(Key::Items, name, survey.hint(Key::Items, tiling.of).map(Into::into));
    }
}

/// Has each group count in local memory, for enough iterations to pay for handing the counts over.
fn privatise(survey: &Survey, schedule: &mut Schedule) {
    let (function, hardware, tensors) =
        (&survey.nest.function, &survey.hardware, counters(survey.nest));
    let bytes = hardware.local_bytes / tensors.len().max(1) as u32;
    schedule.privatised.extend(tensors.into_iter().filter_map(|tensor| {
        let capacity = bytes / function[tensor].element.padded_size() as u32;
        let extents = kept_extents(function, tensor, capacity / UNKNOWN_COUNTERS)
            .or_else(|| kept_extents(function, tensor, capacity))?;
        let room = capacity / extents.iter().product::<u32>();
        Some(Privatisation { tensor, extents, copies: 1 << room.min(hardware.sub_group).ilog2() })
    }));
    if !schedule.privatised.is_empty() {
        share_tiles(survey.nest, schedule, hardware.groups(COUNTING_GROUPS).into());
    }
}
