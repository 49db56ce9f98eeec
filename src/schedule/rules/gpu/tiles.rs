//! Schedules that give a group a tile of two loops, and stage what it reads in local memory.

use itertools::Itertools;
use num_integer::gcd;

use super::contraction::Contraction;
use super::direct::start;
use super::patterns::{Survey, accesses, scatter};
use super::products::{as_dot_products, on_matrix_units};
use super::shape::Shape;
use crate::analysis::variation::{Pattern, Variation};
use crate::ir::{Block, Op, Value};
use crate::schedule::decisions::{
    Binding, Factor, Groups, Multiplication, Schedule, Split, Staging, Tail, Tiling,
};
use crate::schedule::nest::Nest;
use crate::schedule::settings::{Key, Settings};
use crate::schedule::survey::affine::Definitions;
use crate::schedule::survey::effects::{has_outward_effect, sets_outer_variable};
use crate::schedule::survey::ranges::splittable;
use crate::schedule::survey::reuse::{Movable, Movables};
use crate::transform::accumulate::accumulators;
use crate::types::{Formula, Operator};

/// The shortest share of a split: long enough to pay for storing a tile and reading it again.
const LEAST_SHARE: i64 = 512;

/// Those for the matrix units that were asked for, and then those for any device.
pub fn for_contraction(
    survey: &Survey,
    contraction: &Contraction,
) -> Result<Vec<Schedule>, &'static str> {
    if !has_one_writer(survey.nest, contraction.ends()[0]) {
        return Err("work-items that share an iteration would all need what only one may do");
    }
    let schedules = |multiplication| Tiler { survey, contraction, multiplication }.schedules();
    let mut plain = schedules(as_dot_products(survey, contraction));
    let all = match on_matrix_units(survey, contraction) {
        Ok(all) => all.into_iter().map(Some).flat_map(schedules).chain(plain).collect(),
        Err(obstacle) => {
            let obstacle = format!("no matrix unit is used: {obstacle}");
            plain.iter_mut().for_each(|it| it.obstacles.push(obstacle.clone()));
            plain
        }
    };
    if all.is_empty() { Err("they would not fit the local memory") } else { Ok(all) }
}

/// Where columns share an iteration, only their first writes for it, and keeps what it learns.
fn has_one_writer(nest: &Nest, columns: Value) -> bool {
    let mut others = nest.body.instructions.iter().filter(|it| it.defines() != Some(columns));
    nest.axis(columns).is_some()
        || others.all(|it| {
            !has_outward_effect(&nest.function, it)
                || it.result.is_none()
                    && !sets_outer_variable(&nest.function, &vec![it.clone()].into())
        })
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
    let shape = Shape::TRANSPOSED
        .as_hinted(survey, [x, y])
        .unwrap_or(Shape::TRANSPOSED.within(survey.most_cells()));
    let mut schedule = tiled(survey, "tiled", shape, &[vec![x], vec![y]], false, [1, 1]);
    let stage = |value| Staging::Local { value, along: y, across: x, lanes: 1, lines: 1 };
    schedule.staged.extend(loads.into_iter().map(stage));
    fits_locally(survey, &schedule, 0).then(|| filling(survey, schedule, 4))
}

struct Tiler<'s> {
    survey: &'s Survey<'s>,
    contraction: &'s Contraction,
    multiplication: Option<Multiplication>,
}

impl Tiler<'_> {
    /// From the largest tile, each for the extents that fill it and the device.
    fn schedules(&self) -> Vec<Schedule> {
        let Self { survey, contraction, .. } = *self;
        let (nest, hardware, most) = (survey.nest, &survey.hardware, survey.most_cells());
        let fits_largest = most >= Shape::LARGEST.cells.iter().product();
        let large = if fits_largest { Shape::LARGEST } else { Shape::LARGE };
        let fit = |shape: Shape| match &self.multiplication {
            Some(it) if it.unit.family.is_some() => shape.for_unit(survey, it.unit),
            _ => shape.within(most),
        };
        if let Some(shape) = fit(large).as_hinted(survey, contraction.ends()) {
            let is_split = Key::Split.get(&nest.hints, None) > Some(1);
            let both =
                [("", true), ("_unaligned", false)].into_iter().filter_map(|(suffix, is_wide)| {
                    let schedule = filling(survey, self.schedule(suffix, shape, is_wide)?, 8);
                    is_split.then(|| self.split(schedule.clone())).flatten().or(Some(schedule))
                });
            return both.collect();
        }
        let fitted = |suffix, shape, is_wide| self.schedule(suffix, fit(shape), is_wide);
        let ample = |suffix, shape| {
            let mut schedule = well_filled(survey, fitted(suffix, shape, true)?);
            schedule.preferences.push(schedule.grid(nest).apply(Operator::Ge, hardware.groups(2)));
            Some(schedule)
        };
        let split =
            fitted("_split", Shape::TALL, true).and_then(|it| self.split(filling(survey, it, 4)));
        let small = |suffix, is_wide| {
            let mut schedule = filling(survey, fitted(suffix, Shape::SMALL, is_wide)?, 4);
            // A few long tiles lose to a split without them.
            if let Some(depth) = self.split_depth(&schedule) {
                let is_ample = schedule.grid(nest).apply(Operator::Ge, hardware.groups(1) / 2);
                schedule
                    .preferences
                    .push(is_ample.apply(Operator::Or, depth.apply(Operator::Lt, 4 * LEAST_SHARE)));
            }
            Some(schedule)
        };
        let all = [
            ample("", large),
            ample("_tall", Shape::TALL),
            split,
            small("_small", true),
            small("_unaligned", false),
        ];
        all.into_iter().flatten().collect()
    }

    fn schedule(&self, suffix: &str, shape: Shape, is_wide: bool) -> Option<Schedule> {
        let (survey, Contraction { sides, depths }) = (self.survey, self.contraction);
        let (nest, function, ends) = (survey.nest, &survey.nest.function, self.contraction.ends());
        let unit = self.multiplication.as_ref().map(|it| it.unit);
        if unit.is_some_and(|unit| !shape.suits(unit)) {
            return None;
        }
        // Neighbouring work-items then read neighbouring lines, which lie in different banks.
        let lanes = [4, unit.filter(|it| it.reads_along_depth()).map_or(4, |it| it.interleaved(1))];
        let name = format!("{}{suffix}", unit.map_or("tiled", |unit| unit.stem));
        let mut schedule = tiled(survey, &name, shape, sides, is_wide, lanes);
        schedule.multiplication = self.multiplication.clone();
        for depth in depths {
            let k = depth.end();
            let narrowest = self.multiplication.iter().flat_map(|it| it.factors(k, 0)).next();
            let copies = shape.depth * narrowest.map_or(1, |it| 4 / it.format.bytes());
            // Fused indices are then worked out once for each stretch.
            let is_fused = depth.loops.len() > 1;
            let granule =
                if is_fused && is_wide && survey.may_divide(k, copies) { copies } else { 1 };
            schedule.fused.extend(is_fused.then(|| depth.loops.clone()));
            schedule.inner.push(Tiling { copies, granule, ..Tiling::of_inner(k) });
            schedule
                .preferences
                .extend(schedule.count(nest, k).map(|it| it.apply(Operator::Ge, 8)));
            for (side, own) in ends.into_iter().enumerate() {
                match &self.multiplication {
                    Some(multiplication) => multiplication.factors(k, side).for_each(|factor| {
                        self.stage_packed(&mut schedule, shape, [own, k], factor, is_wide)
                    }),
                    None => depth.operands[side]
                        .iter()
                        .for_each(|operand| self.stage(&mut schedule, [own, k], operand, is_wide)),
                }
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
            bytes as u32 * shape.cells[1] * shape.group()
        });
        fits_locally(survey, &schedule, joined).then_some(schedule)
    }

    /// Copies an operand in runs along whichever of its side and its depth is more nearly in order.
    fn stage(
        &self,
        schedule: &mut Schedule,
        [own, k]: [Value; 2],
        operand: &Movable,
        is_wide: bool,
    ) {
        let is_along_side = self.is_along_side(&operand.recipe, [own, k]);
        let [along, across] = if is_along_side { [own, k] } else { [k, own] };
        let is_fused = !is_along_side && schedule.members(k).len() > 1;
        let tiling = schedule.tiling(along).expect("both loops are tiled");
        let room = if is_fused { tiling.granule } else { tiling.fixed_size() };
        let mut lanes = if is_wide { gcd(self.copy_lanes(operand, along), room) } else { 1 };
        if is_along_side && !self.require_runs(schedule, own, lanes) {
            lanes = 1;
        }
        let (value, lanes) = (operand.value, lanes as u8);
        schedule.staged.push(Staging::Local { value, along, across, lanes, lines: 1 });
    }

    /// Copies a factor in blocks that fill whole words along its depth. Where memory goes along the
    /// side instead, a block has runs that way too, and is transposed in registers.
    fn stage_packed(
        &self,
        schedule: &mut Schedule,
        shape: Shape,
        [own, k]: [Value; 2],
        Factor { value, format }: Factor,
        is_wide: bool,
    ) {
        let (survey, word) = (self.survey, 4 / format.bytes());
        let [side, depth] =
            [own, k].map(|it| schedule.tiling(it).expect("it is tiled").fixed_size());
        let widest = u32::from(survey.lanes_for(format.bytes()));
        let recipe = Definitions::of([&survey.nest.body]).slice(value);
        let is_along_side = self.is_along_side(&recipe, [own, k]);
        let unit =
            self.multiplication.as_ref().map(|it| it.unit).filter(|it| it.reads_along_depth());
        let (keeps_rows, is_rows) = (unit.is_some(), own == self.contraction.ends()[1]);
        let is_deep = if is_along_side { keeps_rows } else { is_wide };
        let down = if is_deep { gcd(widest, depth) } else { word };
        let share = (side * depth / (shape.group() * down)).clamp(1, widest);
        let over = if is_along_side { gcd(1 << share.ilog2(), side) } else { 1 };
        let over = over.max(unit.map_or(1, |it| it.interleaved(is_rows.into())));
        if is_wide && is_along_side {
            self.require_runs(schedule, own, over);
        } else if is_wide && schedule.members(k).len() == 1 {
            self.require_runs(schedule, k, down);
        }
        let ([along, across], [lanes, lines]) = match is_along_side && !keeps_rows {
            true => ([own, k], [over as u8, down as u8]),
            false => ([k, own], [down as u8, over as u8]),
        };
        schedule.staged.push(Staging::Local { value, along, across, lanes, lines });
    }

    fn is_along_side(&self, recipe: &Block, loops: [Value; 2]) -> bool {
        let [along, down] = loops.map(|it| scatter(&self.survey.nest.function, recipe, it));
        along <= down
    }

    /// Has the launch show that a loop is made of whole runs, unless it cannot be.
    fn require_runs(&self, schedule: &mut Schedule, of: Value, lanes: u32) -> bool {
        let mut tilings = schedule.axes.iter_mut().chain(&mut schedule.inner);
        let tiling = tilings.find(|it| it.of == of).filter(|_| self.survey.may_divide(of, lanes));
        tiling.map(|it| it.granule = it.granule.max(lanes)).is_some()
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
    lanes: [u32; 2],
) -> Schedule {
    let nest = survey.nest;
    let [mut columns, rows] = [0, 1].map(|side| {
        let (of, lanes) = (sides[side][sides[side].len() - 1], gcd(shape.cells[side], lanes[side]));
        let base = if nest.axis(of).is_some() { Tiling::of_axis(of) } else { Tiling::of_inner(of) };
        let group_bits = i64::from(shape.items[side].ilog2()).into();
        Tiling { group_bits, copies: shape.cells[side] / lanes, lanes: lanes as u8, ..base }
    });
    let (size, is_inner_fastest) = (shape.group(), nest.axis(columns.of).is_none());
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
        let [a, b] = tilings.map(Tiling::fixed_size);
        let buffers = if tilings.iter().all(|it| it.serial.is_some()) { 1 } else { 2 };
        // Either side may get spare columns.
        let elements = match &schedule.multiplication {
            Some(multiplication) if multiplication.unit.reads_along_depth() => a * b * 9 / 8,
            Some(multiplication) if multiplication.sides.contains(&along) => (a + 4) * b,
            Some(_) => a * (b + 4),
            None => a.min(b) * (a.max(b) + 4),
        };
        buffers * elements * survey.nest.function.ty(value).padded_size() as u32
    });
    let unit = schedule.multiplication.as_ref().map(|it| it.unit);
    bytes.sum::<u32>() + other <= unit.map_or(survey.hardware.local_bytes, |it| it.local_bytes)
}
