//! Prints a tree in the one style.
//!
//! Layout is decided by the tree alone, but for single blank lines, which are kept. The result is
//! parsed again before it is given, so formatting can neither change a tree nor lose a comment.

mod expression;
mod item;
mod printer;
mod statement;
#[cfg(test)]
mod tests;

use itertools::Itertools;

use super::tree::File;
use super::{dump, limits, parse};
use crate::diagnostic::{Diagnostic, FileId};
use printer::Printer;

const WIDTH: usize = 100;

/// A comment where the style has no room for one moves on to the next place that has, and may take
/// another pass to settle there.
const PASSES: usize = 5;

/// Why a text is best left as it is.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unformatted {
    #[error("it has syntax errors")]
    Syntax(Vec<Diagnostic>),
    #[error("it would be larger than a source file may be")]
    TooLarge,
    #[error("a comment stands where it cannot be kept; move it to a line of its own")]
    Comment,
}

pub fn format(file: FileId, source: &str) -> Result<String, Unformatted> {
    let (mut tree, errors) = parse(file, source);
    if !errors.is_empty() {
        return Err(Unformatted::Syntax(errors));
    }
    let original = essence(&tree, source);
    let has_returns = source.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
    let mut text = source.to_owned();
    for _ in 0..PASSES {
        let printed = print(&tree, &text, if has_returns { "\r\n" } else { "\n" });
        if printed == text {
            return Ok(text);
        }
        let errors;
        (tree, errors) = parse(file, &printed);
        if printed.len() > limits::SOURCE_BYTES {
            return Err(Unformatted::TooLarge);
        } else if !errors.is_empty() || essence(&tree, &printed) != original {
            break;
        }
        text = printed;
    }
    Err(Unformatted::Comment)
}

fn print(tree: &File, source: &str, line_end: &str) -> String {
    let arena = pretty::Arena::new();
    let document = Printer::new(&arena, source, &tree.comments).file(tree);
    let text = document.pretty(WIDTH).to_string();
    text.trim_start().lines().flat_map(|line| [line.trim_end(), line_end]).collect()
}

/// All that formatting must keep.
fn essence(tree: &File, source: &str) -> (String, Vec<String>) {
    let comments =
        tree.comments.iter().map(|span| source[span.range()].lines().map(str::trim).join("\n"));
    (dump(tree), comments.collect())
}
