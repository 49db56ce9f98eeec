//! A small, safe language for OpenCL kernels, with its compiler and runtime.

mod builtin;
mod diagnostic;
#[cfg(feature = "compiler")]
mod ir;
mod signature;
mod target;
mod types;

pub use types::{Layout, LayoutError, Scalar, Type};
