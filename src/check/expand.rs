//! The body of a helper: as a draft, and written out where it is called.

use std::mem;

use super::assign::Update;
use super::body::Body;
use super::branch::complete;
use super::instance::{Instance, Summary};
use super::jump::{Exit, Frame, FrameKind};
use super::launch_time::Overflow;
use super::parameter::Header;
use super::place::Place;
use super::region::Region;
use super::report::Context;
use super::statement::Flow;
use super::term::Term;
use super::ty::Ty;
use super::view::Rights;
use super::{Checked, all, with_stack};
use crate::diagnostic::{Code, Span};
use crate::ir::{Op, Value};
use crate::signature::Fault;
use crate::syntax::tree::{self, Block, Head, Statement, StatementKind, Storage, TypeName};
use crate::types::{Direction, Type};

/// A block of the IR is at most this many of the checker's scopes.
const SCOPES_PER_BLOCK: usize = 4;

/// The extents that a result's type declares, for each tensor in it. A new name stands for any.
type ResultExtents = Vec<Vec<Option<Value>>>;

impl<'t> Body<'_, 't> {
    /// Checks a function apart from its calls, and gives whether it returns early.
    pub fn draft(&mut self, source: &'t tree::Function, header: &Header) -> bool {
        let arguments =
            source.parameters.iter().zip(&header.parameters).map(|(parameter, role)| {
                let (name, role) = (&parameter.name, role.as_ref().map_err(|reported| *reported)?);
                let (ty, direction) = (role.ty(), role.direction());
                let is_variable = direction.is_written() && ty.is_storable();
                let ty = if is_variable { Ty::tensor(ty, 0) } else { ty };
                let place = match self.opaque(&ty, &name.text, direction, name.span) {
                    Term::Tensor(view) if is_variable => Place::Element(view),
                    term => Place::Term(term),
                };
                self.note_output(name, &place, direction);
                Ok(place)
            });
        let arguments = arguments.collect();
        self.bind_arguments(source, header, arguments);
        source.result.iter().for_each(|ty| _ = self.result_extents(ty));
        self.exit = Exit::function(header.result.clone(), None);
        match &header.result {
            Some(ty) => _ = self.result(&source.body, ty),
            None => _ = self.run_block(&source.body),
        }
        let last = source.body.statements.last().map(|statement| statement.span);
        self.exit.first_return().is_some_and(|first| Some(first) != last)
    }

    /// Writes out a call, and gives its result. In a draft there is only the result.
    pub fn expand(
        &mut self,
        instance: &Instance<'t>,
        arguments: Vec<Place>,
        span: Span,
    ) -> Checked<Option<Term>> {
        let Summary { own_size, size, returns_early } = self.program.draft(instance, span)?;
        let total = self.size.saturating_add(size);
        if !self.is_draft {
            let fits = self.ir.check_size(total, self.depth / SCOPES_PER_BLOCK, self.span);
            fits.map_err(|limit| {
                self.program.in_context(Context::default(), |it| it.report(limit))
            })?;
        }
        self.size = if self.is_draft { total } else { self.size + own_size };

        let call = self.program.calls.add(&instance.name, self.program.here(span));
        let (generics, voice) = (instance.named_generics(), self.program.context.voice);
        let context = Context { generics, call, is_repeat: true, voice };
        let context = mem::replace(&mut self.program.context, context);
        let scope = mem::take(&mut self.scope);
        let (exit, guards, depth) = (self.exit.clone(), self.guards, self.depth);
        // The body's own scope makes no block.
        self.depth = depth.saturating_sub(1);
        self.frames.push(Frame::new(FrameKind::Call, span));
        let result = with_stack(|| {
            self.with_overflow(Overflow::Wraps, |body| {
                body.activate(instance, arguments, returns_early)
            })
        });
        self.frames.pop();
        (self.program.context, self.scope) = (context, scope);
        (self.exit, self.guards, self.depth) = (exit, guards, depth);
        self.at(span);
        result
    }

    fn activate(
        &mut self,
        instance: &Instance<'t>,
        arguments: Vec<Place>,
        returns_early: bool,
    ) -> Checked<Option<Term>> {
        let Instance { source, header, .. } = instance;
        self.bind_arguments(source, header, arguments.into_iter().map(Ok).collect());
        let (ty, body) = (header.result.clone().transpose()?, &source.body);
        let extents =
            source.result.as_ref().map_or(Ok(Vec::new()), |ty| self.result_extents(ty))?;
        let span = source.result.as_ref().map_or(body.span, |ty| ty.span);
        let mut result = match &ty {
            _ if self.is_draft => {
                ty.as_ref().map(|ty| self.opaque(ty, "result", Direction::InOut, span))
            }
            _ if returns_early => self.returning_body(body, ty.as_ref(), &extents, span)?,
            Some(ty) => Some(match self.plain_body(body, Some(ty))? {
                Some(term) => term,
                None => self.never_reached(ty, span)?,
            }),
            None => self.plain_body(body, None)?,
        };
        self.at(span);
        result.iter_mut().for_each(|term| self.conform(term, &mut extents.iter()));
        Ok(result)
    }

    /// A body that runs to its end, where it may say `return`.
    fn plain_body(&mut self, block: &'t Block, ty: Option<&Ty>) -> Checked<Option<Term>> {
        self.exit = Exit::function(ty.cloned().map(Ok), None);
        match (block.statements.split_last(), ty.cloned().map(Ok)) {
            (Some((Statement { kind: StatementKind::Return(value), span, .. }, rest)), ty) => self
                .scoped(block.span, |body| match body.statements(rest) {
                    Flow::GoesOn => body.returned(value.as_ref(), ty, *span),
                    Flow::Leaves => Ok(None),
                }),
            (_, Some(ty)) => self.result(block, &ty),
            (_, None) => {
                self.run_block(block);
                Ok(None)
            }
        }
    }

    /// A body in a block of its own, which each `return` leaves.
    fn returning_body(
        &mut self,
        block: &'t Block,
        ty: Option<&Ty>,
        extents: &ResultExtents,
        span: Span,
    ) -> Checked<Option<Term>> {
        let value_ty = ty.and_then(Ty::as_value);
        let slot =
            ty.filter(|_| value_ty.is_none()).map(|ty| self.slot(ty, extents, span)).transpose()?;
        self.exit = Exit::function(ty.cloned().map(Ok), slot.clone());
        self.depth += 1;
        let (mut body, last) = self.nested(|body| {
            let Some(ty) = ty else {
                body.run_block(block);
                return Ok(None);
            };
            match (body.result(block, &Ok(ty.clone()))?, slot.as_ref().zip(block.tail())) {
                (Some(Term::Value(value)), _) => Ok(Some(value)),
                (Some(term), Some((slot, value))) => body
                    .update(slot, term, Update { operator: None, target: value.span, value })
                    .map(|()| None),
                _ => Ok(None),
            }
        });
        body.result = last?;
        if let Some(ty) = value_ty {
            complete(&mut self.ir, &mut body, ty);
            return Ok(Some(Term::Value(self.at(span).compute(ty, Op::Inlined(body)))));
        }
        self.at(span).run(Op::Inlined(body));
        match slot {
            Some(Place::Element(view)) => {
                self.read(&Place::Element(view.with_rights(Rights::Frozen)), span).map(Some)
            }
            Some(Place::Term(Term::Tensor(view))) => {
                Ok(Some(Term::Tensor(view.with_rights(Rights::Frozen))))
            }
            _ => Ok(None),
        }
    }

    /// Where the `return`s of a helper leave its result.
    fn slot(&mut self, ty: &Ty, extents: &ResultExtents, span: Span) -> Checked<Place> {
        let extents: Option<Vec<_>> = extents.iter().flatten().copied().collect();
        let view = match (ty, extents) {
            _ if ty.is_storable() => {
                return self.array("result", Storage::Var, ty, &[], span).map(Place::Element);
            }
            (Ty::Tensor { element, .. }, Some(extents)) if self.region == Region::Stages => {
                self.scratch("result", element, &extents, false, span)?
            }
            (Ty::Tensor { element, .. }, Some(extents)) => {
                self.array("result", Storage::Var, element, &extents, span)?
            }
            _ => {
                let message =
                    "a helper that returns early gives a value, or one tensor of declared extents";
                return Err(self.fail(Code::Mismatch, message, span, "this is neither"));
            }
        };
        Ok(Place::Term(Term::Tensor(view)))
    }

    /// Stands for the result of a body that never ends.
    fn never_reached(&mut self, ty: &Ty, span: Span) -> Checked<Term> {
        match ty {
            Ty::Tensor { element, rank } => {
                let extents = vec![self.ir.i32(1); *rank];
                self.array("result", Storage::Var, element, &extents, span).map(Term::Tensor)
            }
            Ty::Record(record) if !ty.is_storable() => {
                let parts =
                    all(record.fields.iter().map(|it| self.never_reached(&it.element, span)))?;
                Ok(Term::Record(record.clone(), parts))
            }
            _ => self.zero(ty, span),
        }
    }

    fn result_extents(&mut self, ty: &'t TypeName) -> Checked<ResultExtents> {
        match (&ty.head, &ty.extents) {
            (_, Some(extents)) => Ok(vec![all(extents.iter().map(|extent| {
                self.refuse_extent_name(extent)?;
                let is_any = extent.value.as_name().is_some_and(|name| !self.is_defined(name));
                (!is_any).then(|| self.typed(&extent.value, Type::I32)).transpose()
            }))?]),
            (Head::Tuple(parts), _) => {
                Ok(all(parts.iter().map(|it| self.result_extents(it)))?.concat())
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Faults unless the tensors in a result have their declared extents, and gives them those.
    fn conform(&mut self, term: &mut Term, declared: &mut std::slice::Iter<Vec<Option<Value>>>) {
        let found: Vec<_> = match term {
            Term::Tensor(view) => view.axes.iter_mut().map(|axis| &mut axis.extent).collect(),
            Term::Generated(it) => it.axes.iter_mut().map(|axis| &mut axis.extent).collect(),
            Term::Record(record, parts) if record.name.is_none() => {
                return parts.iter_mut().for_each(|part| self.conform(part, declared));
            }
            _ => return,
        };
        for (axis, (found, &wanted)) in
            found.into_iter().zip(declared.next().into_iter().flatten()).enumerate()
        {
            let Some(wanted) = wanted else { continue };
            self.check_extent(*found, wanted, Fault::Extent { of: "result".to_owned(), axis });
            *found = wanted;
        }
    }

    /// Binds the parameters, and then the names in their extents.
    fn bind_arguments(
        &mut self,
        source: &'t tree::Function,
        header: &Header,
        arguments: Vec<Checked<Place>>,
    ) {
        let mut found = Vec::new();
        for ((parameter, role), mut place) in
            source.parameters.iter().zip(&header.parameters).zip(arguments)
        {
            found.push(if let Ok(Place::Term(term)) = &place {
                self.extents_of(term)
            } else {
                Vec::new()
            });
            if let (Ok(Place::Term(Term::Tensor(view))), Ok(role)) = (&mut place, role) {
                view.name.clone_from(&parameter.name.text);
                if !role.direction().is_written() {
                    view.rights = view.rights.min(Rights::Read);
                }
            }
            self.bind_parameter(parameter, place);
        }
        self.bind_extents(source, Some(&found));
    }
}
