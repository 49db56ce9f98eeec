//! Gives each iteration its own work-item, and leaves the size of groups to the driver.

use super::fuse::define_indices;
use crate::ir::{BinaryOp, Comparison, Kernel};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::{Dispatch, product};
use crate::types::{Operator, Scalar, Type};

/// The most work-items along the first dimension. A second lets there be more than an `i32` counts.
const ROW: i64 = 1 << 20;
/// A row is a multiple of this, so that a driver can choose large groups.
const ROUND: u32 = 256;

pub fn bind(nest: Nest) -> Dispatch {
    let total = product(nest.axes.iter().map(Axis::count));
    let function = nest.into_function(|builder, axes, body| {
        let [column, row] = [0, 1].map(|dimension| {
            let id = builder.work_item("get_global_id", dimension);
            builder.convert(id, Scalar::I64)
        });
        let first = builder.exact_by(BinaryOp::Mul, row, ROW);
        let number = builder.exact(BinaryOp::Add, first, column);
        let limit = builder.launch(Type::I64, total.clone());
        let exists = builder.compare(Comparison::Lt, number, limit);
        builder.when(exists, |builder| {
            define_indices(builder, axes, number);
            builder.append(body);
        });
    });
    let row = total.clone().apply(Operator::Min, ROW).round_up(ROUND);
    let global = vec![row, total.apply(Operator::CeilDiv, ROW)];
    Dispatch { role: None, kernel: Kernel::new(function, None), global }
}
