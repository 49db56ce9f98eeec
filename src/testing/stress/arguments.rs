//! Random arguments for an entry point, and what the reference device makes of them.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;

use super::sizes::Sizes;
use super::writer::number;
use crate::compile::Checked;
use crate::error::Result;
use crate::plan::{self, Binding, Given, Place};
use crate::reference;
use crate::runtime::{Argument, Device, Kernel};
use crate::signature::{Interface, ParameterKind};
use crate::tensor::{PrintMode, Tensor};
use crate::types::{Constant, Direction, FloatMode, Scalar, Symbol, Type, Width};

const SPECIALS: [f64; 4] = [f64::NAN, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

/// One for each parameter.
pub struct Arguments(Vec<Value>);

enum Value {
    Constant(Constant),
    /// A view, and the whole of the memory that it is in.
    Tensor {
        view: Tensor,
        memory: Tensor,
    },
}

/// What the tensors of one run are like.
#[derive(Clone, Copy)]
struct Style {
    is_strided: bool,
    /// Whether floats may be NaN or infinite, which only the families keep exact.
    has_specials: bool,
}

/// The whole memory of each parameter that may be written.
pub type Written = Vec<(String, Tensor)>;

impl Arguments {
    pub fn random(interface: &Interface, sizes: &Sizes, random: &mut Rng) -> Result<Self> {
        let chosen = sizes.choose(random);
        let named: BTreeMap<_, _> =
            chosen.iter().map(|&(name, size)| (Symbol::Name(name.into()), size)).collect();
        let map_shape = chosen.iter().take(random.usize(..3)).map(|&(_, size)| size).collect_vec();
        let style = match sizes {
            Sizes::Small => Style { is_strided: random.u8(..3) == 0, has_specials: false },
            Sizes::Large { .. } => {
                Style { is_strided: random.u8(..6) == 0, has_specials: random.u8(..3) == 0 }
            }
        };
        let values = interface.parameters.iter().map(|parameter| {
            let (element, shape) = match &parameter.kind {
                ParameterKind::Value { element } => {
                    return Ok(Value::Constant(Constant::from_fn(*element, |_| {
                        bits(random, element.scalar)
                    })));
                }
                ParameterKind::Tensor { element, extents, .. } => {
                    let sizes = extents
                        .iter()
                        .map(|it| it.evaluate(Width::I32, &|name| named.get(name).copied()));
                    (*element, sizes.try_collect().expect("the extents are small sums of products"))
                }
                ParameterKind::Element { element } => (*element, map_shape.clone()),
                _ => unreachable!("random programs have no images"),
            };
            tensor(random, element, &shape, style, parameter.direction)
        });
        values.try_collect().map(Self)
    }

    pub fn bind(&self, interface: &Interface) -> Result<Binding> {
        let given = self.0.iter().enumerate().map(|(allocation, value)| match value {
            Value::Constant(constant) => Given::Value(constant),
            Value::Tensor { view, .. } => Given::Array(view.view(), Place { allocation, start: 0 }),
        });
        plan::bind(interface, &given.collect_vec())
    }

    pub fn interpret(&self, checked: &Checked) -> Result<Written> {
        let Checked { sources, module, .. } = checked;
        let entry = &module.entries[0];
        let parameters = &entry.interface.parameters;
        let slots = self.0.iter().zip(parameters).map(|(value, parameter)| {
            let Value::Tensor { view, .. } = value else { return None };
            let (mut slot, size) = (view.clone(), view.scalar().size());
            if parameter.direction == Direction::Out {
                view.view()
                    .positions()
                    .for_each(|at| slot.buffer_mut()[at * size..][..size].fill(0));
            }
            Some(slot)
        });
        let mut slots = slots.collect_vec();
        let subject = reference::Subject { sources, entry, float: FloatMode::Default };
        reference::run(subject, &self.bind(&entry.interface)?, &mut slots, &mut String::new())?;
        let written =
            itertools::izip!(parameters, &self.0, slots).filter_map(|triple| match triple {
                (parameter, Value::Tensor { memory, .. }, Some(slot))
                    if parameter.direction.is_written() =>
                {
                    Some(
                        slot.with_strides(memory.shape(), [1], 0)
                            .map(|it| (parameter.name.clone(), it)),
                    )
                }
                _ => None,
            });
        written.collect()
    }

    /// With `keeps_forms` the inputs are constant, and the results are those of a second call.
    pub fn launch(&self, device: &Device, kernel: &Kernel, keeps_forms: bool) -> Result<Written> {
        let (mut constants, mut resident) = (Vec::new(), Vec::new());
        for (parameter, value) in kernel.entry().interface.parameters.iter().zip(&self.0) {
            match value {
                Value::Constant(constant) => constants.push((&parameter.name, *constant)),
                Value::Tensor { view, memory: contents } => {
                    let memory = device.upload(contents)?;
                    let view = memory.with_strides(view.shape(), view.strides(), view.offset())?;
                    if keeps_forms && !parameter.direction.is_written() {
                        memory.mark_constant();
                    }
                    resident.push((parameter, view, memory, contents));
                }
            }
        }
        let written = || resident.iter().filter(|(it, ..)| it.direction.is_written());
        let run = || {
            let values = constants.iter();
            let call = values
                .fold(kernel.call(), |call, &(name, it)| call.arg(name, Argument::constant(it)));
            resident.iter().fold(call, |call, (it, view, ..)| call.arg(&it.name, view)).launch()?;
            device.wait()
        };
        if keeps_forms {
            run()?;
            written().try_for_each(|(_, _, memory, contents)| memory.write(contents))?;
        }
        run()?;
        written().map(|(it, _, memory, _)| Ok((it.name.clone(), memory.read()?))).collect()
    }

    /// One line for each argument.
    pub fn describe(&self, interface: &Interface) -> String {
        let lines =
            interface.parameters.iter().zip(&self.0).map(|(parameter, value)| match value {
                Value::Constant(constant) => format!("{} = {constant}\n", parameter.name),
                Value::Tensor { view, .. } => {
                    let (strides, offset) = (view.strides(), view.offset());
                    let values = view
                        .display(PrintMode::default(), 32)
                        .expect("a tensor prints as its own type");
                    format!("{} = {values}, strides {strides:?}, offset {offset}\n", parameter.name)
                }
            });
        lines.collect()
    }
}

fn bits(random: &mut Rng, scalar: Scalar) -> u64 {
    match number(random, scalar) {
        whole if scalar.is_float() => scalar.encode_float(whole as f64),
        whole => scalar.encode_integer(whole),
    }
}

/// Every scalar of the memory is random, so a stray write or a missing zero fill shows.
fn tensor(
    random: &mut Rng,
    element: Type,
    shape: &[i64],
    Style { is_strided, has_specials }: Style,
    direction: Direction,
) -> Result<Value> {
    let mut shape = shape.iter().map(|&extent| extent as usize).collect_vec();
    let mut axes = (0..shape.len()).rev().collect_vec();
    let mut one_in = |count| is_strided && random.u8(..count) == 0;
    if one_in(3) {
        axes.reverse();
    }
    let (mut strides, mut span) = (vec![0; shape.len()], usize::from(element.lanes));
    let mut offset = usize::from(one_in(2)) * 3;
    let margin = offset + 2;
    for axis in axes {
        if !direction.is_written() && one_in(8) {
            continue;
        }
        let (step, is_reversed) = (span + usize::from(one_in(3)), one_in(4));
        strides[axis] = if is_reversed { -(step as isize) } else { step as isize };
        offset += if is_reversed { step * shape[axis].saturating_sub(1) } else { 0 };
        span = step * shape[axis].max(1);
    }
    if element.is_vector() {
        shape.push(element.lanes.into());
        strides.push(1);
    }
    let mut memory = Tensor::zeros(element.scalar, [span + margin])?;
    // Mostly there are few, so that they spoil some results and not all.
    let rarity = (has_specials && element.scalar.is_float())
        .then(|| if random.u8(..6) == 0 { 2 } else { span / 3 + 2 });
    memory.fill(std::iter::repeat_with(|| match rarity {
        Some(rarity) if random.usize(..rarity) == 0 => {
            element.scalar.encode_float(SPECIALS[random.usize(..SPECIALS.len())])
        }
        _ => bits(random, element.scalar),
    }));
    Ok(Value::Tensor { view: memory.with_strides(shape, strides, offset)?, memory })
}
