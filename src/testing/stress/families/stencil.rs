//! Stencils: once, repeated with `swap`, or in place on one colour of a checkerboard. A pass
//! multiplies values by at most 200, or by 27 if it is repeated.

use itertools::Itertools;

use super::sketch::{Axis, Sketch, convert, indices};

pub fn write(s: &mut Sketch) -> String {
    s.allow_vectors();
    let axes = match s.random.u8(..8) {
        0 => vec![s.axis("x", "W", 20_000)],
        1 => vec![s.axis("z", "D", 12), s.axis("y", "H", 40), s.axis("x", "W", 100)],
        _ => vec![s.axis("y", "H", 100), s.axis("x", "W", 400)],
    };
    let axes = axes.iter().collect_vec();
    match s.random.u8(..8) {
        0 | 1 => checkerboard(s, &axes),
        2 | 3 => repeated(s, &axes),
        _ => once(s, &axes),
    }
}

fn once(s: &mut Sketch, axes: &[&Axis]) -> String {
    s.tensor("u", s.stored, axes);
    let edge = s.edge_mode();
    let value = match s.random.u8(..3) {
        0 => written_out(s, axes, &edge),
        _ => window(s, axes, &edge),
    };
    let value = s.epilogue(&value, axes);
    let store = s.result("v", axes).store(&value, s.computed);
    s.forall(axes, &store)
}

fn repeated(s: &mut Sketch, axes: &[&Axis]) -> String {
    s.tensor("inout u", s.stored, axes);
    s.scratch("v", s.stored, axes);
    let (passes, is_interior) = (s.pick(&[1, 2, 3]), s.one_in(3));
    s.cost *= passes;
    let edge = if is_interior { String::new() } else { s.edge_mode() };
    let value = convert(&written_out(s, axes, &edge), s.computed, s.stored);
    let store = format!("v[{}] = {value};\n", indices(axes));
    let stage = if is_interior { interior(axes, &store) } else { s.forall(axes, &store) };
    format!("for _ in 0..{passes} {{\n{stage}swap(u, v);\n}}\n")
}

/// Each element that it reads is its own or of the other colour, so nothing races.
fn checkerboard(s: &mut Sketch, axes: &[&Axis]) -> String {
    s.tensor("inout u", s.stored, axes);
    s.cost *= 2 * axes.len() as i64;
    let edge = s.pick(&["", "", ".zero", ".clamp", ".reflect"]);
    let neighbours = (0..axes.len()).cartesian_product([-1, 1]).map(|(moved, by)| {
        let offsets = (0..axes.len()).map(|axis| if axis == moved { by } else { 0 });
        read(s, axes, edge, offsets)
    });
    let value = convert(&neighbours.collect_vec().join(" + "), s.computed, s.stored);
    let place = axes.iter().map(|axis| &axis.index).join(" + ");
    let parity = s.pick(&[format!("({place}) % 2"), format!("(({place}) & 1)")]);
    let body = format!("if {parity} == colour {{\nu[{}] = {value};\n}}\n", indices(axes));
    let stage =
        if edge.is_empty() { interior(axes, &body) } else { s.within("forall", axes, &body) };
    format!("for colour in 0..2 {{\n#[allow(race)]\n{stage}}}\n")
}

fn interior(axes: &[&Axis], body: &str) -> String {
    let ranges = axes.iter().map(|Axis { index, extent }| format!("{index} in 1..{extent} - 1"));
    format!("forall {} {{\n{body}}}\n", ranges.format(", "))
}

/// A sum of some of the nearest neighbours.
fn written_out(s: &mut Sketch, axes: &[&Axis], edge: &str) -> String {
    let count = s.random.i64(2..=9);
    s.cost *= count;
    let terms = (0..count).map(|_| {
        let offsets = axes.iter().map(|_| s.random.i32(-1..=1)).collect_vec();
        let (element, weight) = (read(s, axes, edge, offsets), s.pick(&[1, 1, 2, 3]));
        if weight == 1 { element } else { format!("{} * {element}", s.constant(weight)) }
    });
    format!("({})", terms.collect_vec().join(" + "))
}

/// A reduction over a box around the element.
fn window(s: &mut Sketch, axes: &[&Axis], edge: &str) -> String {
    let radii: &[i64] = if axes.len() == 3 { &[0, 1] } else { &[0, 1, 1, 2, 2] };
    let radii = axes.iter().map(|_| s.pick(radii)).collect_vec();
    let (mut ranges, mut taps, mut offsets) = (Vec::new(), Vec::new(), Vec::new());
    for (axis, radius) in axes.iter().zip(radii) {
        let (offset, width) = (format!("d{}", axis.index), 2 * radius + 1);
        s.cost *= width;
        ranges.push(format!("{offset} in {}..{}", -radius, radius + 1));
        taps.push(Axis::new(format!("{offset} + {radius}"), width));
        offsets.push(offset);
    }
    let (element, ranges) = (read(s, axes, edge, offsets), ranges.join(", "));
    if s.one_in(3) {
        return format!("{}({element} for {ranges})", s.pick(&["sum", "min", "max"]));
    }
    format!("sum({element} * {} for {ranges})", s.input("weights", &taps.iter().collect_vec()))
}

fn read(
    s: &Sketch,
    axes: &[&Axis],
    edge: &str,
    offsets: impl IntoIterator<Item: ToString>,
) -> String {
    let place = axes.iter().zip(offsets).map(|(axis, offset)| match offset.to_string().as_str() {
        "0" => axis.index.clone(),
        "-1" => format!("{} - 1", axis.index),
        offset => format!("{} + {offset}", axis.index),
    });
    convert(&format!("u{edge}[{}]", place.format(", ")), s.stored, s.computed)
}
