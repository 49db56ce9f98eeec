//! Makes one loop of two over the same ranges.

use itertools::Itertools;

use super::forward::{drop_unread, forward_stores};
use super::graft::append;
use super::piece::{Obstacle, Piece};
use super::run::Scope;
use super::subject;
use crate::schedule::normalise::{share_pass, share_passes};
use crate::transform::stage::{Lineage, StageKind};

/// The most axes that are tried in every order.
const MOST_PERMUTED: usize = 4;

/// One piece that does what two do in turn. `is_own` says whether only they use a tensor.
pub fn merge(
    first: &Piece,
    second: &Piece,
    is_own: &dyn Fn(&str) -> bool,
    scope: &Scope,
) -> Result<Piece, Obstacle> {
    if let Some(pin) = first.pin.or(second.pin) {
        return Err(pin);
    }
    if first.can_fault && second.can_fault {
        return Err("the stages on both sides of it can fault");
    }
    match [first, second].map(|it| it.stage.kind) {
        _ if first.stage.lineage.is_rim() || second.stage.lineage.is_rim() => Err("a rim uses it"),
        [StageKind::Forall, StageKind::Forall] => foralls(first, second, is_own, scope),
        [StageKind::Reduction, StageKind::Reduction] => reductions(first, second, is_own, scope),
        _ => Err("no `forall` reads it"),
    }
}

fn foralls(
    first: &Piece,
    second: &Piece,
    is_own: &dyn Fn(&str) -> bool,
    scope: &Scope,
) -> Result<Piece, Obstacle> {
    let order =
        matching_axes(first, second).ok_or("it is not read by the iteration that writes it")?;
    // The rules split, tile or share out an iteration's first loop, and expect little beside it.
    const CROWDED: Obstacle = "the stage that reads it needs a schedule of its own";
    let is_heavy = second.long_loops() > 0;
    if (is_heavy && (first.long_loops() == 0 || order.len() > 1))
        || first.has_atomics()
        || second.has_atomics()
    {
        return Err(CROWDED);
    }
    let mut nest = first.nest.clone();
    append(&mut nest, &second.nest, order);
    nest.simplify();
    forward_stores(&mut nest);
    let dropped = drop_unread(&mut nest, is_own);
    if is_heavy {
        share_passes(&nest.function, &mut nest.body, scope.fusion.context.float);
    }
    let deed = match &dropped[..] {
        [] => "stages over the same ranges share one loop".into(),
        names => format!(
            "{} used where computed, and never stored",
            subject(names.iter().map(|it| &it[..]))
        ),
    };
    let lineage = Lineage::joined([&first.stage.lineage, &second.stage.lineage], deed);
    let merged = Piece::made(nest, StageKind::Forall, lineage, &[first, second], scope)?;
    if merged.long_loops() > first.long_loops() { Err(CROWDED) } else { Ok(merged) }
}

/// For each axis of the first, the position of the second's that goes with it.
fn matching_axes(first: &Piece, second: &Piece) -> Option<Vec<usize>> {
    let rank = Some(first.nest.axes.len()).filter(|&it| it > 0 && it == second.nest.axes.len())?;
    // Only a tensor that both use shows that they go through memory in the same order.
    let is_related =
        first.touches.iter().any(|it| it.dimensions.len() > 1 && second.uses(&it.tensor));
    let orders = match first.conflicts(second)[..] {
        [] => usize::from(is_related || rank == 1),
        _ if rank > MOST_PERMUTED => 1,
        _ => usize::MAX,
    };
    let mut orders = (0..rank).permutations(rank).take(orders);
    orders.find(|order| (0..rank).all(|axis| first.is_in_step(second, [axis, order[axis]])))
}

fn reductions(
    first: &Piece,
    second: &Piece,
    is_own: &dyn Fn(&str) -> bool,
    scope: &Scope,
) -> Result<Piece, Obstacle> {
    const APART: Obstacle = "the reductions cannot share a pass";
    let mut nest = first.nest.clone();
    append(&mut nest, &second.nest, []);
    let instructions = &nest.body.instructions;
    let loops = [0, first.nest.body.instructions.len()]
        .map(|from| (from..instructions.len()).find(|&it| instructions[it].as_for().is_some()));
    let [Some(earlier), Some(later)] = loops else { return Err(APART) };
    if !share_pass(&nest.function, &mut nest.body, [earlier, later], scope.fusion.context.float) {
        return Err(APART);
    }
    forward_stores(&mut nest);
    drop_unread(&mut nest, is_own);
    let deed = "reductions over the same range share one pass".into();
    let lineage = Lineage::joined([&first.stage.lineage, &second.stage.lineage], deed);
    Piece::made(nest, StageKind::Reduction, lineage, &[first, second], scope)
}
