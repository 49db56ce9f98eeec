//! Which loops a fault could keep alive, and who can leave each.
//!
//! A loop may wait for what a faulting work-item never wrote, or count up to what it wrote instead,
//! in this kernel or in an earlier one. Where work-items go on after a fault, a loop with a bad
//! bound may also fault billions of times in a row.

use super::faults::can_fault;
use super::termination::{Pace, pace};
use super::watchdog::PATIENCE;
use super::{is_collective, is_loop};
use crate::analysis::Uniformity;
use crate::builtin::Effect;
use crate::ir::{Block, ForKind, Function, Instruction, ObjectKind, Op};

/// When a loop asks whether there has been a fault.
#[derive(Clone, Copy, PartialEq)]
pub enum Watch {
    Never,
    /// A bound can only be spoilt by a fault that came before it.
    OnEntry,
    /// In each iteration, and each work-item for itself.
    Alone,
    /// As it goes, for the whole group, since barriers rely on its running in step.
    Together,
}

/// One for each loop of a kernel, in source order. `goes_on` says that a work-item outlives a fault.
pub fn watches(function: &Function, body: &Block, goes_on: bool) -> Vec<Watch> {
    let outlives_faults = goes_on && body.walk().any(|it| can_fault(function, &it.op));
    // Even an input is suspect after an `assert` about it has failed.
    let is_suspect = |op: &Op| match op {
        _ if outlives_faults && can_fault(function, op) => true,
        Op::Load(access) => {
            let data = &function[access.object];
            data.kind != ObjectKind::Private && (outlives_faults || data.is_writable())
        }
        Op::Builtin(builtin, _) => !matches!(builtin.effect(), Effect::Pure | Effect::WorkItem),
        _ => false,
    };
    let runs = Uniformity::across_runs(function, body, is_suspect);
    let group = goes_on.then(|| Uniformity::of(function, body));
    let mut survey = Survey { function, outlives_faults, runs, watches: Vec::new() };
    survey.block(body, group.as_ref());
    survey.watches
}

struct Survey<'f> {
    function: &'f Function,
    outlives_faults: bool,
    /// What is the same whether or not there has been a fault.
    runs: Uniformity,
    watches: Vec<Watch>,
}

impl Survey<'_> {
    /// `group` is `None` where no barrier depends on what the work-items do.
    fn block(&mut self, block: &Block, group: Option<&Uniformity>) {
        for instruction in &block.instructions {
            let mut group = group;
            if is_loop(instruction) {
                group = group.filter(|group| self.holds_together(group, instruction));
                self.watches.push(self.watch(instruction, group.is_some()));
            }
            instruction.op.blocks().into_iter().for_each(|inner| self.block(inner, group));
        }
    }

    /// Whether a loop has a barrier, or sets a variable that one could depend on.
    fn holds_together(&self, group: &Uniformity, repeat: &Instruction) -> bool {
        let (function, outer) = (self.function, repeat.op.blocks()[0].free_objects());
        let mut written = repeat.walk().flat_map(|it| it.op.written(function));
        repeat.walk().any(is_collective)
            || written.any(|it| {
                function[it].kind == ObjectKind::Private
                    && group.holds_the_same(it)
                    && outer.contains(&it)
            })
    }

    fn watch(&self, instruction: &Instruction, is_together: bool) -> Watch {
        let function = self.function;
        let pace = match &instruction.op {
            Op::For(repeat)
                if matches!(repeat.kind, ForKind::Short | ForKind::Unrolled)
                    || function.trip_count(repeat).is_some_and(|trips| trips <= PATIENCE) =>
            {
                Pace::Brief
            }
            Op::Loop(body) => pace(function, body),
            _ => Pace::Counted,
        };
        let faults =
            self.outlives_faults && instruction.walk().any(|it| can_fault(function, &it.op));
        match pace {
            Pace::Brief => Watch::Never,
            Pace::Counted if !faults && self.runs.is_in_step(instruction) => Watch::Never,
            _ if is_together => Watch::Together,
            _ if !faults && instruction.as_for().is_some() => Watch::OnEntry,
            _ => Watch::Alone,
        }
    }
}
