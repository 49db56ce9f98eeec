//! `dot`, `cross`, `length` and their kin.

use super::{across, call, real, test};
use crate::ir::BinaryOp::{Add, Div, Max, Mul, Sub};
use crate::ir::Comparison::{Eq, Gt, Lt};
use crate::ir::{Builder, Value};
use crate::types::{FloatMode, Scalar};

pub fn expand(b: &mut Builder, name: &str, arguments: &[Value], float: FloatMode) -> Value {
    let scalar = b.ty(arguments[0]).scalar;
    match (name, arguments) {
        ("dot", &[x, y]) => return dot(b, x, y),
        ("cross", &[x, y]) => return cross(b, x, y),
        _ => {}
    }
    // The squares of `f16`s would overflow at once, and cannot in `f32`.
    let wide: Vec<_> = arguments.iter().map(|&x| b.convert(x, scalar.max(Scalar::F32))).collect();
    let x = if let [from, to] = wide[..] { b.binary(Sub, from, to) } else { wide[0] };
    let is_careful = !name.starts_with("fast_") && float != FloatMode::Fast;
    let result = match (name.ends_with("normalize"), is_careful) {
        (true, true) => {
            let x = tamed(b, x);
            direction(b, x)
        }
        (true, false) => direction(b, x),
        (false, _) if !b.ty(x).is_vector() => call(b, "fabs", &[x]),
        (false, true) => {
            let largest = largest(b, x);
            let (factor, inverse) = (scale(b, largest, 1), scale(b, largest, -1));
            let scaled = times(b, x, factor);
            let length = length(b, scaled);
            b.binary(Mul, length, inverse)
        }
        (false, false) => length(b, x),
    };
    b.convert(result, scalar)
}

fn dot(b: &mut Builder, x: Value, y: Value) -> Value {
    let scalar = Some(b.ty(x).scalar).filter(|it| it.is_float()).unwrap_or(Scalar::I32);
    // A product for each lane, so that each can fuse with its addition, or join a dot of bytes.
    let product = |b: &mut Builder, index| {
        let lanes = [x, y].map(|it| b.lane(it, index));
        let [x, y] = lanes.map(|it| b.convert(it, scalar));
        b.binary(Mul, x, y)
    };
    (1..b.ty(x).lanes).fold(product(b, 0), |sum, index| {
        let product = product(b, index);
        b.binary(Add, sum, product)
    })
}

fn cross(b: &mut Builder, x: Value, y: Value) -> Value {
    let [forwards, backwards] = [(x, y), (y, x)].map(|(first, second)| {
        let (first, second) = (b.swizzle(first, [1, 2, 0]), b.swizzle(second, [2, 0, 1]));
        b.binary(Mul, first, second)
    });
    let product = b.binary(Sub, forwards, backwards);
    let ty = b.ty(x);
    let zero = b.zero(ty.lane());
    if ty.lanes == 4 { b.concatenate(&[product, zero]) } else { product }
}

fn length(b: &mut Builder, x: Value) -> Value {
    let square = dot(b, x, x);
    call(b, "sqrt", &[square])
}

/// `x / length(x)`, where zeros stay as they are.
fn direction(b: &mut Builder, x: Value) -> Value {
    let length = length(b, x);
    let (is_zero, one) = (test(b, length, Eq, 0.0), real(b, length, 1.0));
    let divisor = b.select(is_zero, one, length);
    let inverse = b.binary(Div, one, divisor);
    times(b, x, inverse)
}

/// A vector in the direction of `x` whose square neither overflows nor underflows. Infinite lanes
/// count as 1, and beside them the others as 0.
fn tamed(b: &mut Builder, x: Value) -> Value {
    let largest = largest(b, x);
    let (is_infinite, zero) = (test(b, largest, Eq, f64::INFINITY), real(b, largest, 0.0));
    let factor = scale(b, largest, 1);
    let factor = b.select(is_infinite, zero, factor);
    let scaled = times(b, x, factor);
    [1.0, -1.0].into_iter().fold(scaled, |otherwise, sign| {
        let (is_that_end, unit) = (test(b, x, Eq, sign * f64::INFINITY), real(b, x, sign));
        b.select(is_that_end, unit, otherwise)
    })
}

fn largest(b: &mut Builder, x: Value) -> Value {
    let sizes = call(b, "fabs", &[x]);
    across(b, Max, sizes)
}

/// The power of two that brings `largest` to where it can be squared, raised to `power`.
fn scale(b: &mut Builder, largest: Value, power: i32) -> Value {
    let exponents = if b.ty(largest).scalar == Scalar::F64 { f64::MAX_EXP } else { f32::MAX_EXP };
    let (limit, shift) = (exponents * 2 / 5, exponents * 7 / 10);
    let one = real(b, largest, 1.0);
    [(Gt, 1), (Lt, -1)].into_iter().fold(one, |otherwise, (beyond, side)| {
        let is_extreme = test(b, largest, beyond, 2f64.powi(side * limit));
        let factor = real(b, largest, 2f64.powi(-side * shift * power));
        b.select(is_extreme, factor, otherwise)
    })
}

fn times(b: &mut Builder, x: Value, factor: Value) -> Value {
    let factor = b.splat(factor, b.ty(x).lanes);
    b.binary(Mul, x, factor)
}
