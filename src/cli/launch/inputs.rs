//! From `--input` and `--layout` to a value for each parameter.

use std::path::Path;

use clap::Args;
use itertools::Itertools;

use super::structs;
use crate::cli::value;
use crate::error::{Error, Result, bail};
use crate::plan::{self, Binding, Given, Place};
use crate::signature::{Interface, Parameter, ParameterKind, Record};
use crate::tensor::files::Loaded;
use crate::tensor::parse::{Text, element};
use crate::tensor::{PrintMode, Tensor};
use crate::types::{Constant, Direction, Layout, Sampler, Scalar, Type, View};

#[derive(Args, Clone)]
#[command(next_help_heading = "Arguments")]
pub struct InputFlags {
    /// Bind a parameter, or without NAME= the next one: a tensor string, a number, a sampler, a
    /// struct as JSON, SHAPExTYPE=random, @FILE, or SHAPExTYPE=@FILE for raw bytes
    #[arg(short = 'i', long = "input", value_name = "NAME=VALUE", allow_hyphen_values = true)]
    pub values: Vec<String>,
    /// The layout that an input is in, or that an output is wanted in
    #[arg(long = "layout", value_name = "NAME=NCHW")]
    layouts: Vec<String>,
    /// Say that an input tensor never changes, so that any packed form of it is made once and kept
    #[arg(long = "constant", value_name = "NAME", value_delimiter = ',')]
    constants: Vec<String>,
    /// Convert data of another element type, as `as` does
    #[arg(long)]
    pub cast: bool,
    /// Chooses the values of `random`
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// One parameter's argument, on the host.
#[derive(Clone)]
pub enum Input {
    Nothing,
    /// The layout in which to allocate an output.
    Layout(Layout),
    Value(Constant),
    Sampler(Sampler),
    Array(Tensor),
    /// An array with no data, for a dry run.
    Shape(View),
}

/// Whether what is in the arrays matters.
#[derive(Clone, Copy, PartialEq)]
pub enum Data {
    Needed,
    Unused,
}

/// Checks one input for each parameter. No two share memory.
pub fn bind(interface: &Interface, inputs: &[Input]) -> Result<Binding> {
    let given = inputs.iter().enumerate().map(|(allocation, input)| match input {
        Input::Nothing => Given::Nothing,
        Input::Layout(layout) => Given::Layout(layout),
        Input::Value(value) => Given::Value(value),
        Input::Sampler(sampler) => Given::Sampler(*sampler),
        Input::Array(tensor) => Given::Array(tensor.view(), Place { allocation, start: 0 }),
        Input::Shape(view) => Given::Array(view, Place { allocation, start: 0 }),
    });
    plan::bind(interface, &given.collect_vec())
}

impl InputFlags {
    /// One input for each parameter.
    pub fn read(&self, interface: &Interface, data: Data) -> Result<Vec<Input>> {
        let parameters = &interface.parameters;
        let names = parameters.iter().map(|parameter| parameter.name.as_str()).collect_vec();
        let inputs_first =
            (0..names.len()).sorted_by_key(|&i| parameters[i].direction == Direction::Out);
        let values = assign("--input", &self.values, &names, inputs_first)?;
        let layouts = assign("--layout", &self.layouts, &names, [])?;
        let each =
            parameters.iter().zip(values).zip(layouts).map(|((parameter, value), layout)| {
                let outline = (data == Data::Unused).then(|| self.outline(parameter, value));
                let input = match (outline.flatten(), value) {
                    (Some(input), _) => input,
                    (None, Some(value)) => self.input(parameter, value)?,
                    (None, None) => Input::Nothing,
                };
                label(input, parameter, layout)
            });
        let inputs: Vec<_> = each.try_collect()?;
        let missing = parameters.iter().zip(&inputs).filter(|(parameter, input)| {
            parameter.direction != Direction::Out
                && matches!(input, Input::Nothing | Input::Layout(_))
        });
        expect_none_missing(missing.map(|(it, _)| format!("{}: {}", it.name, it.ty())))?;
        Ok(inputs)
    }

    /// For each parameter, whether `--constant` names it.
    pub fn constants(&self, interface: &Interface) -> Result<Vec<bool>> {
        let can_be = |it: &&Parameter| {
            matches!(it.kind, ParameterKind::Tensor { .. } | ParameterKind::Element { .. })
                && it.direction == Direction::In
        };
        let names = interface.parameters.iter().filter(can_be).map(|it| &it.name).collect_vec();
        if let Some(wrong) = self.constants.iter().find(|name| !names.contains(name)) {
            let (entry, listed) =
                (&interface.name, names.iter().map(|it| format!("`{it}`")).join(", "));
            let listed = if names.is_empty() { "none" } else { &listed };
            bail!(
                Argument,
                "--constant takes a tensor that is only read, found `{wrong}`; `{entry}` has {listed}"
            );
        }
        Ok(interface.parameters.iter().map(|it| self.constants.contains(&it.name)).collect())
    }

    /// An input that costs no memory: the shape of a tensor string that has no data of its own, or
    /// any value for a missing one that no formula can name.
    fn outline(&self, parameter: &Parameter, text: Option<&str>) -> Option<Input> {
        if text.is_none() && parameter.is_struct_value() {
            return View::packed(Scalar::U8, vec![parameter.lanes()?]).ok().map(Input::Shape);
        }
        let wanted = match parameter.kind {
            ParameterKind::Value { element } => {
                let is_idle = text.is_none() && (element.is_vector() || element.scalar.is_float());
                return is_idle.then(|| Input::Value(Constant::splat(element, 0)));
            }
            ParameterKind::Sampler { .. } => return None,
            ParameterKind::Tensor { element, .. } | ParameterKind::Element { element } => {
                element.scalar
            }
            ParameterKind::Image { element, .. } => element,
        };
        let (header, contents) = text?.split_once('=').unwrap_or((text?, "random"));
        let (mut view, mode) = Text::new(header, "").header(header).ok()?;
        if self.cast || (mode == PrintMode::Bytes && view.scalar.size() == wanted.size()) {
            view = View::packed(wanted, view.shape).ok()?;
        }
        (contents.trim() == "random" && !has_no_header(text?)).then_some(Input::Shape(view))
    }

    pub fn input(&self, parameter: &Parameter, text: &str) -> Result<Input> {
        let Parameter { name, kind, record, .. } = parameter;
        let origin = format!("--input {name}");
        if let Some(record) = record {
            return self.structs(name, record, text, &origin).map(Input::Array);
        }
        match *kind {
            ParameterKind::Sampler { .. } => {
                text.parse().map(Input::Sampler).map_err(|error: Error| error.about(origin))
            }
            ParameterKind::Value { element } => {
                let tensor = self.elements(name, text, element, Some(0))?;
                if tensor.len() != usize::from(element.lanes) {
                    bail!(Argument, "`{name}` takes {element}, found the tensor {}", tensor.view());
                }
                let lanes = tensor.bits().collect_vec();
                Ok(Input::Value(Constant::from_fn(element, |lane| lanes[lane])))
            }
            ParameterKind::Tensor { element, ref extents, .. } => {
                self.elements(name, text, element, Some(extents.len())).map(Input::Array)
            }
            ParameterKind::Element { element } => {
                self.elements(name, text, element, None).map(Input::Array)
            }
            ParameterKind::Image { element, .. } => {
                let loaded = self.load(text, &origin, element)?;
                match plan::image_formats(element).contains(&loaded.tensor.scalar()) {
                    true if loaded.mode != PrintMode::Bytes => Ok(loaded.tensor),
                    _ => self.convert(name, loaded, element),
                }
                .map(Input::Array)
            }
        }
    }

    /// Reads a value, in which bare numbers are of the type `scalar`. Their brackets give the shape.
    pub fn load(&self, text: &str, origin: &str, scalar: Scalar) -> Result<Loaded> {
        let list = Text::new(text, origin);
        let bits = match list.numbers(text, scalar) {
            Ok(bits) if bits.is_empty() => bail!(Data, "{origin}: the value is empty"),
            Ok(bits) => bits,
            Err(error) if has_no_header(text) && !Path::new(text).is_file() => return Err(error),
            Err(_) => return value::read(text, origin, self.seed_for(origin), Some(scalar)),
        };
        let mut tensor = Tensor::zeros(scalar, list.nesting()?)?;
        tensor.fill(bits);
        Ok(Loaded { tensor, is_picture: false, mode: PrintMode::Typed })
    }

    /// Reads JSON, or else the bytes of structs.
    pub fn structs(&self, name: &str, record: &Record, text: &str, origin: &str) -> Result<Tensor> {
        if structs::is_json(text) {
            return structs::from_json(record, name, text);
        }
        let loaded = match self.load(text, origin, Scalar::U8) {
            Err(_) if has_no_header(text) && !Path::new(text).is_file() => {
                let fields = record.fields.iter().map(|field| format!("\"{}\": ...", field.name));
                let (of, fields) = (&record.name, fields.format(", "));
                bail!(
                    Data,
                    "{origin}: `{of}` is written as JSON, {{{fields}}}, found `{text:.40}`"
                );
            }
            loaded => loaded?,
        };
        let tensor = self.convert(name, loaded, Scalar::U8)?;
        let is_random = text.split_once('=').is_some_and(|(_, it)| it.trim() == "random");
        match is_random && structs::holds(&tensor, record) {
            true => structs::random(record, tensor.shape(), self.seed_for(origin)),
            // A struct's bytes must be consecutive, which in Fortran order they are not.
            false => tensor.to_packed(),
        }
    }

    /// Equal strings for two parameters must not give equal values.
    fn seed_for(&self, origin: &str) -> u64 {
        let mix = |seed: u64, byte| seed.wrapping_mul(0x100_0000_01b3) ^ u64::from(byte);
        origin.bytes().fold(self.seed, mix)
    }

    /// Gives data the type `wanted`, if it had none or `--cast` allows.
    pub fn convert(&self, name: &str, loaded: Loaded, wanted: Scalar) -> Result<Tensor> {
        let (tensor, found) = (&loaded.tensor, loaded.tensor.scalar());
        if loaded.mode == PrintMode::Bytes {
            if found.size() != wanted.size() {
                bail!(
                    Argument,
                    "`{name}` holds {wanted}, found elements of {} bytes; to give numbers, put \
                     `x{wanted}` after the shape",
                    found.size()
                );
            }
            return Tensor::from_bytes(wanted, tensor.shape(), tensor.as_bytes()?);
        }
        if found != wanted && !self.cast {
            bail!(Argument, "`{name}` holds {wanted}, found {found}; --cast converts the data");
        }
        tensor.cast(wanted)
    }

    /// Reads the data of a tensor of these elements, and if it is known of this rank.
    fn elements(
        &self,
        name: &str,
        text: &str,
        element: Type,
        rank: Option<usize>,
    ) -> Result<Tensor> {
        let mut loaded = self.load(text, &format!("--input {name}"), element.scalar)?;
        let lanes = usize::from(element.lanes);
        if loaded.is_picture && matches!(lanes, 3 | 4) {
            loaded.tensor = loaded.tensor.widen_picture(lanes)?;
        }
        let tensor = self.convert(name, loaded, element.scalar)?;
        let is_bare = || is_bare(text, element.scalar);
        match (tensor.shape(), tensor.strides().last()) {
            ([], _) if is_bare() && lanes > 1 => tensor.broadcast([lanes])?.to_packed(),
            ([], _) if is_bare() && rank == Some(1) => tensor.reshape([1]),
            // A vector's lanes must be consecutive, which in Fortran order they are not.
            (_, Some(&stride)) if lanes > 1 && stride != 1 => tensor.to_packed(),
            _ => Ok(tensor),
        }
    }
}

/// Names all the parameters at once, by their declarations.
pub fn expect_none_missing(missing: impl Iterator<Item = String>) -> Result<()> {
    match &missing.map(|it| format!("`{it}`")).collect_vec()[..] {
        [] => Ok(()),
        [only] => bail!(Argument, "no argument was given for {only}"),
        [rest @ .., last] => {
            bail!(Argument, "no argument was given for {} or {last}", rest.join(", "))
        }
    }
}

/// Whether a value is only numbers of this type.
pub fn is_bare(text: &str, scalar: Scalar) -> bool {
    Text::new(text, "").numbers(text, scalar).is_ok()
}

/// Whether a value can only be meant as numbers.
fn has_no_header(text: &str) -> bool {
    let is_type = element(text.trim()).is_some_and(|(_, mode)| mode == PrintMode::Typed);
    !text.contains(['=', '@', 'x', '*']) && !is_type
}

fn label(input: Input, parameter: &Parameter, layout: Option<&str>) -> Result<Input> {
    let (name, Some(layout)) = (&parameter.name, layout.map(str::trim)) else { return Ok(input) };
    let has_roles = matches!(
        parameter.kind,
        ParameterKind::Tensor { layout: Some(_), .. } | ParameterKind::Element { .. }
    );
    match input {
        _ if !has_roles => {
            bail!(
                Argument,
                "`{name}` declares no layout, so its axes cannot be matched to {layout}"
            )
        }
        Input::Array(tensor) => tensor.with_layout(layout).map(Input::Array),
        Input::Shape(view) => view.labelled(layout).map(Input::Shape),
        _ => layout.parse().map(Input::Layout),
    }
    .map_err(|error| error.about(format_args!("--layout {name}")))
}

/// Gives each `NAME=VALUE` to its name, and then each plain `VALUE` to the next free position
/// among `unnamed`.
pub fn assign<'a>(
    flag: &str,
    texts: &'a [String],
    names: &[&str],
    unnamed: impl IntoIterator<Item = usize>,
) -> Result<Vec<Option<&'a str>>> {
    let (mut values, mut plain) = (vec![None; names.len()], Vec::new());
    let listed = || match names {
        [] => "there are none".into(),
        _ => format!("it takes {}", names.iter().map(|name| format!("`{name}`")).format(", ")),
    };
    for text in texts {
        let (name, value) = text.split_once('=').map_or(("", &**text), |(a, b)| (a.trim(), b));
        let is_name = name.starts_with(|first: char| first.is_alphabetic() || first == '_');
        match names.iter().position(|&known| known == name) {
            Some(at) if values[at].is_some() => {
                bail!(Argument, "{flag} is given twice for `{name}`")
            }
            Some(at) => values[at] = Some(value),
            None if is_name && element(name).is_none() => {
                bail!(Argument, "{flag} has no use for the name `{name}`; {}", listed())
            }
            None => plain.push(text.as_str()),
        }
    }
    let mut unnamed = unnamed.into_iter();
    for text in plain {
        match unnamed.find(|&at| values[at].is_none()) {
            Some(at) => values[at] = Some(text),
            None => bail!(Argument, "`{flag} {text:.40}` is for no parameter; {}", listed()),
        }
    }
    Ok(values)
}
