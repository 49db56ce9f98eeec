//! Places: what names, fields and indices lead to, and how it is read and written.

use std::rc::Rc;

use itertools::Itertools;

use super::body::Body;
use super::edge::{Mode, is_edge_mode};
use super::slice::{SPLIT, is_range};
use super::term::Term;
use super::ty::{Record, Ty};
use super::view::{Rights, View};
use super::{Checked, Reported, all, suggest};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Access, ObjectKind, Value};
use crate::syntax::tree::{Expression, ExpressionKind, Name};
use crate::types::Constant;

#[derive(Clone)]
pub enum Place {
    Term(Term),
    /// A variable, or one element of a tensor: a view with no axes.
    Element(View),
    Lanes(Box<Place>, Vec<u8>),
    /// A lane chosen at run time.
    Lane(Box<Place>, Value),
}

/// What stands before square brackets.
pub enum Indexed {
    Tensor(View, Option<Mode>),
    Other(Place),
}

impl From<Value> for Place {
    fn from(value: Value) -> Self {
        Self::Term(Term::Value(value))
    }
}

impl<'t> Body<'_, 't> {
    pub fn place(&mut self, expression: &'t Expression, wanted: Option<&Ty>) -> Checked<Place> {
        let expression = expression.ungrouped();
        match &expression.kind {
            ExpressionKind::Name(name) if self.predeclared(name).is_none() => self.resolve(name),
            ExpressionKind::Field(base, name) => {
                let base = self.base(base)?;
                self.field(base, name)
            }
            ExpressionKind::Method(base, name, arguments) => match self.base(base)? {
                Place::Term(Term::Tensor(view)) if name.text == SPLIT.0 => {
                    Ok(Place::Term(Term::Tensor(self.split(view, arguments, expression.span)?)))
                }
                _ => Err(self.no_method(name)),
            },
            ExpressionKind::Index(base, indices) => self.index(base, indices, expression.span),
            _ => self.term(expression, wanted).map(Place::Term),
        }
    }

    /// A place of which a part is wanted.
    fn base(&mut self, expression: &'t Expression) -> Checked<Place> {
        match self.place(expression, None)? {
            Place::Term(term) => self.settled(term, "values").map(Place::Term),
            place => Ok(place),
        }
    }

    fn index(
        &mut self,
        base: &'t Expression,
        indices: &'t [Expression],
        span: Span,
    ) -> Checked<Place> {
        let indexed = self.indexed(base).inspect_err(|_| {
            _ = self.positions(indices.iter().filter(|index| !is_range(index)));
        });
        match indexed? {
            Indexed::Other(place) => self.index_lanes(place, base, indices, span),
            Indexed::Tensor(view, mode) if names_one_element(&view, indices) => {
                let positions = self.positions(indices)?;
                self.element(&view, &positions, mode.as_ref(), span)
            }
            Indexed::Tensor(view, None) => self.slice(&view, indices, span),
            Indexed::Tensor(view, Some(_)) if !indices.iter().any(is_range) => {
                Err(self.wrong_indices(&view, view.axes.len(), indices.len(), span))
            }
            Indexed::Tensor(..) => Err(self.report(
                Diagnostic::new(Code::Indexing, "an edge mode reads one element")
                    .label(span, "this has a range")
                    .hint("take the view first, as in `x[0..8].clamp[i]`"),
            )),
        }
    }

    pub fn indexed(&mut self, base: &'t Expression) -> Checked<Indexed> {
        let place = match &base.ungrouped().kind {
            ExpressionKind::Field(inner, name) => match self.base(inner)? {
                Place::Term(Term::Tensor(view))
                    if is_edge_mode(&name.text) || !matches!(view.element, Ty::Record(_)) =>
                {
                    let mode = self.mode(name, None, &view.element)?;
                    return Ok(Indexed::Tensor(view, Some(mode)));
                }
                place => self.field(place, name)?,
            },
            ExpressionKind::Method(inner, name, arguments) if name.text != SPLIT.0 => {
                let Place::Term(Term::Tensor(view)) = self.base(inner)? else {
                    return Err(self.no_method(name));
                };
                let mode = self.mode(name, Some(arguments), &view.element)?;
                return Ok(Indexed::Tensor(view, Some(mode)));
            }
            _ => self.base(base)?,
        };
        Ok(match place {
            Place::Term(Term::Tensor(view)) => Indexed::Tensor(view, None),
            place => Indexed::Other(place),
        })
    }

    /// The element of a view at a position on each axis.
    pub fn element(
        &mut self,
        view: &View,
        positions: &[Value],
        mode: Option<&Mode>,
        span: Span,
    ) -> Checked<Place> {
        self.at(span);
        if let Some(mode) = mode {
            return self.beyond_edges(view, positions, mode, span);
        }
        positions.iter().enumerate().for_each(|(axis, &at)| self.check_position(view, axis, at));
        Ok(Place::Element(self.element_at(view, positions)))
    }

    fn field(&mut self, base: Place, name: &Name) -> Checked<Place> {
        match base {
            Place::Term(Term::Record(record, mut parts)) => {
                Ok(Place::Term(parts.swap_remove(self.field_position(&record, name)?)))
            }
            Place::Element(ref view @ View { element: Ty::Record(ref record), .. }) => {
                let position = self.field_position(record, name)?;
                Ok(self.field_place(view, record, position))
            }
            Place::Term(Term::Tensor(view)) => match &view.element {
                Ty::Record(record) if !is_edge_mode(&name.text) => {
                    let position = self.field_position(record, name)?;
                    Ok(Place::Term(Term::Tensor(self.field_of(&view, record, position))))
                }
                _ => Err(self.stray_field(&view.name, name)),
            },
            Place::Term(Term::Handle(object)) => {
                Err(self.stray_field(&self.ir[object].name.clone(), name))
            }
            base => {
                let lanes = self.lane_names(name, &self.type_at(&base))?;
                Ok(Place::Lanes(Box::new(base), lanes))
            }
        }
    }

    pub fn field_position(&mut self, record: &Rc<Record>, name: &Name) -> Checked<usize> {
        let position = record.position(&name.text);
        position
            .inspect(|&at| self.program.mention_member(name.span, record.fields[at].span))
            .ok_or_else(|| {
                let names = record.fields.iter().map(|field| &field.name);
                let message =
                    format!("`{}` has no field `{}`", Ty::Record(record.clone()), name.text);
                let label = format!("its fields are `{}`", names.clone().take(12).format("`, `"));
                let error = Diagnostic::new(Code::Indexing, message).label(name.span, label);
                self.report(suggest::nearest(error, &name.text, names))
            })
    }

    fn stray_field(&mut self, tensor: &str, Name { text, span }: &Name) -> Reported {
        let label = if is_edge_mode(text) {
            format!("an edge mode needs indices: `{tensor}.{text}[i]`")
        } else {
            "its extents are the names in its type".to_owned()
        };
        self.fail(Code::Indexing, format!("`{tensor}` has no field `{text}`"), *span, label)
    }

    fn no_method(&mut self, Name { text, span }: &Name) -> Reported {
        let error = Diagnostic::new(Code::Indexing, format!("there is no method `{text}` here"))
            .label(*span, "only `x.fill(value)[i]` and `x.split(H, D)` are written like this");
        self.report(match text == SPLIT.0 || is_edge_mode(text) {
            true => error,
            false => error.hint(format!("a function is called as `{text}(x)`")),
        })
    }

    pub fn type_at(&self, place: &Place) -> Ty {
        match place {
            Place::Term(term) => self.type_of(term),
            Place::Element(view) => view.element.clone(),
            Place::Lanes(..) | Place::Lane(..) => Ty::Value(self.value_type_at(place)),
        }
    }

    pub fn read(&mut self, place: &Place, span: Span) -> Checked<Term> {
        self.read_or_borrow(place, false, span)
    }

    /// As [`Self::read`]. If it `borrows`, the arrays of a struct are left where they are, so nothing
    /// may write them while the term is in use.
    pub fn read_or_borrow(&mut self, place: &Place, borrows: bool, span: Span) -> Checked<Term> {
        match place {
            Place::Term(term) => Ok(term.clone()),
            Place::Element(view @ View { element: Ty::Record(record), .. }) => {
                let parts = all((0..record.fields.len()).map(|position| {
                    match self.field_place(view, record, position) {
                        Place::Term(Term::Tensor(array))
                            if borrows || array.rights == Rights::Frozen =>
                        {
                            Ok(Term::Tensor(array.with_rights(Rights::Read)))
                        }
                        Place::Term(Term::Tensor(array)) => {
                            self.snapshot(&array, span).map(Term::Tensor)
                        }
                        field => self.read_or_borrow(&field, borrows, span),
                    }
                }));
                Ok(Term::Record(record.clone(), parts?))
            }
            _ => Ok(Term::Value(self.read_value(place, span))),
        }
    }

    /// Loads a scalar or a vector, unless it is in a `const` table at constant indices.
    pub fn load(&mut self, access: Access, span: Span) -> Value {
        match self.table_entry(&access) {
            Some(constant) => self.ir.constant(constant),
            None => self.at(span).load(access),
        }
    }

    fn table_entry(&self, access: &Access) -> Option<Constant> {
        let data = &self.ir[access.object];
        let ObjectKind::Table(bits) = &data.kind else { return None };
        let mut offset = 0;
        for (index, &extent) in access.indices.iter().zip(&data.extents) {
            let (index, extent) = (self.ir.as_integer(index.value)?, self.ir.as_integer(extent)?);
            offset = offset * extent + (0..extent).contains(&index).then_some(index)?;
        }
        let first = offset as usize * usize::from(data.element.lanes);
        Some(Constant::from_fn(data.element, |lane| bits[first + lane]))
    }

    /// Stores a term of its own type to a place that may be written. An array is filled in order.
    pub fn write(&mut self, place: &Place, term: Term, span: Span) -> Checked<()> {
        match (place, term) {
            (_, Term::Value(value)) => self.write_value(place, value, span),
            (Place::Element(view), Term::Record(record, parts)) => {
                for (position, part) in parts.into_iter().enumerate() {
                    let field = self.field_place(view, &record, position);
                    self.write(&field, part, span)?;
                }
            }
            (Place::Term(Term::Tensor(array)), Term::Tensor(source)) => {
                let source = self.elements_of(&source, span)?;
                self.fill(array, source, false)?;
            }
            _ => unreachable!("the term has the place's type"),
        }
        Ok(())
    }
}

pub fn names_one_element(view: &View, indices: &[Expression]) -> bool {
    indices.len() == view.axes.len() && !indices.iter().any(is_range)
}
