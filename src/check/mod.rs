//! Names and types: from source text to the IR.
//!
//! Each body is checked and lowered in one walk. Checking goes on after an error: whatever failed
//! gives [`Reported`], and nothing that depends on it is reported again.
//!
//! Whatever lets a program be built from parts ends here. Calls are written out (`expand`), structs
//! and tuples are taken apart (`term`), views become index arithmetic (`view`), and comprehensions
//! become loops (`comprehension`). What follows sees the kernel that one would have written by hand.

mod assign;
mod attribute;
mod body;
mod branch;
mod builtin;
mod call;
mod comprehension;
mod constant;
mod copy;
mod declaration;
mod define;
mod edge;
mod entry;
mod expand;
mod expression;
mod extent;
mod facts;
mod fold;
mod imports;
mod infer;
mod instance;
mod jump;
mod lanes;
mod launch;
mod launch_time;
pub mod library;
mod list;
mod literal;
mod loops;
mod map;
mod matching;
mod operator;
mod overload;
mod parameter;
mod place;
mod polynomial;
mod program;
mod range;
mod record;
mod reduction;
mod region;
mod report;
mod require;
mod scope;
mod shared_lanes;
mod slice;
mod statement;
mod storage;
mod suggest;
mod swap;
mod symbols;
mod term;
#[cfg(test)]
mod tests;
mod ty;
mod types;
mod vector_data;
mod view;
mod wrapping;

pub use imports::{Import, Imports};
pub use symbols::{Definition, DefinitionKind, Symbols};
#[cfg(feature = "cli")]
pub use {
    edge::EDGE_MODES,
    fold::FOLDS,
    literal::{NAMED_FLOATS, limits},
    reduction::REDUCTIONS,
    slice::SPLIT,
    swap::SWAP,
};

use crate::diagnostic::{Diagnostic, FileId, Sources};
use crate::ir::Module;
use program::Program;

/// Checks `root` and all that it imports. There is a module unless some diagnostic is an error.
pub fn check(
    sources: &mut Sources,
    root: FileId,
    defines: &[(String, String)],
    imports: &mut dyn Imports,
) -> (Option<Module>, Vec<Diagnostic>) {
    let Analysis { module, diagnostics, .. } = analyse(sources, root, defines, imports);
    (module, diagnostics)
}

/// All that checking finds out.
pub struct Analysis {
    pub module: Option<Module>,
    /// In source order.
    pub diagnostics: Vec<Diagnostic>,
    pub symbols: Symbols,
}

/// As [`check`], with what an editor needs too.
pub fn analyse(
    sources: &mut Sources,
    root: FileId,
    defines: &[(String, String)],
    imports: &mut dyn Imports,
) -> Analysis {
    let mut diagnostics = Vec::new();
    let units = imports::load(sources, root, imports, &mut diagnostics);
    let defines = define::parse_defines(sources, defines, &mut diagnostics);
    let check = || Program::new(sources, &units, &defines, diagnostics).check();
    let (analysis, calls) = with_stack(check);
    sources.calls = calls;
    analysis
}

/// Runs `check` with room for one function's deepest code, however long the chain of calls to it.
fn with_stack<T>(check: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, check)
}

/// Enough for the deepest code that the limits allow, whatever stack the caller has.
pub const STACK_BYTES: usize = 128 << 20;

/// Proof that an error has been recorded.
#[derive(Clone, Copy, Debug)]
struct Reported;

type Checked<T> = Result<T, Reported>;

/// Checks every item before giving up on any, which `collect` would not.
fn all<T>(results: impl IntoIterator<Item = Checked<T>>) -> Checked<Vec<T>> {
    let results: Vec<_> = results.into_iter().collect();
    results.into_iter().collect()
}

/// `1 lane`, `2 lanes`.
fn counted(count: usize, noun: &str) -> String {
    match (count, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "index") => format!("{count} indices"),
        (_, "axis") => format!("{count} axes"),
        _ => format!("{count} {noun}s"),
    }
}
