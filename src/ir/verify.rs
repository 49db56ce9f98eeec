//! Checks the invariants that every pass may assume and must keep: types, scopes and jumps.
//!
//! A failure is a bug in the compiler, never in the program.

use super::{
    Access, Accumulation, BinaryOp, Block, Edge, For, ForKind, Function, Index, Instruction,
    Module, Object, ObjectKind, Op, Operand, Origin, UnaryOp, Value, print,
};
use crate::types::{Scalar, Type};

/// Which invariant a function breaks, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed IR in `{function}`: {problem}{}", place.as_deref().unwrap_or_default())]
pub struct Malformed {
    function: String,
    problem: String,
    place: Option<String>,
}

impl Module {
    pub fn verify(&self) -> Result<(), Malformed> {
        self.entries.iter().try_for_each(|entry| entry.function.verify())
    }
}

impl Function {
    pub fn verify(&self) -> Result<(), Malformed> {
        verify(self)
    }
}

fn verify(function: &Function) -> Result<(), Malformed> {
    let mut verifier = Verifier {
        function,
        returned: None,
        values: vec![Life::Unborn; function.values().len()],
        objects: vec![Life::Unborn; function.objects().len()],
        innermost: None,
        current: None,
    };
    for parameter in &function.parameters {
        if let Operand::Object(object) = parameter {
            verifier.objects[object.index()] = Life::Visible;
        }
    }
    verifier.block(&function.body, None).map_err(|problem| Malformed {
        function: function.name.clone(),
        problem,
        place: verifier.current.map(|at| format!(", at `{}`", print::quote(function, at))),
    })
}

type Outcome = Result<(), String>;

macro_rules! ensure {
    ($condition:expr, $($problem:tt)*) => {
        if !$condition {
            return Err(format!($($problem)*));
        }
    };
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Unborn,
    Visible,
    Over,
}

/// The jumps that a loop takes.
#[derive(Clone, Copy, PartialEq)]
enum Jumps {
    Both,
    Continue,
}

struct Verifier<'f> {
    function: &'f Function,
    /// What a `return` must give.
    returned: Option<Type>,
    values: Vec<Life>,
    objects: Vec<Life>,
    innermost: Option<Jumps>,
    current: Option<&'f Instruction>,
}

impl<'f> Verifier<'f> {
    fn block(&mut self, block: &'f Block, result: Option<Type>) -> Outcome {
        let owner = self.current;
        for (position, instruction) in block.instructions.iter().enumerate() {
            self.current = Some(instruction);
            let is_last = position + 1 == block.instructions.len();
            ensure!(is_last || !instruction.op.is_jump(), "a jump is not last in its block");
            self.instruction(instruction)?;
        }
        self.current = owner;
        match (block.result, result) {
            (Some(value), Some(ty)) => self.visible(value).and(self.has_type(value, ty))?,
            (None, Some(ty)) => ensure!(!block.falls_through(), "a block yields no {ty}"),
            (Some(_), None) => return Err("a block yields a value that nothing takes".into()),
            (None, None) => {}
        }
        for instruction in &block.instructions {
            if let Some(value) = instruction.result {
                self.values[value.index()] = Life::Over;
            }
            if let Op::Declare { object, .. } = instruction.op {
                self.objects[object.index()] = Life::Over;
            }
        }
        Ok(())
    }

    fn instruction(&mut self, instruction: &'f Instruction) -> Outcome {
        let op = &instruction.op;
        op.values().into_iter().try_for_each(|&value| self.visible(value))?;
        if let Op::Declare { object, .. } = op {
            ensure!(self.objects[object.index()] == Life::Unborn, "an object is declared twice");
            self.objects[object.index()] = Life::Visible;
        }
        op.objects().into_iter().try_for_each(|&object| self.declared(object))?;
        let result = instruction.result.map(|value| self.function.ty(value));
        match (op, result) {
            (Op::If { condition, then, otherwise }, _) => {
                self.has_type(*condition, Type::BOOL)?;
                self.block(then, result)?;
                self.block(otherwise, result)?;
            }
            (Op::Builtin(..) | Op::Native(..), _) => {
                let writes = !op.is_prefetch();
                op.access().map_or(Ok(()), |access| self.access(access, writes))?;
            }
            (Op::Inlined(body), _) => {
                let outer = (std::mem::replace(&mut self.returned, result), self.innermost.take());
                self.block(body, result)?;
                (self.returned, self.innermost) = outer;
            }
            (_, Some(ty)) => self.expression(op, ty)?,
            (_, None) => self.statement(op)?,
        }
        instruction.result.map_or(Ok(()), |value| self.define(value))
    }

    fn expression(&self, op: &Op, ty: Type) -> Outcome {
        let type_of = |value: &Value| self.function.ty(*value);
        let is_bool = ty.scalar == Scalar::Bool;
        ensure!(ty.lanes == 1 || Type::VECTOR_LANES.contains(&ty.lanes), "{ty} is not a type");
        match op {
            Op::Copy(a) => self.has_type(*a, ty)?,
            Op::Unary(operator, a) => {
                let fits = if *operator == UnaryOp::Neg { !is_bool } else { !ty.scalar.is_float() };
                ensure!(fits, "the operator does not take {ty}");
                self.has_type(*a, ty)?;
            }
            Op::Binary(operator, a, b) | Op::Exact(operator, a, b) => {
                let fits = match operator {
                    _ if matches!(op, Op::Exact(..)) => ty.scalar.is_integer(),
                    BinaryOp::Shl | BinaryOp::Shr => ty.scalar.is_integer(),
                    BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => !ty.scalar.is_float(),
                    _ => !is_bool,
                };
                ensure!(fits, "the operator does not take {ty}");
                self.has_type(*a, ty).and(self.has_type(*b, ty))?;
            }
            Op::Compare(_, a, b) => {
                ensure!(is_bool && type_of(a).lanes == ty.lanes, "a comparison cannot give {ty}");
                self.has_type(*b, type_of(a))?;
            }
            Op::Select { condition, if_true, if_false } => {
                if type_of(condition) != Type::BOOL {
                    self.has_type(*condition, ty.with_scalar(Scalar::Bool))?;
                }
                self.has_type(*if_true, ty).and(self.has_type(*if_false, ty))?;
            }
            Op::Dot { words, addend, .. } => {
                ensure!(ty.scalar == Scalar::I32, "a dot product cannot give {ty}");
                words.iter().try_for_each(|&it| self.has_type(it, ty.with_scalar(Scalar::U32)))?;
                self.has_type(*addend, ty)?;
            }
            Op::Convert(a) => ensure!(type_of(a).lanes == ty.lanes, "the lanes differ in number"),
            Op::Bitcast(a) => {
                ensure!(!is_bool && type_of(a).scalar != Scalar::Bool, "`bool` has no bits");
                ensure!(type_of(a).padded_size() == ty.padded_size(), "the sizes differ");
            }
            Op::Lanes(lanes) => {
                ensure!(lanes.len() == usize::from(ty.lanes), "{} lanes for {ty}", lanes.len());
                for lane in lanes {
                    let of = type_of(&lane.of);
                    let fits = of.scalar == ty.scalar && lane.index < of.lanes;
                    ensure!(fits, "lane {} of {of} is not a {}", lane.index, ty.scalar);
                }
            }
            Op::Extract { vector, lane } => {
                ensure!(type_of(vector).lane() == ty, "a lane of {} is no {ty}", type_of(vector));
                self.lane(lane)?;
            }
            Op::Insert { vector, lane, value } => {
                self.has_type(*vector, ty).and(self.has_type(*value, ty.lane()))?;
                self.lane(lane)?;
            }
            Op::Load(access) => self.access(access, false).and(self.moves(access, ty))?,
            Op::Address(access) => {
                self.access(access, false)?;
                ensure!(ty == crate::types::Scalar::U32.into(), "an address is a `u32`");
            }
            _ => return Err("the operation has no result".into()),
        }
        Ok(())
    }

    fn statement(&mut self, op: &'f Op) -> Outcome {
        let function = self.function;
        match op {
            Op::Declare { object, initial } => {
                use ObjectKind::{Local, Private, Scratch};
                let data = &function[*object];
                ensure!(matches!(data.kind, Private | Local | Scratch), "it cannot be declared");
                initial.map_or(Ok(()), |initial| self.has_type(initial, data.element))?;
            }
            Op::Store(access, value) | Op::NonTemporalStore(access, value) => {
                self.access(access, true).and(self.moves(access, function.ty(*value)))?;
            }
            Op::Accumulate(Accumulation { combiner, variables, values }) => {
                let fields = combiner.identity().len();
                ensure!([variables.len(), values.len()] == [fields; 2], "it has other fields");
                let lanes = function.ty(values[0]).lanes;
                for (variable, value) in variables.iter().zip(values) {
                    ensure!(function.ty(*value).lanes == lanes, "its fields differ in lanes");
                    ensure!(function[*variable].is_variable(), "an accumulator is no variable");
                    self.has_type(*value, function[*variable].element)?;
                }
            }
            Op::MatrixStep(step) => {
                let is_word = |ty: Type| !ty.is_vector() && ty.scalar.size() == 4;
                let mut sums = step.sums.iter().map(|&sum| &function[sum]);
                ensure!(sums.all(|it| it.is_variable() && is_word(it.element)), "a sum is no word");
                let mut registers = step.fragments.iter().flatten().map(|&it| function.ty(it));
                ensure!(registers.all(|it| it.scalar.is_unsigned()), "a fragment is not bits");
            }
            Op::Swap(pair) => {
                let [a, b] = pair.map(|object| &function[object]);
                ensure!(
                    [a, b].iter().all(|it| it.is_global() && it.is_writable()),
                    "it cannot be swapped"
                );
                ensure!((a.element, &a.extents) == (b.element, &b.extents), "the tensors differ");
            }
            Op::Check { condition, details, .. } => {
                self.has_type(*condition, Type::BOOL)?;
                details.iter().flatten().try_for_each(|&it| self.has_type(it, Type::I32))?;
            }
            Op::For(repeat) => self.repeat(repeat)?,
            Op::Loop(body) => self.body(body, Some(Jumps::Both))?,
            Op::Launch { global, local, body } => {
                ensure!((1..=3).contains(&global.len()), "a launch has one to three dimensions");
                ensure!(
                    local.iter().all(|it| it.len() == global.len()),
                    "the sizes differ in rank"
                );
                global.iter().try_for_each(|&size| self.has_type(size, Type::I32))?;
                let outer = self.returned.take();
                self.body(body, None)?;
                self.returned = outer;
            }
            Op::Break => ensure!(self.innermost == Some(Jumps::Both), "no loop to break"),
            Op::Continue => ensure!(self.innermost.is_some(), "no loop to continue"),
            Op::Return(value) => {
                let ty = value.map(|value| function.ty(value));
                ensure!(ty == self.returned, "it is not what the function returns");
            }
            _ => return Err("the operation needs a result".into()),
        }
        Ok(())
    }

    fn repeat(&mut self, repeat: &'f For) -> Outcome {
        let For { kind, index, start, end, step, body } = repeat;
        [index, start, end].into_iter().try_for_each(|&it| self.has_type(it, Type::I32))?;
        ensure!(*step > 0, "a loop steps by {step}");
        if *kind == ForKind::Stages {
            let is_launch = matches!(self.function[*index].origin, Origin::Launch(_));
            ensure!(is_launch, "the index of a stage loop is not a launch value");
            return self.body(body, Some(Jumps::Both));
        }
        self.define(*index)?;
        let is_serial = matches!(kind, ForKind::Serial | ForKind::Short | ForKind::Rolled);
        self.body(body, Some(if is_serial { Jumps::Both } else { Jumps::Continue }))?;
        self.values[index.index()] = Life::Over;
        Ok(())
    }

    fn body(&mut self, body: &'f Block, jumps: Option<Jumps>) -> Outcome {
        let outer = std::mem::replace(&mut self.innermost, jumps);
        self.block(body, None)?;
        self.innermost = outer;
        Ok(())
    }

    fn access(&self, access: &Access, writes: bool) -> Outcome {
        let data = &self.function[access.object];
        let is_buffer = data.is_buffer();
        let rank = if is_buffer { 1 } else { data.extents.len() };
        let is_opaque = matches!(data.kind, ObjectKind::Image(..) | ObjectKind::Sampler(_));
        ensure!(!is_opaque, "`{}` cannot be indexed", data.name);
        ensure!(access.indices.len() == rank, "`{}` takes {rank} indices", data.name);
        ensure!(!writes || data.is_writable(), "`{}` is read-only", data.name);
        for index in &access.indices {
            if !is_buffer || self.function.ty(index.value) != Type::I64 {
                self.has_type(index.value, Type::I32)?;
            }
            ensure!(!is_buffer || index.edge == Edge::Inside, "a buffer has no edges");
            ensure!(!writes || is_plain(index), "only a load has an edge mode");
        }
        Ok(())
    }

    fn moves(&self, access: &Access, ty: Type) -> Outcome {
        let data = &self.function[access.object];
        ensure!(ty.scalar == data.element.scalar, "`{}` holds no {}", data.name, ty.scalar);
        if self.function.run_length(access, ty) > 1 {
            ensure!(access.indices.last().is_some_and(is_plain), "a run has no axis to lie along");
        }
        access.indices.iter().try_for_each(|index| match index.edge {
            Edge::Fill(fill) if self.function.ty(fill) != ty => self.has_type(fill, data.element),
            _ => Ok(()),
        })
    }

    fn lane(&self, lane: &Index) -> Outcome {
        ensure!(is_plain(lane), "a lane has no edge mode");
        self.has_type(lane.value, Type::I32)
    }

    fn has_type(&self, value: Value, wanted: Type) -> Outcome {
        let found = self.function.ty(value);
        ensure!(found == wanted, "expected {wanted}, found {found}");
        Ok(())
    }

    fn define(&mut self, value: Value) -> Outcome {
        ensure!(self.function[value].origin == Origin::Computed, "it defines no computed value");
        ensure!(self.values[value.index()] == Life::Unborn, "a value is defined twice");
        self.values[value.index()] = Life::Visible;
        Ok(())
    }

    fn visible(&self, value: Value) -> Outcome {
        let life = self.values.get(value.index()).ok_or("a value is another function's")?;
        let is_computed = self.function[value].origin == Origin::Computed;
        ensure!(!is_computed || *life == Life::Visible, "a value is used outside its scope");
        Ok(())
    }

    /// A scratch tensor may have been declared by another stage.
    fn declared(&self, object: Object) -> Outcome {
        let life = self.objects.get(object.index()).ok_or("an object is another function's")?;
        let data = &self.function[object];
        let is_scoped = matches!(data.kind, ObjectKind::Private | ObjectKind::Local);
        ensure!(!is_scoped || *life == Life::Visible, "`{}` is used outside its scope", data.name);
        Ok(())
    }
}

fn is_plain(index: &Index) -> bool {
    matches!(index.edge, Edge::Inside | Edge::Fault)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Span;
    use crate::ir::Builder;
    use crate::types::Formula;
    use pretty_assertions::assert_eq;

    fn problem(build: impl FnOnce(&mut Builder, Value)) -> Option<String> {
        let mut function = Function::new("f");
        let n = function.launch(Type::I32, Formula::name("N"));
        let mut builder = Builder::new(&mut function, Span::default());
        build(&mut builder, n);
        function.body = builder.finish();
        function.verify().err().map(|error| error.to_string())
    }

    #[test]
    fn operands_must_have_the_type_of_the_result() {
        let mixed = problem(|b, n| {
            let zero = b.zero(Type::F32);
            b.binary(BinaryOp::Add, n, zero);
        });
        let expected = "malformed IR in `f`: expected i32, found f32, at `%0: i32 = N + 0.0`";
        assert_eq!(mixed.unwrap(), expected);
    }

    #[test]
    fn a_value_ends_with_its_block() {
        let leaked = problem(|b, n| {
            let mut index = n;
            b.repeat("i", (n, n), 1, |_, i| index = i);
            b.unary(UnaryOp::Neg, index);
        });
        assert!(leaked.unwrap().contains("outside its scope, at `%0: i32 = -%i`"));
    }

    #[test]
    fn a_break_needs_a_loop_and_comes_last() {
        assert_eq!(problem(|b, n| b.repeat("i", (n, n), 1, |b, _| b.run(Op::Break))), None);
        assert!(problem(|b, _| b.run(Op::Break)).unwrap().contains("no loop to break"));
        let early = problem(|b, n| {
            b.repeat("i", (n, n), 1, |b, _| (0..2).for_each(|_| b.run(Op::Break)));
        });
        assert!(early.unwrap().contains("not last"));
    }
}
