//! Differential testing: random programs on a device, against the reference device.
//!
//! A seed decides everything: the program, its target and schedule, and its arguments. The two runs
//! must leave the same bits in memory, gaps between strides included, or else both fault. The
//! reference device also sees any race or divergent barrier that the compiler let through.

mod arguments;
mod expression;
mod program;
mod statement;
mod writer;

use std::collections::{BTreeSet, HashSet};
use std::panic::{self, AssertUnwindSafe};

use fastrand::Rng;
use itertools::Itertools;

use crate::bundle::{Build, Bundle};
use crate::compile::{self, Checked, Lowered, Options};
use crate::diagnostic::{Code, Diagnostic, Sources};
use crate::error::{Error, ErrorKind, Result};
use crate::ir::{self, BinaryOp, Op};
use crate::plan::{self, Launch, Visitor};
use crate::runtime::{Device, LoadOptions, Via};
use crate::signature::Dispatch;
use crate::tensor::Tensor;
use crate::types::{Constant, FloatMode, Target};
use arguments::{Arguments, Written};

/// The sets of arguments that each program is run with.
const RUNS: usize = 3;

pub struct Tester {
    /// With none, programs are only compiled and interpreted.
    pub device: Option<Device>,
    /// The forms in which the driver gets each program.
    pub routes: Vec<Via>,
    pub driver_options: String,
    /// Breaks the compiled kernels, to show that a wrong rewrite would be caught.
    pub sabotage: bool,
}

/// One program: that of a seed, without some of its parts.
#[derive(Clone)]
pub struct Case {
    pub seed: u64,
    pruned: BTreeSet<usize>,
}

pub enum Verdict {
    /// Every run agreed, this many of them by faulting.
    Agreed {
        faults: usize,
    },
    /// The compiler refused it under the rules on races, barriers or schedules.
    Refused,
    Failed(Failure),
}

pub struct Failure {
    /// What went wrong, in words that stay the same as the program is cut down.
    pub kind: &'static str,
    pub details: String,
    /// Absent if it failed before the routes part.
    pub route: Option<Via>,
}

/// A program that is ready for the driver.
struct Trial {
    /// Only the kernels that some run launches.
    lowered: Lowered,
    runs: Vec<(Arguments, Result<Written>)>,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        Self { seed, pruned: BTreeSet::new() }
    }

    /// The program, under a comment that gives its flags.
    pub fn source(&self) -> String {
        let Options { profile, unscheduled, float, .. } = self.options();
        let target = profile.target();
        let float = if float == FloatMode::Strict { " --float strict" } else { "" };
        let (target, level) = (format!("{target:?}").to_lowercase(), u8::from(!unscheduled));
        format!(
            "// --target {target} -O{level}{float}\n{}",
            program::write(self.seed, &self.pruned).text
        )
    }

    fn options(&self) -> Options {
        let target = if self.seed % 5 < 3 { Target::Cpu } else { Target::Gpu };
        let float = if self.seed % 11 == 1 { FloatMode::Strict } else { FloatMode::Default };
        Options {
            profile: target.into(),
            unscheduled: self.seed.is_multiple_of(7),
            float,
            ..Options::default()
        }
    }
}

impl Tester {
    /// Tests the cases, with one build by the driver for each route.
    pub fn test(&self, cases: &[Case]) -> Vec<Verdict> {
        let mut trials = cases.iter().map(|case| surviving(|| self.prepare(case))).collect_vec();
        for &via in &self.routes {
            self.test_route(&mut trials, via);
        }
        let agreed = |trial: Trial| Verdict::Agreed {
            faults: trial.runs.iter().filter(|(_, expected)| expected.is_err()).count(),
        };
        trials.into_iter().map(|trial| trial.map_or_else(|verdict| verdict, agreed)).collect()
    }

    /// Replaces each trial that fails by its verdict. A build that fails is halved to find why.
    fn test_route(&self, trials: &mut [Result<Trial, Verdict>], via: Via) {
        let kernels = trials.iter().flatten().flat_map(|trial| &trial.lowered.kernels);
        let blame = |verdict| match verdict {
            Verdict::Failed(it) => Err(Verdict::Failed(Failure { route: Some(via), ..it })),
            other => Err(other),
        };
        match (surviving(|| self.build(&kernels.cloned().collect_vec(), via)), trials) {
            (Ok(options), trials) => {
                for trial in trials {
                    if let Ok(Err(verdict)) = trial.as_ref().map(|it| self.judge(it, &options)) {
                        *trial = blame(verdict);
                    }
                }
            }
            (Err(verdict), [only]) => *only = blame(verdict),
            (Err(_), trials) => {
                let half = trials.len().div_ceil(2);
                trials.chunks_mut(half).for_each(|half| self.test_route(half, via));
            }
        }
    }

    /// Prunes a failing case for as long as it fails in the same way.
    pub fn reduce(&self, mut case: Case, mut failure: Failure) -> (Case, Failure) {
        for part in 0..program::write(case.seed, &case.pruned).parts {
            let mut smaller = case.clone();
            smaller.pruned.insert(part);
            if smaller.source() != case.source()
                && let Some(Verdict::Failed(again)) =
                    self.test(std::slice::from_ref(&smaller)).pop()
                && (again.kind, again.route) == (failure.kind, failure.route)
            {
                (case, failure) = (smaller, again);
            }
        }
        (case, failure)
    }

    fn prepare(&self, case: &Case) -> Result<Trial, Verdict> {
        let (checked, mut lowered) = compile(case)?;
        let (entry, mut random) = (&lowered.signature.entries[0], Rng::with_seed(!case.seed));
        let (mut runs, mut launched) = (Vec::new(), Launched::default());
        for _ in 0..RUNS {
            let arguments = Arguments::random(&entry.interface, &mut random).map_err(unexpected)?;
            let binding = arguments.bind(&entry.interface).map_err(unexpected)?;
            plan::walk(entry, &binding, &mut launched).map_err(unexpected)?;
            let expected = arguments.interpret(&checked);
            if let Err(error) = &expected
                && !is_ordinary_fault(error)
            {
                let details =
                    format!("{}\n{}", error.render(), arguments.describe(&entry.interface));
                return Err(failed("the reference device stopped", details));
            }
            runs.push((arguments, expected));
        }
        lowered.kernels.retain(|kernel| launched.0.contains(&kernel.function.name));
        if self.sabotage {
            lowered.kernels.iter_mut().for_each(miscompile);
        }
        Ok(Trial { lowered, runs })
    }

    fn build(&self, kernels: &[ir::Kernel], via: Via) -> Result<LoadOptions, Verdict> {
        let mut options = LoadOptions { cache: None, ..LoadOptions::default() };
        let code = match via {
            #[cfg(feature = "llvm")]
            Via::Spirv => crate::backend::llvm::spirv(kernels, FloatMode::Default),
            _ => crate::backend::opencl::emit(kernels, FloatMode::Default).into_bytes(),
        };
        if let Some(device) = self.device.as_ref().filter(|_| !kernels.is_empty()) {
            let built = device.build_together(&code, via, &self.driver_options);
            options.prebuilt =
                Some(built.map_err(|it| failed("the driver refused it", it.render()))?);
        }
        Ok(options)
    }

    fn judge(&self, Trial { lowered, runs }: &Trial, options: &LoadOptions) -> Result<(), Verdict> {
        let Some(device) = &self.device else { return Ok(()) };
        let interface = lowered.signature.entries[0].interface.clone();
        let bundle = Bundle::from(Build::new(lowered.signature.clone(), String::new()));
        let program = device.load_with(&bundle, options.clone());
        let kernel =
            program.and_then(|program| program.kernel(&interface.name)).map_err(unexpected)?;
        for (arguments, expected) in runs {
            let (kind, details) = match (arguments.launch(device, &kernel), expected) {
                (Err(found), Err(_)) if found.kind() == ErrorKind::Fault => continue,
                (Err(found), _) => ("only the device stopped", found.render()),
                (Ok(_), Err(expected)) => ("the device missed a fault", expected.render()),
                (Ok(found), Ok(expected)) => {
                    match found.iter().zip(expected).find_map(|(a, b)| difference(a, b)) {
                        Some(difference) => ("the results differ", difference),
                        None => continue,
                    }
                }
            };
            return Err(failed(kind, format!("{details}\n{}", arguments.describe(&interface))));
        }
        Ok(())
    }
}

fn compile(case: &Case) -> Result<(Checked, Lowered), Verdict> {
    let (name, options) = (format!("{}.qn", program::entry_name(case.seed)), case.options());
    let verdict = |sources: &Sources, errors: &[Diagnostic]| {
        let is_rule =
            |code| matches!(code, Code::Race | Code::DivergentBarrier | Code::InvalidSchedule);
        let mut others = errors.iter().filter(|it| it.is_error() && !is_rule(it.code));
        others
            .next()
            .map_or(Verdict::Refused, |it| failed("it does not compile", sources.render(it)))
    };
    let checked = compile::check(&name, case.source(), &options)
        .map_err(|it| verdict(&it.sources, &it.diagnostics))?;
    checked
        .module
        .verify()
        .map_err(|it| failed("the checker's IR is malformed", it.to_string()))?;
    let lowered = checked.lower(&options).map_err(|error| verdict(&checked.sources, &[error]))?;
    Ok((checked, lowered))
}

/// A panic is one more way for a case to fail.
fn surviving<T>(work: impl FnOnce() -> Result<T, Verdict>) -> Result<T, Verdict> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(failed("the compiler panicked", message.into()))
    })
}

fn failed(kind: &'static str, details: String) -> Verdict {
    Verdict::Failed(Failure { kind, details, route: None })
}

fn unexpected(error: Error) -> Verdict {
    failed("it could not be launched", error.render())
}

/// Whether a device would stop too. The reference device also stops at races and divergence.
fn is_ordinary_fault(error: &Error) -> bool {
    let faults = ["is out of range", "division by zero", "assertion failed"];
    error.kind() == ErrorKind::Fault && faults.iter().any(|fault| error.message().contains(fault))
}

/// The sign of a zero may depend on the order of a sum.
fn difference(
    (name, found): &(String, Tensor),
    (_, expected): &(String, Tensor),
) -> Option<String> {
    let scalar = found.scalar();
    let differ = |&(a, b): &(u64, u64)| {
        a != b && !(scalar.is_float() && scalar.decode_float(a) == scalar.decode_float(b))
    };
    let (at, (a, b)) = found.bits().zip(expected.bits()).find_position(differ)?;
    let [a, b] = [a, b].map(|bits| Constant::splat(scalar.into(), bits));
    Some(format!("scalar {at} of the memory of `{name}` is {a}, but should be {b}"))
}

/// A wrong rewrite: arithmetic whose result is only stored becomes a subtraction. No address can
/// depend on that unchecked, so the kernel stays within its memory.
fn miscompile(kernel: &mut ir::Kernel) {
    let function = &kernel.function;
    let uses = function.body.uses().counts();
    let stored = function.body.walk().filter_map(|instruction| match &instruction.op {
        Op::Store(place, value) if function[place.object].is_global() => Some(*value),
        _ => None,
    });
    let stored: HashSet<_> = stored.filter(|value| uses[value] == 1).collect();
    kernel.function.body.walk_mut(&mut |instruction| {
        if let Op::Binary(operator, ..) = &mut instruction.op
            && instruction.result.is_some_and(|result| stored.contains(&result))
        {
            *operator = BinaryOp::Sub;
        }
    });
}

/// The kernels that some runs launch.
#[derive(Default)]
struct Launched(HashSet<String>);

impl Visitor for Launched {
    fn admit(&mut self, _: &crate::signature::Variant, dispatch: &Dispatch) -> Result<()> {
        self.0.insert(dispatch.function.clone());
        Ok(())
    }

    fn launch(&mut self, _: Launch<'_>) -> Result<()> {
        Ok(())
    }
}
