//! Rewrites loops over bytes as code over 32-bit words.
//!
//! A lane then holds four bytes, so the usual vectors, tiles and panels carry four times as many, and
//! a sum of their products is an [`Op::Dot`]. Loops are unrolled first, so that every spelling of
//! an index or a nibble folds to constants. No result changes, beyond the order of a float sum.

mod dots;
mod field;
mod loops;
mod unpack;
mod words;

use std::mem;

use foldhash::HashSet;

use super::Context;
use super::nest::Nest;
use super::survey::affine::Definitions;
use super::survey::effects::written;
use crate::analysis::variation::Variation;
use crate::ir::{Block, Builder, Function, Instruction, Object, Op, Value};
use crate::types::FloatMode;
use dots::Dots;
use words::Words;

pub use loops::sum_step;
pub use words::is_byte_load;

/// The nest with each long sum of products of bytes as a loop over words, if it has any. `vector`
/// is the axis that is likely to run in lanes.
pub fn in_words(nest: &Nest, vector: Option<Value>, context: Context) -> Option<Nest> {
    nest.body.walk().find(|it| field::defines_byte(&nest.function, it))?;
    let mut nest = nest.clone();
    loops::recognise_sums(&mut nest);
    let unrolled = loops::unroll_by_words(&mut nest);
    nest.simplify();
    let definitions = Definitions::of([&nest.prelude, &nest.body]);
    let written = written(&nest.function, &nest.body);
    let along = |index| Variation::along(&nest.function, &nest.body, index);
    let axes: Vec<_> = nest.axes.iter().map(|axis| along(axis.index)).collect();
    let vector = vector.map(along);
    // A correction is then a vector, which all the rows of a tile share.
    let sharing = |byte| {
        let is_uniform = vector.as_ref().is_some_and(|it| !it.varies(byte));
        usize::from(is_uniform) * axes.len() + axes.iter().filter(|it| it.varies(byte)).count()
    };
    nest.run(context.trace, "words", |nest| {
        nest.rewrite(|builder, instruction| match instruction.op {
            Op::For(mut repeat) if unrolled.contains(&repeat.index) => {
                let words = Words::load(builder, &mut repeat.body, &definitions, &written, None);
                Dots::new(&definitions, &words, &sharing, context).of_loop(builder, repeat);
            }
            _ => builder.push(instruction),
        });
        nest.simplify();
    });
    let has_dots = nest.body.walk().any(|it| matches!(it.op, Op::Dot { .. }));
    has_dots.then_some(nest)
}

/// The nest with its short loops over bytes written out, if it has any.
pub fn with_blocks_unrolled(nest: &Nest) -> Option<Nest> {
    nest.body.walk().find(|it| is_byte_load(&nest.function, it))?;
    let mut nest = nest.clone();
    loops::recognise_sums(&mut nest);
    loops::split_into_blocks(&mut nest);
    loops::unroll_blocks(&mut nest).then(|| {
        nest.simplify();
        nest
    })
}

/// Has each iteration of `axis` load its own bytes sixteen at a time. A float sum of many terms
/// gets as many subtotals as `chains`, which do not wait for one another.
pub fn in_records(unrolled: &Nest, axis: Value, chains: usize, context: Context) -> Nest {
    let mut nest = unrolled.clone();
    let definitions = Definitions::of([&nest.prelude, &nest.body]);
    let written = written(&nest.function, &nest.body);
    let lanes = Variation::along(&nest.function, &nest.body, axis);
    // A correction is then a scalar, from one load of a whole block.
    let sharing = |byte| usize::from(lanes.varies(byte));
    nest.run(context.trace, "records", |nest| {
        nest.rebuild(|builder, mut body| {
            each_block(builder, &mut body, &mut |builder, block| {
                let words = Words::load(builder, block, &definitions, &written, Some(&lanes));
                Dots::new(&definitions, &words, &sharing, context).of_block(builder, block);
                unpack::convert_fields(builder, block, &definitions, &words);
                if context.float != FloatMode::Strict {
                    unpack::add_up_in_chains(builder, block, chains);
                }
            });
            builder.append(body);
        });
        nest.simplify();
    });
    nest
}

/// For a GPU's scalar code, whose bytes are already loaded in runs as wide as they can be.
pub fn in_registers(function: &mut Function, context: Context) {
    let mut body = mem::take(&mut function.body);
    let mut builder = Builder::new(function, Default::default());
    each_block(&mut builder, &mut body, &mut loops::guard_steps_once);
    let (definitions, untouched) = (Definitions::of([&body]), builder.objects().collect());
    use_words(&mut builder, &mut body, &definitions, &untouched, &Words::default(), context);
    function.body = body;
}

/// The steps of a sum may stand under a guard, and their loads `around` it.
fn use_words(
    builder: &mut Builder,
    block: &mut Block,
    definitions: &Definitions,
    untouched: &HashSet<Object>,
    around: &Words,
    context: Context,
) {
    let words = Words::load(builder, block, definitions, untouched, None).within(around);
    for inner in block.instructions.iter_mut().flat_map(|it| it.op.blocks_mut()) {
        use_words(builder, inner, definitions, untouched, &words, context);
    }
    if !words.is_empty() {
        Dots::new(definitions, &words, &|_| 0, context).of_block(builder, block);
        unpack::convert_fields(builder, block, definitions, &words);
    }
}

/// Visits a block after all those within it.
fn each_block(
    builder: &mut Builder,
    block: &mut Block,
    visit: &mut impl FnMut(&mut Builder, &mut Block),
) {
    for inner in block.instructions.iter_mut().flat_map(|it| it.op.blocks_mut()) {
        each_block(builder, inner, visit);
    }
    visit(builder, block);
}

/// As [`Builder::rewrite`], for a block's own instructions alone, each with its position.
fn rewrite_level(
    builder: &mut Builder,
    block: &mut Block,
    mut replace: impl FnMut(&mut Builder, usize, Instruction),
) {
    let outer = builder.open();
    for (position, instruction) in mem::take(&mut block.instructions).into_iter().enumerate() {
        builder.span = instruction.span;
        replace(builder, position, instruction);
    }
    *block = builder.close(outer, block.result);
}
