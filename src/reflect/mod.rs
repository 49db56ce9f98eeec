//! What LLVM IR and SPIR-V say about their kernels, whichever compiler made them.
//!
//! A module is only read, never verified or run. Nothing is guessed: what a module does not record,
//! such as the sign of a SPIR-V integer, is left at its plainest reading.

mod calls;
#[cfg(feature = "llvm")]
mod llvm;
mod spirv;
mod types;

#[cfg(feature = "llvm")]
pub use self::llvm::from_llvm;
pub use self::spirv::{from_spirv, is_spirv};
pub use types::from_opencl;

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::builtin::CType;
use crate::output::Outline;

/// One kernel function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// The work-group size that it must be launched with, innermost first.
    pub group_size: Option<[u32; 3]>,
    /// The classes of built-in function that it calls, itself or through helpers.
    pub builtins: BTreeSet<String>,
    /// What else it calls that the module does not define.
    pub unknown_calls: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Compilers usually discard it.
    pub name: Option<String>,
    /// Pointers point to `void` if the module does not say more. A type with no OpenCL name
    /// is [`CType::Named`] with LLVM's spelling in brackets.
    pub ty: CType,
}

/// The kernels as `--dump-signature` prints them.
pub fn describe(kernels: &[Kernel]) -> String {
    let mut text = Outline::new("  ");
    for Kernel { name, parameters, group_size, builtins, unknown_calls } in kernels {
        let types = parameters.iter().map(|parameter| &parameter.ty).join(", ");
        text.under(format!("void {name}({types})"), |text| {
            if parameters.iter().any(|parameter| parameter.name.is_some()) {
                let names = parameters.iter().map(|parameter| parameter.name.as_deref());
                text.list("parameters", names.map(|name| name.unwrap_or("_")));
            }
            text.list("required group size", group_size.iter().flatten());
            text.list("built-ins", builtins);
            text.list("unknown calls", unknown_calls);
        });
    }
    text.finish()
}
