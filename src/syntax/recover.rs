//! Drives the parser over a file, and past its syntax errors.
//!
//! Each item is parsed alone. After an error its tokens are mended and it is parsed again: a
//! forgotten `;` is supplied, or else the statement that held the error becomes one `Broken` token.
//! Since that follows the brackets, one mistake gives one message.

use std::ops::Range;

use lalrpop_util::ParseError;

use super::context::{Context, TooLarge};
use super::lexer::{Spanned, Token};
use super::tree::{Item, ItemKind};
use super::{advice, grammar, limits};
use crate::diagnostic::{Code, Diagnostic};

/// Bounds the work of parsing one huge item again for each of its errors.
const REPARSED_TOKENS: usize = 1 << 20;

pub fn items(cx: &mut Context, mut tokens: &[Spanned]) -> Vec<Item> {
    let mut items = Vec::new();
    while !tokens.is_empty() {
        let own;
        (own, tokens) = tokens.split_at(item_length(cx, tokens));
        let next = tokens.first().map_or(cx.source.len() as u32, |next| next.0);
        items.push(closed_item(cx, own, next).unwrap_or_else(|| {
            let (start, end) = (own[0].0, own[own.len() - 1].2);
            let kind = ItemKind::Broken(cx.names_within(start, end));
            Item {
                doc: String::new(),
                attributes: Vec::new(),
                kind,
                span: cx.span(start, end),
                is_closed: true,
            }
        }));
    }
    items
}

/// Where the parser stopped.
pub struct Mistake {
    /// The position among the tokens, which may be just past the last.
    pub at: usize,
    /// The terminals that could have come there, as the grammar spells them.
    pub expected: Vec<String>,
}

impl Mistake {
    /// Fails with the diagnostic for a limit, which has no position to go on from.
    pub fn locate(
        error: ParseError<u32, Token, TooLarge>,
        tokens: &[Spanned],
    ) -> Result<Self, Diagnostic> {
        let position = |found: Spanned| tokens.iter().take_while(|token| **token != found).count();
        let (at, expected) = match error {
            ParseError::User { error } => return Err(error.0),
            ParseError::UnrecognizedToken { token, expected } => (position(token), expected),
            ParseError::UnrecognizedEof { expected, .. } => (tokens.len(), expected),
            ParseError::ExtraToken { token } => (position(token), Vec::new()),
            ParseError::InvalidToken { .. } => unreachable!("the lexer never fails"),
        };
        Ok(Self { at, expected: expected.iter().map(|t| t.trim_matches('"').to_owned()).collect() })
    }

    pub fn expects(&self, terminal: &str) -> bool {
        self.expected.iter().any(|expected| expected == terminal)
    }

    /// Whether a statement seems to have ended with its line or its block, but without a `;`.
    pub fn lacks_semicolon(&self, cx: &Context, tokens: &[Spanned]) -> bool {
        self.expects(";")
            && !self.expects("let")
            && tokens.get(self.at).is_none_or(|&(start, token, _)| {
                let is_stray = matches!(token, Token::Unknown | Token::OpenBrace) || token.closes();
                token == Token::CloseBrace || (!is_stray && starts_line(cx, start))
            })
    }
}

/// An item whose braces are left open is closed at `end`, so that an editor still knows its names.
fn closed_item(cx: &mut Context, tokens: &[Spanned], end: u32) -> Option<Item> {
    let count = |wanted| tokens.iter().filter(|token| token.1 == wanted).count();
    let missing = count(Token::OpenBrace).saturating_sub(count(Token::CloseBrace));
    if missing == 0 {
        return item(cx, tokens.to_vec());
    }
    let closers = std::iter::repeat_n((end, Token::CloseBrace, end), missing);
    let reported = cx.diagnostics.len();
    let item = item(cx, tokens.iter().copied().chain(closers).collect());
    if reported < limits::ERRORS {
        // A string that swallowed the brace is the better explanation.
        let mut found = cx.diagnostics.split_off(reported).into_iter();
        let cause = found.find(|error| error.code == Code::Unclosed && error.labels.len() == 1);
        cx.diagnostics.push(cause.unwrap_or_else(|| advice::unclosed_brace(cx, tokens)));
    }
    Some(Item { is_closed: false, ..item? })
}

fn item(cx: &mut Context, mut tokens: Vec<Spanned>) -> Option<Item> {
    for _ in 0..=REPARSED_TOKENS / tokens.len() {
        if cx.diagnostics.len() >= limits::ERRORS {
            break;
        }
        let reported = cx.diagnostics.len();
        cx.restart();
        let error = match grammar::RootParser::new().parse(cx, tokens.iter().copied().map(Ok)) {
            Ok(item) => return item.left(),
            Err(error) => error,
        };
        // The next attempt finds the malformed literals again.
        cx.diagnostics.truncate(reported);
        let mistake = Mistake::locate(error, &tokens).map_err(|e| cx.diagnostics.push(e)).ok()?;
        cx.diagnostics.push(advice::describe(cx, &tokens, &mistake));
        if mistake.lacks_semicolon(cx, &tokens) {
            let end = tokens[mistake.at - 1].2;
            tokens.insert(mistake.at, (end, Token::Semicolon, end));
        } else {
            let statement = statement_around(cx, &tokens, mistake.at)?;
            let broken = (tokens[statement.start].0, Token::Broken, tokens[statement.end - 1].2);
            tokens.splice(statement, [broken]);
        }
    }
    None
}

fn starts_line(cx: &Context, at: u32) -> bool {
    let before = cx.slice(0, at).trim_end_matches([' ', '\t', '\u{feff}']);
    before.is_empty() || before.ends_with('\n')
}

/// An item ends with its `;` or its last brace, or failing that where another plainly starts.
fn item_length(cx: &Context, tokens: &[Spanned]) -> usize {
    if tokens[0].1 == Token::Hash && tokens.get(1).is_some_and(|next| next.1 != Token::OpenBracket)
    {
        // A line for C's preprocessor.
        return 1 + tokens[1..].iter().take_while(|token| !starts_line(cx, token.0)).count();
    }
    let mut braces = 0usize;
    for (position, &(start, token, _)) in tokens.iter().enumerate() {
        let next = tokens.get(position + 1).map(|next| next.1);
        match token {
            Token::OpenBrace => braces += 1,
            Token::CloseBrace => braces = braces.saturating_sub(1),
            _ => {}
        }
        let is_in_margin = || cx.slice(0, start).ends_with('\n');
        let has_attribute = position > 0 && tokens[position - 1].1 == Token::CloseBracket;
        let goes_on = |next: Token| {
            use Token::*;
            matches!(
                next,
                Semicolon | Comma | Else | As | Dot | Binary(_) | CloseParen | CloseBracket
            )
        };
        match token {
            Token::Semicolon if braces == 0 => return position + 1,
            Token::CloseBrace if braces == 0 && !next.is_some_and(goes_on) => return position + 1,
            _ if has_attribute && tokens[0].1 == Token::Hash => {}
            _ if position > 0 && token.starts_item() && is_in_margin() => return position,
            _ => {}
        }
    }
    tokens.len()
}

/// The tokens of the innermost statement that holds the one at `at`, if it is in a closed block.
fn statement_around(cx: &Context, tokens: &[Spanned], at: usize) -> Option<Range<usize>> {
    if tokens[0].1 == Token::Struct {
        return None;
    }
    let continues = |position: usize| {
        let next = tokens.get(position + 1).map(|next| next.1);
        next.is_some_and(|next| matches!(next, Token::Else | Token::Semicolon))
    };
    // For each open block, where its latest statement starts and how many brackets are open in it.
    let mut blocks: Vec<(usize, usize)> = Vec::new();
    let mut depth = None;
    for (position, &(_, token, _)) in tokens.iter().enumerate() {
        if position == at {
            depth = Some(blocks.len());
        }
        if token == Token::OpenBrace {
            blocks.push((position + 1, 0));
            continue;
        }
        if token == Token::CloseBrace {
            let (start, _) = blocks.pop()?;
            if depth == Some(blocks.len() + 1) {
                return (start < position).then_some(start..position);
            }
        }
        let is_own = depth == Some(blocks.len());
        let Some((start, brackets)) = blocks.last_mut() else { continue };
        let first = tokens[*start].1;
        let has_block = {
            use Token::*;
            !matches!(first, Let | Var | Local | Scratch | Require | Return)
                && (!first.is_name() || position >= at)
        };
        let is_followed_by_statement = tokens
            .get(position + 1)
            .is_some_and(|&(next, keyword, _)| keyword.starts_statement() && starts_line(cx, next));
        let ends = match token {
            Token::Broken => true,
            _ if is_own && is_followed_by_statement => true,
            // C's `for (;;)` has semicolons that end nothing.
            Token::Semicolon => *brackets == 0 || first != Token::For,
            Token::CloseBrace => has_block && *brackets == 0 && !continues(position),
            _ => {
                *brackets += usize::from(token.opens());
                *brackets = brackets.saturating_sub(token.closes().into());
                token == Token::CloseList && first == Token::Match && *brackets == 0
            }
        };
        if ends && is_own {
            return Some(*start..position + 1);
        } else if ends {
            (*start, *brackets) = (position + 1, 0);
        }
    }
    None
}
