//! The types of values: scalars and short vectors of them.

use std::fmt;
use std::str::FromStr;

use super::{Scalar, serialise_as_text};
use crate::error::{Error, Result, bail};

/// A scalar type, or a vector of 2, 3, 4, 8 or 16 lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Type {
    /// The type of each lane.
    pub scalar: Scalar,
    /// 1 for a scalar.
    pub lanes: u8,
}

impl Type {
    pub(crate) const BOOL: Self = Self::new(Scalar::Bool, 1);
    pub(crate) const I32: Self = Self::new(Scalar::I32, 1);
    pub(crate) const I64: Self = Self::new(Scalar::I64, 1);
    pub(crate) const F32: Self = Self::new(Scalar::F32, 1);
    pub(crate) const VECTOR_LANES: [u8; 5] = [2, 3, 4, 8, 16];
    pub(crate) const MAX_LANES: u8 = 16;

    pub(crate) const fn new(scalar: Scalar, lanes: u8) -> Self {
        Self { scalar, lanes }
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let lanes = [1].into_iter().chain(Self::VECTOR_LANES);
        lanes.flat_map(|lanes| Scalar::ALL.map(|scalar| Self::new(scalar, lanes)))
    }

    pub(crate) const fn is_vector(self) -> bool {
        self.lanes > 1
    }

    /// The type of one lane.
    pub(crate) const fn lane(self) -> Self {
        self.with_lanes(1)
    }

    pub(crate) const fn with_lanes(self, lanes: u8) -> Self {
        Self::new(self.scalar, lanes)
    }

    pub(crate) const fn with_scalar(self, scalar: Scalar) -> Self {
        Self::new(scalar, self.lanes)
    }

    /// The type that its arithmetic is done in, before the result is rounded.
    pub(crate) fn computed_as(self) -> Self {
        if self.scalar == Scalar::BF16 { self.with_scalar(Scalar::F32) } else { self }
    }

    /// The bytes of a kernel argument or array element, where three lanes take the room of four.
    pub(crate) const fn padded_size(self) -> usize {
        self.scalar.size() * self.lanes.next_power_of_two() as usize
    }

    /// The name in OpenCL C, such as `float4`.
    pub(crate) fn opencl_name(self) -> String {
        match self.lanes {
            1 => self.scalar.opencl_name().to_owned(),
            lanes => format!("{}{lanes}", self.scalar.opencl_name()),
        }
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Self {
        Self::new(scalar, 1)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lanes {
            1 => write!(f, "{}", self.scalar),
            lanes => write!(f, "{}x{lanes}", self.scalar),
        }
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (scalar, lanes) = match text.split_once('x') {
            None => (text, Some(1)),
            Some((scalar, lanes)) => {
                (scalar, Self::VECTOR_LANES.into_iter().find(|n| n.to_string() == lanes))
            }
        };
        match (Scalar::named(scalar), lanes) {
            (Some(scalar), Some(lanes)) => Ok(Self::new(scalar, lanes)),
            _ => bail!(Data, "`{text}` is not a scalar or vector type"),
        }
    }
}

serialise_as_text!(Type);
