//! Blocks and statements.

use pretty::DocAllocator;

use super::item::start;
use super::printer::{Doc, Flow, INDENT, Printer};
use crate::syntax::tree::{
    Block, Declaration, ExpressionKind, Loop, Range, Statement, StatementKind,
};

impl<'a> Printer<'a> {
    /// With `may_join`, it stays on one line if the group around it fits there.
    pub fn block(&mut self, block: &'a Block, may_join: bool) -> Doc<'a> {
        let arena = self.arena;
        // A comment before the brace moves inside it.
        if block.statements.is_empty() && !self.has_comment_before(block.span.end) {
            return self.text("{}");
        }
        let edge = || if may_join { arena.line() } else { arena.hardline() };
        let flow = if may_join { Flow::Together } else { Flow::Lines };
        let statements =
            block.statements.iter().map(|it| (start(&it.attributes, it.span.start), it));
        let (inside, is_forced) =
            self.sequence(statements, (flow, edge()), block.span.end, |printer, it| {
                printer.statement(it).into()
            });
        self.text("{")
            + inside.nest(INDENT)
            + if is_forced { arena.hardline() } else { edge() }
            + "}"
    }

    fn statement(&mut self, statement: &'a Statement) -> Doc<'a> {
        let attributes = self.attributes(&statement.attributes, statement.span.start);
        let doc = match &statement.kind {
            StatementKind::Declare(Declaration { storage, name, ty, value }) => {
                let head =
                    self.text(storage.keyword()) + " " + &name.text + self.annotation(ty.as_ref());
                head + value.as_ref().map(|value| self.text(" = ") + self.expression(value)) + ";"
            }
            StatementKind::Require(condition) => {
                self.text("require ") + self.expression(condition) + ";"
            }
            StatementKind::Expression(value) => {
                self.expression(value) + statement.has_semicolon.then_some(";")
            }
            StatementKind::Assign { target, operator, value } => {
                let sign = operator.map(|operator| operator.spelling().0);
                self.expression(target) + " " + sign + "= " + self.expression(value) + ";"
            }
            StatementKind::While { condition, body } => {
                self.text("while ") + self.expression(condition) + " " + self.block(body, false)
            }
            StatementKind::For(repeat) => self.repeat("for ", repeat),
            StatementKind::Forall(repeat) => self.repeat("forall ", repeat),
            StatementKind::Launch { global, local, body } => {
                let global = self.text("launch global") + self.arguments(global, 0);
                let local =
                    local.as_ref().map(|local| self.text(" local") + self.arguments(local, 0));
                global + local + " " + self.block(body, false)
            }
            StatementKind::Break => self.text("break;"),
            StatementKind::Continue => self.text("continue;"),
            StatementKind::Return(value) => {
                self.text("return")
                    + value.as_ref().map(|value| self.text(" ") + self.expression(value))
                    + ";"
            }
            StatementKind::Broken(_) => self.verbatim(statement.span),
        };
        attributes + doc
    }

    fn repeat(&mut self, keyword: &'a str, repeat: &'a Loop) -> Doc<'a> {
        self.text(keyword) + self.ranges(&repeat.ranges) + " " + self.block(&repeat.body, false)
    }

    pub fn ranges(&mut self, ranges: &'a [Range]) -> Doc<'a> {
        let mut doc = self.arena.nil();
        for (position, Range { variable, start, end, step }) in ranges.iter().enumerate() {
            if position > 0 {
                doc += self.text(",") + self.gap(variable.span.start, self.arena.line());
            }
            doc += self.leading(variable.span.start) + &variable.text + " in ";
            doc += self.expression(start) + ".." + self.expression(end);
            doc += step.as_ref().map(|step| self.text(" step ") + self.expression(step));
        }
        doc.nest(INDENT).group()
    }
}

/// Whether a block is simple enough to share a line: it has few statements, and none with a body.
pub fn is_short(block: &Block, statements: usize) -> bool {
    let is_simple = |statement: &Statement| match &statement.kind {
        StatementKind::Expression(value) => {
            !matches!(value.kind, ExpressionKind::If(_) | ExpressionKind::Block(_))
        }
        StatementKind::While { .. }
        | StatementKind::For(_)
        | StatementKind::Forall(_)
        | StatementKind::Launch { .. } => false,
        _ => true,
    };
    block.statements.len() <= statements && block.statements.iter().all(is_simple)
}
