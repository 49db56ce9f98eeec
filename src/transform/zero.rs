//! Makes outputs and scratch tensors start as zeros, by loops like any that the author writes.

use foldhash::HashSet;

use crate::analysis::overwritten;
use crate::ir::{Builder, ForKind, Function, Object, ObjectKind, Op, Operand};
use crate::signature::Interface;
use crate::types::Direction;

/// Fills each `out` parameter first, and each scratch tensor that is declared with zeros, unless it
/// is all written before any of it is read.
pub fn zero_outputs(function: &mut Function, interface: &Interface) {
    let is_output = |object: Object| function[object].direction() == Some(Direction::Out);
    let needs_zeros = |&it: &Object| is_output(it) || function[it].kind == ObjectKind::Scratch;
    let objects: Vec<_> = function.objects().filter(needs_zeros).collect();
    let given: Vec<_> = interface.requirements.iter().map(|it| it.condition.clone()).collect();
    let overwritten = overwritten(function, &given, &objects);
    let outputs = function.parameters.iter().filter_map(|parameter| match *parameter {
        Operand::Object(object) if is_output(object) => Some(object),
        _ => None,
    });
    let outputs: Vec<_> = outputs.filter(|&it| !is_covered(function, it, &overwritten)).collect();

    function.rewrite(|builder, mut instruction| {
        let mut declared = None;
        if let Op::Declare { object, initial } = &mut instruction.op
            && builder[*object].kind == ObjectKind::Scratch
        {
            declared = initial.take().and(Some(*object)).filter(|it| !overwritten.contains(it));
        }
        builder.push(instruction);
        declared.into_iter().for_each(|object| fill(builder, object));
    });
    let body = std::mem::take(&mut function.body);
    let mut builder = Builder::new(function, Default::default());
    outputs.into_iter().for_each(|object| fill(&mut builder, object));
    builder.append(body);
    function.body = builder.finish();
}

/// Whether every byte of a parameter is overwritten, which a struct's padding never is.
fn is_covered(function: &Function, parameter: Object, overwritten: &HashSet<Object>) -> bool {
    let ObjectKind::Field(whole) = &function[parameter].kind else {
        return overwritten.contains(&parameter);
    };
    let fields = overwritten.iter().map(|&object| &function[object]);
    let fields = fields.filter(|it| it.source_name() == function[parameter].name);
    let bytes = fields.filter_map(|data| {
        let ObjectKind::Field(field) = &data.kind else { return None };
        let within = data.extents.iter().rev().take(field.strides.len());
        let count: i128 = within.filter_map(|&extent| function.as_integer(extent)).product();
        Some(count as usize * data.element.scalar.size() * usize::from(data.element.lanes))
    });
    bytes.sum::<usize>() == whole.record_size as usize
}

fn fill(builder: &mut Builder, object: Object) {
    builder.span = builder[object].span;
    builder.fill_with_zeros(object, &ForKind::PARALLEL);
}
