//! A reduction over the whole device: many partial results, then one dispatch that joins them.

use std::mem;

use itertools::Itertools;

use super::{Scheduled, Work};
use crate::diagnostic::Span;
use crate::ir::{
    Access, Block, Builder, Edge, For, ForKind, Function, Object, ObjectData, ObjectKind, Op, Value,
};
use crate::signature::Scratch;
use crate::transform::accumulate::{Partial, may_regroup, open_reductions};
use crate::transform::stage::{Stage, StageKind, scratch_of};
use crate::types::{FloatMode, Type};

/// A stage taken apart around its reduction.
pub struct Spread {
    function: Function,
    span: Span,
    /// Declares the accumulators, and has no other effect.
    prelude: Block,
    reduction: For,
    epilogue: Block,
}

/// The two kernels of a spread reduction, before their own scheduling.
pub struct Halves {
    pub partial: Function,
    pub join: Function,
    scratch: Vec<Scratch>,
}

/// Where the kernel that makes partial results leaves them.
pub struct Slots {
    variables: Vec<(Object, Object)>,
}

impl Slots {
    /// Stores the accumulators as one of the partial results.
    pub fn fill(&self, builder: &mut Builder, slot: Value) {
        for &(variable, slots) in &self.variables {
            let value = builder.read(variable);
            builder.store(Access::new(slots, [slot], Edge::Inside), value);
        }
    }
}

impl Spread {
    /// Gives the stage back if it is only serial code.
    pub fn of(mut stage: Stage, float: FloatMode) -> Result<Self, Box<Stage>> {
        let instructions = &stage.function.body.instructions;
        let is_quiet = |op: &Op| op.is_pure() || matches!(op, Op::Load(_) | Op::Declare { .. });
        let found = instructions.iter().find_position(|instruction| !is_quiet(&instruction.op));
        let Some((position, Op::For(reduction))) =
            found.map(|(position, found)| (position, found.op.clone()))
        else {
            return Err(Box::new(stage));
        };
        if stage.kind != StageKind::Reduction || !may_regroup(&stage.function, &reduction, float) {
            return Err(Box::new(stage));
        }
        let mut prelude = mem::take(&mut stage.function.body);
        let epilogue = prelude.instructions.drain(position..).skip(1).collect_vec().into();
        Ok(Self { function: stage.function, span: stage.span, prelude, reduction, epilogue })
    }

    /// `share` must run one of `count` shares of the reduction, and fill its slot.
    pub fn into_halves(self, count: u32, share: impl FnOnce(&mut Builder, For, &Slots)) -> Halves {
        let Self { mut function, span, prelude, reduction, epilogue } = self;
        let results = open_reductions(&reduction.body).iter().map(Partial::of).collect_vec();
        let count = function.launch(Type::I32, i64::from(count).into());
        let variables = results.iter().flat_map(|result| result.variables()).enumerate().map(
            |(number, variable)| {
                let (name, kind) = (format!("partial.{number}"), ObjectKind::Scratch);
                (
                    variable,
                    function.add_object(ObjectData {
                        name,
                        kind,
                        extents: vec![count],
                        ..function[variable].clone()
                    }),
                )
            },
        );
        let slots = Slots { variables: variables.collect() };
        let scratch =
            slots.variables.iter().map(|&(_, slots)| scratch_of(&function, slots)).collect();

        let mut partial = function.clone();
        let mut builder = Builder::new(&mut partial, span);
        builder.append(prelude.clone());
        share(&mut builder, reduction, &slots);
        partial.body = builder.finish();

        let mut builder = Builder::new(&mut function, span);
        builder.append(prelude);
        let (index, start) = (builder.computed(Type::I32, Some("slot".into())), builder.i32(0));
        let body = builder.block(|builder| {
            let mut slots =
                slots.variables.iter().map(|&(_, slots)| Access::new(slots, [index], Edge::Inside));
            for result in results {
                let share = slots
                    .by_ref()
                    .take(result.variables().count())
                    .map(|slot| builder.load(slot))
                    .collect_vec();
                result.add(builder, &share);
            }
        });
        builder.run(Op::For(For {
            kind: ForKind::Reduction,
            index,
            start,
            end: count,
            step: 1,
            body,
        }));
        builder.append(epilogue);
        function.body = builder.finish();
        Halves { partial, join: function, scratch }
    }
}

impl Halves {
    /// Runs `count` work-groups for the partial results, then one to join them.
    pub fn schedule(
        self,
        count: u32,
        [first, second]: [u32; 2],
        account: Vec<String>,
    ) -> Scheduled {
        let partial = Work::in_groups(self.partial, i64::from(count).into(), first);
        let join = Work { role: Some("join"), ..Work::in_groups(self.join, 1.into(), second) };
        Scheduled { scratch: self.scratch, ..Scheduled::new(vec![partial, join], account) }
    }
}
