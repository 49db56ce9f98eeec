//! Does a matrix unit's step on any device, so that all around it can be tested without one.
//!
//! Work-items show each other their fragments in local memory, and each then finds the elements
//! for its own sums by the unit's layout alone. It knows nothing of the tile.

use foldhash::HashMap;

use super::fragments::{Fragments, total, weigh, weight};
use crate::ir::BinaryOp::{Add, And, Div, Mul, Rem, Shl, Shr};
use crate::ir::{Access, Builder, Edge, Object, ObjectKind, Value};
use crate::schedule::bytes::sum_step;
use crate::schedule::matrix_unit::{Bit, Fragment, MatrixUnit};
use crate::types::{MatrixFormat, Scalar, Type};

/// The bits of an `f32` that count in a TF32.
const TF32_BITS: u32 = u32::MAX << 13;

/// For each fragment of one factor, the registers of one work-item after another.
#[derive(Clone, Copy)]
pub struct Exchange {
    array: Object,
    layout: &'static Fragment,
    format: MatrixFormat,
}

impl Exchange {
    pub fn declare(
        builder: &mut Builder,
        fragments: &Fragments,
        side: usize,
        format: MatrixFormat,
    ) -> Self {
        let layout = &fragments.unit.operands[side];
        let (register, bytes) = (layout.register(), fragments.group() << layout.place.len());
        let extents = [fragments.count(side), bytes / register.size() as u32];
        let array = builder.array("fragments", ObjectKind::Local, register.into(), &extents, None);
        Self { array, layout, format }
    }

    pub fn offer(self, builder: &mut Builder, fragments: &[Vec<Value>]) {
        let id = builder.work_item("get_local_id", 0);
        for (registers, fragment) in fragments.iter().zip(0..) {
            let (fragment, first) =
                (builder.i32(fragment), builder.exact_by(Mul, id, registers.len() as u32));
            for (&register, offset) in registers.iter().zip(0..) {
                let place = builder.exact_by(Add, first, offset);
                builder.store(Access::new(self.array, [fragment, place], Edge::Inside), register);
            }
        }
    }

    /// Adds to the sums of each pair of fragments, which are numbered along the columns and rows.
    pub fn multiply(
        builder: &mut Builder,
        unit: &MatrixUnit,
        factors: [Self; 2],
        pairs: impl Iterator<Item = ([u32; 2], Vec<Object>)>,
    ) {
        let bytes = factors[0].format.bytes();
        let bounds = (builder.i32(0), builder.integer(Type::I32, unit.depth_bytes() / bytes));
        builder.repeat("term", bounds, 1, |builder, term| {
            let depth = builder.exact_by(Mul, term, bytes);
            let (firsts, mut known) =
                (factors.map(|it| it.first_byte(builder, unit, depth)), HashMap::default());
            for (fragments, sums) in pairs {
                for (sum, place) in sums.into_iter().zip(0..) {
                    let [a, b] = [0, 1].map(|side| {
                        let (factor, fragment) = (factors[side], fragments[side]);
                        let offset = total(place, factor.weights(unit.sums.place.iter().copied()));
                        *known.entry((side, fragment, offset)).or_insert_with(|| {
                            let byte = builder.exact_by(Add, firsts[side], offset);
                            factor.element(builder, fragment, byte, builder[sum].element.scalar)
                        })
                    });
                    let product = builder.binary(Mul, a, b);
                    builder.run(sum_step(sum, product));
                }
            }
        });
    }

    /// What each of some bits of an element adds to its place among a sub-group's bytes.
    fn weights(self, bits: impl Iterator<Item = Bit>) -> impl Iterator<Item = u32> {
        bits.map(move |bit| weight(self.layout.bits(), bit))
    }

    /// Where the element at this depth is that the work-item's first sum needs.
    fn first_byte(self, builder: &mut Builder, unit: &MatrixUnit, depth: Value) -> Value {
        let id = builder.work_item("get_local_id", 0);
        let sub_group = builder.exact_by(Shr, id, self.layout.item.len() as u32);
        let depths = (0..unit.depth_bytes().ilog2() as u8).map(Bit::Depth);
        let parts = [
            builder.exact_by(Shl, sub_group, self.layout.bits().count() as u32),
            weigh(builder, id, self.weights(unit.sums.item.iter().copied())),
            weigh(builder, depth, self.weights(depths)),
        ];
        parts.into_iter().reduce(|a, b| builder.exact(Add, a, b)).expect("there are parts")
    }

    /// The number that starts at a byte of a fragment.
    fn element(self, builder: &mut Builder, fragment: u32, byte: Value, to: Scalar) -> Value {
        let size = self.layout.register().size() as u32;
        let [register, skipped] = [Div, Rem].map(|op| builder.exact_by(op, byte, size));
        let fragment = builder.integer(Type::I32, fragment);
        let bits = builder.load(Access::new(self.array, [fragment, register], Edge::Inside));
        let skipped = builder.exact_by(Mul, skipped, 8);
        let [bits, skipped] = [bits, skipped].map(|it| builder.convert(it, Scalar::U32));
        let bits = builder.exact(Shr, bits, skipped);
        let (bits, scalar) = match self.format {
            MatrixFormat::I8 => (bits, Scalar::I8),
            MatrixFormat::U8 => (bits, Scalar::U8),
            MatrixFormat::F16 => (bits, Scalar::F16),
            MatrixFormat::Bf16 => (builder.exact_by(Shl, bits, 16), Scalar::F32),
            MatrixFormat::Tf32 => (builder.exact_by(And, bits, TF32_BITS), Scalar::F32),
        };
        let bits = builder.convert(bits, scalar.unsigned());
        let number = builder.reinterpret(bits, scalar);
        builder.convert(number, to)
    }
}
