//! `quern run --dry-run`: what would be launched for some shapes, with no device and no data.

use std::collections::BTreeMap;
use std::io::{self, Write};

use itertools::Itertools;
use serde::Serialize;

use super::inputs::{self, Data};
use super::subject::File;
use super::{LaunchFlags, Subject, VariantFlag};
use crate::cli::Failure;
use crate::compile::Forms;
use crate::error::{Error, Result};
use crate::output::Outline;
use crate::plan::{self, Launch, Scope, Visitor};
use crate::signature::text::Facts;
use crate::signature::{Stage, Variant};
use crate::types::Profile;

pub fn run(flags: &LaunchFlags, variant: &VariantFlag, json: bool) -> Result<(), Failure> {
    let profile = flags.compile.profile()?.unwrap_or_default();
    let File::Quern(subject) = Subject::read(flags)? else {
        return Err(Failure::Usage("--dry-run needs Quern source or a bundle".into()));
    };
    let interface = subject.interface();
    let mut binding = inputs::bind(interface, &flags.read_inputs(&subject, Data::Unused, None)?)?;
    binding.constants = flags.inputs.constants(interface)?;
    let mut signature =
        subject.bundle(profile, Forms::Source, None)?.build_for(profile).signature.clone();
    let (profile, entry) = (signature.profile, subject.entry_in(&mut signature)?);
    variant.demand(entry)?;

    let (stages, foreseeable) = (entry.stages(), entry.foreseeable_stages());
    let facts = Facts::new(interface, None);
    let mut observer =
        Observer { stages, foreseeable, facts, deferred: Vec::new(), seen: BTreeMap::new() };
    let scratch = plan::walk(entry, &binding, &mut observer)?;
    for error in &observer.deferred {
        writeln!(io::stderr(), "note: if the data leads there, the launch fails: {error}")?;
    }
    let report = Report {
        kernel: &interface.name,
        profile,
        scratch_bytes: scratch.into_iter().fold(0, usize::saturating_add),
        stages: observer.seen.into_values().collect(),
    };
    let mut out = io::stdout().lock();
    if json {
        serde_json::to_writer(&mut out, &report).map_err(io::Error::from)?;
        return Ok(writeln!(out)?);
    }
    Ok(out.write_all(report.text().as_bytes())?)
}

#[derive(Serialize)]
struct Report<'a> {
    kernel: &'a str,
    profile: Profile,
    /// Of the whole call.
    scratch_bytes: usize,
    stages: Vec<StageReport<'a>>,
}

/// The passes of one stage that take one variant, as the first of them finds things.
#[derive(Serialize)]
struct StageReport<'a> {
    label: &'a str,
    line: usize,
    /// Absent if data may have a say.
    passes: Option<u64>,
    /// Those of the stage loops around it.
    variables: BTreeMap<String, i64>,
    variants: Vec<VariantReport<'a>>,
}

#[derive(Serialize)]
struct VariantReport<'a> {
    name: &'a str,
    runs: bool,
    /// The first condition that does not hold, with the values in it.
    fails: Option<String>,
    /// What a device may lack, and so refuse it for.
    needs: Vec<&'a str>,
    scratch_bytes: usize,
    launches: Vec<LaunchReport<'a>>,
}

/// Sizes are innermost first. The driver chooses the groups if there is no `local`.
#[derive(Serialize)]
struct LaunchReport<'a> {
    function: &'a str,
    global: Vec<usize>,
    local: Option<&'a [u32]>,
    groups: Option<Vec<usize>>,
    local_bytes: u64,
}

/// A device that refuses nothing.
struct Observer<'a> {
    stages: Vec<&'a Stage>,
    foreseeable: usize,
    facts: Facts<'a>,
    deferred: Vec<Error>,
    /// By the positions of the stage, and of the variant that runs.
    seen: BTreeMap<(usize, Option<usize>), StageReport<'a>>,
}

impl Visitor for Observer<'_> {
    fn enter(&mut self, position: usize, scope: &Scope<'_>) -> Result<()> {
        let Stage { label, location, variants, .. } = self.stages[position];
        let chosen = variants.iter().position(|variant| scope.unmet(variant).is_none());
        let report = self.seen.entry((position, chosen)).or_insert_with(|| {
            let describe =
                |(at, variant)| VariantReport::new(variant, chosen == Some(at), scope, &self.facts);
            StageReport {
                label,
                line: location.line,
                passes: (position < self.foreseeable).then_some(0),
                variables: scope.variables(),
                variants: variants.iter().enumerate().map(describe).collect(),
            }
        });
        report.passes = report.passes.map(|passes| passes + 1);
        Ok(())
    }

    fn defer(&mut self, error: Error) {
        self.deferred.push(error);
    }

    fn launch(&mut self, _: Launch<'_>) -> Result<()> {
        Ok(())
    }
}

impl<'a> VariantReport<'a> {
    fn new(variant: &'a Variant, runs: bool, scope: &Scope<'_>, facts: &Facts) -> Self {
        let fails =
            scope.unmet(variant).map(|it| format!("`{}`{}", facts.simplify(it), scope.explain(it)));
        // Only the variant that runs must have sizes, and the walk itself reports if it has none.
        let (scratch_bytes, launches) = Self::sizes(variant, scope).unwrap_or_default();
        let needs = variant.needs.iter().map(|need| need.what.as_str()).collect();
        Self { name: &variant.name, runs, fails, needs, scratch_bytes, launches }
    }

    fn sizes(variant: &'a Variant, scope: &Scope<'_>) -> Result<(usize, Vec<LaunchReport<'a>>)> {
        let bytes =
            variant.scratch.iter().map(|it| scope.bytes(it)).fold_ok(0, usize::saturating_add)?;
        let mut launches = Vec::new();
        for dispatch in &variant.dispatches {
            let Some(global) = scope.global(dispatch)? else { continue };
            let (function, local) = (&dispatch.function, dispatch.local.as_deref());
            let groups = local.map(|local| {
                global.iter().zip(local).map(|(all, &each)| all / each.max(1) as usize).collect()
            });
            let local_bytes = scope.local_bytes(dispatch)?;
            launches.push(LaunchReport { function, global, local, groups, local_bytes });
        }
        Ok((bytes, launches))
    }
}

impl Report<'_> {
    fn text(&self) -> String {
        let Self { kernel, profile, scratch_bytes, stages } = self;
        let mut text = Outline::new("  ");
        text.line(format!("{kernel} for {profile}{}", bytes(*scratch_bytes as u64, "scratch")));
        for StageReport { label, line, passes, variables, variants } in stages {
            let mut heading = format!("line {line}: {label}");
            match passes {
                None => heading += ", as often as the data decides",
                Some(_) if variables.is_empty() => {}
                Some(1) => heading += ", once",
                Some(passes) => heading += &format!(", {passes} times"),
            }
            if !variables.is_empty() {
                let values = variables.iter().map(|(name, value)| format!("{name} = {value}"));
                heading += &format!(" from {}", values.format(" and "));
            }
            text.under(heading, |text| variants.iter().for_each(|variant| variant.write(text)));
        }
        text.finish()
    }
}

impl VariantReport<'_> {
    fn write(&self, text: &mut Outline) {
        let verdict = match &self.fails {
            Some(condition) => format!("fails {condition}"),
            None => if self.runs { "runs" } else { "also fits" }.into(),
        };
        text.under(format!("{}: {verdict}", self.name), |text| {
            for LaunchReport { function, global, local, groups, local_bytes } in &self.launches {
                let grid = match groups.as_ref().zip(*local) {
                    Some((groups, local)) => {
                        format!(
                            "{} groups of {}",
                            groups.iter().format("x"),
                            local.iter().format("x")
                        )
                    }
                    None => {
                        format!("{} work-items, in the driver's groups", global.iter().format("x"))
                    }
                };
                text.line(format!("{function}: {grid}{}", bytes(*local_bytes, "local memory")));
            }
            if self.scratch_bytes > 0 {
                text.line(format!("{} bytes of scratch", self.scratch_bytes));
            }
            text.list("needs", &self.needs);
        });
    }
}

fn bytes(count: u64, of: &str) -> String {
    if count == 0 { String::new() } else { format!(", {count} bytes of {of}") }
}
