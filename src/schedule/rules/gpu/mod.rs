//! Rules for GPUs: fill the device, and have neighbouring work-items touch neighbouring addresses.
//!
//! How best to do that depends on the extents, so a nest gets several schedules, and the shapes of
//! most groups are formulas that the host works out.
//!
//! | Where | The schedule |
//! | --- | --- |
//! | An inner loop reads one value along some axes and another along others | Fuses each set of axes, and stages tiles, loading the next stretch while it works on this one. Bytes stay packed, and `f16` is widened as it is staged |
//! | Loads run across the axis of the stores | Transposes tiles through local memory |
//! | Inner loops are more contiguous than any axis | Shares a row among work-items, and joins them in a tree. Rows that share loads run together |
//! | Such a loop goes through small blocks of bytes | Gives a work-item whole blocks, whose bytes stay in their words |
//! | Several fields of a struct are read | Loads it, with its neighbours, in aligned runs |
//! | A reduction has too few results | Splits it, over all its ranges, among groups |
//! | Neighbouring iterations load the same elements | Gives a work-item runs along two axes, and loads each element once |
//! | A small tensor is only added to atomically | Counts in local memory, in several copies side by side |
//! | Otherwise | Gives each work-item one iteration, or several short ones |
//!
//! Where a profile uses no local memory, each work-item walks its own row, and counts go straight
//! to global memory.

mod contraction;
mod direct;
mod patterns;
mod products;
mod rows;
mod shape;
mod sharing;
mod tiles;

pub use rows::in_row_blocks;

use super::Proposal;
use crate::schedule::Context;
use crate::schedule::bytes::with_blocks_unrolled;
use crate::schedule::decisions::Schedule;
use crate::schedule::nest::Nest;
use crate::schedule::normalise::unrolled;
use crate::schedule::settings::Key;
use crate::types::{Formula, Operator};
use contraction::Contraction;
use patterns::Survey;
use sharing::Sharing;

pub fn propose(rolled: Nest, context: Context) -> Vec<Proposal> {
    let may_stage =
        context.hardware().local_bytes > 0 && Key::Pack.get(&rolled.hints, None) != Some(0);
    // A contraction's short loops are fused with its long one, rather than written out.
    let survey = Survey::of(&rolled, context);
    let contraction = may_stage.then(|| Contraction::of(&survey)).flatten();
    let (tiled, obstacle) = match contraction.map(|it| tiles::for_contraction(&survey, &it)) {
        Some(Ok(tiled)) => (tiled, None),
        Some(Err(reason)) => (Vec::new(), Some(format!("no tiles are staged: {reason}"))),
        None => (Vec::new(), None),
    };

    // A work-item takes whole blocks of bytes, and so loads each in runs and its scale once.
    let nest = unrolled(rolled.clone(), context);
    let nest = with_blocks_unrolled(&nest).filter(|it| it.body.has_loop()).unwrap_or(nest);
    let survey = Survey::of(&nest, context);
    let mut others = Vec::from_iter(may_stage.then(|| tiles::for_transposition(&survey)).flatten());
    let is_tiled = !tiled.is_empty() || !others.is_empty();
    let mut untiled = untiled(&survey, is_tiled);
    if is_tiled || !may_stage {
        untiled.iter_mut().for_each(|it| it.settings.note(Key::Pack, None, Some(0)));
    }
    others.append(&mut untiled);
    others[0].obstacles.extend(obstacle);
    let tiled = tiled.into_iter().map(|schedule| (rolled.clone(), schedule));
    tiled.chain(others.into_iter().map(|schedule| (nest.clone(), schedule))).collect()
}

/// With `is_tiled`, these serve only the shapes that are too thin for a tile.
fn untiled(survey: &Survey, is_tiled: bool) -> Vec<Schedule> {
    let sharing = Sharing::of(survey);
    let widths = if survey.gains_from_wide_loads() { &[true, false][..] } else { &[false] };
    let each_width = |rule: &dyn Fn(bool) -> Option<Schedule>| {
        widths.iter().filter_map(|&is_wide| rule(is_wide)).collect::<Vec<_>>()
    };
    let direct =
        || each_width(&|is_wide| Some(direct::schedule(survey, sharing.as_ref(), is_wide)));
    let Some(sharing) = &sharing else { return direct() };
    let split = each_width(&|is_wide| sharing.split(is_wide));
    if !sharing.is_in_groups() {
        [split, direct()].concat()
    } else if sharing.is_fastest {
        [sharing.held(), split, each_width(&|is_wide| Some(sharing.grouped(is_wide)))].concat()
    } else {
        let direct = direct();
        let thin = (!is_tiled).then(|| sharing.when_thin(&direct[direct.len() - 1]));
        [split, Vec::from_iter(thin), direct].concat()
    }
}

pub fn join(nest: &Nest, context: Context) -> Schedule {
    let survey = Survey::of(nest, context);
    match Sharing::of(&survey).filter(Sharing::is_in_groups) {
        Some(sharing) => sharing.grouped(false),
        None => direct::schedule(&survey, None, false),
    }
}

/// The base-2 logarithm of the work-items that `count` iterations give `each` to, rounded up.
fn bits_for(count: Formula, each: u32) -> Formula {
    count.apply(Operator::CeilDiv, i64::from(each)).apply(Operator::CeilLog2, 0)
}

/// `wide` for the schedule that moves aligned runs, beside the one that does not.
fn name(stem: &str, is_wide: bool) -> String {
    match (stem, is_wide) {
        ("fast", true) => "wide".into(),
        (_, true) => format!("{stem}_wide"),
        (_, false) => stem.into(),
    }
}
