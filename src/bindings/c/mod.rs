//! `--emit c`: one header, for C99 and C++17, that needs only OpenCL.
//!
//! Every parameter's name starts with `arg_`, since no list could hold all of C's macros.

mod structs;
mod tables;

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::{BANNER, Names, Structs, documentation, interfaces};
use crate::bundle::Bundle;
use crate::output::Outline;
use crate::signature::{Interface, Parameter, ParameterKind};
use crate::types::{Direction, Scalar, Type};

const API: &str = include_str!("api.h");
/// Each may include those before it.
const SUPPORT: [&str; 14] = [
    include_str!("tables.h"),
    include_str!("formula.h"),
    include_str!("views.h"),
    include_str!("accept.h"),
    include_str!("bind.h"),
    include_str!("device.h"),
    include_str!("cache.h"),
    include_str!("build.h"),
    include_str!("memory.h"),
    include_str!("kept.h"),
    include_str!("host.h"),
    include_str!("dispatch.h"),
    include_str!("steps.h"),
    include_str!("launch.h"),
];

/// A header that holds the bundle's signatures, OpenCL C and binaries. Each function's name is `prefix`, made
/// an identifier, then an underscore and the entry point's name.
pub fn c_header(bundle: &Bundle, prefix: &str) -> String {
    let prefix = identifier(prefix);
    let mut code = Outline::new("    ");
    code.line(format!("/* {BANNER} */\n"));
    code.lines(
        "",
        &format!("\n#ifndef QUERN_KERNELS_{prefix}\n#define QUERN_KERNELS_{prefix}\n\n"),
    );
    write_release_check(&mut code);
    write_support(&mut code, API);
    let mut names = Names::new(interfaces(bundle).map(|it| &it.name), |_| false);
    let structs = Structs::new(bundle, |name| format!("{prefix}_{}", names.fresh(name)));
    structs.0.iter().for_each(|(name, record)| structs::declare(&mut code, name, record, &structs));
    for interface in interfaces(bundle) {
        write_comment(&mut code, &documentation(interface));
        code.line(format!("{};", prototype(&prefix, interface, &structs)));
        code.line("");
    }
    code.lines("", "/* An application needs nothing below this line. */\n\n");
    SUPPORT.into_iter().for_each(|part| write_support(&mut code, part));
    for (position, interface) in interfaces(bundle).enumerate() {
        code.block(prototype(&prefix, interface, &structs), |code| {
            tables::write_entry(code, bundle, position);
            let pointers = interface.parameters.iter().map(pointer_to).chain(["NULL".into()]);
            code.line(format!("const void *const arguments[] = {{{}}};", pointers.format(", ")));
            code.line("return quern_run(host, &entry, arguments);");
        });
        code.line("");
    }
    code.line(format!("#endif /* QUERN_KERNELS_{prefix} */"));
    code.finish()
}

fn identifier(text: &str) -> String {
    let name = text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let is_ours = name.split('_').next().is_some_and(|word| word.eq_ignore_ascii_case("quern"));
    if name.starts_with(char::is_alphabetic) && !is_ours { name } else { format!("k{name}") }
}

/// Headers in one translation unit share the support code of the first, so theirs must be the same.
fn write_release_check(code: &mut Outline) {
    let digest = Sha256::digest([API, &SUPPORT.concat()].concat());
    let digest = format!("0x{:02x}", digest[..3].iter().format(""));
    code.line(format!("#if defined(QUERN_SUPPORT) && QUERN_SUPPORT != {digest}"));
    code.line("#error \"Headers from different releases of Quern cannot be included together.\"");
    code.lines("", &format!("#endif\n#define QUERN_SUPPORT {digest}\n\n"));
}

fn write_support(code: &mut Outline, part: &str) {
    let paragraphs = part.split("\n\n").filter(|paragraph| !paragraph.starts_with("#include \""));
    code.lines("", &(paragraphs.format("\n\n").to_string() + "\n"));
}

/// Neither a comment's end, nor its start, nor a trigraph may appear within it.
fn write_comment(code: &mut Outline, text: &str) {
    if !text.is_empty() {
        code.line("/**");
        code.lines(" * ", &text.replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?"));
        code.line(" */");
    }
}

fn prototype(
    prefix: &str,
    Interface { name, parameters, .. }: &Interface,
    structs: &Structs,
) -> String {
    let parameters = parameters.iter().sorted_by_key(|it| it.direction == Direction::Out);
    let parameters = parameters.map(|it| format!(", {}", declaration(it, structs))).join("");
    format!("static inline quern_status {prefix}_{name}(quern_host *host{parameters})")
}

fn scalar_type(scalar: Scalar) -> String {
    match scalar {
        Scalar::Bool => "bool".into(),
        _ => format!("cl_{}", scalar.opencl_name()),
    }
}

fn declaration(parameter: &Parameter, structs: &Structs) -> String {
    let Parameter { name, direction, kind, record, .. } = parameter;
    if let Some(record) = record.as_ref().filter(|_| parameter.is_struct_value()) {
        return format!("{} arg_{name}", structs.name_of(record));
    }
    match (kind, direction) {
        (&ParameterKind::Value { element: Type { scalar, lanes } }, _) => {
            let ty = scalar_type(scalar);
            match lanes {
                1 => format!("{ty} arg_{name}"),
                _ => format!("const {ty} arg_{name}[{lanes}]"),
            }
        }
        (ParameterKind::Sampler { .. }, _) => format!("quern_sampler arg_{name}"),
        (ParameterKind::Image { .. }, Direction::Out) => format!("cl_mem *arg_{name}"),
        (ParameterKind::Image { .. }, _) => format!("cl_mem arg_{name}"),
        (_, Direction::Out) => format!("quern_tensor *arg_{name}"),
        _ => format!("const quern_tensor *arg_{name}"),
    }
}

fn pointer_to(parameter: &Parameter) -> String {
    let Parameter { name, direction, kind, .. } = parameter;
    let is_by_value = match kind {
        ParameterKind::Value { element } => !element.is_vector(),
        ParameterKind::Sampler { .. } => true,
        ParameterKind::Image { .. } => *direction != Direction::Out,
        ParameterKind::Tensor { .. } | ParameterKind::Element { .. } => parameter.is_struct_value(),
    };
    format!("{}arg_{name}", if is_by_value { "&" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    #[test]
    fn any_file_name_gives_a_prefix_that_is_not_ours() {
        let prefixes = ["blur", "my-kernels.v2", "3d", "quern", ""].map(identifier);
        assert_eq!(prefixes, ["blur", "my_kernels_v2", "k3d", "kquern", "k"]);
    }
}
