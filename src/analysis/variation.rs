//! How the values of a loop's body differ between neighbouring iterations.
//!
//! This is what decides how an axis can be vectorised or jammed, and what each would cost.

use foldhash::{HashMap, HashSet};

use crate::builtin::Effect;
use crate::ir::{
    Access, BinaryOp, Block, Function, Instruction, Object, ObjectKind, Op, UnaryOp, Value,
};
use crate::types::Type;

/// What one value does from one iteration to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Uniform,
    /// An `i32` that grows by this much, modulo 2³².
    Linear(i32),
    Varying,
}

/// Which elements neighbouring iterations touch through one access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    Same,
    /// Elements this far apart along the last axis.
    Run(i32),
    Scattered,
}

pub struct Variation {
    index: Value,
    alignment: u8,
    classes: HashMap<Value, Class>,
    /// The private objects of which each iteration needs its own copy.
    objects: HashSet<Object>,
}

impl Variation {
    /// For any two iterations.
    pub fn along(function: &Function, body: &Block, index: Value) -> Self {
        Self::new(function, body, index, 1, [])
    }

    /// For iterations within one run of `alignment` that starts at a non-negative multiple of it.
    /// Each has its own copy of the objects in `own`.
    pub fn new(
        function: &Function,
        body: &Block,
        index: Value,
        alignment: u8,
        own: impl IntoIterator<Item = Object>,
    ) -> Self {
        let classes = HashMap::from_iter([(index, Class::Linear(1))]);
        let mut variation = Self { index, alignment, classes, objects: own.into_iter().collect() };
        // A variable found to vary changes the reads before it in a loop, and only those.
        loop {
            let known = variation.objects.len();
            variation.visit(function, body, 0, &mut HashMap::default());
            if variation.objects.len() == known {
                return variation;
            }
        }
    }

    pub fn class(&self, value: Value) -> Class {
        self.classes.get(&value).copied().unwrap_or(Class::Uniform)
    }

    pub fn varies(&self, value: Value) -> bool {
        self.class(value) != Class::Uniform
    }

    pub fn is_own(&self, object: Object) -> bool {
        self.objects.contains(&object)
    }

    pub fn pattern(&self, access: &Access) -> Pattern {
        let mut classes = access.indices.iter().rev().map(|index| self.class(index.value));
        let last = classes.next().unwrap_or(Class::Uniform);
        match last {
            _ if classes.any(|class| class != Class::Uniform) => Pattern::Scattered,
            Class::Uniform => Pattern::Same,
            Class::Linear(stride) => Pattern::Run(stride),
            Class::Varying => Pattern::Scattered,
        }
    }

    /// Whether doing an instruction once, leaving its blocks aside, serves every iteration.
    pub fn is_shared(&self, instruction: &Instruction) -> bool {
        match instruction.result {
            Some(result) => !self.varies(result),
            None => !self.is_individual(&instruction.op),
        }
    }

    /// Whether iterations can take different ways through a branch or a loop.
    pub fn diverges(&self, op: &Op) -> bool {
        match op {
            Op::If { condition, .. } => self.varies(*condition),
            Op::For(repeat) => {
                self.varies(repeat.start)
                    || self.varies(repeat.end)
                    || self.some_leave(&repeat.body)
            }
            Op::Loop(body) => self.some_leave(body),
            _ => false,
        }
    }

    /// Whether some iterations can jump out of a block while others stay.
    fn some_leave(&self, block: &Block) -> bool {
        block.instructions.iter().any(|instruction| match &instruction.op {
            Op::If { condition, .. } if self.varies(*condition) => instruction.escapes(),
            Op::If { then, otherwise, .. } => self.some_leave(then) || self.some_leave(otherwise),
            _ => false,
        })
    }

    fn is_individual(&self, op: &Op) -> bool {
        matches!(op, Op::Builtin(builtin, _) if matches!(builtin.effect(), Effect::Atomic | Effect::Print))
            || op.values().into_iter().any(|&value| self.varies(value))
            || op.objects().into_iter().any(|&object| self.is_own(object))
    }

    /// `depth` counts the divergent branches and loops around `block`, and `declared` holds that
    /// count for each object.
    fn visit(
        &mut self,
        function: &Function,
        block: &Block,
        depth: usize,
        declared: &mut HashMap<Object, usize>,
    ) {
        for instruction in &block.instructions {
            let op = &instruction.op;
            if let Op::For(repeat) = op
                && self.varies(repeat.start)
            {
                self.classes.insert(repeat.index, Class::Varying);
            }
            for inner in op.blocks() {
                // Whether a loop diverges depends on the conditions within it.
                let diverged = self.diverges(op);
                self.visit(function, inner, depth + usize::from(diverged), declared);
                if !diverged && self.diverges(op) {
                    self.visit(function, inner, depth + 1, declared);
                }
            }
            if let Op::Declare { object, .. } = op {
                declared.insert(*object, depth);
            }
            for object in op.written(function) {
                let is_conditional = declared.get(&object).is_some_and(|&outer| outer < depth);
                if function[object].kind == ObjectKind::Private
                    && (is_conditional || self.is_individual(op))
                {
                    self.objects.insert(object);
                }
            }
            if let Some(result) = instruction.result {
                let varies = self.is_individual(op) || instruction.uses().any(|v| self.varies(v));
                if varies {
                    let is_index = function.ty(result) == Type::I32;
                    let class = self.arithmetic(function, op).filter(|_| is_index);
                    self.classes.insert(result, class.unwrap_or(Class::Varying));
                }
            }
        }
    }

    fn arithmetic(&self, function: &Function, op: &Op) -> Option<Class> {
        let step = |value| match self.class(value) {
            Class::Uniform => Some(0),
            Class::Linear(step) => Some(step),
            Class::Varying => None,
        };
        let constant = |value| function.as_integer(value).map(|constant| constant as i32);
        let (operator, a, b) = match *op {
            Op::Copy(a) => return Some(self.class(a)),
            Op::Unary(UnaryOp::Neg, a) => return Some(Class::Linear(step(a)?.wrapping_neg())),
            Op::Binary(operator, a, b) | Op::Exact(operator, a, b) => (operator, a, b),
            _ => return None,
        };
        // A run never straddles a multiple of its own length.
        let within_run = |period: i32| {
            a == self.index
                && self.alignment > 1
                && period > 0
                && period % i32::from(self.alignment) == 0
        };
        Some(Class::Linear(match (operator, constant(b)) {
            (BinaryOp::Add, _) => step(a)?.wrapping_add(step(b)?),
            (BinaryOp::Sub, _) => step(a)?.wrapping_sub(step(b)?),
            (BinaryOp::Mul, Some(factor)) => step(a)?.wrapping_mul(factor),
            (BinaryOp::Mul, None) => step(b)?.wrapping_mul(constant(a)?),
            (BinaryOp::Shl, Some(count)) => step(a)?.wrapping_shl(count as u32),
            (BinaryOp::Div, Some(period)) if within_run(period) => return Some(Class::Uniform),
            (BinaryOp::Rem, Some(period)) if within_run(period) => 1,
            _ => return None,
        }))
    }
}
