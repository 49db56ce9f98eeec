//! Finds the scratch tensors in which each iteration of one `forall` keeps what only it needs.
//!
//! The host no longer allocates such a tensor whole. A small part becomes private. Any other is a
//! [`Temporary`], and each variant allocates a part for each iteration that it has under way.

use foldhash::HashSet;
use itertools::Itertools;

use super::temporary::{Temporary, fixed_axes, for_each_place, picks_part, places, uses};
use super::{Part, Stage, StageKind, size};
use crate::analysis::overwritten;
use crate::ir::{
    Access, BinaryOp, Block, Builder, Edge, For, ForKind, Function, Instruction, Object,
    ObjectKind, Op, Value, Waiver, source_name,
};
use crate::signature::Scratch;
use crate::transform::prove;
use crate::types::{Constant, Formula};

/// The most elements in a part that becomes private.
const MOST_PRIVATE: i128 = 16;

/// `given` holds whenever the parts run.
pub fn shrink_scratch(parts: &mut Vec<Part>, given: &[Formula]) {
    let mut position = 0;
    while let Some(part) = parts.get_mut(position) {
        position += 1;
        match part {
            Part::Allocate(Scratch { name, .. }) => {
                let name = name.clone();
                let mut rest = parts.split_off(position);
                if let Some(doubtful) = shrink(&name, &mut rest, given) {
                    position -= usize::from(!keep_checks(parts, doubtful));
                }
                parts.append(&mut rest);
            }
            _ => lists(part).into_iter().for_each(|list| shrink_scratch(list, given)),
        }
    }
}

/// Leaves only a vestige of the allocation that ends `parts`. Says whether there is one.
fn keep_checks(parts: &mut Vec<Part>, doubtful: Vec<Formula>) -> bool {
    let Some(Part::Allocate(scratch)) = parts.pop() else { unreachable!("it was just passed") };
    let before = parts.len();
    parts.extend(Part::vestige(&scratch, doubtful));
    parts.len() > before
}

/// Shrinks a tensor if it can, given the `parts` that may use it. Gives the extents to check.
fn shrink(name: &str, parts: &mut Vec<Part>, given: &[Formula]) -> Option<Vec<Formula>> {
    let users = parts.iter_mut().positions(|part| !users_in(part, name).is_empty()).collect_vec();
    if parts.iter_mut().any(|part| is_swapped(part, name)) {
        return None;
    }
    let (user, fill) = match users[..] {
        [user] => (user, None),
        [first, user] if let Part::Stage(fill) = &parts[first] => {
            (user, Some((first, fill.filler(name)?)))
        }
        _ => return None,
    };
    // In a loop of stages, the user would not find the same contents each time.
    let initial = fill.map(|(_, it)| it).filter(|_| matches!(parts[user], Part::Stage(_)));
    let stage = users_in(&mut parts[user], name).into_iter().exactly_one().ok()?;
    let tensor = stage.scratch(name)?;
    if stage.kind != StageKind::Forall || stage.function[tensor].extents.is_empty() {
        return None;
    }
    let (doubtful, name) = (doubtful_extents(&stage.function, tensor), source_name(name));
    if let Err(obstacle) = stage.shrink(tensor, initial, given) {
        stage.lineage.account.push(format!("`{name}` is not shrunk: {obstacle}"));
        return None;
    }
    fill.into_iter().for_each(|(position, _)| _ = parts.remove(position));
    Some(doubtful)
}

fn lists(part: &mut Part) -> Vec<&mut Vec<Part>> {
    part.inner_mut().into_iter().map(|(parts, _)| parts).collect()
}

fn users_in<'p>(part: &'p mut Part, name: &str) -> Vec<&'p mut Stage> {
    match part {
        Part::Stage(stage) => stage.scratch(name).map(|_| stage).into_iter().collect(),
        _ => lists(part).into_iter().flatten().flat_map(|it| users_in(it, name)).collect(),
    }
}

fn is_swapped(part: &mut Part, name: &str) -> bool {
    matches!(part, Part::Swap(pair) if pair.iter().any(|it| it == name))
        || lists(part).into_iter().flatten().any(|it| is_swapped(it, name))
}

/// Those that are neither constants nor the extents of an argument.
fn doubtful_extents(function: &Function, tensor: Object) -> Vec<Formula> {
    let arguments = function.objects().filter(|&it| function[it].direction().is_some());
    let known: HashSet<_> = arguments.flat_map(|it| &function[it].extents).collect();
    let extents = function[tensor].extents.iter().unique();
    let doubtful = extents.filter(|&it| !known.contains(it) && function.as_integer(*it).is_none());
    doubtful.map(|&extent| size(function, extent)).collect()
}

impl Stage {
    fn scratch(&self, name: &str) -> Option<Object> {
        let mut named = self.function.body.walk().flat_map(|it| it.op.objects()).copied();
        named.find(|&it| {
            self.function[it].kind == ObjectKind::Scratch && self.function[it].name == name
        })
    }

    /// The constant with which it fills all of a tensor, if it does nothing else.
    fn filler(&self, name: &str) -> Option<Constant> {
        let (function, ranges) = (&self.function, self.ranges().collect_vec());
        let [Instruction { op: Op::Store(place, value), .. }] =
            &ranges.last()?.body.instructions[..]
        else {
            return None;
        };
        let data = &function[place.object];
        let axes =
            place.indices.iter().zip(&data.extents).map(|(it, &end)| (it.value, Some(0), end));
        let is_whole = data.name == name
            && function.body.instructions.len() == 1
            && function.ty(*value) == data.element
            && axes.eq(ranges.iter().map(|it| (it.index, function.as_integer(it.start), it.end)));
        function.as_constant(*value).copied().filter(|_| is_whole)
    }

    /// `initial` is what every element holds as the stage starts, if that is known.
    fn shrink(
        &mut self,
        tensor: Object,
        initial: Option<Constant>,
        given: &[Formula],
    ) -> Result<(), &'static str> {
        let function = &self.function;
        let allows_race = |it: &For| matches!(&it.kind, ForKind::Parallel { waiver, .. } if *waiver != Waiver::NONE);
        if function.body.walk().filter_map(Instruction::as_for).any(allows_race)
            || uses(&function.body, tensor).any(|it| it.moved().is_none())
        {
            return Err("iterations may meet in it");
        }
        let is_fresh = !overwritten(function, given, &[tensor]).is_empty();
        if !is_fresh && initial.is_none() {
            return Err("an iteration may read what it has not written");
        }
        let mut proved = function.clone();
        prove(&mut proved, given, false);
        let is_inside = (0..function[tensor].extents.len()).map(|axis| {
            places(&proved.body, tensor).all(|it| it.indices[axis].edge == Edge::Inside)
        });
        let is_inside = is_inside.collect_vec();

        let foralls = foralls_around(&function.body, tensor);
        let outer_within = |depth: usize| {
            let mut outer = fixed_axes(function, &foralls.get(depth - 1)?.body, tensor);
            outer.retain(|&axis| is_inside[axis]);
            let mut indices =
                foralls[..depth].iter().filter(|it| function.trip_count(it) != Some(1));
            let is_own = indices.all(|it| picks_part(function, &it.body, it.index, tensor, &outer));
            (is_own && !outer.is_empty()).then_some(outer)
        };
        let is_small = |outer: &Vec<usize>| {
            let extents = function[tensor].extents.iter().enumerate();
            let inner = extents.filter(|(axis, _)| !outer.contains(axis));
            let elements: Option<i128> = inner.map(|(_, &it)| function.as_integer(it)).product();
            let is_whole = |it: &Instruction| it.moved().map(|it| function.ty(it));
            elements.is_some_and(|it| (1..=MOST_PRIVATE).contains(&it))
                && !is_inside.contains(&false)
                && uses(&function.body, tensor)
                    .all(|it| is_whole(it) == Some(function[tensor].element))
        };
        let (depth, axes) = (foralls.len().max(1), self.ranges().count().max(1));
        let private = outer_within(depth).filter(is_small);
        let name = function[tensor].source_name().to_owned();
        if let Some(outer) = private {
            let index = foralls[depth - 1].index;
            self.lineage
                .account
                .push(format!("`{name}` is shrunk to what one iteration uses, in registers"));
            self.make_private(tensor, &outer, index, initial);
            return Ok(());
        }
        if function.body.walk().any(|it| it.as_fold().is_some()) {
            return Err("the stage has a `reduce` or a `scan`");
        }
        let outer = outer_within(axes)
            .ok_or("no index that is known to be in range gives each iteration its own part")?;
        let (index, temporary) = (foralls[axes - 1].index, Temporary { tensor, outer });
        self.make_temporary(&temporary, index, initial.filter(|_| !is_fresh));
        self.temporaries.push(temporary);
        Ok(())
    }

    fn make_private(
        &mut self,
        tensor: Object,
        outer: &[usize],
        index: Value,
        initial: Option<Constant>,
    ) {
        let inner = (0..self.function[tensor].extents.len()).filter(|it| !outer.contains(it));
        let (inner, data) = (inner.collect_vec(), &mut self.function[tensor]);
        data.extents = inner.iter().map(|&axis| data.extents[axis]).collect();
        (data.kind, data.name) = (ObjectKind::Private, data.source_name().to_owned());
        for_each_place(&mut self.function.body, tensor, |place| {
            *place =
                Access::new(tensor, inner.iter().map(|&it| place.indices[it].value), Edge::Inside);
        });
        self.start_each_iteration(index, |builder| {
            let initial = initial.unwrap_or(Constant::splat(builder[tensor].element, 0));
            let initial = Some(builder.constant(initial));
            builder.run(Op::Declare { object: tensor, initial });
        });
    }

    fn make_temporary(&mut self, temporary: &Temporary, index: Value, initial: Option<Constant>) {
        let &Temporary { tensor, ref outer } = temporary;
        for_each_place(&mut self.function.body, tensor, |place| {
            outer.iter().for_each(|&axis| place.indices[axis].edge = Edge::Inside);
        });
        let Some(initial) = initial else { return };
        // The part is yet to be placed, so any indices will do that differ between iterations.
        let ranges = self.ranges().map(|it| it.index).collect_vec();
        self.start_each_iteration(index, |builder| {
            let own = ranges.into_iter().reduce(|a, b| builder.binary(BinaryOp::Add, a, b));
            let initial = builder.constant(initial);
            temporary.fill(
                builder,
                &vec![own.expect("a `forall` has a range"); outer.len()],
                initial,
            );
        });
    }

    /// Puts code first in the body of the loop over `index`.
    fn start_each_iteration(&mut self, index: Value, build: impl FnOnce(&mut Builder)) {
        let mut builder = Builder::new(&mut self.function, self.span);
        build(&mut builder);
        let mut start = builder.finish().instructions;
        self.function.body.walk_mut(&mut |instruction| match &mut instruction.op {
            Op::For(repeat) if repeat.index == index => {
                repeat.body.instructions.splice(..0, start.drain(..));
            }
            _ => {}
        });
    }
}

/// The `forall`s that hold every use of a tensor, outermost first.
fn foralls_around(body: &Block, tensor: Object) -> Vec<&For> {
    fn only_within(block: &Block, tensor: Object) -> Option<&For> {
        let names = |it: &&Instruction| it.walk().any(|it| it.op.objects().contains(&&tensor));
        let only = block.instructions.iter().filter(names).exactly_one().ok()?;
        only.as_for().filter(|it| it.kind.is_parallel())
    }
    std::iter::successors(only_within(body, tensor), |it| only_within(&it.body, tensor)).collect()
}
