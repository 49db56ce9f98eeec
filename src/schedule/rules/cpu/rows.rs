//! The schedule that gives each lane a row, for iterations that make several passes.

use itertools::Itertools;

use crate::ir::{Op, Value};
use crate::schedule::Context;
use crate::schedule::decisions::{Binding, Blocks, Remainder, RowBlocks, Schedule, Tiling};
use crate::schedule::nest::Nest;
use crate::schedule::rules::storage::share_tiles;
use crate::schedule::survey::affine::Definitions;
use crate::schedule::survey::effects::{is_repeatable, written};
use crate::schedule::survey::rows::Rows;
use crate::types::{Operator, Type};

/// The most columns that run together. Each needs a register for its address.
const MOST_COLUMNS: u32 = 8;
/// With fewer rows, too many lanes would idle.
const FEWEST_ROWS: i64 = 12;

pub fn in_row_blocks(nest: &Nest, rows: &Rows, context: Context) -> Schedule {
    let (function, hardware) = (&nest.function, context.hardware());
    let (register_bits, room) =
        (hardware.register_bits, hardware.accumulator_bytes / hardware.vector_bytes);
    let binding = Binding::Blocks(Blocks { register_bits, is_polished: true, ..Blocks::default() });
    let mut schedule = Schedule::new("row_blocks", nest, binding);
    schedule.assumptions.unit_strides = true;

    let of_rows = || rows.products.iter().flat_map(|it| &it.of_row).copied();
    let widest = of_rows().map(|it| function.ty(it).padded_size() as u32).max().unwrap_or(1);
    let lanes = (hardware.vector_bytes / widest).min(Type::MAX_LANES.into()) as u8;
    let copies = (room / MOST_COLUMNS).clamp(1, 2);
    schedule.axes.retain(|it| it.of != rows.axis);
    schedule.axes.push(Tiling { lanes, copies, ..Tiling::of_axis(rows.axis) });
    // Few work-items use the same memory again while it is in the cache.
    share_tiles(nest, &mut schedule, hardware.groups(1).into());

    let inner = |index| nest.inner(index).expect("a product has its loops");
    for product in rows.products.iter().unique_by(|it| it.columns) {
        let carried = written(function, &inner(product.depth).body).len().max(1) as u32;
        let columns = (room / copies / carried).clamp(1, MOST_COLUMNS);
        let mut tiling =
            Tiling { copies: 1 << columns.ilog2(), ..Tiling::of_inner(product.columns) };
        // Narrower tiles would save little time, and take long to build. A constant count needs few.
        let is_constant = nest.range(tiling.of).is_some_and(|it| it.constant_count().is_some());
        if !is_constant && can_clamp(nest, &tiling) {
            tiling.remainder = Remainder::Clamped;
        }
        schedule.inner.push(tiling);
    }

    let definitions = Definitions::of([&nest.body]);
    let source = |value: &Value| definitions.get(*value).and_then(Op::access).map(|it| it.object);
    let of_columns = rows.products.iter().flat_map(|it| &it.of_column).copied();
    schedule.row_blocks = Some(RowBlocks {
        axis: rows.axis,
        transposed: of_rows()
            .filter(|it| !source(it).is_some_and(|it| nest.is_temporary(it)))
            .collect(),
        converted: of_columns.filter(|it| source(it).is_none()).collect(),
    });
    let count = schedule.count(nest, rows.axis).expect("an axis has a count");
    schedule.preferences.push(count.apply(Operator::Ge, FEWEST_ROWS));
    schedule
}

/// Each column of such a pass has an element of a temporary, so they are not too many to count.
fn can_clamp(nest: &Nest, columns: &Tiling) -> bool {
    let pass = nest.inner(columns.of).expect("a product has its loops");
    columns.copies > 1 && pass.kind.is_parallel() && is_repeatable(&nest.function, &pass.body)
}
