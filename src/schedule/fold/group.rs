//! A work-group goes through a stretch in tiles, and scans each in local memory.
//!
//! Neighbouring work-items compute and store neighbouring elements. In between, each folds a run of
//! consecutive ones, and the group scans the totals of those runs.

use super::code::{Code, is_long};
use super::{operand, with_previous};
use crate::ir::BinaryOp::{Add, And, Div, Mul, Shl, Sub};
use crate::ir::{
    Builder, Comparison, Fence, For, ForKind, Function, Object, ObjectKind, Op, Value,
};
use crate::schedule::hardware::Hardware;
use crate::types::Type;

/// Odd, so that the runs of neighbouring work-items start in different banks.
const RUNS: [u32; 3] = [7, 3, 1];

#[derive(Clone, Copy)]
pub struct Tile {
    /// A power of two.
    pub items: u32,
    run: u32,
}

impl Tile {
    /// The largest that leaves a quarter of the local memory free, if any does.
    pub fn fitting(function: &Function, code: &Code, hardware: Hardware) -> Option<Self> {
        let sizes = code.fields().iter().map(|&field| {
            function.shape(field).iter().product::<usize>() * function[field].element.padded_size()
        });
        let (bytes, items) = (sizes.sum::<usize>(), hardware.group);
        let room = (hardware.local_bytes / 4 * 3 / items) as usize;
        let longest = if is_long(function, &code.step) { 1 } else { u32::MAX };
        let fits = |&run: &u32| run <= longest && (run as usize + 2) * bytes <= room;
        RUNS.into_iter().find(fits).map(|run| Self { items, run })
    }

    pub fn size(self) -> u32 {
        self.items * self.run
    }

    /// Every work-item has its own `so_far`, and they stay alike.
    pub fn walk(
        self,
        builder: &mut Builder,
        code: &Code,
        [start, end]: [Value; 2],
        so_far: &[Object],
    ) {
        let item = builder.work_item("get_local_id", 0);
        let group = Group {
            tile: self,
            code,
            item: builder.named(item, "item"),
            identity: code.identity(builder),
            elements: local_rows(builder, code, "elements", self.size()),
            totals: local_rows(builder, code, "totals", 2 * self.items),
        };
        let (length, size) = (builder.exact(Sub, end, start), constant(builder, self.size()));
        let turns = (builder.i32(0), builder.ceil_div(length, size));
        builder.repeat("tile", turns, 1, |builder, turn| {
            let done = builder.exact(Mul, turn, size);
            let (first, left) = (builder.exact(Add, start, done), builder.exact(Sub, length, done));
            group.compute_elements(builder, first, left);
            builder.barrier(Fence::Local);
            let total = group.fold_run(builder);
            let totals = group.scan_totals(builder, &total);
            if code.is_scan() {
                group.give_results(builder, so_far, totals, first, left);
            }
            let last = builder.exact_by(Add, totals, self.items - 1);
            group.combine_row(builder, so_far, &group.totals, last);
        });
    }
}

/// Runs `act` in one work-item, once the others have read all that it might write.
pub fn in_first_item(builder: &mut Builder, act: impl FnOnce(&mut Builder)) {
    builder.barrier(Fence::LocalAndGlobal);
    let (item, zero) = (builder.work_item("get_local_id", 0), builder.i32(0));
    let is_first = builder.compare(Comparison::Eq, item, zero);
    builder.when(is_first, act);
}

struct Group<'c> {
    tile: Tile,
    code: &'c Code,
    item: Value,
    identity: Vec<Object>,
    elements: Vec<Object>,
    /// Two rows for each work-item. The rounds of a scan take turns, and so need one barrier each.
    totals: Vec<Object>,
}

impl Group<'_> {
    /// Fills the tile from iteration `first` on, and with the identity past the `left` that exist.
    fn compute_elements(&self, builder: &mut Builder, first: Value, left: Value) {
        self.each_slot(builder, |builder, slot| {
            let element = operand::load(builder, &self.identity, None);
            let exists = builder.compare(Comparison::Lt, slot, left);
            builder.when(exists, |builder| {
                let index = builder.exact(Add, first, slot);
                self.code.take(builder, &element, index);
            });
            operand::store(builder, &element, &self.elements, Some(slot));
        });
    }

    /// Gives the total of this work-item's run. A scan leaves the running results in its place.
    fn fold_run(&self, builder: &mut Builder) -> Vec<Object> {
        let first = builder.exact_by(Mul, self.item, self.tile.run);
        let total = operand::load(builder, &self.elements, Some(first));
        unrolled(builder, self.tile.run - 1, |builder, turn| {
            let previous = builder.exact(Add, first, turn);
            let slot = builder.exact_by(Add, previous, 1);
            self.combine_row(builder, &total, &self.elements, slot);
            if self.code.is_scan() {
                operand::store(builder, &total, &self.elements, Some(slot));
            }
        });
        total
    }

    /// Hillis and Steele's scan of each work-item's `total`. Gives the row where the results start.
    fn scan_totals(&self, builder: &mut Builder, total: &[Object]) -> Value {
        let (rounds, one) = (constant(builder, self.tile.items.ilog2()), builder.i32(1));
        let publish = |builder: &mut Builder, round: Value| {
            let side = builder.binary(And, round, one);
            let rows = builder.exact_by(Mul, side, self.tile.items);
            let own = builder.exact(Add, rows, self.item);
            operand::store(builder, total, &self.totals, Some(own));
            builder.barrier(Fence::Local);
            (rows, own)
        };
        let zero = builder.i32(0);
        builder.repeat("round", (zero, rounds), 1, |builder, round| {
            let ((_, own), distance) = (publish(builder, round), builder.exact(Shl, one, round));
            let has_partner = builder.compare(Comparison::Ge, self.item, distance);
            builder.when(has_partner, |builder| {
                let partner = builder.exact(Sub, own, distance);
                let joined = operand::load(builder, &self.totals, Some(partner));
                self.code.combine(builder, &joined, total);
                operand::store(builder, &joined, total, None);
            });
        });
        publish(builder, rounds).0
    }

    /// A result joins the tiles before, the runs before in this one, and the start of its own run.
    fn give_results(
        &self,
        builder: &mut Builder,
        so_far: &[Object],
        totals: Value,
        first: Value,
        left: Value,
    ) {
        self.each_slot(builder, |builder, slot| {
            let exists = builder.compare(Comparison::Lt, slot, left);
            builder.when(exists, |builder| {
                let result = operand::load(builder, so_far, None);
                let run = builder.exact_by(Div, slot, self.tile.run);
                with_previous(builder, run, |builder, previous| {
                    let row = builder.exact(Add, totals, previous);
                    self.combine_row(builder, &result, &self.totals, row);
                });
                self.combine_row(builder, &result, &self.elements, slot);
                let index = builder.exact(Add, first, slot);
                self.code.give(builder, &result, index);
            });
        });
    }

    /// The places in the tile whose iterations are this work-item's.
    fn each_slot(&self, builder: &mut Builder, act: impl FnOnce(&mut Builder, Value)) {
        unrolled(builder, self.tile.run, |builder, turn| {
            let row = builder.exact_by(Mul, turn, self.tile.items);
            let slot = builder.exact(Add, row, self.item);
            act(builder, slot);
        });
    }

    fn combine_row(&self, builder: &mut Builder, so_far: &[Object], rows: &[Object], row: Value) {
        let next = operand::load(builder, rows, Some(row));
        self.code.combine(builder, so_far, &next);
    }
}

fn local_rows(builder: &mut Builder, code: &Code, name: &str, rows: u32) -> Vec<Object> {
    let arrays = code.fields().iter().map(|&field| {
        let within = builder.shape(field).into_iter().map(|extent| extent as u32);
        let extents: Vec<_> = [rows].into_iter().chain(within).collect();
        let element = builder[field].element;
        builder.array(name, ObjectKind::Local, element, &extents, None)
    });
    arrays.collect()
}

fn unrolled(builder: &mut Builder, turns: u32, act: impl FnOnce(&mut Builder, Value)) {
    let index = builder.computed(Type::I32, Some("turn".into()));
    let (start, end) = (builder.i32(0), constant(builder, turns));
    let body = builder.block(|builder| act(builder, index));
    builder.run(Op::For(For { kind: ForKind::Unrolled, index, start, end, step: 1, body }));
}

fn constant(builder: &mut Builder, count: u32) -> Value {
    builder.integer(Type::I32, count)
}
