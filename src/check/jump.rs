//! `break`, `continue` and `return`, and the frames that they leave.
//!
//! The IR's `break` leaves one loop. A jump that must leave several sets a flag first, which is
//! tested after each of them.

use super::assign::Update;
use super::body::Body;
use super::place::Place;
use super::term::Term;
use super::ty::Ty;
use super::view::View;
use super::{Checked, Reported};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Block, Object, ObjectData, ObjectKind, Op};
use crate::syntax::tree::Expression;
use crate::types::Type;

/// What a `return` does.
#[derive(Clone)]
pub enum Exit {
    /// There is nowhere to return to.
    None,
    /// Leaves a helper or a kernel. A result that is more than a value of the IR is left in `slot`.
    Function { result: Option<Checked<Ty>>, slot: Option<Place>, first: Option<Span> },
    /// Stores a map's result and ends the iteration. From within a loop it first sets `flag`.
    Map { result: Checked<View>, flag: Option<Object> },
}

impl Exit {
    pub fn function(result: Option<Checked<Ty>>, slot: Option<Place>) -> Self {
        Self::Function { result, slot, first: None }
    }

    /// The first `return` that has left a function.
    pub fn first_return(&self) -> Option<Span> {
        if let Self::Function { first, .. } = self { *first } else { None }
    }
}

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
    /// A `for`, or with no ranges a `while`.
    Serial {
        ranges: usize,
    },
    Forall,
    Map,
    Launch,
    Call,
    Reduction,
    Comprehension,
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
        self.at(span);
        self.guards += 1;
        match self.frames.last().map(|frame| frame.kind) {
            Some(FrameKind::Serial { ranges }) if is_break => {
                let last = self.frames.len() - 1;
                self.frames[last].is_broken = true;
                if ranges > 1 {
                    self.frames[last].flag = Some(self.raise(self.frames[last].flag, "done"));
                }
            }
            Some(FrameKind::Serial { .. } | FrameKind::Forall) if !is_break => {}
            None | Some(FrameKind::Map | FrameKind::Launch | FrameKind::Call) => {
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
        let kind = barrier.map(|at| self.frames[at].kind);
        let ty = match (kind, &self.exit) {
            (None | Some(FrameKind::Call), Exit::Function { result, .. }) => result.clone(),
            (Some(FrameKind::Launch), _) => None,
            (Some(FrameKind::Map), Exit::Map { result, .. }) => {
                Some(result.clone().map(|result| result.element))
            }
            _ if let Some(at) = barrier => return Err(self.cannot_leave(at, "return", span)),
            _ => {
                let label = "only a helper, a kernel, a map or a `launch` can return";
                return Err(self.fail(Code::Jump, "there is nothing to return from", span, label));
            }
        };
        let given = self.returned(value, ty, span)?;
        self.guards += 1;
        match (&mut self.exit, value.zip(given)) {
            _ if kind == Some(FrameKind::Launch) => self.at(span).run(Op::Return(None)),
            (Exit::Map { result, .. }, Some((_, given))) => {
                let result = Place::Element(result.clone()?);
                self.write(&result, given, span)?;
                self.leave_map();
            }
            (Exit::Function { slot, first, .. }, given) => {
                first.get_or_insert(span);
                let mut result = None;
                match (slot.clone(), given) {
                    (Some(slot), Some((value, given))) => {
                        self.update(&slot, given, Update { operator: None, target: span, value })?;
                    }
                    (_, Some((_, Term::Value(value)))) => result = Some(value),
                    _ => {}
                }
                self.at(span).run(Op::Return(result));
            }
            _ => unreachable!("a map has a result"),
        }
        Ok(())
    }

    /// What a `return` gives to a function that has a result of this type, or none.
    pub fn returned(
        &mut self,
        value: Option<&'t Expression>,
        ty: Option<Checked<Ty>>,
        span: Span,
    ) -> Checked<Option<Term>> {
        match (value, ty.transpose()?) {
            (None, None) => Ok(None),
            (Some(value), Some(ty)) => self.fitted(value, &ty).map(Some),
            (None, Some(ty)) => Err(self.fail(
                Code::NoValue,
                "`return` needs a value here",
                span,
                format!("expected `{ty}`"),
            )),
            (Some(value), None) => {
                let label = "only a map, or a helper with `-> type`, returns a value";
                Err(self.fail(Code::Mismatch, "nothing takes this value", value.span, label))
            }
        }
    }

    fn leave_map(&mut self) {
        let Exit::Map { result, flag } = self.exit.clone() else { return };
        if self.frames.len() == 1 {
            return self.ir.run(Op::Continue);
        }
        self.exit = Exit::Map { result, flag: Some(self.raise(flag, "returned")) };
        self.frames.iter_mut().for_each(|frame| frame.is_returned_from = true);
        self.ir.run(Op::Break);
    }

    fn cannot_leave(&mut self, frame: usize, keyword: &str, span: Span) -> Reported {
        let Frame { kind, span: frame, .. } = self.frames[frame];
        let (what, why) = match kind {
            FrameKind::Forall => {
                ("a `forall`", "its iterations have no order; `continue` ends one")
            }
            FrameKind::Comprehension => ("a comprehension", "every element needs a value"),
            FrameKind::Reduction => {
                ("a reduction", "its steps may run in any order; use a `for` loop")
            }
            _ => ("a loop's condition or range", "move the jump into the loop's body"),
        };
        let error = Diagnostic::new(Code::Jump, format!("`{keyword}` cannot leave {what}"));
        let frame = if kind == FrameKind::Comprehension { frame } else { self.keyword(frame) };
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
