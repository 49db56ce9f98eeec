//! A bundle on a device.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex};

use itertools::Itertools;

use super::build::{Built, Code, build};
use super::pocl::binary_before_launch;
use super::route::Route;
use super::{Cache, Device, DeviceInfo, Kernel, print_warning, unique_id};
use crate::bundle::{Build, Bundle};
use crate::error::{ErrorKind, Result, bail, error};
use crate::signature::{Dispatch, DriverOption, Variant};
use crate::types::{FloatMode, Profile};

/// The entry points of a [`Bundle`], ready to launch on one device.
///
/// Loading costs next to nothing: the driver builds each variant of each stage when a launch first
/// needs it. Clones share what has been built.
#[derive(Clone)]
pub struct Program {
    kernels: Arc<[Kernel]>,
}

/// How to load a [`Program`].
///
/// ```no_run
/// use quern::{Bundle, Cache, Device, LoadOptions, Via};
///
/// let options = LoadOptions::default().via(Via::Source).cache(Some(Cache::new("kernel-cache")));
/// let program = Device::open()?.load_with(&Bundle::load("kernels.qnb")?, options)?;
/// # Ok::<(), quern::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct LoadOptions {
    pub(crate) via: Via,
    pub(crate) cache: Option<Cache>,
    /// Chooses the build, whatever the device.
    pub(crate) profile: Option<Profile>,
    /// Holds every kernel, so that nothing more is built: see [`Device::build_together`].
    pub(crate) prebuilt: Option<Built>,
    /// Whether the caller will start again if the driver fails, so no other route or variant is tried.
    /// Kernels that run together are then one program of OpenCL C, which a driver builds sooner.
    pub(crate) is_first_try: bool,
    /// Whether a driver's failure leads to the next route or variant, rather than to an error.
    pub(crate) falls_back: bool,
    pub(crate) warn: fn(&str),
}

/// The form in which a driver gets kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Via {
    /// The first that the bundle has and that works: a binary precompiled for this very driver,
    /// SPIR-V, or OpenCL C.
    #[default]
    Best,
    /// OpenCL C.
    Source,
    /// SPIR-V. It is an error if the bundle has none, or the device takes none.
    Spirv,
}

/// What the kernels of one program share.
pub(super) struct Loaded {
    pub id: u64,
    pub device: Device,
    pub build: Build,
    pub options: LoadOptions,
    /// The programs that hold several kernels, by their source.
    pub joint: Mutex<HashMap<String, Built>>,
    /// Those that have been given.
    pub warnings: Mutex<HashSet<String>>,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self {
            via: Via::Best,
            cache: Cache::standard(),
            profile: None,
            prebuilt: None,
            is_first_try: false,
            falls_back: std::env::var_os("QUERN_FALLBACK").is_none_or(|value| value != "off"),
            warn: print_warning,
        }
    }
}

impl LoadOptions {
    /// Chooses the form in which the driver gets the kernels.
    pub fn via(self, via: Via) -> Self {
        Self { via, ..self }
    }

    /// Chooses where drivers' binaries are kept between processes, if anywhere. The default is
    /// [`Cache::standard`].
    pub fn cache(self, cache: Option<Cache>) -> Self {
        Self { cache, ..self }
    }

    /// Chooses who hears, once each, of the driver's failures that another route or variant was
    /// tried for. The default prints them on standard error. `warn` must not launch anything.
    pub fn on_warning(self, warn: fn(&str)) -> Self {
        Self { warn, ..self }
    }
}

impl Device {
    /// Loads a bundle with the default options.
    pub fn load(&self, bundle: &Bundle) -> Result<Program> {
        self.load_with(bundle, LoadOptions::default())
    }

    /// Loads a bundle.
    pub fn load_with(&self, bundle: &Bundle, options: LoadOptions) -> Result<Program> {
        if options.via == Via::Spirv {
            self.info().check_takes_spirv()?;
        }
        let build = self.build_in(bundle, &options).clone();
        let entries = 0..build.signature.entries.len();
        let loaded = Arc::new(Loaded::new(self, build, options));
        Ok(Program { kernels: entries.map(|entry| Kernel::new(loaded.clone(), entry)).collect() })
    }

    /// The build that loading takes.
    pub(crate) fn build_in<'b>(&self, bundle: &'b Bundle, options: &LoadOptions) -> &'b Build {
        match options.profile {
            Some(profile) => bundle.build_for(profile),
            None => &bundle.builds[bundle.choose(|test| self.info().passes(test))],
        }
    }

    /// Builds the kernels of many programs at once, from OpenCL C or SPIR-V.
    #[cfg(feature = "cli")]
    pub(crate) fn build_together(&self, code: &[u8], via: Via, options: &str) -> Result<Built> {
        match via {
            Via::Spirv => build(self, "the kernels", Code::Spirv(code), options),
            _ => {
                let usual = DriverOption::for_kernels(FloatMode::Default, &[""; 0]);
                let options = format!("{} {options}", Route::Source.options(self.info(), &usual));
                build(self, "the kernels", Code::Source(&String::from_utf8_lossy(code)), &options)
            }
        }
    }

    /// Builds every variant whose needs the device meets, and adds the driver's binaries to the bundle.
    /// A device with the same name and driver release then loads it without compiling.
    ///
    /// On PoCL 7 this sets the environment variable `POCL_BINARY_SPECIALIZE_WG` while it runs. As
    /// when PoCL is first opened, no C code on another thread should be reading the environment.
    pub fn precompile(&self, bundle: &mut Bundle) -> Result<()> {
        let chosen = bundle.choose(|test| self.info().passes(test));
        let options = LoadOptions::default().via(Via::Source).cache(None);
        let loaded = Loaded::new(self, bundle.builds[chosen].clone(), options);
        let (info, mut binaries) = (self.info(), BTreeMap::new());
        for entry in &loaded.build.signature.entries {
            info.check_needs(&entry.interface.name, &entry.needs)?;
            for stage in entry.stages() {
                let fits = |it: &&Variant| it.needs.iter().all(|need| info.passes(&need.test));
                let mut variants = stage.variants.iter().filter(fits).peekable();
                while let Some(Variant { dispatches, options, .. }) = variants.next() {
                    let binary =
                        |it: &Dispatch| Ok((it.function.clone(), loaded.binary(it, options)?));
                    match (
                        dispatches.iter().map(binary).collect::<Result<Vec<_>>>(),
                        variants.peek(),
                    ) {
                        (Err(failure), Some(next)) if failure.kind() == ErrorKind::Driver => {
                            loaded.fall_back_to_variant(&failure, next)?;
                        }
                        (built, _) => binaries.extend(built?),
                    }
                }
            }
        }
        bundle.builds[chosen].binaries.insert(info.driver(), binaries);
        Ok(())
    }
}

impl Program {
    /// The `map` or `kernel` of this name. It is an error if the device lacks what it needs.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let Some(kernel) = self.kernels.iter().find(|kernel| kernel.name() == name) else {
            let names = self.kernels.iter().map(|kernel| format!("`{}`", kernel.name())).join(", ");
            bail!(Argument, "there is no entry point `{name}`; the program has {names}");
        };
        kernel.device().info().check_needs(name, &kernel.entry().needs)?;
        Ok(kernel.clone())
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.kernels).finish()
    }
}

impl Loaded {
    fn new(device: &Device, build: Build, options: LoadOptions) -> Self {
        let (joint, warnings) = Default::default();
        Self { id: unique_id(), device: device.clone(), build, options, joint, warnings }
    }

    fn binary(&self, dispatch: &Dispatch, options: &[DriverOption]) -> Result<Vec<u8>> {
        let Dispatch { function, local, .. } = dispatch;
        let build = |route| self.program(function, options, route);
        let program =
            self.first_that_works(&mut self.routes(function, options)?, options, None, build)?;
        binary_before_launch(self.device.info(), &program, local.as_deref())
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        self.device.state().kept.forget_program(self.id);
    }
}

impl DeviceInfo {
    pub(crate) fn check_takes_spirv(&self) -> Result<(u8, u8)> {
        self.spirv.ok_or_else(|| error!(Unsupported, "{self} cannot load SPIR-V"))
    }
}
