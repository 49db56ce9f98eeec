//! Peels the rim off a stencil, so that in the rest its reads of some tensors need no edge mode.
//!
//! The rim is a stage for each axis that has one: both ends of that axis, within those before it.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::piece::{Obstacle, Piece};
use super::run::Scope;
use super::touch::{Reach, tensor_name};
use crate::ir::{BinaryOp, Comparison, Edge, Op};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::survey::affine::Affine;
use crate::transform::stage::{Lineage, StageKind};
use crate::types::{Formula, Operator, Target, Type};

/// The widest rim, which must stay a small part of the whole.
const WIDEST: i64 = 16;
/// A GPU's wide loads need rows to start and end on whole runs.
const RUN: i64 = 4;

/// The iterations of an axis from `start`, and before all the `ends`.
struct Interior {
    start: i64,
    ends: Vec<Affine<Formula>>,
}

/// The interior, and then the parts of the rim.
pub fn peel(piece: &Piece, tensors: &[&str], scope: &Scope) -> Result<Vec<Piece>, Obstacle> {
    let interiors = interiors(piece, tensors, scope)
        .ok_or("it is read past its edges, and not by a stencil")?;
    let made = |nest, lineage| Piece::made(nest, StageKind::Forall, lineage, &[piece], scope);
    let (mut nest, mut rims) = (piece.nest.clone(), Vec::new());
    for (axis, interior) in interiors {
        let ends = interior.ends.into_iter().sorted().dedup_by(|a, b| a.terms == b.terms);
        let end = ends.map(|it| it.formula()).reduce(|a, b| a.apply(Operator::Min, b));
        let end = end.expect("the axis's own end is one");
        let inner = Axis::new(&nest.function, nest.axes[axis].index, interior.start.into(), end);
        let deed = format!("takes both ends of `{}`", nest.name(inner.index));
        let lineage = piece.stage.lineage.rim(scope.next_rim(), deed);
        rims.push(made(both_ends(&nest, axis, &inner), lineage)?);
        nest.axes[axis] = inner;
    }
    let function = &nest.function;
    nest.body.walk_mut(&mut |instruction| {
        if let Op::Load(load) = &mut instruction.op
            && tensor_name(function, load.object).is_some_and(|it| tensors.contains(&it))
        {
            load.indices.iter_mut().for_each(|index| index.edge = Edge::Inside);
        }
    });
    let deed = "its rim, where edge modes apply, is left to the stages after it".into();
    let interior = made(nest, Lineage::joined([&piece.stage.lineage], deed))?;
    Ok([interior].into_iter().chain(rims).collect())
}

/// For each axis that has a rim, by its position.
fn interiors(piece: &Piece, tensors: &[&str], scope: &Scope) -> Option<BTreeMap<usize, Interior>> {
    let (axes, mut interiors) = (&piece.nest.axes, BTreeMap::new());
    let is_gpu = scope.fusion.context.profile.target() == Target::Gpu;
    let dimensions =
        tensors.iter().flat_map(|it| piece.touches_of(it)).flat_map(|it| &it.dimensions);
    for dimension in dimensions.filter(|it| it.has_edge_mode()) {
        let &Reach { axis, scale, ref base, offsets: [least, greatest] } =
            dimension.reach.as_ref()?;
        let start = axes[axis].start.as_constant().filter(|it| (0..=WIDEST).contains(it))?;
        if scale < 1 || !base.terms.is_empty() || least.abs().max(greatest.abs()) > WIDEST {
            return None;
        }
        let run = if is_gpu && axis == axes.len() - 1 { RUN } else { 1 };
        let margin = |distance: i64| num_integer::div_ceil(distance.max(0), scale * run) * run;
        let ends = vec![Affine::of(&axes[axis].end)?];
        let interior = interiors.entry(axis).or_insert(Interior { start, ends });
        interior.start = interior.start.max(margin(-least));
        let steps = dimension.extent.clone().apply(Operator::CeilDiv, scale);
        interior.ends.push(Affine::of(&steps)?.offset(-margin(greatest)));
    }
    (!piece.is_product()).then_some(interiors)
}

/// The nest with only those iterations of an axis that lie outside `inner`.
fn both_ends(nest: &Nest, position: usize, inner: &Axis) -> Nest {
    let (mut nest, whole) = (nest.clone(), nest.axes[position].clone());
    let place = nest.function.add_value(nest.function[whole.index].clone());
    let count = whole.count().apply(Operator::Sub, inner.count());
    nest.axes[position] = Axis::counting(place, count);
    nest.rebuild(|builder, body| {
        let ([start, _], [first, _]) = (whole.bounds(builder), inner.bounds(builder));
        let skipped = builder.launch(Type::I32, inner.count());
        let before = builder.exact(BinaryOp::Add, start, place);
        let after = builder.exact(BinaryOp::Add, before, skipped);
        let condition = builder.compare(Comparison::Lt, before, first);
        builder.define(whole.index, Op::Select { condition, if_true: before, if_false: after });
        builder.append(body);
    });
    nest
}
