//! Loops, and the jumps that leave them.
//!
//! The IR's `break` leaves one loop. A jump that must leave several sets a flag first, which is
//! tested after each of them.

use std::collections::HashSet;

use super::body::{Body, Exit};
use super::region::{Need, Region};
use super::statement::Flow;
use super::{Checked, DefinitionKind, Reported, all};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Block, For, ForKind, Object, ObjectData, ObjectKind, Op, UnaryOp, Value};
use crate::syntax::tree::{self, Attribute, Expression, Loop, Range};
use crate::types::Type;

/// Something that a jump may be inside.
pub struct Frame {
    pub kind: FrameKind,
    /// Its keyword, or all of it.
    pub span: Span,
    is_broken: bool,
    /// Whether a map's `return` leaves it.
    is_returned_from: bool,
    /// Set by a `break` that has several ranges to leave.
    flag: Option<Object>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrameKind {
    /// A `for` or a `while`.
    Serial {
        ranges: usize,
    },
    Forall,
    Map,
    Launch,
    Stages,
    Reduction,
    /// A loop's condition or range.
    Head,
}

impl Frame {
    pub fn new(kind: FrameKind, span: Span) -> Self {
        Self { kind, span, is_broken: false, is_returned_from: false, flag: None }
    }
}

/// One range of a loop nest.
pub struct Level {
    /// Works out the bounds.
    prelude: Block,
    pub index: Value,
    bounds: Checked<(Value, Value)>,
}

impl<'t> Body<'_, 't> {
    /// Checks the inside of a frame, and gives its instructions and what happened in it.
    pub fn framed(
        &mut self,
        kind: FrameKind,
        span: Span,
        check: impl FnOnce(&mut Self),
    ) -> (Block, Frame) {
        self.frames.push(Frame::new(kind, span));
        let (block, ()) = self.nested(check);
        (block, self.frames.pop().expect("it was pushed above"))
    }

    /// Checks ranges and binds their variables, in the caller's scope.
    pub fn levels(&mut self, ranges: &'t [Range], at_launch: bool) -> Vec<Level> {
        let levels = ranges.iter().enumerate().map(|(position, range)| {
            let earlier =
                ranges[..position].iter().find(|it| it.variable.text == range.variable.text);
            if let Some(earlier) = earlier.filter(|it| it.variable.text != "_") {
                self.program.duplicate(&range.variable, earlier.variable.span);
            }
            let mut bounds = Err(Reported);
            let (prelude, _) = self.framed(FrameKind::Head, range.variable.span, |body| {
                let [start, end] = [&range.start, &range.end].map(|bound| match at_launch {
                    true => body.launch_size(bound, "the range of a top-level `forall`"),
                    false => body.typed(bound, Type::I32),
                });
                bounds = start.and_then(|start| Ok((start, end?)));
            });
            let index = self.ir.computed(Type::I32, None);
            self.bind_value(&range.variable, Ok(index), DefinitionKind::LoopVariable);
            Level { prelude, index, bounds }
        });
        levels.collect()
    }

    /// Appends loops around `body`. `after` follows each loop that is within another.
    pub fn nest(
        &mut self,
        levels: Vec<Level>,
        mut body: Block,
        kind: impl Fn(usize) -> ForKind,
        after: impl Fn(&mut Self),
    ) -> Checked<()> {
        for (depth, Level { prelude, index, bounds }) in levels.into_iter().enumerate().rev() {
            let (start, end) = bounds?;
            (body, ()) = self.nested(|this| {
                this.ir.append(prelude);
                this.ir.run(Op::For(For { kind: kind(depth), index, start, end, step: 1, body }));
                if depth > 0 {
                    after(this);
                }
            });
        }
        self.ir.append(body);
        Ok(())
    }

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
        let head = Span { end: span.start + "forall".len() as u32, ..span };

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
        allowed.and(self.check_rectangular(&levels, &repeat.ranges))?;
        // The loops must nest directly, so all the bounds come first.
        levels.iter_mut().for_each(|level| _ = self.ir.append(std::mem::take(&mut level.prelude)));

        let inner = ForKind::Parallel { allow_race, hints: Vec::new() };
        self.ir.span = span;
        self.nest(
            levels,
            body,
            |depth| if depth == 0 { &outermost } else { &inner }.clone(),
            |_| {},
        )
    }

    fn check_rectangular(&mut self, levels: &[Level], ranges: &[Range]) -> Checked<()> {
        let indices: HashSet<_> = levels.iter().map(|level| level.index).collect();
        all(levels.iter().zip(ranges).map(|(level, range)| {
            let (start, end) = level.bounds?;
            if !level.prelude.uses().chain([start, end]).any(|used| indices.contains(&used)) {
                return Ok(());
            }
            Err(self.report(
                Diagnostic::new(
                    Code::Misplaced,
                    "the ranges of one `forall` cannot use its variables",
                )
                .label(range.start.span.to(range.end.span), "this depends on an earlier range")
                .hint("put this range in an inner `forall`"),
            ))
        }))
        .map(drop)
    }

    pub fn break_or_continue(&mut self, op: Op, span: Span) -> Checked<()> {
        let is_break = op == Op::Break;
        let keyword = if is_break { "break" } else { "continue" };
        self.ir.span = span;
        match self.frames.last().map(|frame| frame.kind) {
            Some(FrameKind::Serial { ranges }) if is_break => {
                let last = self.frames.len() - 1;
                self.frames[last].is_broken = true;
                if ranges > 1 {
                    self.frames[last].flag = Some(self.raise(self.frames[last].flag, "done"));
                }
            }
            Some(FrameKind::Serial { .. } | FrameKind::Forall) if !is_break => {}
            None | Some(FrameKind::Map | FrameKind::Launch) => {
                let message = format!("`{keyword}` outside a loop");
                return Err(self.fail(Code::Jump, message, span, "there is no loop to leave"));
            }
            Some(_) => return Err(self.cannot_leave(self.frames.len() - 1, keyword, span)),
        }
        self.ir.run(op);
        Ok(())
    }

    pub fn return_(&mut self, value: Option<&'t Expression>, span: Span) -> Checked<()> {
        let barrier =
            self.frames.iter().rposition(|it| !matches!(it.kind, FrameKind::Serial { .. }));
        let ty = match (barrier.map(|at| (at, self.frames[at].kind)), &self.exit) {
            (None, Exit::Helper(ty)) => *ty,
            (Some((_, FrameKind::Launch)), _) => None,
            (Some((_, FrameKind::Map)), Exit::Map { result, .. }) => {
                Some(result.as_ref().map(|result| self.ir[result.object].element).map_err(|e| *e))
            }
            (Some((at, _)), _) => return Err(self.cannot_leave(at, "return", span)),
            (None, _) => {
                let label = "only a helper, a map or a `launch` can return";
                return Err(self.fail(Code::Jump, "there is nothing to return from", span, label));
            }
        };
        let value = match (value, ty) {
            (None, None) => None,
            (Some(value), Some(ty)) => Some(self.typed(value, ty?)?),
            (None, Some(ty)) => {
                return Err(self.fail(
                    Code::NoValue,
                    "`return` needs a value here",
                    span,
                    format!("expected `{}`", ty?),
                ));
            }
            (Some(value), None) => {
                let label = "only a map, or a helper with `-> type`, returns a value";
                return Err(self.fail(
                    Code::Mismatch,
                    "nothing takes this value",
                    value.span,
                    label,
                ));
            }
        };
        self.ir.span = span;
        let (Exit::Map { result, flag }, Some(value)) = (self.exit.clone(), value) else {
            self.ir.run(Op::Return(value));
            return Ok(());
        };
        self.ir.store(result.clone()?, value);
        if self.frames.len() == 1 {
            self.ir.run(Op::Continue);
        } else {
            self.exit = Exit::Map { result, flag: Some(self.raise(flag, "returned")) };
            self.frames.iter_mut().for_each(|frame| frame.is_returned_from = true);
            self.ir.run(Op::Break);
        }
        Ok(())
    }

    fn cannot_leave(&mut self, frame: usize, keyword: &str, span: Span) -> Reported {
        let Frame { kind, span: frame, .. } = self.frames[frame];
        let (what, why) = match kind {
            FrameKind::Forall => {
                ("a `forall`", "its iterations have no order; `continue` ends one")
            }
            FrameKind::Stages => ("a stage loop", "the host runs every step of it"),
            FrameKind::Reduction => {
                ("a reduction", "its steps may run in any order; use a `for` loop")
            }
            _ => ("a loop's condition or range", "move the jump into the loop's body"),
        };
        let error = Diagnostic::new(Code::Jump, format!("`{keyword}` cannot leave {what}"));
        let word = self.program.text(frame).bytes().take_while(u8::is_ascii_alphanumeric).count();
        let frame = Span { end: frame.start + word as u32, ..frame };
        self.report(error.label(span, "not allowed here").label(frame, "it starts here").hint(why))
    }

    /// Sets a flag, making it first if there is none yet.
    fn raise(&mut self, flag: Option<Object>, name: &str) -> Object {
        let flag = flag.unwrap_or_else(|| {
            let (name, kind, span) = (name.to_owned(), ObjectKind::Private, self.ir.span);
            self.ir.add_object(ObjectData {
                name,
                kind,
                element: Type::BOOL,
                extents: Vec::new(),
                span,
            })
        });
        let raised = self.ir.bool(true);
        self.ir.assign(flag, raised);
        flag
    }

    pub fn declare_flag(&mut self, flag: Option<Object>) {
        if let Some(object) = flag {
            let initial = Some(self.ir.bool(false));
            self.ir.run(Op::Declare { object, initial });
        }
    }

    fn jump_if(&mut self, flag: Option<Object>, jump: Op) {
        if let Some(flag) = flag {
            let raised = self.ir.read(flag);
            self.ir.when(raised, |ir| ir.run(jump));
        }
    }

    fn return_flag(&self, frame: &Frame) -> Option<Object> {
        match self.exit {
            Exit::Map { flag, .. } if frame.is_returned_from => flag,
            _ => None,
        }
    }

    /// After a loop that a map's `return` may have left, leaves what is around it too.
    fn go_on_returning(&mut self, frame: &Frame) {
        let jump = if self.frames.len() == 1 { Op::Continue } else { Op::Break };
        self.jump_if(self.return_flag(frame), jump);
    }
}
