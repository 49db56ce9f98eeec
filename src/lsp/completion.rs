//! Completion. Every candidate is given, and the editor narrows them as the author types.

use itertools::Itertools;
use lsp_types::{CompletionItem, CompletionItemKind, Documentation};

use super::navigation::markdown;
use super::workspace::Snapshot;
use crate::builtin::Builtin;
use crate::check::{self, Definition, DefinitionKind};
use crate::diagnostic::Span;
use crate::syntax;
use crate::types::{ImageKind, Type};

impl Snapshot {
    pub fn completions(&self, point: Span) -> Vec<CompletionItem> {
        let text = self.sources.text(self.root);
        if syntax::is_prose(text, point) {
            return Vec::new();
        }
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let before = text[..point.start as usize].trim_end_matches(is_word);
        match before.strip_suffix('.').filter(|base| !base.ends_with('.')) {
            Some(base) => self.members(&base[base.trim_end_matches(is_word).len()..], point),
            None => {
                let own = self.visible(point).map(defined);
                own.chain(predefined()).unique_by(|item| item.label.clone()).collect()
            }
        }
    }

    /// What can be named at a point, each before any that it shadows.
    fn visible(&self, point: Span) -> impl Iterator<Item = &Definition> {
        self.symbols.definitions.iter().rev().filter(move |definition| {
            definition.kind != DefinitionKind::Entry
                && definition.scope.is_none_or(|scope| scope.contains(point))
        })
    }

    /// What can follow `base.`
    fn members(&self, base: &str, point: Span) -> Vec<CompletionItem> {
        let definition = self.visible(point).find(|definition| definition.name == base);
        if base.starts_with(|c: char| c.is_ascii_digit()) {
            Vec::new()
        } else if definition.is_some_and(|definition| definition.declaration.contains('[')) {
            let mode =
                |(name, meaning)| documented(item(name, CompletionItemKind::PROPERTY), meaning);
            check::EDGE_MODES.map(mode).into()
        } else {
            let lanes = ["x", "y", "z", "w", "xy", "xyz", "r", "g", "b", "a", "rgb"];
            lanes.map(|name| item(name, CompletionItemKind::FIELD)).into()
        }
    }
}

fn item(label: &str, kind: CompletionItemKind) -> CompletionItem {
    CompletionItem { label: label.to_owned(), kind: Some(kind), ..CompletionItem::default() }
}

fn documented(item: CompletionItem, doc: &str) -> CompletionItem {
    let documentation =
        (!doc.is_empty()).then(|| Documentation::MarkupContent(markdown(doc.to_owned())));
    CompletionItem { documentation, ..item }
}

fn defined(definition: &Definition) -> CompletionItem {
    let kind = match definition.kind {
        DefinitionKind::Const | DefinitionKind::Extent => CompletionItemKind::CONSTANT,
        DefinitionKind::Alias => CompletionItemKind::TYPE_PARAMETER,
        DefinitionKind::Helper | DefinitionKind::Entry => CompletionItemKind::FUNCTION,
        _ => CompletionItemKind::VARIABLE,
    };
    CompletionItem {
        detail: Some(definition.declaration.clone()),
        // The program's own names come before the language's.
        sort_text: Some(format!("0{}", definition.name)),
        ..documented(item(&definition.name, kind), &definition.doc)
    }
}

fn predefined() -> impl Iterator<Item = CompletionItem> {
    let builtins = Builtin::all().map(|builtin| {
        let item =
            documented(item(builtin.name(), CompletionItemKind::FUNCTION), builtin.summary());
        CompletionItem { detail: builtin.synopsis().into_iter().next(), ..item }
    });
    let types = Type::all().map(|ty| ty.to_string());
    let types =
        types.chain(ImageKind::ALL.map(|kind| kind.name().to_owned())).chain(["sampler".into()]);
    let keywords = syntax::KEYWORDS.iter().chain(&["global", "step"]);
    builtins
        .chain(check::REDUCTIONS.map(|(name, ..)| item(name, CompletionItemKind::FUNCTION)))
        .chain([documented(item(check::SWAP.0, CompletionItemKind::FUNCTION), check::SWAP.1)])
        .chain(types.map(|name| item(&name, CompletionItemKind::STRUCT)))
        .chain(check::NAMED_FLOATS.map(|(name, _)| item(name, CompletionItemKind::CONSTANT)))
        .chain(keywords.map(|word| item(word, CompletionItemKind::KEYWORD)))
}
