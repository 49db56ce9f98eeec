//! Reductions: `sum(x[i] for i in 0..N)` and its kin.

use super::body::Body;
use super::jump::FrameKind;
use super::literal::Hint;
use super::{Checked, Reported, suggest};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Accumulation, Comparison, ForKind, Op, Reducer, Value};
use crate::syntax::tree::{Name, Reduction};
use crate::types::Scalar;

/// Each name with how it combines, and whether it gives the position rather than the value.
pub const REDUCTIONS: [(&str, Reducer, bool); 8] = [
    ("sum", Reducer::Sum, false),
    ("product", Reducer::Product, false),
    ("min", Reducer::Min, false),
    ("max", Reducer::Max, false),
    ("any", Reducer::Any, false),
    ("all", Reducer::All, false),
    ("argmin", Reducer::Min, true),
    ("argmax", Reducer::Max, true),
];

/// How the reduction of this name combines, and whether it gives a position.
pub fn reduction_named(name: &str) -> Option<(Reducer, bool)> {
    let known = REDUCTIONS.iter().find(|(known, ..)| *known == name);
    known.map(|&(_, reducer, gives_position)| (reducer, gives_position))
}

impl<'t> Body<'_, 't> {
    pub fn reduce(&mut self, reduction: &'t Reduction, hint: Hint, span: Span) -> Checked<Value> {
        let Reduction { reducer: name, element, ranges } = reduction;
        let known = self.reducer(name);
        let hint = hint.filter(|_| matches!(known, Ok((_, false))));
        let mut value = Err(Reported);
        let (levels, (step, _)) = self.scoped(span, |body| {
            let levels = body.levels(ranges, false);
            (
                levels,
                body.framed(FrameKind::Reduction, span, |body| value = body.value(element, hint)),
            )
        });
        let ((reducer, gives_position), value) = (known?, value?);
        let ty = self.ir.ty(value);
        let takes_truth = matches!(reducer, Reducer::Any | Reducer::All);
        if takes_truth != (ty.scalar == Scalar::Bool) {
            let hint =
                if takes_truth { "compare it with something" } else { "convert it with `as i32`" };
            let error =
                Diagnostic::new(Code::Operand, format!("`{}` cannot reduce `{ty}`", name.text));
            return Err(
                self.report(error.label(element.span, format!("this is `{ty}`")).hint(hint))
            );
        }
        if let (true, Some(second)) = (gives_position, ranges.get(1)) {
            let message = format!("`{}` takes one range", name.text);
            return Err(self.fail(
                Code::Arguments,
                message,
                second.variable.span,
                "this is a second",
            ));
        }

        let wide = if ty.scalar == Scalar::F16 { ty.with_scalar(Scalar::F32) } else { ty };
        let identity = self.at(span).constant(reducer.identity(wide));
        let accumulator =
            self.ir.variable(if gives_position { "best" } else { &name.text }, identity);
        let position_ty = ty.with_scalar(Scalar::I32);
        let nowhere = self.ir.integer(position_ty, Accumulation::NOWHERE);
        let position = gives_position.then(|| self.ir.variable(&name.text, nowhere));
        let step = self.ir.block(|ir| {
            ir.append(step);
            let value = ir.convert(value, wide.scalar);
            let position = position.map(|object| (object, ir.splat(levels[0].index, ty.lanes)));
            ir.run(Op::Accumulate(Accumulation { reducer, accumulator, value, position }));
        });
        let bounds = levels[0].bounds?;
        self.nest(levels, step, |_| ForKind::Reduction, |_| {})?;

        let result = self.ir.read(position.unwrap_or(accumulator));
        if !gives_position {
            return Ok(self.ir.convert(result, ty.scalar));
        }
        let is_empty = self.ir.compare(Comparison::Eq, result, nowhere);
        let none = self.ir.integer(position_ty, -1);
        let best = bounds.variable(&mut self.ir, result);
        Ok(self.ir.select(is_empty, none, best))
    }

    fn reducer(&mut self, name: &Name) -> Checked<(Reducer, bool)> {
        reduction_named(&name.text).ok_or_else(|| {
            let names = REDUCTIONS.map(|(name, ..)| name);
            let error =
                Diagnostic::new(Code::UnknownName, format!("unknown reduction `{}`", name.text))
                    .label(name.span, format!("expected one of {}", names.join(", ")));
            self.report(suggest::nearest(error, &name.text, names))
        })
    }
}
