//! Writes out short inner loops, such as the taps of a stencil.

use crate::ir::{
    BinaryOp, Block, Builder, Combiner, For, ForKind, Function, Instruction, Op, Renaming,
};
use crate::schedule::nest::Nest;
use crate::transform::accumulate::open_reductions;
use crate::types::FloatMode;

pub const MOST_TRIPS: u32 = 9;
/// The most instructions that a loop may become.
const MOST_INSTRUCTIONS: usize = 320;

/// Unrolls, from the inside out, each short loop that has no other loop left in it.
pub fn unroll_short_loops(nest: &mut Nest, float: FloatMode) {
    nest.rewrite(|builder, instruction| match &instruction.op {
        Op::For(repeat) if let Some(trips) = short_trip_count(builder, repeat) => {
            let start = builder.as_integer(repeat.start).expect("the bounds are constant") as i32;
            let unrolled = builder.block(|builder| {
                for trip in 0..trips {
                    let index = builder.i32(start + trip as i32);
                    let copy =
                        Renaming::replacing(repeat.index, index).duplicate(builder, &repeat.body);
                    builder.append(copy);
                }
            });
            if repeat.kind == ForKind::Reduction && float != FloatMode::Strict {
                add_up_apart(builder, unrolled);
            } else {
                builder.append(unrolled);
            }
        }
        _ => builder.push(instruction),
    })
}

fn short_trip_count(function: &Function, repeat: &For) -> Option<u32> {
    let trips = function.trip_count(repeat).filter(|&trips| trips <= MOST_TRIPS)?;
    let is_small = repeat.body.walk().count() * trips as usize <= MOST_INSTRUCTIONS;
    (is_small && !repeat.body.has_loop() && !repeat.body.escapes()).then_some(trips)
}

/// Sums the terms of an unrolled reduction among themselves before adding them to the total, so
/// that the rows of a stencil do not wait for one another.
fn add_up_apart(builder: &mut Builder, unrolled: Block) {
    let sum = open_reductions(&unrolled).into_iter().find(|step| step.combiner == Combiner::SUM);
    let mut subtotal = None;
    for instruction in unrolled.instructions {
        match (&instruction, &sum) {
            (Instruction { op: Op::Accumulate(step), .. }, Some(sum))
                if step.variables == sum.variables =>
            {
                let add = |before| builder.binary(BinaryOp::Add, before, step.values[0]);
                subtotal = Some(subtotal.map_or(step.values[0], add));
            }
            _ => builder.push(instruction),
        }
    }
    if let Some((mut step, subtotal)) = sum.zip(subtotal) {
        step.values[0] = subtotal;
        builder.run(Op::Accumulate(step));
    }
}
