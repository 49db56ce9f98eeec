//! Cuts a `for` into passes, so that only what really waits for the turn before runs in order.
//!
//! Every operation gets the operands that it had, so no result changes.

use foldhash::HashSet;
use itertools::{Itertools, iproduct};

use super::axes::is_repeatable;
use crate::analysis::variation::Variation;
use crate::builtin::Effect;
use crate::ir::{Access, Block, Builder, For, ForKind, Function, Instruction, Op, Renaming};
use crate::schedule::expansion::{Expansion, take_common};
use crate::schedule::fits;
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::survey::affine::Definitions;
use crate::schedule::survey::effects::written;
use crate::transform::stage::for_each_place;
use crate::types::{Formula, Operator};

/// The shortest inner reduction that is worth a pass of its own.
const LEAST_STEPS: i64 = 16;
/// The longest body to cut, since the work grows as the cube of that.
const MOST_INSTRUCTIONS: usize = 128;

/// The kinds of pass, in the order in which they take turns.
const KINDS: [Kind; 3] = [Kind::Parallel, Kind::Chain, Kind::Sweep];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Nothing in it waits for the turn before.
    Parallel,
    /// A recurrence with no loop in it.
    Chain,
    /// A recurrence with one.
    Sweep,
}

/// Cuts each loop that starts with a reduction which waits for nothing. Gives what must hold at
/// launch for that to pay, unless there is no such loop.
pub fn cut_recurrences(nest: &mut Nest) -> Option<Vec<Formula>> {
    let definitions = Definitions::of([&nest.prelude, &nest.body]);
    let (axes, mut expansion) = (nest.axes.clone(), Expansion::new(&nest.axes));
    let (mut preferences, mut conditions) = (Vec::new(), Vec::new());
    nest.rebuild(|builder, body| {
        for instruction in body.instructions {
            builder.span = instruction.span;
            let cut = instruction.as_for().and_then(|it| Cut::of(builder, it, &definitions, &axes));
            match cut {
                Some(cut) => {
                    preferences.push(cut.pays.clone());
                    conditions.extend([cut.runs.clone(), fits(cut.hull.count())]);
                    cut.emit(builder, &mut expansion);
                }
                None => builder.push(instruction),
            }
        }
    });
    nest.temporaries.extend(expansion.temporaries);
    nest.conditions.extend(conditions);
    nest.simplify();
    (!preferences.is_empty()).then_some(preferences)
}

struct Cut<'f> {
    repeat: &'f For,
    hull: Axis,
    common: Block,
    passes: Vec<(Kind, Block)>,
    /// That the loop runs in every iteration of the nest, and that its reduction is long.
    runs: Formula,
    pays: Formula,
}

impl<'f> Cut<'f> {
    fn of(
        function: &Function,
        repeat: &'f For,
        definitions: &Definitions,
        axes: &[Axis],
    ) -> Option<Self> {
        // Which fault or effect comes first is part of what a `for` means.
        let is_ordered = |Instruction { op, .. }: &Instruction| {
            op.can_fault(function)
                || matches!(op, Op::Builtin(it, _) if it.effect() != Effect::Pure)
        };
        let mut body = repeat.body.clone();
        if repeat.kind != ForKind::Serial
            || body.instructions.len() > MOST_INSTRUCTIONS
            || body.escapes()
            || body.walk().any(is_ordered)
        {
            return None;
        }
        let hull = definitions.hull(function, repeat.index, [repeat.start, repeat.end], axes)?;
        let runs = definitions.always_runs(function, repeat, axes)?;
        let common = take_common(function, &mut body, repeat.index);
        let passes = passes(function, body);
        let [(Kind::Parallel, first), _, ..] = &passes[..] else { return None };
        let mut loops = first.instructions.iter().filter_map(Instruction::as_for);
        let steps = Axis::of(function, loops.find(|it| it.kind == ForKind::Reduction)?)?.count();
        let pays = steps.apply(Operator::Ge, LEAST_STEPS);
        Some(Self { repeat, hull, common, passes, runs, pays })
    }

    fn emit(self, builder: &mut Builder, expansion: &mut Expansion) {
        let (kinds, pieces): (Vec<_>, _) = self.passes.into_iter().unzip();
        let loops = expansion.fission(builder, self.repeat, &self.hull, &self.common, pieces);
        for (kind, repeat) in kinds.into_iter().zip(loops) {
            match kind {
                Kind::Parallel => builder.run(Op::For(For { kind: ForKind::PARALLEL, ..repeat })),
                Kind::Sweep if interchange(builder, &repeat).is_some() => {}
                Kind::Chain | Kind::Sweep => enclose(builder, expansion, repeat),
            }
        }
    }
}

/// Each instruction goes in the first pass of its kind that is not before any that it needs.
fn passes(function: &Function, body: Block) -> Vec<(Kind, Block)> {
    let (written, all) = (written(function, &body), &body.instructions);
    let carried: HashSet<_> =
        body.free_objects().into_iter().filter(|it| written.contains(it)).collect();
    let named = all.iter().map(|instruction| {
        let objects = instruction.walk().flat_map(|it| it.op.objects());
        objects.filter(|it| written.contains(it)).copied().collect::<HashSet<_>>()
    });
    let (named, count) = (named.collect_vec(), all.len());
    let mut needs = vec![vec![false; count]; count];
    for (a, b) in iproduct!(0..count, 0..count) {
        let uses_result =
            all[a].walk().flat_map(Instruction::uses).any(|it| Some(it) == all[b].result);
        needs[a][b] = a == b || uses_result || !named[a].is_disjoint(&named[b]);
    }
    for (via, a, b) in iproduct!(0..count, 0..count, 0..count) {
        needs[a][b] |= needs[a][via] && needs[via][b];
    }
    let kind = |a: usize| {
        let cycle = (0..count).filter(|&b| needs[a][b] && needs[b][a]).collect_vec();
        let has_loop =
            |&b: &usize| all[b].walk().any(|it| matches!(it.op, Op::For(_) | Op::Loop(_)));
        match cycle.iter().all(|&b| named[b].is_disjoint(&carried)) {
            true => Kind::Parallel,
            false if cycle.iter().any(has_loop) => Kind::Sweep,
            false => Kind::Chain,
        }
    };
    // What an instruction needs has no more needs than it has, so those levels are known first.
    let mut levels = vec![0; count];
    for a in (0..count).sorted_by_key(|&a| needs[a].iter().filter(|&&it| it).count()) {
        let least = (0..count).filter(|&b| needs[a][b]).map(|b| levels[b]).max().unwrap_or(0);
        let kind = kind(a);
        levels[a] =
            (least..).find(|level| KINDS[level % KINDS.len()] == kind).expect("kinds recur");
    }
    let by_level = levels.into_iter().zip(body.instructions).into_group_map();
    let in_order = by_level.into_iter().sorted_by_key(|(level, _)| *level);
    in_order.map(|(level, pass)| (KINDS[level % KINDS.len()], pass.into())).collect()
}

/// Appends a loop so that it hands its variables on through temporaries. One work-item of a group
/// can then run it for all.
fn enclose(builder: &mut Builder, expansion: &mut Expansion, mut repeat: For) {
    let written = written(builder, &repeat.body);
    let mut variables = repeat.body.free_objects();
    variables.retain(|&it| builder[it].is_variable() && written.contains(&it));
    let states = variables.into_iter().map(|variable| {
        let (before, name) = (builder.read(variable), builder[variable].name.clone());
        builder.named(before, name);
        let cell = expansion.tensor_for(builder, before, &[]);
        (variable, before, expansion.element(builder, cell, &[]))
    });
    let (states, once) = (states.collect_vec(), (builder.i32(0), builder.i32(1)));
    builder.repeat("once", once, 1, |builder, _| {
        let mut renaming = Renaming::default();
        for &(variable, before, _) in &states {
            renaming
                .objects
                .insert(variable, builder.variable(builder[variable].name.clone(), before));
        }
        repeat.body = renaming.renamed(&repeat.body);
        builder.run(Op::For(repeat));
        for (variable, _, cell) in &states {
            let after = builder.read(renaming.object(*variable));
            builder.store(cell.clone(), after);
        }
    });
    for (variable, _, cell) in states {
        let after = builder.load(cell);
        builder.assign(variable, after);
    }
}

/// If each turn only updates the same elements, by `forall`s over one range, appends a `forall`
/// that takes each element through all the turns, in a variable.
fn interchange(builder: &mut Builder, repeat: &For) -> Option<()> {
    let (across, body) = merged_sweeps(builder, repeat)?;
    let written = written(builder, &body);
    let updated = body.free_objects().into_iter().filter(|it| written.contains(it));
    let (definitions, variation) =
        (Definitions::of([&body]), Variation::along(builder, &body, repeat.index));
    let elements = updated.map(|object| {
        let uses = body.walk().filter(|it| it.op.objects().contains(&&object));
        let is_whole =
            |it: &Instruction| it.moved().map(|it| builder.ty(it)) == Some(builder[object].element);
        let mut places = uses.map(|it| it.op.access().filter(|_| is_whole(it)));
        let element = places.all_equal_value().ok()??.clone();
        let is_always_stored =
            body.instructions.iter().any(|it| matches!(&it.op, Op::Store(to, _) if *to == element));
        let mut steps =
            element.indices.iter().flat_map(|it| definitions.slice(it.value).instructions);
        let is_fixed = steps.all(|it| it.op.is_pure())
            && !element.indices.iter().any(|it| variation.varies(it.value));
        (builder[object].is_global() && is_always_stored && is_fixed).then_some(element)
    });
    let elements: Vec<_> = elements.collect::<Option<_>>()?;
    let body = builder.block(|builder| {
        let (mut body, mut kept) = (body, Vec::new());
        for element in elements {
            let mut place = element.clone();
            for index in &mut place.indices {
                let mut renaming = Renaming::default();
                let steps = renaming.duplicate(builder, &definitions.slice(index.value));
                builder.append(steps);
                index.value = renaming.value(index.value);
            }
            let before = builder.load(place.clone());
            let variable = builder.variable(builder[place.object].source_name().to_owned(), before);
            for_each_place(&mut body, place.object, |it| *it = Access::variable(variable));
            kept.push((place, variable));
        }
        builder.run(Op::For(For { kind: ForKind::Serial, body, ..*repeat }));
        for (place, variable) in kept {
            let after = builder.read(variable);
            builder.store(place, after);
        }
    });
    builder.run(Op::For(For { body, ..across }));
    Some(())
}

/// The first `forall` of a turn, and the turn's code for one of its iterations.
fn merged_sweeps(function: &Function, repeat: &For) -> Option<(For, Block)> {
    let written = written(function, &repeat.body);
    let mut across = repeat.body.instructions.iter().find_map(Instruction::as_for)?.clone();
    Axis::of(function, &across)?;
    across.body = Block::default();
    let code = repeat.body.instructions.iter().map(|instruction| match instruction.as_for() {
        Some(it) => {
            let is_alike =
                it.kind.is_parallel() && [it.start, it.end] == [across.start, across.end];
            let renaming = Renaming::replacing(it.index, across.index);
            (is_alike && !it.body.escapes() && !it.body.has_loop())
                .then(|| renaming.renamed(&it.body).instructions)
        }
        None => is_repeatable(function, instruction, &written).then(|| vec![instruction.clone()]),
    });
    let code = code.collect::<Option<Vec<_>>>()?.concat();
    Some((across, code.into()))
}
