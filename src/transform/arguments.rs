//! The physical arguments of a kernel.

use std::collections::BTreeMap;
use std::mem;

use itertools::Itertools;

use crate::diagnostic::Span;
use crate::ir::{
    Access, Builder, Edge, Function, Object, ObjectData, ObjectKind, Op, Operand, Origin, Renaming,
    Value,
};
use crate::signature::{Limits, Source};
use crate::types::{Formula, Scalar, Symbol, Type};

/// Makes a parameter of all that the body takes from the host, and says where each comes from.
/// `unnamed` has that for the buffers that no name stands for. If the parameters would be beyond
/// the limits, the values among them come in buffers.
pub fn declare_arguments(
    function: &mut Function,
    mut unnamed: BTreeMap<Object, Source>,
    limits: Limits,
) -> Vec<Source> {
    let objects = function.body.free_objects().into_iter().sorted().filter_map(|object| {
        let source = match function[object].kind {
            ObjectKind::Table(_) | ObjectKind::Sampler(Some(_)) => return None,
            ObjectKind::Texels(channel) => {
                Source::Texels { name: function[object].name.clone(), channel }
            }
            ObjectKind::LocalBuffer { ref bytes } => {
                Source::Formula { formula: bytes.clone(), scalar: Scalar::I64 }
            }
            _ => unnamed
                .remove(&object)
                .unwrap_or_else(|| Source::Named { name: function[object].name.clone() }),
        };
        Some((Operand::Object(object), source))
    });
    let (mut parameters, mut sources): (Vec<_>, Vec<_>) = objects.unzip();
    let values = values(function);
    function.parameters =
        parameters.iter().cloned().chain(values.iter().map(|it| it.0.into())).collect();
    if function.parameters.len() <= Limits::ARGUMENTS
        && function.argument_bytes() <= limits.argument_bytes
    {
        return sources.into_iter().chain(values.into_iter().map(|it| it.1)).collect();
    }
    for (buffer, values) in pack(function, values) {
        parameters.push(Operand::Object(buffer));
        sources.push(Source::Packed { values });
    }
    function.parameters = parameters;
    sources
}

/// Those that the body takes from the host, each of which gets a name.
fn values(function: &mut Function) -> Vec<(Value, Source)> {
    let values = function.body.free_values().into_iter().filter_map(|value| {
        let data = &function[value];
        let source = match &data.origin {
            Origin::Constant(_) | Origin::Computed => return None,
            Origin::Parameter => Source::Named { name: data.name.clone()? },
            Origin::Launch(formula) => {
                Source::Formula { formula: formula.clone(), scalar: data.ty.scalar }
            }
        };
        Some((value, source))
    });
    let values = values.sorted_by_key(|(_, source)| match source {
        Source::Formula { formula: Formula::Symbol(Symbol::Name(_)), .. } => (1, String::new()),
        Source::Formula { formula: Formula::Symbol(symbol), .. } => (2, symbol.to_string()),
        Source::Formula { .. } => (3, String::new()),
        _ => (0, String::new()),
    });
    let values = values.collect_vec();
    for (value, source) in &values {
        if let Source::Formula { formula, .. } = source {
            function[*value].name.get_or_insert_with(|| name_for(formula));
        }
    }
    values
}

/// Has the body load values from a buffer for each scalar type, in which none needs padding.
fn pack(function: &mut Function, values: Vec<(Value, Source)>) -> Vec<(Object, Vec<Source>)> {
    let mut groups = BTreeMap::<Scalar, Vec<_>>::new();
    for (value, source) in values {
        groups.entry(function.ty(value).scalar).or_default().push((value, source));
    }
    let (body, mut loaded) = (mem::take(&mut function.body), Renaming::default());
    let mut builder = Builder::new(function, Span::default());
    let buffers = groups.into_iter().map(|(scalar, values)| {
        let buffer = builder.add_object(ObjectData {
            name: format!("{scalar}_arguments"),
            kind: ObjectKind::Buffer { writable: false },
            element: scalar.into(),
            extents: Vec::new(),
            span: Span::default(),
        });
        let mut position = 0;
        for &(value, _) in &values {
            let (ty, name) = (builder.ty(value), builder[value].name.clone());
            let (copy, index) = (builder.computed(ty, name), builder.integer(Type::I32, position));
            builder.define(copy, Op::Load(Access::new(buffer, [index], Edge::Inside)));
            loaded.values.insert(value, copy);
            position += (ty.padded_size() / scalar.size()) as i32;
        }
        (buffer, values.into_iter().map(|(_, source)| source).collect())
    });
    let buffers = buffers.collect();
    builder.append(loaded.renamed(&body));
    function.body = builder.finish();
    buffers
}

/// What to call the argument that carries a formula.
fn name_for(formula: &Formula) -> String {
    match formula {
        Formula::Symbol(symbol) => symbol.to_string().replace(['.', '#'], "_"),
        _ => "size".into(),
    }
}
