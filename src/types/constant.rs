//! Values known at compile time.

use std::fmt;
use std::hash::{Hash, Hasher};

use itertools::Itertools;

use super::{Scalar, Type};

/// A scalar or vector value, each lane encoded as by [`Scalar::encode_integer`] or
/// [`Scalar::encode_float`]. Equality is of bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constant {
    ty: Type,
    lanes: [u64; Type::MAX_LANES as usize],
}

impl Constant {
    pub fn from_fn(ty: Type, mut lane: impl FnMut(usize) -> u64) -> Self {
        let lanes = std::array::from_fn(|i| if i < ty.lanes.into() { lane(i) } else { 0 });
        Self { ty, lanes }
    }

    pub fn splat(ty: Type, bits: u64) -> Self {
        Self::from_fn(ty, |_| bits)
    }

    /// `value` in every lane, wrapped to an integer type or `bool`.
    pub fn integer(ty: Type, value: i128) -> Self {
        Self::splat(ty, ty.scalar.encode_integer(value))
    }

    /// `value` in every lane, rounded to a float type.
    pub fn float(ty: Type, value: f64) -> Self {
        Self::splat(ty, ty.scalar.encode_float(value))
    }

    pub fn ty(&self) -> Type {
        self.ty
    }

    pub fn lanes(&self) -> &[u64] {
        &self.lanes[..self.ty.lanes.into()]
    }

    /// The bits of a scalar, or of a vector whose lanes are all the same.
    pub fn as_splat(&self) -> Option<u64> {
        self.lanes().iter().all_equal().then_some(self.lanes[0])
    }

    /// The value of an integer or `bool` scalar or splat.
    pub fn as_integer(&self) -> Option<i128> {
        let scalar = self.ty.scalar;
        self.as_splat().filter(|_| !scalar.is_float()).map(|bits| scalar.decode_integer(bits))
    }
}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.ty, self.lanes()).hash(state);
    }
}

impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scalar = self.ty.scalar;
        let lane = |&bits: &u64| match scalar {
            Scalar::Bool => (bits != 0).to_string(),
            Scalar::F64 => format!("{:?}", f64::from_bits(bits)),
            _ if scalar.is_float() => format!("{:?}", scalar.decode_float(bits) as f32),
            _ => scalar.decode_integer(bits).to_string(),
        };
        match (self.as_splat(), self.ty) {
            (Some(bits), Type::BOOL | Type::I32 | Type::F32) => f.write_str(&lane(&bits)),
            (Some(bits), ty) if ty.is_vector() => write!(f, "{ty}({})", lane(&bits)),
            (Some(bits), ty) => write!(f, "{}{ty}", lane(&bits)),
            (None, ty) => write!(f, "{ty}({})", self.lanes().iter().map(lane).format(", ")),
        }
    }
}
