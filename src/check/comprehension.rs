//! `[e for i in 0..M, j in 0..N]`: a tensor given by its elements, and the loops that compute them.

use std::collections::HashSet;

use super::body::Body;
use super::jump::FrameKind;
use super::region::Region;
use super::term::Term;
use super::ty::Ty;
use super::{Checked, DefinitionKind, Reported, all};
use crate::builtin::Effect;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Block, Fold, Instruction, Op, Value};
use crate::syntax::tree::{Generator, Range};
use crate::types::{Operator, Type};

/// A tensor whose loops are still to be appended.
#[derive(Clone)]
pub struct Generated {
    pub axes: Vec<Turn>,
    /// What the blocks of the axes have computed, by the end of the last.
    pub element: Term,
    pub span: Span,
}

/// A loop from zero over one axis.
#[derive(Clone)]
pub struct Turn {
    pub index: Value,
    pub extent: Value,
    /// Starts each iteration.
    pub block: Block,
    /// Whether each iteration must follow the one before.
    pub is_ordered: bool,
    /// What orders them, if that is only a scan that may run in parallel.
    pub fold: Option<Fold>,
}

impl Generated {
    pub fn indices(&self) -> Vec<Value> {
        self.axes.iter().map(|axis| axis.index).collect()
    }
}

impl<'t> Body<'_, 't> {
    pub fn comprehension(
        &mut self,
        Generator { element, ranges, filter }: &'t Generator,
        wanted: Option<&Ty>,
        span: Span,
    ) -> Checked<Term> {
        if let Some(filter) = filter {
            return Err(self.report(
                Diagnostic::new(Code::Misplaced, "a comprehension cannot filter")
                    .label(filter.span, "its extents are those of its ranges")
                    .hint("choose each element with `if`, or import `std/select.qn` to compact"),
            ));
        }
        let inside = match self.region {
            Region::Stages => Region::Forall { may_race: false },
            region => region,
        };
        let (axes, (block, rows)) = self.scoped(span, |body| {
            let (axes, mut rows) = (body.turns(ranges), Err(Reported));
            let (block, _) = body.within(inside, |body| {
                body.framed(FrameKind::Comprehension, span, |body| {
                    let term = body.term(element, wanted.map(Ty::element));
                    rows = term.and_then(|term| match term {
                        Term::Generated(inner) => Ok(*inner),
                        Term::Tensor(view) => body.elements_of(&view, element.span),
                        term => Ok(body.repeated(term, &[], span)),
                    });
                })
            });
            (axes, (block, rows))
        });
        let (mut axes, mut rows) = (axes?, rows?);
        self.program.storable(self.type_of(&rows.element), element.span)?;
        self.program.check_rank(axes.len() + rows.axes.len(), span)?;
        let is_ordered =
            self.writes_outside([&block].into_iter().chain(rows.axes.iter().map(|it| &it.block)));
        axes.iter_mut().for_each(|axis| axis.is_ordered = is_ordered);
        let last = axes.last_mut().expect("a generator has a range");
        last.block.instructions.extend(block.instructions);
        if !self.is_draft {
            self.hoist_extents(&mut rows.axes, &axes, element.span)?;
        }
        axes.extend(rows.axes);
        let span = self.program.here(span);
        Ok(Term::Generated(Box::new(Generated { axes, element: rows.element, span })))
    }

    /// Works out ranges that are independent, and binds their variables in the caller's scope.
    pub fn turns(&mut self, ranges: &'t [Range]) -> Checked<Vec<Turn>> {
        let mut variables = HashSet::new();
        self.refuse_repeated_variables(ranges);
        let turns = all(ranges.iter().map(|range| {
            let (name, mut values) = (&range.variable, Err(Reported));
            let (prelude, _) = self.framed(FrameKind::Head, name.span, |body| {
                values = body.ends(range, |body, it| body.typed(it, Type::I32)).map(|ends| {
                    body.at(range.span());
                    let end = body.exclusive_end(ends.end, range.is_inclusive, ends.step);
                    (
                        body.progression(ends.start, end, ends.step),
                        ends.step.is_none().then_some(end),
                    )
                });
            });
            let index = self.ir.computed(Type::I32, Some(name.text.clone()));
            let (block, variable) = self.nested(|body| {
                values.map_or(index, |(values, _)| {
                    let distance = body.arithmetic(Operator::Mul, index, values.step);
                    body.arithmetic(Operator::Add, values.first, distance)
                })
            });
            self.bind_value(name, Ok(variable), DefinitionKind::LoopVariable);
            let (values, end) = values?;
            if prelude.uses().chain([values.first, values.count]).any(|it| variables.contains(&it))
            {
                let message = "the ranges of a comprehension cannot use its variables";
                return Err(self.fail(
                    Code::Misplaced,
                    message,
                    range.span(),
                    "a tensor's rows are all alike",
                ));
            }
            variables.insert(variable);
            self.ir.append(prelude);
            let zero = self.ir.i32(0);
            end.inspect(|&end| self.learn_range(variable, values.first, end));
            self.learn_range(index, zero, values.count);
            Ok(Turn { index, extent: values.count, block, is_ordered: false, fold: None })
        }));
        // The loops of all the axes nest directly, as those of a `forall` do.
        let mut turns = turns?;
        let openings: Vec<_> =
            turns.iter_mut().flat_map(|it| it.block.instructions.drain(..)).collect();
        turns.last_mut().into_iter().for_each(|last| last.block.instructions.clone_from(&openings));
        Ok(turns)
    }

    /// Whether blocks that run one after another change what they do not declare, but by atomics.
    pub fn writes_outside<'i>(&self, blocks: impl IntoIterator<Item = &'i Block>) -> bool {
        let mut own = HashSet::new();
        blocks.into_iter().flat_map(Block::walk).any(|instruction| match &instruction.op {
            Op::Declare { object, .. } => !own.insert(*object),
            Op::Builtin(builtin, _) if builtin.effect() == Effect::Atomic => false,
            op => op.written(&self.ir).iter().any(|object| !own.contains(object)),
        })
    }

    /// Works out the extents of `inner` again, before the loops of `outer`.
    fn hoist_extents(&mut self, inner: &mut [Turn], outer: &[Turn], span: Span) -> Checked<()> {
        let code = outer.iter().flat_map(|axis| axis.block.walk());
        let indices = outer.iter().map(|axis| axis.index);
        let local: HashSet<_> = code.filter_map(Instruction::defines).chain(indices).collect();
        for axis in inner {
            axis.extent = self.recomputed(axis.extent, &local, &mut 64).ok_or_else(|| {
                let message = "the rows of a comprehension must all have the same extents";
                self.fail(Code::Mismatch, message, span, "the extents of this may differ")
            })?;
        }
        Ok(())
    }

    fn recomputed(
        &mut self,
        value: Value,
        local: &HashSet<Value>,
        budget: &mut u32,
    ) -> Option<Value> {
        if !local.contains(&value) {
            return (self.ir.ty(value) == Type::I32).then_some(value);
        }
        *budget = budget.checked_sub(1)?;
        let (operator, a, b) = self.recipes.of(value).filter(|it| it.0 != Operator::CeilLog2)?;
        let (a, b) = (self.recomputed(a, local, budget)?, self.recomputed(b, local, budget)?);
        (self.ir.ty(value) == Type::I32).then(|| self.arithmetic(operator, a, b))
    }
}
