//! `--emit python`

use itertools::Itertools;
use pretty_assertions::assert_eq;
use quern::Scalar;

use super::cases::{self, Case};
use super::{EXAMPLE_OUTPUT, Project, can_run, has_python};

#[test]
fn agrees_with_the_cases() {
    if !(can_run("the Python host", &[]) && has_python("the Python host", &["pyopencl"])) {
        return;
    }
    let project = Project::copy_of("tests/hosts");
    let cases = cases::all(&project);
    project.write("cases.inc", &cases.iter().map(statement).join("\n"));
    project.run("quern build kernels.qn -o kernels.py");
    cases::check(&cases, &super::succeed(&mut project.host("python3 driver.py")));
}

#[test]
fn the_module_is_typed() {
    if has_python("the Python host's types", &["pyopencl", "mypy", "ruff"]) {
        let project = Project::copy_of("tests/hosts");
        project.run("quern build kernels.qn -O0 -o kernels.py");
        project.run("python3 -m ruff check --isolated --select F,E9,W kernels.py");
        let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/mypy");
        let mut mypy = project.command("python3 -m mypy --strict kernels.py typed.py");
        super::succeed(mypy.env("MYPY_CACHE_DIR", cache));
    }
}

#[test]
fn the_example_runs() {
    if can_run("the Python example", &[]) && has_python("the Python example", &["pyopencl"]) {
        let project = Project::copy_of("examples/python");
        project.run("quern build kernels.qn -o kernels.py");
        assert_eq!(project.run("python3 main.py"), EXAMPLE_OUTPUT);
    }
}

pub fn statement(case: &Case) -> String {
    let arguments = case.given().map(|(parameter, text)| match parameter.kind.as_str() {
        "value" if parameter.is_vector() => format!("[{text}]"),
        "value" => text.replace("true", "True").replace("false", "False"),
        "sampler" => format!("{text:?}"),
        _ => {
            let ((shape, bytes), scalar) = (cases::shape_and_bytes(text), parameter.scalar());
            let scalar = if scalar == Scalar::BF16 { Scalar::U16 } else { scalar };
            let dtype = format!("{}{}", &scalar.name()[..1], scalar.size());
            format!("array({dtype:?}, [{shape}], \"{:02x}\")", bytes.iter().format(""))
        }
    });
    format!("run({:?}, {})", case.entry, arguments.format(", "))
}
