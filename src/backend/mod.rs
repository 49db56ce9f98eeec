//! Translations of legalised kernels. They decide nothing, and neither knows the other.

#[cfg(feature = "llvm")]
pub mod llvm;
mod names;
pub mod opencl;

pub use names::parameter_names;
