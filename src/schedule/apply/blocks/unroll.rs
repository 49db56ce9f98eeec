//! Unrolls the innermost loop of a register tile, so that its iterations share their addressing.

use crate::ir::{BinaryOp, Block, For, ForKind, Function, Instruction, Op, Renaming};
use crate::transform::accumulate::open_reductions;

use super::strip::last_whole_step;

/// With fewer accumulators than this, or under half as many as another, a loop is only the edge of a tile.
const LEAST_ACCUMULATORS: usize = 4;

/// Runs `depth` iterations in each step, in their own order, where accumulators have `lanes`.
pub fn unroll(function: &mut Function, lanes: u8, depth: u32) {
    let loops = function.body.walk().filter_map(Instruction::as_for);
    let most = loops.map(|it| accumulators(function, it, lanes)).max().unwrap_or(0);
    let least = most.div_ceil(2).max(LEAST_ACCUMULATORS);
    function.rewrite(|builder, instruction| match instruction.op {
        Op::For(repeat) if accumulators(builder, &repeat, lanes) >= least => {
            let end = builder.binary(BinaryOp::Max, repeat.end, repeat.start);
            let stop = last_whole_step(builder, repeat.start, end, depth);
            let name = builder[repeat.index].name.clone().unwrap_or_default();
            builder.repeat(&name, (repeat.start, stop), depth as i32, |builder, first| {
                for offset in 0..depth {
                    let index = builder.exact_by(BinaryOp::Add, first, offset);
                    let copy =
                        Renaming::replacing(repeat.index, index).duplicate(builder, &repeat.body);
                    builder.append(copy);
                }
            });
            builder.run(Op::For(For { kind: ForKind::Short, start: stop, ..repeat }));
        }
        _ => builder.push(instruction),
    });
}

/// Those of `lanes` in a loop that could be unrolled.
fn accumulators(function: &Function, repeat: &For, lanes: u8) -> usize {
    if repeat.step != 1 || repeat.kind == ForKind::Short || !is_straight(function, &repeat.body) {
        return 0;
    }
    let steps = open_reductions(&repeat.body);
    steps.iter().filter(|step| function.ty(step.values[0]).lanes == lanes).count()
}

fn is_straight(function: &Function, body: &Block) -> bool {
    let mut ops = body.instructions.iter().map(|instruction| &instruction.op);
    ops.all(|op| op.blocks().is_empty() && !op.is_jump() && !op.can_fault(function))
}
