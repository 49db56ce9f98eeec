//! `quern tune`

mod search;
pub mod store;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::Args;
use itertools::Itertools;

use super::launch::{LaunchFlags, Session, Subject, WithoutDevice};
use super::{Failure, files};
use crate::compile::{Tuned, Tuning};
use search::{Outcome, Search};

/// Search for the fastest schedule of an entry point, on one device and at one size
#[derive(Args)]
#[command(
    after_help = "Later runs of the same program on that device, at similar sizes, use the winner.
Interrupting keeps the best so far.

Examples:
  quern tune matmul.qn --input a=1024x1024xf32=random --input b=1024x1024xf32=random
  quern tune blur.qn --input @photo.png --budget 20 --save blur.tuning.json
  quern build blur.qn --tuning blur.tuning.json -o blur.qnb"
)]
pub struct Tune {
    /// How long to search
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    budget: Duration,
    /// Also add the result to this file, for `--tuning`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    launch: LaunchFlags,
}

impl Tune {
    pub fn run(self) -> Result<(), Failure> {
        let mut session = Session::open(&self.launch, WithoutDevice::Fail)?;
        // Candidates are built once, and would only crowd useful programs out of the cache.
        let cache = session.load_options.cache.take();
        let (Subject::Source { checked, options, .. }, Some(device)) =
            (&session.subject, session.device()?)
        else {
            return Err(Failure::Input("tuning needs Quern source and an OpenCL device".into()));
        };
        if options.unscheduled {
            return Err(Failure::Usage("`-O0` leaves no schedule to tune".into()));
        }
        let kept = cache.map(|cache| store::path(&cache, checked, options, device.info()));
        let saved =
            self.save.as_deref().filter(|path| path.exists()).map(store::read).transpose()?;

        let interrupted = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&interrupted);
        ctrlc::set_handler(move || flag.store(true, Ordering::Relaxed))
            .map_err(|cause| Failure::Input(format!("cannot catch interrupts: {cause}")))?;
        let outcome =
            Search::new(&session, checked, options, device, self.budget, &interrupted)?.run()?;

        if let Some(path) = &self.save {
            files::write(path, with(saved, &outcome.tuned).as_bytes())?;
        }
        if let Some(path) = kept {
            store::write(&path, &with(store::read(&path).ok(), &outcome.tuned))?;
        }
        Ok(self.report(&outcome, &mut io::stdout().lock())?)
    }

    fn report(&self, outcome: &Outcome, out: &mut impl Write) -> io::Result<()> {
        let Outcome { tuned, tried, wrong, before, after } = outcome;
        let [before, after] = [before, after].map(|time| time.as_secs_f64() * 1e3);
        if self.json {
            let report = serde_json::json!({
                "kernel": tuned.entry, "device": tuned.device, "tried": tried, "wrong": wrong,
                "untuned_ms": before, "median_ms": after, "stages": tuned.stages,
            });
            return writeln!(out, "{report}");
        }
        writeln!(out, "{} on {}: tried {tried} schedules", tuned.entry, tuned.device)?;
        if *wrong > 0 {
            writeln!(
                out,
                "{wrong} of them were left out, since their results were not within the tolerance"
            )?;
        }
        if tuned.stages.is_empty() {
            return writeln!(out, "{before:.3} ms; none beat the schedule that Quern chose");
        }
        writeln!(out, "{before:.3} ms before, {after:.3} ms after")?;
        for (stage, settings) in &tuned.stages {
            writeln!(out, "stage {stage}: #[schedule({})]", settings.iter().format(", "))?;
        }
        Ok(())
    }
}

fn with(earlier: Option<Tuning>, tuned: &Tuned) -> String {
    let mut tuning = earlier.unwrap_or_default();
    tuning.record(tuned.clone());
    tuning.to_json()
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse::<f64>().map_err(|cause| cause.to_string())?;
    Duration::try_from_secs_f64(seconds).map_err(|cause| cause.to_string())
}
