//! What a legalised kernel asks of its host and its device.

use std::collections::BTreeSet;

use super::{Function, Kernel, Object, ObjectKind, Op, Operand};
use crate::builtin::{AddressSpace, CType, Declaration, Effect};
use crate::signature::Demands;
use crate::types::{ImageKind, MatrixFamily, Scalar, Type, extension};

impl Function {
    /// The room that its parameters take, with each aligned, on a device with 64-bit addresses.
    pub fn argument_bytes(&self) -> usize {
        let sizes = self.parameters.iter().map(|parameter| match *parameter {
            Operand::Value(value) => self.ty(value).padded_size(),
            _ => size_of::<u64>(),
        });
        sizes.fold(0, |total, size| total.next_multiple_of(size) + size)
    }
}

impl Kernel {
    /// The type of each physical argument.
    pub fn arguments(&self) -> Vec<CType> {
        let function = &self.function;
        let ty = |parameter: &Operand| match *parameter {
            Operand::Value(value) => function.ty(value).into(),
            Operand::Object(object) => match function[object].kind {
                ObjectKind::Image(kind, way) => CType::image(kind, way.is_written()),
                ObjectKind::Texels(_) => CType::texels(),
                ObjectKind::Sampler(_) => CType::Sampler,
                ObjectKind::LocalBuffer { .. } => {
                    CType::pointer(AddressSpace::Local, function[object].element)
                }
                _ => CType::pointer(AddressSpace::Global, function[object].element),
            },
            Operand::Element(_) | Operand::Text(_) => unreachable!("not a kind of parameter"),
        };
        function.parameters.iter().map(ty).collect()
    }

    /// The type of each physical argument, as OpenCL C spells it.
    pub fn argument_types(&self) -> Vec<String> {
        self.arguments().iter().map(CType::to_string).collect()
    }

    /// The work-group size that the code depends on, in all three dimensions.
    pub fn group_size(&self) -> Option<[u32; 3]> {
        let group = self.group.as_ref()?;
        Some([0, 1, 2].map(|dimension| group.get(dimension).copied().unwrap_or(1)))
    }

    /// Whether each group is one work-item, as in the schedules for CPUs.
    pub fn is_alone_in_group(&self) -> bool {
        self.group_size() == Some([1; 3])
    }

    /// A `vec_type_hint`, if each group is one work-item. Any vector type stops Intel's CPU runtime
    /// from vectorising across work-items, which can triple its build time for code never run.
    pub fn vector_hint(&self) -> Option<Type> {
        self.is_alone_in_group().then_some(Type::new(Scalar::F32, 8))
    }

    /// The local memory that it declares.
    pub fn local_bytes(&self) -> u64 {
        let function = &self.function;
        let bytes = |object: Object| {
            let element = function[object].element.padded_size() as u64;
            function
                .shape(object)
                .into_iter()
                .fold(element, |size, n| size.saturating_mul(n as u64))
        };
        let local = self.objects().into_iter().filter(|&it| function[it].kind == ObjectKind::Local);
        local.map(bytes).fold(0, u64::saturating_add)
    }

    /// The OpenCL extensions that it needs.
    pub fn extensions(&self) -> BTreeSet<&'static str> {
        let function = &self.function;
        let computed = function.body.walk().filter_map(|instruction| instruction.result);
        let passed = function.parameters.iter().filter_map(|parameter| match parameter {
            Operand::Value(value) => Some(*value),
            _ => None,
        });
        let values = function.body.uses().chain(computed).chain(passed).map(|it| function.ty(it));
        let objects = self.objects();
        let elements = objects.iter().map(|&object| function[object].element);
        let of_types = values.chain(elements).filter_map(|ty| extension::of_scalar(ty.scalar));
        // Even an unused 3D image parameter needs its extension if it is write-only.
        let writes_a_volume = objects.iter().any(|&object| {
            matches!(function[object].kind, ObjectKind::Image(ImageKind::Image3d, way) if way.is_written())
        });
        let of_images = writes_a_volume.then_some(extension::IMAGE_3D_WRITES);
        self.calls().flat_map(|call| call.extensions()).chain(of_types).chain(of_images).collect()
    }

    /// The matrix units that it runs on. Only OpenCL C can name their instructions.
    pub fn matrix_family(&self) -> Option<MatrixFamily> {
        self.function.body.walk().find_map(|instruction| match &instruction.op {
            Op::MatrixStep(step) => Some(step.family),
            _ => None,
        })
    }

    pub fn has_dot_products(&self) -> bool {
        self.function.body.walk().any(|instruction| matches!(instruction.op, Op::Dot { .. }))
    }

    pub fn demands(&self) -> Demands {
        let objects = self.objects();
        let kinds = || objects.iter().map(|&it| &self.function[it].kind);
        let count = |wanted: fn(&ObjectKind) -> bool| kinds().filter(|it| wanted(it)).count();
        // Constants that are alike are one sampler.
        let constant_samplers: BTreeSet<_> = kinds()
            .filter_map(|kind| if let ObjectKind::Sampler(it) = kind { *it } else { None })
            .map(|sampler| sampler.opencl_bits())
            .collect();
        Demands {
            long_integers: self.has_long_integers(),
            matrix_family: self.matrix_family(),
            argument_bytes: self.function.argument_bytes(),
            read_images: count(|it| matches!(it, ObjectKind::Image(_, way) if !way.is_written()))
                + count(|it| matches!(it, ObjectKind::Texels(_))),
            written_images: count(|it| matches!(it, ObjectKind::Image(_, way) if way.is_written())),
            samplers: count(|it| *it == ObjectKind::Sampler(None)) + constant_samplers.len(),
        }
    }

    /// The IR calls `size_t` a `u64`, but that is whatever the device has.
    fn has_long_integers(&self) -> bool {
        let function = &self.function;
        let is_long = |ty: Type| matches!(ty.scalar, Scalar::I64 | Scalar::U64);
        let mut sizes = BTreeSet::new();
        let computes = function.body.walk().any(|instruction| match &instruction.op {
            Op::Native(call, _) if call.effect() == Effect::WorkItem => {
                sizes.extend(instruction.result);
                false
            }
            // Its offset is a constant, and its other operands are not integers.
            Op::Native(call, _) if call.name().contains("_half") => false,
            _ => {
                let mut values = instruction.uses().chain(instruction.result);
                values.any(|value| is_long(function.ty(value)) && !sizes.contains(&value))
            }
        });
        computes
            || self.objects().into_iter().any(|object| is_long(function[object].element))
            || function
                .parameters
                .iter()
                .any(|it| matches!(it, &Operand::Value(it) if is_long(function.ty(it))))
    }

    /// Whether it prints, or writes any global memory but those buffers that `is_private` accepts.
    pub fn has_effects(&self, is_private: impl Fn(Object) -> bool) -> bool {
        let function = &self.function;
        let is_seen = |object: Object| {
            let data = &function[object];
            (data.is_global() || matches!(data.kind, ObjectKind::Image(..))) && !is_private(object)
        };
        self.calls().any(|call| call.effect() == Effect::Print)
            || function.body.walk().any(|it| it.op.written(function).into_iter().any(is_seen))
    }

    /// The classes of the built-in functions that the emitted code calls.
    pub fn builtin_classes(&self) -> BTreeSet<String> {
        self.calls()
            .filter(|call| !call.is_multiply_add())
            .map(|call| call.classes().join(" "))
            .collect()
    }

    /// For each parameter, whether it is a buffer that no other work-item can be seen to change,
    /// so that a driver may keep its contents in registers across any call.
    pub fn exclusive_buffers(&self) -> Vec<bool> {
        let function = &self.function;
        let waits = self.is_persistent || self.calls().any(|it| it.effect() == Effect::Collective);
        let natives = function.body.walk().filter(|it| matches!(it.op, Op::Native(..)));
        let atomic: BTreeSet<_> = natives.filter_map(|it| Some(it.op.access()?.object)).collect();
        let is_exclusive = |parameter: &Operand| match *parameter {
            Operand::Object(object) => match function[object].kind {
                ObjectKind::Buffer { writable } => !writable || !waits && !atomic.contains(&object),
                _ => false,
            },
            _ => false,
        };
        function.parameters.iter().map(is_exclusive).collect()
    }

    /// A prefetch is none, in either back end.
    fn calls(&self) -> impl Iterator<Item = Declaration> {
        self.function.body.walk().filter_map(|instruction| match &instruction.op {
            op @ Op::Native(declaration, _) if !op.is_prefetch() => Some(**declaration),
            _ => None,
        })
    }

    /// The objects that it takes or uses.
    fn objects(&self) -> BTreeSet<Object> {
        let passed = self.function.parameters.iter().filter_map(|parameter| match parameter {
            Operand::Object(object) => Some(object),
            _ => None,
        });
        let used = self.function.body.walk().flat_map(|instruction| instruction.op.objects());
        passed.chain(used).copied().collect()
    }
}
