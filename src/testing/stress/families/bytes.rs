//! Sums of products of bytes, nibbles and other fields, in long rows and in scaled blocks.
//!
//! Integer sums wrap, so they are exact in any order. A float term is at most 2¹⁴, and a sum has at
//! most 900 of them.

use itertools::{Itertools, chain};

use super::sketch::{Axis, Sketch};
use crate::types::Scalar::{F16, F32, I8, I32, U8, U32};
use crate::types::Type;

pub fn write(s: &mut Sketch) -> String {
    let (rows, j) = (s.maybe(2, |s| s.axis("i", "M", 24)), s.axis("j", "N", 80));
    let axes = chain(&rows, [&j]).collect_vec();
    let is_blocked = s.random.bool();
    let computed = if is_blocked { s.pick(&[I32, I32, F32]) } else { s.pick(&[I32, I32, U32]) };
    (s.stored, s.computed) = (computed.into(), computed.into());
    let (prelude, total) =
        if is_blocked { blocks(s, rows.as_ref(), &j) } else { long(s, rows.as_ref(), &j) };
    let layout = s.jumbled(6, &axes);
    let place = s.output("y", s.computed, &layout).text;
    let assignment = s.pick(&["=", "=", "+="]);
    s.forall(&axes, &format!("{prelude}{place} {assignment} {total};\n"))
}

fn long(s: &mut Sketch, rows: Option<&Axis>, j: &Axis) -> (String, String) {
    let k = s.axis("k", "K", 300);
    let [left, right] =
        [("p", chain(rows, [&k]).collect_vec()), ("q", vec![j, &k])].map(|(name, axes)| {
            let (ty, layout) = (byte(s), s.jumbled(4, &axes));
            s.tensor(name, ty, &layout);
            let element = format!("{name}[{}]", layout.iter().map(|it| &it.index).format(", "));
            field(s, &element, ty)
        });
    let (term, range) = (format!("{left} * {right}"), s.range(&k));
    match s.random.u8(..4) {
        0 => (
            format!("var total = {};\nfor {range} {{\ntotal += {term};\n}}\n", s.constant(1)),
            "total".into(),
        ),
        _ => (String::new(), format!("sum({term} for {range})")),
    }
}

fn blocks(s: &mut Sketch, rows: Option<&Axis>, j: &Axis) -> (String, String) {
    let (b, k) = (s.axis("b", "B", 12), s.fixed("k", &[16, 16, 20, 32, 32, 64]));
    let (size, ty, computed) = (&k.extent, byte(s), s.computed);
    let is_float = computed.scalar.is_float();
    let (scale_type, (scale, codes)): (Type, _) = (
        if is_float { F16.into() } else { byte(s) },
        if s.one_in(3) {
            ("w[j, b].scale", "w[j, b].codes[k]")
        } else {
            ("scales[j, b]", "w[j, b, k]")
        },
    );
    let mut stages = String::new();
    if codes.contains('.') {
        s.helpers += &format!("struct Block {{ scale: {scale_type}, codes: {ty}[{size}] }}\n");
        s.tensor("codes", ty, &[j, &b, &k]);
        stages = "let w = [Block { scale: scales[j, b], codes: codes[j, b] } for j in 0..N, b in 0..B];\n".into();
    } else {
        s.tensor("w", ty, &[j, &b, &k]);
    }
    s.tensor("scales", scale_type, &[j, &b]);
    s.before(&stages);
    let (flat, x_type) = (Axis::new(format!("{size} * b + k"), format!("{size} * B")), byte(s));
    let along = chain(rows, [&flat]).collect_vec();
    let x = if is_float {
        s.input("x", &along)
    } else {
        s.tensor("x", x_type, &along);
        field(s, &format!("x[{}]", along.iter().map(|it| &it.index).format(", ")), x_type)
    };
    let (scale, weight) = (format!("({scale} as {computed})"), field(s, codes, ty));
    let (outer, inner) = (s.range(&b), s.range(&k));
    let total = match s.random.u8(..4) {
        0 => format!("sum({scale} * {weight} * {x} for {outer}, {inner})"),
        1 => format!(
            "sum({{ let b = n / {size}; let k = n % {size}; {scale} * {weight} * {x} }} for n in 0..{size} * B)"
        ),
        _ => format!("sum({scale} * sum({weight} * {x} for {inner}) for {outer})"),
    };
    (String::new(), total)
}

fn byte(s: &mut Sketch) -> Type {
    s.pick(&[I8, U8]).into()
}

/// Some bits of a byte as the type of the sum, perhaps less a zero point.
fn field(s: &mut Sketch, byte: &str, ty: Type) -> String {
    let other = if ty.scalar == I8 { U8 } else { I8 };
    let bits = match s.random.u8(..12) {
        0 | 1 => format!("({byte} & 15)"),
        2 | 3 => format!("({byte} >> 4)"),
        4 => format!("(({byte} >> 2) & 3)"),
        5 => format!("((({byte} << 4) as i8) >> 4)"),
        6 => format!("({byte} as {other})"),
        7 => format!("(({byte} as i32 >> 1) & 31)"),
        _ => byte.into(),
    };
    let wide = format!("({bits} as {})", s.computed);
    match s.random.u8(..8) {
        0 | 1 => format!("({wide} - {})", s.constant(8)),
        2 => format!("({wide} + {})", s.constant(1)),
        3 if s.computed.scalar.is_integer() => format!("({wide} - (j as {}))", s.computed),
        _ => wide,
    }
}
