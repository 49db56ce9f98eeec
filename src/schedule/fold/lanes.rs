//! One work-item goes through a stretch in vectors, and scans each within its registers.

use std::ops::Range;

use itertools::Itertools;

use super::code::Code;
use crate::ir::BinaryOp::{Rem, Sub};
use crate::ir::{Block, Builder, Function, Object, ObjectData, ObjectKind, Value};
use crate::schedule::hardware::Hardware;
use crate::schedule::vectorise::{Width, obstacle, vectorise};
use crate::types::{Constant, Type};

/// The lanes to use, unless the fold has no vector form.
pub fn count(function: &Function, code: &Code, hardware: Hardware) -> Option<u8> {
    let fields = code.fields().iter().map(|&field| &function[field]);
    let is_plain = fields.clone().all(|it| it.extents.is_empty() && !it.element.is_vector());
    let widest = fields.map(|field| field.element.padded_size()).max()?;
    let lanes = (hardware.vector_bytes as usize / widest).min(16) as u8;
    let own = [code.fields(), &code.operands.next].concat();
    let suits = |piece: &Block| {
        let variation =
            Width { lanes, aligned: false }.variation(function, piece, code.range.index, &own);
        !piece.has_loop() && obstacle(function, piece, &variation).is_none()
    };
    (is_plain && suits(&code.step) && suits(&code.output)).then_some(lanes)
}

pub fn walk(
    builder: &mut Builder,
    code: &Code,
    lanes: u8,
    [start, end]: [Value; 2],
    so_far: &[Object],
) {
    let vectors = Vectors::new(builder, code, lanes);
    let carry = vectors.carry(builder, so_far);
    let length = builder.exact(Sub, end, start);
    let left_over = builder.exact_by(Rem, length, lanes);
    let stop = builder.exact(Sub, end, left_over);
    builder.repeat(&code.name(builder), (start, stop), lanes.into(), |builder, index| {
        vectors.take(builder, index, &carry);
    });
    for (&field, &carried) in so_far.iter().zip(&carry) {
        let all = builder.read(carried);
        let one = builder.lane(all, 0);
        builder.assign(field, one);
    }
    code.serially(builder, [stop, end], so_far);
}

/// A fold's code, with a vector for each field of an operand.
pub struct Vectors<'c> {
    code: &'c Code,
    width: Width,
    identity: Vec<Value>,
}

impl<'c> Vectors<'c> {
    /// The stretches whose totals [`Self::take_streams`] finds side by side.
    pub const STREAMS: u8 = 4;

    pub fn new(builder: &mut Builder, code: &'c Code, lanes: u8) -> Self {
        let width = Width { lanes, aligned: builder.as_integer(code.range.start) == Some(0) };
        Self { code, width, identity: splat(builder, code.fields(), lanes) }
    }

    /// Variables that have an operand in every lane.
    pub fn carry(&self, builder: &mut Builder, operand: &[Object]) -> Vec<Object> {
        let all = splat(builder, operand, self.width.lanes);
        variables(builder, "carry", &all)
    }

    /// Takes the vector at `index` into `carry`, and gives a scan's results for it.
    pub fn take(&self, builder: &mut Builder, index: Value, carry: &[Object]) {
        let Self { code, identity, width } = self;
        let elements = self.run(builder, &code.step, index, [identity, identity]);
        let running = self.scan(builder, elements);
        let before = read(builder, carry);
        if code.is_scan() {
            let results = self.combine(builder, &before, &running);
            self.run(builder, &code.output, index, [&results, identity]);
        }
        // Only this one operation waits for the turn before.
        let total = self.swizzle(builder, &running, |_| width.lanes - 1);
        let after = self.combine(builder, &before, &total);
        assign(builder, carry, after);
    }

    /// Takes a vector from each of `starts` into `carry`, whose lanes belong to the streams in turn.
    /// Each shuffle serves several vectors. If order does not matter, none is needed, and any lane
    /// will do.
    pub fn take_streams(&self, builder: &mut Builder, starts: [Value; 4], carry: &[Object]) {
        let nothing = [&self.identity[..]; 2];
        let [a, b, c, d] = starts.map(|index| self.run(builder, &self.code.step, index, nothing));
        let totals = if self.code.commutes(builder) {
            let [ab, cd] = [[a, b], [c, d]].map(|[a, b]| self.combine(builder, &a, &b));
            self.combine(builder, &ab, &cd)
        } else {
            let [ab, cd] = [[a, b], [c, d]].map(|[a, b]| self.halve(builder, 1, &a, &b));
            let fours = self.halve(builder, 2, &ab, &cd);
            self.gather(builder, fours, Self::STREAMS..self.width.lanes)
        };
        let before = read(builder, carry);
        let after = self.combine(builder, &before, &totals);
        assign(builder, carry, after);
    }

    /// The total of all the streams, in order.
    pub fn join_streams(&self, builder: &mut Builder, carry: &[Object]) -> Vec<Value> {
        let totals = read(builder, carry);
        let parts = if self.code.commutes(builder) { self.width.lanes } else { Self::STREAMS };
        let all = self.gather(builder, totals, 1..parts);
        all.into_iter().map(|field| builder.lane(field, 0)).collect()
    }

    /// Runs a piece of the code for the iterations from `index` on, and gives what becomes of its
    /// first operand.
    fn run(
        &self,
        builder: &mut Builder,
        piece: &Block,
        index: Value,
        operands: [&[Value]; 2],
    ) -> Vec<Value> {
        let vectors = operands.map(|operand| variables(builder, "lanes", operand));
        let scalars = [(); 2].map(|()| {
            let private = |&field: &Object| {
                let data = ObjectData { kind: ObjectKind::Private, ..builder[field].clone() };
                builder.add_object(data)
            };
            self.code.fields().iter().map(private).collect_vec()
        });
        let piece = self.code.instance(builder, piece, [&scalars[0], &scalars[1]], index);
        let pairs = scalars.concat().into_iter().zip(vectors.concat()).collect_vec();
        let piece = vectorise(builder, piece, index, self.width, &pairs);
        builder.append(piece);
        read(builder, &vectors[0])
    }

    fn combine(&self, builder: &mut Builder, earlier: &[Value], later: &[Value]) -> Vec<Value> {
        self.run(builder, &self.code.combiner, self.code.range.index, [earlier, later])
    }

    /// Sklansky's scan: each round gives the upper half of a block the last result of the lower.
    fn scan(&self, builder: &mut Builder, elements: Vec<Value>) -> Vec<Value> {
        powers_of_two(1..self.width.lanes).fold(elements, |running, half| {
            let last = self.swizzle(builder, &running, |lane| (lane & !half) | (half - 1));
            let earlier = self.blend(builder, half, &self.identity, &last);
            self.combine(builder, &earlier, &running)
        })
    }

    /// Combines the lanes that are `distance` apart: those of `a` into the lower of each such pair,
    /// and those of `b` into the upper.
    fn halve(&self, builder: &mut Builder, distance: u8, a: &[Value], b: &[Value]) -> Vec<Value> {
        let raised = self.swizzle(builder, b, |lane| lane & !distance);
        let lowered = self.swizzle(builder, a, |lane| lane | distance);
        let earlier = self.blend(builder, distance, a, &raised);
        let later = self.blend(builder, distance, &lowered, b);
        self.combine(builder, &earlier, &later)
    }

    /// Gives both of two lanes their total, at each of these distances in turn.
    fn gather(
        &self,
        builder: &mut Builder,
        values: Vec<Value>,
        distances: Range<u8>,
    ) -> Vec<Value> {
        powers_of_two(distances).fold(values, |values, distance| {
            let earlier = self.swizzle(builder, &values, |lane| lane & !distance);
            let later = self.swizzle(builder, &values, |lane| lane | distance);
            self.combine(builder, &earlier, &later)
        })
    }

    fn swizzle(&self, builder: &mut Builder, of: &[Value], from: impl Fn(u8) -> u8) -> Vec<Value> {
        of.iter().map(|&field| builder.swizzle(field, (0..self.width.lanes).map(&from))).collect()
    }

    /// `upper` in the lanes whose number has this `bit`. Drivers would build a shuffle of two vectors
    /// lane by lane.
    fn blend(
        &self,
        builder: &mut Builder,
        bit: u8,
        lower: &[Value],
        upper: &[Value],
    ) -> Vec<Value> {
        let is_upper = |lane: usize| u64::from(lane as u8 & bit != 0);
        let is_upper = Constant::from_fn(Type::BOOL.with_lanes(self.width.lanes), is_upper);
        let is_upper = builder.constant(is_upper);
        lower
            .iter()
            .zip(upper)
            .map(|(&lower, &upper)| builder.select(is_upper, upper, lower))
            .collect()
    }
}

fn powers_of_two(range: Range<u8>) -> impl Iterator<Item = u8> {
    range.filter(|number| number.is_power_of_two())
}

fn splat(builder: &mut Builder, operand: &[Object], lanes: u8) -> Vec<Value> {
    read(builder, operand).into_iter().map(|value| builder.splat(value, lanes)).collect()
}

fn read(builder: &mut Builder, fields: &[Object]) -> Vec<Value> {
    fields.iter().map(|&field| builder.read(field)).collect()
}

fn assign(builder: &mut Builder, fields: &[Object], values: Vec<Value>) {
    fields.iter().zip(values).for_each(|(&field, value)| builder.assign(field, value));
}

pub fn variables(builder: &mut Builder, name: &str, values: &[Value]) -> Vec<Object> {
    values.iter().map(|&value| builder.variable(name, value)).collect()
}
