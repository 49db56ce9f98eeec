//! A kernel's function, with the metadata that describes its arguments.

use inkwell::attributes::AttributeLoc;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::values::FunctionValue;

use super::body::Writer;
use super::calls::attribute;
use super::types::{parameter_type, value_type};
use super::{Built, Form, handles};
use crate::backend::names::Namer;
use crate::builtin::{AddressSpace, CType};
use crate::ir::{Kernel, Operand};

const SPIR_KERNEL: u32 = 76;

pub fn define<'c>(
    context: &'c Context,
    module: &Module<'c>,
    kernel: &Kernel,
    form: Form,
) -> Built<()> {
    let function = &kernel.function;
    let types =
        kernel.arguments().iter().map(|ty| parameter_type(context, ty).into()).collect::<Vec<_>>();
    let llvm =
        module.add_function(&function.name, context.void_type().fn_type(&types, false), None);
    llvm.set_call_conventions(SPIR_KERNEL);
    for name in ["convergent", "nounwind"] {
        llvm.add_attribute(AttributeLoc::Function, attribute(context, name));
    }
    let names = Namer::default().parameters(function);
    describe(context, llvm, kernel, &names);

    let mut writer = Writer::new(context, module, function, llvm, form);
    let facts = itertools::izip!(0.., &function.parameters, &names, kernel.exclusive_buffers());
    for (position, parameter, name, is_exclusive) in facts {
        if is_exclusive {
            llvm.add_attribute(AttributeLoc::Param(position), attribute(context, "noalias"));
        }
        match *parameter {
            Operand::Object(object) => {
                let handle = handles::parameter(llvm, position);
                handle.set_name(name);
                writer.objects.insert(object, handle);
            }
            Operand::Value(value) => {
                let argument = llvm.get_nth_param(position).expect("it was just declared");
                argument.set_name(name);
                writer.values.insert(value, argument);
            }
            Operand::Element(_) | Operand::Text(_) => unreachable!("not a kind of parameter"),
        }
    }
    writer.finish()
}

fn describe<'c>(context: &'c Context, llvm: FunctionValue<'c>, kernel: &Kernel, names: &[String]) {
    let attach = |key, items: Vec<_>| handles::attach(llvm, context, key, &items);
    let number = |value: u32| context.i32_type().const_int(value.into(), false).into();
    let text = |value: &str| context.metadata_string(value).into();

    let arguments = kernel.arguments();
    let space = |ty: &CType| match ty {
        CType::Image(_) => AddressSpace::Global,
        _ => ty.address_space().unwrap_or(AddressSpace::Private),
    };
    attach("kernel_arg_addr_space", arguments.iter().map(|ty| number(space(ty) as u32)).collect());
    let access =
        |ty: &CType| ty.as_image().map_or("none".into(), |image| image.access().to_string());
    attach("kernel_arg_access_qual", arguments.iter().map(|ty| text(&access(ty))).collect());
    // The spelling without its qualifiers, which the other lists hold.
    let spellings = kernel.argument_types();
    for key in ["kernel_arg_type", "kernel_arg_base_type"] {
        attach(key, spellings.iter().filter_map(|ty| ty.rsplit(' ').next()).map(text).collect());
    }
    let parameters = kernel.function.parameters.iter();
    let qualifiers = parameters.zip(kernel.exclusive_buffers()).map(|pair| match pair {
        (&Operand::Object(buffer), true) if !kernel.function[buffer].is_writable() => {
            text("restrict const")
        }
        (_, is_exclusive) => text(if is_exclusive { "restrict" } else { "" }),
    });
    attach("kernel_arg_type_qual", qualifiers.collect());
    attach("kernel_arg_name", names.iter().map(|name| text(name)).collect());
    if let Some(size) = kernel.group_size() {
        attach("reqd_work_group_size", size.map(number).into());
    }
    if let Some(ty) = kernel.vector_hint() {
        let example = value_type(context, ty).into_vector_type().get_undef();
        attach("vec_type_hint", vec![example.into(), number(ty.scalar.is_signed().into())]);
    }
}
