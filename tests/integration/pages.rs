//! The pages of the manual, and the fenced blocks in them.

use std::fs;
use std::path::Path;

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
