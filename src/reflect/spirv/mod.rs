//! Kernels in SPIR-V.

mod binary;
mod builtins;

pub use binary::is_spirv;

use std::collections::HashMap;

use itertools::Itertools;
use spirv::{
    Decoration, ExecutionMode, ExecutionModel, FunctionParameterAttribute as Attribute, Op,
    StorageClass,
};

use super::{Kernel, Parameter, types};
use crate::builtin::{AddressSpace, CType};
use crate::error::{Result, error};

type Id = u32;
type Instruction<'a> = (Op, &'a [u32]);

/// The kernels of a module. Integers come out signed unless the compiler left a note of the sign.
pub fn from_spirv(bytes: &[u8]) -> Result<Vec<Kernel>> {
    let words = binary::words(bytes)?;
    let instructions = binary::instructions(&words)?;
    let module = Module::index(&instructions)?;
    let calls = builtins::call_graph(&module);
    let kernels = module.kernels.iter().map(|(id, name)| {
        let function = module.functions.get(id).ok_or_else(binary::truncated)?;
        let [builtins, unknown_calls] = calls.reached_from(*id);
        Ok(Kernel {
            name: name.clone(),
            parameters: module.parameters(name, function),
            group_size: module.group_sizes.get(id).copied(),
            builtins,
            unknown_calls,
        })
    });
    kernels.collect()
}

/// The parts of a module that matter here, by id.
#[derive(Default)]
struct Module<'a> {
    kernels: Vec<(Id, String)>,
    group_sizes: HashMap<Id, [u32; 3]>,
    /// Debug names, and the names of imported instruction sets.
    names: HashMap<Id, String>,
    strings: Vec<String>,
    /// Each decoration's kind, then its operands.
    decorations: HashMap<Id, Vec<&'a [u32]>>,
    /// The decoration groups that each id belongs to.
    groups: HashMap<Id, Vec<Id>>,
    /// The operands that follow the type's id.
    types: HashMap<Id, Instruction<'a>>,
    value_types: HashMap<Id, Id>,
    /// The low word of each integer constant, or the default of one that can be specialised.
    constants: HashMap<Id, u32>,
    /// What lies between `OpFunction` and `OpFunctionEnd`.
    functions: HashMap<Id, &'a [Instruction<'a>]>,
}

impl<'a> Module<'a> {
    fn index(instructions: &'a [Instruction<'a>]) -> Result<Self> {
        const KERNEL: u32 = ExecutionModel::Kernel as u32;
        const LOCAL_SIZE: u32 = ExecutionMode::LocalSize as u32;
        const LOCAL_SIZE_ID: u32 = ExecutionMode::LocalSizeId as u32;
        let (mut module, mut sizes_by_id) = (Self::default(), Vec::new());
        for (position, &instruction) in instructions.iter().enumerate() {
            // Ids are distinct, so a type's id in first place marks an instruction with a result.
            if let (op, &[ty, value, ..]) = instruction
                && module.types.contains_key(&ty)
                && !op.is_type()
            {
                module.value_types.insert(value, ty);
            }
            match instruction {
                (Op::EntryPoint, &[KERNEL, id, ref name @ ..]) => {
                    module.kernels.push((id, binary::string(name)));
                }
                (Op::ExecutionMode, &[id, LOCAL_SIZE, x, y, z]) => {
                    module.group_sizes.insert(id, [x, y, z]);
                }
                (Op::ExecutionModeId, &[id, LOCAL_SIZE_ID, x, y, z]) => {
                    sizes_by_id.push((id, [x, y, z]));
                }
                (Op::Name | Op::ExtInstImport, &[id, ref name @ ..]) => {
                    module.names.insert(id, binary::string(name));
                }
                (Op::String, [_, text @ ..]) => module.strings.push(binary::string(text)),
                (Op::Decorate, &[id, ref decoration @ ..]) => {
                    module.decorations.entry(id).or_default().push(decoration);
                }
                (Op::GroupDecorate, &[group, ref members @ ..]) => {
                    for &member in members {
                        module.groups.entry(member).or_default().push(group);
                    }
                }
                (Op::Constant | Op::SpecConstant, &[_, id, value, ..]) => {
                    module.constants.insert(id, value);
                }
                (Op::Function, &[_, id, ..]) => {
                    let rest = &instructions[position + 1..];
                    let length = rest.iter().position(|&(op, _)| op == Op::FunctionEnd);
                    module.functions.insert(id, &rest[..length.ok_or_else(binary::truncated)?]);
                }
                (op, &[id, ref operands @ ..]) if op.is_type() => {
                    module.types.insert(id, (op, operands));
                }
                _ => {}
            }
        }
        // The constants come after the modes that name them.
        for (kernel, ids) in sizes_by_id {
            let sizes = ids.iter().filter_map(|id| module.constants.get(id).copied());
            let sizes = sizes
                .collect_array()
                .ok_or_else(|| error!(Program, "its `LocalSizeId` is not three plain constants"))?;
            module.group_sizes.insert(kernel, sizes);
        }
        Ok(module)
    }

    /// The operands of each decoration of this kind on `id`.
    fn decorations(&self, id: Id, kind: Decoration) -> impl Iterator<Item = &'a [u32]> {
        let owners = [id].into_iter().chain(self.groups.get(&id).into_iter().flatten().copied());
        let decorations = owners.filter_map(|owner| self.decorations.get(&owner)).flatten();
        decorations.filter_map(move |decoration| decoration.strip_prefix(&[kind as u32]))
    }

    fn parameters(&self, kernel: &str, function: &[Instruction]) -> Vec<Parameter> {
        // The LLVM translator can leave the source's types in a string.
        let note = format!("kernel_arg_type.{kernel}.");
        let written = self.strings.iter().find_map(|string| string.strip_prefix(&note));
        let mut written = written.unwrap_or_default().split(',');
        let declared = function.iter().filter_map(|&instruction| match instruction {
            (Op::FunctionParameter, &[ty, id]) => Some((id, ty)),
            _ => None,
        });
        let parameters = declared.map(|(id, ty)| Parameter {
            name: self.names.get(&id).filter(|name| !name.is_empty()).cloned(),
            ty: types::as_written(self.parameter_type(id, ty), written.next().unwrap_or_default()),
        });
        parameters.collect()
    }

    fn parameter_type(&self, parameter: Id, ty: Id) -> CType {
        let has = |attribute: Attribute| {
            self.decorations(parameter, Decoration::FuncParamAttr)
                .any(|it| it == [attribute as u32])
        };
        let special = match self.types.get(&ty) {
            Some((Op::TypeSampler, _)) => Some(CType::Sampler),
            Some((Op::TypeImage, [_, operands @ ..])) => types::image(operands),
            Some((Op::TypePointer, [_, pointee])) if has(Attribute::ByVal) => {
                Some(self.data(*pointee))
            }
            Some((Op::TypePointer, [class, pointee])) => {
                space(*class).map(|space| CType::pointer(space, self.data(*pointee)))
            }
            Some((Op::TypeUntypedPointerKHR, [class])) => {
                space(*class).map(|space| CType::pointer(space, CType::Void))
            }
            _ => None,
        };
        let ty = special.unwrap_or_else(|| self.data(ty));
        if has(Attribute::Zext) { types::unsigned(ty) } else { ty }
    }

    fn data(&self, ty: Id) -> CType {
        types::from_llvm(&self.spelling(ty, 0))
    }

    /// The type as LLVM would spell it, which is `depth` levels inside another.
    fn spelling(&self, ty: Id, depth: usize) -> String {
        // A malformed type can contain itself.
        const DEEPEST: usize = 3;
        let Some(&definition) = self.types.get(&ty).filter(|_| depth <= DEEPEST) else {
            return "...".into();
        };
        let inner = |ty: &Id| self.spelling(*ty, depth + 1);
        match (definition, self.names.get(&ty)) {
            ((Op::TypeVoid, _), _) => "void".into(),
            ((Op::TypeBool, _), _) => "i1".into(),
            ((Op::TypeInt, [bits, ..]), _) => format!("i{bits}"),
            ((Op::TypeFloat, [16]), _) => "half".into(),
            ((Op::TypeFloat, [32]), _) => "float".into(),
            ((Op::TypeFloat, [64]), _) => "double".into(),
            ((Op::TypeVector, [lane, lanes]), _) => format!("<{lanes} x {}>", inner(lane)),
            ((Op::TypeArray, [element, length]), _) => {
                format!("[{} x {}]", self.constants.get(length).unwrap_or(&0), inner(element))
            }
            ((Op::TypeStruct, _), Some(name)) => format!("%{name}"),
            // Structs of structs would multiply the length at each level.
            ((Op::TypeStruct, _), None) if depth > 0 => "{ ... }".into(),
            ((Op::TypeStruct, fields), None) => {
                format!("{{ {} }}", fields.iter().map(inner).join(", "))
            }
            ((Op::TypeOpaque, name), _) => format!("%{}", binary::string(name)),
            ((Op::TypePointer, [class, _]), _) => match space(*class) {
                None | Some(AddressSpace::Private) => "ptr".into(),
                Some(space) => format!("ptr addrspace({})", space as u32),
            },
            ((op, _), _) => {
                format!("target(\"spirv.{}\")", format!("{op:?}").trim_start_matches("Type"))
            }
        }
    }
}

fn space(class: u32) -> Option<AddressSpace> {
    match StorageClass::from_u32(class)? {
        StorageClass::Function => Some(AddressSpace::Private),
        StorageClass::CrossWorkgroup => Some(AddressSpace::Global),
        StorageClass::UniformConstant => Some(AddressSpace::Constant),
        StorageClass::Workgroup => Some(AddressSpace::Local),
        StorageClass::Generic => Some(AddressSpace::Generic),
        _ => None,
    }
}
