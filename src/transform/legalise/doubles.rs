//! Gives some functions of `f64` four lanes at a time.
//!
//! With AVX-512, PoCL 3.1's wider forms are wrong for a subnormal, and can be for the lanes beside it.

use itertools::Itertools;

use super::{compute, replace};
use crate::ir::{Function, Op, Operand};
use crate::types::Scalar;

const FAULTY: [&str; 6] = ["fmod", "pow", "pown", "powr", "remainder", "rootn"];
const LANES: u8 = 4;

pub fn narrow_calls(function: &mut Function) {
    replace(function, |b, op, result| {
        let (Op::Native(declaration, operands), ty) = (op, b.ty(result)) else { return None };
        let name = declaration.name();
        if ty.scalar != Scalar::F64 || ty.lanes <= LANES || !FAULTY.contains(&name) {
            return None;
        }
        let &[Operand::Value(x), Operand::Value(y)] = &operands[..] else {
            unreachable!("each takes two vectors")
        };
        let parts = (0..ty.lanes).step_by(LANES.into()).map(|first| {
            let arguments = [x, y].map(|it| b.swizzle(it, first..first + LANES));
            compute(b, name, &arguments)
        });
        let parts = parts.collect_vec();
        Some(b.concatenate(&parts))
    });
}
