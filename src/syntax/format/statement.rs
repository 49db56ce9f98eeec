//! Blocks and statements.

use pretty::DocAllocator;

use super::item::start;
use super::printer::{Doc, Flow, INDENT, Printer};
use crate::syntax::tree::{
    Block, Declaration, ExpressionKind, Loop, Pattern, Range, Statement, StatementKind,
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
        let has_semicolon = match statement.kind {
            StatementKind::Expression(_) => statement.has_semicolon,
            StatementKind::Broken(_) => false,
            _ => !has_body(statement),
        };
        self.unended(statement) + has_semicolon.then_some(";")
    }

    pub fn unended(&mut self, statement: &'a Statement) -> Doc<'a> {
        let attributes = self.attributes(&statement.attributes, statement.span.start);
        let doc = match &statement.kind {
            StatementKind::Declare(Declaration { storage, pattern, ty, value }) => {
                let head = self.text(storage.keyword()) + " " + self.pattern(pattern);
                let head = head + self.annotation(ty.as_ref());
                head + value.as_ref().map(|value| self.text(" = ") + self.expression(value))
            }
            StatementKind::Require(condition) => self.text("require ") + self.expression(condition),
            StatementKind::Expression(value) => self.expression(value),
            StatementKind::Assign { target, operator, value } => {
                let sign = operator.map(|operator| operator.spelling().0);
                self.expression(target) + " " + sign + "= " + self.expression(value)
            }
            StatementKind::While { condition: None, body } => {
                self.text("loop ") + self.block(body, false)
            }
            StatementKind::While { condition: Some(condition), body } => {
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
            StatementKind::Break => self.text("break"),
            StatementKind::Continue => self.text("continue"),
            StatementKind::Return(value) => {
                self.text("return")
                    + value.as_ref().map(|value| self.text(" ") + self.expression(value))
            }
            StatementKind::Broken(_) => self.verbatim(statement.span),
        };
        attributes + doc
    }

    fn pattern(&mut self, pattern: &'a Pattern) -> Doc<'a> {
        match pattern {
            Pattern::Name(name) => self.text(&name.text),
            Pattern::Tuple(parts, span) => {
                let parts = (parts.as_slice(), |it: &Pattern| it.span().start);
                self.list(["(", ")"], parts, (Flow::Together, span.end), Self::pattern)
            }
        }
    }

    fn repeat(&mut self, keyword: &'a str, repeat: &'a Loop) -> Doc<'a> {
        self.text(keyword) + self.ranges(&repeat.ranges) + " " + self.block(&repeat.body, false)
    }

    pub fn ranges(&mut self, ranges: &'a [Range]) -> Doc<'a> {
        let mut doc = self.arena.nil();
        for (position, range) in ranges.iter().enumerate() {
            let Range { variable, start, end, step, is_inclusive } = range;
            if position > 0 {
                doc += self.text(",") + self.gap(variable.span.start, self.arena.line());
            }
            doc += self.leading(variable.span.start) + &variable.text + " in ";
            doc += self.expression(start) + dots(*is_inclusive) + self.expression(end);
            doc += step.as_ref().map(|step| self.text(" step ") + self.expression(step));
        }
        doc.nest(INDENT).group()
    }
}

pub fn dots(is_inclusive: bool) -> &'static str {
    if is_inclusive { "..=" } else { ".." }
}

/// Whether a block is simple enough to share a line: it has few statements, and none with a body.
pub fn is_short(block: &Block, statements: usize) -> bool {
    block.statements.len() <= statements && !block.statements.iter().any(has_body)
}

fn has_body(statement: &Statement) -> bool {
    use {ExpressionKind as Kind, StatementKind::*};
    match &statement.kind {
        Expression(value) => matches!(value.kind, Kind::If(_) | Kind::Match(_) | Kind::Block(_)),
        kind => matches!(kind, While { .. } | For(_) | Forall(_) | Launch { .. }),
    }
}
