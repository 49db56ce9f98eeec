//! `let`, `var`, `local` and `scratch`.

use super::assign::Update;
use super::body::Body;
use super::launch_time::Overflow;
use super::place::Place;
use super::region::{Need, Region};
use super::term::Term;
use super::ty::Ty;
use super::view::{Axis, Rights, View};
use super::{Checked, DefinitionKind, Reported, all};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::Value;
use crate::syntax::tree::{
    Declaration, Expression, ExpressionKind, Name, Pattern, Storage, TypeName,
};
use crate::types::{Direction, Type};

impl<'t> Body<'_, 't> {
    pub fn declare(&mut self, declaration: &'t Declaration, span: Span) {
        let Declaration { storage, pattern, ty, value } = declaration;
        let is_array = ty.as_ref().is_some_and(|ty| ty.extents.is_some());
        match (storage, pattern, ty) {
            (Storage::Let, ..) => {}
            (Storage::Var, ..) if !is_array => {}
            (_, Pattern::Name(name), Some(ty)) => {
                let place = self.declared_memory(*storage, name, ty, value.as_ref());
                let declaration =
                    format!("{} {}: {}", storage.keyword(), name.text, self.program.text(ty.span));
                self.bind(name, place, DefinitionKind::Variable, declaration);
                return;
            }
            _ => {
                let (text, keyword) = (self.program.text(pattern.span()), storage.keyword());
                let (message, name) = match pattern {
                    Pattern::Name(_) => (format!("`{text}` needs a type"), text),
                    Pattern::Tuple(..) => ("an array takes one name".to_owned(), "t"),
                };
                let label = format!("as in `{keyword} {name}: f32[16];`");
                let error = self.program.invalid(pattern.span(), message, label);
                return self.bind_pattern(pattern, Err(error), *storage);
            }
        }
        let term = self.initial_value(declaration, span);
        self.bind_pattern(pattern, term, *storage);
    }

    fn initial_value(&mut self, declaration: &'t Declaration, span: Span) -> Checked<Term> {
        let Declaration { storage, pattern, ty: written, value } = declaration;
        let name = self.program.text(pattern.span());
        let ty = written.as_ref().map(|ty| self.program.ty(ty)).transpose()?;
        match (written.as_ref().zip(ty), value) {
            (Some((written, ty)), Some(value)) => {
                let term = self.fitted(value, &ty);
                let term = term.unwrap_or_else(|_| self.opaque(&ty, name, Direction::In, span));
                self.name_extents(&term, name, written, span).map(|()| term)
            }
            (None, Some(value)) => self.term(value, None),
            (Some((written, ty)), None) if *storage == Storage::Var => {
                let ty = self.program.storable(ty, written.span)?;
                self.zero(&ty, pattern.span())
            }
            (_, None) => Err(self.report(
                Diagnostic::new(Code::NoValue, format!("`{name}` needs a value"))
                    .label(span, "expected `= …`")
                    .hint("`if` is an expression, and a `var` with a type starts as zero"),
            )),
        }
    }

    /// In the type of a `let`, a new name takes its value from the tensor, and the rest must match.
    fn name_extents(
        &mut self,
        term: &Term,
        name: &str,
        ty: &'t TypeName,
        span: Span,
    ) -> Checked<()> {
        let found = self.extents_of(term);
        let declared = all(ty.extents.iter().flatten().zip(&found).map(|(extent, &found)| {
            self.refuse_extent_name(extent)?;
            match extent.value.as_name().filter(|name| !self.is_defined(name)) {
                Some(name) => self.bind_value(name, Ok(found), DefinitionKind::Extent),
                None => return self.typed(&extent.value, Type::I32),
            }
            Ok(found)
        }))?;
        self.check_shape(name, &declared, &found, span)
    }

    fn bind_pattern(&mut self, pattern: &'t Pattern, term: Checked<Term>, storage: Storage) {
        let (patterns, span) = match pattern {
            Pattern::Tuple(patterns, span) => (patterns, *span),
            Pattern::Name(name) if storage == Storage::Let => {
                let term = term.and_then(|term| self.settled(term, &name.text));
                return self.bind_term(name, term, DefinitionKind::Let);
            }
            Pattern::Name(name) => {
                let ty =
                    term.as_ref().map_or("_".to_owned(), |term| self.type_of(term).to_string());
                let place = term.and_then(|term| self.variable_holding(name, term));
                let declaration = format!("{} {}: {ty}", storage.keyword(), name.text);
                self.bind(name, place, DefinitionKind::Variable, declaration);
                return;
            }
        };
        let parts = term.and_then(|term| match term {
            Term::Record(record, parts)
                if record.name.is_none() && parts.len() == patterns.len() =>
            {
                Ok(parts)
            }
            other => {
                let (wanted, found) =
                    (format!("a tuple of {}", patterns.len()), self.type_of(&other));
                Err(self.mismatch(&wanted, &found, span))
            }
        });
        let mut parts = parts.into_iter().flatten();
        patterns.iter().for_each(|it| self.bind_pattern(it, parts.next().ok_or(Reported), storage));
    }

    /// What `var name = …` declares. It holds a copy of a tensor.
    fn variable_holding(&mut self, Name { text, span }: &Name, term: Term) -> Checked<Place> {
        let source = match term {
            Term::Generated(generated) => *generated,
            Term::Tensor(view) => self.elements_of(&view, *span)?,
            value => {
                self.program.storable(self.type_of(&value), *span)?;
                return self.variable(text, value, *span).map(Place::Element);
            }
        };
        Ok(Place::Term(Term::Tensor(View { rights: Rights::Write, ..self.stored(source, text)? })))
    }

    fn declared_memory(
        &mut self,
        storage: Storage,
        Name { text, span }: &Name,
        written: &'t TypeName,
        value: Option<&'t Expression>,
    ) -> Checked<Place> {
        let ty = self.program.ty(written)?;
        if let Ty::Image(..) | Ty::Sampler = ty {
            let message = "an image or a sampler cannot be declared in a body";
            return Err(self.program.invalid(written.span, message, "make it a parameter"));
        }
        let element = self.program.storable(ty.element().clone(), written.span)?;
        if let Some(value) = value.filter(|_| storage != Storage::Var) {
            let message = format!("`{}` memory cannot be given a value here", storage.keyword());
            return Err(self.fail(Code::Misplaced, message, value.span, "assign to it afterwards"));
        } else if storage == Storage::Local {
            // The declaration is sound in itself, so its uses are still worth checking.
            _ = self.need(Need::Groups, "`local` memory", *span);
        } else if storage == Storage::Scratch && !self.is_in_helper() {
            self.among_stages("`scratch`", *span)?;
        }
        let is_among_stages = self.region == Region::Stages;
        let extents = all(written.extents.iter().flatten().map(|extent| {
            self.refuse_extent_name(extent)?;
            match storage {
                Storage::Scratch if is_among_stages => self.extent(&extent.value),
                _ => self.array_extent(&extent.value, storage),
            }
        }))?;
        let is_sized_at_launch =
            extents.iter().any(|&extent| self.ir.as_constant(extent).is_none());
        let view = match is_among_stages && (storage == Storage::Scratch || is_sized_at_launch) {
            true => self.scratch(text, &element, &extents, true, *span)?,
            false => self.array(text, storage, &element, &extents, *span)?,
        };
        if let Some(value) = value {
            self.written.extend(&view.objects);
            _ = self.initialise(&view, value, *span);
        }
        Ok(if written.extents.is_some() {
            Place::Term(Term::Tensor(view))
        } else {
            Place::Element(view)
        })
    }

    fn array_extent(&mut self, extent: &'t Expression, storage: Storage) -> Checked<Value> {
        const WHAT: &str = "an array's extent";
        let (block, value) = self.nested(|body| {
            body.serially(|body| {
                body.with_overflow(Overflow::IsError, |it| it.typed(extent, Type::I32))
            })
        });
        let Some(constant) = self.constant_in(&block, value?, WHAT)? else {
            self.ir.append(block);
            return value;
        };
        // A helper may be given an empty tensor.
        if storage != Storage::Scratch && (self.is_draft || !self.is_in_helper()) {
            self.positive_size(constant, WHAT, extent.span)?;
        }
        Ok(self.ir.constant(constant))
    }

    /// Gives new memory, which is declared at `span`, its first value.
    pub fn initialise(&mut self, view: &View, value: &'t Expression, span: Span) -> Checked<()> {
        let extent = |axis: &Axis| u32::try_from(self.ir.as_integer(axis.extent)?).ok();
        let constants: Option<Vec<_>> = view.axes.iter().map(extent).collect();
        if let (ExpressionKind::Table(_), Some(extents @ [_, ..])) =
            (&value.ungrouped().kind, constants.as_deref())
        {
            let elements = self.table_elements(value, extents)?;
            let terms = all(elements.into_iter().map(|each| self.fitted(each, &view.element)))?;
            return self.store_list(view, extents, terms, span);
        }
        let place = match view.axes.is_empty() {
            true => Place::Element(view.clone()),
            false => Place::Term(Term::Tensor(view.clone())),
        };
        let given = self.term(value, Some(&self.type_at(&place)))?;
        self.update(&place, given, Update { operator: None, target: value.span, value })
    }
}
