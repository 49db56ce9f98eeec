//! Schedules for CPUs: work-groups of one item, each with a block of long, vectorised loops.

mod blocks;
mod channels;
mod choice;
mod collapse;
mod cost;
mod deepen;
mod elementary;
mod inner;
mod interior;
mod pack;
mod pad;
mod prepare;
mod rules;
mod stream;
mod strip;
mod tally;
mod turn;
mod unswitch;

use std::mem;

use super::nest::Nest;
use super::spread::Spread;
use super::unroll::unroll_short_loops;
use super::{Scheduled, hints, single};
use crate::diagnostic::Diagnostic;
use crate::ir::{BinaryOp, Builder, For, Function, Op};
use crate::transform::simplify;
use crate::transform::stage::Stage;
use crate::types::{FloatMode, Scalar};
use choice::Schedule;
use inner::{Inner, vectorise_inner_loops};
use stream::Streaming;

/// The shares of a whole-device reduction. A fixed number gives the same bits on every machine.
const SHARES: u32 = 64;

pub fn forall(nest: Nest, float: FloatMode) -> Result<Vec<Scheduled>, Diagnostic> {
    let may_pack = hints::last(&nest.hints, "pack").is_none_or(|hint| hint.value != 0);
    let mut schedule = Schedule::choose(&nest, float, may_pack)?;
    let packed = prepare::prepared(&nest, &schedule, float);
    // Where packing does not pay, another axis may suit the vectors better.
    if !packed.is_empty() {
        schedule = Schedule::choose(&nest, float, false)?;
    }
    let interleaved = channels::interleaved(&nest, float);
    Ok(packed.into_iter().chain(interleaved).chain([apply(nest, &schedule, float)]).collect())
}

/// Blocks of scalar iterations.
pub fn in_blocks(nest: Nest) -> Scheduled {
    let schedule = Schedule::scalar(&nest);
    let account = ["each work-item runs a block of iterations, one at a time".into()];
    Scheduled::new(vec![blocks::distribute(nest, &schedule)], account)
}

fn apply(mut nest: Nest, schedule: &Schedule, float: FloatMode) -> Scheduled {
    let (settings, mut account) = (schedule.settings(&nest), schedule.describe(&nest));
    if let Some(inner) = &schedule.inner {
        let mut builder = Builder::new(&mut nest.function, nest.span);
        nest.body = vectorise_inner_loops(
            &mut builder,
            mem::take(&mut nest.body),
            inner,
            float,
            &mut account,
        );
    }
    let span = nest.span;
    let mut work = blocks::distribute(nest, schedule);
    let function = &mut work.kernel.function;
    schedule.tallies.iter().for_each(|&tensor| tally::keep_privately(function, tensor, span));
    elementary::inline_functions(function);
    simplify(function);
    if schedule.turns {
        turn::turn(function);
    }
    if let Some(depth @ 2..) = schedule.depth {
        deepen::deepen(function, schedule.lanes, depth);
    }
    if let Some((vector, streaming)) = schedule.vector.zip(schedule.streaming)
        && streaming != Streaming::Never
    {
        stream::stream(function, schedule.step(vector).size(), streaming);
    }
    let body = mem::take(&mut function.body);
    function.body =
        unswitch::unswitch(&mut Builder::new(function, span), body, schedule.lanes.max(2));
    Scheduled { settings, ..Scheduled::new(vec![work], account) }
}

pub fn serial(Stage { mut function, .. }: Stage, float: FloatMode) -> Scheduled {
    let mut account = Vec::new();
    vectorise_within(&mut function, &Inner::default(), float, &mut account);
    let mut scheduled = single(function);
    scheduled.account.append(&mut account);
    scheduled
}

/// Each work-item reduces one contiguous share, in vectors if there is a `float` mode to go by.
pub fn reduction(spread: Spread, float: Option<FloatMode>) -> Scheduled {
    let mut inner = Inner::default();
    let mut halves = spread.into_halves(SHARES, |builder, reduction, slots| {
        let share = builder.work_item("get_global_id", 0);
        let [first, last] =
            [reduction.start, reduction.end].map(|bound| builder.convert(bound, Scalar::I64));
        let length = builder.exact(BinaryOp::Sub, last, first);
        // Shares of a flat loop are whole numbers of cache lines.
        inner.is_long = !reduction.body.has_loop();
        let unit = if inner.is_long { 64 } else { 1 };
        let length = builder.exact_by(BinaryOp::Add, length, SHARES * unit - 1);
        let units = builder.exact_by(BinaryOp::Div, length, SHARES * unit);
        let size = builder.exact_by(BinaryOp::Mul, units, unit);
        let [start, end] = [0, 1].map(|next| {
            let shares = builder.exact_by(BinaryOp::Add, share, next);
            let shares = builder.convert(shares, Scalar::I64);
            let distance = builder.exact(BinaryOp::Mul, shares, size);
            let bound = builder.exact(BinaryOp::Add, first, distance);
            let bound = builder.binary(BinaryOp::Min, bound, last);
            let bound = builder.binary(BinaryOp::Max, bound, first);
            builder.convert(bound, Scalar::I32)
        });
        builder.run(Op::For(For { start, end, ..reduction }));
        slots.fill(builder, share);
    });
    let mut account = vec![format!("{SHARES} work-items each reduce a share, and one joins them")];
    if let Some(float) = float {
        vectorise_within(&mut halves.partial, &inner, float, &mut account);
    }
    halves.schedule(SHARES, [1, 1], account)
}

fn vectorise_within(
    function: &mut Function,
    inner: &Inner,
    float: FloatMode,
    account: &mut Vec<String>,
) {
    let body = mem::take(&mut function.body);
    function.body =
        unroll_short_loops(&mut Builder::new(function, Default::default()), body, float);
    simplify(function);
    let body = mem::take(&mut function.body);
    function.body = vectorise_inner_loops(
        &mut Builder::new(function, Default::default()),
        body,
        inner,
        float,
        account,
    );
    elementary::inline_functions(function);
}
