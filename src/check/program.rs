//! The items of a program, and the order in which they are checked.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::constant::ConstValue;
use super::define::Define;
use super::imports::Unit;
use super::parameter::Header;
use super::region::Calls;
use super::{Analysis, Checked, Definition, DefinitionKind, Reported, Symbols, suggest};
use crate::diagnostic::{Code, Diagnostic, FileId, Sources, Span};
use crate::ir::{FunctionId, Module};
use crate::syntax::tree::{FunctionKind, Item, ItemKind, Name};
use crate::types::Type;

/// The errors reported before the checker falls silent.
const ERRORS: usize = 100;

/// How many consts or types may each be waiting for the next to be worked out.
const PENDING: usize = 64;

pub struct Program<'t> {
    pub sources: &'t Sources,
    units: &'t [Unit],
    pub defines: &'t [Define],
    pub symbols: Symbols,
    /// Indexed like the definitions, among which the items come first.
    pub items: Vec<&'t Item>,
    names: HashMap<(Namespace, &'t str), usize>,
    /// The names in items that did not parse, any of which they may have defined.
    excused: HashSet<&'t str>,
    pub aliases: HashMap<usize, Checked<Type>>,
    pub consts: HashMap<usize, Checked<ConstValue>>,
    pending: Vec<usize>,
    pub helpers: HashMap<usize, (FunctionId, Rc<Header>)>,
    pub calls: Calls,
    diagnostics: Vec<Diagnostic>,
    /// Counts errors, and also each time that one is met again through what it spoilt.
    pub errors: usize,
    shown: usize,
    /// Set while checking an item whose structure is a guess, where errors would mislead.
    is_muted: bool,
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
        Self {
            sources,
            units,
            defines,
            symbols: Symbols { imports, ..Symbols::default() },
            items: Vec::new(),
            names: HashMap::new(),
            excused: HashSet::new(),
            aliases: HashMap::new(),
            consts: HashMap::new(),
            pending: Vec::new(),
            helpers: HashMap::new(),
            calls: Calls::default(),
            errors: diagnostics.len(),
            shown: 0,
            is_muted: false,
            diagnostics,
        }
    }

    pub fn check(mut self) -> Analysis {
        for item in self.units.iter().flat_map(|unit| &unit.tree.items) {
            self.declare(item);
        }
        self.check_defines();
        let mut functions = Vec::new();
        for (id, item) in self.items.clone().into_iter().enumerate() {
            match &item.kind {
                ItemKind::Const { .. } => _ = self.constant(id, item.span),
                ItemKind::Alias { .. } => _ = self.alias(id, item.span),
                ItemKind::Function(function) => {
                    let header = Rc::new(self.header(function));
                    if function.kind == FunctionKind::Helper {
                        self.helpers.insert(id, (FunctionId(self.helpers.len()), header.clone()));
                    }
                    functions.push((item, function, header));
                }
                ItemKind::Import(_) | ItemKind::Broken(_) => {}
            }
        }
        let mut module = Module::default();
        for (item, function, header) in functions {
            self.is_muted = !item.is_closed;
            if function.kind == FunctionKind::Helper {
                module.helpers.push(self.helper(
                    FunctionId(module.helpers.len()),
                    function,
                    &header,
                ));
            } else {
                module.entries.extend(self.entry(function, &header, &item.doc));
            }
        }
        self.is_muted = false;
        self.check_calls(&module.helpers);
        // A file with no entry point is a library, and a `-D` may hide the only use of an item.
        if self.errors == 0 && !module.entries.is_empty() && self.defines.is_empty() {
            self.warn_unused(0..self.items.len());
        }
        self.diagnostics.sort_by_key(Diagnostic::span);
        let module = (self.errors == 0).then_some(module);
        Analysis { module, diagnostics: self.diagnostics, symbols: self.symbols }
    }

    fn root(&self) -> FileId {
        self.units[self.units.len() - 1].file
    }

    fn unit(&self, file: FileId) -> &'t Unit {
        // The value of a `-D` is in no unit, and sees what the root sees.
        let own = self.units.iter().rfind(|unit| unit.file == file);
        own.unwrap_or(&self.units[self.units.len() - 1])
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
            ItemKind::Function(function) => {
                let kind = match function.kind {
                    FunctionKind::Helper => DefinitionKind::Helper,
                    _ if item.span.file == self.root() => DefinitionKind::Entry,
                    _ => return,
                };
                (&function.name, Namespace::Function, kind, function.body.span.start)
            }
        };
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
        let first = *self.names.entry((namespace, &name.text)).or_insert(id);
        if first != id {
            self.duplicate(name, self.symbols.definitions[first].span);
        } else if namespace != Namespace::Value && super::types::is_predefined(&name.text) {
            let message = format!("`{}` is the name of a built-in type", name.text);
            self.report(
                Diagnostic::new(Code::Duplicate, message).label(name.span, "choose another"),
            );
        }
    }

    pub fn duplicate(&mut self, name: &Name, first: Span) -> Reported {
        self.report(
            Diagnostic::new(Code::Duplicate, format!("`{}` is defined twice", name.text))
                .label(name.span, "defined again here")
                .label(first, "first defined here"),
        )
    }

    /// The item that a name means in the file where it stands.
    pub fn peek(&self, namespace: Namespace, name: &Name) -> Option<usize> {
        let id = *self.names.get(&(namespace, name.text.as_str()))?;
        self.unit(name.span.file).sees.contains(&self.items[id].span.file).then_some(id)
    }

    /// As [`Self::peek`], recording the use.
    pub fn find(&mut self, namespace: Namespace, name: &Name) -> Option<usize> {
        self.peek(namespace, name).inspect(|&id| self.symbols.mention(name.span, id))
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
        let namesake = [namespace, Namespace::Value, Namespace::Type, Namespace::Function]
            .into_iter()
            .find_map(|other| Some((other, *self.names.get(&(other, text.as_str()))?)));
        let error = if let Some((other, id)) = namesake {
            let Definition { span, kind, .. } = self.symbols.definitions[id];
            let place =
                if other == namespace { ", in a file that this one does not import" } else { "" };
            error.label(span, format!("this {} has that name{place}", kind.noun()))
        } else if let Some(advice) = suggest::opencl_name(text) {
            error.hint(format!("that is OpenCL C: {advice}"))
        } else {
            let items = self.names.keys().filter(|key| key.0 == namespace).map(|key| key.1);
            suggest::nearest(error, text, items.chain(others.iter().map(String::as_str)))
        };
        self.report(error)
    }

    /// Works out a const or an alias that is needed at `needed`, unless it needs itself.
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
        let result = resolve(self);
        self.pending.pop();
        result
    }

    pub fn warn_unused(&mut self, definitions: std::ops::Range<usize>) {
        for Definition { name, kind, span, is_used, .. } in &self.symbols.definitions[definitions] {
            let is_implied = matches!(kind, DefinitionKind::Extent | DefinitionKind::Coordinate);
            if !is_used && !is_implied && !self.is_muted && !name.starts_with('_') {
                self.diagnostics.push(
                    Diagnostic::new(Code::Unused, format!("unused {} `{name}`", kind.noun()))
                        .label(*span, "never used")
                        .hint(format!("if that is meant, call it `_{name}`")),
                );
            }
        }
    }

    pub fn text(&self, span: Span) -> &'t str {
        &self.sources.text(span.file)[span.range()]
    }

    /// Whether another error would be of no help.
    pub fn is_silent(&self) -> bool {
        self.is_muted || self.shown >= ERRORS
    }

    pub fn report(&mut self, error: Diagnostic) -> Reported {
        if !self.is_silent() {
            self.shown += 1;
            let is_last = self.shown == ERRORS;
            self.diagnostics.push(if is_last {
                error.note("later errors are not shown")
            } else {
                error
            });
        }
        self.spoilt()
    }

    /// Notes that something could not be checked, because of an error that is reported elsewhere.
    pub fn spoilt(&mut self) -> Reported {
        self.errors += 1;
        Reported
    }

    /// Takes back the latest diagnostic, if it is this one, since a better one is coming.
    pub fn retract(&mut self, code: Code, span: Span) {
        self.diagnostics.pop_if(|latest| latest.code == code && latest.span() == Some(span));
    }

    pub fn warn(&mut self, warning: Diagnostic) {
        if !self.is_muted {
            self.diagnostics.push(warning);
        }
    }
}
