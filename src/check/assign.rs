//! Assignments, and what may be written where.

use itertools::Itertools;

use super::body::{Body, Meaning};
use super::jump::FrameKind;
use super::place::Place;
use super::types::Shape;
use super::{Checked, DefinitionKind, Reported};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Edge, Index, Lane, Object, ObjectKind, Op, Value};
use crate::syntax::tree::{Expression, ExpressionKind, Name, Operator};

impl<'t> Body<'_, 't> {
    pub fn assign(
        &mut self,
        target: &'t Expression,
        operator: Option<Operator>,
        value: &'t Expression,
    ) -> Checked<()> {
        let place = self.writable_place(target);
        let ty = place.as_ref().map(|place| self.type_of(place)).ok();
        let is_shift = matches!(operator, Some(Operator::Shl | Operator::Shr));
        let given = self.value(value, ty.filter(|_| !is_shift).map(|ty| ty.scalar));
        let (place, mut given) = (place?, given?);
        if let Some(operator) = operator {
            let old = self.read(&place, target.span);
            given = self.apply(
                operator,
                (old, target.span),
                (given, value.span),
                target.span.to(value.span),
            )?;
        }
        let given = self.coerce(given, self.type_of(&place), value.span)?;
        self.write(&place, given, target.span);
        Ok(())
    }

    /// Stores to a place that came from [`Self::writable_place`].
    pub fn write(&mut self, place: &Place, value: Value, span: Span) {
        if self.write_shared(place, value, span) {
            return;
        }
        let (base, whole) = match place {
            Place::Value(_) => unreachable!("a value is not writable"),
            Place::Element(access) => return self.at(span).store(access.clone(), value),
            Place::Lanes(base, lanes) => {
                let old = self.read(base, span);
                let lane = |index| match lanes.iter().position(|&lane| lane == index) {
                    Some(position) => Lane { of: value, index: position as u8 },
                    None => Lane { of: old, index },
                };
                let count = self.ir.ty(old).lanes;
                (base, self.at(span).lanes((0..count).map(lane)))
            }
            Place::Lane(base, lane) => {
                let (vector, ty) = (self.read(base, span), self.type_of(base));
                let lane = Index { value: *lane, edge: Edge::Fault };
                (base, self.at(span).compute(ty, Op::Insert { vector, lane, value }))
            }
        };
        self.write(base, whole, span);
    }

    pub fn writable_place(&mut self, target: &'t Expression) -> Checked<Place> {
        let place = self.place(target, None)?;
        let mut root = &place;
        while let Place::Lanes(base, _) | Place::Lane(base, _) = root {
            if matches!(root, Place::Lanes(_, lanes) if !lanes.iter().all_unique()) {
                return Err(self.fail(
                    Code::Lanes,
                    "a lane is assigned twice",
                    target.span,
                    "name each lane once",
                ));
            }
            root = base;
        }
        let Some(name) = root_name(target) else {
            let label = "expected a variable, an element or a lane";
            return Err(self.fail(Code::ReadOnly, "cannot assign to this", target.span, label));
        };
        match root {
            Place::Element(access) if access.indices.iter().any(|it| it.edge != Edge::Fault) => {
                let label = "test the indices with `if`, and write the plain element";
                Err(self.fail(Code::ReadOnly, "an edge mode only reads", target.span, label))
            }
            Place::Element(access) => {
                self.check_writable(name, access.object, target.span).map(|()| place)
            }
            _ => Err(self.read_only(name, target.span)),
        }
    }

    /// Notes a write to the object that `name` means, unless that is not allowed.
    pub fn check_writable(&mut self, name: &Name, object: Object, span: Span) -> Checked<()> {
        if !self.ir[object].is_writable() {
            return Err(self.read_only(name, span));
        }
        self.written.insert(object);
        let depth = self.local(name).map_or(0, |binding| binding.depth);
        let shared = self.frames[depth..]
            .iter()
            .rfind(|it| matches!(it.kind, FrameKind::Forall | FrameKind::Launch));
        let (ObjectKind::Private, Some(frame)) = (&self.ir[object].kind, shared) else {
            return Ok(());
        };
        let keyword = if frame.kind == FrameKind::Forall { "forall" } else { "launch" };
        Err(self.report(
            Diagnostic::new(
                Code::SharedVariable,
                format!("cannot assign to `{}` from within this `{keyword}`", name.text),
            )
            .label(span, "many work-items would do this at once")
            .label(self.ir[object].span, format!("declared outside the `{keyword}`"))
            .hint("use a reduction such as `sum(x[i] for i in 0..N)`, or a `for` loop"),
        ))
    }

    pub fn read_only(&mut self, name: &Name, span: Span) -> Reported {
        let text = &name.text;
        let error = Diagnostic::new(Code::ReadOnly, format!("cannot write to `{text}`"))
            .label(span, "it is read-only");
        let Some(definition) = self.definition(name) else { return self.report(error) };
        let error = error
            .label(definition.span, format!("this {} is declared here", definition.kind.noun()));
        let object = match self.local(name).map(|binding| binding.meaning) {
            Some(Ok(Meaning::Object(object))) => Some(self.shape_of(object)),
            _ => None,
        };
        let hint = match (definition.kind, object) {
            (DefinitionKind::Let, _) => "declare it with `var`".to_owned(),
            (_, Some(Shape::Image(..))) => format!("declare it `out {text}`"),
            (_, Some(_)) => {
                format!("declare it `inout {text}`, or `out {text}` to start from zeros")
            }
            (DefinitionKind::Const, _) => "copy it to a `var`".to_owned(),
            _ => format!("make a copy that can change: `var {text} = {text};`"),
        };
        self.report(error.hint(hint))
    }
}

fn root_name(place: &Expression) -> Option<&Name> {
    match &place.ungrouped().kind {
        ExpressionKind::Name(name) => Some(name),
        ExpressionKind::Index(base, _)
        | ExpressionKind::Field(base, _)
        | ExpressionKind::Method(base, ..) => root_name(base),
        _ => None,
    }
}
