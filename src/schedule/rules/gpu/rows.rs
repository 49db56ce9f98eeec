//! Schedules that give a group a block of rows, and tile each product among their passes.

use itertools::Itertools;

use super::direct::start;
use super::patterns::{Survey, scatter};
use super::sharing::{can_share, is_stuck};
use crate::ir::{For, Value};
use crate::schedule::decisions::{Binding, Groups, RowBlocks, Schedule, Staging, Tail, Tiling};
use crate::schedule::nest::Nest;
use crate::schedule::survey::affine::Definitions;
use crate::schedule::survey::rows::{Product, Rows};
use crate::schedule::{Context, Settings};
use crate::transform::accumulate::accumulators;
use crate::types::Operator;

/// The work-items along a block's rows and along its columns.
const DOWN: u32 = 8;
const ACROSS: u32 = 16;
/// The neighbouring rows, or columns, that a work-item reads from local memory at once.
const RUN: u8 = 4;
/// The iterations of a product's inner loop that are staged at a time.
const DEPTH: u32 = 8;
/// With fewer rows, each does better with a team of its own.
const FEWEST_ROWS: i64 = 24;

pub fn in_row_blocks(
    nest: &Nest,
    rows: &Rows,
    context: Context,
) -> Result<Vec<Schedule>, &'static str> {
    let survey = Survey::of(nest, context);
    if survey.hardware.local_bytes == 0 {
        return Err("the profile uses no local memory");
    }
    let runs = (survey.most_cells() / u32::from(RUN * RUN)).min(2);
    let mut alone = nest
        .body
        .instructions
        .iter()
        .filter(|it| !it.as_for().is_some_and(|it| can_share(&survey, it)));
    let used = nest.body.uses().collect();
    if alone.any(|it| is_stuck(&nest.function, it, &used)) {
        return Err("a loop that only one work-item can run gives a value that all need");
    }
    let is_shared = |it: &Product| nest.inner(it.columns).is_some_and(|it| can_share(&survey, it));
    if !rows.products.iter().all(is_shared) {
        return Err("work-items cannot share a product's columns");
    }
    // Fewer rows need less local memory.
    let fitting = (1..=runs).rev().find_map(|runs| {
        let both = [("row_blocks", true), ("row_blocks_unaligned", false)];
        both.into_iter()
            .map(|(name, is_wide)| schedule(&survey, rows, name, runs, is_wide))
            .collect()
    });
    fitting.ok_or("its tiles would not fit the registers and the local memory")
}

/// Each work-item has `runs` of rows.
fn schedule(
    survey: &Survey,
    rows: &Rows,
    name: &str,
    runs: u32,
    is_wide: bool,
) -> Option<Schedule> {
    let (nest, function, size) = (survey.nest, &survey.nest.function, DOWN * ACROSS);
    let bits = |items: u32| i64::from(items.ilog2()).into();
    let mut schedule = Schedule {
        name: name.into(),
        binding: Binding::Groups(Groups {
            size,
            tail: Tail::Clamp,
            is_inner_fastest: true,
            is_wide,
        }),
        row_blocks: Some(RowBlocks {
            axis: rows.axis,
            transposed: Vec::new(),
            converted: Vec::new(),
        }),
        settings: Settings::default(),
        ..start(survey, name, is_wide, true)
    };
    let down = Tiling {
        group_bits: bits(DOWN),
        copies: runs,
        lanes: RUN,
        alternates: rows.is_ragged,
        ..Tiling::of_axis(rows.axis)
    };
    let cells = down.cells();
    schedule.axes.retain(|it| it.of != rows.axis);
    schedule.axes.push(down);

    let (definitions, mut bytes) = (Definitions::of([&nest.body]), 0);
    let bytes_of = |value: Value| function.ty(value).padded_size() as u32;
    for For { index: columns, body, .. } in nest.passes().filter(|it| can_share(survey, it)) {
        let products = rows.products.iter().filter(|it| it.columns == *columns).collect_vec();
        let (copies, lanes) = if products.is_empty() && !is_wide { (2, 1) } else { (1, RUN) };
        let mut across =
            Tiling { group_bits: bits(ACROSS), copies, lanes, ..Tiling::of_inner(*columns) };
        let joined =
            accumulators(body).into_iter().map(|it| function[it].element.padded_size() as u32);
        bytes += joined.sum::<u32>() * cells * size;
        for &Product { depth, ref of_row, ref of_column, .. } in products {
            schedule.inner.push(Tiling { copies: DEPTH, ..Tiling::of_inner(depth) });
            let of_row = of_row.iter().map(|&it| (it, rows.axis, cells * DOWN));
            let of_column = of_column.iter().map(|&it| (it, *columns, u32::from(RUN) * ACROSS));
            for (value, side, length) in of_row.chain(of_column) {
                let recipe = definitions.slice(value);
                let is_along_side = side == *columns
                    && scatter(function, &recipe, side) <= scatter(function, &recipe, depth);
                let [along, other] = if is_along_side { [side, depth] } else { [depth, side] };
                let is_run = is_wide
                    && !survey.run_elements(&recipe, along).is_empty()
                    && (!is_along_side || survey.may_divide(side, RUN.into()));
                if is_run && is_along_side {
                    across.granule = RUN.into();
                }
                schedule.staged.push(Staging::Local {
                    value,
                    along,
                    across: other,
                    lanes: if is_run { RUN } else { 1 },
                    lines: 1,
                });
                // There are two buffers, with spare columns.
                bytes += 2 * DEPTH * (length + u32::from(RUN)) * bytes_of(value);
            }
        }
        schedule.inner.push(across);
    }
    schedule.preferences.push(schedule.count(nest, rows.axis)?.apply(Operator::Ge, FEWEST_ROWS));
    (bytes <= survey.hardware.local_bytes).then_some(schedule)
}
