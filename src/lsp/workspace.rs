//! The open documents, and what checking found in each.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use lsp_types::{
    DidChangeTextDocumentParams, DidCloseTextDocumentParams, DidOpenTextDocumentParams, Location,
    Position, Range, TextEdit, Uri,
};

use super::position::{Lines, file_name, file_uri};
use crate::check::{self, Analysis, Import, Imports, Symbols};
use crate::compile::{self, Folders};
use crate::diagnostic::{Diagnostic, FileId, Sources, Span};
use crate::syntax;

pub struct Workspace {
    include: Vec<PathBuf>,
    pub documents: Vec<Document>,
    /// One for each document, unless `is_stale`.
    pub snapshots: Vec<Snapshot>,
    is_stale: bool,
}

pub struct Document {
    pub uri: Uri,
    pub version: i32,
    name: String,
    text: String,
}

/// One document checked as a program, with all that it imports.
pub struct Snapshot {
    pub sources: Sources,
    pub root: FileId,
    pub diagnostics: Vec<Diagnostic>,
    pub symbols: Symbols,
    /// A file of the standard library has no URI, nor has one whose path is not Unicode.
    files: HashMap<FileId, (Option<Uri>, Lines)>,
}

impl Workspace {
    pub fn new(include: Vec<PathBuf>) -> Self {
        Self { include, documents: Vec::new(), snapshots: Vec::new(), is_stale: false }
    }

    pub fn open(&mut self, params: DidOpenTextDocumentParams) {
        let lsp_types::TextDocumentItem { uri, version, text, .. } = params.text_document;
        self.documents.retain(|document| document.uri != uri);
        self.documents.push(Document { name: file_name(&uri), uri, version, text });
        self.invalidate();
    }

    pub fn change(&mut self, params: DidChangeTextDocumentParams) {
        let changed = params.text_document;
        let Some(document) = self.documents.iter_mut().find(|it| it.uri == changed.uri) else {
            return;
        };
        for change in params.content_changes {
            let bytes = change.range.map_or(0..document.text.len(), |Range { start, end }| {
                let lines = Lines::new(&document.text);
                lines.offset(&document.text, start.min(end))..lines.offset(&document.text, end)
            });
            document.text.replace_range(bytes, &change.text);
        }
        document.version = changed.version;
        self.invalidate();
    }

    pub fn close(&mut self, params: &DidCloseTextDocumentParams) {
        self.documents.retain(|document| document.uri != params.text_document.uri);
        self.invalidate();
    }

    /// Any document may import the one that changed, so all are checked again.
    pub fn invalidate(&mut self) {
        self.is_stale = true;
    }

    /// Brings the snapshots up to date, and says whether they needed it.
    pub fn refresh(&mut self) -> bool {
        if self.is_stale {
            self.snapshots = self.documents.iter().map(|document| self.check(document)).collect();
        }
        std::mem::take(&mut self.is_stale)
    }

    pub fn snapshot(&self, uri: &Uri) -> Option<&Snapshot> {
        self.snapshots.get(self.documents.iter().position(|document| document.uri == *uri)?)
    }

    /// There are no edits for a text with a syntax error.
    pub fn format(&self, uri: &Uri) -> Option<Vec<TextEdit>> {
        let text = &self.documents.iter().find(|document| document.uri == *uri)?.text;
        let formatted = syntax::format(FileId::default(), text).ok()?;
        let whole = Lines::new(text).range(text, 0..text.len());
        Some(if formatted == *text { Vec::new() } else { vec![TextEdit::new(whole, formatted)] })
    }

    fn check(&self, document: &Document) -> Snapshot {
        let mut sources = Sources::default();
        let root = sources.add(&document.name, document.source());
        let mut imports = Unsaved { documents: &self.documents, disk: Folders::new(&self.include) };
        let Analysis { module, mut diagnostics, symbols } =
            check::analyse(&mut sources, root, &[], &mut imports);
        if let Some(mut module) = module {
            compile::check_entries(&mut module, &mut diagnostics);
        }
        let describe = |file| {
            let name = sources.name(file);
            let open = if file == root { Some(document) } else { imports.open(name) };
            let uri = open.map(|open| open.uri.clone()).or_else(|| file_uri(name));
            (file, (uri, Lines::new(sources.text(file))))
        };
        let files = sources.ids().map(describe).collect();
        Snapshot { sources, root, diagnostics, symbols, files }
    }
}

impl Document {
    /// An editor counts a byte-order mark as a column, so a space takes its place.
    fn source(&self) -> String {
        self.text
            .strip_prefix('\u{feff}')
            .map_or_else(|| self.text.clone(), |rest| format!(" {rest}"))
    }
}

/// Finds imports as the compiler would if every open document were saved.
struct Unsaved<'a> {
    documents: &'a [Document],
    disk: Folders<'a>,
}

impl<'a> Unsaved<'a> {
    fn open(&mut self, name: &str) -> Option<&'a Document> {
        let identity = self.disk.identity(name);
        self.documents
            .iter()
            .find(|it| Path::new(&self.disk.identity(&it.name)) == Path::new(&identity))
    }
}

impl Imports for Unsaved<'_> {
    fn find(&mut self, importer: &str, path: &str) -> Result<Import, String> {
        let import = |open: &Document| Import { name: open.name.clone(), text: open.source() };
        let beside = Path::new(importer).with_file_name("").join(path);
        if let Some(open) = self.open(&beside.to_string_lossy()) {
            return Ok(import(open));
        }
        let saved = self.disk.find(importer, path)?;
        Ok(self.open(&saved.name).map_or(saved, import))
    }

    fn identity(&mut self, name: &str) -> String {
        self.disk.identity(name)
    }
}

impl Snapshot {
    /// The empty span at a position in the document.
    pub fn point(&self, position: Position) -> Span {
        let offset = self.files[&self.root].1.offset(self.sources.text(self.root), position) as u32;
        Span::new(self.root, offset..offset)
    }

    pub fn range(&self, span: Span) -> Range {
        self.files[&span.file].1.range(self.sources.text(span.file), span.range())
    }

    pub fn location(&self, span: Span) -> Option<Location> {
        Some(Location::new(self.files[&span.file].0.clone()?, self.range(span)))
    }
}
