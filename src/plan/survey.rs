//! What an entry point's steps hold, whatever the arguments.

use std::collections::BTreeSet;

use crate::signature::{Entry, Interface, ParameterKind, Source, Step};
use crate::types::{Formula, Symbol};

/// The names whose values a plan depends on. Any other parameter is only handed to the kernels,
/// and can change between launches without planning again.
pub fn decisive_names(entry: &Entry) -> BTreeSet<&str> {
    let interface = &entry.interface;
    let mut formulas: Vec<_> = interface.requirements.iter().map(|it| &it.condition).collect();
    formulas.extend(interface.parameters.iter().flat_map(|parameter| parameter.kind.extents()));
    gather(&entry.steps, interface, &mut formulas);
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

fn gather<'a>(steps: &'a [Step], interface: &Interface, formulas: &mut Vec<&'a Formula>) {
    for step in steps {
        match step {
            Step::Allocate(scratch) => formulas.extend(&scratch.extents),
            Step::Swap { .. } => {}
            Step::Repeat { start, end, steps, .. } => {
                formulas.extend([start, end]);
                gather(steps, interface, formulas);
            }
            Step::Stage(stage) => {
                formulas.extend(&stage.sizes);
                for variant in &stage.variants {
                    formulas.extend(&variant.conditions);
                    formulas.extend(variant.scratch.iter().flat_map(|scratch| &scratch.extents));
                }
                for dispatch in stage.variants.iter().flat_map(|variant| &variant.dispatches) {
                    formulas.extend(&dispatch.global);
                    formulas.extend(dispatch.arguments.iter().filter_map(|it| match &it.source {
                        source if parameter_passed(source, interface).is_some() => None,
                        Source::Formula { formula, .. } => Some(formula),
                        _ => None,
                    }));
                }
            }
        }
    }
}
