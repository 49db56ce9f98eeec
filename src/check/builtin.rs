//! Calls of built-ins. Most stay calls; the rest have operations of their own in the IR.

use super::body::Body;
use super::fold::FOLDS;
use super::literal::Hint;
use super::overload::Chosen;
use super::program::Namespace;
use super::reduction::reduction_named;
use super::region::Need;
use super::{Checked, Reported, all, counted};
use crate::builtin::printf::{Format, Placeholder};
use crate::builtin::{Builtin, Effect, Kind};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Op, Operand, Value};
use crate::signature::Fault;
use crate::syntax::tree::{Expression, ExpressionKind, Name};
use crate::types::{Operator, Scalar, Type};

/// The most bytes in a string. SPIR-V holds one in an instruction of under 2¹⁶ words.
const TEXT_BYTES: usize = 32 << 10;

impl<'t> Body<'_, 't> {
    pub fn call_builtin(
        &mut self,
        callee: &Name,
        arguments: &'t [Expression],
        hint: Hint,
        span: Span,
    ) -> Checked<Option<Value>> {
        let Some(builtin) = Builtin::named(&callee.text) else {
            return Err(self.unknown_function(callee));
        };
        let need = match builtin.effect() {
            Effect::Print => return self.printf(builtin, arguments, span).map(|()| None),
            Effect::WorkItem => Some(Need::WorkItems),
            Effect::Collective => Some(Need::Groups),
            _ => None,
        };
        if let Some(need) = need {
            // Its type is known all the same, so what uses it is still worth checking.
            _ = self.need(need, &format!("`{}`", callee.text), span);
        }
        let Chosen { operands, result, run } = self.overload(builtin, arguments, hint, span)?;
        self.at(span);
        let op = match (builtin.kind(), operands.as_slice(), result) {
            (Kind::Debugging, &[Operand::Value(condition)], None) => {
                Op::Check { condition, fault: Fault::Assert, details: None }
            }
            (_, &[Operand::Value(value), _], None) if let Some(run) = &run => {
                return self.store_run(run, value, span).map(|()| None);
            }
            (_, _, Some(ty)) if let Some(run) = &run => {
                return self.load_run(run, ty, span).map(Some);
            }
            (_, _, Some(ty)) => return self.builtin_value(builtin, operands, ty).map(Some),
            (_, _, None) => Op::Builtin(builtin, operands),
        };
        self.ir.run(op);
        Ok(None)
    }

    pub fn builtin_value(
        &mut self,
        builtin: Builtin,
        operands: Vec<Operand>,
        ty: Type,
    ) -> Checked<Value> {
        if let (true, &[Operand::Value(value)]) = (builtin.is_bitcast(), operands.as_slice()) {
            return Ok(self.ir.bitcast(value, ty));
        }
        let value = |operand: &Operand| {
            if let Operand::Value(value) = operand { Some(*value) } else { None }
        };
        let values: Option<Vec<_>> = operands.iter().map(value).collect();
        if let Some(values) = values.as_ref().filter(|_| !builtin.only_moves_bits())
            && values.iter().any(|&it| self.ir.ty(it).scalar == Scalar::BF16)
        {
            let widened = values.iter().map(|&it| self.widened(it).into()).collect();
            let result = self.builtin_value(builtin, widened, ty.computed_as())?;
            return Ok(self.ir.convert(result, ty.scalar));
        }
        let constants: Option<Vec<_>> = values
            .as_ref()
            .and_then(|values| values.iter().map(|&it| self.ir.as_constant(it).copied()).collect());
        let result = match constants.and_then(|constants| builtin.evaluate(&constants, ty)) {
            Some(constant) => self.ir.constant(constant),
            None => self.ir.compute(ty, Op::Builtin(builtin, operands)),
        };
        match (Operator::named(builtin.name()), values.as_deref()) {
            (Some(operator), Some(&[left, right])) => self.record(result, operator, left, right),
            (Some(operator), Some(&[only])) => {
                let zero = self.ir.zero(ty);
                self.record(result, operator, only, zero)
            }
            _ => Ok(result),
        }
    }

    /// Built-ins take a `bf16` as the `f32` that it equals.
    fn widened(&mut self, value: Value) -> Value {
        let wide = self.ir.ty(value).computed_as();
        self.ir.convert(value, wide.scalar)
    }

    pub fn unknown_function(&mut self, callee: &Name) -> Reported {
        let name = &callee.text;
        let is_fold = FOLDS.iter().any(|(fold, _)| fold == name);
        if self.local(callee).is_some_and(|local| local.place.is_err()) {
            return self.program.spoilt();
        } else if is_fold || reduction_named(name).is_some() {
            let first = if is_fold { "f, identity, " } else { "" };
            let label = format!("write `{name}({first}x[i] for i in 0..N)`");
            return self.fail(
                Code::Arguments,
                format!("`{name}` needs a range"),
                callee.span,
                label,
            );
        } else if let Some(local) = self.local(callee) {
            let error = Diagnostic::new(Code::UnknownName, format!("`{name}` is not a function"))
                .label(callee.span, "called here")
                .label(local.span, format!("it is this {}", local.kind.noun()))
                .hint("indices go in square brackets");
            return self.report(error);
        }
        let builtins = Builtin::all().filter(|_| !self.program.is_silent());
        let names = builtins.map(|builtin| builtin.name().to_owned()).collect();
        self.program.unknown(Namespace::Function, callee, names)
    }

    fn printf(&mut self, printf: Builtin, arguments: &'t [Expression], span: Span) -> Checked<()> {
        let Some((Expression { kind: ExpressionKind::Text(text), span: quoted }, rest)) =
            arguments.split_first()
        else {
            let label = r#"as in `printf("%d\n", n)`"#;
            return Err(self.fail(Code::Format, "`printf` takes a string first", span, label));
        };
        for Expression { kind, span } in arguments {
            if let ExpressionKind::Text(text) = kind
                && text.len() > TEXT_BYTES
            {
                let label = format!("it has {} bytes, and the limit is {TEXT_BYTES}", text.len());
                return Err(self.fail(Code::Limit, "this string is too long", *span, label));
            }
        }
        let format = Format::parse(text)
            .map_err(|error| self.fail(Code::Format, "malformed format", *quoted, error.message))?;
        if format.placeholders.len() != rest.len() {
            let wanted = counted(format.placeholders.len(), "argument");
            let message = format!("this format takes {wanted}, not {}", rest.len());
            return Err(self.fail(
                Code::Format,
                message,
                *quoted,
                format!("expected {wanted} after this"),
            ));
        }
        let each = format.placeholders.iter().zip(rest);
        let mut operands =
            all(each.map(|(placeholder, argument)| self.printed(text, placeholder, argument)))?;
        operands.insert(0, Operand::Text(text.clone()));
        self.at(span).run(Op::Builtin(printf, operands));
        Ok(())
    }

    fn printed(
        &mut self,
        format: &str,
        placeholder: &Placeholder,
        argument: &'t Expression,
    ) -> Checked<Operand> {
        let (found, suiting) = match (&argument.kind, placeholder.usual_type()) {
            (ExpressionKind::Text(text), None) => return Ok(Operand::Text(text.clone())),
            (ExpressionKind::Text(_), Some(_)) => ("a string".to_owned(), Some("%s".to_owned())),
            (_, usual) => {
                let value = self.value(argument, usual.map(|ty| ty.scalar))?;
                let ty = self.ir.ty(value);
                if placeholder.accepts(ty.computed_as()) {
                    return Ok(self.widened(value).into());
                }
                (format!("`{ty}`"), Placeholder::suiting(ty.computed_as()))
            }
        };
        let hint = suiting.map_or("convert it with `as`".to_owned(), |it| format!("use `{it}`"));
        let message = format!("`{}` cannot print {found}", &format[placeholder.range.clone()]);
        let error =
            Diagnostic::new(Code::Format, message).label(argument.span, format!("this is {found}"));
        Err(self.report(error.hint(hint)))
    }
}
