//! The words and instructions of a SPIR-V module.
//!
//! Each instruction states its own length, so one from an unknown extension is simply passed over.

use spirv::{MAGIC_NUMBER, Op};

use crate::error::{Error, Result, bail, error};

const HEADER_WORDS: usize = 5;

/// Whether the bytes start as SPIR-V does, in either byte order.
pub fn is_spirv(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC_NUMBER.to_le_bytes()) || bytes.starts_with(&MAGIC_NUMBER.to_be_bytes())
}

/// The words that follow the header.
pub fn words(bytes: &[u8]) -> Result<Vec<u32>> {
    if !is_spirv(bytes) {
        bail!(Program, "it does not start with SPIR-V's magic number");
    }
    let (words, odd_bytes) = bytes.as_chunks();
    if words.len() <= HEADER_WORDS || !odd_bytes.is_empty() {
        return Err(truncated());
    }
    let is_little = u32::from_le_bytes(words[0]) == MAGIC_NUMBER;
    let decode = if is_little { u32::from_le_bytes } else { u32::from_be_bytes };
    Ok(words[HEADER_WORDS..].iter().copied().map(decode).collect())
}

/// Each instruction's operation and operands.
pub fn instructions(mut words: &[u32]) -> Result<Vec<(Op, &[u32])>> {
    let mut instructions = Vec::new();
    while let Some(&first) = words.first() {
        let (instruction, rest) =
            words.split_at_checked(first as usize >> 16).ok_or_else(truncated)?;
        let Some((_, operands)) = instruction.split_first() else {
            bail!(Program, "it has a SPIR-V instruction of no length");
        };
        instructions.extend(Op::from_u32(first & 0xffff).map(|op| (op, operands)));
        words = rest;
    }
    Ok(instructions)
}

/// The string that starts at the first of these words.
pub fn string(words: &[u32]) -> String {
    let bytes = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
}

pub fn truncated() -> Error {
    error!(Program, "its SPIR-V is truncated")
}
