//! Joins entry points that were lowered apart into one program.

use std::collections::HashSet;

use super::lower::LoweredEntry;
use super::{Lowered, Options};
use crate::builtin::is_reserved;
use crate::signature::{self, Signature};

/// Each kernel keeps the name that it asked for, if OpenCL C allows it and no earlier one has it.
pub fn join(entries: Vec<LoweredEntry>, &Options { profile, float, .. }: &Options) -> Lowered {
    let signature = Signature { version: signature::VERSION, profile, float, entries: Vec::new() };
    let mut lowered = Lowered { signature, kernels: Vec::new(), choices: Vec::new() };
    let mut taken = HashSet::new();
    for LoweredEntry { mut entry, mut kernels, choices } in entries {
        let variants = entry.stages_mut().into_iter().flat_map(|stage| &mut stage.variants);
        for (dispatch, kernel) in variants.flat_map(|it| &mut it.dispatches).zip(&mut kernels) {
            dispatch.function = claim(&mut taken, &dispatch.function);
            kernel.function.name.clone_from(&dispatch.function);
        }
        lowered.signature.entries.push(entry);
        lowered.kernels.extend(kernels);
        lowered.choices.extend(choices);
    }
    lowered
}

fn claim(taken: &mut HashSet<String>, wanted: &str) -> String {
    let wanted = if is_reserved(wanted) { format!("kernel_{wanted}") } else { wanted.into() };
    let numbered = (2..).map(|number| format!("{wanted}_{number}"));
    let mut names = [wanted.clone()].into_iter().chain(numbered);
    names.find(|name| taken.insert(name.clone())).expect("there is no end of numbers")
}
