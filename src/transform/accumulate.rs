//! The steps of reductions: when they may be regrouped, how, and what they finally become.

use foldhash::HashSet;
use itertools::Itertools;

use crate::builtin::Effect;
use crate::ir::{
    Accumulation, BinaryOp, Block, Builder, Comparison, For, ForKind, Function, Object, ObjectKind,
    Op, Reducer, Renaming, Value,
};
use crate::types::{Constant, FloatMode, Type};

/// Replaces every accumulation with a read, an operation and an assignment.
pub fn lower_accumulations(function: &mut Function) {
    function.rewrite(|builder, instruction| {
        let Op::Accumulate(step) = instruction.op else { return builder.push(instruction) };
        let partial = Partial::of(&step);
        let so_far = partial.read(builder);
        let element: Vec<_> =
            [step.value].into_iter().chain(step.position.map(|(_, at)| at)).collect();
        for (variable, value) in
            partial.variables().zip(partial.combine(builder, &so_far, &element))
        {
            builder.assign(variable, value);
        }
    });
}

/// One step of each reduction whose accumulator is declared outside `block`.
pub fn open_reductions(block: &Block) -> Vec<Accumulation> {
    let outer: HashSet<_> = block.free_objects().into_iter().collect();
    let steps = block.walk().filter_map(|instruction| match &instruction.op {
        Op::Accumulate(step) if outer.contains(&step.accumulator) => Some(step.clone()),
        _ => None,
    });
    steps.unique_by(|step| step.accumulator).collect()
}

/// The variables of [`open_reductions`].
pub fn accumulators(block: &Block) -> Vec<Object> {
    open_reductions(block).iter().flat_map(|step| Partial::of(step).variables()).collect()
}

/// Whether a loop is a reduction whose iterations may run in any order and grouping.
pub fn may_regroup(function: &Function, repeat: &For, float: FloatMode) -> bool {
    if repeat.kind != ForKind::Reduction {
        return false;
    }
    let steps = open_reductions(&repeat.body);
    let rounds = |step: &Accumulation| {
        matches!(step.reducer, Reducer::Sum | Reducer::Product)
            && function.ty(step.value).scalar.is_float()
    };
    let (own, outer) = (accumulators(&repeat.body), repeat.body.free_objects());
    let is_ordered = |op: &Op| {
        matches!(op, Op::Builtin(call, _) if matches!(call.effect(), Effect::Collective | Effect::Print))
            || op.written(function).iter().any(|o| outer.contains(o) && !own.contains(o))
    };
    let must_round_in_order = float == FloatMode::Strict && steps.iter().any(rounds);
    !must_round_in_order && !repeat.body.walk().any(|instruction| is_ordered(&instruction.op))
}

/// Where a reduction, or a share of one, keeps its result so far.
#[derive(Clone, Copy, Debug)]
pub struct Partial {
    pub reducer: Reducer,
    pub accumulator: Object,
    pub position: Option<Object>,
}

impl Partial {
    pub fn of(step: &Accumulation) -> Self {
        let position = step.position.map(|(variable, _)| variable);
        Self { reducer: step.reducer, accumulator: step.accumulator, position }
    }

    /// The accumulator, then the position if there is one.
    pub fn variables(self) -> impl Iterator<Item = Object> {
        [self.accumulator].into_iter().chain(self.position)
    }

    /// Declares another share of the same reduction, with nothing in it yet.
    pub fn fresh(self, builder: &mut Builder) -> Self {
        self.fresh_as(builder, builder[self.accumulator].element)
    }

    /// As [`Self::fresh`], with another number of lanes.
    pub fn fresh_as(self, builder: &mut Builder, ty: Type) -> Self {
        let mut declare = |like: Object, initial| {
            let (name, initial) = (builder[like].name.clone(), builder.constant(initial));
            builder.array(name, ObjectKind::Private, builder.ty(initial), &[], Some(initial))
        };
        let nowhere =
            Constant::integer(Type::I32.with_lanes(ty.lanes), Accumulation::NOWHERE.into());
        Self {
            reducer: self.reducer,
            accumulator: declare(self.accumulator, self.reducer.identity(ty)),
            position: self.position.map(|position| declare(position, nowhere)),
        }
    }

    /// Makes copies of code accumulate into `share` instead.
    pub fn redirect(self, share: Self, renaming: &mut Renaming) {
        renaming.objects.extend(self.variables().zip(share.variables()));
    }

    /// The values of [`Self::variables`].
    pub fn read(self, builder: &mut Builder) -> Vec<Value> {
        self.variables().map(|variable| builder.read(variable)).collect()
    }

    /// Joins two results of the form that [`Self::read`] gives.
    pub fn combine(self, builder: &mut Builder, so_far: &[Value], next: &[Value]) -> Vec<Value> {
        let compares = builder.ty(next[0]).scalar.is_float() || self.position.is_some();
        let better = match self.reducer {
            Reducer::Min if compares => Comparison::Lt,
            Reducer::Max if compares => Comparison::Gt,
            reducer => return vec![builder.binary(reducer.operator(), so_far[0], next[0])],
        };
        // The result so far is never NaN, so one comparison skips NaN, and costs less than `fmax`.
        let mut wins = builder.compare(better, next[0], so_far[0]);
        if self.position.is_some() {
            let ties = builder.compare(Comparison::Eq, next[0], so_far[0]);
            let is_earlier = builder.compare(Comparison::Lt, next[1], so_far[1]);
            let wins_tie = builder.binary(BinaryOp::And, ties, is_earlier);
            wins = builder.binary(BinaryOp::Or, wins, wins_tie);
        }
        next.iter().zip(so_far).map(|(&next, &so_far)| builder.select(wins, next, so_far)).collect()
    }

    /// Joins the lanes of a result.
    pub fn combine_lanes(self, builder: &mut Builder, mut result: Vec<Value>) -> Vec<Value> {
        while let half @ 1.. = builder.ty(result[0]).lanes / 2 {
            let [low, high] = [0, half].map(|first| {
                result.iter().map(|&all| builder.swizzle(all, first..first + half)).collect_vec()
            });
            result = self.combine(builder, &low, &high);
        }
        result
    }

    /// Takes in what [`Self::read`] gave for another share.
    pub fn add(self, builder: &mut Builder, share: &[Value]) {
        builder.run(Op::Accumulate(Accumulation {
            reducer: self.reducer,
            accumulator: self.accumulator,
            value: share[0],
            position: self.position.map(|variable| (variable, share[1])),
        }));
    }
}
