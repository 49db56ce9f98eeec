//! `--emit python`: one typed module over PyOpenCL and NumPy.

use itertools::Itertools;

use super::{BANNER, Named, Names, Structs, documentation, interfaces, is_among, printable};
use crate::bundle::{Build, Bundle, Driver};
use crate::output::Outline;
use crate::signature::{FieldType, Interface, Parameter, ParameterKind, Record};
use crate::types::{Scalar, Type};

/// Each may import from those before it.
const SUPPORT: [&str; 16] = [
    include_str!("shared.py"),
    include_str!("errors.py"),
    include_str!("formulas.py"),
    include_str!("devices.py"),
    include_str!("arguments.py"),
    include_str!("structs.py"),
    include_str!("binding.py"),
    include_str!("transfer.py"),
    include_str!("cache.py"),
    include_str!("script.py"),
    include_str!("kernels.py"),
    include_str!("host.py"),
    include_str!("walk.py"),
    include_str!("run.py"),
    include_str!("plan.py"),
    include_str!("launch.py"),
];

const KEYWORDS: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise \
    return try while with yield";
/// The module's own globals and the built-ins that it uses, but for those that start with `_`.
const GLOBALS: &str = "Any ArgumentError ArithmeticError AttributeError BufferError DriverError \
    FaultError IndexError NDArray OSError OverflowError RuntimeError RuntimeWarning TypeError \
    UnsupportedError ValueError abc abs all annotations any bool bytes cl cla dataclasses \
    default_queue dict enumerate float functools getattr hasattr id int isinstance iter \
    json len list map math max memoryview min next np operator os property range re reversed set \
    setattr sorted str sum super threading tuple type typing vars warnings zip";

/// A module that holds the bundle's signatures, OpenCL C and binaries.
pub fn python_module(bundle: &Bundle) -> String {
    let mut names = Names::new(interfaces(bundle).map(|it| &it.name), is_reserved_global);
    let functions = interfaces(bundle).map(|it| (names.of(&it.name), it)).collect_vec();
    let structs = Structs::new(bundle, |name| names.fresh(name));
    // It came later than the other public names, and so must not displace an author's.
    let host_of = names.fresh("host_of");

    let mut code = Outline::new("    ");
    code.line(format!("\"\"\"Kernels over PyOpenCL and NumPy. {BANNER}\"\"\""));
    code.line("");
    write_imports(&mut code);
    code.under("__all__ = [", |code| {
        let own =
            ["ArgumentError", "DriverError", "FaultError", "UnsupportedError", "default_queue"];
        let names = own.into_iter().chain(functions.iter().map(|(name, _)| name.as_str()));
        let names = names.chain(structs.0.iter().map(|(name, _)| name.as_str())).chain([&*host_of]);
        names.for_each(|name| code.line(format!("{name:?},")));
    });
    code.line("]");
    structs.0.iter().for_each(|(name, record)| write_struct(&mut code, name, record, &structs));
    for (name, interface) in &functions {
        write_function(&mut code, name, interface);
    }
    write_aliases(&mut code, &functions);
    for part in SUPPORT {
        code.lines("", &format!("\n\n{}", split_imports(part).1));
    }
    code.lines("", &format!("\n\n{host_of} = _host_of\n"));
    code.under("_BUILDS = [", |code| bundle.builds.iter().for_each(|it| write_build(code, it)));
    code.line("]");
    code.finish()
}

/// The module's private names all start with an underscore, and only Python's own end with one.
fn is_reserved_global(name: &str) -> bool {
    let is_private = name.starts_with('_') && !name.ends_with('_');
    let is_special = name.starts_with("__") && name.ends_with("__") && !name.ends_with("___");
    is_private || is_special || is_among(KEYWORDS, name) || is_among(GLOBALS, name)
}

fn is_reserved_parameter(name: &str) -> bool {
    is_among(KEYWORDS, name) || is_among("queue _call _BUILDS __debug__", name)
}

/// A support file's imports from outside its package, and the code after all of its imports.
fn split_imports(part: &str) -> (Vec<&str>, String) {
    let is_import = |line: &str| line.starts_with("import ") || line.starts_with("from ");
    let paragraphs = part.split("\n\n").skip(1).collect_vec();
    let (imports, code) = paragraphs.split_at(paragraphs.partition_point(|it| is_import(it)));
    let outside = imports.iter().filter(|paragraph| !paragraph.starts_with("from ."));
    (outside.flat_map(|paragraph| paragraph.lines()).collect(), code.join("\n\n").trim().into())
}

fn write_imports(code: &mut Outline) {
    let group = |line: &str| match line {
        _ if line.contains("__future__") => 0,
        _ if line.contains("numpy") || line.contains("pyopencl") => 2,
        _ => 1,
    };
    let imports = SUPPORT.into_iter().flat_map(|part| split_imports(part).0).unique();
    let imports = imports.sorted_by_key(|&line| (group(line), line.starts_with("from"), line));
    for (_, lines) in &imports.chunk_by(|line| group(line)) {
        lines.chain([""]).for_each(|line| code.line(line));
    }
}

fn write_struct(code: &mut Outline, name: &str, record: &Record, structs: &Structs) {
    let formats = record.fields.iter().map(|field| {
        let element = match &field.element {
            FieldType::Value(ty) => format!("np.{}", numpy_type(ty.scalar)),
            FieldType::Record(inner) => structs.name_of(inner).into(),
        };
        match &field.shape()[..] {
            [] => element,
            [only] => format!("({element}, ({only},))"),
            shape => format!("({element}, ({}))", shape.iter().format(", ")),
        }
    });
    let fields = || record.fields.iter();
    code.line("");
    code.lines("#: ", &printable(&record.doc));
    code.under(format!("{name}: np.dtype[np.void] = np.dtype({{"), |code| {
        code.line(format!("\"names\": [{}],", fields().map(|it| string(&it.name)).format(", ")));
        code.line(format!("\"formats\": [{}],", formats.format(", ")));
        code.line(format!("\"offsets\": [{}],", fields().map(|it| it.offset).format(", ")));
        code.line(format!("\"itemsize\": {},", record.size));
    });
    code.line("})");
}

/// Where a call's tensors and images are, which decides where its outputs are allocated.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Host,
    Device,
    Either,
}

fn write_function(code: &mut Outline, name: &str, interface: &Interface) {
    let parameters = Named::all(interface, is_reserved_parameter);
    code.lines("", "\n\n");
    if parameters.iter().any(|it| is_array(it.parameter)) {
        for side in [Side::Host, Side::Device] {
            code.line("@typing.overload");
            write_heading(code, name, &parameters, side, ": ...");
        }
    }
    write_heading(code, name, &parameters, Side::Either, ":");
    let doc = documentation(interface).replace('\\', "\\\\").replace('"', "\\\"");
    code.lines("    ", &format!("\"\"\"{doc}\n\"\"\""));
    let arguments = parameters.iter().map(|it| format!(", {}", it.name)).join("");
    code.line(format!("    return _call(_BUILDS, {:?}, queue{arguments})", interface.name));
}

fn write_heading(code: &mut Outline, name: &str, parameters: &[Named], side: Side, end: &str) {
    let (outputs, inputs): (Vec<_>, Vec<_>) = parameters.iter().partition(|it| it.is_output());
    // With no array to go in, only a given output can put a call on the device.
    let needs_outputs = side == Side::Device && !inputs.iter().any(|it| is_array(it.parameter));
    code.under(format!("def {name}("), |code| {
        for Named { name, parameter } in inputs {
            code.line(format!("{name}: {},", type_of(parameter, side)));
        }
        for Named { name, parameter } in outputs {
            let default = if needs_outputs { "" } else { " | None = None" };
            code.line(format!("{name}: {}{default},", type_of(parameter, side)));
        }
        code.lines("", "*,\nqueue: cl.CommandQueue | None = None,");
    });
    let written = parameters.iter().filter(|it| it.parameter.direction.is_written());
    let result = match &written.map(|it| type_of(it.parameter, side)).collect_vec()[..] {
        _ if side == Side::Either => "Any".to_owned(),
        [] => "None".to_owned(),
        [only] => only.clone(),
        several => format!("tuple[{}]", several.join(", ")),
    };
    code.line(format!(") -> {result}{end}"));
}

fn is_array(parameter: &Parameter) -> bool {
    !matches!(parameter.kind, ParameterKind::Value { .. } | ParameterKind::Sampler { .. })
        && !parameter.is_struct_value()
}

fn type_of(parameter: &Parameter, side: Side) -> String {
    let (host, device) = match parameter.kind {
        _ if parameter.is_struct_value() => {
            return "abc.Mapping[str, Any] | tuple[Any, ...] | np.void | NDArray[Any]".into();
        }
        _ if parameter.record.is_some() => ("NDArray[Any]".into(), "cla.Array"),
        ParameterKind::Value { element } => return value_type(element),
        ParameterKind::Sampler { .. } => return "str".into(),
        ParameterKind::Tensor { element, .. } | ParameterKind::Element { element } => {
            (format!("NDArray[np.{}]", numpy_type(element.scalar)), "cla.Array")
        }
        ParameterKind::Image { .. } => ("NDArray[Any]".into(), "cl.Image"),
    };
    match side {
        Side::Host => host,
        Side::Device => device.into(),
        Side::Either => format!("{host} | {device}"),
    }
}

fn value_type(Type { scalar, lanes }: Type) -> String {
    let lane = match scalar {
        Scalar::Bool => "bool",
        _ if scalar.is_float() => "float",
        _ => "int",
    };
    match (lanes, numpy_type(Type::from(scalar).computed_as().scalar)) {
        (1, numpy) => format!("{lane} | np.{numpy}"),
        (_, numpy) => format!("abc.Sequence[{lane}] | NDArray[np.{numpy}]"),
    }
}

fn numpy_type(scalar: Scalar) -> String {
    match scalar {
        Scalar::Bool => "bool_".into(),
        Scalar::BF16 => "uint16".into(),
        _ if scalar.is_float() => format!("float{}", scalar.bits()),
        _ if scalar.is_signed() => format!("int{}", scalar.bits()),
        _ => format!("uint{}", scalar.bits()),
    }
}

/// Lets `module.max` find `max_`, without hiding the built-in from the module's own code.
fn write_aliases(code: &mut Outline, functions: &[(String, &Interface)]) {
    let renamed = functions.iter().filter(|(name, interface)| *name != interface.name);
    let aliases =
        renamed.map(|(name, interface)| format!("{:?}: {name}", interface.name)).join(", ");
    if aliases.is_empty() {
        return;
    }
    code.lines("", "\n\nif not typing.TYPE_CHECKING:\n\n    def __getattr__(_name):");
    code.line(format!("        if _found := {{{aliases}}}.get(_name):"));
    code.line("            return _found");
    code.line("        raise AttributeError(f\"module {__name__!r} has no attribute {_name!r}\")");
}

fn write_build(code: &mut Outline, build: &Build) {
    let entries = &build.signature.entries;
    code.under("_Build(", |code| {
        let json = serde_json::json!({ "devices": build.devices, "signature": build.signature });
        for characters in &json.to_string().chars().chunks(72) {
            code.line(string(&characters.collect::<String>()));
        }
        code.under(", {", |code| {
            for (function, source) in build.sources() {
                code.under(format!("{function:?}: ("), |code| {
                    source.split_inclusive('\n').for_each(|line| code.line(string(line)));
                });
                code.line("),");
            }
        });
        code.under("}, {", |code| {
            for entry in entries {
                let messages = entry.faults.iter().map(|site| string(&site.fault.template()));
                code.line(format!("{:?}: [{}],", entry.interface.name, messages.format(", ")));
            }
        });
        code.under("}, {", |code| {
            for (Driver { platform, device, version }, binaries) in &build.binaries {
                let driver = [platform, device, version].map(|it| string(it)).join(", ");
                for (function, binary) in binaries {
                    code.under(format!("({driver}, {function:?}): ("), |code| {
                        let hex = |row: &[u8]| format!("\"{:02x}\"", row.iter().format(""));
                        binary.chunks(40).for_each(|row| code.line(hex(row)));
                    });
                    code.line("),");
                }
            }
        });
        code.line("},");
    });
    code.line("),");
}

/// JSON's escapes are all Python's too.
fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
