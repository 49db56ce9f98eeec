//! The pipeline from source to kernels: [`check`], then [`Checked::lower`], then a back end.

mod ahead;
mod bugs;
mod bundle;
mod call;
mod checks;
mod conditions;
mod explain;
mod finish;
mod imports;
mod join;
mod kept;
mod lower;
mod options;
mod parallel;
mod persistent;
mod renumber;
mod tuning;
mod variants;

pub use bundle::Forms;
pub use call::Call;
pub use imports::{Folders, read_source};
pub use options::Options;
pub use tuning::{Tuned, Tuning};
#[cfg(feature = "cli")]
pub use {
    bugs::describe_panic, parallel::start_threads, schedule::PERSISTENT, variants::LONG_SUMS,
};

use std::path::PathBuf;

use itertools::Itertools;

use crate::diagnostic::{Diagnostic, Sources};
use crate::ir::{Function, Kernel, Module};
use crate::signature::{Interface, Signature};
use crate::{analysis, schedule, transform};

/// A program with no errors.
pub struct Checked {
    pub sources: Sources,
    pub warnings: Vec<Diagnostic>,
    /// As written, which is how the reference device runs it.
    pub module: Module,
    /// The files that were imported, in the order that they were read.
    pub imports: Vec<PathBuf>,
    /// Each entry point with its helpers inlined.
    inlined: Vec<Function>,
}

/// A program with errors, and any warnings beside them.
pub struct Rejected {
    pub sources: Sources,
    pub diagnostics: Vec<Diagnostic>,
}

/// A program ready for either back end.
pub struct Lowered {
    pub signature: Signature,
    pub kernels: Vec<Kernel>,
    /// One for each stage in the signature, in its order.
    pub choices: Vec<Choices>,
}

/// How one stage was fused and scheduled.
pub struct Choices {
    pub lineage: transform::stage::Lineage,
    pub variants: Vec<Choice>,
}

/// How one variant of a stage was scheduled.
pub struct Choice {
    pub variant: String,
    pub settings: schedule::Settings,
    pub account: Vec<String>,
}

/// Finds all that is wrong with the program in `text`. Its imports are relative to `name`.
pub fn check(name: &str, text: String, options: &Options) -> Result<Checked, Rejected> {
    let mut sources = Sources::default();
    let root = sources.add(name, text);
    let mut folders = Folders::new(&options.include);
    let (module, mut diagnostics) =
        crate::check::check(&mut sources, root, &options.defines, &mut folders);
    let Some(mut module) = module else { return Err(Rejected { sources, diagnostics }) };
    let inlined = check_entries(&mut module, &mut diagnostics);
    diagnostics.extend(options.unknown_specializations(&module));
    diagnostics.extend(options.tuning.unknown_names(&module));
    if diagnostics.iter().any(Diagnostic::is_error) {
        return Err(Rejected { sources, diagnostics });
    }
    Ok(Checked { sources, warnings: diagnostics, module, imports: folders.into_read(), inlined })
}

/// Applies the rules that look through helpers, and gives each entry point with those inlined.
pub fn check_entries(module: &mut Module, diagnostics: &mut Vec<Diagnostic>) -> Vec<Function> {
    let inlined = parallel::map(module.entries.iter().collect(), transform::inline);
    let interfaces = module.entries.iter_mut().map(|entry| &mut entry.interface);
    let found =
        parallel::map(interfaces.zip(&inlined).collect(), |(interface, inlined)| match inlined {
            Ok(function) => mistakes(function, interface),
            Err(limit) => vec![limit.clone()],
        });
    // A helper's mistake is found again at each call.
    diagnostics.extend(found.into_iter().flatten().unique_by(Diagnostic::identity));
    inlined.into_iter().flatten().collect()
}

fn mistakes(function: &Function, interface: &mut Interface) -> Vec<Diagnostic> {
    let mut found = analysis::races(function, interface).errors;
    found.extend(analysis::barriers(function));
    found.extend(analysis::samplers(function, interface));
    found.extend(schedule::validate_hints(function));
    found
}

impl Checked {
    /// Schedules the entry points. The errors are a schedule that cannot be followed, and a bug.
    pub fn lower(&self, options: &Options) -> Result<Lowered, Diagnostic> {
        self.lower_for(None, options)
    }

    /// Given a call, it leaves out the variants that the call will not take.
    pub fn lower_for(&self, call: Option<Call>, options: &Options) -> Result<Lowered, Diagnostic> {
        let options =
            &Options { tuning: options.tuning.for_profile(options.profile), ..options.clone() };
        let entries = self.module.entries.iter().zip(&self.inlined);
        let wanted = entries.filter(|(entry, _)| {
            options.entry.as_ref().is_none_or(|name| *name == entry.interface.name)
        });
        let lowered = parallel::map_traced(options.trace, wanted.collect(), |(entry, function)| {
            bugs::contain(entry.span, || {
                lower::entry(&entry.interface, function.clone(), &self.sources, call, options)
            })
        });
        Ok(join::join(lowered.into_iter().try_collect()?, options))
    }

    /// Whether the entry point at this position calls `printf`.
    #[cfg(feature = "cli")]
    pub fn prints(&self, entry: usize) -> bool {
        self.inlined[entry].body.walk().any(|it| it.op.prints())
    }
}

impl Lowered {
    pub fn opencl(&self) -> String {
        let emit = |kernel| crate::backend::opencl::emit(kernel, self.signature.float);
        parallel::map(self.kernels.chunks(1).collect(), emit).join("\n")
    }
}
