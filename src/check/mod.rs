//! Names and types: from source text to the IR.
//!
//! Each body is checked and lowered in one walk. Checking goes on after an error: whatever failed
//! gives [`Reported`], and nothing that depends on it is reported again.

mod assign;
mod attribute;
mod body;
mod branch;
mod builtin;
mod call;
mod constant;
mod declaration;
mod define;
mod entry;
mod expression;
mod extent;
mod helper;
mod imports;
mod jump;
mod launch_time;
mod literal;
mod loops;
mod map;
mod operator;
mod overload;
mod parameter;
mod place;
mod program;
mod range;
mod reduction;
mod region;
mod shared_lanes;
mod stage;
mod statement;
mod suggest;
mod swap;
mod symbols;
#[cfg(test)]
mod tests;
mod types;

pub use imports::{Import, Imports};
pub use symbols::{Definition, DefinitionKind, Symbols};
#[cfg(feature = "cli")]
pub use {literal::NAMED_FLOATS, place::EDGE_MODES, reduction::REDUCTIONS, swap::SWAP};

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
    let run = || Program::new(sources, &units, &defines, diagnostics).check();
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run);
        let finished = thread.expect("the system can start a thread").join();
        finished.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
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
