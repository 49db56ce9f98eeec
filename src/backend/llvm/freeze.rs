//! Hides values from LLVM's own rewrites, where those go wrong for SPIR-V.
//!
//! A `freeze` of a defined value is that value, and leaves no trace in SPIR-V.

#![allow(unsafe_code)]

use inkwell::builder::Builder;
use inkwell::llvm_sys::core::LLVMBuildFreeze;
use inkwell::module::Module;
use inkwell::values::{
    AsValueRef, BasicValue, BasicValueEnum, InstructionOpcode, InstructionValue,
};

pub fn freeze<'c>(builder: &Builder<'c>, value: BasicValueEnum<'c>) -> BasicValueEnum<'c> {
    // SAFETY: callers have put the builder in a block, and the result has the type of `value`.
    unsafe {
        BasicValueEnum::new(LLVMBuildFreeze(
            builder.as_mut_ptr(),
            value.as_value_ref(),
            c"".as_ptr(),
        ))
    }
}

/// Keeps each change of an integer's width apart from the one before it. The code generator would
/// merge the two and lose track of the types: some pairs come out wrong, and some end the process.
pub fn separate_resizes(module: &Module) {
    let is_resize = |instruction: InstructionValue| {
        use InstructionOpcode::{SExt, Trunc, ZExt};
        matches!(instruction.get_opcode(), SExt | Trunc | ZExt)
    };
    let builder = module.get_context().create_builder();
    let blocks = module.get_functions().flat_map(|function| function.get_basic_blocks());
    for resize in blocks.flat_map(|block| block.get_instructions()).filter(|&it| is_resize(it)) {
        if let Some(operand) = resize.get_operand(0).and_then(|operand| operand.value())
            && operand.as_instruction_value().is_some_and(is_resize)
        {
            builder.position_before(&resize);
            resize.set_operand(0, freeze(&builder, operand));
        }
    }
}
