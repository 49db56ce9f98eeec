//! The instructions of matrix units, each behind a macro that takes its sums and then its fragments.

use std::fmt::{self, Write};

use itertools::Itertools;

use crate::ir::{Function, MatrixStep, Op};
use crate::types::{MatrixFamily, MatrixFormat};

/// The bytes of each row and column that one instruction goes through, in every family.
const DEPTH_BYTES: u32 = 32;

pub fn name(step: &MatrixStep) -> String {
    let family = match step.family {
        MatrixFamily::Nvidia => "MMA",
        MatrixFamily::Intel8 => "XMX8",
        MatrixFamily::Intel16 => "XMX16",
    };
    format!("QUERN_{family}_{}", step.formats.iter().format("_")).to_uppercase()
}

/// Writes the macros that a kernel uses, and last any attribute that they need.
pub fn write_preamble(out: &mut String, function: &Function) -> fmt::Result {
    let steps = function.body.walk().filter_map(|instruction| match &instruction.op {
        Op::MatrixStep(step) => Some(&**step),
        _ => None,
    });
    let steps = steps.unique_by(|step| name(step)).collect_vec();
    for step in &steps {
        let [left, right] = step.fragments.each_ref().map(Vec::len);
        let parameters = [("c", step.sums.len()), ("a", left), ("b", right)]
            .map(|(stem, count)| (0..count).map(|it| format!("{stem}{it}")).collect_vec());
        let lines = match step.family {
            MatrixFamily::Nvidia => ptx(step.formats, &parameters),
            MatrixFamily::Intel8 => intel(out, step.formats, "int8", &parameters)?,
            MatrixFamily::Intel16 => intel(out, step.formats, "short8", &parameters)?,
        };
        let (name, parameters) = (name(step), parameters.concat().join(", "));
        writeln!(out, "#define {name}({parameters}) \\\n    {}", lines.join(" \\\n    "))?;
    }
    let size = match steps.first().map(|step| step.family) {
        Some(MatrixFamily::Intel8) => 8,
        Some(MatrixFamily::Intel16) => 16,
        Some(MatrixFamily::Nvidia) | None => return Ok(()),
    };
    writeln!(out, "__attribute__((intel_reqd_sub_group_size({size})))")
}

/// It is `volatile` so that it is never moved to where only some of a warp would run it.
fn ptx(formats: [MatrixFormat; 2], [sums, left, right]: &[Vec<String>; 3]) -> Vec<String> {
    let (sum, constraint) = if formats[0].is_integer() { ("s32", "+r") } else { ("f32", "+f") };
    let [a, b] =
        formats.map(|it| if it == MatrixFormat::I8 { "s8".into() } else { it.to_string() });
    let depth = DEPTH_BYTES / formats[0].bytes();
    let bound = |constraint: &str, names: &[String]| {
        names.iter().map(|name| format!("\"{constraint}\"({name})")).join(", ")
    };
    vec![
        format!("__asm__ volatile(\"mma.sync.aligned.m16n8k{depth}.row.col.{sum}.{a}.{b}.{sum} \""),
        "    \"{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};\"".into(),
        format!("    : {}", bound(constraint, sums)),
        format!("    : {}, {})", bound("r", left), bound("r", right)),
    ]
}

/// `left_type` is the signed vector that holds the left fragment. It writes the function's
/// prototype, since some releases of Intel's compiler have the function and do not declare it.
fn intel(
    out: &mut String,
    formats: [MatrixFormat; 2],
    left_type: &str,
    [sums, left, right]: &[Vec<String>; 3],
) -> Result<Vec<String>, fmt::Error> {
    let sum = if formats[0].is_integer() { "int8" } else { "float8" };
    let [a, b] = formats.map(|it| if it == MatrixFormat::U8 { "u" } else { "" });
    let (types, depth) = (formats.iter().format("_"), DEPTH_BYTES / formats[0].bytes());
    let function = format!("intel_sub_group_{types}_matrix_mad_k{depth}");
    writeln!(
        out,
        "__attribute__((overloadable))\n{sum} {function}({a}{left_type}, {b}int8, {sum});"
    )?;
    let results = sums.iter().enumerate().map(|(lane, it)| format!("{it} = QUERN_SUMS.s{lane};"));
    Ok(vec![
        "do {".into(),
        format!("    {sum} QUERN_SUMS = {function}("),
        format!("        ({a}{left_type})({}),", left.join(", ")),
        format!("        ({b}int8)({}),", right.join(", ")),
        format!("        ({sum})({}));", sums.join(", ")),
        format!("    {}", { results }.join(" ")),
        "} while (0)".into(),
    ])
}
