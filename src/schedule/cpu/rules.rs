//! The rules that propose a CPU schedule, from the access patterns along each axis.

use foldhash::HashMap;

use super::choice::Schedule;
use super::cost::{self, MARGIN, Vectorised};
use super::inner::Inner;
use crate::analysis::variation::{Pattern, Variation};
use crate::diagnostic::Diagnostic;
use crate::ir::{Hint, Instruction, Op, Value};
use crate::schedule::hints::invalid;
use crate::schedule::nest::Nest;
use crate::schedule::reuse::{Movable, Movables};
use crate::schedule::vectorise::{Width, obstacle};
use crate::schedule::weight::weighted;
use crate::types::{FloatMode, Type};

/// The bytes of vector registers that accumulators may fill: twelve of AVX2's sixteen.
const ACCUMULATOR_BYTES: usize = 384;
/// The vectors in a tile that is turned in registers.
const TURNED_ROWS: u32 = 8;
/// A block of such tiles reads few enough rows at once for the prefetcher to follow each.
const TURNED_BLOCK: [i64; 2] = [32, 1024];

/// What the body does along each axis.
pub struct Survey<'n> {
    nest: &'n Nest,
    variations: Vec<Variation>,
    /// Absent when nothing may be packed.
    movables: Option<Movables<'n>>,
    /// The loads from tensors and tables, and how often each runs.
    loads: Vec<(&'n Instruction, Value, f64)>,
}

impl<'n> Survey<'n> {
    pub fn of(nest: &'n Nest, may_pack: bool) -> Self {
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
            variations: variations.collect(),
            movables: may_pack.then(|| Movables::of(nest)),
            loads: loads.collect(),
        }
    }

    pub fn cheapest(&self, float: FloatMode) -> Schedule {
        let (function, inner) = (&self.nest.function, Inner::default());
        let without = inner.cost(function, &self.nest.body, float);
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
        let mut schedule = best.0;
        if schedule.vector.is_none() {
            let tell =
                |(axis, reason)| format!("`{}` is not vectorised: {reason}", self.nest.name(axis));
            schedule.obstacles = obstacles.into_iter().map(tell).collect();
        }
        schedule
    }

    pub fn as_hinted(&self, hint: &Hint, float: FloatMode) -> Result<Schedule, Diagnostic> {
        let (Some(name), lanes @ 2..) = (&hint.variable, hint.value as u8) else {
            return Ok(Schedule::scalar(self.nest));
        };
        let refuse =
            |reason| invalid(hint.span, format!("`{name}` cannot be vectorised: {reason}"));
        if let Some(axis) = self.nest.axis_named(name) {
            return self.along(axis, Some(lanes)).map(|(schedule, _)| schedule).map_err(refuse);
        }
        let (function, inner) = (
            &self.nest.function,
            Inner { forced: Some((name.clone(), lanes)), ..Inner::default() },
        );
        for instruction in self.nest.body.walk() {
            if let Op::For(repeat) = &instruction.op
                && function[repeat.index].name.as_ref() == Some(name)
            {
                inner.plan(function, repeat, float).map_err(refuse)?;
            }
        }
        Ok(self.within(inner))
    }

    /// Vectorises inner loops, and jams the axis along which they share the most.
    fn within(&self, mut inner: Inner) -> Schedule {
        let mut schedule = Schedule::scalar(self.nest);
        if let Some(partner) = self.partner(None) {
            schedule.tiles[partner] = self.fit(partner, 4);
            inner.unroll = Some(1);
        }
        Schedule { inner: Some(inner), ..schedule }
    }

    /// Vectorises one axis, and says what an iteration then costs.
    pub fn along(&self, axis: usize, lanes: Option<u8>) -> Result<(Schedule, f64), &'static str> {
        let (nest, variation) = (self.nest, &self.variations[axis]);
        let function = &nest.function;
        if let Some(obstacle) = obstacle(function, &nest.body, variation) {
            return Err(obstacle);
        }
        let natural =
            cost::natural_lanes(function, &nest.body, variation, nest.axes[axis].constant_count());
        let mut schedule = Schedule {
            vector: Some(axis),
            lanes: lanes.unwrap_or(natural),
            ..Schedule::scalar(nest)
        };
        let mut prepared = HashMap::default();
        let room = (ACCUMULATOR_BYTES / self.live_bytes(variation, schedule.lanes).max(1)) as u32;
        schedule.partner = self.partner(Some(axis));
        schedule.packed = self.packable(axis, schedule.partner);
        for movable in &schedule.packed {
            // Each further axis that a packed value depends on multiplies its size.
            let axes = nest.axes.iter().filter(|axis| movable.indices.contains(&axis.index));
            prepared.extend(movable.recipe.walk().filter_map(|step| Some((step.result?, 0.0))));
            prepared.insert(movable.value, axes.count() as f64);
        }
        if let Some(partner) = schedule.partner {
            schedule.tiles[partner] = self.fit(partner, room.min(6));
            schedule.broadcast = self.broadcast(axis, partner);
        } else if let Some((partner, turned)) = self.turnable(axis) {
            schedule.tiles[partner] = self.fit(partner, TURNED_ROWS);
            [schedule.blocks[axis], schedule.blocks[partner]] =
                TURNED_BLOCK.map(|size| Some(size.into()));
            (schedule.partner, schedule.innermost, schedule.turns) =
                (Some(partner), Some(partner), true);
            prepared.extend(turned.into_iter().map(|load| (load, 4.0)));
        } else if nest.body.has_loop() && !self.has_divergent_loop(axis) {
            schedule.tiles[axis] =
                room.clamp(1, 4).min(self.fit(axis, 64) / u32::from(schedule.lanes)).max(1);
        }
        let cost =
            Vectorised { function, variation, lanes: schedule.lanes, prepared }.cost(&nest.body);
        Ok((schedule, cost))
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
        let mut found = indices.map(|across| movables.reused(axes[vector].index, across));
        found.find(|reused| !reused.is_empty()).unwrap_or_default()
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
                indices.iter().all(|&index| load.indices.iter().any(|it| it.value == index))
            });
            reads_each_once && !function.ty(*value).is_vector()
        });
        reused
    }

    /// The axis along which the loads in inner loops repeat most. Given a vector axis, only the
    /// loads of whole vectors count.
    fn partner(&self, vector: Option<usize>) -> Option<usize> {
        let others = (0..self.variations.len())
            .filter(|&axis| Some(axis) != vector && !self.has_divergent_loop(axis));
        let scored = others.map(|axis| {
            let shared = self.loads.iter().filter(|&&(_, value, weight)| {
                weight > 1.0
                    && !self.variations[axis].varies(value)
                    && vector.is_none_or(|vector| self.variations[vector].varies(value))
            });
            (axis, shared.map(|(_, _, weight)| weight).sum::<f64>())
        });
        scored
            .filter(|(_, score)| *score > 0.0)
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(axis, _)| axis)
    }

    /// An axis along which loads that are scattered along `vector` are contiguous, and those loads.
    fn turnable(&self, vector: usize) -> Option<(usize, Vec<Value>)> {
        let function = &self.nest.function;
        (0..self.variations.len()).rev().find_map(|axis| {
            let turned = self.loads.iter().filter(|(instruction, value, _)| {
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
            let turned: Vec<_> = turned.map(|&(_, value, _)| value).collect();
            (!turned.is_empty()).then_some((axis, turned))
        })
    }

    fn has_divergent_loop(&self, axis: usize) -> bool {
        let mut ops = self.nest.body.walk().map(|instruction| &instruction.op);
        ops.any(|op| {
            self.variations[axis].diverges(op)
                && op.blocks().iter().any(|b| b.has_loop() || !matches!(op, Op::If { .. }))
        })
    }

    /// The bytes of vectors that stay alive across the busiest inner loop.
    fn live_bytes(&self, variation: &Variation, lanes: u8) -> usize {
        let function = &self.nest.function;
        let loops =
            self.nest.body.walk().filter(|instruction| matches!(instruction.op, Op::For(_)));
        let bytes = loops.map(|repeat| {
            let carried =
                repeat.op.blocks()[0].free_objects().into_iter().filter(|&o| variation.is_own(o));
            carried.map(|object| function[object].element.padded_size() * usize::from(lanes)).sum()
        });
        bytes.max().unwrap_or(0)
    }

    /// `wanted`, but at least 1 and no more than the axis has.
    fn fit(&self, axis: usize, wanted: u32) -> u32 {
        wanted.min(self.nest.axes[axis].constant_count().unwrap_or(wanted)).max(1)
    }
}
