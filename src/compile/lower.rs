//! From checked entry points to kernels, and the signature that launches them.

use std::collections::HashSet;

use itertools::Itertools;

use super::variants::{Way, ways};
use super::{Lowered, Options};
use crate::builtin::is_reserved;
use crate::diagnostic::{Diagnostic, Sources, Span};
use crate::ir::{Function, Kernel};
use crate::signature::{self, Argument, Dispatch, EntryKind, Interface, Signature, Step, Variant};
use crate::transform::schedule::{Scheduled, Work};
use crate::transform::stage::{Part, split_stages};
use crate::transform::{self, Faults};
use crate::types::{Formula, Operator};

/// A stage that has been scheduled.
struct Planned {
    number: usize,
    label: String,
    span: Span,
    sizes: Vec<Formula>,
    operations: Option<Formula>,
    ways: Vec<Way>,
}

pub struct Lowering<'a> {
    sources: &'a Sources,
    options: &'a Options,
    lowered: Lowered,
    /// The names of the kernels so far.
    names: HashSet<String>,
}

impl<'a> Lowering<'a> {
    pub fn new(sources: &'a Sources, options: &'a Options) -> Self {
        let Options { target, float, .. } = *options;
        let signature =
            Signature { version: signature::VERSION, target, float, entries: Vec::new() };
        let lowered = Lowered { signature, kernels: Vec::new(), choices: Vec::new() };
        Self { sources, options, lowered, names: HashSet::new() }
    }

    pub fn finish(self) -> Lowered {
        self.lowered
    }

    /// `function` is the entry point with its helpers inlined.
    pub fn entry(&mut self, interface: &Interface, function: Function) -> Result<(), Diagnostic> {
        let parts = split_stages(prepare(function, interface, self.options), self.options.float);
        let given = interface.requirements.iter().map(|it| it.condition.clone()).collect_vec();
        let mut stages = 0;
        let parts = self.plan(interface, parts, &given, &mut stages)?;
        let all_ways = Part::stages(&parts).into_iter().flat_map(|stage| &stage.ways);
        let kernels = all_ways.flat_map(|way| &way.scheduled.works).map(|work| &work.kernel);
        let faults = Faults::new(kernels, self.options.unchecked);
        let first_kernel = self.lowered.kernels.len();
        let mut finisher = Finisher { lowering: self, entry: &interface.name, stages, faults };
        let steps = finisher.steps(parts);
        let faults = finisher.faults.sites(self.sources);
        let kernels = &self.lowered.kernels[first_kernel..];
        let extensions = kernels.iter().flat_map(Kernel::extensions).map(String::from);
        self.lowered.signature.entries.push(signature::Entry {
            interface: interface.clone(),
            steps,
            faults,
            builtins: kernels.iter().flat_map(Kernel::builtin_classes).sorted().dedup().collect(),
            extensions: extensions.sorted().dedup().collect(),
        });
        Ok(())
    }

    /// Schedules every stage. `given` holds whenever they run, and `stages` counts them.
    fn plan(
        &self,
        interface: &Interface,
        parts: Vec<Part>,
        given: &[Formula],
        stages: &mut usize,
    ) -> Result<Vec<Part<Planned>>, Diagnostic> {
        let planned = parts.into_iter().map(|part| match part {
            Part::Allocate(scratch) => Ok(Part::Allocate(scratch)),
            Part::Swap(tensors) => Ok(Part::Swap(tensors)),
            Part::Repeat { variable, start, end, parts } => {
                let bounds =
                    [(Operator::Ge, &start), (Operator::Lt, &end)].map(|(comparison, bound)| {
                        Formula::name(&variable).apply(comparison, bound.clone())
                    });
                let parts = self.plan(interface, parts, &[given, &bounds].concat(), stages)?;
                Ok(Part::Repeat { variable, start, end, parts })
            }
            Part::Stage(stage) => {
                *stages += 1;
                let label =
                    if interface.kind == EntryKind::Kernel { stage.label() } else { "map".into() };
                let (span, sizes) = (stage.span, stage.sizes());
                let operations = stage.operations();
                let ways = ways(interface, *stages, stage, given, self.options)?;
                Ok(Part::Stage(Planned { number: *stages, label, span, sizes, operations, ways }))
            }
        });
        planned.collect()
    }

    /// A name for a kernel that OpenCL C allows and no other has.
    fn kernel_name(&mut self, wanted: String) -> String {
        let wanted = if is_reserved(&wanted) { format!("kernel_{wanted}") } else { wanted };
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        let mut names = [wanted.clone()].into_iter().chain(numbered);
        names.find(|name| self.names.insert(name.clone())).expect("there is no end of numbers")
    }
}

/// The passes that see an entry point whole.
pub fn prepare(mut function: Function, interface: &Interface, options: &Options) -> Function {
    transform::check_wraps(&mut function, interface);
    transform::shadow_swapped(&mut function);
    transform::zero_outputs(&mut function, interface);
    transform::check_images(&mut function);
    transform::expand(&mut function, options.float);
    transform::simplify(&mut function);
    function
}

/// Takes the scheduled kernels of one entry point the rest of the way.
struct Finisher<'l, 'a> {
    lowering: &'l mut Lowering<'a>,
    entry: &'l str,
    stages: usize,
    faults: Faults,
}

impl Finisher<'_, '_> {
    fn steps(&mut self, parts: Vec<Part<Planned>>) -> Vec<Step> {
        let steps = parts.into_iter().map(|part| match part {
            Part::Allocate(scratch) => Step::Allocate(scratch),
            Part::Swap(tensors) => Step::Swap { tensors },
            Part::Stage(stage) => Step::Stage(self.stage(stage)),
            Part::Repeat { variable, start, end, parts } => {
                Step::Repeat { variable, start, end, steps: self.steps(parts) }
            }
        });
        steps.collect()
    }

    fn stage(
        &mut self,
        Planned { number, label, span, sizes, operations, ways }: Planned,
    ) -> signature::Stage {
        let stem = match self.stages {
            1 => self.entry.to_owned(),
            _ => format!("{}_stage{number}", self.entry),
        };
        let mut variants = Vec::<Variant>::new();
        for Way { name, mut scheduled } in ways {
            let stem = if variants.is_empty() { stem.clone() } else { format!("{stem}_{name}") };
            self.lowering.lowered.choices.push(super::Choice {
                stage: number,
                variant: name.clone(),
                settings: std::mem::take(&mut scheduled.settings),
                account: std::mem::take(&mut scheduled.account),
            });
            let variant = self.variant(name, &stem, scheduled);
            // A device can still refuse a variant for the size of its work-groups.
            let mut groups = variant.dispatches.iter().flat_map(|it| it.local.iter().flatten());
            let always_runs = variant.conditions.is_empty() && groups.all(|&size| size == 1);
            variants.push(variant);
            if always_runs {
                break;
            }
        }
        signature::Stage {
            label,
            location: self.lowering.sources.locate(span),
            sizes,
            operations,
            variants,
        }
    }

    fn variant(&mut self, name: String, stem: &str, scheduled: Scheduled) -> Variant {
        let Scheduled { works, scratch, mut conditions, assumptions, .. } = scheduled;
        let mut dispatches = Vec::new();
        for Work { role, mut kernel, global } in works {
            let fault_record = transform::guard(&mut kernel, &mut self.faults);
            conditions.extend(transform::flatten(&mut kernel.function, assumptions));
            transform::simplify(&mut kernel.function);
            if kernel.function.body.instructions.is_empty() {
                continue;
            }
            let sources = transform::declare_arguments(&mut kernel.function, fault_record);
            transform::legalise(&mut kernel, self.lowering.options.float);
            debug_assert_eq!(kernel.function.verify(), Ok(()), "{kernel}");
            kernel.function.name =
                self.lowering.kernel_name([stem].into_iter().chain(role).join("_"));
            let arguments = kernel.argument_types().into_iter().zip(sources);
            dispatches.push(Dispatch {
                function: kernel.function.name.clone(),
                arguments: arguments.map(|(ty, source)| Argument { ty, source }).collect(),
                global,
                local: kernel.group.clone(),
                local_bytes: kernel.local_bytes(),
            });
            self.lowering.lowered.kernels.push(kernel);
        }
        let conditions =
            conditions.into_iter().filter(|it| it.as_constant().is_none_or(|holds| holds == 0));
        Variant { name, conditions: conditions.unique().collect(), scratch, dispatches }
    }
}
