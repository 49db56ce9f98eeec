//! Expressions.

use pretty::DocAllocator;

use super::printer::{Doc, Flow, INDENT, Printer};
use super::statement::is_short;
use crate::syntax::tree::{Block, Expression, ExpressionKind, If, Link, Reduction};

impl<'a> Printer<'a> {
    pub fn expression(&mut self, expression: &'a Expression) -> Doc<'a> {
        let end = expression.span.end;
        let comments = self.leading(expression.span.start).nest(INDENT);
        let doc = match &expression.kind {
            ExpressionKind::Number(_)
            | ExpressionKind::Bool(_)
            | ExpressionKind::Text(_)
            | ExpressionKind::Name(_)
            | ExpressionKind::Broken => self.verbatim(expression.span),
            ExpressionKind::Group(inner) => self.text("(") + self.expression(inner) + ")",
            ExpressionKind::Negate(operand) => self.text("-") + self.expression(operand),
            ExpressionKind::Not(operand) => self.text("!") + self.expression(operand),
            ExpressionKind::Chain(first, links) => self.chain(first, links),
            ExpressionKind::Cast(value, to) => self.expression(value) + " as " + &to.text,
            ExpressionKind::Table(elements) => self.elements(["[", "]"], elements, end),
            ExpressionKind::Index(base, indices) => {
                self.expression(base) + self.elements(["[", "]"], indices, end)
            }
            ExpressionKind::Field(base, name) => self.expression(base) + "." + &name.text,
            ExpressionKind::Method(base, name, arguments) => {
                self.expression(base) + "." + &name.text + self.arguments(arguments, end)
            }
            ExpressionKind::Call(callee, arguments) => {
                self.text(&callee.text) + self.arguments(arguments, end)
            }
            ExpressionKind::Reduce(reduction) => self.reduction(reduction, end),
            ExpressionKind::If(branch) => self.branch(branch, is_short_branch(branch)).group(),
            ExpressionKind::Block(block) => {
                self.block(block, is_short(block, 2) && block.tail().is_some()).group()
            }
        };
        comments + doc
    }

    /// Comments before `end` go inside the parentheses.
    pub fn arguments(&mut self, arguments: &'a [Expression], end: u32) -> Doc<'a> {
        self.elements(["(", ")"], arguments, end)
    }

    fn elements(
        &mut self,
        brackets: [&'a str; 2],
        elements: &'a [Expression],
        end: u32,
    ) -> Doc<'a> {
        let flow = if elements.iter().all(is_number) { Flow::Filled } else { Flow::Together };
        self.list(
            brackets,
            (elements, |it: &Expression| it.span.start),
            (flow, end),
            Self::expression,
        )
    }

    /// A long chain breaks before each operator.
    fn chain(&mut self, first: &'a Expression, links: &'a [Link]) -> Doc<'a> {
        let first = self.expression(first);
        let mut rest = self.arena.nil();
        for Link { operator, span, operand } in links {
            rest += self.gap(operand.span.start, self.arena.line()) + self.leading(span.start);
            rest += self.text(operator.spelling().0) + " " + self.expression(operand);
        }
        (first + rest.nest(INDENT)).group()
    }

    fn reduction(&mut self, reduction: &'a Reduction, end: u32) -> Doc<'a> {
        let Reduction { reducer, element, ranges } = reduction;
        let arena = self.arena;
        let layout = (Flow::Together, arena.line_());
        let (inside, is_forced) =
            self.sequence([(element.span.start, ())], layout, end, |printer, ()| {
                let first = ranges[0].variable.span.start;
                let element = printer.expression(element)
                    + printer.gap(first, arena.line())
                    + printer.leading(first);
                (element + "for " + printer.ranges(ranges)).group().into()
            });
        let last_break = if is_forced { arena.hardline() } else { arena.line_() };
        (self.text(&reducer.text) + "(" + inside.nest(INDENT) + last_break + ")").group()
    }

    /// All the arms of an `if` break together.
    fn branch(&mut self, branch: &'a If, may_join: bool) -> Doc<'a> {
        let head = self.text("if ")
            + self.expression(&branch.condition)
            + " "
            + self.block(&branch.then, may_join);
        let otherwise = branch.otherwise.as_ref().map(|arm| {
            self.text(" else ")
                + match &arm.kind {
                    ExpressionKind::If(next) => self.branch(next, may_join),
                    ExpressionKind::Block(block) => self.block(block, may_join),
                    _ => self.expression(arm),
                }
        });
        head + otherwise
    }
}

fn is_number(expression: &Expression) -> bool {
    match &expression.kind {
        ExpressionKind::Negate(operand) => is_number(operand),
        kind => matches!(kind, ExpressionKind::Number(_)),
    }
}

/// One simple statement with no `else`, or a choice between two values.
fn is_short_branch(branch: &If) -> bool {
    let is_value = |block: &Block| is_short(block, 1) && block.tail().is_some();
    match branch.otherwise.as_ref().map(|arm| &arm.kind) {
        None => is_short(&branch.then, 1),
        Some(ExpressionKind::Block(otherwise)) => is_value(&branch.then) && is_value(otherwise),
        Some(_) => false,
    }
}
