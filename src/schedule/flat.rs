//! Numbers the iterations of a nest, and gives neighbouring numbers to neighbouring work-items.

use super::jam::jam;
use super::nest::{Axis, Nest};
use super::{Scheduled, Work, product};
use crate::ir::{BinaryOp, Block, Builder, Comparison, Op, Renaming, Value};
use crate::types::{Formula, Operator, Scalar, Type};

/// Every device takes work-groups of this size.
const SMALL_GROUP: u32 = 64;

/// Works for any number of iterations.
pub fn one_each(nest: Nest) -> Scheduled {
    let total = product(nest.axes.iter().map(Axis::count));
    let function = nest.into_function(|builder, axes, body| {
        let [group, local] = ["get_group_id", "get_local_id"].map(|name| {
            let id = builder.work_item(name, 0);
            builder.convert(id, Scalar::I64)
        });
        let first = builder.exact_by(BinaryOp::Mul, group, SMALL_GROUP);
        let number = builder.exact(BinaryOp::Add, first, local);
        let limit = builder.launch(Type::I64, total.clone());
        let exists = builder.compare(Comparison::Lt, number, limit);
        builder.when(exists, |builder| iteration(builder, axes, number, body));
    });
    let groups = total.apply(Operator::CeilDiv, i64::from(SMALL_GROUP));
    let account = ["each iteration has its own work-item".into()];
    Scheduled::new(vec![Work::in_groups(function, groups, SMALL_GROUP)], account)
}

/// Each work-item takes `cells` iterations, a group's width apart, so that it has several loads
/// in flight. The last axis runs fastest.
pub fn several_each(nest: Nest, group: u32, cells: u32) -> Scheduled {
    let (total, per_group) = (product(nest.axes.iter().map(Axis::count)), group * cells);
    let function = nest.into_function(|builder, axes, body| {
        let first = builder.work_item("get_group_id", 0);
        let first = builder.exact_by(BinaryOp::Mul, first, per_group);
        let local = builder.work_item("get_local_id", 0);
        let own = builder.exact(BinaryOp::Add, first, local);
        let number = builder.computed(Type::I32, Some("iteration".into()));
        let body = builder.block(|builder| iteration(builder, axes, number, body));
        let limit = builder.launch(Type::I32, total.clone());
        let last = builder.exact_by(BinaryOp::Add, own, per_group - group);
        let condition = builder.compare(Comparison::Lt, last, limit);
        let then = builder.block(|builder| {
            let copy = Renaming::replacing(number, own).duplicate(builder, &body);
            jam(builder, copy, own, cells, group as i32);
        });
        let otherwise = builder.block(|builder| {
            if cells > 1 {
                builder.repeat("iteration", (own, limit), group as i32, |builder, index| {
                    builder.append(Renaming::replacing(number, index).renamed(&body));
                });
            }
        });
        builder.run(Op::If { condition, then, otherwise });
    });
    let groups = total.clone().apply(Operator::CeilDiv, i64::from(per_group));
    let conditions = vec![total.apply(Operator::Le, i64::from(i32::MAX) - i64::from(per_group))];
    Scheduled { conditions, ..Scheduled::new(vec![Work::in_groups(function, groups, group)], []) }
}

/// Defines the indices of the iteration with this number, and runs it.
pub fn iteration(builder: &mut Builder, axes: &[Axis], number: Value, body: Block) {
    let counts: Vec<_> = axes.iter().map(Axis::count).collect();
    for (axis, position) in axes.iter().zip(digits(builder, number, &counts)) {
        let [start, _] = axis.bounds(builder);
        builder.define(axis.index, Op::Exact(BinaryOp::Add, start, position));
    }
    builder.append(body);
}

/// The `i32` digits of a number in a mixed base, most significant first. It must have no more.
pub fn digits(builder: &mut Builder, mut number: Value, bases: &[Formula]) -> Vec<Value> {
    let (mut digits, ty) = (Vec::new(), builder.ty(number));
    for (place, base) in bases.iter().enumerate().rev() {
        let mut digit = number;
        if place > 0 {
            let base = builder.launch(ty, base.clone());
            digit = builder.exact(BinaryOp::Rem, number, base);
            number = builder.exact(BinaryOp::Div, number, base);
        }
        digits.insert(0, builder.convert(digit, Scalar::I32));
    }
    digits
}
