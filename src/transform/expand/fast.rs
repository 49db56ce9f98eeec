//! What [`crate::types::FloatMode::Fast`] allows: reciprocals, and the device's own functions.

use foldhash::HashSet;

use super::real;
use crate::builtin::Builtin;
use crate::ir::{BinaryOp, Block, Function, Op, Value};
use crate::types::Scalar;

/// The functions whose `native_` forms still cover their whole range.
const NATIVE: [&str; 8] = ["exp", "exp2", "exp10", "log", "log2", "log10", "rsqrt", "sqrt"];

pub fn loosen(function: &mut Function) {
    let mut repeated = HashSet::default();
    find_repeated_divisors(&function.body, &mut HashSet::default(), &mut repeated);
    function.rewrite(|b, mut instruction| {
        match (&mut instruction.op, instruction.result.map(|result| (result, b.ty(result).scalar)))
        {
            (&mut Op::Binary(BinaryOp::Div, x, y), Some((result, scalar)))
                if scalar.is_float() && repeated.contains(&result) =>
            {
                let one = real(b, y, 1.0);
                instruction.op = Op::Binary(BinaryOp::Mul, x, b.binary(BinaryOp::Div, one, y));
            }
            (Op::Builtin(builtin, _), Some((_, Scalar::F32)))
                if NATIVE.contains(&builtin.name()) =>
            {
                *builtin =
                    Builtin::named(&format!("native_{}", builtin.name())).unwrap_or(*builtin);
            }
            _ => {}
        }
        b.push(instruction);
    });
}

/// Finds the quotients whose divisor is not among the values that `vary` in their innermost loop,
/// so that its reciprocal can be worked out once.
fn find_repeated_divisors(block: &Block, vary: &mut HashSet<Value>, found: &mut HashSet<Value>) {
    for instruction in &block.instructions {
        match &instruction.op {
            Op::Binary(BinaryOp::Div, _, divisor) if !vary.contains(divisor) => {
                found.extend(instruction.result);
            }
            Op::If { then, otherwise, .. } => {
                [then, otherwise]
                    .into_iter()
                    .for_each(|arm| find_repeated_divisors(arm, vary, found));
            }
            op => {
                for body in op.blocks() {
                    find_repeated_divisors(body, &mut HashSet::default(), found);
                }
            }
        }
        vary.extend(instruction.result);
    }
}
