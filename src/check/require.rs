//! `require`, which the host checks before anything runs if it can.

use super::Checked;
use super::body::Body;
use super::launch_time::Overflow;
use super::region::Region;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::Op;
use crate::signature::{Fault, Requirement};
use crate::syntax::tree::Expression;
use crate::types::Formula;

impl<'t> Body<'_, 't> {
    pub fn require(&mut self, condition: &'t Expression, span: Span) -> Checked<()> {
        let is_kernels_own = !self.is_in_helper();
        if is_kernels_own && (self.region != Region::Stages || self.depth > 1) {
            let message = "`require` must stand directly in a kernel's body, or in a helper";
            return Err(self.report(
                Diagnostic::new(Code::Misplaced, message)
                    .label(span, "it is checked before anything runs")
                    .hint("`assert(condition)` checks as the code runs"),
            ));
        }
        let (block, holds) = self.nested(|body| {
            body.serially(|body| body.with_overflow(Overflow::IsKept, |it| it.condition(condition)))
        });
        let holds = holds?;
        self.learn_limits(holds);
        let formula = match is_kernels_own {
            true => Some(self.formula(&block, holds, condition.span, "a `require`")?),
            // A helper's binds every launch alike only if nothing can skip it.
            false if self.guards > 0 || self.region == Region::Constant => None,
            false => self.unfold(holds).ok().filter(|formula| self.is_invariant(formula)),
        };
        let Some(formula) = formula else {
            self.ir.append(block);
            self.at(condition.span).run(Op::Check {
                condition: holds,
                fault: Fault::Assert,
                details: None,
            });
            return Ok(());
        };
        let is_known =
            formula == 1.into() || self.requirements.iter().any(|it| it.condition == formula);
        if is_kernels_own || !is_known {
            let text = itertools::join(self.program.text(condition.span).split_whitespace(), " ");
            let span = self.program.here(condition.span);
            let location = self.program.sources.locate_among(&self.program.calls, span);
            self.requirements.push(Requirement { condition: formula, text, location });
        }
        Ok(())
    }

    /// Whether a formula has one value for the whole of a launch.
    pub fn is_invariant(&self, formula: &Formula) -> bool {
        let varies = |symbol| self.recipes.variables.values().any(|variable| *variable == symbol);
        !formula.symbols().into_iter().cloned().map(Formula::from).any(varies)
    }
}
