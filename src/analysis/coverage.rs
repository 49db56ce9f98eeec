//! Finds the tensors and images that are written in full before they are read.
//!
//! It follows the boxes of elements that are certainly written. A box that a loop moves along one
//! axis by its own length grows to cover the loop, and boxes that meet end to end are joined.

use std::collections::BTreeMap;

use foldhash::HashSet;
use itertools::Itertools;

use super::range::{Atom, Condition, Context, Polynomial, Ranges};
use crate::builtin::Effect;
use crate::ir::{Block, Edge, For, ForKind, Function, Instruction, Object, ObjectKind, Op, Value};
use crate::types::Formula;

/// The most boxes that are remembered for one object in one block.
const MAX_BOXES: usize = 32;

/// Those of the `candidates` whose first contents can never be seen, by the code or by the host.
pub fn overwritten(
    function: &Function,
    given: &[Formula],
    candidates: &[Object],
) -> HashSet<Object> {
    let ranges = Ranges::of_entry(function, given);
    let unread = candidates.iter().copied().collect();
    let mut coverage =
        Coverage { function, ranges, unread, whole: HashSet::default(), scopes: Vec::new() };
    coverage.block(&function.body, Context::default());
    let is_hidden = |&object: &Object| function[object].kind == ObjectKind::Scratch;
    coverage.unread.into_iter().filter(|it| is_hidden(it) || coverage.whole.contains(it)).collect()
}

/// For each axis, the first index and the one after the last.
type Region = Vec<[Polynomial; 2]>;
type Written = BTreeMap<Object, Vec<Region>>;

struct Coverage<'f> {
    function: &'f Function,
    ranges: Ranges<'f>,
    /// The candidates of which nothing has been read that might not have been written.
    unread: HashSet<Object>,
    /// Those that are all written by the end.
    whole: HashSet<Object>,
    /// What each of the blocks around has written so far.
    scopes: Vec<Written>,
}

impl Coverage<'_> {
    /// What a block has written whichever way it is left.
    fn block(&mut self, block: &Block, context: Context) -> Written {
        self.scopes.push(Written::new());
        let mut certain = None;
        for instruction in &block.instructions {
            if certain.is_none() && instruction.escapes() {
                certain = self.scopes.last().cloned();
            }
            for (object, regions) in self.instruction(instruction) {
                regions.into_iter().for_each(|region| self.add(object, region));
            }
        }
        let is_outermost = self.scopes.len() == 1;
        for object in self.scopes.last().into_iter().flat_map(Written::keys).copied().collect_vec()
        {
            let all = self.all_of(object);
            if is_outermost && self.is_written(object, &all, context) {
                self.whole.insert(object);
            }
        }
        let written = self.scopes.pop().expect("it was pushed above");
        certain.unwrap_or(written)
    }

    fn instruction(&mut self, instruction: &Instruction) -> Written {
        let context = self.ranges.context(instruction);
        match &instruction.op {
            Op::If { then, otherwise, .. } => {
                let (mut written, other) =
                    (self.block(then, context), self.block(otherwise, context));
                for (object, regions) in &mut written {
                    regions
                        .retain(|region| other.get(object).is_some_and(|it| it.contains(region)));
                }
                written
            }
            Op::For(repeat) => self.repeat(repeat, context),
            Op::Launch { global, body, .. } => self.launch(global, body, context),
            Op::Loop(body) => {
                self.block(body, context);
                Written::new()
            }
            Op::Swap(pair) => {
                for &object in pair {
                    let all = self.all_of(object);
                    if !self.is_written(object, &all, context) {
                        self.unread.remove(&object);
                    }
                }
                Written::new()
            }
            op => {
                let Some((object, region)) = self.region(instruction) else {
                    return Written::new();
                };
                let is_whole_write = match op {
                    Op::Store(access, value) => {
                        access.skip == 0
                            && self
                                .function
                                .ty(*value)
                                .lanes
                                .is_multiple_of(self.function[object].element.lanes)
                    }
                    Op::Builtin(builtin, _) if builtin.effect() == Effect::ImageWrite => true,
                    _ => {
                        if !self.is_written(object, &region, context) {
                            self.unread.remove(&object);
                        }
                        false
                    }
                };
                is_whole_write.then(|| (object, vec![region])).into_iter().collect()
            }
        }
    }

    /// The elements of a candidate that an instruction may touch.
    fn region(&mut self, instruction: &Instruction) -> Option<(Object, Region)> {
        let (access, texel) = (instruction.op.access(), instruction.op.texel());
        let object = access.map(|access| access.object).or(texel.map(|(image, _)| image))?;
        if !self.unread.contains(&object) {
            return None;
        }
        let mut region = self.all_of(object);
        for (dimension, range) in region.iter_mut().rev().enumerate() {
            let first = match (access.and_then(|it| it.indices.iter().nth_back(dimension)), texel) {
                (Some(index), _)
                    if matches!(index.edge, Edge::Inside | Edge::Fault | Edge::Fill(_)) =>
                {
                    self.ranges.form(index.value)
                }
                (_, Some((_, coordinate))) => self.ranges.lane(coordinate, dimension as u8),
                _ => continue,
            };
            // If an index wraps, a write is outside the box, and a read is in it only if the write
            // of the same index was.
            let first = self.ranges.prover.atoms.unwrapped(&first, 32);
            let length =
                if dimension == 0 { self.function.elements_touched(instruction) } else { 1 };
            *range = [first.clone(), first + i128::from(length)];
        }
        Some((object, region))
    }

    fn all_of(&mut self, object: Object) -> Region {
        self.function[object]
            .extents
            .iter()
            .map(|&extent| [0.into(), self.ranges.form(extent)])
            .collect()
    }

    /// Whether all of a region that is inside the object has been written.
    fn is_written(&mut self, object: Object, region: &Region, context: Context) -> bool {
        let all = self.all_of(object);
        let prover = &mut self.ranges.prover;
        let mut known = self.scopes.iter().filter_map(|scope| scope.get(&object)).flatten();
        known.any(|known| {
            itertools::izip!(known, region, &all).all(|([from, to], wanted, all)| {
                [wanted, all].iter().any(|[start, end]| {
                    prover.is_natural(context, &(start - from))
                        && prover.is_natural(context, &(to - end))
                })
            })
        })
    }

    fn add(&mut self, object: Object, mut region: Region) {
        let regions =
            self.scopes.last_mut().expect("code is in a block").entry(object).or_default();
        while let Some((position, joined)) =
            regions.iter().enumerate().find_map(|(at, it)| Some((at, join(it, &region)?)))
        {
            regions.remove(position);
            region = joined;
        }
        if regions.len() < MAX_BOXES && !region.iter().flatten().any(Polynomial::is_lost) {
            regions.push(region);
        }
    }

    fn repeat(&mut self, repeat: &For, context: Context) -> Written {
        let written = self.block(&repeat.body, context);
        if repeat.kind == ForKind::Stages || repeat.body.jumps(&Op::Break) {
            return Written::new();
        }
        let index = self.ranges.form(repeat.index).as_atom().expect("a loop's index is an atom");
        let bounds = [repeat.start, repeat.end].map(|bound| self.ranges.form(bound));
        self.sweep(written, &[(index, bounds)], context)
    }

    /// The extra work-items of a launch are usually kept out by a branch around the whole body, or
    /// its last part. What that writes counts, as far as the sizes that the author gave.
    fn launch(&mut self, global: &[Value], body: &Block, context: Context) -> Written {
        let mut ids = BTreeMap::new();
        for instruction in body.walk() {
            if let (op @ Op::Builtin(builtin, _), Some(id)) = (&instruction.op, instruction.result)
                && builtin.name() == "get_global_id"
                && let Some(dimension) = self.function.as_integer(*op.values()[0])
                && let Some(&size) = usize::try_from(dimension).ok().and_then(|it| global.get(it))
                && let Some(id) = self.ranges.form(id).as_atom()
            {
                ids.insert(dimension, (id, [0.into(), self.ranges.form(size)]));
            }
        }
        let ids = ids.into_values().collect_vec();
        let mut written = self.block(body, context);
        let mut inner = body;
        while let Some(arm) = self.arm_of_all(inner, &ids) {
            for (object, regions) in self.block_again(arm, context) {
                written.entry(object).or_default().extend(regions);
            }
            inner = arm;
        }
        if ids.len() == global.len() { self.sweep(written, &ids, context) } else { Written::new() }
    }

    /// The arm of a block's last branch that every work-item within the sizes takes.
    fn arm_of_all<'b>(
        &mut self,
        block: &'b Block,
        ids: &[(Atom, [Polynomial; 2])],
    ) -> Option<&'b Block> {
        let last = block.instructions.last()?;
        let Op::If { condition, then, otherwise } = &last.op else { return None };
        let (condition, context) = (self.ranges.condition(*condition), self.ranges.context(last));
        let prover = &mut self.ranges.prover;
        let within = ids.iter().map(|(id, [_, size])| Condition::Natural(size - *id - 1));
        let context = within.fold(context, |context, within| prover.assume(context, &within));
        [(condition.clone(), then), (!condition, otherwise)]
            .into_iter()
            .find(|(it, _)| prover.holds(context, it))
            .map(|(_, arm)| arm)
    }

    /// What a block writes, when its reads have been looked at already.
    fn block_again(&mut self, block: &Block, context: Context) -> Written {
        let unread = self.unread.clone();
        let written = self.block(block, context);
        self.unread = unread;
        written
    }

    /// What is written once the `indices` of one loop have been through their ranges.
    fn sweep(
        &mut self,
        mut written: Written,
        indices: &[(Atom, [Polynomial; 2])],
        context: Context,
    ) -> Written {
        let Some(depth) = indices.first().map(|(index, _)| self.ranges.prover.atoms[*index].depth)
        else {
            return Written::new();
        };
        for regions in written.values_mut() {
            regions.retain_mut(|region| {
                indices
                    .iter()
                    .all(|(index, bounds)| self.stretch(region, *index, bounds, context).is_some())
                    && region
                        .iter()
                        .flatten()
                        .all(|end| !end.is_lost() && self.ranges.prover.atoms.depth(end) < depth)
            });
        }
        written
    }

    fn stretch(
        &mut self,
        region: &mut Region,
        index: Atom,
        [start, end]: &[Polynomial; 2],
        context: Context,
    ) -> Option<()> {
        let prover = &mut self.ranges.prover;
        let trips = end - start;
        let Some([from, to]) = region.iter_mut().find(|range| range[0].contains(index)) else {
            return prover.is_natural(context, &(trips - 1)).then_some(());
        };
        let (stride, length, last) = (from.split(index).0, &*to - &*from, end - 1);
        if length.is_lost() || stride.contains(index) || (stride != length && stride != -&length) {
            return None;
        }
        let (lowest, highest) = if stride == length { (start, &last) } else { (&last, start) };
        (*from, *to) = (from.replace(index, lowest), to.replace(index, highest));
        // Were both negative, the box would seem to hold elements although nothing ran.
        let is_real = prover.is_natural(context, &length) || prover.is_natural(context, &trips);
        (is_real && !region.iter().flatten().any(|end| end.contains(index))).then_some(())
    }
}

/// The union of two boxes, if it is plainly a box.
fn join(a: &Region, b: &Region) -> Option<Region> {
    let mut joined = a.clone();
    match (0..a.len()).filter(|&axis| a[axis] != b[axis]).at_most_one().ok()? {
        None => {}
        Some(axis) if a[axis][1] == b[axis][0] => joined[axis][1] = b[axis][1].clone(),
        Some(axis) if a[axis][0] == b[axis][1] => joined[axis][0] = b[axis][0].clone(),
        Some(_) => return None,
    }
    Some(joined)
}
