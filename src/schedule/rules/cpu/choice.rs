//! The parts that each axis plays on a CPU, and the schedule that follows from them.

use itertools::Itertools;

use super::inner::Inner;
use super::vectors::Survey;
use crate::diagnostic::Diagnostic;
use crate::schedule::decisions::{Binding, Blocks, Privatisation, Schedule, Stores, Tiling};
use crate::schedule::nest::Nest;
use crate::schedule::rules::counters::{counters, kept_extents};
use crate::schedule::settings::Key;
use crate::schedule::survey::effects::results;
use crate::schedule::survey::reuse::{Movable, rows_of};
use crate::schedule::survey::stencil::overlaps;
use crate::schedule::{Context, product};
use crate::types::{Formula, Operator};

/// The work-items for each core: enough to keep many evenly busy, and few enough to cost nothing.
const ITEMS_PER_CORE: u32 = 4;
/// The work-items in all, when each has private counts to hand over.
const COUNTING_ITEMS: i64 = 32;
/// The most counters that a work-item keeps for one tensor.
const MOST_COUNTERS: u32 = 4096;
/// The fewest iterations worth a work-item along the innermost axis, when each is short.
const SHORT_RUN: i64 = 1024;
const LARGEST_BLOCK: i64 = 1 << 30;
/// A core gathers only so many non-temporal lines at once, and writes any further ones in pieces.
const MOST_STREAMS: usize = 4;

/// Axes are given by their positions in the nest.
#[derive(Clone, Default)]
pub struct Choice {
    /// The axis that runs in vector lanes, and innermost.
    pub vector: Option<usize>,
    pub lanes: u8,
    /// Present when inner loops are vectorised instead.
    pub inner: Option<Inner>,
    /// For each axis, how many iterations or vectors share their loops and loads.
    pub copies: Vec<u32>,
    /// For each axis, the iterations in one work-item, unless that follows from the sizes.
    pub blocks: Vec<Option<Formula>>,
    /// The axis that is jammed for the sake of the loads along the vector axis.
    pub partner: Option<usize>,
    /// The other axes that would serve as well, and so could be fused with the partner.
    pub rows: Vec<usize>,
    /// Whether they are.
    pub fuses_rows: bool,
    /// The values along the vector axis that are worth packing.
    pub packed: Vec<Movable>,
    /// The values that are the same along the vector axis, and may be packed along its partner.
    pub broadcast: Vec<Movable>,
    /// The axis whose loop is innermost, unless that is the vector axis.
    pub innermost: Option<usize>,
    pub transposes: bool,
    /// The axis of a stencil's rows, and how many are worth running together.
    pub stencil: Option<(usize, u32)>,
    /// Why the other axes are not in vector lanes.
    pub obstacles: Vec<String>,
}

impl Choice {
    pub fn scalar(nest: &Nest) -> Self {
        let rank = nest.axes.len();
        Self { lanes: 1, copies: vec![1; rank], blocks: vec![None; rank], ..Self::default() }
    }

    /// `is_long` says that the inner loops run through far more than a cache holds.
    pub fn of(
        nest: &Nest,
        context: Context,
        may_pack: bool,
        is_long: bool,
    ) -> Result<Self, Diagnostic> {
        let (survey, hints) = (Survey::of(nest, context, may_pack, is_long), &nest.hints);
        let mut choice = match Key::Vector.find(hints) {
            None => survey.cheapest(),
            Some(hint) => survey.as_hinted(hint)?,
        };
        for (position, axis) in nest.axes.iter().enumerate() {
            let name = Some(nest.name(axis.index));
            choice.copies[position] = Key::Tile.get(hints, name).unwrap_or(choice.copies[position]);
            if let Some(block) = Key::Block.get(hints, name) {
                choice.blocks[position] = Some(i64::from(block).into());
            }
        }
        match (Key::Unroll.get(hints, None), &mut choice.inner, choice.vector) {
            (Some(copies), Some(inner), _) => {
                inner.copies = Some(copies);
                inner.own_copies.clear();
            }
            (Some(copies), None, Some(vector)) => choice.copies[vector] = copies,
            _ => {}
        }
        Ok(choice)
    }

    /// The iterations of an axis in one tile.
    pub fn cells(&self, axis: usize) -> u32 {
        self.copies[axis] * if self.vector == Some(axis) { self.lanes.into() } else { 1 }
    }

    /// The axes that go by this one, outermost first.
    fn members(&self, axis: usize) -> Vec<usize> {
        let rows = self.rows.iter().filter(|_| self.fuses_rows && self.partner == Some(axis));
        rows.copied().chain([axis]).collect()
    }

    /// The iterations of an axis, with those of any that are fused with it.
    pub fn count(&self, nest: &Nest, axis: usize) -> Formula {
        product(self.members(axis).into_iter().map(|member| nest.axes[member].count()))
    }

    pub fn schedule(&self, name: &str, nest: &Nest, context: Context) -> Schedule {
        let blocks = Blocks {
            // Work-items that go through the same stretch of the innermost axis follow one another.
            is_rotated: self.transposes
                || (self.inner.is_some() && self.copies.iter().filter(|&&it| it > 1).count() > 1),
            transposes: self.transposes,
            depth: Key::Depth.get(&nest.hints, None).filter(|&depth| depth > 1),
            collapses: false,
            has_records: false,
            register_bits: context.hardware().register_bits,
            is_polished: true,
        };
        let mut schedule = Schedule::new(name, nest, Binding::Blocks(blocks));
        schedule.assumptions.unit_strides = true;
        schedule.privatised = (counters(nest).into_iter())
            .filter_map(|tensor| {
                let extents = kept_extents(&nest.function, tensor, MOST_COUNTERS)?;
                Some(Privatisation { tensor, extents, copies: 1 })
            })
            .collect();
        let items = match schedule.privatised[..] {
            [] => context.hardware().groups(ITEMS_PER_CORE),
            _ => COUNTING_ITEMS,
        };
        schedule.axes = self.tilings(nest, items);
        let fused = self.partner.filter(|_| self.fuses_rows).map(|partner| self.members(partner));
        schedule.fused.extend(fused.map(|all| all.iter().map(|&it| nest.axes[it].index).collect()));
        if let Some(inner) = &self.inner {
            inner.tile(&nest.function, &nest.body, &mut schedule);
            let jammed = self.copies.iter().rposition(|&copies| copies > 1);
            schedule.prefetched.extend(jammed.into_iter().flat_map(|axis| rows_of(nest, axis)));
        }
        schedule.obstacles.extend(self.obstacles.iter().cloned());
        self.choose_stores(nest, &mut schedule);
        self.note_settings(nest, &mut schedule);
        schedule
    }

    /// Loops nest in the author's order, except that tiled axes go inside. Each axis is cut only as
    /// far as those outside it leave too few work-items.
    fn tilings(&self, nest: &Nest, items: i64) -> Vec<Tiling> {
        let innermost = self.innermost.or(self.vector);
        let left =
            (0..nest.axes.len()).filter(|axis| !(self.fuses_rows && self.rows.contains(axis)));
        let order = left.sorted_by_key(|&axis| (innermost == Some(axis), self.cells(axis) > 1));
        let (rank, mut iterations) = (order.len(), Formula::from(1));
        let tilings = order.zip(1..).map(|(axis, depth)| {
            iterations = iterations.clone().apply(Operator::Mul, self.count(nest, axis));
            let least = if depth == rank && !nest.body.has_loop() { SHORT_RUN } else { 1 };
            let block = self.blocks[axis].clone().unwrap_or_else(|| {
                let even = iterations.clone().apply(Operator::CeilDiv, items);
                even.apply(Operator::Max, least).apply(Operator::Min, LARGEST_BLOCK)
            });
            Tiling {
                serial: Some(block.apply(Operator::CeilDiv, i64::from(self.cells(axis)))),
                copies: self.copies[axis],
                lanes: if self.vector == Some(axis) { self.lanes } else { 1 },
                ..Tiling::of_axis(nest.axes[axis].index)
            }
        });
        tilings.collect()
    }

    /// Arithmetic hides what a store costs, and a stencil's loads wait behind non-temporal ones.
    /// A transposed tile gains from non-temporal stores only
    /// if its rows start on cache lines, which would make some sizes twice as fast as their neighbours.
    fn choose_stores(&self, nest: &Nest, schedule: &mut Schedule) {
        let streams = results(&nest.function, &nest.body).len();
        if self.vector.is_none() || !(1..=MOST_STREAMS).contains(&streams) {
            return;
        }
        let is_stencil = nest.axes.iter().any(|axis| overlaps(nest, axis.index));
        let pays = !nest.body.has_loop() && !self.transposes && !is_stencil;
        let hinted = Key::Stream.get(&nest.hints, None).or((!pays).then_some(0));
        schedule.stores = match hinted {
            Some(0) => Stores::Cached,
            Some(_) => Stores::NonTemporal,
            None => Stores::NonTemporalWhenLarge,
        };
        schedule.settings.note(Key::Stream, None, hinted.map(Into::into));
    }

    fn note_settings(&self, nest: &Nest, Schedule { settings, .. }: &mut Schedule) {
        for (position, axis) in nest.axes.iter().enumerate() {
            let name = Some(nest.name(axis.index));
            let lanes = (self.vector == Some(position)).then_some(self.lanes.into());
            settings.note(Key::Vector, name, lanes);
            settings.note(Key::Tile, name, Some(self.copies[position].into()));
            settings.note(
                Key::Block,
                name,
                self.blocks[position].as_ref().and_then(Formula::as_constant),
            );
        }
        if let Some(inner) = &self.inner {
            settings.note(Key::Unroll, None, Some(inner.copies.unwrap_or(2).into()));
        }
        for key in [Key::Pack, Key::Depth, Key::Split] {
            if let Some(value) = key.get(&nest.hints, None) {
                settings.note(key, None, Some(value.into()));
            }
        }
    }
}
