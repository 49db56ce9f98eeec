//! The rules that propose schedules. They read a nest and the hardware, and emit no IR.
//!
//! A hint takes the place of a rule's own choice as that is made, so that later choices suit it.

mod counters;
pub mod cpu;
mod gpu;
mod storage;

use super::Context;
use super::decisions::{Binding, Blocks, Schedule, Split};
use super::nest::Nest;
use super::normalise::{distribute, normalise, without_branches};
use super::survey::ranges::splittable;
use super::survey::rows::Rows;
use crate::diagnostic::Diagnostic;
use crate::types::Target;

/// A schedule, and the form of the nest that it is for.
pub type Proposal = (Nest, Schedule);

/// A reduction with fewer steps than this is not worth a second dispatch.
const SHORT_REDUCTION: u32 = 1024;

/// The fast schedules, best first.
pub fn propose(nest: Nest, context: Context) -> Result<Vec<Proposal>, Diagnostic> {
    let (mut proposals, obstacle) = match in_row_blocks(&nest, context) {
        Ok(all) => (all, None),
        Err(reason) => (Vec::new(), Some(format!("rows do not go in blocks: {reason}"))),
    };
    proposals.extend(match context.profile.target() {
        Target::Cpu => cpu::propose(nest, context)?,
        Target::Gpu => gpu::propose(nest, context),
    });
    proposals[0].1.obstacles.extend(obstacle);
    for (nest, schedule) in &mut proposals {
        schedule.assumptions.narrow = context.hardware().has_narrow_offsets;
        storage::limit_groups(nest, schedule, context.hardware());
    }
    Ok(proposals)
}

/// For iterations that make several passes, some of which are products.
fn in_row_blocks(nest: &Nest, context: Context) -> Result<Vec<Proposal>, &'static str> {
    if nest.temporaries.is_empty() || !nest.hints.is_empty() || !nest.live.is_empty() {
        return Ok(Vec::new());
    }
    let mut nest = without_branches(nest).unwrap_or_else(|| nest.clone());
    let Some(rows) = Rows::of(&nest, context.float).transpose()? else { return Ok(Vec::new()) };
    nest.conditions.extend_from_slice(&rows.conditions);
    let schedules = match context.profile.target() {
        Target::Cpu => vec![cpu::in_row_blocks(&nest, &rows, context)],
        Target::Gpu => gpu::in_row_blocks(&nest, &rows, context)?,
    };
    Ok(schedules.into_iter().map(|schedule| (nest.clone(), schedule)).collect())
}

/// The schedules of a nest's two parts, if the first then stages what it reads.
pub fn distributed(nest: &Nest, context: Context) -> Result<Option<[Proposal; 2]>, Diagnostic> {
    let Some([first, rest]) = distribute(nest) else { return Ok(None) };
    let unsplit = |nest| {
        let proposals = propose(normalise(nest, context), context)?.into_iter();
        Ok::<_, Diagnostic>(proposals.filter(|(_, schedule)| schedule.split.is_none()))
    };
    // The last of a kind asks least of the extents.
    let Some(first) = unsplit(first)?.rfind(|(_, it)| !it.staged.is_empty()) else {
        return Ok(None);
    };
    Ok(unsplit(rest)?.next_back().map(|rest| [first, rest]))
}

/// Scalar code, in parallel, that needs no local memory and no particular size of group.
pub fn general(nest: &Nest, context: Context) -> Schedule {
    let (mut schedule, shares) = match context.profile.target() {
        Target::Cpu => (cpu::scalar(nest, context), context.hardware().units),
        Target::Gpu => (Schedule::new("general", nest, Binding::Flat), 1 << 14),
    };
    let Some(reduction) = splittable(nest, context.float).filter(|_| nest.axes.is_empty()) else {
        return if nest.axes.is_empty() { plain(nest) } else { schedule };
    };
    let shares = match nest.function.trip_count(reduction).filter(|_| !reduction.body.has_loop()) {
        Some(..SHORT_REDUCTION) => return plain(nest),
        Some(steps) => shares.min(steps.isqrt()),
        None => shares,
    };
    let shares = i64::from(shares).into();
    schedule.split = Some(Split { of: reduction.index, shares, granule: 1, group_bits: 0.into() });
    schedule
}

/// A work-item for each iteration, and nothing more.
pub fn plain(nest: &Nest) -> Schedule {
    let is_serial = nest.axes.is_empty();
    Schedule::new(
        "general",
        nest,
        if is_serial { Binding::Blocks(Blocks::default()) } else { Binding::Flat },
    )
}

/// For the nest that joins the shares of a reduction, which `split` has made.
pub fn join(nest: &Nest, split: &Schedule, context: Context) -> Schedule {
    match &split.binding {
        Binding::Groups(_) => gpu::join(nest, context),
        Binding::Blocks(blocks) if blocks.is_polished => cpu::join(nest, split, context),
        _ => general(nest, context),
    }
}
