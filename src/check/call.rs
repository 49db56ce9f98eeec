//! Calls: which kind each is, and how arguments are passed to helpers and kernels.

use super::body::Body;
use super::infer::Given;
use super::instance::Instance;
use super::jump::FrameKind;
use super::literal::Looseness;
use super::parameter::Role;
use super::place::Place;
use super::program::Namespace;
use super::region::Region;
use super::swap::SWAP;
use super::term::{Callee, Term};
use super::ty::Ty;
use super::{Checked, all, counted};
use crate::builtin::Builtin;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{ForKind, Object, ObjectKind, Value};
use crate::syntax::tree::{Call, Expression, FunctionKind, Name, Parameter};
use crate::types::Direction;

impl<'t> Body<'_, 't> {
    /// Gives the call's result, if it has one.
    pub fn call(
        &mut self,
        call: &'t Call,
        wanted: Option<&Ty>,
        span: Span,
    ) -> Checked<Option<Term>> {
        let Call { callee, generics, arguments } = call;
        let is_parameter = self.is_local_function(callee);
        if !is_parameter && self.program.peek(Namespace::Function, callee).is_some() {
            self.call_helper(call, wanted, span)
        } else if let Some(first) = generics.first() {
            if !is_parameter && Builtin::named(&callee.text).is_none() {
                return Err(self.unknown_function(callee));
            }
            let message = format!("`{}` is not generic", callee.text);
            Err(self.fail(Code::Arguments, message, first.span(), "remove this"))
        } else if is_parameter {
            self.call_parameter(callee, arguments, span)
        } else if callee.text == "sampler" {
            self.sampler(arguments, span).map(Some)
        } else if self.program.names_type(callee) {
            self.construct(callee, arguments, span).map(|value| Some(Term::Value(value)))
        } else if callee.text == SWAP.0 {
            self.swap(arguments, span).map(|()| None)
        } else {
            Ok(self
                .call_builtin(callee, arguments, wanted.and_then(Ty::scalar), span)?
                .map(Term::Value))
        }
    }

    pub fn is_local_function(&self, name: &Name) -> bool {
        self.local(name).is_some_and(|it| matches!(it.place, Ok(Place::Term(Term::Function(..)))))
    }

    pub fn call_looseness(&self, Call { callee, arguments, .. }: &Call) -> Looseness {
        if self.is_local_function(callee)
            || self.program.peek(Namespace::Function, callee).is_some()
            || self.program.names_type(callee)
        {
            return Looseness::Fixed;
        }
        Builtin::named(&callee.text)
            .map_or(Looseness::Fixed, |it| self.builtin_looseness(it, arguments))
    }

    fn call_helper(
        &mut self,
        call: &'t Call,
        wanted: Option<&Ty>,
        span: Span,
    ) -> Checked<Option<Term>> {
        let (instance, given) = self.choose_helper(call, wanted, span)?;
        if instance.source.kind == FunctionKind::Map {
            return Err(self.report(
                Diagnostic::new(
                    Code::Misplaced,
                    format!("`{}` is a map, and cannot be called", call.callee.text),
                )
                .label(span, "only a host launches it")
                .hint("move what is shared to a `fn`"),
            ));
        }
        let arguments = self.pass(&instance, &call.arguments, given)?;
        self.expand(&instance, arguments, span)
    }

    /// Appends the code of the arguments in order, and gives what each parameter is to mean.
    fn pass(
        &mut self,
        instance: &Instance<'t>,
        arguments: &'t [Expression],
        given: Vec<Given>,
    ) -> Checked<Vec<Place>> {
        let Instance { source, header, .. } = instance;
        // Then nothing can change a struct, or keep it, before the helper has finished with it.
        let borrows =
            header.parameters.iter().flatten().all(|role| role.direction() == Direction::In)
                && header.result.iter().flatten().all(|ty| !ty.has_tensors())
                && !self.writes_outside(given.iter().map(|given| &given.block));
        let mut outputs = Vec::new();
        let each =
            arguments.iter().zip(given).zip(source.parameters.iter().zip(&header.parameters));
        let places = all(each.map(|((argument, Given { block, place }), (parameter, role))| {
            self.ir.append(block);
            let (place, role) = (place?, role.as_ref().map_err(|_| self.program.spoilt())?);
            if source.kind == FunctionKind::Kernel && role.direction() == Direction::Out {
                outputs
                    .extend((!self.is_still_zero(&place)).then(|| (place.clone(), argument.span)));
            }
            self.argument(place, argument, (parameter, role), borrows)
        }))?;
        outputs.into_iter().try_for_each(|(place, span)| self.clear(place, span))?;
        Ok(places)
    }

    fn argument(
        &mut self,
        place: Place,
        argument: &'t Expression,
        (parameter, role): (&Parameter, &Role),
        borrows: bool,
    ) -> Checked<Place> {
        let (ty, span) = (role.ty(), argument.span);
        if role.direction().is_written() {
            let found = self.type_at(&place);
            if found != ty {
                return Err(self.mismatch(&ty.described(), &found, span));
            }
            return self.check_writable(&place, argument).map(|()| place);
        }
        let term = self.read_or_borrow(&place, borrows, span)?;
        match self.fit_expression(term, &ty, argument)? {
            Term::Handle(image) if self.ir[image].is_writable() => Err(self.report(
                Diagnostic::new(
                    Code::Mismatch,
                    format!("the image `{}` is write-only", self.program.text(span)),
                )
                .label(span, "it is declared `out`")
                .label(parameter.span, "this parameter reads it"),
            )),
            term => self.settled(term, &parameter.name.text).map(Place::Term),
        }
    }

    /// Whether an argument starts as zeros, and nothing can have written it before this point.
    fn is_still_zero(&self, place: &Place) -> bool {
        let is_zero = |&object: &Object| {
            let data = &self.ir[object];
            (data.direction() == Some(Direction::Out) || data.kind == ObjectKind::Scratch)
                && !self.written.contains(&object)
                && self.frames_since(object).iter().all(|frame| frame.kind == FrameKind::Call)
        };
        match place {
            Place::Term(Term::Tensor(view)) => view.objects.iter().all(is_zero),
            Place::Term(Term::Handle(image)) => is_zero(image),
            _ => false,
        }
    }

    /// Zeroes the output of a kernel that is called, as a launch would.
    fn clear(&mut self, place: Place, span: Span) -> Checked<()> {
        match place {
            Place::Term(Term::Tensor(view)) => {
                let zero = self.zero(&view.element, span)?;
                let zeros = self.repeated(zero, &view.extents(), span);
                self.fill(&view, zeros.clone(), self.is_parallel(&zeros, &view))
            }
            Place::Term(Term::Handle(image)) => {
                let kind =
                    if self.region == Region::Stages { ForKind::PARALLEL } else { ForKind::Serial };
                self.at(span).fill_with_zeros(image, &kind);
                Ok(())
            }
            _ => unreachable!("only tensors and images are a kernel's outputs"),
        }
    }

    /// A call of a parameter that is a function.
    fn call_parameter(
        &mut self,
        name: &Name,
        arguments: &'t [Expression],
        span: Span,
    ) -> Checked<Option<Term>> {
        let Place::Term(ref function @ Term::Function(Ty::Function { ref parameters, .. }, _)) =
            self.resolve(name)?
        else {
            unreachable!("it is a function")
        };
        if arguments.len() != parameters.len() {
            return Err(self.report(wrong_count(
                &name.text,
                parameters.len(),
                arguments.len(),
                span,
            )));
        }
        let terms = all(arguments.iter().zip(parameters.iter()).map(|(argument, ty)| {
            let term = self.fitted(argument, ty)?;
            self.settled(term, "values")
        }))?;
        self.apply_function(function, terms, span)
    }

    /// Calls a function with terms of its parameters' types.
    pub fn apply_function(
        &mut self,
        function: &Term,
        arguments: Vec<Term>,
        span: Span,
    ) -> Checked<Option<Term>> {
        let Term::Function(Ty::Function { result, .. }, callee) = function else {
            unreachable!("it is a function")
        };
        match (*callee, result.as_deref()) {
            (Callee::Helper(id), _) => {
                let instance = self.program.instances.all[id].clone();
                self.expand(&instance, arguments.into_iter().map(Place::Term).collect(), span)
            }
            (Callee::Builtin(builtin), Some(&Ty::Value(ty))) => {
                let value =
                    |term| if let Term::Value(value) = term { Some(value.into()) } else { None };
                let operands = arguments.into_iter().filter_map(value).collect();
                self.at(span);
                self.builtin_value(builtin, operands, ty).map(|value| Some(Term::Value(value)))
            }
            (_, result) => {
                self.size += 1;
                Ok(result.map(|ty| self.opaque(ty, "result", Direction::In, span)))
            }
        }
    }

    /// `f32x4(a, b, c, d)`, `f32x4(v.xyz, 1.0)` or `f32x4(0.0)`.
    fn construct(
        &mut self,
        name: &Name,
        arguments: &'t [Expression],
        span: Span,
    ) -> Checked<Value> {
        let ty = match self.program.named_type(name)? {
            Ty::Value(ty) => ty,
            other => {
                let label = match &other {
                    Ty::Record(it) if it.name.is_some() => {
                        format!("write `{} {{ {}: … }}`", name.text, it.fields[0].name)
                    }
                    _ => "write its fields in parentheses alone".to_owned(),
                };
                return Err(self.fail(
                    Code::Arguments,
                    format!("`{other}` is not made by a call"),
                    span,
                    label,
                ));
            }
        };
        let parts = all(arguments.iter().map(|argument| {
            let part = self.value(argument, Some(ty.scalar))?;
            self.coerce(part, self.ir.ty(part).with_scalar(ty.scalar), argument.span)
        }))?;
        let lanes: usize = parts.iter().map(|&part| usize::from(self.ir.ty(part).lanes)).sum();
        if lanes == 1 {
            self.coerce(parts[0], ty, span)
        } else if lanes == usize::from(ty.lanes) {
            Ok(self.at(span).concatenate(&parts))
        } else {
            let message = format!("`{ty}` has {}, not {lanes}", counted(ty.lanes.into(), "lane"));
            Err(self.fail(Code::Lanes, message, span, "give every lane, or one value for all"))
        }
    }
}

pub fn wrong_count(callee: &str, wanted: usize, found: usize, span: Span) -> Diagnostic {
    let wanted = counted(wanted, "argument");
    Diagnostic::new(Code::Arguments, format!("`{callee}` takes {wanted}, not {found}"))
        .label(span, format!("expected {wanted}"))
}
