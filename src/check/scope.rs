//! The names within one function, and what they mean.

use std::collections::HashMap;

use super::body::Body;
use super::instance::Generic;
use super::place::Place;
use super::program::Namespace;
use super::term::Term;
use super::{Checked, Definition, DefinitionKind, Reported};
use crate::diagnostic::Span;
use crate::ir::Value;
use crate::syntax::tree::Name;

#[derive(Default)]
pub struct Scope<'t> {
    /// What each name means, innermost last.
    bindings: HashMap<&'t str, Vec<Binding>>,
    /// The names bound, in order, for undoing.
    bound: Vec<&'t str>,
}

pub struct Binding {
    pub place: Checked<Place>,
    pub kind: DefinitionKind,
    pub span: Span,
    symbol: Option<usize>,
}

impl<'t> Body<'_, 't> {
    /// Forgets the names that `check` binds, whose scope ends with `span`.
    pub fn scoped<T>(&mut self, span: Span, check: impl FnOnce(&mut Self) -> T) -> T {
        let (bound, depth) = (self.scope.bound.len(), self.depth);
        self.depth += 1;
        let result = check(self);
        self.unbind(bound, span);
        self.depth = depth;
        result
    }

    pub fn unbind(&mut self, keep: usize, until: Span) {
        for name in self.scope.bound.drain(keep..) {
            let binding = self.scope.bindings.get_mut(name).and_then(Vec::pop);
            let Some(id) = binding.and_then(|binding| binding.symbol) else { continue };
            let definition = &mut self.program.symbols.definitions[id];
            let start = match definition.kind {
                // A reduction's variables come after the element that uses them.
                DefinitionKind::LoopVariable => until.start,
                _ => definition.span.start.min(until.end),
            };
            definition.scope = Some(Span { start, ..until });
        }
    }

    /// Gives the name's definition, unless an earlier check of the same text has made one.
    pub fn bind(
        &mut self,
        name: &'t Name,
        place: Checked<Place>,
        kind: DefinitionKind,
        declaration: String,
    ) -> Option<&mut Definition> {
        let symbol = (!self.program.context.is_repeat).then(|| {
            self.program.symbols.define(Definition {
                name: name.text.clone(),
                kind,
                span: name.span,
                scope: None,
                declaration,
                doc: String::new(),
                is_used: false,
            })
        });
        self.definitions.extend(symbol);
        self.push_binding(name, Binding { place, kind, span: name.span, symbol });
        symbol.map(|id| &mut self.program.symbols.definitions[id])
    }

    /// Binds a name to a term, which is described by its type.
    pub fn bind_term(&mut self, name: &'t Name, mut term: Checked<Term>, kind: DefinitionKind) {
        let keyword = if kind == DefinitionKind::Let { "let " } else { "" };
        let ty = term.as_ref().map(|term| format!(": {}", self.type_of(term))).unwrap_or_default();
        match &mut term {
            Ok(Term::Value(value)) => _ = self.ir.named(*value, &name.text),
            Ok(Term::Tensor(view)) => view.name.clone_from(&name.text),
            _ => {}
        }
        self.bind(name, term.map(Place::Term), kind, format!("{keyword}{}{ty}", name.text));
    }

    pub fn bind_value(&mut self, name: &'t Name, value: Checked<Value>, kind: DefinitionKind) {
        self.bind_term(name, value.map(Term::Value), kind);
    }

    /// Keeps quiet about a name that a statement which did not parse may have declared.
    pub fn excuse(&mut self, name: &'t Name) {
        let (place, kind) = (Err(Reported), DefinitionKind::Let);
        self.push_binding(name, Binding { place, kind, span: name.span, symbol: None });
    }

    fn push_binding(&mut self, name: &'t Name, binding: Binding) {
        self.scope.bindings.entry(&name.text).or_default().push(binding);
        self.scope.bound.push(&name.text);
    }

    /// The parameter or local that a name means.
    pub fn local(&self, name: &Name) -> Option<&Binding> {
        self.scope.bindings.get(name.text.as_str())?.last()
    }

    /// What a parameter or a local means, so that it can be changed.
    pub fn meaning(&mut self, name: &Name) -> Option<&mut Place> {
        self.scope.bindings.get_mut(name.text.as_str())?.last_mut()?.place.as_mut().ok()
    }

    /// Whether the author has given a name a meaning.
    pub fn is_defined(&self, name: &Name) -> bool {
        self.local(name).is_some()
            || self.program.generic(name).is_some_and(|it| !matches!(it, Ok(Generic::Type(_))))
            || self.program.peek(Namespace::Value, name).is_some()
    }

    /// What kind of thing a name is, and where it is defined.
    pub fn definition(&self, name: &Name) -> Option<(DefinitionKind, Span)> {
        self.local(name).map(|binding| (binding.kind, binding.span)).or_else(|| {
            let item =
                &self.program.symbols.definitions[self.program.peek(Namespace::Value, name)?];
            Some((item.kind, item.span))
        })
    }

    pub fn resolve(&mut self, name: &Name) -> Checked<Place> {
        if let Some(Binding { place, symbol, .. }) = self.local(name) {
            let (place, symbol) = (place.clone(), *symbol);
            symbol.inspect(|&id| self.program.mention(name.span, id));
            return place.map_err(|_| self.program.spoilt());
        }
        match self.program.find_generic(name) {
            Some(Ok(Generic::Constant(value))) => return Ok(self.ir.constant(value).into()),
            Some(Err(_)) => return Err(self.program.spoilt()),
            Some(Ok(Generic::Type(_))) | None => {}
        }
        let Some(id) = self.program.find(Namespace::Value, name) else {
            let locals = if self.program.is_silent() { &[][..] } else { &self.scope.bound };
            let locals = locals.iter().map(|&local| local.to_owned()).collect();
            return Err(self.program.unknown(Namespace::Value, name, locals));
        };
        self.const_place(id, name)
    }
}
