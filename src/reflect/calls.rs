//! Which built-ins a kernel reaches through its helpers.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;

use crate::builtin::Declaration;

/// What each function of a module calls. `F` identifies a function.
pub struct CallGraph<F> {
    callees: HashMap<F, Vec<F>>,
    classes: HashMap<F, Vec<String>>,
    unknown: HashMap<F, Vec<String>>,
}

impl<F: Copy + Eq + Hash> CallGraph<F> {
    pub fn new() -> Self {
        Self { callees: HashMap::new(), classes: HashMap::new(), unknown: HashMap::new() }
    }

    pub fn add_call(&mut self, caller: F, callee: F) {
        self.callees.entry(caller).or_default().push(callee);
    }

    /// Notes that `function` is, or itself uses, this built-in.
    pub fn add_builtin(&mut self, function: F, builtin: Declaration) {
        self.classes.entry(function).or_default().push(builtin.classes().join(" "));
    }

    /// Notes that `function` is, or itself calls, something that is no built-in and has no body.
    pub fn add_unknown(&mut self, function: F, name: impl Into<String>) {
        self.unknown.entry(function).or_default().push(name.into());
    }

    /// Notes that `function` is only declared, under this symbol.
    pub fn add_symbol(&mut self, function: F, symbol: &str) {
        match Declaration::from_mangled(symbol) {
            Ok(builtin) => self.add_builtin(function, builtin),
            Err(_) if is_plumbing(symbol) => {}
            Err(_) => self.add_unknown(function, symbol),
        }
    }

    /// The classes of the built-ins, and the names of the unknown functions.
    pub fn reached_from(&self, kernel: F) -> [BTreeSet<String>; 2] {
        let mut reached = HashSet::from([kernel]);
        let mut pending = vec![kernel];
        while let Some(function) = pending.pop() {
            let callees = self.callees.get(&function).into_iter().flatten();
            pending.extend(callees.filter(|&&callee| reached.insert(callee)));
        }
        [&self.classes, &self.unknown].map(|notes| {
            reached.iter().filter_map(|function| notes.get(function)).flatten().cloned().collect()
        })
    }
}

/// Whether it is how LLVM writes an operation of any device, or clang a constant sampler.
fn is_plumbing(symbol: &str) -> bool {
    const TARGETS: [&str; 8] = ["aarch64", "amdgcn", "arm", "genx", "nvvm", "r600", "spv", "x86"];
    match symbol.strip_prefix("llvm.") {
        Some(name) => name.split_once('.').is_none_or(|(target, _)| !TARGETS.contains(&target)),
        None => symbol == "__translate_sampler_initializer",
    }
}
