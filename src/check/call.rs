//! Calls: which kind each is, and those of helpers and vector types.

use super::body::{Body, Meaning};
use super::literal::{Hint, Looseness};
use super::parameter::Role;
use super::program::Namespace;
use super::region::Region;
use super::swap::SWAP;
use super::types::Shape;
use super::{Checked, all, counted};
use crate::builtin::Builtin;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Object, Op, Operand, Value};
use crate::syntax::tree::{Expression, ExpressionKind, ItemKind, Name, Parameter};
use crate::types::{Direction, Type};

impl<'t> Body<'_, 't> {
    /// Gives the call's value, if it has one.
    pub fn call(
        &mut self,
        callee: &'t Name,
        arguments: &'t [Expression],
        hint: Hint,
        span: Span,
    ) -> Checked<Option<Value>> {
        if let Some(id) = self.program.find(Namespace::Function, callee) {
            self.call_helper(id, arguments, span)
        } else if callee.text == "sampler" {
            let label = "pass it to an image function, or make it a `const`";
            Err(self.fail(
                Code::Mismatch,
                "expected a scalar or a vector, found a sampler",
                span,
                label,
            ))
        } else if self.names_type(callee) {
            let ty = self.program.element_type(callee)?;
            self.construct(ty, arguments, span).map(Some)
        } else if callee.text == SWAP.0 {
            self.swap(arguments, span).map(|()| None)
        } else {
            self.call_builtin(callee, arguments, hint, span)
        }
    }

    fn names_type(&self, name: &Name) -> bool {
        name.text.parse::<Type>().is_ok() || self.program.peek(Namespace::Type, name).is_some()
    }

    pub fn call_looseness(&self, callee: &Name, arguments: &[Expression]) -> Looseness {
        if self.program.peek(Namespace::Function, callee).is_some() || self.names_type(callee) {
            return Looseness::Fixed;
        }
        Builtin::named(&callee.text)
            .map_or(Looseness::Fixed, |it| self.builtin_looseness(it, arguments))
    }

    fn call_helper(
        &mut self,
        id: usize,
        arguments: &'t [Expression],
        span: Span,
    ) -> Checked<Option<Value>> {
        let ItemKind::Function(source) = &self.program.items[id].kind else {
            unreachable!("only functions are in their namespace")
        };
        let name = &source.name;
        if self.region == Region::Constant {
            let label = "a constant can only call built-ins";
            return Err(self.fail(
                Code::NotConstant,
                format!("`{}` cannot be called here", name.text),
                span,
                label,
            ));
        }
        let Some((helper, header)) = self.program.helpers.get(&id).cloned() else {
            return Err(self.report(
                Diagnostic::new(
                    Code::Misplaced,
                    format!("`{}` is an entry point, and cannot be called", name.text),
                )
                .label(span, "only a host launches it")
                .hint("move what is shared to a `fn`"),
            ));
        };
        self.program.calls.record(self.region, helper, span);
        if arguments.len() != header.parameters.len() {
            let error = wrong_count(&name.text, header.parameters.len(), arguments.len(), span);
            return Err(self.report(error.label(name.span, "defined here")));
        }
        let each = arguments.iter().zip(&source.parameters).zip(&header.parameters);
        let operands = all(each.map(|((argument, parameter), role)| match *role {
            Ok(Role::Whole(Shape::Value(ty), _)) => self.typed(argument, ty).map(Operand::Value),
            Ok(Role::Whole(shape, direction)) => {
                self.object_argument(argument, parameter, shape, direction)
            }
            _ => Err(self.program.spoilt()),
        }));
        let op = Op::Call(helper, operands?);
        match header.result.transpose()? {
            Some(ty) => Ok(Some(self.at(span).compute(ty, op))),
            None => {
                self.at(span).run(op);
                Ok(None)
            }
        }
    }

    fn object_argument(
        &mut self,
        argument: &'t Expression,
        parameter: &Parameter,
        shape: Shape,
        direction: Direction,
    ) -> Checked<Operand> {
        let object = self.object(argument, shape)?;
        match argument.as_name() {
            Some(name) if direction.is_written() => {
                self.check_writable(name, object, argument.span)?
            }
            Some(name) if matches!(shape, Shape::Image(..)) && self.ir[object].is_writable() => {
                return Err(self.report(
                    Diagnostic::new(
                        Code::Mismatch,
                        format!("the image `{}` is write-only", name.text),
                    )
                    .label(argument.span, "it is declared `out`")
                    .label(parameter.span, "this parameter reads it"),
                ));
            }
            _ => {}
        }
        Ok(Operand::Object(object))
    }

    /// The tensor, image or sampler that an expression is, if it is one.
    pub fn as_object(&mut self, expression: &'t Expression) -> Option<Checked<Object>> {
        if let ExpressionKind::Call(callee, words) = &expression.ungrouped().kind
            && callee.text == "sampler"
        {
            return Some(self.sampler(words, expression.span).map(|data| self.ir.add_object(data)));
        }
        let name = self.object_name(expression)?;
        if let Ok(Meaning::Object(object)) = self.resolve(name) { Some(Ok(object)) } else { None }
    }

    pub fn object(&mut self, expression: &'t Expression, wanted: Shape) -> Checked<Object> {
        let found = match self.as_object(expression).transpose()? {
            Some(object) if self.shape_of(object) == wanted => return Ok(object),
            Some(object) => self.shape_of(object),
            None => Shape::Value(self.value(expression, None).map(|value| self.ir.ty(value))?),
        };
        let message = format!("expected {wanted}, found {found}");
        Err(self.fail(Code::Mismatch, message, expression.span, format!("this is {found}")))
    }

    /// `f32x4(a, b, c, d)`, `f32x4(v.xyz, 1.0)` or `f32x4(0.0)`.
    fn construct(&mut self, ty: Type, arguments: &'t [Expression], span: Span) -> Checked<Value> {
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
