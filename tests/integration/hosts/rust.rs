//! `--emit rust`, and the call in `build.rs`.

use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use pretty_assertions::assert_eq;

use super::cases::{self, Case};
use super::{EXAMPLE_OUTPUT, Project, can_run, fail, repository, succeed};
use crate::pages::{blocks, file_name};

/// One test, so that Cargo builds the compiler and the runtime once.
#[test]
fn the_example_and_the_cases_run_and_mistakes_do_not_compile() {
    if !can_run("the Rust host", &["cargo"]) {
        return;
    }
    let project = Project::copy_of("examples/rust");
    let dependency = format!("{:?}", repository());
    project.write("Cargo.toml", &project.read("Cargo.toml").replace("\"../..\"", &dependency));
    std::fs::copy(repository().join("Cargo.lock"), project.0.path().join("Cargo.lock")).unwrap();
    assert_eq!(succeed(&mut cargo(&project, "run")), EXAMPLE_OUTPUT);

    let linked = succeed(&mut cargo(&project, "tree --edges normal --prefix none"));
    assert!(linked.contains("quern-cl") && !linked.contains("lalrpop") && !linked.contains("llvm"));

    run_the_tutorial(&project);

    let hosts = Project::copy_of("tests/hosts");
    let cases = cases::all(&hosts);
    let module = hosts.run("quern build kernels.qn --target cpu --emit rust");
    for program in ["driver", "mistakes"] {
        project.write(&format!("src/bin/{program}/main.rs"), &hosts.read(&format!("{program}.rs")));
        project.write(&format!("src/bin/{program}/kernels.rs"), &module);
    }
    project.write(
        "src/bin/driver/cases.inc",
        &format!("{{{}}}", cases.iter().map(statement).join("\n")),
    );
    succeed(&mut cargo(&project, "build --bin driver"));
    cases::check(&cases, &succeed(project.host("env").arg(target().join("debug/driver"))));
    let errors = fail(&mut cargo(&project, "build --bin mistakes"));
    assert!(errors.contains("expected `&TensorOf<f32>`, found `&TensorOf<i32>`"), "{errors}");
    assert!(errors.contains("takes 2 arguments but 1 argument was supplied"), "{errors}");

    project.write("kernels.qn", &(project.read("kernels.qn") + "import \"more.qn\";\n"));
    project.write("more.qn", "");
    succeed(&mut cargo(&project, "build --bin quern-example"));
    project.write("more.qn", "fn f() -> i32 { missing }");
    let errors = fail(&mut cargo(&project, "build --bin quern-example"));
    assert!(errors.contains("more.qn:1:17") && errors.contains("^^^^^^^"), "{errors}");
}

fn run_the_tutorial(project: &Project) {
    let page = std::fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let last = |name| blocks(&page).filter(|(_, text)| file_name(text) == Some(name)).last();
    project.write("blur.qn", last("blur.qn").unwrap().1);
    project.write("src/bin/tutorial.rs", last("main.rs").unwrap().1);
    project.run("quern build blur.qn --target cpu -o blur.qnb");
    assert_eq!(succeed(&mut cargo(project, "run --bin tutorial")), "1x3xf32=[6 3 0]\n");
}

/// Shares this build's folder and profile, and so most of its dependencies.
fn cargo(project: &Project, arguments: &str) -> Command {
    let mut cargo = project.command(&format!("cargo --offline --quiet {arguments}"));
    cargo.env("CARGO_TARGET_DIR", target()).env("CARGO_PROFILE_DEV_DEBUG", "false");
    cargo
}

fn target() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

fn statement(case: &Case) -> String {
    let definitions = case.given().map(|(parameter, text)| {
        let value = match parameter.kind.as_str() {
            "value" if parameter.is_vector() => format!("[{text}]"),
            "value" => text.to_owned(),
            "sampler" => format!("{text:?}.parse().unwrap()"),
            _ => {
                let (shape, bytes) = cases::shape_and_bytes(text);
                let data = format!("&[{shape}], &{bytes:?}");
                match parameter.image {
                    Some(kind) => format!("&image(device, ImageKind::{kind:?}, {data})?"),
                    None if parameter.is_struct_value() => format!("Stored::load(&{bytes:?})"),
                    None if parameter.record.is_some() => format!("&structs(device, {data})?"),
                    None => format!("&tensor(device, {data})?"),
                }
            }
        };
        format!("let the_{} = {value};", parameter.name.to_lowercase())
    });
    let variable = |parameter: &cases::Parameter| format!("the_{}", parameter.name.to_lowercase());
    let arguments = case.given().map(|(parameter, _)| variable(parameter)).join(", ");
    let allocated = case.in_host_order().filter(|(_, text)| text.is_none());
    let results = allocated.map(|(parameter, _)| variable(parameter)).collect_vec();
    let results =
        if let [only] = &results[..] { only.clone() } else { format!("({})", results.join(", ")) };
    // An output that could have been allocated goes to the other method.
    let is_into = case.given().any(|(it, _)| it.direction == "out" && it.kind == "tensor");
    let method = format!("r#{}{}", case.entry, if is_into { "_into" } else { "" });
    let read =
        case.written().map(|parameter| format!("{}.read()?", variable(parameter))).join(", ");
    let definitions = definitions.format(" ");
    format!(
        "run(|| {{ {definitions} let {results} = kernels.{method}({arguments})?; Ok(vec![{read}]) }});"
    )
}
