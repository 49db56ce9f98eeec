//! Images and samplers, whose target extension types inkwell does not know.
//!
//! It panics when it classifies one, so they travel in its wrappers for pointers, which it passes
//! to LLVM unexamined. They are only ever parameters and arguments.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ptr;

use inkwell::builder::Builder;
use inkwell::context::Context;
use inkwell::llvm_sys::core::{
    LLVMBuildCall2, LLVMGetParam, LLVMGlobalSetMetadata, LLVMMDNodeInContext2,
    LLVMSetInstructionCallConv, LLVMTargetExtTypeInContext, LLVMValueAsMetadata,
};
use inkwell::llvm_sys::prelude::LLVMTypeRef;
use inkwell::module::Module;
use inkwell::types::{AsTypeRef, PointerType};
use inkwell::values::{AsValueRef, BasicMetadataValueEnum, FunctionValue, PointerValue};

use super::calls::{SPIR_FUNCTION, declare};
use crate::builtin::{ImageAccess, ImageType};
use crate::types::Sampler;

pub fn image_type(context: &Context, image: ImageType) -> PointerType<'_> {
    const BUFFER: u32 = 5;
    let shape = if image.is_buffer() { BUFFER } else { u32::from(image.dimensions()) - 1 };
    let is_written = image.access() == ImageAccess::WriteOnly;
    // The operands of `OpTypeImage`: dimensions, depth, arrayed, multisampled, sampled, format, access.
    let mut operands = [shape, 0, image.is_array().into(), 0, 0, 0, is_written.into()];
    extension_type(context, c"spirv.Image", &mut [context.void_type().as_type_ref()], &mut operands)
}

pub fn sampler_type(context: &Context) -> PointerType<'_> {
    extension_type(context, c"spirv.Sampler", &mut [], &mut [])
}

fn extension_type<'c>(
    context: &'c Context,
    name: &CStr,
    types: &mut [LLVMTypeRef],
    numbers: &mut [u32],
) -> PointerType<'c> {
    let (type_count, number_count) = (types.len() as u32, numbers.len() as u32);
    // SAFETY: each array comes with its own length, and LLVM copies both.
    unsafe {
        PointerType::new(LLVMTargetExtTypeInContext(
            context.raw(),
            name.as_ptr(),
            types.as_mut_ptr(),
            type_count,
            numbers.as_mut_ptr(),
            number_count,
        ))
    }
}

/// A parameter that is a buffer, an image or a sampler.
pub fn parameter(function: FunctionValue<'_>, position: u32) -> PointerValue<'_> {
    assert!(position < function.count_params());
    // SAFETY: the function has that many parameters.
    unsafe { PointerValue::new(LLVMGetParam(function.as_value_ref(), position)) }
}

/// A constant sampler, made as clang makes one.
pub fn sampler<'c>(
    context: &'c Context,
    module: &Module<'c>,
    builder: &Builder<'c>,
    sampler: Sampler,
) -> PointerValue<'c> {
    let ty = sampler_type(context).fn_type(&[context.i32_type().into()], false);
    let initialiser = declare(module, "__translate_sampler_initializer", || ty).as_value_ref();
    let mut bits = context.i32_type().const_int(sampler.opencl_bits().into(), false).as_value_ref();
    let (builder, ty, bits) = (builder.as_mut_ptr(), ty.as_type_ref(), ptr::from_mut(&mut bits));
    // SAFETY: the builder is in a block, and the one argument is of the type that the function takes.
    unsafe {
        let call = LLVMBuildCall2(builder, ty, initialiser, bits, 1, c"sampler".as_ptr());
        LLVMSetInstructionCallConv(call, SPIR_FUNCTION);
        PointerValue::new(call)
    }
}

/// Attaches a list to a function. Inkwell's way passes the node as a value, which turns a list of
/// one constant into the constant itself, and LLVM then crashes on it.
pub fn attach(
    function: FunctionValue<'_>,
    context: &Context,
    key: &str,
    items: &[BasicMetadataValueEnum<'_>],
) {
    // SAFETY: the items are constants or metadata, and the array comes with its own length.
    unsafe {
        let mut items: Vec<_> =
            items.iter().map(|item| LLVMValueAsMetadata(item.as_value_ref())).collect();
        let node = LLVMMDNodeInContext2(context.raw(), items.as_mut_ptr(), items.len());
        LLVMGlobalSetMetadata(function.as_value_ref(), context.get_kind_id(key), node);
    }
}
