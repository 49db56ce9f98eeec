//! Completion. Every candidate is given, and the editor narrows them as the author types.

use itertools::Itertools;
use lsp_types::{CompletionItem, CompletionItemKind, Documentation};

use super::navigation::markdown;
use super::workspace::Snapshot;
use crate::builtin::Builtin;
use crate::check::library::Origin;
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
        let word_before = |sign| {
            let base = before.strip_suffix(sign).filter(|base| !base.ends_with('.'))?;
            Some(&base[base.trim_end_matches(is_word).len()..])
        };
        match (word_before("."), word_before("::")) {
            (Some(base), _) => self.members(base, point),
            (_, Some(ty)) => {
                let limits = check::limits(ty.parse().unwrap_or(Type::F32)).into_iter();
                limits.map(|(name, _)| item(name, CompletionItemKind::CONSTANT)).collect()
            }
            _ => {
                let own = self.visible(point).map(defined);
                own.chain(predefined()).unique_by(|item| item.label.clone()).collect()
            }
        }
    }

    /// What can be named at a point, each before any that it shadows.
    fn visible(&self, point: Span) -> impl Iterator<Item = &Definition> {
        self.symbols.definitions.iter().rev().filter(move |definition| {
            !matches!(definition.kind, DefinitionKind::Entry | DefinitionKind::Field)
                && Origin::of(self.sources.name(definition.span.file)).exports(&definition.name)
                && definition.scope.is_none_or(|scope| scope.contains(point))
        })
    }

    /// What can follow `base.`
    fn members(&self, base: &str, point: Span) -> Vec<CompletionItem> {
        let of_kind = |kind| self.symbols.definitions.iter().filter(move |it| it.kind == kind);
        let mut named = self.visible(point).chain(of_kind(DefinitionKind::Field));
        let ty = named.find(|it| it.name == base).and_then(|it| it.declaration.split_once(": "));
        let ty = ty.map(|(_, ty)| ty);
        let record = of_kind(DefinitionKind::Struct).find(|it| Some(it.name.as_str()) == ty);
        let fields = of_kind(DefinitionKind::Field).filter(|field| {
            record.zip(field.scope).is_none_or(|(record, within)| within.contains(record.span))
        });
        let lanes = ["x", "y", "z", "w", "xy", "xyz", "r", "g", "b", "a", "rgb"];
        let lanes = lanes.map(|name| item(name, CompletionItemKind::FIELD));
        match ty {
            _ if base.starts_with(|c: char| c.is_ascii_digit()) => Vec::new(),
            _ if record.is_some() => fields.map(defined).collect(),
            Some(ty) if ty.contains('[') => {
                let method =
                    |(name, meaning)| documented(item(name, CompletionItemKind::PROPERTY), meaning);
                check::EDGE_MODES.into_iter().chain([check::SPLIT]).map(method).collect()
            }
            Some(_) => lanes.into(),
            // It may be an element, whose type the text does not show.
            None => fields.map(defined).chain(lanes).unique_by(|it| it.label.clone()).collect(),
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
        DefinitionKind::Alias | DefinitionKind::Generic => CompletionItemKind::TYPE_PARAMETER,
        DefinitionKind::Struct => CompletionItemKind::STRUCT,
        DefinitionKind::Field => CompletionItemKind::FIELD,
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
        .chain(
            check::FOLDS.into_iter().chain([check::SWAP]).map(|(name, meaning)| {
                documented(item(name, CompletionItemKind::FUNCTION), meaning)
            }),
        )
        .chain(types.map(|name| item(&name, CompletionItemKind::STRUCT)))
        .chain(check::NAMED_FLOATS.map(|(name, _)| item(name, CompletionItemKind::CONSTANT)))
        .chain(keywords.map(|word| item(word, CompletionItemKind::KEYWORD)))
}
