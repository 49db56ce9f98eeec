//! Control flow and memory.

use foldhash::HashMap;
use inkwell::IntPredicate;
use inkwell::basic_block::BasicBlock;
use inkwell::builder::Builder;
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::types::BasicTypeEnum;
use inkwell::values::{
    ArrayValue, BasicValue, BasicValueEnum, FunctionValue, IntValue, PointerValue,
};

use super::types::{address_space, array_type, value_type};
use super::{Built, Form, handles};
use crate::builtin::AddressSpace;
use crate::ir::{Access, Block, For, Function, Instruction, Object, ObjectKind, Op, Value};
use crate::types::{Constant, Type};

/// A row of a table is one SPIR-V instruction, which has fewer than 65,536 words.
const LONGEST_ROW: usize = 1 << 14;

pub struct Writer<'c, 'a> {
    pub context: &'c Context,
    pub module: &'a Module<'c>,
    pub builder: Builder<'c>,
    pub function: &'a Function,
    pub form: Form,
    pub values: HashMap<Value, BasicValueEnum<'c>>,
    pub objects: HashMap<Object, PointerValue<'c>>,
    llvm: FunctionValue<'c>,
    /// Where `continue` and `break` go, for each loop that is open.
    loops: Vec<[BasicBlock<'c>; 2]>,
}

impl<'c, 'a> Writer<'c, 'a> {
    pub fn new(
        context: &'c Context,
        module: &'a Module<'c>,
        function: &'a Function,
        llvm: FunctionValue<'c>,
        form: Form,
    ) -> Self {
        let builder = context.create_builder();
        builder.position_at_end(context.append_basic_block(llvm, "entry"));
        let (values, objects, loops) = Default::default();
        Self { context, module, builder, function, form, values, objects, llvm, loops }
    }

    /// Writes the body, once the parameters have their values.
    pub fn finish(mut self) -> Built<()> {
        let body = &self.function.body;
        for &object in body.walk().flat_map(|instruction| instruction.op.objects()) {
            if !self.objects.contains_key(&object) {
                let pointer = self.allocate(object)?;
                self.objects.insert(object, pointer);
            }
        }
        if self.block(body)? {
            self.builder.build_return(None)?;
        }
        Ok(())
    }

    pub fn value(&self, value: Value) -> Built<BasicValueEnum<'c>> {
        match self.function.as_constant(value) {
            Some(constant) => self.constant(constant),
            None => Ok(self.values[&value]),
        }
    }

    pub fn name(&self, value: Value) -> &'a str {
        self.function[value].name.as_deref().unwrap_or_default()
    }

    pub fn ty(&self, ty: Type) -> BasicTypeEnum<'c> {
        value_type(self.context, ty)
    }

    /// Adds a variable to the module, which is a constant if it is in constant memory.
    pub fn global(
        &self,
        name: &str,
        space: AddressSpace,
        initial: BasicValueEnum<'c>,
        alignment: u32,
    ) -> PointerValue<'c> {
        let name = format!("{}.{name}", self.function.name);
        let global = self.module.add_global(initial.get_type(), Some(address_space(space)), &name);
        global.set_linkage(Linkage::Internal);
        global.set_constant(space == AddressSpace::Constant);
        global.set_initializer(&initial);
        global.set_alignment(alignment);
        global.as_pointer_value()
    }

    fn allocate(&self, object: Object) -> Built<PointerValue<'c>> {
        let data = &self.function[object];
        let (name, alignment) = (&data.name, self.alignment(object));
        Ok(match &data.kind {
            ObjectKind::Private => {
                let variable = self.builder.build_alloca(self.storage_type(object), name)?;
                let allocation = variable.as_instruction().expect("it is never folded");
                allocation.set_alignment(alignment).expect("sizes are powers of two");
                variable
            }
            ObjectKind::Local => {
                let undefined = match self.storage_type(object) {
                    BasicTypeEnum::ArrayType(ty) => ty.get_undef().into(),
                    BasicTypeEnum::VectorType(ty) => ty.get_undef().into(),
                    BasicTypeEnum::FloatType(ty) => ty.get_undef().into(),
                    ty => ty.into_int_type().get_undef().into(),
                };
                let of_runs = self.function.run_alignment(object).unwrap_or(1) as u32;
                self.global(name, AddressSpace::Local, undefined, alignment.max(of_runs))
            }
            ObjectKind::Table(lanes) => {
                let (mut shape, mut lanes) = (self.function.shape(object), lanes.to_vec());
                // Addresses still use the table's own shape, which lays the elements out the same way.
                if shape.iter().any(|&extent| extent > LONGEST_ROW) {
                    shape =
                        vec![shape.iter().product::<usize>().div_ceil(LONGEST_ROW), LONGEST_ROW];
                    lanes.resize(shape[0] * LONGEST_ROW * usize::from(data.element.lanes), 0);
                }
                let elements = self.table(data.element, &shape, &lanes)?;
                self.global(name, AddressSpace::Constant, elements, alignment)
            }
            ObjectKind::Sampler(Some(sampler)) => {
                handles::sampler(self.context, self.module, &self.builder, *sampler)
            }
            kind => unreachable!("a {kind:?} can only be a parameter"),
        })
    }

    fn storage_type(&self, object: Object) -> BasicTypeEnum<'c> {
        array_type(self.context, self.function[object].element, &self.function.shape(object))
    }

    #[allow(unsafe_code)]
    fn table(&self, element: Type, shape: &[usize], lanes: &[u64]) -> Built<BasicValueEnum<'c>> {
        let Some((&extent, inner)) = shape.split_first() else {
            return self.constant(&Constant::from_fn(element, |lane| lanes[lane]));
        };
        if lanes.is_empty() {
            return Ok(array_type(self.context, element, shape).const_zero());
        }
        let parts = lanes.chunks(lanes.len() / extent).map(|part| self.table(element, inner, part));
        let parts: Vec<_> = parts.collect::<Built<_>>()?;
        // SAFETY: the parts are constants, and all of one type.
        Ok(unsafe { ArrayValue::new_const_array(&parts[0].get_type(), &parts) }.into())
    }

    pub fn address(&self, access: &Access) -> Built<PointerValue<'c>> {
        let (base, wide) = (self.objects[&access.object], self.context.i64_type());
        if access.indices.is_empty() {
            return Ok(base);
        }
        // A buffer points at its first element, and anything else at its whole array.
        let first = (!self.function[access.object].is_buffer()).then(|| Ok(wide.const_zero()));
        let rest = access.indices.iter().map(|index| {
            self.builder.build_int_s_extend_or_bit_cast(self.integer(index.value)?, wide, "")
        });
        let indices: Vec<_> = first.into_iter().chain(rest).collect::<Built<_>>()?;
        self.element(self.storage_type(access.object), base, &indices)
    }

    /// The address within `base`, a pointer to `ty`s, that `indices` lead to.
    #[allow(unsafe_code)]
    pub fn element(
        &self,
        ty: BasicTypeEnum<'c>,
        base: PointerValue<'c>,
        indices: &[IntValue<'c>],
    ) -> Built<PointerValue<'c>> {
        // SAFETY: callers give an index for the pointer and one for each axis of the type.
        unsafe { self.builder.build_in_bounds_gep(ty, base, indices, "") }
    }

    fn integer(&self, value: Value) -> Built<IntValue<'c>> {
        Ok(self.value(value)?.into_int_value())
    }

    /// A run has only the alignment of one element, unless it says otherwise.
    fn moved_alignment(&self, access: &Access, moved: Value) -> u32 {
        match access.is_aligned {
            true => self.function.ty(moved).padded_size() as u32,
            false => self.alignment(access.object),
        }
    }

    fn alignment(&self, object: Object) -> u32 {
        // LLVM passes a variable's alignment through a signed byte, so 128 would become -128.
        self.function[object].element.padded_size().min(64) as u32
    }

    pub fn load(&self, access: &Access, result: Value) -> Built<BasicValueEnum<'c>> {
        let ty = self.ty(self.function.ty(result));
        let value = self.builder.build_load(ty, self.address(access)?, self.name(result))?;
        let load = value.as_instruction_value().expect("a load is never folded");
        load.set_alignment(self.moved_alignment(access, result)).expect("sizes are powers of two");
        Ok(value)
    }

    fn store(&self, access: &Access, value: Value) -> Built<()> {
        let store = self.builder.build_store(self.address(access)?, self.value(value)?)?;
        store.set_alignment(self.moved_alignment(access, value)).expect("sizes are powers of two");
        Ok(())
    }

    fn store_past_caches(&self, access: &Access, value: Value) -> Built<()> {
        let store = self.builder.build_store(self.address(access)?, self.value(value)?)?;
        let size = self.function.ty(value).padded_size() as u32;
        store.set_alignment(size).expect("sizes are powers of two");
        let yes = self.context.metadata_node(&[self.context.i32_type().const_int(1, false).into()]);
        store.set_metadata(yes, self.context.get_kind_id("nontemporal")).expect("it is a node");
        Ok(())
    }

    /// Tells whether control reaches the end of the block.
    fn block(&mut self, block: &Block) -> Built<bool> {
        for instruction in &block.instructions {
            if !self.instruction(instruction)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Tells whether control goes on to the next instruction.
    fn instruction(&mut self, instruction: &Instruction) -> Built<bool> {
        let value = match (&instruction.op, instruction.result) {
            (Op::If { condition, then, otherwise }, result) => {
                return self.branch(*condition, [then, otherwise], result);
            }
            (Op::For(repeat), _) => return self.count(repeat),
            (Op::Loop(body), _) => {
                let [start, exit] = ["loop", "loop.end"].map(|name| self.label(name));
                self.builder.build_unconditional_branch(start)?;
                self.iteration(start, body, [start, exit])?;
                return Ok(self.enter(exit));
            }
            (op @ (Op::Continue | Op::Break), _) => {
                let targets = self.loops.last().expect("a jump is within a loop");
                self.builder.build_unconditional_branch(targets[usize::from(*op == Op::Break)])?;
                return Ok(false);
            }
            (Op::Return(_), _) => return self.builder.build_return(None).map(|_| false),
            (Op::Declare { initial: None, .. }, _) => None,
            (&Op::Declare { object, initial: Some(value) }, _) => {
                self.store(&Access::variable(object), value).map(|()| None)?
            }
            (Op::Store(access, value), _) => self.store(access, *value).map(|()| None)?,
            (Op::NonTemporalStore(access, value), _) => {
                self.store_past_caches(access, *value).map(|()| None)?
            }
            // SPIR-V has only OpenCL's own, which no CPU's driver gains from, and Intel's is slowed by.
            (op, _) if op.is_prefetch() => None,
            (Op::Native(declaration, operands), result) => {
                self.call(declaration, operands, result)?
            }
            (op, Some(result)) => Some(self.operation(op, result)?),
            (op, None) => unreachable!("legalising leaves no {op:?}"),
        };
        self.values.extend(instruction.result.zip(value));
        Ok(true)
    }

    fn label(&self, name: &str) -> BasicBlock<'c> {
        self.context.append_basic_block(self.llvm, name)
    }

    fn here(&self) -> BasicBlock<'c> {
        self.builder.get_insert_block().expect("the builder is always in a block")
    }

    /// Goes on in `block`, placed after all before it as SPIR-V requires, unless nothing leads there.
    #[allow(unsafe_code)]
    fn enter(&self, block: BasicBlock<'c>) -> bool {
        let is_reached = block.get_first_use().is_some();
        if is_reached {
            block.move_after(self.here()).expect("both are in the function");
            self.builder.position_at_end(block);
        } else {
            // SAFETY: nothing refers to the block, and each label is entered only once.
            unsafe { block.delete() }.expect("it is in the function");
        }
        is_reached
    }

    fn branch(
        &mut self,
        condition: Value,
        arms: [&Block; 2],
        result: Option<Value>,
    ) -> Built<bool> {
        let (then, end) = (self.label("then"), self.label("if.end"));
        let has_else = *arms[1] != Block::default();
        let otherwise = if has_else { self.label("else") } else { end };
        self.builder.build_conditional_branch(self.integer(condition)?, then, otherwise)?;
        let mut incoming = Vec::new();
        for (label, arm) in [then, otherwise].into_iter().zip(arms) {
            if label != end && self.enter(label) && self.block(arm)? {
                if let Some(value) = arm.result {
                    incoming.push((self.value(value)?, self.here()));
                }
                self.builder.build_unconditional_branch(end)?;
            }
        }
        let is_reached = self.enter(end);
        if let Some(result) = result.filter(|_| is_reached) {
            let phi =
                self.builder.build_phi(self.ty(self.function.ty(result)), self.name(result))?;
            incoming.iter().for_each(|(value, from)| phi.add_incoming(&[(value, *from)]));
            self.values.insert(result, phi.as_basic_value());
        }
        Ok(is_reached)
    }

    fn count(&mut self, repeat: &For) -> Built<bool> {
        let [test, body, next, exit] =
            ["for", "for.body", "for.next", "for.end"].map(|name| self.label(name));
        let (before, i32) = (self.here(), self.context.i32_type());
        self.builder.build_unconditional_branch(test)?;
        self.enter(test);
        let phi = self.builder.build_phi(i32, self.name(repeat.index))?;
        phi.add_incoming(&[(&self.value(repeat.start)?, before)]);
        self.values.insert(repeat.index, phi.as_basic_value());
        let (index, end) = (self.integer(repeat.index)?, self.integer(repeat.end)?);
        let has_more = self.builder.build_int_compare(IntPredicate::SLT, index, end, "")?;
        self.builder.build_conditional_branch(has_more, body, exit)?;

        self.iteration(body, &repeat.body, [next, exit])?;
        if self.enter(next) {
            let step = i32.const_int(repeat.step as u64, false);
            phi.add_incoming(&[(&self.builder.build_int_nsw_add(index, step, "")?, next)]);
            self.builder.build_unconditional_branch(test)?;
        }
        Ok(self.enter(exit))
    }

    fn iteration(
        &mut self,
        start: BasicBlock<'c>,
        body: &Block,
        [next, exit]: [BasicBlock<'c>; 2],
    ) -> Built<()> {
        self.enter(start);
        self.loops.push([next, exit]);
        if self.block(body)? {
            self.builder.build_unconditional_branch(next)?;
        }
        self.loops.pop();
        Ok(())
    }
}
