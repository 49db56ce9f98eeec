//! The pure functions of numbers: maths, common, integer, geometric and relational.

use std::f64::consts::PI;

use super::*;
use crate::builtin::Accuracy::{self, Exact, Formula, Ulps, Unspecified};
use crate::builtin::evaluate::Evaluator::{self, *};
use crate::builtin::evaluate::saturate;
use crate::builtin::{Kind, maths};
use crate::types::{Constant, Operator};

pub(super) fn rows() -> Vec<Row> {
    [maths, approximations, common, integer, geometric, relational]
        .iter()
        .flat_map(|rows| rows())
        .collect()
}

#[rustfmt::skip]
fn maths() -> Vec<Row> {
    let row = |name, summary| Row::new(Kind::Maths, name, summary);
    let one = |name, accuracy: Accuracy, f, summary| row(name, summary).both(UNARY, FLOATS).within(accuracy).is(Unary(f));
    let two = |name, accuracy: Accuracy, f, summary| row(name, summary).both(BINARY, FLOATS).within(accuracy).is(Binary(f));
    let by_integer = |name, accuracy: Accuracy, f, summary| row(name, summary).both("(TxN, i32xN) -> TxN", FLOATS).within(accuracy).is(Binary(f));
    vec![
        one("acos",   Ulps(4),  libm::acos,  "Arc cosine."),
        one("acosh",  Ulps(4),  maths::acosh, "Inverse hyperbolic cosine."),
        one("acospi", Ulps(5),  |a| libm::acos(a) / PI, "`acos(a) / pi`."),
        one("asin",   Ulps(4),  libm::asin,  "Arc sine."),
        one("asinh",  Ulps(4),  libm::asinh, "Inverse hyperbolic sine."),
        one("asinpi", Ulps(5),  |a| libm::asin(a) / PI, "`asin(a) / pi`."),
        one("atan",   Ulps(5),  libm::atan,  "Arc tangent."),
        two("atan2",  Ulps(6),  libm::atan2, "The angle of the point at height `a` and across `b`."),
        two("atan2pi", Ulps(6), |a, b| libm::atan2(a, b) / PI, "`atan2(a, b) / pi`."),
        one("atanh",  Ulps(5),  libm::atanh, "Inverse hyperbolic tangent."),
        one("atanpi", Ulps(5),  |a| libm::atan(a) / PI, "`atan(a) / pi`."),
        one("cbrt",   Ulps(2),  libm::cbrt,  "Cube root."),
        one("ceil",   Exact,    f64::ceil,   "Rounds up to a whole number."),
        two("copysign", Exact,  f64::copysign, "`a` with the sign of `b`."),
        one("cos",    Ulps(4),  libm::cos,   "Cosine."),
        one("cosh",   Ulps(4),  libm::cosh,  "Hyperbolic cosine."),
        one("cospi",  Ulps(4),  maths::cospi, "`cos(pi * a)`."),
        one("erf",    Ulps(16), libm::erf,   "The error function."),
        one("erfc",   Ulps(16), libm::erfc,  "`1 - erf(a)`."),
        one("exp",    Ulps(3),  libm::exp,   "e to the power `a`."),
        one("exp2",   Ulps(3),  libm::exp2,  "2 to the power `a`."),
        one("exp10",  Ulps(3),  |a| libm::pow(10.0, a), "10 to the power `a`."),
        one("expm1",  Ulps(3),  libm::expm1, "`exp(a) - 1`, accurate near zero."),
        one("fabs",   Exact,    f64::abs,    "Absolute value."),
        two("fdim",   Exact,    libm::fdim,  "`a - b` if that is positive, or else 0."),
        one("floor",  Exact,    f64::floor,  "Rounds down to a whole number."),
        row("fma", "`a * b + c`, rounded once.").both(TERNARY, FLOATS).is(Real(maths::fma)),
        two("fmax",   Exact,    maths::max,  "The greater, skipping a NaN.").opencl("(TxN, T) -> TxN", FLOATS),
        two("fmin",   Exact,    maths::min,  "The lesser, skipping a NaN.").opencl("(TxN, T) -> TxN", FLOATS),
        two("fmod",   Exact,    libm::fmod,  "`a - b * trunc(a / b)`, as `%` gives."),
        row("fract", "`a - floor(a)`, always below 1.").quern(UNARY, FLOATS).is(Real(maths::fract))
            .opencl("(TxN, private|global|local|generic *TxN) -> TxN", FLOATS),
        two("hypot",  Ulps(4),  libm::hypot, "`sqrt(a * a + b * b)`, without overflow on the way."),
        row("ilogb", "The exponent, as an integer.").both("(TxN) -> i32xN", FLOATS).is(Unary(maths::ilogb)),
        by_integer("ldexp", Exact, |a, n| libm::ldexp(a, n as i32), "`a` times 2 to the power `b`.").opencl("(TxN, i32) -> TxN", FLOATS),
        one("lgamma", Unspecified, libm::lgamma, "`log(fabs(tgamma(a)))`."),
        one("log",    Ulps(3),  libm::log,   "Natural logarithm."),
        one("log2",   Ulps(3),  libm::log2,  "Logarithm to base 2."),
        one("log10",  Ulps(3),  libm::log10, "Logarithm to base 10."),
        one("log1p",  Ulps(2),  libm::log1p, "`log(1 + a)`, accurate near zero."),
        one("logb",   Exact,    maths::logb, "The exponent, as a float."),
        row("mad", "`a * b + c`, in whatever way is fastest.").both(TERNARY, FLOATS).within(Unspecified).is(Real(maths::mad)),
        two("maxmag", Exact,    maths::maxmag, "The one further from zero."),
        two("minmag", Exact,    maths::minmag, "The one nearer to zero."),
        row("nan", "A quiet NaN, which may carry `a`.").both("(UxN) -> TxN", OPENCL_FLOATS).is(Unary(|_| f64::NAN)),
        row("nextafter", "The neighbour of `a` in the direction of `b`.").both(BINARY, OPENCL_FLOATS).is(Bits(maths::nextafter)),
        two("pow",    Ulps(16), libm::pow,   "`a` to the power `b`."),
        by_integer("pown", Ulps(16), libm::pow, "`a` to the integer power `b`."),
        two("powr",   Ulps(16), maths::powr, "`a` to the power `b`, for an `a` that is not negative."),
        two("remainder", Exact, libm::remainder, "`a - b * rint(a / b)`."),
        one("rint",   Exact,    f64::round_ties_even, "Rounds to a whole number, ties to even."),
        by_integer("rootn", Ulps(16), maths::rootn, "`a` to the power `1 / b`."),
        one("round",  Exact,    f64::round,  "Rounds to a whole number, ties away from zero."),
        one("rsqrt",  Ulps(2),  |a| 1.0 / a.sqrt(), "`1 / sqrt(a)`."),
        one("sin",    Ulps(4),  libm::sin,   "Sine."),
        one("sinh",   Ulps(4),  libm::sinh,  "Hyperbolic sine."),
        one("sinpi",  Ulps(4),  maths::sinpi, "`sin(pi * a)`."),
        one("sqrt",   Ulps(3),  f64::sqrt,   "Square root."),
        one("tan",    Ulps(5),  libm::tan,   "Tangent."),
        one("tanh",   Ulps(5),  libm::tanh,  "Hyperbolic tangent."),
        one("tanpi",  Ulps(6),  maths::tanpi, "`tan(pi * a)`."),
        one("tgamma", Ulps(16), libm::tgamma, "The gamma function."),
        one("trunc",  Exact,    f64::trunc,  "Rounds towards zero to a whole number."),
    ]
}

/// `half_*` and `native_*`.
#[rustfmt::skip]
fn approximations() -> Vec<Row> {
    let functions: [(&str, &str, Evaluator); 14] = [
        ("cos",    UNARY,  Unary(libm::cos)),
        ("divide", BINARY, Binary(|a, b| a / b)),
        ("exp",    UNARY,  Unary(libm::exp)),
        ("exp2",   UNARY,  Unary(libm::exp2)),
        ("exp10",  UNARY,  Unary(|a| libm::pow(10.0, a))),
        ("log",    UNARY,  Unary(libm::log)),
        ("log2",   UNARY,  Unary(libm::log2)),
        ("log10",  UNARY,  Unary(libm::log10)),
        ("powr",   BINARY, Binary(maths::powr)),
        ("recip",  UNARY,  Unary(f64::recip)),
        ("rsqrt",  UNARY,  Unary(|a| 1.0 / a.sqrt())),
        ("sin",    UNARY,  Unary(libm::sin)),
        ("sqrt",   UNARY,  Unary(f64::sqrt)),
        ("tan",    UNARY,  Unary(libm::tan)),
    ];
    let families = [
        ("half", Ulps(8192), "A faster form that keeps 10 bits. An angle must be within 65536 of zero."),
        ("native", Unspecified, "The device's own instruction, with the range and accuracy that it has."),
    ];
    itertools::iproduct!(families, functions)
        .map(|((prefix, accuracy, summary), (name, form, evaluator))| {
            Row::new(Kind::Maths, format!("{prefix}_{name}"), summary).both(form, SINGLE).within(accuracy).is(evaluator)
        })
        .collect()
}

#[rustfmt::skip]
fn common() -> Vec<Row> {
    let row = |name, summary| Row::new(Kind::Common, name, summary);
    vec![
        row("abs", "Absolute value, of the same type, so the least integer stays as it is.")
            .quern(UNARY, NUMBERS).opencl("(TxN) -> UxN", INTEGERS).is(Numeric(|[a, ..]| a.abs(), |[a, ..]| a.abs())),
        row("clamp", "`min(max(a, b), c)`.")
            .both(TERNARY, NUMBERS).opencl("(TxN, T, T) -> TxN", NUMBERS).is(Numeric(|[a, b, c]| maths::min(maths::max(a, b), c), |[a, b, c]| a.max(b).min(c))),
        row("degrees", "Radians to degrees.").both(UNARY, FLOATS).within(Ulps(2)).is(Unary(f64::to_degrees)),
        row("max", "The greater, skipping a NaN.")
            .both(BINARY, NUMBERS).opencl("(TxN, T) -> TxN", NUMBERS).is(Numeric(|[a, b, _]| maths::max(a, b), |[a, b, _]| a.max(b))),
        row("min", "The lesser, skipping a NaN.")
            .both(BINARY, NUMBERS).opencl("(TxN, T) -> TxN", NUMBERS).is(Numeric(|[a, b, _]| maths::min(a, b), |[a, b, _]| a.min(b))),
        row("mix", "`a + (b - a) * c`, for any `c`.")
            .both(TERNARY, FLOATS).opencl("(TxN, TxN, T) -> TxN", FLOATS).within(Formula).is(Real(maths::mix)),
        row("radians", "Degrees to radians.").both(UNARY, FLOATS).within(Ulps(2)).is(Unary(f64::to_radians)),
        row("sign", "-1 or 1 by the sign. A zero stays as it is, and NaN gives 0.").both(UNARY, FLOATS).is(Unary(maths::sign)),
        row("smoothstep", "`t * t * (3 - 2 * t)`, where `t` is `clamp((c - a) / (b - a), 0, 1)`.")
            .both(TERNARY, FLOATS).opencl("(T, T, TxN) -> TxN", FLOATS).within(Formula).is(Real(maths::smoothstep)),
        row("step", "0 if `b < a`, or else 1.")
            .both(BINARY, FLOATS).opencl("(T, TxN) -> TxN", FLOATS).is(Binary(|edge, a| if a < edge { 0.0 } else { 1.0 })),
    ]
}

#[rustfmt::skip]
fn integer() -> Vec<Row> {
    let row = |name, summary| Row::new(Kind::Integer, name, summary);
    let exact = |name, form, f, summary| row(name, summary).both(form, INTEGERS).is(Integer(f));
    vec![
        exact("abs_diff", "(TxN, TxN) -> UxN", |_, [a, b, _]| (a - b).abs(), "The distance between `a` and `b`, which never wraps."),
        exact("add_sat", BINARY,  |t, [a, b, _]| saturate(t, a + b), "`a + b`, saturated."),
        row("ceil_div", "`a / b`, rounded towards positive infinity. A zero divisor is a fault.")
            .quern(BINARY, INTEGERS).faulting().is(Quotient(|a, b| Operator::CeilDiv.evaluate(a, b))),
        row("ceil_log2", "The base-2 logarithm, rounded up. It is 0 for anything below 2.")
            .quern(UNARY, INTEGERS).is(Integer(|_, [a, ..]| Operator::CeilLog2.evaluate(a, 0).unwrap_or_default())),
        row("clz", "The number of zeros before the highest set bit.")
            .both(UNARY, INTEGERS).is(Bits(|t, [a, ..]| (a.leading_zeros() + t.bits() - 64).into())),
        exact("hadd",    BINARY,  |_, [a, b, _]| (a + b) >> 1, "`(a + b) >> 1`, without wrapping."),
        row("mad24", "`mul24(a, b) + c`.").both(TERNARY, INTEGERS_32).is(Integer(|_, [a, b, c]| a * b + c)),
        exact("mad_hi",  TERNARY, |t, [a, b, c]| maths::mul_hi(t, a, b) + c, "`mul_hi(a, b) + c`."),
        exact("mad_sat", TERNARY, |t, [a, b, c]| saturate(t, a.saturating_mul(b).saturating_add(c)), "`a * b + c`, saturated."),
        row("mul24", "`a * b`, for operands that fit 24 bits.").both(BINARY, INTEGERS_32).is(Integer(|_, [a, b, _]| a * b)),
        exact("mul_hi",  BINARY,  |t, [a, b, _]| maths::mul_hi(t, a, b), "The high half of `a * b`."),
        row("popcount", "The number of set bits.").both(UNARY, INTEGERS).is(Bits(|_, [a, ..]| a.count_ones().into())),
        exact("rhadd",   BINARY,  |_, [a, b, _]| (a + b + 1) >> 1, "`(a + b + 1) >> 1`, without wrapping."),
        row("rotate", "`a` rotated left by `b` bits.").both(BINARY, INTEGERS).is(Bits(maths::rotate)),
        exact("sub_sat", BINARY,  |t, [a, b, _]| saturate(t, a - b), "`a - b`, saturated."),
        row("upsample", "The integer whose high half is `a` and whose low half is `b`.")
            .both("(TxN, UxN) -> WxN", Domain::of(&[I8, I16, I32, U8, U16, U32])).is(Integer(|t, [a, b, _]| a << t.bits() | b)),
    ]
}

#[rustfmt::skip]
fn geometric() -> Vec<Row> {
    const POINTS: Domain = FLOATS.lanes(&[1, 2, 3, 4]);
    const FAST: Domain = SINGLE.lanes(POINTS.lanes);
    let row = |name, form, domain, accuracy: Accuracy, f, summary| {
        Row::new(Kind::Geometric, name, summary).both(form, domain).within(accuracy).is(Whole(f))
    };
    vec![
        row("cross", BINARY, FLOATS.lanes(&[3, 4]), Formula, maths::cross, "Cross product. A fourth lane is 0."),
        row("distance", "(TxN, TxN) -> T", POINTS, Ulps(11), maths::distance, "`length(a - b)`."),
        row("dot", "(TxN, TxN) -> T", POINTS, Formula, maths::dot, "Dot product.")
            .quern("(TxN, TxN) -> i32", Domain::of(&[I8, U8]))
            .opencl("(u8x4, u8x4) -> u32", FIXED).opencl("(Tx4, i8x4) -> i32", Domain::of(&[I8, U8])).opencl("(i8x4, u8x4) -> i32", FIXED),
        row("length", "(TxN) -> T", POINTS, Ulps(5), maths::length, "Euclidean length."),
        row("normalize", UNARY, POINTS, Ulps(6), maths::normalize, "`a / length(a)`. Zeros stay as they are."),
        row("fast_distance", "(TxN, TxN) -> T", FAST, Ulps(8200), maths::distance, "`fast_length(a - b)`."),
        row("fast_length", "(TxN) -> T", FAST, Ulps(8196), maths::length, "`half_sqrt(dot(a, a))`."),
        row("fast_normalize", UNARY, FAST, Ulps(8196), maths::normalize, "`a * half_rsqrt(dot(a, a))`. Zeros stay as they are."),
    ]
}

#[rustfmt::skip]
fn relational() -> Vec<Row> {
    const SIGNED: Domain = Domain::of(&[I8, I16, I32, I64]);
    const SHUFFLED: Domain = NUMBERS.lanes(&[2, 4, 8, 16]);
    let row = |name, summary| Row::new(Kind::Relational, name, summary);
    let one = |name, f, summary| row(name, summary).quern("(TxN) -> boolxN", FLOATS).opencl("(TxN) -> RxN", FLOATS).is(Test(f));
    let two = |name, f, summary| row(name, summary).quern("(TxN, TxN) -> boolxN", FLOATS).opencl("(TxN, TxN) -> RxN", FLOATS).is(Test(f));
    let mask = |name, f, summary| row(name, summary).quern("(boolxN) -> bool", FIXED).opencl("(TxN) -> i32", SIGNED).is(Whole(f));
    vec![
        mask("all", |a, ty| Constant::splat(ty, (!a[0].lanes().contains(&0)).into()), "Whether every lane is true."),
        mask("any", |a, ty| Constant::splat(ty, a[0].lanes().contains(&1).into()), "Whether some lane is true."),
        row("bitselect", "The bits of `b` where `c` has a 1, and elsewhere those of `a`.").both(TERNARY, NUMBERS).is(Bits(|_, [a, b, c]| a & !c | b & c)),
        two("isequal",        |_, a, b| a == b, "`a == b`."),
        one("isfinite",       |_, a, _| a.is_finite(), "Whether it is neither infinite nor NaN."),
        two("isgreater",      |_, a, b| a > b, "`a > b`."),
        two("isgreaterequal", |_, a, b| a >= b, "`a >= b`."),
        one("isinf",          |_, a, _| a.is_infinite(), "Whether it is infinite."),
        two("isless",         |_, a, b| a < b, "`a < b`."),
        two("islessequal",    |_, a, b| a <= b, "`a <= b`."),
        two("islessgreater",  |_, a, b| a.partial_cmp(&b).is_some_and(|order| order.is_ne()), "Whether `a < b` or `a > b`."),
        one("isnan",          |_, a, _| a.is_nan(), "Whether it is NaN."),
        one("isnormal",       |t, a, _| maths::is_normal(t, a), "Whether it is finite, and neither zero nor denormal."),
        two("isnotequal",     |_, a, b| a != b, "`a != b`."),
        two("isordered",      |_, a, b| !a.is_nan() && !b.is_nan(), "Whether neither is NaN."),
        two("isunordered",    |_, a, b| a.is_nan() || b.is_nan(), "Whether either is NaN."),
        row("select", "`b` where `c` is true, and elsewhere `a`.").quern("(TxN, TxN, boolxN) -> TxN", ANY)
            .opencl("(TxN, TxN, IxN) -> TxN", NUMBERS).opencl("(TxN, TxN, UxN) -> TxN", NUMBERS).is(Bits(|_, [a, b, c]| if c == 0 { a } else { b })),
        one("signbit",        |_, a, _| a.is_sign_negative(), "Whether the sign bit is set."),
        Row::new(Kind::Shuffle, "shuffle", "The lanes of `a` that `b` picks, modulo their number.")
            .both("(TxN, UxM) -> TxM", SHUFFLED).is(Whole(maths::shuffle)),
        Row::new(Kind::Shuffle, "shuffle2", "The lanes of `a` followed by `b` that `c` picks, modulo their number.")
            .both("(TxN, TxN, UxM) -> TxM", SHUFFLED).is(Whole(maths::shuffle)),
    ]
}
