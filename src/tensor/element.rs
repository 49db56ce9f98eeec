//! The Rust types that stand for Quern's scalars.

use crate::types::Scalar;

/// A Rust type that a tensor can hold: `bool`, an integer of 8 to 64 bits, `f32`, `f64`, or the
/// `half` crate's `f16` or `bf16`.
pub trait Element: sealed::Sealed {
    /// The Quern type that this one stands for.
    const SCALAR: Scalar;
}

mod sealed {
    pub trait Sealed: bytemuck::NoUninit {
        /// `None` if the bytes are not all values of this type, as only for `bool` can happen.
        fn cast(bytes: &[u8]) -> Option<&[Self]>;
        fn cast_mut(bytes: &mut [u8]) -> Option<&mut [Self]>;
    }
}

macro_rules! elements {
    ($casts:path: $($rust:ty => $scalar:ident),*) => {$(
        impl sealed::Sealed for $rust {
            fn cast(bytes: &[u8]) -> Option<&[Self]> {
                use $casts as casts;
                casts::try_cast_slice(bytes).ok()
            }

            fn cast_mut(bytes: &mut [u8]) -> Option<&mut [Self]> {
                use $casts as casts;
                casts::try_cast_slice_mut(bytes).ok()
            }
        }

        impl Element for $rust {
            const SCALAR: Scalar = Scalar::$scalar;
        }
    )*};
}

// The checked casts would serve for all, but unoptimised they visit every element.
elements! { bytemuck::checked: bool => Bool }
elements! {
    bytemuck: i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32,
    u64 => U64, half::f16 => F16, f32 => F32, f64 => F64, half::bf16 => BF16
}

/// The bits of the one scalar in `bytes`.
pub fn read_bits(bytes: &[u8]) -> u64 {
    match bytes.len() {
        1 => bytes[0].into(),
        2 => bytemuck::pod_read_unaligned::<u16>(bytes).into(),
        4 => bytemuck::pod_read_unaligned::<u32>(bytes).into(),
        _ => bytemuck::pod_read_unaligned(bytes),
    }
}

/// Stores the low bits as the one scalar in `bytes`.
pub fn write_bits(bits: u64, bytes: &mut [u8]) {
    match bytes.len() {
        1 => bytes[0] = bits as u8,
        2 => bytes.copy_from_slice(&(bits as u16).to_ne_bytes()),
        4 => bytes.copy_from_slice(&(bits as u32).to_ne_bytes()),
        _ => bytes.copy_from_slice(&bits.to_ne_bytes()),
    }
}
