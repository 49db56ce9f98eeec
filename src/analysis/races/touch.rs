//! The accesses of a loop, each as the element that it touches.

use std::collections::BTreeMap;

use foldhash::HashSet;
use itertools::Itertools;

use super::Forall;
use crate::analysis::range::{Atom, Condition, Context, Interval, Polynomial};
use crate::builtin::Effect;
use crate::ir::{Edge, Index, Instruction, Object, Op, Value};
use crate::types::{Operator, Scalar};

/// One access to an object that the iterations share.
pub struct Touch<'f> {
    pub instruction: &'f Instruction,
    pub object: Object,
    pub kind: Kind,
    /// Where it lands, after any edge mode. It touches nothing unless these are in range.
    pub indices: Vec<Polynomial>,
    pub context: Context,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Write,
    Atomic,
    Read,
}

impl<'f> Forall<'_, 'f> {
    /// The accesses to each object that is declared outside the body and written within it. They
    /// are in order of kind, and then those of like form are neighbours.
    pub(super) fn shared_touches(&mut self) -> Vec<Vec<Touch<'f>>> {
        let (function, repeat) = (self.function, self.repeat);
        let written = repeat.body.walk().flat_map(|it| it.op.written(function));
        let guarded = written.filter(|&object| repeat.kind.forbids_race_on(object));
        let mut shared: BTreeMap<_, _> = guarded.map(|it| (it, Vec::new())).collect();
        for instruction in repeat.body.walk() {
            let accessed = instruction.op.access().map(|access| access.object);
            if let Op::Declare { object, .. } = instruction.op {
                shared.remove(&object);
            } else if let Some(object) = accessed.or(instruction.op.texel().map(|(image, _)| image))
                && let Some(touches) = shared.get_mut(&object)
            {
                let mut touch = self.touch(instruction, object);
                if let length @ 2.. = function.elements_touched(instruction)
                    && let Some(last) = touch.indices.last_mut()
                {
                    *last = &*last + self.offset(length);
                }
                touches.push(touch);
            }
        }
        shared.into_values().map(|touches| self.arranged(touches)).collect()
    }

    fn touch(&mut self, instruction: &'f Instruction, object: Object) -> Touch<'f> {
        let (op, context) = (&instruction.op, self.ranges.context(instruction));
        let kind = match op {
            Op::Load(_) => Kind::Read,
            Op::Builtin(builtin, _) if builtin.effect() == Effect::Atomic => Kind::Atomic,
            _ => Kind::Write,
        };
        let extents = &self.function[object].extents;
        let indices = match (op.access(), op.texel()) {
            (Some(access), _) => (access.indices.iter().zip(extents))
                .map(|(&index, &extent)| self.landing(index, extent, context))
                .collect(),
            (None, texel) => {
                let (_, coordinate) = texel.expect("it accesses the object");
                (0..extents.len() as u8).rev().map(|at| self.ranges.lane(coordinate, at)).collect()
            }
        };
        Touch { instruction, object, kind, indices, context }
    }

    /// Where its edge mode sends an index.
    fn landing(&mut self, index: Index, extent: Value, context: Context) -> Polynomial {
        let form = self.ranges.form(index.value);
        if matches!(index.edge, Edge::Inside | Edge::Fault | Edge::Fill(_)) {
            return form;
        }
        let extent = self.ranges.form(extent);
        let inside = Condition::between(0, &form, &extent - 1);
        if self.ranges.prover.holds(context, &inside) {
            return form;
        }
        let anywhere = self.unknown(Interval::of(Scalar::I32));
        let atoms = &mut self.ranges.prover.atoms;
        match index.edge {
            Edge::Clamp => {
                let raised = atoms.apply(Operator::Max, &form, &0.into());
                atoms.apply(Operator::Min, &raised, &(extent - 1))
            }
            Edge::Wrap => atoms.apply(Operator::CeilDiv, &-&form, &extent) * extent + form,
            _ => atoms.choice(&inside, form, anywhere.into()),
        }
    }

    /// Any one of the places in a run of elements.
    fn offset(&mut self, length: u8) -> Atom {
        let (within, depth) = (Interval::new(0, i128::from(length) - 1), self.depth());
        let atoms = &mut self.ranges.prover.atoms;
        *self.offsets.entry(length).or_insert_with(|| atoms.unknown(within, depth))
    }

    /// Sorts them, and drops any that repeats another or a write, which meets all that it would.
    fn arranged(&self, mut touches: Vec<Touch<'f>>) -> Vec<Touch<'f>> {
        let shape = |index: &Polynomial| -> Vec<Vec<Atom>> {
            let ideal = self.ranges.prover.atoms.unwrapped(index, 32);
            let terms = ideal.terms().iter().rev().filter(|term| !term.atoms.is_empty());
            terms.map(|term| term.atoms.to_vec()).collect()
        };
        touches.sort_by_cached_key(|it| (it.kind, it.indices.iter().map(shape).collect_vec()));
        let mut seen = HashSet::default();
        touches.retain(|touch| {
            let key = |kind| (kind, touch.indices.clone(), touch.context);
            !seen.contains(&key(Kind::Write)) && seen.insert(key(touch.kind))
        });
        touches
    }

    /// A number that each iteration chooses for itself.
    pub(super) fn unknown(&mut self, interval: Interval) -> Atom {
        let depth = self.depth();
        self.ranges.prover.atoms.unknown(interval, depth)
    }
}
