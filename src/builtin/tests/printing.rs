//! `printf` formats.

use pretty_assertions::assert_eq;

use crate::builtin::printf::{Argument, Format, Placeholder};
use crate::types::{Constant, Scalar, Type};

fn print(format: &str, argument: Argument) -> String {
    let format = Format::parse(format).unwrap();
    format.render(&vec![argument; format.placeholders.len()])
}

fn integer(ty: &str, value: i128) -> Argument<'static> {
    Argument::Value(Constant::integer(ty.parse().unwrap(), value))
}

fn float(value: f64) -> Argument<'static> {
    Argument::Value(Constant::float(Scalar::F64.into(), value))
}

#[test]
fn integers_and_text_print_as_in_c() {
    let all = "%d|%5d|%-5d|%05d|%+d|%.3d|%#x|%#X|%#o|%c|100%%";
    assert_eq!(
        print(all, integer("i32", 65)),
        "65|   65|65   |00065|+65|065|0x41|0X41|0101|A|100%"
    );
    assert_eq!(print("%d %u %hhu %hx %05d", integer("i8", -2)), "-2 4294967294 254 fffe -0002");
    assert_eq!(print("%lu", integer("u64", -1)), "18446744073709551615");
    assert_eq!(print("[%.0d] %#x", integer("i32", 0)), "[] 0");
    assert_eq!(print("%#3v3hhx", integer("u8x3", 10)), "0xa,0xa,0xa");
    assert_eq!(print("%s|%6s|%.2s", Argument::Text("text")), "text|  text|te");
}

#[test]
fn floats_print_as_in_c() {
    let all = "%f|%.0f|%#.0f|%09.2f|%e|%G|%a|%.0a";
    let shown = "-2.500000|-2|-2.|-00002.50|-2.500000e+00|-2.5|-0x1.4p+1|-0x1p+1";
    assert_eq!(print(all, float(-2.5)), shown);
    let general = [1e5, 1e6, 1e-4, 1e-5, 0.0, 999_999.5].map(|value| print("%g", float(value)));
    assert_eq!(general, ["100000", "1e+06", "0.0001", "1e-05", "0", "1e+06"]);
    assert_eq!(print("%05f|%+F", float(f64::INFINITY)), "  inf|+INF");
}

#[test]
fn a_placeholder_takes_only_its_own_types() {
    let takes = |format, ty: &str| {
        Format::parse(format).unwrap().placeholders[0].accepts(ty.parse().unwrap())
    };
    for (format, yes, no) in [
        ("%d", "u8", "i64"),
        ("%d", "bool", "f32"),
        ("%lx", "u64", "u32"),
        ("%f", "f64", "f32x2"),
        ("%v4hlf", "f32x4", "f64x4"),
        ("%v2hhd", "i8x2", "boolx2"),
    ] {
        assert!(takes(format, yes) && !takes(format, no), "{format}");
    }
    for (scalar, lanes) in itertools::iproduct!(Scalar::ALL, [1, 3]) {
        let ty = Type::new(scalar, lanes);
        let suggested = Placeholder::suiting(ty);
        assert!(suggested.as_ref().map_or(scalar == Scalar::Bool, |it| {
            Format::parse(it).unwrap().placeholders[0].accepts(ty)
        }));
    }
}

#[test]
fn what_opencl_leaves_undefined_is_refused() {
    for format in
        ["%", "%n", "%p", "%*d", "%lld", "%v5hlf", "%v4f", "%hld", "%hhf", "%ls", "%é", "%9999d"]
    {
        assert!(Format::parse(format).is_err(), "{format}");
    }
    let error = Format::parse("x = %v4f\n").unwrap_err();
    assert_eq!(error.range, 4..8);
    assert_eq!(
        error.message,
        "in `%v4f`, a vector needs a length: `hh`, `h`, `hl` or `l` for 8 to 64 bits"
    );
}
