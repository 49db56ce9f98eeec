//! Tidies a function: folds, propagates copies, shares repeated work and drops what is unused.
//!
//! Other passes lean on this one, so that they can emit the general case and stay simple. It
//! never changes a floating-point result, and never removes or introduces a fault.

mod dead;
mod identity;

use std::mem;

use foldhash::{HashMap, HashSet};

use crate::diagnostic::Span;
use crate::ir::{Block, Builder, Function, Instruction, Object, Op, Origin, Renaming, Value};
use crate::types::Type;

/// The most instructions that both arms of an `if` may hold for it to become a `select`.
const SELECT_LIMIT: usize = 8;

pub fn simplify(function: &mut Function) {
    let body = mem::take(&mut function.body);
    let writes = body.walk().filter(|instruction| !matches!(instruction.op, Op::Declare { .. }));
    let changing = writes.flat_map(|instruction| instruction.op.written(function)).collect();
    let mut simplifier = Simplifier {
        builder: Builder::new(function, Span::default()),
        changing,
        initial: HashMap::default(),
        renaming: Renaming::default(),
        definitions: HashMap::default(),
        available: HashMap::default(),
        scope: Vec::new(),
    };
    function.body = simplifier.block(body);
    dead::remove(function);
}

struct Simplifier<'f> {
    builder: Builder<'f>,
    /// Objects that something writes after their declaration.
    changing: HashSet<Object>,
    /// The one value of each variable that nothing changes.
    initial: HashMap<Object, Value>,
    renaming: Renaming,
    /// How each value that depends on its operands alone was computed.
    definitions: HashMap<Value, Op>,
    /// Those of them that are in scope.
    available: HashMap<(Type, Op), Value>,
    /// The same, in order of definition, so that leaving a block can forget its own.
    scope: Vec<Value>,
}

impl Simplifier<'_> {
    fn block(&mut self, block: Block) -> Block {
        let (outer, depth) = (self.builder.open(), self.scope.len());
        let result = self.inline(block);
        for value in self.scope.drain(depth..) {
            let op = self.definitions.remove(&value).expect("values in scope are defined");
            self.available.remove(&(self.builder.ty(value), op));
        }
        self.builder.close(outer, result)
    }

    /// Simplifies a block into the current one, and gives its result unless it jumps away.
    fn inline(&mut self, block: Block) -> Option<Value> {
        for instruction in block.instructions {
            self.instruction(instruction);
            if self.builder.has_jumped() {
                return None;
            }
        }
        block.result.map(|result| self.renaming.value(result))
    }

    fn instruction(&mut self, mut instruction: Instruction) {
        self.renaming.apply(&mut instruction.op);
        self.builder.span = instruction.span;
        match (instruction.result, instruction.op) {
            (Some(result), op) if self.is_repeatable(&op) => {
                let value = self.value(self.builder.ty(result), op);
                self.replace(result, value);
            }
            (result, Op::If { condition, then, otherwise }) => {
                self.branch(result, condition, then, otherwise);
            }
            (_, Op::Check { condition, .. }) if self.builder.as_integer(condition) == Some(1) => {}
            (_, Op::For(repeat)) if self.builder.trip_count(&repeat) == Some(0) => {}
            (result, mut op) => {
                if let Op::Declare { object, initial: Some(initial) } = op
                    && self.builder[object].is_variable()
                    && !self.changing.contains(&object)
                {
                    self.initial.insert(object, initial);
                }
                for block in op.blocks_mut() {
                    *block = self.block(mem::take(block));
                }
                self.builder.push(Instruction { result, op, span: instruction.span });
            }
        }
    }

    fn is_repeatable(&self, op: &Op) -> bool {
        op.is_pure() || matches!(op, Op::Load(access) if !self.changing.contains(&access.object))
    }

    /// The value of a repeatable operation, which is emitted only if nothing simpler has it.
    fn value(&mut self, ty: Type, op: Op) -> Value {
        if let Some(constant) = self.builder.fold(ty, &op) {
            return self.builder.constant(constant);
        }
        if let Some(simpler) = self.identity(ty, &op) {
            return simpler;
        }
        let key = (ty, op);
        if let Some(&earlier) = self.available.get(&key) {
            return earlier;
        }
        let value = self.builder.computed(ty, None);
        self.builder.define(value, key.1.clone());
        self.definitions.insert(value, key.1.clone());
        self.available.insert(key, value);
        self.scope.push(value);
        value
    }

    fn replace(&mut self, old: Value, new: Value) {
        if let Some(name) = self.builder[old].name.clone()
            && self.builder[new].origin == Origin::Computed
        {
            self.builder.named(new, name);
        }
        self.renaming.values.insert(old, new);
    }

    fn branch(&mut self, result: Option<Value>, condition: Value, then: Block, otherwise: Block) {
        let span = self.builder.span;
        let value = if let Some(holds) = self.builder.as_integer(condition) {
            self.inline(if holds != 0 { then } else { otherwise })
        } else if let Some(result) = result
            && self.are_cheap([&then, &otherwise])
        {
            let arms = self.inline(then).zip(self.inline(otherwise));
            let (if_true, if_false) = arms.expect("cheap arms do not jump");
            self.builder.span = span;
            Some(self.value(self.builder.ty(result), Op::Select { condition, if_true, if_false }))
        } else {
            let op = Op::If { condition, then: self.block(then), otherwise: self.block(otherwise) };
            return self.builder.push(Instruction { result, op, span });
        };
        if let Some((result, value)) = result.zip(value) {
            self.replace(result, value);
        }
    }

    /// Whether running both arms is harmless and costs less than a branch.
    fn are_cheap(&self, arms: [&Block; 2]) -> bool {
        let instructions = || arms.iter().flat_map(|arm| &arm.instructions);
        instructions().count() <= SELECT_LIMIT
            && instructions().all(|instruction| match &instruction.op {
                Op::Exact(..) | Op::Builtin(..) => false,
                op => op.is_speculable(&self.builder),
            })
    }
}
