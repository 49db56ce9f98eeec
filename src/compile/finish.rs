//! From a scheduled stage to legalised kernels, and the stage's part of the signature.

use std::collections::BTreeSet;
use std::mem;

use itertools::{Itertools, izip};

use super::bugs::contain;
use super::conditions::essential;
use super::lower::Planned;
use super::{Call, Choice, Choices, Options, kept, parallel};
use crate::diagnostic::{Code, Diagnostic, Sources, Span};
use crate::ir::{Function, Kernel, Object};
use crate::schedule::{self, Role};
use crate::signature::{
    Allocation, Argument, Dispatch, DriverOption, Lifetime, Limits, Need, Source, Stage, Variant,
};
use crate::transform::layout::{self, Spilled};
use crate::transform::{self, Faults};
use crate::types::{Formula, Profile};

/// A stage whose checks have become branches.
pub struct Guarded {
    stage: Planned,
    /// For each dispatch of each variant, its fault record if it needs one.
    records: Vec<Vec<Option<Object>>>,
}

pub struct FinishedStage {
    pub stage: Stage,
    /// One for each dispatch, in order.
    pub code: Vec<FinishedKernel>,
    pub choices: Choices,
}

/// What a dispatch runs.
pub struct FinishedKernel {
    pub kernel: Kernel,
    /// The host's names for what it writes.
    pub writes: Vec<String>,
    pub extensions: BTreeSet<&'static str>,
}

/// What the stages of one entry point share.
pub struct Finisher<'a> {
    pub sources: &'a Sources,
    pub call: Option<Call<'a>>,
    pub options: &'a Options,
    pub entry: &'a str,
    /// How many there are.
    pub stages: usize,
}

impl Guarded {
    pub fn new(mut stage: Planned, faults: &mut Faults) -> Self {
        let records = stage.variants.iter_mut().map(|variant| {
            let dispatches = variant.dispatches.iter_mut();
            dispatches.map(|it| transform::guard(&mut it.kernel, faults)).collect()
        });
        Self { records: records.collect(), stage }
    }

    pub fn span(&self) -> Span {
        self.stage.span
    }
}

impl Finisher<'_> {
    /// `given` holds whenever the stage runs.
    pub fn stage(
        &self,
        Guarded { stage, records }: Guarded,
        given: &[Formula],
    ) -> Result<FinishedStage, Diagnostic> {
        let Planned {
            number, lineage, label, span, sizes, operations, variants: scheduled, ..
        } = stage;
        let stem = match self.stages {
            1 => self.entry.to_owned(),
            _ => format!("{}_stage{number}", self.entry),
        };
        let last = scheduled.last().into_iter().flat_map(|variant| &variant.dispatches);
        let mut unavoidable =
            last.flat_map(|it| it.kernel.extensions()).map(Need::extension).collect_vec();
        // Only the embedded profile has a variant whose purpose is to do without them.
        unavoidable.extend((self.options.profile != Profile::Embedded).then(Need::long_integers));

        let (count, work) = (scheduled.len(), izip!(0.., scheduled, records));
        let finish = |(rank, mut it, records): (usize, schedule::Variant, _)| {
            let choice = Choice {
                variant: it.name.clone(),
                settings: mem::take(&mut it.settings),
                account: mem::take(&mut it.account),
            };
            let stem = if rank == 0 { stem.clone() } else { format!("{stem}_{}", it.name) };
            contain(span, || Ok((self.variant(&stem, it, records), choice)))
        };
        let finished = match self.call {
            None => parallel::map_traced(self.options.trace, work.collect(), finish),
            // No stage is left with none, since a persistent form's branch takes its conditions.
            Some(call) => work
                .filter(|(rank, it, _)| {
                    rank + 1 == count || !(call.fails(given) || call.rules_out(it))
                })
                .map(finish)
                .take_while_inclusive(|it| it.as_ref().is_ok_and(|((it, _), _)| !call.takes(it)))
                .collect(),
        };

        let (mut variants, mut code, mut choices) = (Vec::new(), Vec::new(), Vec::new());
        for outcome in finished {
            let ((variant, own), choice) = outcome?;
            check_argument_count(&variant, span)?;
            let is_last = always_runs(&variant, &unavoidable);
            variants.push(variant);
            code.extend(own);
            choices.push(choice);
            if is_last {
                break;
            }
        }
        let location = self.sources.locate(span);
        let stage = Stage { label, location, sizes, operations, variants };
        Ok(FinishedStage { stage, code, choices: Choices { lineage, variants: choices } })
    }

    fn variant(
        &self,
        stem: &str,
        mut variant: schedule::Variant,
        records: Vec<Option<Object>>,
    ) -> (Variant, Vec<FinishedKernel>) {
        let &Options { profile, float, .. } = self.options;
        let (dispatches, code): (Vec<_>, Vec<_>) =
            izip!(mem::take(&mut variant.dispatches), records)
                .filter_map(|(dispatch, record)| {
                    self.dispatch(stem, dispatch, record, &mut variant)
                })
                .unzip();
        let schedule::Variant { name, scratch, conditions, unless_kept, reads_texels, .. } =
            variant;

        let extensions = code.iter().flat_map(|it| &it.extensions).copied().unique().collect_vec();
        let demands = code.iter().flat_map(|it| it.kernel.demands().needs(profile));
        let needs = extensions.iter().map(|name| Need::extension(name)).chain(demands);
        let needs = needs.chain(reads_texels.then(Need::images)).unique().collect();
        let mut options = DriverOption::for_kernels(float, &extensions);
        if code.iter().any(|it| it.kernel.has_dot_products()) {
            DriverOption::allow_dot_products(&mut options, profile.target());
        }
        let scratch = scratch.into_iter().map(|tensor| {
            let otherwise = unless_kept.iter().filter(|(name, _)| *name == tensor.name);
            let otherwise = essential(otherwise.map(|(_, condition)| condition.clone()).collect());
            let kept = (!otherwise.is_empty()).then(|| kept::wanted(otherwise));
            Allocation { kept, ..tensor.in_buffer(Lifetime::Variant) }
        });
        let (conditions, scratch) = (essential(conditions), scratch.collect());
        (Variant { name, conditions, needs, options, scratch, dispatches }, code)
    }

    /// Adds to `variant` the scratch and conditions that this calls for. An idle kernel gives nothing.
    fn dispatch(
        &self,
        stem: &str,
        schedule::Dispatch { role, mut kernel, global }: schedule::Dispatch,
        fault_record: Option<Object>,
        variant: &mut schedule::Variant,
    ) -> Option<(Dispatch, FinishedKernel)> {
        let &Options { profile, float, trace, .. } = self.options;
        let &mut schedule::Variant {
            ref mut scratch,
            ref mut conditions,
            ref streams,
            reads_texels,
            assumptions,
            ..
        } = variant;
        transform::private::spill_arrays(&mut kernel, &global, scratch);
        let writes = kept::writes(&kernel);
        let is_alone = kernel.is_alone_in_group();
        let (function, limits) = (&mut kernel.function, Limits::of(profile));
        trace.after("guard", || &*function);
        let spilled = Spilled::of(function, limits);
        let images = reads_texels.then(|| transform::readable_as_texels(function));
        let images = images.into_iter().flatten().map(|it| function[it].clone()).collect_vec();
        let flatten = |it: &mut Function| transform::flatten(it, assumptions, &spilled, is_alone);
        conditions.extend(trace.run("flatten", function, flatten));
        trace.run("simplify", function, transform::simplify);
        if assumptions.narrow && profile == Profile::Embedded {
            conditions.extend(trace.run("narrow", function, |it| layout::narrow(it, &global)));
            trace.run("simplify", function, transform::simplify);
        }
        if reads_texels {
            let read = |it: &mut Function| transform::read_as_texels(it, &images);
            conditions.extend(trace.run("texels", function, read));
        }
        if kernel.is_idle() {
            return None;
        }
        let mut unnamed = spilled.into_sources();
        unnamed.extend(fault_record.map(|record| (record, Source::FaultRecord)));
        let sources = transform::declare_arguments(&mut kernel.function, unnamed, limits);
        transform::legalise(&mut kernel, float);
        trace.after("legalise", || &kernel.function);
        for stream in streams.iter().filter(|it| !writes.iter().any(|name| name == it.name())) {
            trace.run("prefetch", &mut kernel.function, |it| stream.prefetch(it));
        }
        if is_alone {
            let is_join = role == Some(Role::Join);
            trace.run("roll", &mut kernel.function, |it| transform::roll_tails(it, is_join));
        }

        let names = crate::backend::parameter_names(&kernel.function);
        let arguments = izip!(kernel.argument_types(), names, sources)
            .map(|(ty, name, source)| Argument { ty, identifier: Some(name), source });
        let dispatch = Dispatch {
            function: [stem].into_iter().chain(role.map(Role::name)).join("_"),
            arguments: arguments.collect(),
            global,
            local: kernel.group.clone(),
            local_bytes: kernel.local_bytes(),
            has_effects: kernel.has_effects(|object| {
                let name = &kernel.function[object].name;
                Some(object) == fault_record || scratch.iter().any(|it| it.name == *name)
            }),
            fills: None,
        };
        Some((dispatch, FinishedKernel { extensions: kernel.extensions(), kernel, writes }))
    }
}

/// A device can still refuse a variant for its needs, or the size of its work-groups.
fn always_runs(variant: &Variant, unavoidable: &[Need]) -> bool {
    let mut groups = variant.dispatches.iter().flat_map(|it| it.local.iter().flatten());
    variant.conditions.is_empty()
        && variant.scratch.iter().all(|it| it.kept.is_none())
        && groups.all(|&size| size == 1)
        && variant.needs.iter().all(|need| unavoidable.contains(need))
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
