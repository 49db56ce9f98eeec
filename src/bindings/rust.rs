//! `--emit rust`: a method for each entry point, over this crate's runtime.

use itertools::Itertools;

use super::{
    BANNER, Named, Names, Structs, documentation, field_names, interfaces, is_among, printable,
};
use crate::bundle::Bundle;
use crate::output::Outline;
use crate::signature::{Field, FieldType, Interface, Parameter, ParameterKind, Record};
use crate::types::{Direction, Formula, Scalar, Symbol, Type};

/// These work as raw identifiers.
const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv pub \
    ref return static struct trait true try type typeof unsafe unsized use virtual where while yield";
/// These do not, or would make a parameter a pattern.
const RESERVED: &str = "_ crate self Self super None Some Ok Err BUNDLE";
/// The types and traits that the module names without a path.
const TYPES: &str = "From Kernels usize";

const UNLINTED: &str = "#[rustfmt::skip]
#[allow(dead_code, missing_docs, nonstandard_style, clippy::all, clippy::pedantic)]";

/// It has no inner attributes, so it serves for `include!` as well as for `mod`.
const OPENING: &str = r#"
/// The entry points, ready to launch on one device.
#[allow(dead_code)]
#[derive(Clone, Debug)]
pub struct Kernels {
    program: ::quern::Program,
}

/// For any bundle of the same source, such as one that is precompiled for this device.
impl From<::quern::Program> for Kernels {
    fn from(program: ::quern::Program) -> Self {
        Self { program }
    }
}

#[rustfmt::skip]
#[allow(dead_code, non_snake_case, clippy::all, clippy::pedantic)]"#;

const LOADING: &str = r#"
/// Loads the kernels onto a device. Its driver builds each when it is first launched.
#[allow(dead_code)]
pub fn load(device: &::quern::Device) -> ::quern::Result<Kernels> {
    load_with(device, ::quern::LoadOptions::default())
}

/// As [`load`], with a choice of route and cache.
#[allow(dead_code)]
pub fn load_with(
    device: &::quern::Device,
    options: ::quern::LoadOptions,
) -> ::quern::Result<Kernels> {
    device.load_with(&::quern::Bundle::from_bytes(BUNDLE)?, options).map(|program| Kernels { program })
}"#;

/// A module that holds the bundle.
pub fn rust_module(bundle: &Bundle) -> String {
    let mut code = Outline::new("    ");
    code.lines("", LOADING);
    code.line("");
    code.line("/// The compiled program, as in a `.qnb` file.");
    code.under("pub const BUNDLE: &[u8] = b\"\\", |code| {
        for bytes in
            bundle.to_bytes().split_inclusive(|&byte| byte == b'\n').flat_map(|it| it.chunks(80))
        {
            // A continued line loses the spaces that it starts with.
            let text = bytes.escape_ascii().to_string();
            let text = text.strip_prefix(' ').map_or(text.clone(), |rest| format!("\\x20{rest}"));
            code.line(text + "\\");
        }
    });
    code.line("\";");
    rust_methods(bundle) + &code.finish()
}

/// A module that has only the methods, and so changes only when an entry point's interface does.
pub fn rust_methods(bundle: &Bundle) -> String {
    let mut code = Outline::new("    ");
    code.line(format!("// {BANNER}"));
    let mut types = Names::new([].iter(), |name| is_reserved(name) || is_among(TYPES, name));
    let structs = Structs::new(bundle, |name| identifier(&types.fresh(name)));
    structs.0.iter().for_each(|(name, record)| write_struct(&mut code, name, record, &structs));
    code.lines("", OPENING);
    let mut methods = Names::new(interfaces(bundle).map(|it| &it.name), is_reserved);
    code.block("impl Kernels", |code| {
        for (position, interface) in interfaces(bundle).enumerate() {
            if position > 0 {
                code.line("");
            }
            write_methods(code, interface, &mut methods, &structs);
        }
    });
    code.finish()
}

fn is_reserved(name: &str) -> bool {
    is_among(RESERVED, name)
}

fn identifier(name: &str) -> String {
    if is_among(KEYWORDS, name) { format!("r#{name}") } else { name.to_owned() }
}

fn write_struct(code: &mut Outline, name: &str, record: &Record, structs: &Structs) {
    let names = field_names(record, is_reserved);
    let fields = || names.iter().map(|name| identifier(name)).zip(&record.fields);
    code.line("");
    code.lines("/// ", &without_doctests(printable(&record.doc)));
    code.lines("", UNLINTED);
    code.lines("", "#[derive(Clone, Copy, Debug, PartialEq)]\n#[repr(C)]");
    code.block(format!("pub struct {name}"), |code| {
        for (name, field) in fields() {
            let element = match &field.element {
                FieldType::Value(ty) => scalar_type(ty.scalar),
                FieldType::Record(inner) => structs.name_of(inner),
            };
            let array = |ty: String, extent: usize| format!("[{ty}; {extent}]");
            let ty = field.shape().into_iter().rfold(element.to_owned(), array);
            code.lines("/// ", &without_doctests(printable(&field.doc)));
            code.line(format!("pub {name}: {ty},"));
        }
    });
    code.line("");
    code.lines("", UNLINTED);
    code.block(format!("impl ::quern::Stored for {name}"), |code| {
        code.line(format!("const BYTES: usize = {};", record.size));
        code.line("");
        code.block("fn store(&self, bytes: &mut [u8])", |code| {
            for (name, Field { offset, .. }) in fields() {
                code.line(format!("::quern::Stored::store(&self.{name}, &mut bytes[{offset}..]);"));
            }
        });
        code.line("");
        code.block("fn load(bytes: &[u8]) -> Self", |code| {
            code.block("Self", |code| {
                for (name, Field { offset, .. }) in fields() {
                    code.line(format!("{name}: ::quern::Stored::load(&bytes[{offset}..]),"));
                }
            });
        });
    });
}

/// One method that allocates the outputs, unless only the caller knows their shapes, and one that
/// takes them.
fn write_methods(
    code: &mut Outline,
    interface: &Interface,
    methods: &mut Names,
    structs: &Structs,
) {
    let parameters = Named::all(interface, is_reserved);
    let (outputs, inputs): (Vec<_>, Vec<_>) = parameters.iter().partition(|it| it.is_output());
    let (allocated, shaped): (Vec<_>, Vec<_>) =
        outputs.iter().copied().partition(|it| can_allocate(interface, it.parameter));
    let name = methods.of(&interface.name);
    code.lines("/// ", &without_doctests(documentation(interface)));
    write_method(code, &name, interface, &[&inputs[..], &shaped].concat(), &allocated, structs);
    if !allocated.is_empty() {
        code.line("");
        code.line(format!("/// As `{name}`, into outputs that the caller has."));
        let name = methods.fresh(&format!("{}_into", interface.name));
        write_method(code, &name, interface, &[inputs, outputs].concat(), &[], structs);
    }
}

/// `cargo test` would run a code block in a doc comment as Rust, so one that may hold any is quoted.
fn without_doctests(doc: String) -> String {
    if !["```", "~~~", "    "].iter().any(|start| doc.contains(start)) {
        return doc;
    }
    let longest = doc.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{doc}\n{fence}")
}

/// Whether the inputs settle the shape of an output.
fn can_allocate(interface: &Interface, output: &Parameter) -> bool {
    let inputs = || interface.parameters.iter().filter(|it| it.direction != Direction::Out);
    let is_element = |it: &Parameter| matches!(it.kind, ParameterKind::Element { .. });
    if is_element(output) {
        return inputs().any(is_element);
    }
    let mut known = inputs().map(|input| Symbol::Name(input.name.clone())).collect_vec();
    let solve = |known: &[Symbol]| {
        inputs().flat_map(|input| input.kind.extents()).find_map(|extent| {
            let unknown = extent.symbols().into_iter().filter(|it| !known.contains(it));
            unknown.exactly_one().ok().filter(|it| extent.is_linear_in(it)).cloned()
        })
    };
    while let Some(solved) = solve(&known) {
        known.push(solved);
    }
    output.kind.extents().iter().flat_map(Formula::symbols).all(|it| known.contains(it))
}

fn write_method(
    code: &mut Outline,
    name: &str,
    interface: &Interface,
    given: &[&Named],
    allocated: &[&Named],
    structs: &Structs,
) {
    let parameters = given.iter().map(|Named { name, parameter }| {
        let borrow = match parameter.kind {
            ParameterKind::Value { .. } | ParameterKind::Sampler { .. } => "",
            _ if parameter.is_struct_value() => "",
            _ => "&",
        };
        format!(", {}: {borrow}{}", identifier(name), type_of(parameter, structs))
    });
    let results = tuple(allocated.iter().map(|it| type_of(it.parameter, structs)));
    let (name, parameters) = (identifier(name), parameters.format(""));
    code.block(format!("pub fn {name}(&self{parameters}) -> ::quern::Result<{results}>"), |code| {
        let binding = if allocated.is_empty() { "" } else { "let outputs = " };
        code.under(format!("{binding}self.program.kernel({:?})?.call()", interface.name), |code| {
            for Named { name, parameter } in given {
                let value = match parameter.is_struct_value() {
                    true => format!("&*::quern::Stored::to_bytes(&{})", identifier(name)),
                    false => identifier(name),
                };
                code.line(format!(".arg({:?}, {value})", parameter.name));
            }
            code.line(".launch()?;");
        });
        let results = allocated.iter().map(|Named { parameter, .. }| {
            let is_image = matches!(parameter.kind, ParameterKind::Image { .. });
            let kind = if is_image { "image" } else { "tensor" };
            let cast = if parameter.record.is_some() { "structs" } else { "typed" };
            format!("outputs.{kind}({:?})?.{cast}()?", parameter.name)
        });
        code.line(format!("Ok({})", tuple(results)));
    });
}

/// One item stands alone.
fn tuple(items: impl ExactSizeIterator<Item = String>) -> String {
    if items.len() == 1 { items.collect() } else { format!("({})", items.format(", ")) }
}

fn type_of(parameter: &Parameter, structs: &Structs) -> String {
    match parameter.record.as_ref().map(|record| structs.name_of(record)) {
        Some(name) if parameter.is_struct_value() => return name.into(),
        Some(name) => return format!("::quern::TensorOf<{name}>"),
        None => {}
    }
    match parameter.kind {
        ParameterKind::Value { element: Type { scalar, lanes: 1 } } => scalar_type(scalar).into(),
        ParameterKind::Value { element } => {
            format!("[{}; {}]", scalar_type(element.scalar), element.lanes)
        }
        ParameterKind::Tensor { element, .. } | ParameterKind::Element { element } => {
            format!("::quern::TensorOf<{}>", scalar_type(element.scalar))
        }
        ParameterKind::Image { element, .. } => format!("::quern::ImageOf<{element}>"),
        ParameterKind::Sampler { .. } => "::quern::Sampler".into(),
    }
}

fn scalar_type(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::F16 => "::quern::half::f16",
        Scalar::BF16 => "::quern::half::bf16",
        _ => scalar.name(),
    }
}
