//! Joins each float product, and each dot product, to the sum or difference that it feeds.
//!
//! Left to themselves, drivers fuse only within one expression of OpenCL C, and never from SPIR-V.

use foldhash::HashMap;

use super::tidy::tidy;
use super::{compute, replace};
use crate::ir::{BinaryOp, Function, Op, UnaryOp};

pub fn contract(function: &mut Function) {
    let uses = count_uses(function);
    // A product that something else needs must be rounded anyway, and the author's own `let` is
    // kept, as it is in C.
    let mut products = HashMap::default();
    replace(function, |b, op, result| {
        let is_float = b.ty(result).scalar.is_float();
        let &Op::Binary(op, left, right) = op else { return None };
        if is_float && op == BinaryOp::Mul && uses[result.index()] == 1 && b[result].name.is_none()
        {
            products.insert(result, (left, right));
        }
        let mut negate =
            |value| if op == BinaryOp::Sub { b.unary(UnaryOp::Neg, value) } else { value };
        let arguments = match (op, products.get(&left), products.get(&right)) {
            (BinaryOp::Add | BinaryOp::Sub, Some(&(x, y)), _) => [x, y, negate(right)],
            (BinaryOp::Add | BinaryOp::Sub, _, Some(&(x, y))) => [negate(x), y, left],
            _ => return None,
        };
        Some(compute(b, "mad", &arguments))
    });
    tidy(function);
}

/// No driver can see into a dot product, which is a built-in or assembly.
pub fn contract_dots(function: &mut Function) {
    if !function.body.walk().any(|instruction| matches!(instruction.op, Op::Dot { .. })) {
        return;
    }
    let (uses, mut dots) = (count_uses(function), HashMap::default());
    replace(function, |b, op, result| match *op {
        Op::Dot { words, signed, is_short, addend } => {
            if uses[result.index()] == 1 && b.as_integer(addend) == Some(0) {
                dots.insert(result, (words, signed, is_short));
            }
            None
        }
        Op::Binary(BinaryOp::Add, left, right) => {
            let either = [(right, left), (left, right)].into_iter();
            let mut found = either.filter_map(|(dot, addend)| Some((*dots.get(&dot)?, addend)));
            let ((words, signed, is_short), addend) = found.next()?;
            Some(b.compute(b.ty(result), Op::Dot { words, signed, is_short, addend }))
        }
        _ => None,
    });
    tidy(function);
}

fn count_uses(function: &Function) -> Vec<u32> {
    let mut uses = vec![0; function.values().len()];
    function.body.uses().for_each(|value| uses[value.index()] += 1);
    uses
}
