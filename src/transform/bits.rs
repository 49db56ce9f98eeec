//! Replaces a float type that a device lacks with the integer of its size.

use crate::ir::{Function, Instruction, Op, Origin, Renaming};
use crate::types::{Constant, Scalar, Type};

/// Whether any value or object has lanes of this type.
pub fn mentions(function: &Function, scalar: Scalar) -> bool {
    function.values().any(|value| function.ty(value).scalar == scalar)
        || function.objects().any(|object| function[object].element.scalar == scalar)
}

/// The function must do nothing with `float`s but move them and take their bits.
pub fn hold_as_bits(function: &mut Function, float: Scalar) {
    let as_bits = |ty: Type| if ty.scalar == float { ty.with_scalar(float.unsigned()) } else { ty };
    let mut constants = Renaming::default();
    for value in function.values() {
        let ty = as_bits(function.ty(value));
        if let Origin::Constant(constant) = function[value].origin.clone() {
            let bits = function.constant(Constant::from_fn(ty, |lane| constant.lanes()[lane]));
            constants.values.insert(value, bits);
        } else {
            function[value].ty = ty;
        }
    }
    for object in function.objects() {
        function[object].element = as_bits(function[object].element);
    }
    function.body = constants.renamed(&function.body);
    function.rewrite(|b, instruction| match (&instruction.op, instruction.result) {
        (&Op::Bitcast(x), Some(result)) if b.ty(x) == b.ty(result) => {
            b.push(Instruction { op: Op::Copy(x), ..instruction });
        }
        _ => b.push(instruction),
    });
}
