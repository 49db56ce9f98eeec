//! Expressions: which kind goes where, conversions, and the types that a value must have.

use super::Checked;
use super::body::Body;
use super::literal::{Hint, Looseness};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::Value;
use crate::syntax::tree::{Expression, ExpressionKind, Name};
use crate::types::{Scalar, Type};

impl<'t> Body<'_, 't> {
    /// The value of an expression, or none if it always jumps away.
    pub fn evaluate(&mut self, expression: &'t Expression, hint: Hint) -> Checked<Option<Value>> {
        let span = expression.span;
        if let Some(value) = expression.as_name().and_then(|name| self.predeclared(name)) {
            return Ok(Some(self.named_float(value, hint)));
        }
        let value = match &expression.kind {
            ExpressionKind::Group(inner) => return self.evaluate(inner, hint),
            ExpressionKind::If(branch) => return self.if_value(branch, hint, span),
            ExpressionKind::Block(block) => return self.block_value(block, hint),
            ExpressionKind::Number(number) => self.number(number, false, hint, span),
            ExpressionKind::Bool(value) => Ok(self.ir.bool(*value)),
            ExpressionKind::Negate(operand) => self.negate(operand, hint, span),
            ExpressionKind::Not(operand) => self.not(operand, hint, span),
            ExpressionKind::Chain(first, links) => self.chain(first, links, hint),
            ExpressionKind::Cast(value, to) => self.cast(value, to, span),
            ExpressionKind::Reduce(reduction) => self.reduce(reduction, hint, span),
            ExpressionKind::Call(callee, arguments) => {
                self.call(callee, arguments, hint, span)?.ok_or_else(|| {
                    let message = format!("expected a value, but `{}` gives none", callee.text);
                    self.fail(Code::NoValue, message, span, "this has no value")
                })
            }
            ExpressionKind::Name(_) | ExpressionKind::Index(..) | ExpressionKind::Field(..) => {
                self.place(expression, hint).map(|place| self.read(&place, span))
            }
            ExpressionKind::Method(_, name, _) => Err(self.report(
                Diagnostic::new(Code::Indexing, format!("there is no method `{}`", name.text))
                    .label(name.span, "only `x.fill(value)[i]` is written like this")
                    .hint(format!("a function is called as `{}(x)`", name.text)),
            )),
            ExpressionKind::Text(_) => {
                let label = "a string can only be the format of a `printf`";
                Err(self.fail(Code::Mismatch, "expected a value, found a string", span, label))
            }
            ExpressionKind::Table(_) => Err(self.report(
                Diagnostic::new(Code::Mismatch, "expected a scalar or a vector, found a list")
                    .label(span, "a list needs a declared array type")
                    .hint("write `f32x2(a, b)` for a vector, or `var a: f32[2] = [a, b];` for an array"),
            )),
            ExpressionKind::Broken => Err(self.program.spoilt()),
        };
        value.map(Some)
    }

    pub fn value(&mut self, expression: &'t Expression, hint: Hint) -> Checked<Value> {
        self.evaluate(expression, hint)?.ok_or_else(|| {
            let message = "expected a value, but this always jumps away";
            self.fail(Code::NoValue, message, expression.span, "it never gives one")
        })
    }

    pub fn typed(&mut self, expression: &'t Expression, ty: Type) -> Checked<Value> {
        let value = self.value(expression, Some(ty.scalar))?;
        self.coerce(value, ty, expression.span)
    }

    pub fn condition(&mut self, expression: &'t Expression) -> Checked<Value> {
        self.typed(expression, Type::BOOL)
    }

    /// The value as a `wanted`, which it must be already, but for being broadcast.
    pub fn coerce(&mut self, value: Value, wanted: Type, span: Span) -> Checked<Value> {
        let found = self.ir.ty(value);
        if found == wanted {
            return Ok(value);
        } else if found == wanted.lane() {
            return Ok(self.at(span).splat(value, wanted.lanes));
        }
        let error =
            Diagnostic::new(Code::Mismatch, format!("expected `{wanted}`, found `{found}`"))
                .label(span, format!("this is `{found}`"));
        Err(self.report(match (wanted, found) {
            (Type::BOOL, Type { scalar: Scalar::Bool, .. }) => {
                error.hint("use `any(…)` or `all(…)`")
            }
            (Type::BOOL, Type { lanes: 1, .. }) => error.hint("compare it with zero: `… != 0`"),
            _ if found.lanes == wanted.lanes || !found.is_vector() => {
                error.hint(self.conversion_hint(span, wanted.with_lanes(found.lanes)))
            }
            _ => error,
        }))
    }

    pub fn conversion_hint(&self, span: Span, to: Type) -> String {
        let text = self.program.text(span);
        let operand = match text {
            _ if text.len() > 40 || text.contains('\n') => "(…)".to_owned(),
            _ if text.replace(", ", ",").contains(' ') => format!("({text})"),
            _ => text.to_owned(),
        };
        format!("nothing converts implicitly: write `{operand} as {to}`")
    }

    fn cast(&mut self, operand: &'t Expression, to: &Name, span: Span) -> Checked<Value> {
        let ty = self.program.element_type(to);
        let takes_target =
            |scalar: &Scalar| scalar.is_float() && self.looseness(operand) == Looseness::Float;
        let hint = ty.ok().map(|ty| ty.scalar).filter(takes_target);
        let (value, ty) = (self.value(operand, hint)?, ty?);
        let from = self.ir.ty(value);
        if from.is_vector() && from.lanes != ty.lanes {
            return Err(self.report(
                Diagnostic::new(Code::Lanes, format!("cannot convert `{from}` to `{ty}`"))
                    .label(span, "`as` works lane by lane")
                    .hint(format!("write `as {}`", ty.with_lanes(from.lanes))),
            ));
        }
        let converted = self.at(span).convert(value, ty.scalar);
        self.record_conversion(converted, value)?;
        self.coerce(converted, ty, span)
    }
}
