//! The standard library: the files of `std/`, built into the compiler.

use super::Import;

/// Stands for `std/` in a built-in file's name, so that nobody looks for it on a disk.
const FOLDER: &str = "<std>/";

const FILES: [(&str, &str); 5] = [
    ("complex.qn", include_str!("../../std/complex.qn")),
    ("fft.qn", include_str!("../../std/fft.qn")),
    ("random.qn", include_str!("../../std/random.qn")),
    ("select.qn", include_str!("../../std/select.qn")),
    ("sort.qn", include_str!("../../std/sort.qn")),
];

/// The file that `import "path";` means if the program has none, or why there is no such file.
/// A path outside `std/` is not the library's to answer.
pub fn find(path: &str) -> Option<Result<Import, String>> {
    let wanted = path.strip_prefix("std/")?;
    Some(match FILES.iter().find(|(file, _)| *file == wanted) {
        Some((file, text)) => {
            Ok(Import { name: format!("{FOLDER}{file}"), text: (*text).to_owned() })
        }
        None => {
            let files = FILES.iter().map(|(file, _)| format!("`{file}`"));
            Err(format!("the standard library has only {}", itertools::join(files, ", ")))
        }
    })
}

/// The file that gives programs a helper or a struct of this name.
pub fn home_of(name: &str) -> Option<&'static str> {
    let defines = |line: &str| {
        let rest = line.strip_prefix("fn ").or(line.strip_prefix("struct "));
        rest.and_then(|rest| rest.split(['(', '<', ' ']).next()) == Some(name)
    };
    let (file, _) = FILES.iter().find(|(_, text)| text.lines().any(defines))?;
    Origin::Library.exports(name).then_some(file)
}

/// Whose a file is. The program's names hide the library's, and never clash with them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    Program,
    Library,
}

impl Origin {
    pub fn of(file_name: &str) -> Self {
        if file_name.starts_with(FOLDER) { Self::Library } else { Self::Program }
    }

    /// Whether a program may use an item of this name. The library keeps `_names` to itself.
    pub fn exports(self, name: &str) -> bool {
        self == Self::Program || !name.starts_with('_')
    }
}
