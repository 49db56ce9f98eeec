//! What an expression gives: values of the IR, and all that is made of them or stands for memory.

use std::rc::Rc;

use super::body::Body;
use super::comprehension::Generated;
use super::ty::{Record, Ty};
use super::view::{Rights, View};
use super::{Checked, Reported, all};
use crate::builtin::Builtin;
use crate::diagnostic::{Code, Span};
use crate::ir::{Object, ObjectData, ObjectKind, Value};
use crate::types::{Direction, Type};

#[derive(Clone)]
pub enum Term {
    Value(Value),
    /// A struct or a tuple. An array in a struct is a view of memory that does not change.
    Record(Rc<Record>, Vec<Term>),
    Tensor(View),
    /// A tensor that has yet to be computed. Whatever takes it does that, once and at once.
    Generated(Box<Generated>),
    /// An image or a sampler.
    Handle(Object),
    Function(Ty, Callee),
}

#[derive(Clone, Copy)]
pub enum Callee {
    /// By its position among the instances.
    Helper(usize),
    Builtin(Builtin),
    /// A parameter of a draft.
    Unknown,
}

impl Body<'_, '_> {
    pub fn type_of(&self, term: &Term) -> Ty {
        match term {
            Term::Value(value) => Ty::Value(self.ir.ty(*value)),
            Term::Record(record, _) => Ty::Record(record.clone()),
            Term::Tensor(view) => Ty::tensor(view.element.clone(), view.axes.len()),
            Term::Generated(it) => Ty::tensor(self.type_of(&it.element), it.axes.len()),
            Term::Handle(object) => match self.ir[*object].kind {
                ObjectKind::Image(kind, _) => Ty::Image(kind, self.ir[*object].element.scalar),
                _ => Ty::Sampler,
            },
            Term::Function(ty, _) => ty.clone(),
        }
    }

    /// The term as a `wanted`, which it must be already, but for scalars being broadcast.
    pub fn fit(&mut self, term: Term, wanted: &Ty, span: Span) -> Checked<Term> {
        let found = self.type_of(&term);
        match (term, wanted) {
            (term, _) if found == *wanted => Ok(term),
            (Term::Value(value), Ty::Value(ty)) => self.coerce(value, *ty, span).map(Term::Value),
            (Term::Record(_, parts), Ty::Record(record)) if wanted.accepts(&found) => {
                let each = parts.into_iter().zip(&record.fields);
                let parts = all(each.map(|(part, field)| self.fit(part, &field.element, span)))?;
                Ok(Term::Record(record.clone(), parts))
            }
            _ => Err(self.mismatch(&wanted.described(), &found, span)),
        }
    }

    pub fn mismatch(&mut self, wanted: &str, found: &Ty, span: Span) -> Reported {
        let found = found.described();
        let message = format!("expected {wanted}, found {found}");
        self.fail(Code::Mismatch, message, span, format!("this is {found}"))
    }

    /// The term with any tensor computed and stored, so that it can be used many times.
    pub fn settled(&mut self, term: Term, name: &str) -> Checked<Term> {
        match term {
            Term::Generated(generated) => self.stored(*generated, name).map(Term::Tensor),
            term => Ok(term),
        }
    }

    /// The extents of a tensor or an image.
    pub fn extents_of(&self, term: &Term) -> Vec<Value> {
        match term {
            Term::Tensor(view) => view.extents(),
            Term::Generated(generated) => generated.axes.iter().map(|axis| axis.extent).collect(),
            Term::Handle(object) => self.ir[*object].extents.clone(),
            Term::Value(_) | Term::Record(..) | Term::Function(..) => Vec::new(),
        }
    }

    /// Stands for an argument or a result of which only the type is known. Nothing defines it.
    pub fn opaque(&mut self, ty: &Ty, name: &str, direction: Direction, span: Span) -> Term {
        let mut object = |kind, element, rank| {
            let extents = (0..rank).map(|_| self.ir.computed(Type::I32, None)).collect();
            self.ir.add_object(ObjectData { name: name.to_owned(), kind, element, extents, span })
        };
        match ty {
            Ty::Sampler => Term::Handle(object(ObjectKind::Sampler(None), Type::I32, 0)),
            &Ty::Image(kind, scalar) => {
                Term::Handle(object(ObjectKind::Image(kind, direction), scalar.into(), kind.rank()))
            }
            Ty::Value(ty) => Term::Value(self.ir.computed(*ty, None)),
            Ty::Record(record) => {
                let fields = record.fields.iter();
                let parts = fields.map(|field| self.opaque(&field.ty(), name, direction, span));
                Term::Record(record.clone(), parts.collect())
            }
            Ty::Tensor { element, rank } => {
                let extents: Vec<_> =
                    (0..*rank).map(|_| self.ir.computed(Type::I32, None)).collect();
                let mut view =
                    self.memory(name, element, &extents, span, |_| ObjectKind::Tensor(direction));
                view.rights = Rights::of(direction);
                Term::Tensor(view)
            }
            Ty::Function { .. } => Term::Function(ty.clone(), Callee::Unknown),
        }
    }
}
