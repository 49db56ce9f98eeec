//! Gathers the products in a block's integer sums, four at a time, into dot products.
//!
//! An operand's offset is taken outside, as `Σ (a + c) b = Σ a b + c Σ b`, which holds modulo 2³².
//! So is the 128 that gives a byte the sign that the device's instruction wants.

use std::collections::BTreeMap;
use std::mem;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::field::{Field, Offset, Shape};
use super::loops::sum_step;
use super::rewrite_level;
use super::words::Words;
use crate::ir::{
    BinaryOp, Block, Builder, Combiner, For, Function, Instruction, Object, Op, Value,
};
use crate::schedule::Context;
use crate::schedule::survey::affine::Definitions;
use crate::types::{Scalar, Type};

/// A 1 in each byte of a word.
const ONES: u32 = 0x0101_0101;
/// How many additions deep the terms of a step are looked for.
const DEEPEST: usize = 64;

pub struct Dots<'a> {
    definitions: &'a Definitions,
    words: &'a Words,
    /// Of two operands, the one for which this is less is the cheaper to sum for a correction.
    sharing: &'a dyn Fn(Value) -> usize,
    mixed_bits: i32,
}

/// Part of a sum, which is still to be multiplied by an offset.
struct Correction {
    offset: Offset,
    /// `i32`s, or vectors of them whose lanes are all to be added.
    parts: Vec<Value>,
}

/// How the fields of one operand get into the bytes of a word.
#[derive(Clone, Copy)]
struct Operand {
    shape: Shape,
    is_signed: bool,
    /// Whether its top bit is inverted, which moves its range by half.
    is_flipped: bool,
}

/// The variable and the value of a step of a sum of 32-bit integers.
pub fn integer_sum(function: &Function, instruction: &Instruction) -> Option<(Object, Value)> {
    let Op::Accumulate(step) = &instruction.op else { return None };
    let ty = function.ty(step.values[0]);
    let is_word = matches!(ty, Type { scalar: Scalar::I32 | Scalar::U32, lanes: 1 });
    (step.combiner == Combiner::SUM && is_word).then(|| (step.variables[0], step.values[0]))
}

/// Values whose sum is `value`.
pub fn terms(definitions: &Definitions, value: Value) -> Vec<Value> {
    let (mut terms, mut pending) = (Vec::new(), vec![value]);
    while let Some(term) = pending.pop() {
        match definitions.get(term).filter(|_| terms.len() + pending.len() < DEEPEST) {
            Some(&(Op::Binary(BinaryOp::Add, a, b) | Op::Exact(BinaryOp::Add, a, b))) => {
                pending.extend([b, a]);
            }
            _ => terms.push(term),
        }
    }
    terms
}

impl<'a> Dots<'a> {
    pub fn new(
        definitions: &'a Definitions,
        words: &'a Words,
        sharing: &'a dyn Fn(Value) -> usize,
        context: Context,
    ) -> Self {
        Self { definitions, words, sharing, mixed_bits: context.hardware().mixed_dot_bits }
    }

    pub fn of_block(&self, builder: &mut Builder, block: &mut Block) {
        self.rewrite(builder, block, |builder, _, correction| Some(correction.emit(builder)));
    }

    /// Appends a loop. A correction whose offset stays the same is a sum of its own, which is
    /// multiplied once.
    pub fn of_loop(&self, builder: &mut Builder, mut repeat: For) {
        let inner: HashSet<_> = repeat.body.walk().filter_map(Instruction::defines).collect();
        let (mut declarations, mut deferred) = (Vec::new(), Vec::new());
        self.rewrite(builder, &mut repeat.body, |builder, sum, correction| {
            if correction
                .offset
                .zero_point
                .is_some_and(|it| inner.contains(&it) || it == repeat.index)
            {
                return Some(correction.emit(builder));
            }
            let (zero, outer) = (builder.i32(0), builder.open());
            let variable = builder.variable("correction", zero);
            declarations.extend(builder.close(outer, None).instructions);
            let part = total(builder, correction.parts);
            builder.run(sum_step(variable, part));
            deferred.push((sum, correction.offset, variable));
            None
        });
        builder.append(declarations.into());
        builder.run(Op::For(repeat));
        for (sum, offset, variable) in deferred {
            let term = Correction { offset, parts: vec![builder.read(variable)] }.emit(builder);
            let term = builder.convert(term, builder[sum].element.scalar);
            builder.run(sum_step(sum, term));
        }
    }

    /// Makes one step of all those of each sum. `correct` gives what to add for a correction.
    fn rewrite(
        &self,
        builder: &mut Builder,
        block: &mut Block,
        mut correct: impl FnMut(&mut Builder, Object, Correction) -> Option<Value>,
    ) {
        if block.escapes() {
            return;
        }
        let steps = block.instructions.iter().map(|it| integer_sum(builder, it)).collect_vec();
        // A step must not move past a read of its variable.
        let touches = |position: usize, sum| {
            let mut rest = block.instructions.iter().zip(&steps).skip(position + 1);
            rest.find(|(it, _)| it.walk().any(|it| it.op.objects().contains(&&sum)))
                .is_some_and(|(_, step)| step.is_some())
        };
        let goes_on =
            steps.iter().zip(0..).map(|(it, at)| it.is_some_and(|(sum, _)| touches(at, sum)));
        let (goes_on, mut pending) = (goes_on.collect_vec(), HashMap::<_, Vec<_>>::default());
        rewrite_level(builder, block, |builder, position, instruction| {
            let Some((sum, value)) = steps[position] else { return builder.push(instruction) };
            let all = pending.entry(sum).or_default();
            all.extend(terms(self.definitions, value));
            if !goes_on[position] {
                let (mut parts, corrections) = self.gather(builder, mem::take(all));
                parts.extend(corrections.into_iter().filter_map(|it| correct(builder, sum, it)));
                let total = total(builder, parts);
                let total = builder.convert(total, builder[sum].element.scalar);
                builder.run(sum_step(sum, total));
            }
        });
    }

    /// `i32`s and corrections that add up to the same as `terms`.
    fn gather(&self, builder: &mut Builder, terms: Vec<Value>) -> (Vec<Value>, Vec<Correction>) {
        let (mut others, mut products) = (Vec::new(), Vec::new());
        for term in terms {
            match Field::factors(builder, self.definitions, term) {
                Some(mut factors) => {
                    factors.sort_by_key(|it| (self.sharing)(it.byte));
                    products.push((term, factors));
                }
                None => others.push(term),
            }
        }
        let (mut parts, mut corrections) = (Vec::new(), Vec::<Correction>::new());
        let shapes = |(_, factors): &(Value, [Field; 2])| factors.map(|it| it.shape);
        for kind in products.iter().map(shapes).unique() {
            let alike = products.iter().filter(|it| shapes(it) == kind);
            let place = |side: usize, factors: &[Field; 2]| self.words.place(factors[side].byte);
            let alike = alike.sorted_by_key(|(_, it)| place(1, it).or(place(0, it))).collect_vec();
            let (fours, rest) = alike.as_chunks::<4>();
            others.extend(rest.iter().map(|(term, _)| *term));
            let words = [0, 1].map(|side| {
                let bytes = fours.iter().map(|four| four.map(|(_, factors)| factors[side].byte));
                bytes.map(|bytes| self.words.join(builder, bytes)).collect_vec()
            });
            for new in self.multiply(builder, self.operands(kind), words, &mut parts) {
                match corrections.iter_mut().find(|it| it.offset == new.offset) {
                    Some(correction) => correction.parts.extend(new.parts),
                    None => corrections.push(new),
                }
            }
        }
        parts.extend(others.into_iter().map(|term| builder.convert(term, Scalar::I32)));
        (parts, corrections)
    }

    /// Adds the dot products of two lists of words to `parts`, and gives their corrections.
    fn multiply(
        &self,
        builder: &mut Builder,
        operands: [Operand; 2],
        words: [Vec<Value>; 2],
        parts: &mut Vec<Value>,
    ) -> Vec<Correction> {
        let signed = operands.map(|it| it.is_signed);
        let is_short = |side: usize| !signed[side] && signed[1 - side];
        let is_field = |side: usize| is_short(side) && operands[side].shape.bits < 8;
        for (&a, &b) in words[0].iter().zip(&words[1]) {
            let pair = [operands[0].isolate(builder, a), operands[1].isolate(builder, b)];
            parts.push(builder.dot(pair, signed, is_field(0) || is_field(1)));
        }
        let (offsets, count) = (operands.map(Operand::offset), words[0].len() as i32);
        let sides = [(0, 1), (1, 0)].into_iter();
        let sides = sides.filter(|&(side, _)| count > 0 && offsets[side] != Offset::default());
        let corrections = sides.map(|(side, other)| {
            let sums = self.words.gather(builder, words[other].clone()).into_iter().map(|word| {
                let mut pair = [operands[other].isolate(builder, word); 2];
                pair[side] = builder.integer(builder.ty(word), ONES);
                builder.dot(pair, signed, is_short(side) || is_field(other))
            });
            let mut parts = sums.collect_vec();
            // The product of the two offsets is counted once.
            if side == 0 {
                let terms = vec![builder.i32(4 * count)];
                parts.push(Correction { offset: offsets[other], parts: terms }.emit(builder));
            }
            Correction { offset: offsets[side], parts }
        });
        corrections.collect()
    }

    /// A field of under eight bits has either sign. Of two whole bytes, the second gives way.
    fn operands(&self, shapes: [Shape; 2]) -> [Operand; 2] {
        let mixes = shapes.iter().any(|it| it.bits <= self.mixed_bits);
        let signed = match shapes.map(|it| (it.bits == 8).then_some(it.is_signed)) {
            [Some(a), Some(b)] if !mixes => [a, b],
            [Some(a), _] => [a, a != mixes],
            [None, Some(b)] => [b != mixes, b],
            [None, None] => [false, mixes],
        };
        [0, 1].map(|side| {
            let (shape, is_signed) = (shapes[side], signed[side]);
            Operand {
                shape,
                is_signed,
                is_flipped: shape.is_signed != (is_signed && shape.bits == 8),
            }
        })
    }
}

impl Operand {
    /// Leaves each byte of some words with only its field.
    fn isolate(self, builder: &mut Builder, words: Value) -> Value {
        let flip = if self.is_flipped { self.shape.top_bit() } else { 0 };
        let shifted = builder.exact_by(BinaryOp::Shr, words, self.shape.shift);
        let mask = (self.shape.bits < 8).then(|| (BinaryOp::And, self.shape.mask()));
        mask.into_iter().chain([(BinaryOp::Xor, flip)]).fold(shifted, |words, (operator, byte)| {
            let bytes = builder.integer(builder.ty(words), byte as u32 * ONES);
            builder.binary(operator, words, bytes)
        })
    }

    fn offset(self) -> Offset {
        let (Shape { offset, is_signed, .. }, half) = (self.shape, self.shape.top_bit());
        let moved = if is_signed { -half } else { half };
        Offset { constant: offset.constant + if self.is_flipped { moved } else { 0 }, ..offset }
    }
}

impl Correction {
    /// Vectors are multiplied before they are folded, so that the result stays in their registers.
    fn emit(self, builder: &mut Builder) -> Value {
        let offset = self.offset.emit(builder);
        let products = by_length(builder, self.parts).into_iter().map(|sum| {
            let offset = builder.splat(offset, builder.ty(sum).lanes);
            builder.binary(BinaryOp::Mul, sum, offset)
        });
        let products = products.collect();
        total(builder, products)
    }
}

/// The sums of those `parts` that have the same number of lanes.
fn by_length(builder: &mut Builder, parts: Vec<Value>) -> Vec<Value> {
    let mut sums = BTreeMap::new();
    for part in parts {
        let sum = sums.entry(builder.ty(part).lanes);
        sum.and_modify(|sum| *sum = builder.binary(BinaryOp::Add, *sum, part)).or_insert(part);
    }
    sums.into_values().collect()
}

/// The sum of all the lanes of some `i32`s and vectors of them.
fn total(builder: &mut Builder, parts: Vec<Value>) -> Value {
    let folded = by_length(builder, parts).into_iter().map(|mut sum| {
        while let half @ 1.. = builder.ty(sum).lanes / 2 {
            let [low, high] = [0, half].map(|first| builder.swizzle(sum, first..first + half));
            sum = builder.binary(BinaryOp::Add, low, high);
        }
        sum
    });
    let folded = folded.collect_vec().into_iter();
    folded.reduce(|a, b| builder.binary(BinaryOp::Add, a, b)).expect("a sum has a term")
}
