//! Keeps schedules from multiplying code that is already large.
//!
//! Tiles, tails and lane-by-lane work can make hundreds of copies of an instruction, and a driver
//! takes minutes over a kernel of a million.

use super::settings::{copies, hints_of};
use crate::diagnostic::{Code, Diagnostic};
use crate::ir::{Block, Hint, Op};
use crate::transform::stage::Stage;

/// The most instructions in a stage that the rules schedule.
const MOST_BY_RULE: usize = 4_000;

/// The most in one that has hints, counting the copies that they ask for.
const MOST_BY_HINT: usize = 32_000;

/// How deeply its loops may nest.
const MOST_LOOPS: usize = 32;

/// Why a stage must be left as it is, if it must. That is an error if it has hints.
pub fn obstacle(stage: &Stage, tuning: &[Hint]) -> Result<Option<String>, Diagnostic> {
    let body = &stage.function.body;
    let hints: Vec<_> = body.instructions.iter().flat_map(hints_of).chain(tuning).collect();
    let size = body.walk().count() * copies(hints.iter().copied()) as usize;
    let most = if hints.is_empty() { MOST_BY_RULE } else { MOST_BY_HINT };
    let reason = match loop_depth(body) {
        _ if size > most => format!("it comes to {size} operations, and the limit is {most}"),
        depth if depth > MOST_LOOPS => {
            format!("its loops nest {depth} deep, and the limit is {MOST_LOOPS}")
        }
        _ => return Ok(None),
    };
    if hints.is_empty() {
        return Ok(Some(format!("it is too large to schedule: {reason}")));
    }
    Err(Diagnostic::new(Code::Limit, "this stage is too large for its schedule")
        .label(stage.span, reason)
        .hint("ask for fewer copies, or leave the schedule out"))
}

fn loop_depth(block: &Block) -> usize {
    let depths = block.instructions.iter().map(|instruction| {
        let inner = instruction.op.blocks().into_iter().map(loop_depth).max().unwrap_or(0);
        inner + usize::from(matches!(instruction.op, Op::For(_) | Op::Loop(_)))
    });
    depths.max().unwrap_or(0)
}
