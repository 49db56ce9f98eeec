//! From text to a syntax tree, and back.
//!
//! Parsing always gives a tree. Where the text has a syntax error, the tree has a `Broken` item,
//! statement or expression, and there is a diagnostic for it.

mod advice;
mod braces;
mod context;
#[cfg(feature = "cli")]
mod cursor;
mod dump;
#[cfg(feature = "cli")]
mod format;
mod lexer;
pub mod limits;
mod literal;
mod recover;
pub mod tree;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all, unused_qualifications)]
    grammar,
    "/quern.rs"
);

pub use dump::dump;
#[cfg(feature = "cli")]
pub use {
    cursor::{is_prose, name_at},
    format::{Unformatted, format},
    lexer::KEYWORDS,
};

use crate::diagnostic::{Diagnostic, FileId, Span};
use crate::types::Type;
use context::Context;

/// Parses a whole file.
pub fn parse(file: FileId, text: &str) -> (tree::File, Vec<Diagnostic>) {
    if text.len() > limits::SOURCE_BYTES {
        let span = Span::new(file, 0..0);
        return (tree::File::default(), vec![limits::source_too_large(span)]);
    }
    let mut lexed = lexer::lex(file, text);
    let mut diagnostics = std::mem::take(&mut lexed.diagnostics);
    let mut cx = Context::new(file, text, &lexed);
    let items = recover::items(&mut cx, &lexed.tokens);
    diagnostics.append(&mut cx.diagnostics);
    diagnostics.sort_by_key(Diagnostic::span);
    if diagnostics.len() >= limits::ERRORS {
        diagnostics.truncate(limits::ERRORS);
        let last = diagnostics.pop().map(|last| last.note("later syntax errors are not shown"));
        diagnostics.extend(last);
    }
    (tree::File { items, comments: lexed.comments }, diagnostics)
}

/// Parses a text that is one expression, such as the value of a `-D`.
pub fn parse_expression(file: FileId, text: &str) -> Result<tree::Expression, Vec<Diagnostic>> {
    let lexed = lexer::lex(file, text);
    if !lexed.diagnostics.is_empty() {
        return Err(lexed.diagnostics);
    }
    let mut cx = Context::new(file, text, &lexed);
    let tokens = [&[(0, lexer::Token::Value, 0)], &lexed.tokens[..]].concat();
    match grammar::RootParser::new().parse(&mut cx, tokens.iter().copied().map(Ok)) {
        Ok(expression) if cx.diagnostics.is_empty() => Ok(expression.unwrap_right()),
        Ok(_) => Err(cx.diagnostics),
        Err(error) => Err(vec![match recover::Mistake::locate(error, &lexed.tokens) {
            Ok(mistake) => advice::describe(&cx, &lexed.tokens, &mistake),
            Err(too_large) => too_large,
        }]),
    }
}

/// The type that OpenCL C calls `name`, for hints.
pub fn opencl_type(name: &str) -> Option<Type> {
    Type::all().find(|ty| ty.opencl_name() == name).or((name == "size_t").then_some(Type::I32))
}
