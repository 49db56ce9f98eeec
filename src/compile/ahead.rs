//! Lets a host enqueue further turns of a loop before it has read the flag that ends it.
//!
//! A wait drains the queue, which costs as much as a small turn. So the host logs each turn's flag,
//! and every kernel of the loop first looks at the last one, and ends if that has left the loop.
//! [`Log`] has the host's part.

use std::mem;

use crate::diagnostic::Span;
use crate::ir::{
    Access, BinaryOp, Builder, Comparison, Edge, Function, ObjectData, ObjectKind, Op,
};
use crate::schedule::Variant;
use crate::signature::{Condition, Log, Scratch};
use crate::transform::stage::Part;
use crate::types::{Direction, Formula, Type};

/// Gives a log to each loop that can have one. The kernels must not be laid out yet.
pub fn log_exits<S>(parts: &mut Vec<Part<S>>, variants: fn(&mut S) -> &mut [Variant]) {
    for mut part in mem::take(parts) {
        match &mut part {
            Part::Repeat { parts: turn, .. } | Part::Loop(turn) => match log_exit(turn, variants) {
                Some(log) => parts.push(Part::Allocate(log)),
                None => log_exits(turn, variants),
            },
            Part::If { then, otherwise, .. } => {
                [then, otherwise].into_iter().for_each(|arm| log_exits(arm, variants));
            }
            _ => {}
        }
        parts.push(part);
    }
}

fn log_exit<S>(turn: &mut [Part<S>], variants: fn(&mut S) -> &mut [Variant]) -> Option<Scratch> {
    let position = turn.iter().position(|part| !is_plain(part))?;
    let Part::If { condition: Condition::Flag { flag, .. }, then, otherwise } = &turn[position]
    else {
        return None;
    };
    let (leaves_if_set, stay) = match (&then[..], &otherwise[..]) {
        ([Part::Break(_)], stay) => (true, stay),
        (stay, [Part::Break(_)]) => (false, stay),
        _ => return None,
    };
    if !stay.iter().chain(&turn[position + 1..]).all(is_plain) {
        return None;
    }
    let log = Log { tensor: format!("{flag}#log"), length: format!("{flag}#logged") };
    let all: Vec<_> = stages(turn).into_iter().flat_map(variants).collect();
    if all.iter().any(|variant| may_fill_kept_scratch(variant)) {
        return None;
    }
    for dispatch in all.into_iter().flat_map(|variant| &mut variant.dispatches) {
        end_if_left(&mut dispatch.kernel.function, &log, leaves_if_set);
    }
    let (name, extents) = (log.tensor.clone(), vec![(Log::CAPACITY as i64).into()]);
    if let Part::If { condition: Condition::Flag { log: place, .. }, .. } = &mut turn[position] {
        *place = Some(log);
    }
    Some(Scratch { name, element: Type::I32, extents })
}

/// Whether it reads no flag and holds no loop, of which too much could be enqueued in vain.
fn is_plain<S>(part: &Part<S>) -> bool {
    match part {
        Part::Allocate(_) | Part::Stage(_) | Part::Swap(_) | Part::Break(_) => true,
        Part::If { condition: Condition::Formula(_), then, otherwise } => {
            then.iter().chain(otherwise).all(is_plain)
        }
        Part::If { .. } | Part::Repeat { .. } | Part::Loop(_) => false,
    }
}

fn stages<S>(parts: &mut [Part<S>]) -> Vec<&mut S> {
    let stages = parts.iter_mut().flat_map(|part| match part {
        Part::Stage(stage) => vec![stage],
        Part::If { then, otherwise, .. } => {
            stages(then).into_iter().chain(stages(otherwise)).collect()
        }
        _ => Vec::new(),
    });
    stages.collect()
}

/// A kernel that looked at the log would no longer follow from parameters alone. Keeping its result
/// saves more than the waits cost.
fn may_fill_kept_scratch(Variant { dispatches, scratch, .. }: &Variant) -> bool {
    dispatches.iter().any(|dispatch| {
        let function = &dispatch.kernel.function;
        let objects = function.body.free_objects().into_iter().map(|it| &function[it]);
        let (own, other): (Vec<_>, Vec<_>) =
            objects.partition(|object| scratch.iter().any(|it| it.name == object.name));
        let is_input = |it: &&ObjectData| it.kind == ObjectKind::Tensor(Direction::In);
        !own.is_empty() && !other.is_empty() && other.iter().all(is_input)
    })
}

fn end_if_left(function: &mut Function, Log { tensor, length }: &Log, leaves_if_set: bool) {
    if function.body.instructions.is_empty() {
        return;
    }
    let (body, span) = (mem::take(&mut function.body), Span::default());
    let length = function.launch(Type::I32, Formula::name(length));
    let mut builder = Builder::new(function, span);
    let (name, extents) = (tensor.clone(), vec![builder.i32(Log::CAPACITY as i32)]);
    let kind = ObjectKind::Scratch;
    let log = builder.add_object(ObjectData { name, kind, element: Type::I32, extents, span });
    let zero = builder.i32(0);
    let has_flags = builder.compare(Comparison::Gt, length, zero);
    builder.when(has_flags, |builder| {
        let last = builder.exact_by(BinaryOp::Sub, length, 1);
        let flag = builder.load(Access::new(log, [last], Edge::Inside));
        let test = if leaves_if_set { Comparison::Ne } else { Comparison::Eq };
        let has_left = builder.compare(test, flag, zero);
        builder.when(has_left, |builder| builder.run(Op::Return(None)));
    });
    builder.append(body);
    function.body = builder.finish();
}
