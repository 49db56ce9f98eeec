//! Finds the stages that version 1 of the tuning file means.
//!
//! It counted them as the first release made them. There a branch, a `while`, and a loop in or around a
//! helper were serial code, whatever they held, while any other loop with a reduction ran on the host.

use std::collections::BTreeMap;

use crate::diagnostic::{CallId, Span};
use crate::ir::{ForKind, Instruction, Op};
use crate::transform::stage::{Part, Stage, StageKind};

/// Each tunable stage's key today, by its key then. The parts must not be fused yet.
pub fn keys_since_version_1(parts: &[Part]) -> BTreeMap<String, String> {
    let mut count = Count::default();
    count.parts(parts);
    count.keys
}

#[derive(Default)]
struct Count {
    keys: BTreeMap<String, String>,
    stages: usize,
    /// Whether the last stage takes any serial code that follows.
    is_open: bool,
}

impl Count {
    fn parts(&mut self, parts: &[Part]) {
        for part in parts {
            match part {
                Part::Stage(stage) => self.stage(stage),
                Part::Allocate(_) | Part::Swap(_) => self.is_open = false,
                Part::Repeat { parts, .. } if had_stages(parts) => self.apart(|it| it.parts(parts)),
                Part::If { .. } if let Some(whole) = beside_serial_form(part) => self.parts(whole),
                _ => self.serial_code(),
            }
        }
    }

    fn stage(&mut self, Stage { kind, function, lineage, .. }: &Stage) {
        if *kind != StageKind::Serial {
            self.stages += 1;
            self.keys.insert(self.stages.to_string(), lineage.key());
            self.is_open = *kind == StageKind::Reduction;
        }
        let code = function.body.instructions.iter();
        for instruction in code.filter(|_| matches!(kind, StageKind::Serial | StageKind::Reduction))
        {
            if was_stage_loop(instruction) {
                self.apart(Self::serial_code);
            } else if instruction.walk().any(|it| !it.op.written(function).is_empty()) {
                self.serial_code();
            }
        }
    }

    fn serial_code(&mut self) {
        self.stages += usize::from(!self.is_open);
        self.is_open = true;
    }

    fn apart(&mut self, count: impl FnOnce(&mut Self)) {
        self.is_open = false;
        count(self);
        self.is_open = false;
    }
}

/// The counted loop, if this is the choice between it and its serial form.
fn beside_serial_form(part: &Part) -> Option<&[Part]> {
    match part.inner()[..] {
        [[Part::Stage(Stage { kind: StageKind::Serial, .. })], whole @ [Part::Repeat { .. }]] => {
            Some(whole)
        }
        _ => None,
    }
}

/// Whether the kernel's own text has a stage in the body of a loop.
fn had_stages(parts: &[Part]) -> bool {
    parts.iter().any(|part| match part {
        Part::Stage(stage) => stage.kind != StageKind::Serial && is_kernels_own(stage.span),
        Part::Allocate(_) | Part::Swap(_) => true,
        Part::Repeat { parts, .. } => had_stages(parts),
        _ => beside_serial_form(part).is_some_and(had_stages),
    })
}

/// Whether it is a loop around reductions that are now too short to be stages.
fn was_stage_loop(instruction: &Instruction) -> bool {
    let Some(repeat) = instruction.as_for().filter(|it| it.kind == ForKind::Serial) else {
        return false;
    };
    repeat.body.instructions.iter().any(|inner| {
        matches!(&inner.op, Op::For(it) if it.kind == ForKind::Reduction && is_kernels_own(inner.span))
            || was_stage_loop(inner)
    })
}

fn is_kernels_own(span: Span) -> bool {
    span.call == CallId::default()
}
