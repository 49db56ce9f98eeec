//! Splits an entry point into stages: functions that each become one or two dispatches.
//!
//! A value that a later stage needs is computed there again if it depends only on the arguments.
//! Otherwise it travels through a scratch tensor of rank 0.

mod carry;
mod operations;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::diagnostic::Span;
use crate::ir::{
    Block, For, ForKind, Function, Instruction, Object, ObjectKind, Op, Origin, Value,
};
use crate::signature::Scratch;
use crate::types::{FloatMode, Formula, Operator};

/// A top-level reduction with fewer steps than this is not worth a second dispatch.
const SMALL_REDUCTION: u32 = 1024;

/// As [`crate::signature::Step`], before the stages are compiled.
pub enum Part<S = Stage> {
    Allocate(Scratch),
    Stage(S),
    Repeat { variable: String, start: Formula, end: Formula, parts: Vec<Part<S>> },
}

/// Work that runs as a whole before the next begins.
#[derive(Clone)]
pub struct Stage {
    pub kind: StageKind,
    /// It has no parameters: its tensors and the values that no instruction defines are the host's.
    pub function: Function,
    pub span: Span,
}

/// What a stage's body is, after a prelude that has no effect but to fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StageKind {
    /// Code for one work-item.
    Serial,
    /// One parallel loop.
    Forall,
    /// One launch.
    Launch,
    /// The first reduction loop, which spans the device, then code for one work-item.
    Reduction,
}

impl<S> Part<S> {
    /// Every stage at any depth, in order.
    pub fn stages(parts: &[Self]) -> Vec<&S> {
        let stages = parts.iter().flat_map(|part| match part {
            Self::Allocate(_) => Vec::new(),
            Self::Stage(stage) => vec![stage],
            Self::Repeat { parts, .. } => Self::stages(parts),
        });
        stages.collect()
    }
}

impl Stage {
    /// What it does, in a few words.
    pub fn label(&self) -> String {
        match self.kind {
            StageKind::Serial => "serial code".into(),
            StageKind::Launch => "launch".into(),
            StageKind::Reduction => "reduction".into(),
            StageKind::Forall if let Some(target) = self.filled() => {
                format!("fill {}", self.function[target].name)
            }
            StageKind::Forall => {
                let names =
                    self.ranges().filter_map(|range| self.function[range.index].name.as_ref());
                format!("forall {}", names.format(", ")).trim_end().into()
            }
        }
    }

    /// The formulas that its code takes to fit an `i32`.
    pub fn sizes(&self) -> Vec<Formula> {
        let size = |value| size(&self.function, value);
        let mut sizes = self
            .ranges()
            .map(|range| size(range.end).apply(Operator::Sub, size(range.start)))
            .collect_vec();
        if let Some(Op::Launch { global, local, .. }) = self.work() {
            let groups = local.iter().flatten().copied().chain(std::iter::repeat(1));
            sizes.extend(
                global.iter().zip(groups).map(|(&global, group)| size(global).round_up(group)),
            );
        }
        sizes.into_iter().filter(|size| matches!(size, Formula::Apply(..))).unique().collect()
    }

    /// The floating-point operations in the source, unless that depends on the data.
    pub fn operations(&self) -> Option<Formula> {
        operations::count(&self.function, &self.function.body)
    }

    /// Whether simplifying has left nothing of the `forall` or `launch` that it was.
    pub fn is_idle(&self) -> bool {
        matches!(self.kind, StageKind::Forall | StageKind::Launch) && self.work().is_none()
    }

    /// The tensor that its `forall` only stores a constant in.
    fn filled(&self) -> Option<Object> {
        match &self.ranges().last()?.body.instructions[..] {
            [Instruction { op: Op::Store(access, value), .. }] => {
                self.function.as_constant(*value).map(|_| access.object)
            }
            _ => None,
        }
    }

    /// Its `forall` or `launch`.
    fn work(&self) -> Option<&Op> {
        let last = &self.function.body.instructions.last()?.op;
        let is_work = matches!(
            (self.kind, last),
            (StageKind::Forall, Op::For(_)) | (StageKind::Launch, Op::Launch { .. })
        );
        is_work.then_some(last)
    }

    /// The directly nested ranges of its `forall` whose bounds are known at launch.
    fn ranges(&self) -> impl Iterator<Item = &For> {
        let as_range =
            |op: &Op| matches!(op, Op::For(range) if is_launch_range(&self.function, range));
        let ops = std::iter::successors(self.work().filter(|op| as_range(op)), move |op| match &op
            .blocks()[0]
            .instructions[..]
        {
            [only] if as_range(&only.op) => Some(&only.op),
            _ => None,
        });
        ops.filter_map(|op| if let Op::For(range) = op { Some(range) } else { None })
    }
}

/// Whether a loop is parallel, with bounds that the host knows.
pub fn is_launch_range(function: &Function, range: &For) -> bool {
    range.kind.is_parallel()
        && [range.start, range.end].iter().all(|&it| function.as_formula(it).is_some())
}

/// The instructions of a stage, while they still belong to the entry point's function.
struct Group {
    kind: StageKind,
    block: Block,
    span: Span,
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
    let groups = splitter.split(body);
    carry::into_functions(&mut function, groups)
}

/// The names by which the host knows a parameter, or the parts of a launch value.
fn host_names(function: &Function, value: Value) -> Vec<String> {
    match &function[value].origin {
        Origin::Launch(formula) => formula.symbols().iter().map(ToString::to_string).collect(),
        _ => function[value].name.iter().cloned().collect(),
    }
}

/// What the host must allocate for a scratch object.
pub fn scratch_of(function: &Function, object: Object) -> Scratch {
    let data = &function[object];
    let extents = data.extents.iter().map(|&extent| size(function, extent)).collect();
    Scratch { name: data.name.clone(), element: data.element, extents }
}

/// The formula of a value that the checker has shown to be known at launch.
pub fn size(function: &Function, value: Value) -> Formula {
    function.as_formula(value).expect("the sizes of stages are known at launch")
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

    fn rename_apart(&mut self, scratch: Object) {
        let name = self.function[scratch].name.clone();
        let numbered = (2..).map(|number| format!("{name}.{number}"));
        let mut candidates = std::iter::once(name.clone()).chain(numbered);
        let fresh = candidates.find(|candidate| self.names.insert(candidate.clone()));
        self.function[scratch].name = fresh.expect("there is no end of numbers");
    }

    /// The positions of the reductions that should span the device. Private objects cannot pass
    /// from one dispatch to the next, so none but its own accumulators may be alive across one.
    fn device_reductions(&self, block: &Block) -> HashSet<usize> {
        let mut last_use = HashMap::default();
        for (position, instruction) in block.instructions.iter().enumerate() {
            last_use
                .extend(instruction.walk().flat_map(|i| i.op.objects()).map(|&o| (o, position)));
        }
        let mut alive = Vec::new();
        let mut positions = HashSet::default();
        for (position, instruction) in block.instructions.iter().enumerate() {
            alive.retain(|object| last_use[object] >= position);
            match &instruction.op {
                Op::Declare { object, .. }
                    if self.function[*object].kind == ObjectKind::Private =>
                {
                    alive.push(*object);
                }
                Op::For(repeat) if self.is_worth_spreading(repeat) => {
                    let own = super::accumulate::accumulators(&repeat.body);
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
        super::accumulate::may_regroup(self.function, repeat, self.float)
            && (repeat.body.has_loop() || !is_small)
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
    let own = super::accumulate::accumulators(reduction.op.blocks()[0]);
    let declares_own =
        |i: &mut Instruction| matches!(i.op, Op::Declare { object, .. } if own.contains(&object));
    serial_tail(parts).map_or_else(Vec::new, |tail| tail.extract_if(.., declares_own).collect())
}
