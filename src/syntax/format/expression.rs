//! Expressions.

use pretty::DocAllocator;

use super::printer::{Doc, Flow, INDENT, Printer};
use super::statement::{dots, is_short};
use crate::syntax::tree::{
    Block, Call, Expression, ExpressionKind, Generator, If, Interval, Link, Match, Member,
};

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
            ExpressionKind::Call(Call { callee, generics, arguments }) => {
                let generics = (!generics.is_empty())
                    .then(|| self.text("::") + self.generic_arguments(generics));
                self.text(&callee.text) + generics + self.arguments(arguments, end)
            }
            ExpressionKind::Limit(ty, name) => self.text(&ty.text) + "::" + &name.text,
            ExpressionKind::Tuple(parts) => self.arguments(parts, end),
            ExpressionKind::Struct(name, members) => {
                let members = (members.as_slice(), |it: &Member| it.name.span.start);
                let members = self.list(["{", "}"], members, (Flow::Together, end), Self::member);
                self.text(&name.text) + " " + members
            }
            ExpressionKind::Interval(interval) => self.interval(interval),
            ExpressionKind::Comprehension(it) => self.generator(["[", "]"], &[], it, end),
            ExpressionKind::Reduce(it) => {
                self.text(&it.reducer.text)
                    + self.generator(["(", ")"], &it.arguments, &it.generator, end)
            }
            ExpressionKind::Match(choice) => self.choice(choice, end),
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

    fn member(&mut self, Member { name, value }: &'a Member) -> Doc<'a> {
        let label = (value.span != name.span).then(|| self.text(&name.text) + ": ");
        self.arena.nil() + label + self.expression(value)
    }

    fn interval(&mut self, Interval { start, end, step, is_inclusive }: &'a Interval) -> Doc<'a> {
        let [start, end, step] =
            [start, end, step].map(|part| part.as_ref().map(|part| self.expression(part)));
        let step = step.map(|step| self.text(" step ") + step);
        self.arena.nil() + start + dots(*is_inclusive) + end + step
    }

    fn generator(
        &mut self,
        [open, close]: [&'a str; 2],
        arguments: &'a [Expression],
        Generator { element, ranges, filter }: &'a Generator,
        end: u32,
    ) -> Doc<'a> {
        let arena = self.arena;
        let parts = arguments.iter().map(|argument| (argument.span.start, Some(argument)));
        let parts = parts.chain([(element.span.start, None)]);
        let layout = (Flow::Together, arena.line_());
        let (inside, is_forced) = self.sequence(parts, layout, end, |printer, argument| {
            if let Some(argument) = argument {
                return (printer.expression(argument) + ",").into();
            }
            let clause = |printer: &mut Self, keyword, start| {
                printer.gap(start, arena.line()) + printer.leading(start) + keyword
            };
            let mut doc = printer.expression(element);
            doc += clause(printer, "for ", ranges[0].variable.span.start) + printer.ranges(ranges);
            if let Some(filter) = filter {
                doc += clause(printer, "where ", filter.span.start) + printer.expression(filter);
            }
            doc.group().into()
        });
        let last_break = if is_forced { arena.hardline() } else { arena.line_() };
        (self.text(open) + inside.nest(INDENT) + last_break + close).group()
    }

    /// Each arm has a line of its own.
    fn choice(&mut self, Match { value, arms }: &'a Match, end: u32) -> Doc<'a> {
        let arena = self.arena;
        let head = self.text("match ") + self.expression(value);
        let arms = arms.iter().map(|arm| (arm.cases[0].span.start, arm));
        let (inside, _) =
            self.sequence(arms, (Flow::Lines, arena.hardline()), end, |printer, arm| {
                let cases: Vec<_> = arm.cases.iter().map(|case| printer.expression(case)).collect();
                let cases = arena.intersperse(cases, arena.softline() + "| ");
                let body = &arm.body.statements[0];
                let is_block =
                    arm.body.tail().is_some_and(|it| matches!(it.kind, ExpressionKind::Block(_)));
                let comments =
                    printer.leading(super::item::start(&body.attributes, body.span.start));
                (cases + " => " + comments + printer.unended(body) + (!is_block).then_some(","))
                    .into()
            });
        head + " {" + inside.nest(INDENT) + arena.hardline() + "}"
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
