//! The built-ins behind SPIR-V's instructions.
//!
//! Only classes are reported, so one built-in often stands here for its whole family.

use std::collections::HashMap;

use spirv::{BuiltIn, Decoration, ImageOperands, Op, OpenclStd100Op, Scope};

use super::{Id, Instruction, Module, binary};
use crate::builtin::{CType, Declaration, ImageOperation, Kind};
use crate::reflect::calls::CallGraph;
use crate::types::Scalar;

pub fn call_graph(module: &Module) -> CallGraph<Id> {
    let mut graph = CallGraph::new();
    for (&id, &body) in &module.functions {
        for linkage in module.decorations(id, Decoration::LinkageAttributes) {
            if !body.iter().any(|&(op, _)| op == Op::Label) {
                graph.add_symbol(id, &binary::string(linkage));
            }
        }
        let function = Function::new(module, body);
        for &instruction in body {
            if let (Op::FunctionCall, &[_, _, callee, ..]) = instruction {
                graph.add_call(id, callee);
            } else if let Some(builtin) = function.builtin(instruction) {
                graph.add_builtin(id, builtin);
            } else if let Some(name) = unknown(module, instruction) {
                graph.add_unknown(id, name);
            }
        }
    }
    graph
}

/// The name of an instruction that does some extension's work, given that it is no built-in's.
fn unknown(module: &Module, instruction: Instruction) -> Option<String> {
    const FIRST_OF_EXTENSIONS: u32 = 4096;
    match instruction {
        (Op::ExtInst, &[_, _, set, number, ..]) => {
            let set = module.names.get(&set).map_or("?", String::as_str);
            let is_note =
                set.starts_with("NonSemantic.") || set.contains("Debug") || set == "SPIRV.debug";
            (!is_note).then(|| format!("[{set} {number}]"))
        }
        (Op::AssumeTrueKHR | Op::ExpectKHR, _) => None,
        (op, _) if (op as u32) < FIRST_OF_EXTENSIONS => None,
        (op, _) => Some(format!("[Op{op:?}]")).filter(|name| !name.contains("Untyped")),
    }
}

struct Function<'a> {
    module: &'a Module<'a>,
    /// For each value that has one lane taken from it, that lane.
    extracted: HashMap<Id, u32>,
}

impl<'a> Function<'a> {
    fn new(module: &'a Module, body: &[Instruction]) -> Self {
        let extracted = body.iter().filter_map(|&instruction| match instruction {
            (Op::CompositeExtract, &[_, _, vector, lane]) => Some((vector, lane)),
            _ => None,
        });
        Self { module, extracted: extracted.collect() }
    }

    fn builtin(&self, instruction: Instruction) -> Option<Declaration> {
        match instruction {
            (Op::ExtInst, &[_, _, set, number, ..]) => {
                let is_opencl = self.module.names.get(&set)? == "OpenCL.std";
                extended(OpenclStd100Op::from_u32(number).filter(|_| is_opencl)?)
            }
            (Op::ImageSampleExplicitLod, &[texel, _, _, _, ref operands @ ..]) => {
                self.image_access("read", ImageOperation::SampledRead, texel, operands)
            }
            (Op::ImageRead, &[texel, _, _, _, ref operands @ ..]) => {
                self.image_access("read", ImageOperation::UnsampledRead, texel, operands)
            }
            (Op::ImageWrite, &[_, _, texel, ref operands @ ..]) => {
                let texel = *self.module.value_types.get(&texel)?;
                self.image_access("write", ImageOperation::Write, texel, operands)
            }
            _ => overloads(self.family(instruction)?).next(),
        }
    }

    fn image_access(
        &self,
        verb: &str,
        operation: fn(Scalar) -> ImageOperation,
        texel: Id,
        operands: &[u32],
    ) -> Option<Declaration> {
        let is_unsigned =
            operands.first().is_some_and(|mask| mask & ImageOperands::ZERO_EXTEND.bits() != 0);
        let (suffix, scalar) = match self.module.data(texel).element()? {
            Scalar::F32 => ("f", Scalar::F32),
            Scalar::F16 => ("h", Scalar::F16),
            _ if is_unsigned => ("ui", Scalar::U32),
            _ => ("i", Scalar::I32),
        };
        overloads(&format!("{verb}_image{suffix}"))
            .find(|overload| overload.image_operation() == Some(operation(scalar)))
    }

    /// The name of some built-in that has the instruction's classes.
    fn family(&self, (op, operands): Instruction) -> Option<&'static str> {
        let name = format!("{op:?}");
        let is_decorated = |id, kind| self.module.decorations(id, kind).next().is_some();
        let is_sub_group =
            |scope| self.module.constants.get(scope) == Some(&(Scope::Subgroup as u32));
        Some(match (op, operands) {
            (Op::Load, &[_, _, pointer, ..])
            | (Op::AccessChain | Op::InBoundsAccessChain, &[_, _, pointer, ..])
            | (Op::PtrAccessChain | Op::InBoundsPtrAccessChain, &[_, _, pointer, ..]) => {
                let variable = self.module.decorations(pointer, Decoration::BuiltIn).next()?;
                let variable = format!("{:?}", BuiltIn::from_u32(*variable.first()?)?);
                if variable.contains("Subgroup") { "get_sub_group_id" } else { "get_global_id" }
            }
            (Op::ImageQuerySize | Op::ImageQuerySizeLod, &[ty, size, image, ..]) => {
                self.size_query(ty, size, image)
            }
            (Op::ImageQueryFormat, _) => "get_image_channel_data_type",
            (Op::ImageQueryOrder, _) => "get_image_channel_order",
            (Op::ImageQueryLevels, _) => "get_image_num_mip_levels",
            (Op::ImageQuerySamples, _) => "get_image_num_samples",
            (Op::ControlBarrier, [scope, ..]) if is_sub_group(scope) => "sub_group_barrier",
            (Op::ControlBarrier | Op::MemoryBarrier, _) => "barrier",
            (Op::GroupAsyncCopy | Op::GroupWaitEvents, _) => "prefetch",
            (Op::Dot, _) => "dot",
            (Op::BitCount | Op::BitReverse, _) => "popcount",
            (Op::ReadClockKHR, _) => "clock_read_device",
            (Op::FRem, _) => "fmod",
            (Op::Any | Op::All | Op::IsNan | Op::IsInf | Op::IsFinite | Op::IsNormal, _)
            | (Op::SignBitSet | Op::Ordered | Op::Unordered | Op::LessOrGreater, _) => "isnan",
            (Op::SatConvertSToU | Op::SatConvertUToS, _) => "convert_int",
            (_, &[_, result, ..])
                if name.contains("Convert")
                    && (is_decorated(result, Decoration::SaturatedConversion)
                        || is_decorated(result, Decoration::FPRoundingMode)) =>
            {
                "convert_int"
            }
            _ if name.starts_with("BitField") || name.contains("Dot") => "popcount",
            _ if name.starts_with("Atomic") => "atomic_add",
            _ if name.contains("Pipe") || name.contains("Enqueue") => "enqueue_marker",
            (_, [_, _, scope, ..]) if name.starts_with("Group") && is_sub_group(scope) => {
                "sub_group_all"
            }
            _ if name.starts_with("Group") => "work_group_all",
            _ => return None,
        })
    }

    /// One instruction gives every size of an image, so the lane that is used tells the query.
    fn size_query(&self, ty: Id, size: Id, image: Id) -> &'static str {
        let lanes = self.module.data(ty).vector_size().map_or(1, u32::from);
        let image_type = self.module.value_types.get(&image);
        let image_type = image_type.map(|&ty| self.module.parameter_type(image, ty));
        let has_layers = matches!(image_type, Some(CType::Image(image)) if image.is_array());
        match self.extracted.get(&size) {
            None if lanes > 1 => "get_image_dim",
            Some(&lane) if has_layers && lane == lanes - 1 => "get_image_array_size",
            None | Some(0) => "get_image_width",
            Some(1) => "get_image_height",
            Some(_) => "get_image_depth",
        }
    }
}

/// An instruction of `OpenCL.std`, whose names are OpenCL C's but for the marks of their types.
fn extended(op: OpenclStd100Op) -> Option<Declaration> {
    let name = format!("{op:?}");
    let (name, kind) = match name.split_once('_') {
        Some(("s" | "u", name)) => (name, Some(Kind::Integer)),
        _ if name == "fclamp" || name.ends_with("_common") => ("clamp", Some(Kind::Common)),
        _ if name.starts_with("vload") || name.starts_with("vstore") => ("vload4", None),
        _ => (&*name, None),
    };
    overloads(name).find(|overload| kind.is_none_or(|kind| overload.kind() == kind))
}

fn overloads(name: &str) -> impl Iterator<Item = Declaration> + use<> {
    Declaration::overloads(name).into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_extended_instruction_is_a_known_built_in() {
        for op in (0..256).filter_map(OpenclStd100Op::from_u32) {
            assert!(extended(op).is_some(), "{op:?}");
        }
    }
}
