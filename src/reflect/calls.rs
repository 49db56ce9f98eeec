//! Which built-ins a kernel reaches through its helpers.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;

use crate::builtin::Declaration;

/// What each function of a module calls. `F` identifies a function.
pub struct CallGraph<F> {
    callees: HashMap<F, Vec<F>>,
    classes: HashMap<F, Vec<String>>,
}

impl<F: Copy + Eq + Hash> CallGraph<F> {
    pub fn new() -> Self {
        Self { callees: HashMap::new(), classes: HashMap::new() }
    }

    pub fn add_call(&mut self, caller: F, callee: F) {
        self.callees.entry(caller).or_default().push(callee);
    }

    /// Notes that `function` is, or itself uses, this built-in.
    pub fn add_builtin(&mut self, function: F, builtin: Declaration) {
        self.classes.entry(function).or_default().push(builtin.classes().join(" "));
    }

    /// As [`Self::add_builtin`], unless the symbol is no built-in's.
    pub fn add_symbol(&mut self, function: F, symbol: &str) {
        if let Ok(builtin) = Declaration::from_mangled(symbol) {
            self.add_builtin(function, builtin);
        }
    }

    pub fn classes_reached_from(&self, kernel: F) -> BTreeSet<String> {
        let mut reached = HashSet::from([kernel]);
        let mut pending = vec![kernel];
        while let Some(function) = pending.pop() {
            let callees = self.callees.get(&function).into_iter().flatten();
            pending.extend(callees.filter(|&&callee| reached.insert(callee)));
        }
        reached
            .iter()
            .filter_map(|function| self.classes.get(function))
            .flatten()
            .cloned()
            .collect()
    }
}
