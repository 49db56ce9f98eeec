//! `if`, as a statement and as a value.

use super::Checked;
use super::body::Body;
use super::literal::Looseness;
use super::place::Place;
use super::statement::Flow;
use super::term::Term;
use super::ty::Ty;
use super::view::Rights;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Block, Function, Op, Value};
use crate::syntax::tree::{self, ExpressionKind, If, Storage};
use crate::types::{Constant, Type};

/// The most instructions in both arms for a choice of tuples to run both, and select each field.
const SELECT_LIMIT: usize = 16;

/// One side of a branch, and what it gives unless it jumps away.
pub struct Arm {
    pub block: Block,
    pub term: Option<Term>,
    pub span: Span,
}

impl<'t> Body<'_, 't> {
    pub fn run_if(&mut self, branch: &'t If, span: Span) -> Flow {
        let condition = self.condition(&branch.condition);
        let (then, then_flow) = self.guarded(|body| body.run_block(&branch.then));
        let (otherwise, otherwise_flow) = self
            .guarded(|body| branch.otherwise.as_ref().map_or(Flow::GoesOn, |arm| body.run(arm)));
        if let Ok(condition) = condition {
            self.at(head(branch, span)).run(Op::If { condition, then, otherwise });
        }
        if then_flow == otherwise_flow { then_flow } else { Flow::GoesOn }
    }

    pub fn if_value(
        &mut self,
        branch: &'t If,
        wanted: Option<&Ty>,
        span: Span,
    ) -> Checked<Option<Term>> {
        let head = head(branch, span);
        let Some(other_arm) = &branch.otherwise else {
            self.run_if(branch, span);
            let message = "an `if` with no `else` has no value";
            return Err(self.fail(Code::NoValue, message, head, "add an `else` to this"));
        };
        let condition = self.condition(&branch.condition);
        let arm = |body: &mut Self, is_then: bool, wanted: Option<&Ty>| {
            let (block, term) = body.guarded(|body| match is_then {
                true => body.block_value(&branch.then, wanted),
                false => body.evaluate(other_arm, wanted),
            });
            let span = match &other_arm.kind {
                _ if is_then => tail_span(&branch.then),
                ExpressionKind::Block(block) => tail_span(block),
                _ => other_arm.span,
            };
            Ok(Arm { block, term: term?, span })
        };
        // The arm that says more about the type goes first, and is the other's hint.
        let then_looseness = self.block_looseness(&branch.then);
        let then_leads =
            then_looseness == Looseness::Fixed || then_looseness >= self.looseness(other_arm);
        let leader = arm(self, then_leads, wanted);
        let follower = arm(self, !then_leads, self.type_given(&leader).as_ref().or(wanted));
        let [then, otherwise] = if then_leads { [leader, follower] } else { [follower, leader] };
        self.join(condition?, [then?, otherwise?], "if", head)
    }

    pub fn type_given(&self, arm: &Checked<Arm>) -> Option<Ty> {
        Some(self.type_of(arm.as_ref().ok()?.term.as_ref()?))
    }

    /// Appends a branch, and gives what the arm that runs gives.
    pub fn join(
        &mut self,
        condition: Value,
        arms: [Arm; 2],
        keyword: &str,
        head: Span,
    ) -> Checked<Option<Term>> {
        let Some(ty) = self.common_type(&arms, keyword)? else {
            let [then, otherwise] = arms.map(|arm| arm.block);
            self.at(head).run(Op::If { condition, then, otherwise });
            return Ok(None);
        };
        let [then, otherwise] = arms.map(|Arm { block, term, span }| {
            let (block, term) = self.nested(|body| {
                body.ir.append(block);
                term.and_then(|term| body.fit(term, &ty, span).ok())
            });
            Arm { block, term, span }
        });
        let both = then.term.as_ref().zip(otherwise.term.as_ref());
        match (both, self.ir.as_integer(condition), &ty) {
            // Choosing now lets a `const` or an extent hold an `if`.
            (Some(_), Some(holds), _) => {
                let Arm { block, term, .. } = if holds != 0 { then } else { otherwise };
                self.ir.append(block);
                Ok(term)
            }
            (.., &Ty::Value(ty)) => {
                let [then, otherwise] = [then, otherwise].map(|Arm { mut block, term, .. }| {
                    block.result =
                        if let Some(Term::Value(value)) = term { Some(value) } else { None };
                    complete(&mut self.ir, &mut block, ty);
                    block
                });
                Ok(Some(Term::Value(
                    self.at(head).compute(ty, Op::If { condition, then, otherwise }),
                )))
            }
            (Some((a, b)), ..)
                if !ty.has_tensors() && ty.is_storable() && self.are_cheap([&then, &otherwise]) =>
            {
                let (a, b) = (a.clone(), b.clone());
                self.ir.append(then.block);
                self.ir.append(otherwise.block);
                self.at(head);
                Ok(Some(self.select(condition, a, b)))
            }
            _ if ty.is_storable() => {
                self.join_in_variable(condition, [then, otherwise], &ty, head).map(Some)
            }
            _ => Err(self.report(
                Diagnostic::new(
                    Code::Mismatch,
                    format!("this `{keyword}` cannot choose {}", ty.described()),
                )
                .label(head, "only values are chosen as the code runs")
                .hint(format!("use it in each arm, or put the `{keyword}` around each element")),
            )),
        }
    }

    fn common_type(&mut self, [then, otherwise]: &[Arm; 2], keyword: &str) -> Checked<Option<Ty>> {
        match [then, otherwise].map(|arm| arm.term.as_ref().map(|term| self.type_of(term))) {
            [Some(a), Some(b)] if a.accepts(&b) => Ok(Some(a)),
            [Some(a), Some(b)] if !b.accepts(&a) => Err(self.report(
                Diagnostic::new(
                    Code::Mismatch,
                    format!("the arms of this `{keyword}` are `{a}` and `{b}`"),
                )
                .label(otherwise.span, format!("this is `{b}`"))
                .label(then.span, format!("this is `{a}`")),
            )),
            [a, b] => Ok(b.or(a)),
        }
    }

    fn are_cheap(&self, arms: [&Arm; 2]) -> bool {
        let instructions = || arms.iter().flat_map(|arm| &arm.block.instructions);
        instructions().count() <= SELECT_LIMIT && instructions().all(|it| self.is_harmless(&it.op))
    }

    fn select(&mut self, condition: Value, if_true: Term, if_false: Term) -> Term {
        match (if_true, if_false) {
            (Term::Value(a), Term::Value(b)) => Term::Value(self.ir.select(condition, a, b)),
            (Term::Record(record, a), Term::Record(_, b)) => {
                let parts = a.into_iter().zip(b).map(|(a, b)| self.select(condition, a, b));
                Term::Record(record, parts.collect())
            }
            _ => unreachable!("both are made of values alike"),
        }
    }

    fn join_in_variable(
        &mut self,
        condition: Value,
        arms: [Arm; 2],
        ty: &Ty,
        head: Span,
    ) -> Checked<Term> {
        let chosen = self.array("chosen", Storage::Var, ty, &[], head)?;
        let [then, otherwise] = arms.map(|Arm { block, term, span }| {
            let (block, kept) = self.nested(|body| {
                body.ir.append(block);
                term.map_or(Ok(()), |term| body.write(&Place::Element(chosen.clone()), term, span))
            });
            kept.map(|()| block)
        });
        self.at(head).run(Op::If { condition, then: then?, otherwise: otherwise? });
        self.read(&Place::Element(chosen.with_rights(Rights::Frozen)), head)
    }
}

/// The `if` and its condition.
fn head(branch: &If, whole: Span) -> Span {
    whole.to(branch.condition.span)
}

/// What gives a block its value.
pub fn tail_span(block: &tree::Block) -> Span {
    block.tail().map_or(block.span, |tail| tail.span)
}

/// Gives a result to a block that never reaches its end, where the IR cannot tell that it does not.
pub fn complete(function: &mut Function, block: &mut Block, ty: Type) {
    if block.result.is_none() && block.falls_through() {
        block.result = Some(function.constant(Constant::splat(ty, 0)));
    }
}
