//! Splits an entry point into stages: functions that each become one or two dispatches.
//!
//! A value that a later stage needs is computed there again if it depends only on the arguments.
//! Otherwise it travels through a scratch tensor, as does a `var` that several stages use.

mod carry;
mod condition;
mod lineage;
mod operations;
mod part;
mod serial;
mod shrink;
mod split;
mod temporary;

pub use lineage::Lineage;
pub use part::Part;
pub use shrink::shrink_scratch;
pub use split::split_stages;
pub use temporary::{Temporary, fixed_axes, for_each_place, picks_part, places};

use itertools::Itertools;

use crate::diagnostic::Span;
use crate::ir::{Access, For, ForKind, Function, Instruction, Object, ObjectKind, Op, Value};
use crate::signature::Scratch;
use crate::types::{Formula, Operator};

/// Work that runs as a whole before the next begins.
#[derive(Clone)]
pub struct Stage {
    pub kind: StageKind,
    /// It has no parameters: its tensors and the values that no instruction defines are the host's.
    pub function: Function,
    pub span: Span,
    /// The scratch tensors that each of its variants must allocate.
    pub temporaries: Vec<Temporary>,
    pub lineage: Lineage,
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
    /// One `reduce` or `scan`, which spans the device.
    Fold,
}

impl Stage {
    /// What it does, in a few words.
    pub fn label(&self) -> String {
        let work = self.work_in_words();
        match self.lineage.sources() {
            _ if self.lineage.is_rim() => format!("rim of {work}"),
            [_, _, ..] if work == "forall" => "fused stages".into(),
            [_, _, ..] => format!("fused {work}"),
            _ => work,
        }
    }

    fn work_in_words(&self) -> String {
        match self.kind {
            StageKind::Serial => "serial code".into(),
            StageKind::Launch => "launch".into(),
            StageKind::Fold if self.is_scan() => "scan".into(),
            StageKind::Reduction | StageKind::Fold => "reduction".into(),
            StageKind::Forall if let Some((verb, target)) = self.chore() => {
                format!("{verb} {}", self.function[target].source_name())
            }
            StageKind::Forall => {
                let names =
                    self.ranges().filter_map(|range| self.function[range.index].name.as_ref());
                format!("forall {}", names.format(", ")).trim_end().into()
            }
        }
    }

    /// The length of each range of a `forall`, which is negative if its ends cross.
    pub fn counts(&self) -> impl Iterator<Item = Formula> {
        let size = |value| size(&self.function, value);
        self.ranges().map(move |range| size(range.end).apply(Operator::Sub, size(range.start)))
    }

    pub fn has_hints(&self) -> bool {
        self.ranges()
            .any(|it| matches!(&it.kind, ForKind::Parallel { hints, .. } if !hints.is_empty()))
    }

    /// The formulas that its code takes to fit an `i32`.
    pub fn sizes(&self) -> Vec<Formula> {
        let (size, mut sizes) = (|value| size(&self.function, value), self.counts().collect_vec());
        if let Some(Op::Launch { global, local, .. }) = self.work() {
            let groups = local.iter().flatten().copied().chain(std::iter::repeat(1));
            sizes.extend(
                global.iter().zip(groups).map(|(&global, group)| size(global).round_up(group)),
            );
        }
        if self.kind == StageKind::Serial {
            // A loop that the host would have counted must refuse the same ranges.
            let loops = self.function.body.walk().filter_map(Instruction::as_for);
            let ends = loops.flat_map(|it| [it.start, it.end]);
            sizes.extend(ends.filter_map(|end| self.function.as_formula(end)));
        }
        sizes.into_iter().filter(|size| matches!(size, Formula::Apply(..))).unique().collect()
    }

    /// The names of the scratch tensors that it uses.
    pub fn scratch_names(&self) -> impl Iterator<Item = &str> {
        let used = self.function.body.free_objects().into_iter().map(|it| &self.function[it]);
        used.filter(|it| it.kind == ObjectKind::Scratch).map(|it| it.name.as_str())
    }

    /// The floating-point operations in the source, unless that depends on the data.
    pub fn operations(&self) -> Option<Formula> {
        operations::count(&self.function, &self.function.body)
    }

    /// Whether simplifying has left nothing of the `forall` or `launch` that it was.
    pub fn is_idle(&self) -> bool {
        matches!(self.kind, StageKind::Forall | StageKind::Launch) && self.work().is_none()
    }

    fn is_scan(&self) -> bool {
        let fold = self.function.body.instructions.last().and_then(Instruction::as_fold);
        let parts = fold.and_then(|(repeat, fold)| fold.parts(&self.function, &repeat.body));
        parts.is_some_and(|parts| !parts.output.is_empty())
    }

    /// What it does to which tensor, if that is only to store a constant, or to copy a parameter to
    /// or from the scratch tensor that stands in for it.
    fn chore(&self) -> Option<(&'static str, Object)> {
        let name = |access: &Access| self.function[access.object].source_name();
        match &self.ranges().last()?.body.instructions[..] {
            [Instruction { op: Op::Store(to, value), .. }] => {
                self.function.as_constant(*value).map(|_| ("fill", to.object))
            }
            [Instruction { op: Op::Load(from), .. }, Instruction { op: Op::Store(to, _), .. }] => {
                (from.object != to.object && name(from) == name(to)).then_some(("copy", to.object))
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
