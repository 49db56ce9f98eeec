//! Built-ins that LLVM's SPIR-V target gets wrong under OpenCL C's names, and that are therefore
//! called by the names of SPIR-V's own instructions.
//!
//! It gives an atomic the scope of one work-group. It leaves `atomic_min`, `atomic_max`,
//! `atomic_xchg` and `sub_group_barrier` as imports, which a driver need not resolve.

use crate::builtin::{CType, Declaration, Effect, mangle};
use crate::types::Scalar;

const DEVICE: u32 = 1;
const SUB_GROUP: u32 = 3;
const RELAXED: u32 = 0;
/// Sequentially consistent, in local and in global memory.
const FULL_FENCE: u32 = 0x310;

pub struct Instruction {
    name: &'static str,
    pub operands: Vec<Operand>,
}

pub enum Operand {
    /// The built-in's argument at this position.
    Argument(usize),
    /// A scope, or memory semantics.
    Word(u32),
}

impl Instruction {
    /// The one that must stand in for a built-in, if any must.
    pub fn of(builtin: &Declaration) -> Option<Self> {
        use Operand::{Argument, Word};
        if builtin.name() == "sub_group_barrier" {
            let operands = vec![Word(SUB_GROUP), Word(SUB_GROUP), Word(FULL_FENCE)];
            return Some(Self { name: "ControlBarrier", operands });
        }
        if builtin.effect() != Effect::Atomic {
            return None;
        }
        let (_, operation) = builtin.name().split_once('_')?;
        let name = match (operation, builtin.result().is_signed()) {
            ("add", _) => "AtomicIAdd",
            ("sub", _) => "AtomicISub",
            ("and", _) => "AtomicAnd",
            ("or", _) => "AtomicOr",
            ("xor", _) => "AtomicXor",
            ("min", true) => "AtomicSMin",
            ("min", false) => "AtomicUMin",
            ("max", true) => "AtomicSMax",
            ("max", false) => "AtomicUMax",
            ("xchg", _) => "AtomicExchange",
            ("cmpxchg", _) => "AtomicCompareExchange",
            _ => unreachable!("legalising leaves no `{}`", builtin.name()),
        };
        // OpenCL 1.2 allows no other scope or order, even in local memory.
        let mut operands = vec![Argument(0), Word(DEVICE), Word(RELAXED)];
        match operation {
            "cmpxchg" => operands.extend([Word(RELAXED), Argument(2), Argument(1)]),
            _ => operands.push(Argument(1)),
        }
        Some(Self { name, operands })
    }

    /// The symbol and the parameters of the function that LLVM turns into it.
    pub fn function(&self, builtin: &Declaration) -> (String, Vec<CType>) {
        let parameters = self.operands.iter().map(|operand| match *operand {
            Operand::Argument(position) => builtin.parameters()[position].clone(),
            Operand::Word(_) => Scalar::I32.into(),
        });
        let parameters: Vec<_> = parameters.collect();
        (mangle(&format!("__spirv_{}", self.name), &parameters), parameters)
    }
}
