//! Where sums keep their finished blocks.
//!
//! A block is added to the lowest level, and a level that is full is carried into the next, as the
//! digits of the number of blocks are. The levels are an array with a computed index, so they take
//! none of a tile's registers, and a sum that ends within one block never touches them.

use itertools::Itertools;

use crate::ir::BinaryOp::{Add, And, Div, Min, Mul, Shr, Sub, Xor};
use crate::ir::{Access, Builder, Comparison, Edge, ForKind, Object, ObjectKind, Value};
use crate::types::Type;

/// The base-2 logarithm of the sums that fill a level. The highest takes any number.
const DIGIT_BITS: i32 = 8;
const LEVELS: i32 = 3;

pub struct Levels {
    /// Each sum, the array that has a row for each level, and the column that is its own.
    columns: Vec<(Object, Object, Value)>,
    /// The blocks so far. A level holds something just if its digit of this is not zero.
    blocks: Object,
}

impl Levels {
    pub fn declare(builder: &mut Builder, sums: &[Object]) -> Self {
        let mut columns = Vec::new();
        for ty in sums.iter().map(|&sum| builder[sum].element).unique().collect_vec() {
            let alike = sums.iter().filter(|&&sum| builder[sum].element == ty).collect_vec();
            let extents = [LEVELS as u32, alike.len() as u32];
            let array = builder.array("subtotals", ObjectKind::Private, ty, &extents, None);
            columns
                .extend(alike.into_iter().zip(0..).map(|(&sum, at)| (sum, array, builder.i32(at))));
        }
        let none = builder.i32(0);
        Self { columns, blocks: builder.variable("blocks", none) }
    }

    /// Empties the sums into the level at which counting one more block stops carrying.
    pub fn end_block(&self, builder: &mut Builder) {
        let (before, one) = (builder.read(self.blocks), builder.i32(1));
        let after = builder.binary(Add, before, one);
        let changed = builder.binary(Xor, before, after);
        let levels = digits(builder, changed);
        self.gather(builder, levels);
        let highest = builder.exact(Sub, levels, one);
        let highest = builder.named(highest, "level");
        for (sum, subtotal) in self.at(highest) {
            let (value, zero) = (builder.read(sum), builder.zero(builder[sum].element));
            builder.store(subtotal, value);
            builder.assign(sum, zero);
        }
        builder.assign(self.blocks, after);
    }

    /// Leaves the sums with their totals.
    pub fn finish(&self, builder: &mut Builder) {
        let (blocks, none) = (builder.read(self.blocks), builder.i32(0));
        let has_any = builder.compare(Comparison::Ne, blocks, none);
        builder.when(has_any, |builder| {
            let levels = digits(builder, blocks);
            self.gather(builder, levels);
        });
    }

    /// Adds to the sums whatever the lowest `levels` hold.
    fn gather(&self, builder: &mut Builder, levels: Value) {
        let [zero, top, mask] = [0, LEVELS - 1, (1 << DIGIT_BITS) - 1].map(|it| builder.i32(it));
        builder.repeat_as(ForKind::Short, "level", (zero, levels), |builder, level| {
            let (blocks, shift) =
                (builder.read(self.blocks), builder.exact_by(Mul, level, DIGIT_BITS));
            let above = builder.exact(Shr, blocks, shift);
            let (is_top, low) =
                (builder.compare(Comparison::Eq, level, top), builder.binary(And, above, mask));
            let digit = builder.select(is_top, above, low);
            let is_held = builder.compare(Comparison::Ne, digit, zero);
            builder.when(is_held, |builder| {
                for (sum, subtotal) in self.at(level) {
                    let (so_far, held) = (builder.read(sum), builder.load(subtotal));
                    let both = builder.binary(Add, so_far, held);
                    builder.assign(sum, both);
                }
            });
        });
    }

    /// Each sum, with its place in a level.
    fn at(&self, level: Value) -> impl Iterator<Item = (Object, Access)> {
        let place = move |array, column| Access::new(array, [level, column], Edge::Inside);
        self.columns.iter().map(move |&(sum, array, column)| (sum, place(array, column)))
    }
}

/// The levels up to the highest digit of `number` that is not zero.
fn digits(builder: &mut Builder, number: Value) -> Value {
    let zeros = builder.builtin("clz", Type::I32, &[number]);
    let width = builder.i32(31 + DIGIT_BITS);
    let bits = builder.exact(Sub, width, zeros);
    let digits = builder.exact_by(Div, bits, DIGIT_BITS);
    builder.exact_by(Min, digits, LEVELS)
}
