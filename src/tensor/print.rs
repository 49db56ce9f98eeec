//! Writing tensor strings.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use super::{Tensor, write_bits};
use crate::error::{Error, Result, bail, error};
use crate::types::Scalar;

/// After the last value that is shown, this many rows appear as `[...]`.
const ELIDED_ROWS: usize = 8;

/// How to show the bytes of a tensor. It parses from `b`, `i`, `u` or `f`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PrintMode {
    /// As the tensor's own type.
    #[default]
    Typed,
    /// In hex, in memory order.
    Bytes,
    /// As signed integers of the same size.
    Signed,
    /// As unsigned integers of the same size.
    Unsigned,
    /// As floats of the same size.
    Float,
}

impl Tensor {
    /// The tensor string, with `...` after `max_entries` values. Use `to_string` on it for a
    /// string, or `write!` for a stream. It is an error to show single bytes as floats.
    ///
    /// ```
    /// # use quern::{PrintMode, Tensor};
    /// let tensor: Tensor = "3xi16=-1 258 7".parse()?;
    /// assert_eq!(tensor.display(PrintMode::Unsigned, 2)?.to_string(), "3xu16=65535 258...");
    /// # Ok::<(), quern::Error>(())
    /// ```
    pub fn display(&self, mode: PrintMode, max_entries: usize) -> Result<impl Display> {
        let scalar = match (mode, self.scalar().size()) {
            (PrintMode::Typed, _) => Some(self.scalar()),
            (PrintMode::Bytes, _) => None,
            (PrintMode::Signed, _) => Some(self.scalar().signed()),
            (PrintMode::Unsigned, _) => Some(self.scalar().unsigned()),
            (PrintMode::Float, _) if self.scalar().is_float() => Some(self.scalar()),
            (PrintMode::Float, 2) => Some(Scalar::F16),
            (PrintMode::Float, 4) => Some(Scalar::F32),
            (PrintMode::Float, 8) => Some(Scalar::F64),
            (PrintMode::Float, _) => {
                bail!(Data, "cannot print {} as floats, since none has one byte", self.view)
            }
        };
        Ok(Shown { tensor: self, scalar, max_entries })
    }
}

/// The whole tensor string, which parses back to the same bits, except those of a NaN.
impl Display for Tensor {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Shown { tensor: self, scalar: Some(self.scalar()), max_entries: usize::MAX }.fmt(f)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Shown { tensor: self, scalar: Some(self.scalar()), max_entries: 1024 }.fmt(f)
    }
}

impl PrintMode {
    pub(crate) const LETTERS: &[(&str, Self)] =
        &[("b", Self::Bytes), ("i", Self::Signed), ("u", Self::Unsigned), ("f", Self::Float)];
}

impl FromStr for PrintMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::LETTERS.iter().find(|(letter, _)| *letter == text.trim());
        let refuse = || error!(Data, "a print mode is b, i, u or f, found `{text}`");
        found.map(|&(_, mode)| mode).ok_or_else(refuse)
    }
}

struct Shown<'a> {
    tensor: &'a Tensor,
    /// `None` for hex.
    scalar: Option<Scalar>,
    max_entries: usize,
}

impl Display for Shown<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { tensor, scalar, max_entries } = *self;
        tensor.shape().iter().try_for_each(|extent| write!(f, "{extent}x"))?;
        let (mut bits, size) = (tensor.bits().take(max_entries), tensor.scalar().size());
        let Some(scalar) = scalar else {
            write!(f, "{size}=")?;
            return row(f, tensor.len(), &mut bits, |f, bits| {
                let mut bytes = [0; 8];
                write_bits(bits, &mut bytes[..size]);
                bytes[..size].iter().try_for_each(|byte| write!(f, "{byte:02x}"))
            });
        };
        write!(f, "{scalar}=")?;
        let spare_rows = if tensor.is_empty() { max_entries.max(ELIDED_ROWS) } else { ELIDED_ROWS };
        Nest { bits, scalar, spare_rows }.write(f, tensor.shape())
    }
}

struct Nest<I> {
    bits: I,
    scalar: Scalar,
    /// How many more rows may appear with no value in them.
    spare_rows: usize,
}

impl<I: ExactSizeIterator<Item = u64>> Nest<I> {
    fn write(&mut self, f: &mut Formatter<'_>, shape: &[usize]) -> fmt::Result {
        let (outer, inner) = match shape {
            [outer @ (1..), inner @ ..] if !inner.is_empty() => (*outer, inner),
            _ => {
                self.spare_rows = self.spare_rows.saturating_sub((self.bits.len() == 0).into());
                let (scalar, length) = (self.scalar, shape.iter().product());
                return row(f, length, &mut self.bits, |f, bits| Number(scalar, bits).fmt(f));
            }
        };
        for _ in 0..outer {
            if self.spare_rows == 0 {
                return f.write_str("...");
            }
            f.write_str("[")?;
            self.write(f, inner)?;
            f.write_str("]")?;
        }
        Ok(())
    }
}

fn row(
    f: &mut Formatter<'_>,
    length: usize,
    bits: &mut impl Iterator<Item = u64>,
    value: impl Fn(&mut Formatter<'_>, u64) -> fmt::Result,
) -> fmt::Result {
    for position in 0..length {
        let Some(bits) = bits.next() else { return f.write_str("...") };
        f.write_str(if position == 0 { "" } else { " " })?;
        value(f, bits)?;
    }
    Ok(())
}

/// One scalar, in the fewest digits that read back to its bits.
pub(super) struct Number(pub Scalar, pub u64);

impl Display for Number {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(scalar, bits) = *self;
        if !scalar.is_float() {
            return write!(f, "{}", scalar.decode_integer(bits));
        }
        let exact = scalar.decode_float(bits);
        let is_plain = exact == 0.0 || (1e-4..1e16).contains(&exact.abs());
        match scalar {
            _ if exact.is_nan() => f.write_str("nan"),
            Scalar::F32 if is_plain => write!(f, "{}", exact as f32),
            Scalar::F32 => write!(f, "{:e}", exact as f32),
            _ => {
                let value = if scalar.is_short_float() { shorten(scalar, bits) } else { exact };
                if is_plain { write!(f, "{value}") } else { write!(f, "{value:e}") }
            }
        }
    }
}

/// The decimal of fewest digits that rounds to a short float. Whole numbers that print with no
/// exponent stay as they are, since `65500` is no shorter than `65504`.
fn shorten(scalar: Scalar, bits: u64) -> f64 {
    let exact = scalar.decode_float(bits);
    let mut decimals = (0..5).filter_map(|digits| format!("{exact:.digits$e}").parse().ok());
    let shorter = decimals.find(|&decimal| scalar.encode_float(decimal) == bits);
    shorter.filter(|_| exact.fract() != 0.0 || exact.abs() >= 1e16).unwrap_or(exact)
}
