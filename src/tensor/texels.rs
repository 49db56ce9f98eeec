//! Between arrays of one to four channels and the RGBA texels that every device has.

use super::Tensor;
use crate::error::Result;
use crate::types::Scalar;

impl Tensor {
    /// A packed array with `rank` axes and then four channels. Missing colours are zero, and a
    /// missing alpha is opaque. The tensor has `rank` axes, and perhaps one of up to four channels.
    pub(crate) fn to_rgba(&self, rank: usize) -> Result<Self> {
        let channels = self.shape().get(rank).copied().unwrap_or(1);
        if channels == 4 {
            return self.to_packed();
        }
        let opaque = match self.scalar() {
            scalar @ (Scalar::U8 | Scalar::U16) => scalar.encode_integer(-1),
            scalar if scalar.is_float() => scalar.encode_float(1.0),
            _ => 1,
        };
        let mut texels = Self::zeros(self.scalar(), [&self.shape()[..rank], &[4]].concat())?;
        let mut given = self.bits();
        texels.fill((0..4).cycle().map_while(|channel| match channel {
            _ if channel < channels => given.next(),
            3 => Some(opaque),
            _ => Some(0),
        }));
        Ok(texels)
    }

    /// Undoes [`Self::to_rgba`] for an array that had this shape.
    pub(crate) fn narrow_rgba(&self, shape: &[usize]) -> Result<Self> {
        let rank = self.shape().len() - 1;
        match shape.get(rank) {
            Some(&channels) => self.slice(rank, ..channels)?.to_packed(),
            None => self.select(rank, 0)?.to_packed(),
        }
    }
}
