//! One value that a group stages: its array in local memory, and the copying into it.

use itertools::Itertools;

use super::staging::Tile;
use super::widen::WIDEST;
use super::window::{Cells, Window};
use crate::ir::{
    Access, BinaryOp, Block, Builder, Comparison, Edge, Object, ObjectKind, Op, Renaming, Value,
};
use crate::schedule::decisions::Staging;
use crate::schedule::survey::reuse::redefine;
use crate::types::{MatrixFormat, Scalar, Type};

/// The bit of an `f32` that is half of the last place of a TF32.
const TF32_HALF: u32 = 1 << 12;

pub struct Operand<'s> {
    pub value: Value,
    pub array: Array,
    side: Cells<'s>,
    rows: u32,
    /// Whether the copy runs along the side, rather than down the rows.
    is_along_side: bool,
    /// The block that a work-item copies at once: along the copy, and across it.
    lanes: u8,
    lines: u8,
}

/// Holds some buffers, each with a row for each iteration of the depth.
#[derive(Clone, Copy)]
pub struct Array {
    object: Object,
    packing: Option<Packing>,
}

/// Makes one row of registers out of neighbouring rows of elements.
#[derive(Clone, Copy)]
pub struct Packing {
    pub format: MatrixFormat,
    pub register: Scalar,
    /// If the rows are the array's last axis, rather than the side: the places that alternate there.
    pub interleaved: Option<u32>,
}

/// One block of an operand, in registers.
pub struct Fetched {
    /// Its number along the side, and down the rows.
    numbers: [Value; 2],
    /// For each of its places along the side, the values down the rows.
    columns: Vec<Vec<Element>>,
    /// False for a work-item that had no block left, and repeated the last.
    is_own: Value,
}

#[derive(Clone, Copy)]
struct Element {
    value: Value,
    /// False if its row only stands in for one beyond the window.
    exists: Value,
}

impl Array {
    /// The place is a multiple of those that alternate, and a constant.
    pub fn at(
        self,
        builder: &mut Builder,
        [buffer, row]: [Value; 2],
        (first, offset): (Value, u32),
    ) -> Access {
        let Some(count) = self.packing.and_then(|it| it.interleaved) else {
            let place = builder.exact_by(BinaryOp::Add, first, offset);
            return Access::new(self.object, [buffer, row, place], Edge::Inside);
        };
        let line = builder.exact_by(BinaryOp::Shr, first, count.ilog2());
        let along = builder.exact_by(BinaryOp::Mul, row, count);
        let [line, along] = [(line, offset / count), (along, offset % count)]
            .map(|(first, offset)| builder.exact_by(BinaryOp::Add, first, offset));
        Access::new(self.object, [buffer, line, along], Edge::Inside)
    }
}

impl<'s> Operand<'s> {
    pub fn declare(
        builder: &mut Builder,
        staging: &Staging,
        side: Cells<'s>,
        [buffers, rows]: [u32; 2],
        packing: Option<Packing>,
    ) -> Self {
        let &Staging::Local { value, along, lanes, lines, .. } = staging else {
            unreachable!("a group stages only in local memory")
        };
        let (is_along_side, size) = (along == side.window.index, side.tiling.fixed_size());
        // Spare columns keep a copy down the rows out of a single bank, and whole runs aligned.
        let spare = if is_along_side { 0 } else { side.tiling.lanes.into() };
        let kept = rows / packing.map_or(1, Packing::rows);
        let extents = match packing.and_then(|it| it.interleaved) {
            // A line's loads are then that many apart, and a shift fits the next line's between.
            Some(count @ 2..) => [buffers, size / count, kept * count + WIDEST as u32 / 4],
            Some(_) => [buffers, size, kept],
            None => [buffers, kept, size + spare],
        };
        let element = packing.map_or(builder.ty(value), |it| it.register.into());
        let object = builder.array("tile", ObjectKind::Local, element, &extents, None);
        Self { value, array: Array { object, packing }, side, rows, is_along_side, lanes, lines }
    }

    /// Computes this work-item's blocks, for the rows in `window`.
    pub fn fetch(&self, builder: &mut Builder, tile: &Tile, window: Window) -> Vec<Fetched> {
        let mut loops = [(window, self.rows), (self.side.window, self.side.tiling.fixed_size())];
        loops.rotate_left(self.is_along_side.into());
        let [(along, length), (across, count)] = loops;
        let (recipe, per_line) =
            (tile.definitions.slice(self.value), length / u32::from(self.lanes));
        let (own, all) =
            (builder.work_item("get_local_id", 0), per_line * (count / u32::from(self.lines)));
        let blocks = (0..all).step_by(tile.group as usize).map(|first| {
            let (mut number, mut is_own) =
                (builder.exact_by(BinaryOp::Add, own, first), builder.bool(true));
            if first + tile.group > all {
                let last = builder.integer(Type::I32, all - 1);
                is_own = builder.compare(Comparison::Le, number, last);
                number = builder.binary(BinaryOp::Min, number, last);
            }
            let number = builder.convert(number, Scalar::U32);
            let mut numbers = [BinaryOp::Rem, BinaryOp::Div].map(|op| {
                let digit = builder.exact_by(op, number, per_line);
                builder.convert(digit, Scalar::I32)
            });
            let columns = self.block(builder, &recipe, [along, across], numbers);
            numbers.rotate_left(usize::from(!self.is_along_side));
            Fetched { numbers, columns, is_own }
        });
        blocks.collect()
    }

    /// The columns of the block with these numbers along the copy and across it.
    fn block(
        &self,
        builder: &mut Builder,
        recipe: &Block,
        [along, across]: [Window; 2],
        numbers: [Value; 2],
    ) -> Vec<Vec<Element>> {
        let (sizes, side) = ([self.lanes, self.lines], usize::from(!self.is_along_side));
        let firsts = [0, 1].map(|it| builder.exact_by(BinaryOp::Mul, numbers[it], sizes[it]));
        let mut columns = vec![Vec::new(); sizes[side].into()];
        for line in 0..self.lines {
            let offset = builder.integer(Type::I32, line);
            let outer = across.at(builder, firsts[1], offset, self.lines);
            let recipe = across.substitute(builder, recipe.clone(), outer);
            for lane in 0..self.lanes {
                let offset = builder.integer(Type::I32, lane);
                let inner = along.at(builder, firsts[0], offset, self.lanes);
                let (code, mut renaming) =
                    (along.substitute(builder, recipe.clone(), inner), Renaming::default());
                let code = renaming.duplicate(builder, &code);
                builder.append(code);
                let (value, exists) = (renaming.value(self.value), [outer, inner][side].exists);
                columns[usize::from([lane, line][side])].push(Element { value, exists });
            }
        }
        columns
    }

    pub fn keep(&self, builder: &mut Builder, buffer: Value, blocks: Vec<Fetched>) {
        for Fetched { numbers: [along, down], columns, is_own } in blocks {
            builder.when(is_own, |builder| {
                let start = builder.exact_by(BinaryOp::Mul, along, columns.len() as u32);
                for (elements, place) in columns.into_iter().zip(0..) {
                    let values = match self.array.packing {
                        Some(packing) => packing.pack(builder, &elements),
                        None => elements.iter().map(|it| it.value).collect(),
                    };
                    let first = builder.exact_by(BinaryOp::Mul, down, values.len() as u32);
                    for (value, offset) in values.into_iter().zip(0..) {
                        let row = builder.exact_by(BinaryOp::Add, first, offset);
                        let access = self.array.at(builder, [buffer, row], (start, place));
                        builder.store(access, value);
                    }
                }
            });
        }
    }

    /// Has a cell's code read the value from a row of a buffer.
    pub fn read_in(&self, builder: &mut Builder, body: Block, [buffer, row]: [Value; 2]) -> Block {
        let read = builder.block(|builder| {
            let place = self.side.place(builder);
            let access = self.array.at(builder, [buffer, row], (place, 0));
            builder.define(self.value, Op::Load(access));
        });
        redefine(builder, body, self.value, &read)
    }
}

impl Packing {
    /// The rows in a register.
    fn rows(self) -> u32 {
        self.register.size() as u32 / self.format.bytes()
    }

    /// Rows that do not exist are zero in both factors, so they add nothing.
    fn pack(self, builder: &mut Builder, elements: &[Element]) -> Vec<Value> {
        let values = elements.iter().map(|&Element { mut value, exists }| {
            if self.format == MatrixFormat::Tf32 {
                value = round_to_tf32(builder, value);
            }
            let zero = builder.zero(builder.ty(value));
            builder.select(exists, value, zero)
        });
        let (values, count) = (values.collect_vec(), (elements.len() as u32 / self.rows()) as u8);
        let run = builder.concatenate(&values);
        let registers = builder.bitcast(run, Type::from(self.register).with_lanes(count));
        (0..count).map(|lane| builder.lane(registers, lane)).collect()
    }
}

/// A unit drops the low bits, which would shrink every product. A NaN's could carry into its sign.
fn round_to_tf32(builder: &mut Builder, x: Value) -> Value {
    let bits = builder.reinterpret(x, Scalar::U32);
    let [half, nan] =
        [TF32_HALF, f32::NAN.to_bits()].map(|it| builder.integer(builder.ty(bits), it));
    let (rounded, is_number) =
        (builder.binary(BinaryOp::Add, bits, half), builder.compare(Comparison::Eq, x, x));
    builder.select(is_number, rounded, nan)
}
