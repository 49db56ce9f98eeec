//! The shapes that the style is made of, and the comments between their parts.
//!
//! Comments are not in the tree. The printer visits the tree in source order, and before each line,
//! list element or expression takes those that come earlier.

use pretty::{Arena, DocAllocator, DocBuilder};

use crate::diagnostic::Span;

pub type Doc<'a> = DocBuilder<'a, Arena<'a>>;

pub const INDENT: isize = 4;

pub struct Printer<'a> {
    pub arena: &'a Arena<'a>,
    source: &'a str,
    /// Those not yet printed.
    comments: &'a [Span],
}

/// How the parts of a sequence are laid out.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    /// Each has a line.
    Lines,
    /// All on one line if they fit, or else as `Lines`.
    Together,
    /// As many to a line as fit.
    Filled,
}

/// One statement, item or list element.
pub struct Part<'a> {
    pub doc: Doc<'a>,
    /// Whether it has blank lines around it even where the source has none.
    pub stands_apart: bool,
}

impl<'a> From<Doc<'a>> for Part<'a> {
    fn from(doc: Doc<'a>) -> Self {
        Self { doc, stands_apart: false }
    }
}

impl<'a> Printer<'a> {
    pub fn new(arena: &'a Arena<'a>, source: &'a str, comments: &'a [Span]) -> Self {
        Self { arena, source, comments }
    }

    pub fn text(&self, text: &'a str) -> Doc<'a> {
        self.arena.text(text)
    }

    /// A name or a literal, as it was written.
    pub fn verbatim(&self, span: Span) -> Doc<'a> {
        self.text(&self.source[span.range()])
    }

    pub fn has_comment_before(&self, position: u32) -> bool {
        self.comments.first().is_some_and(|comment| comment.start < position)
    }

    fn take_comment(&mut self, before: u32, wanted: impl Fn(&Self, Span) -> bool) -> Option<Span> {
        let (&first, rest) = self.comments.split_first()?;
        (first.start < before && wanted(self, first)).then(|| {
            self.comments = rest;
            first
        })
    }

    /// The line breaks in the white space before a position.
    fn breaks_before(&self, position: u32) -> usize {
        let before = &self.source[..position as usize];
        before[before.trim_end().len()..].matches('\n').count()
    }

    fn ends_line(&self, comment: Span) -> bool {
        let after = self.source[comment.end as usize..].trim_start_matches([' ', '\t', '\r']);
        after.is_empty() || after.starts_with('\n') || after.starts_with("//")
    }

    /// The later lines of a block comment keep their position relative to its first. One that
    /// follows code has no margin to keep, so they are set under it.
    fn comment(&self, comment: Span) -> Doc<'a> {
        let mut lines = self.source[comment.range()].lines();
        let first = self.text(lines.next().unwrap_or_default());
        let indentation = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
        let filled = lines.clone().filter(|line| !line.trim().is_empty());
        let Some(least) = filled.clone().map(indentation).min() else { return first };
        let before = self.source[..comment.start as usize].rsplit('\n').next().unwrap_or_default();
        let follows_code = !before.trim().is_empty();
        let margin = if follows_code { least } else { least.min(before.len()) };
        let has_stars = filled.clone().all(|line| line.trim_start().starts_with('*'));
        let doc = lines.fold(first, |doc, line| {
            doc + self.arena.hardline() + line.get(margin..).unwrap_or_default()
        });
        if follows_code { doc.hang(if has_stars { 1 } else { 3 }) } else { doc }
    }

    /// The comments before something within a line, which it then follows.
    pub fn leading(&mut self, position: u32) -> Doc<'a> {
        let mut doc = self.arena.nil();
        while let Some(comment) = self.take_comment(position, |_, _| true) {
            let after =
                if self.ends_line(comment) { self.arena.hardline() } else { self.text(" ") };
            doc += self.comment(comment) + after;
        }
        doc
    }

    /// The comments that end the line of what came before. If there are any, a break must follow.
    pub fn trailing(&mut self, next: u32) -> Option<Doc<'a>> {
        let is_trailing = |printer: &Self, comment: Span| {
            comment.start > 0
                && printer.breaks_before(comment.start) == 0
                && printer.ends_line(comment)
        };
        let mut doc = None;
        while let Some(comment) = self.take_comment(next, is_trailing) {
            let text = &self.source[comment.range()];
            // It takes no room, so that it never makes the code before it wrap.
            let printed = if text.contains('\n') {
                self.text(" ") + self.comment(comment)
            } else {
                let text = self.arena.alloc(pretty::Doc::OwnedText(format!(" {text}").into()));
                DocBuilder(self.arena, pretty::Doc::RenderLen(0, text).into())
            };
            doc = Some(doc.unwrap_or(self.arena.nil()) + printed);
            if text.starts_with("//") {
                break;
            }
        }
        doc
    }

    /// The break between two things, with the comments that end the first's line.
    pub fn gap(&mut self, next: u32, usual: Doc<'a>) -> Doc<'a> {
        self.trailing(next).map_or(usual, |comments| comments + self.arena.hardline())
    }

    /// Parts that start at the given positions, each after a break, and the comments up to `end`.
    ///
    /// Gives them, and whether a comment forces the closing bracket to a new line.
    pub fn sequence<T>(
        &mut self,
        parts: impl IntoIterator<Item = (u32, T)>,
        (flow, first_break): (Flow, Doc<'a>),
        end: u32,
        mut print: impl FnMut(&mut Self, T) -> Part<'a>,
    ) -> (Doc<'a>, bool) {
        let arena = self.arena;
        let (mut doc, mut is_forced) = (arena.nil(), false);
        let (mut first_break, mut after_apart) = (Some(first_break), false);
        for (start, part) in
            parts.into_iter().map(|(start, part)| (start, Some(part))).chain([(end, None)])
        {
            let trailing = self.trailing(start);
            let mut must_break = trailing.is_some();
            doc += trailing;
            // The part's own lines: the comments above it, then itself.
            let mut lines = Vec::new();
            while let Some(comment) =
                self.take_comment(start, |it, comment| part.is_none() || it.ends_line(comment))
            {
                lines.push((comment.start, self.comment(comment)));
                must_break = true;
            }
            let mut is_apart = false;
            if let Some(part) = part {
                let first = self.comments.first().map_or(start, |comment| comment.start.min(start));
                let leading = self.leading(start);
                let Part { doc, stands_apart } = print(self, part);
                lines.push((first, leading + doc));
                is_apart = stands_apart;
            }
            // A blank line among the comments already says which of them belong to which part.
            let is_parted = lines.iter().any(|(start, _)| self.breaks_before(*start) > 1);
            for (position, (start, line)) in lines.into_iter().enumerate() {
                let wants_blank = position == 0 && !is_parted && (is_apart || after_apart);
                let has_blank = flow == Flow::Lines && self.breaks_before(start) > 1;
                doc += match (first_break.take(), flow) {
                    (None, _) if wants_blank || has_blank => arena.hardline() + arena.hardline(),
                    _ if must_break => arena.hardline(),
                    (Some(first), _) => first,
                    (None, Flow::Lines) => arena.hardline(),
                    (None, Flow::Together) => arena.line(),
                    (None, Flow::Filled) => arena.softline(),
                };
                doc += line;
            }
            (is_forced, after_apart) = (is_forced || must_break, is_apart);
        }
        (doc, is_forced)
    }

    /// `(a, b)`, or with each on its own line and a comma after the last.
    pub fn list<T>(
        &mut self,
        [open, close]: [&'a str; 2],
        (elements, start): (&'a [T], impl Fn(&T) -> u32),
        (flow, end): (Flow, u32),
        mut print: impl FnMut(&mut Self, &'a T) -> Doc<'a>,
    ) -> Doc<'a> {
        let arena = self.arena;
        if elements.is_empty() && !self.has_comment_before(end) {
            return self.text(open) + close;
        }
        let edge = || if open == "{" { arena.line() } else { arena.line_() };
        let parts =
            elements.iter().enumerate().map(|(position, element)| (start(element), position));
        let (inside, is_forced) = self.sequence(parts, (flow, edge()), end, |printer, position| {
            let is_last = position + 1 == elements.len();
            let comma =
                if is_last { arena.text(",").flat_alt(arena.nil()) } else { arena.text(",") };
            (print(printer, &elements[position]) + comma).into()
        });
        let last_break = if is_forced { arena.hardline() } else { edge() };
        (self.text(open) + inside.nest(INDENT) + last_break + close).group()
    }
}
