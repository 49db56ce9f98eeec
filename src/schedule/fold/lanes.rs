//! One work-item goes through a stretch in vectors, and scans each within its registers.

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
    let width = Width { lanes, aligned: builder.as_integer(code.range.start) == Some(0) };
    let splat = |builder: &mut Builder, &field: &Object| {
        let value = builder.read(field);
        builder.splat(value, lanes)
    };
    let identity = code.fields().iter().map(|field| splat(builder, field)).collect_vec();
    let before = so_far.iter().map(|field| splat(builder, field)).collect_vec();
    let carry = variables(builder, "carry", &before);

    let length = builder.exact(Sub, end, start);
    let left_over = builder.exact_by(Rem, length, lanes);
    let stop = builder.exact(Sub, end, left_over);
    builder.repeat(&code.name(builder), (start, stop), lanes.into(), |builder, index| {
        let wide = Wide { code, width, index };
        let elements = wide.run(builder, &code.step, [&identity, &identity]);
        let running = wide.scan(builder, elements, &identity);
        let before = carry.iter().map(|&field| builder.read(field)).collect_vec();
        if code.is_scan() {
            let results = wide.run(builder, &code.combiner, [&before, &running]);
            wide.run(builder, &code.output, [&results, &identity]);
        }
        // Only this one operation waits for the turn before.
        let last = |&all: &Value| builder.swizzle(all, (0..lanes).map(|_| lanes - 1));
        let total = running.iter().map(last).collect_vec();
        let after = wide.run(builder, &code.combiner, [&before, &total]);
        carry.iter().zip(after).for_each(|(&field, value)| builder.assign(field, value));
    });
    for (&field, &carried) in so_far.iter().zip(&carry) {
        let all = builder.read(carried);
        let one = builder.lane(all, 0);
        builder.assign(field, one);
    }
    code.serially(builder, [stop, end], so_far);
}

fn variables(builder: &mut Builder, name: &str, values: &[Value]) -> Vec<Object> {
    values.iter().map(|&value| builder.variable(name, value)).collect()
}

/// A fold's code for the iterations from `index` on, with a vector for each field of an operand.
struct Wide<'c> {
    code: &'c Code,
    width: Width,
    index: Value,
}

impl Wide<'_> {
    /// Runs a piece of the code, and gives what becomes of its first operand.
    fn run(&self, builder: &mut Builder, piece: &Block, operands: [&[Value]; 2]) -> Vec<Value> {
        let vectors = operands.map(|operand| variables(builder, "lanes", operand));
        let scalars = [(); 2].map(|()| {
            let private = |&field: &Object| {
                let data = ObjectData { kind: ObjectKind::Private, ..builder[field].clone() };
                builder.add_object(data)
            };
            self.code.fields().iter().map(private).collect_vec()
        });
        let piece = self.code.instance(builder, piece, [&scalars[0], &scalars[1]], self.index);
        let pairs = scalars.concat().into_iter().zip(vectors.concat()).collect_vec();
        let piece = vectorise(builder, piece, self.index, self.width, &pairs);
        builder.append(piece);
        vectors[0].iter().map(|&field| builder.read(field)).collect()
    }

    /// Sklansky's scan: each round gives the upper half of a block the last result of the lower.
    fn scan(&self, builder: &mut Builder, elements: Vec<Value>, identity: &[Value]) -> Vec<Value> {
        let lanes = self.width.lanes;
        (0..lanes.ilog2()).fold(elements, |running, round| {
            let half: u8 = 1 << round;
            let is_upper = |lane: usize| u64::from(lane as u8 & half != 0);
            let is_upper =
                builder.constant(Constant::from_fn(Type::BOOL.with_lanes(lanes), is_upper));
            // Drivers build a shuffle of two vectors lane by lane.
            let earlier = running.iter().zip(identity).map(|(&all, &nothing)| {
                let last = builder.swizzle(all, (0..lanes).map(|lane| (lane & !half) | (half - 1)));
                builder.select(is_upper, last, nothing)
            });
            let earlier = earlier.collect_vec();
            self.run(builder, &self.code.combiner, [&earlier, &running])
        })
    }
}
