//! Reductions of rows, of columns and of whole tensors, in one pass or several. A term is at most
//! 64, and a sum has no more than a run has operations.

use itertools::{Itertools, chain};

use super::sketch::{Axis, Sketch, convert};
use crate::types::Type;

/// The passes over one row.
struct Passes<'a> {
    reduced: Vec<&'a Axis>,
    element: String,
    /// The element, or what an earlier pass has made of it.
    term: String,
    /// The name of an earlier pass's position along the last range.
    position: Option<String>,
    /// Each pass's result, as the computed type.
    results: Vec<String>,
}

pub fn write(s: &mut Sketch) -> String {
    let (kept, long) = match s.random.u8(..12) {
        0 | 1 => (None, s.axis("k", "N", 100_000)),
        2..4 => (Some(s.axis("i", "M", 6)), s.axis("k", "N", 30_000)),
        4..6 => (Some(s.axis("i", "M", 2000)), s.axis("k", "N", 48)),
        6 => (Some(s.axis("i", "M", 600)), s.fixed("k", &[3, 10, 32, 64, 100, 256, 1024])),
        _ => (Some(s.axis("i", "M", 150)), s.axis("k", "N", 2100)),
    };
    let batch = kept.as_ref().and_then(|_| s.maybe(5, |s| s.axis("b", "B", 3)));
    let second = s.maybe(4, |s| s.axis("l", "L", 40));
    let (kept, reduced) =
        (chain(&batch, &kept).collect_vec(), chain(&second, [&long]).collect_vec());
    let layout = s.jumbled(2, &[&kept[..], &reduced].concat());
    let element = s.input("x", &layout);

    let (term, results) = (element.clone(), Vec::new());
    let mut passes = Passes { reduced, element, term, position: None, results };
    let count = s.pick(&[1, 1, 2, 2, 3]);
    s.cost *= count;
    let mut body: String = (0..count).map(|_| passes.pass(s)).collect();
    let total = passes.results.join(" + ");
    let writes_rows = s.random.bool();
    if writes_rows {
        let value = s.epilogue(&format!("({} - ({total}))", passes.element), &passes.reduced);
        let store = s.result("y", &layout).store(&value, s.computed);
        let keyword = if !kept.is_empty() && s.one_in(3) { "for" } else { "forall" };
        body += &s.within(keyword, &passes.reduced, &store);
    }
    if !writes_rows || s.one_in(4) {
        body += &s.result("totals", &kept).store(&total, s.computed);
    }
    if kept.is_empty() { body } else { s.forall(&kept, &body) }
}

impl Passes<'_> {
    fn pass(&mut self, s: &mut Sketch) -> String {
        let name = s.name("pass");
        let (long, outer) = self.reduced.split_last().expect("there is a range to reduce");
        let Axis { index, extent } = long;
        let last = match (&self.position, s.random.u8(..4)) {
            (Some(best), 0 | 1) => format!("{index} in 0..{best}"),
            (Some(best), 2) => format!("{index} in {best} + 1..{extent}"),
            _ => s.range(long),
        };
        let ranges = outer.iter().map(|axis| s.range(axis)).chain([last]).join(", ");
        let (term, limit) = (self.term.clone(), s.constant(7));
        let (reducer, term, ty) = match s.random.u8(..12) {
            0..3 => {
                self.term = format!("({} - {name})", self.element);
                (s.pick(&["min", "max"]), self.element.clone(), s.computed)
            }
            3..5 if outer.is_empty() => {
                self.position = Some(name.clone());
                (s.pick(&["argmin", "argmax"]), term, Type::I32)
            }
            5 if s.random.bool() => ("any", format!("{term} > {limit}"), Type::BOOL),
            5 => ("all", format!("{term} <= {limit}"), Type::BOOL),
            6 => ("sum", format!("({term} < {limit}) as i32"), Type::I32),
            7 => ("sum", format!("{0} * {0}", self.element), s.computed),
            8 | 9 => {
                let weights = s.name("weights");
                let weight = s.input(&weights, &self.reduced);
                ("sum", format!("{} * {weight}", self.element), s.computed)
            }
            _ => ("sum", term, s.computed),
        };
        self.results.push(convert(&name, ty, s.computed));
        format!("let {name} = {reducer}({term} for {ranges});\n")
    }
}
