//! How large a source may be. Within these limits, compiling cannot overflow the stack.

use std::io::{self, Read};

use crate::diagnostic::{Code, Diagnostic, Span};

pub const SOURCE_BYTES: usize = 4 << 20;

/// The depth of the syntax tree: brackets, blocks, ranges, `else if`s and operators.
pub const NESTING: usize = 256;

/// The operands of one run of operators, such as the terms of a sum.
pub const OPERANDS: usize = 10_000;

/// The syntax errors reported for one file.
pub const ERRORS: usize = 50;

/// Reads a source, but only enough of one that is too large for parsing to refuse it.
pub fn read_source(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > SOURCE_BYTES {
        // It may have been cut within a character.
        bytes = String::from_utf8_lossy(&bytes).into_owned().into_bytes();
    }
    Ok(bytes)
}

pub(super) fn source_too_large(span: Span) -> Diagnostic {
    Diagnostic::new(Code::Limit, "this source file is too large")
        .label(span, format!("the limit is {SOURCE_BYTES} bytes"))
        .hint("pass large tables as tensors, or move items to files that this one imports")
}

pub(super) fn too_deep(span: Span) -> Diagnostic {
    Diagnostic::new(Code::Limit, "this code is nested too deeply")
        .label(span, format!("the limit is {NESTING} levels"))
        .hint("name the inner parts with `let`, or move them to a helper")
}

pub(super) fn too_long(span: Span, operands: usize) -> Diagnostic {
    Diagnostic::new(Code::Limit, "this expression is too long")
        .label(span, format!("it has {operands} operands, and the limit is {OPERANDS}"))
        .hint("use a loop or a reduction, such as `sum(x[i] for i in 0..N)`")
}
