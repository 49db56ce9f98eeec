//! Holds the private memory of a work-group to what a CPU driver can keep on one thread's stack.
//!
//! Such a driver has a copy of each array for each work-item of the group, and crashes when they do
//! not fit. So groups are kept small where their size is free, and otherwise arrays go to scratch.

use std::cmp::Reverse;
use std::mem;

use foldhash::HashMap;
use itertools::Itertools;

use super::stage::scratch_of;
use crate::builtin::Effect;
use crate::diagnostic::Span;
use crate::ir::BinaryOp::{Add, Mul};
use crate::ir::{
    Access, Block, Builder, Comparison, Edge, ForKind, Function, Instruction, Kernel, Object,
    ObjectData, ObjectKind, Op, Operand, Value,
};
use crate::signature::Scratch;
use crate::types::{Formula, Operator, Scalar, Type};

/// What a group may have when its size is chosen for it. A thread's stack can be as small as 2 MiB.
const PREFERRED_BYTES: u64 = 1 << 20;
/// What any group may have: half of the usual stack.
const MOST_BYTES: u64 = 4 << 20;
/// Mesa's CPU driver has a copy for each lane of a vector, even in a smaller group.
const LEAST_COPIES: u32 = 8;
/// The largest group that a driver with a copy for each work-item chooses by itself.
const DRIVERS_GROUP: u32 = 4096;

/// How many copies of this code's private memory one group should have at most: a power of two.
pub fn room_for(function: &Function, body: &Block) -> u32 {
    1 << (PREFERRED_BYTES / footprint(function, body).max(1)).max(1).ilog2()
}

/// Whether a kernel leaves its groups to the driver, which might make them too large.
pub fn needs_small_groups(Kernel { function, group, .. }: &Kernel) -> bool {
    group.is_none() && room_for(function, &function.body) < DRIVERS_GROUP
}

/// Gives such a kernel groups of at most `most`, and rounds its grid up with idle work-items.
pub fn limit_groups(kernel: &mut Kernel, global: &mut [Formula], most: u32) {
    if !needs_small_groups(kernel) {
        return;
    }
    let function = &mut kernel.function;
    let sees_groups = function.body.walk().any(|it| {
        matches!(it.op, Op::Builtin(call, _) if call.effect() == Effect::WorkItem
            && !matches!(call.name(), "get_global_id" | "get_global_size" | "get_work_dim"))
    });
    let size = if sees_groups { 1 } else { most.min(room_for(function, &function.body)) };
    kernel.group = Some([size, 1, 1][..global.len()].to_vec());
    if size > 1 {
        let width = function.launch(Type::I32, global[0].clone());
        end_grid_at(function, width);
        global[0] = global[0].clone().round_up(size);
    }
}

/// Hides the work-items from `width` on along the first dimension.
fn end_grid_at(function: &mut Function, width: Value) {
    let mut body = mem::take(&mut function.body);
    let mut builder = Builder::new(function, Span::default());
    let first = [Operand::Value(builder.i32(0))];
    body.walk_mut(&mut |Instruction { op, .. }| {
        if matches!(op, Op::Builtin(call, along) if call.name() == "get_global_size" && *along == first)
        {
            *op = Op::Copy(width);
        }
    });
    let id = builder.work_item("get_global_id", 0);
    let [id, width] = [id, width].map(|it| builder.convert(it, Scalar::U32));
    let exists = builder.compare(Comparison::Lt, id, width);
    builder.when(exists, |builder| _ = builder.append(body));
    function.body = builder.finish();
}

/// Moves the largest arrays to scratch tensors, with a row for each work-item, until the rest fit.
/// Every index must be known to be in range.
pub fn spill_arrays(kernel: &mut Kernel, global: &[Formula], scratch: &mut Vec<Scratch>) {
    let group: u32 = kernel.group.iter().flatten().product();
    let function = &mut kernel.function;
    let mut excess = footprint(function, &function.body)
        .saturating_sub(MOST_BYTES / u64::from(group.max(LEAST_COPIES)));
    let largest_first =
        arrays(function, &function.body).sorted_by_key(|&(_, bytes)| Reverse(bytes));
    let mut rows = HashMap::default();
    for (array, bytes) in largest_first {
        if excess == 0 {
            break;
        }
        excess = excess.saturating_sub(bytes);
        let items = global.iter().cloned().reduce(|a, b| a.apply(Operator::Mul, b));
        let elements = function.shape(array).into_iter().product::<usize>() as i64;
        let extents = [items.expect("a grid has a dimension"), elements.into()];
        let tensor = ObjectData {
            extents: extents.map(|extent| function.launch(Type::I32, extent)).into(),
            name: format!("{}#spilled{}", function[array].source_name(), scratch.len()),
            kind: ObjectKind::Scratch,
            ..function[array].clone()
        };
        let tensor = function.add_object(tensor);
        scratch.push(scratch_of(function, tensor));
        rows.insert(array, tensor);
    }
    if !rows.is_empty() {
        redirect(function, global, &rows);
    }
}

/// Has each work-item use its own row of a tensor in place of an array.
fn redirect(function: &mut Function, global: &[Formula], rows: &HashMap<Object, Object>) {
    let body = mem::take(&mut function.body);
    let mut builder = Builder::new(function, Span::default());
    let along = global.iter().enumerate().rev().map(|(dimension, size)| {
        (builder.work_item("get_global_id", dimension), builder.launch(Type::I32, size.clone()))
    });
    let along = along.collect_vec();
    let item = row_major(&mut builder, along);
    let place = |builder: &mut Builder, array: Object, indices: Vec<Value>| {
        let position = row_major(builder, indices.into_iter().zip(builder[array].extents.clone()));
        Access::new(rows[&array], [item, position], Edge::Inside)
    };
    let body = builder.rewrite(body, &mut |builder, mut instruction| match instruction.op {
        Op::Declare { object, initial } if rows.contains_key(&object) => {
            let Some(initial) = initial else { return };
            builder.each_element(object, &ForKind::Serial, |builder, indices| {
                let element = place(builder, object, indices);
                builder.store(element, initial);
            });
        }
        ref mut op => {
            if let Some(access) = op.access_mut().filter(|it| rows.contains_key(&it.object)) {
                let indices = access.indices.iter().map(|index| index.value).collect();
                *access = Access { skip: access.skip, ..place(builder, access.object, indices) };
            }
            builder.push(instruction);
        }
    });
    builder.append(body);
    function.body = builder.finish();
}

/// The position of some indices, each given with its extent, outermost first.
fn row_major(builder: &mut Builder, axes: impl IntoIterator<Item = (Value, Value)>) -> Value {
    axes.into_iter().fold(builder.i32(0), |outer, (index, extent)| {
        let first = builder.exact(Mul, outer, extent);
        builder.exact(Add, first, index)
    })
}

/// The bytes that one work-item keeps in memory: its arrays, and the vectors that it indexes.
fn footprint(function: &Function, body: &Block) -> u64 {
    let vectors = body.walk().filter_map(|instruction| match instruction.op {
        Op::Extract { vector, .. } => Some(function.ty(vector).padded_size() as u64),
        _ => None,
    });
    arrays(function, body).map(|(_, bytes)| bytes).chain(vectors).sum()
}

/// The private arrays that some code declares, with their sizes in bytes.
fn arrays(function: &Function, body: &Block) -> impl Iterator<Item = (Object, u64)> {
    let declared = body.walk().filter_map(|instruction| match instruction.op {
        Op::Declare { object, .. } => Some(object),
        _ => None,
    });
    let is_array =
        |&it: &Object| function[it].kind == ObjectKind::Private && !function[it].is_variable();
    declared.filter(is_array).unique().map(|array| {
        let elements: usize = function.shape(array).into_iter().product();
        (array, (elements * function[array].element.padded_size()) as u64)
    })
}
