//! The physical arguments of a kernel.

use itertools::Itertools;

use crate::ir::{Function, Object, ObjectKind, Operand, Origin};
use crate::signature::Source;
use crate::types::{Formula, Symbol};

/// Makes a parameter of all that the body takes from the host, and says where each comes from.
pub fn declare_arguments(function: &mut Function, fault_record: Option<Object>) -> Vec<Source> {
    let objects = function.body.free_objects().into_iter().sorted().filter_map(|object| {
        let source = match function[object].kind {
            ObjectKind::Table(_) | ObjectKind::Sampler(Some(_)) => return None,
            _ if Some(object) == fault_record => Source::FaultRecord,
            _ => Source::Named { name: function[object].name.clone() },
        };
        Some((Operand::Object(object), source))
    });
    let values = function.body.free_values().into_iter().filter_map(|value| {
        let data = &function[value];
        let source = match &data.origin {
            Origin::Constant(_) | Origin::Computed => return None,
            Origin::Parameter => Source::Named { name: data.name.clone()? },
            Origin::Launch(formula) => {
                Source::Formula { formula: formula.clone(), scalar: data.ty.scalar }
            }
        };
        Some((Operand::Value(value), source))
    });
    let values = values.sorted_by_key(|(_, source)| match source {
        Source::Formula { formula: Formula::Symbol(Symbol::Name(_)), .. } => (1, String::new()),
        Source::Formula { formula: Formula::Symbol(symbol), .. } => (2, symbol.to_string()),
        Source::Formula { .. } => (3, String::new()),
        _ => (0, String::new()),
    });
    let (parameters, sources): (Vec<_>, Vec<_>) = objects.chain(values).unzip();
    for (parameter, source) in parameters.iter().zip(&sources) {
        if let (&Operand::Value(value), Source::Formula { formula, .. }) = (parameter, source) {
            function[value].name.get_or_insert_with(|| name_for(formula));
        }
    }
    function.parameters = parameters;
    sources
}

/// What to call the argument that carries a formula.
fn name_for(formula: &Formula) -> String {
    match formula {
        Formula::Symbol(symbol) => symbol.to_string().replace('.', "_"),
        _ => "size".into(),
    }
}
