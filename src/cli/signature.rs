//! `--dump-signature`

use std::io::{self, Write};
use std::path::Path;

use clap::Args;
use itertools::Itertools;

use super::flags::CompileFlags;
use super::kind::Kind;
use super::launch::{Data, Input, InputFlags, bind, choose, expect_profiles};
use super::opencl_c::OpenClC;
use super::{Failure, files, source};
use crate::bundle::Bundle;
use crate::compile::{Checked, Options};
use crate::reflect;
use crate::runtime::{Device, LoadOptions};
use crate::signature::Signature;
use crate::signature::text::{self, Style};

#[derive(Args, Clone, Copy)]
pub struct SignatureFlags {
    /// Print the signatures first
    #[arg(long)]
    pub dump_signature: bool,
    /// Add each variant's conditions, launches and arguments to the signatures
    #[arg(short, long, requires = "dump_signature")]
    pub verbose: bool,
}

/// What to print of a file of any kind that has signatures.
pub struct Dump<'a> {
    pub path: &'a Path,
    pub kernel: Option<&'a str>,
    pub is_verbose: bool,
    pub compile: &'a CompileFlags,
    pub inputs: &'a InputFlags,
    /// The one whose driver reads OpenCL C, or else the default one does.
    pub device: Option<&'a str>,
    pub driver_options: Option<&'a str>,
}

impl Dump<'_> {
    pub fn run(&self) -> Result<(), Failure> {
        let (path, name) = (self.path, files::display_name(self.path));
        let bytes = files::read(path)?;
        let refuse = |cause: &dyn std::fmt::Display| {
            Failure::Input(format!("cannot read `{name}`: {cause}"))
        };
        let mut profiles = self.compile.all_profiles().into_iter().unique().collect_vec();
        let kernels = match Kind::of(path, &bytes) {
            Kind::Quern => {
                let options = self.compile.options();
                let checked = source::check(path, files::text(path, bytes)?, &options)?;
                profiles.extend(profiles.is_empty().then_some(options.profile));
                let lower = |profile| of_source(&checked, &Options { profile, ..options.clone() });
                return self.signatures(profiles.into_iter().map(lower).try_collect()?, &name);
            }
            Kind::Bundle => {
                let bundle = Bundle::from_bytes(&bytes).map_err(|it| refuse(&it))?;
                expect_profiles(&bundle, &self.compile.profiles, &name)?;
                let signatures = match &profiles[..] {
                    [] => of_bundle(&bundle),
                    asked => {
                        asked.iter().map(|&it| bundle.build_for(it).signature.clone()).collect()
                    }
                };
                return self.signatures(signatures, &name);
            }
            Kind::OpenCl => {
                let device = Device::named(self.device.unwrap_or_default())?;
                let text = files::text(path, bytes)?;
                let source =
                    OpenClC::new(&device, path, &text, None, self.compile, self.driver_options)?;
                Ok(source.build(&mut LoadOptions::default())?)
            }
            Kind::Spirv => reflect::from_spirv(&bytes),
            #[cfg(feature = "llvm")]
            Kind::Llvm => reflect::from_llvm(&name, &bytes),
            #[cfg(not(feature = "llvm"))]
            Kind::Llvm => return Err(refuse(&"this `quern` was built without the `llvm` feature")),
        };
        self.kernels(&kernels.map_err(|cause| refuse(&cause))?, &name)
    }

    fn signatures(&self, mut signatures: Vec<Signature>, file: &str) -> Result<(), Failure> {
        let has_inputs = !self.inputs.values.is_empty();
        if self.kernel.is_none() && !has_inputs {
            return print_signatures(&signatures, self.is_verbose);
        }
        let entries = &signatures[0].entries;
        let names = entries.iter().map(|entry| entry.interface.name.as_str()).collect_vec();
        let interface = entries[choose(&names, self.kernel, file)?].interface.clone();
        keep_only(&mut signatures, &interface.name);
        if !has_inputs {
            return print_signatures(&signatures, self.is_verbose);
        }
        print_call(&signatures, self.inputs.read(&interface, Data::Unused), self.is_verbose)
            .map(drop)
    }

    fn kernels(&self, kernels: &[reflect::Kernel], file: &str) -> Result<(), Failure> {
        if kernels.is_empty() {
            return Err(Failure::Input(format!("`{file}` defines no kernel")));
        }
        if !self.inputs.values.is_empty() {
            return Err(Failure::Usage(format!("`{file}` has no sizes for --input to fill in")));
        }
        let names = kernels.iter().map(|kernel| kernel.name.as_str()).collect_vec();
        match self.kernel {
            Some(_) => print_kernels(&kernels[choose(&names, self.kernel, file)?..][..1]),
            None => print_kernels(kernels),
        }
    }
}

pub fn of_source(checked: &Checked, options: &Options) -> Result<Signature, Failure> {
    let mut signature = source::lower(checked, options)?.signature;
    checked.shorten_paths(&mut signature, options);
    Ok(signature)
}

pub fn of_bundle(bundle: &Bundle) -> Vec<Signature> {
    bundle.builds.iter().map(|build| build.signature.clone()).collect()
}

pub fn keep_only(signatures: &mut [Signature], name: &str) {
    signatures.iter_mut().for_each(|it| it.entries.retain(|entry| entry.interface.name == name));
}

/// They are those of one program, for different profiles.
pub fn print_signatures<'a>(
    signatures: impl IntoIterator<Item = &'a Signature>,
    is_verbose: bool,
) -> Result<(), Failure> {
    print(&text::describe(signatures, Style { is_verbose, values: None }))
}

/// Prints one entry point with the numbers that its inputs give, and hands those back. If they are
/// wrong, it is printed without, since it is then most wanted.
pub fn print_call(
    signatures: &[Signature],
    inputs: crate::error::Result<Vec<Input>>,
    is_verbose: bool,
) -> Result<Vec<Input>, Failure> {
    let entry = &signatures[0].entries[0];
    match inputs.and_then(|inputs| Ok((bind(&entry.interface, &inputs)?, inputs))) {
        Ok((binding, inputs)) => {
            let style = Style {
                is_verbose,
                values: Some(&|symbol| binding.value_of(&entry.interface, symbol)),
            };
            print(&text::describe(signatures, style)).map(|()| inputs)
        }
        Err(error) => print_signatures(signatures, is_verbose).and(Err(error.into())),
    }
}

pub fn print_kernels(kernels: &[reflect::Kernel]) -> Result<(), Failure> {
    print(&reflect::describe(kernels))
}

fn print(text: &str) -> Result<(), Failure> {
    Ok(io::stdout().write_all(text.as_bytes())?)
}
