//! Gives `bool`s in memory, and `bool` and `f16` arguments, the integer types that hosts see.

use std::mem;

use super::operations::{number, truth};
use crate::diagnostic::Span;
use crate::ir::{Builder, Function, Instruction, Object, Op, Operand, Origin, ValueData};
use crate::types::Scalar;

pub fn lower(function: &mut Function) {
    lower_arguments(function);
    let is_bytes = |function: &Function, object: Object| {
        let data = &function[object];
        data.element.scalar == Scalar::Bool && !data.is_variable()
    };
    function.rewrite(|b, instruction| match (instruction.op, instruction.result) {
        (Op::Load(access), Some(result)) if is_bytes(b, access.object) => {
            let bytes = b.compute(b.ty(result).with_scalar(Scalar::U8), Op::Load(access));
            let value = truth(b, bytes);
            b.define(result, Op::Copy(value));
        }
        (Op::Store(access, value), _) if is_bytes(b, access.object) => {
            let bytes = number(b, value, Scalar::U8);
            b.store(access, bytes);
        }
        (op, _) => b.push(Instruction { op, ..instruction }),
    });
    for object in function.objects() {
        if is_bytes(function, object) {
            function[object].element.scalar = Scalar::U8;
        }
    }
}

fn lower_arguments(function: &mut Function) {
    let (mut parameters, body) =
        (mem::take(&mut function.parameters), mem::take(&mut function.body));
    let mut b = Builder::new(function, Span::default());
    for parameter in &mut parameters {
        let &mut Operand::Value(value) = parameter else { continue };
        let ty = b.ty(value);
        if !matches!(ty.scalar, Scalar::Bool | Scalar::F16) {
            continue;
        }
        let old =
            mem::replace(&mut b[value], ValueData { ty, origin: Origin::Computed, name: None });
        let bits = b.add_value(ValueData { ty: ty.with_scalar(ty.scalar.unsigned()), ..old });
        let decoded =
            if ty.scalar == Scalar::Bool { truth(&mut b, bits) } else { b.bitcast(bits, ty) };
        b.define(value, Op::Copy(decoded));
        *parameter = bits.into();
    }
    b.append(body);
    function.body = b.finish();
    function.parameters = parameters;
}
