//! The statements that only a kernel's top level has: stages, stage loops, `require` and `scratch`.

use super::body::Body;
use super::jump::FrameKind;
use super::range::Bounds;
use super::region::Region;
use super::{Checked, all, counted};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{self, For, ForKind, Instruction, Op};
use crate::syntax::tree::{
    Block, Declaration, Expression, ExpressionKind, Loop, Range, Statement, StatementKind, Storage,
};

impl<'t> Body<'_, 't> {
    pub fn stages(&mut self, block: &'t Block) {
        self.scoped(block.span, |body| block.statements.iter().for_each(|it| body.stage(it)));
    }

    fn stage(&mut self, statement: &'t Statement) {
        match &statement.kind {
            StatementKind::For(repeat) if self.holds_stages(repeat) => {
                self.program.refuse_attributes(&statement.attributes);
                self.scoped(statement.span, |body| {
                    body.stage_loop(&repeat.ranges, &repeat.body, statement.span)
                });
            }
            _ if self.is_stage(statement) => _ = self.statement(statement),
            _ => {
                let (block, _) = self
                    .nested(|body| body.within(Region::Serial, |body| body.statement(statement)));
                if let StatementKind::For(repeat) = &statement.kind {
                    self.warn_if_long(repeat, &block, statement.span);
                }
                self.ir.append(block);
            }
        }
    }

    fn is_stage(&self, statement: &Statement) -> bool {
        match &statement.kind {
            StatementKind::Expression(call) => self.swaps_tensors(call),
            StatementKind::Declare(declaration) => declaration.storage == Storage::Scratch,
            StatementKind::Forall(_) | StatementKind::Launch { .. } | StatementKind::Require(_) => {
                true
            }
            _ => false,
        }
    }

    /// Whether the host must run a top-level `for`. One with nothing parallel in it is better run
    /// as one serial loop, rather than as a launch for each step.
    fn holds_stages(&self, repeat: &Loop) -> bool {
        repeat.body.statements.iter().any(|statement| match &statement.kind {
            StatementKind::For(inner) => self.holds_stages(inner),
            StatementKind::Declare(Declaration { value: Some(value), .. })
            | StatementKind::Assign { value, .. }
                if reduces(value) =>
            {
                true
            }
            _ => self.is_stage(statement),
        })
    }

    /// A serial loop that fills a tensor of any size was probably meant to be a `forall`.
    fn warn_if_long(&mut self, repeat: &Loop, block: &ir::Block, span: Span) {
        let writes_tensor = |instruction: &Instruction| {
            let written = instruction.op.written(&self.ir);
            written.into_iter().any(|it| self.ir[it].is_global() && !self.ir[it].extents.is_empty())
        };
        let is_long = |instruction: &Instruction| match &instruction.op {
            Op::For(repeat) => {
                self.ir.trip_count(repeat).is_none_or(|trips| trips >= LONG_LOOP)
                    && repeat.body.walk().any(writes_tensor)
            }
            _ => false,
        };
        if block.walk().any(is_long) {
            let head = span.to(repeat.ranges[repeat.ranges.len() - 1].span());
            self.program.warn(
                Diagnostic::new(Code::SerialLoop, "this loop runs in a single work-item")
                    .label(head, "it has no stage in it")
                    .hint("write `forall`; or if the order matters, put it in `launch global(1) { … }`"),
            );
        }
    }

    fn stage_loop(&mut self, ranges: &'t [Range], block: &'t Block, span: Span) {
        let Some((range, inner)) = ranges.split_first() else { return self.stages(block) };
        let (index, bounds) = self.stage_range(range);
        let (body, _) =
            self.framed(FrameKind::Stages, span, |body| body.stage_loop(inner, block, span));
        if let Ok(Bounds { start, end, .. }) = bounds {
            self.at(span).run(Op::For(For {
                kind: ForKind::Stages,
                index,
                start,
                end,
                step: 1,
                body,
            }));
        }
    }

    pub fn launch(
        &mut self,
        global: &'t [Expression],
        local: Option<&'t [Expression]>,
        block: &'t Block,
        span: Span,
    ) -> Checked<()> {
        let head = self.keyword(span);
        let global = self
            .at_top_level("a `launch`", head)
            .and_then(|()| all(global.iter().map(|size| self.launch_size(size, "a global size"))));
        let local = local
            .map(|local| all(local.iter().map(|size| self.constant_size(size, "a local size"))));
        let region = Region::Launch { has_groups: local.is_some() };
        let (body, _) = self.within(region, |body| {
            body.framed(FrameKind::Launch, head, |body| _ = body.run_block(block))
        });
        let (global, local) = (global?, local.transpose()?);
        let dimensions = counted(global.len(), "size");
        if !(1..=3).contains(&global.len()) {
            let message = "a `launch` has one to three dimensions";
            return Err(self.fail(Code::Size, message, head, format!("`global` has {dimensions}")));
        }
        if let Some(local) = &local {
            if local.len() != global.len() {
                let label = format!("`global` has {dimensions}, but `local` has {}", local.len());
                return Err(self.fail(
                    Code::Size,
                    "`global` and `local` differ in dimensions",
                    head,
                    label,
                ));
            } else if local.iter().map(|&size| u128::from(size)).product::<u128>() > GROUP_ITEMS {
                let label = format!("the limit is {GROUP_ITEMS} work-items");
                return Err(self.fail(Code::Limit, "this work-group is too large", head, label));
            }
        }
        self.at(span).run(Op::Launch { global, local, body });
        Ok(())
    }

    /// Refuses `what` unless it stands directly in a kernel or a stage loop.
    pub fn at_top_level(&mut self, what: &str, span: Span) -> Checked<()> {
        if self.region == Region::Stages {
            return Ok(());
        }
        let error = Diagnostic::new(
            Code::Misplaced,
            format!("{what} must stand directly in a kernel's body"),
        );
        Err(self.report(error.label(span, "not allowed here")))
    }

    pub fn requirement(&mut self, condition: &'t Expression, span: Span) -> Checked<()> {
        if self.region == Region::Stages && self.frames.is_empty() {
            return self.within(Region::Serial, |body| body.require(condition));
        }
        Err(self.report(
            Diagnostic::new(Code::Misplaced, "`require` must stand directly in a kernel's body")
                .label(span, "it is checked before anything runs")
                .hint("`assert(condition)` checks as the code runs"),
        ))
    }
}

/// A constant number of turns from which a serial loop is worth a warning.
const LONG_LOOP: u32 = 1024;

/// More than any device has, and few enough to size local memory by.
const GROUP_ITEMS: u128 = 1 << 16;

fn reduces(expression: &Expression) -> bool {
    match &expression.kind {
        ExpressionKind::Reduce(_) => true,
        ExpressionKind::Group(operand)
        | ExpressionKind::Negate(operand)
        | ExpressionKind::Not(operand)
        | ExpressionKind::Cast(operand, _)
        | ExpressionKind::Field(operand, _) => reduces(operand),
        ExpressionKind::Chain(first, links) => {
            reduces(first) || links.iter().any(|it| reduces(&it.operand))
        }
        ExpressionKind::Call(_, operands) | ExpressionKind::Index(_, operands) => {
            operands.iter().any(reduces)
        }
        _ => false,
    }
}
