//! Hill climbing over the settings of each stage, slowest stage first.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;

use crate::cli::launch::{Effort, Resident, Results, Session};
use crate::cli::{Failure, source};
use crate::compile::{Checked, Forms, Lowered, Options, Tuned, Tuning};
use crate::diagnostic::Code;
use crate::ir::Hint;
use crate::runtime::{Device, Kernel, Via};

/// A challenger must be this much faster in most rounds, so that noise does not win.
const WINNING_RATIO: f64 = 0.97;
/// One round this much slower ends the contest.
const HOPELESS_RATIO: f64 = 1.15;
const ROUNDS: usize = 5;
const ROUND: Effort = Effort { least: 2, most: 200, time: Duration::from_millis(50) };

pub struct Outcome {
    pub tuned: Tuned,
    pub tried: usize,
    /// How many candidates gave other results than the untuned schedule.
    pub wrong: usize,
    pub before: Duration,
    pub after: Duration,
}

pub struct Search<'a> {
    session: &'a Session,
    checked: &'a Checked,
    options: Options,
    device: &'a Device,
    resident: Resident<'a>,
    start: Instant,
    budget: Duration,
    interrupted: &'a AtomicBool,
    progress: ProgressBar,
    /// The code and launch sizes of the candidates so far, since many settings give the same.
    seen: HashSet<String>,
    wrong: usize,
}

/// A schedule for every stage, ready to run.
struct Candidate {
    tuned: Tuned,
    lowered: Lowered,
    kernel: Kernel,
}

impl<'a> Search<'a> {
    pub fn new(
        session: &'a Session,
        checked: &'a Checked,
        options: &Options,
        device: &'a Device,
        budget: Duration,
        interrupted: &'a AtomicBool,
    ) -> Result<Self, Failure> {
        let profile = session.profile(device.info());
        let style =
            ProgressStyle::with_template("tuning {wide_bar} {msg}").expect("the template is valid");
        Ok(Self {
            session,
            checked,
            options: Options { profile, tuning: Tuning::default(), ..options.clone() },
            device,
            resident: session.workload.upload(device)?,
            start: Instant::now(),
            budget,
            interrupted,
            progress: ProgressBar::new(budget.as_millis() as u64).with_style(style),
            seen: HashSet::new(),
            wrong: 0,
        })
    }

    pub fn run(mut self) -> Result<Outcome, Failure> {
        let sizes =
            self.session.workload.extents().map(|(name, extent)| (name, Tuned::size_class(extent)));
        let tuned = Tuned {
            from_version_1: false,
            entry: self.session.subject.interface().name.clone(),
            device: self.device.info().name.clone(),
            target: self.options.profile.target(),
            profile: Some(self.options.profile),
            sizes: sizes.collect(),
            stages: Default::default(),
        };
        let mut best = self.load(tuned, source::lower(self.checked, &self.options)?)?;
        let (untuned, expected) = (best.kernel.clone(), self.results(&best.kernel)?);
        self.session.conclude(&expected, false)?;

        let stages = self.resident.time_stages(&untuned, ROUND)?;
        let mut pending = VecDeque::new();
        for time in
            stages.iter().sorted_by_key(|time| time.elapsed).rev().unique_by(|time| time.stage)
        {
            let stage = best.lowered.choices[time.stage].lineage.key();
            let moves = self.moves(&best, &stage)?;
            pending.push_back((stage, moves));
        }
        // Stages take turns, so that a long search of one does not starve the others.
        while let Some((stage, mut moves)) = pending.pop_front().filter(|_| self.has_time()) {
            let Some(settings) = moves.pop_front() else { continue };
            if let Some(challenger) = self.challenger(&best, &stage, settings, &expected)?
                && self.beats(&challenger.kernel, &best.kernel)?
            {
                best = challenger;
                moves = self.moves(&best, &stage)?;
            }
            pending.push_back((stage, moves));
        }
        self.progress.finish_and_clear();
        let effort = Effort { least: 3, time: ROUND.time * 4, ..ROUND };
        let [before, after] =
            [&untuned, &best.kernel].map(|kernel| self.resident.time(kernel, effort));
        let (before, after) = (before?.median(), after?.median());
        Ok(Outcome { tuned: best.tuned, tried: self.seen.len(), wrong: self.wrong, before, after })
    }

    fn has_time(&self) -> bool {
        self.progress.set_position(self.start.elapsed().as_millis() as u64);
        self.progress.set_message(format!("{} tried", self.seen.len()));
        self.start.elapsed() < self.budget && !self.interrupted.load(Ordering::Relaxed)
    }

    /// What to try next for a stage, going by the variant of it that runs.
    fn moves(&self, best: &Candidate, stage: &str) -> Result<VecDeque<Vec<Hint>>, Failure> {
        let (_, ran) =
            self.resident.restore().and_then(|()| self.resident.call(&best.kernel).profile())?;
        let choice = ran.iter().find_map(|time| {
            let choices = &best.lowered.choices[time.stage];
            let variants = (choices.lineage.key() == stage).then_some(&choices.variants)?;
            variants.iter().find(|it| it.variant == time.variant)
        });
        Ok(choice.map_or_else(Vec::new, |choice| choice.settings.neighbours()).into())
    }

    /// The best so far with other settings for one stage, if that is possible, new and right.
    fn challenger(
        &mut self,
        best: &Candidate,
        stage: &str,
        settings: Vec<Hint>,
        expected: &Results,
    ) -> Result<Option<Candidate>, Failure> {
        let mut tuned = best.tuned.clone();
        tuned.stages.insert(stage.into(), settings);
        let options =
            Options { tuning: Tuning { results: vec![tuned.clone()] }, ..self.options.clone() };
        let lowered = match self.checked.lower(&options) {
            Ok(lowered) => lowered,
            Err(bug) if bug.code == Code::Bug => {
                return Err(source::reject(&self.checked.sources, &[bug]));
            }
            Err(_) => return Ok(None),
        };
        if !self.seen.insert(lowered.opencl() + &lowered.signature.to_json()) {
            return Ok(None);
        }
        let candidate = self.load(tuned, lowered)?;
        let is_right = self
            .session
            .compare(&self.results(&candidate.kernel)?, expected, "the untuned schedule")
            .is_ok();
        self.wrong += usize::from(!is_right);
        Ok(is_right.then_some(candidate))
    }

    fn load(&self, tuned: Tuned, lowered: Lowered) -> Result<Candidate, Failure> {
        let forms =
            if self.session.load_options.via == Via::Spirv { Forms::All } else { Forms::Source };
        let kernel = self.session.load(self.device, &lowered.build(forms).into())?;
        Ok(Candidate { tuned, lowered, kernel })
    }

    /// Runs in fresh memory, where an earlier candidate's right answers cannot linger.
    fn results(&self, kernel: &Kernel) -> Result<Results, Failure> {
        let fresh = self.session.workload.upload(self.device)?;
        fresh.run(kernel)?;
        Ok(fresh.results()?)
    }

    /// Times the two in turns, so that a busy moment slows both.
    fn beats(&self, challenger: &Kernel, holder: &Kernel) -> Result<bool, Failure> {
        let mut losses = 0;
        for _ in 0..ROUNDS {
            let [theirs, ours] =
                [holder, challenger].map(|kernel| self.resident.time(kernel, ROUND));
            let ratio = ours?.median().div_duration_f64(theirs?.median());
            losses += usize::from(ratio > WINNING_RATIO);
            if ratio > HOPELESS_RATIO || losses > 1 {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
