//! What an editor's cursor is on, whether or not the text parses.

use super::lexer::{Token, lex};
use crate::diagnostic::Span;

/// The name that a point is in, or touches.
pub fn name_at(text: &str, point: Span) -> Option<Span> {
    let names = lex(point.file, text).tokens.into_iter().filter(|token| token.1.is_name());
    names.map(|(start, _, end)| Span { start, end, ..point }).find(|name| name.contains(point))
}

/// Whether a point is within a comment or a string.
pub fn is_prose(text: &str, point: Span) -> bool {
    let (lexed, at) = (lex(point.file, text), point.start);
    let comment = lexed.comments.iter().rfind(|comment| comment.start < at);
    let in_comment = comment.is_some_and(|comment| {
        let since = &text[comment.start as usize..at as usize];
        at < comment.end || (since.starts_with("//") && !since.contains('\n'))
    });
    in_comment
        || lexed
            .tokens
            .iter()
            .any(|&(start, token, end)| token == Token::Text && start < at && at < end)
}
