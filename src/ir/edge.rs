//! The index arithmetic of edge modes.

use super::{BinaryOp, Builder, Comparison, Edge, Index, Value};
use crate::types::Scalar;

/// Whether `index` is in `0..extent`, in one comparison.
pub fn is_in_range(builder: &mut Builder, index: Value, extent: Value) -> Value {
    let [index, extent] = [index, extent].map(|value| builder.convert(value, Scalar::U32));
    builder.compare(Comparison::Lt, index, extent)
}

/// The index that a mode reads. On an empty axis it is 0, which then faults.
pub fn fold_back(builder: &mut Builder, Index { value, edge }: Index, extent: Value) -> Value {
    let (zero, one) = (builder.i32(0), builder.i32(1));
    let length = builder.binary(BinaryOp::Max, extent, one);
    let last = builder.exact(BinaryOp::Sub, length, one);
    if edge == Edge::Clamp {
        let at_least_first = builder.binary(BinaryOp::Max, value, zero);
        return builder.binary(BinaryOp::Min, at_least_first, last);
    }
    // Most indices are in range, and should not pay for a division.
    let in_range = is_in_range(builder, value, length);
    builder.choose(
        in_range,
        |_| value,
        |builder| {
            let [value, length, last] =
                [value, length, last].map(|v| builder.convert(v, Scalar::I64));
            // A mirrored axis runs forwards, then backwards from `turn - length`.
            let (period, turn) = match edge {
                Edge::Mirror => {
                    let period = builder.exact_by(BinaryOp::Mul, length, 2);
                    (period, Some(builder.exact_by(BinaryOp::Sub, period, 1)))
                }
                Edge::Reflect => {
                    let turn = builder.exact_by(BinaryOp::Mul, last, 2);
                    let one = builder.convert(one, Scalar::I64);
                    (builder.binary(BinaryOp::Max, turn, one), Some(turn))
                }
                _ => (length, None),
            };
            let remainder = builder.exact(BinaryOp::Rem, value, period);
            let positive = builder.exact(BinaryOp::Add, remainder, period);
            let mut phase = builder.exact(BinaryOp::Rem, positive, period);
            if let Some(turn) = turn {
                let backwards = builder.exact(BinaryOp::Sub, turn, phase);
                phase = builder.binary(BinaryOp::Min, phase, backwards);
            }
            builder.convert(phase, Scalar::I32)
        },
    )
}
