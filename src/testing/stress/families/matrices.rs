//! Products and convolutions of the narrow types that matrix units take.

use super::sketch::Sketch;
use super::{contraction, convolution};
use crate::types::Scalar::{BF16, F16, F32, I8, I32, U8};

pub fn write(s: &mut Sketch) -> String {
    let (stored, computed) = s.pick(&[(F16, F32), (BF16, F32), (I8, I32), (U8, I32)]);
    (s.stored, s.computed) = (stored.into(), computed.into());
    if s.one_in(4) { convolution::write(s) } else { contraction::write(s) }
}
