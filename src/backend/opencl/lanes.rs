//! Groups the lanes of a constructed vector into swizzles.

use itertools::Itertools;

use super::syntax::Expr;
use crate::ir::{Function, Lane, Value};
use crate::types::{Scalar, Type};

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

/// Of `(a.even, b.even)`, clang makes three instructions where one does.
pub const UNZIPS: &str = "\
#ifdef __clang__
#define QUERN_EVEN(a, b) __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30)
#define QUERN_ODD(a, b) __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31)
#else
#define QUERN_EVEN(a, b) ((uint16)((a).even, (b).even))
#define QUERN_ODD(a, b) ((uint16)((a).odd, (b).odd))
#endif
";

/// The macro of [`UNZIPS`] that gives these lanes, and its arguments.
pub fn unzip(function: &Function, lanes: &[Lane]) -> Option<(&'static str, [Value; 2])> {
    let [first, .., last] = lanes else { return None };
    let (pair, words) = ([first.of, last.of], Type::new(Scalar::U32, 16));
    let every_other = |of| (first.index..16).step_by(2).map(move |index| Lane { of, index });
    let name = ["QUERN_EVEN", "QUERN_ODD"].get(usize::from(first.index))?;
    let is_unzip = first.of != last.of
        && pair.iter().all(|&it| function.ty(it) == words)
        && lanes.iter().copied().eq(pair.into_iter().flat_map(every_other));
    is_unzip.then_some((name, pair))
}
