//! Rules out the sampled reads that OpenCL leaves undefined.

use itertools::Itertools;

use crate::diagnostic::{Code, Diagnostic};
use crate::ir::{Function, ObjectKind, Op, Operand};
use crate::signature::{Interface, ParameterKind};
use crate::types::Filter;

/// Gives an error for each misuse of a constant sampler in an inlined entry point, and records in
/// its interface what the uses of a sampler parameter leave the host to refuse.
pub fn samplers(function: &Function, interface: &mut Interface) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for read in function.body.walk() {
        let Op::Builtin(_, operands) = &read.op else { continue };
        let [Operand::Object(image), Operand::Object(sampler), Operand::Value(at)] = operands[..]
        else {
            continue;
        };
        let whole_coordinates = function.ty(at).scalar.is_integer();
        let whole_texels = function[image].element.scalar.is_integer();
        let data = &function[sampler];
        let ObjectKind::Sampler(Some(constant)) = data.kind else {
            let mut parameters = function.parameters.iter().zip(&mut interface.parameters);
            if let Some((_, parameter)) =
                parameters.find(|(it, _)| **it == Operand::Object(sampler))
                && let ParameterKind::Sampler { limits } = &mut parameter.kind
            {
                limits.pixels_only |= whole_coordinates;
                limits.nearest_only |= whole_coordinates || whole_texels;
            }
            continue;
        };
        let is_linear = constant.filter == Filter::Linear;
        let (found, subject, hint) = if is_linear && whole_texels {
            ("linear", "an integer image", "use a `nearest` sampler, or an image of `f32`")
        } else if constant.normalized && whole_coordinates {
            ("normalized", "integer coordinates", "use a `pixels` sampler, or `f32` coordinates")
        } else if is_linear && whole_coordinates {
            ("linear", "integer coordinates", "use a `nearest` sampler, or `f32` coordinates")
        } else {
            continue;
        };
        let message = format!("a `{found}` sampler cannot be used with {subject}");
        let error = Diagnostic::new(Code::InvalidSampler, message)
            .label(read.span, format!("this read has {subject}"))
            .label(data.span, format!("`{}` is `{found}`", data.name));
        errors.push(error.hint(hint));
    }
    errors.into_iter().unique_by(|error| error.labels.clone()).collect()
}
