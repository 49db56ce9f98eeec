//! Kernels in LLVM IR, as text or bitcode.
//!
//! inkwell panics on the types of images and samplers, so parameters and metadata are read through
//! LLVM's C interface, and types by their spelling.

#![expect(unsafe_code, reason = "calls LLVM")]

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::llvm_sys::core as ffi;
use inkwell::llvm_sys::prelude::{LLVMTypeRef, LLVMValueRef};
use inkwell::llvm_sys::{LLVMCallConv, LLVMTypeKind};
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::values::{AsValueRef, CallSiteValue, FunctionValue};

use super::calls::CallGraph;
use super::{Kernel, Parameter, types};
use crate::builtin::{AddressSpace, CType, ImageType};
use crate::error::{Result, error};

const KERNEL_CONVENTIONS: [u32; 3] = [
    LLVMCallConv::LLVMSPIRKERNELCallConv as u32,
    LLVMCallConv::LLVMPTXKernelCallConv as u32,
    LLVMCallConv::LLVMAMDGPUKERNELCallConv as u32,
];

/// The kernels that a module defines. `name` is what a syntax error calls the file.
pub fn from_llvm(name: &str, bytes: &[u8]) -> Result<Vec<Kernel>> {
    let context = Context::create();
    let module = context
        .create_module_from_ir(MemoryBuffer::create_from_memory_range_copy(bytes, name))
        .map_err(|cause| {
            error!(Program, "{}", cause.to_string_lossy().replacen("error: ", "", 1))
        })?;
    let calls = call_graph(&module);
    let kernels = module.get_functions().filter(|function| {
        is_defined(*function) && KERNEL_CONVENTIONS.contains(&function.get_call_conventions())
    });
    let kernels = kernels.map(|function| {
        let [builtins, unknown_calls] = calls.reached_from(function);
        Kernel {
            name: function.get_name().to_string_lossy().into_owned(),
            parameters: parameters(&module, function),
            group_size: group_size(&module, function),
            builtins,
            unknown_calls,
        }
    });
    Ok(kernels.collect())
}

fn is_defined(function: FunctionValue) -> bool {
    function.count_basic_blocks() > 0
}

fn call_graph<'m>(module: &Module<'m>) -> CallGraph<FunctionValue<'m>> {
    let mut graph = CallGraph::new();
    for function in module.get_functions() {
        if !is_defined(function) {
            graph.add_symbol(function, &function.get_name().to_string_lossy());
        }
        let instructions = function.get_basic_block_iter().flat_map(|b| b.get_instructions());
        let calls = instructions.filter_map(|call| CallSiteValue::try_from(call).ok());
        for callee in calls.map(CallSiteValue::get_called_fn_value) {
            match callee {
                Some(callee) => graph.add_call(function, callee),
                None => graph.add_unknown(function, "[a pointer or assembly]"),
            }
        }
    }
    graph
}

fn group_size(module: &Module, kernel: FunctionValue) -> Option<[u32; 3]> {
    let sizes = metadata(module, kernel, "reqd_work_group_size");
    let sizes: Option<Vec<u32>> = sizes.iter().map(|size| size.parse().ok()).collect();
    sizes?.try_into().ok()
}

fn parameters(module: &Module, kernel: FunctionValue) -> Vec<Parameter> {
    let [names, spaces, accesses, written_types, base_types] =
        ["name", "addr_space", "access_qual", "type", "base_type"]
            .map(|kind| metadata(module, kernel, &format!("kernel_arg_{kind}")));
    let parameter = |position: u32| {
        let at = position as usize;
        // SAFETY: the position is below the number of parameters.
        let value = unsafe { ffi::LLVMGetParam(kernel.as_value_ref(), position) };
        let mut ty = declared_type(kernel, position, value);
        if let Some(written) = base_types.get(at).or(written_types.get(at)) {
            ty = with_metadata(module, ty, written, spaces.get(at), accesses.get(at));
        }
        let name = names.get(at).cloned().unwrap_or_else(|| name_of(value));
        Parameter { name: Some(name).filter(|name| !name.is_empty()), ty }
    };
    (0..kernel.count_params()).map(parameter).collect()
}

/// All that the function's type and attributes tell.
fn declared_type(kernel: FunctionValue, position: u32, value: LLVMValueRef) -> CType {
    let attribute = |name| {
        let kind = Attribute::get_named_enum_kind_id(name);
        kernel.get_enum_attribute(AttributeLoc::Param(position), kind)
    };
    if let Some(copied) = attribute("byval").or_else(|| attribute("byref")) {
        // SAFETY: both of these attributes carry a type.
        let ty = unsafe { ffi::LLVMGetTypeAttributeValue(copied.as_mut_ptr()) };
        return types::from_llvm(&spelling(ty));
    }
    // SAFETY: the value is a live parameter, and only a pointer is asked for its address space.
    let (ty, space) = unsafe {
        let ty = ffi::LLVMTypeOf(value);
        let is_pointer = ffi::LLVMGetTypeKind(ty) == LLVMTypeKind::LLVMPointerTypeKind;
        (spelling(ty), is_pointer.then(|| ffi::LLVMGetPointerAddressSpace(ty)))
    };
    if let Some(&space) = space.and_then(|space| AddressSpace::ALL.get(space as usize)) {
        return CType::pointer(space, CType::Void);
    }
    let ty = opaque_type(&ty).unwrap_or_else(|| types::from_llvm(&ty));
    if attribute("zeroext").is_some() { types::unsigned(ty) } else { ty }
}

/// An image, `target("spirv.Image", void, 1, 0, 0, 0, 0, 0, 0)`, or a sampler.
fn opaque_type(spelling: &str) -> Option<CType> {
    if spelling == r#"target("spirv.Sampler")"# {
        return Some(CType::Sampler);
    }
    let operands = spelling.strip_prefix(r#"target("spirv.Image", "#)?.strip_suffix(')')?;
    let operands = operands.split(", ").skip(1).map(|operand| operand.parse().ok());
    types::image(&operands.collect::<Option<Vec<_>>>()?)
}

/// Completes a type from `kernel_arg_*` metadata. For targets other than SPIR, only that tells an
/// image from a pointer, or one address space from another.
fn with_metadata(
    module: &Module,
    declared: CType,
    written: &str,
    space: Option<&String>,
    access: Option<&String>,
) -> CType {
    let access = types::ACCESSES.into_iter().find(|known| Some(&known.to_string()) == access);
    let image = written.strip_suffix("_t").and_then(|shape| ImageType::named(shape, access?));
    let space = space.and_then(|space| AddressSpace::ALL.get(space.parse::<usize>().ok()?));
    match (declared, image, written.strip_suffix('*')) {
        (_, Some(image), _) => CType::Image(image),
        _ if written == "sampler_t" => CType::Sampler,
        (CType::Pointer(declared), _, Some(pointee)) => {
            let space = space.copied().unwrap_or(declared.space);
            types::as_written(CType::pointer(space, record(module, pointee.trim())), written)
        }
        (declared, ..) => types::as_written(declared, written),
    }
}

/// A structure or a union by the name that clang gives it in LLVM, even through a `typedef`.
fn record(module: &Module, written: &str) -> CType {
    if let Some((keyword @ ("struct" | "union"), tag)) = written.split_once(' ') {
        return types::foreign(&format!("%{keyword}.{tag}"));
    }
    let names = ["struct", "union"].map(|keyword| format!("{keyword}.{written}"));
    match names.iter().find(|name| module.get_struct_type(name).is_some()) {
        Some(name) => types::foreign(&format!("%{name}")),
        None => types::foreign(written),
    }
}

/// The strings and integers of the function's metadata node of this kind, if it has one.
fn metadata(module: &Module, function: FunctionValue, kind: &str) -> Vec<String> {
    let context = module.get_context();
    let kind = context.get_kind_id(kind);
    // SAFETY: entries are read below their count and before they are freed, and LLVM fills exactly
    // as many operands as it has counted.
    unsafe {
        let mut count = 0;
        let entries = ffi::LLVMGlobalCopyAllMetadata(function.as_value_ref(), &mut count);
        let node = (0..count as u32)
            .find(|&entry| ffi::LLVMValueMetadataEntriesGetKind(entries, entry) == kind)
            .map(|entry| ffi::LLVMValueMetadataEntriesGetMetadata(entries, entry));
        ffi::LLVMDisposeValueMetadataEntries(entries);
        let Some(node) = node.map(|node| ffi::LLVMMetadataAsValue(context.raw(), node)) else {
            return Vec::new();
        };
        let mut operands = vec![std::ptr::null_mut(); ffi::LLVMGetMDNodeNumOperands(node) as usize];
        ffi::LLVMGetMDNodeOperands(node, operands.as_mut_ptr());
        operands.into_iter().map(operand_text).collect()
    }
}

/// Empty for an operand that is neither a string nor an integer.
fn operand_text(operand: LLVMValueRef) -> String {
    // SAFETY: the operand is null or a live value, and is tested for each kind before use as one.
    unsafe {
        if operand.is_null() {
            String::new()
        } else if ffi::LLVMIsAConstantInt(operand).is_null() {
            let mut length = 0;
            text(ffi::LLVMGetMDString(operand, &mut length), length as usize)
        } else {
            ffi::LLVMConstIntGetZExtValue(operand).to_string()
        }
    }
}

fn name_of(value: LLVMValueRef) -> String {
    let mut length = 0;
    // SAFETY: the value is live, and LLVM gives the name's length.
    unsafe { text(ffi::LLVMGetValueName2(value, &mut length), length) }
}

/// How LLVM writes the type where it is used: a named structure without its definition.
fn spelling(ty: LLVMTypeRef) -> String {
    // SAFETY: the type is live, and the message is copied before it is freed.
    let printed = unsafe {
        let message = ffi::LLVMPrintTypeToString(ty);
        let printed = std::ffi::CStr::from_ptr(message).to_string_lossy().into_owned();
        ffi::LLVMDisposeMessage(message);
        printed
    };
    printed.split(" = type ").next().unwrap_or_default().to_owned()
}

/// # Safety
///
/// `start` must be null, or point to `length` bytes.
unsafe fn text(start: *const std::ffi::c_char, length: usize) -> String {
    if start.is_null() {
        return String::new();
    }
    // SAFETY: by the caller's promise.
    String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(start.cast(), length) }).into()
}
