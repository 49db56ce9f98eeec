//! Moves between components and the words that hold them side by side, with shifts, which CPUs do
//! far faster than shuffles of bytes.

use itertools::Itertools;

use crate::ir::{BinaryOp, Builder, Lane, Value};
use crate::types::{Scalar, Type};

/// The unsigned type that a small vector fills exactly, if there is one.
pub fn word_for(ty: Type) -> Option<Scalar> {
    let bytes = ty.scalar.size() * usize::from(ty.lanes);
    let word =
        [Scalar::U16, Scalar::U32, Scalar::U64].into_iter().find(|word| word.size() == bytes);
    word.filter(|_| ty.is_vector() && ty.scalar != Scalar::Bool)
}

/// The components of values of type `ty`, from a vector with one such value in each lane.
pub fn split(builder: &mut Builder, words: Value, ty: Type) -> Vec<Value> {
    let word = builder.ty(words).scalar.unsigned();
    let words = builder.reinterpret(words, word);
    let components = (0..u32::from(ty.lanes)).map(|component| {
        let shifted = builder.exact_by(BinaryOp::Shr, words, component * ty.scalar.bits());
        let bits = builder.convert(shifted, ty.scalar.unsigned());
        builder.reinterpret(bits, ty.scalar)
    });
    components.collect()
}

/// The inverse of [`split`].
pub fn join(builder: &mut Builder, components: &[Value], word: Scalar) -> Value {
    let ty = builder.ty(components[0]);
    let zero = builder.zero(ty.with_scalar(word.unsigned()));
    let words = components.iter().zip(0..).fold(zero, |words, (&component, place)| {
        let bits = builder.reinterpret(component, ty.scalar.unsigned());
        let widened = builder.convert(bits, word.unsigned());
        let shifted = builder.exact_by(BinaryOp::Shl, widened, place * ty.scalar.bits());
        builder.binary(BinaryOp::Or, words, shifted)
    });
    builder.reinterpret(words, word)
}

/// Joins vectors two at a time, as machines do.
pub fn concatenate(builder: &mut Builder, parts: &[Value]) -> Value {
    if parts.len() <= 2 || !builder.ty(parts[0]).is_vector() {
        return builder.concatenate(parts);
    }
    let (low, high) = parts.split_at(parts.len() / 2);
    let halves = [low, high].map(|half| concatenate(builder, half));
    builder.concatenate(&halves)
}

/// The columns of some rows. Both counts are powers of two.
pub fn transpose(builder: &mut Builder, rows: &[Value]) -> Vec<Value> {
    let width = builder.ty(rows[0]).lanes;
    if rows.len() < width.into() {
        return (0..width)
            .map(|index| builder.lanes(rows.iter().map(|&of| Lane { of, index })))
            .collect();
    }
    let in_order = rows.chunks(rows.len() / usize::from(width)).map(|it| concatenate(builder, it));
    let in_order = in_order.collect();
    deinterleave(builder, in_order)
}

/// Deals the lanes of some vectors out among as many others.
fn deinterleave(builder: &mut Builder, vectors: Vec<Value>) -> Vec<Value> {
    if vectors.len() == 1 {
        return vectors;
    }
    let lanes = builder.ty(vectors[0]).lanes;
    let [even, odd] = [0, 1].map(|first| {
        let every_other =
            |&of: &Value| (first..lanes).step_by(2).map(move |index| Lane { of, index });
        let halves = vectors.chunks(2).map(|pair| builder.lanes(pair.iter().flat_map(every_other)));
        let halves = halves.collect();
        deinterleave(builder, halves)
    });
    even.into_iter().interleave(odd).collect()
}
