//! Finds the kernels of ordinary OpenCL C.
//!
//! A kernel's piece is the whole file less the other kernels, so that it keeps every helper, type
//! and macro wherever that stands. Nothing is preprocessed, so a kernel that a macro writes is
//! shared text like any other.

use std::collections::HashSet;
use std::ops::Range;

use itertools::Itertools;
use logos::Logos;

/// Each kernel's name, with a source that builds alone.
pub fn split(source: &str) -> Result<Vec<(&str, String)>, String> {
    let file = File::parse(source)?;
    if file.kernels.is_empty() {
        return Err("it defines no kernel".into());
    }
    let names = file.kernels.iter().map(|kernel| kernel.name).unique();
    Ok(names.map(|name| (name, file.piece(name))).collect())
}

/// The functions that are not kernels. One that nothing calls may have a macro for the keyword.
pub fn helpers(source: &str) -> Vec<&str> {
    let Ok(File { mut helpers, used, .. }) = File::parse(source) else { return Vec::new() };
    helpers.retain(|name| used.contains(name));
    helpers
}

#[derive(Logos, Clone, Copy, PartialEq)]
enum Token {
    #[regex(r"[ \t\r\n\f]+")]
    Space,
    #[regex(r"//(\\\r?\n|[^\r\n])*", allow_greedy = true)]
    #[regex(r"/\*([^*]|\*+[^*/])*\*+/")]
    Comment,
    /// It goes on past an escaped line ending, and past those within a comment.
    #[regex(r"#(\\\r?\n|/\*([^*]|\*+[^*/])*\*+/|[^\r\n/]|/[^*\r\n])*/?", allow_greedy = true)]
    Directive,
    #[regex(r"[A-Za-z0-9_]+")]
    Word,
    #[regex(r#""(\\\r?\n|\\[^\r\n]|[^"\\\r\n])*""#)]
    #[regex(r"'(\\[^\r\n]|[^'\\\r\n])*'")]
    #[regex(r"[^ \t\r\n\fA-Za-z0-9_#]")]
    Other,
}

struct Lexeme<'a> {
    token: Token,
    text: &'a str,
    span: Range<usize>,
}

impl Lexeme<'_> {
    /// The words of a directive, from its name on.
    fn directive(&self) -> Vec<&str> {
        let text = if self.token == Token::Directive { self.text } else { "" };
        text.split(|it: char| !it.is_alphanumeric() && it != '_')
            .filter(|it| !it.is_empty())
            .collect()
    }

    /// Whether the text after it depends on it, as it does not on a pragma for one loop.
    fn lasts(&self) -> bool {
        matches!(self.directive()[..], [name, ..] if name != "pragma")
            || self.directive().starts_with(&["pragma", "OPENCL"])
    }
}

/// One definition. There may be several of a name, under `#if`.
struct Kernel<'a> {
    name: &'a str,
    /// With the comments and attributes above it, back to a blank line.
    tokens: Range<usize>,
}

struct File<'a> {
    tokens: Vec<Lexeme<'a>>,
    kernels: Vec<Kernel<'a>>,
    helpers: Vec<&'a str>,
    /// The words within any brackets.
    used: HashSet<&'a str>,
}

/// How far a declaration at the top of the file has got.
#[derive(Clone, Copy, Default)]
struct Declaration<'a> {
    start: usize,
    /// The brackets that are open, of any shape.
    depth: usize,
    is_kernel: bool,
    last_word: &'a str,
    /// The last word to have a list after it, other than an attribute.
    name: Option<&'a str>,
}

impl<'a> File<'a> {
    fn parse(source: &'a str) -> Result<Self, String> {
        let source = source.trim_start_matches('\u{feff}');
        let tokens = Token::lexer(source).spanned().map(|(token, span)| Lexeme {
            token: token.unwrap_or(Token::Other),
            text: &source[span.clone()],
            span,
        });
        let (tokens, mut helpers, mut used) = (tokens.collect_vec(), Vec::new(), HashSet::new());
        let (mut kernels, mut state) = (Vec::<Kernel>::new(), Declaration::default());
        // Each arm of an `#if` may open the same brackets, so each starts at the same depth.
        let mut conditionals = Vec::new();
        for (at, lexeme @ Lexeme { token, text, span }) in tokens.iter().enumerate() {
            match lexeme.directive().first().copied() {
                Some("if" | "ifdef" | "ifndef") => conditionals.push(state.depth),
                Some("else" | "elif") => state.depth = *conditionals.last().unwrap_or(&state.depth),
                Some("endif") => _ = conditionals.pop(),
                _ => {}
            }
            let is_outermost = state.depth == 0;
            match *text {
                "(" if is_outermost && !state.last_word.starts_with("__attribute") => {
                    (state.name, state.depth) = (Some(state.last_word), 1);
                }
                "(" | "[" | "{" => state.depth += 1,
                ")" | "]" | "}" if is_outermost => {
                    let line = source[..span.start].matches('\n').count() + 1;
                    return Err(format!("the `{text}` on line {line} closes nothing"));
                }
                "}" if state.depth == 1 => {
                    let name = state.name.filter(|_| state.is_kernel);
                    kernels.extend(name.map(|name| Kernel { name, tokens: state.start..at + 1 }));
                    helpers.extend(state.name.filter(|_| !state.is_kernel));
                    state = Declaration { start: at + 1, ..Declaration::default() };
                }
                ")" | "]" | "}" => state.depth -= 1,
                _ if !is_outermost => used.extend((*token == Token::Word).then_some(*text)),
                ";" => state = Declaration { start: at + 1, ..Declaration::default() },
                "kernel" | "__kernel" => state.is_kernel = true,
                _ if *token == Token::Word => state.last_word = text,
                _ if *token == Token::Space
                    && !state.is_kernel
                    && text.matches('\n').count() > 1 =>
                {
                    state.start = at;
                }
                _ => {}
            }
        }
        match state.depth {
            0 => Ok(Self { tokens, kernels, helpers, used }),
            _ => Err("it ends with a bracket still open".into()),
        }
    }

    fn piece(&self, name: &str) -> String {
        // A kernel may be called like any function, by another or by a helper.
        let mut kept = HashSet::from([name]);
        loop {
            let dropped = self.kernels.iter().filter(|it| !kept.contains(it.name)).collect_vec();
            let mut is_dropped = vec![false; self.tokens.len()];
            dropped.iter().for_each(|kernel| is_dropped[kernel.tokens.clone()].fill(true));
            let tokens = || self.tokens.iter().zip(is_dropped.iter().copied());
            let rest = tokens().filter(|&(lexeme, is_dropped)| !is_dropped || lexeme.lasts());
            let rest = rest.map(|(it, _)| it).filter(|it| it.token != Token::Space).collect_vec();
            let calls = rest.iter().tuple_windows().filter(|(_, next)| next.text == "(");
            let macros = rest.iter().flat_map(|it| it.directive());
            let words: HashSet<_> = calls.map(|(callee, _)| callee.text).chain(macros).collect();
            let called = dropped.iter().map(|it| it.name).filter(|it| words.contains(it));
            let count = kept.len();
            kept.extend(called);
            if kept.len() == count {
                return write(tokens());
            }
        }
    }
}

/// Of the tokens that are dropped, it keeps the directives that matter.
fn write<'a>(tokens: impl Iterator<Item = (&'a Lexeme<'a>, bool)>) -> String {
    let (mut text, mut follows_gap) = (String::new(), false);
    for (lexeme, is_dropped) in tokens {
        if !is_dropped || lexeme.lasts() {
            let starts_line = lexeme.token == Token::Space && lexeme.text.contains('\n');
            if follows_gap && !starts_line {
                text.push('\n');
            }
            text += lexeme.text;
        }
        follows_gap = is_dropped;
    }
    text.trim_start().into()
}
