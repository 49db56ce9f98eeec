//! What an entry point's steps hold, whatever the arguments.

use std::collections::BTreeSet;

use crate::signature::{Allocation, Condition, Entry, Interface, ParameterKind, Source, Step};
use crate::types::{Formula, Symbol};

/// The names whose values a plan depends on. Any other parameter is only handed to the kernels,
/// and can change between launches without planning again.
pub fn decisive_names(entry: &Entry) -> BTreeSet<&str> {
    let interface = &entry.interface;
    let mut formulas: Vec<_> = interface.requirements.iter().map(|it| &it.condition).collect();
    formulas.extend(interface.parameters.iter().flat_map(|parameter| parameter.kind.extents()));
    entry.all_steps().into_iter().for_each(|step| gather(step, interface, &mut formulas));
    let names = formulas.into_iter().flat_map(Formula::symbols).filter_map(|symbol| match symbol {
        Symbol::Name(name) => Some(name.as_str()),
        _ => None,
    });
    names.collect()
}

/// The position of the parameter that a physical argument is, whole and unchanged.
pub(super) fn parameter_passed(source: &Source, interface: &Interface) -> Option<usize> {
    interface.parameters.iter().position(|parameter| match source {
        Source::Named { name } => *name == parameter.name,
        Source::Formula { formula: Formula::Symbol(Symbol::Name(name)), scalar } => {
            *name == parameter.name
                && parameter.kind == ParameterKind::Value { element: (*scalar).into() }
        }
        _ => false,
    })
}

fn gather<'a>(step: &'a Step, interface: &Interface, formulas: &mut Vec<&'a Formula>) {
    match step {
        Step::Allocate(scratch) => formulas.extend(scratch.formulas()),
        Step::Repeat { start, end, .. } => formulas.extend([start, end]),
        Step::If { condition: Condition::Formula(formula), .. } => formulas.push(formula),
        Step::If { condition: Condition::All { all }, .. } => formulas.extend(all),
        Step::If { .. } | Step::Swap { .. } | Step::Loop { .. } | Step::Break { .. } => {}
        Step::Stage(stage) => {
            formulas.extend(&stage.sizes);
            for variant in &stage.variants {
                formulas.extend(&variant.conditions);
                formulas.extend(variant.scratch.iter().flat_map(Allocation::formulas));
            }
            for dispatch in stage.variants.iter().flat_map(|variant| &variant.dispatches) {
                formulas.extend(&dispatch.global);
                let sources = dispatch.arguments.iter().flat_map(|it| it.source.parts());
                formulas.extend(sources.filter_map(|source| match source {
                    _ if parameter_passed(source, interface).is_some() => None,
                    Source::Formula { formula, .. } => Some(formula),
                    _ => None,
                }));
            }
        }
    }
}
