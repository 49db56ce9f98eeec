//! The functions of the table that take more than a line, with OpenCL's special cases.

use std::f64::consts::PI;

use crate::types::{Constant, Scalar, Type};

pub fn acosh(a: f64) -> f64 {
    // `libm` gives a number for some large negative arguments.
    if a < 1.0 { f64::NAN } else { libm::acosh(a) }
}

pub fn sinpi(a: f64) -> f64 {
    let (whole, part) = half_turns(a);
    if part == 0.0 { 0f64.copysign(a) } else { sign_of_turns(whole) * libm::sin(PI * part) }
}

pub fn cospi(a: f64) -> f64 {
    let (whole, part) = half_turns(a);
    // Adding zero turns -0 into +0.
    sign_of_turns(whole) * libm::sin(PI * (0.5 - part.abs())) + 0.0
}

pub fn tanpi(a: f64) -> f64 {
    sinpi(a) / cospi(a)
}

/// The nearest integer, and the exact remainder.
fn half_turns(a: f64) -> (f64, f64) {
    let whole = a.round_ties_even();
    (whole, a - whole)
}

fn sign_of_turns(whole: f64) -> f64 {
    if whole % 2.0 == 0.0 { 1.0 } else { -1.0 }
}

/// `pow` defined as `exp(b * log(a))`, so that it has none of `pow`'s exceptions.
pub fn powr(a: f64, b: f64) -> f64 {
    if (b * libm::log(a)).is_nan() { f64::NAN } else { libm::pow(a.abs(), b) }
}

pub fn rootn(a: f64, n: f64) -> f64 {
    let is_odd = n % 2.0 != 0.0;
    if n == 0.0 || (a < 0.0 && !is_odd) {
        return f64::NAN;
    }
    let (power, mut root) = (1.0 / n, libm::pow(a.abs(), 1.0 / n));
    if root.is_normal() {
        // The logarithm magnifies the error of rounding `1 / n`, which is known exactly.
        root += root * (libm::log(a.abs()) * (-power).mul_add(n, 1.0) / n);
    }
    if is_odd { root.copysign(a) } else { root }
}

pub fn logb(a: f64) -> f64 {
    match a.abs() {
        0.0 => f64::NEG_INFINITY,
        size if size.is_finite() => libm::ilogb(size).into(),
        size => size,
    }
}

pub fn ilogb(a: f64) -> f64 {
    if a.is_nan() { f64::INFINITY } else { logb(a) }
}

pub fn fract(scalar: Scalar, [a, ..]: [f64; 3]) -> f64 {
    if a == 0.0 || a.is_infinite() {
        return 0f64.copysign(a);
    }
    let below_one = scalar.decode_float(scalar.encode_float(1.0) - 1);
    let part = a - a.floor();
    if part > below_one { below_one } else { part }
}

pub fn fma(scalar: Scalar, [a, b, c]: [f64; 3]) -> f64 {
    match scalar {
        // Rounding to `f64` first could break a tie the wrong way.
        Scalar::F32 => (a as f32).mul_add(b as f32, c as f32).into(),
        _ => a.mul_add(b, c),
    }
}

/// Skips a NaN, and puts -0 below +0.
pub fn max(a: f64, b: f64) -> f64 {
    if a == b { f64::from_bits(a.to_bits() & b.to_bits()) } else { a.max(b) }
}

/// As [`max`].
pub fn min(a: f64, b: f64) -> f64 {
    if a == b { f64::from_bits(a.to_bits() | b.to_bits()) } else { a.min(b) }
}

pub fn maxmag(a: f64, b: f64) -> f64 {
    by_magnitude(a, b).map_or(a.max(b), |(_, larger)| larger)
}

pub fn minmag(a: f64, b: f64) -> f64 {
    by_magnitude(a, b).map_or(a.min(b), |(smaller, _)| smaller)
}

fn by_magnitude(a: f64, b: f64) -> Option<(f64, f64)> {
    (a.abs() < b.abs()).then_some((a, b)).or((b.abs() < a.abs()).then_some((b, a)))
}

pub fn nextafter(scalar: Scalar, [from, to, _]: [u64; 3]) -> u64 {
    let (a, b) = (scalar.decode_float(from), scalar.decode_float(to));
    match a {
        _ if a.is_nan() => from,
        _ if b.is_nan() || a == b => to,
        0.0 => scalar.encode_float(0f64.copysign(b)) + 1,
        _ if (a < b) == (a > 0.0) => from + 1,
        _ => from - 1,
    }
}

pub fn is_normal(scalar: Scalar, a: f64) -> bool {
    let exponent = scalar.encode_float(f64::INFINITY);
    a.is_finite() && scalar.encode_float(a) & exponent != 0
}

pub fn sign(a: f64) -> f64 {
    match a {
        0.0 => a,
        _ if a.is_nan() => 0.0,
        _ => a.signum(),
    }
}

/// Rounds a step of a formula, as a device working in `scalar` would.
fn rounded(scalar: Scalar, value: f64) -> f64 {
    scalar.decode_float(scalar.encode_float(value))
}

pub fn mad(scalar: Scalar, [a, b, c]: [f64; 3]) -> f64 {
    rounded(scalar, a * b) + c
}

pub fn mix(scalar: Scalar, [a, b, share]: [f64; 3]) -> f64 {
    mad(scalar, [rounded(scalar, b - a), share, a])
}

#[expect(clippy::manual_clamp, reason = "`clamp` would keep a NaN")]
pub fn smoothstep(scalar: Scalar, [low, high, a]: [f64; 3]) -> f64 {
    let round = |value| rounded(scalar, value);
    let t = round(round(a - low) / round(high - low)).max(0.0).min(1.0);
    round(t * t) * round(3.0 - 2.0 * t)
}

pub fn mul_hi(scalar: Scalar, a: i128, b: i128) -> i128 {
    // Only a product of two `u64`s overflows, and then its high half is still right.
    a.wrapping_mul(b) >> scalar.bits()
}

pub fn rotate(scalar: Scalar, [a, count, _]: [u64; 3]) -> u64 {
    let (a, count) = (u128::from(a), count as u32 % scalar.bits());
    scalar.encode_integer((a << count | a >> (scalar.bits() - count)) as i128)
}

fn reals(vector: &Constant) -> impl Iterator<Item = f64> + Clone {
    vector.lanes().iter().map(|&bits| vector.ty().scalar.decode_float(bits))
}

fn from_reals(ty: Type, mut lanes: impl Iterator<Item = f64>) -> Constant {
    Constant::from_fn(ty, |_| ty.scalar.encode_float(lanes.next().unwrap_or(0.0)))
}

fn norm(lanes: impl Iterator<Item = f64> + Clone) -> f64 {
    // `hypot` avoids overflow, but lets an infinity hide a NaN.
    if lanes.clone().any(f64::is_nan) { f64::NAN } else { lanes.fold(0.0, libm::hypot) }
}

pub fn dot(arguments: &[Constant], ty: Type) -> Constant {
    if ty.scalar.is_integer() {
        let integer = |&bits: &u64| arguments[0].ty().scalar.decode_integer(bits);
        let pairs = arguments[0].lanes().iter().zip(arguments[1].lanes());
        return Constant::integer(ty, pairs.map(|(a, b)| integer(a) * integer(b)).sum());
    }
    let products = reals(&arguments[0]).zip(reals(&arguments[1])).map(|(a, b)| a * b);
    Constant::float(ty, products.sum())
}

pub fn cross(arguments: &[Constant], ty: Type) -> Constant {
    let lane = |of: usize, index: usize| ty.scalar.decode_float(arguments[of].lanes()[index % 3]);
    from_reals(
        ty,
        (0..3).map(|i| lane(0, i + 1) * lane(1, i + 2) - lane(0, i + 2) * lane(1, i + 1)),
    )
}

pub fn length(arguments: &[Constant], ty: Type) -> Constant {
    Constant::float(ty, norm(reals(&arguments[0])))
}

pub fn distance(arguments: &[Constant], ty: Type) -> Constant {
    Constant::float(ty, norm(reals(&arguments[0]).zip(reals(&arguments[1])).map(|(a, b)| a - b)))
}

pub fn normalize(arguments: &[Constant], ty: Type) -> Constant {
    let largest = reals(&arguments[0]).fold(0.0, |largest: f64, a| largest.max(a.abs()));
    if norm(reals(&arguments[0])) == 0.0 {
        return arguments[0];
    }
    // Infinite lanes count as 1, and beside them the others as 0.
    let scaled =
        reals(&arguments[0]).map(|a| if a.is_infinite() { a.signum() } else { a / largest });
    let length = norm(scaled.clone());
    from_reals(ty, scaled.map(|a| a / length))
}

/// The last argument picks among the lanes of the others.
pub fn shuffle(arguments: &[Constant], ty: Type) -> Constant {
    let (sources, picks) = arguments.split_at(arguments.len() - 1);
    let lanes = sources[0].lanes().len();
    Constant::from_fn(ty, |lane| {
        let pick = picks[0].lanes()[lane] as usize % (lanes * sources.len());
        sources[pick / lanes].lanes()[pick % lanes]
    })
}

/// The same bytes, least significant first, as another type.
pub fn reinterpret(arguments: &[Constant], to: Type) -> Constant {
    let (lanes, from_size) = (arguments[0].lanes(), arguments[0].ty().scalar.size());
    let byte = |at: usize| {
        lanes.get(at / from_size).map_or(0, |lane| (lane >> (at % from_size * 8)) & 0xff)
    };
    let size = to.scalar.size();
    Constant::from_fn(to, |lane| (0..size).map(|i| byte(lane * size + i) << (8 * i)).sum())
}
