//! Writes kernels as OpenCL C 1.2 that a person can read.
//!
//! Each kernel stands under a `// Function: name` line with its own pragmas, and declares its types
//! and tables within its own body, so it builds alone as well as with the rest.

mod body;
mod dot;
mod lanes;
mod literal;
mod masks;
mod matrix;
mod operation;
mod syntax;
mod usage;

use std::fmt::{self, Write};

use itertools::{Itertools, izip};

use crate::ir::{Kernel, Op, Operand};
use crate::types::FloatMode;
use crate::types::extension::SUB_GROUPS;
use body::Writer;

/// The source of legalised kernels.
pub fn emit(kernels: &[Kernel], float: FloatMode) -> String {
    let source = |kernel| {
        let mut out = String::new();
        write_kernel(&mut out, kernel, float).expect("writing to a string cannot fail");
        out
    };
    kernels.iter().map(source).join("\n")
}

/// Only clang has a way to say this, but nearly every CPU driver is built on it.
const STREAM: &str = "\
#ifdef __clang__
#define QUERN_STREAM(place, value) __builtin_nontemporal_store(value, place)
#else
#define QUERN_STREAM(place, value) (*(place) = (value))
#endif
";

/// OpenCL's own does nothing on PoCL, and makes a product three times as slow on Intel's CPU runtime.
/// A driver that compiles straight for a CPU is built on clang.
const PREFETCH: &str = "\
#undef prefetch
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define prefetch(place, count) __builtin_prefetch(place, 0, 2)
#else
#define prefetch(place, count) (void)(place)
#endif
";

fn write_kernel(out: &mut String, kernel: &Kernel, float: FloatMode) -> fmt::Result {
    const LINE: usize = 100;
    let function = &kernel.function;
    writeln!(out, "// Function: {}", function.name)?;
    for extension in kernel.extensions() {
        let pragma = format!("#pragma OPENCL EXTENSION {extension} : enable");
        match extension {
            // OpenCL C 3.0 may have them without the extension, which it is then an error to enable.
            SUB_GROUPS => writeln!(out, "#ifdef {extension}\n{pragma}\n#endif")?,
            _ => writeln!(out, "{pragma}")?,
        }
    }
    let contraction = if float == FloatMode::Strict { "OFF" } else { "ON" };
    writeln!(out, "#pragma OPENCL FP_CONTRACT {contraction}")?;
    if function.body.walk().any(|instruction| matches!(instruction.op, Op::NonTemporalStore(..))) {
        out.write_str(STREAM)?;
    }
    matrix::write_preamble(out, function)?;
    let unzips = |op: &Op| matches!(op, Op::Lanes(all) if lanes::unzip(function, all).is_some());
    if function.body.walk().any(|instruction| unzips(&instruction.op)) {
        out.write_str(lanes::UNZIPS)?;
    }
    dot::define_all(out, function)?;
    if function.body.walk().any(|instruction| instruction.op.is_prefetch()) {
        out.write_str(PREFETCH)?;
    }
    // On AVX-512, PoCL otherwise splits each vector over two registers of 256 bits.
    if let Some(bits) = kernel.register_bits {
        writeln!(out, "#ifdef __clang__\n__attribute__((min_vector_width({bits})))\n#endif")?;
    }
    if let Some([x, y, z]) = kernel.group_size() {
        writeln!(out, "__attribute__((reqd_work_group_size({x}, {y}, {z})))")?;
    }
    if let Some(ty) = kernel.vector_hint() {
        writeln!(out, "__attribute__((vec_type_hint({})))", ty.opencl_name())?;
    }

    let (mut writer, names) = Writer::new(function);
    let parameters = parameters(kernel, names);
    let on_one_line = format!("kernel void {}({}) ", function.name, parameters.join(", "));
    if on_one_line.len() < LINE {
        out.write_str(&on_one_line)?;
    } else {
        write!(out, "kernel void {}(\n    {}\n) ", function.name, parameters.join(",\n    "))?;
    }
    let (body, _) = writer.block(&function.body, None);
    syntax::write_block(out, &[writer.prologue, body].concat(), 0)?;
    writeln!(out)
}

fn parameters(kernel: &Kernel, names: Vec<String>) -> Vec<String> {
    let function = &kernel.function;
    let declaration = |(parameter, ty, is_exclusive, name)| match parameter {
        &Operand::Object(object) if function[object].is_global() => {
            let data = &function[object];
            let constness = if data.is_writable() { "" } else { "const " };
            let restrict = if is_exclusive { "restrict " } else { "" };
            format!("global {constness}{} *{restrict}{name}", data.element.opencl_name())
        }
        _ => format!("{ty} {name}"),
    };
    izip!(&function.parameters, kernel.argument_types(), kernel.exclusive_buffers(), names)
        .map(declaration)
        .collect()
}
