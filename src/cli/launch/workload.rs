//! Arguments that fit an entry point: on the host, on the reference device, and on a real one.

use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use itertools::{Itertools, izip};

use super::Results;
use super::inputs::{self, Input};
use crate::cli::Failure;
use crate::error::Result;
use crate::plan::Binding;
use crate::reference::{self, Observer};
use crate::runtime::{Argument, Call, Device, DeviceTensor, Image, Kernel};
use crate::signature::{Interface, Parameter, ParameterKind};
use crate::tensor::Tensor;
use crate::tensor::files::Address;
use crate::types::{Direction, Formula, Scalar, View, Width};

/// A run shorter than this shows no progress bar.
const QUIET_TIME: Duration = Duration::from_millis(500);

/// An argument for every parameter, with zeros for each `out`. Running never changes it.
pub struct Workload {
    parameters: Vec<Parameter>,
    inputs: Vec<Input>,
    pub(super) binding: Binding,
}

/// A [`Workload`] in a device's memory, for any kernel with its interface.
pub struct Resident<'a> {
    workload: &'a Workload,
    /// One for each parameter.
    arrays: Vec<Option<Array>>,
}

enum Array {
    Tensor(DeviceTensor),
    Image(Image),
}

impl Workload {
    /// `saved` says where each parameter will be saved, since a picture wants 8-bit channels.
    pub(super) fn new(
        interface: &Interface,
        mut inputs: Vec<Input>,
        saved: &[Option<Address>],
    ) -> Result<Self> {
        let binding = inputs::bind(interface, &inputs)?;
        let parameters = interface.parameters.clone();
        for (parameter, input, bound, saved) in
            izip!(&parameters, &mut inputs, &binding.arguments, saved)
        {
            let mut view = match (bound.allocate(), &*input) {
                (Some(view), _) => view.clone(),
                (_, Input::Array(given)) if parameter.direction == Direction::Out => {
                    View::clone(given.view())
                }
                _ => continue,
            };
            if let ParameterKind::Image { element: Scalar::F32 | Scalar::U32, .. } = parameter.kind
                && bound.allocate().is_some()
                && saved.as_ref().is_some_and(Address::is_picture)
            {
                view.scalar = Scalar::U8;
            }
            *input = Input::Array(Tensor::zeroed(view)?);
        }
        Ok(Self { parameters, inputs, binding })
    }

    /// The written parameters, each with its position and what it holds before the run.
    pub(super) fn outputs(&self) -> impl Iterator<Item = (usize, &Parameter, &Tensor)> {
        self.arrays().filter(|(_, parameter, _)| parameter.direction.is_written())
    }

    /// The value of each extent name.
    pub fn extents(&self) -> impl Iterator<Item = (String, i32)> {
        let is_extent =
            |name: &String| self.parameters.iter().all(|parameter| parameter.name != *name);
        self.binding
            .names
            .iter()
            .filter(move |(name, _)| is_extent(name))
            .map(|(name, &value)| (name.clone(), value as i32))
    }

    /// The value of a formula over the extents and integer parameters, if it has one.
    pub fn evaluate(&self, formula: &Formula) -> Option<i64> {
        formula
            .evaluate(Width::I64, &|symbol| self.binding.names.get(&symbol.to_string()).copied())
            .ok()
    }

    /// The bytes that a run must move if it touches each element of each argument once.
    pub fn bytes(&self) -> u64 {
        let bytes = self.arrays().map(|(_, parameter, tensor)| {
            let passes = if parameter.direction == Direction::InOut { 2 } else { 1 };
            (passes * tensor.len() * tensor.scalar().size()) as u64
        });
        bytes.sum()
    }

    pub fn upload(&self, device: &Device) -> Result<Resident<'_>> {
        let mut arrays = self.inputs.iter().map(|_| None).collect_vec();
        for (position, parameter, tensor) in self.arrays() {
            let array = match parameter.kind {
                ParameterKind::Image { image, element, .. } => {
                    device.image(image, element, tensor).map(Array::Image)
                }
                _ if parameter.direction == Direction::Out => {
                    device.allocate(tensor.view().clone()).map(Array::Tensor)
                }
                _ if self.binding.constants[position] => {
                    device.upload(tensor).inspect(DeviceTensor::mark_constant).map(Array::Tensor)
                }
                _ => device.upload(tensor).map(Array::Tensor),
            };
            let name = &parameter.name;
            arrays[position] = Some(array.map_err(|it| it.about(format_args!("`{name}`")))?);
        }
        Ok(Resident { workload: self, arrays })
    }

    pub(super) fn interpret(
        &self,
        subject: reference::Subject<'_>,
        output: &mut dyn Write,
    ) -> Result<Results, Failure> {
        let mut memory = vec![None; self.inputs.len()];
        for (position, parameter, tensor) in self.arrays() {
            memory[position] = Some(match parameter.kind {
                ParameterKind::Image { image, .. } => tensor.to_rgba(image.rank())?,
                _ => tensor.clone(),
            });
        }
        let mut progress = Progress { output, start: Instant::now(), bar: None };
        reference::run(subject, &self.binding, &mut memory, &mut progress)?;
        let results = self.outputs().map(|(position, parameter, before)| {
            let after = memory[position].take().expect("every array has memory");
            let after = match parameter.kind {
                ParameterKind::Image { .. } => after.narrow_rgba(before.shape())?,
                _ => after,
            };
            Ok((parameter.name.clone(), after))
        });
        Ok(results.collect::<Result<_>>()?)
    }

    fn arrays(&self) -> impl Iterator<Item = (usize, &Parameter, &Tensor)> {
        izip!(0.., &self.parameters, &self.inputs).filter_map(|(position, parameter, input)| {
            if let Input::Array(tensor) = input {
                Some((position, parameter, tensor))
            } else {
                None
            }
        })
    }
}

impl Resident<'_> {
    pub fn call<'a>(&'a self, kernel: &'a Kernel) -> Call<'a> {
        let Workload { parameters, inputs, .. } = self.workload;
        izip!(parameters, inputs, &self.arrays).fold(
            kernel.call(),
            |call, (parameter, input, array)| {
                let argument: Argument = match (array, input) {
                    (Some(Array::Tensor(tensor)), _) => tensor.into(),
                    (Some(Array::Image(image)), _) => image.into(),
                    (_, &Input::Value(value)) => Argument::constant(value),
                    (_, &Input::Sampler(sampler)) => sampler.into(),
                    _ => return call,
                };
                call.arg(&parameter.name, argument)
            },
        )
    }

    /// Puts back what each `inout` argument held at first.
    pub fn restore(&self) -> Result<()> {
        let mut changed = self.workload.outputs().filter(|it| it.1.direction == Direction::InOut);
        changed.try_for_each(|(position, _, before)| match self.array(position) {
            Array::Tensor(tensor) => tensor.write(before),
            Array::Image(image) => image.write(before),
        })
    }

    /// Fills each `out` argument with noise, so that an earlier run's answers cannot linger.
    pub(super) fn spoil(&self) -> Result<()> {
        let mut fresh = self.workload.outputs().filter(|it| it.1.direction == Direction::Out);
        fresh.try_for_each(|(position, _, zeros)| {
            let noise = Tensor::random(zeros.scalar(), zeros.shape(), 0)?;
            match self.array(position) {
                Array::Tensor(tensor) => tensor.write(&noise),
                Array::Image(image) => image.write(&noise),
            }
        })
    }

    /// Waits, and reads the outputs.
    pub fn results(&self) -> Result<Results> {
        let results = self.workload.outputs().map(|(position, parameter, _)| {
            let tensor = match self.array(position) {
                Array::Tensor(tensor) => tensor.read(),
                Array::Image(image) => image.read(),
            };
            Ok((parameter.name.clone(), tensor?))
        });
        results.collect()
    }

    fn array(&self, position: usize) -> &Array {
        self.arrays[position].as_ref().expect("every array was uploaded")
    }
}

/// A bar on standard error, if that is a terminal and the run turns out to be long.
struct Progress<'a> {
    output: &'a mut dyn Write,
    start: Instant,
    bar: Option<ProgressBar>,
}

impl Observer for Progress<'_> {
    fn print(&mut self, text: &str) {
        // As on a device, `printf` cannot fail. A closed stream shows when the results are printed.
        let mut print = || self.output.write_all(text.as_bytes()).ok();
        match &self.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        };
    }

    fn progress(&mut self, done: f64) {
        const STEPS: u64 = 10_000;
        if self.start.elapsed() > QUIET_TIME {
            let bar = self.bar.get_or_insert_with(|| {
                let style =
                    ProgressStyle::with_template("reference device {wide_bar} {percent}% {eta}");
                let bar = ProgressBar::new(STEPS).with_style(style.expect("the template is valid"));
                bar.with_finish(indicatif::ProgressFinish::AndClear)
            });
            bar.set_position((done * STEPS as f64) as u64);
        }
    }
}
