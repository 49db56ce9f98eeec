//! Chooses the C type of each `bool` vector.
//!
//! OpenCL C has none. Its comparisons give 0 or -1 in signed lanes as wide as their operands', and
//! its selections want lanes as wide as their results'. A mask keeps the width of the comparison
//! that it comes from, and is converted only where it meets another.

use foldhash::HashMap;

use crate::ir::{Function, Instruction, Object, Op, Value};
use crate::types::{Scalar, Type};

#[derive(Default)]
pub struct Masks {
    values: HashMap<Value, Scalar>,
    variables: HashMap<Object, Scalar>,
}

impl Masks {
    pub fn new(function: &Function) -> Self {
        let mut masks = Self::default();
        // A variable that a loop carries is read before the store that settles its width.
        for _ in 0..2 {
            function.body.walk().for_each(|instruction| masks.visit(function, instruction));
        }
        masks
    }

    /// The type that a value has in C.
    pub fn value_type(&self, function: &Function, value: Value) -> Type {
        with_width(function.ty(value), self.values.get(&value))
    }

    /// The type that an object's elements have in C.
    pub fn element_type(&self, function: &Function, object: Object) -> Type {
        with_width(function[object].element, self.variables.get(&object))
    }

    fn visit(&mut self, function: &Function, instruction: &Instruction) {
        let inherited = || instruction.uses().find_map(|value| self.values.get(&value).copied());
        match (&instruction.op, instruction.result) {
            (op @ (Op::Declare { .. } | Op::Store(..)), _) => {
                if let Some(width) = inherited() {
                    self.variables.entry(*op.objects()[0]).or_insert(width);
                }
            }
            (op, Some(result)) if is_mask(function.ty(result)) => {
                let width = match op {
                    Op::Compare(_, a, _) => Some(function.ty(*a).scalar.signed()),
                    Op::Load(access) => self.variables.get(&access.object).copied(),
                    _ => inherited(),
                };
                self.values.extend(width.map(|width| (result, width)));
            }
            _ => {}
        }
    }
}

pub fn is_mask(ty: Type) -> bool {
    ty.scalar == Scalar::Bool && ty.is_vector()
}

fn with_width(ty: Type, width: Option<&Scalar>) -> Type {
    if is_mask(ty) { ty.with_scalar(width.copied().unwrap_or(Scalar::I32)) } else { ty }
}
