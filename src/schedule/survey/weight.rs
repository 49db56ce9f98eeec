//! How often code is expected to run, for comparing schedules.

use crate::ir::{Block, For, ForKind, Function, Instruction, Op};

const UNKNOWN_TRIPS: u32 = 64;

pub fn trips_of(function: &Function, repeat: &For) -> f64 {
    let guess = if repeat.kind == ForKind::Short { 1 } else { UNKNOWN_TRIPS };
    function.trip_count(repeat).unwrap_or(guess).into()
}

/// How often an operation runs its blocks.
pub fn trips(function: &Function, op: &Op) -> f64 {
    match op {
        Op::For(repeat) => trips_of(function, repeat),
        Op::Loop(_) => UNKNOWN_TRIPS.into(),
        _ => 1.0,
    }
}

/// Every instruction at any depth, with how often it is expected to run.
pub fn weighted<'b>(function: &Function, block: &'b Block) -> Vec<(&'b Instruction, f64)> {
    let all = block.instructions.iter().flat_map(|instruction| {
        let trips = trips(function, &instruction.op);
        let inner = instruction.op.blocks().into_iter().flat_map(|inner| weighted(function, inner));
        [(instruction, 1.0)]
            .into_iter()
            .chain(inner.map(move |(inner, weight)| (inner, weight * trips)))
    });
    all.collect()
}
