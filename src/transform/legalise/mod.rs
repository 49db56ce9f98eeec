//! Settles whatever OpenCL lacks, spells differently or leaves open, so that back ends only
//! translate.
//!
//! Afterwards:
//!
//! - Every call is an [`Op::Native`]. One of `mad` is a multiply and an add that should fuse.
//! - A conversion never involves `bool`, and one from a float to an integer is in range.
//! - `bool`s are never compared, and only values and variables hold them: memory and arguments
//!   have bytes. There is no `f16` unless the kernel does arithmetic in it, and never an argument.
//! - Floats have no `Min`, `Max` or `Rem`, and no lane is chosen at run time.
//! - An access moves one whole element, or a run of scalar ones. Only a variable has an initial
//!   value.
//! - There are no copies, and no unused values.

mod arrays;
mod calls;
mod contract;
mod doubles;
mod groups;
mod halves;
mod operations;
mod storage;
mod sub_groups;
mod tidy;

use crate::builtin::{CType, Declaration};
use crate::ir::{Builder, Function, Instruction, Kernel, Op, Operand, Value};
use crate::types::FloatMode;

/// Takes a kernel that is guarded and laid out. Its parameters keep their order.
pub fn legalise(kernel: &mut Kernel, float: FloatMode) {
    sub_groups::lower(kernel);
    groups::lower(kernel);
    let function = &mut kernel.function;
    calls::lower(function);
    arrays::lower(function);
    halves::lower(function);
    tidy::tidy(function);
    operations::lower(function, float);
    doubles::narrow_calls(function);
    storage::lower(function);
    tidy::tidy(function);
    contract::contract_dots(function);
    if float != FloatMode::Strict {
        contract::contract(function);
    }
}

/// Replaces each instruction for which `rule` builds another way to its result.
fn replace(
    function: &mut Function,
    mut rule: impl FnMut(&mut Builder, &Op, Value) -> Option<Value>,
) {
    function.rewrite(|b, instruction| {
        let result = instruction.result;
        match result.and_then(|result| rule(b, &instruction.op, result)) {
            Some(value) => b.push(Instruction { op: Op::Copy(value), ..instruction }),
            None => b.push(instruction),
        }
    });
}

/// Calls the overload that takes arguments of these types, and gives its result if it has one.
fn native(b: &mut Builder, name: &str, arguments: Vec<(Operand, CType)>) -> Option<Value> {
    let (operands, types): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
    let declaration = Declaration::new(name, &types)
        .unwrap_or_else(|error| unreachable!("the checker accepts only real calls, but {error}"));
    let result = declaration.result().value().map(|ty| b.computed(ty, None));
    b.push(Instruction { result, op: Op::Native(declaration.into(), operands), span: b.span });
    result
}

fn argument(function: &Function, value: Value) -> (Operand, CType) {
    (value.into(), function.ty(value).into())
}

/// Calls a function of values that has a result.
fn compute(b: &mut Builder, name: &str, arguments: &[Value]) -> Value {
    let arguments = arguments.iter().map(|&value| argument(b, value)).collect();
    native(b, name, arguments).expect("the function has a result")
}
