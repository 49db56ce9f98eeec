//! The functions that involve memory or other work-items.

use super::*;
use crate::builtin::{Accuracy, Effect, Kind};
use crate::types::{Type, extension::SUB_GROUPS};

pub(super) fn rows() -> Vec<Row> {
    [vector_data, work_item, atomic, group, debugging].iter().flat_map(|rows| rows()).collect()
}

/// The checker turns these into loads and stores.
#[rustfmt::skip]
fn vector_data() -> Vec<Row> {
    let load = |n| {
        Row::new(Kind::VectorData, format!("vload{n}"), "Consecutive elements of the last axis, from `a` on.")
            .quern(format!("(element T) -> Tx{n}"), ANY)
            .opencl(format!("(size, private|global|constant|local|generic *const T) -> Tx{n}"), NUMBERS)
    };
    let store = |n| {
        Row::new(Kind::VectorData, format!("vstore{n}"), "Stores `a` in consecutive elements of the last axis, from `b` on.")
            .quern(format!("(Tx{n}, element T)"), ANY)
            .opencl(format!("(Tx{n}, size, private|global|local|generic *T)"), NUMBERS)
    };
    Type::VECTOR_LANES.map(load).into_iter().chain(Type::VECTOR_LANES.map(store)).collect()
}

#[rustfmt::skip]
fn work_item() -> Vec<Row> {
    let row = |name, summary| Row::new(Kind::WorkItem, name, summary).does(Effect::WorkItem);
    let along = |name, summary| row(name, summary).quern("(i32) -> i32", FIXED).opencl("(u32) -> size", FIXED);
    let plain = |name, summary| row(name, summary).quern("() -> i32", FIXED).opencl("() -> u32", FIXED);
    vec![
        along("get_global_id", "This work-item's index in dimension `a`.").varying(),
        along("get_global_offset", "The first global index, which is always 0."),
        along("get_global_size", "The work-items in dimension `a`, with those added by rounding up."),
        along("get_group_id", "This work-group's index in dimension `a`."),
        along("get_local_id", "This work-item's index within its group, in dimension `a`.").varying(),
        along("get_local_size", "The work-items of a group in dimension `a`."),
        along("get_num_groups", "The work-groups in dimension `a`."),
        plain("get_work_dim", "The number of dimensions of the launch."),
        plain("get_max_sub_group_size", "The size of a full sub-group.").needs(SUB_GROUPS),
        plain("get_num_sub_groups", "The sub-groups in a work-group.").needs(SUB_GROUPS),
        plain("get_sub_group_id", "This sub-group's index within its work-group.").needs(SUB_GROUPS).varying(),
        plain("get_sub_group_local_id", "This work-item's index within its sub-group.").needs(SUB_GROUPS).varying(),
        plain("get_sub_group_size", "The size of this sub-group.").needs(SUB_GROUPS).varying(),
    ]
}

/// OpenCL C calls the 64-bit forms `atom_*`, and can only exchange floats.
#[rustfmt::skip]
fn atomic() -> Vec<Row> {
    const WORDS: Domain = Domain::of(&[I32, I64, U32, U64]);
    const BASE: &str = "cl_khr_int64_base_atomics";
    const EXTENDED: &str = "cl_khr_int64_extended_atomics";
    let pair = |name, operands, extension, summary| {
        let row = |name: String| Row::new(Kind::Atomic, name, summary).does(Effect::Atomic).varying();
        let pointer = format!("(global|local *volatile T{operands}) -> T");
        let atomic = row(format!("atomic_{name}")).quern(format!("(element T{operands}) -> T"), WORDS).opencl(pointer.clone(), INTEGERS_32);
        let atomic = match name {
            "add" => atomic.quern("(element T, T) -> T", Domain::of(&[F32, F64])),
            "max" | "min" => atomic.quern("(element f32, f32) -> f32", FIXED),
            "xchg" => atomic.quern("(element f32, f32) -> f32", FIXED).opencl(pointer.clone(), SINGLE),
            _ => atomic,
        };
        [atomic, row(format!("atom_{name}")).opencl(pointer, WORDS).needs(extension)]
    };
    [
        pair("add", ", T", BASE, "Adds `b` to the element."),
        pair("and", ", T", EXTENDED, "Clears the bits that `b` lacks."),
        pair("cmpxchg", ", T, T", BASE, "Stores `c` if the element equals `b`."),
        pair("dec", "", BASE, "Subtracts 1 from the element."),
        pair("inc", "", BASE, "Adds 1 to the element."),
        pair("max", ", T", EXTENDED, "Stores `b` if that is greater, as `max` chooses."),
        pair("min", ", T", EXTENDED, "Stores `b` if that is less, as `min` chooses."),
        pair("or", ", T", EXTENDED, "Sets the bits that `b` has."),
        pair("sub", ", T", BASE, "Subtracts `b` from the element."),
        pair("xchg", ", T", BASE, "Stores `b`."),
        pair("xor", ", T", EXTENDED, "Flips the bits that `b` has."),
    ]
    .into_iter().flatten().collect()
}

#[rustfmt::skip]
fn group() -> Vec<Row> {
    const SHARED: Domain = Domain::of(&[I32, I64, U32, U64, F16, F32, F64, BF16]);
    let barrier = |name, summary| Row::new(Kind::Synchronisation, name, summary).does(Effect::Collective).quern("()", FIXED).opencl("(u32)", FIXED);
    let work = |name: &str, summary| Row::new(Kind::WorkGroup, format!("work_group_{name}"), summary).does(Effect::Collective).combining();
    let sub = |name: &str, summary| Row::new(Kind::SubGroup, format!("sub_group_{name}"), summary).does(Effect::Collective).varying().needs(SUB_GROUPS);
    let shuffle = |name, summary| sub(name, summary).quern("(T, i32) -> T", SHARED).opencl("(T, u32) -> T", NUMBERS);
    let mut rows = vec![
        barrier("barrier", "Waits for the whole work-group, and shows it each other's local and global writes."),
        barrier("sub_group_barrier", "As `barrier`, within each sub-group.").opencl("(u32, opaque memory_scope)", FIXED).needs(SUB_GROUPS),
        work("broadcast", "The `a` of the work-item with these local ids, each clamped to the group.")
            .quern("(T, i32) -> T", SHARED).quern("(T, i32, i32) -> T", SHARED).quern("(T, i32, i32, i32) -> T", SHARED)
            .opencl("(T, size) -> T", SHARED).opencl("(T, size, size) -> T", SHARED).opencl("(T, size, size, size) -> T", SHARED),
        sub("broadcast", "The `a` of work-item `b`, clamped to the sub-group. It is fastest if the whole work-group has one `b`.").quern("(T, i32) -> T", SHARED).opencl("(TxN, u32) -> TxN", NUMBERS),
        shuffle("shuffle", "The `a` of work-item `b`, clamped to the sub-group."),
        shuffle("shuffle_xor", "The `a` of work-item `get_sub_group_local_id() ^ b`, clamped to the sub-group."),
    ];
    for (name, summary) in [("all", "Whether `a` is true throughout the group."), ("any", "Whether `a` is true anywhere in the group.")] {
        rows.extend([work(name, summary), sub(name, summary)].map(|row| row.quern("(bool) -> bool", FIXED).opencl("(i32) -> i32", FIXED)));
    }
    let shapes = [
        ("reduce", "Combines `a` over the group."),
        ("scan_exclusive", "Combines `a` over the work-items before this one. The first gets the identity."),
        ("scan_inclusive", "Combines `a` over the work-items up to and including this one."),
    ];
    for ((shape, summary), operator) in itertools::iproduct!(shapes, ["add", "max", "min"]) {
        let name = format!("{shape}_{operator}");
        let accuracy = if operator == "add" { Accuracy::Formula } else { Accuracy::Exact };
        let whole = work(&name, summary).both("(T) -> T", SHARED).within(accuracy);
        rows.push(if shape == "reduce" { whole } else { whole.varying() });
        rows.push(sub(&name, summary).quern("(T) -> T", SHARED).opencl("(T) -> T", NUMBERS).within(accuracy));
    }
    rows
}

#[rustfmt::skip]
fn debugging() -> Vec<Row> {
    vec![
        // The checker turns this into a check.
        Row::new(Kind::Debugging, "assert", "Faults unless `a` is true.").quern("(bool)", FIXED).faulting(),
        Row::new(Kind::Debugging, "printf", "Prints the arguments that follow the format, which is checked when compiling.")
            .quern("(format)", FIXED).opencl("(constant *const i8) -> i32", FIXED).does(Effect::Print),
    ]
}
