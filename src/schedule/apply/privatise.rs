//! Lets each group keep its own counts, and add them to a small shared tensor once.
//!
//! An atomic in global memory costs tens of cycles, and many more where others want the same line.

use std::mem;

use itertools::Itertools;

use super::digits;
use crate::diagnostic::Span;
use crate::ir::edge::is_in_range;
use crate::ir::{
    Access, BinaryOp, Builder, Comparison, Edge, Fence, Function, Object, ObjectKind, Op, Value,
};
use crate::schedule::decisions::Privatisation;
use crate::schedule::survey::effects::addition;
use crate::types::{Formula, Type};

/// Rewrites the kernel of a work-item in a group of `group`.
pub fn privatise(function: &mut Function, how: &Privatisation, group: u32, span: Span) {
    let body = mem::take(&mut function.body);
    let builder = &mut Builder::new(function, span);
    let counts = Counts::declare(builder, how, group);
    let body = builder.rewrite(body, &mut |builder, instruction| match addition(&instruction.op)
        .filter(|(access, _)| access.object == how.tensor)
    {
        Some((access, amount)) => {
            let condition = counts.keeps(builder, access);
            let then = builder.block(|builder| counts.add(builder, access, amount));
            builder.run(Op::If { condition, then, otherwise: vec![instruction].into() });
        }
        None => builder.push(instruction),
    });
    builder.append(body);
    counts.hand_over(builder);
    let body = builder.open();
    function.body = body.into();
}

/// The kept elements in row-major order, each with its copies side by side.
struct Counts<'p> {
    how: &'p Privatisation,
    array: Object,
    group: u32,
    /// This work-item's place in the group.
    own: Value,
}

impl<'p> Counts<'p> {
    fn declare(builder: &mut Builder, how: &'p Privatisation, group: u32) -> Self {
        let (name, element) =
            (format!("own_{}", builder[how.tensor].name), builder[how.tensor].element);
        let length = how.extents.iter().product::<u32>() * how.copies;
        let (kind, own) = match group {
            1 => (ObjectKind::Private, builder.i32(0)),
            _ => (ObjectKind::Local, builder.work_item("get_local_id", 0)),
        };
        let counts =
            Self { how, array: builder.array(name, kind, element, &[length], None), group, own };
        let zero = builder.zero(element);
        counts.share(builder, length, |builder, cell| builder.store(counts.at(cell), zero));
        counts.meet(builder);
        counts
    }

    fn at(&self, cell: Value) -> Access {
        Access::new(self.array, [cell], Edge::Inside)
    }

    fn share(&self, builder: &mut Builder, count: u32, body: impl FnOnce(&mut Builder, Value)) {
        let end = builder.integer(Type::I32, count);
        builder.repeat("bin", (self.own, end), self.group as i32, body);
    }

    fn meet(&self, builder: &mut Builder) {
        if self.group > 1 {
            builder.barrier(Fence::Local);
        }
    }

    /// The cell of one of an element's copies, counting from this work-item's own.
    fn cell(&self, builder: &mut Builder, bin: Value, further: Value) -> Value {
        let first = builder.exact_by(BinaryOp::Mul, bin, self.how.copies);
        let copy = builder.exact(BinaryOp::Add, self.own, further);
        let copy = builder.exact_by(BinaryOp::Rem, copy, self.how.copies);
        builder.exact(BinaryOp::Add, first, copy)
    }

    /// Whether an element exists and is kept.
    fn keeps(&self, builder: &mut Builder, access: &Access) -> Value {
        let extents = builder[self.how.tensor].extents.clone();
        let axes = itertools::izip!(&access.indices, extents, &self.how.extents);
        axes.fold(builder.bool(true), |all, (index, extent, &kept)| {
            let kept = builder.integer(Type::I32, kept);
            if index.edge == Edge::Inside && kept == extent {
                return all;
            }
            let limit = builder.binary(BinaryOp::Min, extent, kept);
            let is_kept = is_in_range(builder, index.value, limit);
            builder.binary(BinaryOp::And, all, is_kept)
        })
    }

    fn add(&self, builder: &mut Builder, access: &Access, amount: Option<Value>) {
        let (zero, element) = (builder.i32(0), builder[self.array].element);
        let bin =
            access.indices.iter().zip(&self.how.extents).fold(zero, |outer, (index, &extent)| {
                let first = builder.exact_by(BinaryOp::Mul, outer, extent);
                builder.exact(BinaryOp::Add, first, index.value)
            });
        let place = self.at(self.cell(builder, bin, zero));
        let amount = amount.unwrap_or_else(|| builder.integer(element, 1));
        if self.group > 1 {
            builder.atomic("atomic_add", place, &[amount]);
            return;
        }
        let before = builder.load(place.clone());
        let after = builder.binary(BinaryOp::Add, before, amount);
        builder.store(place, after);
    }

    /// Adds each element that is not zero to the tensor.
    fn hand_over(&self, builder: &mut Builder) {
        self.meet(builder);
        let Privatisation { tensor, extents, copies } = self.how;
        self.share(builder, extents.iter().product(), |builder, bin| {
            let zero = builder.zero(builder[self.array].element);
            let total = builder.variable("total", zero);
            let bounds = (builder.i32(0), builder.integer(Type::I32, *copies));
            // Each starts at its own copy, so that neighbours read different banks.
            builder.repeat("copy", bounds, 1, |builder, further| {
                let cell = self.cell(builder, bin, further);
                let (so_far, count) = (builder.read(total), builder.load(self.at(cell)));
                let sum = builder.binary(BinaryOp::Add, so_far, count);
                builder.assign(total, sum);
            });
            let total = builder.read(total);
            let is_counted = builder.compare(Comparison::Ne, total, zero);
            builder.when(is_counted, |builder| {
                let bases = extents.iter().map(|&it| Formula::from(i64::from(it))).collect_vec();
                let indices = digits(builder, bin, &bases);
                builder.atomic("atomic_add", Access::new(*tensor, indices, Edge::Inside), &[total]);
            });
        });
    }
}
