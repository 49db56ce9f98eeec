//! The source keeps to the table of modules in `docs/architecture.md`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use pretty_assertions::assert_eq;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const PAGE: &str = include_str!("../../docs/architecture.md");
/// How many of the first rows every module may use.
const SHARED: usize = 4;

struct Row {
    module: &'static str,
    may_use: Vec<&'static str>,
}

#[test]
fn every_module_has_a_row() {
    let stem = |path: PathBuf| path.file_stem().unwrap().to_str().unwrap().to_owned();
    let modules = entries(&source("")).map(stem).filter(|it| it != "lib" && it != "main");
    let listed = table().into_iter().map(|row| row.module.to_owned());
    assert_eq!(listed.sorted().collect_vec(), modules.sorted().collect_vec());
}

#[test]
fn each_module_uses_only_what_its_row_allows() {
    let table = table();
    let mut strays = Vec::new();
    for row in &table {
        let shared = table[..SHARED].iter().map(|it| it.module);
        let allowed = shared.chain([row.module]).chain(row.may_use.iter().copied()).collect_vec();
        for (file, code) in code_of(row.module) {
            let used = imports(&file, &code).into_iter().filter(|it| !allowed.contains(it));
            strays.extend(used.map(|it| format!("{} uses crate::{it}", file.display())));
        }
    }
    assert_eq!(strays, [""; 0], "docs/architecture.md does not allow these");
}

#[test]
fn the_runtime_comes_before_the_compiler_and_nothing_uses_what_comes_after_it() {
    let table = table();
    let position = |module| table.iter().position(|row| row.module == module).expect(module);
    for row in &table {
        for used in &row.may_use {
            assert!(position(used) < position(row.module), "{} is above {used}", row.module);
        }
    }
    for compiler in ["syntax", "builtin", "ir"] {
        assert!(position("runtime") < position(compiler), "the runtime may use {compiler}");
    }
}

#[test]
fn neither_back_end_knows_the_other() {
    for (one, other) in [("llvm", "opencl"), ("opencl", "llvm")] {
        for (file, code) in code_of(&format!("backend/{one}")) {
            let paths = [format!("{other}::"), format!("::{other};")];
            assert!(!paths.iter().any(|it| code.contains(it)), "{} uses {other}", file.display());
        }
    }
}

#[test]
fn imports_are_found_however_they_are_written() {
    let code = "use crate::a::{x, y};
        use crate::{b, c::{x, y}, d::x};
        use super::x;
        fn f() { crate::e::x(super::super::f::X) }";
    let found = imports(Path::new("module/file.rs"), code);
    assert_eq!(found.iter().join(" "), "a b c d e f");
    assert_eq!(imports(Path::new("module/mod.rs"), "use super::a;").iter().join(" "), "a");
}

fn table() -> Vec<Row> {
    let lines = PAGE.lines().skip_while(|line| !line.starts_with("| Module |")).skip(2);
    let mut rows = Vec::<Row>::new();
    for line in lines.take_while(|line| line.starts_with('|')) {
        let (_, module, _job, uses, _) = line.split('|').collect_tuple().expect(line);
        let may_use = match uses.trim() {
            "any above" => rows.iter().map(|row| row.module).collect(),
            names => names.split_whitespace().map(|name| name.trim_matches('`')).collect(),
        };
        rows.push(Row { module: module.trim().trim_matches('`'), may_use });
    }
    rows
}

fn source(path: impl AsRef<Path>) -> PathBuf {
    Path::new(ROOT).join("src").join(path)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).sorted()
}

/// Each Rust file of a module, by its path within `src`, without comment lines and unit tests.
fn code_of(module: &str) -> Vec<(PathBuf, String)> {
    let mut pending = vec![source(module), source(module).with_extension("rs")];
    let mut files = Vec::new();
    while let Some(path) = pending.pop() {
        if path.file_stem().is_some_and(|it| it == "tests") {
            continue;
        }
        if path.is_dir() {
            pending.extend(entries(&path));
        } else if path.is_file() && path.extension().is_some_and(|it| it == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            let code = lines.filter(|line| !line.trim_start().starts_with("//")).join("\n");
            files.push((path.strip_prefix(source("")).unwrap().to_owned(), code));
        }
    }
    assert!(!files.is_empty(), "there is no module {module}");
    files
}

/// The names that a file takes from the crate's root.
fn imports<'a>(file: &Path, code: &'a str) -> BTreeSet<&'a str> {
    let depth = file.components().count() - usize::from(file.ends_with("mod.rs"));
    let roots = ["crate::".to_owned(), "super::".repeat(depth)];
    let paths = roots.iter().flat_map(|root| code.match_indices(root.as_str()));
    paths.flat_map(|(at, root)| first_names(&code[at + root.len()..])).collect()
}

/// The first name of the path at the start of `text`, or of each path in a `{…}` group there.
fn first_names(text: &str) -> Vec<&str> {
    let name_at = |at: usize| {
        let name = text[at..].trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next();
        name.filter(|name| !name.is_empty())
    };
    if !text.starts_with('{') {
        return name_at(0).into_iter().collect();
    }
    let (mut names, mut depth) = (Vec::new(), 0);
    for (at, mark) in text.match_indices(['{', ',', '}']) {
        depth += i32::from(mark == "{") - i32::from(mark == "}");
        match depth {
            0 => break,
            1 if mark != "}" => names.extend(name_at(at + 1)),
            _ => {}
        }
    }
    names
}
