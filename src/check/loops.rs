//! `for`, `while` and `forall`.

use super::Checked;
use super::body::Body;
use super::jump::FrameKind;
use super::region::{Need, Region};
use super::statement::Flow;
use crate::diagnostic::Span;
use crate::ir::{ForKind, Op, UnaryOp};
use crate::syntax::tree::{self, Attribute, Expression, Loop};

impl<'t> Body<'_, 't> {
    pub fn for_loop(&mut self, repeat: &'t Loop, span: Span) -> Checked<()> {
        let kind = FrameKind::Serial { ranges: repeat.ranges.len() };
        let (levels, (body, frame)) = self.scoped(span, |body| {
            let levels = body.levels(&repeat.ranges, false);
            (levels, body.framed(kind, span, |body| _ = body.run_block(&repeat.body)))
        });
        self.ir.span = span;
        self.declare_flag(frame.flag);
        let flags = [frame.flag, self.return_flag(&frame)];
        let leave = |body: &mut Self| flags.iter().for_each(|&flag| body.jump_if(flag, Op::Break));
        self.nest(levels, body, |_| ForKind::Serial, leave)?;
        self.go_on_returning(&frame);
        Ok(())
    }

    pub fn while_loop(
        &mut self,
        condition: &'t Expression,
        block: &'t tree::Block,
        span: Span,
    ) -> Flow {
        let mut is_endless = false;
        let (test, _) = self.framed(FrameKind::Head, condition.span, |body| {
            let Ok(holds) = body.condition(condition) else { return };
            is_endless = body.ir.as_integer(holds) == Some(1);
            if !is_endless {
                let fails = body.at(condition.span).unary(UnaryOp::Not, holds);
                body.ir.when(fails, |ir| ir.run(Op::Break));
            }
        });
        let (body, frame) = self.framed(FrameKind::Serial { ranges: 1 }, span, |body| {
            body.ir.append(test);
            body.run_block(block);
        });
        self.at(span).run(Op::Loop(body));
        self.go_on_returning(&frame);
        if is_endless && !frame.is_broken { Flow::Leaves } else { Flow::GoesOn }
    }

    pub fn forall(
        &mut self,
        repeat: &'t Loop,
        attributes: &'t [Attribute],
        span: Span,
    ) -> Checked<()> {
        let head = self.keyword(span);
        let is_stage = self.region == Region::Stages;
        let allowed = if is_stage { Ok(()) } else { self.need(Need::Forall, "`forall`", head) };
        let outermost = self.forall_kind(attributes);
        let allow_race = matches!(outermost, ForKind::Parallel { allow_race: true, .. });
        let inside = Region::Forall { may_race: allow_race || self.region.shares_elements() };
        let (mut levels, (body, _)) = self.scoped(span, |body| {
            let region = if is_stage { Region::Serial } else { body.region };
            let levels = body.within(region, |body| body.levels(&repeat.ranges, is_stage));
            let check = |body: &mut Self| _ = body.run_block(&repeat.body);
            (levels, body.within(inside, |body| body.framed(FrameKind::Forall, head, check)))
        });
        let body = allowed.and(self.make_rectangular(&mut levels, &repeat.ranges, body))?;

        let inner = ForKind::Parallel { allow_race, hints: Vec::new() };
        self.ir.span = span;
        self.nest(
            levels,
            body,
            |depth| if depth == 0 { &outermost } else { &inner }.clone(),
            |_| {},
        )
    }
}
