//! Schedules that give a group a tile of two loops, and stage what it reads in local memory.

use itertools::Itertools;
use num_integer::gcd;

use super::contraction::Contraction;
use super::direct::start;
use super::patterns::{Survey, accesses, scatter};
use crate::analysis::variation::{Pattern, Variation};
use crate::ir::{Op, Value};
use crate::schedule::decisions::{Binding, Groups, Schedule, Split, Staging, Tail, Tiling};
use crate::schedule::settings::{Key, Settings};
use crate::schedule::survey::effects::{has_outward_effect, sets_outer_variable};
use crate::schedule::survey::ranges::splittable;
use crate::schedule::survey::reuse::{Movable, Movables};
use crate::transform::accumulate::accumulators;
use crate::types::{Formula, Operator};

/// The work-items along a tile's columns and its rows, and the iterations that each takes.
#[derive(Clone, Copy, PartialEq)]
struct Shape {
    items: [u32; 2],
    cells: [u32; 2],
    /// The iterations of the inner loop that are staged at a time.
    depth: u32,
}

const LARGEST: Shape = Shape { items: [16, 8], cells: [8, 16], depth: 8 };
const LARGE: Shape = Shape { items: [16, 16], cells: [8, 8], depth: 8 };
const TALL: Shape = Shape { items: [8, 16], cells: [8, 8], depth: 8 };
const SMALL: Shape = Shape { items: [16, 8], cells: [4, 8], depth: 8 };
const TRANSPOSED: Shape = Shape { items: [32, 8], cells: [1, 4], depth: 1 };

/// The shortest share of a split: long enough to pay for storing a tile and reading it again.
const LEAST_SHARE: i64 = 512;

/// From the largest tile, each for the extents that fill it and the device.
pub fn for_contraction(survey: &Survey, contraction: &Contraction) -> Vec<Schedule> {
    let (nest, hardware) = (survey.nest, &survey.hardware);
    let tiler = Tiler { survey, contraction };
    let sides = contraction.sides.each_ref().map(|side| side[side.len() - 1]);
    let large = if survey.most_cells() >= LARGEST.cells.iter().product() { LARGEST } else { LARGE };
    let hinted_split = Key::Split.get(&nest.hints, None);
    if let Some(shape) = large.as_hinted(survey, sides) {
        let both = [("tiled", true), ("tiled_unaligned", false)].into_iter().filter_map(
            |(name, is_wide)| {
                let schedule = filling(survey, tiler.schedule(name, shape, is_wide)?, 8);
                if hinted_split > Some(1) {
                    tiler.split(schedule.clone()).or(Some(schedule))
                } else {
                    Some(schedule)
                }
            },
        );
        return both.collect();
    }
    let fitted = |name, shape: Shape, is_wide| {
        tiler.schedule(name, shape.within(survey.most_cells()), is_wide)
    };
    let ample = |name, shape| {
        let mut schedule = well_filled(survey, fitted(name, shape, true)?);
        schedule.preferences.push(schedule.grid(nest).apply(Operator::Ge, hardware.groups(2)));
        Some(schedule)
    };
    let split =
        fitted("tiled_split", TALL, true).and_then(|it| tiler.split(filling(survey, it, 4)));
    let small = |name, is_wide| {
        let mut schedule = filling(survey, fitted(name, SMALL, is_wide)?, 4);
        // A few long tiles lose to a split without them.
        if let Some(depth) = tiler.split_depth(&schedule) {
            let is_ample = schedule.grid(nest).apply(Operator::Ge, hardware.groups(1) / 2);
            schedule
                .preferences
                .push(is_ample.apply(Operator::Or, depth.apply(Operator::Lt, 4 * LEAST_SHARE)));
        }
        Some(schedule)
    };
    let all = [
        ample("tiled", large),
        ample("tiled_tall", TALL),
        split,
        small("tiled_small", true),
        small("tiled_unaligned", false),
    ];
    all.into_iter().flatten().collect()
}

/// For loads outside any loop that are contiguous down a tile but scattered across it.
pub fn for_transposition(survey: &Survey) -> Option<Schedule> {
    let (nest, function) = (survey.nest, &survey.nest.function);
    let (&x, others) = survey.axes.split_last()?;
    let (movables, across) = (Movables::of(nest), Variation::along(function, &nest.body, x));
    let (y, loads) = others.iter().rev().find_map(|&y| {
        let down = Variation::along(function, &nest.body, y);
        let loads = nest.body.instructions.iter().filter(|load| {
            matches!(&load.op, Op::Load(it) if across.pattern(it) == Pattern::Scattered && down.pattern(it) == Pattern::Run(1))
        });
        let loads = loads.filter_map(|load| Some(movables.get(load.result?)?.value)).collect_vec();
        (!loads.is_empty() && !nest.body.has_loop()).then_some((y, loads))
    })?;
    let shape =
        TRANSPOSED.as_hinted(survey, [x, y]).unwrap_or(TRANSPOSED.within(survey.most_cells()));
    let mut schedule = tiled(survey, "tiled", shape, &[vec![x], vec![y]], false, 1);
    let stage = |value| Staging::Local { value, along: y, across: x, lanes: 1 };
    schedule.staged.extend(loads.into_iter().map(stage));
    fits_locally(survey, &schedule, 0).then(|| filling(survey, schedule, 4))
}

struct Tiler<'s> {
    survey: &'s Survey<'s>,
    contraction: &'s Contraction,
}

impl Tiler<'_> {
    fn schedule(&self, name: &str, shape: Shape, is_wide: bool) -> Option<Schedule> {
        let (survey, Contraction { sides, depths }) = (self.survey, self.contraction);
        let (nest, function) = (survey.nest, &survey.nest.function);
        let mut schedule = tiled(survey, name, shape, sides, is_wide, 4);
        let ends = sides.each_ref().map(|side| side[side.len() - 1]);
        for depth in depths {
            let k = depth.loops[depth.loops.len() - 1];
            // Fused indices are then worked out once for each stretch.
            let is_fused = depth.loops.len() > 1;
            let granule = if is_fused && is_wide && survey.may_divide(k, shape.depth) {
                shape.depth
            } else {
                1
            };
            schedule.fused.extend(is_fused.then(|| depth.loops.clone()));
            schedule.inner.push(Tiling { copies: shape.depth, granule, ..Tiling::of_inner(k) });
            schedule
                .preferences
                .extend(schedule.count(nest, k).map(|it| it.apply(Operator::Ge, 8)));
            for (side, operand) in
                (0..2).flat_map(|side| depth.operands[side].iter().map(move |it| (side, it)))
            {
                let (value, own) = (operand.value, ends[side]);
                let is_along_side = scatter(function, &operand.recipe, own)
                    <= scatter(function, &operand.recipe, k);
                let ([along, across], room) = match is_along_side {
                    true => ([own, k], shape.items[side] * shape.cells[side]),
                    false => ([k, own], if is_fused { granule } else { shape.depth }),
                };
                let lanes = if is_wide { gcd(self.copy_lanes(operand, along), room) } else { 1 };
                let lanes = if !is_along_side || survey.may_divide(own, lanes) { lanes } else { 1 };
                let mut tilings = schedule.axes.iter_mut().chain(&mut schedule.inner);
                if let Some(tiling) = tilings.find(|it| it.of == own && is_along_side) {
                    tiling.granule = tiling.granule.max(lanes);
                }
                schedule.staged.push(Staging::Local { value, along, across, lanes: lanes as u8 });
            }
        }
        schedule.settings.note(Key::Depth, None, Some(shape.depth.into()));
        if self.split_depth(&schedule).is_some() {
            schedule.settings.note(
                Key::Split,
                None,
                Key::Split.get(&nest.hints, None).map(Into::into),
            );
        }
        let joined = nest.inner(ends[0]).map_or(0, |columns| {
            let variables = accumulators(&columns.body).into_iter();
            let bytes: usize = variables.map(|it| function[it].element.padded_size()).sum();
            bytes as u32 * shape.cells[1] * shape.items[0] * shape.items[1]
        });
        (self.has_one_writer(ends[0]) && fits_locally(survey, &schedule, joined))
            .then_some(schedule)
    }

    /// Where columns share an iteration, only their first writes for it, and keeps what it learns.
    fn has_one_writer(&self, columns: Value) -> bool {
        let nest = self.survey.nest;
        let mut others = nest.body.instructions.iter().filter(|it| it.defines() != Some(columns));
        nest.axis(columns).is_some()
            || others.all(|it| {
                !has_outward_effect(&nest.function, it)
                    || it.result.is_none()
                        && !sets_outer_variable(&nest.function, &vec![it.clone()].into())
            })
    }

    /// The elements of an operand that one wide load gives, if all its loads go in order.
    fn copy_lanes(&self, operand: &Movable, along: Value) -> u32 {
        let elements = self.survey.run_elements(&operand.recipe, along);
        let is_in_order =
            elements.len() == accesses(&self.survey.nest.function, &operand.recipe).count();
        elements
            .into_iter()
            .max()
            .filter(|_| is_in_order)
            .map_or(1, |it| self.survey.lanes_for(it).into())
    }

    /// The iterations of the staged loop, if it could be split.
    fn split_depth(&self, schedule: &Schedule) -> Option<Formula> {
        let (nest, [depth]) = (self.survey.nest, &self.contraction.depths[..]) else { return None };
        splittable(nest, self.survey.float).filter(|it| it.index == depth.loops[0])?;
        schedule.count(nest, *depth.loops.last()?)
    }

    fn split(&self, mut schedule: Schedule) -> Option<Schedule> {
        let Survey { nest, hardware, .. } = self.survey;
        let most = self.split_depth(&schedule)?.apply(Operator::Div, LEAST_SHARE);
        let shares = match Key::Split.get(&nest.hints, None) {
            Some(hinted) => i64::from(hinted).into(),
            None => {
                let tiles = schedule.grid(nest);
                schedule.preferences.push(tiles.clone().apply(Operator::Lt, hardware.groups(2)));
                schedule.preferences.push(most.clone().apply(Operator::Ge, 4));
                let aim = Formula::from(hardware.groups(4))
                    .apply(Operator::CeilDiv, tiles.apply(Operator::Max, 1));
                aim.apply(Operator::Min, most).apply(Operator::Max, 1)
            }
        };
        let staged = schedule.inner.last()?;
        schedule.split =
            Some(Split { of: staged.of, shares, granule: staged.copies, group_bits: 0.into() });
        Some(schedule)
    }
}

/// The tilings of a shape, with each work-item's cells in runs of up to `lanes`.
fn tiled(
    survey: &Survey,
    name: &str,
    shape: Shape,
    sides: &[Vec<Value>; 2],
    is_wide: bool,
    lanes: u32,
) -> Schedule {
    let nest = survey.nest;
    let [mut columns, rows] = [0, 1].map(|side| {
        let (of, lanes) = (sides[side][sides[side].len() - 1], gcd(shape.cells[side], lanes));
        let base = if nest.axis(of).is_some() { Tiling::of_axis(of) } else { Tiling::of_inner(of) };
        let group_bits = i64::from(shape.items[side].ilog2()).into();
        Tiling { group_bits, copies: shape.cells[side] / lanes, lanes: lanes as u8, ..base }
    });
    let (size, is_inner_fastest) =
        (shape.items[0] * shape.items[1], nest.axis(columns.of).is_none());
    let mut schedule = Schedule {
        name: name.into(),
        settings: Settings::default(),
        ..start(survey, name, is_wide, false)
    };
    schedule.binding =
        Binding::Groups(Groups { size, tail: Tail::Clamp, is_inner_fastest, is_wide });
    schedule.settings.note(Key::Pack, None, Some(1));
    schedule.settings.note(Key::Group, None, Some(size.into()));
    schedule.settings.note(Key::Items, Some(nest.name(columns.of)), Some(shape.items[0].into()));
    for tiling in [&columns, &rows] {
        schedule.settings.note(Key::Tile, Some(nest.name(tiling.of)), Some(tiling.cells().into()));
    }
    if is_wide && !is_inner_fastest && survey.may_divide(columns.of, columns.lanes.into()) {
        columns.granule = columns.lanes.into();
    }
    schedule.fused.extend(sides.iter().filter(|side| side.len() > 1).cloned());
    schedule.axes.retain(|tiling| !sides.iter().flatten().contains(&tiling.of));
    schedule.axes.push(rows);
    if is_inner_fastest { &mut schedule.inner } else { &mut schedule.axes }.push(columns);
    schedule
}

/// The tilings of a tile's two sides, each with its iterations.
fn sides(survey: &Survey, schedule: &Schedule) -> Vec<(Formula, i64)> {
    let tilings = schedule.axes.iter().chain(&schedule.inner).filter(|it| it.is_shared());
    tilings
        .filter_map(|it| schedule.count(survey.nest, it.of).zip(it.size().as_constant()))
        .collect()
}

/// Prefers a schedule only where each side is at least one `part`th of a tile.
fn filling(survey: &Survey, mut schedule: Schedule, part: i64) -> Schedule {
    let least = sides(survey, &schedule)
        .into_iter()
        .map(|(count, size)| count.apply(Operator::Ge, size / part));
    schedule.preferences.extend(least);
    schedule
}

/// Prefers a schedule only where each side fills three quarters of the tiles along it.
fn well_filled(survey: &Survey, mut schedule: Schedule) -> Schedule {
    let filled = sides(survey, &schedule).into_iter().map(|(count, size)| {
        let room = count.clone().apply(Operator::CeilDiv, size).apply(Operator::Mul, size * 3 / 4);
        count.apply(Operator::Ge, room)
    });
    schedule.preferences.extend(filled);
    schedule
}

/// Whether the staged tiles leave `other` bytes of local memory.
fn fits_locally(survey: &Survey, schedule: &Schedule, other: u32) -> bool {
    let bytes = schedule.staged.iter().map(|staging| {
        let &Staging::Local { value, along, across, .. } = staging else { return 0 };
        let tilings =
            [along, across].map(|it| schedule.tiling(it).expect("staged loops are tiled"));
        let [a, b] =
            tilings.map(|it| it.size().as_constant().expect("a tile has a fixed size") as u32);
        let buffers = if tilings.iter().all(|it| it.serial.is_some()) { 1 } else { 2 };
        // Either side may get spare columns.
        buffers * a.min(b) * (a.max(b) + 4) * survey.nest.function.ty(value).padded_size() as u32
    });
    bytes.sum::<u32>() + other <= survey.hardware.local_bytes
}

impl Shape {
    /// With no more than `most` cells in a work-item.
    fn within(mut self, most: u32) -> Self {
        while self.cells[0] * self.cells[1] > most {
            self.cells[usize::from(self.cells[1] >= self.cells[0])] /= 2;
        }
        self
    }

    /// `None` if the hints say nothing of it.
    fn as_hinted(self, survey: &Survey, sides: [Value; 2]) -> Option<Self> {
        let alone = |key: Key| key.get(&survey.nest.hints, None);
        let [cells, items] =
            [Key::Tile, Key::Items].map(|key| sides.map(|side| survey.hint(key, side)));
        let [group, depth, split] = [Key::Group, Key::Depth, Key::Split].map(alone);
        cells.iter().chain(&items).chain([&group, &depth, &split]).flatten().next()?;
        let group = group.unwrap_or(self.items[0] * self.items[1]);
        let across = items[0].or(items[1].map(|down| group / down.min(group)));
        let across = across.unwrap_or(self.items[0]).min(group);
        let fitted = self.within(survey.most_cells());
        let cells = [0, 1].map(|side| cells[side].unwrap_or(fitted.cells[side]));
        Some(Self { items: [across, group / across], cells, depth: depth.unwrap_or(self.depth) })
    }
}
