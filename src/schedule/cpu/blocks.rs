//! Shares a nest's iterations among work-items, and builds the loops over one block.

use itertools::Itertools;

use super::choice::Schedule;
use super::strip::strip;
use crate::ir::{BinaryOp, Builder, Value};
use crate::schedule::flat::digits;
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::{Work, product};
use crate::types::{Formula, Operator, Type};

/// Enough work-items to keep many cores evenly busy, and few enough to cost nothing.
const WORK_ITEMS: i64 = 256;
/// The fewest iterations worth a work-item along the innermost axis, when each is short.
const SHORT_RUN: u32 = 1024;
/// As many, when each has private counts to hand over.
const TALLYING_WORK_ITEMS: i64 = 32;
const LARGEST_BLOCK: i64 = 1 << 30;

pub fn distribute(nest: Nest, schedule: &Schedule) -> Work {
    // Loops nest in the author's order, except that tiled axes go inside. Innermost is the one
    // along which loads are contiguous.
    let innermost = schedule.innermost.or(schedule.vector);
    let loops = (0..nest.axes.len())
        .sorted_by_key(|&axis| (innermost == Some(axis), schedule.step(axis).size() > 1));
    let loops = loops.collect_vec();
    let sizes = block_sizes(&nest, schedule, &loops);
    let parts = |axis: usize| nest.axes[axis].count().apply(Operator::CeilDiv, sizes[axis].clone());
    // Work-items that read the same panels, or write the same turned rows, follow one another.
    let mut numbering = loops.clone();
    numbering.rotate_right(usize::from(!schedule.packed.is_empty() || schedule.turns));
    let parts = numbering.iter().map(|&axis| parts(axis)).collect_vec();
    let function = nest.into_function(|builder, axes, mut body| {
        let item = builder.work_item("get_global_id", 0);
        let mut bounds = vec![[item; 2]; axes.len()];
        for (&axis, part) in numbering.iter().zip(digits(builder, item, &parts)) {
            bounds[axis] = block_bounds(builder, &axes[axis], part, &sizes[axis]);
        }
        for &axis in loops.iter().rev() {
            let (repeat, aligned) =
                (axes[axis].repeat(bounds[axis], body), axes[axis].start == 0.into());
            body = builder.block(|builder| strip(builder, repeat, schedule.step(axis), aligned));
        }
        builder.append(body);
    });
    Work::in_groups(function, product(parts), 1)
}

/// Each axis is cut only as far as those outside it leave too few work-items.
fn block_sizes(nest: &Nest, schedule: &Schedule, loops: &[usize]) -> Vec<Formula> {
    let mut sizes = vec![Formula::from(1); nest.axes.len()];
    let mut iterations = Formula::from(1);
    let items = if schedule.tallies.is_empty() { WORK_ITEMS } else { TALLYING_WORK_ITEMS };
    for &axis in loops {
        iterations = iterations.apply(Operator::Mul, nest.axes[axis].count());
        let least =
            if loops.last() == Some(&axis) && !nest.body.has_loop() { SHORT_RUN } else { 1 };
        let size = match &schedule.blocks[axis] {
            Some(size) => size.clone(),
            None => (iterations.clone().apply(Operator::CeilDiv, items))
                .apply(Operator::Max, i64::from(least))
                .apply(Operator::Min, LARGEST_BLOCK),
        };
        sizes[axis] = size.round_up(schedule.step(axis).size());
    }
    sizes
}

fn block_bounds(builder: &mut Builder, axis: &Axis, part: Value, size: &Formula) -> [Value; 2] {
    let name = builder[axis.index].name.clone().unwrap_or_default();
    let ([first, last], size) = (axis.bounds(builder), builder.launch(Type::I32, size.clone()));
    builder.named(size, format!("{name}_block"));
    let distance = builder.exact(BinaryOp::Mul, part, size);
    let start = builder.exact(BinaryOp::Add, first, distance);
    let remaining = builder.exact(BinaryOp::Sub, last, start);
    let length = builder.binary(BinaryOp::Min, size, remaining);
    let end = builder.exact(BinaryOp::Add, start, length);
    [builder.named(start, format!("{name}_start")), builder.named(end, format!("{name}_end"))]
}
