//! The shapes of matrix units, and which work-item of a sub-group holds which element.
//!
//! Every such layout only permutes bits. A bit of a work-item's number, or of a place in its
//! registers, stands for one bit of the element's column, row or depth. Depth is counted in bytes,
//! so one layout serves every format.

use crate::types::MatrixFormat::{self, Bf16, F16, I8, Tf32, U8};
use crate::types::{MatrixFamily, Scalar};
use Bit::{Column, Depth, Row};

#[derive(Debug)]
pub struct MatrixUnit {
    /// `None` for [`DOT_PRODUCT`].
    pub family: Option<MatrixFamily>,
    /// What its variants are called.
    pub stem: &'static str,
    pub formats: &'static [MatrixFormat],
    /// The local memory of any device that has it.
    pub local_bytes: u32,
    /// What is read along the columns, and along the rows. A place is a byte.
    pub operands: [Fragment; 2],
    /// A place is a whole sum.
    pub sums: Fragment,
}

/// What each bit stands for, lowest first.
#[derive(Debug)]
pub struct Fragment {
    /// Of a work-item's number in its sub-group.
    pub item: &'static [Bit],
    /// Of a place in that work-item's registers.
    pub place: &'static [Bit],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bit {
    Column(u8),
    Row(u8),
    Depth(u8),
}

/// A dot product of two words, as the unit of a single work-item. Every device has some way to do it.
pub const DOT_PRODUCT: MatrixUnit = MatrixUnit {
    family: None,
    stem: "tiled",
    formats: &[I8, U8],
    local_bytes: 32 << 10,
    operands: [WORD, WORD],
    sums: Fragment { item: &[], place: &[] },
};

const WORD: Fragment = Fragment { item: &[], place: &[Depth(0), Depth(1)] };

/// `m16n8k16` for 16-bit formats, from compute capability 8.0.
pub const NVIDIA: MatrixUnit = MatrixUnit {
    family: Some(MatrixFamily::Nvidia),
    stem: "matrix",
    formats: &[I8, U8, F16, Bf16, Tf32],
    local_bytes: 48 << 10,
    operands: [
        Fragment {
            item: &[Depth(2), Depth(3), Column(0), Column(1), Column(2)],
            place: &[Depth(0), Depth(1), Depth(4)],
        },
        Fragment {
            item: &[Depth(2), Depth(3), Row(0), Row(1), Row(2)],
            place: &[Depth(0), Depth(1), Row(3), Depth(4)],
        },
    ],
    sums: Fragment {
        item: &[Column(1), Column(2), Row(0), Row(1), Row(2)],
        place: &[Column(0), Row(3)],
    },
};

const WHOLE_DEPTH: &[Bit] = &[Depth(0), Depth(1), Depth(2), Depth(3), Depth(4)];

/// A work-item has a column, and its share of each of 8 rows.
pub const INTEL_8: MatrixUnit = MatrixUnit {
    family: Some(MatrixFamily::Intel8),
    stem: "matrix8",
    formats: &[I8, U8, F16, Bf16],
    local_bytes: 64 << 10,
    operands: [
        Fragment { item: &[Column(0), Column(1), Column(2)], place: WHOLE_DEPTH },
        Fragment {
            item: &[Depth(2), Depth(3), Depth(4)],
            place: &[Depth(0), Depth(1), Row(0), Row(1), Row(2)],
        },
    ],
    sums: Fragment { item: &[Column(0), Column(1), Column(2)], place: &[Row(0), Row(1), Row(2)] },
};

pub const INTEL_16: MatrixUnit = MatrixUnit {
    family: Some(MatrixFamily::Intel16),
    stem: "matrix16",
    formats: &[I8, U8, F16, Bf16],
    local_bytes: 64 << 10,
    operands: [
        Fragment { item: &[Column(0), Column(1), Column(2), Column(3)], place: WHOLE_DEPTH },
        Fragment {
            item: &[Depth(1), Depth(2), Depth(3), Depth(4)],
            place: &[Depth(0), Row(0), Row(1), Row(2)],
        },
    ],
    sums: Fragment {
        item: &[Column(0), Column(1), Column(2), Column(3)],
        place: &[Row(0), Row(1), Row(2)],
    },
};

impl Bit {
    /// 0 for the columns and 1 for the rows, as in a contraction.
    pub fn side(self) -> Option<usize> {
        match self {
            Column(_) => Some(0),
            Row(_) => Some(1),
            Depth(_) => None,
        }
    }
}

/// Those of some bits that are along a side.
pub fn along(bits: &[Bit], side: usize) -> impl Iterator<Item = Bit> {
    bits.iter().copied().filter(move |bit| bit.side() == Some(side))
}

impl MatrixUnit {
    /// The work-items of a sub-group along the columns and the rows.
    pub fn items(&self) -> [u32; 2] {
        [0, 1].map(|side| 1 << along(self.sums.item, side).count())
    }

    /// The sums of each of them.
    pub fn cells(&self) -> [u32; 2] {
        [0, 1].map(|side| 1 << along(self.sums.place, side).count())
    }

    pub fn depth_bytes(&self) -> u32 {
        1 << self.operands[0].bits().filter(|bit| bit.side().is_none()).count()
    }

    /// The bits of the depth that choose a work-item in both operands.
    pub fn shared_depth(&self) -> impl Iterator<Item = Bit> {
        let [columns, rows] = &self.operands;
        columns.item.iter().copied().filter(|bit| rows.item.contains(bit))
    }

    /// Whether tiles are best kept with their depth innermost, rather than their side.
    pub fn reads_along_depth(&self) -> bool {
        self.shared_depth().next().is_some()
    }

    /// The places along a side whose registers then alternate, so that one load gives a fragment in
    /// the order that the instruction wants. Sorting them out in registers would double the loop.
    pub fn interleaved(&self, side: usize) -> u32 {
        1 << along(self.operands[side].place, side).count()
    }
}

impl Fragment {
    /// Of a place in the registers of a whole sub-group, one work-item after another.
    pub fn bits(&self) -> impl Iterator<Item = Bit> {
        self.place.iter().chain(self.item).copied()
    }

    /// What holds an operand's neighbouring bytes.
    pub fn register(&self) -> Scalar {
        if self.place.starts_with(&[Depth(0), Depth(1)]) { Scalar::U32 } else { Scalar::U16 }
    }
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;
    use pretty_assertions::assert_eq;

    use super::*;

    /// The column, row and depth of a place in a work-item.
    fn element(fragment: &Fragment, item: u32, place: u32) -> [u32; 3] {
        let (mut element, number) = ([0; 3], item << fragment.place.len() | place);
        for (position, bit) in fragment.bits().enumerate() {
            let (Column(own) | Row(own) | Depth(own)) = bit;
            element[bit.side().unwrap_or(2)] |= (number >> position & 1) << own;
        }
        element
    }

    /// The stand-in follows these same tables, so only the vendors' own formulas can judge them.
    #[test]
    fn nvidias_layout_is_that_of_ptx() {
        let [b, a] = &NVIDIA.operands;
        for (lane, i) in iproduct!(0..32, 0..16) {
            let (group, thread) = (lane / 4, lane % 4);
            let [row, k] = [group + i / 4 % 2 * 8, thread * 4 + i % 4 + i / 8 * 16];
            assert_eq!(element(a, lane, i), [0, row, k]);
            let i = i % 8;
            assert_eq!(element(b, lane, i), [group, 0, thread * 4 + i % 4 + i / 4 * 16]);
            let i = i % 4;
            assert_eq!(element(&NVIDIA.sums, lane, i), [thread * 2 + i % 2, group + i / 2 * 8, 0]);
        }
    }

    #[test]
    fn intels_layouts_are_those_of_its_extension() {
        for (unit, size) in [(INTEL_8, 8), (INTEL_16, 16)] {
            let ([b, a], share) = (&unit.operands, 32 / size);
            for (lane, row, byte) in iproduct!(0..size, 0..8, 0..32) {
                assert_eq!(element(b, lane, byte), [lane, 0, byte]);
                assert_eq!(element(&unit.sums, lane, row), [lane, row, 0]);
                let byte = byte % share;
                assert_eq!(element(a, lane, row * share + byte), [0, row, lane * share + byte]);
            }
        }
    }
}
