//! Assignments, and what may be written where.

use itertools::Itertools;

use super::body::Body;
use super::edge::is_edge_mode;
use super::jump::FrameKind;
use super::place::Place;
use super::term::Term;
use super::view::Rights;
use super::{Checked, DefinitionKind, Reported};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Object, ObjectKind};
use crate::syntax::tree::{Expression, ExpressionKind, Name, Operator};

/// How a place is given a value, and where the two are written.
#[derive(Clone, Copy)]
pub struct Update<'t> {
    pub operator: Option<Operator>,
    pub target: Span,
    pub value: &'t Expression,
}

impl<'t> Body<'_, 't> {
    pub fn assign(
        &mut self,
        target: &'t Expression,
        operator: Option<Operator>,
        value: &'t Expression,
    ) -> Checked<()> {
        let place = self.writable_place(target);
        let is_shift = matches!(operator, Some(Operator::Shl | Operator::Shr));
        let ty = place.as_ref().ok().filter(|_| !is_shift).map(|place| self.type_at(place));
        let given = self.term(value, ty.as_ref());
        self.update(&place?, given?, Update { operator, target: target.span, value })
    }

    /// Gives a place that may be written a term of any type, or says why it cannot have it.
    pub fn update(&mut self, place: &Place, mut given: Term, update: Update<'t>) -> Checked<()> {
        let Update { operator, target, value } = update;
        let ty = self.type_at(place);
        match (place, operator) {
            (Place::Term(Term::Tensor(view)), _) => return self.update_tensor(view, given, update),
            (Place::Term(_), _) => {
                let label = "`write_imagef` and its kin write one texel";
                return Err(self.fail(
                    Code::ReadOnly,
                    "an image cannot be assigned",
                    target,
                    label,
                ));
            }
            (_, Some(operator)) if ty.as_value().is_some() => {
                let right = (self.as_value(given, value)?, value.span);
                let left = (self.read_value(place, target), target);
                given = Term::Value(self.apply(operator, left, right, target.to(value.span))?);
            }
            (_, Some(operator)) => {
                let message = format!("cannot apply `{}` to `{ty}`", operator.spelling().0);
                return Err(self.fail(Code::Operand, message, target, "apply it to each field"));
            }
            (_, None) => {}
        }
        let given = self.fit_expression(given, &ty, value)?;
        self.write(place, given, target)
    }

    pub fn writable_place(&mut self, target: &'t Expression) -> Checked<Place> {
        let place = self.place(target, None)?;
        self.check_writable(&place, target).map(|()| place)
    }

    /// Notes a write to the place that `target` means, unless that is not allowed.
    pub fn check_writable(&mut self, mut place: &Place, target: &Expression) -> Checked<()> {
        while let Place::Lanes(base, _) | Place::Lane(base, _) = place {
            if matches!(place, Place::Lanes(_, lanes) if !lanes.iter().all_unique()) {
                let message = "a lane is assigned twice";
                return Err(self.fail(Code::Lanes, message, target.span, "name each lane once"));
            }
            place = base;
        }
        match place {
            Place::Element(view) | Place::Term(Term::Tensor(view))
                if view.rights == Rights::Write =>
            {
                view.objects.iter().try_for_each(|&object| self.note_write(object, target.span))
            }
            &Place::Term(Term::Handle(image)) if self.ir[image].is_writable() => {
                self.note_write(image, target.span)
            }
            _ if has_edge_mode(target) => {
                let label = "test the indices with `if`, and write the plain element";
                Err(self.fail(Code::ReadOnly, "an edge mode only reads", target.span, label))
            }
            _ => Err(match root_name(target) {
                Some(name) => self.read_only(name, target.span),
                None => {
                    let label = "expected a variable, an element or a lane";
                    self.fail(Code::ReadOnly, "cannot assign to this", target.span, label)
                }
            }),
        }
    }

    /// The iterations of a `forall` may share out an array, but not one variable.
    fn note_write(&mut self, object: Object, span: Span) -> Checked<()> {
        self.written.insert(object);
        let data = &self.ir[object];
        let keyword = self.frames_since(object).iter().rev().find_map(|frame| match frame.kind {
            FrameKind::Forall if data.is_variable() => Some("forall"),
            FrameKind::Launch if data.kind == ObjectKind::Private => Some("launch"),
            _ => None,
        });
        let Some(keyword) = keyword else { return Ok(()) };
        let message = format!("cannot assign to `{}` from within this `{keyword}`", data.name);
        Err(self.report(
            Diagnostic::new(Code::SharedVariable, message)
                .label(span, "many work-items would do this at once")
                .label(data.span, format!("declared outside the `{keyword}`"))
                .hint("use a reduction such as `sum(x[i] for i in 0..N)`, or a `for` loop"),
        ))
    }

    pub fn read_only(&mut self, name: &Name, span: Span) -> Reported {
        let text = &name.text;
        let error = Diagnostic::new(Code::ReadOnly, format!("cannot write to `{text}`"))
            .label(span, "it is read-only");
        let Some((kind, declared)) = self.definition(name) else { return self.report(error) };
        let error = error.label(declared, format!("this {} is declared here", kind.noun()));
        let hint = match (kind, self.local(name).map(|binding| &binding.place)) {
            (DefinitionKind::Let, Some(Ok(Place::Term(Term::Tensor(_))))) => {
                "a view is written only if its tensor may be; `var` makes a copy".to_owned()
            }
            (DefinitionKind::Let, _) => "declare it with `var`".to_owned(),
            (_, Some(Ok(Place::Term(Term::Handle(_))))) => format!("declare it `out {text}`"),
            (_, Some(Ok(Place::Term(Term::Tensor(_))))) => {
                format!("declare it `inout {text}`, or `out {text}` to start from zeros")
            }
            (DefinitionKind::Const, _) => "copy it to a `var`".to_owned(),
            _ => format!("make a copy that can change: `var {text} = {text};`"),
        };
        self.report(error.hint(hint))
    }
}

/// A place, and each that it is a part of.
fn path(place: &Expression) -> impl Iterator<Item = &ExpressionKind> {
    std::iter::successors(Some(&place.ungrouped().kind), |kind| match kind {
        ExpressionKind::Index(base, _)
        | ExpressionKind::Field(base, _)
        | ExpressionKind::Method(base, ..) => Some(&base.ungrouped().kind),
        _ => None,
    })
}

fn root_name(place: &Expression) -> Option<&Name> {
    if let ExpressionKind::Name(name) = path(place).last()? { Some(name) } else { None }
}

fn has_edge_mode(place: &Expression) -> bool {
    path(place).tuple_windows().any(|pair| {
        matches!(pair, (ExpressionKind::Index(..), ExpressionKind::Field(_, name) | ExpressionKind::Method(_, name, _))
            if is_edge_mode(&name.text))
    })
}
