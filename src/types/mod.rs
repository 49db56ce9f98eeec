//! The vocabulary that the compiler and the runtime share.

mod constant;
pub mod extension;
mod formula;
mod image;
mod layout;
mod matrix;
mod profile;
mod scalar;
mod target;
mod vector;
mod view;

pub use constant::Constant;
pub use formula::{Formula, Operator, Symbol, Width};
pub use image::{Addressing, Filter, ImageKind, Sampler};
pub use layout::Layout;
pub use matrix::{MatrixFamily, MatrixFormat, MatrixUnits};
pub use profile::Profile;
pub use scalar::Scalar;
pub use target::Target;
pub use vector::Type;
pub use view::View;

use serde::{Deserialize, Serialize};

/// The most axes that a tensor parameter can have, not counting the lanes of its elements.
pub const MAX_RANK: usize = 6;

/// What a kernel may do with a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// Read-only.
    In,
    /// Starts as zeros and is written.
    Out,
    /// Read and written in place.
    InOut,
}

impl Direction {
    /// Whether the kernel may write the parameter.
    pub fn is_written(self) -> bool {
        self != Self::In
    }

    /// What the source has before the name of such a parameter.
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::In => "",
            Self::Out => "out ",
            Self::InOut => "inout ",
        }
    }
}

/// How far floating-point results may stray from the order of operations in the source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FloatMode {
    /// Nothing fuses or is reordered, and division and square root round correctly where the
    /// device can.
    Strict,
    /// A multiply and an add may fuse, and a reduction may be reordered.
    #[default]
    Default,
    /// Also reassociation, reciprocals and looser functions. Infinities and NaN are kept.
    Fast,
}

/// Serialises a type as the text that it prints and parses.
macro_rules! serialise_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serialise_as_text;
