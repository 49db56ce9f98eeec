//! `quern stress`

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, fmt};

use clap::Args;
use indicatif::ProgressBar;
use itertools::Itertools;
use rayon::iter::{ParallelBridge, ParallelIterator};

use super::Failure;
use super::flags::choice;
use super::launch::ROUTES;
use crate::runtime::{Device, Via};
use crate::testing::stress::{self, Case, Sabotage, Supervisor, Tester, Verdict};
use crate::types::Profile;

const SABOTAGES: &[(&str, Sabotage)] =
    &[("results", Sabotage::Results), ("crash", Sabotage::Crash), ("hang", Sabotage::Hang)];

/// Test the compiler and a driver on random programs, against the reference device
#[derive(Args)]
#[command(after_help = "Examples:
  quern stress --device gpu
  quern stress --seeds 0..20000 --via source,spirv --driver-options=-cl-opt-disable
  quern stress --seeds 1234 --reduce")]
pub struct Stress {
    /// One seed, or a half-open range. Each is one program, run three times
    #[arg(long, value_name = "FROM..TO", default_value = "0..100", value_parser = seeds)]
    seeds: Range<u64>,
    /// As for `quern run`. With `reference`, programs are only compiled and interpreted
    #[arg(long, env = "QUERN_DEVICE")]
    device: Option<String>,
    /// The forms in which the driver gets the kernels
    #[arg(long, value_name = "ROUTES", default_value = "source")]
    #[arg(value_delimiter = ',', value_parser = choice(ROUTES))]
    via: Vec<Via>,
    /// Options for the driver's compiler. With `-cl-opt-disable` it is several times faster
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    driver_options: Option<String>,
    /// How many programs the driver builds at once
    #[arg(long, value_name = "COUNT", default_value = "25")]
    batch: NonZeroUsize,
    /// How many batches are tested at once, each in a process of its own
    #[arg(long, value_name = "COUNT", default_value = "1")]
    jobs: NonZeroUsize,
    /// How long one build, or one program's runs, may take before it counts as a hang
    #[arg(long, value_name = "SECONDS", default_value = "300")]
    timeout: u64,
    /// Cut each failing program down, and print it
    #[arg(long)]
    reduce: bool,
    /// Print the programs instead of running them
    #[arg(long)]
    print: bool,
    /// Plant a fault, which the run should catch
    #[arg(long, hide = true, value_parser = choice(SABOTAGES))]
    sabotage: Option<Sabotage>,
    /// Test the cases on standard input, for the process that started this one
    #[arg(long, hide = true)]
    worker: bool,
}

/// What a run has found so far.
#[derive(Default)]
struct Tally {
    agreed: usize,
    faulted: usize,
    refused: usize,
    failed: usize,
    /// For each target, how many stages ran as each variant.
    launched: BTreeMap<Profile, BTreeMap<String, usize>>,
    is_only_interpreted: bool,
}

impl Stress {
    pub fn run(self) -> Result<(), Failure> {
        let Range { start, end } = self.seeds;
        if self.print {
            let mut cases = (start..end).map(Case::new);
            return Ok(cases.try_for_each(|case| writeln!(io::stdout(), "{}", case.source()))?);
        }
        // A missing device should stop the run with its own message, not crash each worker.
        let device = self.open_device()?;
        if self.worker {
            return Ok(stress::serve(&self.tester(device))?);
        }
        let supervisor = Supervisor {
            program: env::current_exe()?,
            arguments: env::args_os().skip(1).chain(["--worker".into()]).collect(),
            timeout: Duration::from_secs(self.timeout),
        };
        let tally = Mutex::new(Tally { is_only_interpreted: device.is_none(), ..Tally::default() });
        let (bar, size) = (ProgressBar::new(end - start), self.batch.get());
        let test = |first| -> io::Result<()> {
            let cases = (first..end).take(size).map(Case::new).collect_vec();
            for (verdict, case) in supervisor.test(&cases)?.into_iter().zip(cases) {
                tally.lock().expect("counting does not panic").add(&case, &verdict);
                if let Verdict::Failed(failure) = verdict {
                    let report = self.report(&supervisor, case, failure)?;
                    bar.suspend(|| writeln!(io::stdout(), "{report}"))?;
                }
                bar.inc(1);
            }
            Ok(())
        };
        let jobs = rayon::ThreadPoolBuilder::new().num_threads(self.jobs.get()).build();
        let jobs = jobs.map_err(io::Error::other)?;
        jobs.install(|| (start..end).step_by(size).par_bridge().try_for_each(test))?;
        bar.finish_and_clear();
        let tally = tally.into_inner().expect("counting does not panic");
        writeln!(io::stdout(), "{tally}")?;
        match tally.failed {
            0 => Ok(()),
            _ => Err(Failure::Input(
                "some programs failed; `--seeds SEED --reduce` shows why".into(),
            )),
        }
    }

    fn tester(self, device: Option<Device>) -> Tester {
        Tester {
            device,
            routes: ROUTES.iter().copied().filter(|(_, via)| self.via.contains(via)).collect(),
            driver_options: self.driver_options.unwrap_or_default(),
            sabotage: self.sabotage,
        }
    }

    fn report(
        &self,
        supervisor: &Supervisor,
        case: Case,
        failure: stress::Failure,
    ) -> io::Result<String> {
        let seed = case.seed;
        if !self.reduce {
            let first_line = failure.details.lines().next().unwrap_or_default();
            return Ok(format!("seed {seed}: {}: {first_line}", failure.kind));
        }
        let (case, failure) = case.reduce(failure, |smaller| {
            supervisor.test(std::slice::from_ref(smaller)).map(|mut verdicts| verdicts.remove(0))
        })?;
        Ok(format!("seed {seed}: {}\n{}\n{}", failure.kind, failure.details, case.source()))
    }

    fn open_device(&self) -> Result<Option<Device>, Failure> {
        if self.via.contains(&Via::Spirv) && !cfg!(feature = "llvm") {
            return Err(Failure::Device(
                "this `quern` was built without LLVM, so it has no SPIR-V".into(),
            ));
        }
        let name = self.device.as_deref().unwrap_or_default().trim();
        if name.eq_ignore_ascii_case("reference") {
            return Ok(None);
        }
        let device = Device::named(name)?;
        if self.via.contains(&Via::Spirv) {
            device.info().check_takes_spirv()?;
        }
        Ok(Some(device))
    }
}

impl Tally {
    fn add(&mut self, case: &Case, verdict: &Verdict) {
        match verdict {
            Verdict::Agreed { faults, variants } => {
                (self.agreed, self.faulted) = (self.agreed + 1, self.faulted + faults);
                let counts = self.launched.entry(case.options().profile.general()).or_default();
                variants.iter().for_each(|name| *counts.entry(name.clone()).or_default() += 1);
            }
            Verdict::Refused => self.refused += 1,
            Verdict::Failed(_) => self.failed += 1,
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { agreed, faulted, refused, failed, .. } = self;
        let [ran, ended] = match self.is_only_interpreted {
            true => ["planned", "interpreted"],
            false => ["launched", "agreed"],
        };
        for (target, counts) in &self.launched {
            let counts = counts.iter().map(|(name, count)| format!("{count} {name}"));
            writeln!(f, "{ran} for a {target}: {}", counts.format(", "))?;
        }
        write!(f, "{agreed} {ended} ({faulted} runs faulted), {refused} refused, {failed} failed")
    }
}

fn seeds(text: &str) -> Result<Range<u64>, String> {
    let number = |text: &str| text.parse::<u64>().map_err(|error| format!("`{text}`: {error}"));
    let seeds = match text.split_once("..") {
        Some((from, to)) => number(from)?..number(to)?,
        None => number(text)?..number(text)?.saturating_add(1),
    };
    if seeds.is_empty() { Err("the range holds no seeds".into()) } else { Ok(seeds) }
}
