//! The one table of built-in functions. [`super::form`] explains how overloads are written.
//!
//! Adding a pure built-in that OpenCL C has is one row here: the checker, folding, the reference
//! device, both back ends, `quern builtin`, the editor and the reference page all follow.

mod conversion;
mod device;
mod foreign;
mod image;
mod numeric;

use std::collections::HashMap;
use std::sync::LazyLock;

use super::form::Domain;
use super::row::Row;
use crate::types::Scalar::{self, *};

pub(super) fn rows() -> &'static [Row] {
    static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
        let parts = [numeric::rows, conversion::rows, device::rows, image::rows, foreign::rows];
        parts.into_iter().flat_map(|rows| rows()).collect()
    });
    &ROWS
}

pub(super) fn find(name: &str) -> Option<&'static Row> {
    static BY_NAME: LazyLock<HashMap<&str, &Row>> =
        LazyLock::new(|| rows().iter().map(|row| (&*row.name, row)).collect());
    BY_NAME.get(name).copied()
}

const ANY: Domain = Domain::of(&Scalar::ALL);
const NUMBERS: Domain = Domain::of(&[I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, BF16]);
const INTEGERS: Domain = Domain::of(&[I8, I16, I32, I64, U8, U16, U32, U64]);
const FLOATS: Domain = Domain::of(&[F16, F32, F64, BF16]);
/// For the functions that depend on how a float is encoded, which `f32` cannot do for `bf16`.
const OPENCL_FLOATS: Domain = Domain::of(&[F16, F32, F64]);
const SINGLE: Domain = Domain::of(&[F32]);
const INTEGERS_32: Domain = Domain::of(&[I32, U32]);
/// For a form with no `T`.
const FIXED: Domain = Domain::of(&[I32]);

const UNARY: &str = "(TxN) -> TxN";
const BINARY: &str = "(TxN, TxN) -> TxN";
const TERNARY: &str = "(TxN, TxN, TxN) -> TxN";
