//! Timing runs, with the data already on the device.

use std::time::{Duration, Instant};

use super::Resident;
use crate::error::Result;
use crate::runtime::{Kernel, StageTime};

/// How many runs to time: at least `least`, then more until `time` has passed, up to `most`.
#[derive(Clone, Copy)]
pub struct Effort {
    pub least: usize,
    pub most: usize,
    pub time: Duration,
}

/// The times of some runs, in rising order. There is at least one.
pub struct Timing(Vec<Duration>);

impl Effort {
    /// Repeats `run`, which times itself.
    pub fn measure<E>(self, mut run: impl FnMut() -> Result<Duration, E>) -> Result<Timing, E> {
        let (start, mut times) = (Instant::now(), vec![run()?]);
        while times.len() < self.least || (times.len() < self.most && start.elapsed() < self.time) {
            times.push(run()?);
        }
        times.sort();
        Ok(Timing(times))
    }
}

impl Timing {
    pub fn runs(&self) -> usize {
        self.0.len()
    }

    pub fn median(&self) -> Duration {
        (self.0[self.runs() / 2] + self.0[(self.runs() - 1) / 2]) / 2
    }

    pub fn fastest(&self) -> Duration {
        self.0[0]
    }

    pub fn slowest(&self) -> Duration {
        self.0[self.runs() - 1]
    }
}

impl Resident<'_> {
    /// Runs from the original arguments, and gives the wall clock from enqueue to finish. A
    /// kernel's first run includes building it.
    pub fn run(&self, kernel: &Kernel) -> Result<Duration> {
        self.restore()?;
        let (call, start) = (self.call(kernel), Instant::now());
        call.launch()?;
        kernel.device().finish()?;
        let elapsed = start.elapsed();
        kernel.device().wait().map(|()| elapsed)
    }

    /// Times whole runs, after one that is not timed.
    pub fn time(&self, kernel: &Kernel, effort: Effort) -> Result<Timing> {
        self.run(kernel)?;
        effort.measure(|| self.run(kernel))
    }

    /// The median time of each stage, for a kernel that has run already. Each dispatch is waited
    /// for, so the sum can exceed the time of a whole run.
    pub fn time_stages(&self, kernel: &Kernel, effort: Effort) -> Result<Vec<StageTime>> {
        let mut runs = Vec::new();
        effort.measure(|| {
            self.restore()?;
            runs.push(self.call(kernel).profile()?.1);
            Result::<_>::Ok(Duration::ZERO)
        })?;
        let medians = runs[0].iter().map(|first| {
            // Where data decides what runs, the runs need not have the same stages.
            let is_same = |it: &&StageTime| it.stage == first.stage && it.variant == first.variant;
            let mut times: Vec<_> =
                runs.iter().flatten().filter(is_same).map(|it| it.elapsed).collect();
            times.sort();
            StageTime { elapsed: Timing(times).median(), ..first.clone() }
        });
        Ok(medians.collect())
    }
}
