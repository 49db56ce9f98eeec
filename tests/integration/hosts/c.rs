//! `--emit c`

use itertools::Itertools;
use pretty_assertions::assert_eq;
use quern::ImageKind;

use super::cases::{self, Case, Parameter};
use super::{EXAMPLE_OUTPUT, Project, can_run, succeed};

pub const WARNINGS: &str = "-Wall -Wextra -Wpedantic -Wshadow -Werror";

#[test]
fn agrees_with_the_cases_without_a_warning_or_a_bad_access() {
    if !can_run("the C host", &["gcc", "g++", "clang-22"]) {
        return;
    }
    let project = Project::copy_of("tests/hosts");
    let cases = cases::all(&project);
    project.write("cases.inc", &cases.iter().map(statements).join(""));
    project.run("quern build kernels.qn -o kernels.h");
    for compiler in ["g++ -x c++ -std=c++17", "clang-22 -x c++ -std=c++17", "clang-22 -std=c99"] {
        project.run(&format!("{compiler} {WARNINGS} -fsyntax-only driver.c"));
    }
    let sanitizers = "-fsanitize=address,undefined -fno-sanitize-recover=all";
    project.run(&format!("gcc -std=c99 {WARNINGS} {sanitizers} driver.c -o driver -lOpenCL"));
    // Drivers leak on their own account.
    let leaky = ["pocl", "Rusticl", "LLVM", "clang", "OpenCL"];
    project.write("leaks.txt", &leaky.map(|name| format!("leak:lib{name}\n")).concat());
    let mut driver = project.host("./driver");
    cases::check(&cases, &succeed(driver.env("LSAN_OPTIONS", "suppressions=leaks.txt")));
}

#[test]
fn two_headers_share_a_translation_unit_under_the_newest_opencl() {
    if !can_run("two C headers", &["gcc"]) {
        return;
    }
    let project = Project::copy_of("examples/c");
    project.write("other.qn", "kernel blur() {}");
    project.run("quern build kernels.qn -O0 -o kernels.h");
    project.run(
        "quern build other.qn --profile neon --profile mali --emit c --prefix mine -o other.inc",
    );
    let both = "#include \"kernels.h\"\n#include \"other.inc\"\n#include \"kernels.h\"\n";
    project.write("both.c", &format!("{both}int main(void) {{ return mine_blur(NULL); }}\n"));
    project.run(&format!("gcc -std=c99 -O2 {WARNINGS} -DCL_TARGET_OPENCL_VERSION=300 -c both.c"));
}

#[test]
fn the_example_builds_with_cmake_and_again_when_an_import_changes() {
    if !can_run("the C example", &["cmake", "make", "cc"]) {
        return;
    }
    let project = Project::copy_of("examples/c");
    project.write("kernels.qn", &(project.read("kernels.qn") + "import \"an import.qn\";\n"));
    project.write("an import.qn", "");
    project.run("cmake -B build");
    let rebuilds = || project.run("cmake --build build").contains("Generating kernels.h");
    assert!(rebuilds());
    assert_eq!(project.run("build/example"), EXAMPLE_OUTPUT);
    assert!(!rebuilds());
    project.write("an import.qn", "const UNUSED: i32 = 1;");
    assert!(rebuilds());
}

/// A block that makes the arguments, calls, prints and releases.
pub fn statements(case: &Case) -> String {
    let (mut before, mut arguments, mut after) = (String::new(), String::new(), String::new());
    for (parameter, text) in case.in_host_order() {
        let name = format!("the_{}", parameter.name);
        before += &definition(&name, parameter, text);
        let (borrow, memory) = match parameter.kind.as_str() {
            "value" | "sampler" => ("", None),
            _ if parameter.is_struct_value() => ("", None),
            "image" => (if parameter.direction == "out" { "&" } else { "" }, Some("")),
            _ => ("&", Some(".buffer")),
        };
        arguments += &format!(", {borrow}{name}");
        after.extend(memory.map(|field| format!("release({name}{field});\n")));
    }
    let show = case.written().map(|Parameter { name, kind, .. }| {
        format!("show_{}(the_{name});", if kind == "image" { "image" } else { "tensor" })
    });
    let (entry, show) = (&case.entry, show.format(" "));
    let call = format!("if (gives(kernels_{entry}(host{arguments}))) {{ {show} }}");
    format!("{{\n{before}{call}\nputs(\"\");\n{after}}}\n")
}

fn definition(name: &str, parameter: &Parameter, text: Option<&str>) -> String {
    let Some(text) = text else {
        return match parameter.kind.as_str() {
            "image" => format!("cl_mem {name} = NULL;\n"),
            _ => format!("quern_tensor {name} = quern_unallocated();\n"),
        };
    };
    match parameter.kind.as_str() {
        "value" if parameter.is_vector() => format!("const cl_uchar {name}[] = {{{text}}};\n"),
        "value" => format!("const int64_t {name} = {text};\n"),
        "sampler" => {
            let words = text.to_uppercase();
            let (coordinates, addressing, filter) = words.split(',').collect_tuple().unwrap();
            let fields = format!("{}, CL_ADDRESS_{addressing}", coordinates == "NORMALIZED");
            format!("const quern_sampler {name} = {{{fields}, CL_FILTER_{filter}}};\n")
        }
        _ => {
            let (shape, bytes) = cases::shape_and_bytes(text);
            let (rank, size) = (shape.split(',').count(), bytes.len());
            let data = bytes.iter().map(|byte| format!("\\x{byte:02x}")).join("");
            if parameter.is_struct_value() {
                return format!("kernels_load_ {name};\nmemcpy(&{name}, \"{data}\", {size});\n");
            }
            let scalar = parameter.scalar().name().to_uppercase();
            let made = match parameter.image {
                Some(kind) => {
                    let object = match kind {
                        ImageKind::Image2d => "CL_MEM_OBJECT_IMAGE2D",
                        ImageKind::Image1dArray => "CL_MEM_OBJECT_IMAGE1D_ARRAY",
                        _ => panic!("the driver makes only images of two axes"),
                    };
                    format!("cl_mem {name} = image({object}, {name}_shape, \"{data}\")")
                }
                None => format!(
                    "quern_tensor {name} = \
                     tensor(QUERN_{scalar}, {rank}, {name}_shape, \"{data}\", {size})"
                ),
            };
            format!("const int64_t {name}_shape[] = {{{shape}}};\n{made};\n")
        }
    }
}
