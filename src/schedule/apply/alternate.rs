//! The order that takes tiles from the two ends of an axis in turn, starting with the last.
//!
//! Where work grows along the axis, as in a triangle, any two turns then have the same between them.

use crate::ir::{BinaryOp, Builder, Comparison, Value};

/// Which of `all` tiles is taken at a turn.
pub fn tile_at(builder: &mut Builder, turn: Value, all: Value) -> Value {
    let [from_start, parity] =
        [BinaryOp::Div, BinaryOp::Rem].map(|op| builder.exact_by(op, turn, 2));
    let (from_end, zero) = (mirrored(builder, from_start, all), builder.i32(0));
    let is_even = builder.compare(Comparison::Eq, parity, zero);
    builder.select(is_even, from_end, from_start)
}

/// The inverse of [`tile_at`].
pub fn turn_of(builder: &mut Builder, tile: Value, all: Value) -> Value {
    let opposite = mirrored(builder, tile, all);
    let pair = builder.binary(BinaryOp::Min, tile, opposite);
    let even = builder.exact_by(BinaryOp::Mul, pair, 2);
    let odd = builder.exact_by(BinaryOp::Add, even, 1);
    let is_early = builder.compare(Comparison::Lt, tile, opposite);
    builder.select(is_early, odd, even)
}

fn mirrored(builder: &mut Builder, tile: Value, all: Value) -> Value {
    let last = builder.exact_by(BinaryOp::Sub, all, 1);
    builder.exact(BinaryOp::Sub, last, tile)
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;

    use super::*;
    use crate::ir::Function;

    #[test]
    fn turns_go_to_both_ends_and_are_found_again() {
        let mut function = Function::default();
        let builder = &mut Builder::new(&mut function, Default::default());
        for order in [&[0][..], &[3, 0, 2, 1], &[4, 0, 3, 1, 2]] {
            let all = builder.i32(order.len() as i32);
            for (turn, &tile) in (0..).zip(order) {
                let [turn, tile] = [turn, tile].map(|it| builder.i32(it));
                let found = [tile_at(builder, turn, all), turn_of(builder, tile, all)];
                let number = |value| builder.as_integer(value).expect("constants fold");
                assert_eq!(found.map(number), [tile, turn].map(number));
            }
        }
    }
}
