//! Schedules in which several work-items, or several groups, share an iteration's inner loops.
//!
//! Each of those work-items computes everything else for itself, so all hold the same values. Only
//! the first of them writes to tensors outside a shared loop.

use foldhash::HashSet;
use itertools::Itertools;

use super::bits_for;
use super::direct::{give, note_tiles, register_tile, share_out, start};
use super::patterns::{Survey, scatter};
use crate::ir::{Block, For, ForKind, Function, Instruction, Value};
use crate::schedule::decisions::{Schedule, Split, Tiling};
use crate::schedule::product;
use crate::schedule::settings::Key;
use crate::schedule::survey::effects::{has_outward_effect, sets_outer_variable};
use crate::schedule::survey::ranges::{fusable, ranges, splittable};
use crate::schedule::survey::weight::trips_of;
use crate::transform::accumulate::{accumulators, may_regroup};
use crate::types::{Formula, Operator};

/// The iterations of a shared loop that one work-item has in flight, or holds between passes.
const CELLS: u32 = 16;
/// The most instructions that jamming may make of a shared loop's body.
const MOST_INSTRUCTIONS: usize = 2400;
/// An iteration with more instructions than this does the work of several.
const BLOCK: usize = 128;
/// The most axes' iterations in a work-item, each of which needs its own room for the join.
const MOST_ROWS: u32 = 16;
/// Eight neighbours use all of any piece of memory that is fetched for them.
const LEAST_BITS: i64 = 3;
/// The groups for each unit that make a split needless, and that a split aims at.
const ENOUGH_GROUPS: u32 = 4;
const SPLIT_GROUPS: u32 = 8;
/// Without local memory, one work-item joins all the shares.
const MOST_SERIAL_SHARES: i64 = 2048;

pub struct Sharing<'s> {
    survey: &'s Survey<'s>,
    loops: Vec<Shared<'s>>,
    /// Whether those loops go through memory more nearly in order than any axis does.
    pub is_fastest: bool,
}

/// The ranges of one reduction or `forall`.
struct Shared<'n> {
    ranges: Vec<&'n For>,
    /// The last of them, which become the one loop that is shared.
    fused: Vec<Value>,
    /// Their iterations, if those are known at launch.
    count: Option<Formula>,
    is_top_level: bool,
}

impl<'s> Sharing<'s> {
    /// `None` if the body has no such loop, or cannot be run by several work-items.
    pub fn of(survey: &'s Survey<'s>) -> Option<Self> {
        let (function, body) = (&survey.nest.function, &survey.nest.body);
        let loops = find(survey, body, &body.uses().collect(), true).filter(|it| !it.is_empty())?;
        let within = loops.iter().map(|shared| {
            let trips: f64 = shared.ranges.iter().map(|range| trips_of(function, range)).product();
            trips * scatter(function, &shared.last().body, shared.last().index)
        });
        let across = survey.axes.last().map_or(f64::INFINITY, |&it| scatter(function, body, it));
        Some(Self { is_fastest: within.sum::<f64>() < across, survey, loops })
    }

    /// Whether there is local memory in which to join the work-items' shares.
    pub fn is_in_groups(&self) -> bool {
        self.rows_with_room() > 0 && self.survey.hardware.local_bytes > 0
    }

    fn rows_with_room(&self) -> u32 {
        let function = &self.survey.nest.function;
        let variables = self.loops.iter().flat_map(|it| accumulators(&it.ranges[0].body));
        let bytes: usize = variables.map(|it| function[it].element.padded_size()).sum();
        self.survey.hardware.local_bytes / (bytes.max(1) as u32 * self.survey.group)
    }

    /// Has each work-item go through the loops by itself, in aligned runs.
    pub fn tile_alone(&self, schedule: &mut Schedule) {
        let rows = schedule.axes.iter().map(Tiling::cells).product();
        let runs = self.loops.iter().map(|it| Tiling { copies: 1, ..self.tiling(it, true, rows) });
        schedule.inner.extend(runs.filter(|tiling| tiling.lanes > 1));
    }

    /// As many work-items for each iteration as suit the length of its loops.
    pub fn grouped(&self, is_wide: bool) -> Schedule {
        let mut schedule = self.tiled("grouped", is_wide);
        let rows: u32 = schedule.axes.iter().map(Tiling::cells).product();
        // Each further row is one more to join, so it takes a longer loop to pay for that.
        let each = (2 * CELLS).max(8 * rows);
        let are_blocks = self.loops.iter().all(|it| it.last().body.instructions.len() > BLOCK);
        let bits = self.bits(&schedule, if are_blocks { each / 4 } else { each });
        self.finish(&mut schedule, bits);
        schedule
    }

    /// As [`Self::grouped`], for when `direct` would leave the device half empty.
    pub fn when_thin(&self, direct: &Schedule) -> Schedule {
        let (mut schedule, enough) = (self.grouped(false), self.survey.hardware.groups(2));
        schedule.preferences.push(direct.grid(self.survey.nest).apply(Operator::Lt, enough));
        schedule
            .preferences
            .extend(self.longest().map(|it| it.apply(Operator::Ge, 2 * i64::from(CELLS))));
        schedule
    }

    /// For rows that are read in several passes, and short enough to stay in registers meanwhile.
    pub fn held(&self) -> Vec<Schedule> {
        let is_plain =
            |it: &Shared| it.is_top_level && it.ranges.len() == 1 && !it.last().body.has_loop();
        let is_repeated = self.loops.len() > 1 && self.loops.iter().all(is_plain);
        let Some(longest) = self.longest().filter(|_| is_repeated) else { return Vec::new() };
        let schedules = [("short", true), ("held", false)].map(|(name, is_short)| {
            let mut schedule = Schedule { name: name.into(), ..self.tiled(name, true) };
            schedule.axes = register_tile(self.survey, false, false, 1);
            let tilings = self.loops.iter().map(|shared| self.tiling(shared, true, 1));
            schedule.inner = tilings.map(|it| Tiling { serial: Some(1.into()), ..it }).collect();
            if is_short {
                schedule.inner.iter_mut().for_each(|tiling| tiling.copies = 1);
                let most = self.survey.hardware.sub_group * schedule.inner[0].cells();
                schedule.preferences.push(longest.clone().apply(Operator::Le, i64::from(most)));
            }
            let cells = schedule.inner.iter().map(Tiling::cells).min().unwrap_or(1);
            let bits = self.bits(&schedule, cells);
            self.finish(&mut schedule, bits);
            schedule
        });
        schedules.into()
    }

    /// For a long reduction with too few results to fill the device.
    pub fn split(&self, is_wide: bool) -> Option<Schedule> {
        let Survey { nest, hardware, group, .. } = self.survey;
        let hinted = Key::Split.get(&nest.hints, None);
        let outermost = splittable(nest, self.survey.float).filter(|_| hinted != Some(1))?;
        let shared = self.loops.first().filter(|it| it.ranges[0].index == outermost.index)?;
        let mut schedule = self.tiled("split", is_wide);
        // The other loops are in the dispatch that joins.
        schedule.inner.truncate(1);
        schedule.fused.retain(|loops| *loops == shared.fused);
        let (bits, least) = match self.is_in_groups() {
            true if self.is_fastest => (i64::from(group.ilog2()).into(), group * CELLS),
            true => (self.bits(&schedule, 2 * CELLS), 16 * CELLS),
            false => (0.into(), 16 * CELLS),
        };
        let granule = schedule.inner[0].cells();
        let group_bits = self.place(&mut schedule, bits);
        let is_whole = shared.fused.len() == shared.ranges.len();
        let of = if is_whole { shared.last().index } else { outermost.index };
        let aim = Formula::from(hardware.groups(SPLIT_GROUPS));
        let mut shares = aim.apply(Operator::CeilDiv, schedule.grid(nest).apply(Operator::Max, 1));
        shares = shares.apply(Operator::Shl, group_bits.clone());
        if !self.is_in_groups() {
            shares = shares.apply(Operator::Min, MOST_SERIAL_SHARES);
        }
        match (hinted, schedule.count(nest, of)) {
            (Some(hinted), _) => shares = i64::from(hinted).into(),
            (_, Some(count)) => {
                let most = count.apply(Operator::Div, i64::from(if is_whole { least } else { 1 }));
                let is_thin =
                    schedule.grid(nest).apply(Operator::Lt, hardware.groups(ENOUGH_GROUPS));
                schedule.preferences = vec![is_thin, most.clone().apply(Operator::Ge, 2)];
                shares = shares.apply(Operator::Min, most).apply(Operator::Max, 1);
            }
            _ if nest.axes.is_empty() => {}
            _ => return None,
        }
        schedule.settings.note(Key::Split, None, hinted.map(Into::into));
        schedule.split =
            Some(Split { of, shares, granule: if is_whole { granule } else { 1 }, group_bits });
        Some(schedule)
    }

    /// Everything but the work-items.
    fn tiled(&self, stem: &str, is_wide: bool) -> Schedule {
        let is_inner_fastest = self.is_fastest && self.is_in_groups();
        let mut schedule = start(self.survey, stem, is_wide, is_inner_fastest);
        let is_box = |it: &Shared| it.ranges.len() == it.fused.len() && it.count.is_some();
        let room =
            if self.is_in_groups() { self.rows_with_room().min(MOST_ROWS) } else { MOST_ROWS };
        let can_jam = matches!(&self.loops[..], [only] if is_box(only));
        let most = if can_jam { 1 << room.ilog2() } else { 1 };
        schedule.axes = register_tile(self.survey, is_wide, !self.is_fastest, most);
        if !can_jam {
            schedule.axes.iter_mut().for_each(|tiling| *tiling = Tiling::of_axis(tiling.of));
        }
        let rows = schedule.axes.iter().map(Tiling::cells).product();
        schedule.inner = self.loops.iter().map(|it| self.tiling(it, is_wide, rows)).collect();
        schedule
            .fused
            .extend(self.loops.iter().map(|it| it.fused.clone()).filter(|it| it.len() > 1));
        schedule
    }

    /// The runs of a shared loop in one work-item, which has `rows` iterations of the axes.
    fn tiling(&self, shared: &Shared, is_wide: bool, rows: u32) -> Tiling {
        let (survey, For { index, body, .. }) = (self.survey, shared.last());
        let room = (MOST_INSTRUCTIONS / (rows as usize * body.walk().count().max(1))) as u32;
        let room = if body.has_loop() { 1 } else { 1 << room.max(1).ilog2() };
        let narrowest = survey.run_elements(body, *index).into_iter().min().filter(|_| is_wide);
        let lanes = u32::from(narrowest.map_or(1, |bytes| survey.lanes_for(bytes))).min(room);
        let lanes = if survey.may_divide(*index, lanes) { lanes } else { 1 };
        let cells = (if lanes > 1 { CELLS } else { CELLS / 2 } / rows.min(4)).min(room);
        let hinted = Key::Unroll.get(&survey.nest.hints, None).filter(|_| self.is_fastest);
        let copies = hinted.unwrap_or((cells / lanes).max(1));
        Tiling { copies, lanes: lanes as u8, granule: lanes, ..Tiling::of_inner(*index) }
    }

    /// The longest that a shared loop can be, if that is known at launch for all of them.
    fn longest(&self) -> Option<Formula> {
        let counts = self.loops.iter().map(|it| it.count.clone()).collect::<Option<Vec<_>>>()?;
        counts.into_iter().unique().reduce(|a, b| a.apply(Operator::Max, b))
    }

    /// The logarithm of the work-items that share the loops, if each is to have about `each`.
    fn bits(&self, schedule: &Schedule, each: u32) -> Formula {
        let Survey { hardware, group, axes, .. } = self.survey;
        let all = Formula::from(i64::from(group.ilog2()));
        let hinted = self.loops.iter().find_map(|it| self.survey.hint(Key::Items, it.last().index));
        let wanted = match (hinted, self.longest()) {
            _ if axes.is_empty() => return all,
            (Some(items), _) => return all.apply(Operator::Min, i64::from(items.ilog2())),
            (None, None) => i64::from(hardware.sub_group.ilog2()).into(),
            (None, Some(longest)) if self.is_fastest => {
                let [runs, cells] =
                    [schedule.inner[0].lanes.into(), each].map(|it| bits_for(longest.clone(), it));
                if runs == cells {
                    runs
                } else {
                    cells.apply(Operator::Max, runs.apply(Operator::Min, LEAST_BITS))
                }
            }
            (None, Some(longest)) => bits_for(longest, each / 4),
        };
        let fastest =
            schedule.axes.last().filter(|_| !self.is_fastest).map_or(0.into(), |tiling| {
                let count =
                    schedule.count(self.survey.nest, tiling.of).expect("an axis has a count");
                let coalesced = i64::from(hardware.sub_group.min(*group).ilog2());
                bits_for(count, tiling.cells()).apply(Operator::Min, coalesced)
            });
        wanted.apply(Operator::Min, all.apply(Operator::Sub, fastest))
    }

    /// Gives the shared loops `bits` of a group, and the axes what they can use. Returns the rest.
    fn place(&self, schedule: &mut Schedule, bits: Formula) -> Formula {
        let survey = self.survey;
        for tiling in &mut schedule.inner {
            tiling.group_bits = bits.clone();
            let hinted = survey.hint(Key::Items, tiling.of).map(Into::into);
            schedule.settings.note(Key::Items, Some(survey.nest.name(tiling.of)), hinted);
        }
        if self.is_fastest {
            schedule.settings.note(Key::Unroll, None, Some(schedule.inner[0].copies.min(8).into()));
        }
        note_tiles(survey, schedule);
        let rest = Formula::from(i64::from(survey.group.ilog2())).apply(Operator::Sub, bits);
        // A short outer axis is best within the group, so that what it shares is fetched once.
        let outer_first =
            self.is_fastest && schedule.axes.iter().filter(|it| it.cells() > 1).count() > 1;
        match outer_first {
            true => share_out(survey, schedule.axes.iter_mut(), rest),
            false => share_out(survey, schedule.axes.iter_mut().rev(), rest),
        }
    }

    fn finish(&self, schedule: &mut Schedule, bits: Formula) {
        let spare = self.place(schedule, bits);
        give(&mut schedule.axes, spare);
        if splittable(self.survey.nest, self.survey.float).is_some() {
            schedule.settings.note(Key::Split, None, Some(1));
        }
    }
}

impl Shared<'_> {
    fn last(&self) -> &For {
        self.ranges[self.ranges.len() - 1]
    }
}

/// The loops of a block that work-items could share, or `None` if they could not all run the block.
fn find<'n>(
    survey: &Survey,
    block: &'n Block,
    used: &HashSet<Value>,
    is_top_level: bool,
) -> Option<Vec<Shared<'n>>> {
    let (nest, function) = (survey.nest, &survey.nest.function);
    let found = block.instructions.iter().map(|instruction| {
        let within = match instruction.as_for().filter(|it| !it.body.escapes()) {
            Some(repeat)
                if repeat.kind.is_parallel() || may_regroup(function, repeat, survey.float) =>
            {
                Vec::from_iter(shared(survey, repeat, is_top_level))
            }
            // All of a group must go through such a loop in step, for the barriers within it.
            Some(repeat)
                if repeat.kind == ForKind::Serial && nest.range(repeat.index).is_some() =>
            {
                find(survey, &repeat.body, used, false).unwrap_or_default()
            }
            _ => Vec::new(),
        };
        (!within.is_empty() || !is_stuck(function, instruction, used)).then_some(within)
    });
    found.collect::<Option<Vec<_>>>().map(|all| all.into_iter().flatten().collect())
}

/// Whether only one work-item may run an instruction, though all need what it gives.
pub fn is_stuck(function: &Function, instruction: &Instruction, used: &HashSet<Value>) -> bool {
    has_outward_effect(function, instruction)
        && (instruction.result.is_some_and(|result| used.contains(&result))
            || sets_outer_variable(function, &vec![instruction.clone()].into()))
}

/// Whether work-items could share a loop, and leave those within it as they are.
pub fn can_share(survey: &Survey, repeat: &For) -> bool {
    repeat.kind.is_parallel()
        || may_regroup(&survey.nest.function, repeat, survey.float)
            && shared(survey, repeat, true).is_some_and(|it| it.ranges.len() == 1)
}

/// `None` for a reduction that has steps anywhere but directly in its last range.
fn shared<'n>(survey: &Survey, outermost: &'n For, is_top_level: bool) -> Option<Shared<'n>> {
    let (ranges, own) = (ranges(outermost), accumulators(&outermost.body));
    let nested = ranges[ranges.len() - 1].body.instructions.iter().flat_map(|it| it.walk().skip(1));
    let is_step = |it: &Instruction| it.op.objects().iter().any(|object| own.contains(object));
    if nested.into_iter().any(is_step) {
        return None;
    }
    let fused = fusable(&survey.nest.function, &ranges).iter().map(|it| it.index).collect_vec();
    let counts = fused.iter().map(|&index| Some(survey.nest.range(index)?.count()));
    let count = counts.collect::<Option<Vec<_>>>().map(product);
    Some(Shared { ranges, fused, count, is_top_level })
}
