//! The values on which built-ins are tried.

use std::f64::consts::PI;

use crate::tensor::Tensor;
use crate::types::{Scalar, Type};

/// The values of each type.
pub const COUNT: usize = 24;
/// Enough for the first two arguments to meet in every pair.
pub const CASES: usize = COUNT * COUNT;
pub const ARGUMENTS: usize = 3;
pub const LANES: usize = Type::MAX_LANES as usize;

/// The lanes of each argument in each case. The first argument runs through all of its values in
/// the first [`COUNT`] cases.
pub fn tensor(scalar: Scalar) -> Tensor {
    let values = values(scalar);
    let positions = itertools::iproduct!(0..ARGUMENTS, 0..CASES, 0..LANES);
    let mut tensor = Tensor::zeros(scalar, [ARGUMENTS, CASES, LANES]).unwrap();
    tensor.fill(positions.map(|(argument, case, lane)| values[choice(argument, case, lane)]));
    tensor
}

/// Which of a type's [`values`] a lane has.
pub fn choice(argument: usize, case: usize, lane: usize) -> usize {
    let (fast, slow) = (case % COUNT, case / COUNT);
    ([fast, slow, 5 * fast + 7 * slow][argument] + lane) % COUNT
}

pub fn values(scalar: Scalar) -> [u64; COUNT] {
    match scalar {
        Scalar::Bool => std::array::from_fn(|index| (index % 7 > 1).into()),
        _ if scalar.is_float() => floats(scalar),
        _ => integers(scalar),
    }
}

fn floats(scalar: Scalar) -> [u64; COUNT] {
    let infinity = scalar.encode_float(f64::INFINITY);
    let [denormal, least, greatest] =
        [3, 1 << infinity.trailing_zeros(), infinity - 1].map(|bits| scalar.decode_float(bits));
    #[rustfmt::skip]
    let values = [
        0.0, -0.0, denormal, -least, 1e-4, 0.3, 0.5, -0.75, 1.0, -1.0, 1.5, -2.5, 2.0, PI, -3.0, 17.3,
        -128.5, 255.5, 2147483648.0, greatest, -greatest, f64::INFINITY, f64::NEG_INFINITY, f64::NAN,
    ];
    values.map(|value| scalar.encode_float(value))
}

fn integers(scalar: Scalar) -> [u64; COUNT] {
    let ((least, greatest), bits) = (scalar.limits(), i128::from(scalar.bits()));
    #[rustfmt::skip]
    let values = [
        0, 1, -1, 2, -2, 3, -3, 7, bits - 1, bits, bits + 1, -22, 100, 128, 255, -129, 2049, 65520,
        (1 << 24) + 1, 0x5a3c_96e1_0f87_d24b, greatest / 2 + 1, greatest, least + 1, least,
    ];
    values.map(|value| scalar.encode_integer(value))
}
