//! From a checked entry point to kernels, and the signature that launches them.

use std::convert::Infallible;

use itertools::Itertools;

use super::ahead::log_exits;
use super::bugs::contain;
use super::finish::{FinishedKernel, FinishedStage, Finisher, Guarded};
use super::variants::variants;
use super::{Call, Choices, Options, kept, parallel, persistent};
use crate::diagnostic::{Diagnostic, Sources, Span};
use crate::ir::{Function, Kernel, Trace};
use crate::schedule;
use crate::schedule::fusion::Fusion;
use crate::signature::{self, EntryKind, Interface, Lifetime, Need, Step};
use crate::transform::stage::{Lineage, Part, Stage, shrink_scratch, split_stages};
use crate::transform::{self, Faults};
use crate::types::Formula;

/// A stage that has been scheduled.
pub struct Planned {
    pub number: usize,
    pub lineage: Lineage,
    pub label: String,
    pub span: Span,
    pub sizes: Vec<Formula>,
    pub operations: Option<Formula>,
    /// When it may share a persistent kernel, if ever.
    pub smallness: Option<Vec<Formula>>,
    pub variants: Vec<schedule::Variant>,
}

/// One entry point, whose kernels have yet to be given names that no other has.
pub struct LoweredEntry {
    pub entry: signature::Entry,
    /// One for each dispatch, in order.
    pub kernels: Vec<Kernel>,
    /// One for each stage, in order.
    pub choices: Vec<Choices>,
}

/// `function` is the entry point with its helpers inlined.
pub fn entry(
    interface: &Interface,
    function: Function,
    sources: &Sources,
    call: Option<Call>,
    options: &Options,
) -> Result<LoweredEntry, Diagnostic> {
    let mut parts = stages_of(function, interface, options);
    let tuning = options.tuning.for_entry(&interface.name, &parts);
    let options = &Options { tuning, ..options.clone() };
    let given = interface.requirements.iter().map(|it| it.condition.clone()).collect_vec();
    if !options.unscheduled {
        if !options.unfused {
            let is_pinned = &|key: &str| options.tuning.has_stage(&interface.name, key);
            let (context, at_any_size) = (options.context(), options.at_any_size);
            parts = Fusion { context, interface, is_pinned, at_any_size }.fuse(parts, &given);
        }
        shrink_scratch(&mut parts, &given);
    }
    let mut parts = map_stages(parts, &given, options.trace, |stage, number, given| {
        plan(interface, stage, number, given, call, options)
    })?;
    let mut stages = Part::stages(&parts).len();
    if !options.unscheduled && !options.unfused && options.context().allows_persistence() {
        persistent::add_persistent_forms(&mut parts, &mut stages);
    }
    log_exits(&mut parts, |stage| &mut stage.variants);

    // Faults are numbered across the entry point, so only this takes the kernels in turn.
    let all = Part::stages(&parts).into_iter().flat_map(|stage| &stage.variants);
    let kernels = all.flat_map(|variant| &variant.dispatches).map(|dispatch| &dispatch.kernel);
    let mut faults = Faults::new(kernels, options.unchecked);
    let parts = Part::try_map(parts, &[], &mut |stage, _| {
        contain(stage.span, || Ok(Some(Guarded::new(stage, &mut faults))))
    })?;
    let finisher = Finisher { sources, call, options, entry: &interface.name, stages };
    let parts = map_stages(parts, &[], options.trace, |stage, _, given| {
        contain(stage.span(), || finisher.stage(stage, given))
    })?;

    let mut lowered = Default::default();
    let steps = steps(parts, &mut lowered);
    let (code, choices) = lowered;
    options.tuning.check_stages(&interface.name, &choices)?;
    let kernels = || code.iter().map(|it| &it.kernel);
    let extensions = code.iter().flat_map(|it| &it.extensions).map(|&it| it.to_owned());
    let mut entry = signature::Entry {
        interface: interface.clone(),
        needs: Need::of_interface(interface),
        steps,
        faults: faults.sites(sources),
        builtins: kernels().flat_map(Kernel::builtin_classes).sorted().dedup().collect(),
        extensions: extensions.sorted().dedup().collect(),
    };
    hoist_needs(&mut entry);
    kept::mark(&mut entry, &code);
    Ok(LoweredEntry { entry, kernels: code.into_iter().map(|it| it.kernel).collect(), choices })
}

/// What every variant of a stage needs, the entry point needs, so a host can refuse it at once.
fn hoist_needs(entry: &mut signature::Entry) {
    let unavoidable = entry.stages().into_iter().flat_map(|stage| {
        let is_shared = |need: &&Need| stage.variants.iter().all(|it| it.needs.contains(need));
        stage.variants.iter().flat_map(|variant| &variant.needs).filter(is_shared)
    });
    let needs = entry.needs.iter().chain(unavoidable).unique().cloned().collect_vec();
    for variant in entry.stages_mut().into_iter().flat_map(|stage| &mut stage.variants) {
        variant.needs.retain(|need| !needs.contains(need));
    }
    entry.needs = needs;
}

/// Schedules a stage. `given` holds whenever it runs.
fn plan(
    interface: &Interface,
    stage: Stage,
    number: usize,
    given: &[Formula],
    call: Option<Call>,
    options: &Options,
) -> Result<Planned, Diagnostic> {
    let span = stage.span;
    // In a stage loop, `given` bounds its variable, which no call settles. Such a stage keeps all its
    // variants, for the loop's persistent form to choose among.
    let call = call.filter(|call| call.passes(given));
    contain(span, || {
        let is_tuned = options.tuning.has_stage(&interface.name, &stage.lineage.key());
        Ok(Planned {
            number,
            lineage: stage.lineage.clone(),
            label: if interface.kind == EntryKind::Kernel { stage.label() } else { "map".into() },
            span,
            sizes: stage.sizes(),
            operations: stage.operations(),
            smallness: persistent::smallness(&stage).filter(|_| !is_tuned),
            variants: variants(interface, stage, given, call, options)?,
        })
    })
}

/// Runs the passes that see an entry point whole, and splits it.
pub fn stages_of(mut function: Function, interface: &Interface, options: &Options) -> Vec<Part> {
    let trace = options.trace;
    trace.after("inline", || &function);
    trace.run("wraps", &mut function, |it| transform::check_wraps(it, interface));
    trace.run("swaps", &mut function, transform::shadow_swapped);
    trace.run("zero", &mut function, |it| transform::zero_outputs(it, interface));
    trace.run("images", &mut function, transform::check_images);
    trace.run("bfloats", &mut function, transform::lower_bfloats);
    trace.run("expand", &mut function, |it| transform::expand(it, options.float));
    trace.run("simplify", &mut function, transform::simplify);
    let has_serial_forms = !(options.unscheduled || options.at_any_size);
    split_stages(function, options.float, has_serial_forms)
}

/// The signature's steps. What else each stage has goes to `lowered`, in order.
fn steps(
    parts: Vec<Part<FinishedStage>>,
    lowered: &mut (Vec<FinishedKernel>, Vec<Choices>),
) -> Vec<Step> {
    let steps = parts.into_iter().map(|part| match part {
        Part::Allocate(scratch) => Step::Allocate(scratch.in_buffer(Lifetime::Call)),
        Part::Swap(tensors) => Step::Swap { tensors },
        Part::Stage(FinishedStage { stage, code, choices }) => {
            lowered.0.extend(code);
            lowered.1.push(choices);
            Step::Stage(stage)
        }
        Part::Repeat { variable, start, end, parts } => {
            Step::Repeat { variable, start, end, steps: steps(parts, lowered) }
        }
        Part::Loop(parts) => Step::Loop { steps: steps(parts, lowered) },
        Part::Break(loops) => Step::Break { loops },
        Part::If { mut condition, then, otherwise } => {
            let (mut then, otherwise) = (steps(then, lowered), steps(otherwise, lowered));
            persistent::move_conditions(&mut condition, &mut then);
            Step::If { condition, then, otherwise }
        }
    });
    steps.collect()
}

/// Replaces all the stages side by side. `replace` also gets each one's number, from 1, and what
/// holds whenever it runs, from `given` on.
fn map_stages<S: Send, T: Send>(
    parts: Vec<Part<S>>,
    given: &[Formula],
    trace: Trace,
    replace: impl Fn(S, usize, &[Formula]) -> Result<T, Diagnostic> + Sync,
) -> Result<Vec<Part<T>>, Diagnostic> {
    let mut stages = Vec::new();
    let Ok(outline) = Part::try_map(parts, given, &mut |stage, given| {
        stages.push((stage, stages.len() + 1, given.to_vec()));
        Ok::<_, Infallible>(Some(()))
    });
    let replace = |(stage, number, given): (S, usize, Vec<_>)| replace(stage, number, &given);
    let mut replaced = parallel::map_traced(trace, stages, replace).into_iter();
    Part::try_map(outline, &[], &mut |(), _| replaced.next().transpose())
}
