//! Finds and parses the files of a program.

use std::collections::{BTreeSet, HashMap};

use super::library::{self, Origin};
use crate::diagnostic::{Code, Diagnostic, FileId, Sources, Span};
use crate::syntax::{self, tree};

/// How the checker reaches other files.
pub trait Imports {
    /// Finds the file that `import "path";` means in the file called `importer`, or says why not.
    fn find(&mut self, importer: &str, path: &str) -> Result<Import, String>;

    /// A key that is the same for every name of one file.
    fn identity(&mut self, name: &str) -> String {
        name.to_owned()
    }
}

pub struct Import {
    /// What messages call it.
    pub name: String,
    pub text: String,
}

/// The longest chain of imports.
const DEPTH: usize = 64;

/// The most files in one program.
const FILES: usize = 1024;

/// One parsed file.
pub(super) struct Unit {
    pub file: FileId,
    pub tree: tree::File,
    /// Itself, and all that it imports, directly or not.
    pub sees: BTreeSet<FileId>,
    /// The path of each `import`, and the file that it found.
    pub imports: Vec<(Span, FileId)>,
    /// Whether an import failed, which would explain any unknown name.
    pub is_partial: bool,
}

/// Each file comes after those that it imports, so the root is last.
pub(super) fn load(
    sources: &mut Sources,
    root: FileId,
    imports: &mut dyn Imports,
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<Unit> {
    let known = HashMap::from([(imports.identity(sources.name(root)), root)]);
    let mut loader =
        Loader { sources, imports, diagnostics, known, open: Vec::new(), units: Vec::new() };
    loader.load(root);
    loader.units
}

struct Loader<'a> {
    sources: &'a mut Sources,
    imports: &'a mut dyn Imports,
    diagnostics: &'a mut Vec<Diagnostic>,
    known: HashMap<String, FileId>,
    /// The chain of files being loaded.
    open: Vec<FileId>,
    units: Vec<Unit>,
}

impl Loader<'_> {
    fn load(&mut self, file: FileId) {
        let (tree, diagnostics) = syntax::parse(file, self.sources.text(file));
        self.diagnostics.extend(diagnostics);
        self.open.push(file);
        let (mut sees, mut imports, mut is_partial) = (BTreeSet::from([file]), Vec::new(), false);
        for item in &tree.items {
            let tree::ItemKind::Import(path) = &item.kind else { continue };
            match self.import(file, path) {
                Ok(unit) => {
                    sees.extend(&unit.sees);
                    imports.push((path.span, unit.file));
                    is_partial |= unit.is_partial;
                }
                Err(error) => {
                    self.diagnostics.push(error);
                    is_partial = true;
                }
            }
        }
        self.open.pop();
        self.units.push(Unit { file, tree, sees, imports, is_partial });
    }

    fn import(&mut self, importer: FileId, path: &tree::Name) -> Result<&Unit, Diagnostic> {
        let importer = self.sources.name(importer);
        let found = match Origin::of(importer) {
            Origin::Program => self.imports.find(importer, &path.text),
            // No file of the program's may change what the library does.
            Origin::Library => library::find(&path.text).expect("the library imports only itself"),
        };
        let found = found.map_err(|why| {
            Diagnostic::new(Code::Import, format!("cannot import `{}`", path.text))
                .label(path.span, why)
        })?;
        let identity = self.imports.identity(&found.name);
        let file = match self.known.get(&identity) {
            Some(&file) => file,
            None if self.open.len() > DEPTH || self.known.len() >= FILES => {
                let limits = format!("the limits are {DEPTH} deep and {FILES} files in all");
                return Err(
                    Diagnostic::new(Code::Limit, "too many imports").label(path.span, limits)
                );
            }
            None => {
                let file = self.sources.add(found.name, found.text);
                self.known.insert(identity, file);
                self.load(file);
                file
            }
        };
        self.units.iter().rfind(|unit| unit.file == file).ok_or_else(|| {
            let cycle = self.open.iter().skip_while(|&&open| open != file).chain([&file]);
            let names = itertools::join(cycle.map(|&file| self.sources.name(file)), " → ");
            Diagnostic::new(Code::Cycle, "these imports form a cycle")
                .label(path.span, "this import closes it")
                .note(names)
                .hint("move what the files share to another file, and import that from each")
        })
    }
}
