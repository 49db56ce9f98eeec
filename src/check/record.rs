//! The values of tuples and structs.

use std::collections::HashMap;

use itertools::Itertools;

use super::body::Body;
use super::term::Term;
use super::ty::{Field, Record, Ty};
use super::view::Rights;
use super::{Checked, all};
use crate::diagnostic::{Code, Span};
use crate::syntax::tree::{Expression, Member, Name, Storage};
use crate::types::Type;

impl<'t> Body<'_, 't> {
    pub fn tuple(
        &mut self,
        parts: &'t [Expression],
        wanted: Option<&Ty>,
        span: Span,
    ) -> Checked<Term> {
        let fields = wanted.map(Ty::element).and_then(Ty::as_tuple).unwrap_or_default();
        let terms = all(parts.iter().enumerate().map(|(position, part)| {
            let term = self.term(part, fields.get(position).map(|field| &field.element))?;
            self.program.data(self.type_of(&term), part.span)?;
            self.settled(term, "values")
        }))?;
        let record = Record::tuple(terms.iter().map(|term| self.type_of(term)));
        Ok(Term::Record(self.program.record(record, span)?, terms))
    }

    /// `Ray { origin: o, direction }`, whose fields are worked out in the order written.
    pub fn structure(&mut self, name: &Name, members: &'t [Member]) -> Checked<Term> {
        let record = match self.program.named_type(name)? {
            Ty::Record(record) if record.name.is_some() => record,
            other => return Err(self.mismatch("a struct", &other, name.span)),
        };
        let mut seen = HashMap::new();
        let given = all(members.iter().map(|Member { name, value }| {
            let position = self.field_position(&record, name)?;
            if let Some(first) = seen.insert(position, name.span) {
                return Err(self.program.duplicate(name, first));
            }
            Ok((position, self.member(&record.fields[position], value)?))
        }))?;
        let missing = record.fields.iter().enumerate().filter(|(at, _)| !seen.contains_key(at));
        let missing = missing.map(|(_, field)| &field.name).take(12).join("`, `");
        if !missing.is_empty() {
            let message = format!("this `{}` lacks `{missing}`", name.text);
            return Err(self.fail(Code::Mismatch, message, name.span, "every field needs a value"));
        }
        let parts = given.into_iter().sorted_by_key(|(position, _)| *position).map(|it| it.1);
        Ok(Term::Record(record, parts.collect()))
    }

    fn member(&mut self, field: &Field, value: &'t Expression) -> Checked<Term> {
        if field.extents.is_empty() {
            return self.fitted(value, &field.element);
        }
        let extents = field.extents.iter().map(|&it| self.ir.integer(Type::I32, it)).collect_vec();
        let array = self.array(&field.name, Storage::Var, &field.element, &extents, value.span)?;
        self.initialise(&array, value, value.span)?;
        Ok(Term::Tensor(array.with_rights(Rights::Frozen)))
    }
}
