//! When a device's result is near enough to the reference's.

use crate::builtin::{Accuracy, Builtin};
use crate::types::Scalar;

/// They may choose either of two zeros.
const INDIFFERENT_TO_ZEROS: [&str; 7] = ["min", "max", "fmin", "fmax", "clamp", "minmag", "maxmag"];

/// PoCL gives some of their zeros the wrong sign.
const CARELESS_OF_ZEROS: [&str; 5] = ["atanpi", "cospi", "sinpi", "tanpi", "tgamma"];

/// `inputs` are the float lanes that the result depends on.
pub fn accepts(builtin: Builtin, inputs: &[f64], scalar: Scalar, wanted: u64, found: u64) -> bool {
    if wanted == found || !scalar.is_float() {
        return wanted == found;
    }
    let (name, [exact, value]) =
        (builtin.name(), [wanted, found].map(|it| scalar.decode_float(it)));
    let is_moderate = inputs.iter().all(|input| (0.1..100.0).contains(&input.abs()));
    // OpenCL bounds these only over part of their range, or in terms of steps that can overflow.
    let is_rough = name.starts_with("half_") || name.starts_with("fast_");
    let error = (value - exact).abs();
    match builtin.accuracy() {
        Accuracy::Formula | Accuracy::Unspecified if !is_moderate => true,
        _ if is_rough && !is_moderate => true,
        Accuracy::Unspecified => !exact.is_finite() || error <= 0.01 * (1.0 + exact.abs()),
        _ if exact.is_nan() || value.is_nan() => exact.is_nan() && value.is_nan(),
        Accuracy::Formula => {
            let largest = inputs.iter().fold(1.0, |largest: f64, input| largest.max(input.abs()));
            let epsilon = scalar.decode_float(scalar.encode_float(1.0) + 1) - 1.0;
            error <= 7.0 * epsilon * largest * largest
        }
        _ if exact == value => {
            INDIFFERENT_TO_ZEROS.contains(&name) || CARELESS_OF_ZEROS.contains(&name)
        }
        Accuracy::Exact => false,
        // The reference's own rounding is worth one more.
        Accuracy::Ulps(most) => {
            rank(scalar, wanted).abs_diff(rank(scalar, found)) <= u128::from(most) + 1
        }
    }
}

/// Numbers the floats in order, so that neighbours differ by one.
fn rank(scalar: Scalar, bits: u64) -> i128 {
    let sign = 1 << (scalar.bits() - 1);
    if bits & sign == 0 { bits.into() } else { -i128::from(bits ^ sign) }
}

#[test]
fn a_result_beyond_the_bound_is_refused() {
    let accepts = |name, wanted: f32, found: f32| {
        let [wanted, found] = [wanted, found].map(|value| value.to_bits().into());
        accepts(Builtin::named(name).unwrap(), &[0.5], Scalar::F32, wanted, found)
    };
    let above_one = |ulps| f32::from_bits(1f32.to_bits() + ulps);
    assert!(accepts("sin", 1.0, above_one(5)) && !accepts("sin", 1.0, above_one(6)));
    assert!(!accepts("floor", 1.0, above_one(1)) && !accepts("sin", f32::NAN, 1.0));
    assert!(accepts("fmin", 0.0, -0.0) && !accepts("sin", 0.0, -0.0));
    assert!(!accepts("native_sin", 1.0, 1.1) && !accepts("dot", 1.0, 1.001));
}
