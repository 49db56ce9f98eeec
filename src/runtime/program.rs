//! A bundle on a device, and the choice of the form in which the driver gets each kernel.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use ocl::core as cl;

use super::build::{Code, binary_before_launch, build, build_cached};
use super::{Cache, Device, DeviceInfo, Kernel};
use crate::bundle::{Build, Bundle};
use crate::error::{Result, bail, error};
use crate::signature::{Dispatch, DriverOption};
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
    pub(crate) prebuilt: Option<cl::Program>,
}

/// The form in which a driver gets kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Via {
    /// The first that the bundle has and the device takes: a binary precompiled for this very
    /// driver, SPIR-V, or OpenCL C.
    #[default]
    Best,
    /// OpenCL C.
    Source,
    /// SPIR-V. It is an error if the bundle has none, or the device takes none.
    Spirv,
}

/// What the kernels of one program share.
pub(super) struct Loaded {
    pub device: Device,
    pub build: Build,
    options: LoadOptions,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self { via: Via::Best, cache: Cache::standard(), profile: None, prebuilt: None }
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
        let loaded = Arc::new(Loaded { device: self.clone(), build, options });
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
    pub(crate) fn build_together(
        &self,
        code: &[u8],
        via: Via,
        options: &str,
    ) -> Result<cl::Program> {
        match via {
            Via::Spirv => build(self, Code::Spirv(code), options),
            _ => {
                let usual = DriverOption::for_kernels(FloatMode::Default, &[""; 0]);
                let options = format!("{} {options}", self.info().options(&usual, false));
                build(self, Code::Source(&String::from_utf8_lossy(code)), &options)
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
        let code = &mut bundle.builds[chosen];
        let mut binaries = std::collections::BTreeMap::new();
        let info = self.info();
        for entry in &code.signature.entries {
            info.check_needs(&entry.interface.name, &entry.needs)?;
            let variants = entry.stages().into_iter().flat_map(|it| &it.variants);
            for variant in variants.filter(|it| it.needs.iter().all(|need| info.passes(&need.test)))
            {
                let options = info.options(&variant.options, false);
                for Dispatch { function, local, .. } in &variant.dispatches {
                    let program = build(self, Code::Source(&source_of(code, function)?), &options)?;
                    let binary = binary_before_launch(self, &program, local.as_deref())?;
                    binaries.insert(function.clone(), binary);
                }
            }
        }
        code.binaries.insert(self.info().driver(), binaries);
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
    /// A built program that holds one function.
    pub fn program_for(&self, function: &str, rules: &[DriverOption]) -> Result<cl::Program> {
        let Self { device, build: code, options } = self;
        if let Some(program) = &options.prebuilt {
            return Ok(program.clone());
        }
        let (info, via) = (device.info(), options.via);
        let flags = |is_spirv| info.options(rules, is_spirv);
        if via == Via::Best
            && let Some(binary) = code.binary_of(function, &info.driver())
            && let Ok(program) = build(device, Code::Binary(binary), &flags(false))
        {
            return Ok(program);
        }
        let cache = options.cache.as_ref();
        match (via, self.spirv_of(function)) {
            (Via::Best | Via::Spirv, Ok(module)) => {
                build_cached(device, Code::Spirv(module), &flags(true), cache)
            }
            (Via::Spirv, Err(error)) => Err(error),
            _ => build_cached(
                device,
                Code::Source(&source_of(code, function)?),
                &flags(false),
                cache,
            ),
        }
    }

    fn spirv_of(&self, function: &str) -> Result<&[u8]> {
        let Some(module) = self.build.spirv.get(function) else {
            bail!(Program, "the bundle has no SPIR-V for `{function}`");
        };
        let info = self.device.info();
        let newest = info.check_takes_spirv()?;
        if let Some(&[_, minor, major, _]) = module.get(4..8)
            && (major, minor) > newest
        {
            let (a, b) = newest;
            bail!(
                Unsupported,
                "the kernel is SPIR-V {major}.{minor}, but {info} takes up to {a}.{b}"
            );
        }
        Ok(module)
    }
}

impl DeviceInfo {
    pub(crate) fn check_takes_spirv(&self) -> Result<(u8, u8)> {
        self.spirv.ok_or_else(|| error!(Unsupported, "{self} cannot load SPIR-V"))
    }
}

fn source_of(code: &Build, function: &str) -> Result<String> {
    code.source_of(function)
        .ok_or_else(|| error!(Program, "the bundle has no code for `{function}`"))
}
