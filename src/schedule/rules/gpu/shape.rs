//! How a tile is shared among the work-items of a group.

use super::patterns::Survey;
use crate::ir::Value;
use crate::schedule::matrix_unit::MatrixUnit;
use crate::schedule::settings::Key;

/// The work-items along a tile's columns and its rows, and the iterations that each takes.
#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    pub items: [u32; 2],
    pub cells: [u32; 2],
    /// The iterations of the inner loop that are staged at a time, or the words if they are packed.
    pub depth: u32,
}

/// The fewest work-items that keep a compute unit's matrix units all busy.
const LEAST_GROUP: u32 = 128;
/// A matrix unit's steps in a stretch.
const STEPS: u32 = 2;

impl Shape {
    pub const LARGEST: Self = Self { items: [16, 8], cells: [8, 16], depth: 8 };
    pub const LARGE: Self = Self { items: [16, 16], cells: [8, 8], depth: 8 };
    pub const TALL: Self = Self { items: [8, 16], cells: [8, 8], depth: 8 };
    pub const SMALL: Self = Self { items: [16, 8], cells: [4, 8], depth: 8 };
    pub const TRANSPOSED: Self = Self { items: [32, 8], cells: [1, 4], depth: 1 };

    pub fn group(self) -> u32 {
        self.items[0] * self.items[1]
    }

    /// The iterations along a side.
    pub fn size(self, side: usize) -> u32 {
        self.items[side] * self.cells[side]
    }

    /// With no more than `most` cells in a work-item.
    pub fn within(mut self, most: u32) -> Self {
        while self.cells[0] * self.cells[1] > most {
            self.cells[usize::from(self.cells[1] >= self.cells[0])] /= 2;
        }
        self
    }

    /// The same tile, or as much of it as there are registers for, in sub-groups of a matrix unit.
    /// The part of each is nearly square, since that reads least.
    pub fn for_unit(self, survey: &Survey, unit: &MatrixUnit) -> Self {
        let (lanes, least) = (unit.items(), unit.cells());
        let cells = [0, 1].map(|side| self.size(side) / lanes[side]);
        let mut shape = Self { items: lanes, cells, depth: STEPS * unit.depth_bytes() / 4 };
        while shape.cells[0] * shape.cells[1] > survey.most_cells() || shape.group() < LEAST_GROUP {
            let sides = [1, 0].into_iter().filter(|&side| shape.cells[side] > least[side]);
            let Some(side) = sides.max_by_key(|&side| shape.cells[side] * lanes[side]) else {
                break;
            };
            shape.cells[side] /= 2;
            if shape.group() < survey.hardware.group {
                shape.items[side] *= 2;
            }
        }
        shape
    }

    /// Whether it is made of whole sub-groups and whole fragments.
    pub fn suits(self, unit: &MatrixUnit) -> bool {
        let is_whole = |side: usize| {
            self.items[side].is_multiple_of(unit.items()[side])
                && self.cells[side].is_multiple_of(unit.cells()[side])
        };
        is_whole(0) && is_whole(1) && (4 * self.depth).is_multiple_of(unit.depth_bytes())
    }

    /// `None` if the hints say nothing of it.
    pub fn as_hinted(self, survey: &Survey, sides: [Value; 2]) -> Option<Self> {
        let alone = |key: Key| key.get(&survey.nest.hints, None);
        let [cells, items] =
            [Key::Tile, Key::Items].map(|key| sides.map(|side| survey.hint(key, side)));
        let [group, depth, split] = [Key::Group, Key::Depth, Key::Split].map(alone);
        cells.iter().chain(&items).chain([&group, &depth, &split]).flatten().next()?;
        let group = group.unwrap_or(self.group());
        let across = items[0].or(items[1].map(|down| group / down.min(group)));
        let across = across.unwrap_or(self.items[0]).min(group);
        let fitted = self.within(survey.most_cells());
        let cells = [0, 1].map(|side| cells[side].unwrap_or(fitted.cells[side]));
        Some(Self { items: [across, group / across], cells, depth: depth.unwrap_or(self.depth) })
    }
}
