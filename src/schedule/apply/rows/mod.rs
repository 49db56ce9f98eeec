//! Runs each pass of a body for a whole block of rows, with a row in each lane of the vectors.
//!
//! The rows become the last axis of every temporary, so that no pass shuffles or joins lanes. What
//! lies along a row in a tensor is copied in before, or out afterwards, by scalar loops.

mod ragged;

use std::mem;

use foldhash::HashSet;
use itertools::Itertools;

use crate::analysis::variation::{Pattern, Variation};
use crate::ir::{BinaryOp, Block, Builder, Edge, For, ForKind, Index, Object, Op, Renaming, Value};
use crate::schedule::decisions::{RowBlocks, Schedule, Tiling};
use crate::schedule::expansion::{Expansion, take_common};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::survey::affine::Definitions;
use crate::schedule::survey::effects::{lasting, stores_to};
use crate::schedule::survey::reuse::redefine;
use crate::transform::stage::for_each_place;
use crate::types::{Operator, Type};
use ragged::Ragged;

/// How a piece of the body goes through a block.
#[derive(Clone, Copy, PartialEq)]
enum Walk {
    /// In vectors. Lanes beyond the last row repeat it.
    Lanes,
    /// One row at a time, and as many.
    Padded,
    /// One row at a time, for those that exist.
    Existing,
}

/// Leaves an axis of blocks in place of the rows, and inner loops over the rows of a block.
pub fn interchange(nest: &mut Nest, schedule: &mut Schedule, how: &RowBlocks) {
    let original = nest.clone();
    let position =
        nest.axes.iter().position(|it| it.index == how.axis).expect("the rows are an axis");
    let (rows, tiling) = (nest.axes[position].clone(), schedule.axes[position].clone());
    let [block, lane] =
        ["block", "row"].map(|it| nest.function.computed(Type::I32, Some(it.into())));
    let size = i64::from(tiling.cells());
    nest.axes[position] = Axis::counting(block, rows.count().apply(Operator::CeilDiv, size));
    schedule.axes[position] = Tiling { serial: tiling.serial.clone(), ..Tiling::of_axis(block) };

    let [mut of_rows, mut of_block] = [(); 2].map(|()| Expansion::new(&nest.axes));
    nest.rebuild(|builder, mut body| {
        let ([first, last], count) = corners(builder, &rows, block, tiling.cells());
        let copier = Copier {
            nest: &original,
            definitions: Definitions::of([&body]),
            corners: [first, last],
            rows: how.axis,
            results: lasting(&original),
        };
        for &value in &how.converted {
            let (fill, run) = copier.copy(builder, &mut of_block, &mut body, value);
            builder.append(fill);
            schedule.inner.push(Tiling { lanes: tiling.lanes, ..Tiling::of_inner(run) });
        }
        let fills = how
            .transposed
            .iter()
            .flat_map(|&it| copier.copy(builder, &mut of_rows, &mut body, it).0.instructions);
        let fills = Block::from(fills.collect_vec());
        body = builder.block(|it| copier.split_off_stores(it, &mut of_rows, body));

        let ragged = Ragged::new(&body, how.axis, [first, last]);
        let temporaries = original.temporaries.iter().chain(&of_rows.temporaries);
        let temporaries = temporaries.map(|it| it.tensor).collect_vec();
        let mut confined = temporaries.clone();
        confined.retain(|&it| ragged.confines(builder, &body, it));
        let shared = take_common(builder, &mut body, how.axis);
        let walks =
            body.instructions.into_iter().chunk_by(|it| match stores_to(it, &copier.results) {
                true => Walk::Existing,
                false => Walk::Lanes,
            });
        let pieces =
            walks.into_iter().map(|(walk, piece)| match (walk, piece.collect_vec().into()) {
                (Walk::Lanes, piece) => (walk, ragged.level(builder, piece, &confined)),
                piece => piece,
            });
        let (walks, mut pieces): (Vec<_>, Vec<_>) =
            [(Walk::Padded, fills)].into_iter().chain(pieces).unzip();

        let hull = Axis::counting(lane, size.into());
        let bounds = hull.bounds(builder);
        for temporary in temporaries {
            builder[temporary].extents.push(bounds[1]);
            for piece in &mut pieces {
                for_each_place(piece, temporary, |it| {
                    it.indices.push(Index { value: lane, edge: Edge::Inside })
                });
            }
        }
        let common = builder.block(|builder| {
            let distance = builder.exact_by(BinaryOp::Sub, count, 1);
            let distance = builder.binary(BinaryOp::Min, lane, distance);
            builder.define(how.axis, Op::Exact(BinaryOp::Add, first, distance));
            builder.append(shared);
        });
        let loops = of_block.fission(
            builder,
            &hull.repeat(bounds, Block::default()),
            &hull,
            &common,
            pieces,
        );
        for (walk, mut repeat) in walks.into_iter().zip(loops) {
            match walk {
                Walk::Lanes => {
                    schedule.inner.push(Tiling { of: repeat.index, serial: None, ..tiling.clone() })
                }
                Walk::Padded => {}
                Walk::Existing => repeat.end = count,
            }
            builder.run(Op::For(repeat));
        }
    });
    nest.temporaries.extend(of_rows.temporaries.into_iter().chain(of_block.temporaries));
    nest.simplify();
}

/// The first and last rows of a block, and how many it has.
fn corners(builder: &mut Builder, rows: &Axis, block: Value, size: u32) -> ([Value; 2], Value) {
    let ([start, end], size) = (rows.bounds(builder), builder.integer(Type::I32, size));
    let distance = builder.exact(BinaryOp::Mul, block, size);
    let first = builder.exact(BinaryOp::Add, start, distance);
    let remaining = builder.exact(BinaryOp::Sub, end, first);
    let count = builder.binary(BinaryOp::Min, remaining, size);
    let after = builder.exact(BinaryOp::Add, first, count);
    ([builder.named(first, "first"), builder.exact_by(BinaryOp::Sub, after, 1)], count)
}

struct Copier<'n> {
    /// As it was.
    nest: &'n Nest,
    definitions: Definitions,
    results: HashSet<Object>,
    rows: Value,
    corners: [Value; 2],
}

impl Copier<'_> {
    fn hull(&self, repeat: &For) -> Axis {
        let Nest { function, prelude, body, axes, .. } = self.nest;
        let hull = Definitions::of([prelude, body]).hull(
            function,
            repeat.index,
            [repeat.start, repeat.end],
            axes,
        );
        hull.expect("the rules take only ranges that the host can bound")
    }

    /// Has the body read a value from a temporary. Gives the loops that fill that, and the index of
    /// the innermost, which goes through the source in order.
    fn copy(
        &self,
        builder: &mut Builder,
        expansion: &mut Expansion,
        body: &mut Block,
        value: Value,
    ) -> (Block, Value) {
        let (recipe, function) = (self.definitions.slice(value), &self.nest.function);
        let free = recipe.free_values();
        let mut loops = self.nest.loops().filter(|it| free.contains(&it.index)).collect_vec();
        loops.sort_by_key(|repeat| {
            let variation = Variation::along(function, &recipe, repeat.index);
            recipe
                .walk()
                .filter_map(|it| it.op.access())
                .any(|it| variation.pattern(it) == Pattern::Run(1))
        });
        let hulls = loops.iter().map(|it| self.hull(it)).collect_vec();
        let tensor = expansion.tensor_for(builder, value, &hulls);
        let read = builder.block(|builder| {
            let element = expansion.element(builder, tensor, &hulls);
            builder.define(value, Op::Load(element));
        });
        *body = redefine(builder, mem::take(body), value, &read);

        let ragged = Ragged::new(&self.nest.body, self.rows, self.corners);
        let mut fill = builder.block(|builder| {
            builder.append(recipe);
            let element = expansion.element(builder, tensor, &hulls);
            builder.store(element, value);
        });
        for repeat in loops.iter().rev() {
            fill = builder.block(|builder| {
                let [_, end] = ragged.ends(builder, repeat);
                builder.run(Op::For(For { kind: ForKind::Serial, end, body: fill, ..**repeat }));
            });
        }
        let mut renaming = Renaming::default();
        let innermost = loops.last().expect("an operand is read in a loop").index;
        (renaming.duplicate(builder, &fill), renaming.value(innermost))
    }

    /// Appends a body, with the stores to tensors that follow inner loops in passes of their own.
    fn split_off_stores(&self, builder: &mut Builder, expansion: &mut Expansion, body: Block) {
        for mut instruction in body.instructions {
            builder.span = instruction.span;
            let is_mixed = stores_to(&instruction, &self.results);
            let repeat = match &mut instruction.op {
                Op::For(repeat) if is_mixed && repeat.body.has_loop() => repeat,
                _ => {
                    builder.push(instruction);
                    continue;
                }
            };
            let (hull, mut work) = (self.hull(repeat), mem::take(&mut repeat.body));
            let common = take_common(builder, &mut work, repeat.index);
            let first = work.instructions.iter().position(|it| stores_to(it, &self.results));
            let stores = work.instructions.split_off(first.expect("the loop has a store")).into();
            for piece in expansion.fission(builder, repeat, &hull, &common, vec![work, stores]) {
                builder.run(Op::For(piece));
            }
        }
    }
}
