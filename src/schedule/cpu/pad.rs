//! Copies an input that inner loops read past its edges into a tensor that has those edges.
//!
//! The loops then need no tests, which would crowd their accumulators out of the registers.

use std::mem;

use itertools::Itertools;

use super::choice::Schedule;
use super::prepare::Preparation;
use crate::ir::{Access, BinaryOp, Builder, Edge, Index, Instruction, Op, Origin, Value};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::reuse::Movables;
use crate::transform::stage::size;
use crate::types::{Formula, Operator, Type};

/// The first index of each axis that has an edge mode, and the index after its last.
type Reach = Vec<Option<[Formula; 2]>>;

/// Pads for each load with an edge mode in an inner loop, where the host can tell how far it reads.
pub fn pad(nest: &mut Nest, preparation: &mut Preparation) {
    let movables = Movables::of(nest);
    let mut groups = Vec::<(Access, Reach, Vec<Value>)>::new();
    for (load, access, reach) in nest.body.walk().filter_map(|it| padded_load(nest, &movables, it))
    {
        let modes = |access: &Access| {
            (access.object, access.indices.iter().map(|index| index.edge).collect_vec())
        };
        let Some((_, all, loads)) =
            groups.iter_mut().find(|(first, ..)| modes(first) == modes(access))
        else {
            groups.push((access.clone(), reach, vec![load]));
            continue;
        };
        for ([first, end], [own_first, own_end]) in
            all.iter_mut().flatten().zip(reach.into_iter().flatten())
        {
            (*first, *end) =
                (widen(first, Operator::Min, own_first), widen(end, Operator::Max, own_end));
        }
        loads.push(load);
    }
    for (access, reach, loads) in groups {
        redirect(nest, preparation, &access, &reach, &loads);
    }
}

fn widen(bound: &Formula, operator: Operator, other: Formula) -> Formula {
    if *bound == other { other } else { bound.clone().apply(operator, other) }
}

fn padded_load<'i>(
    nest: &Nest,
    movables: &Movables,
    load: &'i Instruction,
) -> Option<(Value, &'i Access, Reach)> {
    let (result, Op::Load(access)) = (load.result?, &load.op) else { return None };
    let (function, movable) = (&nest.function, movables.get(result)?);
    let is_whole = function.ty(result) == function[access.object].element && access.skip == 0;
    let reach = access.indices.iter().map(|index| match index.edge {
        Edge::Inside | Edge::Fault => Some(None),
        Edge::Fill(fill) if function[fill].origin == Origin::Computed => None,
        _ => {
            let [least, greatest] = movables.range(index.value, &movable.loops)?;
            Some(Some([least, greatest.apply(Operator::Add, 1)]))
        }
    });
    let reach: Reach = reach.collect::<Option<_>>()?;
    let is_worth_it = is_whole && !movable.loops.is_empty() && function[access.object].is_global();
    (is_worth_it && reach.iter().any(Option::is_some)).then_some((result, access, reach))
}

fn redirect(
    nest: &mut Nest,
    preparation: &mut Preparation,
    like: &Access,
    reach: &Reach,
    loads: &[Value],
) {
    let source = nest.function[like.object].clone();
    let axes = reach.iter().zip(&source.extents).enumerate().map(|(number, (reach, &extent))| {
        let [start, end] =
            reach.clone().unwrap_or_else(|| [0.into(), size(&nest.function, extent)]);
        let index = nest.function.computed(Type::I32, Some(format!("i{number}")));
        Axis::new(&nest.function, index, start, end)
    });
    let axes = axes.collect_vec();
    let extents = axes.iter().map(Axis::count).collect_vec();
    let padded =
        preparation.tensor(nest, &format!("{}.padded", source.name), source.element, extents);
    for [first, end] in reach.iter().flatten().cloned() {
        let fits = [
            first.apply(Operator::Ge, i64::from(i32::MIN)),
            end.apply(Operator::Le, i64::from(i32::MAX)),
        ];
        preparation.conditions.extend(fits);
    }

    let shifted = |builder: &mut Builder, axis: &Axis, index: Index| match index.edge {
        Edge::Inside | Edge::Fault => index,
        _ => {
            let [start, _] = axis.bounds(builder);
            Index { value: builder.exact(BinaryOp::Sub, index.value, start), edge: Edge::Inside }
        }
    };
    let mut builder = Builder::new(&mut nest.function, nest.span);
    let copy = builder.block(|builder| {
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
        builder.store(Access { object: padded, indices, skip: 0 }, value);
    });
    nest.body = builder.rewrite(mem::take(&mut nest.body), &mut |builder, mut instruction| {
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
    preparation.copy("pad", nest, axes, copy, Schedule::for_copying);
}
