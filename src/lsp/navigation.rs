//! Hover, definitions, references and the outline.

use lsp_types::{
    DocumentSymbol, Hover, HoverContents, Location, MarkupContent, MarkupKind, SymbolKind,
};

use super::workspace::Snapshot;
use crate::builtin::Builtin;
use crate::check::{self, Definition, DefinitionKind};
use crate::diagnostic::Span;
use crate::syntax;

impl Snapshot {
    pub fn hover(&self, point: Span) -> Option<Hover> {
        let (span, text) = match self.symbols.at(point) {
            Some((span, id)) => (span, describe(&self.symbols.definitions[id])),
            None => {
                let text = self.sources.text(self.root);
                let span = syntax::name_at(text, point)?;
                (span, describe_predefined(&text[span.range()], &text[..span.start as usize])?)
            }
        };
        Some(Hover {
            contents: HoverContents::Markup(markdown(text)),
            range: Some(self.range(span)),
        })
    }

    pub fn definition(&self, point: Span) -> Option<Location> {
        if let Some(&(_, file)) = self.symbols.imports.iter().find(|(path, _)| path.contains(point))
        {
            return self.location(Span::new(file, 0..0));
        }
        self.location(self.symbols.definitions[self.symbols.at(point)?.1].span)
    }

    /// Those in this document and in what it imports.
    pub fn references(&self, point: Span, with_definition: bool) -> Option<Vec<Location>> {
        let (_, id) = self.symbols.at(point)?;
        let uses = self.symbols.uses.iter().filter(|(_, used)| *used == id).map(|(span, _)| *span);
        let mut spans: Vec<_> =
            uses.chain(with_definition.then(|| self.symbols.definitions[id].span)).collect();
        spans.sort();
        spans.dedup();
        Some(spans.into_iter().filter_map(|span| self.location(span)).collect())
    }

    pub fn outline(&self) -> Vec<DocumentSymbol> {
        let (tree, _) = syntax::parse(self.root, self.sources.text(self.root));
        let defined = |name: Span| self.symbols.definitions.iter().find(|it| it.span == name);
        let items =
            tree.items.iter().filter_map(|item| Some((item.span, defined(item.name()?.span)?)));
        let symbol = |(whole, definition): (Span, &Definition)| {
            #[expect(deprecated, reason = "the struct cannot be built without that field")]
            DocumentSymbol {
                name: definition.name.clone(),
                detail: Some(itertools::join(definition.declaration.split_whitespace(), " ")),
                kind: match definition.kind {
                    DefinitionKind::Const => SymbolKind::CONSTANT,
                    DefinitionKind::Alias => SymbolKind::TYPE_PARAMETER,
                    DefinitionKind::Struct => SymbolKind::STRUCT,
                    _ => SymbolKind::FUNCTION,
                },
                tags: None,
                deprecated: None,
                range: self.range(whole),
                selection_range: self.range(definition.span),
                children: None,
            }
        };
        items.map(symbol).collect()
    }
}

pub fn markdown(value: String) -> MarkupContent {
    MarkupContent { kind: MarkupKind::Markdown, value }
}

fn with_code(code: &str, prose: &str) -> String {
    format!("```quern\n{code}\n```\n\n{prose}").trim_end().to_owned()
}

fn describe(definition: &Definition) -> String {
    with_code(&definition.declaration, &definition.doc)
}

/// A word that the program does not define, which comes after the text `before`.
fn describe_predefined(word: &str, before: &str) -> Option<String> {
    if before.ends_with('.') && !before.ends_with("..") {
        let mut methods = check::EDGE_MODES.into_iter().chain([check::SPLIT]);
        return methods.find(|(name, _)| *name == word).map(|(_, meaning)| meaning.to_owned());
    }
    if let Some((_, meaning)) = check::FOLDS.iter().find(|(name, _)| *name == word) {
        return Some((*meaning).to_owned());
    }
    if word == check::SWAP.0 {
        return Some(with_code("swap(a, b)", check::SWAP.1));
    }
    let is_reduction = check::REDUCTIONS.iter().any(|(name, ..)| *name == word);
    let reduction = is_reduction.then(|| format!("{word}(x[i] for i in 0..N)"));
    match Builtin::named(word) {
        Some(builtin) => {
            let forms = builtin.synopsis().into_iter().chain(reduction);
            Some(with_code(&itertools::join(forms, "\n"), builtin.summary()))
        }
        None => Some(with_code(&reduction?, "A reduction.")),
    }
}
