//! `work_group_*` through local memory, which OpenCL 1.2 needs and later versions make optional.
//!
//! Each work-item puts its value in a cell. About the square root of their number then combine a
//! row of cells each, and one combines the rows. That takes four barriers whatever the group's
//! size, none of them in a loop, which suits CPUs without being slow on GPUs.

use std::collections::BTreeMap;

use super::replace;
use crate::builtin::Kind;
use crate::ir::BinaryOp::{self, Add, And, Div, Max, Min, Mul, Or, Sub};
use crate::ir::{
    Access, Builder, Comparison, Edge, Fence, Identity, Instruction, Kernel, Object, ObjectKind,
    Op, Value,
};
use crate::types::Type;

pub fn lower(kernel: &mut Kernel) {
    let Some(shape) = kernel.group_size() else { return };
    let size: u32 = shape.iter().product();
    let width = size.isqrt().next_power_of_two();
    let mut group = Group {
        shape,
        size,
        width,
        rows: size.div_ceil(width),
        memory: BTreeMap::new(),
        declarations: Vec::new(),
    };
    replace(&mut kernel.function, |b, op, _| {
        let Op::Builtin(builtin, _) = op else { return None };
        let arguments: Vec<_> = op.values().into_iter().copied().collect();
        (builtin.kind() == Kind::WorkGroup)
            .then(|| group.call(b, builtin.name().trim_start_matches("work_group_"), &arguments))
    });
    kernel.function.body.instructions.splice(0..0, group.declarations);
}

struct Group {
    shape: [u32; 3],
    size: u32,
    /// The most cells in a row.
    width: u32,
    rows: u32,
    /// Calls on one type share their arrays.
    memory: BTreeMap<(&'static str, Type), Object>,
    declarations: Vec<Instruction>,
}

impl Group {
    fn call(&mut self, b: &mut Builder, name: &str, arguments: &[Value]) -> Value {
        let ty = b.ty(arguments[0]);
        let cells = self.array(b, "group_cells", ty, self.size);
        let item = self.linear(b, |b, dimension| b.work_item("get_local_id", dimension));
        let item = b.named(item, "item");
        b.store(at(cells, item), arguments[0]);
        b.barrier(Fence::LocalAndGlobal);
        let (shape, operator) = name.rsplit_once('_').unwrap_or(("reduce", name));
        let op = match operator {
            "add" => Add,
            "min" => Min,
            "max" => Max,
            "any" => Or,
            _ => And,
        };
        let result = match shape {
            _ if name == "broadcast" => self.broadcast(b, cells, &arguments[1..]),
            "reduce" => self.reduce(b, op, cells, item),
            _ => self.scan(b, op, cells, item, shape == "scan_inclusive"),
        };
        // No work-item may refill the cells while another still reads them.
        b.barrier(Fence::LocalAndGlobal);
        result
    }

    fn array(&mut self, b: &mut Builder, name: &'static str, ty: Type, extent: u32) -> Object {
        *self.memory.entry((name, ty)).or_insert_with(|| {
            let outer = b.open();
            let array = b.array(name, ObjectKind::Local, ty, &[extent], None);
            self.declarations.extend(b.close(outer, None).instructions);
            array
        })
    }

    /// The position in the group of the work-item that has these ids.
    fn linear(&self, b: &mut Builder, id: impl Fn(&mut Builder, usize) -> Value) -> Value {
        let mut position = id(b, 0);
        for dimension in (1..3).filter(|&dimension| self.shape[dimension] > 1) {
            let id = id(b, dimension);
            let offset = b.exact_by(Mul, id, self.shape[..dimension].iter().product::<u32>());
            position = b.exact(Add, position, offset);
        }
        position
    }

    fn broadcast(&self, b: &mut Builder, cells: Object, ids: &[Value]) -> Value {
        let source = self.linear(b, |b, dimension| {
            let id = ids.get(dimension).copied().unwrap_or_else(|| b.i32(0));
            let id = b.exact_by(Max, id, 0);
            b.exact_by(Min, id, self.shape[dimension] - 1)
        });
        b.load(at(cells, source))
    }

    /// Its rows interleave, so that neighbouring work-items read neighbouring cells.
    fn reduce(&self, b: &mut Builder, op: BinaryOp, cells: Object, item: Value) -> Value {
        let (zero, rows, size) = (b.i32(0), b.i32(self.rows as i32), b.i32(self.size as i32));
        for (workers, start, end) in [(self.rows, item, size), (1, zero, rows)] {
            first_items(b, item, workers, |b| {
                let total = combine(b, op, cells, (start, end), workers, false);
                b.store(at(cells, start), total);
            });
        }
        b.load(at(cells, zero))
    }

    fn scan(
        &mut self,
        b: &mut Builder,
        op: BinaryOp,
        cells: Object,
        item: Value,
        is_inclusive: bool,
    ) -> Value {
        let ty = b[cells].element;
        let totals = self.array(b, "group_rows", ty, self.rows);
        first_items(b, item, self.rows, |b| {
            let start = b.exact_by(Mul, item, self.width);
            let end = b.exact_by(Add, start, self.width);
            let end = b.exact_by(Min, end, self.size);
            let total = combine(b, op, cells, (start, end), 1, true);
            b.store(at(totals, item), total);
        });
        let (zero, rows) = (b.i32(0), b.i32(self.rows as i32));
        first_items(b, item, 1, |b| _ = combine(b, op, totals, (zero, rows), 1, true));

        let up_to = |b: &mut Builder, last| {
            let (within, row) = (b.load(at(cells, last)), b.exact_by(Div, last, self.width));
            let has_rows_before = b.compare(Comparison::Gt, row, zero);
            let with_rows_before = |b: &mut Builder| {
                let previous = b.exact_by(Sub, row, 1);
                let before = b.load(at(totals, previous));
                b.binary(op, before, within)
            };
            b.choose(has_rows_before, with_rows_before, |_| within)
        };
        if is_inclusive {
            return up_to(b, item);
        }
        let has_items_before = b.compare(Comparison::Gt, item, zero);
        let before = |b: &mut Builder| {
            let previous = b.exact_by(Sub, item, 1);
            up_to(b, previous)
        };
        b.choose(has_items_before, before, |b| b.constant(Identity::of(op).constant(ty)))
    }
}

fn at(array: Object, index: Value) -> Access {
    Access::new(array, [index], Edge::Inside)
}

/// Has the first `count` work-items do something, while all wait.
fn first_items(b: &mut Builder, item: Value, count: u32, work: impl FnOnce(&mut Builder)) {
    let count = b.i32(count as i32);
    let is_chosen = b.compare(Comparison::Lt, item, count);
    b.when(is_chosen, work);
    b.barrier(Fence::LocalAndGlobal);
}

/// Combines every `step`th cell of a range that is not empty, and can leave the running result in each.
fn combine(
    b: &mut Builder,
    op: BinaryOp,
    cells: Object,
    (start, end): (Value, Value),
    step: u32,
    is_running: bool,
) -> Value {
    let first = b.load(at(cells, start));
    let total = b.variable("total", first);
    let second = b.exact_by(Add, start, step);
    b.repeat("cell", (second, end), step as i32, |b, index| {
        let (so_far, next) = (b.read(total), b.load(at(cells, index)));
        let both = b.binary(op, so_far, next);
        b.assign(total, both);
        if is_running {
            let so_far = b.read(total);
            b.store(at(cells, index), so_far);
        }
    });
    b.read(total)
}
