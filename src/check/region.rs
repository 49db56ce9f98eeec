//! Which constructs may stand where.

use std::mem;

use super::Checked;
use super::body::Body;
use super::jump::FrameKind;
use crate::diagnostic::{Code, Diagnostic, Span};

/// Who runs the code being checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Region {
    /// The compiler.
    Constant,
    /// A kernel's body, and any control there, outside its stages.
    Stages,
    /// Among stages, where none can stand: in a size, or in the element of a reduction.
    Serial,
    Forall {
        /// Whether it, or one around it, allows races.
        may_race: bool,
    },
    Map,
    Launch {
        has_groups: bool,
    },
    /// In a draft, whoever calls it.
    Helper,
}

/// What a construct needs of its region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    WorkItems,
    Groups,
    Forall,
}

impl Region {
    /// Whether several work-items may be using one element.
    pub fn shares_elements(self) -> bool {
        matches!(self, Self::Launch { .. } | Self::Forall { may_race: true })
    }

    /// Where this is, and what to do instead, if it cannot serve the need.
    fn refusal(self, need: Need) -> Option<(&'static str, &'static str)> {
        Some(match (self, need) {
            (Self::Launch { .. }, Need::Forall) => ("in a `launch`", "use `for`"),
            (Self::Launch { has_groups: false }, Need::Groups) => (
                "in a `launch` without `local(…)`",
                "give the launch a work-group size: `local(64)`",
            ),
            (Self::Launch { .. } | Self::Helper, _) | (_, Need::Forall) => return None,
            (Self::Forall { .. }, _) => {
                ("in a `forall`", "use the loop's variables, or `launch` for explicit work-items")
            }
            (Self::Map, _) => {
                ("in a `map`", "trailing parameters `x`, `y` and `z` give the position")
            }
            _ => ("outside a `launch`", "put it in `launch global(…) local(…) { … }`"),
        })
    }
}

impl Body<'_, '_> {
    pub fn need(&mut self, need: Need, what: &str, span: Span) -> Checked<()> {
        let Some((place, hint)) = self.region.refusal(need) else { return Ok(()) };
        let error = Diagnostic::new(Code::Misplaced, format!("{what} cannot be used {place}"));
        Err(self.report(error.label(span, "not allowed here").hint(hint)))
    }

    /// Refuses `what` unless a stage may stand here.
    pub fn among_stages(&mut self, what: &str, span: Span) -> Checked<()> {
        let place = match self.region {
            Region::Stages | Region::Helper => return Ok(()),
            Region::Constant => "a constant",
            Region::Serial => "a reduction or a size",
            Region::Forall { .. } => "a `forall` or a comprehension",
            Region::Map => "a `map`",
            Region::Launch { .. } => "a `launch`",
        };
        let message = format!("{what} must stand among the stages of a kernel");
        Err(self.fail(Code::Misplaced, message, span, format!("this is within {place}")))
    }

    /// Adds a way out to an error about private memory, if that is only private because a helper was
    /// called by each iteration.
    pub fn or_call_among_stages(&self, error: Diagnostic) -> Diagnostic {
        let kinds = self.frames.iter().map(|frame| frame.kind);
        let mut outer = kinds.rev().skip_while(|&kind| kind != FrameKind::Call);
        match outer.any(|kind| matches!(kind, FrameKind::Forall | FrameKind::Comprehension)) {
            true => error.hint(
                "if the helper is meant for the whole device, call it among stages: from a `for`, \
                 and not from a `forall` or a comprehension",
            ),
            false => error,
        }
    }

    pub fn within<T>(&mut self, region: Region, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = mem::replace(&mut self.region, region);
        let result = check(self);
        self.region = outer;
        result
    }

    /// Checks code in which no stage can stand.
    pub fn serially<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        self.within(if self.region == Region::Stages { Region::Serial } else { self.region }, check)
    }
}
