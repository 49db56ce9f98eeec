//! The variants of one stage, from the most demanding to one that assumes nothing.

use std::iter;

use itertools::Itertools;

use super::bugs::contain;
use super::tuning::misfit;
use super::{Call, Options, parallel};
use crate::diagnostic::Diagnostic;
use crate::ir::Hint;
use crate::schedule::{
    Context, Variant, Variants, check_hints, schedule, schedule_generally, schedule_plainly,
};
use crate::signature::{EntryKind, Interface, map_extent};
use crate::transform::layout::Assumptions;
use crate::transform::stage::Stage;
use crate::transform::{self, cascade, private, simplify};
use crate::types::{FloatMode, Formula, MAX_RANK, Operator, Profile};

/// Ends the name of the form of a variant that is for long sums.
pub const LONG_SUMS: &str = "_long";
/// A group that fills the sub-groups of any GPU, and that nearly every device allows.
const SMALL_GROUP: u32 = 64;

/// A family of launches that gets fast variants of its own.
#[derive(Default)]
struct Case<'o> {
    name: Option<String>,
    constants: Vec<(String, i32)>,
    conditions: Vec<Formula>,
    tuning: &'o [Hint],
}

/// `given` holds whenever the stage runs. The variants end with the one that a `call` expects.
pub fn variants(
    interface: &Interface,
    stage: Stage,
    given: &[Formula],
    call: Option<Call>,
    options: &Options,
) -> Result<Vec<Variant>, Diagnostic> {
    let cases = cases(interface, &stage.lineage.key(), options);
    cases.iter().try_for_each(|case| check_tuning(&stage, case.tuning))?;
    let is_expected = |variant: &Variant| call.is_some_and(|call| call.expects(variant));
    let mut variants: Vec<_> = (cases.into_iter())
        .map(|case| fast_variants(case, stage.clone(), given, call, options))
        .flatten_ok()
        .take_while_inclusive(|it| !it.as_ref().is_ok_and(is_expected))
        .try_collect()?;
    let needs_general = !variants.last().is_some_and(is_expected);
    // These keep their places, which the names of the kernels go by.
    for variant in variants.iter_mut().filter(|it| call.is_some_and(|call| call.rules_out(it))) {
        variant.dispatches.clear();
    }
    let settled = parallel::map_traced(options.trace, variants, |variant| {
        let settled = || settle(variant, true, call, options.context());
        contain(stage.span, || Ok(in_small_groups(settled(), SMALL_GROUP)))
    });
    let mut variants: Vec<_> = settled.into_iter().try_collect()?;
    if needs_general {
        variants.extend(general_variants(stage, given, options));
    }
    Ok(variants)
}

fn fast_variants<'c>(
    case: Case,
    mut stage: Stage,
    given: &[Formula],
    call: Option<Call<'c>>,
    options: &Options,
) -> Result<Variants<'c>, Diagnostic> {
    let mut conditions = options.trace.run("specialise", &mut stage.function, |function| {
        transform::specialize(function, &case.constants)
    });
    if conditions.is_empty() && !case.constants.is_empty() && case.tuning.is_empty() {
        return Ok(Box::new(iter::empty()));
    }
    conditions.extend(case.conditions);
    conditions.extend(prove(&mut stage, given, true, options));
    let (context, at_any_size) = (options.context(), options.at_any_size);
    let fails = move |all: &[Formula]| !at_any_size && call.is_some_and(|call| call.fails(all));
    // The code for other strides would only slow the driver's build.
    let has_unit_strides = call.is_some_and(|call| call.has_unit_strides(&stage.function));
    let scheduled = match options.unscheduled || stage.is_idle() {
        true => schedule_plainly(stage, context).alone(),
        false => schedule(stage, case.tuning, context, fails)?,
    };
    let variants = scheduled.flat_map(move |mut variant| {
        let preferences = variant.preferences.iter().filter(|_| !at_any_size);
        variant.conditions.splice(..0, conditions.iter().chain(preferences).cloned());
        variant.assumptions.unit_strides |= has_unit_strides;
        variant.unless_kept.retain(|_| !at_any_size);
        variant.name = case.name.iter().cloned().chain([variant.name]).join("_");
        by_sum_length(variant, context.float)
    });
    Ok(Box::new(variants))
}

fn general_variants(mut stage: Stage, given: &[Formula], options: &Options) -> Vec<Variant> {
    let (context, mut variants) = (options.context(), Vec::new());
    prove(&mut stage, given, false, options);
    let general = match options.unscheduled || stage.is_idle() {
        true => schedule_plainly(stage, context),
        false => schedule_generally(stage, context),
    };
    let general = settle(general, false, None, context);
    // Such a device may have no 64-bit integers, and must still take tensors of any strides.
    if options.profile == Profile::Embedded {
        let assumptions = Assumptions { unit_strides: false, narrow: true };
        let narrow = Variant { name: "narrow".into(), assumptions, ..general.clone() };
        variants.push(in_small_groups(narrow, 1));
    }
    if general.dispatches.iter().any(|it| private::needs_small_groups(&it.kernel)) {
        let name = "general_grouped".into();
        variants.push(in_small_groups(Variant { name, ..general.clone() }, SMALL_GROUP));
    }
    variants.push(in_small_groups(general, 1));
    variants
}

fn cases<'o>(interface: &Interface, stage: &str, options: &'o Options) -> Vec<Case<'o>> {
    // The host merges the dimensions of a dense map that no coordinate names.
    let dense = match interface.kind {
        EntryKind::Map { coordinates } => {
            (coordinates.max(1)..MAX_RANK).map(|it| (map_extent(it), 1)).collect()
        }
        EntryKind::Kernel => Vec::new(),
    };
    let special = [&options.specialize[..], &dense].concat();
    let mut cases = Vec::new();
    let results = options.tuning.results.iter().filter(|it| it.entry == interface.name);
    for (tuned, number) in results.unique_by(|tuned| &tuned.sizes).zip(1..) {
        let Some(tuning) = tuned.stages.get(stage) else { continue };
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
    check_hints(&stage.function, &stage.function.body, tuning)
        .map_err(|problem| misfit(problem.message).label(stage.span, "for this stage"))
}

fn prove(stage: &mut Stage, given: &[Formula], settle: bool, options: &Options) -> Vec<Formula> {
    let conditions =
        options.trace.run("prove", &mut stage.function, |it| transform::prove(it, given, settle));
    if options.unchecked {
        transform::trust_indices(&mut stage.function);
    }
    options.trace.run("simplify", &mut stage.function, simplify);
    conditions
}

/// A cascade costs a short sum dear, so where the launch can tell, long sums get a variant apart.
fn by_sum_length(variant: Variant, float: FloatMode) -> Vec<Variant> {
    let is_open = |all: &Vec<Formula>| !all.is_empty() && !all.contains(&0.into());
    let Some(limits) =
        shortness(&variant, cascade::BLOCK).filter(|it| is_open(it) && float != FloatMode::Strict)
    else {
        return vec![variant];
    };
    let mut long = Variant { name: format!("{}{LONG_SUMS}", variant.name), ..variant.clone() };
    long.account = vec![format!("as `{}`, but adds long sums up in blocks", variant.name)];
    let conditions = [variant.conditions, limits].concat();
    vec![Variant { conditions, sum_lengths: Some(Vec::new()), ..variant }, long]
}

/// The conditions under which no sum has more than `most` terms, if the launch can tell.
fn shortness(variant: &Variant, most: u32) -> Option<Vec<Formula>> {
    let (lengths, most) = (variant.sum_lengths.clone()?.into_iter(), i64::from(most));
    let open = lengths.filter(|terms| terms.ceiling().is_none_or(|ceiling| ceiling > most));
    Some(open.map(|terms| terms.apply(Operator::Le, most)).collect())
}

/// Lowers what stayed whole for the scheduler's sake.
fn settle(
    mut variant: Variant,
    may_assume: bool,
    call: Option<Call>,
    Context { float, trace, .. }: Context,
) -> Variant {
    let may_be_long = shortness(&variant, cascade::BLOCK).is_none_or(|limits| !limits.is_empty());
    let limits = shortness(&variant, cascade::FEW_BLOCKS);
    let has_few_blocks = call.zip(limits).is_some_and(|(call, limits)| call.passes(&limits));
    let holds = &|condition: &Formula| call.is_some_and(|call| call.passes([condition]));
    let known = cascade::Known { has_few_blocks, holds };
    for dispatch in &mut variant.dispatches {
        let function = &mut dispatch.kernel.function;
        if float == FloatMode::Strict {
            trace.run("accumulations", function, transform::lower_accumulations);
        }
        if float != FloatMode::Fast {
            trace.run("order", function, transform::keep_order);
        }
        if float != FloatMode::Strict {
            if may_be_long {
                trace.run("cascade", function, |it| cascade::cascade_sums(it, known));
            }
            trace.run("accumulations", function, transform::lower_accumulations);
        }
        variant
            .conditions
            .extend(trace.run("edges", function, |it| transform::lower_edges(it, may_assume)));
        trace.run("simplify", function, simplify);
    }
    variant
}

/// Takes the choice of groups from the driver where there is too much private memory to leave it.
fn in_small_groups(mut variant: Variant, most: u32) -> Variant {
    for dispatch in &mut variant.dispatches {
        private::limit_groups(&mut dispatch.kernel, &mut dispatch.global, most);
    }
    variant
}
