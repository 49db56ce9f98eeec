//! Which reductions and `forall`s within an iteration to vectorise, each along its own index.

use foldhash::HashMap;

use super::cost::{self, MARGIN, Vectorised};
use crate::analysis::variation::{Pattern, Variation};
use crate::ir::{Block, For, ForKind, Function, Op, Value};
use crate::schedule::Context;
use crate::schedule::decisions::{Schedule, Tiling};
use crate::schedule::survey::affine::Definitions;
use crate::schedule::survey::weight::{trips, trips_of};
use crate::schedule::vectorise::{Width, obstacle};
use crate::transform::accumulate::{accumulators, may_regroup, open_reductions};
use crate::types::Type;

/// What it costs to start a vector loop and to join its lanes.
const OVERHEAD: f64 = 12.0;
/// The places that a long loop reads at once. One alone does not keep the memory busy.
const STREAMS: u32 = 4;

/// What is settled about the inner loops. The rest is chosen for each.
#[derive(Clone)]
pub struct Inner {
    pub context: Context,
    /// Loops of this variable have this many lanes, whatever it costs.
    pub forced: Option<(String, u8)>,
    pub copies: Option<u32>,
    /// The loops that take other copies than those.
    pub own_copies: HashMap<Value, u32>,
    /// Whether vectors are half the usual length, to leave registers for a tile.
    pub is_halved: bool,
    /// Whether the loops are known to run through far more than a cache holds.
    pub is_long: bool,
}

impl Inner {
    /// Adds a tiling for each outermost loop that is worth one, and says why the others are not.
    pub fn tile(&self, function: &Function, block: &Block, schedule: &mut Schedule) {
        for instruction in &block.instructions {
            if let Some(repeat) = instruction
                .as_for()
                .filter(|it| !matches!(it.kind, ForKind::Serial | ForKind::Short))
            {
                match self.plan(function, repeat) {
                    Ok((tiling, _)) => {
                        schedule.inner.push(tiling);
                        continue;
                    }
                    Err(reason) => {
                        let name = function[repeat.index].name.as_deref().unwrap_or_default();
                        let obstacle =
                            format!("the inner loop over `{name}` stays scalar: {reason}");
                        schedule.obstacles.push(obstacle);
                    }
                }
            }
            instruction.op.blocks().iter().for_each(|within| self.tile(function, within, schedule));
        }
    }

    /// What a block costs once its loops are vectorised.
    pub fn cost(&self, function: &Function, block: &Block) -> f64 {
        let costs = block.instructions.iter().map(|instruction| {
            let op = &instruction.op;
            let within: f64 =
                op.blocks().into_iter().map(|within| self.cost(function, within)).sum();
            let planned = if let Op::For(repeat) = op {
                self.against(function, repeat, within).ok()
            } else {
                None
            };
            planned.map_or(
                cost::unit(function, instruction) + trips(function, op) * within,
                |(_, cost)| cost,
            )
        });
        costs.sum()
    }

    /// The tiling of a loop and what the whole loop then costs, or why it has none.
    pub fn plan(&self, function: &Function, repeat: &For) -> Result<(Tiling, f64), &'static str> {
        self.against(function, repeat, self.cost(function, &repeat.body))
    }

    /// As [`Self::plan`], given what an iteration costs if the loop itself is left alone.
    fn against(
        &self,
        function: &Function,
        repeat: &For,
        otherwise: f64,
    ) -> Result<(Tiling, f64), &'static str> {
        if !repeat.kind.is_parallel() && !may_regroup(function, repeat, self.context.float) {
            return Err("its order must be kept");
        }
        let reductions = open_reductions(&repeat.body);
        let count = function.trip_count(repeat);
        let copies = self.own_copies.get(&repeat.index).copied().or(self.copies);
        let copies = copies.unwrap_or(if reductions.is_empty() { 1 } else { 2 });
        if reductions.iter().any(|step| function.ty(step.values[0]).is_vector()) {
            let jammed = (
                Tiling { copies: copies * 2, ..Tiling::of_inner(repeat.index) },
                OVERHEAD + otherwise * trips_of(function, repeat),
            );
            return if repeat.body.has_loop() {
                Err("it reduces vectors already")
            } else {
                Ok(jammed)
            };
        }
        let aligned = function.as_integer(repeat.start) == Some(0);
        let widest = Width { lanes: Type::MAX_LANES, aligned };
        let own = accumulators(&repeat.body);
        let variation = widest.variation(function, &repeat.body, repeat.index, &own);
        if let Some(obstacle) = obstacle(function, &repeat.body, &variation) {
            return Err(obstacle);
        }
        let forced = self
            .forced
            .as_ref()
            .filter(|(name, _)| function[repeat.index].name.as_ref() == Some(name));
        let gathers = repeat
            .body
            .walk()
            .filter_map(|it| it.op.access())
            .any(|access| variation.pattern(access) == Pattern::Scattered);
        // Such rows are mostly short, so each vector loop and its tail would cost a wrong guess.
        if forced.is_none()
            && gathers
            && !self.is_long
            && function.as_formula(repeat.start).is_none()
        {
            return Err("it gathers over a range that differs in each iteration");
        }
        let mut hardware = self.context.hardware();
        hardware.vector_bytes >>= u32::from(self.is_halved);
        let lanes = forced.map_or_else(
            || cost::natural_lanes(function, &repeat.body, &variation, count, &hardware),
            |f| f.1,
        );
        let prepared = whole_words(function, &repeat.body, &variation);
        let each =
            Vectorised { function, variation: &variation, lanes, prepared }.cost(&repeat.body);
        if forced.is_none() && each * MARGIN > otherwise {
            let has_loop = repeat.body.has_loop();
            return Err(if has_loop {
                "vectors would do no better here than within it"
            } else {
                "its accesses are scattered"
            });
        }
        let is_spread = self.is_long && own.len() == 1;
        let copies = if is_spread { STREAMS } else { copies };
        let copies = count.map_or(copies, |count| copies.min(count / u32::from(lanes)).max(1));
        Ok((
            Tiling { lanes, copies, is_spread, ..Tiling::of_inner(repeat.index) },
            OVERHEAD + each * trips_of(function, repeat),
        ))
    }
}

/// The runs of bytes that are loaded as words, and never taken apart, with each byte's share of
/// the cost.
pub fn whole_words(
    function: &Function,
    body: &Block,
    variation: &Variation,
) -> HashMap<Value, f64> {
    let definitions = Definitions::of([body]);
    let words = body.walk().filter_map(|instruction| {
        let Op::Bitcast(bytes) = instruction.op else { return None };
        let Op::Load(access) = definitions.get(bytes)? else { return None };
        let is_word =
            function.ty(bytes).lanes == 4 && function[access.object].element.padded_size() == 1;
        (is_word && variation.pattern(access) == Pattern::Run(4)).then_some((bytes, 0.25))
    });
    words.collect()
}
