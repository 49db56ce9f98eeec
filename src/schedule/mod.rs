//! Decides how a stage runs on a device, and rewrites it as kernels that do so.
//!
//! Rules read the access patterns and propose a schedule, `#[schedule]` hints and tuning amend
//! it, and small passes apply it. Nothing here knows what a program is for.

mod branches;
mod cpu;
mod flat;
mod gpu;
mod hints;
mod hoist;
mod jam;
mod nest;
mod promote;
mod reuse;
mod size;
mod spread;
mod unroll;
mod vectorise;
mod weight;

pub use hints::{check_hints, setting, validate_hints};

use std::mem;

use crate::diagnostic::Diagnostic;
use crate::ir::{Builder, Function, Hint, Kernel, Op};
use crate::signature::Scratch;
use crate::transform::layout::Assumptions;
use crate::transform::stage::{Stage, StageKind, size};
use crate::types::{FloatMode, Formula, Operator, Target};
use nest::Nest;
use spread::Spread;

/// One way to run a stage.
pub struct Scheduled {
    pub name: &'static str,
    pub works: Vec<Work>,
    pub scratch: Vec<Scratch>,
    /// What must hold at launch for it to be right, or to be worth choosing.
    pub conditions: Vec<Formula>,
    pub assumptions: Assumptions,
    /// The choices made, as the hints that would make them.
    pub settings: Vec<Hint>,
    /// The same in words, with what prevented more.
    pub account: Vec<String>,
}

/// One kernel, and how many work-items run it.
pub struct Work {
    /// What it does, when it only prepares for or finishes the main work.
    pub role: Option<&'static str>,
    pub kernel: Kernel,
    pub global: Vec<Formula>,
}

/// The fast ways to run a stage, best first. `tuning` is applied after the stage's own hints.
pub fn schedule(
    stage: Stage,
    target: Target,
    float: FloatMode,
    tuning: &[Hint],
) -> Result<Vec<Scheduled>, Diagnostic> {
    if stage.kind != StageKind::Launch
        && let Some(obstacle) = size::obstacle(&stage, tuning)?
    {
        let mut way = schedule_generally(stage, target, float);
        way.account.push(obstacle);
        return Ok(vec![Scheduled { name: "fast", ..way }]);
    }
    let mut ways = match (stage.kind, target) {
        (StageKind::Launch, _) => vec![explicit(stage.function)],
        (StageKind::Forall, _) => forall(Nest::of(stage, tuning), target, float)?,
        (StageKind::Serial | StageKind::Reduction, _) => match (Spread::of(stage, float), target) {
            (Ok(spread), Target::Cpu) => vec![cpu::reduction(spread, Some(float))],
            (Ok(spread), Target::Gpu) => vec![gpu::reduction(spread, float)],
            (Err(stage), Target::Cpu) => vec![cpu::serial(*stage, float)],
            (Err(stage), Target::Gpu) => vec![single(stage.function)],
        },
    };
    ways.iter_mut().for_each(|way| way.assumptions.narrow = target == Target::Gpu);
    Ok(ways)
}

fn forall(mut nest: Nest, target: Target, float: FloatMode) -> Result<Vec<Scheduled>, Diagnostic> {
    let conditions = promote::promote(&mut nest);
    let mut ways = match target {
        Target::Cpu => cpu::forall(nest.unrolled(float), float)?,
        Target::Gpu => gpu::forall(nest.unrolled(float), float)?,
    };
    ways.iter_mut().for_each(|way| way.conditions.extend_from_slice(&conditions));
    Ok(ways)
}

/// A small, parallel form of a stage that assumes nothing.
pub fn schedule_generally(stage: Stage, target: Target, float: FloatMode) -> Scheduled {
    let way = match (stage.kind, target) {
        (StageKind::Forall, Target::Cpu) => cpu::in_blocks(Nest::of(stage, &[])),
        (StageKind::Reduction, _) => match Spread::of(stage, float) {
            Ok(spread) => cpu::reduction(spread, None),
            Err(stage) => single(stage.function),
        },
        _ => schedule_plainly(stage),
    };
    Scheduled { name: "general", assumptions: Assumptions::default(), ..way }
}

/// One work-item for each iteration, and nothing more.
pub fn schedule_plainly(stage: Stage) -> Scheduled {
    let way = match stage.kind {
        _ if stage.is_idle() => single(stage.function),
        StageKind::Launch => explicit(stage.function),
        StageKind::Forall => flat::one_each(Nest::of(stage, &[])),
        StageKind::Serial | StageKind::Reduction => single(stage.function),
    };
    Scheduled { name: "general", assumptions: Assumptions::default(), ..way }
}

impl Scheduled {
    fn new(works: Vec<Work>, account: impl IntoIterator<Item = String>) -> Self {
        Self {
            name: "fast",
            works,
            scratch: Vec::new(),
            conditions: Vec::new(),
            assumptions: Assumptions { unit_strides: true, narrow: false },
            settings: Vec::new(),
            account: account.into_iter().collect(),
        }
    }
}

impl Work {
    /// `groups` work-groups of `group` work-items, in one dimension.
    fn in_groups(function: Function, groups: Formula, group: u32) -> Self {
        let global = vec![groups.apply(Operator::Mul, i64::from(group))];
        Self { role: None, kernel: Kernel { function, group: Some(vec![group]) }, global }
    }
}

fn single(function: Function) -> Scheduled {
    Scheduled::new(vec![Work::in_groups(function, 1.into(), 1)], ["runs in one work-item".into()])
}

/// The author has done the scheduling.
fn explicit(mut function: Function) -> Scheduled {
    let mut body = mem::take(&mut function.body);
    let last = body.instructions.pop().expect("a launch stage has a launch");
    let Op::Launch { global, local, body: launched } = last.op else {
        unreachable!("a launch stage ends with its launch")
    };
    let global = global.into_iter().enumerate().map(|(dimension, global)| {
        size(&function, global).round_up(local.as_ref().map_or(1, |local| local[dimension]))
    });
    let global = global.collect();
    let mut builder = Builder::new(&mut function, last.span);
    builder.append(body);
    builder.append(launched);
    function.body = builder.finish();
    let work = Work { role: None, kernel: Kernel { function, group: local }, global };
    Scheduled::new(vec![work], ["runs as its `launch` says".into()])
}

fn product(factors: impl IntoIterator<Item = Formula>) -> Formula {
    factors.into_iter().fold(1.into(), |product, factor| product.apply(Operator::Mul, factor))
}
