//! Appends instructions to a block, folding those whose operands are constants.

use std::mem;
use std::ops::{Deref, DerefMut};

use super::{
    Access, BinaryOp, Block, Comparison, Edge, Fence, For, ForKind, Function, Instruction, Lane,
    Object, ObjectData, ObjectKind, Op, Operand, UnaryOp, Value, eval,
};
use crate::builtin::Builtin;
use crate::diagnostic::Span;
use crate::types::{Constant, Scalar, Type};

/// A cursor at the end of a block under construction. It dereferences to its function.
pub struct Builder<'f> {
    function: &'f mut Function,
    instructions: Vec<Instruction>,
    /// Given to each new instruction.
    pub span: Span,
}

impl Function {
    /// Rebuilds the body. `replace` gets each instruction after those within it, and must push it
    /// or something that defines the same result.
    pub fn rewrite(&mut self, mut replace: impl FnMut(&mut Builder, Instruction)) {
        let body = mem::take(&mut self.body);
        self.body = Builder::new(self, Span::default()).rewrite(body, &mut replace);
    }
}

impl<'f> Builder<'f> {
    pub fn new(function: &'f mut Function, span: Span) -> Self {
        Self { function, instructions: Vec::new(), span }
    }

    pub fn finish(self) -> Block {
        self.instructions.into()
    }

    /// Sets aside the block under construction and starts another, until [`Self::close`].
    pub fn open(&mut self) -> Vec<Instruction> {
        mem::take(&mut self.instructions)
    }

    /// Gives the block begun by [`Self::open`], and goes on with the one set aside.
    pub fn close(&mut self, outer: Vec<Instruction>, result: Option<Value>) -> Block {
        Block { instructions: mem::replace(&mut self.instructions, outer), result }
    }

    /// Builds a separate block that has no result.
    pub fn block(&mut self, build: impl FnOnce(&mut Self)) -> Block {
        let outer = self.open();
        build(self);
        self.close(outer, None)
    }

    /// Builds a separate block that has a result.
    pub fn yielding(&mut self, build: impl FnOnce(&mut Self) -> Value) -> Block {
        let outer = self.open();
        let result = build(self);
        self.close(outer, Some(result))
    }

    /// As [`Function::rewrite`], for one block.
    pub fn rewrite(
        &mut self,
        block: Block,
        replace: &mut impl FnMut(&mut Builder, Instruction),
    ) -> Block {
        let outer = self.open();
        for mut instruction in block.instructions {
            for inner in instruction.op.blocks_mut() {
                *inner = self.rewrite(mem::take(inner), replace);
            }
            self.span = instruction.span;
            replace(self, instruction);
        }
        self.close(outer, block.result)
    }

    pub fn push(&mut self, instruction: Instruction) {
        self.instructions.push(instruction);
    }

    /// Whether the block under construction has ended in a `break`, `continue` or `return`.
    pub fn has_jumped(&self) -> bool {
        self.instructions.last().is_some_and(|last| last.op.is_jump())
    }

    /// Appends the instructions of a block, and gives its result.
    pub fn append(&mut self, block: Block) -> Option<Value> {
        self.instructions.extend(block.instructions);
        block.result
    }

    /// Appends an operation that has no result.
    pub fn run(&mut self, op: Op) {
        self.push(Instruction { result: None, op, span: self.span });
    }

    /// Appends an operation whose result already has an identity.
    pub fn define(&mut self, result: Value, op: Op) {
        self.push(Instruction { result: Some(result), op, span: self.span });
    }

    /// Appends an operation and gives its result, or gives a constant if it folds to one.
    pub fn compute(&mut self, ty: Type, op: Op) -> Value {
        if let Some(constant) = self.fold(ty, &op) {
            return self.constant(constant);
        }
        let result = self.computed(ty, None);
        self.define(result, op);
        result
    }

    /// The value of an operation on constants, unless it faults.
    pub fn fold(&self, ty: Type, op: &Op) -> Option<Constant> {
        let known = |value: &Value| self.as_constant(*value);
        let lanewise = |lane: &dyn Fn(usize) -> Option<u64>| {
            let lanes: Vec<_> = (0..ty.lanes.into()).map(lane).collect::<Option<_>>()?;
            Some(Constant::from_fn(ty, |index| lanes[index]))
        };
        let bits = |value, lane: usize| Some(known(value)?.lanes()[lane]);
        match op {
            Op::Unary(op, a) => lanewise(&|i| Some(eval::unary(*op, ty.scalar, bits(a, i)?))),
            Op::Binary(op, a, b) | Op::Exact(op, a, b) => {
                lanewise(&|i| eval::binary(*op, ty.scalar, bits(a, i)?, bits(b, i)?))
            }
            Op::Compare(comparison, a, b) => lanewise(&|i| {
                Some(
                    eval::compare(*comparison, self.ty(*a).scalar, bits(a, i)?, bits(b, i)?).into(),
                )
            }),
            Op::Convert(a) => {
                lanewise(&|i| Some(self.ty(*a).scalar.convert(bits(a, i)?, ty.scalar)))
            }
            Op::Bitcast(a) => Some(eval::bitcast(known(a)?, ty)),
            Op::Lanes(lanes) => lanewise(&|i| bits(&lanes[i].of, lanes[i].index.into())),
            Op::Select { condition, if_true, if_false } => lanewise(&|i| {
                let holds = bits(condition, if self.ty(*condition).is_vector() { i } else { 0 })?;
                bits(if holds != 0 { if_true } else { if_false }, i)
            }),
            _ => None,
        }
    }

    /// Gives any value but a constant a name for the generated code, unless it has one.
    pub fn named(&mut self, value: Value, name: impl Into<String>) -> Value {
        if self.as_constant(value).is_none() {
            self[value].name.get_or_insert_with(|| name.into());
        }
        value
    }

    pub fn integer(&mut self, ty: Type, value: impl Into<i128>) -> Value {
        self.constant(Constant::integer(ty, value.into()))
    }

    pub fn i32(&mut self, value: i32) -> Value {
        self.integer(Type::I32, value)
    }

    pub fn bool(&mut self, value: bool) -> Value {
        self.integer(Type::BOOL, value)
    }

    pub fn zero(&mut self, ty: Type) -> Value {
        self.constant(Constant::splat(ty, 0))
    }

    pub fn unary(&mut self, op: UnaryOp, a: Value) -> Value {
        self.compute(self.ty(a), Op::Unary(op, a))
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.compute(self.ty(a), Op::Binary(op, a, b))
    }

    pub fn exact(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.compute(self.ty(a), Op::Exact(op, a, b))
    }

    /// Exact arithmetic with a constant on the right.
    pub fn exact_by(&mut self, op: BinaryOp, a: Value, b: impl Into<i128>) -> Value {
        let b = self.integer(self.ty(a), b);
        self.exact(op, a, b)
    }

    /// A quotient rounded up, for a positive divisor. The range analysis knows this form.
    pub fn ceil_div(&mut self, a: Value, divisor: Value) -> Value {
        if self.as_integer(divisor) == Some(1) {
            return a;
        }
        let ty = self.ty(a);
        let [quotient, rest] = [BinaryOp::Div, BinaryOp::Rem].map(|op| self.binary(op, a, divisor));
        let zero = self.zero(ty);
        let falls_short = self.compare(Comparison::Gt, rest, zero);
        let carry = self.convert(falls_short, ty.scalar);
        self.binary(BinaryOp::Add, quotient, carry)
    }

    pub fn compare(&mut self, comparison: Comparison, a: Value, b: Value) -> Value {
        self.compute(self.ty(a).with_scalar(Scalar::Bool), Op::Compare(comparison, a, b))
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.compute(self.ty(if_true), Op::Select { condition, if_true, if_false })
    }

    /// An [`Op::Dot`] that adds to nothing. Legalising joins it to the sum that it feeds.
    pub fn dot(&mut self, words: [Value; 2], signed: [bool; 2], is_short: bool) -> Value {
        let ty = self.ty(words[0]).with_scalar(Scalar::I32);
        let addend = self.zero(ty);
        self.compute(ty, Op::Dot { words, signed, is_short, addend })
    }

    /// Converts each lane, if it is not of that type already.
    pub fn convert(&mut self, value: Value, to: Scalar) -> Value {
        let from = self.ty(value);
        if from.scalar == to {
            value
        } else {
            self.compute(from.with_scalar(to), Op::Convert(value))
        }
    }

    pub fn bitcast(&mut self, value: Value, to: Type) -> Value {
        if self.ty(value) == to { value } else { self.compute(to, Op::Bitcast(value)) }
    }

    /// The bits of each lane as another type of the same size.
    pub fn reinterpret(&mut self, value: Value, to: Scalar) -> Value {
        self.bitcast(value, self.ty(value).with_scalar(to))
    }

    pub fn lanes(&mut self, lanes: impl IntoIterator<Item = Lane>) -> Value {
        let lanes: Vec<_> = lanes.into_iter().collect();
        let first = lanes[0].of;
        let ty = self.ty(first).with_lanes(lanes.len() as u8);
        let whole = lanes.iter().zip(0..).all(|(lane, index)| *lane == Lane { of: first, index });
        if whole && ty == self.ty(first) { first } else { self.compute(ty, Op::Lanes(lanes)) }
    }

    /// Chosen lanes of one value.
    pub fn swizzle(&mut self, of: Value, indices: impl IntoIterator<Item = u8>) -> Value {
        self.lanes(indices.into_iter().map(|index| Lane { of, index }))
    }

    pub fn lane(&mut self, of: Value, index: u8) -> Value {
        self.swizzle(of, [index])
    }

    pub fn splat(&mut self, scalar: Value, lanes: u8) -> Value {
        self.swizzle(scalar, (0..lanes).map(|_| 0))
    }

    /// All the lanes of `parts`, in order.
    pub fn concatenate(&mut self, parts: &[Value]) -> Value {
        let all = |&of: &Value| (0..self.ty(of).lanes).map(move |index| Lane { of, index });
        let lanes: Vec<_> = parts.iter().flat_map(all).collect();
        self.lanes(lanes)
    }

    /// Calls a built-in that has a result, by its name in the table.
    pub fn builtin(&mut self, name: &str, ty: Type, arguments: &[Value]) -> Value {
        let builtin = Builtin::named(name).expect("passes only name built-ins that exist");
        self.compute(ty, Op::Builtin(builtin, arguments.iter().map(|&v| v.into()).collect()))
    }

    /// Calls an atomic built-in, and gives what the element held.
    pub fn atomic(&mut self, name: &str, place: Access, values: &[Value]) -> Value {
        let builtin = Builtin::named(name).expect("the atomics are built-ins");
        let element = self[place.object].element;
        let operands =
            [Operand::Element(place)].into_iter().chain(values.iter().map(|&it| it.into()));
        self.compute(element, Op::Builtin(builtin, operands.collect()))
    }

    /// Calls a work-item function such as `get_local_id`.
    pub fn work_item(&mut self, name: &str, dimension: usize) -> Value {
        let dimension = self.i32(dimension as i32);
        self.builtin(name, Type::I32, &[dimension])
    }

    pub fn barrier(&mut self, fence: Fence) {
        let barrier = Builtin::named("barrier").expect("`barrier` is a built-in");
        let flags = self.integer(Scalar::U32.into(), fence as u32);
        self.run(Op::Builtin(barrier, vec![flags.into()]));
    }

    /// Declares a private or local array of constant extents.
    pub fn array(
        &mut self,
        name: impl Into<String>,
        kind: ObjectKind,
        element: Type,
        extents: &[u32],
        initial: Option<Value>,
    ) -> Object {
        let extents = extents.iter().map(|&extent| self.integer(Type::I32, extent)).collect();
        let data = ObjectData { name: name.into(), kind, element, extents, span: self.span };
        let object = self.add_object(data);
        self.run(Op::Declare { object, initial });
        object
    }

    pub fn variable(&mut self, name: impl Into<String>, initial: Value) -> Object {
        self.array(name, ObjectKind::Private, self.ty(initial), &[], Some(initial))
    }

    /// Loads one whole element.
    pub fn load(&mut self, access: Access) -> Value {
        self.compute(self[access.object].element, Op::Load(access))
    }

    pub fn store(&mut self, access: Access, value: Value) {
        self.run(Op::Store(access, value));
    }

    pub fn read(&mut self, variable: Object) -> Value {
        self.load(Access::variable(variable))
    }

    pub fn assign(&mut self, variable: Object, value: Value) {
        self.store(Access::variable(variable), value);
    }

    /// `if condition { … }`
    pub fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let then = self.block(then);
        self.run(Op::If { condition, then, otherwise: Block::default() });
    }

    /// Runs an instruction only if `condition` holds. Its result is otherwise zero.
    pub fn only_if(&mut self, condition: Value, instruction: Instruction) {
        let Instruction { result, span, .. } = instruction;
        let (then, zero) = self.as_arm(instruction);
        let otherwise = Block { instructions: Vec::new(), result: zero };
        self.push(Instruction { result, op: Op::If { condition, then, otherwise }, span });
    }

    /// An instruction as one arm of an `if` that takes over its result, and a zero for the other arm.
    pub fn as_arm(&mut self, instruction: Instruction) -> (Block, Option<Value>) {
        let ty = instruction.result.map(|result| self.ty(result));
        let result = ty.map(|ty| self.computed(ty, None));
        let instructions = vec![Instruction { result, ..instruction }];
        (Block { instructions, result }, ty.map(|ty| self.zero(ty)))
    }

    /// `if condition { … } else { … }` as an expression.
    pub fn choose(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Value,
        otherwise: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let (then, otherwise) = (self.yielding(then), self.yielding(otherwise));
        let ty = self.ty(then.result.expect("the block was built with a result"));
        self.compute(ty, Op::If { condition, then, otherwise })
    }

    /// Loops of one `kind` over all the axes of an object, whose body gets the indices.
    pub fn each_element(
        &mut self,
        object: Object,
        kind: &ForKind,
        body: impl FnOnce(&mut Self, Vec<Value>),
    ) {
        let (start, extents) = (self.i32(0), self[object].extents.clone());
        let index = |axis| self.computed(Type::I32, Some(format!("i{axis}")));
        let indices: Vec<_> = (0..extents.len()).map(index).collect();
        let mut body = self.block(|builder| body(builder, indices.clone()));
        for (index, end) in indices.into_iter().zip(extents).rev() {
            let repeat = For { kind: kind.clone(), index, start, end, step: 1, body };
            body = self.block(|builder| builder.run(Op::For(repeat)));
        }
        self.append(body);
    }

    /// Loops of one `kind` that make all of a tensor or an image zero.
    pub fn fill_with_zeros(&mut self, object: Object, kind: &ForKind) {
        let element = self[object].element;
        self.each_element(object, kind, |builder, mut indices| {
            let ObjectKind::Image(kind, _) = builder[object].kind else {
                let zero = builder.zero(element);
                return builder.store(Access::new(object, indices, Edge::Inside), zero);
            };
            indices.reverse();
            indices.resize(kind.coordinate_lanes().into(), builder.i32(0));
            let (at, zero) = (builder.concatenate(&indices), builder.zero(element.with_lanes(4)));
            let name = match element.scalar {
                Scalar::I32 => "write_imagei",
                Scalar::U32 => "write_imageui",
                _ => "write_imagef",
            };
            let write = Builtin::named(name).expect("the image writes are built-ins");
            builder.run(Op::Builtin(write, vec![Operand::Object(object), at.into(), zero.into()]));
        });
    }

    /// A serial loop over `start..end`, whose body gets the index.
    pub fn repeat(
        &mut self,
        name: &str,
        (start, end): (Value, Value),
        step: i32,
        body: impl FnOnce(&mut Self, Value),
    ) {
        let index = self.computed(Type::I32, Some(name.to_owned()));
        let body = self.block(|builder| body(builder, index));
        self.run(Op::For(For { kind: ForKind::Serial, index, start, end, step, body }));
    }

    /// As [`Self::repeat`], for a loop of another kind that counts by one.
    pub fn repeat_as(
        &mut self,
        kind: ForKind,
        name: &str,
        (start, end): (Value, Value),
        body: impl FnOnce(&mut Self, Value),
    ) {
        let index = self.computed(Type::I32, Some(name.to_owned()));
        let body = self.block(|builder| body(builder, index));
        self.run(Op::For(For { kind, index, start, end, step: 1, body }));
    }
}

impl Deref for Builder<'_> {
    type Target = Function;

    fn deref(&self) -> &Function {
        self.function
    }
}

impl DerefMut for Builder<'_> {
    fn deref_mut(&mut self) -> &mut Function {
        self.function
    }
}
