//! `if`, as a statement and as a value.

use super::Checked;
use super::body::Body;
use super::literal::{Hint, Looseness};
use super::statement::Flow;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Block, Function, Op, Value};
use crate::syntax::tree::{ExpressionKind, If};
use crate::types::{Constant, Type};

impl<'t> Body<'_, 't> {
    pub fn run_if(&mut self, branch: &'t If, span: Span) -> Flow {
        let condition = self.condition(&branch.condition);
        let (then, then_flow) = self.nested(|body| body.run_block(&branch.then));
        let (otherwise, otherwise_flow) =
            self.nested(|body| branch.otherwise.as_ref().map_or(Flow::GoesOn, |arm| body.run(arm)));
        if let Ok(condition) = condition {
            self.at(head(branch, span)).run(Op::If { condition, then, otherwise });
        }
        if then_flow == otherwise_flow { then_flow } else { Flow::GoesOn }
    }

    pub fn if_value(&mut self, branch: &'t If, hint: Hint, span: Span) -> Checked<Option<Value>> {
        let Some(other_arm) = &branch.otherwise else {
            self.run_if(branch, span);
            let message = "an `if` with no `else` has no value";
            return Err(self.fail(
                Code::NoValue,
                message,
                head(branch, span),
                "add an `else` to this",
            ));
        };
        let condition = self.condition(&branch.condition);
        let arm = |body: &mut Self, is_then: bool, hint| {
            body.nested(|body| match is_then {
                true => body.block_value(&branch.then, hint),
                false => body.evaluate(other_arm, hint),
            })
        };
        // The arm that says more about the type goes first, and is the other's hint.
        let then_looseness = self.block_looseness(&branch.then);
        let then_leads =
            then_looseness == Looseness::Fixed || then_looseness >= self.looseness(other_arm);
        let leader = arm(self, then_leads, hint);
        let led = leader.1.ok().flatten().map(|value| self.ir.ty(value).scalar);
        let follower = arm(self, !then_leads, led.or(hint));
        let [then, otherwise] = if then_leads { [leader, follower] } else { [follower, leader] };
        let (condition, values) = (condition?, [then.1?, otherwise.1?]);
        let Some(ty) = self.common_type(branch, values)? else {
            self.at(head(branch, span)).run(Op::If {
                condition,
                then: then.0,
                otherwise: otherwise.0,
            });
            return Ok(None);
        };
        let [then, otherwise] =
            [(then.0, values[0]), (otherwise.0, values[1])].map(|(block, value)| {
                let (mut block, result) = self.nested(|body| {
                    body.ir.append(block);
                    value.and_then(|value| body.coerce(value, ty, span).ok())
                });
                block.result = result;
                complete(&mut self.ir, &mut block, ty);
                block
            });
        // Choosing now lets a `const` or an extent hold an `if`.
        if let Some(holds) = self.ir.as_integer(condition)
            && values.iter().all(Option::is_some)
        {
            return Ok(self.ir.append(if holds != 0 { then } else { otherwise }));
        }
        Ok(Some(self.at(head(branch, span)).compute(ty, Op::If { condition, then, otherwise })))
    }

    fn common_type(&mut self, branch: &If, values: [Option<Value>; 2]) -> Checked<Option<Type>> {
        match values.map(|value| value.map(|value| self.ir.ty(value))) {
            [Some(a), Some(b)] if a.lane() == b => Ok(Some(a)),
            [Some(a), Some(b)] if a != b && a != b.lane() => {
                let then = branch.then.tail().map_or(branch.then.span, |tail| tail.span);
                let otherwise = branch.otherwise.as_ref().map_or(then, |arm| match &arm.kind {
                    ExpressionKind::Block(block) => block.tail().map_or(arm.span, |tail| tail.span),
                    _ => arm.span,
                });
                Err(self.report(
                    Diagnostic::new(
                        Code::Mismatch,
                        format!("the arms of this `if` are `{a}` and `{b}`"),
                    )
                    .label(otherwise, format!("this is `{b}`"))
                    .label(then, format!("this is `{a}`")),
                ))
            }
            [a, b] => Ok(b.or(a)),
        }
    }
}

/// The `if` and its condition.
fn head(branch: &If, whole: Span) -> Span {
    whole.to(branch.condition.span)
}

/// Gives a result to a block that never reaches its end, where the IR cannot tell that it does not.
pub fn complete(function: &mut Function, block: &mut Block, ty: Type) {
    if block.result.is_none() && block.falls_through() {
        block.result = Some(function.constant(Constant::splat(ty, 0)));
    }
}
