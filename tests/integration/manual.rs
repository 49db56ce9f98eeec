//! The programs in the manual do what it says that they do, and its links lead somewhere.

use std::fs;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use pretty_assertions::assert_eq;

use crate::pages::{ROOT, blocks, file_name, files, pages};

const EXPLANATIONS: &str = include_str!("../../src/diagnostic/explanations.md");

/// The fenced blocks of Quern in a page: what follows `quern` on the fence, and the text.
fn examples(page: &str) -> Vec<(&str, &str)> {
    blocks(page).filter_map(|(fence, text)| Some((fence.strip_prefix("quern")?, text))).collect()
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
    for section in EXPLANATIONS.split("\n## ").skip(1).filter(|it| !it.contains("a bug in Quern")) {
        let code = section.split(':').next().unwrap();
        let found: Vec<_> = examples(section).into_iter().map(|(_, text)| codes(text)).collect();
        assert_eq!(found, [vec![code], vec![]], "the examples for {code}");
    }
}

#[test]
fn the_manual_lists_each_code_as_it_is_explained() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/errors.md")).unwrap();
    let rows = page.lines().filter(|line| line.starts_with('|')).skip(2).collect_vec();
    let headings = EXPLANATIONS.lines().filter_map(|line| line.strip_prefix("## "));
    let wanted = headings.map(|it| format!("| {} |", it.replacen(": ", " | ", 1))).collect_vec();
    assert_eq!(rows, wanted);
}

/// A fence may say `quern,error` or `quern,warning`, or `quern,fragment` for statements that need
/// only parse.
#[test]
fn every_other_example_compiles() {
    let mut count = 0;
    for (name, page) in pages() {
        for (kind, text) in examples(&page) {
            let has =
                |program: &str, prefix| codes(program).iter().any(|code| code.starts_with(prefix));
            let is_as_said = match kind {
                "" => !has(text, ""),
                ",error" => has(text, "E"),
                ",warning" => has(text, "W"),
                ",fragment" => !has(&format!("kernel example() {{\n{text}\n}}"), "E00"),
                _ => false,
            };
            assert!(is_as_said, "in {name}, this is not `quern{kind}`:\n{text}");
            count += 1;
        }
    }
    assert!(count > 0);
}

/// A block that names no file of its own is not run, so it must come from a file that is.
#[test]
fn other_host_code_is_quoted_from_the_repository() {
    let texts = ["examples", "src"].into_iter().flat_map(files).flat_map(fs::read_to_string);
    let texts = texts.collect_vec();
    for (name, page) in pages() {
        for (language, block) in blocks(&page).filter(|(_, block)| file_name(block).is_none()) {
            let quotes = |text: &String| {
                let mut lines = text.lines().map(|line| line.trim_start_matches("//!").trim());
                let mut quoted = block.lines().map(str::trim).filter(|line| !line.is_empty());
                quoted.all(|wanted| lines.any(|line| line == wanted))
            };
            let is_code = matches!(language, "rust" | "c" | "python" | "cmake");
            assert!(!is_code || texts.iter().any(quotes), "in {name}, no file has:\n{block}");
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let examples = files("examples").into_iter().filter(|path| path.ends_with("README.md"));
    let mut broken = Vec::new();
    for page in pages().map(|(name, _)| Path::new(ROOT).join(name)).chain(examples) {
        let prose = prose(&page);
        let outside_code = prose.split('`').step_by(2).join("");
        let links = outside_code.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || has_heading(&target, anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

/// A page without its fenced blocks.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("\n```").step_by(2).join("")
}

/// Whether GitHub gives one of the page's headings this anchor.
fn has_heading(page: &Path, anchor: &str) -> bool {
    prose(page).lines().filter(|line| line.starts_with('#')).any(|heading| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "") == anchor
    })
}
