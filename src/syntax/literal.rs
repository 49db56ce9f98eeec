//! The values of number and string literals.

use super::tree::{Digits, Number};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::types::Scalar;

pub fn number(text: &str, span: Span) -> Result<Number, Diagnostic> {
    let malformed = |label: String| {
        Diagnostic::new(Code::MalformedLiteral, format!("`{text}` is not a number"))
            .label(span, label)
    };
    let plain = text.replace('_', "");
    let (radix, rest) = match plain.get(..2) {
        Some("0x") => (16, &plain[2..]),
        Some("0o") => (8, &plain[2..]),
        Some("0b") if plain != "0bf16" => (2, &plain[2..]),
        _ => (10, &plain[..]),
    };
    let in_number = |c: char| c.is_digit(radix.max(10)) || (radix == 10 && ".eE+-".contains(c));
    let (digits, suffix) = rest.split_at(rest.find(|c| !in_number(c)).unwrap_or(rest.len()));
    let is_float = radix == 10 && digits.contains(['.', 'e', 'E']);
    let suffix = match Scalar::named(suffix) {
        None if suffix.is_empty() => None,
        Some(scalar) if scalar.is_float() || (scalar.is_integer() && !is_float) => Some(scalar),
        Some(scalar) => return Err(malformed(format!("these digits cannot be a `{scalar}`"))),
        None => {
            let number = &plain[..plain.len() - suffix.len()];
            let error = malformed(format!("unknown suffix `{suffix}`"));
            return Err(error.hint(suffix_hint(number, suffix)));
        }
    };
    if is_float {
        digits.parse::<f64>().map_err(|_| malformed("the exponent needs digits".into()))?;
        return Ok(Number { digits: Digits::Float(digits.to_owned()), suffix });
    }
    match u64::from_str_radix(digits, radix) {
        Ok(value) => Ok(Number { digits: Digits::Integer(value), suffix }),
        Err(error) if *error.kind() == std::num::IntErrorKind::PosOverflow => {
            Err(Diagnostic::new(Code::LiteralRange, "this integer does not fit any type")
                .label(span, format!("the greatest `u64` is {}", u64::MAX))
                .hint("for a float, add `.0`"))
        }
        Err(_) => Err(malformed(format!("expected digits in base {radix}"))),
    }
}

/// Translates C's suffixes.
fn suffix_hint(number: &str, suffix: &str) -> String {
    let scalar = match suffix.to_ascii_lowercase().as_str() {
        "f" => Scalar::F32,
        "h" => Scalar::F16,
        "u" => Scalar::U32,
        "l" | "ll" => Scalar::I64,
        "ul" | "lu" | "ull" => Scalar::U64,
        _ => return "a suffix is a type's name, as in `7u8` or `0.1f64`".into(),
    };
    let zero = if number.ends_with('.') { "0" } else { "" };
    format!(
        "write `{number}{zero}`, which takes its type from its context, or `{number}{zero}{scalar}`"
    )
}

/// The text between the quotes of `quoted`, with its escapes resolved.
pub fn text(quoted: &str, span: Span) -> Result<String, Diagnostic> {
    let mut text = String::new();
    let mut characters = quoted[1..quoted.len() - 1].chars();
    while let Some(character) = characters.next() {
        let malformed = |message: String| {
            Diagnostic::new(Code::MalformedLiteral, message)
                .label(span, "in this string")
                .hint(r#"the escapes are `\n`, `\r`, `\t`, `\\`, `\'` and `\"`"#)
        };
        text.push(match (character, if character == '\\' { characters.next() } else { None }) {
            ('\0', _) => return Err(malformed("a string cannot hold a null character".into())),
            (plain, None) => plain,
            (_, Some('n')) => '\n',
            (_, Some('r')) => '\r',
            (_, Some('t')) => '\t',
            (_, Some(same @ ('\\' | '\'' | '"'))) => same,
            (_, Some(other)) => return Err(malformed(format!("unknown escape `\\{other}`"))),
        });
    }
    Ok(text)
}
