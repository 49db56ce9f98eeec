//! `for`, `while` and `forall`.

use super::Checked;
use super::body::Body;
use super::jump::FrameKind;
use super::range::Runner;
use super::region::{Need, Region};
use super::statement::Flow;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Block, ForKind, Instruction, Op, UnaryOp, Waiver};
use crate::syntax::tree::{self, Attribute, Expression, Loop};

/// A constant number of turns from which a serial loop is worth a warning.
const LONG_LOOP: u32 = 1024;

impl<'t> Body<'_, 't> {
    pub fn for_loop(&mut self, repeat: &'t Loop, span: Span) -> Checked<()> {
        let kind = FrameKind::Serial { ranges: repeat.ranges.len() };
        let runner = if self.region == Region::Stages { Runner::Either } else { Runner::Device };
        let earlier_warnings = self.long_loops.len();
        let (levels, (body, frame)) = self.scoped(span, |body| {
            let levels = body.levels(&repeat.ranges, runner);
            (levels, body.framed(kind, span, |body| _ = body.run_block(&repeat.body)))
        });
        self.at(span);
        self.declare_flag(frame.flag);
        let flags = [frame.flag, self.return_flag(&frame)];
        let leave = |body: &mut Self| flags.iter().for_each(|&flag| body.jump_if(flag, Op::Break));
        let (block, nested) =
            self.nested(|this| this.nest(levels, body, |_| ForKind::Serial, leave));
        if runner == Runner::Either && !self.ir.has_stages(&block) {
            self.long_loops.truncate(earlier_warnings);
            self.warn_if_long(&block, span.to(repeat.ranges[repeat.ranges.len() - 1].span()));
        }
        self.ir.append(block);
        self.go_on_returning(&frame);
        nested
    }

    /// A serial loop that fills a tensor of any size was probably meant to be a `forall`.
    fn warn_if_long(&mut self, block: &Block, head: Span) {
        let writes_tensor = |instruction: &Instruction| {
            let written = instruction.op.written(&self.ir);
            written.into_iter().any(|it| self.ir[it].is_global() && !self.ir[it].extents.is_empty())
        };
        let is_long = block.walk().filter_map(Instruction::as_for).any(|repeat| {
            self.ir.trip_count(repeat).is_none_or(|trips| trips >= LONG_LOOP)
                && repeat.body.walk().any(writes_tensor)
        });
        self.long_loops.extend(is_long.then(|| {
            Diagnostic::new(Code::SerialLoop, "this loop runs in a single work-item")
                .label(self.program.here(head), "it has no stage in it")
                .hint("write `forall`; or if the order matters, put it in `launch global(1) { … }`")
        }));
    }

    /// With no condition it is a `loop`.
    pub fn while_loop(
        &mut self,
        condition: Option<&'t Expression>,
        block: &'t tree::Block,
        span: Span,
    ) -> Flow {
        let mut is_endless = condition.is_none();
        let (test, _) =
            self.framed(FrameKind::Head, condition.map_or(span, |it| it.span), |body| {
                let Some(condition) = condition else { return };
                let Ok(holds) = body.condition(condition) else { return };
                is_endless = body.ir.as_integer(holds) == Some(1);
                if !is_endless {
                    let fails = body.at(condition.span).unary(UnaryOp::Not, holds);
                    body.ir.when(fails, |ir| ir.run(Op::Break));
                }
            });
        let (body, frame) = self.framed(FrameKind::Serial { ranges: 0 }, span, |body| {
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
        let runner = if self.region == Region::Stages { Runner::Host } else { Runner::Device };
        let allowed = self.need(Need::Forall, "`forall`", head);
        let (waiver, hints) = self.forall_attributes(attributes);
        let inside =
            Region::Forall { may_race: waiver != Waiver::NONE || self.region.shares_elements() };
        let (mut levels, (body, _)) = self.scoped(span, |body| {
            let levels = body.serially(|body| body.levels(&repeat.ranges, runner));
            let check = |body: &mut Self| _ = body.run_block(&repeat.body);
            (levels, body.within(inside, |body| body.framed(FrameKind::Forall, head, check)))
        });
        let body = allowed.and(self.make_rectangular(&mut levels, &repeat.ranges, body))?;
        let kind = |depth| ForKind::Parallel {
            waiver: waiver.clone(),
            hints: if depth == 0 { hints.clone() } else { Vec::new() },
        };
        self.at(span);
        self.nest(levels, body, kind, |_| {})
    }
}
