//! Runs stages one after another within the outer axes that they have in common. With none, small
//! stages share a launch: one work-item's on a CPU, and one group's on a GPU.

use itertools::Itertools;

use super::cost::work;
use super::forward::{drop_unread, forward_stores};
use super::graft::{append, frame};
use super::piece::Piece;
use super::run::{Conditional, Scope};
use super::touch::placed;
use crate::ir::Op;
use crate::schedule::settings::Key;
use crate::schedule::survey::affine::tidy;
use crate::transform::stage::{Lineage, StageKind};
use crate::types::{Formula, Operator, Target};

/// The operations that one core or one group does in about the time that a launch costs.
const SMALL: i64 = 1 << 16;

/// A stage in which each row goes through all of `members`, so that what it passes on stays near.
pub fn by_rows(members: &[Piece], others: &[&Piece], scope: &Scope) -> Option<Conditional> {
    let is_common = |&axis: &usize| {
        members.iter().array_combinations().all(|[a, b]| a.is_in_step(b, [axis; 2]))
    };
    let axes = (0..).take_while(is_common).count();
    let last = axes.checked_sub(1)?;
    let goes_down_columns = members.iter().flat_map(|it| &it.touches).any(
        |touch| matches!(&touch.dimensions[..], [_, .., innermost] if innermost.axes.contains(&last)),
    );
    let is_row = |it: &Piece| it.nest.axes.len() > axes || it.long_loops() > 0;
    let pays = match scope.fusion.context.profile.target() {
        Target::Cpu => members.iter().any(is_row),
        Target::Gpu => can_share(scope) && members.iter().any(|it| it.long_loops() > 0),
    };
    // A row of several dimensions may be too large for any cache, and would need axes of its own.
    let is_flat = members.iter().all(|it| it.nest.axes.len() <= axes + 1);
    if !pays || !is_flat || goes_down_columns || !is_chain(members) {
        return None;
    }
    let enough = i64::from(scope.fusion.context.hardware().units);
    let counts = members[0].nest.axes[..axes].iter().map(|it| it.count());
    let rows = counts.reduce(|a, b| a.apply(Operator::Min, enough).apply(Operator::Mul, b))?;
    let mut condition = rows.apply(Operator::Ge, enough);
    let is_short = is_small(members, axes);
    if scope.fusion.at_any_size || is_short == Some(1.into()) {
        condition = 1.into();
    } else if let Some(is_short) = is_short {
        condition = condition.apply(Operator::Or, is_short);
    }
    let names = members[0].nest.axes[..axes].iter().map(|it| members[0].nest.name(it.index));
    let deed =
        format!("each `{}` goes through {} stages in turn", names.format(", "), members.len());
    let piece = gather(members, axes, others, deed, scope)?;
    Some(Conditional { condition, piece })
}

/// Whether each is a `forall` that may be interleaved with the others, and uses what one before wrote.
pub fn is_chain(members: &[Piece]) -> bool {
    let follows = |(position, piece): (usize, &Piece)| {
        members[..position].iter().flat_map(Piece::outputs).any(|it| piece.reads(it))
    };
    members.iter().all(|it| it.is_forall() && it.pin.is_none() && !it.stage.lineage.is_rim())
        && !members.iter().any(|it| it.is_product() || it.has_atomics())
        && members.iter().filter(|it| it.can_fault).count() <= 1
        && members.iter().enumerate().skip(1).all(follows)
}

/// A stage that runs all of `members` in one launch.
pub fn in_one_launch(members: &[Piece], others: &[&Piece], scope: &Scope) -> Option<Conditional> {
    if scope.fusion.at_any_size || !can_share(scope) || !members.iter().all(may_be_small) {
        return None;
    }
    let condition = is_small(members, 0)?;
    let deed = format!("{} small stages share a launch", members.len());
    let piece = gather(members, 0, others, deed, scope)?;
    Some(Conditional { condition, piece })
}

/// Whether the work-items of a group can share an iteration's loops, or the lanes of a core.
fn can_share(scope: &Scope) -> bool {
    let context = scope.fusion.context;
    context.profile.target() == Target::Cpu || context.hardware().local_bytes > 0
}

/// Whether its work grows with at most one extent. Any other is so seldom small that a second form
/// would only add code.
fn may_be_small(piece: &Piece) -> bool {
    let nest = &piece.nest;
    let axes = nest.axes.iter().filter(|it| it.constant_count().is_none()).count();
    let is_open = |op: &&&Op| !matches!(op, Op::For(it) if nest.function.trip_count(it).is_some());
    let depths =
        placed(&nest.body).into_iter().map(|(_, loops)| loops.iter().filter(is_open).count());
    piece.pin.is_none()
        && piece.stage.kind != StageKind::Fold
        && !piece.stage.lineage.is_rim()
        && axes + depths.max().unwrap_or(0) <= 1
}

/// The condition that there is little to do within the first `axes`, unless even extents of 1 give much.
fn is_small(members: &[Piece], axes: usize) -> Option<Formula> {
    let mut each = members.iter().map(|it| work(&it.nest, axes, SMALL + 1));
    let total = each.fold_options(0.into(), |sum: Formula, it| sum.apply(Operator::Add, it))?;
    let condition = tidy(total).apply(Operator::Le, SMALL);
    (condition.holds_for_ones() != Some(false)).then_some(condition)
}

fn gather(
    members: &[Piece],
    axes: usize,
    others: &[&Piece],
    deed: String,
    scope: &Scope,
) -> Option<Piece> {
    let mut nest = frame(&members[0].nest, axes);
    members.iter().for_each(|member| append(&mut nest, &member.nest, 0..axes));
    if axes == 0 {
        nest.hints.push(Key::Split.hint(None, 1));
    }
    nest.simplify();
    forward_stores(&mut nest);
    drop_unread(&mut nest, |it| scope.is_local(it) && !others.iter().any(|other| other.uses(it)));
    let lineage = Lineage::joined(members.iter().map(|it| &it.stage.lineage), deed);
    Piece::made(nest, StageKind::Forall, lineage, &members.iter().collect_vec(), scope).ok()
}
