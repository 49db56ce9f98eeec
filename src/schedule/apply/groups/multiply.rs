//! Replaces the loop over a stretch with steps that multiply whole fragments.
//!
//! This comes after jamming, which leaves the sums of all a work-item's cells in that loop, in order.

use foldhash::HashMap;
use itertools::{Itertools, iproduct};

use super::fragments::{Fragments, Round, total, weigh};
use super::operand::{Array, Operand};
use super::stand_in::Exchange;
use crate::ir::{BinaryOp, Builder, Fence, For, ForKind, Function, MatrixStep, Object, Op, Value};
use crate::schedule::bytes::sum_step;
use crate::schedule::decisions::{Factor, Tiling};
use crate::transform::accumulate::accumulators;
use crate::types::{MatrixFormat, Type};

/// By the index of the loop that each stands in place of.
#[derive(Default)]
pub struct Stretches(HashMap<Value, Stretch>);

pub struct Stretch {
    pub depth: Tiling,
    pub buffer: Value,
    pub sources: Vec<Source>,
}

/// A factor, packed in local memory.
#[derive(Clone, Copy)]
pub struct Source {
    side: usize,
    factor: Factor,
    array: Array,
    /// Only for a stand-in.
    exchange: Option<Exchange>,
}

/// The registers of each fragment that a work-item has of one factor.
type Held = Vec<Vec<Value>>;

impl Stretches {
    pub fn add(&mut self, index: Value, stretch: Stretch) {
        self.0.insert(index, stretch);
    }

    pub fn expand(&self, function: &mut Function, fragments: &Fragments) {
        function.rewrite(|builder, instruction| match instruction.op {
            Op::For(repeat) if let Some(stretch) = self.0.get(&repeat.index) => {
                stretch.multiply(builder, fragments, &accumulators(&repeat.body));
            }
            _ => builder.push(instruction),
        });
    }
}

impl Stretch {
    /// `sums` has those of each product for one cell, then those for the next.
    fn multiply(&self, builder: &mut Builder, fragments: &Fragments, sums: &[Object]) {
        let bytes = self.depth.fixed_size() * self.sources[0].factor.format.bytes();
        let steps = bytes / fragments.unit.depth_bytes();
        let (round, index) =
            (fragments.round(steps), builder.computed(Type::I32, Some("step".into())));
        let body = builder.block(|builder| {
            let read = |step| {
                let each =
                    |it: &Source| it.read(builder, fragments, self.buffer, &round, index, step);
                self.sources.iter().map(each).collect_vec()
            };
            for held in (0..round.steps).map(read).collect_vec() {
                self.step(builder, fragments, &held, sums);
            }
        });
        let (start, end) = (builder.i32(0), builder.integer(Type::I32, steps / round.steps));
        let rounds = For { kind: ForKind::Unrolled, index, start, end, step: 1, body };
        match builder.trip_count(&rounds) {
            Some(1) => _ = builder.append(rounds.only_turn()),
            _ => builder.run(Op::For(rounds)),
        }
    }

    /// Multiplies every fragment along the columns by every one along the rows.
    fn step(&self, builder: &mut Builder, fragments: &Fragments, held: &[Held], sums: &[Object]) {
        let all = fragments.multiplication.products.iter();
        let products = all.filter(|it| it.depth == self.depth.of).collect_vec();
        assert_eq!(sums.len(), products.len() * (fragments.cells(0) * fragments.cells(1)) as usize);
        let is_stand_in = fragments.multiplication.is_stand_in;
        if is_stand_in {
            for (source, held) in self.sources.iter().zip(held) {
                source.exchange.into_iter().for_each(|it| it.offer(builder, held));
            }
            builder.barrier(Fence::Local);
        }
        for (number, product) in products.iter().enumerate() {
            let [right, left] = product.factors.map(|factor| {
                self.sources.iter().position(|it| it.factor == factor).expect("factors are staged")
            });
            let pairs =
                iproduct!(0..fragments.count(1), 0..fragments.count(0)).map(|(row, column)| {
                    let own = fragments
                        .sums([column, row])
                        .map(|cell| sums[cell * products.len() + number]);
                    ([column, row], own.collect_vec())
                });
            if let [Some(columns), Some(rows)] = [right, left].map(|it| self.sources[it].exchange) {
                Exchange::multiply(builder, fragments.unit, [columns, rows], pairs);
                continue;
            }
            for ([column, row], sums) in pairs {
                let formats = [left, right].map(|it| self.sources[it].factor.format);
                let own =
                    [(left, row), (right, column)].map(|(it, at)| held[it][at as usize].clone());
                let step = match fragments.unit.family {
                    Some(family) => Op::MatrixStep(Box::new(MatrixStep {
                        family,
                        formats,
                        fragments: own,
                        sums,
                    })),
                    None => {
                        let signed = formats.map(|it| it == MatrixFormat::I8);
                        let term = builder.dot(own.map(|words| words[0]), signed, false);
                        sum_step(sums[0], builder.convert(term, builder[sums[0]].element.scalar))
                    }
                };
                builder.run(step);
            }
        }
        if is_stand_in {
            builder.barrier(Fence::Local);
        }
    }
}

impl Source {
    pub fn new(builder: &mut Builder, fragments: &Fragments, operand: &Operand) -> Self {
        let (side, factor) = fragments.factor(operand.value);
        let exchange = (fragments.multiplication.is_stand_in)
            .then(|| Exchange::declare(builder, fragments, side, factor.format));
        Self { side, factor, array: operand.array, exchange }
    }

    /// Loads this work-item's fragments for one step of the round with this `index`.
    fn read(
        &self,
        builder: &mut Builder,
        fragments: &Fragments,
        buffer: Value,
        round: &Round,
        index: Value,
        step: u32,
    ) -> Held {
        let (side, unit) = (self.side, fragments.unit);
        let (layout, id) = (&unit.operands[side], builder.work_item("get_local_id", 0));
        let bytes = layout.register().size() as u32;
        let skipped =
            builder.exact_by(BinaryOp::Mul, index, round.steps * unit.depth_bytes() / bytes);
        let own = weigh(builder, id, layout.item.iter().map(|&bit| round.stride_of(bit) / bytes));
        let first_row = builder.exact(BinaryOp::Add, skipped, own);
        let first_place = fragments.first_place(builder, id, side);
        let held = (0..fragments.count(side)).map(|fragment| {
            let start = fragments.place_of(side, fragment * unit.cells()[side]);
            let registers = (0..1 << layout.place.len()).step_by(bytes as usize).map(|byte| {
                let depth = total(byte, layout.place.iter().map(|&bit| round.stride_of(bit)));
                let along =
                    total(byte, layout.place.iter().map(|&bit| fragments.stride(side, bit)));
                let row = builder.exact_by(
                    BinaryOp::Add,
                    first_row,
                    (step * round.stride + depth) / bytes,
                );
                let access = self.array.at(builder, [buffer, row], (first_place, start + along));
                builder.load(access)
            });
            registers.collect()
        });
        held.collect()
    }
}
