//! The functions of OpenCL C 1.2 to 3.0 and its Khronos extensions that Quern lacks. Other
//! compilers' modules call them, and so does some of the code that Quern generates.

use std::borrow::Cow;

use itertools::iproduct;

use super::*;
use crate::builtin::{Effect, Kind};

pub(super) fn rows() -> Vec<Row> {
    [numeric, halves, memory, atomic, sub_group, enqueue].iter().flat_map(|rows| rows()).collect()
}

fn row(kind: Kind, name: impl Into<Cow<'static, str>>) -> Row {
    Row::new(kind, name, "")
}

const WRITABLE: &str = "private|global|local|generic";

#[rustfmt::skip]
fn numeric() -> Vec<Row> {
    let maths = |name, inputs, output| row(Kind::Maths, name).opencl(format!("({inputs}, {WRITABLE} *{output}) -> TxN"), FLOATS);
    let integer = |name, form| row(Kind::Integer, name).opencl(form, INTEGERS);
    let mut rows = vec![
        maths("frexp", "TxN", "i32xN"),
        maths("lgamma_r", "TxN", "i32xN"),
        maths("modf", "TxN", "TxN"),
        maths("remquo", "TxN, TxN", "i32xN"),
        maths("sincos", "TxN", "TxN"),
        integer("bit_reverse", UNARY),
        integer("bitfield_extract_signed", "(TxN, u32, u32) -> IxN"),
        integer("bitfield_extract_unsigned", "(TxN, u32, u32) -> UxN"),
        integer("bitfield_insert", "(TxN, TxN, u32, u32) -> TxN"),
        integer("ctz", UNARY),
        row(Kind::Integer, "dot_acc_sat").opencl("(u8x4, u8x4, u32) -> u32", FIXED)
            .opencl("(Tx4, i8x4, i32) -> i32", Domain::of(&[I8, U8])).opencl("(i8x4, u8x4, i32) -> i32", FIXED),
    ];
    for (signs, sum) in [("uu_uint", "u32"), ("ss_int", "i32"), ("us_int", "i32"), ("su_int", "i32")] {
        rows.push(row(Kind::Integer, format!("dot_4x8packed_{signs}")).opencl(format!("(u32, u32) -> {sum}"), FIXED));
        rows.push(row(Kind::Integer, format!("dot_acc_sat_4x8packed_{signs}")).opencl(format!("(u32, u32, {sum}) -> {sum}"), FIXED));
    }
    rows
}

/// `vload_half`, `vstorea_half4_rtz` and their kin.
#[rustfmt::skip]
fn halves() -> Vec<Row> {
    let mut rows = Vec::new();
    for (aligned, &lanes) in iproduct!(["", "a"], NUMBERS.lanes).filter(|&(a, &n)| a.is_empty() || n > 1) {
        let stem = if lanes == 1 { "_half".to_owned() } else { format!("{aligned}_half{lanes}") };
        rows.push(row(Kind::VectorData, format!("vload{stem}")).opencl(format!("(size, {WRITABLE}|constant *const f16) -> f32x{lanes}"), FIXED));
        rows.extend(["", "_rte", "_rtz", "_rtp", "_rtn"].map(|rounding| {
            row(Kind::VectorData, format!("vstore{stem}{rounding}")).opencl(format!("(Tx{lanes}, size, {WRITABLE} *f16)"), Domain::of(&[F32, F64]))
        }));
    }
    rows
}

#[rustfmt::skip]
fn memory() -> Vec<Row> {
    let fence = |name| row(Kind::Synchronisation, name).opencl("(u32)", FIXED);
    let copy = |name, sizes| ["local *TxN, global", "global *TxN, local"].iter().fold(row(Kind::AsyncCopy, name), |row, ends| {
        row.opencl(format!("({ends} *const TxN, {sizes}, opaque event_t) -> opaque event_t"), NUMBERS)
    });
    let work_item = |name, form| row(Kind::WorkItem, name).opencl(form, FIXED).does(Effect::WorkItem);
    vec![
        fence("mem_fence"),
        fence("read_mem_fence"),
        fence("write_mem_fence"),
        fence("work_group_barrier").opencl("(u32, opaque memory_scope)", FIXED).does(Effect::Collective),
        row(Kind::Synchronisation, "get_fence").opencl("(generic *void) -> u32", FIXED).opencl("(generic *const void) -> u32", FIXED),
        copy("async_work_group_copy", "size"),
        copy("async_work_group_strided_copy", "size, size"),
        row(Kind::AsyncCopy, "wait_group_events").opencl("(i32, private|generic *opaque event_t)", FIXED),
        row(Kind::AsyncCopy, "prefetch").opencl("(global *const TxN, size)", NUMBERS),
        work_item("get_enqueued_local_size", "(u32) -> size"),
        work_item("get_enqueued_num_sub_groups", "() -> u32"),
        work_item("get_global_linear_id", "() -> size"),
        work_item("get_local_linear_id", "() -> size"),
    ]
}

/// The atomics of OpenCL 2.0. Each has an `_explicit` twin, with orders and perhaps a scope.
#[rustfmt::skip]
fn atomic() -> Vec<Row> {
    const WORDS: Domain = Domain::of(&[I32, I64, U32, U64]);
    const VALUES: Domain = Domain::of(&[I32, I64, U32, U64, F16, F32, F64]);
    const OBJECT: &str = "global|local|generic *volatile atomic T";
    const ORDER: &str = ", opaque memory_order";
    let atomic = |name: String| row(Kind::Atomic, name).does(Effect::Atomic);
    let mut rows = vec![
        atomic("atomic_init".into()).opencl(format!("({OBJECT}, T)"), VALUES),
        atomic("atomic_work_item_fence".into()).opencl(format!("(u32{ORDER}, opaque memory_scope)"), FIXED),
    ];
    let mut pair = |name: &str, forms: &[(&str, Domain)], orders, result: &str| {
        let with = |row: Row, tail: &str| {
            forms.iter().fold(row, |row, (operands, domain)| row.opencl(format!("({OBJECT}{operands}{tail}){result}"), *domain))
        };
        let (explicit, orders) = (atomic(format!("atomic_{name}_explicit")), ORDER.repeat(orders));
        rows.push(with(atomic(format!("atomic_{name}")), ""));
        rows.push(with(with(explicit, &orders), &format!("{orders}, opaque memory_scope")));
    };
    for name in ["fetch_add", "fetch_sub"] {
        // An `atomic_uintptr_t` moves by a `ptrdiff_t`.
        pair(name, &[(", T", VALUES), (", I", Domain::of(&[U32, U64]))], 1, " -> T");
    }
    for name in ["fetch_and", "fetch_or", "fetch_xor"] {
        pair(name, &[(", T", WORDS)], 1, " -> T");
    }
    for name in ["fetch_max", "fetch_min", "exchange"] {
        pair(name, &[(", T", VALUES)], 1, " -> T");
    }
    for name in ["compare_exchange_strong", "compare_exchange_weak"] {
        pair(name, &[(", private|global|local|generic *T, T", VALUES)], 2, " -> bool");
    }
    pair("load", &[("", VALUES)], 1, " -> T");
    pair("store", &[(", T", VALUES)], 1, "");
    pair("flag_clear", &[("", FIXED)], 1, "");
    pair("flag_test_and_set", &[("", FIXED)], 1, " -> bool");
    rows
}

#[rustfmt::skip]
fn sub_group() -> Vec<Row> {
    let sub = |name: &str, form: &str, domain| row(Kind::SubGroup, format!("sub_group_{name}")).opencl(form.to_owned(), domain).does(Effect::Collective);
    let mut rows = vec![
        sub("ballot", "(i32) -> u32x4", FIXED),
        sub("ballot_bit_extract", "(u32x4, u32) -> i32", FIXED),
        sub("broadcast_first", "(T) -> T", NUMBERS),
        sub("clustered_rotate", "(T, i32, u32) -> T", NUMBERS),
        sub("elect", "() -> i32", FIXED),
        sub("inverse_ballot", "(u32x4) -> i32", FIXED),
        sub("non_uniform_all", "(i32) -> i32", FIXED),
        sub("non_uniform_all_equal", "(T) -> i32", NUMBERS),
        sub("non_uniform_any", "(i32) -> i32", FIXED),
        sub("non_uniform_broadcast", "(TxN, u32) -> TxN", NUMBERS),
        sub("rotate", "(T, i32) -> T", NUMBERS),
    ];
    rows.extend(["bit_count", "exclusive_scan", "find_lsb", "find_msb", "inclusive_scan"].map(|name| sub(&format!("ballot_{name}"), "(u32x4) -> u32", FIXED)));
    rows.extend(["_down", "_up"].map(|name| sub(&format!("shuffle{name}"), "(T, u32) -> T", NUMBERS)));
    rows.extend(["eq", "ge", "gt", "le", "lt"].map(|name| row(Kind::SubGroup, format!("get_sub_group_{name}_mask")).opencl("() -> u32x4", FIXED)));
    let shapes = [
        ("clustered_reduce", "(T, u32) -> T"),
        ("non_uniform_reduce", "(T) -> T"),
        ("non_uniform_scan_exclusive", "(T) -> T"),
        ("non_uniform_scan_inclusive", "(T) -> T"),
    ];
    let operators = [("add max min mul", NUMBERS), ("and or xor", INTEGERS), ("logical_and logical_or logical_xor", FIXED)];
    for ((shape, form), (names, domain)) in iproduct!(shapes, operators) {
        rows.extend(names.split(' ').map(|operator| sub(&format!("{shape}_{operator}"), form, domain)));
    }
    rows
}

#[rustfmt::skip]
fn enqueue() -> Vec<Row> {
    let queue = |name: &'static str, form: &'static str| row(Kind::Enqueue, name).opencl(form, FIXED);
    let range = |name, size: &str| (1..=3).fold(row(Kind::Enqueue, name), |row, count| {
        row.opencl(format!("({}) -> opaque ndrange_t", vec![size; count].join(", ")), FIXED)
    });
    let mut rows = vec![
        queue("capture_event_profiling_info", "(opaque clk_event_t, i32, global *void)"),
        queue("create_user_event", "() -> opaque clk_event_t"),
        queue("enqueue_marker", "(opaque queue_t, u32, generic *const opaque clk_event_t, generic *opaque clk_event_t) -> i32"),
        queue("get_default_queue", "() -> opaque queue_t"),
        queue("is_valid_event", "(opaque clk_event_t) -> bool"),
        queue("is_valid_reserve_id", "(opaque reserve_id_t) -> bool"),
        queue("release_event", "(opaque clk_event_t)"),
        queue("retain_event", "(opaque clk_event_t)"),
        queue("set_user_event_status", "(opaque clk_event_t, i32)"),
        range("ndrange_1D", "size"),
        range("ndrange_2D", "private *const size"),
        range("ndrange_3D", "private *const size"),
    ];
    for scope in ["device", "sub_group", "work_group"] {
        rows.push(row(Kind::Clock, format!("clock_read_{scope}")).opencl("() -> u64", FIXED));
        rows.push(row(Kind::Clock, format!("clock_read_hilo_{scope}")).opencl("() -> u32x2", FIXED));
    }
    rows
}
