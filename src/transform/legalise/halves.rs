//! Lets a kernel that only moves and converts `f16`s run without `cl_khr_fp16`.
//!
//! Such a kernel holds their bits in `u16`s, and converts with `vload_half` and `vstore_half`.

use super::{argument, native, replace};
use crate::builtin::{AddressSpace, CType};
use crate::ir::{Access, Builder, Function, Instruction, Op, Operand, Value};
use crate::transform::bits::{hold_as_bits, mentions};
use crate::types::Scalar::{F16, F32, U64};

pub fn lower(function: &mut Function) {
    if !mentions(function, F16) {
        return;
    }
    let has_arithmetic =
        function.body.walk().any(|instruction| is_arithmetic(function, instruction));
    // Going through `f32` is exact from `f16`, and an integer that it rounds overflows anyway.
    replace(function, |b, op, result| {
        let &Op::Convert(x) = op else { return None };
        match (b.ty(x).scalar, b.ty(result).scalar) {
            (F16, F16) => Some(x),
            (F16, to) => {
                let single = if has_arithmetic { b.convert(x, F32) } else { widen(b, x) };
                Some(b.convert(single, to))
            }
            (from, F16) => {
                let x = b.convert(x, from.max(F32));
                Some(if has_arithmetic { b.convert(x, F16) } else { narrow(b, x) })
            }
            _ => None,
        }
    });
    if !has_arithmetic {
        hold_as_bits(function, F16);
    }
}

fn is_arithmetic(function: &Function, instruction: &Instruction) -> bool {
    let is_half = |value| function.ty(value).scalar == F16;
    matches!(instruction.op, Op::Unary(..) | Op::Binary(..) | Op::Compare(..) | Op::Native(..))
        && instruction.uses().chain(instruction.result).any(is_half)
}

fn widen(b: &mut Builder, x: Value) -> Value {
    let bits = b.variable("bits", x);
    let (name, place) = transfer(b, "vload", Access::variable(bits));
    native(b, &name, place).expect("a load has a result")
}

fn narrow(b: &mut Builder, x: Value) -> Value {
    let zero = b.zero(b.ty(x).with_scalar(F16));
    let bits = b.variable("bits", zero);
    let (name, place) = transfer(b, "vstore", Access::variable(bits));
    native(b, &name, [vec![argument(b, x)], place].concat());
    b.read(bits)
}

/// The name of the function that loads or stores all of a variable, and its last two arguments.
fn transfer(b: &mut Builder, verb: &str, variable: Access) -> (String, Vec<(Operand, CType)>) {
    let name = format!("{verb}_{}", b[variable.object].element.opencl_name());
    let offset = b.zero(U64.into());
    let pointer = (Operand::Element(variable), CType::pointer(AddressSpace::Private, F16));
    (name, vec![argument(b, offset), pointer])
}
