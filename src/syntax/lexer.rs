//! Splits text into tokens, and sets the comments aside.

use logos::{Lexer, Logos};

use super::tree::Operator;
use crate::diagnostic::{Code, Diagnostic, FileId, Span};

/// Without those that are only reserved.
#[rustfmt::skip]
pub const KEYWORDS: [&str; 31] = [
    "as", "break", "const", "continue", "else", "false", "fn", "for", "forall", "if", "import", "in",
    "inout", "kernel", "launch", "let", "local", "loop", "map", "match", "out", "require", "return",
    "scratch", "struct", "true", "type", "uniform", "var", "where", "while",
];

/// A token between its start and its end, as the parser takes it.
pub type Spanned = (u32, Token, u32);

#[derive(Default)]
pub struct Lexed {
    pub tokens: Vec<Spanned>,
    pub comments: Vec<Span>,
    pub diagnostics: Vec<Diagnostic>,
}

/// Text that is no token becomes [`Token::Unknown`], for the parser to report in its context.
pub fn lex(file: FileId, text: &str) -> Lexed {
    let mut lexed = Lexed::default();
    let mut lexer = Token::lexer(text);
    if text.starts_with('\u{feff}') {
        lexer.bump('\u{feff}'.len_utf8());
    }
    while let Some(token) = lexer.next() {
        let (start, end) = (lexer.span().start as u32, lexer.span().end as u32);
        match token.unwrap_or(Token::Unknown) {
            Token::LineComment | Token::BlockComment(true) => {
                let end = start + lexer.slice().trim_end().len() as u32;
                lexed.comments.push(Span::new(file, start..end));
            }
            Token::BlockComment(false) => lexed.diagnostics.push(
                Diagnostic::new(Code::Unclosed, "this comment is never closed")
                    .label(Span::new(file, start..start + 2), "it starts here")
                    .hint("end it with `*/`; comments nest, so each `/*` needs its own"),
            ),
            token => lexed.tokens.push((start, token, end)),
        }
    }
    super::braces::mark_lists(&mut lexed.tokens);
    lexed
}

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f]+")]
#[rustfmt::skip]
pub enum Token {
    #[regex("[A-Za-z_][A-Za-z0-9_]*")] Name,
    /// A name, but for its place in a range.
    #[token("step")] Step,
    #[regex("[0-9][A-Za-z0-9_]*", finish_number)] Number,
    /// A field of a tuple, with its dot, so that `t.0.1` holds no number.
    #[regex(r"\.[0-9]+")] Position,
    #[token("\"", finish_text)] Text,
    #[token("//", finish_line)] LineComment,
    /// Holds whether it is closed.
    #[token("/*", finish_comment)] BlockComment(bool),

    #[token("as")] As,
    #[token("break")] Break,
    #[token("const")] Const,
    #[token("continue")] Continue,
    #[token("else")] Else,
    #[token("false")] False,
    #[token("fn")] Fn,
    #[token("for")] For,
    #[token("forall")] Forall,
    #[token("if")] If,
    #[token("import")] Import,
    #[token("in")] In,
    #[token("inout")] Inout,
    #[token("kernel")] Kernel,
    #[token("launch")] Launch,
    #[token("let")] Let,
    #[token("local")] Local,
    #[token("loop")] Loop,
    #[token("map")] Map,
    #[token("match")] Match,
    #[token("out")] Out,
    #[token("require")] Require,
    #[token("return")] Return,
    #[token("scratch")] Scratch,
    #[token("struct")] Struct,
    #[token("true")] True,
    #[token("type")] Type,
    #[token("uniform")] Uniform,
    #[token("var")] Var,
    #[token("where")] Where,
    #[token("while")] While,
    #[token("enum")] Reserved,

    #[token("(")] OpenParen,
    #[token(")")] CloseParen,
    #[token("[")] OpenBracket,
    #[token("]")] CloseBracket,
    #[token("{")] OpenBrace,
    #[token("}")] CloseBrace,
    #[token(",")] Comma,
    #[token(";")] Semicolon,
    #[token(":")] Colon,
    #[token(".")] Dot,
    #[token("..")] DotDot,
    #[token("..=")] DotDotEqual,
    #[token("::")] ColonColon,
    #[token("->")] Arrow,
    #[token("=>")] FatArrow,
    #[token("@")] At,
    #[token("#")] Hash,
    #[token("=")] Assign,
    #[token("!")] Bang,

    #[token("+", |_| Operator::Add)]
    #[token("-", |_| Operator::Sub)]
    #[token("*", |_| Operator::Mul)]
    #[token("/", |_| Operator::Div)]
    #[token("%", |_| Operator::Rem)]
    #[token("<<", |_| Operator::Shl)]
    #[token(">>", |_| Operator::Shr)]
    #[token("&", |_| Operator::BitAnd)]
    #[token("|", |_| Operator::BitOr)]
    #[token("^", |_| Operator::BitXor)]
    #[token("==", |_| Operator::Eq)]
    #[token("!=", |_| Operator::Ne)]
    #[token("<", |_| Operator::Lt)]
    #[token("<=", |_| Operator::Le)]
    #[token(">", |_| Operator::Gt)]
    #[token(">=", |_| Operator::Ge)]
    #[token("&&", |_| Operator::And)]
    #[token("||", |_| Operator::Or)]
    Binary(Operator),

    #[token("+=", |_| Operator::Add)]
    #[token("-=", |_| Operator::Sub)]
    #[token("*=", |_| Operator::Mul)]
    #[token("/=", |_| Operator::Div)]
    #[token("%=", |_| Operator::Rem)]
    #[token("<<=", |_| Operator::Shl)]
    #[token(">>=", |_| Operator::Shr)]
    #[token("&=", |_| Operator::BitAnd)]
    #[token("|=", |_| Operator::BitOr)]
    #[token("^=", |_| Operator::BitXor)]
    Compound(Operator),

    /// The braces of a struct's value or of a `match`, which hold no statements.
    OpenFields,
    OpenArms,
    CloseList,
    Unknown,
    /// Stands for a statement that did not parse.
    Broken,
    /// Asks the parser for an expression rather than an item.
    Value,
}

/// Takes in a fraction and a signed exponent, but neither the `..` of `0..N` nor a lane's name.
fn finish_number(lexer: &mut Lexer<Token>) {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let take_sign_and_word = |lexer: &mut Lexer<Token>| {
        let rest = &lexer.remainder()[1..];
        lexer.bump(1 + rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
    };
    if lexer.slice().starts_with("0x") {
        return;
    }
    if let Some(rest) = lexer.remainder().strip_prefix('.') {
        let word = rest.split(|c| !is_word(c)).next().unwrap_or_default();
        // C's `1.f` is taken whole, so that the error can say what to write.
        let is_fraction = word.starts_with(|c: char| c.is_ascii_digit()) || word == "f";
        if is_fraction || (word.is_empty() && !rest.starts_with('.')) {
            take_sign_and_word(lexer);
        }
    }
    if lexer.slice().ends_with(['e', 'E']) && lexer.remainder().starts_with(['+', '-']) {
        take_sign_and_word(lexer);
    }
}

/// A string ends on its own line.
fn finish_text(lexer: &mut Lexer<Token>) -> bool {
    let mut escaped = false;
    let rest = lexer.remainder();
    let end = rest.find(|c| {
        let ends = c == '\n' || (c == '"' && !escaped);
        escaped = c == '\\' && !escaped;
        ends
    });
    let end = end.unwrap_or(rest.len());
    let closed = rest[end..].starts_with('"');
    lexer.bump(end + usize::from(closed));
    closed
}

fn finish_line(lexer: &mut Lexer<Token>) {
    lexer.bump(lexer.remainder().find('\n').unwrap_or(lexer.remainder().len()));
}

fn finish_comment(lexer: &mut Lexer<Token>) -> bool {
    let rest = lexer.remainder().as_bytes();
    let (mut at, mut depth) = (0, 1);
    while depth > 0 && at < rest.len() {
        (at, depth) = match rest[at..] {
            [b'/', b'*', ..] => (at + 2, depth + 1),
            [b'*', b'/', ..] => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    lexer.bump(at);
    depth == 0
}

impl Token {
    pub fn is_name(self) -> bool {
        matches!(self, Self::Name | Self::Step)
    }

    pub fn opens(self) -> bool {
        matches!(
            self,
            Self::OpenParen
                | Self::OpenBracket
                | Self::OpenBrace
                | Self::OpenFields
                | Self::OpenArms
        )
    }

    pub fn closes(self) -> bool {
        matches!(self, Self::CloseParen | Self::CloseBracket | Self::CloseBrace | Self::CloseList)
    }

    /// Whether it can only be the first token of a statement.
    pub fn starts_statement(self) -> bool {
        matches!(
            self,
            Self::Let
                | Self::Var
                | Self::Forall
                | Self::While
                | Self::Loop
                | Self::Launch
                | Self::Scratch
                | Self::Require
                | Self::Return
        )
    }

    pub fn starts_item(self) -> bool {
        matches!(
            self,
            Self::Import
                | Self::Const
                | Self::Type
                | Self::Struct
                | Self::Fn
                | Self::Map
                | Self::Kernel
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    fn words(text: &str) -> Vec<&str> {
        let tokens = lex(FileId::default(), text).tokens;
        tokens.iter().map(|&(start, _, end)| &text[start as usize..end as usize]).collect()
    }

    #[test]
    fn a_number_ends_where_a_reader_would_end_it() {
        assert_eq!(words("0..N 1.5..2"), ["0", "..", "N", "1.5", "..", "2"]);
        assert_eq!(words("1e-3 2.5E+7f64 1. 1.f"), ["1e-3", "2.5E+7f64", "1.", "1.f"]);
        assert_eq!(words("0x1e-3"), ["0x1e", "-", "3"]);
        assert_eq!(words("t.0.1 0..=9"), ["t", ".0", ".1", "0", "..=", "9"]);
    }

    #[test]
    fn the_list_of_keywords_is_the_grammars_and_editors_know_them() {
        let terminals =
            include_str!("../../grammar/quern.lalrpop").split_once("enum Token").unwrap().1;
        let words =
            terminals.split('"').filter(|word| word.chars().all(|c| c.is_ascii_lowercase()));
        assert_eq!(words.collect::<Vec<_>>(), KEYWORDS);
        let highlighting = include_str!("../../editors/vscode/quern.tmLanguage.json");
        let known: Vec<_> = highlighting.split(['(', '|', ')', ':']).collect();
        assert_eq!(KEYWORDS.iter().find(|word| !known.contains(word)), None);
    }

    #[test]
    fn comments_nest_and_strings_hide_them() {
        assert_eq!(words(r#"a /* /* é */ */ "\"//" // b"#), ["a", r#""\"//""#]);
    }

    #[test]
    fn a_byte_order_mark_is_skipped_only_at_the_start() {
        assert_eq!(words("\u{feff}a\r\n\u{feff}"), ["a", "\u{feff}"]);
    }
}
