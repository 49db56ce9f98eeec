//! From a checked program to a bundle that is the same wherever it was compiled.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{Checked, Lowered, Options};
use crate::bundle::{Build, Bundle};
use crate::diagnostic::{FileId, Location};
use crate::schedule::has_matrix_units;
use crate::signature::Signature;
use crate::types::{MatrixUnits, Profile};

/// The forms of code that a bundle gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forms {
    Source,
    /// SPIR-V too, if this build of the compiler has LLVM.
    All,
}

impl Options {
    /// A bundle of what `build` makes of these options for each profile. With none, it is for any
    /// CPU and any GPU, and for the GPUs whose matrix units were asked for.
    pub fn bundle<E>(
        &self,
        profiles: &[Profile],
        build: impl Fn(&Self) -> Result<Build, E>,
    ) -> Result<Bundle, E> {
        let with_units = Profile::ALL
            .into_iter()
            .filter(|&it| self.matrix_units != MatrixUnits::Off && has_matrix_units(it));
        let usual = [Profile::Cpu, Profile::Gpu].into_iter().chain(with_units).collect_vec();
        let profiles = if profiles.is_empty() { &usual } else { profiles };
        let builds =
            profiles.iter().unique().map(|&profile| build(&Self { profile, ..self.clone() }));
        let tuning =
            if self.tuning.results.is_empty() { String::new() } else { self.tuning.to_json() };
        Ok(Bundle::new(builds.try_collect()?, tuning))
    }
}

impl Checked {
    /// Names each file relative to the first of these that holds it: the program's folder, then
    /// those searched for imports. Any other keeps only its last component.
    pub fn shorten_paths(&self, signature: &mut Signature, options: &Options) {
        let root = folder_of(Path::new(self.sources.name(FileId::default())));
        let included = options.include.iter().filter_map(|folder| fs::canonicalize(folder).ok());
        let folders = root.into_iter().chain(included).collect_vec();
        let shorten_file = |file: &mut String| {
            let path = Path::new(file);
            let folder = folder_of(path).unwrap_or_default();
            let within = folders.iter().find_map(|known| folder.strip_prefix(known).ok());
            let parts = within.into_iter().flatten().chain(path.file_name());
            *file = parts.map(|part| part.to_string_lossy()).join("/");
        };
        let shorten = |Location { file, calls, .. }: &mut Location| {
            shorten_file(file);
            calls.iter_mut().for_each(|call| shorten_file(&mut call.file));
        };
        for entry in &mut signature.entries {
            entry.interface.requirements.iter_mut().for_each(|it| shorten(&mut it.location));
            entry.faults.iter_mut().for_each(|site| shorten(&mut site.location));
            entry.stages_mut().into_iter().for_each(|stage| shorten(&mut stage.location));
        }
    }
}

impl Lowered {
    pub fn build(&self, forms: Forms) -> Build {
        let build = Build::new(self.signature.clone(), self.opencl());
        match forms {
            #[cfg(feature = "llvm")]
            Forms::All => {
                let kernels = self.kernels.iter().filter(|it| it.matrix_family().is_none());
                let modules = super::parallel::map(kernels.collect(), |kernel| {
                    let alone = std::slice::from_ref(kernel);
                    let module = crate::backend::llvm::spirv(alone, self.signature.float);
                    (kernel.function.name.clone(), module)
                });
                Build { spirv: modules.into_iter().collect(), ..build }
            }
            _ => build,
        }
    }
}

fn folder_of(file: &Path) -> Option<PathBuf> {
    fs::canonicalize(Path::new(".").join(file.parent()?)).ok()
}
