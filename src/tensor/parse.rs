//! Reading tensor strings, such as `2x2xf32=[1 2][3 4]`.

use std::num::IntErrorKind::{NegOverflow, PosOverflow};
use std::str::FromStr;

use super::{PrintMode, Tensor};
use crate::diagnostic::Location;
use crate::error::{Error, Result, error};
use crate::types::{Scalar, View};

/// What errors call a string that came from no file.
const NO_FILE: &str = "<text>";

/// Reads a tensor string. Bytes in hex become unsigned integers of their size.
///
/// ```
/// let tensor: quern::Tensor = "2x2xi32 = 1, 2, 3, 4".parse()?;
/// assert_eq!(tensor.to_string(), "2x2xi32=[1 2][3 4]");
/// # Ok::<(), quern::Error>(())
/// ```
impl FromStr for Tensor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Text::new(text, NO_FILE).tensor().map(|(tensor, _)| tensor)
    }
}

/// The bytes of one element of a tensor string's type, such as `f32`, `si8`, `*16` or `2`.
///
/// ```
/// assert_eq!(quern::element_size("si16"), Ok(2));
/// ```
pub fn element_size(name: &str) -> Result<usize> {
    Text::new(name, NO_FILE).element(name.trim()).map(|(scalar, _)| scalar.size())
}

/// The extents in text such as `2x3x4`. Empty text is the shape of a scalar.
///
/// ```
/// assert_eq!(quern::parse_shape("2x3x4"), Ok(vec![2, 3, 4]));
/// ```
pub fn parse_shape(text: &str) -> Result<Vec<usize>> {
    if text.trim().is_empty() { Ok(Vec::new()) } else { Text::new(text, NO_FILE).extents(text) }
}

/// Text to parse. Methods take slices of it, whose addresses let errors point at them.
pub struct Text<'a> {
    text: &'a str,
    origin: &'a str,
}

impl<'a> Text<'a> {
    pub fn new(text: &'a str, origin: &'a str) -> Self {
        Self { text: text.strip_prefix('\u{feff}').unwrap_or(text), origin }
    }

    /// The tensor, and [`PrintMode::Bytes`] if it was written without a type.
    pub fn tensor(&self) -> Result<(Tensor, PrintMode)> {
        // IREE's flag files keep the quotes that a shell would remove.
        let unquoted = self.text.trim().strip_prefix('"').and_then(|text| text.strip_suffix('"'));
        let text = unquoted.unwrap_or(self.text);
        let (header, values) = text.split_once('=').unwrap_or((text, &text[text.len()..]));
        let (view, mode) = self.header(header)?;
        let bits = match mode {
            PrintMode::Bytes => self.hex(values, view.scalar.size())?,
            _ => self.numbers(values, view.scalar)?,
        };
        if bits.len() > 1 && bits.len() != view.len() {
            let (header, wanted, found) = (header.trim(), view.len(), bits.len());
            return Err(
                self.error(header, format!("{header} needs {wanted} values, found {found}"))
            );
        }
        let mut tensor = Tensor::zeroed(view)?;
        tensor.fill(bits.iter().copied().cycle());
        Ok((tensor, mode))
    }

    /// The part of a tensor string before its `=`.
    pub fn header(&self, header: &str) -> Result<(View, PrintMode)> {
        // The name of a type that Quern lacks may have an `x` too, as `index` has.
        let is_join = |&at: &usize| {
            element(header[at + 1..].trim()).is_some()
                || !header[..at].ends_with(char::is_alphabetic)
        };
        let join = header.rmatch_indices('x').map(|(at, _)| at).find(is_join);
        let (shape, name) = match join.map(|at| (&header[..at], &header[at + 1..])) {
            Some((extents, name)) => (self.extents(extents)?, name),
            None => (Vec::new(), header),
        };
        let (scalar, mode) = self.element(name.trim())?;
        let view =
            View::packed(scalar, shape).map_err(|it| self.error(header.trim(), it.message()));
        Ok((view?, mode))
    }

    /// The bits of each number among separators.
    pub fn numbers(&self, values: &str, scalar: Scalar) -> Result<Vec<u64>> {
        let number = |word| number(word, scalar).map_err(|problem| self.error(word, problem));
        words(values).map(number).collect()
    }

    /// The shape of a list that has no header, going by its brackets: `[1 2][3 4]` and
    /// `[[1, 2], [3, 4]]` are both 2x2. A number that stands alone is a scalar.
    pub fn nesting(&self) -> Result<Vec<usize>> {
        const UNBALANCED: &str = "the brackets do not match";
        const RAGGED: &str = "the rows do not all have one shape";
        let refuse = |problem| Err(self.error(self.text.trim(), problem));
        // For each list that is open, the shapes of its items so far.
        let (mut enclosing, mut items) = (Vec::new(), Vec::new());
        let shape_of = |items: &[Vec<usize>]| {
            let inner = items.first().map_or(&[][..], Vec::as_slice);
            items.iter().all(|item| item == inner).then(|| [&[items.len()], inner].concat())
        };
        for piece in self.text.split_inclusive(['[', ']']) {
            items.extend(words(piece).map(|_| Vec::new()));
            if piece.ends_with('[') {
                enclosing.push(std::mem::take(&mut items));
            } else if piece.ends_with(']') {
                let Some(outer) = enclosing.pop() else { return refuse(UNBALANCED) };
                let Some(shape) = shape_of(&items) else { return refuse(RAGGED) };
                items = outer;
                items.push(shape);
            }
        }
        match &items[..] {
            _ if !enclosing.is_empty() => refuse(UNBALANCED),
            [only] => Ok(only.clone()),
            several => shape_of(several).map_or_else(|| refuse(RAGGED), Ok),
        }
    }

    fn extents(&self, text: &str) -> Result<Vec<usize>> {
        let extent = |word: &str| {
            let is_number = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
            word.parse().map_err(|_| match is_number {
                true => self.error(word, format!("the extent {word} is too large")),
                false => self.error(word, format!("expected an extent, found {}", quote(word))),
            })
        };
        text.split('x').map(str::trim).map(extent).collect()
    }

    fn element(&self, name: &str) -> Result<(Scalar, PrintMode)> {
        element(name).ok_or_else(|| {
            let wanted = "i8 to i64, u8 to u64, f16, f32, f64, bf16, bool, or *8 to *64 for bytes";
            self.error(name, format!("expected an element type ({wanted}), found {}", quote(name)))
        })
    }

    fn hex(&self, values: &str, size: usize) -> Result<Vec<u64>> {
        let mut digits = Vec::new();
        for word in words(values) {
            for (at, letter) in word.char_indices() {
                let wrong = || {
                    let found = &word[at..at + letter.len_utf8()];
                    self.error(found, format!("expected a hex digit, found `{found}`"))
                };
                digits.push(letter.to_digit(16).ok_or_else(wrong)? as u8);
            }
        }
        if digits.len() % (2 * size) != 0 {
            let (each, found) = (2 * size, digits.len());
            let problem = format!("each element needs {each} hex digits, found {found} in all");
            return Err(self.error(values.trim(), problem));
        }
        let bytes: Vec<u8> = digits.chunks_exact(2).map(|pair| pair[0] << 4 | pair[1]).collect();
        Ok(bytes.chunks_exact(size).map(super::read_bits).collect())
    }

    fn error(&self, part: &str, problem: impl std::fmt::Display) -> Error {
        let start = part.as_ptr().addr().saturating_sub(self.text.as_ptr().addr());
        let before = &self.text[..start];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let text = self.text[line_start..].lines().next().unwrap_or_default();
        let location = Location {
            calls: Vec::new(),
            file: self.origin.into(),
            line: before.matches('\n').count() + 1,
            column: before[line_start..].chars().count() + 1,
            length: part.chars().count(),
            text: text.into(),
        };
        // A whole tensor may be on one line, which is then no help to show.
        let error = error!(Data, "{problem}");
        if text.len() <= 160 { error.at(&location) } else { error.about(location) }
    }
}

/// The type that a tensor string's name stands for, and how its values are written.
pub fn element(name: &str) -> Option<(Scalar, PrintMode)> {
    let scalar = match name {
        "1" | "*8" => return Some((Scalar::U8, PrintMode::Bytes)),
        "2" | "*16" => return Some((Scalar::U16, PrintMode::Bytes)),
        "4" | "*32" => return Some((Scalar::U32, PrintMode::Bytes)),
        "8" | "*64" => return Some((Scalar::U64, PrintMode::Bytes)),
        "i1" => Scalar::Bool,
        _ => match name.split_at_checked(2) {
            Some(("si", bits)) => Scalar::named(&format!("i{bits}"))?,
            Some(("ui", bits)) => Scalar::named(&format!("u{bits}"))?,
            _ => Scalar::named(name)?,
        },
    };
    Some((scalar, PrintMode::Typed))
}

fn words(values: &str) -> impl Iterator<Item = &str> {
    let separates = |letter: char| letter.is_whitespace() || matches!(letter, ',' | '[' | ']');
    values.split(separates).filter(|word| !word.is_empty())
}

fn number(word: &str, scalar: Scalar) -> Result<u64, String> {
    if word.ends_with("...") {
        return Err("the values were cut short when they were printed".into());
    }
    let malformed = || format!("expected a value of type {scalar}, found {}", quote(word));
    if scalar.is_float() {
        // Going through `f64` would round an `f32` twice.
        let value = match scalar {
            Scalar::F32 => word.parse::<f32>().map(f64::from),
            _ => word.parse::<f64>(),
        };
        let bits = scalar.encode_float(value.map_err(|_| malformed())?);
        let overflows = scalar.decode_float(bits).is_infinite() && word.contains(char::is_numeric);
        return if overflows { Err(format!("{word} is too large for {scalar}")) } else { Ok(bits) };
    }
    let (sign, magnitude) = word.strip_prefix('-').map_or((1, word), |rest| (-1, rest));
    let value = match (word, magnitude.strip_prefix("0x").or(magnitude.strip_prefix("0X"))) {
        ("true" | "false", _) if scalar == Scalar::Bool => Ok((word == "true").into()),
        (_, Some(digits)) if !digits.starts_with(['+', '-']) => {
            i128::from_str_radix(digits, 16).map(|it| sign * it)
        }
        _ => word.parse(),
    };
    let (least, greatest) = scalar.limits();
    let misfit = || format!("{word} does not fit {scalar}, which holds {least} to {greatest}");
    match value {
        Ok(value) if (least..=greatest).contains(&value) => Ok(scalar.encode_integer(value)),
        Err(error) if !matches!(error.kind(), PosOverflow | NegOverflow) => Err(malformed()),
        _ => Err(misfit()),
    }
}

fn quote(word: &str) -> String {
    match word.char_indices().nth(40) {
        _ if word.is_empty() => "nothing".into(),
        Some((cut, _)) => format!("`{}…`", word[..cut].escape_debug()),
        None => format!("`{}`", word.escape_debug()),
    }
}
