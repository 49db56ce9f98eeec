//! Cuts a reduction into contiguous shares, which become an axis, and makes a nest that joins them.

use std::mem;

use itertools::Itertools;

use super::Applied;
use crate::ir::{
    Access, BinaryOp, Block, Builder, Edge, For, ForKind, Object, Op, Renaming, Value,
};
use crate::schedule::decisions::{Schedule, Split, Tiling};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::product;
use crate::transform::accumulate::{Partial, open_reductions};
use crate::types::{Formula, Operator, Scalar, Type};

/// Leaves the nest that stores each share's result, and gives the one that joins them in order.
pub fn split(
    nest: &mut Nest,
    split: &Split,
    schedule: &mut Schedule,
    applied: &mut Applied,
) -> Nest {
    let mut before = mem::take(&mut nest.body);
    let position = before.instructions.iter().position(|it| it.defines() == Some(split.of));
    let mut rest = before.instructions.split_off(position.expect("the loop is the body's own"));
    let Op::For(reduction) = rest.remove(0).op else { unreachable!("it is a loop") };
    let wholes = open_reductions(&reduction.body).iter().map(Partial::of).collect_vec();
    let share = Axis::counting(
        nest.function.computed(Type::I32, Some("share".into())),
        split.shares.clone(),
    );
    let slots = Slots::new(nest, &share, &wholes, applied);

    let mut join = nest.auxiliary(nest.axes.clone(), Block::default());
    join.rebuild(|builder, _| {
        builder.append(before.clone());
        let body = builder.block(|builder| {
            for (whole, places) in wholes.iter().zip(slots.places(builder)) {
                let values = places.into_iter().map(|place| builder.load(place)).collect_vec();
                whole.add(builder, &values);
            }
        });
        let bounds = share.bounds(builder);
        builder.run(Op::For(For { kind: ForKind::Reduction, ..share.repeat(bounds, body) }));
        builder.append(rest.into());
    });

    nest.rebuild(|builder, _| {
        builder.append(before);
        let parts = wholes.iter().map(|whole| whole.fresh(builder)).collect_vec();
        let mut renaming = Renaming::default();
        wholes.iter().zip(&parts).for_each(|(whole, &part)| whole.redirect(part, &mut renaming));
        let [start, end] = share_bounds(builder, &reduction, split, share.index);
        builder.run(Op::For(For {
            start,
            end,
            body: renaming.renamed(&reduction.body),
            ..reduction
        }));
        for (part, places) in parts.into_iter().zip(slots.places(builder)) {
            let values = part.read(builder);
            places.into_iter().zip(values).for_each(|(place, value)| builder.store(place, value));
        }
    });
    // The join reads every slot, so every tile must fill its own.
    nest.live.clear();
    let tiling = Tiling { group_bits: split.group_bits.clone(), ..Tiling::of_axis(share.index) };
    schedule.axes.insert(0, tiling);
    nest.axes.insert(0, share);
    join
}

/// Where a share starts and ends. A range can be longer than the greatest `i32`.
pub fn share_bounds(builder: &mut Builder, whole: &For, split: &Split, share: Value) -> [Value; 2] {
    let [first, last] = [whole.start, whole.end].map(|bound| builder.convert(bound, Scalar::I64));
    let last = builder.binary(BinaryOp::Max, first, last);
    let size = match Axis::of(builder, whole) {
        Some(range) => builder.launch(Type::I64, split.share_of(range.count())),
        None => {
            let round = split.shares.clone().apply(Operator::Mul, i64::from(split.granule));
            let (length, round) =
                (builder.exact(BinaryOp::Sub, last, first), builder.launch(Type::I64, round));
            let beyond = builder.exact(BinaryOp::Add, length, round);
            let beyond = builder.exact_by(BinaryOp::Sub, beyond, 1);
            let rounds = builder.exact(BinaryOp::Div, beyond, round);
            builder.exact_by(BinaryOp::Mul, rounds, split.granule)
        }
    };
    [(0, "share_start"), (1, "share_end")].map(|(next, name)| {
        let shares = builder.exact_by(BinaryOp::Add, share, next);
        let shares = builder.convert(shares, Scalar::I64);
        let distance = builder.exact(BinaryOp::Mul, shares, size);
        let bound = builder.exact(BinaryOp::Add, first, distance);
        let bound = builder.binary(BinaryOp::Min, bound, last);
        let bound = builder.convert(bound, Scalar::I32);
        builder.named(bound, name)
    })
}

/// A scratch tensor for each variable of each reduction. It has a row for each share and each
/// iteration of the outer axes, and a column for each of the last.
struct Slots {
    tensors: Vec<Vec<Object>>,
    axes: Vec<Axis>,
}

impl Slots {
    fn new(nest: &mut Nest, share: &Axis, wholes: &[Partial], applied: &mut Applied) -> Self {
        let axes = [std::slice::from_ref(share), &nest.axes].concat();
        let extents: Vec<Formula> =
            Self::dimensions(&axes).map(|it| product(it.iter().map(Axis::count))).collect();
        let tensors = wholes.iter().map(|whole| {
            let elements = whole.variables().map(|it| nest.function[it].element).collect_vec();
            elements
                .into_iter()
                .map(|it| applied.tensor(nest, "partial#", it, extents.clone()))
                .collect()
        });
        Self { tensors: tensors.collect(), axes }
    }

    fn dimensions(axes: &[Axis]) -> impl Iterator<Item = &[Axis]> {
        let (rows, columns) = axes.split_at(axes.len() - 1);
        [rows, columns].into_iter().filter(|axes| !axes.is_empty())
    }

    /// The elements for the current share and iteration.
    fn places(&self, builder: &mut Builder) -> Vec<Vec<Access>> {
        let indices = Self::dimensions(&self.axes).map(|axes| {
            axes.iter().fold(builder.i32(0), |outer, axis| {
                let ([start, _], count) =
                    (axis.bounds(builder), builder.launch(Type::I32, axis.count()));
                let first = builder.exact(BinaryOp::Mul, outer, count);
                let position = builder.exact(BinaryOp::Sub, axis.index, start);
                builder.exact(BinaryOp::Add, first, position)
            })
        });
        let indices = indices.collect_vec();
        let place = |&tensor: &Object| Access::new(tensor, indices.clone(), Edge::Inside);
        self.tensors.iter().map(|tensors| tensors.iter().map(place).collect()).collect()
    }
}
