//! Tests for padding once before a loop, instead of at every load within it.

use itertools::Itertools;

use super::hoist::hoist;
use crate::ir::edge::is_in_range;
use crate::ir::{BinaryOp, Block, Builder, Edge, For, Function, Instruction, Op, Renaming};

/// Gives each innermost loop over vectors of `lanes` a second form, for when the zero-padded
/// indices that do not change within it are all in range.
pub fn unswitch(function: &mut Function, lanes: u8) {
    function.rewrite(|builder, instruction| match instruction.op {
        Op::For(repeat) if is_candidate(builder, &repeat, lanes) => split(builder, repeat),
        _ => builder.push(instruction),
    })
}

fn is_candidate(builder: &Builder, repeat: &For, lanes: u8) -> bool {
    let accesses = repeat.body.walk().filter_map(|instruction| instruction.op.access());
    let mut results = repeat.body.walk().filter_map(|instruction| instruction.result);
    accesses.flat_map(|access| &access.indices).any(|index| matches!(index.edge, Edge::Fill(_)))
        && results.any(|result| builder.ty(result).lanes >= lanes)
        && !repeat.body.has_loop()
}

fn split(builder: &mut Builder, mut repeat: For) {
    let changing = hoist(builder, &mut repeat);
    let padded = Instruction { result: None, op: Op::For(repeat), span: builder.span };
    let (mut plain, mut tests) = (Block::from(vec![padded.clone()]), Vec::new());
    plain.walk_mut(&mut |instruction| {
        let Some(access) = instruction.op.access_mut() else { return };
        for (index, &extent) in access.indices.iter_mut().zip(&builder[access.object].extents) {
            if matches!(index.edge, Edge::Fill(_)) && !changing.contains(&index.value) {
                index.edge = Edge::Inside;
                tests.push((index.value, extent));
            }
        }
    });
    let tests =
        tests.into_iter().unique().map(|(index, extent)| is_in_range(builder, index, extent));
    let all = tests
        .collect_vec()
        .into_iter()
        .reduce(|all, next| builder.binary(BinaryOp::And, all, next));
    let Some(condition) = all else { return builder.push(padded) };
    let then = Renaming::default().duplicate(builder, &plain);
    builder.run(Op::If { condition, then, otherwise: vec![padded].into() });
}
