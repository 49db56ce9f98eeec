//! A stage while it may still be fused, with what is known of it.

use itertools::Itertools;

use super::cost::is_long;
use super::graft::within_loops;
use super::run::Scope;
use super::touch::{Touch, touches};
use crate::analysis::range::{Condition, Ranges};
use crate::builtin::Effect;
use crate::ir::{Block, Edge, Function, Instruction, Op, Renaming, Value};
use crate::schedule::nest::{Axis, Nest};
use crate::transform::stage::{Lineage, Stage, StageKind, Temporary};
use crate::transform::{prove, simplify};
use crate::types::Type;

/// The most instructions and tensors in a stage that fusion makes.
const MOST_INSTRUCTIONS: usize = 1_200;
const MOST_TENSORS: usize = 24;

/// What prevents a step, as the end of a sentence about a tensor.
pub type Obstacle = &'static str;

pub struct Piece {
    /// What is scheduled if nothing more is fused with it.
    pub stage: Stage,
    /// The same, after what fusion needs has been proved without a launch condition.
    pub nest: Nest,
    pub touches: Vec<Touch>,
    pub can_fault: bool,
    /// Why it must stay as it is, if it must.
    pub pin: Option<Obstacle>,
}

impl Piece {
    pub fn new(stage: Stage, scope: &Scope) -> Self {
        let is_pinned = (scope.fusion.is_pinned)(&stage.lineage.key());
        let mut piece = Self::survey(stage, true, scope);
        let prints = |it: &Instruction| it.op.prints();
        piece.pin = match () {
            () if is_pinned || !piece.nest.hints.is_empty() => {
                Some("a stage that uses it has a schedule of its own")
            }
            () if piece.stage.kind == StageKind::Launch => Some("a `launch` runs as it is written"),
            () if piece.nest.body.walk().any(prints) => Some("a stage that uses it prints"),
            () => None,
        };
        piece
    }

    /// What was made of some `parents`, unless it is too large.
    pub fn made(
        nest: Nest,
        kind: StageKind,
        lineage: Lineage,
        parents: &[&Self],
        scope: &Scope,
    ) -> Result<Self, Obstacle> {
        let stage = into_stage(nest, kind, lineage);
        scope.fusion.context.trace.after("fusion", || &stage.function);
        let piece = Self::survey(stage, parents.iter().any(|it| it.can_fault), scope);
        let tensors = piece.touches.iter().map(|it| &it.tensor).unique().count();
        match piece.nest.body.walk().count() <= MOST_INSTRUCTIONS && tensors <= MOST_TENSORS {
            true => Ok(piece),
            false => Err("the fused stage would be too large"),
        }
    }

    fn survey(stage: Stage, may_fault: bool, scope: &Scope) -> Self {
        let mut proved = stage.clone();
        // A rim that has no producer left to take in is proved once, when it is scheduled.
        if may_fault || !stage.lineage.is_rim() || stage.scratch_names().next().is_some() {
            prove(&mut proved.function, scope.given, false);
            simplify(&mut proved.function);
        }
        let faults = if may_fault { faults(&proved.function, scope) } else { Vec::new() };
        let nest = Nest::with_folds(proved, &[]);
        let touches = touches(&nest, &faults.iter().flatten().copied().collect_vec());
        Self { stage, nest, touches, can_fault: !faults.is_empty(), pin: None }
    }

    pub fn is_forall(&self) -> bool {
        self.stage.kind == StageKind::Forall
    }

    pub fn touches_of<'p>(&'p self, tensor: &'p str) -> impl Iterator<Item = &'p Touch> {
        self.touches.iter().filter(move |it| it.tensor == tensor)
    }

    pub fn uses(&self, tensor: &str) -> bool {
        self.touches_of(tensor).next().is_some()
    }

    pub fn writes(&self, tensor: &str) -> bool {
        self.touches_of(tensor).any(|it| it.writes)
    }

    pub fn reads(&self, tensor: &str) -> bool {
        self.touches_of(tensor).any(|it| !it.writes)
    }

    /// The tensors that it writes, each once.
    pub fn outputs(&self) -> Vec<&str> {
        self.touches.iter().filter(|it| it.writes).map(|it| it.tensor.as_str()).unique().collect()
    }

    /// The tensors that both use, and either writes.
    pub fn conflicts<'p>(&'p self, other: &'p Self) -> Vec<&'p str> {
        let mut all = [self.outputs(), other.outputs()].concat();
        all.retain(|tensor| self.uses(tensor) && other.uses(tensor));
        all.into_iter().unique().collect()
    }

    /// Whether it would not show if the two ran in the other order.
    pub fn commutes_with(&self, other: &Self) -> bool {
        !(self.can_fault && other.can_fault) && self.conflicts(other).is_empty()
    }

    /// Whether an axis of each has the same range, and only equal iterations meet in memory.
    pub fn is_in_step(&self, other: &Self, axes: [usize; 2]) -> bool {
        let is_apart = |tensor: &str| {
            let all = [self, other].into_iter().zip(axes);
            let all = all.flat_map(|(it, axis)| it.touches_of(tensor).map(move |it| (it, axis)));
            let all = all.collect_vec();
            (0..all[0].0.dimensions.len()).any(|dimension| {
                let own = |&(touch, axis): &(&Touch, _)| {
                    touch.dimensions.get(dimension)?.own_element(axis)
                };
                matches!(all.iter().map(own).all_equal_value(), Ok(Some(_)))
            })
        };
        self.has_range_of(other, axes) && self.conflicts(other).into_iter().all(is_apart)
    }

    pub fn has_range_of(&self, other: &Self, [own, others]: [usize; 2]) -> bool {
        let both = self.nest.axes.get(own).zip(other.nest.axes.get(others));
        both.is_some_and(|(a, b)| (&a.start, &a.end) == (&b.start, &b.end))
    }

    pub fn long_loops(&self) -> usize {
        self.nest.body.walk().filter(|it| is_long(&self.nest.function, &it.op)).count()
    }

    /// Whether a long loop reads one value along some axis and another along a different one. The
    /// rules tile such a stage, and need its axes as they are.
    pub fn is_product(&self) -> bool {
        let operands = self.touches.iter().filter(|it| it.is_in_long_loop && !it.writes);
        let axes = 0..self.nest.axes.len();
        let leads =
            |a: &Touch, b: &Touch| axes.clone().any(|it| a.moves_with(it) && !b.moves_with(it));
        let operands = operands.collect_vec();
        operands.iter().any(|a| operands.iter().any(|b| leads(a, b) && leads(b, a)))
    }

    /// Whether it updates memory atomically, which the rules may privatise only in a stage apart.
    pub fn has_atomics(&self) -> bool {
        let mut ops = self.nest.body.walk().map(|it| &it.op);
        ops.any(|op| matches!(op, Op::Builtin(..)) && op.access().is_some())
    }
}

/// The results of the instructions that can fault. An edge mode can, unless its axis has an element.
fn faults(function: &Function, scope: &Scope) -> Vec<Option<Value>> {
    let mut suspects = function.body.walk().filter(|it| it.op.can_fault(function)).collect_vec();
    // An image's coordinates have checks of their own by now.
    let is_texel = |op: &Op| matches!(op, Op::Builtin(call, _) if matches!(call.effect(), Effect::ImageRead | Effect::ImageWrite));
    suspects.retain(|it| !is_texel(&it.op));
    if suspects.iter().any(|it| matches!(it.op, Op::Load(_))) {
        let mut ranges = Ranges::of_stage(function, scope.given, false);
        suspects.retain(|instruction| {
            let Op::Load(access) = &instruction.op else { return true };
            let context = ranges.context(instruction);
            let mut axes = access.indices.iter().zip(&function[access.object].extents);
            axes.any(|(index, &extent)| match index.edge {
                Edge::Inside | Edge::Fill(_) => false,
                Edge::Fault => true,
                _ => {
                    let is_occupied = Condition::Natural(ranges.form(extent) - 1);
                    !ranges.prover.holds(context, &is_occupied)
                }
            })
        });
    }
    suspects.into_iter().map(|it| it.result).collect()
}

/// The stage, in a function that has nothing but what it uses.
fn into_stage(mut nest: Nest, kind: StageKind, lineage: Lineage) -> Stage {
    if kind == StageKind::Forall && nest.axes.is_empty() {
        nest.axes.push(Axis::counting(nest.function.computed(Type::I32, None), 1.into()));
    }
    let (span, hints, temporaries) = (nest.span, nest.hints.clone(), nest.temporaries.clone());
    let mut whole = nest.into_function(|builder, axes, body: Block| {
        let loops = within_loops(builder, axes, hints, body);
        builder.append(loops);
    });
    simplify(&mut whole);
    let (mut function, mut renaming) = (Function::new(&whole.name), Renaming::default());
    function.body = renaming.import(&whole, &whole.body, &mut function);
    let temporaries = temporaries
        .into_iter()
        .filter_map(|it| Some(Temporary { tensor: *renaming.objects.get(&it.tensor)?, ..it }));
    Stage { kind, function, span, temporaries: temporaries.collect(), lineage }
}
