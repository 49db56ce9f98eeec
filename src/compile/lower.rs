//! From a checked entry point to kernels, and the signature that launches them.

use itertools::Itertools;

use super::ahead::log_exits;
use super::bugs::contain;
use super::conditions::essential;
use super::variants::variants;
use super::{Choice, Choices, Options, kept, persistent};
use crate::diagnostic::{Code, Diagnostic, Sources, Span};
use crate::ir::{Function, Kernel, Trace};
use crate::schedule;
use crate::schedule::fusion::Fusion;
use crate::signature::{
    self, Allocation, Argument, Dispatch, DriverOption, EntryKind, Interface, Lifetime, Limits,
    Need, Source, Step, Variant,
};
use crate::transform::layout::{self, Spilled};
use crate::transform::stage::{Lineage, Part, shrink_scratch, split_stages};
use crate::transform::{self, Faults};
use crate::types::{FloatMode, Formula, Profile};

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
    options: &Options,
) -> Result<LoweredEntry, Diagnostic> {
    let mut parts = split_stages(prepare(function, interface, options), options.float);
    let given = interface.requirements.iter().map(|it| it.condition.clone()).collect_vec();
    if !options.unscheduled {
        if !options.unfused {
            let is_pinned = &|key: &str| options.tuning.has_stage(&interface.name, key);
            let (context, at_any_size) = (options.context(), options.at_any_size);
            parts = Fusion { context, interface, is_pinned, at_any_size }.fuse(parts, &given);
        }
        shrink_scratch(&mut parts, &given);
    }
    let mut stages = 0;
    let mut parts = plan(interface, parts, &given, &mut stages, options)?;
    if !options.unscheduled && !options.unfused && options.context().allows_persistence() {
        persistent::add_persistent_forms(&mut parts, &mut stages);
    }
    log_exits(&mut parts, |stage| &mut stage.variants);
    let all = Part::stages(&parts).into_iter().flat_map(|stage| &stage.variants);
    let kernels = all.flat_map(|variant| &variant.dispatches).map(|dispatch| &dispatch.kernel);
    let mut finisher = Finisher {
        sources,
        profile: options.profile,
        float: options.float,
        trace: options.trace,
        entry: &interface.name,
        stages,
        faults: Faults::new(kernels, options.unchecked),
        kernels: Vec::new(),
        writes: Vec::new(),
        choices: Vec::new(),
    };
    let steps = finisher.steps(parts)?;
    let Finisher { faults, kernels, writes, choices, .. } = finisher;
    let extensions = kernels.iter().flat_map(Kernel::extensions).map(String::from);
    let mut entry = signature::Entry {
        interface: interface.clone(),
        needs: Need::of_interface(interface),
        steps,
        faults: faults.sites(sources),
        builtins: kernels.iter().flat_map(Kernel::builtin_classes).sorted().dedup().collect(),
        extensions: extensions.sorted().dedup().collect(),
    };
    hoist_needs(&mut entry);
    kept::mark(&mut entry, &kernels, &writes);
    Ok(LoweredEntry { entry, kernels, choices })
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

/// Schedules every stage. `given` holds whenever they run, and `stages` counts them.
fn plan(
    interface: &Interface,
    parts: Vec<Part>,
    given: &[Formula],
    stages: &mut usize,
    options: &Options,
) -> Result<Vec<Part<Planned>>, Diagnostic> {
    Part::try_map(parts, given, &mut |stage, given| {
        *stages += 1;
        let label = if interface.kind == EntryKind::Kernel { stage.label() } else { "map".into() };
        let (span, sizes) = (stage.span, stage.sizes());
        let (operations, lineage) = (stage.operations(), stage.lineage.clone());
        let is_tuned = options.tuning.has_stage(&interface.name, &lineage.key());
        let smallness = persistent::smallness(&stage).filter(|_| !is_tuned);
        let variants = contain(span, || variants(interface, stage, given, options))?;
        Ok(Some(Planned {
            number: *stages,
            lineage,
            label,
            span,
            sizes,
            operations,
            smallness,
            variants,
        }))
    })
}

/// The passes that see an entry point whole.
pub fn prepare(mut function: Function, interface: &Interface, options: &Options) -> Function {
    let trace = options.trace;
    trace.after("inline", || &function);
    trace.run("wraps", &mut function, |it| transform::check_wraps(it, interface));
    trace.run("swaps", &mut function, transform::shadow_swapped);
    trace.run("zero", &mut function, |it| transform::zero_outputs(it, interface));
    trace.run("images", &mut function, transform::check_images);
    trace.run("bfloats", &mut function, transform::lower_bfloats);
    trace.run("expand", &mut function, |it| transform::expand(it, options.float));
    trace.run("simplify", &mut function, transform::simplify);
    function
}

/// Takes the scheduled kernels of one entry point the rest of the way.
struct Finisher<'a> {
    sources: &'a Sources,
    profile: Profile,
    float: FloatMode,
    trace: Trace,
    entry: &'a str,
    stages: usize,
    faults: Faults,
    kernels: Vec<Kernel>,
    /// What each of those writes.
    writes: Vec<Vec<String>>,
    choices: Vec<Choices>,
}

impl Finisher<'_> {
    fn steps(&mut self, parts: Vec<Part<Planned>>) -> Result<Vec<Step>, Diagnostic> {
        let steps = parts.into_iter().map(|part| match part {
            Part::Allocate(scratch) => Ok(Step::Allocate(scratch.in_buffer(Lifetime::Call))),
            Part::Swap(tensors) => Ok(Step::Swap { tensors }),
            Part::Stage(stage) => contain(stage.span, || self.stage(stage)).map(Step::Stage),
            Part::Repeat { variable, start, end, parts } => {
                Ok(Step::Repeat { variable, start, end, steps: self.steps(parts)? })
            }
            Part::Loop(parts) => Ok(Step::Loop { steps: self.steps(parts)? }),
            Part::Break(loops) => Ok(Step::Break { loops }),
            Part::If { mut condition, then, otherwise } => {
                let (mut then, otherwise) = (self.steps(then)?, self.steps(otherwise)?);
                persistent::move_conditions(&mut condition, &mut then);
                Ok(Step::If { condition, then, otherwise })
            }
        });
        steps.collect()
    }

    fn stage(
        &mut self,
        Planned { number, lineage, label, span, sizes, operations, variants: scheduled, .. }: Planned,
    ) -> Result<signature::Stage, Diagnostic> {
        let stem = match self.stages {
            1 => self.entry.to_owned(),
            _ => format!("{}_stage{number}", self.entry),
        };
        let last = scheduled.last().into_iter().flat_map(|variant| &variant.dispatches);
        let mut unavoidable =
            last.flat_map(|it| it.kernel.extensions()).map(Need::extension).collect_vec();
        // Only the embedded profile has a variant whose purpose is to do without them.
        unavoidable.extend((self.profile != Profile::Embedded).then(Need::long_integers));
        let (mut variants, mut choices) = (Vec::<Variant>::new(), Vec::new());
        for mut scheduled in scheduled {
            let name = scheduled.name.clone();
            let stem = if variants.is_empty() { stem.clone() } else { format!("{stem}_{name}") };
            choices.push(Choice {
                variant: name.clone(),
                settings: std::mem::take(&mut scheduled.settings),
                account: std::mem::take(&mut scheduled.account),
            });
            let variant = self.variant(&stem, scheduled);
            check_argument_count(&variant, span)?;
            // A device can still refuse a variant for its needs, or the size of its work-groups.
            let mut groups = variant.dispatches.iter().flat_map(|it| it.local.iter().flatten());
            let always_runs = variant.conditions.is_empty()
                && variant.scratch.iter().all(|it| it.kept.is_none())
                && groups.all(|&size| size == 1)
                && variant.needs.iter().all(|need| unavoidable.contains(need));
            variants.push(variant);
            if always_runs {
                break;
            }
        }
        self.choices.push(Choices { lineage, variants: choices });
        Ok(signature::Stage {
            label,
            location: self.sources.locate(span),
            sizes,
            operations,
            variants,
        })
    }

    fn variant(&mut self, stem: &str, scheduled: schedule::Variant) -> Variant {
        let schedule::Variant {
            name,
            dispatches: kernels,
            mut scratch,
            mut conditions,
            unless_kept,
            streams,
            reads_texels,
            assumptions,
            ..
        } = scheduled;
        let (mut dispatches, first) = (Vec::new(), self.kernels.len());
        for schedule::Dispatch { role, mut kernel, global } in kernels {
            let fault_record = transform::guard(&mut kernel, &mut self.faults);
            transform::private::spill_arrays(&mut kernel, &global, &mut scratch);
            let writes = kept::writes(&kernel);
            let (function, limits) = (&mut kernel.function, Limits::of(self.profile));
            self.trace.after("guard", || &*function);
            let spilled = Spilled::of(function, limits);
            let images = reads_texels.then(|| transform::readable_as_texels(function));
            let images = images.into_iter().flatten().map(|it| function[it].clone()).collect_vec();
            conditions.extend(
                self.trace
                    .run("flatten", function, |it| transform::flatten(it, assumptions, &spilled)),
            );
            self.trace.run("simplify", function, transform::simplify);
            if assumptions.narrow && self.profile == Profile::Embedded {
                conditions
                    .extend(self.trace.run("narrow", function, |it| layout::narrow(it, &global)));
                self.trace.run("simplify", function, transform::simplify);
            }
            if reads_texels {
                let read = |it: &mut Function| transform::read_as_texels(it, &images);
                conditions.extend(self.trace.run("texels", function, read));
            }
            if kernel.is_idle() {
                continue;
            }
            let mut unnamed = spilled.into_sources();
            unnamed.extend(fault_record.map(|record| (record, Source::FaultRecord)));
            let sources = transform::declare_arguments(&mut kernel.function, unnamed, limits);
            transform::legalise(&mut kernel, self.float);
            self.trace.after("legalise", || &kernel.function);
            for stream in streams.iter().filter(|it| !writes.iter().any(|name| name == it.name())) {
                self.trace.run("prefetch", &mut kernel.function, |it| stream.prefetch(it));
            }

            let names = crate::backend::parameter_names(&kernel.function);
            let arguments = itertools::izip!(kernel.argument_types(), names, sources)
                .map(|(ty, name, source)| Argument { ty, identifier: Some(name), source });
            dispatches.push(Dispatch {
                function: [stem].into_iter().chain(role).join("_"),
                arguments: arguments.collect(),
                global,
                local: kernel.group.clone(),
                local_bytes: kernel.local_bytes(),
                has_effects: kernel.has_effects(|object| {
                    let name = &kernel.function[object].name;
                    Some(object) == fault_record || scratch.iter().any(|it| it.name == *name)
                }),
                fills: None,
            });
            self.kernels.push(kernel);
            self.writes.push(writes);
        }
        let extensions =
            self.kernels[first..].iter().flat_map(Kernel::extensions).unique().collect_vec();
        let demands = self.kernels[first..].iter().flat_map(|it| it.demands().needs(self.profile));
        let mut options = DriverOption::for_kernels(self.float, &extensions);
        if self.kernels[first..].iter().any(Kernel::has_dot_products) {
            DriverOption::allow_dot_products(&mut options, self.profile.target());
        }
        let scratch = scratch.into_iter().map(|tensor| {
            let otherwise = unless_kept.iter().filter(|(name, _)| *name == tensor.name);
            let otherwise = essential(otherwise.map(|(_, condition)| condition.clone()).collect());
            let kept = (!otherwise.is_empty()).then(|| kept::wanted(otherwise));
            Allocation { kept, ..tensor.in_buffer(Lifetime::Variant) }
        });
        Variant {
            name,
            conditions: essential(conditions),
            needs: extensions
                .iter()
                .map(|name| Need::extension(name))
                .chain(demands)
                .chain(reads_texels.then(Need::images))
                .unique()
                .collect(),
            options,
            scratch: scratch.collect(),
            dispatches,
        }
    }
}

/// Values can be packed into buffers, but each tensor, image and sampler is an argument.
fn check_argument_count(variant: &Variant, span: Span) -> Result<(), Diagnostic> {
    let (counts, most) =
        (variant.dispatches.iter().map(|it| it.arguments.len()), Limits::ARGUMENTS);
    match counts.max().filter(|&count| count > most) {
        Some(count) => Err(Diagnostic::new(Code::Limit, "this stage uses too many tensors")
            .label(span, format!("its kernel has {count} arguments, and the limit is {most}"))
            .hint("stack tensors of one shape along a new axis, or split the stage")),
        None => Ok(()),
    }
}
