//! Constants as OpenCL C, each with exactly its own type and bits.

use std::fmt::Write;

use super::syntax::Expr;
use crate::types::{Addressing, Constant, Filter, Sampler, Scalar, Type};

pub fn constant(constant: &Constant) -> Expr {
    let ty = constant.ty();
    match constant.as_splat() {
        Some(bits) if !ty.is_vector() => typed(ty.scalar, bits),
        Some(bits) => Expr::Vector(ty, vec![typed(ty.scalar, bits)]),
        None => {
            Expr::Vector(ty, constant.lanes().iter().map(|&bits| plain(ty.scalar, bits)).collect())
        }
    }
}

/// A scalar of exactly this type, as choosing an overload or widening to a vector needs.
fn typed(scalar: Scalar, bits: u64) -> Expr {
    let has_no_suffix = scalar != Scalar::Bool && scalar.size() < 4;
    let is_macro = scalar == Scalar::F64 && f64::from_bits(bits).is_infinite();
    let literal = plain(scalar, bits);
    if has_no_suffix || is_macro { literal.cast(scalar.opencl_name()) } else { literal }
}

/// A scalar with the right value, but perhaps of a wider type.
pub fn plain(scalar: Scalar, bits: u64) -> Expr {
    let signed = |is_negative, text: String| {
        if is_negative { Expr::Word(text).prefix("-") } else { Expr::Word(text) }
    };
    if scalar.is_float() {
        let magnitude = scalar.decode_float(bits).abs();
        let text = match scalar {
            _ if magnitude.is_nan() => {
                return typed(scalar.unsigned(), bits).reinterpret(scalar.into());
            }
            _ if magnitude.is_infinite() => "INFINITY".into(),
            Scalar::F64 => format!("{magnitude:?}"),
            _ => format!("{:?}f", magnitude as f32),
        };
        return signed(bits >> (scalar.bits() - 1) != 0, text);
    }
    let value = scalar.decode_integer(bits);
    let suffix = match scalar {
        Scalar::Bool => return Expr::Word((value != 0).to_string()),
        // The least integer has no literal: its magnitude does not fit.
        Scalar::I32 if value == scalar.limits().0 => return Expr::word("INT_MIN"),
        Scalar::I64 if value == scalar.limits().0 => return Expr::word("LONG_MIN"),
        Scalar::U32 => "u",
        Scalar::I64 => "L",
        Scalar::U64 => "UL",
        _ => "",
    };
    if scalar.is_unsigned() && value > 0xffff {
        Expr::Word(format!("{value:#x}{suffix}"))
    } else {
        signed(value < 0, format!("{}{suffix}", value.abs()))
    }
}

/// The initialiser of a table, one innermost row to a line if it has several.
pub fn table(element: Type, extents: &[usize], lanes: &[u64], depth: usize) -> String {
    const ELEMENTS_PER_LINE: usize = 8;
    let Some((&extent, inner)) = extents.split_first() else {
        let mut lanes: Vec<_> =
            lanes.iter().map(|&bits| initialiser(element.scalar, bits)).collect();
        return if element.is_vector() { Expr::Vector(element, lanes) } else { lanes.remove(0) }
            .to_string();
    };
    let parts = lanes.chunks((lanes.len() / extent.max(1)).max(1));
    let parts: Vec<_> = parts.map(|part| table(element, inner, part, depth + 1)).collect();
    let per_line = if inner.is_empty() { ELEMENTS_PER_LINE } else { 1 };
    if parts.len() <= per_line {
        return format!("{{{}}}", parts.join(", "));
    }
    let indent = "    ".repeat(depth);
    let lines = parts.chunks(per_line).map(|line| format!("{indent}    {},\n", line.join(", ")));
    format!("{{\n{}{indent}}}", lines.collect::<String>())
}

/// `as_float` is no constant expression, and nor is `NAN` to clang or `INFINITY` to NVIDIA.
fn initialiser(scalar: Scalar, bits: u64) -> Expr {
    let over_zero = |numerator: Expr| numerator.infix("/", Expr::word("0.0f"));
    match scalar.is_float().then(|| scalar.decode_float(bits)) {
        Some(value) if value.is_nan() => over_zero(Expr::word("0.0f")),
        Some(f64::INFINITY) => over_zero(Expr::word("1.0f")),
        Some(f64::NEG_INFINITY) => over_zero(Expr::word("1.0f").prefix("-")),
        _ => plain(scalar, bits),
    }
}

pub fn sampler(sampler: Sampler) -> String {
    let coordinates = if sampler.normalized { "TRUE" } else { "FALSE" };
    let addressing = match sampler.addressing {
        Addressing::ClampToEdge => "CLAMP_TO_EDGE",
        Addressing::Clamp => "CLAMP",
        Addressing::Repeat => "REPEAT",
        Addressing::MirroredRepeat => "MIRRORED_REPEAT",
    };
    let filter = if sampler.filter == Filter::Linear { "LINEAR" } else { "NEAREST" };
    format!("CLK_NORMALIZED_COORDS_{coordinates} | CLK_ADDRESS_{addressing} | CLK_FILTER_{filter}")
}

/// Escapes all that is not printable ASCII, and `?` too, which could start a trigraph.
pub fn string(text: &str) -> Expr {
    let mut quoted = String::from('"');
    for byte in text.bytes() {
        match byte {
            b'\n' => quoted.push_str("\\n"),
            b'\t' => quoted.push_str("\\t"),
            b'"' | b'\\' | b'?' => quoted.extend(['\\', byte.into()]),
            b' '..=b'~' => quoted.push(byte.into()),
            _ => write!(quoted, "\\{byte:03o}").expect("writing to a string cannot fail"),
        }
    }
    Expr::Word(quoted + "\"")
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    #[test]
    fn numbers_keep_their_type_and_value() {
        let integer = |scalar: Scalar, value| constant(&Constant::integer(scalar.into(), value));
        assert_eq!(integer(Scalar::I32, i32::MIN.into()).to_string(), "INT_MIN");
        assert_eq!(integer(Scalar::I8, -128).to_string(), "(char)-128");
        assert_eq!(integer(Scalar::U64, -1).to_string(), "0xffffffffffffffffUL");
        let float = |ty, value| constant(&Constant::float(ty, value)).to_string();
        assert_eq!(float(Type::F32, -0.0), "-0.0f");
        assert_eq!(float(Type::F32, 1e-30), "1e-30f");
        assert_eq!(float(Type::new(Scalar::F64, 2), f64::INFINITY), "(double2)((double)INFINITY)");
    }

    #[test]
    fn text_stays_text() {
        assert_eq!(string("a\"\\??/\n\r\u{e9}1").to_string(), r#""a\"\\\?\?/\n\015\303\2511""#);
    }
}
