//! The steps of reductions: when they may be regrouped, how, and what they finally become.

use std::array;

use foldhash::HashSet;
use itertools::Itertools;

use crate::builtin::Effect;
use crate::ir::{
    Accumulation, Block, Builder, Combiner, For, ForKind, Function, Object, Op, Renaming, Value,
};
use crate::types::{FloatMode, Type};

/// Replaces every accumulation with a read, an operation and an assignment.
pub fn lower_accumulations(function: &mut Function) {
    function.rewrite(|builder, instruction| {
        let Op::Accumulate(step) = instruction.op else { return builder.push(instruction) };
        let partial = Partial::of(&step);
        let so_far = partial.read(builder);
        let joined = partial.combine(builder, &so_far, &step.values);
        for (variable, value) in partial.variables().zip(joined) {
            builder.assign(variable, value);
        }
    });
}

/// One step of each reduction whose variables are declared outside `block`.
pub fn open_reductions(block: &Block) -> Vec<Accumulation> {
    let outer: HashSet<_> = block.free_objects().into_iter().collect();
    let steps = block.walk().filter_map(|instruction| match &instruction.op {
        Op::Accumulate(step) if outer.contains(&step.variables[0]) => Some(step.clone()),
        _ => None,
    });
    steps.unique_by(|step| step.variables[0]).collect()
}

/// The variables of [`open_reductions`].
pub fn accumulators(block: &Block) -> Vec<Object> {
    open_reductions(block).into_iter().flat_map(|step| step.variables).collect()
}

/// Whether some reduction in a block has vectors for its terms.
pub fn reduces_vectors(function: &Function, block: &Block) -> bool {
    block
        .walk()
        .any(|it| matches!(&it.op, Op::Accumulate(step) if function.ty(step.values[0]).is_vector()))
}

/// Whether a loop is a reduction whose iterations may run in any order and grouping.
pub fn may_regroup(function: &Function, repeat: &For, float: FloatMode) -> bool {
    if repeat.kind != ForKind::Reduction {
        return false;
    }
    let steps = open_reductions(&repeat.body);
    let shows_order = |step: &Accumulation| {
        step.combiner
            .shows_order(&step.values.iter().map(|&value| function.ty(value)).collect_vec())
    };
    let must_keep_order = float == FloatMode::Strict && steps.iter().any(shows_order);
    !must_keep_order && is_reorderable(function, &repeat.body)
}

/// Whether a loop's body does nothing that outlasts it, other than accumulate.
pub fn is_reorderable(function: &Function, body: &Block) -> bool {
    let (own, outer) = (accumulators(body), body.free_objects());
    let is_ordered = |op: &Op| {
        matches!(op, Op::Builtin(call, _) if matches!(call.effect(), Effect::Collective | Effect::Print))
            || op.written(function).iter().any(|o| outer.contains(o) && !own.contains(o))
    };
    !body.walk().any(|instruction| is_ordered(&instruction.op))
}

/// Where a reduction, or a share of one, keeps its result so far.
#[derive(Clone, Copy, Debug)]
pub struct Partial {
    pub combiner: &'static Combiner,
    variables: [Option<Object>; Combiner::MOST_FIELDS],
}

impl Partial {
    pub fn of(step: &Accumulation) -> Self {
        Self::new(step.combiner, step.variables.iter().copied())
    }

    fn new(combiner: &'static Combiner, mut variables: impl Iterator<Item = Object>) -> Self {
        Self { combiner, variables: array::from_fn(|_| variables.next()) }
    }

    /// One for each field of the result.
    pub fn variables(self) -> impl Iterator<Item = Object> {
        self.variables.into_iter().flatten()
    }

    /// The type of the first field. The others have as many lanes.
    pub fn ty(self, function: &Function) -> Type {
        function[self.variables[0].expect("a result has a field")].element
    }

    /// Declares another share of the same reduction, with nothing in it yet.
    pub fn fresh(self, builder: &mut Builder) -> Self {
        self.fresh_as(builder, self.ty(builder))
    }

    /// As [`Self::fresh`], with as many lanes as `ty` has.
    pub fn fresh_as(self, builder: &mut Builder, ty: Type) -> Self {
        let variables = self.variables().zip(self.combiner.identity()).map(|(like, identity)| {
            let (name, ty) =
                (builder[like].name.clone(), builder[like].element.with_lanes(ty.lanes));
            let initial = builder.constant(identity.constant(ty));
            builder.variable(name, initial)
        });
        Self::new(self.combiner, variables)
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
        self.combiner.emit(builder, so_far, next)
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
            combiner: self.combiner,
            variables: self.variables().collect(),
            values: share.into(),
        }));
    }
}
