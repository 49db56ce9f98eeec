//! The items of a program, and the order in which they are checked.

use std::collections::{HashMap, HashSet};

use super::constant::ConstValue;
use super::define::Define;
use super::imports::Unit;
use super::instance::{Generic, Instances};
use super::library::{self, Origin};
use super::report::{Context, Log, Voice};
use super::ty::Ty;
use super::{Analysis, Checked, Definition, DefinitionKind, Reported, Symbols, suggest};
use crate::diagnostic::{Calls, Code, Diagnostic, FileId, Sources, Span};
use crate::ir::{Entry, Module};
use crate::syntax::tree::{Field, FunctionKind, Item, ItemKind, Name};

/// How many consts or types may each be waiting for the next to be worked out.
const PENDING: usize = 64;

pub struct Program<'t> {
    pub sources: &'t Sources,
    units: &'t [Unit],
    pub defines: &'t [Define],
    pub symbols: Symbols,
    /// Indexed like the definitions, among which the items come first.
    pub items: Vec<&'t Item>,
    /// Only helpers share a name, within one origin.
    names: HashMap<(Namespace, &'t str, Origin), Vec<usize>>,
    /// The names in items that did not parse, any of which they may have defined.
    excused: HashSet<&'t str>,
    pub types: HashMap<usize, Checked<Ty>>,
    pub consts: HashMap<usize, Checked<ConstValue>>,
    pending: Vec<usize>,
    pub instances: Instances<'t>,
    pub calls: Calls,
    /// The steps of ranges that were no constants in a helper's draft, so no call makes them one.
    pub variable_steps: HashSet<Span>,
    pub context: Context<'t>,
    pub log: Log,
    /// Counts errors, and also each time that one is met again through what it spoilt.
    pub errors: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Namespace {
    Value,
    Type,
    Function,
}

impl<'t> Program<'t> {
    pub fn new(
        sources: &'t Sources,
        units: &'t [Unit],
        defines: &'t [Define],
        diagnostics: Vec<Diagnostic>,
    ) -> Self {
        let imports = units.iter().flat_map(|unit| &unit.imports).copied().collect();
        let (mut log, errors) = (Log::default(), diagnostics.len());
        log.diagnostics = diagnostics;
        Self {
            sources,
            units,
            defines,
            symbols: Symbols { imports, ..Symbols::default() },
            items: Vec::new(),
            names: HashMap::new(),
            excused: HashSet::new(),
            types: HashMap::new(),
            consts: HashMap::new(),
            pending: Vec::new(),
            instances: Instances::default(),
            calls: Calls::default(),
            variable_steps: HashSet::new(),
            context: Context::default(),
            log,
            errors,
        }
    }

    pub fn check(mut self) -> (Analysis, Calls) {
        for item in self.units.iter().flat_map(|unit| &unit.tree.items) {
            self.declare(item);
        }
        self.items.clone().into_iter().for_each(|item| self.declare_members(item));
        self.check_defines();
        let ids = 0..self.items.len();
        for id in ids.clone() {
            let Item { kind, span, .. } = self.items[id];
            match kind {
                ItemKind::Const { .. } => _ = self.constant(id, *span),
                ItemKind::Alias { .. } | ItemKind::Struct { .. } => _ = self.type_item(id, *span),
                _ => {}
            }
        }
        self.check_overloads();
        let entries: Vec<_> = ids.clone().filter_map(|id| self.function(id)).collect();
        ids.clone().for_each(|id| self.check_unused_generic(id));

        let is_sound = self.errors == 0 && !self.log.diagnostics.iter().any(Diagnostic::is_error);
        // A file with no entry point is a library, and a `-D` may hide the only use of an item.
        if is_sound && !entries.is_empty() && self.defines.is_empty() {
            // Overloads are there for generics to choose from, so to use one is to use them all.
            let definitions = &self.symbols.definitions;
            let in_use =
                self.names.values().filter(|all| all.iter().any(|&id| definitions[id].is_used));
            let in_use: HashSet<_> = in_use.flatten().copied().collect();
            self.warn_unused(ids.filter(|id| !in_use.contains(id)));
        }
        let mut diagnostics = self.log.diagnostics;
        diagnostics.sort_by_key(Diagnostic::span);
        let module = is_sound.then_some(Module { entries });
        (Analysis { module, diagnostics, symbols: self.symbols }, self.calls)
    }

    /// Checks an item if it is a function whose types are all known, and gives any entry point.
    fn function(&mut self, id: usize) -> Option<Entry> {
        let item = self.items[id];
        let instance = self.definite_instance(id, item.span)?.ok()?;
        if instance.source.kind == FunctionKind::Helper {
            _ = self.draft(&instance, item.name()?.span);
            return None;
        }
        self.entry(&instance, item)
    }

    fn root(&self) -> FileId {
        self.units[self.units.len() - 1].file
    }

    fn unit(&self, file: FileId) -> &'t Unit {
        // The value of a `-D` is in no unit, and sees what the root sees.
        let own = self.units.iter().rfind(|unit| unit.file == file);
        own.unwrap_or(&self.units[self.units.len() - 1])
    }

    pub fn origin(&self, span: Span) -> Origin {
        Origin::of(self.sources.name(span.file))
    }

    fn declare(&mut self, item: &'t Item) {
        self.refuse_attributes(&item.attributes);
        let (name, namespace, kind, end) = match &item.kind {
            ItemKind::Import(_) => return,
            ItemKind::Broken(names) => {
                return self.excused.extend(names.iter().map(|name| name.text.as_str()));
            }
            ItemKind::Const { name, ty, .. } => {
                (name, Namespace::Value, DefinitionKind::Const, ty.span.end)
            }
            ItemKind::Alias { name, ty } => {
                (name, Namespace::Type, DefinitionKind::Alias, ty.span.end)
            }
            ItemKind::Struct { name, .. } => {
                (name, Namespace::Type, DefinitionKind::Struct, item.span.end)
            }
            ItemKind::Function(function) => {
                let is_entry =
                    function.kind != FunctionKind::Helper && function.generics.is_empty();
                let kind = if is_entry { DefinitionKind::Entry } else { DefinitionKind::Helper };
                (&function.name, Namespace::Function, kind, function.body.span.start)
            }
            ItemKind::Instance(instance) => {
                let is_entry = instance.kind != FunctionKind::Helper;
                let kind = if is_entry { DefinitionKind::Entry } else { DefinitionKind::Helper };
                (&instance.name, Namespace::Function, kind, item.span.end)
            }
        };
        if kind == DefinitionKind::Entry && item.span.file != self.root() {
            return;
        }
        let id = self.symbols.define(Definition {
            name: name.text.clone(),
            kind,
            span: name.span,
            scope: None,
            declaration: self.text(Span { end, ..item.span }).trim_end().to_owned(),
            doc: item.doc.clone(),
            is_used: kind == DefinitionKind::Entry || item.span.file != self.root(),
        });
        self.items.push(item);
        let key = (namespace, name.text.as_str(), self.origin(name.span));
        let namesakes = self.names.entry(key).or_default();
        namesakes.push(id);
        let first = &self.symbols.definitions[namesakes[0]];
        if namesakes.len() > 1 && [first.kind, kind] != [DefinitionKind::Helper; 2] {
            namesakes.pop();
            self.duplicate(name, first.span);
        } else if namespace != Namespace::Value && super::types::is_predefined(&name.text) {
            let message = format!("`{}` is the name of a built-in type", name.text);
            self.report(
                Diagnostic::new(Code::Duplicate, message).label(name.span, "choose another"),
            );
        }
    }

    fn declare_members(&mut self, item: &Item) {
        match &item.kind {
            ItemKind::Struct { fields, .. } => fields.iter().for_each(|Field { doc, name, ty }| {
                let declaration = self.text(name.span.to(ty.span)).to_owned();
                self.symbols.define_member(
                    name,
                    DefinitionKind::Field,
                    item.span,
                    declaration,
                    doc,
                );
            }),
            ItemKind::Function(function) => function.generics.iter().for_each(|it| {
                let declaration = match &it.ty {
                    Some(ty) => format!("const {}: {}", it.name.text, ty.text),
                    None => format!("type {}", it.name.text),
                };
                self.symbols.define_member(
                    &it.name,
                    DefinitionKind::Generic,
                    item.span,
                    declaration,
                    "",
                );
            }),
            _ => {}
        }
    }

    pub fn duplicate(&mut self, name: &Name, first: Span) -> Reported {
        self.report(
            Diagnostic::new(Code::Duplicate, format!("`{}` is defined twice", name.text))
                .label(name.span, "defined again here")
                .label(first, "first defined here"),
        )
    }

    /// Helpers may share a name only if their parameters' types differ.
    fn check_overloads(&mut self) {
        let mut seen = HashMap::new();
        for id in 0..self.items.len() {
            let item = self.items[id];
            let (Some(Ok(instance)), Some(name)) =
                (self.definite_instance(id, item.span), item.name())
            else {
                continue;
            };
            let Some(types) = instance.parameter_types() else { continue };
            let key = (Namespace::Function, name.text.as_str(), self.origin(name.span));
            let first = *seen.entry((key, types)).or_insert(name.span);
            if let Some(namesakes) = self.names.get_mut(&key)
                && first != name.span
                && namesakes.extract_if(.., |known| *known == id).count() > 0
            {
                self.duplicate(name, first);
            }
        }
    }

    /// The items that a name means in the file where it stands.
    pub fn namesakes(&self, namespace: Namespace, name: &Name) -> Vec<usize> {
        let sees = &self.unit(name.span.file).sees;
        let seen = |origin| -> Vec<usize> {
            let ids =
                self.names.get(&(namespace, name.text.as_str(), origin)).into_iter().flatten();
            ids.copied().filter(|&id| sees.contains(&self.items[id].span.file)).collect()
        };
        let (own, library) = (seen(Origin::Program), seen(Origin::Library));
        let is_offered = !library.is_empty()
            && (self.origin(name.span) == Origin::Library || Origin::Library.exports(&name.text));
        // Nothing can recurse, so within a `kernel sort` the name is still the library's.
        let is_hidden = own.iter().any(|&id| !self.items[id].span.contains(name.span));
        if is_offered && !is_hidden { library } else { own }
    }

    /// The first of [`Self::namesakes`].
    pub fn peek(&self, namespace: Namespace, name: &Name) -> Option<usize> {
        self.namesakes(namespace, name).first().copied()
    }

    /// As [`Self::peek`], recording the use.
    pub fn find(&mut self, namespace: Namespace, name: &Name) -> Option<usize> {
        self.peek(namespace, name).inspect(|&id| self.mention(name.span, id))
    }

    /// What a name stands for, if it is a parameter of the generic being checked.
    pub fn generic(&self, name: &Name) -> Option<Checked<Generic>> {
        let (_, meaning) = self.context.generics.iter().find(|(it, _)| it.text == name.text)?;
        Some(meaning.clone())
    }

    /// As [`Self::generic`], recording the use.
    pub fn find_generic(&mut self, name: &Name) -> Option<Checked<Generic>> {
        let (defined, _) = self.context.generics.iter().find(|(it, _)| it.text == name.text)?;
        self.mention_member(name.span, defined.span);
        self.generic(name)
    }

    /// Reports a name that means nothing. `others` are those that it could have meant, besides items.
    pub fn unknown(&mut self, namespace: Namespace, name: &Name, others: Vec<String>) -> Reported {
        let Name { text, span } = name;
        let is_explained = self.excused.contains(text.as_str()) || self.unit(span.file).is_partial;
        if is_explained || self.is_silent() {
            return self.spoilt();
        }
        let noun = match namespace {
            Namespace::Value => "name",
            Namespace::Type => "type",
            Namespace::Function => "function",
        };
        let error = Diagnostic::new(Code::UnknownName, format!("unknown {noun} `{text}`"))
            .label(*span, "not found in this scope");
        let namespaces = [namespace, Namespace::Value, Namespace::Type, Namespace::Function];
        let namesake = itertools::iproduct!(namespaces, [Origin::Program, Origin::Library])
            .filter(|(_, origin)| origin.exports(text))
            .find_map(|(other, origin)| {
                Some((other, *self.names.get(&(other, text.as_str(), origin))?.first()?))
            });
        let error = if let Some((other, id)) = namesake {
            let Definition { span, kind, .. } = self.symbols.definitions[id];
            let place =
                if other == namespace { ", in a file that this one does not import" } else { "" };
            error.label(span, format!("this {} has that name{place}", kind.noun()))
        } else if namespace == Namespace::Value && text == "step" {
            // `x[.. step -1]` parses as a range that ends at `step - 1`.
            error.hint("a range with a `step` needs its end, as in `x[N - 1..-1 step -1]`")
        } else if let Some(advice) = suggest::opencl_name(text) {
            error.hint(format!("that is OpenCL C: {advice}"))
        } else if let Some(file) = library::home_of(text).filter(|_| namespace != Namespace::Value)
        {
            error.hint(format!("the standard library has it: write `import \"std/{file}\";`"))
        } else {
            let keys = self.names.keys().filter(|key| key.0 == namespace && key.2.exports(key.1));
            let items = keys.map(|key| key.1);
            suggest::nearest(error, text, items.chain(others.iter().map(String::as_str)))
        };
        self.report(error)
    }

    /// Works out a const, a type or an instance that is needed at `needed`, unless it needs itself.
    pub fn resolving<T>(
        &mut self,
        id: usize,
        needed: Span,
        resolve: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<T> {
        let Definition { name, span, .. } = &self.symbols.definitions[id];
        if self.pending.contains(&id) {
            let error =
                Diagnostic::new(Code::Cycle, format!("`{name}` is defined in terms of itself"))
                    .label(needed, "needed here")
                    .label(*span, "while working this out");
            return Err(self.report(error));
        } else if self.pending.len() >= PENDING {
            let error = Diagnostic::new(Code::Limit, "too many items each depend on a later one")
                .label(needed, format!("the limit is a chain of {PENDING}"))
                .hint("define each item after those that it uses");
            return Err(self.report(error));
        }
        self.pending.push(id);
        let result = self.in_context(Context::default(), resolve);
        self.pending.pop();
        result
    }

    pub fn warn_unused(&mut self, definitions: impl IntoIterator<Item = usize>) {
        for id in definitions {
            let Definition { name, kind, span, is_used, .. } = &self.symbols.definitions[id];
            let is_implied = matches!(kind, DefinitionKind::Extent | DefinitionKind::Coordinate);
            if !is_used && !is_implied && !name.starts_with('_') {
                let hint = match self.items.get(id).map(|item| &item.kind) {
                    Some(ItemKind::Function(it)) if it.kind != FunctionKind::Helper => {
                        let keyword = if it.kind == FunctionKind::Map { "map" } else { "kernel" };
                        let naming = format!("{keyword} NAME = {name}<…>;");
                        format!(
                            "it is generic, so it is an entry point only once named: `{naming}`"
                        )
                    }
                    _ => format!("if that is meant, call it `_{name}`"),
                };
                let message = format!("unused {} `{name}`", kind.noun());
                self.warn(
                    Diagnostic::new(Code::Unused, message).label(*span, "never used").hint(hint),
                );
            }
        }
    }

    pub fn text(&self, span: Span) -> &'t str {
        &self.sources.text(span.file)[span.range()]
    }

    /// Errors would mislead in an item whose structure is a guess.
    pub fn voice_for(&self, item: usize) -> Voice {
        if self.items[item].is_closed { Voice::All } else { Voice::None }
    }
}
