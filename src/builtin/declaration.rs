//! Overloads exactly as OpenCL C declares them, and their lookup by mangled name.

use std::fmt;
use std::hash::{Hash, Hasher};

use itertools::Itertools;

use super::demangle::{Numbering, demangle, fits};
use super::row::{Prototype, Row};
use super::{CType, Effect, ImageAccess, ImageOperation, Kind, mangle, table};
use crate::error::{Result, error};
use crate::types::{Scalar, extension};

/// One overload of an OpenCL C built-in function.
///
/// ```
/// use quern::Scalar;
/// use quern::builtins::{Declaration, ImageOperation, Kind};
///
/// let read = Declaration::from_mangled("_Z11read_imagef14ocl_image2d_ro11ocl_samplerDv2_f")?;
/// assert_eq!(read.to_string(), "float4 read_imagef(read_only image2d_t, sampler_t, float2)");
/// assert_eq!(read.kind(), Kind::Image);
/// assert_eq!(read.image_operation(), Some(ImageOperation::SampledRead(Scalar::F32)));
/// assert_eq!(read.parameters()[2].vector_size(), Some(2));
/// assert!(Declaration::from_mangled("_Z3sini").is_err());
/// # Ok::<(), quern::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Declaration {
    row: &'static Row,
    prototype: &'static Prototype,
}

/// The one built-in that is not overloaded, so that its symbol is its name.
const UNMANGLED: &str = "printf";

impl Declaration {
    /// Whether it is `mad`, which the back ends write as arithmetic that fuses rather than as a call.
    pub fn is_multiply_add(&self) -> bool {
        self.name() == "mad"
    }

    /// Looks up a symbol as clang writes it for OpenCL C, or as SPIR 1.2 or 2.0 does. Those leave
    /// out an image's access, which is taken to be the narrowest that the function allows.
    pub fn from_mangled(symbol: &str) -> Result<Self> {
        if symbol == UNMANGLED {
            return Ok(Self::overloads(symbol)?[0]);
        }
        let find = |numbering| {
            let (name, parameters) = demangle(symbol, numbering)?;
            Self::find(name, &parameters, fits)
        };
        find(Numbering::Clang).or_else(|error| find(Numbering::Spir).map_err(|_| error))
    }

    /// Every overload of the built-in with this plain name.
    pub fn overloads(name: &str) -> Result<Vec<Self>> {
        let row = table::find(name).filter(|row| !row.prototypes().is_empty());
        let row =
            row.ok_or_else(|| error!(Data, "`{name}` is not a built-in function of OpenCL C"))?;
        Ok(row.prototypes().iter().map(|prototype| Self { row, prototype }).collect())
    }

    /// The overload that takes arguments of these types. A pointer gains the `const` or `volatile`
    /// that OpenCL C declares, and for `printf` only the format counts.
    pub(crate) fn new(name: &str, arguments: &[CType]) -> Result<Self> {
        if name == UNMANGLED {
            return Self::from_mangled(name);
        }
        Self::find(name, arguments, |parameter, argument| match (parameter, argument) {
            (CType::Pointer(a), CType::Pointer(b)) => a.space == b.space && a.pointee == b.pointee,
            _ => parameter == argument,
        })
    }

    fn find(name: &str, types: &[CType], fits: fn(&CType, &CType) -> bool) -> Result<Self> {
        let takes = |overload: &Self| {
            let parameters = overload.parameters();
            parameters.len() == types.len() && parameters.iter().zip(types).all(|(a, b)| fits(a, b))
        };
        Self::overloads(name)?.into_iter().find(takes).ok_or_else(|| {
            error!(Data, "no overload of `{name}` takes ({})", types.iter().format(", "))
        })
    }

    /// The name in source, such as `convert_uchar4_sat`.
    pub fn name(&self) -> &'static str {
        &self.row.name
    }

    /// The types of its parameters.
    pub fn parameters(&self) -> &'static [CType] {
        &self.prototype.0
    }

    /// The type of its result, on a 64-bit device.
    pub fn result(&self) -> &'static CType {
        &self.prototype.1
    }

    /// Whether more arguments may follow the parameters, as in `printf`.
    pub fn is_variadic(&self) -> bool {
        self.name() == UNMANGLED
    }

    /// Its symbol in SPIR, and in LLVM IR for SPIR-V.
    pub fn mangled(&self) -> String {
        match self.name() {
            UNMANGLED => UNMANGLED.to_owned(),
            name => mangle::mangle(name, self.parameters()),
        }
    }

    /// Its family.
    pub fn kind(&self) -> Kind {
        match self.row.kind {
            Kind::Common if self.result().element().is_some_and(Scalar::is_integer) => {
                Kind::Integer
            }
            kind => kind,
        }
    }

    /// What it does to an image, if it is an image built-in.
    pub fn image_operation(&self) -> Option<ImageOperation> {
        Some(match self.row.image? {
            ImageOperation::UnsampledRead(texel) if self.parameters().contains(&CType::Sampler) => {
                ImageOperation::SampledRead(texel)
            }
            operation => operation,
        })
    }

    /// Its kind and image operation in words, such as `image`, `sampled-read` and `float`.
    pub fn classes(&self) -> Vec<&'static str> {
        let of_image = self.image_operation().into_iter().flat_map(ImageOperation::classes);
        [self.kind().name()].into_iter().chain(of_image).collect()
    }

    pub(crate) fn effect(&self) -> Effect {
        self.row.effect
    }

    /// The extensions that a call needs, for the overloads that the compiler emits.
    pub(crate) fn extensions(&self) -> impl Iterator<Item = &'static str> + use<> {
        let of_type = |ty: &CType| match ty {
            CType::Value(value) => extension::of_scalar(value.scalar),
            CType::Image(image) if image.dimensions() == 3 => {
                (image.access() != ImageAccess::ReadOnly).then_some(extension::IMAGE_3D_WRITES)
            }
            // Any device can point to `half`s.
            _ => (ty.element() == Some(Scalar::F64)).then_some(extension::F64),
        };
        let types = self.parameters().iter().chain([self.result()]);
        types.filter_map(of_type).chain(self.row.extension).unique()
    }
}

impl PartialEq for Declaration {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.prototype, other.prototype)
    }
}

impl Eq for Declaration {}

impl Hash for Declaration {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.name(), self.parameters()).hash(state);
    }
}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters = self.parameters().iter().format(", ");
        let rest = if self.is_variadic() { ", ..." } else { "" };
        write!(f, "{} {}({parameters}{rest})", self.result(), self.name())
    }
}

impl fmt::Debug for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
