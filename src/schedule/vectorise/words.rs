//! Moves between components and the words that hold them side by side, with shifts, which CPUs do
//! far faster than shuffles of bytes.

use crate::ir::{BinaryOp, Builder, Value};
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
