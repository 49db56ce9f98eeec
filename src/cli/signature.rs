//! `--dump-signature`

use std::io::{self, Write};
use std::path::Path;

use itertools::Itertools;

use super::flags::CompileFlags;
use super::kind::Kind;
use super::opencl_c::OpenClC;
use super::{Failure, files, source};
use crate::bundle::Bundle;
use crate::compile::Options;
use crate::reflect;
use crate::runtime::{Device, LoadOptions};
use crate::signature::{Signature, text};

/// Prints the signatures in a file of any kind that has them. OpenCL C is read by the driver of
/// `device`, or else of the default one.
pub fn dump(path: &Path, flags: &CompileFlags, device: Option<&str>) -> Result<(), Failure> {
    let (name, bytes) = (files::display_name(path), files::read(path)?);
    let refuse =
        |cause: &dyn std::fmt::Display| Failure::Input(format!("cannot read `{name}`: {cause}"));
    let kernels = match Kind::of(path, &bytes) {
        Kind::Quern => {
            let options = flags.options();
            let checked = source::check(path, files::text(path, bytes)?, &options)?;
            let mut profiles = flags.all_profiles();
            profiles.extend(profiles.is_empty().then_some(options.profile));
            let signatures = profiles.into_iter().unique().map(|profile| {
                let options = Options { profile, ..options.clone() };
                let mut signature = source::lower(&checked, &options)?.signature;
                checked.shorten_paths(&mut signature, &options);
                Ok::<_, Failure>(signature)
            });
            return dump_signatures(&signatures.collect::<Result<Vec<_>, _>>()?);
        }
        Kind::Bundle => return dump_bundle(&Bundle::from_bytes(&bytes).map_err(|it| refuse(&it))?),
        Kind::OpenCl => {
            let (device, text) =
                (Device::named(device.unwrap_or_default())?, files::text(path, bytes)?);
            let source = OpenClC::new(&device, path, &text, None, &flags.options())?;
            Ok(source.build(&mut LoadOptions::default())?)
        }
        Kind::Spirv => reflect::from_spirv(&bytes),
        #[cfg(feature = "llvm")]
        Kind::Llvm => reflect::from_llvm(&name, &bytes),
        #[cfg(not(feature = "llvm"))]
        Kind::Llvm => return Err(refuse(&"this `quern` was built without the `llvm` feature")),
    };
    match kernels.map_err(|cause| refuse(&cause))? {
        kernels if kernels.is_empty() => Err(Failure::Input(format!("`{name}` defines no kernel"))),
        kernels => print(&reflect::describe(&kernels)),
    }
}

pub fn dump_bundle(bundle: &Bundle) -> Result<(), Failure> {
    dump_signatures(bundle.builds.iter().map(|build| &build.signature))
}

/// They are those of one program, for different profiles.
pub fn dump_signatures<'a>(
    signatures: impl IntoIterator<Item = &'a Signature>,
) -> Result<(), Failure> {
    print(&text::describe(&signatures.into_iter().collect_vec()))
}

fn print(text: &str) -> Result<(), Failure> {
    Ok(io::stdout().write_all(text.as_bytes())?)
}
