//! Makes the local memory of a `launch` start as zeros.
//!
//! To a driver, what nothing wrote is undefined: it may differ at each use, which defeats any check
//! or proof that rests on it.

use std::mem;

use super::stage::size;
use crate::diagnostic::Span;
use crate::ir::BinaryOp::{Add, Div, Mul, Rem};
use crate::ir::{Access, Builder, Edge, Fence, Instruction, Kernel, Object, ObjectKind, Op, Value};
use crate::types::{Formula, Operator, Type};

/// Moves each declaration to the start, where the whole group is together, and clears it there.
pub fn zero_local_memory(Kernel { function, group, .. }: &mut Kernel) {
    let mut declarations = Vec::new();
    function.rewrite(|builder, instruction| match instruction.op {
        Op::Declare { object, .. } if builder[object].kind == ObjectKind::Local => {
            declarations.push((object, instruction));
        }
        _ => builder.push(instruction),
    });
    let Some(group) = group.as_ref().filter(|_| !declarations.is_empty()) else { return };
    let body = mem::take(&mut function.body);
    let mut builder = Builder::new(function, Span::default());
    let item = group.iter().enumerate().rev().fold(builder.i32(0), |outer, (dimension, &items)| {
        let (first, id) =
            (builder.exact_by(Mul, outer, items), builder.work_item("get_local_id", dimension));
        builder.exact(Add, first, id)
    });
    for (array, declaration @ Instruction { span, .. }) in declarations {
        builder.span = span;
        builder.push(declaration);
        clear(&mut builder, array, item, group.iter().product());
    }
    builder.barrier(Fence::Local);
    builder.append(body);
    function.body = builder.finish();
}

/// Has `item`, of a group of `items`, clear its share of the elements.
fn clear(builder: &mut Builder, array: Object, item: Value, items: u32) {
    let shape = builder[array].extents.clone();
    let extents = shape.iter().map(|&extent| size(builder, extent));
    let elements = extents.fold(Formula::from(1), |all, extent| all.apply(Operator::Mul, extent));
    if elements == Formula::from(0) {
        return;
    }
    let (end, zero) = (builder.launch(Type::I32, elements), builder.zero(builder[array].element));
    builder.repeat("element", (item, end), items as i32, |builder, mut position| {
        let mut indices = vec![position; shape.len()];
        for (axis, &extent) in shape.iter().enumerate().skip(1).rev() {
            indices[axis] = builder.exact(Rem, position, extent);
            position = builder.exact(Div, position, extent);
            indices[0] = position;
        }
        builder.store(Access::new(array, indices, Edge::Inside), zero);
    });
}
