//! Loads and stores: whole runs where neighbouring lanes touch neighbouring elements.

use itertools::Itertools;

use super::{Vectoriser, words};
use crate::analysis::variation::{Class, Pattern};
use crate::ir::{Access, BinaryOp, Builder, Edge, Function, Instruction, Lane, Object, Op, Value};
use crate::transform::stage::size;
use crate::types::{Operator, Scalar, Type};

/// The most scalars between the elements of neighbouring lanes for which loading everything and
/// shuffling beats loading each.
const WIDEST_GAP: i32 = 8;

/// Whether elements `stride` apart along the last axis can be moved as vectors, if in range.
pub fn moves_as_run(function: &Function, op: &Op, moved: Type, stride: i32) -> bool {
    let Some(access) = op.access().filter(|access| access.skip == 0) else { return false };
    let data = &function[access.object];
    // Outside global memory, vectors may be padded and `bool` has no fixed size.
    let is_packed = data.is_global() || !(data.element.is_vector() || moved.scalar == Scalar::Bool);
    let Some(gap) = stride.checked_mul(data.element.lanes.into()) else { return false };
    let is_dense = gap.unsigned_abs() == u32::from(moved.lanes);
    let may_skip = matches!(op, Op::Load(_)) && !data.is_writable() && gap != 0;
    let is_memory = matches!(op, Op::Load(_) | Op::Store(..));
    is_memory && is_packed && (is_dense || may_skip) && (-WIDEST_GAP..=WIDEST_GAP).contains(&gap)
}

/// The scalars that all the lanes of one access span, cut into vectors.
struct Run {
    /// The lowest element.
    start: Access,
    /// Where each lane's value starts.
    positions: Vec<u8>,
    /// The lanes of each piece.
    width: u8,
    /// Where each piece starts. The last overlaps the one before rather than pass the end.
    pieces: Vec<u8>,
    /// The integer type that each value fills, if they are small vectors in order with no gaps.
    word: Option<Scalar>,
    /// Whether the pieces are the components, as they are.
    keeps_order: bool,
}

impl Run {
    fn piece(&self, skip: u8) -> Access {
        Access { skip, ..self.start.clone() }
    }

    fn load_pieces(&self, builder: &mut Builder, ty: Type) -> Vec<Value> {
        let load = |&skip| builder.compute(ty.with_lanes(self.width), Op::Load(self.piece(skip)));
        self.pieces.iter().map(load).collect()
    }

    /// A word for each lane, if each value fills one.
    fn load_words(&self, builder: &mut Builder, ty: Type) -> Option<Value> {
        let word = Type::new(self.word.filter(|_| !self.keeps_order)?, self.width / ty.lanes);
        let pieces = self.load_pieces(builder, ty).into_iter();
        let parts = pieces.map(|piece| builder.bitcast(piece, word)).collect_vec();
        Some(words::concatenate(builder, &parts))
    }

    fn load(&self, builder: &mut Builder, ty: Type) -> Vec<Value> {
        if let Some(all) = self.load_words(builder, ty) {
            return words::split(builder, all, ty);
        }
        let pieces = self.load_pieces(builder, ty);
        if self.keeps_order {
            return pieces;
        }
        let find = |position: u8| {
            let piece = usize::from(position / self.width);
            Lane { of: pieces[piece], index: position - self.pieces[piece] }
        };
        let gather =
            |component| builder.lanes(self.positions.iter().map(|first| find(first + component)));
        (0..ty.lanes).map(gather).collect()
    }

    fn store(&self, builder: &mut Builder, components: &[Value]) {
        if self.keeps_order {
            return self
                .pieces
                .iter()
                .zip(components)
                .for_each(|(&skip, &piece)| builder.store(self.piece(skip), piece));
        }
        if let Some(word) = self.word {
            let (all, count) = (words::join(builder, components, word), components.len() as u8);
            let ty = builder.ty(components[0]).with_lanes(self.width);
            for &skip in &self.pieces {
                let part = builder.swizzle(all, skip / count..(skip + self.width) / count);
                let piece = builder.bitcast(part, ty);
                builder.store(self.piece(skip), piece);
            }
            return;
        }
        let scalars = self
            .positions
            .iter()
            .zip(0..)
            .sorted()
            .flat_map(|(_, index)| components.iter().map(move |&of| Lane { of, index }));
        let scalars = scalars.collect_vec();
        for &skip in &self.pieces {
            let piece = builder.lanes(scalars[skip.into()..][..self.width.into()].iter().copied());
            builder.store(self.piece(skip), piece);
        }
    }
}

impl Vectoriser<'_, '_> {
    pub(super) fn declare(&mut self, object: Object, initial: Option<Value>) {
        let mut data = self.builder[object].clone();
        let components = 0..data.element.lanes;
        data.element.lanes = self.lanes;
        let wide = components.map(|component| {
            let initial = initial.map(|initial| self.component(initial, component));
            let object = self.builder.add_object(data.clone());
            self.builder.run(Op::Declare { object, initial });
            object
        });
        let wide = wide.collect();
        self.objects.insert(object, wide);
    }

    pub(super) fn load(&mut self, instruction: &Instruction, access: &Access) -> Vec<Value> {
        if self.variation.is_own(access.object) {
            return self.load_own(instruction, access);
        }
        let ty = self.builder.ty(instruction.result.expect("a load has a result"));
        if let Some(all) = self.load_words(instruction, access, ty) {
            self.words.extend(instruction.result.map(|result| (result, all.clone())));
            let split = |word| words::split(self.builder, word, ty.with_lanes(4));
            return all.into_iter().flat_map(split).collect();
        }
        let Some(stride) = self.run_stride(&instruction.op, access, ty) else {
            return self.gather(instruction);
        };
        if access.is_inside() && !self.builder[access.object].is_writable() {
            self.in_memory.extend(instruction.result.map(|result| (result, access.clone())));
        }
        self.whole_or_by_lane(instruction, |this| {
            this.run(access, ty, stride).load(this.builder, ty)
        })
    }

    /// A vector of bytes as components of four. Where the lanes' vectors lie apart, each is loaded
    /// whole, and they are transposed.
    fn load_words(&mut self, load: &Instruction, access: &Access, ty: Type) -> Option<Vec<Value>> {
        let is_words = matches!(ty.scalar, Scalar::I8 | Scalar::U8) && ty.lanes.is_multiple_of(4);
        if !is_words || self.mask.is_some() || self.keeps_order || load.op.can_fault(self.builder) {
            return None;
        }
        if let Some(stride) = self.run_stride(&load.op, access, ty) {
            return self.run(access, ty, stride).load_words(self.builder, ty).map(|all| vec![all]);
        }
        let rows = (0..self.lanes).map(|lane| {
            let place = self.access_in_lane(access, lane);
            let bytes = self.builder.compute(ty, Op::Load(place));
            self.builder.bitcast(bytes, Type::new(Scalar::U32, ty.lanes / 4))
        });
        let rows = rows.collect_vec();
        Some(words::transpose(self.builder, &rows))
    }

    pub(super) fn store(&mut self, instruction: &Instruction, access: &Access, value: Value) {
        if self.variation.is_own(access.object) {
            return self.store_own(instruction, access, value);
        }
        let ty = self.builder.ty(value);
        let Some(stride) = self.run_stride(&instruction.op, access, ty) else {
            self.gather(instruction);
            return;
        };
        self.whole_or_by_lane(instruction, |this| {
            let components = this.components(value);
            this.run(access, ty, stride).store(this.builder, &components);
            Vec::new()
        });
    }

    /// Builds `whole` for when every lane is active, and under a mask also code for when some are not.
    fn whole_or_by_lane(
        &mut self,
        instruction: &Instruction,
        mut whole: impl FnMut(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        let Some(mask) = self.mask else { return whole(self) };
        let is_whole = self.builder.builtin("all", Type::BOOL, &[mask]);
        self.either(instruction, is_whole, |this, is_whole| {
            if is_whole { whole(this) } else { this.lane_by_lane(instruction) }
        })
    }

    /// Branches on a scalar. Each arm gives the components of the instruction's result, or none for zeros.
    pub(super) fn either(
        &mut self,
        instruction: &Instruction,
        condition: Value,
        mut arm: impl FnMut(&mut Self, bool) -> Vec<Value>,
    ) -> Vec<Value> {
        let mut variables = Vec::new();
        if let Some(ty) = instruction.result.map(|result| self.builder.ty(result)) {
            let zero = self.builder.zero(ty.with_lanes(self.lanes));
            variables.extend((0..ty.lanes).map(|_| self.builder.variable("loaded", zero)));
        }
        let [then, otherwise] = [true, false].map(|holds| {
            self.nested(|this| {
                for (&variable, value) in variables.iter().zip(arm(this, holds)) {
                    this.builder.assign(variable, value);
                }
            })
        });
        self.builder.run(Op::If { condition, then, otherwise });
        variables.into_iter().map(|variable| self.builder.read(variable)).collect()
    }

    fn run_stride(&self, op: &Op, access: &Access, moved: Type) -> Option<i32> {
        let Pattern::Run(stride) = self.variation.pattern(access) else { return None };
        let has_own_fill = |edge| matches!(edge, Edge::Fill(fill) if self.variation.varies(fill));
        let is_plain = access.indices.last()?.edge == Edge::Inside
            && !access.indices.iter().any(|index| has_own_fill(index.edge));
        (is_plain && moves_as_run(self.builder, op, moved, stride)).then_some(stride)
    }

    fn run(&mut self, access: &Access, moved: Type, stride: i32) -> Run {
        let gap = stride.unsigned_abs() as u8 * self.builder[access.object].element.lanes;
        let (mut start, mut positions) =
            (access.clone(), (0..self.lanes).map(|lane| lane * gap).collect_vec());
        if stride < 0 {
            let last = start.indices.last_mut().expect("a run has an axis");
            last.value = self.builder.exact_by(
                BinaryOp::Add,
                last.value,
                stride * i32::from(self.lanes - 1),
            );
            positions.reverse();
        }
        let length = (self.lanes - 1) * gap + moved.lanes;
        let width = match self.keeps_order || length == self.lanes {
            true => self.lanes,
            false => Type::MAX_LANES.min(1 << length.ilog2()),
        };
        let pieces =
            (0..length).step_by(width.into()).map(|skip| skip.min(length - width)).collect();
        let word = words::word_for(moved)
            .filter(|word| word.size() <= 4 && stride > 0 && gap == moved.lanes);
        Run { start, positions, width, pieces, word, keeps_order: self.keeps_order }
    }

    /// An access as one lane makes it.
    pub(super) fn access_in_lane(&mut self, access: &Access, lane: u8) -> Access {
        let mut own = access.clone();
        for index in &mut own.indices {
            index.value = match (self.variation.class(index.value), index.edge, self.mask) {
                // Both ends of the sum are in range, so it cannot overflow.
                (Class::Linear(step), Edge::Inside, None) if i16::try_from(step).is_ok() => {
                    self.builder.exact_by(BinaryOp::Add, index.value, step * i32::from(lane))
                }
                _ if let Some(source) = self.in_memory.get(&index.value).cloned() => {
                    self.reload(&source, lane)
                }
                _ => self.in_lane(index.value, lane),
            };
            if let Edge::Fill(fill) = &mut index.edge {
                *fill = self.in_lane(*fill, lane);
            }
        }
        own
    }

    /// One lane of a run of indices, from memory again. The place is moved by a zero that only the
    /// host can see, or drivers would extract the lane from the run after all.
    fn reload(&mut self, run: &Access, lane: u8) -> Value {
        let mut place = self.access_in_lane(run, lane);
        let extent = self.builder[run.object].extents.last().map(|&it| size(self.builder, it));
        let (last, extent) = place.indices.last_mut().zip(extent).expect("a run has an axis");
        let zero = self.builder.launch(Type::I32, extent.clone().apply(Operator::Sub, extent));
        let zero = self.builder.named(zero, "zero");
        last.value = self.builder.exact(BinaryOp::Add, last.value, zero);
        self.builder.compute(Type::I32, Op::Load(place))
    }

    /// Whether all lanes are at one element of their own copies, which is then one vector.
    fn is_in_step(&self, access: &Access) -> bool {
        self.variation.pattern(access) == Pattern::Same
            && access.indices.iter().all(|index| !matches!(index.edge, Edge::Fill(_)))
    }

    fn load_own(&mut self, instruction: &Instruction, access: &Access) -> Vec<Value> {
        let objects = self.objects[&access.object].clone();
        if self.is_in_step(access) {
            return objects
                .iter()
                .map(|&object| self.builder.load(Access { object, ..access.clone() }))
                .collect();
        }
        self.for_each_lane(instruction, |this, lane| {
            let place = this.access_in_lane(access, lane);
            let components = objects.iter().zip(0..).map(|(&object, component)| {
                let mut place = Access { object, ..place.clone() };
                for index in &mut place.indices {
                    if let Edge::Fill(fill) = &mut index.edge {
                        *fill = this.builder.swizzle(*fill, (0..this.lanes).map(|_| component));
                    }
                }
                Lane { of: this.builder.load(place), index: lane }
            });
            let components = components.collect_vec();
            Some(this.builder.lanes(components))
        })
    }

    fn store_own(&mut self, instruction: &Instruction, access: &Access, value: Value) {
        let parts = self.objects[&access.object].clone().into_iter().zip(self.components(value));
        if self.is_in_step(access) {
            for (object, mut new) in parts {
                let place = Access { object, ..access.clone() };
                if let Some(mask) = self.mask {
                    let old = self.builder.load(place.clone());
                    new = self.builder.select(mask, new, old);
                }
                self.builder.store(place, new);
            }
            return;
        }
        self.for_each_lane(instruction, |this, lane| {
            let place = this.access_in_lane(access, lane);
            for (object, new) in parts.clone() {
                let place = Access { object, ..place.clone() };
                let old = this.builder.load(place.clone());
                let pick = |index| Lane { of: if index == lane { new } else { old }, index };
                let mixed = this.builder.lanes((0..this.lanes).map(pick));
                this.builder.store(place, mixed);
            }
            None
        });
    }
}
