//! Compiles Quern ahead of time, usually from a crate's `build.rs`.
//!
//! ```no_run
//! fn main() -> quern::Result<()> {
//!     quern::build::compile("src/kernels.qn")
//! }
//! ```
//!
//! The crate then includes a module that has a typed method for each entry point, and needs only
//! this crate's runtime:
//!
//! ```text
//! mod kernels {
//!     include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
//! }
//!
//! let c = kernels::load(&device)?.matmul(&a, &b)?;
//! ```

use std::path::{Path, PathBuf};
use std::{env, fmt};

use crate::bindings;
use crate::bundle::Bundle;
use crate::compile::{self, Checked, Forms, Options, Tuning};
use crate::error::{Error, Result, bail, error};
use crate::output::replace;
use crate::runtime::Device;
use crate::types::{FloatMode, MatrixUnits, Profile};

/// Compiles `NAME.qn` to `$OUT_DIR/NAME.rs`, with the default options.
pub fn compile(file: impl AsRef<Path>) -> Result<()> {
    Compiler::new().compile(file)
}

/// The options of a compilation. Any number of threads may compile at once.
///
/// ```
/// use quern::build::Compiler;
///
/// let source = "const GAIN: f32 = 1.0; map scale(x: f32) -> f32 { GAIN * x }";
/// let bundle = Compiler::new().define("GAIN", "2.5").bundle_source("a.qn", source)?;
/// assert!(bundle.entry_points().eq(["scale"]));
///
/// let error = Compiler::new().bundle_source("a.qn", "map f(x: f32) -> f32 { y }").unwrap_err();
/// assert_eq!(error.position(), Some(("a.qn", 1, 24)));
/// assert!(error.render().starts_with("error[E0101]"));
/// # Ok::<(), quern::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Compiler {
    options: Options,
    profiles: Vec<Profile>,
}

impl Compiler {
    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Overrides a `const` or a `type`, as `-D` does.
    pub fn define(mut self, name: impl Into<String>, value: impl fmt::Display) -> Self {
        self.options.defines.push((name.into(), value.to_string()));
        self
    }

    /// Looks for imports in this folder too, as `-I` does.
    pub fn include(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.include.push(folder.into());
        self
    }

    /// Schedules for the family of this device, rather than for any CPU and any GPU. That gives
    /// faster kernels, sooner. Call it again to add another.
    pub fn device(mut self, device: &Device) -> Self {
        self.profiles.push(device.info().profile());
        self
    }

    /// Sets how freely floating-point arithmetic may be rearranged, as `--float` does.
    pub fn float(mut self, mode: FloatMode) -> Self {
        self.options.float = mode;
        self
    }

    /// Adds variants for the matrix units of NVIDIA's and Intel's GPUs, as `--matrix-units` does.
    /// They have not yet been run on that hardware.
    pub fn matrix_units(mut self, is_on: bool) -> Self {
        self.options.matrix_units = if is_on { MatrixUnits::Native } else { MatrixUnits::Off };
        self
    }

    /// Adds variants with an extent or an `i32` parameter constant, as `--specialize` does.
    pub fn specialize(mut self, name: impl Into<String>, value: i32) -> Self {
        self.options.specialize.push((name.into(), value));
        self
    }

    /// Uses the schedules that `quern tune` found, as `--tuning` does. `json` is the text of its
    /// file, best given by `include_str!` so that Cargo sees a change.
    pub fn tuning(mut self, json: &str) -> Result<Self> {
        self.options.tuning =
            Tuning::parse(json).map_err(|cause| error!(Data, "cannot read the tuning: {cause}"))?;
        Ok(self)
    }

    /// Compiles `NAME.qn` to `$OUT_DIR/NAME.rs`. It tells Cargo of each file that it read, and
    /// passes warnings on.
    pub fn compile(&self, file: impl AsRef<Path>) -> Result<()> {
        let file = file.as_ref();
        let Some(folder) = env::var_os("OUT_DIR") else {
            bail!(Io, "OUT_DIR is not set, so this is not a build script; see `Compiler::bundle`");
        };
        let checked = self.check(&file.to_string_lossy(), read(file)?)?;
        for source in [file].into_iter().chain(checked.imports.iter().map(PathBuf::as_path)) {
            println!("cargo::rerun-if-changed={}", source.display());
        }
        for warning in &checked.warnings {
            checked.sources.render(warning).lines().for_each(|it| println!("cargo::warning={it}"));
        }
        let module =
            Path::new(&folder).join(file.file_name().unwrap_or_default()).with_extension("rs");
        replace::write(&module, bindings::rust_module(&self.lower(&checked)?).as_bytes())
            .map_err(|cause| Error::io("write", &module, cause))
    }

    /// Compiles a file, for both CPUs and GPUs. With the `llvm` feature, the bundle has SPIR-V too.
    /// Warnings are not reported.
    pub fn bundle(&self, file: impl AsRef<Path>) -> Result<Bundle> {
        self.bundle_source(&file.as_ref().to_string_lossy(), read(file.as_ref())?)
    }

    /// As [`Self::bundle`], for a file that would have this name and this text.
    pub fn bundle_source(&self, name: &str, text: impl Into<String>) -> Result<Bundle> {
        self.lower(&self.check(name, text.into())?)
    }

    fn check(&self, name: &str, text: String) -> Result<Checked> {
        compile::check(name, text, &self.options)
            .map_err(|rejected| Error::rejection(&rejected.sources, &rejected.diagnostics))
    }

    fn lower(&self, checked: &Checked) -> Result<Bundle> {
        self.options.bundle(&self.profiles, |options| {
            let refuse = |refusal| Error::rejection(&checked.sources, &[refusal]);
            let mut lowered = checked.lower(options).map_err(refuse)?;
            checked.shorten_paths(&mut lowered.signature, options);
            Ok(lowered.build(Forms::All))
        })
    }
}

fn read(file: &Path) -> Result<String> {
    compile::read_source(file).map_err(|cause| Error::io("read", file, cause))
}
