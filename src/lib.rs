//! A small, safe language for OpenCL kernels, with its compiler and runtime.

mod builtin;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "compiler")]
mod compile;
mod diagnostic;
#[cfg(feature = "compiler")]
mod ir;
mod replace;
mod signature;
mod target;
#[cfg(feature = "compiler")]
mod transform;
mod types;

pub use types::{Layout, LayoutError, Scalar, Type};
