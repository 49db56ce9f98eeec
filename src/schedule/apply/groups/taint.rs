//! What a cell that does not exist must not run.
//!
//! Such a cell repeats an iteration that does exist, so whatever it computes from inputs alone is as
//! safe as there, and faults only if that does. But it may not read what the stage writes, and takes
//! zero instead. All that follows from such a zero is tainted: nothing was proved about it.

use foldhash::HashSet;

use crate::ir::{Block, Function, Instruction, Object, ObjectKind, Op, Value};
use crate::schedule::survey::effects::{has_outward_effect, touches, written_outside};

pub struct Taint {
    /// The tensors and images that the stage writes.
    pub written: HashSet<Object>,
    values: HashSet<Value>,
    objects: HashSet<Object>,
}

impl Taint {
    /// Every cell must enter the loops for which `is_entered` holds.
    pub fn of(
        function: &Function,
        body: &Block,
        is_entered: &impl Fn(&Instruction) -> bool,
    ) -> Self {
        let (values, objects) = Default::default();
        let mut taint = Self { written: written_outside(function, body), values, objects };
        loop {
            let known = taint.values.len() + taint.objects.len();
            taint.enter(function, body, false, is_entered);
            if taint.values.len() + taint.objects.len() == known {
                return taint;
            }
        }
    }

    /// Whether only a cell that exists may run an instruction.
    pub fn needs_guard(&self, function: &Function, instruction: &Instruction) -> bool {
        has_outward_effect(function, instruction)
            || touches(instruction, &self.written)
            || self.is_risky(function, instruction, false)
    }

    /// `is_steered` says that something tainted decides whether, or how often, the block runs.
    fn enter(
        &mut self,
        function: &Function,
        block: &Block,
        is_steered: bool,
        is_entered: &impl Fn(&Instruction) -> bool,
    ) {
        for instruction in &block.instructions {
            match instruction.as_for().filter(|_| is_entered(instruction)) {
                Some(repeat) => {
                    let is_steered = is_steered || self.uses(instruction);
                    self.values.extend(is_steered.then_some(repeat.index));
                    self.enter(function, &repeat.body, is_steered, is_entered);
                }
                None => self.spread(
                    function,
                    instruction,
                    is_steered || self.needs_guard(function, instruction),
                ),
            }
        }
    }

    fn spread(&mut self, function: &Function, instruction: &Instruction, is_steered: bool) {
        let op = &instruction.op;
        let is_tainted = is_steered
            || self.uses(instruction)
            || op.objects().iter().any(|it| self.objects.contains(it));
        for inner in op.blocks().into_iter().flat_map(|block| &block.instructions) {
            self.spread(function, inner, is_tainted);
        }
        if is_tainted {
            self.values.extend(instruction.defines());
            self.objects.extend(op.written(function));
        }
    }

    fn uses(&self, instruction: &Instruction) -> bool {
        instruction.uses().any(|value| self.values.contains(&value))
    }

    fn is_risky(&self, function: &Function, instruction: &Instruction, is_steered: bool) -> bool {
        let is_tainted = is_steered || self.uses(instruction);
        let is_harmless = match &instruction.op {
            Op::Declare { .. } | Op::Accumulate(_) | Op::If { .. } => true,
            Op::Load(place) | Op::Store(place, _)
                if function[place.object].kind == ObjectKind::Private =>
            {
                place.indices.iter().all(|index| !is_steered && !self.values.contains(&index.value))
            }
            op => op.is_speculable(function),
        };
        let mut within = instruction.op.blocks().into_iter().flat_map(|block| &block.instructions);
        (is_tainted && !is_harmless)
            || within.any(|inner| self.is_risky(function, inner, is_tainted))
    }
}
