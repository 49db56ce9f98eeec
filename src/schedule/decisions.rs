//! A schedule as plain data. Each loop is named by its index.

use itertools::Itertools;

use super::bytes::is_byte_load;
use super::matrix_unit::MatrixUnit;
use super::nest::Nest;
use super::survey::reuse::Movable;
use super::survey::sums;
use super::{Settings, product};
use crate::ir::{Object, Value};
use crate::transform::layout::Assumptions;
use crate::types::{Formula, MatrixFormat, Operator};

#[derive(Clone)]
pub struct Schedule {
    pub name: String,
    /// What must hold at launch for it to be better than the schedules after it.
    pub preferences: Vec<Formula>,
    /// Whether it is the next schedule with fewer tails, and gains only in the time to build it.
    pub is_abridged: bool,
    pub assumptions: Assumptions,
    /// Loops that become one, outermost first. It goes by the index of the last.
    pub fused: Vec<Vec<Value>>,
    pub split: Option<Split>,
    /// Every axis that fusing leaves, outermost first.
    pub axes: Vec<Tiling>,
    /// The inner loops that do not run as they are written.
    pub inner: Vec<Tiling>,
    pub binding: Binding,
    pub row_blocks: Option<RowBlocks>,
    pub staged: Vec<Staging>,
    /// The inputs whose rows are asked for a tile ahead.
    pub prefetched: Vec<Object>,
    pub multiplication: Option<Multiplication>,
    pub privatised: Vec<Privatisation>,
    pub stores: Stores,
    /// The same choices as hints, for the tuner to vary.
    pub settings: Settings,
    /// What prevented more.
    pub obstacles: Vec<String>,
}

/// How one loop is cut into levels, from the outermost. What they leave of an axis is the grid's.
///
/// A reduction on any level but `serial` is cut into shares, which are then joined.
#[derive(Clone, Debug)]
pub struct Tiling {
    pub of: Value,
    /// The tiles that a group goes through in turn. An inner loop has `None`, for all that there
    /// are, or 1.
    pub serial: Option<Formula>,
    /// The base-2 logarithm of the work-items that share a tile.
    pub group_bits: Formula,
    /// The runs in a work-item. They are jammed, so that they share their loops and loads.
    pub copies: u32,
    /// The neighbouring iterations in a run.
    pub lanes: u8,
    /// Whether each copy goes through its own part of the range, rather than beside the others.
    pub is_spread: bool,
    /// The launch must show that this divides the iterations, and those of the last loop fused.
    pub granule: u32,
    pub remainder: Remainder,
    /// Whether groups take its tiles from both ends in turn, since their lengths differ.
    pub alternates: bool,
    /// A bound on the whole loop, if it is known not to fill a tile.
    pub most_iterations: Option<u32>,
}

/// How [`Binding::Blocks`] runs the iterations that whole tiles leave over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remainder {
    /// In narrower tiles, each with code of its own.
    Peeled,
    /// In a whole tile, shifted back over iterations that are done. An axis runs those again, and a
    /// reduction masks them off. The launch must show that the loop has a whole tile.
    Shifted,
    /// In a whole tile, whose copies repeat the last iteration where they overhang. It is for the
    /// columns of [`RowBlocks`].
    Clamped,
}

/// How tiles are given to work-items.
#[derive(Clone, Debug)]
pub enum Binding {
    /// A work-item for each iteration, in groups of any size.
    Flat,
    /// Groups of one work-item, which has vector registers.
    Blocks(Blocks),
    /// Groups of many work-items, which have scalar registers.
    Groups(Groups),
}

#[derive(Clone, Debug, Default)]
pub struct Blocks {
    /// Whether the innermost axis changes least from one work-item to the next, rather than most.
    pub is_rotated: bool,
    /// Whether the columns of a tile are loaded as rows, and transposed in registers.
    pub transposes: bool,
    /// Whether each lane has a record of its own. The copies of a tile then take turns at each step
    /// through it.
    pub has_records: bool,
    /// The iterations of a tile's innermost loop in one step, where that is more than one.
    pub depth: Option<u32>,
    /// Whether inner loops that go through memory in order together become one.
    pub collapses: bool,
    /// The width of the registers that the tiles count on, where a driver must be told.
    pub register_bits: Option<u32>,
    /// Whether elementary functions are written in line, and tests moved out of loops.
    pub is_polished: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Groups {
    pub size: u32,
    pub tail: Tail,
    /// Whether neighbouring work-items share the inner loops, rather than the innermost axis.
    pub is_inner_fastest: bool,
    /// Whether neighbouring elements of a tensor move together, which needs them aligned.
    pub is_wide: bool,
}

/// What a work-item does whose iterations reach past the end of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tail {
    /// It takes another branch, with those that exist one at a time.
    Branch,
    /// It repeats the last, with no effect. All of a group then reach the same barriers.
    Clamp,
}

/// A reduction that is cut into contiguous shares along the grid, and joined by another dispatch.
#[derive(Clone, Debug)]
pub struct Split {
    pub of: Value,
    pub shares: Formula,
    /// Each share but the last is a multiple of this long.
    pub granule: u32,
    /// As for a [`Tiling`] of the shares, which are the outermost axis.
    pub group_bits: Formula,
}

impl Split {
    /// The most iterations in a share, of `count` in all.
    pub fn share_of(&self, count: Formula) -> Formula {
        let granule = i64::from(self.granule);
        let round = self.shares.clone().apply(Operator::Mul, granule);
        count.apply(Operator::CeilDiv, round).apply(Operator::Mul, granule)
    }
}

/// A tile of one axis goes through each pass of the body together, as far as its longest row does.
#[derive(Clone, Debug)]
pub struct RowBlocks {
    pub axis: Value,
    /// The values that are first computed into temporaries: those of each row, and those that all share.
    pub transposed: Vec<Value>,
    pub converted: Vec<Value>,
}

/// A value that is computed once into nearer or better ordered memory, and read from there.
#[derive(Clone)]
pub enum Staging {
    /// In scratch memory, with one tile of `axis` for all the inner loops' iterations in a row.
    /// Unless the host keeps them, they are worth making only where `pays` holds.
    Panels { value: Movable, axis: Value, pays: Formula },
    /// In scratch memory, with all that these loads read beyond their tensor's edges.
    Padded { loads: Vec<Value> },
    /// In local memory, for the tiles of two loops. Neighbouring work-items compute runs of `lanes`
    /// along the first, each in `lines` neighbouring iterations of the second.
    Local { value: Value, along: Value, across: Value, lanes: u8, lines: u8 },
}

/// The level of a tile at which a sub-group multiplies whole fragments. Its work-items are the
/// lowest of those along each side, and the staged values are the factors, still narrow.
#[derive(Clone, Debug)]
pub struct Multiplication {
    pub unit: &'static MatrixUnit,
    /// Whether portable code does the unit's work.
    pub is_stand_in: bool,
    /// The loops along the columns and the rows.
    pub sides: [Value; 2],
    /// All that the staged loops do, in the order of their steps.
    pub products: Vec<Product>,
}

/// A sum of products.
#[derive(Clone, Debug)]
pub struct Product {
    /// The loop that it is over.
    pub depth: Value,
    /// What is read along the columns, and along the rows.
    pub factors: [Factor; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Factor {
    pub value: Value,
    pub format: MatrixFormat,
}

impl Multiplication {
    /// The factors of a staged loop along one side.
    pub fn factors(&self, depth: Value, side: usize) -> impl Iterator<Item = Factor> {
        let own = self.products.iter().filter(move |it| it.depth == depth);
        own.map(move |it| it.factors[side]).unique()
    }
}

/// A tensor that is only added to, and of which each group keeps its own part to add once.
#[derive(Clone, Debug)]
pub struct Privatisation {
    pub tensor: Object,
    pub extents: Vec<u32>,
    /// Side by side, so that a group's work-items seldom meet at one counter.
    pub copies: u32,
}

/// Which results are stored past the caches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    Cached,
    NonTemporalWhenLarge,
    NonTemporal,
}

impl Schedule {
    /// One iteration at a time along every axis.
    pub fn new(name: &str, nest: &Nest, binding: Binding) -> Self {
        Self {
            name: name.into(),
            preferences: Vec::new(),
            is_abridged: false,
            assumptions: Assumptions::default(),
            fused: Vec::new(),
            split: None,
            axes: nest.axes.iter().map(|axis| Tiling::of_axis(axis.index)).collect(),
            inner: Vec::new(),
            binding,
            row_blocks: None,
            staged: Vec::new(),
            prefetched: Vec::new(),
            multiplication: None,
            privatised: Vec::new(),
            stores: Stores::Cached,
            settings: Settings::default(),
            obstacles: Vec::new(),
        }
    }

    pub fn tiling(&self, of: Value) -> Option<&Tiling> {
        self.axes.iter().chain(&self.inner).find(|tiling| tiling.of == of)
    }

    /// The preferences of a call that keeps no panels.
    pub fn preferences_unkept(&self) -> impl Iterator<Item = Formula> {
        let of_panels = self.staged.iter().filter_map(|staging| match staging {
            Staging::Panels { pays, .. } => Some(pays),
            _ => None,
        });
        self.preferences.iter().chain(of_panels).cloned()
    }

    /// The loops that one stands for.
    pub fn members(&self, of: Value) -> Vec<Value> {
        self.fused.iter().find(|loops| loops.last() == Some(&of)).cloned().unwrap_or(vec![of])
    }
}

impl Tiling {
    pub fn of_axis(of: Value) -> Self {
        Self { serial: Some(1.into()), ..Self::of_inner(of) }
    }

    pub fn of_inner(of: Value) -> Self {
        Self {
            of,
            serial: None,
            group_bits: 0.into(),
            copies: 1,
            lanes: 1,
            is_spread: false,
            granule: 1,
            remainder: Remainder::Peeled,
            alternates: false,
            most_iterations: None,
        }
    }

    /// The iterations that a work-item runs together.
    pub fn cells(&self) -> u32 {
        self.copies * u32::from(self.lanes)
    }

    pub fn items(&self) -> Formula {
        Formula::from(1).apply(Operator::Shl, self.group_bits.clone())
    }

    /// Whether more than one work-item may share a tile.
    pub fn is_shared(&self) -> bool {
        self.group_bits != 0.into()
    }

    /// The iterations in a tile.
    pub fn size(&self) -> Formula {
        self.items().apply(Operator::Mul, i64::from(self.cells()))
    }

    /// The same, for a tile that is staged.
    pub fn fixed_size(&self) -> u32 {
        self.size().as_constant().expect("a staged tile has a fixed size") as u32
    }

    /// How many tiles cover `count` iterations.
    pub fn tiles(&self, count: Formula) -> Formula {
        count.apply(Operator::CeilDiv, self.size())
    }

    /// The iterations of an axis that one group runs.
    pub fn block(&self) -> Formula {
        self.serial.clone().unwrap_or(1.into()).apply(Operator::Mul, self.size())
    }

    /// How many of those an axis of `count` iterations has.
    pub fn blocks(&self, count: Formula) -> Formula {
        count.apply(Operator::Sub, i64::from(self.slack())).apply(Operator::CeilDiv, self.block())
    }

    /// The further iterations that the last block may take, since they are too few to shift a tile in.
    pub fn slack(&self) -> u32 {
        if self.remainder == Remainder::Shifted { self.cells() - 1 } else { 0 }
    }
}

/// Counts that follow from a schedule and its nest.
impl Schedule {
    /// The iterations of a loop, with those fused in it, if they are known at launch.
    pub fn count(&self, nest: &Nest, of: Value) -> Option<Formula> {
        let counts = self.members(of).into_iter().map(|index| Some(nest.range(index)?.count()));
        counts.collect::<Option<Vec<_>>>().map(product)
    }

    /// The most that each sum of `f32` is rounded. One that is split counts as a share, and a join.
    pub fn sum_lengths(&self, nest: &Nest) -> Option<Vec<Formula>> {
        let mut trips = Vec::new();
        if let Some(split) = &self.split {
            trips.extend(self.members(split.of).into_iter().map(|index| (index, 1.into())));
            trips.last_mut()?.1 = split.share_of(self.count(nest, split.of)?);
        }
        let terms = sums::lengths(&nest.function, &nest.body, &nest.axes, &trips)?;
        let join = self.split.as_ref().filter(|_| !terms.is_empty()).map(|it| it.shares.clone());
        Some(self.roundings(terms).into_iter().chain(join).collect())
    }

    /// How often each sum of `f32` is rounded, given its terms. A matrix unit adds many at once.
    fn roundings(&self, terms: Vec<Formula>) -> Vec<Formula> {
        let Some(Multiplication { unit, is_stand_in: false, products, .. }) = &self.multiplication
        else {
            return terms;
        };
        let formats = products.iter().map(|it| it.factors[0].format);
        let formats = formats.filter(|it| !it.is_integer()).collect_vec();
        if formats.len() != terms.len() {
            return terms;
        }
        let steps = terms.into_iter().zip(formats).map(|(terms, format)| {
            terms.apply(Operator::CeilDiv, i64::from(unit.depth_bytes() / format.bytes()))
        });
        steps.collect()
    }

    /// Whether a group's inner loops load bytes in runs, which are then best left in their words.
    pub fn unpacks_words(&self, nest: &Nest) -> bool {
        matches!(self.binding, Binding::Groups(Groups { is_wide: true, .. }))
            && self.staged.is_empty()
            && nest.loops().flat_map(|it| it.body.walk()).any(|it| is_byte_load(&nest.function, it))
    }

    /// Whether a block of rows goes through a pass in aligned runs, though a row may end within one.
    pub fn moves_ragged_runs(&self, pass: &Tiling) -> bool {
        matches!(self.binding, Binding::Groups(Groups { is_wide: true, .. }))
            && self.row_blocks.is_some()
            && !pass.granule.is_multiple_of(pass.lanes.into())
    }

    /// The groups that the axes make, before any split.
    pub fn grid(&self, nest: &Nest) -> Formula {
        let count = |tiling: &Tiling| self.count(nest, tiling.of).expect("an axis has a count");
        product(self.axes.iter().map(|tiling| tiling.blocks(count(tiling))))
    }
}
