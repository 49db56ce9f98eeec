//! Rust values as the bytes of Quern's structs.

use super::Element;
use crate::types::Scalar;

/// A Quern `struct`, or a field of one. Generated bindings implement it for the structs that they
/// declare.
///
/// ```
/// use quern::Stored;
///
/// let bytes = [[1u8, 2], [3, 4]].to_bytes();
/// assert_eq!(<[u8; 4]>::load(&bytes), [1, 2, 3, 4]);
/// ```
pub trait Stored: Sized {
    /// Its size on a device, with any padding.
    const BYTES: usize;

    /// Writes it at the start of `bytes`, and leaves its padding alone. Panics if they are too few.
    fn store(&self, bytes: &mut [u8]);

    /// Reads it from the start of `bytes`. Panics if they are too few.
    fn load(bytes: &[u8]) -> Self;

    /// Its bytes, with zeros for padding. A slice of them is the argument for a struct.
    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; Self::BYTES];
        self.store(&mut bytes);
        bytes
    }
}

impl<T: Element> Stored for T {
    const BYTES: usize = size_of::<T>();

    fn store(&self, bytes: &mut [u8]) {
        bytes[..Self::BYTES].copy_from_slice(bytemuck::bytes_of(self));
    }

    fn load(bytes: &[u8]) -> Self {
        let mut aligned = 0u64;
        let own = &mut bytemuck::bytes_of_mut(&mut aligned)[..Self::BYTES];
        own.copy_from_slice(&bytes[..Self::BYTES]);
        if T::SCALAR == Scalar::Bool {
            own[0] = own[0].min(1);
        }
        T::cast(own).expect("the bytes are aligned and valid")[0]
    }
}

impl<T: Stored, const N: usize> Stored for [T; N] {
    const BYTES: usize = N * T::BYTES;

    fn store(&self, bytes: &mut [u8]) {
        self.iter().enumerate().for_each(|(i, item)| item.store(&mut bytes[i * T::BYTES..]));
    }

    fn load(bytes: &[u8]) -> Self {
        std::array::from_fn(|i| T::load(&bytes[i * T::BYTES..]))
    }
}
