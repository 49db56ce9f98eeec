//! What goes into a launch, and what comes out.

use std::fmt;

use super::{DeviceTensor, Image, Kernel};
use crate::error::{Result, bail};
use crate::plan::Given;
use crate::signature::{Entry, Parameter, ParameterKind};
use crate::tensor::{Element, read_bits};
use crate::types::{Constant, Direction, Layout, Sampler, Type};

/// The value of one parameter. It converts from a scalar, an array of 2, 3, 4, 8 or 16 scalars for
/// a vector, a `&[u8]` of a struct's [bytes](crate::Stored::to_bytes), a [`Sampler`], a
/// `&`[`DeviceTensor`] or an `&`[`Image`]. For an `out` tensor, a `&`[`Layout`] asks for a new one in
/// that layout.
#[derive(Clone, Copy, Debug)]
pub struct Argument<'a>(pub(super) Kind<'a>);

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind<'a> {
    Nothing,
    Layout(&'a Layout),
    Value(Constant),
    /// It is made a tensor before anything is planned.
    Struct(&'a [u8]),
    Sampler(Sampler),
    Tensor(&'a DeviceTensor),
    Image(&'a Image),
}

impl<T: Element> From<T> for Argument<'_> {
    fn from(value: T) -> Self {
        Self::constant(Constant::splat(T::SCALAR.into(), read_bits(bytemuck::bytes_of(&value))))
    }
}

impl<T: Element, const LANES: usize> From<[T; LANES]> for Argument<'_> {
    fn from(lanes: [T; LANES]) -> Self {
        const { assert!(matches!(LANES, 2 | 3 | 4 | 8 | 16), "a vector has 2, 3, 4, 8 or 16 lanes") }
        let lane = |lane: usize| read_bits(bytemuck::bytes_of(&lanes[lane]));
        Self::constant(Constant::from_fn(Type::new(T::SCALAR, LANES as u8), lane))
    }
}

impl<'a> From<&'a [u8]> for Argument<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self(Kind::Struct(bytes))
    }
}

impl From<Sampler> for Argument<'_> {
    fn from(sampler: Sampler) -> Self {
        Self(Kind::Sampler(sampler))
    }
}

impl<'a> From<&'a DeviceTensor> for Argument<'a> {
    fn from(tensor: &'a DeviceTensor) -> Self {
        Self(Kind::Tensor(tensor))
    }
}

impl<'a> From<&'a Image> for Argument<'a> {
    fn from(image: &'a Image) -> Self {
        Self(Kind::Image(image))
    }
}

impl<'a> From<&'a Layout> for Argument<'a> {
    fn from(layout: &'a Layout) -> Self {
        Self(Kind::Layout(layout))
    }
}

impl Argument<'_> {
    pub(crate) fn constant(value: Constant) -> Self {
        Self(Kind::Value(value))
    }
}

impl<'a> Kind<'a> {
    pub fn tensor(&self) -> Option<&'a DeviceTensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    pub fn is_constant(&self) -> bool {
        self.tensor().is_some_and(DeviceTensor::is_constant)
    }

    pub fn allocation(&self) -> Option<usize> {
        if let Given::Array(_, place) = self.given() { Some(place.allocation) } else { None }
    }

    /// Whether a launch writes some part of the memory that this lies in.
    pub fn is_beside_output(&self, entry: &Entry, arguments: &[Kind<'_>]) -> bool {
        let mut pairs = entry.interface.parameters.iter().zip(arguments);
        pairs.any(|(it, kind)| it.direction.is_written() && kind.allocation() == self.allocation())
    }

    pub fn given(&self) -> Given<'_> {
        match self {
            Self::Nothing => Given::Nothing,
            Self::Layout(layout) => Given::Layout(layout),
            Self::Value(value) => Given::Value(value),
            Self::Struct(_) => unreachable!("structs have been uploaded"),
            Self::Sampler(sampler) => Given::Sampler(*sampler),
            Self::Tensor(tensor) => Given::Array(tensor.view(), tensor.buffer().place),
            Self::Image(image) => Given::Array(&image.0.view, image.place()),
        }
    }

    /// Checks what planning cannot see: whose memory it is, and of what sort.
    pub fn check(&self, parameter: &Parameter, kernel: &Kernel) -> Result<()> {
        let Parameter { name, kind, direction, .. } = parameter;
        let device = match (self, kind) {
            (Self::Tensor(_), ParameterKind::Image { .. }) => {
                bail!(Argument, "`{name}` takes an image, found a tensor; see `Device::image`")
            }
            (Self::Tensor(tensor), _) => {
                let flags = tensor.buffer().flags;
                if direction.is_written() && flags.contains(ocl::core::MEM_READ_ONLY) {
                    bail!(Argument, "`{name}` is written, but its buffer is read-only");
                }
                if *direction != Direction::Out && flags.contains(ocl::core::MEM_WRITE_ONLY) {
                    bail!(Argument, "`{name}` is read, but its buffer is write-only");
                }
                tensor.device()
            }
            (Self::Image(found), &ParameterKind::Image { image, element, .. }) => {
                if (found.0.kind, found.0.element) != (image, element) {
                    bail!(
                        Argument,
                        "`{name}` takes an {}<{element}>, found {found:?}",
                        image.name()
                    );
                }
                &found.0.device
            }
            (Self::Image(_), _) => bail!(Argument, "`{name}` does not take an image"),
            (Self::Struct(_), _) if !parameter.is_struct_value() => {
                bail!(Argument, "`{name}` takes {}, found the bytes of a struct", parameter.ty())
            }
            _ => return Ok(()),
        };
        if device != kernel.device() {
            bail!(Argument, "`{name}` belongs to another `Device` than `{}` does", kernel.name());
        }
        Ok(())
    }
}

/// The `out` and `inout` arguments of a launch, and a map's `result`, whether they were given or
/// allocated. They can go into further launches at once; reading one waits for its contents.
pub struct Outputs {
    pub(super) kernel: Kernel,
    /// By the position of the parameter.
    pub(super) written: Vec<(usize, Written)>,
}

#[derive(Debug)]
pub(super) enum Written {
    Tensor(DeviceTensor),
    Image(Image),
}

impl Outputs {
    /// The tensor that was written as the parameter `name`.
    pub fn tensor(&self, name: &str) -> Result<DeviceTensor> {
        match self.find(name)? {
            Written::Tensor(tensor) => Ok(tensor.clone()),
            Written::Image(_) => bail!(Argument, "`{name}` is an image, not a tensor"),
        }
    }

    /// The image that was written as the parameter `name`.
    pub fn image(&self, name: &str) -> Result<Image> {
        match self.find(name)? {
            Written::Image(image) => Ok(image.clone()),
            Written::Tensor(_) => bail!(Argument, "`{name}` is a tensor, not an image"),
        }
    }

    fn find(&self, name: &str) -> Result<&Written> {
        match self.named().find(|&(other, _)| other == name) {
            Some((_, written)) => Ok(written),
            None => {
                let names =
                    itertools::join(self.named().map(|(name, _)| format!("`{name}`")), ", ");
                bail!(
                    Argument,
                    "`{}` has no output `{name}`; it writes {names}",
                    self.kernel.name()
                )
            }
        }
    }

    fn named(&self) -> impl Iterator<Item = (&str, &Written)> {
        let parameters = &self.kernel.entry().interface.parameters;
        self.written
            .iter()
            .map(|(position, written)| (parameters[*position].name.as_str(), written))
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.named()).finish()
    }
}
