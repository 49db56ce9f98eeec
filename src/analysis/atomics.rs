//! Finds atomics on private arrays, which OpenCL does not have.
//!
//! The checker refuses those that it can see. A helper's parameter shows its memory only once inlined.

use crate::builtin::Effect;
use crate::diagnostic::{Code, Diagnostic};
use crate::ir::{Function, Instruction, ObjectKind, Op};

pub fn atomics(function: &Function) -> Vec<Diagnostic> {
    let refuse = |Instruction { op, span, .. }: &Instruction| {
        let Op::Builtin(builtin, _) = op else { return None };
        let array = &function[op.access()?.object];
        (builtin.effect() == Effect::Atomic && array.kind == ObjectKind::Private).then(|| {
            let message =
                format!("`{}` takes an element of a tensor or of `local` memory", builtin.name());
            Diagnostic::new(Code::Arguments, message)
                .label(*span, format!("a call gives this the private array `{}`", array.name))
                .label(array.span, "declared here")
                .hint("no other work-item can see it, so a plain assignment will do")
        })
    };
    function.body.walk().filter_map(refuse).collect()
}
