//! A fold's loop, in pieces that can each be run anywhere, on any operands.

use foldhash::HashSet;
use itertools::Itertools;

use super::operand;
use crate::ir::{
    BinaryOp, Block, Builder, Fold, For, ForKind, Function, Instruction, Object, Op, Renaming,
    Value,
};
use crate::schedule::apply::define_indices;
use crate::schedule::nest::Axis;
use crate::schedule::product;
use crate::types::{Formula, Type};

/// A loop of no more turns than this is likelier a copy of an array than a range.
const BRIEF_LOOP: u32 = 64;

#[derive(Clone)]
pub struct Code {
    /// The loop, with no body.
    pub range: For,
    pub operands: Fold,
    pub step: Block,
    pub combiner: Block,
    /// Empty for a reduction.
    pub output: Block,
}

impl Code {
    pub fn of(function: &Function, repeat: &For) -> Option<Self> {
        let ForKind::Fold(operands) = &repeat.kind else { return None };
        let parts = operands.parts(function, &repeat.body)?;
        Some(Self {
            range: For { kind: ForKind::Serial, body: Block::default(), ..*repeat },
            operands: operands.clone(),
            step: parts.step.to_vec().into(),
            combiner: standing_alone(parts.combiner, &repeat.body),
            output: standing_alone(parts.output, &repeat.body),
        })
    }

    /// The same kind of fold, over the rows of `totals`. A scan replaces them.
    pub fn over(&self, builder: &mut Builder, totals: &[Object]) -> Self {
        let index = builder.computed(Type::I32, Some("row".into()));
        let step = builder.block(|builder| {
            let total = operand::load(builder, totals, Some(index));
            operand::store(builder, &total, &self.operands.next, None);
            builder.append(self.combiner.clone());
        });
        let output = builder.block(|builder| {
            if self.is_scan() {
                operand::store(builder, self.fields(), totals, Some(index));
            }
        });
        let (start, end) = (builder.i32(0), builder[totals[0]].extents[0]);
        Self {
            range: For { index, start, end, ..self.range.clone() },
            step,
            output,
            ..self.clone()
        }
    }

    /// The same fold with its first two ranges as one, and the length of that, if the launch knows it.
    pub fn fused(&self, builder: &mut Builder) -> Option<(Self, Formula)> {
        let (last, opening) = self.step.instructions.split_last()?;
        let inner = last.as_for().filter(|it| self.operands.parts(builder, &it.body).is_some())?;
        if self.is_scan() || !opening.iter().all(|it| it.op.is_speculable(builder)) {
            return None;
        }
        let ranges = [Axis::of(builder, &self.range)?, Axis::of(builder, inner)?];
        let count = product(ranges.iter().map(Axis::count));
        let name = ranges.iter().filter_map(|it| builder[it.index].name.as_ref()).join("_");
        let index = builder.computed(Type::I32, Some(name));
        let step = builder.block(|builder| {
            define_indices(builder, &ranges, index);
            builder.append(opening.to_vec().into());
            builder.append(inner.body.clone());
        });
        let (start, end) = (builder.i32(0), builder.launch(Type::I32, count.clone()));
        let range = For { index, start, end, ..self.range.clone() };
        Some((Self { range, step, ..self.clone() }, count))
    }

    pub fn without_output(&self) -> Self {
        Self { output: Block::default(), ..self.clone() }
    }

    pub fn is_scan(&self) -> bool {
        !self.output.instructions.is_empty()
    }

    /// Whether the combiner is one operator on integers, whose results no order can change.
    pub fn commutes(&self, function: &Function) -> bool {
        use BinaryOp::{Add, And, Max, Min, Mul, Or, Xor};
        let [first, second, operation, store] = &self.combiner.instructions[..] else {
            return false;
        };
        match (&first.op, &second.op, &operation.op, &store.op) {
            (
                Op::Load(one),
                Op::Load(other),
                &Op::Binary(Add | Mul | And | Or | Xor | Min | Max, a, b),
                &Op::Store(_, result),
            ) => {
                let is_operand =
                    |it: &Object| self.fields() == [*it] || self.operands.next == [*it];
                let is_loaded = |it| [first.result, second.result].contains(&Some(it));
                [one.object, other.object].iter().all(is_operand)
                    && one.object != other.object
                    && is_loaded(a)
                    && is_loaded(b)
                    && a != b
                    && operation.result == Some(result)
                    && !function.ty(result).scalar.is_float()
            }
            _ => false,
        }
    }

    /// Where the stage finds the identity, and leaves the result of a reduction.
    pub fn fields(&self) -> &[Object] {
        &self.operands.so_far
    }

    pub fn identity(&self, builder: &mut Builder) -> Vec<Object> {
        operand::load(builder, self.fields(), None)
    }

    /// A copy of one of the pieces, for these operands and this iteration.
    pub fn instance(
        &self,
        function: &mut Function,
        piece: &Block,
        [so_far, next]: [&[Object]; 2],
        index: Value,
    ) -> Block {
        let mut renaming = Renaming::replacing(self.range.index, index);
        let own =
            self.operands.so_far.iter().zip(so_far).chain(self.operands.next.iter().zip(next));
        renaming.objects.extend(own.map(|(&old, &new)| (old, new)));
        renaming.duplicate(function, piece)
    }

    /// Takes the elements of one iteration into `so_far`.
    pub fn take(&self, builder: &mut Builder, so_far: &[Object], index: Value) {
        let next = operand::load(builder, so_far, None);
        let step = self.instance(builder, &self.step, [so_far, &next], index);
        builder.append(step);
    }

    /// `so_far = f(so_far, next)`
    pub fn combine(&self, builder: &mut Builder, so_far: &[Object], next: &[Object]) {
        let combiner = self.instance(builder, &self.combiner, [so_far, next], self.range.index);
        builder.append(combiner);
    }

    /// Gives `so_far` as a scan's result for one iteration.
    pub fn give(&self, builder: &mut Builder, so_far: &[Object], index: Value) {
        let output = self.instance(builder, &self.output, [so_far, &[]], index);
        builder.append(output);
    }

    pub fn serially(&self, builder: &mut Builder, [start, end]: [Value; 2], so_far: &[Object]) {
        builder.repeat(&self.name(builder), (start, end), 1, |builder, index| {
            self.take(builder, so_far, index);
            self.give(builder, so_far, index);
        });
    }

    /// That of the loop's variable.
    pub fn name(&self, function: &Function) -> String {
        function[self.range.index].name.clone().unwrap_or_else(|| "i".into())
    }
}

/// Whether code has a loop that may run for long, as a step with further ranges does.
pub fn is_long(function: &Function, code: &Block) -> bool {
    code.walk().any(|instruction| match &instruction.op {
        Op::For(repeat) => function.trip_count(repeat).is_none_or(|trips| trips > BRIEF_LOOP),
        op => matches!(op, Op::Loop(_)),
    })
}

/// A piece of `body`, after the values that it shares with the rest. Those depend only on the index
/// and on what the loop leaves alone, since all else passes through the operands.
fn standing_alone(piece: &[Instruction], body: &Block) -> Block {
    let mut block = Block::from(piece.to_vec());
    let mut wanted: HashSet<_> = block.free_values().into_iter().collect();
    for instruction in body.walk().collect_vec().into_iter().rev() {
        if instruction.result.is_some_and(|result| wanted.contains(&result)) {
            wanted.extend(Block::from(vec![instruction.clone()]).free_values());
            block.instructions.insert(0, instruction.clone());
        }
    }
    block
}
