//! Turns instructions into statements, folding values back into expressions.
//!
//! A value that has no name is not declared if its one use is in its own block, or if it merely
//! reads a variable. Its expression waits until it is used. Should anything that it reads be about
//! to change first, it is declared there and then, so no read ever moves past a write.

use std::collections::BTreeMap;
use std::mem;

use foldhash::HashMap;

use super::masks::{Masks, is_mask};
use super::syntax::{Expr, Statement};
use super::usage::{Usage, usage};
use super::{literal, matrix};
use crate::backend::names::Namer;
use crate::builtin::Effect;
use crate::ir::{
    Block, For, ForKind, Function, Instruction, Object, ObjectKind, Op, Operand, Value,
};
use crate::types::{Constant, Type};

/// Keeps a driver from making several copies of a loop's body.
const AS_WRITTEN: &str = "clang loop unroll(disable) vectorize(disable) interleave(disable)";

/// A longer expression is declared rather than folded, which also bounds nesting.
const LONGEST_FOLDED: usize = 72;

pub struct Writer<'f> {
    pub function: &'f Function,
    /// What must be declared in the kernel's outermost block: types, tables and local memory.
    pub prologue: Vec<Statement>,
    namer: Namer,
    masks: Masks,
    usage: Vec<Usage>,
    values: HashMap<Value, String>,
    objects: HashMap<Object, String>,
    loose_types: HashMap<Type, String>,
    waiting: BTreeMap<Value, Waiting>,
    /// The objects read by the expression being built.
    reads: Vec<Object>,
    statements: Vec<Statement>,
}

#[derive(Clone)]
struct Waiting {
    expression: Expr,
    reads: Vec<Object>,
}

impl<'f> Writer<'f> {
    /// Also gives the names of the parameters.
    pub fn new(function: &'f Function) -> (Self, Vec<String>) {
        let mut writer = Self {
            function,
            prologue: Vec::new(),
            namer: Namer::default(),
            masks: Masks::new(function),
            usage: usage(function),
            values: HashMap::default(),
            objects: HashMap::default(),
            loose_types: HashMap::default(),
            waiting: BTreeMap::new(),
            reads: Vec::new(),
            statements: Vec::new(),
        };
        let names = writer.namer.parameters(function);
        for (parameter, name) in function.parameters.iter().zip(names.iter().cloned()) {
            match parameter {
                Operand::Object(object) => writer.objects.insert(*object, name),
                Operand::Value(value) => writer.values.insert(*value, name),
                Operand::Element(_) | Operand::Text(_) => unreachable!("not a kind of parameter"),
            };
        }
        function.body.walk().for_each(|instruction| writer.hoist(instruction));
        (writer, names)
    }

    pub fn c_type(&self, value: Value) -> Type {
        self.masks.value_type(self.function, value)
    }

    /// The expression for one use of a value.
    pub fn take(&mut self, value: Value) -> Expr {
        self.take_as(value, self.c_type(value))
    }

    /// As [`Self::take`], but a mask has the C type `ty`.
    pub fn take_as(&mut self, value: Value, ty: Type) -> Expr {
        let is_mask = is_mask(self.function.ty(value));
        if let Some(constant) = self.function.as_constant(value) {
            let lane =
                |index: usize| ty.scalar.encode_integer(-i128::from(constant.lanes()[index]));
            return literal::constant(&if is_mask {
                Constant::from_fn(ty, lane)
            } else {
                *constant
            });
        }
        let usage = &mut self.usage[value.index()];
        usage.remaining -= 1;
        let waiting = match usage.remaining {
            0 => self.waiting.remove(&value),
            _ => self.waiting.get(&value).cloned(),
        };
        let expression = match waiting {
            Some(Waiting { expression, reads }) => {
                self.reads.extend(reads);
                expression
            }
            None => Expr::word(&self.values[&value]),
        };
        if is_mask && ty != self.c_type(value) { expression.convert(ty) } else { expression }
    }

    /// As [`Self::take_as`], where C will convert an integer literal to the right type itself.
    pub fn take_loosely(&mut self, value: Value, ty: Type) -> Expr {
        match self.function.as_constant(value) {
            Some(constant) if !ty.is_vector() && ty.scalar.is_integer() => {
                literal::plain(ty.scalar, constant.lanes()[0])
            }
            _ => self.take_as(value, ty),
        }
    }

    pub fn object(&mut self, object: Object) -> Expr {
        self.reads.push(object);
        Expr::word(&self.objects[&object])
    }

    /// The name of the type like `ty` that needs only a scalar's alignment.
    pub fn loose_type(&self, ty: Type) -> String {
        self.loose_types[&ty].clone()
    }

    /// The statements of a block, and the expression for its result as the C type `ty`.
    pub fn block(&mut self, block: &Block, ty: Option<Type>) -> (Vec<Statement>, Option<Expr>) {
        let outer = mem::take(&mut self.statements);
        let scope = self.namer.mark();
        block.instructions.iter().for_each(|instruction| self.instruction(instruction));
        self.reads.clear();
        let result = block.result.zip(ty).map(|(value, ty)| self.take_as(value, ty));
        self.namer.release(scope);
        (mem::replace(&mut self.statements, outer), result)
    }

    /// Adds to the prologue what an instruction needs there.
    fn hoist(&mut self, instruction: &Instruction) {
        let function = self.function;
        let moved = instruction.op.access().zip(instruction.moved().map(|it| function.ty(it)));
        // PoCL splits `vstoreN` into pieces, and then often fails to join them again.
        if let Some((access, ty)) = moved
            && self.is_run(access, ty)
            && ty.lanes != 3
            && !access.is_aligned
            && !self.loose_types.contains_key(&ty)
        {
            let (vector, alignment) = (ty.opencl_name(), ty.scalar.size());
            let name = self.namer.fresh(Some(&format!("loose_{vector}")));
            let text = format!("typedef {vector} __attribute__((aligned({alignment}))) {name}");
            self.prologue.push(Statement::Simple(text));
            self.loose_types.insert(ty, name);
        }
        for &object in instruction.op.objects() {
            let data = &function[object];
            let text = match &data.kind {
                _ if self.objects.contains_key(&object) => continue,
                ObjectKind::Local => {
                    let attribute = |bytes| format!(" __attribute__((aligned({bytes})))");
                    let alignment = function.run_alignment(object).map(attribute);
                    format!("local {}{}", self.declarator(object), alignment.unwrap_or_default())
                }
                ObjectKind::Table(lanes) => {
                    let elements = literal::table(data.element, &function.shape(object), lanes, 1);
                    format!("constant {} = {elements}", self.declarator(object))
                }
                ObjectKind::Sampler(Some(sampler)) => {
                    let name = self.name_object(object);
                    format!("const sampler_t {name} = {}", literal::sampler(*sampler))
                }
                _ => continue,
            };
            self.prologue.push(Statement::Simple(text));
        }
    }

    fn name_object(&mut self, object: Object) -> String {
        let name = self.namer.fresh(Some(&self.function[object].name));
        self.objects.insert(object, name.clone());
        name
    }

    /// Names an array or a variable, and gives `float name[2][3]`.
    fn declarator(&mut self, object: Object) -> String {
        let ty = self.masks.element_type(self.function, object).opencl_name();
        // C has no empty arrays.
        let axes = self.function.shape(object).into_iter().map(|n| format!("[{}]", n.max(1)));
        format!("{ty} {}{}", self.name_object(object), axes.collect::<String>())
    }

    fn name_value(&mut self, value: Value) -> String {
        let name = self.namer.fresh(self.function[value].name.as_deref());
        self.values.insert(value, name.clone());
        name
    }

    fn simple(&mut self, text: impl Into<String>) {
        self.statements.push(Statement::Simple(text.into()));
    }

    fn declare(&mut self, value: Value, expression: &Expr) {
        let (ty, name) = (self.c_type(value).opencl_name(), self.name_value(value));
        self.simple(format!("{ty} {name} = {expression}"));
    }

    /// Declares a value, or lets its expression wait for its use.
    fn define(&mut self, value: Value, expression: Expr) {
        let usage = self.usage[value.index()];
        // A driver cannot tell that a load is safe either way, so it would have to branch around it.
        let loads = self.reads.iter().any(|&object| !self.function[object].is_variable());
        let can_move = !(usage.is_used_in_inner_block || usage.is_conditional && loads);
        let is_short = || usage.is_stored || expression.to_string().len() <= LONGEST_FOLDED;
        let can_wait =
            matches!(expression, Expr::Word(_)) || usage.remaining == 1 && can_move && is_short();
        if can_wait && self.function[value].name.is_none() {
            self.waiting.insert(value, Waiting { expression, reads: mem::take(&mut self.reads) });
        } else {
            self.declare(value, &expression);
        }
    }

    /// Declares each waiting value that reads something which `instruction` may change.
    fn settle_before(&mut self, instruction: &Instruction) {
        if self.waiting.values().all(|waiting| waiting.reads.is_empty()) {
            return;
        }
        let function = self.function;
        let mut written = Vec::new();
        let mut synchronises = false;
        for inner in instruction.walk() {
            written.extend(inner.op.written(function));
            synchronises |= matches!(effect(&inner.op), Effect::Collective | Effect::Atomic);
        }
        let is_shared = |&object: &Object| {
            function[object].is_writable() && function[object].kind != ObjectKind::Private
        };
        // A load before a loop, or a matrix unit's work, is there to be in flight during it.
        let is_long = instruction.walk().any(|it| matches!(it.op, Op::For(_) | Op::MatrixStep(_)));
        let is_early = |&object: &Object| is_long && function[object].is_global();
        let changes = |object| {
            written.contains(object) || synchronises && is_shared(object) || is_early(object)
        };
        let stale = self.waiting.iter().filter(|(_, waiting)| waiting.reads.iter().any(changes));
        for value in stale.map(|(&value, _)| value).collect::<Vec<_>>() {
            let waiting = self.waiting.remove(&value).expect("it was just found");
            self.declare(value, &waiting.expression);
        }
    }

    fn instruction(&mut self, instruction: &Instruction) {
        self.reads.clear();
        match (&instruction.op, instruction.result) {
            (Op::If { condition, then, otherwise }, _) => {
                self.branch(instruction, *condition, [then, otherwise]);
            }
            (Op::For(repeat), _) => {
                self.settle_before(instruction);
                self.count(repeat);
            }
            (Op::Loop(body), _) => {
                self.settle_before(instruction);
                let (body, _) = self.block(body, None);
                self.statements.push(Statement::repeat(body));
            }
            (Op::Break, _) => self.simple("break"),
            (Op::Continue, _) => self.simple("continue"),
            (Op::Return(_), _) => self.simple("return"),
            (Op::Declare { object, .. }, _) if self.objects.contains_key(object) => {}
            (Op::Declare { object, initial }, _) => {
                let ty = self.masks.element_type(self.function, *object);
                let initial = initial.map(|value| format!(" = {}", self.take_loosely(value, ty)));
                let declarator = self.declarator(*object);
                self.simple(declarator + &initial.unwrap_or_default());
            }
            (Op::Store(access, value), _) => {
                let element = self.masks.element_type(self.function, access.object);
                let ty = element.with_lanes(self.function.ty(*value).lanes);
                let value = self.take_loosely(*value, ty);
                let statement = if self.is_run(access, ty) && ty.lanes == 3 {
                    Statement::Simple(format!("vstore3({value}, 0, {})", self.address(access)))
                } else {
                    Statement::assignment(&self.place(access, ty), &value)
                };
                self.settle_before(instruction);
                self.statements.push(statement);
            }
            (Op::NonTemporalStore(access, value), _) => {
                let pointer = self.pointer_type(access, &self.c_type(*value).opencl_name());
                let arguments = vec![self.address(access).cast(pointer), self.take(*value)];
                self.settle_before(instruction);
                self.simple(Expr::Call("QUERN_STREAM".into(), arguments).to_string());
            }
            (Op::MatrixStep(step), _) => {
                let mut arguments: Vec<_> = step.sums.iter().map(|&sum| self.object(sum)).collect();
                arguments.extend(step.fragments.iter().flatten().map(|&it| self.take(it)));
                self.settle_before(instruction);
                self.simple(Expr::Call(matrix::name(step), arguments).to_string());
            }
            (Op::Native(declaration, operands), result)
                if result.is_none() || !declaration.effect().only_gives_a_value() =>
            {
                let call = self.call(declaration, operands);
                self.settle_before(instruction);
                match result.filter(|value| self.usage[value.index()].remaining > 0) {
                    Some(value) => self.declare(value, &call),
                    None => self.simple(call.to_string()),
                }
            }
            (op, Some(result)) => {
                let expression = self.operation(op, result);
                self.define(result, expression);
            }
            (op, None) => unreachable!("legalising leaves no {op:?}"),
        }
    }

    fn branch(&mut self, instruction: &Instruction, condition: Value, arms: [&Block; 2]) {
        let condition = self.take(condition);
        let mut reads = mem::take(&mut self.reads);
        self.settle_before(instruction);
        let scope = self.namer.mark();
        let result = instruction.result.map(|value| (value, self.name_value(value)));
        let ty = instruction.result.map(|value| self.c_type(value));
        let arms = arms.map(|arm| {
            let arm = self.block(arm, ty);
            reads.append(&mut self.reads);
            arm
        });
        match (result, arms) {
            (Some((value, _)), [(then, Some(if_true)), (otherwise, Some(if_false))])
                if then.is_empty() && otherwise.is_empty() =>
            {
                self.namer.release(scope);
                self.reads = reads;
                let chosen = condition.choose(if_true, if_false);
                self.define(value, super::operation::narrowed(chosen, self.c_type(value)));
            }
            (result, arms) => {
                let target = result.map(|(value, name)| {
                    self.simple(format!("{} {name}", self.c_type(value).opencl_name()));
                    Expr::Word(name)
                });
                let [then, otherwise] = arms.map(|(mut statements, value)| {
                    let pair = target.as_ref().zip(value);
                    statements.extend(pair.map(|(to, value)| Statement::assignment(to, &value)));
                    statements
                });
                self.statements.push(Statement::branch(condition, then, otherwise));
            }
        }
    }

    fn count(&mut self, repeat: &For) {
        let (start, end) = (self.take(repeat.start), self.take(repeat.end));
        let scope = self.namer.mark();
        let index = self.name_value(repeat.index);
        let test = Expr::word(&index).infix("<", end);
        let advance = match repeat.step {
            1 => format!("{index}++"),
            step => format!("{index} += {step}"),
        };
        match repeat.kind {
            ForKind::Unrolled => self.statements.push(Statement::Pragma("unroll")),
            ForKind::Rolled => self.statements.push(Statement::Pragma(AS_WRITTEN)),
            _ => {}
        }
        let header = format!("for (int {index} = {start}; {test}; {advance})");
        let (body, _) = self.block(&repeat.body, None);
        self.namer.release(scope);
        self.statements.push(Statement::Loop { header, body });
    }
}

fn effect(op: &Op) -> Effect {
    if let Op::Native(declaration, _) = op { declaration.effect() } else { Effect::Pure }
}
