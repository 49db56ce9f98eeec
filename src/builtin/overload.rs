//! The overloads of a built-in, in Quern's types.

use std::fmt;

use itertools::Itertools;

use crate::types::{ImageKind, Scalar, Type};

/// One list of arguments that a built-in takes. It prints as `(f32x4, i32x4) -> f32x4`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Overload {
    pub parameters: Vec<Parameter>,
    pub result: Option<Type>,
}

/// What one argument of a built-in must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Parameter {
    Value(Type),
    /// A place, written as `h[b]`: an element of a tensor or a local array.
    Element(Type),
    Image {
        kind: ImageKind,
        texel: Scalar,
        /// Whether it is an `out` image.
        written: bool,
    },
    Sampler,
    /// A string, followed by whatever arguments its [`super::printf::Format`] asks for.
    Format,
}

impl fmt::Display for Overload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({})", self.parameters.iter().format(", "))?;
        self.result.map_or(Ok(()), |result| write!(f, " -> {result}"))
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(ty) => write!(f, "{ty}"),
            Self::Element(ty) => write!(f, "element {ty}"),
            Self::Image { kind, texel, written } => {
                write!(f, "{}{}<{texel}>", if *written { "out " } else { "" }, kind.name())
            }
            Self::Sampler => f.write_str("sampler"),
            Self::Format => f.write_str("format, …"),
        }
    }
}
