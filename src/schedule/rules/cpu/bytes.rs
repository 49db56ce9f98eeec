//! Schedules for loops over bytes: blocks with a row in each lane, and long sums by words.

use itertools::Itertools;

use super::choice::Choice;
use crate::analysis::variation::{Pattern, Variation};
use crate::diagnostic::Diagnostic;
use crate::ir::{BinaryOp, ForKind, Instruction, Op, Value};
use crate::schedule::Context;
use crate::schedule::bytes::{in_records, in_words, is_byte_load, with_blocks_unrolled};
use crate::schedule::decisions::{Binding, Remainder, Staging};
use crate::schedule::nest::Nest;
use crate::schedule::rules::Proposal;
use crate::schedule::settings::Key;
use crate::schedule::survey::effects::is_repeatable;
use crate::schedule::survey::reuse::{Movables, rows_of};
use crate::schedule::vectorise::{moves_as_run, obstacle};
use crate::types::{Operator, Type};

/// The iterations that share each record, once it is unpacked.
const ROWS: u32 = 8;
/// With fewer than this, a tile would mostly repeat its last.
const FEWEST_ROWS: i64 = 3;
/// The additions that must be under way at once, to hide their latency.
const CHAINS: u32 = 4;
/// The bytes that a lane must load whole for each scalar that it gathers, such as a scale.
const BYTES_PER_GATHER: usize = 4;

/// The nest in terms of dot products, if it has long sums of products of bytes.
pub fn words(nest: &Nest, context: Context) -> Result<Option<Nest>, Diagnostic> {
    let likeliest = nest.axes.last().map(|it| it.index);
    let Some(words) = in_words(nest, likeliest, context) else { return Ok(None) };
    let vector = Choice::of(&words, context, true, false)?.vector.map(|it| nest.axes[it].index);
    Ok(if vector == likeliest { Some(words) } else { in_words(nest, vector, context) })
}

/// For short loops over blocks of bytes, which are too short to fill vectors of words by themselves.
///
/// With a row in each lane, a block's sum is never folded, and its scale multiplies a whole vector.
pub fn records(nest: &Nest, context: Context) -> Vec<Proposal> {
    let wants_panels = Key::Pack.get(&nest.hints, None) == Some(1);
    let Some(unrolled) = with_blocks_unrolled(nest).filter(|_| !wants_panels) else {
        return Vec::new();
    };
    let (function, body) = (&unrolled.function, &unrolled.body);
    let axes =
        unrolled.axes.iter().map(|it| Variation::along(function, body, it.index)).collect_vec();
    let Some(vector) = vector_axis(&unrolled, &axes) else { return Vec::new() };
    let (hints, name) = (&nest.hints, |axis: usize| nest.name(nest.axes[axis].index));
    let lanes = match Key::Vector.find(hints) {
        // More rows than a register's words can outnumber the ways of the nearest cache.
        None => (context.hardware().register_bits.unwrap_or(256) / 32) as u8,
        Some(hint) if hint.variable.as_deref() == Some(name(vector)) && hint.value > 1 => {
            hint.value as u8
        }
        Some(_) => return Vec::new(),
    };
    let own = |load: &&Instruction| load.result.is_some_and(|it| axes[vector].varies(it));
    let records = body.walk().filter(|it| is_byte_load(function, it)).filter(own).collect_vec();
    let partner = (0..axes.len()).rfind(|&axis| {
        !records.iter().filter_map(|it| it.result).any(|it| axes[axis].varies(it))
            && !body.walk().any(|it| axes[axis].diverges(&it.op))
    });
    let tall = partner.map(|partner| {
        let rows = nest.axes[partner].constant_count().map_or(ROWS, |it| it.clamp(1, ROWS));
        (partner, Key::Tile.get(hints, Some(name(partner))).unwrap_or(rows))
    });
    let tiles = tall.into_iter().map(Some).chain([None]);
    let proposals = tiles.filter_map(|tile| {
        let mut choice = Choice { vector: Some(vector), lanes, ..Choice::scalar(nest) };
        choice.copies[vector] = Key::Unroll.get(hints, None).unwrap_or(1);
        for (axis, block) in choice.blocks.iter_mut().enumerate() {
            *block = Key::Block.get(hints, Some(name(axis))).map(|it| i64::from(it).into());
        }
        let mut preferences = vec![nest.axes[vector].count().apply(Operator::Ge, i64::from(lanes))];
        if let Some((partner, rows)) = tile {
            // The records of a vector stay in the nearest cache while every row goes through them.
            (choice.copies[partner], choice.innermost) = (rows, Some(partner));
            preferences.push(nest.axes[partner].count().apply(Operator::Ge, FEWEST_ROWS));
        }
        let chains = CHAINS.div_ceil(tile.map_or(1, |(_, rows)| rows));
        let nest = in_records(&unrolled, nest.axes[vector].index, chains as usize, context);
        if !mostly_loads_whole(&nest, nest.axes[vector].index)
            || (tile.is_none() && is_plain_sum(&unrolled))
        {
            return None;
        }
        let name = if tile.is_some() { "records_tall" } else { "records" };
        let mut schedule = choice.schedule(name, &nest, context);
        schedule.preferences = preferences;
        schedule.prefetched = rows_of(&nest, vector);
        if let Some((partner, _)) = tile {
            schedule.staged = worked_out_once(&nest, partner, vector);
        }
        // A tile's code is too long to write again for each narrower vector.
        for tiling in schedule.axes.iter_mut().filter(|it| it.lanes > 1) {
            if tile.is_some() {
                tiling.granule = tiling.cells();
            } else if tiling.copies == 1 && is_repeatable(&nest.function, &nest.body) {
                tiling.remainder = Remainder::Shifted;
            }
        }
        if let Binding::Blocks(blocks) = &mut schedule.binding {
            blocks.has_records = true;
        }
        Some((nest, schedule))
    });
    proposals.collect()
}

/// What each row of a tile would work out again for every vector, such as the sum of a block's bytes.
fn worked_out_once(nest: &Nest, partner: usize, vector: usize) -> Vec<Staging> {
    let (axis, movables) = (&nest.axes[partner], Movables::of(nest));
    let mut values = movables.reused(axis.index, nest.axes[vector].index);
    values.retain(|it| {
        let is_loaded =
            matches!(movables.definitions.get(it.value), Some(Op::Load(_) | Op::Bitcast(_)));
        let is_byte =
            it.recipe.walk().filter(|step| is_byte_load(&nest.function, step)).count() == 1;
        axis.start == 0.into() && !is_loaded && !is_byte && !nest.function.ty(it.value).is_vector()
    });
    let staged =
        values.into_iter().map(|value| Staging::Panels { value, axis: axis.index, pays: 1.into() });
    staged.collect()
}

/// The axis with the fewest bytes to transpose, and of those, one along which results lie. There is
/// none if the bytes are side by side along some axis already.
fn vector_axis(nest: &Nest, axes: &[Variation]) -> Option<usize> {
    let (function, body) = (&nest.function, &nest.body);
    let loads = body.walk().filter(|it| is_byte_load(function, it)).collect_vec();
    if axes.iter().any(|axis| loads.iter().any(|load| is_run(nest, axis, load))) {
        return None;
    }
    let scored = axes.iter().enumerate().filter_map(|(position, axis)| {
        let own = loads.iter().filter_map(|it| it.result).filter(|&it| axis.varies(it));
        let bytes: u32 = own.map(|it| u32::from(function.ty(it).lanes)).sum();
        let stores_runs =
            body.walk().any(|it| matches!(it.op, Op::Store(..)) && is_run(nest, axis, it));
        let is_uniform = !body.walk().any(|it| it.as_for().is_some() && axis.diverges(&it.op));
        (bytes > 0 && is_uniform && obstacle(function, body, axis).is_none())
            .then_some(((bytes, !stores_runs), position))
    });
    scored.rev().min_by_key(|(score, _)| *score).map(|(_, position)| position)
}

fn is_run(nest: &Nest, axis: &Variation, instruction: &Instruction) -> bool {
    instruction.op.access().zip(instruction.moved()).is_some_and(|(access, moved)| {
        matches!(axis.pattern(access), Pattern::Run(stride)
            if moves_as_run(&nest.function, &instruction.op, nest.function.ty(moved), stride))
    })
}

/// Whether the lanes of an axis load records, and little else one by one.
fn mostly_loads_whole(nest: &Nest, axis: Value) -> bool {
    let (function, lanes) = (&nest.function, Variation::along(&nest.function, &nest.body, axis));
    let apart = nest.body.walk().filter(|it| {
        matches!(&it.op, Op::Load(access) if lanes.pattern(access) != Pattern::Same)
            && !is_run(nest, &lanes, it)
    });
    let bytes = apart.map(|load| match load.result.map(|it| function.ty(it).lanes) {
        Some(count @ 8..) if is_byte_load(function, load) => usize::from(count),
        _ => 0,
    });
    let bytes = bytes.collect_vec();
    let (whole, gathers) =
        (bytes.iter().sum::<usize>(), bytes.iter().filter(|&&it| it == 0).count());
    whole > 0 && whole >= BYTES_PER_GATHER * gathers
}

/// Whether whole bytes only go into one float sum. Vectors along the block then have nothing to fold
/// or unpack, so transposing would gain nothing.
fn is_plain_sum(nest: &Nest) -> bool {
    let function = &nest.function;
    let has_inner_sum =
        nest.loops().flat_map(|it| it.body.walk()).any(|it| matches!(it.op, Op::Declare { .. }));
    let sums_floats = nest.body.walk().all(|it| match &it.op {
        Op::Accumulate(step) => function.ty(step.values[0]) == Type::F32,
        _ => true,
    });
    let takes_apart = nest
        .body
        .walk()
        .any(|it| matches!(it.op, Op::Binary(BinaryOp::Shr, ..) | Op::Exact(BinaryOp::Shr, ..)));
    let is_reduction = nest.loops().all(|it| it.kind == ForKind::Reduction);
    sums_floats && is_reduction && !has_inner_sum && !takes_apart
}
