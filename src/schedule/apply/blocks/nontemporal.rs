//! Stores large results past the caches, which spares reading each line before overwriting it.

use std::mem;

use crate::ir::{Access, BinaryOp, Block, Builder, Comparison, Function, Object, Op, Value};
use crate::schedule::decisions::Stores;
use crate::schedule::product;
use crate::schedule::survey::effects::results;
use crate::transform::stage::size;
use crate::types::{Formula, Operator, Scalar, Type};

/// A result this large would have left any cache before the next stage read it.
const LARGE_BYTES: i64 = 32 << 20;
/// No shorter vector has a non-temporal store.
const NARROWEST_BYTES: usize = 16;

/// Does so for the vectors that each iteration of a loop with this `step` stores to a result, wherever
/// they are aligned. The last axes must be contiguous.
pub fn store_past_caches(function: &mut Function, step: u32, stores: Stores) {
    let results = results(function, &function.body);
    function.rewrite(|builder, mut instruction| {
        if let Op::For(repeat) = &mut instruction.op
            && repeat.step as u32 == step
        {
            repeat.body = store_within(builder, mem::take(&mut repeat.body), &results, stores);
        }
        builder.push(instruction);
    });
}

/// Only whole lines gain, so what is stored under a condition is left alone.
fn store_within(builder: &mut Builder, body: Block, results: &[Object], stores: Stores) -> Block {
    builder.block(|builder| {
        for mut instruction in body.instructions {
            match &mut instruction.op {
                &mut Op::Store(ref access, value)
                    if results.contains(&access.object)
                        && builder[access.object].may_be_packed()
                        && access.is_inside()
                        && can_bypass(builder.ty(value)) =>
                {
                    store(builder, access.clone(), value, stores);
                    continue;
                }
                Op::For(inner) => {
                    inner.body = store_within(builder, mem::take(&mut inner.body), results, stores)
                }
                _ => {}
            }
            builder.push(instruction);
        }
    })
}

fn can_bypass(ty: Type) -> bool {
    !matches!(ty.scalar, Scalar::Bool | Scalar::F16)
        && ty.lanes.is_power_of_two()
        && (NARROWEST_BYTES..=64).contains(&ty.padded_size())
}

fn store(builder: &mut Builder, access: Access, value: Value, stores: Stores) {
    let u32 = Type::from(Scalar::U32);
    let address = builder.compute(u32, Op::Address(access.clone()));
    let mask = builder.integer(u32, builder.ty(value).padded_size() as i128 - 1);
    let (misalignment, zero) = (builder.binary(BinaryOp::And, address, mask), builder.zero(u32));
    let mut condition = builder.compare(Comparison::Eq, misalignment, zero);
    if stores == Stores::NonTemporalWhenLarge {
        let is_large = is_large(builder, access.object);
        condition = builder.binary(BinaryOp::And, is_large, condition);
    }
    // Intel's runtime would merge the same store in both arms, into a plain one.
    let ty = builder.ty(value);
    let lanes = if ty.padded_size() > NARROWEST_BYTES { ty.lanes / 2 } else { ty.lanes };
    let then = builder.block(|builder| {
        for first in (0..ty.lanes).step_by(lanes.into()) {
            let piece = builder.swizzle(value, first..first + lanes);
            builder.run(Op::NonTemporalStore(
                Access { skip: access.skip + first, ..access.clone() },
                piece,
            ));
        }
    });
    let otherwise = builder.block(|builder| builder.store(access, value));
    builder.run(Op::If { condition, then, otherwise });
}

fn is_large(builder: &mut Builder, tensor: Object) -> Value {
    let data = &builder[tensor];
    let least = Formula::from(LARGE_BYTES / data.element.padded_size() as i64);
    // Capped at each step, since the other extents of an empty tensor can be anything.
    let capped = |so_far, &extent| {
        product([so_far, size(builder, extent)]).apply(Operator::Min, least.clone())
    };
    let elements = data.extents.iter().fold(1.into(), capped);
    let name = format!("{}_is_large", data.name);
    let flag = builder.launch(Type::I32, elements.apply(Operator::Ge, least));
    let (flag, zero) = (builder.named(flag, name), builder.i32(0));
    builder.compare(Comparison::Ne, flag, zero)
}
