//! Groups the lanes of a constructed vector into swizzles.

use itertools::Itertools;

use super::syntax::Expr;
use crate::ir::{Function, Lane, Value};
use crate::types::Type;

/// Some lanes of one value, which C can name together.
pub struct Part {
    pub of: Value,
    pub indices: Vec<u8>,
}

/// The parts of a vector literal that holds `lanes`. A splat has one part, of one lane.
pub fn parts(function: &Function, lanes: &[Lane]) -> Vec<Part> {
    let lanes = if lanes.iter().all_equal() { &lanes[..1] } else { lanes };
    let mut parts = Vec::new();
    for mut run in lanes.chunk_by(|a, b| a.of == b.of) {
        let of = run[0].of;
        while !run.is_empty() {
            let widths = Type::VECTOR_LANES.into_iter().map(usize::from);
            let widest = widths.filter(|&n| n <= run.len() && function.ty(of).is_vector()).max();
            let (part, rest) = run.split_at(widest.unwrap_or(1));
            parts.push(Part { of, indices: part.iter().map(|lane| lane.index).collect() });
            run = rest;
        }
    }
    parts
}

/// Chosen lanes of a value that has `lanes` of them.
pub fn swizzle(value: Expr, lanes: u8, indices: &[u8]) -> Expr {
    let half = lanes / 2;
    let is = |start, end, step| indices.iter().copied().eq((start..end).step_by(step));
    let name = match lanes {
        _ if is(0, lanes, 1) => return value,
        ..=4 if indices.len() <= 4 => {
            indices.iter().map(|&index| ['x', 'y', 'z', 'w'][usize::from(index)]).collect()
        }
        _ if is(0, half, 1) => "lo".into(),
        _ if is(half, lanes, 1) => "hi".into(),
        _ if is(0, lanes, 2) => "even".into(),
        _ if is(1, lanes, 2) => "odd".into(),
        _ => format!("s{:x}", indices.iter().format("")),
    };
    Expr::Swizzle(value.into(), name)
}
