//! Widens each single `f16` as a lane of a vector.
//!
//! PoCL has the processor's instruction only for vectors. For a scalar it runs some twenty others.

use crate::ir::{Function, Op};
use crate::types::{Scalar, Type};

const LANES: u8 = 4;

pub fn widen_in_vectors(function: &mut Function) {
    function.rewrite(|builder, instruction| match (instruction.result, &instruction.op) {
        (Some(result), &Op::Convert(half))
            if builder.ty(half) == Scalar::F16.into() && builder.ty(result) == Type::F32 =>
        {
            let halves = builder.splat(half, LANES);
            let singles = builder.convert(halves, Scalar::F32);
            let single = builder.lane(singles, 0);
            builder.define(result, Op::Copy(single));
        }
        _ => builder.push(instruction),
    });
}
