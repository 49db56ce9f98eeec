//! Makes outputs and scratch tensors start as zeros, by loops like any that the author writes.

use crate::analysis::overwritten;
use crate::builtin::Builtin;
use crate::ir::{
    Access, Builder, Edge, For, ForKind, Function, Object, ObjectKind, Op, Operand, Value,
};
use crate::signature::Interface;
use crate::types::{Direction, Scalar, Type};

/// Fills each `out` parameter first, and each scratch tensor where it is declared, unless it is
/// all written before any of it is read.
pub fn zero_outputs(function: &mut Function, interface: &Interface) {
    let needs_zeros = |&object: &Object| {
        use {Direction::Out, ObjectKind::*};
        matches!(function[object].kind, Tensor(Out) | Image(_, Out) | Scratch)
    };
    let mut objects: Vec<_> = function.objects().filter(needs_zeros).collect();
    let given: Vec<_> = interface.requirements.iter().map(|it| it.condition.clone()).collect();
    let overwritten = overwritten(function, &given, &objects);
    objects.retain(|object| !overwritten.contains(object));
    function.rewrite(|builder, mut instruction| {
        let mut declared = None;
        if let Op::Declare { object, initial } = &mut instruction.op
            && builder[*object].kind == ObjectKind::Scratch
        {
            *initial = None;
            declared = objects.contains(object).then_some(*object);
        }
        builder.push(instruction);
        declared.into_iter().for_each(|object| fill(builder, object, Vec::new()));
    });
    let body = std::mem::take(&mut function.body);
    let mut builder = Builder::new(function, Default::default());
    objects.retain(|&object| builder.parameters.contains(&Operand::Object(object)));
    objects.into_iter().for_each(|object| fill(&mut builder, object, Vec::new()));
    builder.append(body);
    function.body = builder.finish();
}

/// Zeroes the elements whose first indices are those given.
fn fill(builder: &mut Builder, object: Object, mut indices: Vec<Value>) {
    let data = builder[object].clone();
    builder.span = data.span;
    let start = builder.i32(0);
    if let Some(&end) = data.extents.get(indices.len()) {
        let index = builder.computed(Type::I32, Some(format!("i{}", indices.len())));
        indices.push(index);
        let body = builder.block(|builder| fill(builder, object, indices));
        let kind = ForKind::Parallel { allow_race: false, hints: Vec::new() };
        builder.run(Op::For(For { kind, index, start, end, step: 1, body }));
    } else if let ObjectKind::Image(kind, _) = data.kind {
        indices.reverse();
        indices.resize(kind.coordinate_lanes().into(), start);
        let (coordinate, zero) =
            (builder.concatenate(&indices), builder.zero(data.element.with_lanes(4)));
        let name = match data.element.scalar {
            Scalar::I32 => "write_imagei",
            Scalar::U32 => "write_imageui",
            _ => "write_imagef",
        };
        let write = Builtin::named(name).expect("the image writes are built-ins");
        builder
            .run(Op::Builtin(write, vec![Operand::Object(object), coordinate.into(), zero.into()]));
    } else {
        let zero = builder.zero(data.element);
        builder.store(Access::new(object, indices, Edge::Inside), zero);
    }
}
