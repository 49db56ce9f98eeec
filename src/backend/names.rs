//! Identifiers for generated code, as close to the author's names as OpenCL C allows.

use foldhash::{HashMap, HashSet};

use crate::builtin::is_reserved;
use crate::ir::{Function, Operand, Origin};
use crate::types::{Formula, Symbol};

/// Hands out identifiers that are not reserved, and that hide no other still in scope.
#[derive(Default)]
pub struct Namer {
    taken: HashSet<String>,
    /// For each stem, the first suffix that might be free.
    next: HashMap<String, usize>,
    /// Each name in scope, oldest first, with its stem and what `next` was before it.
    scope: Vec<(String, String, usize)>,
}

/// The start of a scope.
#[derive(Clone, Copy)]
pub struct Mark(usize);

impl Namer {
    /// An identifier like `wanted`, or with `None` one for a temporary.
    pub fn fresh(&mut self, wanted: Option<&str>) -> String {
        let stem = wanted.map(legal).unwrap_or_default();
        let first = self.next.get(&stem).copied().unwrap_or(0);
        let spell = |suffix| match (stem.as_str(), suffix) {
            ("", _) => format!("t{suffix}"),
            (_, 0) => stem.clone(),
            _ => format!("{}_{suffix}", stem.trim_end_matches('_')),
        };
        let is_free =
            |name: &String| !self.taken.contains(name) && (stem.is_empty() || !is_reserved(name));
        let mut names = (first..).map(|suffix| (suffix, spell(suffix)));
        let (suffix, name) = names.find(|(_, name)| is_free(name)).expect("names never run out");
        self.taken.insert(name.clone());
        self.next.insert(stem.clone(), suffix + 1);
        self.scope.push((name.clone(), stem, first));
        name
    }

    /// An identifier for each parameter of a kernel.
    pub fn parameters(&mut self, function: &Function) -> Vec<String> {
        let name = |parameter| self.fresh(Some(&parameter_name(function, parameter)));
        function.parameters.iter().map(name).collect()
    }

    pub fn mark(&self) -> Mark {
        Mark(self.scope.len())
    }

    /// Frees every name given out since `mark`.
    pub fn release(&mut self, mark: Mark) {
        for (name, stem, next) in self.scope.drain(mark.0..).rev() {
            self.taken.remove(&name);
            self.next.insert(stem, next);
        }
    }
}

/// What both back ends call a kernel's parameters.
pub fn parameter_names(function: &Function) -> Vec<String> {
    Namer::default().parameters(function)
}

fn parameter_name(function: &Function, parameter: &Operand) -> String {
    let data = match parameter {
        Operand::Object(object) => return function[*object].name.clone(),
        Operand::Value(value) => &function[*value],
        Operand::Element(_) | Operand::Text(_) => unreachable!("not a kind of parameter"),
    };
    match (&data.name, &data.origin) {
        (Some(name), _) => name.clone(),
        (None, Origin::Launch(Formula::Symbol(symbol))) => match symbol {
            Symbol::Name(name) => name.clone(),
            Symbol::Stride { stride, of } => format!("{of}_stride{stride}"),
            Symbol::Offset { offset_of } => format!("{offset_of}_offset"),
            Symbol::Alignment { alignment_of } => format!("{alignment_of}_alignment"),
        },
        (None, _) => "size".into(),
    }
}

/// A stem that stays legal whatever number follows it.
fn legal(wanted: &str) -> String {
    let stem = wanted.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    // Leading underscores belong to the driver, and so do whole families such as `cl_*`.
    let bare = stem.trim_end_matches('_');
    if !stem.starts_with(|c: char| c.is_ascii_alphabetic()) || is_reserved(&format!("{bare}_1")) {
        format!("v_{}", stem.trim_start_matches('_'))
    } else if is_reserved(&stem) {
        format!("{stem}_")
    } else {
        stem
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    #[test]
    fn names_are_kept_unless_reserved_or_taken() {
        let mut namer = Namer::default();
        let wanted = ["row", "row", "row_1", "half", "half", "__global", "result.dim0", "t0"];
        let given = wanted.map(|name| namer.fresh(Some(name)));
        let expected =
            ["row", "row_1", "row_1_1", "half_", "half_1", "v_global", "result_dim0", "t0"];
        assert_eq!(given, expected);
        assert_eq!(namer.fresh(None), "t1");
    }

    #[test]
    fn a_name_is_free_again_after_its_scope() {
        let mut namer = Namer::default();
        namer.fresh(Some("i"));
        let mark = namer.mark();
        assert_eq!(namer.fresh(Some("i")), "i_1");
        namer.release(mark);
        assert_eq!(namer.fresh(Some("i")), "i_1");
    }
}
