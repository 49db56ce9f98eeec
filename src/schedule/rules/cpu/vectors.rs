//! Which loop to vectorise and which to jam, from the access patterns along each axis.

use foldhash::HashMap;
use itertools::Itertools;

use super::choice::Choice;
use super::cost::{self, MARGIN, Vectorised};
use super::inner::{Inner, whole_words};
use super::narrowest::narrowest;
use super::packing::panel_width;
use crate::analysis::variation::{Pattern, Variation};
use crate::diagnostic::Diagnostic;
use crate::ir::{Accumulation, For, Hint, Instruction, Op, Value};
use crate::schedule::Context;
use crate::schedule::jam::ends_nearby;
use crate::schedule::nest::Nest;
use crate::schedule::settings::invalid;
use crate::schedule::survey::reuse::{Movable, Movables};
use crate::schedule::survey::stencil::overlaps;
use crate::schedule::survey::weight::weighted;
use crate::schedule::vectorise::{Width, obstacle};
use crate::transform::accumulate::{open_reductions, reduces_vectors};
use crate::types::Type;

/// The most iterations that are jammed over one vector each. With room for twice as many, a tile is
/// two vectors wide, which halves its loads.
const MOST_ROWS: u32 = 12;
/// With room for fewer, a tile of several sums would spill.
const FEWEST_ROWS: u32 = 4;
/// The vectors in a tile that is transposed in registers.
const TRANSPOSED_ROWS: u32 = 8;
/// A block of such tiles reads few enough rows at once for the prefetcher to follow each.
const TRANSPOSED_BLOCK: [i64; 2] = [32, 1024];

/// The rows of a stencil that run together, and the loads and the instructions that it may then have.
/// With fewer loads, it waits for memory anyway.
const STENCIL_ROWS: u32 = 8;
const FEWEST_TAPS: usize = 12;
const LARGEST_STENCIL: usize = 200;

/// What the body does along each axis.
pub struct Survey<'n> {
    nest: &'n Nest,
    context: Context,
    /// What is settled about the inner loops.
    inner: Inner,
    variations: Vec<Variation>,
    /// Absent when nothing may be packed.
    movables: Option<Movables<'n>>,
    /// The loads from tensors and tables, and how often each runs.
    loads: Vec<(&'n Instruction, Value, f64)>,
}

impl<'n> Survey<'n> {
    pub fn of(nest: &'n Nest, context: Context, may_pack: bool, is_long: bool) -> Self {
        let function = &nest.function;
        let variations = nest.axes.iter().map(|axis| {
            let width = Width { lanes: Type::MAX_LANES, aligned: axis.start == 0.into() };
            width.variation(function, &nest.body, axis.index, &[])
        });
        let loads =
            weighted(function, &nest.body).into_iter().filter_map(|(instruction, weight)| {
                let Op::Load(access) = &instruction.op else { return None };
                (!function[access.object].is_variable()).then_some((
                    instruction,
                    instruction.result?,
                    weight,
                ))
            });
        Self {
            nest,
            context,
            inner: Inner {
                context,
                forced: None,
                copies: None,
                own_copies: HashMap::default(),
                is_halved: false,
                is_long,
            },
            variations: variations.collect(),
            movables: may_pack.then(|| Movables::of(nest)),
            loads: loads.collect(),
        }
    }

    pub fn cheapest(&self) -> Choice {
        let (function, inner) = (&self.nest.function, self.inner.clone());
        let without = inner.cost(function, &self.nest.body);
        let scalar = cost::scalar(function, &self.nest.body);
        let (mut best, mut obstacles) =
            ((self.within(inner.clone()), without.min(scalar / MARGIN)), Vec::new());
        // A later axis wins a tie, since it is the one that the author put innermost.
        for axis in 0..self.nest.axes.len() {
            match self.along(axis, None) {
                Ok(candidate) if candidate.1 <= best.1 => best = candidate,
                Ok(_) => obstacles.push((axis, "too much of its work would go lane by lane")),
                Err(obstacle) => obstacles.push((axis, obstacle)),
            }
        }
        let mut choice = best.0;
        if choice.vector.is_none() {
            let tell = |(axis, reason): (usize, _)| {
                format!(
                    "`{}` is not vectorised: {reason}",
                    self.nest.name(self.nest.axes[axis].index)
                )
            };
            choice.obstacles = obstacles.into_iter().map(tell).collect();
        }
        choice
    }

    pub fn as_hinted(&self, hint: &Hint) -> Result<Choice, Diagnostic> {
        let (Some(name), lanes @ 2..) = (&hint.variable, hint.value as u8) else {
            return Ok(Choice::scalar(self.nest));
        };
        let refuse =
            |reason| invalid(hint.span, format!("`{name}` cannot be vectorised: {reason}"));
        if let Some(axis) = self.nest.axes.iter().rposition(|it| self.nest.name(it.index) == name) {
            return self.along(axis, Some(lanes)).map(|(choice, _)| choice).map_err(refuse);
        }
        let (function, inner) = (
            &self.nest.function,
            Inner { forced: Some((name.clone(), lanes)), ..self.inner.clone() },
        );
        for instruction in self.nest.body.walk() {
            if let Op::For(repeat) = &instruction.op
                && function[repeat.index].name.as_ref() == Some(name)
            {
                inner.plan(function, repeat).map_err(refuse)?;
            }
        }
        Ok(self.within(inner))
    }

    /// Vectorises inner loops, and jams the two axes along which they share the most.
    fn within(&self, mut inner: Inner) -> Choice {
        let mut choice = Choice::scalar(self.nest);
        let hardware = self.context.hardware();
        let mut room = hardware.accumulator_bytes / hardware.vector_bytes;
        let mut partners = self.partners(None);
        // Each row would have its own copy of every pass, and many rows go in blocks instead.
        partners
            .retain(|&it| self.nest.temporaries.is_empty() || !self.has_divergent_loop(it, false));
        let is_outer = |it: &For| it.kind.is_parallel() && it.body.has_loop();
        if let [columns, rows, ..] = partners[..]
            && room < MOST_ROWS
            && !self.nest.loops().any(is_outer)
        {
            // Whole vectors would leave room for only one row, which shares nothing.
            room = 2 * room / self.sums_per_cell([columns, rows]).max(1);
            choice.copies[columns] = self.fit(columns, room.min(3));
            choice.copies[rows] = self.fit(rows, (room / choice.copies[columns]).min(4));
            let inner = Inner { copies: Some(1), is_halved: true, ..inner };
            return Choice { inner: Some(inner), ..choice };
        }
        // Narrow elements need more rows to keep as many cache lines on their way.
        let is_narrow = |&(_, value, weight): &(_, Value, f64)| {
            weight <= 1.0
                || !self.variations[partners[0]].varies(value)
                || self.nest.function.ty(value).padded_size() == 2
        };
        let rows = if partners.len() == 1 && self.loads.iter().all(is_narrow) { 8 } else { 4 };
        for partner in partners.into_iter().take(2) {
            choice.copies[partner] = self.fit(partner, room.min(rows));
            room /= choice.copies[partner];
            inner.copies = Some(1);
        }
        // An inner `forall` around a reduction has only its own copies to hide the latency.
        let copies = room.clamp(1, if inner.copies.is_some() { 2 } else { 4 });
        for outer in self.nest.loops().filter(|it| is_outer(it)) {
            let loops = outer.body.walk().filter_map(Instruction::as_for).chain([outer]);
            inner.own_copies.extend(loops.map(|it| (it.index, copies)));
        }
        Choice { inner: Some(inner), ..choice }
    }

    /// Vectorises one axis, and says what an iteration then costs.
    pub fn along(&self, axis: usize, lanes: Option<u8>) -> Result<(Choice, f64), &'static str> {
        let (nest, variation) = (self.nest, &self.variations[axis]);
        let function = &nest.function;
        if let Some(obstacle) = obstacle(function, &nest.body, variation) {
            return Err(obstacle);
        }
        let mut loads = self.loads.iter().filter_map(|(instruction, ..)| instruction.op.access());
        if nest.is_rim
            && lanes.is_none()
            && loads.any(|it| variation.pattern(it) == Pattern::Scattered)
        {
            return Err("a rim is too little work to pay for the code that gathers its loads");
        }
        let (hardware, count) = (self.context.hardware(), nest.axes[axis].constant_count());
        let natural = cost::natural_lanes(function, &nest.body, variation, count, &hardware);
        let mut choice =
            Choice { vector: Some(axis), lanes: lanes.unwrap_or(natural), ..Choice::scalar(nest) };
        let mut prepared = whole_words(function, &nest.body, variation);
        choice.partner = self.partners(Some(axis)).first().copied();
        let live = self.live_bytes(variation, choice.partner, choice.lanes);
        let mut room = hardware.accumulator_bytes / live.max(1) as u32;
        // Each sum has an operand in registers too. Narrower vectors, and a row less, leave it room.
        if lanes.is_none()
            && room < FEWEST_ROWS
            && choice.lanes > 2
            && choice.partner.is_some_and(|it| self.sums_per_cell([axis, it]) > 1)
        {
            (choice.lanes, room) = (choice.lanes / 2, (2 * room).saturating_sub(1));
        }
        choice.packed = self.packable(axis, choice.partner);
        for movable in &choice.packed {
            // Each further axis that a packed value depends on multiplies its size.
            let axes = nest.axes.iter().filter(|axis| movable.indices.contains(&axis.index));
            prepared.extend(movable.recipe.walk().filter_map(|step| Some((step.result?, 0.0))));
            prepared.insert(movable.value, axes.count() as f64);
        }
        let whole = choice.packed.iter().map(|it| it.value).collect_vec();
        if let Some(movables) = &self.movables {
            choice.packed = narrowest(function, movables, &choice.packed, nest.axes[axis].index);
        }
        if let Some(partner) = choice.partner {
            let has_panels = choice.packed.iter().any(|it| panel_width(function, it).is_some());
            let is_wide = room >= MOST_ROWS
                && !has_panels
                && self.fit(axis, 64) >= 2 * u32::from(choice.lanes);
            choice.broadcast = self.broadcast(axis, partner);
            // Rows that cannot be packed each take a register for their address, so fewer are
            // better, unless there is also work on the panels for them to share.
            let is_widest = room >= 2 * MOST_ROWS
                && choice.broadcast.is_empty()
                && !whole.is_empty()
                && choice.packed.iter().all(|it| whole.contains(&it.value))
                && self.fit(axis, 64) >= 4 * u32::from(choice.lanes);
            choice.copies[axis] = if is_wide { 2 << u32::from(is_widest) } else { 1 };
            choice.copies[partner] = self.fit(partner, (room / choice.copies[axis]).min(MOST_ROWS));
            choice.rows = self.rows(&choice, axis, partner);
        } else if let Some((partner, transposed)) = self.transposable(axis) {
            choice.copies[partner] = self.fit(partner, TRANSPOSED_ROWS);
            [choice.blocks[axis], choice.blocks[partner]] =
                TRANSPOSED_BLOCK.map(|size| Some(size.into()));
            (choice.partner, choice.innermost, choice.transposes) =
                (Some(partner), Some(partner), true);
            prepared.extend(transposed.into_iter().map(|load| (load, 4.0)));
        } else if let Some(rows) = self.stencil_rows(axis) {
            choice.stencil = Some((rows, self.fit(rows, STENCIL_ROWS)));
        } else if nest.body.has_loop() && !self.has_divergent_loop(axis, false) {
            let wanted = self.copies_in_loops(axis);
            choice.copies[axis] =
                room.clamp(1, wanted).min(self.fit(axis, 64) / u32::from(choice.lanes)).max(1);
        }
        let cost =
            Vectorised { function, variation, lanes: choice.lanes, prepared }.cost(&nest.body);
        Ok((choice, cost))
    }

    /// The vectors that hide an inner loop's latency. A sum of vectors is several sums already, so
    /// it needs as many only to keep as many cache lines on their way.
    fn copies_in_loops(&self, axis: usize) -> u32 {
        let Nest { function, body, .. } = self.nest;
        let streams = |repeat: &For| {
            let down = Variation::along(function, &repeat.body, repeat.index);
            self.loads.iter().any(|it| down.varies(it.1) && self.variations[axis].varies(it.1))
        };
        if reduces_vectors(function, body) && !self.nest.loops().any(streams) { 2 } else { 4 }
    }

    /// The values along `vector` that are read again along its partner, or else in an inner loop.
    fn packable(&self, vector: usize, partner: Option<usize>) -> Vec<Movable> {
        let (axes, body) = (&self.nest.axes, &self.nest.body);
        let Some(movables) = self.movables.as_ref().filter(|_| axes[vector].start == 0.into())
        else {
            return Vec::new();
        };
        let loops = body.walk().filter(
            |instruction| matches!(&instruction.op, Op::For(repeat) if repeat.body.has_loop()),
        );
        let indices = partner
            .map(|partner| axes[partner].index)
            .into_iter()
            .chain(loops.filter_map(Instruction::defines));
        let mut found = indices.map(|across| movables.repeated(axes[vector].index, across));
        found.find(|all| all.iter().any(Movable::is_read_in_turn)).unwrap_or_default()
    }

    /// The other axes along which the same packed values are read, and the same loops run.
    fn rows(&self, choice: &Choice, vector: usize, partner: usize) -> Vec<usize> {
        let is_row = |&axis: &usize| {
            let index = self.nest.axes[axis].index;
            choice.packed.iter().all(|it| !it.indices.contains(&index))
                && !self.has_divergent_loop(axis, false)
        };
        let others = (0..self.variations.len()).filter(|axis| ![vector, partner].contains(axis));
        others.filter(is_row).filter(|_| is_row(&partner)).collect()
    }

    /// The values along `partner` that every vector reads, if a copy of them is no larger than their
    /// source, as it would be for overlapping windows.
    fn broadcast(&self, vector: usize, partner: usize) -> Vec<Movable> {
        let (axes, function) = (&self.nest.axes, &self.nest.function);
        let Some(movables) = self.movables.as_ref().filter(|_| axes[partner].start == 0.into())
        else {
            return Vec::new();
        };
        let mut reused = movables.reused(axes[partner].index, axes[vector].index);
        reused.retain(|Movable { recipe, indices, value, .. }| {
            let mut loads = recipe.walk().filter_map(|step| step.op.access());
            let reads_each_once = loads.any(|load| {
                let sums =
                    load.indices.iter().map(|it| movables.definitions.exact(function, it.value));
                let moving = sums.filter(|sum| indices.iter().any(|it| sum.coefficient(it) != 0));
                moving.count() >= indices.len()
            });
            reads_each_once && !function.ty(*value).is_vector()
        });
        reused
    }

    /// The axes along which the loads in inner loops repeat, most first. Given a vector axis, only the
    /// loads of whole vectors count.
    fn partners(&self, vector: Option<usize>) -> Vec<usize> {
        let others = (0..self.variations.len())
            .filter(|&axis| Some(axis) != vector && !self.has_divergent_loop(axis, true));
        let scored = others.map(|axis| {
            let shared = self.loads.iter().filter(|&&(_, value, weight)| {
                weight > 1.0
                    && !self.variations[axis].varies(value)
                    && vector.is_none_or(|vector| self.variations[vector].varies(value))
            });
            (axis, shared.map(|(_, _, weight)| weight).sum::<f64>())
        });
        let sharing = scored.filter(|(_, score)| *score > 0.0);
        sharing.sorted_by(|a, b| a.1.total_cmp(&b.1)).rev().map(|(axis, _)| axis).collect()
    }

    /// The innermost other axis whose neighbouring iterations have loads in common, in code with no loop.
    fn stencil_rows(&self, vector: usize) -> Option<usize> {
        let nest = self.nest;
        let taps = self.loads.iter().filter(|it| !nest.function.ty(it.1).is_vector()).count();
        let pays = taps >= FEWEST_TAPS
            && !nest.body.has_loop()
            && nest.body.walk().count() <= LARGEST_STENCIL;
        let mut others = (0..nest.axes.len()).rev().filter(|&axis| pays && axis != vector);
        others.find(|&axis| overlaps(nest, nest.axes[axis].index))
    }

    /// An axis along which loads that are scattered along `vector` are contiguous, and those loads.
    fn transposable(&self, vector: usize) -> Option<(usize, Vec<Value>)> {
        let function = &self.nest.function;
        (0..self.variations.len()).rev().find_map(|axis| {
            let transposed = self.loads.iter().filter(|(instruction, value, _)| {
                instruction.op.access().is_some_and(|access| {
                    let data = &function[access.object];
                    self.variations[vector].pattern(access) == Pattern::Scattered
                        && self.variations[axis].pattern(access) == Pattern::Run(1)
                        && access.is_inside()
                        && data.is_global()
                        && !data.is_writable()
                        && !function.ty(*value).is_vector()
                })
            });
            let transposed: Vec<_> = transposed.map(|&(_, value, _)| value).collect();
            (!transposed.is_empty()).then_some((axis, transposed))
        })
    }

    /// Jammed iterations can share most of a loop whose end moves slowly with them, and lanes cannot.
    fn has_divergent_loop(&self, axis: usize, is_jammed: bool) -> bool {
        let mut ops = self.nest.body.walk().map(|instruction| &instruction.op);
        ops.any(|op| {
            self.variations[axis].diverges(op)
                && !matches!(op, Op::For(it) if is_jammed && ends_nearby(&self.variations[axis], it))
                && op.blocks().iter().any(|b| b.has_loop() || !matches!(op, Op::If { .. }))
        })
    }

    /// The bytes of vectors that stay alive across the busiest inner loop, apart from those that all
    /// the iterations of `partner` share.
    fn live_bytes(&self, variation: &Variation, partner: Option<usize>, lanes: u8) -> usize {
        let function = &self.nest.function;
        let loops =
            self.nest.body.walk().filter(|instruction| matches!(instruction.op, Op::For(_)));
        let bytes = loops.map(|repeat| {
            let carried =
                repeat.op.blocks()[0].free_objects().into_iter().filter(|&o| variation.is_own(o));
            let carried =
                carried.filter(|&o| partner.is_none_or(|it| self.variations[it].is_own(o)));
            carried.map(|object| function[object].element.padded_size() * usize::from(lanes)).sum()
        });
        bytes.max().unwrap_or(0)
    }

    /// The most that an innermost loop has for each cell of a tile of two axes.
    fn sums_per_cell(&self, axes: [usize; 2]) -> u32 {
        let counts = self.nest.loops().filter(|it| !it.body.has_loop()).map(|repeat| {
            let is_own = |step: &Accumulation| {
                axes.iter().all(|&it| self.variations[it].is_own(step.variables[0]))
            };
            open_reductions(&repeat.body).into_iter().filter(is_own).count() as u32
        });
        counts.max().unwrap_or(0)
    }

    /// `wanted`, but at least 1 and no more than the axis has.
    fn fit(&self, axis: usize, wanted: u32) -> u32 {
        wanted.min(self.nest.axes[axis].constant_count().unwrap_or(wanted)).max(1)
    }
}
