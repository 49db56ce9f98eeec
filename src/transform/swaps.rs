//! Leaves only swaps of scratch tensors, which a host does by exchanging their buffers.
//!
//! A parameter's buffer and strides are the caller's, so one that is swapped lives in a scratch
//! tensor while the kernel runs: it is copied there first, unless it is an `out`, and back at the end.

use std::mem;

use itertools::Itertools;

use crate::ir::{
    Access, Builder, Edge, ForKind, Function, Object, ObjectData, ObjectKind, Op, Renaming,
};
use crate::types::Direction;

pub fn shadow_swapped(function: &mut Function) {
    let swaps = function.body.walk().filter_map(|instruction| match instruction.op {
        Op::Swap(pair) => Some(pair),
        _ => None,
    });
    let is_parameter = |&object: &Object| function[object].kind != ObjectKind::Scratch;
    for parameter in swaps.flatten().filter(is_parameter).unique().collect_vec() {
        let data = function[parameter].clone();
        let shadow = function.add_object(ObjectData { kind: ObjectKind::Scratch, ..data.clone() });
        let mut renaming = Renaming::default();
        renaming.objects.insert(parameter, shadow);
        let body = renaming.renamed(&mem::take(&mut function.body));

        let mut builder = Builder::new(function, data.span);
        let initial = Some(builder.zero(data.element));
        builder.run(Op::Declare { object: shadow, initial });
        if data.direction() == Some(Direction::InOut) {
            copy(&mut builder, parameter, shadow);
        }
        builder.append(body);
        copy(&mut builder, shadow, parameter);
        function.body = builder.finish();
    }
}

fn copy(builder: &mut Builder, from: Object, to: Object) {
    builder.each_element(from, &ForKind::PARALLEL, |builder, indices| {
        let value = builder.load(Access::new(from, indices.clone(), Edge::Inside));
        builder.store(Access::new(to, indices, Edge::Inside), value);
    });
}
