//! A small, safe language for OpenCL kernels, with its compiler and runtime.

mod builtin;
mod bundle;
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
mod split;
mod target;
#[cfg(feature = "compiler")]
mod transform;
mod types;

pub use bundle::{Bundle, BundleError};
pub use split::{DEFAULT_DELIMITER, SplitError, SplitSource, split_source};
pub use types::{Layout, LayoutError, Scalar, Type};
