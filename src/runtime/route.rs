//! The forms in which a driver can get a function, and falling from one to the next.

use std::collections::hash_map::Entry;

use itertools::Itertools;

use super::build::{Built, Code, build, build_cached};
use super::program::Loaded;
use super::{DeviceInfo, Via, lock};
use crate::error::{Error, ErrorKind, Result, bail, error};
use crate::signature::{DriverOption, Variant};

/// In the order that they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Binary,
    Spirv,
    Source,
    /// OpenCL C again, with the options that are kept for when it has failed.
    Retry,
}

impl Route {
    /// The words of those options that apply to this route and this device.
    pub fn options(self, info: &DeviceInfo, options: &[DriverOption]) -> String {
        let applies = |it: &&DriverOption| {
            (!it.source_only || self != Self::Spirv)
                && (!it.retry_only || self == Self::Retry)
                && info.passes(&it.when)
        };
        options.iter().filter(applies).map(|option| &option.text).join(" ")
    }
}

impl Loaded {
    /// Those that the bundle has for a function, and that the device takes. There is at least one.
    pub fn routes(&self, function: &str, options: &[DriverOption]) -> Result<Vec<Route>> {
        let info = self.device.info();
        let mut routes = match self.options.via {
            _ if self.options.prebuilt.is_some() => return Ok(vec![Route::Source]),
            Via::Spirv => return self.spirv_of(function).map(|_| vec![Route::Spirv]),
            Via::Source => Vec::new(),
            Via::Best => {
                let binary = self.build.binary_of(function, &info.driver()).map(|_| Route::Binary);
                let needs_source =
                    options.iter().any(|it| it.is_shortcut() && info.passes(&it.when));
                let spirv = self.spirv_of(function).ok().filter(|_| !needs_source);
                binary.into_iter().chain(spirv.map(|_| Route::Spirv)).collect()
            }
        };
        routes.push(Route::Source);
        routes.extend((!retry_words(info, options).is_empty()).then_some(Route::Retry));
        Ok(routes)
    }

    /// A program that holds the function.
    pub fn program(&self, function: &str, options: &[DriverOption], route: Route) -> Result<Built> {
        if let Some(program) = &self.options.prebuilt {
            return Ok(program.clone());
        }
        let (device, what) = (&self.device, format!("the kernel `{function}`"));
        let words = route.options(device.info(), options);
        let absent = || error!(Program, "the bundle has no code for `{function}`");
        let rebuild = |failure: &Error| self.recover(failure, "again without the cache");
        let cache = self.options.cache.as_ref();
        let compile = |code: Code| build_cached(device, &what, code, &words, cache, rebuild);
        match route {
            Route::Binary => {
                let binary = self.build.binary_of(function, &device.info().driver());
                build(device, &what, Code::Binary(binary.ok_or_else(absent)?), &words)
            }
            Route::Spirv => compile(Code::Spirv(self.spirv_of(function)?)),
            Route::Source if self.options.is_first_try => {
                let source = self.build.source_of_all_with(function).ok_or_else(absent)?;
                match lock(&self.joint).entry(source) {
                    Entry::Occupied(built) => Ok(built.get().clone()),
                    Entry::Vacant(place) => {
                        let built = compile(Code::Source(place.key()))?;
                        Ok(place.insert(built).clone())
                    }
                }
            }
            Route::Source | Route::Retry => {
                compile(Code::Source(&self.build.source_of(function).ok_or_else(absent)?))
            }
        }
    }

    /// Tries routes until one works, and takes those tried off the list. `failure` is that of the
    /// route before, if there was one.
    pub fn first_that_works<T>(
        &self,
        routes: &mut Vec<Route>,
        options: &[DriverOption],
        mut failure: Option<Error>,
        mut attempt: impl FnMut(Route) -> Result<T>,
    ) -> Result<T> {
        while !routes.is_empty() {
            if let Some(failure) = &failure {
                let next = match routes[0] {
                    Route::Binary => "a binary".into(),
                    Route::Spirv => "SPIR-V".into(),
                    Route::Source => "OpenCL C".into(),
                    Route::Retry => {
                        format!("again with `{}`", retry_words(self.device.info(), options))
                    }
                };
                self.fall_back(failure, &next)?;
            }
            match attempt(routes.remove(0)) {
                Err(error) if error.kind() != ErrorKind::Program => failure = Some(error),
                outcome => return outcome,
            }
        }
        Err(failure.expect("a function has a route"))
    }

    /// As [`Self::recover`], where `next` is another route or variant.
    fn fall_back(&self, failure: &Error, next: &str) -> Result<()> {
        if self.options.is_first_try { Err(failure.clone()) } else { self.recover(failure, next) }
    }

    /// Says why `next` is tried, unless that has been said. Gives the failure if it may not be.
    fn recover(&self, failure: &Error, next: &str) -> Result<()> {
        if !self.options.falls_back {
            return Err(failure.clone());
        }
        let cause = failure.message().lines().next().unwrap_or_default();
        let warning = format!("{cause}; trying {next}");
        if lock(&self.warnings).insert(warning.clone()) {
            (self.options.warn)(&warning);
        }
        Ok(())
    }

    pub fn fall_back_to_variant(&self, failure: &Error, next: &Variant) -> Result<()> {
        self.fall_back(failure, &format!("the variant `{}`", next.name))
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

fn retry_words(info: &DeviceInfo, options: &[DriverOption]) -> String {
    let extra = options.iter().filter(|it| it.retry_only && info.passes(&it.when));
    extra.map(|option| &option.text).join(" ")
}
