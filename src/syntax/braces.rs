//! Tells the braces that hold a list from those that hold a block.
//!
//! `N { a }` is a struct's value in `let p = N { a };`, but a name and a block in `if i < N { a }`.
//! Settling that here spares the grammar a second copy of every expression.

use super::lexer::{Spanned, Token};

/// What is known within one pair of brackets.
#[derive(Default)]
struct Level {
    /// The position of the bracket that opened it, and what that is, if it is the brace of a list.
    list: Option<(usize, Token)>,
    /// The keywords that still wait for their brace, innermost last.
    heads: Vec<Token>,
}

/// A brace that is never closed stays as it is, to be reported like any other.
pub fn mark_lists(tokens: &mut [Spanned]) {
    use Token::*;
    let (mut level, mut outer) = (Level::default(), Vec::new());
    for at in 0..tokens.len() {
        match tokens[at].1 {
            keyword @ (If | While | For | Forall | Match | Struct | Fn | Map | Kernel) => {
                level.heads.push(keyword);
            }
            Semicolon => level.heads.clear(),
            token if token.opens() => {
                let list = (token == OpenBrace).then(|| opened_list(tokens, at, &mut level));
                let list = list.flatten().map(|opening| (at, opening));
                outer.push(std::mem::replace(&mut level, Level { list, heads: Vec::new() }));
            }
            token if token.closes() => {
                if let (Some((open, opening)), CloseBrace) = (level.list, token) {
                    (tokens[open].1, tokens[at].1) = (opening, CloseList);
                }
                level = outer.pop().unwrap_or_default();
            }
            _ => {}
        }
    }
}

fn opened_list(tokens: &[Spanned], at: usize, level: &mut Level) -> Option<Token> {
    use Token::*;
    let token = |offset| Some(tokens.get(at.checked_add_signed(offset)?)?.1);
    let is_between_names = [-1, 1].iter().all(|&offset| token(offset).is_some_and(Token::is_name));
    let has_fields = match (token(2), level.heads.last()) {
        (_, Some(Struct | Fn | Map | Kernel)) => false,
        (Some(Colon | Comma), _) | (Some(CloseBrace), None) => is_between_names,
        _ => false,
    };
    let follows_operand = token(-1).is_some_and(|last| {
        last.is_name() || last.closes() || matches!(last, Number | Position | True | False)
    });
    if has_fields {
        return Some(OpenFields);
    }
    (follows_operand && level.heads.pop() == Some(Match)).then_some(OpenArms)
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;

    use super::super::lexer::lex;
    use super::*;

    fn lists(text: &str) -> Vec<bool> {
        let tokens = lex(Default::default(), text).tokens.into_iter().map(|token| token.1);
        let braces = tokens.filter(|token| {
            matches!(token, Token::OpenBrace | Token::OpenFields | Token::OpenArms)
        });
        braces.map(|token| token != Token::OpenBrace).collect()
    }

    #[test]
    fn a_lone_name_in_braces_is_a_field_unless_a_block_is_due() {
        assert_eq!(lists("let p = N { a };"), [true]);
        assert_eq!(lists("if i < N { a } else { N { a } }"), [false, false, true]);
        assert_eq!(lists("if f(N { a }) + { 1 } < N { a }"), [true, false, false]);
        assert_eq!(lists("fn f(g: fn(T) -> T) -> T { a }"), [false]);
        assert_eq!(
            lists("match if a { b } else { c } { _ => N { a } }"),
            [false, false, true, true]
        );
    }
}
