//! The pages of the manual, and the fenced blocks in them.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The README and each page under `docs`: its path within the repository, and its text.
pub fn pages() -> impl Iterator<Item = (String, String)> {
    let names = ["", "docs/"].into_iter().flat_map(|folder| {
        let entries = fs::read_dir(Path::new(ROOT).join(folder)).unwrap();
        entries.map(move |entry| format!("{folder}{}", entry.unwrap().file_name().display()))
    });
    names.filter(|name| name.ends_with(".md")).sorted().map(|name| {
        let text = fs::read_to_string(Path::new(ROOT).join(&name)).unwrap();
        (name, text)
    })
}

/// Each fenced block: what follows the opening fence, and the text within.
pub fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

/// The name in a block's first line, such as `// blur.qn` or `# main.py`.
pub fn file_name(block: &str) -> Option<&str> {
    let first = block.lines().next()?;
    let name = first.strip_prefix("// ").or_else(|| first.strip_prefix("# "))?;
    let (stem, extension) = name.split_once('.')?;
    let is_word =
        |it: &str| !it.is_empty() && it.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    (is_word(stem) && is_word(extension)).then_some(name)
}

/// Every file in a folder of the repository, at any depth, but for what was built there.
pub fn files(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(ROOT).join(folder)).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path()).sorted();
    let paths = paths.filter(|path| !path.ends_with("target") && !path.ends_with("build"));
    paths.flat_map(|path| if path.is_dir() { files(path) } else { vec![path] }).collect()
}
