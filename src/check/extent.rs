//! The extents of parameters and scratch tensors, and the names that they bind.

use std::collections::HashSet;

use super::body::Body;
use super::place::Place;
use super::program::Namespace;
use super::report::Context;
use super::term::Term;
use super::{Checked, DefinitionKind};
use crate::diagnostic::{Code, Diagnostic};
use crate::ir::Value;
use crate::signature::Fault;
use crate::syntax::tree::{Expression, ExpressionKind, Extent, Function, Name, Parameter};
use crate::types::{Formula, Operator, Type};

/// One extent in a parameter list.
#[derive(Clone, Copy)]
struct Axis<'t> {
    parameter: &'t Name,
    number: usize,
    extent: &'t Extent,
    /// That of the argument, unless the host supplies it.
    found: Option<Value>,
}

impl<'t> Body<'_, 't> {
    /// The extent of a parameter or a scratch tensor.
    pub fn extent(&mut self, extent: &'t Expression) -> Checked<Value> {
        let value = self.serially(|body| body.launch_size(extent, "an extent"))?;
        match self.ir.as_integer(value) {
            Some(negative @ ..0) => {
                let label = format!("this is {negative}");
                Err(self.fail(Code::Size, "an extent cannot be negative", extent.span, label))
            }
            _ => Ok(value),
        }
    }

    /// Gives a value to every extent of the parameters, which must be bound already. A call has
    /// `found` those of its arguments, and an entry point has not.
    ///
    /// New names that stand alone come first, so any extent may use a later one. An unknown that is
    /// left is solved from an extent that is linear in it.
    pub fn bind_extents(&mut self, function: &'t Function, found: Option<&[Vec<Value>]>) {
        let mut axes = Vec::new();
        for (position, Parameter { name, ty, .. }) in function.parameters.iter().enumerate() {
            for (number, extent) in ty.iter().flat_map(|ty| ty.extents.iter().flatten()).enumerate()
            {
                let found = found.map(|found| found[position].get(number).copied());
                let found = found.map(|it| it.unwrap_or_else(|| self.ir.computed(Type::I32, None)));
                axes.push(Axis { parameter: name, number, extent, found });
            }
        }
        let named: HashSet<_> =
            axes.iter().filter_map(|axis| Some(&axis.extent.name.as_ref()?.text)).collect();
        axes.retain(|&axis| {
            let Extent { name: None, value } = axis.extent else { return true };
            let Some(name) = value.as_name().filter(|name| !named.contains(&name.text)) else {
                return true;
            };
            if self.is_defined(name) {
                return self.refuse_imported(name).is_ok();
            }
            let value = axis.found.unwrap_or_else(|| self.host_extent(name));
            self.bind_value(name, Ok(value), DefinitionKind::Extent);
            self.settle_axis(axis, value);
            false
        });
        axes.sort_by_key(|axis| axis.extent.name.is_none());
        while !axes.is_empty() {
            let solvable = |(position, axis): (usize, &Axis<'t>)| match self
                .unknowns(&axis.extent.value)[..]
            {
                [(name, true)] if !named.contains(&name.text) => Some((position, Some(name))),
                _ => None,
            };
            let ready = axes.iter().position(|axis| self.unknowns(&axis.extent.value).is_empty());
            let next =
                ready.map(|at| (at, None)).or_else(|| axes.iter().enumerate().find_map(solvable));
            let (position, unknown) = next.unwrap_or_default();
            let axis = axes.remove(position);
            if let Some(name) = unknown {
                let value = axis.found.map(|found| self.solve(name, &axis.extent.value, found));
                let value = value.unwrap_or_else(|| Ok(self.host_extent(name)));
                value.inspect(|&value| self.learn_natural(value)).ok();
                self.bind_value(name, value, DefinitionKind::Extent);
            }
            self.derive(axis);
        }
    }

    fn host_extent(&mut self, name: &Name) -> Value {
        self.host_names.insert(name.text.clone());
        self.ir.launch(Type::I32, Formula::name(&name.text))
    }

    /// Works out an extent whose names are known. An argument must match it.
    fn derive(&mut self, axis: Axis<'t>) {
        let Extent { name, value: declared } = axis.extent;
        let value = match axis.found {
            None => self.extent(declared),
            Some(found) => self.typed(declared, Type::I32).inspect(|&wanted| {
                self.at(declared.span);
                let fault = Fault::Extent { of: axis.parameter.text.clone(), axis: axis.number };
                self.check_extent(found, wanted, fault);
            }),
        };
        if let Ok(value) = value {
            self.settle_axis(axis, value);
        }
        let Some(name) = name else { return };
        match self.definition(name) {
            Some((_, first)) => _ = self.program.duplicate(name, first),
            None => self.bind_value(name, value, DefinitionKind::Extent),
        }
    }

    fn settle_axis(&mut self, Axis { parameter, number, found, .. }: Axis, extent: Value) {
        self.learn_natural(extent);
        let objects = match self.meaning(parameter) {
            Some(Place::Term(Term::Tensor(view))) if number < view.axes.len() => {
                view.axes[number].extent = extent;
                view.objects.clone()
            }
            Some(&mut Place::Term(Term::Handle(image))) => vec![image],
            _ => return,
        };
        for object in objects.into_iter().filter(|_| found.is_none()) {
            self.ir[object].extents.iter_mut().skip(number).take(1).for_each(|it| *it = extent);
        }
    }

    /// Each use of a name that means nothing yet, and whether the expression is linear in it.
    fn unknowns(&self, expression: &'t Expression) -> Vec<(&'t Name, bool)> {
        let (operands, is_linear): (Vec<_>, _) = match &expression.kind {
            ExpressionKind::Name(name)
                if !self.is_defined(name) && self.predeclared(name).is_none() =>
            {
                return vec![(name, true)];
            }
            ExpressionKind::Group(inner) | ExpressionKind::Negate(inner) => (vec![&**inner], true),
            ExpressionKind::Chain(first, links) => (
                [&**first].into_iter().chain(links.iter().map(|link| &link.operand)).collect(),
                links
                    .iter()
                    .all(|it| matches!(it.operator, Operator::Add | Operator::Sub | Operator::Mul)),
            ),
            ExpressionKind::Call(call) => (call.arguments.iter().collect(), false),
            _ => return Vec::new(),
        };
        let unknowns = operands.into_iter().flat_map(|operand| self.unknowns(operand));
        unknowns.map(|(name, linear)| (name, linear && is_linear)).collect()
    }

    /// The value of `unknown` that makes a linear extent `found`, if any does.
    fn solve(&mut self, unknown: &'t Name, extent: &'t Expression, found: Value) -> Checked<Value> {
        let again = Context { is_repeat: true, ..self.program.context.clone() };
        let context = std::mem::replace(&mut self.program.context, again);
        let [zero, one] = [0, 1].map(|it| self.ir.i32(it));
        let [at_zero, at_one] = [zero, one].map(|value| {
            self.scoped(extent.span, |body| {
                body.bind_value(unknown, Ok(value), DefinitionKind::Extent);
                body.typed(extent, Type::I32)
            })
        });
        self.program.context = context;
        let (slope, rest) = (self.difference(at_one?, at_zero?), self.difference(found, at_zero?));
        let slope = match self.ir.as_integer(slope) {
            Some(..0) => slope,
            _ => self.arithmetic(Operator::Max, slope, one),
        };
        let quotient = self.polynomial(rest).apply(Operator::Div, self.polynomial(slope));
        let quotient =
            self.plain(&quotient).unwrap_or_else(|| self.arithmetic(Operator::Div, rest, slope));
        Ok(if self.is_at_most(zero, quotient) {
            quotient
        } else {
            self.arithmetic(Operator::Max, quotient, zero)
        })
    }

    /// A new `const` in a library must not silently fix the extents of those who import it.
    fn refuse_imported(&mut self, name: &Name) -> Checked<()> {
        let is_item = self.local(name).is_none() && self.program.generic(name).is_none();
        let item = self.program.peek(Namespace::Value, name).filter(|_| is_item);
        let defined = item.map(|id| self.program.symbols.definitions[id].span);
        let Some(defined) = defined.filter(|defined| defined.file != name.span.file) else {
            return Ok(());
        };
        let text = &name.text;
        Err(self.report(
            Diagnostic::new(
                Code::ImportedExtent,
                format!("the extent `{text}` is an imported `const`"),
            )
            .label(name.span, "this could mean a new extent or the constant")
            .label(defined, "the constant is defined here")
            .hint(format!("rename the extent, or write `{text} + 0` to mean the constant")),
        ))
    }

    pub fn refuse_extent_name(&mut self, extent: &Extent) -> Checked<()> {
        let Some(name) = &extent.name else { return Ok(()) };
        let message = "only a parameter's extent can be given a name";
        Err(self.program.invalid(name.span, message, "use a `let` or a `const` instead"))
    }
}
