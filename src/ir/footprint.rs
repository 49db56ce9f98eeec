//! How much of an object one instruction touches.

use super::{Function, Instruction, Object, Op, Operand, Value};
use crate::builtin::Effect;

impl Function {
    /// The elements along the last axis that a load or a store moves, and 1 for anything else.
    pub fn elements_touched(&self, instruction: &Instruction) -> u8 {
        match (&instruction.op, instruction.result) {
            (Op::Load(access), Some(value)) => self.run_length(access, self.ty(value)),
            (Op::Store(access, value), _) => self.run_length(access, self.ty(*value)),
            _ => 1,
        }
    }
}

impl Op {
    /// The image and the coordinate of a write or an unsampled read. The coordinate's lanes are
    /// the axes, innermost first.
    pub fn texel(&self) -> Option<(Object, Value)> {
        let Op::Builtin(builtin, operands) = self else { return None };
        let is_access = matches!(builtin.effect(), Effect::ImageRead | Effect::ImageWrite);
        match operands[..] {
            [Operand::Object(image), Operand::Value(at), ..] if is_access => Some((image, at)),
            _ => None,
        }
    }
}
