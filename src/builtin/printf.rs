//! `printf` formats: what they ask for, and what they print.
//!
//! A format is `%[flags][width][.precision][vN][length]conversion`, as in OpenCL C. What that
//! language leaves undefined is refused, so a format that parses can go to any driver as it is.

use std::fmt::Write;
use std::ops::Range;

use crate::types::{Constant, Scalar, Type};

/// A parsed format.
#[derive(Clone, Debug, PartialEq)]
pub struct Format {
    /// The text before each placeholder, and after the last.
    texts: Vec<String>,
    pub placeholders: Vec<Placeholder>,
}

/// One `%…` that takes an argument.
#[derive(Clone, Debug, PartialEq)]
pub struct Placeholder {
    /// Its bytes within the format.
    pub range: Range<usize>,
    flags: String,
    width: usize,
    precision: Option<usize>,
    lanes: u8,
    /// The bytes of each lane, where a length modifier gives them.
    size: Option<usize>,
    conversion: char,
}

/// Why a format is malformed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct FormatError {
    /// The bytes of the format that are at fault.
    pub range: Range<usize>,
    pub message: String,
}

/// What a placeholder prints.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    Value(Constant),
    Text(&'a str),
}

/// Drivers print through buffers of about a megabyte.
const MAX_WIDTH: usize = 1024;
const LENGTHS: [(&str, usize); 4] = [("hh", 1), ("hl", 4), ("h", 2), ("l", 8)];

impl Format {
    pub fn parse(text: &str) -> Result<Self, FormatError> {
        if let Some(at) = text.find('\0') {
            let message = "a format cannot hold a zero byte".to_owned();
            return Err(FormatError { range: at..at + 1, message });
        }
        let (mut texts, mut placeholders) = (Vec::new(), Vec::new());
        let (mut literal, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('%') {
            literal += before;
            if let Some(after) = after.strip_prefix('%') {
                literal.push('%');
                rest = after;
                continue;
            }
            let start = text.len() - after.len() - 1;
            rest = after;
            let placeholder = Placeholder::parse(&mut rest);
            let range = start..text.len() - rest.len();
            match placeholder {
                Ok(placeholder) => placeholders.push(Placeholder { range, ..placeholder }),
                Err(reason) => {
                    let message = format!("in `{}`, {reason}", &text[range.clone()]);
                    return Err(FormatError { range, message });
                }
            }
            texts.push(std::mem::take(&mut literal));
        }
        texts.push(literal + rest);
        Ok(Self { texts, placeholders })
    }

    /// What a call prints, given arguments that the placeholders accept.
    pub fn render(&self, arguments: &[Argument]) -> String {
        let mut output = self.texts[0].clone();
        let filled = self.placeholders.iter().zip(arguments);
        for ((placeholder, argument), text) in filled.zip(&self.texts[1..]) {
            output += &placeholder.render(argument);
            output += text;
        }
        output
    }
}

impl Placeholder {
    /// The type that a literal here should have, or `None` for `%s`, which takes a string literal.
    pub fn usual_type(&self) -> Option<Type> {
        let size = self.size.unwrap_or(4);
        let scalar = match self.conversion {
            's' => return None,
            'c' | 'd' | 'i' => {
                [Scalar::I8, Scalar::I16, Scalar::I32, Scalar::I64][size.ilog2() as usize]
            }
            'o' | 'u' | 'x' | 'X' => {
                [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64][size.ilog2() as usize]
            }
            _ => [Scalar::F16, Scalar::F32, Scalar::F64][size.ilog2() as usize - 1],
        };
        Some(Type::new(scalar, self.lanes))
    }

    /// Whether it can print a value of this type. Scalars are promoted, as in C.
    pub fn accepts(&self, ty: Type) -> bool {
        let Some(Type { scalar, lanes }) = self.usual_type() else { return false };
        let fits = match (ty.is_vector(), scalar.is_float()) {
            (true, _) => ty.scalar.size() == scalar.size() && ty.scalar != Scalar::Bool,
            (false, true) => true,
            (false, false) => (ty.scalar.size() == 8) == (scalar.size() == 8),
        };
        ty.lanes == lanes && ty.scalar.is_float() == scalar.is_float() && fits
    }

    /// A placeholder that prints this type, to suggest. There is none for a vector of `bool`.
    pub fn suiting(ty: Type) -> Option<String> {
        let conversion = match ty.scalar {
            Scalar::Bool if ty.is_vector() => return None,
            scalar if scalar.is_float() => 'f',
            scalar if scalar.is_unsigned() => 'u',
            _ => 'd',
        };
        let (length, size) = LENGTHS.into_iter().find(|&(_, size)| size == ty.scalar.size())?;
        Some(match ty.lanes {
            1 if size == 8 && conversion != 'f' => format!("%l{conversion}"),
            1 => format!("%{conversion}"),
            lanes => format!("%v{lanes}{length}{conversion}"),
        })
    }

    /// Reads what follows a `%`.
    fn parse(rest: &mut &str) -> Result<Self, String> {
        let flags = take_while(rest, |next| "-+ #0".contains(next)).to_owned();
        let width = number(rest);
        let precision = eat(rest, ".").then(|| number(rest));
        let lanes = eat(rest, "v").then(|| number(rest));
        let size = LENGTHS.into_iter().find(|(length, _)| eat(rest, length)).map(|(_, size)| size);
        let conversion =
            rest.chars().next().ok_or("the conversion is missing; `%%` prints a `%`")?;
        *rest = &rest[conversion.len_utf8()..];

        let (is_float, is_text) = ("aAeEfFgG".contains(conversion), "cs".contains(conversion));
        let is_width = |count| Type::VECTOR_LANES.iter().any(|&lanes| usize::from(lanes) == count);
        let complaint = match (lanes, size) {
            _ if !is_float && !is_text && !"diouxX".contains(conversion) => {
                "expected one of the conversions `d i u o x X f F e E g G a A c s`"
            }
            _ if width.max(precision.unwrap_or(0)) > MAX_WIDTH => {
                return Err(format!("a width or precision can be at most {MAX_WIDTH}"));
            }
            (Some(_), _) | (_, Some(_)) if is_text => "`c` and `s` take no vector or length",
            _ if is_text && flags.contains(['#', '0']) => "`c` and `s` take no `#` or `0` flag",
            _ if conversion == 'c' && precision.is_some() => "`c` takes no precision",
            _ if "diu".contains(conversion) && flags.contains('#') => "`#` has no meaning",
            (Some(lanes), _) if !is_width(lanes) => "a vector has 2, 3, 4, 8 or 16 lanes",
            (Some(_), None) => "a vector needs a length: `hh`, `h`, `hl` or `l` for 8 to 64 bits",
            (None, Some(4)) => "`hl` is only for vectors",
            (_, Some(1)) | (None, Some(2)) if is_float => "the length does not suit a float",
            _ => {
                let lanes = lanes.unwrap_or(1) as u8;
                return Ok(Self { range: 0..0, flags, width, precision, lanes, size, conversion });
            }
        };
        Err(complaint.to_owned())
    }

    fn render(&self, argument: &Argument) -> String {
        match argument {
            Argument::Text(text) => {
                let bytes =
                    &text.as_bytes()[..text.len().min(self.precision.unwrap_or(usize::MAX))];
                self.pad("", &String::from_utf8_lossy(bytes), false)
            }
            Argument::Value(value) => {
                let lanes = value.lanes().iter().map(|&bits| self.lane(value.ty().scalar, bits));
                itertools::join(lanes, ",")
            }
        }
    }

    fn lane(&self, from: Scalar, bits: u64) -> String {
        let to = self.usual_type().map_or(from, |ty| ty.scalar);
        let text = match self.conversion {
            'c' => return self.pad("", &char::from(bits as u8).to_string(), false),
            _ if from.is_float() => self.float(from.decode_float(bits)),
            _ => self.integer(to.decode_integer(from.convert(bits, to))),
        };
        if self.conversion.is_ascii_uppercase() { text.to_uppercase() } else { text }
    }

    fn integer(&self, value: i128) -> String {
        let (size, least) = (value.unsigned_abs(), self.precision.unwrap_or(1));
        let mut digits = match self.conversion {
            _ if size == 0 && least == 0 => String::new(),
            'o' => format!("{size:0least$o}"),
            'x' | 'X' => format!("{size:0least$x}"),
            _ => format!("{size:0least$}"),
        };
        if self.conversion == 'o' && self.has('#') && !digits.starts_with('0') {
            digits.insert(0, '0');
        }
        let prefix = match self.conversion {
            'd' | 'i' => self.sign(value < 0),
            'x' | 'X' if self.has('#') && size != 0 => "0x",
            _ => "",
        };
        self.pad(prefix, &digits, self.precision.is_none())
    }

    fn float(&self, value: f64) -> String {
        let (sign, size) = (self.sign(value.is_sign_negative()), value.abs());
        if !value.is_finite() {
            return self.pad(sign, if value.is_nan() { "nan" } else { "inf" }, false);
        }
        let places = self.precision.unwrap_or(6);
        let style = self.conversion.to_ascii_lowercase();
        let (mut digits, exponent) = match style {
            'a' => hexadecimal(size, self.precision),
            'e' => scientific(size, places),
            'f' => (format!("{size:.places$}"), None),
            _ => general(size, places.max(1) - 1),
        };
        let is_shortest =
            style == 'g' && !self.has('#') || style == 'a' && self.precision.is_none();
        if is_shortest && digits.contains('.') {
            digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
        }
        if self.has('#') && !digits.contains('.') {
            digits.push('.');
        }
        let _ = match (exponent, style) {
            (Some(exponent), 'a') => write!(digits, "p{exponent:+}"),
            (Some(exponent), _) => write!(digits, "e{exponent:+03}"),
            (None, _) => Ok(()),
        };
        self.pad(&[sign, if style == 'a' { "0x" } else { "" }].concat(), &digits, true)
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        let signs = [(is_negative, "-"), (self.has('+'), "+"), (self.has(' '), " ")];
        signs.into_iter().find(|&(applies, _)| applies).map_or("", |(_, sign)| sign)
    }

    fn pad(&self, prefix: &str, body: &str, takes_zeros: bool) -> String {
        let missing = self.width.saturating_sub(prefix.len() + body.len());
        if self.has('-') {
            [prefix, body, &" ".repeat(missing)].concat()
        } else if self.has('0') && takes_zeros {
            [prefix, &"0".repeat(missing), body].concat()
        } else {
            [&" ".repeat(missing), prefix, body].concat()
        }
    }
}

/// Digits, and the exponent that follows them.
type Number = (String, Option<i32>);

fn scientific(size: f64, places: usize) -> Number {
    let text = format!("{size:.places$e}");
    let (digits, exponent) = text.split_once('e').expect("Rust writes an exponent");
    (digits.to_owned(), exponent.parse().ok())
}

fn general(size: f64, places: usize) -> Number {
    match scientific(size, places) {
        (_, Some(exponent)) if (-4..=places as i32).contains(&exponent) => {
            (format!("{size:.*}", (places as i32 - exponent) as usize), None)
        }
        number => number,
    }
}

fn hexadecimal(size: f64, precision: Option<usize>) -> Number {
    const DIGITS: usize = 13;
    let exponent = if size == 0.0 { 0 } else { libm::ilogb(size).max(f64::MIN_EXP - 1) };
    let (places, kept) = precision.map_or((DIGITS, DIGITS), |places| (places, places.min(DIGITS)));
    let whole = libm::ldexp(size, 4 * kept as i32 - exponent).round_ties_even() as u64;
    let mut digits = format!("{whole:0length$x}", length = kept + 1) + &"0".repeat(places - kept);
    if places > 0 {
        digits.insert(1, '.');
    }
    (digits, Some(exponent))
}

fn take_while<'a>(rest: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, after) = rest.split_at(rest.find(|next| !wanted(next)).unwrap_or(rest.len()));
    *rest = after;
    taken
}

/// No digits are 0.
fn number(rest: &mut &str) -> usize {
    match take_while(rest, |next| next.is_ascii_digit()) {
        "" => 0,
        digits => digits.parse().unwrap_or(usize::MAX),
    }
}

fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}
