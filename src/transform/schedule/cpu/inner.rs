//! Vectorises the reductions and `forall`s within an iteration, each along its own index.

use super::cost::{self, MARGIN, Vectorised};
use super::strip::{Step, strip};
use crate::ir::{Block, Builder, For, ForKind, Function, Op};
use crate::transform::accumulate::{accumulators, may_regroup, open_reductions};
use crate::transform::schedule::vectorise::{Width, obstacle};
use crate::transform::schedule::weight::trips_of;
use crate::types::{FloatMode, Type};

/// What it costs to start a vector loop and to join its lanes.
const OVERHEAD: f64 = 12.0;

/// What is settled about the inner loops. The rest is chosen for each.
#[derive(Clone, Debug, Default)]
pub struct Inner {
    /// Loops of this variable have this many lanes, whatever it costs.
    pub forced: Option<(String, u8)>,
    pub unroll: Option<u32>,
}

/// Adds to `account` what became of each.
pub fn vectorise_inner_loops(
    builder: &mut Builder,
    block: Block,
    inner: &Inner,
    float: FloatMode,
    account: &mut Vec<String>,
) -> Block {
    builder.rewrite(block, &mut |builder, instruction| match instruction.op {
        Op::For(repeat) if repeat.kind != ForKind::Serial && !repeat.body.has_loop() => {
            let name = builder[repeat.index].name.clone().unwrap_or_default();
            match inner.plan(builder, &repeat, float) {
                Ok((step, _)) => {
                    account.push(format!("the inner loop over `{name}` takes {step}"));
                    let aligned = builder.as_integer(repeat.start) == Some(0);
                    strip(builder, repeat, step, aligned);
                }
                Err(reason) => {
                    account.push(format!("the inner loop over `{name}` stays scalar: {reason}"));
                    builder.run(Op::For(repeat));
                }
            }
        }
        _ => builder.push(instruction),
    })
}

impl Inner {
    /// The step for an innermost loop and what the whole loop then costs, or why it has none.
    pub fn plan(
        &self,
        function: &Function,
        repeat: &For,
        float: FloatMode,
    ) -> Result<(Step, f64), &'static str> {
        if repeat.body.has_loop() {
            return Err("it holds another loop");
        }
        if !repeat.kind.is_parallel() && !may_regroup(function, repeat, float) {
            return Err("its order must be kept");
        }
        let reductions = open_reductions(&repeat.body);
        let trips = function.trip_count(repeat);
        let copies = self.unroll.unwrap_or(if reductions.is_empty() { 1 } else { 2 });
        if reductions.iter().any(|step| function.ty(step.value).is_vector()) {
            let cost = cost::scalar(function, &repeat.body, &|_| None);
            return Ok((
                Step { lanes: 1, copies: copies * 2 },
                OVERHEAD + cost * trips_of(function, repeat),
            ));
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
        let lanes = forced.map_or_else(
            || cost::natural_lanes(function, &repeat.body, &variation, trips),
            |f| f.1,
        );
        let each =
            Vectorised { function, variation: &variation, lanes, prepared: &[] }.cost(&repeat.body);
        if forced.is_none() && each * MARGIN > cost::scalar(function, &repeat.body, &|_| None) {
            return Err("its accesses are scattered");
        }
        let copies = trips.map_or(copies, |trips| copies.min(trips / u32::from(lanes)).max(1));
        Ok((Step { lanes, copies }, OVERHEAD + each * trips_of(function, repeat)))
    }
}
