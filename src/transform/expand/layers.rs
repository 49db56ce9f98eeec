//! Reads of array images through a `normalized` sampler, as reads in pixels.
//!
//! A layer's index is never normalised, but PoCL scales it like the other coordinates.

use itertools::iproduct;

use super::{call, real};
use crate::builtin::Builtin;
use crate::ir::BinaryOp::{Add, Mul, Sub};
use crate::ir::{Builder, Comparison, Object, ObjectData, ObjectKind, Op, Operand, Value};
use crate::types::{Addressing, Filter, Formula, Sampler, Scalar, Type};

/// `None` for any other call.
pub fn read(b: &mut Builder, builtin: Builtin, operands: &[Operand], ty: Type) -> Option<Value> {
    let &[Operand::Object(image), Operand::Object(sampler), Operand::Value(at)] = operands else {
        return None;
    };
    // Integer coordinates are always in pixels.
    if !matches!(b[image].kind, ObjectKind::Image(kind, _) if kind.is_array())
        || b.ty(at).scalar.is_integer()
    {
        return None;
    }
    let reader = Reader { builtin, image, sampler, ty };
    match b[sampler].kind {
        ObjectKind::Sampler(Some(how)) => how.normalized.then(|| in_pixels(b, reader, how, at)),
        _ => Some(by_mode(b, reader, at)),
    }
}

/// A kernel cannot look inside a sampler parameter, so the host passes its mode beside it.
fn by_mode(b: &mut Builder, reader: Reader, at: Value) -> Value {
    use Addressing::*;
    let name = Formula::name(&b[reader.sampler].name);
    let mode = b.launch(Type::I32, name);
    let filters = [Filter::Nearest, Filter::Linear];
    let filters = &filters[..if reader.ty.scalar.is_float() { 2 } else { 1 }];
    let ways = iproduct!([ClampToEdge, Clamp, Repeat, MirroredRepeat], filters);
    let as_given = b.yielding(|b| reader.at(b, at));
    let choice = ways.fold(as_given, |otherwise, (addressing, &filter)| {
        let how = Sampler { normalized: true, addressing, filter };
        b.yielding(|b| {
            let bits = b.integer(Type::I32, how.opencl_bits());
            let condition = b.compare(Comparison::Eq, mode, bits);
            let then = b.yielding(|b| in_pixels(b, reader, how, at));
            b.compute(reader.ty, Op::If { condition, then, otherwise })
        })
    });
    b.append(choice).expect("each way gives a texel")
}

/// What a `normalized` sampler would read.
fn in_pixels(b: &mut Builder, reader: Reader, how: Sampler, at: Value) -> Value {
    let Reader { image, sampler, .. } = reader;
    let sizes: Vec<_> = b[image].extents[1..].iter().rev().copied().collect();
    let sizes: Vec<_> = sizes.into_iter().map(|size| b.convert(size, Scalar::F32)).collect();
    let mut point: Vec<_> = (0..b.ty(at).lanes).map(|index| b.lane(at, index)).collect();
    for (coordinate, &size) in point.iter_mut().zip(&sizes) {
        let within = fold(b, how.addressing, *coordinate);
        *coordinate = b.binary(Mul, within, size);
    }
    // No sampler in pixels blends the last texel with the first.
    let is_seamed = (how.addressing, how.filter) == (Addressing::Repeat, Filter::Linear);
    let in_pixels = Sampler {
        normalized: false,
        addressing: if how.addressing == Addressing::Clamp {
            how.addressing
        } else {
            Addressing::ClampToEdge
        },
        filter: if is_seamed { Filter::Nearest } else { how.filter },
    };
    let data = ObjectData { kind: ObjectKind::Sampler(Some(in_pixels)), ..b[sampler].clone() };
    let reader = Reader { sampler: b.add_object(data), ..reader };
    reader.blend(b, point, if is_seamed { &sizes } else { &[] })
}

/// Brings a repeating coordinate to between 0 and 1.
fn fold(b: &mut Builder, addressing: Addressing, x: Value) -> Value {
    match addressing {
        Addressing::Clamp | Addressing::ClampToEdge => x,
        Addressing::Repeat => {
            let whole = call(b, "floor", &[x]);
            b.binary(Sub, x, whole)
        }
        Addressing::MirroredRepeat => {
            let two = real(b, x, 2.0);
            let signed = call(b, "remainder", &[x, two]);
            call(b, "fabs", &[signed])
        }
    }
}

#[derive(Clone, Copy)]
struct Reader {
    builtin: Builtin,
    image: Object,
    sampler: Object,
    ty: Type,
}

impl Reader {
    fn at(&self, b: &mut Builder, point: Value) -> Value {
        let operands = [self.image, self.sampler].map(Operand::Object).into_iter();
        b.compute(self.ty, Op::Builtin(self.builtin, operands.chain([point.into()]).collect()))
    }

    /// Interpolates, wrapping around, along the first axes of `point`, which have these sizes.
    fn blend(&self, b: &mut Builder, point: Vec<Value>, sizes: &[Value]) -> Value {
        let Some((&size, inner)) = sizes.split_last() else {
            let point = b.concatenate(&point);
            return self.at(b, point);
        };
        let [zero, half, one] = [0.0, 0.5, 1.0].map(|value| real(b, size, value));
        let centred = b.binary(Sub, point[inner.len()], half);
        let below = call(b, "floor", &[centred]);
        let above = b.binary(Add, below, one);
        let (is_before, is_after) =
            (b.compare(Comparison::Lt, below, zero), b.compare(Comparison::Ge, above, size));
        // The sampler clamps `size` to the last texel.
        let taps = [b.select(is_before, size, below), b.select(is_after, zero, above)];
        let [first, second] = taps.map(|tap| {
            let mut point = point.clone();
            point[inner.len()] = tap;
            self.blend(b, point, inner)
        });
        let share = b.binary(Sub, centred, below);
        let (share, rise) = (b.splat(share, self.ty.lanes), b.binary(Sub, second, first));
        let part = b.binary(Mul, rise, share);
        b.binary(Add, first, part)
    }
}
