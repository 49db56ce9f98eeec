//! Says why two accesses might meet, and what would mend that.

use std::slice;

use foldhash::HashSet;
use itertools::{Itertools, iproduct};

use super::touch::{Kind, Touch};
use super::{Forall, Pair};
use crate::analysis::range::{Atom, Condition, Polynomial, Terms};
use crate::diagnostic::{Code, Diagnostic};
use crate::ir::{ForKind, Instruction, Object, Op};
use crate::types::Formula;

enum Cause {
    /// The work ran out before every pair had been compared.
    TooMany,
    /// They are apart if this holds of the arguments.
    Unstated(Formula),
    AtomicBesidePlain,
    /// The read is at the written index, until its edge mode moves it.
    Edge,
    /// Every iteration reads the same elements, which one of them writes.
    Pivot,
    Neighbour,
    TwoWrites,
    // The rest are of a write that meets itself.
    Lane,
    /// Nothing that the loop changes goes into the index.
    Unindexed,
    /// The index is loaded from this tensor, or kept in this variable.
    Loaded(Object),
    /// The index comes of an operation that the analysis does not follow.
    Opaque,
    Overlap,
}

impl<'f> Forall<'_, 'f> {
    pub(super) fn report(&mut self, touches: &[Touch<'f>], pair: Pair<'_, 'f>) -> Diagnostic {
        let ([write, other], function) = (pair, self.function);
        let tensor = &function[write.object];
        let (name, v) = (tensor.source_name(), function[self.repeat.index].name.as_deref());
        let v = v.unwrap_or("_");
        let cause = self.cause(touches, pair);
        let message =
            format!("two iterations of this `forall` might touch the same element of `{name}`");
        let error = Diagnostic::new(Code::Race, message);
        let [here, there] = pair.map(|touch| touch.instruction.span);
        let error = if here == there && other.kind == Kind::Write {
            error
                .label(here, format!("two values of `{v}` might both write one element here"))
                .label(tensor.span, "all iterations share this")
        } else {
            let verb = if other.kind == Kind::Read { "read" } else { "write" };
            error
                .label(here, format!("one value of `{v}` writes an element here"))
                .label(there, format!("another might {verb} it here"))
        };
        let error = error.hint(self.remedy(&cause, name, v));
        let is_plain = match cause {
            Cause::Unindexed => true,
            Cause::Neighbour | Cause::TwoWrites => self.are_shifted(pair),
            Cause::Unstated(_) | Cause::Edge | Cause::Lane => return error,
            _ => false,
        };
        if is_plain && !pair.iter().any(|touch| self.rests_on_data(touch)) {
            return error;
        }
        error.hint(format!(
            "if the indices never collide, say so with `#[allow(race)]` on the `forall` over `{v}`"
        ))
    }

    fn remedy(&self, cause: &Cause, name: &str, v: &str) -> String {
        match cause {
            Cause::TooMany => format!(
                "`{name}` has too many unlike accesses here to compare them all; write them as \
                 loops, or share them among several `forall`s"
            ),
            Cause::Unstated(test) => {
                format!("they are apart if `{test}`; if that always holds, add `require {test};`")
            }
            Cause::AtomicBesidePlain => "atomics may meet only other atomics; make both accesses \
                atomic, or move the plain one to a `forall` of its own"
                .into(),
            Cause::Edge => format!(
                "out of range, the edge mode reads another iteration's element; read \
                 `{name}.zero[…]`, or keep the index in range"
            ),
            Cause::Pivot => format!(
                "every value of `{v}` reads the same place; read it before the `forall`, or skip the \
                 iteration that writes it with `if {v} != …`"
            ),
            Cause::Neighbour => format!(
                "to read the old values, write to a `scratch` tensor and copy it back in a second \
                 `forall`; to read the new ones, loop over `{v}` with `for`"
            ),
            Cause::TwoWrites => {
                "give each iteration elements of its own, or put these writes in separate `forall`s"
                    .into()
            }
            Cause::Lane => format!(
                "a write to a lane is a write to its whole element; loop over `{v}` with `for`, or \
                 make the lanes an axis of `{name}`"
            ),
            Cause::Unindexed => format!(
                "the index does not depend on `{v}`; combine the values with a reduction such as \
                 `sum(… for {v} in …)`, or with an atomic such as `atomic_add`"
            ),
            Cause::Loaded(object) if self.function[*object].is_variable() => format!(
                "the index depends on `{}`, which changes in a loop; work it out from the loops' \
                 own variables instead",
                self.function[*object].source_name()
            ),
            Cause::Loaded(object) => format!(
                "the index depends on what is read from `{}`; where that may repeat, combine the \
                 values with an atomic such as `atomic_add`",
                self.function[*object].source_name()
            ),
            Cause::Opaque => format!(
                "the compiler cannot follow how the index is worked out; loop over the elements of \
                 `{name}` instead, and work out where each comes from"
            ),
            Cause::Overlap => format!(
                "different values of `{v}` can give the same index; loop over the elements of \
                 `{name}` instead, or combine the values with an atomic such as `atomic_add`"
            ),
        }
    }

    fn cause(&mut self, touches: &[Touch<'f>], pair @ [write, other]: Pair<'_, 'f>) -> Cause {
        if self.fuel.is_spent() {
            return Cause::TooMany;
        }
        if [write.kind, other.kind] == [Kind::Write, Kind::Read] && self.is_unindexed(other) {
            return Cause::Pivot;
        }
        if let Some(test) = self.missing_requirement(touches, pair) {
            return Cause::Unstated(test);
        }
        match [write.kind, other.kind] {
            [Kind::Atomic, _] | [_, Kind::Atomic] => Cause::AtomicBesidePlain,
            [_, Kind::Read] if self.as_written(write) == self.as_written(other) => Cause::Edge,
            [_, Kind::Read] => Cause::Neighbour,
            _ if write.instruction.span != other.instruction.span => Cause::TwoWrites,
            _ => match self.data_behind(&write.indices)[..] {
                [first, ..] => self.source(first).map_or(Cause::Opaque, Cause::Loaded),
                [] if !self.is_unindexed(write) => Cause::Overlap,
                [] if self.writes_lanes(write) => Cause::Lane,
                [] => Cause::Unindexed,
            },
        }
    }

    /// Whether an access ranges over the same elements in every iteration.
    fn is_unindexed(&mut self, touch: &Touch) -> bool {
        !self.roots(&touch.indices).contains(&self.index)
            && self.data_behind(&touch.indices).is_empty()
    }

    /// A condition on the arguments under which all the accesses are apart, and still happen.
    fn missing_requirement(
        &mut self,
        touches: &[Touch<'f>],
        pair: Pair<'_, 'f>,
    ) -> Option<Formula> {
        let hulls = pair.map(|touch| self.hull(slice::from_ref(touch)));
        let axes = 0..pair[0].indices.len();
        let gaps = axes.flat_map(|axis| self.gaps(pair, axis)).unique().collect_vec();
        let found = gaps.into_iter().find_map(|gap| {
            // A small bound on a size would do too, but is not what the author meant.
            gap.terms().iter().find(|term| !term.atoms.is_empty() && term.coefficient > 0)?;
            let condition = Condition::Natural(gap);
            let test =
                self.ranges.prover.atoms.test(&condition).filter(|it| self.can_require(it))?;
            self.supposed = Some(condition);
            let helps =
                self.separate(touches).is_ok() && !self.exclude_each_other(hulls.each_ref());
            helps.then_some(test)
        });
        self.supposed = None;
        found
    }

    /// Polynomials that are at least zero if, on this axis, the stride passes over all that one
    /// iteration touches, or one access keeps below the other.
    fn gaps(&mut self, pair: Pair, axis: usize) -> Vec<Polynomial> {
        let ideals = pair.map(|it| self.ranges.prover.atoms.unwrapped(&it.indices[axis], 32));
        let stride = ideals[0].split(self.index).0;
        let (outside, mut gaps) = (Terms::Outside(self.depth()), Vec::new());
        for (stride, [low, high]) in iproduct!([stride, 0.into()], [[0, 1], [1, 0]]) {
            let [below, above] = [low, high].map(|it| &ideals[it] - &stride * self.index);
            let tops = self.ranges.prover.greatest(pair[low].context, &below, outside);
            let bottoms = self.ranges.prover.least(pair[high].context, &above, outside);
            gaps.extend(tops.iter().zip(bottoms).next().map(|(top, low)| low + &stride - top - 1));
        }
        gaps
    }

    /// Whether a formula is free of the variables of stage loops.
    fn can_require(&self, formula: &Formula) -> bool {
        let loops = self.function.body.walk().filter_map(Instruction::as_for);
        let indices = loops.filter(|it| it.kind == ForKind::Stages).map(|it| it.index);
        let mut variables = indices.filter_map(|index| self.function.as_formula(index));
        !variables.any(|it| it.symbols().iter().any(|name| formula.symbols().contains(name)))
    }

    /// The indices before any edge mode.
    fn as_written(&mut self, touch: &Touch) -> Vec<Polynomial> {
        let indices = touch.instruction.op.access().into_iter().flat_map(|it| &it.indices);
        indices.map(|index| self.ranges.form(index.value)).collect()
    }

    /// Whether it stores back an element that it loaded, with some lanes replaced.
    fn writes_lanes(&self, touch: &Touch) -> bool {
        let Op::Store(place, stored) = &touch.instruction.op else { return false };
        let definition = |value| self.repeat.body.walk().find(|it| it.result == Some(value));
        let is_old = |value| definition(value).is_some_and(|it| it.op.access() == Some(place));
        definition(*stored).is_some_and(|it| {
            matches!(it.op, Op::Insert { .. } | Op::Lanes(_)) && it.uses().any(is_old)
        })
    }

    /// Whether there is more to the place of an access, or to whether it happens, than is known.
    fn rests_on_data(&mut self, touch: &Touch) -> bool {
        let guards = self.ranges.prover.path(touch.context).flat_map(Condition::polynomials);
        let polynomials = guards.chain(&touch.indices).cloned().collect_vec();
        !self.data_behind(&polynomials).is_empty()
    }

    /// Whether the two are a constant distance from each other in one iteration.
    fn are_shifted(&self, [a, b]: Pair) -> bool {
        let mut distances = a.indices.iter().zip(&b.indices).map(|(a, b)| a - b);
        distances.all(|it| self.ranges.prover.atoms.unwrapped(&it, 32).as_constant().is_some())
    }

    /// What the iterations work some polynomials out from, other than the indices of loops.
    fn data_behind(&mut self, polynomials: &[Polynomial]) -> Vec<Atom> {
        let inner = self.repeat.body.walk().filter_map(Instruction::as_for);
        let indices: HashSet<_> = inner
            .chain([self.repeat])
            .filter_map(|it| self.ranges.form(it.index).as_atom())
            .collect();
        let is_data =
            |root: &Atom| !indices.contains(root) && !self.offsets.values().contains(root);
        self.roots(polynomials).into_iter().filter(is_data).collect()
    }

    /// The loop indices and data that differ between iterations, and that some polynomials rest on.
    fn roots(&self, polynomials: &[Polynomial]) -> Vec<Atom> {
        let atoms = &self.ranges.prover.atoms;
        let is_root = |&atom: &Atom| !self.is_shared(atom) && atoms.roots(atom) == [atom];
        atoms.behind(polynomials).into_iter().filter(is_root).collect()
    }

    /// The object that an atom is loaded from.
    fn source(&mut self, atom: Atom) -> Option<Object> {
        self.repeat.body.walk().find_map(|instruction| {
            let (access, result) = instruction.op.access().zip(instruction.result)?;
            let ty = self.function.ty(result);
            let mut lanes = (0..ty.lanes).filter(|_| ty.scalar.is_integer());
            lanes.any(|lane| self.ranges.lane(result, lane) == atom.into()).then_some(access.object)
        })
    }
}
