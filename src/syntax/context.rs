//! What the grammar's actions need in order to build the tree.

use super::lexer::Lexed;
use super::tree::{Expression, ExpressionKind, Link, Name};
use super::{limits, literal};
use crate::diagnostic::{Code, Diagnostic, FileId, Span};

pub struct Context<'a> {
    file: FileId,
    pub source: &'a str,
    lexed: &'a Lexed,
    /// The start and the height of each node that has no parent yet.
    heights: Vec<(u32, usize)>,
    pub diagnostics: Vec<Diagnostic>,
}

/// Stops the parser before it builds a tree beyond the limits.
#[derive(Debug)]
pub struct TooLarge(pub Diagnostic);

impl<'a> Context<'a> {
    pub fn new(file: FileId, source: &'a str, lexed: &'a Lexed) -> Self {
        Self { file, source, lexed, heights: Vec::new(), diagnostics: Vec::new() }
    }

    /// Forgets the nodes of an earlier parse.
    pub fn restart(&mut self) {
        self.heights.clear();
    }

    pub fn span(&self, start: u32, end: u32) -> Span {
        Span::new(self.file, start..end)
    }

    pub fn slice(&self, start: u32, end: u32) -> &'a str {
        &self.source[start as usize..end as usize]
    }

    pub fn name(&self, start: u32, end: u32) -> Name {
        Name { text: self.slice(start, end).to_owned(), span: self.span(start, end) }
    }

    pub fn names_within(&self, start: u32, end: u32) -> Vec<Name> {
        let tokens = &self.lexed.tokens;
        let within = tokens[tokens.partition_point(|token| token.0 < start)..].iter();
        let names = within.take_while(|token| token.0 < end).filter(|token| token.1.is_name());
        names.map(|&(start, _, end)| self.name(start, end)).collect()
    }

    /// The text of the `///` comments between the token at `start` and the one before it.
    pub fn doc(&self, start: u32) -> String {
        let Lexed { tokens, comments, .. } = self.lexed;
        let before = tokens[..tokens.partition_point(|token| token.0 < start)].last();
        let first = comments.partition_point(|span| span.start < before.map_or(0, |token| token.2));
        let lines =
            comments[first..].iter().take_while(|span| span.start < start).filter_map(|span| {
                let line = self.source[span.range()].strip_prefix("///")?;
                (!line.starts_with('/')).then(|| line.strip_prefix(' ').unwrap_or(line))
            });
        itertools::join(lines, "\n")
    }

    pub fn number(&mut self, start: u32, end: u32) -> ExpressionKind {
        let number = literal::number(self.slice(start, end), self.span(start, end));
        let number = number.map_err(|error| self.diagnostics.push(error));
        number.map_or(ExpressionKind::Broken, ExpressionKind::Number)
    }

    pub fn text(&mut self, start: u32, end: u32) -> Name {
        let (quoted, span) = (self.slice(start, end), self.span(start, end));
        let text = literal::text(quoted, span).unwrap_or_else(|error| {
            self.diagnostics.push(error);
            quoted.trim_matches('"').to_owned()
        });
        Name { text, span }
    }

    /// Checks a word that is a keyword in one place only.
    pub fn expect_word(&mut self, found: &Name, word: &str) {
        if found.text != word {
            let message = format!("expected `{word}`, found `{}`", found.text);
            let label = format!("expected `{word}`");
            self.diagnostics.push(Diagnostic::new(Code::Syntax, message).label(found.span, label));
        }
    }

    /// Notes a node that stands `levels` above all those within it, and gives its span.
    pub fn nest(&mut self, start: u32, end: u32, levels: usize) -> Result<Span, TooLarge> {
        let mut height = levels;
        while let Some((_, child)) = self.heights.pop_if(|(child, _)| *child >= start) {
            height = height.max(child + levels);
        }
        self.heights.push((start, height));
        if height > limits::NESTING {
            return Err(TooLarge(limits::too_deep(self.span(start, start + 1))));
        }
        Ok(self.span(start, end))
    }

    pub fn expression(
        &mut self,
        kind: ExpressionKind,
        start: u32,
        end: u32,
    ) -> Result<Expression, TooLarge> {
        Ok(Expression { kind, span: self.nest(start, end, 1)? })
    }

    pub fn chain(&mut self, first: Expression, links: Vec<Link>) -> Result<Expression, TooLarge> {
        if links.len() >= limits::OPERANDS {
            return Err(TooLarge(limits::too_long(first.span, links.len() + 1)));
        }
        let end = links.last().map_or(first.span.end, |last| last.operand.span.end);
        let start = first.span.start;
        self.expression(ExpressionKind::Chain(Box::new(first), links), start, end)
    }
}
