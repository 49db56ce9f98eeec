//! Expressions: which kind goes where, conversions, and the types that a value must have.

use itertools::Itertools;

use super::body::Body;
use super::literal::{Hint, Looseness};
use super::slice::is_range;
use super::term::Term;
use super::ty::Ty;
use super::{Checked, Reported};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::Value;
use crate::syntax::tree::{Expression, ExpressionKind, Name};
use crate::types::{Scalar, Type};

impl<'t> Body<'_, 't> {
    /// What an expression gives, or nothing if it always jumps away. Only literals, and generics that
    /// nothing else decides, heed the type that is `wanted`.
    pub fn evaluate(
        &mut self,
        expression: &'t Expression,
        wanted: Option<&Ty>,
    ) -> Checked<Option<Term>> {
        let (span, hint) = (expression.span, wanted.and_then(Ty::scalar));
        let term = match &expression.kind {
            ExpressionKind::Group(inner) => return self.evaluate(inner, wanted),
            ExpressionKind::If(branch) => return self.if_value(branch, wanted, span),
            ExpressionKind::Match(choice) => return self.match_value(choice, wanted, span),
            ExpressionKind::Block(block) => return self.block_value(block, wanted),
            ExpressionKind::Name(name) if let Some(value) = self.predeclared(name) => {
                Term::Value(self.named_float(value, hint))
            }
            ExpressionKind::Number(number) => Term::Value(self.number(number, false, hint, span)?),
            ExpressionKind::Bool(value) => Term::Value(self.ir.bool(*value)),
            ExpressionKind::Limit(ty, name) => Term::Value(self.limit(ty, name)?),
            ExpressionKind::Negate(operand) => Term::Value(self.negate(operand, hint, span)?),
            ExpressionKind::Not(operand) => Term::Value(self.not(operand, hint, span)?),
            ExpressionKind::Chain(first, links) => Term::Value(self.chain(first, links, hint)?),
            ExpressionKind::Cast(value, to) => Term::Value(self.cast(value, to, span)?),
            ExpressionKind::Reduce(reduction) => self.reduce(reduction, wanted, span)?,
            ExpressionKind::Tuple(parts) => self.tuple(parts, wanted, span)?,
            ExpressionKind::Struct(name, members) => self.structure(name, members)?,
            ExpressionKind::Table(_) => self.list(expression, wanted)?,
            ExpressionKind::Comprehension(generator) => {
                self.comprehension(generator, wanted, span)?
            }
            ExpressionKind::Call(call) => self.call(call, wanted, span)?.ok_or_else(|| {
                let message = format!("expected a value, but `{}` gives none", call.callee.text);
                self.fail(Code::NoValue, message, span, "this has no value")
            })?,
            ExpressionKind::Name(_)
            | ExpressionKind::Index(..)
            | ExpressionKind::Field(..)
            | ExpressionKind::Method(..) => {
                let place = self.place(expression, wanted)?;
                self.read(&place, span)?
            }
            ExpressionKind::Text(_) => {
                let label = "a string can only be the format of a `printf`";
                return Err(self.fail(
                    Code::Mismatch,
                    "expected a value, found a string",
                    span,
                    label,
                ));
            }
            ExpressionKind::Interval(_) => {
                let label = "a range stands only among a tensor's indices";
                return Err(self.fail(
                    Code::Mismatch,
                    "expected a value, found a range",
                    span,
                    label,
                ));
            }
            ExpressionKind::Broken => return Err(self.program.spoilt()),
        };
        Ok(Some(term))
    }

    pub fn term(&mut self, expression: &'t Expression, wanted: Option<&Ty>) -> Checked<Term> {
        self.evaluate(expression, wanted)?.ok_or_else(|| {
            let message = "expected a value, but this always jumps away";
            self.fail(Code::NoValue, message, expression.span, "it never gives one")
        })
    }

    pub fn fitted(&mut self, expression: &'t Expression, ty: &Ty) -> Checked<Term> {
        let term = self.term(expression, Some(ty))?;
        self.fit_expression(term, ty, expression)
    }

    /// As [`Self::fit`], with advice that suits the expression that gave the term.
    pub fn fit_expression(
        &mut self,
        term: Term,
        ty: &Ty,
        expression: &Expression,
    ) -> Checked<Term> {
        match (ty, &term) {
            (Ty::Value(_), Term::Tensor(_) | Term::Generated(_) | Term::Handle(_)) => {
                Err(self.not_a_value(&term, expression))
            }
            _ => self.fit(term, ty, expression.span),
        }
    }

    /// A scalar or a vector.
    pub fn value(&mut self, expression: &'t Expression, hint: Hint) -> Checked<Value> {
        let term = self.term(expression, hint.map(Ty::from).as_ref())?;
        self.as_value(term, expression)
    }

    pub fn as_value(&mut self, term: Term, expression: &Expression) -> Checked<Value> {
        if let Term::Value(value) = term {
            Ok(value)
        } else {
            Err(self.not_a_value(&term, expression))
        }
    }

    pub fn not_a_value(&mut self, term: &Term, expression: &Expression) -> Reported {
        let (ty, span) = (self.type_of(term), expression.span);
        let name = expression.as_name().map_or("…", |name| &name.text);
        let (found, hint) = match (&expression.ungrouped().kind, term, &ty) {
            (ExpressionKind::Index(_, given), Term::Tensor(view), _)
                if !given.iter().any(is_range) =>
            {
                return self.wrong_indices(view, given.len() + view.axes.len(), given.len(), span);
            }
            (ExpressionKind::Table(_), ..) => {
                ("a list".to_owned(), "write `f32x2(a, b)` for a vector".to_owned())
            }
            (.., &Ty::Tensor { rank, .. }) => {
                let indices = "ijklmn".chars().take(rank).format(", ");
                (ty.described(), format!("name one element: `{name}[{indices}]`"))
            }
            (.., Ty::Record(record)) => {
                (ty.described(), format!("name one field: `{name}.{}`", record.fields[0].name))
            }
            (.., Ty::Function { .. }) => (ty.described(), format!("call it: `{name}(…)`")),
            _ => (ty.described(), "pass it to an image function, such as `read_imagef`".to_owned()),
        };
        let error = Diagnostic::new(
            Code::Mismatch,
            format!("expected a scalar or a vector, found {found}"),
        );
        self.report(error.label(span, "this is not a value").hint(hint))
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
        let ty = self.program.value_type(to);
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
        self.record_conversion(converted, value);
        self.coerce(converted, ty, span)
    }
}
