//! The header of a `.npy` array: a Python dictionary of three entries.
//!
//! The arrays that Quern reads need no nesting, so it is read in one pass with no recursion.

use std::ffi::c_long;
use std::io::{Read, Write};

use super::{Cause, damaged};
use crate::error::{Error, Result, bail};
use crate::types::Scalar;

const MAGIC: &[u8; 6] = b"\x93NUMPY";

/// The marks of this machine's byte order, and of the other.
const ORDERS: [char; 2] = if cfg!(target_endian = "little") { ['<', '>'] } else { ['>', '<'] };

#[derive(Debug, PartialEq, Eq)]
pub struct Header {
    pub scalar: Scalar,
    /// Whether the byte order is not this machine's.
    pub is_swapped: bool,
    pub is_fortran: bool,
    pub shape: Vec<usize>,
}

impl Header {
    /// Leaves the reader at the first scalar.
    pub fn read(reader: &mut dyn Read) -> Result<Self> {
        let (mut start, mut length) = ([0; 8], [0; 4]);
        reader.read_exact(&mut start).map_err(damaged)?;
        let length_bytes = match start.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            Some([major, _]) => bail!(Data, "it has version {major}, but only 1 to 3 are read"),
            _ => bail!(Data, "it does not start as a .npy array does"),
        };
        reader.read_exact(&mut length[..length_bytes]).map_err(damaged)?;
        let (length, mut text) = (u32::from_le_bytes(length), Vec::new());
        let found = reader.take(length.into()).read_to_end(&mut text).map_err(damaged)?;
        if found < length as usize {
            bail!(Data, "it is cut short: its header needs {length} bytes, found {found}");
        }
        Parser { rest: &String::from_utf8_lossy(&text) }.header()
    }

    /// Writes version 1, for an array in row-major order and this machine's byte order.
    pub fn write(writer: &mut dyn Write, scalar: Scalar, shape: &[usize]) -> Result<(), Cause> {
        const VERSION: [u8; 2] = [1, 0];
        let (order, code) = (if scalar.size() == 1 { '|' } else { ORDERS[0] }, code(scalar));
        let shape: String = shape.iter().map(|extent| format!("{extent}, ")).collect();
        let text =
            format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape})}}");
        let before = MAGIC.len() + VERSION.len() + size_of::<u16>();
        let width = (before + text.len() + 1).next_multiple_of(64) - before - 1;
        let length = u16::try_from(width + 1)?.to_le_bytes();
        writer.write_all(&[&MAGIC[..], &VERSION, &length].concat())?;
        Ok(writeln!(writer, "{text:width$}")?)
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn header(&mut self) -> Result<Header> {
        let (mut element, mut is_fortran, mut shape) = (None, None, None);
        self.list("{", "}", |parser| {
            let key = parser.string()?;
            parser.expect(":")?;
            match key {
                "descr" => element = Some(parser.element()?),
                "fortran_order" => is_fortran = Some(parser.boolean()?),
                "shape" => shape = Some(parser.list("(", ")", Self::extent)?),
                _ => bail!(Data, "its header has the unknown key '{key:.40}'"),
            }
            Ok(())
        })?;
        if !self.rest.trim().is_empty() {
            return Err(self.expected("the end"));
        }
        let (Some((scalar, is_swapped)), Some(is_fortran), Some(shape)) =
            (element, is_fortran, shape)
        else {
            bail!(Data, "its header needs all of 'descr', 'fortran_order' and 'shape'");
        };
        Ok(Header { scalar, is_swapped, is_fortran, shape })
    }

    /// The type, and whether its bytes are swapped.
    fn element(&mut self) -> Result<(Scalar, bool)> {
        const READ: &str = "only bool, integers and floats are read";
        if self.eat("[") || self.eat("(") {
            bail!(Data, "it holds records, but {READ}");
        }
        let text = self.string()?;
        match scalar(text.strip_prefix(['<', '>', '=', '|']).unwrap_or(text)) {
            Some(scalar) => Ok((scalar, text.starts_with(ORDERS[1]))),
            None => bail!(Data, "it holds '{text:.40}', but {READ}"),
        }
    }

    fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") {
                self.expect(close)?;
                break;
            }
        }
        Ok(items)
    }

    /// Python 2 may start one with `u`.
    fn string(&mut self) -> Result<&'a str> {
        self.eat("u");
        let quoted = |quote| self.rest.strip_prefix(quote)?.split_once(quote);
        let text;
        (text, self.rest) =
            quoted('\'').or_else(|| quoted('"')).ok_or_else(|| self.expected("a string"))?;
        Ok(text)
    }

    /// Python 2 may end one with `L`.
    fn extent(&mut self) -> Result<usize> {
        let rest = self.rest.trim_start_matches(|next: char| next.is_ascii_digit());
        let digits = &self.rest[..self.rest.len() - rest.len()];
        let extent = digits.parse().map_err(|_| self.expected("an extent"))?;
        self.rest = rest.strip_prefix('L').unwrap_or(rest);
        Ok(extent)
    }

    fn boolean(&mut self) -> Result<bool> {
        let found = [("False", false), ("True", true)].into_iter().find(|(word, _)| self.eat(word));
        found.map(|(_, value)| value).ok_or_else(|| self.expected("`True` or `False`"))
    }

    /// Passes the whitespace before the token, whether or not that is there.
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&self, wanted: &str) -> Error {
        let found: String = self.rest.trim().chars().take(24).collect();
        damaged(format_args!("expected {wanted} in its header, found {found:?}"))
    }
}

/// The type that `numpy.dtype` gives a code, a letter or a name.
fn scalar(name: &str) -> Option<Scalar> {
    use Scalar::*;
    let word = |bytes| if bytes == 8 { I64 } else { I32 };
    Some(match name {
        "?" | "bool" | "bool_" => Bool,
        "b" | "int8" | "byte" => I8,
        "B" | "uint8" | "ubyte" => U8,
        "h" | "int16" | "short" => I16,
        "H" | "uint16" | "ushort" => U16,
        "i" | "int32" | "intc" => I32,
        "I" | "uint32" | "uintc" => U32,
        "q" | "int64" | "longlong" => I64,
        "Q" | "uint64" | "ulonglong" => U64,
        "l" | "long" => word(size_of::<c_long>()),
        "L" | "ulong" => word(size_of::<c_long>()).unsigned(),
        "n" | "p" | "int" | "int_" | "intp" => word(size_of::<isize>()),
        "N" | "P" | "uint" | "uintp" => word(size_of::<isize>()).unsigned(),
        "e" | "float16" | "half" => F16,
        "f" | "float32" | "single" => F32,
        "d" | "float64" | "double" | "float" => F64,
        _ => return Scalar::ALL.into_iter().find(|&it| it != BF16 && code(it) == name),
    })
}

/// NumPy's usual code for a type, without the byte order.
fn code(scalar: Scalar) -> String {
    format!("{}{}", &scalar.name()[..1], scalar.size())
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    fn parse(text: &str) -> Result<Header> {
        Parser { rest: text }.header()
    }

    #[test]
    fn any_python_may_have_written_it() {
        let header =
            Header { scalar: Scalar::F32, is_swapped: false, is_fortran: true, shape: vec![2, 3] };
        for text in [
            "{'descr': 'f4', 'fortran_order': True, 'shape': (2, 3), }   \n",
            r#"{"shape":(2,3,),"fortran_order":True,"descr":"=f4"}"#,
            " { u'descr' : u'|f4' ,\r\n u'fortran_order' : True , u'shape' : ( 2L , 3L ) }",
        ] {
            assert_eq!(parse(text).as_ref(), Ok(&header));
        }
    }

    #[test]
    fn a_refusal_says_what_is_wrong() {
        let nested = format!("{{'descr': {}", "[".repeat(100_000));
        for (text, cause) in [
            (&*nested, "it holds records"),
            ("{'descr': '<U4'}", "it holds '<U4'"),
            ("{'descr': 'f4', 'shape': ()}", "needs all of"),
            ("{'strides': (1,)}", "the unknown key 'strides'"),
            ("{'shape': (-1,)}", "expected an extent in its header, found \"-1,)}\""),
            ("{'shape': (99999999999999999999,)}", "expected an extent"),
            ("{'shape': (2 3)}", "expected `)`"),
            ("{'descr", "expected a string"),
            ("{} {}", "expected the end"),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
