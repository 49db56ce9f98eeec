//! Finds the scratch tensors that follow from parameters alone, which a host may keep between calls.
//!
//! It asks only what each dispatch reads and writes, so it serves panels, padded copies and the
//! author's own scratch alike.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::finish::FinishedKernel;
use crate::ir::{Kernel, ObjectKind};
use crate::signature::{
    Allocation, Condition, Dispatch, Entry, Interface, Kept, ParameterKind, Scratch, Source, Step,
};
use crate::types::{Direction, Formula};

/// A dispatch, with its code and its place in the entry point.
struct Run<'a> {
    stage: usize,
    variant: usize,
    /// Its variant's own scratch.
    scratch: &'a [Allocation],
    dispatch: &'a Dispatch,
    kernel: &'a Kernel,
    writes: &'a [String],
}

/// The host's names for what a kernel writes beyond its group. It must not be laid out yet.
pub fn writes(Kernel { function, .. }: &Kernel) -> Vec<String> {
    let written = function.body.walk().flat_map(|it| it.op.written(function)).unique();
    let objects = written.map(|object| &function[object]);
    let seen = objects.filter(|it| !matches!(it.kind, ObjectKind::Private | ObjectKind::Local));
    seen.map(|it| it.name.clone()).collect()
}

/// Stands in for what [`mark`] will find of a tensor whose variant has further conditions unless it
/// is kept.
pub fn wanted(otherwise: Vec<Formula>) -> Kept {
    Kept { from: Vec::new(), form: String::new(), key: Vec::new(), otherwise }
}

/// Says which scratch can be kept, and what fills it. There is code for each dispatch.
pub fn mark(entry: &mut Entry, code: &[FinishedKernel]) {
    let runs = runs(entry, code);
    let mut fills = vec![None; runs.len()];
    let (mut lasting, mut passing) = (BTreeMap::new(), BTreeMap::new());
    for (scratch, stages) in made_before_use(entry, &runs) {
        let fillers = runs.iter().positions(|run| stages.contains(&run.stage)).collect_vec();
        let inputs = Inputs { interface: &entry.interface, kept: &lasting, has_temporaries: true };
        if let Some(kept) = inputs.make(scratch, fillers.iter().map(|&it| &runs[it])) {
            fillers.into_iter().for_each(|it| fills[it] = Some(scratch.name.clone()));
            lasting.insert(scratch.name.clone(), kept);
        }
    }
    let inputs = Inputs { interface: &entry.interface, kept: &lasting, has_temporaries: false };
    for (run, fills) in runs.iter().zip(&mut fills).filter(|(_, fills)| fills.is_none()) {
        let mut own = run.scratch.iter().map(|it| &it.tensor);
        let Some(scratch) = own.find(|it| run.writes == [&*it.name]) else { continue };
        let beside = runs.iter().filter(|it| (it.stage, it.variant) == (run.stage, run.variant));
        if beside.filter(|it| it.writes.contains(&scratch.name)).count() == 1
            && let Some(kept) = inputs.make(scratch, [run])
        {
            *fills = Some(scratch.name.clone());
            passing.insert((run.stage, run.variant, scratch.name.clone()), kept);
        }
    }

    for step in &mut entry.steps {
        if let Step::Allocate(allocation) = step {
            allocation.kept = lasting.remove(&allocation.tensor.name);
        }
    }
    let mut fills = fills.into_iter();
    for (stage, all) in entry.stages_mut().into_iter().enumerate() {
        for (number, variant) in all.variants.iter_mut().enumerate() {
            variant.dispatches.iter_mut().for_each(|it| it.fills = fills.next().flatten());
            for Allocation { tensor, kept, .. } in &mut variant.scratch {
                let found = passing.remove(&(stage, number, tensor.name.clone()));
                let otherwise = mem::replace(kept, found).into_iter().flat_map(|it| it.otherwise);
                kept.as_mut()
                    .map_or(&mut variant.conditions, |it| &mut it.otherwise)
                    .extend(otherwise);
            }
        }
    }
}

fn runs<'a>(entry: &'a Entry, code: &'a [FinishedKernel]) -> Vec<Run<'a>> {
    let (mut code, mut runs) = (code.iter(), Vec::new());
    for (stage, all) in entry.stages().into_iter().enumerate() {
        for (variant, own) in all.variants.iter().enumerate() {
            runs.extend(own.dispatches.iter().zip(&mut code).map(
                |(dispatch, FinishedKernel { kernel, writes, .. })| Run {
                    stage,
                    variant,
                    scratch: &own.scratch,
                    dispatch,
                    kernel,
                    writes,
                },
            ));
        }
    }
    runs
}

/// The author's scratch tensors that every call finishes before any other stage reads them, each
/// with the stages that write it.
fn made_before_use<'a>(entry: &'a Entry, runs: &[Run]) -> Vec<(&'a Scratch, BTreeSet<usize>)> {
    let is_straight = |step: &&Step| matches!(step, Step::Allocate(_) | Step::Stage(_));
    let opening = entry.steps.iter().take_while(is_straight);
    let certain = opening.clone().filter(|step| matches!(step, Step::Stage(_))).count();
    let steps = entry.all_steps();
    let is_the_hosts = |name: &String| {
        steps.iter().any(|step| match step {
            Step::Swap { tensors } => tensors.contains(name),
            Step::If { condition: Condition::Flag { flag, .. }, .. } => flag == name,
            _ => false,
        })
    };
    let found = opening.filter_map(|step| {
        let Step::Allocate(Allocation { tensor, .. }) = step else { return None };
        let writers = runs.iter().filter(|run| run.writes.contains(&tensor.name));
        let writers: BTreeSet<_> = writers.map(|run| run.stage).collect();
        let last = *writers.last()?;
        let mut earlier = runs.iter().filter(|it| it.stage < last && !writers.contains(&it.stage));
        let is_read_early = earlier.any(|run| run.named().contains(&tensor.name));
        (last < certain && !is_read_early && !is_the_hosts(&tensor.name))
            .then_some((tensor, writers))
    });
    found.collect()
}

impl Run<'_> {
    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.dispatch.arguments.iter().flat_map(|it| it.source.parts())
    }

    fn named(&self) -> impl Iterator<Item = &String> {
        self.sources().filter_map(|source| match source {
            Source::Named { name } | Source::Texels { name, .. } => Some(name),
            _ => None,
        })
    }

    fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let arguments = self.sources().filter_map(|source| match source {
            Source::Formula { formula, .. } => Some(formula),
            _ => None,
        });
        arguments.chain(&self.dispatch.global)
    }

    /// Whether it may fault or print, which a call that skipped it would not do.
    fn is_heard(&self) -> bool {
        self.sources().contains(&Source::FaultRecord) || self.kernel.has_effects(|_| true)
    }
}

/// What a kept tensor may be made from.
struct Inputs<'a> {
    interface: &'a Interface,
    kept: &'a BTreeMap<String, Kept>,
    /// Whether a variant's scratch is among them, as it is when whole stages are skipped.
    has_temporaries: bool,
}

impl Inputs<'_> {
    /// `None` if the dispatches do anything else, or read anything that could change unseen.
    fn make<'r>(
        &self,
        scratch: &Scratch,
        runs: impl IntoIterator<Item = &'r Run<'r>>,
    ) -> Option<Kept> {
        let (mut from, mut formulas) = (Vec::new(), scratch.extents.iter().collect_vec());
        let mut form = Sha256::new_with_prefix(format!("{scratch:?}"));
        for run in runs {
            let is_own = |name: &String| {
                *name == scratch.name
                    || self.has_temporaries && run.scratch.iter().any(|it| it.tensor.name == *name)
            };
            if run.is_heard() || !run.writes.iter().all(is_own) {
                return None;
            }
            for name in run.named().filter(|name| !is_own(name)) {
                if let Some(earlier) = self.kept.get(name) {
                    from.extend(&earlier.from);
                    formulas.extend(&earlier.key);
                    form.update(&earlier.form);
                } else {
                    from.push(self.is_input_tensor(name).then_some(name)?);
                }
            }
            formulas.extend(run.formulas());
            let Dispatch { arguments, global, local, .. } = run.dispatch;
            form.update(format!("{}{arguments:?}{global:?}{local:?}", run.kernel));
        }
        let symbols = formulas.into_iter().flat_map(Formula::symbols).sorted().dedup();
        (!from.is_empty()).then(|| Kept {
            from: from.into_iter().unique().cloned().collect(),
            form: form.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).join(""),
            key: symbols.cloned().map_into().collect(),
            otherwise: Vec::new(),
        })
    }

    fn is_input_tensor(&self, name: &str) -> bool {
        self.interface.parameters.iter().any(|it| {
            it.name == name
                && it.direction == Direction::In
                && matches!(it.kind, ParameterKind::Tensor { .. })
        })
    }
}
