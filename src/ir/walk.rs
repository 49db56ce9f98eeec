//! Generic views of an instruction's operands, objects, blocks and effects.

use foldhash::HashSet;
use smallvec::{SmallVec, smallvec};

use super::{
    Access, BinaryOp, Block, Edge, For, ForKind, Function, Index, Instruction, Object, Op, Operand,
    Value,
};
use crate::builtin::Effect;

/// Some parts of one operation. Every pass lists them, so the usual few stay off the heap.
pub type Parts<T> = SmallVec<[T; 4]>;

/// Lists the parts of an operation, by shared or by mutable reference, from one description.
macro_rules! parts {
    ($values:ident, $objects:ident, $accesses:ident, $blocks:ident, $iter:ident $(, $mut:tt)?) => {
        /// The values that it uses directly: not those used within its blocks, nor a loop's index.
        pub fn $values(&$($mut)? self) -> Parts<&$($mut)? Value> {
            fn index(Index { value, edge }: &$($mut)? Index) -> impl Iterator<Item = &$($mut)? Value> {
                let fill = if let Edge::Fill(fill) = edge { Some(fill) } else { None };
                [value].into_iter().chain(fill)
            }
            fn place(access: &$($mut)? Access) -> impl Iterator<Item = &$($mut)? Value> {
                access.indices.$iter().flat_map(index)
            }
            match self {
                Op::Copy(a) | Op::Unary(_, a) | Op::Convert(a) | Op::Bitcast(a) => smallvec![a],
                Op::Binary(_, a, b) | Op::Exact(_, a, b) | Op::Compare(_, a, b) => smallvec![a, b],
                Op::Select { condition, if_true, if_false } => smallvec![condition, if_true, if_false],
                Op::Dot { words: [a, b], addend, .. } => smallvec![a, b, addend],
                Op::Lanes(lanes) => lanes.$iter().map(|lane| &$($mut)? lane.of).collect(),
                Op::Extract { vector, lane } => index(lane).chain([vector]).collect(),
                Op::Insert { vector, lane, value } => index(lane).chain([vector, value]).collect(),
                Op::Declare { initial: value, .. } | Op::Return(value) => value.$iter().collect(),
                Op::Load(access) | Op::Address(access) => place(access).collect(),
                Op::Store(access, value) | Op::NonTemporalStore(access, value) => {
                    place(access).chain([value]).collect()
                }
                Op::Accumulate(step) => step.values.$iter().collect(),
                Op::MatrixStep(step) => step.fragments.$iter().flatten().collect(),
                Op::Builtin(_, operands) | Op::Native(_, operands) => {
                    let values = operands.$iter().flat_map(|operand| match operand {
                        Operand::Value(value) => Parts::from_iter([value]),
                        Operand::Element(access) => place(access).collect(),
                        Operand::Object(_) | Operand::Text(_) => Parts::new(),
                    });
                    values.collect()
                }
                Op::Check { condition, details, .. } => {
                    details.$iter().flatten().chain([condition]).collect()
                }
                Op::If { condition, .. } => smallvec![condition],
                Op::For(For { start, end, .. }) => smallvec![start, end],
                Op::Launch { global, .. } => global.$iter().collect(),
                Op::Swap(_) | Op::Loop(_) | Op::Inlined(_) | Op::Break | Op::Continue => Parts::new(),
            }
        }

        /// The objects that it names directly.
        pub fn $objects(&$($mut)? self) -> Parts<&$($mut)? Object> {
            match self {
                Op::Declare { object, .. }
                | Op::Load(Access { object, .. })
                | Op::Address(Access { object, .. })
                | Op::NonTemporalStore(Access { object, .. }, _)
                | Op::Store(Access { object, .. }, _) => smallvec![object],
                Op::Swap(pair) => pair.$iter().collect(),
                Op::Accumulate(step) => step.variables.$iter().collect(),
                Op::MatrixStep(step) => step.sums.$iter().collect(),
                Op::For(For { kind: ForKind::Fold(fold), .. }) => {
                    fold.so_far.$iter().chain(fold.next.$iter()).collect()
                }
                Op::Builtin(_, operands) | Op::Native(_, operands) => {
                    let objects = operands.$iter().filter_map(|operand| match operand {
                        Operand::Object(object) | Operand::Element(Access { object, .. }) => {
                            Some(object)
                        }
                        Operand::Value(_) | Operand::Text(_) => None,
                    });
                    objects.collect()
                }
                _ => Parts::new(),
            }
        }

        /// The place that it loads, stores or updates atomically.
        pub fn $accesses(&$($mut)? self) -> Option<&$($mut)? Access> {
            match self {
                Op::Load(access) | Op::Address(access) => Some(access),
                Op::Store(access, _) | Op::NonTemporalStore(access, _) => Some(access),
                Op::Builtin(_, operands) | Op::Native(_, operands) => {
                    operands.$iter().find_map(|operand| match operand {
                        Operand::Element(access) => Some(access),
                        _ => None,
                    })
                }
                _ => None,
            }
        }

        pub fn $blocks(&$($mut)? self) -> Parts<&$($mut)? Block> {
            match self {
                Op::If { then, otherwise, .. } => smallvec![then, otherwise],
                Op::For(For { body, .. }) | Op::Loop(body) | Op::Launch { body, .. } => smallvec![body],
                Op::Inlined(body) => smallvec![body],
                _ => Parts::new(),
            }
        }
    };
}

impl Op {
    parts!(values, objects, access, blocks, iter);
    parts!(values_mut, objects_mut, access_mut, blocks_mut, iter_mut, mut);

    pub fn is_jump(&self) -> bool {
        matches!(self, Op::Break | Op::Continue | Op::Return(_))
    }

    pub fn prints(&self) -> bool {
        matches!(self, Op::Builtin(builtin, _) if builtin.effect() == Effect::Print)
    }

    pub fn is_prefetch(&self) -> bool {
        matches!(self, Op::Native(call, _) if call.name() == "prefetch")
    }

    /// The objects that it may change directly.
    pub fn written(&self, function: &Function) -> Parts<Object> {
        let named = self.objects().into_iter().copied();
        match self {
            Op::Load(_) | Op::Address(_) => Parts::new(),
            Op::Builtin(builtin, _) if builtin.effect() == Effect::ImageRead => Parts::new(),
            _ => named.filter(|&object| function[object].is_writable()).collect(),
        }
    }

    /// Whether the operation itself, apart from its blocks, can fault.
    pub fn can_fault(&self, function: &Function) -> bool {
        let indices = self.access().into_iter().flat_map(|access| &access.indices);
        match self {
            Op::Binary(BinaryOp::Div | BinaryOp::Rem, _, divisor) => {
                let constant = function.as_constant(*divisor);
                function.ty(*divisor).scalar.is_integer()
                    && constant.is_none_or(|constant| constant.lanes().contains(&0))
            }
            Op::Extract { lane, .. } | Op::Insert { lane, .. } => lane.edge != Edge::Inside,
            Op::Check { .. } => true,
            Op::Builtin(builtin, _) if builtin.can_fault() => true,
            // The modes that read a neighbour instead have none on an empty axis.
            _ => {
                indices.into_iter().any(|index| !matches!(index.edge, Edge::Inside | Edge::Fill(_)))
            }
        }
    }

    /// Whether it can run where the program would not have run it, with no harm done.
    pub fn is_speculable(&self, function: &Function) -> bool {
        match self {
            Op::Exact(BinaryOp::Div | BinaryOp::Rem, _, divisor) => {
                function.as_integer(*divisor).is_some_and(|divisor| divisor > 0)
            }
            Op::Extract { .. } | Op::Insert { .. } => false,
            _ => self.is_pure() && !self.can_fault(function),
        }
    }

    /// Whether its result depends on its operands alone, and it does nothing else but perhaps fault.
    pub fn is_pure(&self) -> bool {
        match self {
            Op::Copy(_)
            | Op::Unary(..)
            | Op::Binary(..)
            | Op::Exact(..)
            | Op::Compare(..)
            | Op::Select { .. }
            | Op::Dot { .. }
            | Op::Convert(_)
            | Op::Bitcast(_)
            | Op::Lanes(_)
            | Op::Extract { .. }
            | Op::Insert { .. } => true,
            Op::Builtin(builtin, _) => matches!(builtin.effect(), Effect::Pure | Effect::WorkItem),
            _ => false,
        }
    }
}

impl Instruction {
    /// This instruction and all those within it, in source order.
    pub fn walk(&self) -> impl Iterator<Item = &Instruction> {
        walk(std::slice::from_ref(self))
    }

    /// Whether a `break`, `continue` or `return` in it can leave it.
    pub fn escapes(&self) -> bool {
        match &self.op {
            Op::If { then, otherwise, .. } => then.escapes() || otherwise.escapes(),
            Op::For(_) | Op::Loop(_) => self.returns(),
            op => op.is_jump(),
        }
    }

    fn returns(&self) -> bool {
        match &self.op {
            Op::Return(_) => true,
            Op::Inlined(_) | Op::Launch { .. } => false,
            op => op.blocks().iter().flat_map(|block| &block.instructions).any(Self::returns),
        }
    }
}

impl Block {
    /// Every instruction at any depth, in source order.
    pub fn walk(&self) -> impl Iterator<Item = &Instruction> {
        walk(&self.instructions)
    }

    /// Visits every instruction at any depth, each before those within it.
    pub fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Instruction)) {
        for instruction in &mut self.instructions {
            visit(instruction);
            instruction.op.blocks_mut().into_iter().for_each(|block| block.walk_mut(visit));
        }
    }

    /// Whether a `break`, `continue` or `return` in it can leave it.
    pub fn escapes(&self) -> bool {
        self.instructions.iter().any(Instruction::escapes)
    }

    /// Whether control might reach its end.
    pub fn falls_through(&self) -> bool {
        self.instructions.iter().all(|instruction| match &instruction.op {
            Op::If { then, otherwise, .. } => then.falls_through() || otherwise.falls_through(),
            Op::Loop(body) => body.jumps(&Op::Break),
            op => !op.is_jump(),
        })
    }

    /// Whether it holds this `break` or `continue`, other than in a loop of its own.
    pub fn jumps(&self, jump: &Op) -> bool {
        self.instructions.iter().any(|instruction| match &instruction.op {
            Op::If { then, otherwise, .. } => then.jumps(jump) || otherwise.jumps(jump),
            op => op == jump,
        })
    }

    /// The values that it uses but does not define, each once, in order of first use.
    pub fn free_values(&self) -> Vec<Value> {
        let mut seen: HashSet<_> = self.walk().filter_map(Instruction::defines).collect();
        self.uses().filter(|&value| seen.insert(value)).collect()
    }

    /// The objects that it names but does not declare, each once, in order of first use.
    pub fn free_objects(&self) -> Vec<Object> {
        let mut seen = HashSet::default();
        let named = self.walk().flat_map(|instruction| {
            let declared = matches!(instruction.op, Op::Declare { .. });
            instruction.op.objects().into_iter().map(move |&object| (object, declared))
        });
        named
            .filter(|&(object, declared)| seen.insert(object) && !declared)
            .map(|(o, _)| o)
            .collect()
    }

    pub fn has_loop(&self) -> bool {
        self.walk().any(|instruction| matches!(instruction.op, Op::For(_) | Op::Loop(_)))
    }

    /// Every use of a value at any depth, the results of blocks included.
    pub fn uses(&self) -> impl Iterator<Item = Value> {
        self.walk().flat_map(Instruction::uses).chain(self.result)
    }
}

impl Instruction {
    /// Its operands, and the results of its own blocks.
    pub fn uses(&self) -> impl Iterator<Item = Value> {
        let results = self.op.blocks().into_iter().filter_map(|block| block.result);
        self.op.values().into_iter().copied().chain(results)
    }

    pub fn as_for(&self) -> Option<&For> {
        if let Op::For(repeat) = &self.op { Some(repeat) } else { None }
    }

    /// Its result, or the index of its loop.
    pub fn defines(&self) -> Option<Value> {
        if let Op::For(repeat) = &self.op { Some(repeat.index) } else { self.result }
    }
}

fn walk(instructions: &[Instruction]) -> impl Iterator<Item = &Instruction> {
    let mut pending = Parts::from_iter([instructions.iter()]);
    std::iter::from_fn(move || {
        loop {
            let Some(instruction) = pending.last_mut()?.next() else {
                pending.pop();
                continue;
            };
            for inner in instruction.op.blocks().iter().rev() {
                pending.push(inner.instructions.iter());
            }
            return Some(instruction);
        }
    })
}
