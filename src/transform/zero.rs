//! Makes outputs and scratch tensors start as zeros, by loops like any that the author writes.

use crate::analysis::overwritten;
use crate::builtin::Builtin;
use crate::ir::{Access, Builder, Edge, ForKind, Function, Object, ObjectKind, Op, Operand, Value};
use crate::signature::Interface;
use crate::types::{Direction, Scalar};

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
        declared.into_iter().for_each(|object| fill(builder, object));
    });
    let body = std::mem::take(&mut function.body);
    let mut builder = Builder::new(function, Default::default());
    objects.retain(|&object| builder.parameters.contains(&Operand::Object(object)));
    objects.into_iter().for_each(|object| fill(&mut builder, object));
    builder.append(body);
    function.body = builder.finish();
}

fn fill(builder: &mut Builder, object: Object) {
    builder.span = builder[object].span;
    builder.each_element(object, &ForKind::PARALLEL, |builder, indices| {
        store_zero(builder, object, indices);
    });
}

fn store_zero(builder: &mut Builder, object: Object, mut indices: Vec<Value>) {
    let element = builder[object].element;
    let ObjectKind::Image(kind, _) = builder[object].kind else {
        let zero = builder.zero(element);
        return builder.store(Access::new(object, indices, Edge::Inside), zero);
    };
    indices.reverse();
    indices.resize(kind.coordinate_lanes().into(), builder.i32(0));
    let (coordinate, zero) = (builder.concatenate(&indices), builder.zero(element.with_lanes(4)));
    let name = match element.scalar {
        Scalar::I32 => "write_imagei",
        Scalar::U32 => "write_imageui",
        _ => "write_imagef",
    };
    let write = Builtin::named(name).expect("the image writes are built-ins");
    builder.run(Op::Builtin(write, vec![Operand::Object(object), coordinate.into(), zero.into()]));
}
