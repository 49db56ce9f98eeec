//! The choices that a compilation takes.

use std::path::PathBuf;

use crate::types::{FloatMode, Target};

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
    pub target: Target,
    /// Extents and `i32` parameters that an extra variant of each stage takes as constants.
    pub specialize: Vec<(String, i32)>,
    pub tuning: super::Tuning,
    /// Lowers only the entry point of this name.
    pub entry: Option<String>,
}
