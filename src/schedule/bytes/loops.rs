//! Unrolls loops over bytes, so that neighbouring bytes are loaded side by side in one block.

use std::mem;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::dots::{integer_sum, terms};
use super::field::Field;
use super::words::is_byte_load;
use super::{each_block, rewrite_level};
use crate::ir::{
    Access, Accumulation, BinaryOp, Block, Builder, Combiner, For, ForKind, Function, Instruction,
    Object, Op, Renaming, Value,
};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::survey::affine::Definitions;
use crate::schedule::survey::effects::has_outward_effect;
use crate::transform::accumulate::{accumulators, is_reorderable};
use crate::types::{Operator, Scalar, Type};

/// The iterations of a block's loop: from one run of bytes to a cache line.
const BLOCK: [u32; 2] = [16, 64];
/// The block that a longer stretch with one scale is cut into.
const PART: u32 = 32;
/// The most instructions that a block's loops may become.
const MOST_INSTRUCTIONS: usize = 1200;

/// Makes a reduction of each `for` that only adds to integers which are declared beside it.
pub fn recognise_sums(nest: &mut Nest) {
    nest.rebuild(|builder, mut body| {
        each_block(builder, &mut body, &mut |builder, block| {
            let mut declared = Vec::new();
            for Instruction { op, .. } in &mut block.instructions {
                match op {
                    Op::Declare { object, .. } => declared.push(*object),
                    Op::For(repeat) if repeat.kind == ForKind::Serial => {
                        if let Some(body) = as_reduction(builder, &repeat.body, &declared) {
                            (repeat.kind, repeat.body) = (ForKind::Reduction, body);
                        }
                    }
                    _ => {}
                }
            }
        });
        builder.append(body);
    });
}

fn as_reduction(builder: &mut Builder, body: &Block, declared: &[Object]) -> Option<Block> {
    if body.has_loop() || body.escapes() || body.walk().any(|it| it.op.can_fault(builder)) {
        return None;
    }
    let (definitions, uses, mut steps) =
        (Definitions::of([body]), body.uses().counts(), body.clone());
    let mut spent = Vec::new();
    for Instruction { op, .. } in &mut steps.instructions {
        if let Op::Store(Access { object, .. }, total) = *op
            && declared.contains(&object)
            && builder[object].is_variable()
            && matches!(
                builder[object].element,
                Type { scalar: Scalar::I32 | Scalar::U32, lanes: 1 }
            )
            && body.walk().filter(|it| it.op.objects().contains(&&object)).count() == 2
            && let Some(&(Op::Binary(BinaryOp::Add, a, b) | Op::Exact(BinaryOp::Add, a, b))) =
                definitions.get(total)
            && let read = Op::Load(Access::variable(object))
            && let Some((before, term)) =
                [(a, b), (b, a)].into_iter().find(|(it, _)| definitions.get(*it) == Some(&read))
            && uses[&before] == 1
            && uses[&total] == 1
        {
            spent.extend([before, total]);
            *op = sum_step(object, term);
        }
    }
    rewrite_level(builder, &mut steps, |builder, _, instruction| {
        if instruction.result.is_none_or(|it| !spent.contains(&it)) {
            builder.push(instruction);
        }
    });
    (!spent.is_empty() && is_reorderable(builder, &steps)).then_some(steps)
}

/// Has the steps of an integer sum that one condition guards add to a subtotal, and guards only the
/// adding of that. They are then side by side.
pub fn guard_steps_once(builder: &mut Builder, block: &mut Block) {
    let outer = accumulators(block);
    let guarded = |instruction: &Instruction| {
        let Op::If { condition, then, otherwise } = &instruction.op else { return None };
        let ([step], []) = (&then.instructions[..], &otherwise.instructions[..]) else {
            return None;
        };
        let (sum, term) = integer_sum(builder, step).filter(|(sum, _)| outer.contains(sum))?;
        Some(((sum, *condition), term))
    };
    let steps = block.instructions.iter().map(guarded).collect_vec();
    let mut remaining = steps.iter().flatten().map(|&(key, _)| key).counts();
    remaining.retain(|_, count| *count > 1 && !block.escapes());
    let mut subtotals = HashMap::default();
    rewrite_level(builder, block, |builder, position, instruction| {
        let step =
            steps[position].and_then(|(key, term)| Some((key, term, remaining.get_mut(&key)?)));
        let Some((key @ (sum, condition), term, count)) = step else {
            return builder.push(instruction);
        };
        let zero = builder.zero(builder.ty(term));
        let subtotal = *subtotals.entry(key).or_insert_with(|| builder.variable("subtotal", zero));
        builder.run(sum_step(subtotal, term));
        *count -= 1;
        if *count == 0 {
            let total = builder.read(subtotal);
            builder.when(condition, |builder| builder.run(sum_step(sum, total)));
        }
    });
}

pub fn sum_step(variable: Object, term: Value) -> Op {
    let (variables, values) = ([variable].into_iter().collect(), [term].into_iter().collect());
    Op::Accumulate(Accumulation { combiner: Combiner::SUM, variables, values })
}

/// Gives each long sum of products of bytes a loop that takes four terms in a turn, and then one for
/// those left over. Gives the indices of the former.
pub fn unroll_by_words(nest: &mut Nest) -> HashSet<Value> {
    let (definitions, mut unrolled) =
        (Definitions::of([&nest.prelude, &nest.body]), HashSet::default());
    nest.rewrite(|builder, instruction| {
        let Some((repeat, range)) = (instruction.as_for())
            .filter(|it| sums_products(builder, &definitions, it))
            .and_then(|it| Some((it, Axis::of(builder, it)?)))
        else {
            return builder.push(instruction);
        };
        let original = builder[repeat.index].clone();
        let (index, start) = (builder.add_value(original), builder.i32(0));
        let end = builder.launch(Type::I32, range.count().apply(Operator::Div, 4));
        let byte_at = |builder: &mut Builder, word| {
            let distance = builder.exact_by(BinaryOp::Mul, word, 4);
            builder.exact(BinaryOp::Add, repeat.start, distance)
        };
        let body = builder.block(|builder| {
            let first = byte_at(builder, index);
            repeat_body(builder, repeat, first, 4);
        });
        builder.run(Op::For(For { index, start, end, body, ..repeat.clone() }));
        unrolled.insert(index);
        if range.count().is_multiple_of(4) != 1.into() {
            let start = byte_at(builder, end);
            builder.run(Op::For(For { kind: ForKind::Short, start, ..repeat.clone() }));
        }
    });
    unrolled
}

fn sums_products(function: &Function, definitions: &Definitions, repeat: &For) -> bool {
    let steps = repeat.body.instructions.iter().filter_map(|it| integer_sum(function, it));
    let mut terms = steps.flat_map(|(_, value)| terms(definitions, value));
    repeat.kind == ForKind::Reduction
        // Its length then fits an `i32`.
        && function.as_integer(repeat.start).is_some_and(|start| start >= 0)
        && repeat.body.instructions.iter().all(|it| it.op.blocks().is_empty() && !it.op.is_jump())
        && terms.any(|term| Field::factors(function, definitions, term).is_some())
}

/// Appends `count` turns of a loop, from the index `first`.
fn repeat_body(builder: &mut Builder, repeat: &For, first: Value, count: u32) {
    for turn in 0..count {
        let index = builder.exact_by(BinaryOp::Add, first, turn);
        let copy = Renaming::replacing(repeat.index, index).duplicate(builder, &repeat.body);
        builder.append(copy);
    }
}

/// Turns a loop that finds its block by `k / 32` into a loop over blocks, and one within each. It
/// becomes a launch condition that the blocks are whole.
pub fn split_into_blocks(nest: &mut Nest) {
    let mut conditions = Vec::new();
    nest.rewrite(|builder, instruction| {
        let Some((repeat, size, length)) = instruction.as_for().and_then(|repeat| {
            let periods =
                repeat.body.walk().filter_map(|it| division(builder, repeat.index, &it.op));
            let size = periods.map(|(_, period)| period).max().filter(|&it| it >= BLOCK[0])?;
            let range = Axis::of(builder, repeat).filter(|it| it.start == 0.into())?;
            let is_long = builder.trip_count(repeat).is_none_or(|it| it > BLOCK[1]);
            let size = if size > BLOCK[1] { PART } else { size };
            (is_long && reads_bytes(builder, repeat)).then(|| (repeat, size, range.count()))
        }) else {
            return builder.push(instruction);
        };
        conditions.push(length.is_multiple_of(size));
        let [block, place] =
            ["block", "place"].map(|it| builder.computed(Type::I32, Some(it.into())));
        let body = builder.block(|builder| {
            let first = builder.exact_by(BinaryOp::Mul, block, size);
            builder.define(repeat.index, Op::Exact(BinaryOp::Add, first, place));
            let body =
                builder.rewrite(repeat.body.clone(), &mut |builder, instruction| match division(
                    builder,
                    repeat.index,
                    &instruction.op,
                ) {
                    Some(division) => {
                        let op = in_blocks(builder, division, [block, place], size);
                        builder.push(Instruction { op, ..instruction });
                    }
                    None => builder.push(instruction),
                });
            builder.append(body);
        });
        let end = builder.i32(size as i32);
        let within = For { index: place, end, body, ..repeat.clone() };
        let body = builder.block(|builder| builder.run(Op::For(within)));
        let end = builder.launch(Type::I32, length.apply(Operator::Div, i64::from(size)));
        builder.run(Op::For(For { index: block, end, body, ..repeat.clone() }));
    });
    nest.conditions.append(&mut conditions);
}

/// `Div` or `Rem`, and the power of two, if an operation so divides an index that is not negative.
fn division(function: &Function, index: Value, op: &Op) -> Option<(BinaryOp, u32)> {
    let (&Op::Binary(operator, a, b) | &Op::Exact(operator, a, b)) = op else { return None };
    let constant = u32::from(u16::try_from(function.as_integer(b).filter(|_| a == index)?).ok()?);
    let (operator, period) = match operator {
        BinaryOp::Div | BinaryOp::Rem => (operator, constant),
        BinaryOp::Shr if constant < 16 => (BinaryOp::Div, 1 << constant),
        BinaryOp::And => (BinaryOp::Rem, constant + 1),
        _ => return None,
    };
    period.is_power_of_two().then_some((operator, period))
}

/// A [`division`] of `block * size + place`, with the two kept apart.
fn in_blocks(
    builder: &mut Builder,
    (operator, period): (BinaryOp, u32),
    [block, place]: [Value; 2],
    size: u32,
) -> Op {
    let (high, factor, low) = match (operator, period <= size) {
        (BinaryOp::Div, true) => (block, size / period, builder.exact_by(operator, place, period)),
        (BinaryOp::Div, false) => {
            return Op::Copy(builder.exact_by(operator, block, period / size));
        }
        (_, true) => return Op::Copy(builder.exact_by(operator, place, period)),
        (_, false) => (builder.exact_by(operator, block, period / size), size, place),
    };
    Op::Exact(BinaryOp::Add, builder.exact_by(BinaryOp::Mul, high, factor), low)
}

/// Whether it is an innermost loop that reads bytes, and leaves only private results.
fn reads_bytes(function: &Function, repeat: &For) -> bool {
    let body = &repeat.body;
    matches!(repeat.kind, ForKind::Reduction | ForKind::Serial)
        && !body.has_loop()
        && !body.escapes()
        && !body.instructions.iter().any(|it| has_outward_effect(function, it))
        && body.walk().any(|it| is_byte_load(function, it))
}

/// Writes out each loop over a block of bytes, with any short ones around it. Says if it found any.
pub fn unroll_blocks(nest: &mut Nest) -> bool {
    let mut is_found = false;
    nest.rewrite(|builder, mut instruction| {
        if let Op::For(repeat) = &mut instruction.op
            && let Some(trips) = builder.trip_count(repeat).filter(|&it| it <= BLOCK[1])
            && repeat.body.walk().count() * trips as usize <= MOST_INSTRUCTIONS
            && reads_bytes(builder, repeat)
        {
            let repeat = For { body: mem::take(&mut repeat.body), ..repeat.clone() };
            repeat_body(builder, &repeat, repeat.start, trips);
            is_found = true;
        } else {
            builder.push(instruction);
        }
    });
    is_found
}
