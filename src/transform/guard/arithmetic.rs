//! Defines the divisions and shifts that C leaves undefined.

use super::Guard;
use crate::ir::{BinaryOp, Builder, Comparison, Op, UnaryOp, Value};
use crate::signature::Fault;
use crate::types::Type;

impl Guard<'_> {
    /// An operation that means what `Op::Binary(op, a, b)` does on integers, and cannot trap.
    pub(super) fn arithmetic(
        &mut self,
        builder: &mut Builder,
        op: BinaryOp,
        a: Value,
        b: Value,
    ) -> Op {
        let ty = builder.ty(a);
        match op {
            BinaryOp::Shl | BinaryOp::Shr => {
                let mask = builder.integer(ty, ty.scalar.bits() - 1);
                Op::Exact(op, a, builder.binary(BinaryOp::And, b, mask))
            }
            BinaryOp::Div | BinaryOp::Rem => {
                let is_awkward = is_awkward(builder, b);
                if builder.as_integer(is_awkward) == Some(0) {
                    Op::Exact(op, a, b)
                } else if ty.is_vector() {
                    self.refuse_zero(builder, b);
                    let one = builder.integer(ty, 1);
                    let divisor = builder.select(is_awkward, one, b);
                    let usual = builder.exact(op, a, divisor);
                    let if_true = by_minus_one(builder, op, a);
                    Op::Select { condition: is_awkward, if_true, if_false: usual }
                } else {
                    let then = builder.yielding(|builder| {
                        self.refuse_zero(builder, b);
                        by_minus_one(builder, op, a)
                    });
                    let otherwise = builder.yielding(|builder| builder.exact(op, a, b));
                    Op::If { condition: is_awkward, then, otherwise }
                }
            }
            _ => Op::Binary(op, a, b),
        }
    }

    fn refuse_zero(&mut self, builder: &mut Builder, divisor: Value) {
        let zero = builder.zero(builder.ty(divisor));
        let mut is_zero = builder.compare(Comparison::Eq, divisor, zero);
        if !self.faults.are_checked() || builder.as_integer(is_zero) == Some(0) {
            return;
        }
        if builder.ty(divisor).is_vector() {
            is_zero = builder.builtin("any", Type::BOOL, &[is_zero]);
        }
        builder.when(is_zero, |builder| {
            let site = self.site(builder, Fault::Division);
            self.claim(builder, site, None);
        });
    }
}

/// Whether a divisor is 0 or -1, on which hardware can trap.
fn is_awkward(builder: &mut Builder, divisor: Value) -> Value {
    let ty = builder.ty(divisor);
    let unsigned = builder.convert(divisor, ty.scalar.unsigned());
    let one = builder.integer(builder.ty(unsigned), 1);
    if ty.scalar.is_unsigned() {
        return builder.compare(Comparison::Lt, unsigned, one);
    }
    let next = builder.binary(BinaryOp::Add, unsigned, one);
    builder.compare(Comparison::Le, next, one)
}

/// The result for a divisor of -1. It does for 0 too, after which results are unspecified.
fn by_minus_one(builder: &mut Builder, op: BinaryOp, dividend: Value) -> Value {
    let ty = builder.ty(dividend);
    if op == BinaryOp::Div && ty.scalar.is_signed() {
        builder.unary(UnaryOp::Neg, dividend)
    } else {
        builder.zero(ty)
    }
}
