//! The evaluators, on the cases that the specification singles out.

use pretty_assertions::assert_eq;

use super::builtin;
use crate::builtin::Parameter;
use crate::types::{Constant, Type};

/// Reads `f32 0.5` or `u8x2 1,2`.
fn constant(text: &str) -> Constant {
    let (ty, lanes) = text.split_once(' ').unwrap();
    let (ty, lanes): (Type, Vec<_>) = (ty.parse().unwrap(), lanes.split(',').collect());
    Constant::from_fn(ty, |lane| match ty.scalar {
        scalar if scalar.is_float() => scalar.encode_float(lanes[lane].parse().unwrap()),
        scalar => scalar.encode_integer(lanes[lane].parse().unwrap()),
    })
}

/// Each line is `name(argument; argument) = result`.
fn check(cases: &str) {
    for case in cases.trim().lines().map(str::trim) {
        let (call, expected) = case.split_once(") = ").unwrap();
        let (name, arguments) = call.split_once('(').unwrap();
        let arguments: Vec<_> = arguments.split("; ").map(constant).collect();
        let types: Vec<_> = arguments.iter().map(|it| Parameter::Value(it.ty())).collect();
        let overload = builtin(name).overloads().iter().find(|it| it.parameters == types);
        let value = builtin(name).evaluate(&arguments, overload.expect(case).result.unwrap());
        assert_eq!(format!("{call}) = {}", value.unwrap()), format!("{call}) = {expected}"));
    }
}

#[test]
fn maths_has_opencls_special_cases() {
    check(
        "sinpi(f32x4 -2,3,0.5,inf) = f32x4(-0.0, 0.0, 1.0, NaN)
        cospi(f32x4 1.5,-0.5,1,1e30) = f32x4(0.0, 0.0, -1.0, 1.0)
        tanpi(f32x4 1,-1,0.5,1.5) = f32x4(-0.0, 0.0, inf, -inf)
        powr(f32x4 -1,0,1,2; f32x4 2,0,inf,3) = f32x4(NaN, NaN, NaN, 8.0)
        rootn(f32x4 -8,-8,-0,5; i32x4 3,2,-3,0) = f32x4(-2.0, NaN, -inf, NaN)
        rootn(f64x2 1e300,1e308; i32x2 3,1) = f64x2(1e100, 1e308)
        acosh(f32x2 -65504,1) = f32x2(NaN, 0.0)
        fract(f32x4 -1e-30,-inf,-0,2.25) = f32x4(0.99999994, -0.0, -0.0, 0.25)
        ilogb(f32x4 0,nan,1e-40,-9) = i32x4(-2147483648, 2147483647, -133, 3)
        nextafter(f32x3 0,1,-inf; f32x3 -1,0,0) = f32x3(-1e-45, 0.99999994, -3.4028235e38)
        maxmag(f32x3 -3,2,nan; f32x3 2,-2,1) = f32x3(-3.0, 2.0, 1.0)
        fma(f32 1.0000001; f32 1.0000001; f32 -1.0000002) = 1.4210855e-14
        isnormal(f16x3 1e-5,1e-4,inf) = boolx3(false, true, false)",
    );
}

#[test]
fn common_functions_have_no_undefined_inputs() {
    check(
        "clamp(i32 5; i32 9; i32 1) = 1
        clamp(f32 nan; f32 0; f32 1) = 0.0
        mix(f32 1; f32 3; f32 2) = 5.0
        smoothstep(f32x2 1,1; f32x2 0,1; f32x2 0.25,1) = f32x2(0.84375, 0.0)
        sign(f32x3 -0,nan,-7) = f32x3(-0.0, 0.0, -1.0)
        abs(i8x2 -128,-5) = i8x2(-128, 5)
        normalize(f32x3 inf,5,-inf) = f32x3(0.70710677, 0.0, -0.70710677)
        length(f64x2 3e300,4e300) = 5e300f64
        cross(f32x4 1,0,0,9; f32x4 0,1,0,9) = f32x4(0.0, 0.0, 1.0, 0.0)",
    );
}

#[test]
fn integer_functions_are_exact_at_the_limits() {
    check(
        "abs_diff(i8 -128; i8 127) = 255u8
        mul_hi(u64 18446744073709551615; u64 18446744073709551615) = 18446744073709551614u64
        mad_sat(u64 18446744073709551615; u64 18446744073709551615; u64 1) = 18446744073709551615u64
        mul_hi(i32 -1; i32 1) = -1
        hadd(i8x2 127,-1; i8x2 127,-2) = i8x2(127, -2)
        rotate(i8 -127; i8 -1) = -64i8
        clz(i16x3 0,1,-1) = i16x3(16, 15, 0)
        upsample(i8 -1; u8 2) = -254i16
        ceil_div(i32x4 7,-7,6,-2147483648; i32x4 2,2,3,-1) = i32x4(4, -3, 2, -2147483648)
        shuffle2(i8x2 1,2; i8x2 3,4; u8x4 3,0,6,255) = i8x4(4, 1, 3, 4)",
    );
    assert_eq!(builtin("ceil_div").evaluate(&["i32 1", "i32 0"].map(constant), Type::I32), None);
}

#[test]
fn conversions_round_as_their_names_say() {
    check(
        "convert_uchar4_sat_rte(f32x4 2.5,-1,300,nan) = u8x4(2, 0, 255, 0)
        convert_char2(i32x2 200,-129) = i8x2(-56, 127)
        convert_char2_sat(u64x2 200,5) = i8x2(127, 5)
        convert_int2_rtn(f32x2 -0.5,0.5) = i32x2(-1, 0)
        convert_float2_rtz(i32x2 2147483647,-16777219) = f32x2(2147483500.0, -16777218.0)
        convert_float2_rtp(i32x2 16777217,-16777217) = f32x2(16777218.0, -16777216.0)
        convert_float4_rtn(f64x4 1e300,-1e300,1e-300,-1e-300) = f32x4(3.4028235e38, -inf, 0.0, -1e-45)
        convert_half_rtz(u32 70000) = 65504.0f16
        as_uchar4(f32 1) = u8x4(0, 0, 128, 63)",
    );
}
