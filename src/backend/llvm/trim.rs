//! Removes demands that LLVM makes of the device without cause, for which a driver could refuse
//! the module.

/// LLVM looks up the type of a `printf`'s format in the module's last function, whichever holds the
/// call. Unless this extension is allowed, what it finds there can end the process.
pub const PRINTF_EXTENSION: &str = "SPV_EXT_relaxed_printf_string_address_space";

const HEADER_BYTES: usize = 20;
const OP_EXTENSION: u16 = 10;
const OP_CAPABILITY: u16 = 17;
/// LLVM declares this wherever the type appears, even if only for `vload_half`.
const FLOAT16: [u8; 4] = 9u32.to_le_bytes();

pub fn trim(module: &[u8], has_half_arithmetic: bool) -> Vec<u8> {
    let (header, mut rest) = module.split_at(HEADER_BYTES);
    let mut trimmed = header.to_vec();
    while let [a, b, c, d, ..] = *rest {
        let (opcode, words) = (u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]));
        let (instruction, after) = rest.split_at(4 * usize::from(words));
        let is_needed = match opcode {
            OP_CAPABILITY => has_half_arithmetic || instruction[4..] != FLOAT16,
            OP_EXTENSION => !instruction[4..].starts_with(PRINTF_EXTENSION.as_bytes()),
            // Those two come first in a module.
            _ => break,
        };
        if is_needed {
            trimmed.extend(instruction);
        }
        rest = after;
    }
    trimmed.extend(rest);
    trimmed
}
