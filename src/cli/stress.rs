//! `quern stress`

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::ops::Range;

use clap::Args;
use itertools::Itertools;

use super::Failure;
use super::flags::choice;
use super::launch::ROUTES;
use crate::runtime::{Device, Via};
use crate::stress::{self, Case, Tester, Verdict};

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
    /// Cut each failing program down, and print it
    #[arg(long)]
    reduce: bool,
    /// Print the programs instead of running them
    #[arg(long)]
    print: bool,
    /// Plant a wrong rewrite in the compiler's output, which the run should catch
    #[arg(long, hide = true)]
    sabotage: bool,
}

impl Stress {
    pub fn run(self) -> Result<(), Failure> {
        let (mut out, mut cases) = (io::stdout(), self.seeds.clone().map(Case::new));
        if self.print {
            return Ok(cases.try_for_each(|case| writeln!(out, "{}", case.source()))?);
        }
        let tester = Tester {
            device: self.open_device()?,
            routes: self.via,
            driver_options: self.driver_options.unwrap_or_default(),
            sabotage: self.sabotage,
        };
        let (mut agreed, mut faulted, mut refused, mut failed) = (0, 0, 0, 0);
        for batch in &cases.chunks(self.batch.get()) {
            let batch = batch.collect_vec();
            for (verdict, case) in tester.test(&batch).into_iter().zip(batch) {
                match verdict {
                    Verdict::Agreed { faults } => {
                        (agreed, faulted) = (agreed + 1, faulted + faults)
                    }
                    Verdict::Refused => refused += 1,
                    Verdict::Failed(failure) if self.reduce => {
                        failed += 1;
                        let (case, failure) = tester.reduce(case, failure);
                        writeln!(
                            out,
                            "seed {}: {}\n{}\n{}",
                            case.seed,
                            headline(&failure),
                            failure.details,
                            case.source()
                        )?;
                    }
                    Verdict::Failed(failure) => {
                        failed += 1;
                        let first_line = failure.details.lines().next().unwrap_or_default();
                        writeln!(out, "seed {}: {}: {first_line}", case.seed, headline(&failure))?;
                    }
                }
            }
        }
        let verb = if tester.device.is_some() { "agreed" } else { "interpreted" };
        writeln!(
            out,
            "{agreed} {verb} ({faulted} runs faulted), {refused} refused, {failed} failed"
        )?;
        match failed {
            0 => Ok(()),
            _ => Err(Failure::Input(
                "some programs failed; `--seeds SEED --reduce` shows why".into(),
            )),
        }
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

fn headline(failure: &stress::Failure) -> String {
    match ROUTES.iter().find(|(_, via)| Some(*via) == failure.route) {
        Some((route, _)) => format!("via {route}, {}", failure.kind),
        None => failure.kind.into(),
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
