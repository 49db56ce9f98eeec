//! The choices that a compilation takes.

use std::path::PathBuf;

use crate::diagnostic::{Code, Diagnostic};
use crate::ir::{Module, Trace};
use crate::schedule::Context;
use crate::signature::ParameterKind;
use crate::types::{FloatMode, Formula, MatrixUnits, Profile, Type};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// New values for `const` and `type` items.
    pub defines: Vec<(String, String)>,
    /// Where to look for an import that is not beside the file that names it.
    pub include: Vec<PathBuf>,
    pub float: FloatMode,
    /// Leaves out the checks that could not be proved or settled at launch.
    pub unchecked: bool,
    /// Gives each iteration its own work-item, and nothing more.
    pub unscheduled: bool,
    /// Leaves every stage as it is written.
    pub unfused: bool,
    pub profile: Profile,
    pub matrix_units: MatrixUnits,
    /// Extents and `i32` parameters that an extra variant of each stage takes as constants.
    pub specialize: Vec<(String, i32)>,
    pub tuning: super::Tuning,
    /// Prints the IR after each pass, on standard error.
    pub trace: Trace,
    /// Leaves out the conditions that only concern speed, so that small tests reach every variant.
    pub at_any_size: bool,
    /// Lowers only the entry point of this name.
    pub entry: Option<String>,
}

impl Options {
    pub(super) fn context(&self) -> Context {
        let &Self { profile, float, matrix_units, trace, .. } = self;
        Context { profile, float, matrix_units, trace }
    }

    /// An error for each name to specialise that no entry point takes from its caller.
    pub(super) fn unknown_specializations(&self, module: &Module) -> Vec<Diagnostic> {
        let is_taken = |name: &str| {
            module.entries.iter().flat_map(|entry| &entry.interface.parameters).any(|it| {
                it.kind.extents().contains(&Formula::name(name))
                    || (it.name == name && it.kind == ParameterKind::Value { element: Type::I32 })
            })
        };
        let unknown =
            self.specialize.iter().filter(|(name, _)| !is_taken(name)).map(|(name, _)| {
                let message =
                    format!("there is no extent or `i32` parameter `{name}` to specialise");
                Diagnostic::new(Code::Define, message)
            });
        unknown.collect()
    }
}
