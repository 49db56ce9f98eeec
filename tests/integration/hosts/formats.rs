//! The signature against its schema and against the emitted code, and bundles against themselves.

use std::fs;

use super::{Project, has_python, repository, succeed};

/// The hosts' own program, compiled for each target: `quern build` so far.
const BUILDS: [&str; 2] =
    ["quern build kernels.qn --target cpu", "quern build kernels.qn --target gpu"];

#[test]
fn signatures_satisfy_the_schema() {
    if !has_python("the signature's schema", &["jsonschema"]) {
        return;
    }
    let project = Project::copy_of("tests/hosts");
    let mut validate = project.command("python3 validate.py");
    validate.arg(repository().join("docs/signature.schema.json"));
    for (number, build) in BUILDS.iter().enumerate() {
        project.run(&format!("{build} -o {number}.json"));
        validate.arg(format!("{number}.json"));
    }
    succeed(&mut validate);
}

#[cfg(feature = "llvm")]
#[test]
fn the_llvm_module_has_the_arguments_and_built_ins_that_the_signature_lists() {
    use std::collections::BTreeSet;

    use itertools::Itertools;
    use pretty_assertions::assert_eq;
    use serde_json::Value;

    fn dispatches(json: &Value) -> Vec<&Value> {
        let within = |key| json[key].as_array().into_iter().flatten();
        let deeper =
            ["steps", "then", "else", "variants"].into_iter().flat_map(within).flat_map(dispatches);
        within("dispatches").chain(deeper).collect()
    }

    let project = Project::copy_of("tests/hosts");
    for build in BUILDS {
        let signature: Value = project.run(&format!("{build} --emit json")).parse().unwrap();
        project.run(&format!("{build} -o module.ll"));
        let reflected = project.run("quern --dump-signature module.ll");
        for entry in signature["entries"].as_array().unwrap() {
            let mut classes = BTreeSet::new();
            for dispatch in dispatches(entry) {
                let text = |json: &Value| json.as_str().unwrap().to_owned();
                let types =
                    dispatch["arguments"].as_array().unwrap().iter().map(|it| text(&it["type"]));
                let heading =
                    format!("void {}({})", text(&dispatch["function"]), types.format(", "));
                let mut lines = reflected.lines().skip_while(|line| *line != heading);
                assert!(lines.next().is_some(), "{build}: no `{heading}` in\n{reflected}");
                let details = lines.take_while(|line| line.starts_with(' '));
                let called = details.filter_map(|line| line.strip_prefix("  built-ins: "));
                classes.extend(called.flat_map(|list| list.split(", ")));
            }
            assert_eq!(serde_json::json!(classes), entry["builtins"], "{build}: {}", entry["name"]);
        }
    }
}

#[test]
fn a_build_script_is_told_of_a_malformed_tuning() {
    let refusal = quern::build::Compiler::new().tuning("{").unwrap_err().to_string();
    assert!(refusal.starts_with("cannot read the tuning: "), "{refusal}");
}

#[test]
fn the_library_gives_the_bytes_of_the_command_on_any_thread() {
    let project = Project::copy_of("examples/rust");
    project.run("quern build kernels.qn -o kernels.qnb");
    let fresh = fs::read(project.0.path().join("kernels.qnb")).unwrap();
    let compile = || quern::build::Compiler::new().bundle(project.0.path().join("kernels.qn"));
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert!(compile().unwrap().to_bytes() == fresh));
        }
    });
}
