//! Writes kernels as LLVM IR for SPIR-V, and has LLVM's own back end make SPIR-V of that.
//!
//! The IR follows clang's conventions for OpenCL C: mangled built-ins, SPIR's address spaces and
//! calling conventions, and `kernel_arg_*` metadata. It is not optimised beyond putting variables in
//! registers. Drivers do that for their own devices, and LLVM's passes introduce intrinsics and odd
//! types that drivers refuse or get wrong.

mod body;
mod calls;
mod dot;
mod freeze;
mod handles;
mod instructions;
mod kernel;
mod operation;
mod spirv;
mod trim;
mod types;

use inkwell::builder::BuilderError;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::TargetMachine;

use crate::ir::Kernel;
use crate::types::{FloatMode, extension};

/// Building fails only if the builder is misused.
type Built<T> = Result<T, BuilderError>;

/// What a module is built to become.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Llvm,
    Spirv,
}

/// The text of a `.ll` file for legalised kernels.
pub fn ir(kernels: &[Kernel], float: FloatMode) -> String {
    with_module(kernels, float, Form::Llvm, |module, _| module.print_to_string().to_string())
}

/// The bytes of a `.bc` file for legalised kernels.
pub fn bitcode(kernels: &[Kernel], float: FloatMode) -> Vec<u8> {
    with_module(kernels, float, Form::Llvm, |module, _| {
        module.write_bitcode_to_memory().as_slice().to_vec()
    })
}

/// A SPIR-V 1.0 module for legalised kernels. Any thread may ask, any number of times.
pub fn spirv(kernels: &[Kernel], float: FloatMode) -> Vec<u8> {
    let has_half_arithmetic = kernels.iter().any(|it| it.extensions().contains(extension::F16));
    trim::trim(&with_module(kernels, float, Form::Spirv, spirv::emit), has_half_arithmetic)
}

fn with_module<T>(
    kernels: &[Kernel],
    float: FloatMode,
    form: Form,
    finish: fn(&Module, &TargetMachine) -> T,
) -> T {
    let (context, machine) = (Context::create(), spirv::machine());
    let module = context.create_module("quern");
    module.set_triple(&machine.get_triple());
    module.set_data_layout(&machine.get_target_data().get_data_layout());
    for kernel in kernels {
        kernel::define(&context, &module, kernel, form).expect("the builder is always in a block");
    }

    let version = [1, 2].map(|number| context.i32_type().const_int(number, false).into());
    let mut notes = vec![("opencl.ocl.version", context.metadata_node(&version))];
    if float != FloatMode::Strict {
        // Without this, each kernel gets the execution mode `ContractionOff`.
        notes.push(("opencl.enable.FP_CONTRACT", context.metadata_node(&[])));
    }
    for (key, node) in notes {
        module.add_global_metadata(key, &node).expect("it is a node");
    }

    if let Err(problem) = module.verify() {
        unreachable!("the LLVM back end built a malformed module: {}", problem.to_string());
    }
    module.run_passes("mem2reg", &machine, PassBuilderOptions::create()).expect("the pass exists");
    freeze::separate_resizes(&module);
    finish(&module, &machine)
}
