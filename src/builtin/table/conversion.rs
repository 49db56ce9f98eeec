//! `convert_*` and `as_*`, whose names spell out their results.

use itertools::iproduct;

use super::*;
use crate::builtin::evaluate::Evaluator::{Convert, Whole};
use crate::builtin::{Conversion, Kind, Rounding, maths};
use crate::types::Type;

const ROUNDINGS: [(&str, Option<Rounding>); 5] = [
    ("", None),
    ("_rte", Some(Rounding::NearestEven)),
    ("_rtz", Some(Rounding::TowardsZero)),
    ("_rtp", Some(Rounding::Up)),
    ("_rtn", Some(Rounding::Down)),
];

pub(super) fn rows() -> Vec<Row> {
    let converted = types().filter(|ty| ty.scalar != BF16);
    converted.flat_map(conversions).chain(types().map(reinterpretation)).collect()
}

fn types() -> impl Iterator<Item = Type> {
    iproduct!(NUMBERS.scalars, NUMBERS.lanes).map(|(&scalar, &lanes)| Type::new(scalar, lanes))
}

fn conversions(to: Type) -> impl Iterator<Item = Row> {
    const SUMMARY: &str = "Converts each lane. `_sat` clamps an integer that would wrap, and `_rte`, \
        `_rtz`, `_rtp` or `_rtn` rounds to even, towards zero, up or down. The rest is as for `as`.";
    let (saturations, usual): (&[bool], _) = match to.scalar.is_float() {
        true => (&[false], Rounding::NearestEven),
        false => (&[false, true], Rounding::TowardsZero),
    };
    let from = if to.is_vector() { format!("Tx{}", to.lanes) } else { "T".to_owned() };
    let (form, stem) = (format!("({from}) -> {to}"), to.opencl_name());
    iproduct!(saturations, ROUNDINGS).map(move |(&saturate, (suffix, rounding))| {
        let name = ["convert_", &stem, if saturate { "_sat" } else { "" }, suffix].concat();
        let conversion = Conversion { saturate, rounding: rounding.unwrap_or(usual) };
        Row::new(Kind::Conversion, name, SUMMARY)
            .both(form.clone(), NUMBERS)
            .is(Convert(conversion))
    })
}

/// In OpenCL C these are macros, so they have no declarations.
fn reinterpretation(to: Type) -> Row {
    const SUMMARY: &str = "The same bytes, least significant first, as another type of that size.";
    // The padding of three lanes has no value, so nothing may be made of it.
    let fits = |from: &Type| {
        from.padded_size() == to.padded_size() && (from.lanes == 3) == (to.lanes == 3)
    };
    let stem = if to.scalar == BF16 { to.to_string() } else { to.opencl_name() };
    let row = Row::new(Kind::Conversion, format!("as_{stem}"), SUMMARY);
    let row = row.is(Whole(maths::reinterpret));
    types().filter(fits).fold(row, |row, from| row.quern(format!("({from}) -> {to}"), FIXED))
}
