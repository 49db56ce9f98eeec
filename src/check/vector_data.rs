//! `vload4` and `vstore4` and their kin, which move neighbours along the last axis of a view.

use super::body::Body;
use super::edge::Mode;
use super::place::{Indexed, Place, names_one_element};
use super::term::Term;
use super::view::View;
use super::{Checked, all};
use crate::diagnostic::Span;
use crate::ir::{Access, Op, Value};
use crate::syntax::tree::{Expression, ExpressionKind};
use crate::types::{Operator, Type};

/// Elements of a view, from the one at `positions` on.
pub struct Run {
    pub view: View,
    positions: Vec<Value>,
    mode: Option<Mode>,
}

impl<'t> Body<'_, 't> {
    /// The run that starts at an element such as `x[i, j]`, if the expression is one.
    pub fn run_from(&mut self, first: &'t Expression, is_written: bool) -> Checked<Option<Run>> {
        let ExpressionKind::Index(base, indices) = &first.ungrouped().kind else {
            return self.place(first, None).map(|_| None);
        };
        let Indexed::Tensor(view, mode) = self.indexed(base)? else { return Ok(None) };
        if indices.is_empty()
            || !names_one_element(&view, indices)
            || view.element.as_value().is_none()
        {
            return Ok(None);
        }
        let positions = self.positions(indices)?;
        if is_written {
            let (_, place) =
                self.nested(|it| it.element(&view, &positions, mode.as_ref(), first.span));
            self.check_writable(&place?, first)?;
        }
        Ok(Some(Run { view, positions, mode }))
    }

    pub fn load_run(&mut self, run: &Run, ty: Type, span: Span) -> Checked<Value> {
        if let Some(access) = self.in_one_piece(run, ty.lanes, span) {
            return Ok(self.ir.compute(ty, Op::Load(access)));
        }
        let lanes = all((0..ty.lanes).map(|lane| {
            self.element_of_run(run, lane, span).map(|place| self.read_value(&place, span))
        }))?;
        Ok(self.ir.concatenate(&lanes))
    }

    pub fn store_run(&mut self, run: &Run, value: Value, span: Span) -> Checked<()> {
        let lanes = self.ir.ty(value).lanes;
        if let Some(access) = self.in_one_piece(run, lanes, span) {
            self.ir.store(access, value);
            return Ok(());
        }
        (0..lanes).try_for_each(|lane| {
            let (place, lane) = (self.element_of_run(run, lane, span)?, self.ir.lane(value, lane));
            self.write(&place, Term::Value(lane), span)
        })
    }

    /// One access for it all, if its elements are neighbours in their object too.
    fn in_one_piece(&mut self, run: &Run, lanes: u8, span: Span) -> Option<Access> {
        let Run { view, positions, mode } = run;
        let (last, axis) = (view.axes.len() - 1, view.axes.last()?);
        let is_innermost = axis.dimension + 1 == view.origin.len();
        if mode.is_some() || !is_innermost || self.ir.as_integer(axis.step) != Some(1) {
            return None;
        }
        let Ok(Place::Element(first)) = self.element(view, positions, None, span) else {
            return None;
        };
        if !axis.is_whole {
            let further = self.ir.i32(i32::from(lanes) - 1);
            let end = self.arithmetic(Operator::Add, positions[last], further);
            self.check_position(view, last, end);
        }
        Some(first.access())
    }

    fn element_of_run(&mut self, run: &Run, lane: u8, span: Span) -> Checked<Place> {
        let (mut positions, further) = (run.positions.clone(), self.at(span).i32(lane.into()));
        if let Some(last) = positions.last_mut() {
            *last = self.arithmetic(Operator::Add, *last, further);
        }
        self.element(&run.view, &positions, run.mode.as_ref(), span)
    }
}
