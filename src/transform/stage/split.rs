//! Decides where one stage ends and the next begins.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::{Part, StageKind, carry, is_launch_range, scratch_of, size};
use crate::diagnostic::Span;
use crate::ir::{
    Access, Block, Builder, Edge, For, ForKind, Function, Instruction, Object, ObjectKind, Op,
    Origin, Value,
};
use crate::transform::accumulate::{accumulators, may_regroup};
use crate::types::FloatMode;

/// A top-level reduction with fewer steps than this is not worth a second dispatch.
const SMALL_REDUCTION: u32 = 1024;

/// The instructions of a stage, while they still belong to the entry point's function.
pub(super) struct Group {
    pub kind: StageKind,
    pub block: Block,
    pub span: Span,
}

pub fn split_stages(mut function: Function, float: FloatMode) -> Vec<Part> {
    let body = std::mem::take(&mut function.body);
    let mut splitter = Splitter { function: &mut function, float, names: HashSet::default() };
    let parameters =
        splitter.function.objects().filter(|&o| splitter.function[o].kind != ObjectKind::Scratch);
    splitter.names = parameters.map(|object| splitter.function[object].name.clone()).collect();
    let values =
        splitter.function.values().filter(|&v| splitter.function[v].origin != Origin::Computed);
    let names: Vec<_> = values.flat_map(|value| host_names(splitter.function, value)).collect();
    splitter.names.extend(names);
    let mut groups = splitter.split(body);
    splitter.share_variables(&mut groups);
    carry::into_functions(&mut function, groups)
}

/// The names by which the host knows a parameter, or the parts of a launch value.
fn host_names(function: &Function, value: Value) -> Vec<String> {
    match &function[value].origin {
        Origin::Launch(formula) => formula.symbols().iter().map(ToString::to_string).collect(),
        _ => function[value].name.iter().cloned().collect(),
    }
}

struct Splitter<'f> {
    function: &'f mut Function,
    float: FloatMode,
    /// The names that a scratch tensor cannot have, since the host knows something else by them.
    names: HashSet<String>,
}

impl Splitter<'_> {
    fn split(&mut self, block: Block) -> Vec<Part<Group>> {
        let wide = self.device_reductions(&block);
        let mut parts = Vec::new();
        for (position, instruction) in block.instructions.into_iter().enumerate() {
            let span = instruction.span;
            let group = |kind, instructions: Vec<_>| {
                Part::Stage(Group { kind, block: instructions.into(), span })
            };
            let part = match instruction.op {
                Op::Declare { object, .. } if self.function[object].kind == ObjectKind::Scratch => {
                    self.rename_apart(object);
                    Part::Allocate(scratch_of(self.function, object))
                }
                Op::Swap(pair) => Part::Swap(pair.map(|it| self.function[it].name.clone())),
                Op::For(For { kind: ForKind::Stages, index, start, end, body, .. }) => {
                    Part::Repeat {
                        variable: size(self.function, index).to_string(),
                        start: size(self.function, start),
                        end: size(self.function, end),
                        parts: self.split(body),
                    }
                }
                Op::For(ref range) if is_launch_range(self.function, range) => {
                    group(StageKind::Forall, vec![instruction])
                }
                Op::Launch { .. } => group(StageKind::Launch, vec![instruction]),
                _ if wide.contains(&position) => {
                    let mut instructions = take_declarations(&mut parts, &instruction);
                    instructions.push(instruction);
                    group(StageKind::Reduction, instructions)
                }
                _ => match serial_tail(&mut parts) {
                    Some(tail) => {
                        tail.push(instruction);
                        continue;
                    }
                    None => group(StageKind::Serial, vec![instruction]),
                },
            };
            parts.push(part);
        }
        parts
    }

    /// Makes a scratch tensor of each private object that more than one stage uses.
    fn share_variables(&mut self, parts: &mut Vec<Part<Group>>) {
        let outside = Part::stages(parts).into_iter().flat_map(|group| group.block.free_objects());
        let is_private = |&object: &Object| self.function[object].kind == ObjectKind::Private;
        let shared = outside.filter(is_private).unique().collect_vec();
        for &object in &shared {
            self.function[object].kind = ObjectKind::Scratch;
            self.rename_apart(object);
        }
        if !shared.is_empty() {
            self.store_initial_values(parts);
            parts.splice(
                ..0,
                shared.iter().map(|&it| Part::Allocate(scratch_of(self.function, it))),
            );
        }
    }

    /// Replaces the declarations of what are now scratch tensors.
    fn store_initial_values(&mut self, parts: &mut [Part<Group>]) {
        let mut replace = |builder: &mut Builder, instruction: Instruction| match instruction.op {
            Op::Declare { object, initial: Some(initial) } if builder[object].is_global() => {
                builder.each_element(object, &ForKind::Serial, |builder, indices| {
                    builder.store(Access::new(object, indices, Edge::Inside), initial);
                });
            }
            _ => builder.push(instruction),
        };
        for part in parts {
            match part {
                Part::Allocate(_) | Part::Swap(_) => {}
                Part::Repeat { parts, .. } => self.store_initial_values(parts),
                Part::Stage(Group { block, span, .. }) => {
                    *block = Builder::new(self.function, *span)
                        .rewrite(std::mem::take(block), &mut replace);
                }
            }
        }
    }

    fn rename_apart(&mut self, scratch: Object) {
        let name = self.function[scratch].name.clone();
        let numbered = (2..).map(|number| format!("{name}.{number}"));
        let mut candidates = std::iter::once(name.clone()).chain(numbered);
        let fresh = candidates.find(|candidate| self.names.insert(candidate.clone()));
        self.function[scratch].name = fresh.expect("there is no end of numbers");
    }

    /// The positions of the reductions that should span the device. An accumulator
    /// cannot pass from one stage to the next, so none but its own may be alive across one.
    fn device_reductions(&self, block: &Block) -> HashSet<usize> {
        let mut last_use = HashMap::default();
        for (position, instruction) in block.instructions.iter().enumerate() {
            last_use
                .extend(instruction.walk().flat_map(|i| i.op.objects()).map(|&o| (o, position)));
        }
        let bodies = block.instructions.iter().flat_map(|instruction| instruction.op.blocks());
        let all: HashSet<_> = bodies.flat_map(accumulators).collect();
        let mut alive = Vec::new();
        let mut positions = HashSet::default();
        for (position, instruction) in block.instructions.iter().enumerate() {
            alive.retain(|object| last_use[object] >= position);
            match &instruction.op {
                Op::Declare { object, .. } if all.contains(object) => alive.push(*object),
                Op::For(repeat) if self.is_worth_spreading(repeat) => {
                    let own = accumulators(&repeat.body);
                    if alive.iter().sorted().eq(own.iter().sorted()) {
                        positions.insert(position);
                    }
                }
                _ => {}
            }
        }
        positions
    }

    fn is_worth_spreading(&self, repeat: &For) -> bool {
        let is_small =
            self.function.trip_count(repeat).is_some_and(|trips| trips < SMALL_REDUCTION);
        may_regroup(self.function, repeat, self.float) && (repeat.body.has_loop() || !is_small)
    }
}

/// The last stage's instructions, if it ends in code for one work-item.
fn serial_tail(parts: &mut [Part<Group>]) -> Option<&mut Vec<Instruction>> {
    match parts.last_mut()? {
        Part::Stage(Group { kind: StageKind::Serial | StageKind::Reduction, block, .. }) => {
            Some(&mut block.instructions)
        }
        _ => None,
    }
}

/// Takes the declarations of a reduction's accumulators out of the stage before it.
fn take_declarations(parts: &mut [Part<Group>], reduction: &Instruction) -> Vec<Instruction> {
    let own = accumulators(reduction.op.blocks()[0]);
    let declares_own =
        |i: &mut Instruction| matches!(i.op, Op::Declare { object, .. } if own.contains(&object));
    serial_tail(parts).map_or_else(Vec::new, |tail| tail.extract_if(.., declares_own).collect())
}
