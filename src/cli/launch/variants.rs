//! `--variant`: running another variant than the first that fits.
//!
//! The runtime knows nothing of this. It is given a signature whose stages offer less.

use std::collections::BTreeMap;
use std::io::{self, Write};

use clap::Args;
use itertools::Itertools;

use super::{Resident, Results, Session};
use crate::cli::Failure;
use crate::compile::{LONG_SUMS, PERSISTENT};
use crate::error::{ErrorKind, Result};
use crate::plan::{self, Binding, Launch, Scope, Visitor};
use crate::runtime::{Device, Kernel};
use crate::signature::{Condition, Entry, Stage, Step, Variant};

const ALL: &str = "all";

#[derive(Args)]
pub struct VariantFlag {
    /// Demand this variant of each stage that has it. `all` runs once for each variant whose
    /// conditions hold, and checks every run
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
}

impl VariantFlag {
    pub fn is_given(&self) -> bool {
        self.variant.is_some()
    }

    /// Says that there is nothing to choose, on the reference device.
    pub fn note_unused(&self) -> io::Result<()> {
        match self.variant {
            Some(_) => writeln!(io::stderr(), "note: the reference device has no variants"),
            None => Ok(()),
        }
    }

    /// Leaves only the demanded variant and its form for long sums, in each stage that has it.
    pub(super) fn demand(&self, entry: &mut Entry) -> Result<(), Failure> {
        let Some(name) = self.variant.as_ref().filter(|name| *name != ALL) else { return Ok(()) };
        let known = names(entry);
        if !known.contains(name) {
            let known = known.iter().map(|name| format!("`{name}`")).join(", ");
            let entry = &entry.interface.name;
            return Err(Failure::Input(format!(
                "no stage of `{entry}` has a variant `{name}`; there are {known}"
            )));
        }
        reach_within_loops(&mut entry.steps, name);
        let wanted = [name.clone(), format!("{name}{LONG_SUMS}")];
        for stage in entry.stages_mut() {
            if stage.variants.iter().any(|variant| variant.name == *name) {
                stage.variants.retain(|variant| wanted.contains(&variant.name));
                stage.variants.iter_mut().for_each(run_even_if_not_kept);
            }
        }
        Ok(())
    }
}

impl Session {
    /// Runs each kernel that the flag asks for, shows it to `then`, and checks its results. Those
    /// of the first are saved, and with `print` the rest of them are printed.
    pub fn run_variants(
        &self,
        device: &Device,
        flag: &VariantFlag,
        print: bool,
        mut then: impl FnMut(&Kernel, &Resident<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut build = device.build_in(&*self.bundle(device.info())?, &self.load_options).clone();
        flag.demand(self.subject.entry_in(&mut build.signature)?)?;
        let (usual, resident) =
            (self.load(device, &build.clone().into())?, self.workload.upload(device)?);
        let mut finish = |kernel: &Kernel| -> Result<Results, Failure> {
            then(kernel, &resident)?;
            let results = resident.results()?;
            self.check(&results).map(|()| results)
        };

        let mut first = None;
        let is_all = flag.variant.as_deref() == Some(ALL);
        for name in names(usual.entry()).iter().filter(|_| is_all) {
            let mut build = build.clone();
            if !favour(self.subject.entry_in(&mut build.signature)?, name, &self.workload.binding)?
            {
                continue;
            }
            let kernel = self.load(device, &build.into())?;
            resident.spoil()?;
            resident.restore()?;
            let outcome = match resident.call(&kernel).profile() {
                Ok((_, ran)) if ran.iter().any(|stage| stage.variant == *name) => finish(&kernel),
                Ok(_) if kernel.entry().waits() => {
                    writeln!(io::stderr(), "skipped variant {name}: no stage that ran took it")?;
                    continue;
                }
                Ok(_) => {
                    writeln!(io::stderr(), "skipped variant {name}: the device refuses it")?;
                    continue;
                }
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    writeln!(io::stderr(), "skipped variant {name}: {}", error.message())?;
                    continue;
                }
                Err(error) => Err(error.into()),
            };
            writeln!(io::stderr(), "ran variant {name}")?;
            first.get_or_insert(outcome?);
        }
        let results = match first {
            Some(results) => results,
            // If `all` ran nothing, then there is no work or there is an error to show.
            None => {
                resident.run(&usual)?;
                finish(&usual)?
            }
        };
        self.judge.deliver(&results, print)
    }
}

fn run_even_if_not_kept(variant: &mut Variant) {
    variant.scratch.iter_mut().flat_map(|it| &mut it.kept).for_each(|kept| kept.otherwise.clear());
}

/// Shuts off the persistent forms of loops, which would run in place of any other variant.
fn reach_within_loops(steps: &mut [Step], variant: &str) {
    for step in steps.iter_mut().filter(|_| variant != PERSISTENT) {
        match step {
            Step::If { condition, then, otherwise } => {
                if let Condition::All { all } = condition {
                    all.push(0.into());
                }
                [then, otherwise].into_iter().for_each(|arm| reach_within_loops(arm, variant));
            }
            Step::Repeat { steps, .. } | Step::Loop { steps } => reach_within_loops(steps, variant),
            _ => {}
        }
    }
}

fn names(entry: &Entry) -> Vec<String> {
    let variants = entry.stages().into_iter().flat_map(|stage| &stage.variants);
    variants.map(|variant| variant.name.clone()).unique().collect()
}

/// Makes the variants called `name` run wherever they can, and says whether that is anywhere.
fn favour(entry: &mut Entry, name: &str, binding: &Binding) -> Result<bool> {
    reach_within_loops(&mut entry.steps, name);
    for stage in entry.stages_mut() {
        stage.variants.sort_by_key(|variant| variant.name != name);
        stage.variants.iter_mut().filter(|it| it.name == name).for_each(run_even_if_not_kept);
    }
    let mut survey = Survey { name, stages: entry.stages(), always: BTreeMap::new(), runs: false };
    plan::walk(entry, binding, &mut survey)?;
    let (Survey { always, runs, .. }, foreseeable) = (survey, entry.foreseeable_stages());
    // With no other to give way to, a device's refusal comes back with its cause.
    for (position, stage) in entry.stages_mut().into_iter().enumerate().take(foreseeable) {
        if always.get(&position) == Some(&true) {
            stage.variants.truncate(1);
        }
    }
    Ok(runs)
}

struct Survey<'a> {
    name: &'a str,
    stages: Vec<&'a Stage>,
    /// For each stage that is reached, whether the variant fits it every time.
    always: BTreeMap<usize, bool>,
    runs: bool,
}

impl Visitor for Survey<'_> {
    fn enter(&mut self, stage: usize, scope: &Scope<'_>) -> Result<()> {
        let first = self.stages[stage].variants.first();
        let fits = first.is_some_and(|it| it.name == self.name && scope.unmet(it).is_none());
        *self.always.entry(stage).or_insert(true) &= fits;
        Ok(())
    }

    fn launch(&mut self, launch: Launch<'_>) -> Result<()> {
        self.runs |= self.stages[launch.stage].variants[launch.variant].name == self.name;
        Ok(())
    }
}
