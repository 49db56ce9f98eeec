//! Indices and ranges in brackets, and `split`: the ways to make one view from another.

use super::body::Body;
use super::place::Place;
use super::term::Term;
use super::view::{Axis, View};
use super::{Checked, Reported, all, counted};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{BinaryOp, Comparison, Op, Value};
use crate::signature::Fault;
use crate::syntax::tree::{Expression, ExpressionKind, Interval};
use crate::types::{Operator, Scalar, Type};

/// The name of the method, and what it does.
pub const SPLIT: (&str, &str) = ("split", "`q.split(H, D)` shows the last axis of `q` as two.");

/// The values of a range: `first`, `first + step` and so on.
#[derive(Clone, Copy)]
pub struct Progression {
    pub first: Value,
    pub step: Value,
    pub count: Value,
}

pub fn is_range(index: &Expression) -> bool {
    matches!(index.kind, ExpressionKind::Interval(_))
}

impl<'t> Body<'_, 't> {
    /// The view that is left of another by fewer indices than it has axes, or by ranges.
    pub fn slice(&mut self, view: &View, indices: &'t [Expression], span: Span) -> Checked<Place> {
        if indices.len() > view.axes.len() {
            self.positions(indices.iter().filter(|index| !is_range(index))).ok();
            return Err(self.wrong_indices(view, view.axes.len(), indices.len(), span));
        }
        let mut rest = View { axes: Vec::new(), ..view.clone() };
        all(indices.iter().enumerate().map(|(axis, index)| {
            if let ExpressionKind::Interval(interval) = &index.kind {
                let narrowed =
                    self.narrow(&mut rest, (axis, view.axes[axis]), interval, index.span)?;
                rest.axes.push(narrowed);
            } else {
                let position = self.typed(index, Type::I32)?;
                self.at(span);
                self.check_position(view, axis, position);
                self.advance(&mut rest, view.axes[axis], position);
            }
            Ok(())
        }))?;
        rest.axes.extend(&view.axes[indices.len()..]);
        Ok(Place::Term(Term::Tensor(rest)))
    }

    pub fn positions(
        &mut self,
        indices: impl IntoIterator<Item = &'t Expression>,
    ) -> Checked<Vec<Value>> {
        all(indices.into_iter().map(|index| self.typed(index, Type::I32)))
    }

    pub fn wrong_indices(
        &mut self,
        view: &View,
        rank: usize,
        found: usize,
        span: Span,
    ) -> Reported {
        let wanted = counted(rank, "index");
        let data = &self.ir[view.objects[0]];
        let message = format!("`{}` takes {wanted}, not {found}", view.name);
        let error =
            Diagnostic::new(Code::Indexing, message).label(span, format!("expected {wanted}"));
        let error = match found < rank {
            true => error.hint("with fewer it is a view, and only a single value can stand here"),
            false => error,
        };
        self.report(match data.extents.len() == rank {
            true => error.label(data.span, format!("declared with {}", counted(rank, "axis"))),
            false => error,
        })
    }

    /// Moves the view to the start of a range along one of its axes, and gives what that axis becomes.
    fn narrow(
        &mut self,
        view: &mut View,
        (number, axis): (usize, Axis),
        Interval { start, end, step, is_inclusive }: &'t Interval,
        span: Span,
    ) -> Checked<Axis> {
        let [start, end] = [start, end].map(|it| it.as_ref().map(|it| self.typed(it, Type::I32)));
        let step = step.as_ref().map(|step| self.step(step, |body, it| body.typed(it, Type::I32)));
        let (start, end, step) = (start.transpose()?, end.transpose()?, step.transpose()?);
        let [zero, one, none] = [0, 1, -1].map(|it| self.at(span).i32(it));
        let is_downwards = self.is_downwards(step);
        // The first position that the axis has in the direction of the range, and the one past them all.
        let [first, past] = match is_downwards {
            true => [self.arithmetic(Operator::Sub, axis.extent, one), none],
            false => [zero, axis.extent],
        };
        let start = start.unwrap_or(first);
        let end = end.map_or(past, |end| self.exclusive_end(end, *is_inclusive, step));
        if step.is_none() && self.are_equal(start, first) && self.are_equal(end, past) {
            return Ok(axis);
        }

        let mut condition = self.ir.bool(true);
        for pair in [[first, start], [end, past]] {
            let [low, high] = if is_downwards { [pair[1], pair[0]] } else { pair };
            if !self.is_at_most(low, high) {
                let holds = self.arithmetic(Operator::Le, low, high);
                condition = self.arithmetic(Operator::And, condition, holds);
            }
        }
        self.check(condition, Fault::Range { of: view.name.clone(), axis: number }, [start, end]);
        let Progression { first, step, count } = self.progression(start, end, step);
        self.advance(view, axis, first);
        let step = self.arithmetic(Operator::Mul, axis.step, step);
        Ok(Axis { step, extent: count, is_whole: false, ..axis })
    }

    /// The values from `start` up to `end`, or down to it by a step that is a negative constant.
    pub fn progression(&mut self, start: Value, end: Value, step: Option<Value>) -> Progression {
        let [zero, one] = [0, 1].map(|it| self.ir.i32(it));
        let (low, high, step, size) = match step.map(|it| (it, self.ir.as_integer(it))) {
            None => (start, end, one, one),
            Some((step, Some(by @ ..0))) => {
                (end, start, step, self.ir.i32((by as i32).saturating_neg()))
            }
            Some((step, _)) => {
                let step = self.positive(step);
                (start, end, step, step)
            }
        };
        let length = self.difference(high, low);
        let length = match self.is_at_most(low, high) {
            true => length,
            false => self.arithmetic(Operator::Max, length, zero),
        };
        Progression { first: start, step, count: self.arithmetic(Operator::CeilDiv, length, size) }
    }

    /// `q.split(H, D)`, which takes any number of extents.
    pub fn split(
        &mut self,
        mut view: View,
        extents: &'t [Expression],
        span: Span,
    ) -> Checked<View> {
        let extents = self.positions(extents)?;
        let Some(last) = view.axes.pop().filter(|_| extents.len() > 1) else {
            let message = "`split` takes a tensor with an axis, and two or more extents";
            return Err(self.fail(Code::Arguments, message, span, "as in `q.split(H, D)`"));
        };
        self.program.check_rank(view.axes.len() + extents.len(), span)?;
        let (mut product, position) = (self.at(span).i32(1), view.axes.len());
        for &extent in extents.iter().rev() {
            let step = self.arithmetic(Operator::Mul, last.step, product);
            view.axes.insert(position, Axis { step, extent, is_whole: false, ..last });
            product = self.arithmetic(Operator::Mul, extent, product);
        }

        let (zero, mut condition) = (self.ir.i32(0), self.ir.bool(true));
        for &extent in &extents {
            if !self.is_at_most(zero, extent) {
                let is_natural = self.arithmetic(Operator::Ge, extent, zero);
                condition = self.arithmetic(Operator::And, condition, is_natural);
            }
        }
        if !self.are_equal(product, last.extent) {
            let is_exact = self.makes_up(&extents, last.extent);
            condition = self.arithmetic(Operator::And, condition, is_exact);
        }
        self.check(condition, Fault::Split { of: view.name.clone() }, [last.extent, product]);
        extents.into_iter().for_each(|extent| self.learn_natural(extent));
        Ok(view)
    }

    /// Whether factors that are not negative have this product, without wrapping.
    fn makes_up(&mut self, factors: &[Value], product: Value) -> Value {
        let ir = &mut self.ir;
        let (mut exact, most) =
            (ir.convert(factors[0], Scalar::I64), ir.integer(Type::I64, 1_i64 << 31));
        for (position, &factor) in factors.iter().enumerate().skip(1) {
            if position > 1 {
                exact = ir.binary(BinaryOp::Min, exact, most);
            }
            let factor = ir.convert(factor, Scalar::I64);
            exact = ir.binary(BinaryOp::Mul, exact, factor);
        }
        let product = ir.convert(product, Scalar::I64);
        ir.compare(Comparison::Eq, exact, product)
    }

    /// Faults unless a condition holds.
    pub fn check(&mut self, condition: Value, fault: Fault, details: [Value; 2]) {
        if self.ir.as_integer(condition) != Some(1) {
            self.ir.run(Op::Check { condition, fault, details: Some(details) });
        }
    }
}
