//! A small, safe language for OpenCL kernels, with its compiler and runtime.
//!
//! A program compiles to a [`Bundle`]. A [`Device`] loads that as a [`Program`], whose [`Kernel`]s
//! take their arguments by name and check each against the signature. A [`Tensor`] is on the host,
//! and a [`DeviceTensor`] stays on the device between launches. Whatever fails gives an [`Error`].
//!
//! ```no_run
//! # #[cfg(feature = "compiler")] {
//! use quern::{Device, Tensor, build::Compiler};
//!
//! let source = "map saxpy(uniform a: f32, u: f32, v: f32) -> f32 { a * u + v }";
//! let bundle = Compiler::new().bundle_source("saxpy.qn", source)?;
//!
//! let device = Device::open()?;
//! let saxpy = device.load(&bundle)?.kernel("saxpy")?;
//! let u = device.upload(&Tensor::from_slice([3], &[1f32, 2., 3.])?)?;
//! let outputs = saxpy.call().arg("a", 2f32).arg("u", &u).arg("v", &u).launch()?;
//! assert_eq!(outputs.tensor("result")?.read()?.to_vec::<f32>()?, [3., 6., 9.]);
//! # }
//! # Ok::<(), quern::Error>(())
//! ```
//!
//! Most applications compile in their `build.rs` instead, with `quern::build::compile`. They get a
//! typed method for each kernel, and link only the runtime.
//!
//! | Feature | Adds |
//! | --- | --- |
//! | none | The runtime, which loads bundles |
//! | `compiler` | The modules `build` and `builtins` |
//! | `llvm` (default) | SPIR-V in bundles. It needs LLVM 22. |
//! | `files` | `Tensor::load` and `Tensor::save` |
//! | `ndarray` | Conversions with the arrays of `ndarray` 0.17 |
//! | `cli` (default) | The `quern` command, with `compiler` and `files` |

// The shared modules have items that only the compiler or the command uses. The default build
// still finds those that nothing uses.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

// What the compiler and the runtime share.
mod bundle;
mod diagnostic;
mod error;
mod output;
mod signature;
pub mod split;
mod types;

// The runtime.
mod plan;
mod runtime;
mod tensor;

// The compiler. `compile` calls its parts in order.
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
#[cfg(feature = "compiler")]
mod check;
#[cfg(feature = "compiler")]
mod compile;
#[cfg(feature = "compiler")]
mod ir;
#[cfg(feature = "compiler")]
mod reference;
#[cfg(feature = "compiler")]
mod schedule;
#[cfg(feature = "compiler")]
mod syntax;
#[cfg(feature = "compiler")]
mod transform;

// The command. Only `main.rs` may use it from outside.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod lsp;
#[cfg(feature = "cli")]
mod reflect;

#[cfg(feature = "compiler")]
mod testing;
#[cfg(all(any(fuzzing, test), feature = "cli"))]
#[doc(hidden)]
pub use testing::fuzzing;

pub use {half, ocl};

pub use bundle::Bundle;
pub use error::{Error, ErrorKind, Result};
pub use runtime::{
    Argument, Cache, Call, Device, DeviceInfo, DeviceKind, DeviceMemory, DeviceTensor, Image,
    ImageOf, Kernel, LoadOptions, Outputs, Program, StageTime, TensorOf, Via,
};
pub use tensor::{
    Element, HostMemory, PrintMode, Stored, Tensor, Tolerance, element_size, parse_shape,
};
pub use types::{Addressing, Filter, FloatMode, ImageKind, Layout, Sampler, Scalar};

/// OpenCL C's built-in functions, looked up by plain or mangled name. Start at
/// [`Declaration`](builtins::Declaration).
#[cfg(feature = "compiler")]
pub mod builtins {
    pub use crate::builtin::{
        AddressSpace, CType, Declaration, ImageAccess, ImageOperation, ImageQuery, ImageType, Kind,
        Pointer,
    };
    pub use crate::types::Type;
}
