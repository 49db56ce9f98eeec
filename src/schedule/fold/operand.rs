//! Moves a combiner's operands, which have an object for each field.
//!
//! Objects that hold many operands have one more axis, and `row` chooses among them.

use crate::ir::{Access, Builder, Edge, ForKind, Object, ObjectData, ObjectKind, Op, Value};

/// A private copy of an operand.
pub fn load(builder: &mut Builder, from: &[Object], row: Option<Value>) -> Vec<Object> {
    let copies = from.iter().map(|&field| {
        let mut data = ObjectData { kind: ObjectKind::Private, ..builder[field].clone() };
        data.name = data.source_name().to_owned();
        data.extents.drain(..usize::from(row.is_some()));
        let initial = Some(builder.zero(data.element));
        let object = builder.add_object(data);
        builder.run(Op::Declare { object, initial });
        builder.each_element(object, &ForKind::Serial, |builder, indices| {
            let value = builder.load(place(field, row, &indices));
            builder.store(place(object, None, &indices), value);
        });
        object
    });
    copies.collect()
}

pub fn store(builder: &mut Builder, operand: &[Object], to: &[Object], row: Option<Value>) {
    for (&field, &target) in operand.iter().zip(to) {
        builder.each_element(field, &ForKind::Serial, |builder, indices| {
            let value = builder.load(place(field, None, &indices));
            builder.store(place(target, row, &indices), value);
        });
    }
}

fn place(object: Object, row: Option<Value>, indices: &[Value]) -> Access {
    Access::new(object, row.into_iter().chain(indices.iter().copied()), Edge::Inside)
}
