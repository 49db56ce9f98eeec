//! `break`, `continue` and `return`, and the frames that they leave.
//!
//! The IR's `break` leaves one loop. A jump that must leave several sets a flag first, which is
//! tested after each of them.

use super::body::{Body, Exit};
use super::{Checked, Reported};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Block, Object, ObjectData, ObjectKind, Op};
use crate::syntax::tree::Expression;
use crate::types::Type;

/// Something that a jump may be inside.
pub struct Frame {
    pub kind: FrameKind,
    /// Its keyword, or all of it.
    pub span: Span,
    pub is_broken: bool,
    /// Whether a map's `return` leaves it.
    is_returned_from: bool,
    /// Set by a `break` that has several ranges to leave.
    pub flag: Option<Object>,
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
        let frame = self.keyword(frame);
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

    pub fn jump_if(&mut self, flag: Option<Object>, jump: Op) {
        if let Some(flag) = flag {
            let raised = self.ir.read(flag);
            self.ir.when(raised, |ir| ir.run(jump));
        }
    }

    pub fn return_flag(&self, frame: &Frame) -> Option<Object> {
        match self.exit {
            Exit::Map { flag, .. } if frame.is_returned_from => flag,
            _ => None,
        }
    }

    /// After a loop that a map's `return` may have left, leaves what is around it too.
    pub fn go_on_returning(&mut self, frame: &Frame) {
        let jump = if self.frames.len() == 1 { Op::Continue } else { Op::Break };
        self.jump_if(self.return_flag(frame), jump);
    }
}
