//! Loads rows where a tile reads columns, leaving shuffles to transpose them.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;

use crate::ir::{Access, BinaryOp, Block, Builder, Edge, Function, Instruction, Lane, Op, Value};
use crate::transform::simplify;
use crate::types::Type;

pub fn transpose(function: &mut Function) {
    merge_loads(function);
    simplify(function);
    function.rewrite(|builder, instruction| match (instruction.result, &instruction.op) {
        (Some(result), Op::Lanes(lanes)) if is_column(builder, lanes) => {
            let column = column(builder, lanes);
            builder.define(result, Op::Copy(column));
        }
        _ => builder.push(instruction),
    });
}

/// Whether a shuffle takes the same lane of several different rows of one width.
fn is_column(function: &Function, lanes: &[Lane]) -> bool {
    lanes.len().is_multiple_of(4)
        && function.ty(lanes[0].of).lanes.is_multiple_of(4)
        && lanes.iter().map(|lane| (lane.index, function.ty(lane.of))).all_equal()
        && lanes.iter().map(|lane| lane.of).all_unique()
}

/// Picks a column in steps that each interleave two rows within groups of four lanes, as machines
/// can. The other columns of the tile then share those steps.
fn column(builder: &mut Builder, lanes: &[Lane]) -> Value {
    let (wanted, width) = (lanes[0].index, builder.ty(lanes[0].of).lanes);
    let mut interleave = |[a, b]: [Value; 2], pattern: [(bool, u8); 4], first: u8| {
        let groups = (0..width).step_by(4);
        builder.lanes(groups.flat_map(|group| {
            pattern.map(|(is_b, index)| Lane {
                of: if is_b { b } else { a },
                index: group + first + index,
            })
        }))
    };
    let quads = lanes.chunks(4).map(|rows| {
        let singles = [(false, 0), (true, 0), (false, 1), (true, 1)];
        let pairs =
            [0, 2].map(|row| interleave([rows[row].of, rows[row + 1].of], singles, wanted & 2));
        interleave(pairs, [(false, 0), (false, 1), (true, 0), (true, 1)], 2 * (wanted & 1))
    });
    let quads = quads.collect_vec();
    builder.lanes(
        quads
            .into_iter()
            .flat_map(|of| (0..4).map(move |index| Lane { of, index: (wanted & !3) + index })),
    )
}

/// Replaces loads of neighbouring scalars in one block with one load of a vector.
fn merge_loads(function: &mut Function) {
    let offsets = function.body.walk().filter_map(|instruction| match instruction.op {
        Op::Exact(BinaryOp::Add, base, offset) => {
            Some((instruction.result?, (base, function.as_integer(offset)?)))
        }
        _ => None,
    });
    let offsets = offsets.collect();
    function.rewrite(|builder, mut instruction| {
        if let Op::For(repeat) = &mut instruction.op
            && !repeat.body.escapes()
        {
            let body = std::mem::take(&mut repeat.body);
            repeat.body = builder.block(|builder| merge(builder, body, &offsets));
        }
        builder.push(instruction);
    });
}

/// A run of neighbouring elements, and its value once it has been loaded.
struct Row {
    start: Access,
    offset: i128,
    lanes: u8,
    loaded: Option<Value>,
}

/// `offsets` holds the values that are another plus a constant.
fn merge(builder: &mut Builder, block: Block, offsets: &HashMap<Value, (Value, i128)>) {
    let mut lines: HashMap<Access, BTreeMap<i128, Value>> = HashMap::default();
    for instruction in &block.instructions {
        if let Some((result, mut line)) = scalar_input(builder, instruction)
            && let Some(last) = line.indices.last_mut().filter(|last| last.edge == Edge::Inside)
        {
            let (base, offset) = offsets.get(&last.value).copied().unwrap_or((last.value, 0));
            last.value = base;
            lines.entry(line).or_default().insert(offset, result);
        }
    }
    let (mut rows, mut places) = (Vec::new(), HashMap::default());
    for (start, loads) in lines {
        let loads: Vec<_> = loads.into_iter().collect();
        for mut run in loads.chunk_by(|a, b| a.0 + 1 == b.0) {
            while run.len() >= 4 {
                let lanes = 1 << run.len().min(Type::MAX_LANES.into()).ilog2();
                let (row, rest) = run.split_at(lanes.into());
                places.extend(
                    row.iter().zip(0..).map(|(&(_, load), lane)| (load, (rows.len(), lane))),
                );
                rows.push(Row { start: start.clone(), offset: row[0].0, lanes, loaded: None });
                run = rest;
            }
        }
    }
    for instruction in block.instructions {
        let Some((&result, &(row, index))) =
            instruction.result.and_then(|r| places.get_key_value(&r))
        else {
            builder.push(instruction);
            continue;
        };
        let Row { start, offset, lanes, loaded } = &mut rows[row];
        let of = *loaded.get_or_insert_with(|| {
            let last = start.indices.last_mut().expect("a row has an axis");
            last.value = builder.exact_by(BinaryOp::Add, last.value, *offset);
            builder.compute(builder.ty(result).with_lanes(*lanes), Op::Load(start.clone()))
        });
        builder.define(result, Op::Lanes(vec![Lane { of, index }]));
    }
}

fn scalar_input(function: &Function, instruction: &Instruction) -> Option<(Value, Access)> {
    let (Some(result), Op::Load(access)) = (instruction.result, &instruction.op) else {
        return None;
    };
    let data = &function[access.object];
    let is_scalar =
        !data.element.is_vector() && !function.ty(result).is_vector() && access.skip == 0;
    (is_scalar && data.is_global() && !data.is_writable()).then(|| (result, access.clone()))
}
