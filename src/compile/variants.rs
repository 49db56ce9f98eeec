//! The ways in which one stage is compiled, from the most demanding to one that assumes nothing.

use itertools::Itertools;

use super::Options;
use crate::diagnostic::Diagnostic;
use crate::ir::Hint;
use crate::schedule::{Scheduled, check_hints, schedule, schedule_generally, schedule_plainly};
use crate::signature::{EntryKind, Interface, map_extent};
use crate::transform::stage::Stage;
use crate::transform::{self, simplify};
use crate::types::{Formula, MAX_RANK};

pub struct Way {
    pub name: String,
    pub scheduled: Scheduled,
}

/// A family of launches that gets fast variants of its own.
#[derive(Default)]
struct Case<'o> {
    name: Option<String>,
    constants: Vec<(String, i32)>,
    conditions: Vec<Formula>,
    tuning: &'o [Hint],
}

/// `given` holds whenever the stage runs.
pub fn ways(
    interface: &Interface,
    number: usize,
    stage: Stage,
    given: &[Formula],
    options: &Options,
) -> Result<Vec<Way>, Diagnostic> {
    let mut ways = Vec::new();
    for case in cases(interface, number, options) {
        check_tuning(&stage, case.tuning)?;
        let mut stage = stage.clone();
        let mut conditions = transform::specialize(&mut stage.function, &case.constants);
        if conditions.is_empty() && !case.constants.is_empty() && case.tuning.is_empty() {
            continue;
        }
        conditions.extend(case.conditions);
        conditions.extend(prove(&mut stage, given, true, options));
        let schedules = match options.unscheduled || stage.is_idle() {
            true => vec![Scheduled { name: "fast", ..schedule_plainly(stage) }],
            false => schedule(stage, options.profile.target(), options.float, case.tuning)?,
        };
        for mut scheduled in schedules {
            scheduled.conditions.splice(..0, conditions.iter().cloned());
            let name = case
                .name
                .as_ref()
                .map_or(scheduled.name.into(), |case| format!("{case}_{}", scheduled.name));
            ways.push(Way { name, scheduled: settle(scheduled, true) });
        }
    }
    let mut stage = stage;
    prove(&mut stage, given, false, options);
    let general = match options.unscheduled || stage.is_idle() {
        true => schedule_plainly(stage),
        false => schedule_generally(stage, options.profile.target(), options.float),
    };
    ways.push(Way { name: general.name.into(), scheduled: settle(general, false) });
    Ok(ways)
}

fn cases<'o>(interface: &Interface, stage: usize, options: &'o Options) -> Vec<Case<'o>> {
    // The host merges the dimensions of a dense map that no coordinate names.
    let dense = match interface.kind {
        EntryKind::Map { coordinates } => {
            (coordinates.max(1)..MAX_RANK).map(|it| (map_extent(it), 1)).collect()
        }
        EntryKind::Kernel => Vec::new(),
    };
    let special = [&options.specialize[..], &dense].concat();
    let mut cases = Vec::new();
    let results = options
        .tuning
        .results
        .iter()
        .filter(|it| it.entry == interface.name && it.target == options.profile.target());
    for (tuned, number) in results.unique_by(|tuned| &tuned.sizes).zip(1..) {
        let Some(tuning) = tuned.stages.get(&stage) else { continue };
        let (constants, conditions) = tuned.limits();
        cases.push(Case { name: Some(format!("tuned{number}")), constants, conditions, tuning });
    }
    if !options.specialize.is_empty() {
        cases.push(Case { name: Some("special".into()), constants: special, ..Case::default() });
    }
    if !dense.is_empty() {
        cases.push(Case { name: Some("dense".into()), constants: dense, ..Case::default() });
    }
    cases.push(Case::default());
    cases
}

fn check_tuning(stage: &Stage, tuning: &[Hint]) -> Result<(), Diagnostic> {
    let Some(work) = stage.function.body.instructions.last() else { return Ok(()) };
    check_hints(&stage.function, work, tuning).map_err(|Diagnostic { code, message, .. }| {
        Diagnostic::new(code, format!("the tuning does not fit the program: {message}"))
            .label(stage.span, "for this stage")
            .hint("run `quern tune` again")
    })
}

fn prove(stage: &mut Stage, given: &[Formula], settle: bool, options: &Options) -> Vec<Formula> {
    let conditions = transform::prove(&mut stage.function, given, settle);
    if options.unchecked {
        transform::trust_indices(&mut stage.function);
    }
    simplify(&mut stage.function);
    conditions
}

/// Lowers what stayed whole for the scheduler's sake.
fn settle(mut scheduled: Scheduled, may_assume: bool) -> Scheduled {
    for work in &mut scheduled.works {
        let function = &mut work.kernel.function;
        transform::lower_accumulations(function);
        scheduled.conditions.extend(transform::lower_edges(function, may_assume));
        simplify(function);
    }
    scheduled
}
