//! What sort of program a file holds.

use std::path::Path;

use crate::{bundle, reflect};

pub enum Kind {
    Quern,
    Bundle,
    OpenCl,
    Spirv,
    Llvm,
}

impl Kind {
    /// By the extension, or else by how the contents start.
    pub fn of(path: &Path, bytes: &[u8]) -> Self {
        let is_llvm = || {
            let mut lines = bytes.split(|&byte| byte == b'\n');
            bytes.starts_with(b"BC\xc0\xde") || lines.any(|line| line.starts_with(b"define "))
        };
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("qn") => Self::Quern,
            Some("qnb") => Self::Bundle,
            Some("cl") => Self::OpenCl,
            Some("spv") => Self::Spirv,
            Some("ll" | "bc") => Self::Llvm,
            _ if reflect::is_spirv(bytes) => Self::Spirv,
            _ if bundle::is_bundle(bytes) => Self::Bundle,
            _ if is_llvm() => Self::Llvm,
            _ => Self::Quern,
        }
    }
}
