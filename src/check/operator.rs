//! Prefix and infix operators.

use super::body::Body;
use super::literal::{Hint, Looseness};
use super::{Checked, Reported};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{BinaryOp, Block, Comparison, Op, UnaryOp, Value};
use crate::syntax::tree::{Expression, ExpressionKind, Link, Operator};
use crate::types::{Scalar, Type};

/// A value, and the source text that gave it.
type Operand = (Value, Span);

impl<'t> Body<'_, 't> {
    pub fn negate(&mut self, operand: &'t Expression, hint: Hint, span: Span) -> Checked<Value> {
        if let ExpressionKind::Number(number) = &operand.kind {
            return self.number(number, true, hint, span);
        }
        let value = self.value(operand, hint)?;
        let ty = self.ir.ty(value);
        if ty.scalar == Scalar::Bool {
            return Err(self.bad_operand("-", ty, span, "write `!` to negate a truth value"));
        }
        let (result, zero) = (self.at(span).unary(UnaryOp::Neg, value), self.ir.zero(ty));
        self.record(result, Operator::Sub, zero, value)
    }

    pub fn not(&mut self, operand: &'t Expression, hint: Hint, span: Span) -> Checked<Value> {
        let value = self.value(operand, hint)?;
        let ty = self.ir.ty(value);
        if ty.scalar.is_float() {
            return Err(self.bad_operand("!", ty, span, "compare it with `0.0`"));
        }
        let result = self.at(span).unary(UnaryOp::Not, value);
        let (operator, other) =
            if ty == Type::BOOL { (Operator::Eq, 0) } else { (Operator::BitXor, -1) };
        let other = self.ir.integer(ty, other);
        self.record(result, operator, value, other)
    }

    pub fn chain(
        &mut self,
        first: &'t Expression,
        links: &'t [Link],
        hint: Hint,
    ) -> Checked<Value> {
        let operands: Vec<_> =
            [first].into_iter().chain(links.iter().map(|it| &it.operand)).collect();
        let pending = match links[0].operator {
            Operator::And | Operator::Or => return self.logical(first, links),
            Operator::Shl | Operator::Shr => {
                let hints = [hint].into_iter().chain(std::iter::repeat(None));
                operands.iter().zip(hints).map(|(it, hint)| self.pending(it, hint)).collect()
            }
            operator => self.agreeing(&operands, hint.filter(|_| !gives_truth(operator))),
        };
        let mut pending = pending.into_iter();
        let mut left = (self.take(pending.next().expect("a chain has operands"))?, first.span);
        let mut only_integers = self.looseness(first) == Looseness::Integer;
        for (Link { operator, operand, .. }, right) in links.iter().zip(pending) {
            let (right, span) = (self.take(right)?, first.span.to(operand.span));
            only_integers = only_integers && self.looseness(operand) == Looseness::Integer;
            if only_integers && *operator == Operator::Div && self.ir.ty(right).scalar.is_float() {
                return Err(self.report(
                    Diagnostic::new(
                        Code::LiteralDivision,
                        "integers are divided where a float is wanted",
                    )
                    .label(span, "this could mean a fraction or a whole number")
                    .hint("add `.0` for the fraction, or convert the whole number with `as`"),
                ));
            }
            left = (self.apply(*operator, left, (right, operand.span), span)?, span);
        }
        Ok(left.0)
    }

    /// `&&` and `||`. They branch only where skipping the right side could be noticed.
    fn logical(&mut self, first: &'t Expression, links: &'t [Link]) -> Checked<Value> {
        let mut result = self.condition(first);
        for Link { operator, operand, span } in links {
            let (block, right) = self.guarded(|body| body.condition(operand));
            result = result.and_then(|left| {
                let (right, is_and) = (right?, *operator == Operator::And);
                self.at(*span);
                let value = if self.ir.as_integer(left) == Some((!is_and).into()) {
                    return Ok(left);
                } else if block.instructions.iter().all(|it| self.is_harmless(&it.op)) {
                    self.ir.append(block);
                    self.ir.binary(if is_and { BinaryOp::And } else { BinaryOp::Or }, left, right)
                } else {
                    let rest = Block { result: Some(right), ..block };
                    let settled =
                        Block { instructions: Vec::new(), result: Some(self.ir.bool(!is_and)) };
                    let (then, otherwise) = if is_and { (rest, settled) } else { (settled, rest) };
                    self.ir.compute(Type::BOOL, Op::If { condition: left, then, otherwise })
                };
                self.record(value, *operator, left, right)
            });
        }
        result
    }

    pub fn is_harmless(&self, op: &Op) -> bool {
        let reads_variable = matches!(op, Op::Load(access) if self.ir[access.object].is_variable());
        (op.is_pure() || reads_variable) && !op.can_fault(&self.ir)
    }

    /// Any infix operator but `&&` and `||`.
    pub fn apply(
        &mut self,
        operator: Operator,
        left: Operand,
        right: Operand,
        span: Span,
    ) -> Checked<Value> {
        let (left_ty, right_ty) = (self.ir.ty(left.0), self.ir.ty(right.0));
        let sign = operator.spelling().0;
        let is_shift = matches!(operator, Operator::Shl | Operator::Shr);
        let lanes_clash =
            left_ty.lanes != right_ty.lanes && left_ty.is_vector() && right_ty.is_vector();
        if lanes_clash || (left_ty.scalar != right_ty.scalar && !is_shift) {
            return Err(self.mixed_operands(sign, left, right, span));
        }
        let op = BinaryOp::of(operator);
        for (ty, span) in [(left_ty, if is_shift { left.1 } else { span }), (right_ty, right.1)] {
            let hint = match op {
                None => continue,
                Some(BinaryOp::Xor) if ty.scalar.is_float() => "for a power, call `pow(x, y)`",
                Some(BinaryOp::And | BinaryOp::Or | BinaryOp::Xor) if !ty.scalar.is_float() => {
                    continue;
                }
                Some(BinaryOp::And | BinaryOp::Or | BinaryOp::Shl | BinaryOp::Shr)
                    if ty.scalar.is_float() =>
                {
                    "it takes integers; `as_uint` and its kin give a float's bits"
                }
                Some(_) if ty.scalar == Scalar::Bool => "convert it to a number with `as`",
                Some(_) => continue,
            };
            return Err(self.bad_operand(sign, ty, span, hint));
        }
        let ty = left_ty.with_lanes(left_ty.lanes.max(right_ty.lanes));
        let converted = self.at(span).convert(right.0, ty.scalar);
        let (a, b) = (self.coerce(left.0, ty, span)?, self.coerce(converted, ty, span)?);
        let result = match (op, Comparison::of(operator)) {
            (Some(op), _) => self.ir.binary(op, a, b),
            (None, Some(comparison)) => self.ir.compare(comparison, a, b),
            (None, None) => unreachable!("`{sign}` is not applied here"),
        };
        self.record(result, operator, a, b)
    }

    fn mixed_operands(
        &mut self,
        sign: &str,
        left: Operand,
        right: Operand,
        span: Span,
    ) -> Reported {
        let (left_ty, right_ty) = (self.ir.ty(left.0), self.ir.ty(right.0));
        let between = Span { start: left.1.end, end: right.1.start, ..span };
        let offset = self.program.text(between).find(sign).unwrap_or(0) as u32;
        let at = Span {
            start: between.start + offset,
            end: between.start + offset + sign.len() as u32,
            ..span
        };
        let error = Diagnostic::new(
            Code::Mismatch,
            format!("cannot apply `{sign}` to `{left_ty}` and `{right_ty}`"),
        )
        .label(at, "")
        .label(left.1, format!("this is `{left_ty}`"))
        .label(right.1, format!("this is `{right_ty}`"));
        if left_ty.scalar == right_ty.scalar {
            return self.report(error);
        }
        let rank = |ty: Type| (ty.scalar.is_float(), ty.scalar.size());
        let hint = if rank(left_ty) < rank(right_ty) {
            self.conversion_hint(left.1, left_ty.with_scalar(right_ty.scalar))
        } else {
            self.conversion_hint(right.1, right_ty.with_scalar(left_ty.scalar))
        };
        self.report(error.hint(hint))
    }

    fn bad_operand(&mut self, sign: &str, ty: Type, span: Span, hint: &str) -> Reported {
        let error = Diagnostic::new(Code::Operand, format!("cannot apply `{sign}` to `{ty}`"));
        self.report(error.label(span, format!("this works on `{ty}`")).hint(hint))
    }
}

pub fn gives_truth(operator: Operator) -> bool {
    BinaryOp::of(operator).is_none()
}
