//! Copies an input that inner loops read past its edges into a tensor that has those edges.
//!
//! The loops then need no tests, which would crowd their accumulators out of the registers.

use itertools::Itertools;

use super::Applied;
use crate::ir::{Access, BinaryOp, Block, Builder, Edge, Index, Op, Value};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::survey::reuse::{Movables, Reach};
use crate::transform::stage::size;
use crate::types::{Formula, Operator, Type};

/// The first of some loads, which have the same edge modes, and how far they all read.
fn survey(nest: &Nest, loads: &[Value]) -> (Access, Reach) {
    let movables = Movables::of(nest);
    let found =
        nest.body.walk().filter(|it| it.result.is_some_and(|result| loads.contains(&result)));
    let found = found.filter_map(|load| load.op.access().cloned().zip(movables.reach(load)));
    let widen = |bound: &mut Formula, operator, other| {
        *bound = if *bound == other { other } else { bound.clone().apply(operator, other) };
    };
    let all = found.reduce(|(first, mut all), (_, own)| {
        for ([start, end], [own_start, own_end]) in
            all.iter_mut().flatten().zip(own.into_iter().flatten())
        {
            widen(start, Operator::Min, own_start);
            widen(end, Operator::Max, own_end);
        }
        (first, all)
    });
    all.expect("the rules found how far they read")
}

/// Has the loads read a padded tensor, and gives the nest that fills it.
pub fn pad(nest: &mut Nest, loads: &[Value], applied: &mut Applied) -> Nest {
    let (like, reach) = survey(nest, loads);
    let source = nest.function[like.object].clone();
    let axes = reach.iter().zip(&source.extents).enumerate().map(|(number, (reach, &extent))| {
        let [start, end] =
            reach.clone().unwrap_or_else(|| [0.into(), size(&nest.function, extent)]);
        let index = nest.function.computed(Type::I32, Some(format!("i{number}")));
        Axis::new(&nest.function, index, start, end)
    });
    let axes = axes.collect_vec();
    let extents = axes.iter().map(Axis::count).collect_vec();
    let padded = applied.tensor(nest, &format!("{}#padded", source.name), source.element, extents);
    for [first, end] in reach.iter().flatten().cloned() {
        let fits = [
            first.apply(Operator::Ge, i64::from(i32::MIN)),
            end.apply(Operator::Le, i64::from(i32::MAX)),
        ];
        applied.conditions.extend(fits);
    }

    let shifted = |builder: &mut Builder, axis: &Axis, index: Index| match index.edge {
        Edge::Inside | Edge::Fault => index,
        _ => {
            let [start, _] = axis.bounds(builder);
            Index { value: builder.exact(BinaryOp::Sub, index.value, start), edge: Edge::Inside }
        }
    };
    let mut copy = nest.auxiliary(axes.clone(), Block::default());
    copy.rebuild(|builder, _| {
        let indices = axes.iter().zip(&like.indices).map(|(axis, index)| Index {
            value: axis.index,
            edge: if index.edge == Edge::Fault { Edge::Inside } else { index.edge },
        });
        let from = Access { indices: indices.collect(), ..like.clone() };
        let indices = axes
            .iter()
            .zip(&from.indices)
            .map(|(axis, &index)| shifted(builder, axis, index))
            .collect();
        let value = builder.load(from);
        builder.store(Access { object: padded, indices, ..like }, value);
    });
    nest.rewrite(|builder, mut instruction| {
        if let Op::Load(access) = &mut instruction.op
            && instruction.result.is_some_and(|result| loads.contains(&result))
        {
            access.object = padded;
            access
                .indices
                .iter_mut()
                .zip(&axes)
                .for_each(|(index, axis)| *index = shifted(builder, axis, *index));
        }
        builder.push(instruction);
    });
    copy
}
