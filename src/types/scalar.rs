//! Scalar types, and the encoding of their values as bits.

use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

/// The type of one number or truth value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the variants are the language's type names")]
#[non_exhaustive]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    BF16,
}

impl Scalar {
    pub(crate) const ALL: [Self; 13] = {
        use Scalar::*;
        [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, BF16]
    };

    /// The bytes that one value takes in memory.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The name in Quern source, such as `f32`.
    pub const fn name(self) -> &'static str {
        self.names().0
    }

    pub(crate) const fn opencl_name(self) -> &'static str {
        self.names().1
    }

    const fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Bool => ("bool", "bool"),
            Self::I8 => ("i8", "char"),
            Self::I16 => ("i16", "short"),
            Self::I32 => ("i32", "int"),
            Self::I64 => ("i64", "long"),
            Self::U8 => ("u8", "uchar"),
            Self::U16 => ("u16", "ushort"),
            Self::U32 => ("u32", "uint"),
            Self::U64 => ("u64", "ulong"),
            Self::F16 => ("f16", "half"),
            Self::F32 => ("f32", "float"),
            Self::F64 => ("f64", "double"),
            // OpenCL has no such type, so kernels and hosts hold its bits.
            Self::BF16 => ("bf16", "ushort"),
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|scalar| scalar.name() == name)
    }

    pub(crate) const fn bits(self) -> u32 {
        8 * self.size() as u32
    }

    pub(crate) const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64 | Self::BF16)
    }

    /// Whether it is a float of 16 bits, of either kind.
    pub(crate) const fn is_short_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    pub(crate) const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    pub(crate) const fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    pub(crate) const fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// The signed integer type of the same size.
    pub(crate) const fn signed(self) -> Self {
        [Self::I8, Self::I16, Self::I32, Self::I64][self.size().ilog2() as usize]
    }

    /// The unsigned integer type of the same size.
    pub(crate) const fn unsigned(self) -> Self {
        [Self::U8, Self::U16, Self::U32, Self::U64][self.size().ilog2() as usize]
    }

    /// The least and greatest value of an integer type or `bool`.
    pub(crate) const fn limits(self) -> (i128, i128) {
        match self {
            Self::Bool => (0, 1),
            _ if self.is_signed() => (-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1),
            _ => (0, (1 << self.bits()) - 1),
        }
    }

    /// Whether both are integers or `bool`, and this has every value of the other.
    pub(crate) const fn holds_all(self, other: Self) -> bool {
        let (own, others) = (self.limits(), other.limits());
        !self.is_float() && !other.is_float() && own.0 <= others.0 && others.1 <= own.1
    }

    /// Encodes an integer, wrapping it to this type's width. Unused high bits are always zero.
    pub(crate) const fn encode_integer(self, value: i128) -> u64 {
        value as u64 & (u64::MAX >> (64 - self.bits()))
    }

    pub(crate) const fn decode_integer(self, bits: u64) -> i128 {
        let unused = 64 - self.bits();
        if self.is_signed() { ((bits << unused) as i64 >> unused) as i128 } else { bits as i128 }
    }

    /// Encodes a number in this float type, rounding to nearest even.
    pub(crate) fn encode_float(self, value: f64) -> u64 {
        match self {
            Self::F16 => f16::from_f32(round_to_odd(value)).to_bits().into(),
            Self::BF16 => bf16::from_f32(round_to_odd(value)).to_bits().into(),
            Self::F32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }

    pub(crate) fn decode_float(self, bits: u64) -> f64 {
        match self {
            Self::F16 => f16::from_bits(bits as u16).to_f64(),
            Self::BF16 => bf16::from_bits(bits as u16).to_f64(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// Converts a value of this type as `as` does.
    pub(crate) fn convert(self, bits: u64, to: Self) -> u64 {
        match (self.is_float(), to) {
            _ if self == to => bits,
            // The upper half of an `f32`, even if it is a signalling NaN.
            (true, Self::F32) if self == Self::BF16 => bits << 16,
            (true, Self::Bool) => (self.decode_float(bits) != 0.0).into(),
            (true, _) if to.is_float() => to.encode_float(self.decode_float(bits)),
            (true, _) => {
                let (least, greatest) = to.limits();
                to.encode_integer((self.decode_float(bits) as i128).clamp(least, greatest))
            }
            (false, Self::Bool) => (bits != 0).into(),
            // Going through `f64` would round a 64-bit integer twice.
            (false, Self::F32) => (self.decode_integer(bits) as f32).to_bits().into(),
            (false, Self::BF16) => to.encode_float(integer_to_odd(self.decode_integer(bits))),
            (false, _) if to.is_float() => to.encode_float(self.decode_integer(bits) as f64),
            (false, _) => to.encode_integer(self.decode_integer(bits)),
        }
    }
}

/// Narrows so that rounding the result once more gives what rounding `value` directly would.
fn round_to_odd(value: f64) -> f32 {
    let near = value as f32;
    if !near.is_finite() || f64::from(near) == value {
        return near;
    }
    let towards_zero = near.to_bits() - u32::from(f64::from(near).abs() > value.abs());
    f32::from_bits(towards_zero | 1)
}

/// As [`round_to_odd`], for an integer of up to 64 bits.
fn integer_to_odd(value: i128) -> f64 {
    const LAST_KEPT: i128 = 1 << (64 - f64::MANTISSA_DIGITS);
    let near = value as f64;
    if near as i128 == value { near } else { ((value & -LAST_KEPT) | LAST_KEPT) as f64 }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::Scalar::*;
    use pretty_assertions::assert_eq;

    #[test]
    fn floats_saturate_to_integers_and_nan_gives_zero() {
        let byte = |value| F32.convert(F32.encode_float(value), U8);
        assert_eq!([-1.0, 0.9, 254.9, 300.0, f64::NAN].map(byte), [0, 0, 254, 255, 0]);
    }

    #[test]
    fn integers_wrap_and_keep_their_sign() {
        assert_eq!(I32.decode_integer(I8.convert(I8.encode_integer(-22), I32)), -22);
        assert_eq!(I32.convert(I32.encode_integer(-1), U8), 255);
    }

    #[test]
    fn conversions_round_only_once() {
        let above_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        assert_eq!(F16.decode_float(F16.encode_float(above_a_tie)), 1.0 + 2f64.powi(-10));
        let wide = (1 << 60) + (1 << 36) + 1;
        assert_eq!(F32.decode_float(U64.convert(wide, F32)), 2f64.powi(60) + 2f64.powi(37));
    }
}
