//! Whether a result is what was expected.

use super::Tensor;
use super::print::Number;
use crate::error::{Result, bail};
use crate::types::Scalar;

/// A float passes within `absolute + relative * expected.abs()` of what was expected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    /// The error allowed at zero.
    pub absolute: f64,
    /// The further error allowed, as a share of the expected size.
    pub relative: f64,
}

impl Tolerance {
    /// 1e-4 for both, or 1e-2 for `f16` and `bf16`.
    pub fn usual(scalar: Scalar) -> Self {
        let both = if scalar.is_short_float() { 1e-2 } else { 1e-4 };
        Self { absolute: both, relative: both }
    }

    /// How far apart two scalars are, if they are too far.
    fn excess(self, scalar: Scalar, found: u64, expected: u64) -> Option<f64> {
        if !scalar.is_float() {
            let distance = scalar.decode_integer(found).abs_diff(scalar.decode_integer(expected));
            return (distance != 0).then_some(distance as f64);
        }
        let (found, expected) = (scalar.decode_float(found), scalar.decode_float(expected));
        if found.is_finite() && expected.is_finite() {
            let excess =
                (found - expected).abs() - (self.absolute + self.relative * expected.abs());
            return (excess > 0.0).then_some(excess);
        }
        (found != expected && !(found.is_nan() && expected.is_nan())).then_some(f64::INFINITY)
    }
}

impl Tensor {
    /// Checks that this tensor has the type, shape and values of `expected`. Integers must be
    /// equal, and NaN equals only NaN. The error counts the differences and gives the worst.
    ///
    /// ```
    /// # use quern::{Scalar, Tensor, Tolerance};
    /// let (found, expected): (Tensor, Tensor) = ("2xf32=1 2.1".parse()?, "2xf32=1 2".parse()?);
    /// assert!(found.compare(&expected, Tolerance::usual(Scalar::F32)).is_err());
    /// found.compare(&expected, Tolerance { absolute: 0.2, relative: 0.0 })?;
    /// # Ok::<(), quern::Error>(())
    /// ```
    pub fn compare(&self, expected: &Self, tolerance: Tolerance) -> Result<()> {
        let scalar = self.scalar();
        if (scalar, self.shape()) != (expected.scalar(), expected.shape()) {
            bail!(Data, "expected {}, found {}", expected.view, self.view);
        }
        let (mut count, mut worst) = (0usize, None::<(f64, usize, u64, u64)>);
        for (position, (found, expected)) in self.bits().zip(expected.bits()).enumerate() {
            let Some(excess) = tolerance.excess(scalar, found, expected) else { continue };
            count += 1;
            if worst.is_none_or(|(most, ..)| excess > most) {
                worst = Some((excess, position, found, expected));
            }
        }
        let Some((_, mut position, found, expected)) = worst else { return Ok(()) };
        let mut index = self.shape().to_vec();
        for extent in index.iter_mut().rev() {
            (position, *extent) = (position / *extent, position % *extent);
        }
        let (found, expected) = (Number(scalar, found), Number(scalar, expected));
        bail!(
            Data,
            "{count} of {} elements differ; the worst is at {index:?}: expected {expected}, found {found}",
            self.len()
        )
    }
}
