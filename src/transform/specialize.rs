//! Replaces names that the host knows with constants.

use foldhash::HashMap;

use super::simplify;
use crate::ir::{Function, Origin, Renaming};
use crate::types::{Formula, Operator, Symbol};

/// Fixes those of `values` that the function uses, and gives the launch conditions that say so.
pub fn specialize(function: &mut Function, values: &[(String, i32)]) -> Vec<Formula> {
    let constants: HashMap<_, _> = values.iter().map(|(name, value)| (name, *value)).collect();
    let replacement = |symbol: &Symbol| match symbol {
        Symbol::Name(name) => constants.get(name).map(|&value| i64::from(value).into()),
        _ => None,
    };
    let (mut renaming, mut used) = (Renaming::default(), Vec::new());
    for value in function.values() {
        let Origin::Launch(formula) = &function[value].origin else { continue };
        used.extend(formula.symbols().into_iter().cloned());
        let fixed = function.launch(function.ty(value), formula.substitute(&replacement));
        renaming.values.insert(value, fixed);
    }
    for object in function.objects() {
        function[object].extents.iter_mut().for_each(|extent| *extent = renaming.value(*extent));
    }
    function.body = renaming.renamed(&function.body);
    simplify(function);
    let fixed = values.iter().filter(|(name, _)| used.contains(&Symbol::Name(name.clone())));
    fixed.map(|(name, value)| Formula::name(name).apply(Operator::Eq, i64::from(*value))).collect()
}
