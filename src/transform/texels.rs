//! Reads tensors through images that are views of their buffers, and so through a texture cache.
//!
//! A texel is four unsigned integers, which no device rounds or flushes, so any type passes exactly.

use itertools::Itertools;

use crate::builtin::{CType, Declaration};
use crate::ir::{BinaryOp, Function, Instruction, Object, ObjectData, ObjectKind, Op, Operand};
use crate::types::{Direction, Formula, Scalar, Symbol, Type};

/// The tensors that a function only loads, always in aligned runs of one type that a texel can be.
/// It must not be laid out yet.
pub fn readable_as_texels(function: &Function) -> Vec<Object> {
    let mut tensors = function.body.free_objects();
    tensors.retain(|&tensor| {
        let is_plain = matches!(
            function[tensor].kind,
            ObjectKind::Tensor(Direction::In) | ObjectKind::Scratch
        );
        is_plain && run_of(function, tensor).and_then(channel).is_some()
    });
    tensors
}

/// Takes a function that is laid out, and gives the launch conditions that this relies on.
pub fn read_as_texels(function: &mut Function, tensors: &[ObjectData]) -> Vec<Formula> {
    let mut conditions = Vec::new();
    for buffer in function.body.free_objects() {
        let data = function[buffer].clone();
        let tensor = tensors.iter().find(|it| data.is_buffer() && it.name == data.name);
        let Some((tensor, run)) = tensor.zip(run_of(function, buffer)) else { continue };
        let Some(channel) = channel(run) else { continue };
        // Texels count from the start of the buffer, which host memory need not align.
        let offset = Formula::from(Symbol::Offset { offset_of: data.name.clone() });
        conditions.extend(tensor.direction().map(|_| offset.is_multiple_of(run.lanes.into())));
        let image = function.add_object(ObjectData { kind: ObjectKind::Texels(channel), ..data });
        function.rewrite(|builder, instruction| match (&instruction.op, instruction.result) {
            (Op::Load(access), Some(result)) if access.object == buffer => {
                let offset = access.indices[0].value;
                let bits = builder.integer(builder.ty(offset), run.lanes.ilog2());
                let texel = builder.binary(BinaryOp::Shr, offset, bits);
                let texel = builder.convert(texel, Scalar::I32);
                let read = Declaration::new("read_imageui", &[CType::texels(), Type::I32.into()]);
                let call = Op::Native(
                    read.expect("every image can be read").into(),
                    vec![Operand::Object(image), texel.into()],
                );
                let words = builder.compute(Type::new(Scalar::U32, 4), call);
                let channels = builder.convert(words, channel);
                let value = builder.bitcast(channels, run);
                builder.define(result, Op::Copy(value));
            }
            _ => builder.push(instruction),
        });
    }
    conditions
}

/// What every use of an object loads, if they all load the same type, aligned.
fn run_of(function: &Function, object: Object) -> Option<Type> {
    let uses = function.body.walk().filter(|it| it.op.objects().contains(&&object));
    let mut runs = uses.map(|Instruction { op, result, .. }| match op {
        Op::Load(access) if access.is_aligned => result.map(|it| function.ty(it)),
        _ => None,
    });
    runs.all_equal_value().ok()?
}

fn channel(run: Type) -> Option<Scalar> {
    let is_whole = run.lanes.is_power_of_two() && run.scalar != Scalar::Bool;
    let mut channels = [Scalar::U8, Scalar::U16, Scalar::U32].into_iter();
    channels.find(|channel| is_whole && 4 * channel.size() == run.padded_size())
}
