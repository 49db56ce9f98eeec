//! Iterations that make several passes over a row of their own, as attention does. A score is at
//! most 64 for each of 24 terms, a weight is 0 or 1, and a row has at most 150 of them.

use super::sketch::{Axis, Sketch, convert, indices};
use crate::types::Type;

pub fn write(s: &mut Sketch) -> String {
    let heads = s.axis("h", "H", 3);
    let rows = (!s.one_in(4)).then(|| s.axis("i", "M", 80));
    let (keys, depth) = (s.axis("j", "N", 150), s.axis("d", "D", 24));
    let outer: Vec<_> = [Some(&heads), rows.as_ref()].into_iter().flatten().collect();
    let query = s.input("q", &[&outer[..], &[&depth]].concat());
    let [key, value] = ["k", "v"].map(|name| {
        let layout = s.jumbled(4, &[&heads, &keys, &depth]);
        s.input(name, &layout)
    });
    let mut score = format!("sum({query} * {key} for d in 0..D)");
    let mut end = "N";
    match s.random.u8(..4) {
        0 | 1 if rows.is_some() => end = s.pick(&["i + 1", "N - M + i + 1"]),
        2 if rows.is_some() => {
            score = format!("if j <= i {{ {score} }} else {{ {} }}", s.constant(0))
        }
        _ => {}
    }
    let result = s.result("y", &[&outer[..], &[&depth]].concat());
    s.cost *= 2;
    let row = Row { score, value, end, store: result.store("mixed", s.computed) };
    let body = if s.one_in(3) { row.in_one_pass(s) } else { row.in_passes(s, &outer, &keys) };
    s.within("forall", &outer, &body)
}

struct Row {
    score: String,
    value: String,
    /// Of the range of `j`.
    end: &'static str,
    store: String,
}

impl Row {
    fn in_passes(&self, s: &mut Sketch, outer: &[&Axis], keys: &Axis) -> String {
        let Self { score, value, end, store } = self;
        let (ty, layout) = (s.computed, s.jumbled(4, &[outer, &[keys]].concat()));
        let (declaration, kept) = if s.one_in(3) {
            (format!("var w: {ty}[150];\n"), "w[j]".to_owned())
        } else {
            s.scratch("w", ty, &layout);
            (String::new(), format!("w[{}]", indices(&layout)))
        };
        let weight = convert(&format!("{kept} + {} >= top", s.constant(40)), Type::BOOL, ty);
        let (update, operator) = (s.pick(&["=", "=", "+="]), s.pick(&["+", "-"]));
        format!(
            "{declaration}forall j in 0..{end} {{ {kept} {update} {score}; }}
            let top = max({kept} for j in 0..{end});
            forall j in 0..{end} {{ {kept} = {weight}; }}
            let total = sum({kept} for j in 0..{end});
            forall d in 0..D {{
                let mixed = sum({kept} * {value} for j in 0..{end}) {operator} total;
                {store}}}\n"
        )
    }

    /// What has been added so far changes sign at each new greatest score.
    fn in_one_pass(&self, s: &mut Sketch) -> String {
        let Self { score, value, end, store } = self;
        let (ty, one) = (s.computed, s.constant(1));
        let weight = convert(&format!("score + {} >= top", s.constant(40)), Type::BOOL, ty);
        let rescale = s.pick(&[
            "if score > top { total = -total; forall d in 0..D { sums[d] = -sums[d]; } }".into(),
            format!("let sign = if score > top {{ -{one} }} else {{ {one} }}; total *= sign; for d in 0..D {{ sums[d] *= sign; }}"),
        ]);
        format!(
            "var top = {one}; var total = {one}; var sums: {ty}[24];
            for j in 0..{end} {{
                let score = {score};
                {rescale}
                top = max(top, score);
                let weight = {weight};
                total += weight;
                forall d in 0..D {{ sums[d] += weight * {value}; }}
            }}
            forall d in 0..D {{
                let mixed = sums[d] - total;
                {store}}}\n"
        )
    }
}
