//! Launching an entry point.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::argument::{Kind, Written};
use super::enqueue::{Enqueuer, Observer, Operands};
use super::prepared::{Prepared, Resolved};
use super::program::Loaded;
use super::{Argument, Device, Outputs, lock, storage};
use crate::error::{Error, Result, error};
use crate::signature::{Entry, FaultSite, ParameterKind};

/// How many sets of shapes a kernel remembers its plans for.
const PLANS_KEPT: usize = 32;

/// One `map` or `kernel` of a [`crate::Program`]. Any thread may launch it, or a clone of it.
///
/// ```no_run
/// use quern::{Bundle, Device, Tensor};
///
/// // map saxpy(uniform a: f32, u: f32, v: f32) -> f32 { a * u + v }
/// let device = Device::open()?;
/// let saxpy = device.load(&Bundle::load("saxpy.qnb")?)?.kernel("saxpy")?;
/// let u = device.upload(&Tensor::from_slice([3], &[1f32, 2., 3.])?)?;
/// let outputs = saxpy.call().arg("a", 2f32).arg("u", &u).arg("v", &u).launch()?;
/// assert_eq!(outputs.tensor("result")?.read()?.to_vec::<f32>()?, [3., 6., 9.]);
/// # Ok::<(), quern::Error>(())
/// ```
#[derive(Clone)]
pub struct Kernel(Arc<Shared>);

struct Shared {
    warm: Mutex<Warm>,
    loaded: Arc<Loaded>,
    entry: usize,
    sites: Arc<[FaultSite]>,
}

/// What earlier launches have left for later ones.
#[derive(Default)]
struct Warm {
    resolved: Option<Resolved>,
    /// The most recently used comes first.
    plans: Vec<Prepared>,
}

/// The arguments of a launch, gathered by name.
#[derive(Clone, Debug)]
#[must_use = "nothing runs until `launch` is called"]
pub struct Call<'a> {
    kernel: &'a Kernel,
    /// One for each parameter.
    arguments: Vec<Kind<'a>>,
    mistake: Option<Error>,
}

/// How long one stage took, over all the passes of any stage loops around it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StageTime {
    /// The stage's position in the signature, counting from 0 and looking inside loops.
    pub stage: usize,
    /// What the stage does, in a few words.
    pub label: String,
    /// Its line in the source.
    pub line: usize,
    /// The name of the variant that ran.
    pub variant: String,
    /// How many OpenCL kernels were enqueued.
    pub dispatches: usize,
    /// The wall clock from enqueueing each to its finish, summed.
    pub elapsed: Duration,
}

impl Kernel {
    /// The entry point's name.
    pub fn name(&self) -> &str {
        &self.entry().interface.name
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.0.loaded.device
    }

    /// Starts to gather the arguments of a launch.
    pub fn call(&self) -> Call<'_> {
        let arguments = vec![Kind::Nothing; self.entry().interface.parameters.len()];
        Call { kernel: self, arguments, mistake: None }
    }

    pub(super) fn new(loaded: Arc<Loaded>, entry: usize) -> Self {
        let sites = loaded.build.signature.entries[entry].faults.as_slice().into();
        Self(Arc::new(Shared { warm: Mutex::default(), loaded, entry, sites }))
    }

    pub(crate) fn entry(&self) -> &Entry {
        &self.0.loaded.build.signature.entries[self.0.entry]
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name()).finish()
    }
}

impl<'a> Call<'a> {
    /// Gives the parameter `name` a value, in place of any that it had. An `out` parameter that is
    /// given none is allocated. A mistake is reported by [`Self::launch`].
    pub fn arg(mut self, name: &str, value: impl Into<Argument<'a>>) -> Self {
        let parameters = &self.kernel.entry().interface.parameters;
        match parameters.iter().position(|parameter| parameter.name == name) {
            Some(position) => self.arguments[position] = value.into().0,
            None => {
                let names = parameters.iter().map(|it| format!("`{}`", it.name)).join(", ");
                let kernel = self.kernel.name();
                let mistake =
                    error!(Argument, "`{kernel}` has no parameter `{name}`; it has {names}");
                self.mistake.get_or_insert(mistake);
            }
        }
        self
    }

    /// Checks the arguments and enqueues the work, and waits only where data decides what runs next.
    /// Wrong arguments and a failed `require` are errors now, before anything runs; a fault is one
    /// at the next [`Device::wait`] or read.
    pub fn launch(&self) -> Result<Outputs> {
        self.run(None)
    }

    /// Launches, waiting for each dispatch in turn, and gives the time of each stage that had work.
    /// The first launch for a set of shapes includes whatever compiling the driver put off.
    pub fn profile(&self) -> Result<(Outputs, Vec<StageTime>)> {
        let (device, stages) = (self.kernel.device(), self.kernel.entry().stages());

        let (mut times, mut start) = (Vec::<StageTime>::new(), Instant::now());
        let mut finished = Ok(());
        let outputs = self.run(Some(&mut |enqueued| {
            if finished.is_ok() {
                finished = device.finish();
            }
            if let Some(launch) = enqueued {
                let (elapsed, stage) = (start.elapsed(), stages[launch.stage]);
                let variant = &launch.within.name;
                match times.iter_mut().find(|it| it.stage == launch.stage && it.variant == *variant)
                {
                    Some(time) => {
                        time.dispatches += 1;
                        time.elapsed += elapsed;
                    }
                    None => times.push(StageTime {
                        stage: launch.stage,
                        label: stage.label.clone(),
                        line: stage.location.line,
                        variant: variant.clone(),
                        dispatches: 1,
                        elapsed,
                    }),
                }
            }
            start = Instant::now();
        }))?;
        finished?;
        device.wait()?;
        Ok((outputs, times))
    }

    fn run(&self, observer: Option<&mut Observer<'_>>) -> Result<Outputs> {
        let Self { kernel, arguments, mistake } = self;
        if let Some(mistake) = mistake {
            return Err(mistake.clone());
        }
        for (parameter, argument) in kernel.entry().interface.parameters.iter().zip(arguments) {
            argument.check(parameter, kernel)?;
        }
        let mut structs = Vec::new();
        for (position, argument) in arguments.iter().enumerate() {
            if let Kind::Struct(bytes) = argument {
                structs.push((position, kernel.device().tensor_of_bytes(bytes)?));
            }
        }
        if structs.is_empty() {
            return self.enqueue(observer);
        }
        let mut arguments = arguments.clone();
        structs.iter().for_each(|(position, tensor)| arguments[*position] = Kind::Tensor(tensor));
        Call { kernel, arguments, mistake: None }.enqueue(observer)
    }

    fn enqueue(&self, mut observer: Option<&mut Observer<'_>>) -> Result<Outputs> {
        let Self { kernel, arguments, .. } = self;
        let (Shared { warm, loaded, sites, .. }, entry) = (&*kernel.0, kernel.entry());
        let Warm { resolved, plans } = &mut *lock(warm);
        let resolved = match resolved {
            Some(resolved) => resolved,
            absent => absent.insert(Resolved::new(entry)?),
        };
        match plans.iter().position(|plan| plan.serves(arguments)) {
            Some(position) => plans[..=position].rotate_right(1),
            None => {
                plans.insert(0, Prepared::new(loaded, entry, arguments, resolved)?);
                plans.truncate(PLANS_KEPT);
            }
        }
        storage::check(&entry.interface.parameters, arguments)?;
        let outputs = self.outputs(&plans[0])?;
        let Prepared { frame, scratch_bytes, overwritten, .. } = &mut plans[0];

        let mut operands = Operands {
            loaded,
            entry,
            state: &mut kernel.device().state(),
            arguments: &outputs.among(arguments),
            sites,
            overwritten,
            can_fault: false,
            forms: Vec::new(),
        };
        operands.begin(scratch_bytes)?;
        observer.iter_mut().for_each(|observe| observe(None));
        let functions = &mut resolved.functions;
        resolved.script.walk(frame, &mut Enqueuer { functions, operands, observer })?;
        Ok(outputs)
    }

    /// Gathers the written arguments, allocating those that were left out.
    fn outputs(&self, plan: &Prepared) -> Result<Outputs> {
        let (device, parameters) =
            (self.kernel.device(), &self.kernel.entry().interface.parameters);
        let written = parameters.iter().enumerate().filter(|(_, it)| it.direction.is_written());
        let written = written.map(|(position, parameter)| {
            let view = || plan.allocate[position].clone().expect("a missing output has a view");
            let written = match (&self.arguments[position], &parameter.kind) {
                (&Kind::Tensor(tensor), _) => Written::Tensor(tensor.clone()),
                (&Kind::Image(image), _) => Written::Image(image.clone()),
                (_, &ParameterKind::Image { image, element, .. }) => {
                    Written::Image(device.allocate_image(image, element, view())?)
                }
                _ => Written::Tensor(device.allocate(view())?),
            };
            Ok((position, written))
        });
        Ok(Outputs { kernel: self.kernel.clone(), written: written.collect::<Result<_>>()? })
    }
}

impl Outputs {
    /// The arguments, with the outputs in their places.
    fn among<'a>(&'a self, given: &'a [Kind<'a>]) -> Cow<'a, [Kind<'a>]> {
        let mut arguments = Cow::Borrowed(given);
        for (position, written) in &self.written {
            if given[*position].allocation().is_none() {
                arguments.to_mut()[*position] = match written {
                    Written::Tensor(tensor) => Kind::Tensor(tensor),
                    Written::Image(image) => Kind::Image(image),
                };
            }
        }
        arguments
    }
}
