//! Other people's kernels, dressed as a bundle so that all else treats them as Quern's own.
//!
//! Nothing checks their accesses.

mod argument;

use clap::Args;
use itertools::Itertools;

use super::inputs::{Input, assign, expect_none_missing};
use super::subject::choose;
use super::{LaunchFlags, Subject};
use crate::bundle::Build;
use crate::cli::opencl_c::OpenClC;
use crate::cli::signature::print_kernels;
use crate::cli::{Failure, files};
use crate::diagnostic::Location;
use crate::reflect;
use crate::runtime::{Device, LoadOptions, Via};
use crate::signature::{
    self, Argument, DeviceTest, Dispatch, DriverOption, Entry, EntryKind, Interface, Need,
    Signature, Source, Stage, Step, Variant,
};
use crate::types::Formula;
use argument::{Bound, Given};

#[derive(Args, Clone)]
#[command(next_help_heading = "Plain .cl and .spv kernels")]
pub struct GridFlags {
    /// The number of work-items in one to three dimensions, innermost first
    #[arg(long, value_name = "X,Y,Z", value_parser = sizes)]
    global: Option<Sizes>,
    /// The size of a work-group [default: the kernel's, or the driver's choice]
    #[arg(long, value_name = "X,Y,Z", value_parser = sizes, requires = "global")]
    local: Option<Sizes>,
    /// More options for the driver's compiler, such as '-cl-std=CL2.0 -cl-fast-relaxed-math'
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    pub driver_options: Option<String>,
}

#[derive(Clone)]
struct Sizes(Vec<u32>);

pub enum PlainCode {
    Source(String),
    Spirv(Vec<u8>),
}

/// Reads the kernel's parameters and their arguments, and settles how it is to be loaded.
pub fn adopt(
    code: PlainCode,
    flags: &LaunchFlags,
    device: &Device,
    options: &mut LoadOptions,
) -> Result<(Subject, Vec<Input>), Failure> {
    let (file, compile) = (files::display_name(&flags.file), flags.compile.options());
    let (wanted, extra) = (flags.kernel.as_deref(), flags.grid.driver_options.as_deref());
    let mut source = None;
    let (kernels, via) = match &code {
        PlainCode::Source(text) => {
            let text = OpenClC::new(device, &flags.file, text, wanted, &flags.compile, extra)?;
            (source.insert(text).build(options)?, Via::Source)
        }
        PlainCode::Spirv(module) => {
            let kernels = reflect::from_spirv(module);
            (kernels.map_err(|cause| Failure::Input(format!("`{file}`: {cause}")))?, Via::Spirv)
        }
    };
    if flags.via.is_some_and(|wanted| wanted != via) {
        return Err(Failure::Usage(format!("--via cannot change the form that `{file}` is in")));
    }
    let names = kernels.iter().map(|kernel| kernel.name.as_str()).collect_vec();
    let kernel = &kernels[choose(&names, wanted, &file)?];
    if flags.signature.dump_signature {
        print_kernels(std::slice::from_ref(kernel))?;
    }
    let extra = extra.map(|text| DriverOption {
        text: text.into(),
        when: DeviceTest::ALWAYS,
        source_only: false,
        retry_only: false,
    });
    let rules = DriverOption::for_floats(compile.float).into_iter().chain(extra).collect();
    let (entry, inputs) = describe(kernel, flags, &file, source.as_ref(), rules)?;

    let (version, profile, float) = (signature::VERSION, compile.profile, compile.float);
    let signature = Signature { version, profile, float, entries: vec![entry] };
    let mut build = Build::new(signature, String::new());
    options.via = via;
    if let PlainCode::Spirv(module) = code {
        build.spirv.insert(kernel.name.clone(), module);
    }
    Ok((Subject::Compiled { bundle: build.into(), entry: 0 }, inputs))
}

/// An entry point of one dispatch, whose parameters have just the shapes of their arguments. SPIR-V
/// has no `source`.
fn describe(
    kernel: &reflect::Kernel,
    flags: &LaunchFlags,
    file: &str,
    source: Option<&OpenClC>,
    options: Vec<DriverOption>,
) -> Result<(Entry, Vec<Input>), Failure> {
    let (global, local) = flags.grid.resolve(kernel)?;
    let function = kernel.name.clone();
    let mut dispatch = Dispatch {
        function,
        arguments: Vec::new(),
        global,
        local,
        local_bytes: 0,
        has_effects: true,
        fills: None,
    };
    let (mut parameters, mut inputs) = (Vec::new(), Vec::new());

    let names = kernel.parameters.iter().enumerate();
    let names =
        names.map(|(i, it)| it.name.clone().unwrap_or_else(|| format!("arg{i}"))).collect_vec();
    let names = names.iter().map(String::as_str).collect_vec();
    let texts = assign("--input", &flags.inputs.values, &names, 0..names.len())?;
    let given = || kernel.parameters.iter().map(|it| &it.ty).zip(names.iter().copied());
    let missing = given().zip(&texts).filter(|(_, text)| text.is_none());
    expect_none_missing(missing.map(|((ty, name), _)| format!("{ty} {name}")))?;
    for ((ty, name), text) in given().zip(texts.into_iter().flatten()) {
        let argument = match (Given { name, ty, text, flags: &flags.inputs, source }).bind()? {
            Bound::Fixed(argument) => argument,
            Bound::Input(parameter, input) => {
                parameters.push(*parameter);
                inputs.push(input);
                Source::Named { name: name.into() }
            }
        };
        dispatch.arguments.push(Argument {
            ty: ty.to_string(),
            identifier: Some(name.into()),
            source: argument,
        });
    }

    let (name, dispatches) = (kernel.name.clone(), vec![dispatch]);
    let variant = Variant {
        name: "plain".into(),
        conditions: vec![],
        needs: vec![],
        options,
        scratch: vec![],
        dispatches,
    };
    let location = Location { file: file.into(), ..Location::default() };
    let stage = Stage {
        label: name.clone(),
        location,
        sizes: vec![],
        operations: None,
        variants: vec![variant],
    };
    let (doc, kind) = (String::new(), EntryKind::Kernel);
    let interface = Interface { name, doc, kind, parameters, requirements: vec![] };
    let (needs, steps) = (Need::of_interface(&interface), vec![Step::Stage(stage)]);
    Ok((
        Entry { interface, needs, steps, faults: vec![], builtins: vec![], extensions: vec![] },
        inputs,
    ))
}

impl GridFlags {
    pub fn is_given(&self) -> bool {
        self.global.is_some()
    }

    fn resolve(
        &self,
        kernel: &reflect::Kernel,
    ) -> Result<(Vec<Formula>, Option<Vec<u32>>), Failure> {
        let name = &kernel.name;
        let Some(Sizes(global)) = &self.global else {
            return Err(Failure::Usage(format!("the plain kernel `{name}` needs --global")));
        };
        let three = |sizes: &[u32]| [0, 1, 2].map(|i| sizes.get(i).copied().unwrap_or(1));
        let local = self.local.as_ref().map(|Sizes(local)| three(local)).or(kernel.group_size);
        if let Some(local) = local {
            if let Some(required) = kernel.group_size.filter(|&required| required != local) {
                let problem =
                    format!("`{name}` requires work-groups of {required:?}, found {local:?}");
                return Err(Failure::Input(problem));
            }
            if three(global).iter().zip(local).any(|(all, group)| all.checked_rem(group) != Some(0))
            {
                let problem =
                    format!("--global {global:?} is not a multiple of the group {local:?}");
                return Err(Failure::Input(problem));
            }
        }
        let local = local.map(|local| local[..global.len()].to_vec());
        Ok((global.iter().map(|&size| i64::from(size).into()).collect(), local))
    }
}

fn sizes(text: &str) -> Result<Sizes, &'static str> {
    let sizes =
        text.split([',', 'x']).map(|size| size.trim().parse().ok()).collect::<Option<Vec<_>>>();
    sizes.filter(|sizes| sizes.len() <= 3).map(Sizes).ok_or("expected one to three sizes: 640,480")
}
