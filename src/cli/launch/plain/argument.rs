//! What the text of an `--input` means for a parameter of a plain kernel.
//!
//! A pointer takes a packed tensor of any shape, and is an `inout` unless it is known to be `const`.
//! A `local` pointer takes a number of bytes.

use itertools::Itertools;

use crate::builtin::{AddressSpace, CType, ImageAccess, ImageType};
use crate::cli::launch::inputs::{Input, InputFlags, is_bare};
use crate::cli::opencl_c::{OpenClC, Resolved};
use crate::error::{Result, bail, error};
use crate::signature::{Parameter, ParameterKind, Source};
use crate::tensor::Tensor;
use crate::tensor::files::Loaded;
use crate::types::{Direction, Formula, Scalar, Type};

pub struct Given<'a> {
    pub name: &'a str,
    pub ty: &'a CType,
    pub text: &'a str,
    pub flags: &'a InputFlags,
    /// SPIR-V has none.
    pub source: Option<&'a OpenClC<'a>>,
}

pub enum Bound {
    /// It goes into the signature.
    Fixed(Source),
    Input(Box<Parameter>, Input),
}

impl Given<'_> {
    pub fn bind(&self) -> Result<Bound> {
        let &Self { name, ty, text, .. } = self;
        match ty {
            CType::Pointer(pointer) if pointer.space == AddressSpace::Local => {
                let bytes: u32 = text.trim().parse().map_err(|_| {
                    error!(Argument, "`{ty} {name}` takes a number of bytes, found `{text}`")
                })?;
                let formula = i64::from(bytes).into();
                Ok(Bound::Fixed(Source::Formula { formula, scalar: Scalar::I64 }))
            }
            CType::Pointer(pointer) => {
                let array = self.elements(&pointer.pointee)?.to_packed()?;
                let (element, extents) = (array.scalar().into(), extents(array.shape()));
                let kind = ParameterKind::Tensor { element, extents, layout: None };
                let is_written = pointer.space != AddressSpace::Constant && !pointer.is_const;
                Ok(Bound::Input(self.parameter(is_written, kind), Input::Array(array)))
            }
            CType::Image(image) => self.image(image),
            CType::Named(spelling) => self.named_value(spelling),
            &CType::Value(element) => self.by_value(ParameterKind::Value { element }),
            CType::Sampler => self.by_value(ParameterKind::Sampler { limits: Default::default() }),
            _ => self.impossible(),
        }
    }

    fn elements(&self, pointee: &CType) -> Result<Tensor> {
        let &Self { name, ty, .. } = self;
        let resolved = match (pointee, self.source) {
            // LLVM gives SPIR-V a pointer to bytes wherever it does not know better.
            (&CType::Value(element), None) if element == Scalar::I8.into() => {
                return Ok(self.load(Scalar::U8)?.tensor);
            }
            (&CType::Value(element), _) => return self.numbers(element),
            // An incomplete type has no size to check.
            (CType::Named(spelling), Some(source)) => source.resolve(spelling).ok(),
            _ => None,
        };
        let array = match resolved {
            Some(Resolved::Number(element)) => self.numbers(element)?,
            _ => self.load_typed()?,
        };
        if let Some(size) = resolved.map(Resolved::size)
            && let width = array.scalar().size()
            && !(size.is_multiple_of(width) && (array.len() * width).is_multiple_of(size))
        {
            bail!(Argument, "`{ty} {name}` has elements of {size} bytes, found {}", array.view());
        }
        Ok(array)
    }

    fn numbers(&self, element: Type) -> Result<Tensor> {
        let &Self { name, ty, flags, .. } = self;
        let mut loaded = self.load(element.scalar)?;
        if loaded.is_picture && element.lanes == 4 {
            loaded.tensor = loaded.tensor.widen_picture(4)?;
        }
        if element.lanes == 3 && loaded.tensor.shape().last() == Some(&3) {
            bail!(
                Argument,
                "`{ty} {name}` has three lanes in the room of four, so its last axis must be \
                 padded to 4; found {}",
                loaded.tensor.view()
            );
        }
        let found = loaded.tensor.scalar();
        let is_typedef = matches!(ty, CType::Pointer(it) if matches!(it.pointee, CType::Named(_)));
        // SPIR-V's integers have no sign, and C sees any memory as bytes.
        let is_same =
            self.source.is_none() && found.is_unsigned() && found.signed() == element.scalar;
        let is_bytes = element.padded_size() == 1
            || is_typedef && !loaded.is_picture && may_stand_for(found, element.scalar);
        match is_same || is_bytes && !flags.cast {
            true => Ok(loaded.tensor),
            false => flags.convert(name, loaded, element.scalar),
        }
    }

    fn named_value(&self, spelling: &str) -> Result<Bound> {
        let &Self { name, ty, text, .. } = self;
        let resolved = self.source.map(|source| source.resolve(spelling)).transpose()?;
        let value = match resolved {
            Some(Resolved::Number(element)) if is_bare(text, element.scalar) => {
                return self.by_value(ParameterKind::Value { element });
            }
            Some(Resolved::Number(Type { scalar, .. })) => match self.load(scalar)? {
                loaded if may_stand_for(loaded.tensor.scalar(), scalar) => loaded.tensor,
                loaded => self.flags.convert(name, loaded, scalar)?,
            },
            _ => self.load_typed()?,
        };
        let mut bytes = value.to_packed()?.as_bytes()?.to_vec();
        match resolved.map(Resolved::size) {
            // Three lanes take the room of four.
            Some(size) if value.len() == 3 && size == 4 * value.scalar().size() => {
                bytes.resize(size, 0);
            }
            Some(size) if size != bytes.len() => {
                let (count, view) = (bytes.len(), value.view());
                bail!(Argument, "`{ty} {name}`: it takes {size} bytes, found {count} in {view}");
            }
            _ => {}
        }
        let bits = bytes.into_iter().map_into().collect();
        Ok(Bound::Fixed(Source::Table { scalar: Scalar::U8, bits }))
    }

    fn image(&self, ty: &ImageType) -> Result<Bound> {
        let Some(image) = ty.kind() else { return self.impossible() };
        let array = self.load(Scalar::F32)?.tensor;
        let element = match array.scalar() {
            signed if signed.is_signed() => Scalar::I32,
            Scalar::U32 => Scalar::U32,
            _ => Scalar::F32,
        };
        let extents = extents(array.shape().iter().take(image.rank()));
        let kind = ParameterKind::Image { image, element, extents };
        let is_written = ty.access() != ImageAccess::ReadOnly;
        Ok(Bound::Input(self.parameter(is_written, kind), Input::Array(array)))
    }

    fn by_value(&self, kind: ParameterKind) -> Result<Bound> {
        let parameter = self.parameter(false, kind);
        self.flags.input(&parameter, self.text).map(|input| Bound::Input(parameter, input))
    }

    fn impossible(&self) -> Result<Bound> {
        bail!(Argument, "there is no way to give `{} {}` on the command line", self.ty, self.name)
    }

    fn parameter(&self, is_written: bool, kind: ParameterKind) -> Box<Parameter> {
        let direction = if is_written { Direction::InOut } else { Direction::In };
        let (name, doc) = (self.name.into(), String::new());
        Box::new(Parameter { name, doc, direction, kind, record: None })
    }

    /// Bare numbers are of the type `bare`.
    fn load(&self, bare: Scalar) -> Result<Loaded> {
        self.flags.load(self.text, &format!("--input {}", self.name), bare)
    }

    /// Data for a struct or `void`, which cannot give bare numbers a type.
    fn load_typed(&self) -> Result<Tensor> {
        let &Self { name, ty, text, .. } = self;
        if is_bare(text, Scalar::F64) || is_bare(text, Scalar::U64) {
            let example = format!("{name}=2xf32=1,2");
            bail!(Argument, "the type of `{ty} {name}` is not known; give one, as in `{example}`");
        }
        Ok(self.load(Scalar::U8)?.tensor)
    }
}

/// Whether a `typedef` of one scalar takes the bytes of another: raw ones, or an integer's of its size.
fn may_stand_for(found: Scalar, wanted: Scalar) -> bool {
    found == Scalar::U8
        || found.is_integer() && wanted.is_integer() && found.size() == wanted.size()
}

fn extents<'a>(shape: impl IntoIterator<Item = &'a usize>) -> Vec<Formula> {
    shape.into_iter().map(|&extent| Formula::from(extent as i64)).collect()
}
