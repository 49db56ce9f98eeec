//! `swap(a, b)`: of two places anywhere, or of two whole tensors between stages.

use super::body::{Body, Meaning};
use super::call::wrong_count;
use super::program::Namespace;
use super::{Checked, all};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Object, Op};
use crate::syntax::tree::{Expression, ExpressionKind};

/// Its name and what it does. It takes places rather than values, so it is no row among the built-ins.
pub const SWAP: (&str, &str) =
    ("swap", "Exchanges two variables, elements or lanes, or between stages two whole tensors.");

impl<'t> Body<'_, 't> {
    pub fn swap(&mut self, arguments: &'t [Expression], span: Span) -> Checked<()> {
        let [first, second] = arguments else {
            return Err(self.report(wrong_count(SWAP.0, 2, arguments.len(), span)));
        };
        match arguments.iter().any(|argument| self.is_object(argument)) {
            true => self.swap_tensors([first, second], span),
            false => self.swap_places([first, second], span),
        }
    }

    /// Whether an expression is a `swap` that the host must do.
    pub fn swaps_tensors(&self, expression: &Expression) -> bool {
        matches!(&expression.ungrouped().kind, ExpressionKind::Call(callee, arguments)
            if callee.text == SWAP.0
                && self.program.peek(Namespace::Function, callee).is_none()
                && arguments.iter().any(|argument| self.is_object(argument)))
    }

    fn is_object(&self, expression: &Expression) -> bool {
        let binding = expression.as_name().and_then(|name| self.local(name));
        matches!(binding.map(|binding| binding.meaning), Some(Ok(Meaning::Object(_))))
    }

    fn swap_places(&mut self, arguments: [&'t Expression; 2], span: Span) -> Checked<()> {
        let places = all(arguments.map(|argument| self.writable_place(argument)))?;
        let types = [0, 1].map(|at| self.type_of(&places[at]).to_string());
        if types[0] != types[1] {
            return Err(self.report(unlike(arguments, types, span)));
        }
        let values = [0, 1].map(|at| self.read(&places[at], arguments[at].span));
        for at in [0, 1] {
            self.write(&places[at], values[1 - at], arguments[at].span);
        }
        Ok(())
    }

    fn swap_tensors(&mut self, arguments: [&'t Expression; 2], span: Span) -> Checked<()> {
        let [first, second] = arguments.map(|argument| self.swappable(argument));
        let pair = [first?, second?];
        self.at_top_level("a `swap` of tensors", span)?;
        let [a, b] = pair.map(|object| &self.ir[object]);
        if (a.element, &a.extents) != (b.element, &b.extents) {
            let types = [a, b].map(|data| {
                let extents = data.extents.iter().filter_map(|&it| self.ir.as_formula(it));
                format!("{}[{}]", data.element, itertools::join(extents, ", "))
            });
            let error = unlike(arguments, types, span);
            return Err(self.report(error.note("their extents must be written alike")));
        }
        if pair[0] != pair[1] {
            self.at(span).run(Op::Swap(pair));
        }
        Ok(())
    }

    fn swappable(&mut self, argument: &'t Expression) -> Checked<Object> {
        match (self.as_object(argument).transpose()?, argument.as_name()) {
            (Some(object), Some(name)) if self.ir[object].is_global() => {
                self.check_writable(name, object, argument.span).map(|()| object)
            }
            (object, _) => {
                if object.is_none() {
                    self.value(argument, None)?;
                }
                let message = "`swap` takes two tensors, or two variables or elements";
                let label = "this is not a `scratch`, `out` or `inout` tensor";
                Err(self.fail(Code::Arguments, message, argument.span, label))
            }
        }
    }
}

fn unlike(arguments: [&Expression; 2], [a, b]: [String; 2], span: Span) -> Diagnostic {
    Diagnostic::new(Code::Mismatch, format!("cannot swap `{a}` and `{b}`"))
        .label(span, "")
        .label(arguments[0].span, format!("this is `{a}`"))
        .label(arguments[1].span, format!("this is `{b}`"))
}
