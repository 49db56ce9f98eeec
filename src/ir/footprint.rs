//! How much of an object one instruction touches.

use super::{Access, Function, Instruction, Object, Op, Operand, Value};
use crate::builtin::Effect;
use crate::types::Type;

impl Function {
    /// How many elements along the last axis an access touches when it moves a value of type `ty`.
    pub fn run_length(&self, access: &Access, ty: Type) -> u8 {
        (access.skip + ty.lanes).div_ceil(self[access.object].element.lanes)
    }

    /// The bytes to which an array must be aligned for the sake of its aligned runs, if it has any.
    pub fn run_alignment(&self, array: Object) -> Option<usize> {
        let is_aligned = |access: &Access| access.object == array && access.is_aligned;
        let runs = self.body.walk().filter(|it| it.op.access().is_some_and(is_aligned));
        runs.filter_map(|run| Some(self.ty(run.moved()?).padded_size())).max()
    }

    /// The elements along the last axis that a load or a store moves, and 1 for anything else.
    pub fn elements_touched(&self, instruction: &Instruction) -> u8 {
        let moved = instruction.op.access().zip(instruction.moved());
        moved.map_or(1, |(access, value)| self.run_length(access, self.ty(value)))
    }
}

impl Instruction {
    /// The value that it loads or stores.
    pub fn moved(&self) -> Option<Value> {
        match self.op {
            Op::Load(_) => self.result,
            Op::Store(_, value) => Some(value),
            _ => None,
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
