//! Has a whole work-group run one iteration, sharing its reductions and inner `forall`s.
//!
//! Every work-item computes everything else for itself, so all hold the same values and reach the
//! same barriers. Only the first of them writes to tensors outside a shared loop.

use std::mem;

use itertools::Itertools;

use crate::analysis::variation::Variation;
use crate::builtin::Effect;
use crate::ir::{
    Access, BinaryOp, Block, Builder, Comparison, Edge, For, ForKind, Function, Instruction,
    ObjectKind, Op, Renaming, Value,
};
use crate::schedule::weight::trips_of;
use crate::transform::accumulate::{Partial, may_regroup, open_reductions};
use crate::types::{FloatMode, Formula, Operator, Scalar};

/// What a group does with one instruction.
enum Role<'i> {
    /// Shares its iterations. For a reduction over several ranges, those of the innermost.
    Shared(&'i For),
    /// Runs it in step, since something within needs the group.
    InStep(&'i For),
    /// Leaves it to the first work-item.
    Leader,
    /// Each work-item does it for itself.
    Everyone,
}

/// `None` if the instruction both writes a tensor and gives something that all would need.
fn role<'i>(
    function: &Function,
    instruction: &'i Instruction,
    float: FloatMode,
) -> Option<Role<'i>> {
    let has_effect = instruction.walk().any(|inner| has_outward_effect(function, &inner.op));
    match &instruction.op {
        Op::For(repeat) if repeat.kind.is_parallel() => Some(Role::Shared(repeat)),
        Op::For(repeat) if !has_effect && may_regroup(function, repeat, float) => {
            Some(Role::Shared(innermost(repeat)))
        }
        _ if !has_effect => Some(Role::Everyone),
        Op::For(repeat) if !repeat.body.escapes() => Some(Role::InStep(repeat)),
        _ => {
            let block = Block::from(vec![instruction.clone()]);
            let outer = block.free_objects();
            let mut written = block.walk().flat_map(|inner| inner.op.written(function));
            let sets_variable =
                written.any(|o| function[o].kind == ObjectKind::Private && outer.contains(&o));
            (instruction.result.is_none() && !sets_variable).then_some(Role::Leader)
        }
    }
}

pub fn has_outward_effect(function: &Function, op: &Op) -> bool {
    matches!(op, Op::Builtin(builtin, _) if builtin.effect() == Effect::Print)
        || op
            .written(function)
            .into_iter()
            .any(|object| function[object].kind != ObjectKind::Private)
}

/// The last range of a reduction.
fn innermost(repeat: &For) -> &For {
    next_range(repeat).map_or(repeat, |position| match &repeat.body.instructions[position].op {
        Op::For(inner) => innermost(inner),
        _ => unreachable!("a range is a loop"),
    })
}

/// Where in a reduction's body its next range is, if that is all that accumulates there.
fn next_range(repeat: &For) -> Option<usize> {
    let own = open_reductions(&repeat.body).iter().map(|step| step.variables[0]).collect_vec();
    let accumulates = |instruction: &Instruction| {
        instruction.walk().flat_map(|i| i.op.objects()).any(|o| own.contains(o))
    };
    let position = repeat.body.instructions.iter().positions(accumulates).exactly_one().ok()?;
    matches!(&repeat.body.instructions[position].op, Op::For(inner) if inner.kind == ForKind::Reduction).then_some(position)
}

/// The loops that a group would share, or `None` if it cannot run this body.
fn shared_loops<'b>(
    function: &Function,
    body: &'b Block,
    float: FloatMode,
) -> Option<Vec<&'b For>> {
    let loops =
        body.instructions.iter().map(|instruction| match role(function, instruction, float)? {
            Role::Shared(repeat) => Some(vec![repeat]),
            Role::InStep(repeat) => shared_loops(function, &repeat.body, float),
            Role::Leader | Role::Everyone => Some(Vec::new()),
        });
    loops.collect::<Option<Vec<_>>>().map(|loops| loops.concat())
}

/// As [`super::scatter`], when a group shares the inner loops. `None` if it cannot, or has none.
pub fn scatter(function: &Function, body: &Block, float: FloatMode) -> Option<f64> {
    let loops = shared_loops(function, body, float).filter(|loops| !loops.is_empty())?;
    let costs = loops.into_iter().map(|repeat| {
        let variation = Variation::along(function, &repeat.body, repeat.index);
        trips_of(function, repeat) * super::scatter(function, &repeat.body, &variation)
    });
    Some(costs.sum())
}

/// The condition under which the first shared loop gives a fair part of the group work, if known.
pub fn long_enough(function: &Function, body: &Block, group: u32) -> Option<Formula> {
    let first = *shared_loops(function, body, FloatMode::Default)?.first()?;
    let length =
        function.as_formula(first.end)?.apply(Operator::Sub, function.as_formula(first.start)?);
    Some(length.apply(Operator::Ge, i64::from(group / 8)))
}

/// The body as one work-item of the group runs it, given that [`scatter`] accepts it.
pub fn share(builder: &mut Builder, body: Block, group: u32, float: FloatMode) -> Block {
    builder.block(|builder| {
        for mut instruction in body.instructions {
            builder.span = instruction.span;
            let role = role(builder, &instruction, float).expect("the body was accepted");
            let (is_shared, is_leaders) =
                (matches!(role, Role::Shared(_)), matches!(role, Role::Leader));
            match (matches!(role, Role::InStep(_)), &mut instruction.op) {
                (true, Op::For(repeat)) => {
                    repeat.body = share(builder, mem::take(&mut repeat.body), group, float);
                    builder.push(instruction);
                }
                (_, Op::For(repeat)) if is_shared && repeat.kind.is_parallel() => {
                    fenced(builder, |builder| {
                        let own = builder.work_item("get_local_id", 0);
                        take_every(builder, repeat.clone(), own, group);
                    })
                }
                (_, Op::For(repeat)) if is_shared => {
                    reduce(builder, repeat.clone(), group, share_innermost)
                }
                _ if is_leaders => fenced(builder, |builder| {
                    as_leader(builder, |builder| builder.push(instruction))
                }),
                _ => builder.push(instruction),
            }
        }
    })
}

/// Keeps writes apart from what other work-items read before and after.
fn fenced(builder: &mut Builder, write: impl FnOnce(&mut Builder)) {
    builder.barrier();
    write(builder);
    builder.barrier();
}

pub fn as_leader(builder: &mut Builder, work: impl FnOnce(&mut Builder)) {
    let (own, first) = (builder.work_item("get_local_id", 0), builder.i32(0));
    let is_first = builder.compare(Comparison::Eq, own, first);
    builder.when(is_first, work);
}

/// Runs this group's share of a reduction that `groups` groups have between them.
pub fn reduce_across_groups(builder: &mut Builder, repeat: For, group: u32, groups: u32) {
    reduce(builder, repeat, group, |builder, mut repeat, group| match next_range(&repeat) {
        None => {
            let own = builder.work_item("get_global_id", 0);
            take_every(builder, repeat, own, group * groups);
        }
        Some(position) => {
            share_range(builder, &mut repeat.body, position, group);
            let own = builder.work_item("get_group_id", 0);
            take_every(builder, repeat, own, groups);
        }
    });
}

fn share_innermost(builder: &mut Builder, mut repeat: For, group: u32) {
    match next_range(&repeat) {
        None => {
            let own = builder.work_item("get_local_id", 0);
            take_every(builder, repeat, own, group);
        }
        Some(position) => {
            share_range(builder, &mut repeat.body, position, group);
            builder.run(Op::For(repeat));
        }
    }
}

fn share_range(builder: &mut Builder, body: &mut Block, position: usize, group: u32) {
    let Op::For(range) = body.instructions.remove(position).op else {
        unreachable!("a range is a loop")
    };
    let shared = builder.block(|builder| share_innermost(builder, range, group));
    body.instructions.splice(position..position, shared.instructions);
}

/// Runs every `stride`th iteration of a loop, from number `first`.
fn take_every(builder: &mut Builder, repeat: For, first: Value, stride: u32) {
    // Counting trips, rather than stepping the index, cannot overflow near the greatest `i32`.
    let [start, end, skipped] =
        [repeat.start, repeat.end, first].map(|value| builder.convert(value, Scalar::I64));
    let length = builder.exact(BinaryOp::Sub, end, start);
    let length = builder.exact(BinaryOp::Sub, length, skipped);
    let length = builder.exact_by(BinaryOp::Add, length, stride - 1);
    let trips = builder.exact_by(BinaryOp::Div, length, stride);
    let bounds = (builder.i32(0), builder.convert(trips, Scalar::I32));
    let (own_start, stride) =
        (builder.binary(BinaryOp::Add, repeat.start, first), builder.i32(stride as i32));
    builder.repeat("trip", bounds, 1, |builder, trip| {
        let distance = builder.binary(BinaryOp::Mul, trip, stride);
        builder.define(repeat.index, Op::Binary(BinaryOp::Add, own_start, distance));
        builder.append(repeat.body);
    });
}

/// Has `run` reduce this work-item's share, then joins the group's in a tree, for all to see.
fn reduce(
    builder: &mut Builder,
    mut repeat: For,
    group: u32,
    run: impl FnOnce(&mut Builder, For, u32),
) {
    let wholes = open_reductions(&repeat.body).iter().map(Partial::of).collect_vec();
    let shares = wholes.iter().map(|whole| whole.fresh(builder)).collect_vec();
    let mut renaming = Renaming::default();
    wholes.iter().zip(&shares).for_each(|(whole, &share)| whole.redirect(share, &mut renaming));
    repeat.body = renaming.renamed(&repeat.body);
    run(builder, repeat, group);
    let own = builder.work_item("get_local_id", 0);
    for (whole, share) in wholes.into_iter().zip(shares) {
        let cells = share.variables().map(|v| {
            builder.array("shares", ObjectKind::Local, builder[v].element, &[group], None)
        });
        let cells = cells.collect_vec();
        let places = |at| cells.iter().map(move |&cell| Access::new(cell, [at], Edge::Inside));
        let get =
            |builder: &mut Builder, at| places(at).map(|place| builder.load(place)).collect_vec();
        let put = |builder: &mut Builder, values: Vec<_>| {
            places(own).zip(values).for_each(|(place, value)| builder.store(place, value))
        };
        let mine = share.read(builder);
        put(builder, mine);
        let (first, levels, size) =
            (builder.i32(0), builder.i32(group.ilog2() as i32), builder.i32(group as i32 / 2));
        builder.repeat("level", (first, levels), 1, |builder, level| {
            builder.barrier();
            let half = builder.exact(BinaryOp::Shr, size, level);
            let has_partner = builder.compare(Comparison::Lt, own, half);
            builder.when(has_partner, |builder| {
                let partner = builder.exact(BinaryOp::Add, own, half);
                let (mine, theirs) = (get(builder, own), get(builder, partner));
                let joined = whole.combine(builder, &mine, &theirs);
                put(builder, joined);
            });
        });
        fenced(builder, |builder| {
            let total = get(builder, first);
            whole.add(builder, &total);
        });
    }
}
