//! The types of OpenCL C, as far as built-in functions take and give them.

use std::fmt;

use crate::types::{ImageKind, Scalar, Type};

/// The type of a parameter or result of an OpenCL C function. It prints as OpenCL C spells it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CType {
    /// No result, or what an untyped pointer points to.
    Void,
    /// A scalar or vector. `size_t` and the flag types appear as the integers that they are.
    Value(Type),
    /// A pointer.
    Pointer(Box<Pointer>),
    /// An image.
    Image(ImageType),
    /// `sampler_t`
    Sampler,
    /// `atomic_int` and its kin.
    Atomic(Scalar),
    /// A struct, an enum or an opaque type, such as `event_t` or `memory_order`.
    Named(String),
}

/// A pointer type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Pointer {
    /// The memory that it points into.
    pub space: AddressSpace,
    /// Whether what it points to is `const`.
    pub is_const: bool,
    /// Whether what it points to is `volatile`.
    pub is_volatile: bool,
    /// What it points to.
    pub pointee: CType,
}

/// One of OpenCL's memories. Its discriminant is its number in SPIR and in LLVM IR.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the variants are OpenCL C's keywords")]
#[non_exhaustive]
pub enum AddressSpace {
    Private = 0,
    Global = 1,
    Constant = 2,
    Local = 3,
    Generic = 4,
}

/// An image type, with its access qualifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ImageType {
    shape: &'static str,
    access: ImageAccess,
}

/// What a function may do with an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the variants are OpenCL C's keywords")]
pub enum ImageAccess {
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

impl CType {
    /// A pointer to a scalar or vector, with no qualifiers.
    pub(crate) fn pointer(space: AddressSpace, pointee: impl Into<Self>) -> Self {
        let pointee = pointee.into();
        Self::Pointer(Box::new(Pointer { space, is_const: false, is_volatile: false, pointee }))
    }

    pub(crate) fn image(kind: ImageKind, written: bool) -> Self {
        let access = if written { ImageAccess::WriteOnly } else { ImageAccess::ReadOnly };
        Self::Image(ImageType { shape: kind.name(), access })
    }

    /// A buffer, read as an image.
    pub(crate) fn texels() -> Self {
        Self::Image(ImageType { shape: "image1d_buffer", access: ImageAccess::ReadOnly })
    }

    /// The scalar or vector type that it is or points to.
    pub fn value(&self) -> Option<Type> {
        match self {
            Self::Value(ty) => Some(*ty),
            Self::Atomic(scalar) => Some((*scalar).into()),
            Self::Pointer(pointer) => pointer.pointee.value(),
            _ => None,
        }
    }

    /// The type of each lane of [`Self::value`].
    pub fn element(&self) -> Option<Scalar> {
        Some(self.value()?.scalar)
    }

    /// The bytes in one [`Self::element`].
    pub fn byte_length(&self) -> Option<usize> {
        self.element().map(Scalar::size)
    }

    /// The lanes of [`Self::value`], if it is a vector.
    pub fn vector_size(&self) -> Option<u8> {
        self.value().filter(|ty| ty.is_vector()).map(|ty| ty.lanes)
    }

    /// Whether [`Self::element`] is a signed integer type.
    pub fn is_signed(&self) -> bool {
        self.element().is_some_and(Scalar::is_signed)
    }

    /// The name of the struct, enum or opaque type that it is or points to.
    pub fn struct_name(&self) -> Option<&str> {
        match self {
            Self::Named(name) => Some(name),
            Self::Pointer(pointer) => pointer.pointee.struct_name(),
            _ => None,
        }
    }

    /// The memory that it points into, if it is a pointer.
    pub fn address_space(&self) -> Option<AddressSpace> {
        if let Self::Pointer(pointer) = self { Some(pointer.space) } else { None }
    }

    /// The image type that it is, if it is one.
    pub fn as_image(&self) -> Option<ImageType> {
        if let Self::Image(image) = self { Some(*image) } else { None }
    }

    /// Whether it is `sampler_t`.
    pub fn is_sampler(&self) -> bool {
        *self == Self::Sampler
    }
}

impl From<Type> for CType {
    fn from(ty: Type) -> Self {
        Self::Value(ty)
    }
}

impl From<Scalar> for CType {
    fn from(scalar: Scalar) -> Self {
        Self::Value(scalar.into())
    }
}

impl fmt::Display for CType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Value(ty) => f.write_str(&ty.opencl_name()),
            Self::Pointer(pointer) => {
                let constness = if pointer.is_const { "const " } else { "" };
                let volatility = if pointer.is_volatile { "volatile " } else { "" };
                write!(f, "{constness}{volatility}{} {}*", pointer.space, pointer.pointee)
            }
            Self::Image(image) => write!(f, "{} {}_t", image.access, image.shape),
            Self::Sampler => f.write_str("sampler_t"),
            Self::Atomic(scalar) => write!(f, "atomic_{}", scalar.opencl_name()),
            Self::Named(name) => f.write_str(name),
        }
    }
}

impl AddressSpace {
    /// In the order of their numbers.
    pub(crate) const ALL: [Self; 5] =
        [Self::Private, Self::Global, Self::Constant, Self::Local, Self::Generic];

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|space| space.name() == name)
    }

    fn name(self) -> &'static str {
        ["private", "global", "constant", "local", "generic"][self as usize]
    }
}

impl fmt::Display for AddressSpace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ImageType {
    const SHAPES: [&str; 12] = [
        "image1d",
        "image1d_array",
        "image1d_buffer",
        "image2d",
        "image2d_array",
        "image2d_depth",
        "image2d_array_depth",
        "image2d_msaa",
        "image2d_array_msaa",
        "image2d_msaa_depth",
        "image2d_array_msaa_depth",
        "image3d",
    ];

    /// The type that OpenCL C calls `shape` followed by `_t`.
    pub(crate) fn named(shape: &str, access: ImageAccess) -> Option<Self> {
        Self::SHAPES.into_iter().find(|known| *known == shape).map(|shape| Self { shape, access })
    }

    pub(super) fn all(access: ImageAccess) -> impl Iterator<Item = Self> {
        Self::SHAPES.into_iter().map(move |shape| Self { shape, access })
    }

    pub(super) fn shape(self) -> &'static str {
        self.shape
    }

    /// The kind of image that it is, if Quern has that kind.
    pub(crate) fn kind(self) -> Option<ImageKind> {
        ImageKind::ALL.into_iter().find(|kind| kind.name() == self.shape)
    }

    /// Its access qualifier.
    pub fn access(self) -> ImageAccess {
        self.access
    }

    /// 1, 2 or 3, not counting the layers of an array.
    pub fn dimensions(self) -> u8 {
        self.shape.as_bytes()["image".len()] - b'0'
    }

    /// Whether it has layers.
    pub fn is_array(self) -> bool {
        self.shape.contains("_array")
    }

    /// Whether it is `image1d_buffer_t`.
    pub fn is_buffer(self) -> bool {
        self.shape.contains("_buffer")
    }

    /// Whether its texels are single depth values.
    pub fn is_depth(self) -> bool {
        self.shape.contains("_depth")
    }

    /// Whether each texel has several samples.
    pub fn is_multisampled(self) -> bool {
        self.shape.contains("_msaa")
    }
}

impl ImageAccess {
    /// How a mangled name ends an image type.
    pub(super) fn suffix(self) -> &'static str {
        ["ro", "wo", "rw"][self as usize]
    }

    pub(super) fn from_suffix(suffix: &str) -> Option<Self> {
        [Self::ReadOnly, Self::WriteOnly, Self::ReadWrite]
            .into_iter()
            .find(|a| a.suffix() == suffix)
    }
}

impl fmt::Display for ImageAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["read_only", "write_only", "read_write"][*self as usize])
    }
}
