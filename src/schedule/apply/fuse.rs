//! Makes one loop of several, which counts their iterations from zero.

use itertools::Itertools;

use super::digits;
use crate::ir::{BinaryOp, Block, Builder, For, Op, Renaming, Value};
use crate::schedule::decisions::Schedule;
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::{fits, product};
use crate::types::Type;

/// Also puts the axes in the schedule's order.
pub fn fuse(nest: &mut Nest, schedule: &Schedule) {
    for loops in &schedule.fused {
        let ranges =
            loops.iter().map(|&it| nest.range(it).expect("fused loops are boxes")).collect_vec();
        let fused = Axis::counting(loops[loops.len() - 1], product(ranges.iter().map(Axis::count)));
        nest.conditions.push(fits(fused.count()));
        if nest.axis(fused.index).is_some() {
            nest.axes.retain(|axis| !loops.contains(&axis.index));
            nest.axes.push(fused);
            nest.rebuild(|builder, body| iteration(builder, ranges, body));
            continue;
        }
        nest.rewrite(|builder, instruction| match instruction.op {
            Op::For(For { index, kind, body, .. }) if index == loops[0] => {
                let body =
                    builder.block(|it| iteration(it, ranges.clone(), innermost(body, loops.len())));
                let (start, end) = (builder.i32(0), builder.launch(Type::I32, fused.count()));
                builder.run(Op::For(For { kind, ..fused.repeat([start, end], body) }));
            }
            _ => builder.push(instruction),
        });
    }
    nest.axes.sort_by_key(|axis| schedule.axes.iter().position(|it| it.of == axis.index));
}

/// The bodies of `count` nested loops, given the first's, with the loops themselves taken away.
fn innermost(mut body: Block, count: usize) -> Block {
    for _ in 1..count {
        let Some(Op::For(inner)) = body.instructions.pop().map(|last| last.op) else {
            unreachable!("each range ends with the next")
        };
        body.instructions.extend(inner.body.instructions);
    }
    body
}

/// Runs the iteration whose number is in what was the last range's index.
fn iteration(builder: &mut Builder, mut ranges: Vec<Axis>, body: Block) {
    let last = ranges.last_mut().expect("there is something to fuse");
    let (number, data) = (last.index, builder[last.index].clone());
    last.index = builder.add_value(data);
    let body = Renaming::replacing(number, last.index).renamed(&body);
    define_indices(builder, &ranges, number);
    builder.append(body);
}

/// Defines the indices of the iteration with this number. The last runs fastest.
pub fn define_indices(builder: &mut Builder, ranges: &[Axis], number: Value) {
    let counts = ranges.iter().map(Axis::count).collect_vec();
    for (range, position) in ranges.iter().zip(digits(builder, number, &counts)) {
        let [start, _] = range.bounds(builder);
        builder.define(range.index, Op::Exact(BinaryOp::Add, start, position));
    }
}

/// Has code for the fused iteration `index` divide `base` instead, which is `offset` before it.
/// The two must be in one row of the last range.
pub fn divide_base(
    builder: &mut Builder,
    code: Block,
    index: Value,
    [base, offset]: [Value; 2],
) -> Block {
    builder.rewrite(code, &mut |builder, mut instruction| {
        match instruction.op {
            Op::Exact(BinaryOp::Div, number, row) if number == index => {
                instruction.op = Op::Exact(BinaryOp::Div, base, row);
            }
            Op::Exact(BinaryOp::Rem, number, row) if number == index => {
                instruction.op =
                    Op::Exact(BinaryOp::Add, builder.exact(BinaryOp::Rem, base, row), offset);
            }
            _ => {}
        }
        builder.push(instruction);
    })
}
