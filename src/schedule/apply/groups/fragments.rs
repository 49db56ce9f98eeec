//! Lays a matrix unit's fragments over a tile.
//!
//! A unit does not care which rows, columns or depths its own stand for, as long as its three
//! matrices agree. So rows and columns go where a work-item's cells already are, and depths go so
//! that each work-item reads its own in one wide load.

use itertools::Itertools;
use num_integer::gcd;

use super::operand::Packing;
use super::widen::WIDEST;
use crate::ir::{BinaryOp, Builder, Value};
use crate::schedule::decisions::{Factor, Multiplication, Schedule, Staging, Tiling};
use crate::schedule::matrix_unit::{Bit, MatrixUnit, along};
use crate::types::Type;

pub struct Fragments<'s> {
    pub multiplication: &'s Multiplication,
    pub unit: &'static MatrixUnit,
    /// Of the columns and the rows.
    sides: [&'s Tiling; 2],
}

/// Where the depths of some steps that are read together lie, in bytes.
pub struct Round {
    pub steps: u32,
    /// From one step to the next.
    pub stride: u32,
    /// For each bit of the unit's depth.
    strides: Vec<u32>,
}

impl<'s> Fragments<'s> {
    pub fn of(schedule: &'s Schedule) -> Option<Self> {
        let multiplication = schedule.multiplication.as_ref()?;
        let sides = multiplication.sides.map(|it| schedule.tiling(it).expect("a side is tiled"));
        Some(Self { multiplication, unit: multiplication.unit, sides })
    }

    /// The side and the factor that a staged value is.
    pub fn factor(&self, value: Value) -> (usize, Factor) {
        let mut all =
            self.multiplication.products.iter().flat_map(|it| it.factors.into_iter().enumerate());
        all.find(|(_, factor)| factor.value == value).expect("only factors are staged")
    }

    pub fn packing(&self, staging: &Staging) -> Packing {
        let &Staging::Local { value, .. } = staging else { unreachable!("factors are local") };
        let (side, Factor { format, .. }) = self.factor(value);
        let register = self.unit.operands[side].register();
        let interleaved = self.unit.reads_along_depth().then(|| self.unit.interleaved(side));
        Packing { format, register, interleaved }
    }

    /// The work-items along a side.
    fn items(&self, side: usize) -> u32 {
        self.sides[side].fixed_size() / self.sides[side].cells()
    }

    pub fn group(&self) -> u32 {
        self.items(0) * self.items(1)
    }

    pub fn cells(&self, side: usize) -> u32 {
        self.sides[side].cells()
    }

    /// The fragments that a sub-group has along a side.
    pub fn count(&self, side: usize) -> u32 {
        self.cells(side) / self.unit.cells()[side]
    }

    /// The number that a work-item goes by, with its rank along the columns below that along the
    /// rows. A sub-group has neighbouring local ids, on every device that has these units.
    pub fn number(&self, builder: &mut Builder, id: Value) -> Value {
        let pairs = self.ranks(0).into_iter().zip(self.ranks(1));
        weigh(builder, id, pairs.map(|(column, row)| column + self.items(0) * row))
    }

    /// What each bit of a local id adds to the rank along a side.
    fn ranks(&self, side: usize) -> Vec<u32> {
        let (own, lanes) = (self.unit.sums.item, self.unit.items());
        let within = own.iter().map(|&bit| weight(along(own, side), bit));
        let sub_groups = (0..2).flat_map(|it| {
            let bits = lanes[it].ilog2()..self.items(it).ilog2();
            bits.map(move |bit| u32::from(it == side) << bit)
        });
        within.chain(sub_groups).collect()
    }

    /// The place along a side of a cell of the first work-item.
    pub fn place_of(&self, side: usize, cell: u32) -> u32 {
        let lanes = u32::from(self.sides[side].lanes);
        cell / lanes * self.items(side) * lanes + cell % lanes
    }

    /// What a bit of the unit's own adds to the place along a side.
    pub fn stride(&self, side: usize, bit: Bit) -> u32 {
        let [rank, cell] =
            [self.unit.sums.item, self.unit.sums.place].map(|bits| weight(along(bits, side), bit));
        rank * u32::from(self.sides[side].lanes) + self.place_of(side, cell)
    }

    /// The place along a side at which this work-item's part of the first fragment starts.
    pub fn first_place(&self, builder: &mut Builder, id: Value, side: usize) -> Value {
        let (own, lanes) = (self.unit.operands[side].item, u32::from(self.sides[side].lanes));
        let sub_groups = self.ranks(side).into_iter().skip(own.len()).map(|rank| rank * lanes);
        weigh(builder, id, own.iter().map(|&bit| self.stride(side, bit)).chain(sub_groups))
    }

    /// The cell that each sum of a pair of fragments is, counted along the rows.
    pub fn sums(&self, fragments: [u32; 2]) -> impl Iterator<Item = usize> {
        let bits = self.unit.sums.place;
        (0..1 << bits.len()).map(move |sum| {
            let [column, row] = [0, 1].map(|side| {
                let within = total(sum, bits.iter().map(|&bit| weight(along(bits, side), bit)));
                fragments[side] * self.unit.cells()[side] + within
            });
            (row * self.cells(0) + column) as usize
        })
    }

    /// For a stretch of so many steps. What a work-item has of each step goes first, then the next
    /// steps until they fill a load, and only then the other work-items.
    pub fn round(&self, steps: u32) -> Round {
        let all = (0..self.unit.depth_bytes().ilog2() as u8).map(Bit::Depth);
        let (theirs, own): (Vec<_>, Vec<_>) =
            all.clone().partition(|bit| self.unit.shared_depth().contains(bit));
        let stride = 1 << own.len();
        let steps = if theirs.is_empty() { 1 } else { gcd(steps, (WIDEST as u32 / stride).max(1)) };
        let strides = all.map(|bit| {
            weight(own.iter().copied(), bit) + stride * steps * weight(theirs.iter().copied(), bit)
        });
        Round { steps, stride, strides: strides.collect() }
    }
}

impl Round {
    /// What a bit of the unit's own adds to the depth.
    pub fn stride_of(&self, bit: Bit) -> u32 {
        if let Bit::Depth(bit) = bit { self.strides[usize::from(bit)] } else { 0 }
    }
}

/// What a bit is worth in a number made of `bits`. One that is not among them is worth nothing.
pub fn weight(mut bits: impl Iterator<Item = Bit>, bit: Bit) -> u32 {
    bits.position(|it| it == bit).map_or(0, |position| 1 << position)
}

/// The sum of the weights of the bits that are set in a number.
pub fn total(number: u32, weights: impl Iterator<Item = u32>) -> u32 {
    weights.zip(0..).map(|(weight, bit)| weight * (number >> bit & 1)).sum()
}

/// As [`total`], for an `i32`. Bits whose weights double are taken together.
pub fn weigh(builder: &mut Builder, number: Value, weights: impl Iterator<Item = u32>) -> Value {
    let bits = (0..).zip(weights).collect_vec();
    let fields = bits.chunk_by(|(_, low), (_, high)| *high == 2 * low).filter(|it| it[0].1 > 0);
    fields.fold(builder.i32(0), |sum, field| {
        let (lowest, weight): (u32, u32) = field[0];
        let (shifted, mask) = (
            builder.exact_by(BinaryOp::Shr, number, lowest),
            builder.integer(Type::I32, (1 << field.len()) - 1),
        );
        let digit = builder.binary(BinaryOp::And, shifted, mask);
        let term = builder.exact_by(BinaryOp::Mul, digit, weight);
        builder.exact(BinaryOp::Add, sum, term)
    })
}
