//! The wording of syntax errors, with hints for the habits of OpenCL C and Rust.

use itertools::Itertools;

use super::context::Context;
use super::lexer::{KEYWORDS, Spanned, Token};
use super::recover::Mistake;
use crate::diagnostic::{Code, Diagnostic};

pub fn describe(cx: &Context, tokens: &[Spanned], mistake: &Mistake) -> Diagnostic {
    let (before, after) = tokens.split_at(mistake.at);
    let end_of_last = before.last().map_or(0, |last| last.2);
    let gap = cx.span(end_of_last, end_of_last);
    if mistake.lacks_semicolon(cx, tokens) {
        return Diagnostic::new(Code::Syntax, "expected `;`").label(gap, "add `;` here");
    }
    let expected = expectation(mistake);
    let error = match (after.first(), unclosed(before)) {
        (None, Some(&(start, _, end))) => {
            let message = format!("this `{}` is never closed", cx.slice(start, end));
            return Diagnostic::new(Code::Unclosed, message)
                .label(cx.span(start, end), "opened here")
                .label(gap, "still open here");
        }
        (None, None) => {
            Diagnostic::new(Code::Syntax, format!("expected {expected}, found nothing"))
                .label(gap, format!("expected {expected}"))
        }
        (Some(&(start, token, end)), open) => {
            let (text, span) = (cx.slice(start, end), cx.span(start, end));
            if token == Token::Unknown && text.starts_with('"') {
                return Diagnostic::new(Code::Unclosed, "this string is never closed")
                    .label(span, "expected `\"` before the end of the line");
            }
            let message = format!("expected {expected}, found {}", found(token, text));
            let error =
                Diagnostic::new(Code::Syntax, message).label(span, format!("expected {expected}"));
            match open {
                Some(&(start, opener, end))
                    if opener != Token::OpenBrace
                        && (token.closes() || token == Token::Semicolon)
                        && (mistake.expects(")") || mistake.expects("]")) =>
                {
                    error.label(cx.span(start, end), "to close this")
                }
                _ => error,
            }
        }
    };
    let words = |tokens: &[Spanned]| tokens.iter().map(|t| cx.slice(t.0, t.2)).collect_vec();
    let before = words(&before[before.len().saturating_sub(NEARBY)..]);
    match habit(&before, &words(&after[..after.len().min(NEARBY)]), mistake) {
        Some(hint) => error.hint(hint),
        None => error,
    }
}

/// The error for an item with too few `}`. Indentation tells which `{` was meant to have one.
pub fn unclosed_brace(cx: &Context, tokens: &[Spanned]) -> Diagnostic {
    let (mut open, mut suspect) = (Vec::new(), None);
    let (mut indentation, mut previous) = (0, tokens[0].0);
    for &(start, token, end) in tokens {
        if let Some((_, margin)) = cx.slice(previous, start).rsplit_once('\n') {
            indentation = margin.len();
        }
        previous = end;
        if token == Token::OpenBrace {
            open.push((cx.span(start, end), indentation));
        } else if token == Token::CloseBrace {
            let opener = open.pop().filter(|opener| opener.1 > indentation);
            suspect = suspect.or(opener.map(|opener| (opener.0, cx.span(start, end))));
        }
    }
    let error = Diagnostic::new(Code::Unclosed, "this `{` is never closed");
    let end = cx.span(previous, previous);
    match suspect {
        Some((opener, closer)) => error
            .label(opener, "opened here")
            .label(closer, "by its indentation, this closes an outer block"),
        None => error
            .label(open.pop().map_or(end, |it| it.0), "opened here")
            .label(end, "still open here"),
    }
}

/// How many tokens on each side of a mistake are searched for a habit.
const NEARBY: usize = 6;

/// The innermost bracket that is still open after `tokens`.
fn unclosed(tokens: &[Spanned]) -> Option<&Spanned> {
    let mut closed = 0;
    tokens.iter().rev().find(|(_, token, _)| {
        closed += i32::from(token.closes()) - i32::from(token.opens());
        closed < 0
    })
}

fn found(token: Token, text: &str) -> String {
    match (token, text.chars().next()) {
        (Token::Text, _) => "a string".into(),
        (Token::Reserved, _) => format!("the reserved word `{text}`"),
        (Token::Unknown, Some(c)) if c.is_alphanumeric() => format!("`{c}`"),
        (Token::Unknown, Some(c)) if !c.is_ascii_graphic() => {
            format!("the character U+{:04X}", u32::from(c))
        }
        _ if is_keyword(text) => format!("the keyword `{text}`"),
        _ => format!("`{text}`"),
    }
}

fn is_keyword(word: &str) -> bool {
    KEYWORDS.contains(&word)
}

/// What could have come, in a few words rather than as every terminal.
fn expectation(mistake: &Mistake) -> String {
    if mistake.expects("kernel") {
        return "`kernel`, `map`, `fn`, `const`, `struct`, `type` or `import`".into();
    } else if mistake.expects("let") {
        return "a statement".into();
    } else if mistake.expects("NUMBER") {
        let what = match (mistake.expects("!"), mistake.expects("fn")) {
            (true, _) => "an expression",
            (false, true) => "a type or a constant",
            (false, false) => "a constant, a range or `_`",
        };
        return what.into();
    } else if mistake.expects("fn") {
        return "a type".into();
    } else if mistake.expects("inout") {
        return "a parameter".into();
    }
    let takes_operator = mistake.expects("||");
    let mut choices = (mistake.expected.iter())
        .filter_map(|terminal| match terminal.as_str() {
            "STEP" => (!mistake.expects("NAME")).then(|| "`step`".to_owned()),
            "NAME" => Some("a name".to_owned()),
            "TEXT" => Some("a string".to_owned()),
            "FIELDS_OPEN" => None,
            "ARMS_OPEN" => Some("`{`".to_owned()),
            "LIST_CLOSE" => Some("`}`".to_owned()),
            "..=" | "::" => None,
            ";" | "," | ")" | "]" | "{" | ".." => Some(format!("`{terminal}`")),
            _ => (!takes_operator).then(|| format!("`{terminal}`")),
        })
        .chain(takes_operator.then(|| "an operator".to_owned()))
        .collect_vec();
    match choices.pop() {
        None => "nothing more".into(),
        Some(only) if choices.is_empty() => only,
        Some(last) => format!("{} or {last}", choices.join(", ")),
    }
}

/// Advice for what the words before the mistake, and those from it on, seem to be trying to say.
fn habit(before: &[&str], after: &[&str], mistake: &Mistake) -> Option<String> {
    let is_type = |word: &str| {
        word.parse::<crate::types::Type>().is_ok() || super::opencl_type(word).is_some()
    };
    let quern_type = |word: &str| super::opencl_type(word).map_or(word.into(), |t| t.to_string());
    let is_name = |word: &str| word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    let in_parameters = mistake.expects(":") && mistake.expects(")");
    let hint = match (before, after) {
        ([.., "for" | "forall"], ["(", ..]) => "a loop is written `for i in 0..n { … }`",
        ([.., "..", "step"], _) if mistake.expects("]") => {
            "a range with a `step` needs its end: `x[0..N step 2]`"
        }
        (_, [":", ..]) if mistake.expects("]") => "a range of indices is written `x[a..b]`",
        (_, ["..", _, ")", ".", "step_by" | "rev", ..]) => {
            "write `0..n step 2`, or `n - 1..-1 step -1` to count down"
        }
        ([.., "]"], ["[", ..]) => "give all the extents in one pair of brackets: `f32[N, M]`",
        ([.., "+"], ["+", ..]) | (_, ["+", "+", ..]) => "there is no `++`: write `i += 1`",
        ([.., "-", "-"], _) => "there is no `--`: write `i -= 1`",
        (_, ["?", ..]) => "there is no `?:`: write `if condition { a } else { b }`",
        (_, ["~", ..]) => "`!` inverts the bits of an integer",
        ([.., "*"], ["*", ..]) => "for a power, call `pow(x, y)` or `pown(x, n)`",
        ([.., "let", "mut"], _) => "a variable that changes is declared with `var`",
        ([.., "#"], ["include", ..]) => "there is no preprocessor: write `import \"file.qn\";`",
        ([.., "#"], ["define", ..]) => "there is no preprocessor: write `const N: i32 = 16;`",
        ([.., "#"], ["pragma", ..]) => {
            "there are no pragmas: the compiler enables extensions itself"
        }
        (_, ["__kernel", ..]) | ([.., "kernel", "void"], _) => {
            "a kernel is written `kernel name(x: f32[N], out y: f32[N]) { … }`"
        }
        ([.., "__local" | "local"], [ty, ..]) | ([.., "local", ty], _) if is_type(ty) => {
            "work-group memory is declared as `local tile: f32[16, 16];`"
        }
        ([.., "__global" | "global" | "__constant" | "constant"], _) if in_parameters => {
            "there are no pointers or address spaces: write `x: f32[N]`, or `out y: f32[N]`"
        }
        ([.., "__read_only" | "read_only" | "__write_only" | "write_only"], _) => {
            "an image is written `src: image2d<f32>[H, W]`, with `out` before it to write it"
        }
        ([.., ty], ["*", ..]) if is_type(ty) => {
            "there are no pointers: write a tensor, `x: f32[N]`"
        }
        (_, ["&" | "*", ..]) if mistake.expects("NUMBER") => {
            "there are no pointers or references: name the element itself, as in `x[i]`"
        }
        ([.., "(", ty, ")"], _) if is_type(ty) => {
            let ty = quern_type(ty);
            let form =
                if ty.contains('x') { format!("{ty}(a, b, …)") } else { format!("x as {ty}") };
            return Some(format!("write `{form}`"));
        }
        ([.., "const", ty], [name, ..]) if is_type(ty) && is_name(name) => {
            return Some(format!("write `const {name}: {} = …;`", quern_type(ty)));
        }
        ([.., ty], [name, ..]) if is_type(ty) && is_name(name) && !is_keyword(name) => {
            let ty = quern_type(ty);
            return Some(if in_parameters {
                format!("the type comes after the name: `{name}: {ty}`")
            } else {
                format!("write `let {name}: {ty} = …;`, or `var` if it changes")
            });
        }
        ([], [ty, _, "(", ..]) if is_type(ty) || *ty == "void" => {
            "a helper is written `fn name(x: f32) -> f32 { … }`"
        }
        ([.., word @ ("out" | "inout" | "uniform")], [":", ..]) => {
            return Some(format!("`{word}` is a keyword, and a name must follow it"));
        }
        (_, ["typedef", ..]) => "an alias is written `type Real = f32;`",
        ([.., "do"], ["{", ..]) => "write `loop { … }`, with a `break`",
        ([.., "switch", "(", _, ")"], _) => "write `match x { 0 => …, 1 | 2 => …, _ => … }`",
        (_, ["const", ..]) if mistake.expects("let") => "within a body, use `let`",
        (_, ["fn", ..]) if mistake.expects("let") => "helpers are defined at the top level",
        (_, ["<" | "<=" | ">" | ">=" | "==" | "!=", ..]) if mistake.expects("||") => {
            "comparisons do not chain: write `a < b && b < c`"
        }
        (_, ["=", ..]) if mistake.expects("||") && mistake.expects("{") => "to compare, write `==`",
        (_, [digits, ..]) if digits.starts_with('.') && digits.parse::<f64>().is_ok() => {
            return Some(format!("a number starts with a digit: `0{digits}`"));
        }
        ([.., "}"], ["as" | "." | "+" | "*" | "/", ..]) if mistake.expects("let") => {
            "an `if` or a block that starts a statement ends it: put it in parentheses"
        }
        ([.., ")" | "else"], [word, ..]) if mistake.expects("{") && is_name(word) => {
            "a body needs braces, even for one statement"
        }
        ([.., "="], ["loop" | "while" | "for" | "forall", ..]) => {
            "a loop has no value: assign to a `var` in it"
        }
        (_, [word, ..])
            if mistake.expects("NAME") && !mistake.expects("let") && is_keyword(word) =>
        {
            return Some(format!("`{word}` cannot be a name: choose another, such as `{word}_`"));
        }
        (_, [word, ..]) if !word.is_ascii() && !word.starts_with('"') => {
            "outside comments and strings, source text is ASCII"
        }
        _ => return None,
    };
    Some(hint.to_owned())
}
