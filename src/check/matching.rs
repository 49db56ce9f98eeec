//! `match`, which is a chain of `if`s.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::body::Body;
use super::branch::{Arm, tail_span};
use super::statement::Flow;
use super::term::Term;
use super::ty::Ty;
use super::{Checked, Reported, all};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::Value;
use crate::syntax::limits::NESTING;
use crate::syntax::tree::{Expression, ExpressionKind, Match};
use crate::types::{Constant, Operator, Type};

/// The value that is tested, and for each arm the numbers that lead to it.
struct Tests {
    value: Value,
    arms: Vec<Vec<RangeInclusive<i128>>>,
}

impl<'t> Body<'_, 't> {
    pub fn run_match(&mut self, choice: &'t Match, span: Span) -> Flow {
        let (tests, mut flow) = (self.tests(choice, span), Flow::Leaves);
        let arms = choice.arms.iter().map(|arm| {
            let (block, own) = self.guarded(|body| body.run_block(&arm.body));
            flow = if own == Flow::GoesOn { own } else { flow };
            Arm { block, term: None, span: arm.body.span }
        });
        let arms = arms.collect();
        let head = span.to(choice.value.span);
        tests.and_then(|tests| self.chain_arms(tests, arms, head)).map_or(Flow::GoesOn, |_| flow)
    }

    pub fn match_value(
        &mut self,
        choice: &'t Match,
        wanted: Option<&Ty>,
        span: Span,
    ) -> Checked<Option<Term>> {
        let tests = self.tests(choice, span);
        // The arms that say more about the type go first, and are the hint for the rest.
        let order = choice.arms.iter().enumerate();
        let order = order.sorted_by_key(|(_, arm)| Reverse(self.block_looseness(&arm.body)));
        let (mut led, mut arms) = (None, Vec::new());
        for (position, arm) in order {
            let (block, term) =
                self.guarded(|it| it.block_value(&arm.body, led.as_ref().or(wanted)));
            let arm = term.map(|term| Arm { block, term, span: tail_span(&arm.body) });
            led = led.or(self.type_given(&arm));
            arms.push((position, arm));
        }
        let arms = all(arms.into_iter().sorted_by_key(|(position, _)| *position).map(|it| it.1));
        self.chain_arms(tests?, arms?, span.to(choice.value.span))
    }

    /// The last arm needs no test, since the arms cover every value.
    fn chain_arms(&mut self, tests: Tests, arms: Vec<Arm>, head: Span) -> Checked<Option<Term>> {
        let mut arms = arms.into_iter().zip(tests.arms).rev();
        let (mut rest, _) = arms.next().ok_or(Reported)?;
        for (arm, cases) in arms {
            let span = arm.span;
            let (block, term) = self.nested(|body| {
                body.at(head);
                let condition = body.is_among(tests.value, &cases);
                body.join(condition, [arm, rest], "match", head)
            });
            rest = Arm { block, term: term?, span };
        }
        self.ir.append(rest.block);
        Ok(rest.term)
    }

    fn is_among(&mut self, value: Value, cases: &[RangeInclusive<i128>]) -> Value {
        let (ty, never, always) = (self.ir.ty(value), self.ir.bool(false), self.ir.bool(true));
        let (least, greatest) = ty.scalar.limits();
        cases.iter().fold(never, |any, case| {
            let (&first, &last) = (case.start(), case.end());
            let tests = [
                (first == last, Operator::Eq, first),
                (first != last && first > least, Operator::Ge, first),
                (first != last && last < greatest, Operator::Le, last),
            ];
            let holds =
                tests.into_iter().filter(|it| it.0).fold(always, |all, (_, test, bound)| {
                    let bound = self.ir.integer(ty, bound);
                    let holds = self.arithmetic(test, value, bound);
                    self.arithmetic(Operator::And, all, holds)
                });
            self.arithmetic(Operator::Or, any, holds)
        })
    }

    fn tests(&mut self, Match { value: tested, arms }: &'t Match, span: Span) -> Checked<Tests> {
        let (value, head) = (self.value(tested, None)?, span.to(tested.span));
        let ty = self.ir.ty(value);
        if ty.is_vector() || ty.scalar.is_float() {
            return Err(self.mismatch("an integer or a `bool`", &Ty::Value(ty), tested.span));
        } else if arms.len() > NESTING {
            let label = format!("the limit is {NESTING}; a `const` table has none");
            return Err(self.fail(Code::Limit, "this `match` has too many arms", head, label));
        }
        let cases = all(arms.iter().map(|arm| all(arm.cases.iter().map(|it| self.case(it, ty)))))?;
        let mut earlier = Vec::new();
        for (arm, own) in arms.iter().zip(&cases) {
            if own.iter().all(|case| first_missing(case, &earlier).is_none()) {
                let warning = Diagnostic::new(Code::Unreachable, "this arm is never reached");
                self.program
                    .warn(warning.label(arm.cases[0].span, "earlier arms take all of this"));
            }
            earlier.extend(own.iter().cloned());
            earlier.sort_by_key(|case| *case.start());
        }
        let (least, greatest) = ty.scalar.limits();
        let Some(missing) = first_missing(&(least..=greatest), &earlier) else {
            return Ok(Tests { value, arms: cases });
        };
        let label = format!("no arm takes {}", Constant::integer(ty, missing));
        let error =
            Diagnostic::new(Code::NoValue, format!("this `match` does not cover every `{ty}`"));
        Err(self.report(error.label(head, label).hint("end it with `_ => …`")))
    }

    fn case(&mut self, case: &'t Expression, ty: Type) -> Checked<RangeInclusive<i128>> {
        let (least, greatest) = ty.scalar.limits();
        let mut number =
            |it| self.known(it, ty, "a case").map(|it| it.as_integer().unwrap_or_default());
        let ExpressionKind::Interval(interval) = &case.kind else {
            let is_any = case.as_name().is_some_and(|name| name.text == "_");
            return if is_any { Ok(least..=greatest) } else { number(case).map(|it| it..=it) };
        };
        let first = interval.start.as_ref().map_or(Ok(least), &mut number)?;
        let past = i128::from(!interval.is_inclusive);
        let last = interval.end.as_ref().map_or(Ok(greatest), |end| Ok(number(end)? - past))?;
        match first <= last {
            true => Ok(first..=last),
            false => {
                Err(self.fail(Code::Size, "this range is empty", case.span, "nothing matches it"))
            }
        }
    }
}

/// The least number in `wanted` that is in none of `cases`, which are sorted by their starts.
fn first_missing(wanted: &RangeInclusive<i128>, cases: &[RangeInclusive<i128>]) -> Option<i128> {
    let skip = |next: i128, case: &RangeInclusive<i128>| {
        if case.contains(&next) { case.end() + 1 } else { next }
    };
    Some(cases.iter().fold(*wanted.start(), skip)).filter(|next| wanted.contains(next))
}
