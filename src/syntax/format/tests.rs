use pretty_assertions::assert_eq;

use super::super::lexer::lex;
use super::*;

/// Has every construct, and is in the style already.
const SAMPLE: &str = include_str!("../../../tests/lit/fmt/inputs/style.qn");

fn formatted(source: &str) -> String {
    format(FileId::default(), source).unwrap_or_else(|refusal| panic!("{refusal}:\n{source}"))
}

#[test]
fn the_style_is_a_fixed_point() {
    assert_eq!(formatted(SAMPLE), SAMPLE);
}

#[test]
fn the_layout_of_the_input_does_not_matter() {
    let tokens = lex(FileId::default(), SAMPLE).tokens;
    let words = || tokens.iter().map(|&(start, _, end)| &SAMPLE[start as usize..end as usize]);
    assert_eq!(formatted(&words().join(" ")), formatted(&words().join("\n\t")));
}

/// `format` itself refuses to lose a comment or change the tree, so it is enough that it succeeds.
#[test]
fn a_comment_can_stand_between_any_two_tokens() {
    for item in SAMPLE.split("\n\n").filter(|item| parse(FileId::default(), item).1.is_empty()) {
        for (start, ..) in lex(FileId::default(), item).tokens {
            let (before, after) = item.split_at(start as usize);
            for comment in [" /* ¿ */ ", " // ¿\n", "\n// ¿\n", " /* ¿\n      and */ "] {
                let result = formatted(&format!("{before}{comment}{after}"));
                assert_eq!(result.matches('¿').count(), 1);
            }
        }
    }
}

#[test]
fn line_ends_follow_the_first_line() {
    assert_eq!(formatted("type A=f32;\r\ntype B=A;\n"), "type A = f32;\r\ntype B = A;\r\n");
}

#[test]
fn a_file_may_have_no_items() {
    assert_eq!(formatted(" \n"), "");
    assert_eq!(formatted("\n  // a\n\n\n/* b */"), "// a\n\n/* b */\n");
}
