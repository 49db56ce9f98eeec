//! `quern bench`

use std::io::{self, Write};
use std::num::NonZero;
use std::time::{Duration, Instant};

use clap::Args;
use serde::Serialize;

use super::Failure;
use super::launch::{Effort, LaunchFlags, Session, Timing, VariantFlag, WithoutDevice, Workload};
use crate::runtime::StageTime;
use crate::signature::{Condition, Step};

/// Time an entry point, with its data already on the device
#[derive(Args)]
#[command(after_help = "Examples:
  quern bench blur.qn -i x=2048x2048xf32=random
  quern bench blur.qnb -i x=@frame.npy --device gpu --json")]
pub struct Bench {
    /// Time this many runs [default: those that fit in a second, and at least 5]
    #[arg(long, value_name = "N")]
    runs: Option<NonZero<usize>>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    variant: VariantFlag,
    #[command(flatten)]
    launch: LaunchFlags,
}

#[derive(Serialize)]
struct Report<'a> {
    kernel: &'a str,
    device: &'a str,
    runs: usize,
    median_ms: f64,
    min_ms: f64,
    max_ms: f64,
    /// Of all the arguments, counting an `inout` twice.
    bytes: u64,
    gb_per_s: f64,
    /// Of the arithmetic in the source, unless how much there is depends on the data.
    gflop_per_s: Option<f64>,
    stages: Vec<StageReport>,
}

#[derive(Serialize)]
struct StageReport {
    label: String,
    line: usize,
    variant: String,
    dispatches: usize,
    median_ms: f64,
}

impl Bench {
    pub fn run(self) -> Result<(), Failure> {
        let session = Session::open(&self.launch, WithoutDevice::Fail)?;
        let (least, most) = self.runs.map_or((5, 10_000), |runs| (runs.get(), runs.get()));
        let effort = Effort { least, most, time: Duration::from_secs(1) };
        let mut reports = Vec::new();
        if let Some(device) = session.device()? {
            session.run_variants(device, &self.variant, false, |kernel, resident| {
                let timing = effort.measure(|| resident.run(kernel))?;
                let operations = count_operations(&kernel.entry().steps, &session.workload);
                let briefly = Effort { least: 1, most, time: effort.time / 5 };
                let stages = resident.time_stages(kernel, briefly)?;
                reports.push(Report::new(&session, &timing, operations, stages));
                Ok(())
            })?;
        } else {
            self.variant.note_unused()?;
            let mut results = Vec::new();
            let timing = effort.measure(|| {
                let start = Instant::now();
                results = session.interpret(&mut io::sink())?;
                Ok::<_, Failure>(start.elapsed())
            })?;
            session.conclude(&results, false)?;
            reports.push(Report::new(&session, &timing, None, Vec::new()));
        }
        let mut out = io::stdout().lock();
        for report in reports {
            if self.json {
                serde_json::to_writer(&mut out, &report).map_err(io::Error::from)?;
                writeln!(out)?;
            } else {
                report.write(&mut out)?;
            }
        }
        Ok(())
    }
}

impl<'a> Report<'a> {
    fn new(
        session: &'a Session,
        timing: &Timing,
        operations: Option<f64>,
        stages: Vec<StageTime>,
    ) -> Self {
        let (bytes, nanoseconds) =
            (session.workload.bytes(), timing.median().as_nanos().max(1) as f64);
        Self {
            kernel: &session.subject.interface().name,
            device: session.connection.as_ref().map_or("reference", |it| &it.info.name),
            runs: timing.runs(),
            median_ms: milliseconds(timing.median()),
            min_ms: milliseconds(timing.fastest()),
            max_ms: milliseconds(timing.slowest()),
            bytes,
            gb_per_s: bytes as f64 / nanoseconds,
            gflop_per_s: operations.map(|operations| operations / nanoseconds),
            stages: stages.into_iter().map(Into::into).collect(),
        }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { kernel, device, runs, median_ms, min_ms, max_ms, gb_per_s, .. } = self;
        writeln!(out, "{kernel} on {device}")?;
        write!(
            out,
            "{median_ms:10.3} ms  median of {runs} runs ({min_ms:.3} to {max_ms:.3}), {gb_per_s:.2} GB/s"
        )?;
        match self.gflop_per_s.filter(|&rate| rate > 0.0) {
            Some(rate) => writeln!(out, ", {rate:.2} GFLOP/s")?,
            None => writeln!(out)?,
        }
        for StageReport { label, line, variant, dispatches, median_ms } in &self.stages {
            let count =
                if *dispatches > 1 { format!(", {dispatches} launches") } else { "".into() };
            writeln!(out, "{median_ms:10.3} ms  line {line}: {label} ({variant}{count})")?;
        }
        Ok(())
    }
}

impl From<StageTime> for StageReport {
    fn from(StageTime { label, line, variant, dispatches, elapsed, .. }: StageTime) -> Self {
        Self { label, line, variant, dispatches, median_ms: milliseconds(elapsed) }
    }
}

fn count_operations(steps: &[Step], workload: &Workload) -> Option<f64> {
    let counts = steps.iter().map(|step| match step {
        Step::Allocate(_) | Step::Swap { .. } => Some(0.0),
        Step::Loop { .. } | Step::Break { .. } => None,
        Step::If { condition, then, otherwise } => {
            let holds = |formula| workload.evaluate(formula).map(|it| it != 0);
            let is_taken = match condition {
                Condition::Formula(formula) => holds(formula)?,
                Condition::All { all } => all.iter().all(|it| holds(it) == Some(true)),
                Condition::Flag { .. } => return None,
            };
            count_operations(if is_taken { then } else { otherwise }, workload)
        }
        Step::Stage(stage) => Some(workload.evaluate(stage.operations.as_ref()?)? as f64),
        Step::Repeat { start, end, steps, .. } => {
            let trips = (workload.evaluate(end)? - workload.evaluate(start)?).max(0);
            Some(trips as f64 * count_operations(steps, workload)?)
        }
    });
    counts.sum()
}

fn milliseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}
