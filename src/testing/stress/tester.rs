//! Compiles cases, runs them on a device and on the reference device, and compares.

use std::collections::{BTreeMap, HashSet};
use std::panic::{self, AssertUnwindSafe};
use std::{process, thread};

use fastrand::Rng;
use itertools::Itertools;

use super::arguments::{Arguments, Written};
use super::{Case, Failure, Verdict, program};
use crate::bundle::{Build, Bundle};
use crate::compile::{self, Checked, Lowered};
use crate::diagnostic::{Code, Diagnostic, Sources};
use crate::error::{Error, ErrorKind, Result};
use crate::ir::{self, BinaryOp, Op};
use crate::plan::{self, Launch, Visitor};
use crate::runtime::{Device, LoadOptions, Via};
use crate::signature::{Dispatch, Signature, Variant};
use crate::tensor::Tensor;
use crate::types::{Constant, FloatMode};

/// The sets of arguments that each program is run with.
const RUNS: usize = 3;

/// A run's stage takes its last variant, though another would do, once in this many times.
const LAST_VARIANT_RARITY: u8 = 16;

pub struct Tester {
    /// With none, programs are only compiled and interpreted.
    pub device: Option<Device>,
    /// The forms in which the driver gets each program, and their names.
    pub routes: Vec<(&'static str, Via)>,
    pub driver_options: String,
    pub sabotage: Option<Sabotage>,
}

/// A fault to plant, to show that it would be caught.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sabotage {
    /// A wrong rewrite of every kernel.
    Results,
    /// These two befall the launch of each seed that ends in 3.
    Crash,
    Hang,
}

/// Hears of each step before it is taken: whose it is, unless it is a build of several cases.
pub type Progress<'p> = &'p dyn Fn(Option<u64>);

/// A program that is ready for the driver.
struct Trial {
    seed: u64,
    /// Only those that some run launches.
    kernels: Vec<ir::Kernel>,
    runs: Vec<Run>,
}

struct Run {
    arguments: Arguments,
    /// Whether the inputs are constant.
    keeps_forms: bool,
    /// The program's, with the variants in the order that this run tries them.
    signature: Signature,
    /// The variant that each stage takes.
    variants: Vec<String>,
    expected: Result<Written>,
}

impl Tester {
    /// Tests the cases, with one build by the driver for each route.
    pub fn test(&self, cases: &[Case], progress: Progress) -> Vec<Verdict> {
        let trials = cases.iter().map(|case| {
            progress(Some(case.seed));
            surviving(|| self.prepare(case))
        });
        let mut trials = trials.collect_vec();
        for &route in &self.routes {
            self.test_route(&mut trials, route, progress);
        }
        let agreed = |Trial { runs, .. }| Verdict::Agreed {
            faults: runs.iter().filter(|run| run.expected.is_err()).count(),
            variants: runs.into_iter().flat_map(|run| run.variants).collect(),
        };
        trials.into_iter().map(|trial| trial.map_or_else(|verdict| verdict, agreed)).collect()
    }

    /// Replaces each trial that fails by its verdict. A build that fails is halved to find why.
    fn test_route(
        &self,
        trials: &mut [Result<Trial, Verdict>],
        route @ (name, via): (&str, Via),
        progress: Progress,
    ) {
        let kernels = trials.iter().flatten().flat_map(|trial| &trial.kernels);
        let blame = |verdict| match verdict {
            Verdict::Failed(Failure { kind, details }) => {
                Err(Verdict::failed(&format!("via {name}, {kind}"), details))
            }
            other => Err(other),
        };
        progress(trials.iter().flatten().exactly_one().ok().map(|only| only.seed));
        match (surviving(|| self.build(&kernels.cloned().collect_vec(), via)), trials) {
            (Ok(options), trials) => {
                for slot in trials {
                    let Ok(trial) = slot else { continue };
                    progress(Some(trial.seed));
                    if let Err(verdict) = self.judge(trial, &options) {
                        *slot = blame(verdict);
                    }
                }
            }
            (Err(verdict), [only]) => *only = blame(verdict),
            (Err(_), trials) => {
                let half = trials.len().div_ceil(2);
                trials.chunks_mut(half).for_each(|half| self.test_route(half, route, progress));
            }
        }
    }

    fn prepare(&self, case: &Case) -> Result<Trial, Verdict> {
        let (checked, Lowered { signature, mut kernels, .. }) = compile(case)?;
        let (sizes, interface) = (case.program().sizes, &signature.entries[0].interface);
        // Arguments do not depend on the variants, which change as a case is cut down.
        let mut random = Rng::with_seed(!case.seed);
        let (mut runs, mut launched) = (Vec::new(), HashSet::new());
        for run in 0..RUNS {
            let arguments =
                Arguments::random(interface, &sizes, &mut random).map_err(unexpected)?;
            let mut binding = arguments.bind(interface).map_err(unexpected)?;
            let keeps_forms = run == RUNS - 1;
            let inputs =
                interface.parameters.iter().map(|it| keeps_forms && !it.direction.is_written());
            binding.constants = inputs.collect();
            let (mut signature, random) = (signature.clone(), random.fork());
            // One run is as a user's would be.
            if run > 0 {
                shuffle_variants(&mut signature, random);
            }
            let (device, taken) = (self.device.as_ref(), BTreeMap::new());
            let mut survey = Survey { device, launched: &mut launched, taken };
            plan::walk(&signature.entries[0], &binding, &mut survey).map_err(unexpected)?;
            let stages = signature.entries[0].stages();
            // A survey takes one turn of the loops that data steers, so a run may reach more stages.
            if signature.entries[0].waits() {
                stages.iter().flat_map(|stage| &stage.variants).for_each(|it| survey.offer(it));
            }
            let variants =
                survey.taken.iter().map(|(&at, &it)| stages[at].variants[it].name.clone());
            let variants = variants.collect();
            let expected = arguments.interpret(&checked);
            if let Err(error) = &expected
                && !is_ordinary_fault(error)
            {
                let details = format!("{}\n{}", error.render(), arguments.describe(interface));
                return Err(Verdict::failed("the reference device stopped", details));
            }
            runs.push(Run { arguments, keeps_forms, signature, variants, expected });
        }
        kernels.retain(|kernel| launched.contains(&kernel.function.name));
        if self.sabotage == Some(Sabotage::Results) {
            kernels.iter_mut().for_each(miscompile);
        }
        Ok(Trial { seed: case.seed, kernels, runs })
    }

    fn build(&self, kernels: &[ir::Kernel], via: Via) -> Result<LoadOptions, Verdict> {
        let mut options = LoadOptions { cache: None, falls_back: false, ..LoadOptions::default() };
        let code = match via {
            #[cfg(feature = "llvm")]
            Via::Spirv => crate::backend::llvm::spirv(kernels, FloatMode::Default),
            _ => crate::backend::opencl::emit(kernels, FloatMode::Default).into_bytes(),
        };
        if let Some(device) = self.device.as_ref().filter(|_| !kernels.is_empty()) {
            let built = device.build_together(&code, via, &self.driver_options);
            options.prebuilt =
                Some(built.map_err(|it| Verdict::failed("the driver refused it", it.render()))?);
        }
        Ok(options)
    }

    fn judge(
        &self,
        Trial { seed, runs, .. }: &Trial,
        options: &LoadOptions,
    ) -> Result<(), Verdict> {
        let Some(device) = &self.device else { return Ok(()) };
        match self.sabotage.filter(|_| seed % 10 == 3) {
            Some(Sabotage::Crash) => process::abort(),
            Some(Sabotage::Hang) => loop {
                thread::park();
            },
            _ => {}
        }
        for Run { arguments, keeps_forms, signature, variants, expected } in runs {
            let interface = &signature.entries[0].interface;
            let bundle = Bundle::from(Build::new(signature.clone(), String::new()));
            let program = device.load_with(&bundle, options.clone());
            let kernel =
                program.and_then(|program| program.kernel(&interface.name)).map_err(unexpected)?;
            let (kind, details) = match (arguments.launch(device, &kernel, *keeps_forms), expected)
            {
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
            let (variants, arguments) = (variants.join(", "), arguments.describe(interface));
            return Err(Verdict::failed(
                kind,
                format!("{details}\nvariants: {variants}\n{arguments}"),
            ));
        }
        Ok(())
    }
}

/// A host takes the first variant that holds, so after this each that holds is as likely to run.
fn shuffle_variants(signature: &mut Signature, mut random: Rng) {
    for stage in signature.entries[0].stages_mut() {
        let last = stage.variants.len() - 1;
        random.shuffle(&mut stage.variants[..last]);
        if random.u8(..LAST_VARIANT_RARITY) == 0 {
            stage.variants.drain(..last);
        }
    }
}

fn compile(case: &Case) -> Result<(Checked, Lowered), Verdict> {
    let (name, options) = (format!("{}.qn", program::entry_name(case.seed)), case.options());
    let verdict = |sources: &Sources, errors: &[Diagnostic]| {
        let is_rule =
            |code| matches!(code, Code::Race | Code::DivergentBarrier | Code::InvalidSchedule);
        let mut others = errors.iter().filter(|it| it.is_error() && !is_rule(it.code));
        others.next().map_or(Verdict::Refused, |it| {
            Verdict::failed("it does not compile", sources.render(it))
        })
    };
    let checked = compile::check(&name, case.source(), &options)
        .map_err(|it| verdict(&it.sources, &it.diagnostics))?;
    checked
        .module
        .verify()
        .map_err(|it| Verdict::failed("the checker's IR is malformed", it.to_string()))?;
    let lowered = checked.lower(&options).map_err(|error| verdict(&checked.sources, &[error]))?;
    Ok((checked, lowered))
}

/// A panic is one more way for a case to fail.
fn surviving<T>(work: impl FnOnce() -> Result<T, Verdict>) -> Result<T, Verdict> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(Verdict::failed("the compiler panicked", message.into()))
    })
}

fn unexpected(error: Error) -> Verdict {
    Verdict::failed("it could not be launched", error.render())
}

/// Whether a device would stop too. The reference device also stops at races and divergence.
fn is_ordinary_fault(error: &Error) -> bool {
    let faults = ["is out of range", "division by zero", "assertion failed"];
    error.kind() == ErrorKind::Fault && faults.iter().any(|fault| error.message().contains(fault))
}

/// The sign of a zero may depend on the order of a sum, and the bits of a NaN on the device.
fn difference(
    (name, found): &(String, Tensor),
    (_, expected): &(String, Tensor),
) -> Option<String> {
    let scalar = found.scalar();
    let are_alike = |[a, b]: [f64; 2]| a == b || a.is_nan() && b.is_nan();
    let differ = |&(a, b): &(u64, u64)| {
        a != b && !(scalar.is_float() && are_alike([a, b].map(|it| scalar.decode_float(it))))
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

/// Finds what a run will launch, before anything is built.
struct Survey<'s> {
    device: Option<&'s Device>,
    /// The names of kernels.
    launched: &'s mut HashSet<String>,
    /// The variant that each stage last took.
    taken: BTreeMap<usize, usize>,
}

impl Survey<'_> {
    /// Has a variant built, as far as the device admits it, whether or not the walk came to it.
    fn offer(&mut self, variant: &Variant) {
        variant.dispatches.iter().try_for_each(|dispatch| self.look_up(variant, dispatch)).ok();
    }

    fn look_up(&mut self, variant: &Variant, dispatch: &Dispatch) -> Result<()> {
        if let Some(info) = self.device.map(Device::info) {
            info.check_needs(&dispatch.function, &variant.needs)?;
            info.check_group(dispatch, info.max_group_size, dispatch.local_bytes)?;
        }
        // The runtime looks a kernel up to admit it, even if the rest of its variant is refused.
        self.launched.insert(dispatch.function.clone());
        Ok(())
    }
}

impl Visitor for Survey<'_> {
    fn admit(&mut self, launch: &Launch<'_>) -> Result<()> {
        self.look_up(launch.within, launch.dispatch)
    }

    fn launch(&mut self, launch: Launch<'_>) -> Result<()> {
        self.taken.insert(launch.stage, launch.variant);
        Ok(())
    }
}
