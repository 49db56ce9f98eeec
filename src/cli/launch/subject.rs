//! The entry point that is to be run, as source or already compiled.

use std::borrow::Cow;

use itertools::Itertools;

use super::plain::PlainCode;
use super::{LaunchFlags, compiled};
use crate::bundle::Bundle;
use crate::cli::kind::Kind;
use crate::cli::{Failure, files, source};
use crate::compile::{Checked, Forms, Options};
use crate::error::{Result, error};
use crate::reference;
use crate::runtime::Cache;
use crate::signature::{Entry, Interface, Signature};
use crate::types::{FloatMode, MatrixUnits, Profile};

/// `entry` is a position among the program's entry points.
pub enum Subject {
    /// The options compile this entry point alone.
    Source {
        checked: Box<Checked>,
        options: Options,
        entry: usize,
    },
    Compiled {
        bundle: Bundle,
        entry: usize,
    },
}

pub(super) enum File {
    Quern(Subject),
    Plain(PlainCode),
}

impl Subject {
    pub(super) fn read(flags: &LaunchFlags) -> Result<File, Failure> {
        let (path, wanted) = (&flags.file, flags.kernel.as_deref());
        let (bytes, name) = (files::read(path)?, files::display_name(path));
        let text = |bytes| files::text(path, bytes);
        match (Kind::of(path, &bytes), flags.grid.is_given()) {
            (Kind::Spirv, _) => return Ok(File::Plain(PlainCode::Spirv(bytes))),
            (Kind::OpenCl, _) => return Ok(File::Plain(PlainCode::Source(text(bytes)?))),
            (Kind::Llvm, _) => {
                let problem = format!("drivers do not load LLVM IR; compile `{name}` to SPIR-V");
                return Err(Failure::Input(problem));
            }
            // With no extension to go by, `--global` says that this is OpenCL C.
            (Kind::Quern, true) if path.extension().is_none_or(|extension| extension != "qn") => {
                return Ok(File::Plain(PlainCode::Source(text(bytes)?)));
            }
            (_, true) => {
                let problem = "--global and --local are for plain .cl and .spv kernels";
                return Err(Failure::Usage(format!("{problem}; Quern works out its own sizes")));
            }
            _ if flags.grid.driver_options.is_some() => {
                let problem = "--driver-options is for plain .cl and .spv kernels";
                return Err(Failure::Usage(format!("{problem}; Quern chooses its own")));
            }
            (Kind::Bundle, false) => {
                refuse_compile_flags(&flags.compile.options(), &name)?;
                let bundle = Bundle::from_bytes(&bytes)
                    .map_err(|cause| Failure::Input(format!("cannot read `{name}`: {cause}")))?;
                expect_profiles(&bundle, &flags.compile.profiles, &name)?;
                let entry = choose(&bundle.entry_points().collect_vec(), wanted, &name)?;
                return Ok(File::Quern(Self::Compiled { bundle, entry }));
            }
            (Kind::Quern, false) => {}
        }
        let mut options = flags.compile.options();
        let checked = Box::new(source::check(path, text(bytes)?, &options)?);
        let names =
            checked.module.entries.iter().map(|it| it.interface.name.as_str()).collect_vec();
        let entry = choose(&names, wanted, &name)?;
        options.entry = Some(names[entry].into());
        Ok(File::Quern(Self::Source { checked, options, entry }))
    }

    pub fn interface(&self) -> &Interface {
        match self {
            Self::Source { checked, entry, .. } => &checked.module.entries[*entry].interface,
            Self::Compiled { bundle, entry } => {
                &bundle.builds[0].signature.entries[*entry].interface
            }
        }
    }

    /// Its entry point in a signature of [`Self::bundle`].
    pub(super) fn entry_in<'s>(&self, signature: &'s mut Signature) -> Result<&'s mut Entry> {
        let name = &self.interface().name;
        let entry = signature.entries.iter_mut().find(|entry| entry.interface.name == *name);
        entry.ok_or_else(|| {
            error!(Program, "the bundle is damaged: one of its builds lacks `{name}`")
        })
    }

    pub(super) fn bundle(
        &self,
        profile: Profile,
        forms: Forms,
        cache: Option<&Cache>,
    ) -> Result<Cow<'_, Bundle>, Failure> {
        match self {
            Self::Compiled { bundle, .. } => Ok(Cow::Borrowed(bundle)),
            Self::Source { checked, options, .. } => {
                let options = Options { profile, ..options.clone() };
                compiled::bundle(checked, &options, forms, None, cache).map(Cow::Owned)
            }
        }
    }

    pub(super) fn for_reference(&self) -> Option<reference::Subject<'_>> {
        let Self::Source { checked, options, entry } = self else { return None };
        let (sources, module) = (&checked.sources, &checked.module);
        Some(reference::Subject { sources, entry: &module.entries[*entry], float: options.float })
    }
}

/// `--target` takes the nearest build, but `--profile` means that very one.
pub fn expect_profiles(bundle: &Bundle, wanted: &[Profile], file: &str) -> Result<(), Failure> {
    let held = bundle.builds.iter().map(|build| build.signature.profile).collect_vec();
    match wanted.iter().find(|profile| !held.contains(profile)) {
        Some(profile) => Err(Failure::Input(format!(
            "`{file}` has no build for the profile `{profile}`; it has {}",
            held.iter().map(|it| format!("`{it}`")).join(", ")
        ))),
        None => Ok(()),
    }
}

fn refuse_compile_flags(options: &Options, bundle: &str) -> Result<(), Failure> {
    let given = [
        ("-D", !options.defines.is_empty()),
        ("--float", options.float != FloatMode::Default),
        ("--unchecked", options.unchecked),
        ("-O0", options.unscheduled),
        ("--no-fusion", options.unfused),
        ("--matrix-units", options.matrix_units != MatrixUnits::Off),
        ("--any-size", options.at_any_size),
        ("--specialize", !options.specialize.is_empty()),
        ("--tuning", !options.tuning.results.is_empty()),
    ];
    match given.iter().find(|(_, is_given)| *is_given) {
        Some((flag, _)) => Err(Failure::Usage(format!(
            "`{bundle}` is compiled already; give {flag} to `quern build`"
        ))),
        None => Ok(()),
    }
}

/// The position of the kernel that `--kernel` names, or of the only one.
pub fn choose(names: &[&str], wanted: Option<&str>, file: &str) -> Result<usize, Failure> {
    let listed = names.iter().map(|name| format!("`{name}`")).join(", ");
    match (wanted, names) {
        (_, []) => Err(Failure::Input(format!("`{file}` has no entry point to run"))),
        (None, [_]) => Ok(0),
        (None, _) => Err(Failure::Usage(format!(
            "`{file}` has several entry points; choose one with --kernel: {listed}"
        ))),
        (Some(wanted), _) => names.iter().position(|&name| name == wanted).ok_or_else(|| {
            Failure::Input(format!("`{file}` has no entry point `{wanted}`; it has {listed}"))
        }),
    }
}
