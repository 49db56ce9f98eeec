//! Matrix products and their kin. A term is at most 256, and a sum has at most 9,000.

use itertools::{Itertools, chain};

use super::sketch::{Axis, Sketch};
use crate::types::Type;

/// One result of a product, and the axes along which there are others.
struct Product<'a> {
    batch: Option<&'a Axis>,
    row: &'a Axis,
    column: &'a Axis,
    ranges: String,
    term: String,
}

pub fn write(s: &mut Sketch) -> String {
    // Square, deep, with few rows, and with few columns.
    let shapes = [[200, 200, 80], [200, 200, 80], [20, 20, 3000], [5, 300, 600], [300, 5, 600]];
    let [rows, columns, depth] = s.pick(&shapes);
    let batch = s.maybe(4, |s| s.axis("b", "B", 3));
    let (i, j, k) = (s.axis("i", "M", rows), s.axis("j", "N", columns), s.axis("k", "K", depth));
    let second = s.maybe(8, |s| s.axis("l", "L", 3));
    let reduced = chain(&second, [&k]).collect_vec();

    let left = s.jumbled(4, &chain([&i], reduced.clone()).collect_vec());
    let left = s.input("p", &chain(&batch, left).collect_vec());
    let right = s.jumbled(2, &chain(reduced.clone(), [&j]).collect_vec());
    let is_shared = s.one_in(3);
    let right = s.input("q", &chain(batch.iter().filter(|_| !is_shared), right).collect_vec());
    let term = match s.random.u8(..10) {
        0 => format!("({left} - {right}) * ({left} - {right})"),
        1 => format!("{} * {left} * {right}", s.constant(2)),
        2 => format!("max({left}, {}) * {right}", s.constant(0)),
        3 | 4 => {
            // As quantised weights have: one for each block of the range.
            let block = s.pick(&[2, 8, 32]);
            let blocks = Axis::new(format!("k / {block}"), format!("ceil_div(K, {block})"));
            format!("{left} * ({right} - {})", s.input("zeros", &[&j, &blocks]))
        }
        _ => format!("{left} * {right}"),
    };
    let last = match s.random.u8(..16) {
        0 | 1 => "k in 0..min(i + 1, K)".into(),
        2 => "k in i..K".into(),
        3 => "k in j..min(i + 1, K)".into(),
        _ => s.range(&k),
    };
    let ranges = chain(second.map(|l| s.range(&l)), [last]).join(", ");
    let product = Product { batch: batch.as_ref(), row: &i, column: &j, ranges, term };
    match s.random.u8(..16) {
        0..2 => product.accumulated(s),
        2..4 => product.nearest(s),
        4..7 => product.by_rows(s),
        _ => product.whole(s),
    }
}

impl Product<'_> {
    fn rows(&self) -> Vec<&Axis> {
        chain(self.batch, [self.row]).collect()
    }

    fn axes(&self) -> Vec<&Axis> {
        chain(self.batch, [self.row, self.column]).collect()
    }

    fn reduction(&self, s: &mut Sketch) -> String {
        let reducer = if s.one_in(10) { s.pick(&["min", "max"]) } else { "sum" };
        format!("{reducer}({} for {})", self.term, self.ranges)
    }

    fn store(&self, s: &mut Sketch, value: &str) -> String {
        let layout = s.jumbled(8, &self.axes());
        if s.one_in(6) {
            let place = s.output("y", s.computed, &layout).text;
            return format!("{place} = {} * {place} + {value};\n", s.constant(2));
        }
        s.result("y", &layout).store(value, s.computed)
    }

    fn whole(&self, s: &mut Sketch) -> String {
        let mut value = self.reduction(s);
        if s.one_in(10) {
            // A second reduction, over the same operands.
            value = format!("({value} - max({} for {}))", self.term, self.ranges);
        }
        let value = s.epilogue(&value, &self.axes());
        let store = self.store(s, &value);
        let body = guarded(s, store);
        s.forall(&self.axes(), &body)
    }

    /// The sum is kept in the output, or in a variable.
    fn accumulated(&self, s: &mut Sketch) -> String {
        let (place, zero) = (s.output("y", s.computed, &self.axes()).text, s.constant(0));
        let adding = |total| format!("for {} {{\n{total} += {};\n}}\n", self.ranges, self.term);
        let body = match s.random.u8(..4) {
            0 => adding(place.as_str()),
            1 => format!("{place} = {zero};\n{}", adding(&place)),
            2 => format!("{place} *= {};\n{}", s.constant(2), adding(&place)),
            _ => format!("var total = {zero};\n{}{place} = total;\n", adding("total")),
        };
        let body = guarded(s, body);
        s.forall(&self.axes(), &body)
    }

    /// The columns are an inner loop, after some work for the row.
    fn by_rows(&self, s: &mut Sketch) -> String {
        let scale = s.input("scales", &self.rows());
        let value = format!("scale * {}", self.reduction(s));
        let store = s.result("y", &self.axes()).store(&value, s.computed);
        let (keyword, whole) = (s.pick(&["for", "forall"]), s.range(self.column));
        let range = s.pick(&[&*whole, &whole, "j in i..N", "j in 0..min(i + 1, N)"]);
        s.forall(&self.rows(), &format!("let scale = {scale};\n{keyword} {range} {{\n{store}}}\n"))
    }

    /// The columns are reduced in their turn.
    fn nearest(&self, s: &mut Sketch) -> String {
        let reducer = s.pick(&["min", "max", "argmin", "argmin", "argmax"]);
        let ty = if reducer.starts_with("arg") { Type::I32 } else { s.computed };
        let value = format!("{reducer}({} for {})", self.reduction(s), s.range(self.column));
        let store = s.output("y", ty, &self.rows()).store(&value, ty);
        s.forall(&self.rows(), &store)
    }
}

fn guarded(s: &mut Sketch, body: String) -> String {
    let guard =
        s.pick(&["j <= i", "j <= i", "i < j", "j > i - 9 && j < i + 9", "(i + j) % 2 == 0"]);
    match s.random.u8(..12) {
        0 | 1 => format!("if {guard} {{\n{body}}}\n"),
        2 => format!("if {guard} {{ continue; }}\n{body}"),
        _ => body,
    }
}
