//! Unroll-and-jam: runs several iterations together, sharing their loops and their common work.

use std::iter::successors;
use std::mem;

use foldhash::HashSet;

use super::branches;
use super::survey::effects::{stores_to, touches};
use crate::analysis::variation::{Class, Variation};
use crate::ir::{
    BinaryOp, Block, Builder, For, ForKind, Function, Instruction, Op, Renaming, Value,
};
use crate::types::Type;

/// Copies for `count` values of `index`, `stride` apart.
pub fn spaced(builder: &mut Builder, index: Value, count: u32, stride: i32) -> Vec<Renaming> {
    let copy = |number| {
        Renaming::replacing(index, builder.exact_by(BinaryOp::Add, index, number * stride))
    };
    (0..count as i32).map(copy).collect()
}

/// Copies whose indices are `distance` apart, which only the launch knows.
pub fn apart(builder: &mut Builder, index: Value, count: u32, distance: Value) -> Vec<Renaming> {
    let indices = successors(Some(index), |&at| Some(builder.exact(BinaryOp::Add, at, distance)));
    indices.take(count as usize).map(|own| Renaming::replacing(index, own)).collect()
}

/// As [`spaced`] one apart, for an `index` that is a multiple of `count`. Rewrites `body` in terms of
/// the copy's place, which is then `index % count`, and gives the value to jam along.
pub fn by_place(
    builder: &mut Builder,
    body: &mut Block,
    index: Value,
    count: u32,
) -> (Value, Vec<Renaming>) {
    let [place, own] = [(); 2].map(|()| builder.computed(Type::I32, None));
    let divisor = builder.i32(count as i32);
    let mut rest = Renaming::replacing(index, own).renamed(body);
    rest.walk_mut(&mut |Instruction { op, .. }| {
        if *op == Op::Exact(BinaryOp::Div, own, divisor) {
            *op = Op::Exact(BinaryOp::Div, index, divisor);
        } else if *op == Op::Exact(BinaryOp::Rem, own, divisor) {
            *op = Op::Copy(place);
        }
    });
    *body = builder.block(|builder| {
        builder.define(own, Op::Exact(BinaryOp::Add, index, place));
        builder.append(rest);
    });
    (place, numbered(builder, place, count))
}

/// Copies in which `place` is each number below `count`.
pub fn numbered(builder: &mut Builder, place: Value, count: u32) -> Vec<Renaming> {
    (0..count as i32).map(|number| Renaming::replacing(place, builder.i32(number))).collect()
}

/// Runs `body` once for each of `copies`, which gives it its `index`, and can give it its own objects.
pub fn jam(builder: &mut Builder, body: Block, index: Value, copies: Vec<Renaming>) {
    if let [only] = &copies[..] {
        builder.append(only.renamed(&body));
        return;
    }
    let body = branches::without_results(builder, body);
    let variation = Variation::new(builder, &body, index, 1, copies[0].objects.keys().copied());
    Jammer { variation, copies }.block(builder, body);
}

/// Whether neighbouring iterations start a loop together, and leave it within a few turns.
pub fn ends_nearby(variation: &Variation, repeat: &For) -> bool {
    !variation.varies(repeat.start)
        && matches!(variation.class(repeat.end), Class::Linear(-4..=4))
        && repeat.step == 1
        && !repeat.body.escapes()
}

struct Jammer {
    variation: Variation,
    copies: Vec<Renaming>,
}

impl Jammer {
    /// Shared values go first, then each copy's own instructions in turn, which keeps few
    /// registers alive at once.
    fn block(&mut self, builder: &mut Builder, block: Block) {
        let mut own = Vec::new();
        for mut instruction in block.instructions {
            if let Op::For(repeat) = &instruction.op
                && ends_nearby(&self.variation, repeat)
            {
                self.replicate(builder, mem::take(&mut own));
                let start = self.common_part(builder, repeat);
                own.push(Instruction {
                    op: Op::For(For { kind: ForKind::Short, start, ..repeat.clone() }),
                    ..instruction
                });
                continue;
            }
            if !self.variation.is_shared(&instruction) || self.variation.diverges(&instruction.op) {
                own.push(instruction);
                continue;
            }
            // No copy writes what a shared load reads: a variable would then be its own, and in a
            // tensor that would be a race.
            let goes_first = match &instruction.op {
                Op::Accumulate(step) => {
                    let variables = step.variables.iter().copied().collect();
                    !own.iter().any(|it| touches(it, &variables))
                }
                op => op.is_pure() || matches!(op, Op::Load(_)),
            };
            if !goes_first {
                self.replicate(builder, mem::take(&mut own));
            }
            for inner in instruction.op.blocks_mut() {
                *inner = builder.block(|builder| self.block(builder, mem::take(inner)));
            }
            builder.push(instruction);
        }
        self.replicate(builder, own);
    }

    /// Runs the iterations that every copy of a loop has, and gives where the rest start.
    fn common_part(&mut self, builder: &mut Builder, repeat: &For) -> Value {
        let ends = self.copies.iter().map(|copy| copy.value(repeat.end));
        let least =
            ends.reduce(|a, b| builder.binary(BinaryOp::Min, a, b)).expect("there is a copy");
        let end = builder.binary(BinaryOp::Max, least, repeat.start);
        let body = builder.block(|builder| self.block(builder, repeat.body.clone()));
        builder.run(Op::For(For { end, body, ..repeat.clone() }));
        end
    }

    /// Every copy reads a tensor before any updates it. A driver cannot tell that they keep apart,
    /// and would have each wait for the one before.
    fn replicate(&mut self, builder: &mut Builder, mut instructions: Vec<Instruction>) {
        let updates = instructions.split_off(first_update(builder, &instructions));
        for block in [instructions, updates].map(Block::from) {
            for copy in &mut self.copies {
                let copy = copy.duplicate(builder, &block);
                builder.append(copy);
            }
        }
    }
}

/// The position of the first store to a tensor that has been loaded from, or else the end.
fn first_update(function: &Function, code: &[Instruction]) -> usize {
    let mut loaded = HashSet::default();
    let update = code.iter().position(|instruction| {
        let is_update = stores_to(instruction, &loaded);
        loaded.extend(instruction.walk().filter_map(|it| match &it.op {
            Op::Load(from) if function[from.object].is_global() => Some(from.object),
            _ => None,
        }));
        is_update
    });
    update.unwrap_or(code.len())
}
