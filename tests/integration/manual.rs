//! The programs in the manual do what it says that they do.

use std::fs;
use std::path::Path;
use std::process::Command;

use pretty_assertions::assert_eq;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The fenced blocks of Quern in a page: what follows `quern` on the fence, and the text.
fn examples(page: &str) -> Vec<(&str, &str)> {
    let blocks = page.split("\n```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix("quern")?.split_once('\n')).collect()
}

/// The codes of a program's diagnostics, without repeats. It may import `common.qn`.
fn codes(program: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("common.qn"), "const N: i32 = 16;").unwrap();
    fs::write(folder.path().join("example.qn"), program).unwrap();
    let flags = program.strip_prefix("// With ").and_then(|rest| rest.split_once(':'));
    let output = Command::new(env!("CARGO_BIN_EXE_quern"))
        .args(["check", "example.qn", "--message-format", "json"])
        .args(flags.iter().flat_map(|(flags, _)| flags.split(' ')))
        .current_dir(&folder)
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{program}");
    let diagnostics = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let code = |it: serde_json::Result<serde_json::Value>| {
        it.unwrap()["code"].as_str().unwrap().to_owned()
    };
    let mut codes: Vec<_> = diagnostics.map(code).collect();
    codes.dedup();
    assert_eq!(
        output.status.success(),
        codes.iter().all(|code| code.starts_with('W')),
        "{program}"
    );
    codes
}

#[test]
fn each_code_has_an_example_that_gets_it_and_one_that_mends_it() {
    let index = fs::read_to_string(Path::new(ROOT).join("docs/errors.md")).unwrap();
    for section in index.split("\n## ").skip(1) {
        let code = section.split(':').next().unwrap();
        let found: Vec<_> = examples(section).into_iter().map(|(_, text)| codes(text)).collect();
        assert_eq!(found, [vec![code], vec![]], "the examples for {code}");
    }
}

/// A fence may say `quern,error` or `quern,warning`, or `quern,fragment` for statements that need
/// only parse.
#[test]
fn every_other_example_compiles() {
    let docs =
        fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain(Some(Path::new(ROOT).join("README.md")).filter(|path| path.exists()));
    let mut count = 0;
    for path in pages.filter(|path| {
        path.extension().is_some_and(|it| it == "md") && !path.ends_with("errors.md")
    }) {
        for (kind, text) in examples(&fs::read_to_string(&path).unwrap()) {
            let has =
                |program: &str, prefix| codes(program).iter().any(|code| code.starts_with(prefix));
            let is_as_said = match kind {
                "" => !has(text, ""),
                ",error" => has(text, "E"),
                ",warning" => has(text, "W"),
                ",fragment" => !has(&format!("kernel example() {{\n{text}\n}}"), "E00"),
                _ => false,
            };
            assert!(is_as_said, "in {}, this is not `quern{kind}`:\n{text}", path.display());
            count += 1;
        }
    }
    assert!(count > 0);
}
