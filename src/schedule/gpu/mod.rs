//! Schedules for GPUs: neighbouring work-items on neighbouring addresses, working together
//! through local memory where that saves traffic.

mod rows;
mod tiles;

use std::mem;

use super::hints::{self, setting};
use super::nest::{Axis, Nest};
use super::spread::Spread;
use super::weight::weighted;
use super::{Scheduled, Work, flat, product};
use crate::analysis::variation::{Pattern, Variation};
use crate::diagnostic::Diagnostic;
use crate::ir::{Block, Builder, Function};
use crate::types::{FloatMode, Operator};

/// The work-items in a group, unless a hint says otherwise.
const GROUP: u32 = 256;
/// The groups of a whole-device reduction: several for each unit of a large GPU.
const SHARES: u32 = 1024;
/// The iterations that a work-item takes when each is short.
const CELLS: u32 = 4;
/// The most instructions in a short iteration.
const SHORT: usize = 24;

pub fn forall(mut nest: Nest, float: FloatMode) -> Result<Vec<Scheduled>, Diagnostic> {
    let group = hints::last(&nest.hints, "group").map_or(GROUP, |hint| hint.value as u32);
    let scatter = |axis: &Axis| {
        scatter(
            &nest.function,
            &nest.body,
            &Variation::along(&nest.function, &nest.body, axis.index),
        )
    };
    let scatters: Vec<_> = nest.axes.iter().map(scatter).collect();
    let best = (0..scatters.len()).rev().min_by(|&a, &b| scatters[a].total_cmp(&scatters[b]));
    if let Some(best) = best {
        let axis = nest.axes.remove(best);
        nest.axes.push(axis);
    }
    let may_share = hints::last(&nest.hints, "pack").is_none_or(|hint| hint.value != 0);
    let tiled = may_share.then(|| tiles::tiled(&nest, group)).flatten();
    let scatter = best.map_or(f64::INFINITY, |best| scatters[best]);
    let is_by_rows = tiled.is_none()
        && rows::scatter(&nest.function, &nest.body, float).is_some_and(|rows| rows < scatter);
    let together = if is_by_rows { Some(by_rows(nest.clone(), group, float)) } else { tiled };
    let mut ways: Vec<_> = together.into_iter().chain([apart(nest, group)]).collect();
    ways.iter_mut().for_each(|way| way.settings.push(setting("group", None, group)));
    Ok(ways)
}

/// How many of a body's accesses put neighbouring iterations far apart. A store counts double,
/// since no cache makes up for it.
fn scatter(function: &Function, body: &Block, variation: &Variation) -> f64 {
    let costs = weighted(function, body).into_iter().filter_map(|(instruction, weight)| {
        let access =
            instruction.op.access().filter(|access| function[access.object].is_global())?;
        let is_near = matches!(variation.pattern(access), Pattern::Same | Pattern::Run(-4..=4));
        (!is_near).then_some(if instruction.result.is_some() { weight } else { 2.0 * weight })
    });
    costs.sum()
}

fn apart(nest: Nest, group: u32) -> Scheduled {
    let fastest = nest.axes.len().checked_sub(1).map(|axis| nest.name(axis).to_owned());
    let is_short = !nest.body.has_loop() && nest.body.walk().count() <= SHORT;
    let cells = hints::last(&nest.hints, "unroll")
        .map_or(if is_short { CELLS } else { 1 }, |hint| hint.value as u32);
    let mut way = flat::several_each(nest, group, cells);
    way.account.extend(
        fastest.map(|name| format!("neighbouring work-items take neighbouring values of `{name}`")),
    );
    way.account
        .push(format!("each work-item runs {cells} of the iterations, in groups of {group}"));
    way.settings.push(setting("unroll", None, cells));
    way
}

fn by_rows(nest: Nest, group: u32, float: FloatMode) -> Scheduled {
    let total = product(nest.axes.iter().map(Axis::count));
    let mut conditions =
        vec![total.clone().apply(Operator::Le, i64::from(i32::MAX) / i64::from(group))];
    conditions.extend(rows::long_enough(&nest.function, &nest.body, group));
    let function = nest.into_function(|builder, axes, body| {
        let body = rows::share(builder, body, group, float);
        let number = builder.work_item("get_group_id", 0);
        flat::iteration(builder, axes, number, body);
    });
    let account =
        [format!("a group of {group} work-items shares the inner loops of each iteration")];
    Scheduled {
        name: "grouped",
        conditions,
        ..Scheduled::new(vec![Work::in_groups(function, total, group)], account)
    }
}

pub fn reduction(spread: Spread, float: FloatMode) -> Scheduled {
    let mut halves = spread.into_halves(SHARES, |builder, reduction, slots| {
        rows::reduce_across_groups(builder, reduction, GROUP, SHARES);
        rows::as_leader(builder, |builder| {
            let slot = builder.work_item("get_group_id", 0);
            slots.fill(builder, slot);
        });
    });
    let join = &mut halves.join;
    let joiners = if rows::scatter(join, &join.body, float).is_some() { GROUP } else { 1 };
    if joiners > 1 {
        let body = mem::take(&mut join.body);
        join.body = rows::share(&mut Builder::new(join, Default::default()), body, GROUP, float);
    }
    let account =
        vec![format!("{SHARES} groups of {GROUP} each reduce a share, and one joins them")];
    halves.schedule(SHARES, [GROUP, joiners], account)
}
