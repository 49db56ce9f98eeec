//! Other people's kernels, dressed as a bundle so that all else treats them as Quern's own.
//!
//! Nothing checks their accesses. A pointer takes a packed tensor of any shape, and is an `inout`
//! unless it is known to be `const`. A `local` pointer takes a number of bytes.

use clap::Args;
use itertools::Itertools;

use super::inputs::{Input, InputFlags, assign, expect_none_missing, is_bare};
use super::subject::choose;
use super::{LaunchFlags, Subject};
use crate::builtin::{AddressSpace, CType, ImageAccess, Pointer};
use crate::bundle::Build;
use crate::cli::opencl_c::{OpenClC, Resolved};
use crate::cli::signature::print_kernels;
use crate::cli::{Failure, files};
use crate::diagnostic::Location;
use crate::error::{Error, Result, bail};
use crate::reflect;
use crate::runtime::{Device, LoadOptions, Via};
use crate::signature::{
    self, Argument, DeviceTest, Dispatch, DriverOption, Entry, EntryKind, Interface, Need,
    Parameter, ParameterKind, Signature, Source, Stage, Step, Variant,
};
use crate::tensor::Tensor;
use crate::types::{Direction, Formula, Scalar};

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
        let (meant, size) = resolve(ty, source)?;
        let about = |error: Error| error.about(format_args!("`{ty} {name}`"));
        let argument = match &meant {
            CType::Pointer(pointer) if pointer.space == AddressSpace::Local => {
                let bytes: u32 = text.trim().parse().map_err(|_| {
                    Failure::Input(format!("`{ty} {name}` takes a number of bytes, found `{text}`"))
                })?;
                Source::Formula { formula: i64::from(bytes).into(), scalar: Scalar::I64 }
            }
            CType::Named(_) => {
                let value = load_typed(name, ty, text, &flags.inputs)?.to_packed()?;
                let bytes = fit(&value, size).map_err(about)?;
                Source::Table { scalar: Scalar::U8, bits: bytes.into_iter().map_into().collect() }
            }
            _ => {
                let (parameter, input) =
                    bind(name, &meant, size, text, &flags.inputs, source.is_none())?;
                parameters.push(parameter);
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

/// A type with any `typedef` of numbers seen through, and the size of any other type that it names.
fn resolve(ty: &CType, source: Option<&OpenClC>) -> Result<(CType, Option<usize>)> {
    Ok(match (ty, source) {
        (CType::Named(name), Some(source)) => match source.resolve(name)? {
            Resolved::Number(number) => (number.into(), None),
            Resolved::Bytes(size) => (ty.clone(), Some(size)),
        },
        (CType::Pointer(pointer), _) if pointer.space != AddressSpace::Local => {
            // An incomplete type has no size to check.
            let (pointee, size) =
                resolve(&pointer.pointee, source).unwrap_or((pointer.pointee.clone(), None));
            (CType::Pointer(Pointer { pointee, ..**pointer }.into()), size)
        }
        _ => (ty.clone(), None),
    })
}

/// `size` is that of what a pointer points to, if its type does not say.
fn bind(
    name: &str,
    ty: &CType,
    size: Option<usize>,
    text: &str,
    flags: &InputFlags,
    is_spirv: bool,
) -> Result<(Parameter, Input)> {
    let parameter = |is_written, kind| {
        let direction = if is_written { Direction::InOut } else { Direction::In };
        Parameter { name: name.into(), doc: String::new(), direction, kind, record: None }
    };
    let load = |bare| flags.load(text, &format!("--input {name}"), bare);
    let extents = |array: &Tensor, rank| {
        array.shape().iter().take(rank).map(|&extent| Formula::from(extent as i64)).collect()
    };
    let by_value = match ty {
        CType::Pointer(pointer) => {
            let array = match pointer.pointee {
                // LLVM gives SPIR-V a pointer to bytes wherever it does not know better.
                CType::Value(element) if !(is_spirv && element == Scalar::I8.into()) => {
                    let mut loaded = load(element.scalar)?;
                    if loaded.is_picture && element.lanes == 4 {
                        loaded.tensor = loaded.tensor.widen_picture(4)?;
                    }
                    if element.lanes == 3 && loaded.tensor.shape().last() == Some(&3) {
                        let found = loaded.tensor.view();
                        bail!(
                            Argument,
                            "`{ty} {name}` has three lanes in the room of four, so its last axis \
                             must be padded to 4; found {found}"
                        );
                    }
                    // SPIR-V's integers have no sign, and C sees any memory as bytes.
                    let found = loaded.tensor.scalar();
                    let is_same =
                        is_spirv && found.is_unsigned() && found.signed() == element.scalar;
                    let is_bytes = element.padded_size() == 1 && !flags.cast;
                    match is_same || is_bytes {
                        true => loaded.tensor,
                        false => flags.convert(name, loaded, element.scalar)?,
                    }
                }
                CType::Value(_) => load(Scalar::U8)?.tensor,
                _ => {
                    let array = load_typed(name, ty, text, flags)?;
                    if let Some(size) = size
                        && let width = array.scalar().size()
                        && !(size.is_multiple_of(width)
                            && (array.len() * width).is_multiple_of(size))
                    {
                        let found = array.view();
                        bail!(
                            Argument,
                            "`{ty} {name}` has elements of {size} bytes, found {found}"
                        );
                    }
                    array
                }
            };
            let (element, extents) = (array.scalar().into(), extents(&array, usize::MAX));
            let kind = ParameterKind::Tensor { element, extents, layout: None };
            let is_written = pointer.space != AddressSpace::Constant && !pointer.is_const;
            return Ok((parameter(is_written, kind), Input::Array(array.to_packed()?)));
        }
        CType::Image(found) if found.kind().is_some() => {
            let (image, array) = (found.kind().expect("it has one"), load(Scalar::F32)?.tensor);
            let element = match array.scalar() {
                signed if signed.is_signed() => Scalar::I32,
                Scalar::U32 => Scalar::U32,
                _ => Scalar::F32,
            };
            let kind =
                ParameterKind::Image { image, element, extents: extents(&array, image.rank()) };
            let is_written = found.access() != ImageAccess::ReadOnly;
            return Ok((parameter(is_written, kind), Input::Array(array)));
        }
        CType::Value(element) => ParameterKind::Value { element: *element },
        CType::Sampler => ParameterKind::Sampler { limits: Default::default() },
        _ => bail!(Argument, "there is no way to give `{ty} {name}` on the command line"),
    };
    let parameter = parameter(false, by_value);
    flags.input(&parameter, text).map(|input| (parameter, input))
}

/// Data for a struct or `void`, which cannot give bare numbers a type.
fn load_typed(name: &str, ty: &CType, text: &str, flags: &InputFlags) -> Result<Tensor> {
    if is_bare(text, Scalar::F64) || is_bare(text, Scalar::U64) {
        let example = format!("{name}=2xf32=1,2");
        bail!(Argument, "the type of `{ty} {name}` is not known; give one, as in `{example}`");
    }
    Ok(flags.load(text, &format!("--input {name}"), Scalar::U8)?.tensor)
}

/// The bytes of a value, for a type of `size` bytes. Three lanes may take the room of four.
fn fit(value: &Tensor, size: Option<usize>) -> Result<Vec<u8>> {
    let mut bytes = value.as_bytes()?.to_vec();
    match size {
        Some(size) if value.len() == 3 && size == 4 * value.scalar().size() => {
            bytes.resize(size, 0)
        }
        Some(size) if size != bytes.len() => {
            bail!(Argument, "it takes {size} bytes, found {} in {}", bytes.len(), value.view())
        }
        _ => {}
    }
    Ok(bytes)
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
