//! LLVM's types for Quern's and OpenCL's.

use inkwell::context::Context;
use inkwell::types::{BasicType, BasicTypeEnum, IntType};

use super::handles;
use crate::builtin::{AddressSpace, CType};
use crate::types::{Scalar, Type};

pub fn value_type(context: &Context, ty: Type) -> BasicTypeEnum<'_> {
    let lanes = ty.lanes.into();
    let float = match ty.scalar {
        Scalar::F16 => context.f16_type(),
        Scalar::F32 => context.f32_type(),
        Scalar::F64 => context.f64_type(),
        _ if ty.is_vector() => return bits_type(context, ty.scalar).vec_type(lanes).into(),
        _ => return bits_type(context, ty.scalar).into(),
    };
    if ty.is_vector() { float.vec_type(lanes).into() } else { float.into() }
}

/// The integer type with as many bits as a scalar has in a register.
pub fn bits_type(context: &Context, scalar: Scalar) -> IntType<'_> {
    match scalar.size() {
        _ if scalar == Scalar::Bool => context.bool_type(),
        1 => context.i8_type(),
        2 => context.i16_type(),
        4 => context.i32_type(),
        _ => context.i64_type(),
    }
}

/// Arrays within arrays. An empty axis gets one element, since SPIR-V has no empty arrays.
pub fn array_type<'c>(context: &'c Context, element: Type, shape: &[usize]) -> BasicTypeEnum<'c> {
    let wrap =
        |inner: BasicTypeEnum<'c>, &extent: &usize| inner.array_type(extent.max(1) as u32).into();
    shape.iter().rev().fold(value_type(context, element), wrap)
}

pub fn parameter_type<'c>(context: &'c Context, ty: &CType) -> BasicTypeEnum<'c> {
    match ty {
        CType::Value(ty) => value_type(context, *ty),
        CType::Pointer(pointer) => context.ptr_type(address_space(pointer.space)).into(),
        CType::Image(image) => handles::image_type(context, *image).into(),
        CType::Sampler => handles::sampler_type(context).into(),
        _ => unreachable!("nothing that Quern emits takes `{ty}`"),
    }
}

pub fn address_space(space: AddressSpace) -> inkwell::AddressSpace {
    (space as u16).into()
}
