//! Keeps long sums of `f32` accurate, by adding their terms in blocks and the blocks in a cascade.
//!
//! One accumulator's error grows with its terms, until it is too large for them to change at all.
//! So the loops of a sum are cut into strips, between which it is emptied into [`Subtotals`].
//!
//! This comes after scheduling, so it serves every schedule, and it leaves the innermost loops as
//! they are. A box of several ranges is cut from outside, so that a short range pays nothing.

mod levels;
mod subtotals;

use std::mem;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::accumulate::{is_reorderable, open_reductions};
use super::strips::Range;
use crate::diagnostic::Span;
use crate::ir::BinaryOp::{Add, Div, Max, Mul, Sub};
use crate::ir::{
    Block, Builder, Combiner, Comparison, For, ForKind, Function, Instruction, Object, Op, Value,
};
use crate::types::{Formula, Operator, Scalar, Type};
use subtotals::Subtotals;

/// The terms in a block. Even if all round the same way, they lose under 1e-4 of their sum.
pub const BLOCK: u32 = 2048;
/// With no more terms than this, a sum has few blocks, though those of several ranges may end early.
pub const FEW_BLOCKS: u32 = 16 * BLOCK;
/// The iterations to allow for in a [`ForKind::Short`] loop.
const SHORT: u32 = 16;

/// What is certain of the launches that some code is for. It spares code, and changes no result.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    /// No sum has more terms than [`FEW_BLOCKS`].
    pub has_few_blocks: bool,
    pub holds: &'a dyn Fn(&Formula) -> bool,
}

/// Regroups each sum that might have more than a block of terms.
pub fn cascade_sums(function: &mut Function, known: Known) {
    let body = mem::take(&mut function.body);
    function.body = find(&mut Builder::new(function, Span::default()), body, &[], known);
}

/// Gives a cascade to the outermost loop of each sum, other than those `around` the block.
fn find(builder: &mut Builder, block: Block, around: &[Object], known: Known) -> Block {
    let outer = builder.open();
    for mut instruction in block.instructions {
        let mut sums = instruction.as_for().map_or_else(Vec::new, |it| open_sums(builder, it));
        sums.retain(|sum| !around.contains(sum));
        for inner in instruction.op.blocks_mut() {
            *inner = find(builder, mem::take(inner), &[around, &sums].concat(), known);
        }
        builder.span = instruction.span;
        if sums.is_empty() || terms(builder, &sums, [&instruction]) <= BLOCK {
            builder.push(instruction);
            continue;
        }
        let subtotals = Subtotals::declare(builder, &sums, known.has_few_blocks);
        let room = builder.integer(Type::I32, BLOCK);
        let cascade = Cascade { sums, subtotals, room: builder.variable("room", room) };
        cascade.cut_whole(builder, instruction, known);
        cascade.subtotals.finish(builder);
    }
    builder.close(outer, block.result)
}

/// The sums of `f32` that a loop adds to, and that outlast it.
pub fn open_sums(function: &Function, repeat: &For) -> Vec<Object> {
    let steps = open_reductions(&repeat.body).into_iter();
    let sums = steps.filter(|step| step.combiner == Combiner::SUM).map(|step| step.variables[0]);
    let outer = repeat.body.free_objects();
    let of_units = repeat.body.walk().flat_map(|it| matrix_sums(&it.op)).copied();
    let sums = sums.chain(of_units.filter(|sum| outer.contains(sum))).unique();
    sums.filter(|&sum| function[sum].element.scalar == Scalar::F32).collect()
}

/// A matrix unit rounds each of these once in a step, so that counts as one term.
fn matrix_sums(op: &Op) -> &[Object] {
    if let Op::MatrixStep(step) = op { &step.sums } else { &[] }
}

/// The most terms that some code can add to any one of the sums.
fn terms<'i>(
    function: &Function,
    sums: &[Object],
    code: impl IntoIterator<Item = &'i Instruction>,
) -> u32 {
    let mut counts = HashMap::<Object, u32>::default();
    let mut pending = code.into_iter().map(|instruction| (instruction, 1u32)).collect_vec();
    while let Some((Instruction { op, .. }, mut times)) = pending.pop() {
        let stepped =
            if let Op::Accumulate(step) = op { &step.variables[..1] } else { matrix_sums(op) };
        for &sum in stepped {
            let count = counts.entry(sum).or_default();
            *count = count.saturating_add(times);
        }
        if let Op::For(repeat) = op {
            let most = if repeat.kind == ForKind::Short { SHORT } else { u32::MAX };
            times = times.saturating_mul(most_trips(function, repeat).unwrap_or(most));
        }
        let within = op.blocks().into_iter().flat_map(|block| &block.instructions);
        pending.extend(within.map(|instruction| (instruction, times)));
    }
    sums.iter().filter_map(|sum| counts.get(sum).copied()).max().unwrap_or(0)
}

/// A join has a loop over shares whose number only the launch knows, but which are few.
fn most_trips(function: &Function, repeat: &For) -> Option<u32> {
    let end = function.as_formula(repeat.end)?.ceiling()?;
    let span = (i128::from(end) - function.as_integer(repeat.start)?).max(0);
    Some(u32::try_from(span).ok()?.div_ceil(repeat.step as u32))
}

/// The sums of one nest of loops.
struct Cascade {
    sums: Vec<Object>,
    subtotals: Subtotals,
    /// The terms that this block still has room for.
    room: Object,
}

/// Nested loops that hold all the steps of some code.
#[derive(PartialEq)]
struct Ranges {
    /// Innermost first.
    ranges: Vec<Range>,
    /// The terms in one iteration of the innermost.
    terms: u32,
}

impl Ranges {
    /// Those in all its iterations, and at least one, if the launch knows them.
    fn all_terms(&self, function: &Function) -> Option<Formula> {
        self.ranges.iter().try_fold(Formula::from(i64::from(self.terms)), |terms, range| {
            Some(range.count(function)?.apply(Operator::Max, 1).apply(Operator::Mul, terms))
        })
    }
}

impl Cascade {
    /// Whether it has over a block of terms.
    fn is_long(&self, function: &Function, instruction: &Instruction) -> bool {
        !instruction.op.blocks().is_empty() && terms(function, &self.sums, [instruction]) > BLOCK
    }

    /// Appends the outermost loop. If no other needs cutting, its strips are the blocks.
    fn cut_whole(&self, builder: &mut Builder, instruction: Instruction, known: Known) {
        let within = instruction.as_for().and_then(|repeat| self.box_within(builder, repeat));
        let fits = |terms: &Formula| {
            terms.as_constant().is_some_and(|it| it <= BLOCK.into())
                || (known.holds)(&terms.clone().apply(Operator::Le, i64::from(BLOCK)))
        };
        let Some(terms) = within.and_then(|it| it.all_terms(builder)).filter(fits) else {
            return self.cut(builder, instruction);
        };
        let Op::For(repeat) = instruction.op else { unreachable!("it is a loop") };
        let fitting = Formula::from(i64::from(BLOCK)).apply(Operator::Div, terms);
        let turns = builder.launch(Type::I32, fitting.apply(Operator::Add, 1));
        Range::of(&repeat).in_strips_with(
            builder,
            turns,
            |builder, strip| strip.run(builder, repeat),
            |builder| self.subtotals.end_block(builder),
        );
    }

    /// Appends a long instruction, with the loops that make it so in strips.
    fn cut(&self, builder: &mut Builder, mut instruction: Instruction) {
        if let Some(Ranges { ranges, terms }) =
            instruction.as_for().and_then(|repeat| self.box_within(builder, repeat))
        {
            let Op::For(repeat) = instruction.op else { unreachable!("it is a loop") };
            let terms = builder.integer(Type::I32, terms);
            return self.strips(builder, repeat, &ranges, terms);
        }
        for block in instruction.op.blocks_mut() {
            let outer = builder.open();
            let short = block.instructions.iter().filter(|it| !self.is_long(builder, it));
            if let added @ 1.. = terms(builder, &self.sums, short) {
                let added = builder.integer(Type::I32, added);
                self.spend(builder, added);
            }
            for inner in mem::take(&mut block.instructions) {
                match self.is_long(builder, &inner) {
                    true => self.cut(builder, inner),
                    false => builder.push(inner),
                }
            }
            *block = builder.close(outer, block.result);
        }
        builder.push(instruction);
    }

    /// The long ranges within a loop, if it has none, or if the whole of it could be run for one
    /// strip of them after another.
    fn box_within(&self, function: &Function, repeat: &For) -> Option<Ranges> {
        let within = self.ranges(function, &repeat.body)?;
        let is_box = || {
            let defined = repeat.body.walk().filter_map(Instruction::defines).chain([repeat.index]);
            let defined: HashSet<_> = defined.collect();
            let mut bounds = within.ranges.iter().flat_map(|range| [range.start, range.end]);
            let steps = open_reductions(&repeat.body);
            !bounds.any(|bound| defined.contains(&bound))
                && steps.iter().all(|step| self.sums.contains(&step.variables[0]))
                && is_reorderable(function, &repeat.body)
        };
        (within.ranges.is_empty() || is_box()).then_some(within)
    }

    /// `None` if the steps of a block are not all in the same long loops, or else all in none.
    fn ranges(&self, function: &Function, block: &Block) -> Option<Ranges> {
        let (long, short): (Vec<_>, Vec<_>) =
            block.instructions.iter().partition(|it| self.is_long(function, it));
        match (&long[..], terms(function, &self.sums, short)) {
            ([], terms) => Some(Ranges { ranges: Vec::new(), terms }),
            ([only], 0) => {
                let arms = only.op.blocks().into_iter().map(|arm| self.ranges(function, arm));
                let mut arms = arms.filter(|arm| arm.as_ref().is_none_or(|arm| arm.terms > 0));
                let mut within = arms.all_equal_value().ok()??;
                within.ranges.extend(only.as_for().map(Range::of));
                Some(within)
            }
            _ => None,
        }
    }

    /// Cuts the `inner` ranges of a box, and then its outermost loop, into strips of about a block
    /// of terms. One iteration of the first has `terms`.
    fn strips(&self, builder: &mut Builder, mut repeat: For, inner: &[Range], terms: Value) {
        let block = builder.integer(Type::I32, BLOCK);
        let fitting = builder.exact(Div, block, terms);
        let fitting = builder.exact_by(Max, fitting, 1);
        // A whole strip overfills a block, so one that leaves room was the last.
        let turns = builder.exact_by(Add, fitting, 1);
        let Some((range, rest)) = inner.split_first() else {
            return Range::of(&repeat).in_strips(builder, turns, |builder, strip| {
                strip.run(builder, repeat);
                let taken = strip.turns(builder, turns);
                let added = builder.exact(Mul, taken, terms);
                let (room, zero) = (self.spend(builder, added), builder.i32(0));
                let has_room = builder.compare(Comparison::Ge, room, zero);
                builder.when(has_room, |builder| builder.run(Op::Break));
                self.subtotals.end_block(builder);
                builder.assign(self.room, block);
            });
        };
        let taken = range.turns(builder, fitting);
        let taken = builder.exact_by(Max, taken, 1);
        let terms = builder.exact(Mul, taken, terms);
        range.in_strips(builder, turns, |builder, strip| {
            self.narrow(builder, &mut repeat.body, rest.len(), strip);
            self.strips(builder, repeat, rest, terms);
        });
    }

    /// Gives a strip to the long loops of a box that have `depth` others around them in `block`.
    fn narrow(&self, function: &Function, block: &mut Block, depth: usize, strip: Range) {
        let holds_steps = |it: &&mut Instruction| terms(function, &self.sums, [&**it]) > 0;
        for Instruction { op, .. } in block.instructions.iter_mut().filter(holds_steps) {
            match op {
                Op::For(repeat) if depth == 0 => {
                    (repeat.start, repeat.end) = (strip.start, strip.end)
                }
                Op::For(repeat) => self.narrow(function, &mut repeat.body, depth - 1, strip),
                _ => op
                    .blocks_mut()
                    .into_iter()
                    .for_each(|arm| self.narrow(function, arm, depth, strip)),
            }
        }
    }

    /// Counts some terms, and gives the room that they leave.
    fn spend(&self, builder: &mut Builder, terms: Value) -> Value {
        let before = builder.read(self.room);
        let after = builder.binary(Sub, before, terms);
        builder.assign(self.room, after);
        builder.read(self.room)
    }
}
