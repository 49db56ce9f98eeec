//! Checks the index arithmetic that could make two iterations of a `forall` meet by wrapping.

use crate::analysis::races;
use crate::ir::{BinaryOp, Builder, Comparison, Function, Op, Value};
use crate::signature::{Fault, Interface};
use crate::types::{Scalar, Type};

/// Makes it a fault for such arithmetic to wrap. A launch condition nearly always settles that.
pub fn check_wraps(function: &mut Function, interface: &Interface) {
    let values = races(function, interface).must_not_wrap;
    function.rewrite(|builder, instruction| {
        let checked = instruction.result.filter(|result| values.contains(result));
        let ideal = checked.map(|result| (result, widened(builder, &instruction.op)));
        builder.push(instruction);
        let Some((result, ideal)) = ideal else { return };
        let actual = builder.convert(result, Scalar::I64);
        let mut condition = builder.compare(Comparison::Eq, actual, ideal);
        if builder.ty(condition).is_vector() {
            condition = builder.builtin("all", Type::BOOL, &[condition]);
        }
        builder.run(Op::Check { condition, fault: Fault::IndexWraps, details: None });
    });
}

/// The result of an operation on 32 bits, had it 64.
fn widened(builder: &mut Builder, op: &Op) -> Value {
    let wide: Vec<_> = op.values().into_iter().map(|&it| saturated(builder, it)).collect();
    match *op {
        Op::Unary(operator, _) => builder.unary(operator, wide[0]),
        Op::Binary(BinaryOp::Shl, ..) => {
            let ty = builder.ty(wide[1]);
            let mask = builder.integer(ty, 31);
            let count = builder.binary(BinaryOp::And, wide[1], mask);
            builder.binary(BinaryOp::Shl, wide[0], count)
        }
        Op::Binary(operator, ..) => builder.binary(operator, wide[0], wide[1]),
        _ => wide[0],
    }
}

/// The nearest `i64`, so that a large `u64` does not pass for a small negative number.
fn saturated(builder: &mut Builder, mut value: Value) -> Value {
    let ty = builder.ty(value);
    if ty.scalar == Scalar::U64 {
        let limit = builder.integer(ty, i64::MAX);
        value = builder.binary(BinaryOp::Min, value, limit);
    }
    builder.convert(value, Scalar::I64)
}
