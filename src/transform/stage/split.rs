//! Decides where one stage ends and the next begins.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::condition::Definitions;
use super::serial::serial_form;
use super::{Part, StageKind, carry, is_launch_range, scratch_of, size};
use crate::diagnostic::Span;
use crate::ir::{
    Access, Block, Builder, Edge, For, ForKind, Function, Instruction, Object, ObjectData,
    ObjectKind, Op, Origin, Value,
};
use crate::signature::Condition;
use crate::transform::accumulate::{accumulators, may_regroup};
use crate::types::{FloatMode, Formula, Scalar, Type};

/// The instructions of a stage, while they still belong to the entry point's function.
pub(super) struct Group {
    pub kind: StageKind,
    pub block: Block,
    pub span: Span,
}

/// Without `has_serial_forms`, a loop's [second form](super::serial) is left out. It still takes its
/// number, so that tuning means the same stages under any flags.
pub fn split_stages(mut function: Function, float: FloatMode, has_serial_forms: bool) -> Vec<Part> {
    let definitions = Definitions::of(&function);
    let body = std::mem::take(&mut function.body);
    let (names, flag, is_beside_serial_form) = Default::default();
    let mut splitter = Splitter {
        function: &mut function,
        float,
        has_serial_forms,
        is_beside_serial_form,
        definitions,
        names,
        flag,
    };
    let parameters =
        splitter.function.objects().filter(|&o| splitter.function[o].kind != ObjectKind::Scratch);
    splitter.names = parameters.map(|object| splitter.function[object].name.clone()).collect();
    let values =
        splitter.function.values().filter(|&v| splitter.function[v].origin != Origin::Computed);
    let names: Vec<_> = values.flat_map(|value| host_names(splitter.function, value)).collect();
    splitter.names.extend(names);
    let groups = splitter.split(body, 0);
    let groups = splitter.share_variables(groups);
    without_dead_arms(carry::into_functions(&mut function, groups))
}

fn without_dead_arms(parts: Vec<Part>) -> Vec<Part> {
    let live = parts.into_iter().flat_map(|mut part| {
        for (inner, _) in part.inner_mut() {
            *inner = without_dead_arms(std::mem::take(inner));
        }
        match part {
            Part::If { condition: Condition::Formula(Formula::Constant(0)), otherwise, .. } => {
                otherwise
            }
            _ => vec![part],
        }
    });
    live.collect()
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
    has_serial_forms: bool,
    is_beside_serial_form: bool,
    definitions: Definitions,
    /// Where a stage leaves a condition for the host to read.
    flag: Option<Object>,
    /// The names that a scratch tensor cannot have, since the host knows something else by them.
    names: HashSet<String>,
}

impl Splitter<'_> {
    /// A `break` in the block is to leave this many of the host's `loops`.
    fn split(&mut self, block: Block, loops: u32) -> Vec<Part<Group>> {
        let block = self.without_results(block);
        let wide = self.device_reductions(&block);
        let mut parts = Vec::new();
        for (position, instruction) in block.instructions.into_iter().enumerate() {
            if let Some(either) = self.with_serial_form(&instruction, loops) {
                parts.push(either);
                continue;
            }
            let (span, is_control) = (instruction.span, self.is_control(&instruction));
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
                        parts: self.turn(body),
                    }
                }
                Op::Loop(body) if is_control => Part::Loop(self.turn(body)),
                Op::Break => Part::Break(loops),
                Op::Continue => Part::Break(1),
                Op::If { condition, then, otherwise } if is_control => Part::If {
                    condition: self.condition(&mut parts, condition, span),
                    then: self.split(then, loops),
                    otherwise: self.split(otherwise, loops),
                },
                Op::For(ref range) if is_launch_range(self.function, range) => {
                    group(StageKind::Forall, vec![instruction])
                }
                Op::Launch { .. } => group(StageKind::Launch, vec![instruction]),
                Op::For(ref repeat) if self.is_fold_worth_spreading(repeat) => {
                    group(StageKind::Fold, vec![instruction])
                }
                _ if wide.contains(&position) => {
                    let mut instructions = take_declarations(&mut parts, &instruction);
                    instructions.push(instruction);
                    group(StageKind::Reduction, instructions)
                }
                _ => {
                    push_serial(&mut parts, instruction);
                    continue;
                }
            };
            parts.push(part);
        }
        parts
    }

    /// A choice between a loop's two forms, if it has a second. The loops within it then need none.
    fn with_serial_form(&mut self, repeat: &Instruction, loops: u32) -> Option<Part<Group>> {
        if self.is_beside_serial_form || !self.function.holds_stages(repeat) {
            return None;
        }
        let (is_short, block) = serial_form(self.function, repeat)?;
        let then = vec![Part::Stage(Group { kind: StageKind::Serial, block, span: repeat.span })];
        self.is_beside_serial_form = true;
        let otherwise = self.split(vec![repeat.clone()].into(), loops);
        self.is_beside_serial_form = false;
        let is_short = if self.has_serial_forms { is_short } else { 0.into() };
        Some(Part::If { condition: Condition::Formula(is_short), then, otherwise })
    }

    /// Whether it is a branch or a loop that the host must run.
    fn is_control(&self, instruction: &Instruction) -> bool {
        matches!(instruction.op, Op::If { .. } | Op::Loop(_))
            && (self.function.holds_stages(instruction) || instruction.escapes())
    }

    /// The body of a host's loop. Hosts have no `continue`, so that leaves a loop that runs once.
    fn turn(&mut self, body: Block) -> Vec<Part<Group>> {
        if !body.jumps(&Op::Continue) {
            return self.split(body, 1);
        }
        let mut once = self.split(body, 2);
        once.push(Part::Break(1));
        vec![Part::Loop(once)]
    }

    /// The host's branches have no value, so each leaves its own in a variable.
    fn without_results(&mut self, block: Block) -> Block {
        let mut instructions = Vec::new();
        for mut instruction in block.instructions {
            let Some(result) = instruction.result.filter(|_| self.is_control(&instruction)) else {
                instructions.push(instruction);
                continue;
            };
            let mut builder = Builder::new(self.function, instruction.span);
            let zero = builder.zero(builder.ty(result));
            let chosen = builder.variable("chosen", zero);
            for arm in instruction.op.blocks_mut() {
                let value = arm.result.take().filter(|_| arm.falls_through());
                let keep = builder.block(|it| value.into_iter().for_each(|v| it.assign(chosen, v)));
                arm.instructions.extend(keep.instructions);
            }
            builder.run(instruction.op);
            builder.define(result, Op::Load(Access::variable(chosen)));
            instructions.extend(builder.finish().instructions);
        }
        instructions.into()
    }

    /// What the host is to test. Unless it can work that out, the last of `parts` sets a flag.
    fn condition(&mut self, parts: &mut Vec<Part<Group>>, value: Value, span: Span) -> Condition {
        if let Some(formula) = self.definitions.formula(self.function, value) {
            return Condition::Formula(formula);
        }
        let flag = self.flag.unwrap_or_else(|| {
            let (name, kind, extents) = ("condition".into(), ObjectKind::Scratch, Vec::new());
            let data = ObjectData { name, kind, element: Type::I32, extents, span };
            let flag = self.function.add_object(data);
            self.rename_apart(flag);
            flag
        });
        self.flag = Some(flag);
        let mut builder = Builder::new(self.function, span);
        let holds = builder.convert(value, Scalar::I32);
        builder.assign(flag, holds);
        builder.finish().instructions.into_iter().for_each(|it| push_serial(parts, it));
        Condition::Flag { flag: self.function[flag].name.clone(), log: None }
    }

    /// Makes a scratch tensor of each private object that more than one stage uses.
    fn share_variables(&mut self, parts: Vec<Part<Group>>) -> Vec<Part<Group>> {
        let outside = Part::stages(&parts).into_iter().flat_map(|group| group.block.free_objects());
        let is_private = |&object: &Object| self.function[object].kind == ObjectKind::Private;
        let shared = outside.filter(is_private).unique().collect_vec();
        for &object in &shared {
            self.function[object].kind = ObjectKind::Scratch;
            self.rename_apart(object);
        }
        let allocations = shared.iter().chain(&self.flag);
        let mut all =
            allocations.map(|&it| Part::Allocate(scratch_of(self.function, it))).collect_vec();
        all.extend(Part::map(parts, |group| Some(self.store_initial_values(group))));
        all
    }

    /// Replaces the declarations of what are now scratch tensors.
    fn store_initial_values(&mut self, group: Group) -> Group {
        let mut replace = |builder: &mut Builder, instruction: Instruction| match instruction.op {
            Op::Declare { object, initial: Some(initial) } if builder[object].is_global() => {
                builder.each_element(object, &ForKind::Serial, |builder, indices| {
                    builder.store(Access::new(object, indices, Edge::Inside), initial);
                });
            }
            _ => builder.push(instruction),
        };
        let block = Builder::new(self.function, group.span).rewrite(group.block, &mut replace);
        Group { block, ..group }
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
        may_regroup(self.function, repeat, self.float) && self.function.is_long(repeat)
    }

    fn is_fold_worth_spreading(&self, repeat: &For) -> bool {
        let ForKind::Fold(fold) = &repeat.kind else { return false };
        fold.may_regroup(self.function, &repeat.body, self.float) && self.function.is_long(repeat)
    }
}

/// Adds code for one work-item to the last stage if it can, and otherwise as a new one.
fn push_serial(parts: &mut Vec<Part<Group>>, instruction: Instruction) {
    let (span, mut block) = (instruction.span, Block::from(vec![instruction]));
    block.serialise_folds();
    match serial_tail(parts) {
        Some(tail) => tail.extend(block.instructions),
        None => parts.push(Part::Stage(Group { kind: StageKind::Serial, block, span })),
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
