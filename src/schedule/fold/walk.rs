//! The ways to go through a stretch of a fold's range.

use std::fmt;

use super::code::Code;
use super::group::{self, Tile};
use super::lanes;
use crate::ir::{BinaryOp, Builder, Function, Object, Value};
use crate::schedule::hardware::Hardware;

#[derive(Clone, Copy)]
pub enum Walk {
    Serial,
    Lanes(u8),
    Group(Tile),
}

impl Walk {
    /// The best that suits both the code and the device.
    pub fn best(function: &Function, code: &Code, hardware: Hardware) -> Self {
        let walk = match hardware.group {
            1 => lanes::count(function, code, hardware).map(Self::Lanes),
            _ => Tile::fitting(function, code, hardware).map(Self::Group),
        };
        walk.unwrap_or(Self::Serial)
    }

    /// The work-items that go through one stretch.
    pub fn items(self) -> u32 {
        if let Self::Group(tile) = self { tile.items } else { 1 }
    }

    /// The elements that it takes at once.
    pub fn granule(self) -> u32 {
        match self {
            Self::Serial => 1,
            Self::Lanes(lanes) => lanes.into(),
            Self::Group(tile) => tile.size(),
        }
    }

    /// Takes the elements between `bounds`, which are in order, into `so_far`.
    pub fn run(self, builder: &mut Builder, code: &Code, bounds: [Value; 2], so_far: &[Object]) {
        match self {
            Self::Serial => code.serially(builder, bounds, so_far),
            Self::Lanes(count) => lanes::walk(builder, code, count, bounds, so_far),
            Self::Group(tile) => tile.walk(builder, code, bounds, so_far),
        }
    }

    /// Takes all of the range, and gives its total.
    pub fn run_whole(self, builder: &mut Builder, code: &Code) -> Vec<Object> {
        let (start, so_far) = (code.range.start, code.identity(builder));
        let end = builder.binary(BinaryOp::Max, start, code.range.end);
        self.run(builder, code, [start, end], &so_far);
        so_far
    }

    /// Has one of those who have walked a stretch do something.
    pub fn once(self, builder: &mut Builder, act: impl FnOnce(&mut Builder)) {
        match self {
            Self::Group(_) => group::in_first_item(builder, act),
            _ => act(builder),
        }
    }
}

impl fmt::Display for Walk {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Serial => write!(f, "one work-item, an element at a time"),
            Self::Lanes(lanes) => write!(f, "one work-item, in vectors of {lanes} lanes"),
            Self::Group(tile) => {
                write!(f, "a group of {}, in tiles of {} in local memory", tile.items, tile.size())
            }
        }
    }
}
