//! Calls of OpenCL's built-in functions, by their mangled names.

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::intrinsics::Intrinsic;
use inkwell::module::Module;
use inkwell::types::{BasicType, FunctionType};
use inkwell::values::{BasicMetadataValueEnum, BasicValueEnum, FunctionValue};

use super::body::Writer;
use super::freeze::freeze;
use super::instructions::{self, Instruction};
use super::types::parameter_type;
use super::{Built, Form};
use crate::builtin::{AddressSpace, CType, Declaration, Effect};
use crate::ir::{Operand, Value};

pub const SPIR_FUNCTION: u32 = 75;

impl<'c> Writer<'c, '_> {
    pub fn call(
        &self,
        declaration: &Declaration,
        operands: &[Operand],
        result: Option<Value>,
    ) -> Built<Option<BasicValueEnum<'c>>> {
        let arguments = operands.iter().map(|operand| self.argument(operand));
        let mut arguments: Vec<_> = arguments.collect::<Built<_>>()?;
        let callee = match Instruction::of(declaration).filter(|_| self.form == Form::Spirv) {
            Some(instruction) => {
                let operands = instruction.operands.iter().map(|operand| match *operand {
                    instructions::Operand::Argument(position) => arguments[position],
                    instructions::Operand::Word(word) => {
                        self.context.i32_type().const_int(word.into(), false).into()
                    }
                });
                arguments = operands.collect();
                let (symbol, parameters) = instruction.function(declaration);
                self.callee(declaration, &symbol, &parameters)
            }
            None => self.callee(declaration, &declaration.mangled(), declaration.parameters()),
        };
        let name = result.map_or("", |result| self.name(result));
        let call = self.builder.build_call(callee, &arguments, name)?;
        call.set_call_convention(callee.get_call_conventions());
        Ok(call.try_as_basic_value().basic())
    }

    fn callee(
        &self,
        declaration: &Declaration,
        symbol: &str,
        parameters: &[CType],
    ) -> FunctionValue<'c> {
        let context = self.context;
        if declaration.is_multiply_add() {
            let ty = parameter_type(context, declaration.result());
            let intrinsic = Intrinsic::find("llvm.fmuladd").expect("LLVM has it");
            return intrinsic.get_declaration(self.module, &[ty]).expect("it takes any float type");
        }
        let callee = declare(self.module, symbol, || {
            let parameters: Vec<_> =
                parameters.iter().map(|ty| parameter_type(context, ty).into()).collect();
            match declaration.result() {
                CType::Void => context.void_type().fn_type(&parameters, false),
                ty => parameter_type(context, ty).fn_type(&parameters, declaration.is_variadic()),
            }
        });
        callee.add_attribute(AttributeLoc::Function, attribute(context, "nounwind"));
        if declaration.effect() == Effect::Collective {
            callee.add_attribute(AttributeLoc::Function, attribute(context, "convergent"));
        }
        callee
    }

    fn argument(&self, operand: &Operand) -> Built<BasicMetadataValueEnum<'c>> {
        Ok(match operand {
            Operand::Value(value) => self.value(*value)?.into(),
            Operand::Object(object) => self.objects[object].into(),
            Operand::Element(access) => self.address(access)?.into(),
            Operand::Text(text) => {
                let bytes: BasicValueEnum = self.context.const_string(text.as_bytes(), true).into();
                let array = self.global("text", AddressSpace::Constant, bytes, 1);
                // SPIR-V wants a pointer to the first byte, which LLVM would fold to one to the array.
                let zero = self.context.i64_type().const_zero();
                let first = freeze(&self.builder, zero.into()).into_int_value();
                self.element(bytes.get_type(), array, &[zero, first])?.into()
            }
        })
    }
}

/// The function of this name, which is declared if it is the first call.
pub fn declare<'c>(
    module: &Module<'c>,
    name: &str,
    ty: impl FnOnce() -> FunctionType<'c>,
) -> FunctionValue<'c> {
    module.get_function(name).unwrap_or_else(|| {
        let function = module.add_function(name, ty(), None);
        function.set_call_conventions(SPIR_FUNCTION);
        function
    })
}

pub fn attribute(context: &Context, name: &str) -> Attribute {
    context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0)
}
