//! A small, safe language for OpenCL kernels, with its compiler and runtime.

// The shared modules have items that only the compiler or the command uses.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "compiler")]
mod analysis;
#[cfg(feature = "compiler")]
mod backend;
#[cfg(feature = "compiler")]
mod bindings;
#[cfg(feature = "compiler")]
pub mod build;
#[cfg(feature = "compiler")]
mod builtin;
mod bundle;
#[cfg(feature = "compiler")]
mod check;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "compiler")]
mod compile;
#[cfg(all(test, feature = "compiler"))]
mod conformance;
mod diagnostic;
mod error;
#[cfg(all(fuzzing, feature = "cli"))]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(feature = "compiler")]
mod ir;
#[cfg(feature = "cli")]
mod lsp;
#[cfg(feature = "compiler")]
mod outline;
mod plan;
#[cfg(feature = "compiler")]
mod reference;
#[cfg(feature = "cli")]
mod reflect;
mod replace;
mod runtime;
mod signature;
mod split;
#[cfg(feature = "cli")]
mod stress;
#[cfg(feature = "compiler")]
mod syntax;
mod target;
mod tensor;
#[cfg(feature = "compiler")]
mod transform;
mod types;

pub use {half, ocl};

pub use bundle::{Bundle, BundleError};
pub use error::{Error, ErrorKind, Result};
pub use runtime::{
    Argument, Cache, Call, Device, DeviceInfo, DeviceKind, DeviceMemory, DeviceTensor, Image,
    ImageOf, Kernel, LoadOptions, Outputs, Program, StageTime, TensorOf, Via,
};
pub use split::{DEFAULT_DELIMITER, SplitError, SplitSource, split_source};
pub use tensor::{Element, HostMemory, PrintMode, Tensor, Tolerance, element_size, parse_shape};
pub use types::{
    Addressing, Filter, FloatMode, ImageKind, Layout, LayoutError, Sampler, Scalar, Type,
};

/// OpenCL C's built-in functions, looked up by plain or mangled name.
#[cfg(feature = "compiler")]
pub mod builtins {
    pub use crate::builtin::{
        AddressSpace, CType, Declaration, ImageAccess, ImageOperation, ImageQuery, ImageType, Kind,
        LookupError, Pointer,
    };
}
