//! `reduce` and `scan` with functions that do not commute, on integers, which wrap alike in any grouping.

use super::sketch::Sketch;
use crate::types::Type;

/// A function, its identity, an element made from `v`, and the `i32` that is taken from a result.
const FOLDS: [[&str; 4]; 4] = [
    ["fn f(a: i32, b: i32) -> i32 { a + b }", "0", "v", ""],
    ["fn f(a: i32, b: i32) -> i32 { if b != 0 { b } else { a } }", "0", "v", ""],
    [
        "fn f(a: (i32, i32), b: (i32, i32)) -> (i32, i32) { (a.0 * b.0, a.1 * b.0 + b.1) }",
        "(1, 0)",
        "(2 * v + 1, v)",
        ".1",
    ],
    [
        "struct Run { is_head: bool, total: i32 }\n\
         fn f(a: Run, b: Run) -> Run {\nif b.is_head { return b; }\n\
         Run { is_head: a.is_head, total: a.total + b.total }\n}",
        "Run { is_head: false, total: 0 }",
        "Run { is_head: v == 7, total: v }",
        ".total",
    ],
];

pub fn write(s: &mut Sketch) -> String {
    let row = s.maybe(2, |s| s.axis("i", "M", 60));
    let k = s.axis("k", "N", if row.is_some() { 1500 } else { 20_000 });
    let axes: Vec<_> = row.iter().chain([&k]).collect();
    let [function, identity, element, field] = s.pick(&FOLDS);
    s.cost *= 4;
    s.helpers += &format!("{function}\n");
    let input = s.input("x", &axes);
    let filter = s.maybe(4, |_| " where k % 3 != 1").unwrap_or_default();
    let elements = format!("{{ let v = {input} as i32; {element} }}");
    let body = if s.random.bool() {
        let fold = format!("reduce(f, {identity}, {elements} for {}{filter}){field}", s.range(&k));
        s.output("y", Type::I32, &axes[..axes.len() - 1]).store(&fold, Type::I32)
    } else {
        let scan = format!("scan(f, {identity}, {elements} for k in 0..N{filter})");
        s.tensor("inout y", Type::I32, &axes);
        let (target, sign) = (if row.is_some() { "y[i]" } else { "y" }, s.pick(&["=", "+="]));
        match field {
            "" => format!("{target} {sign} {scan};\n"),
            _ if row.is_some() => format!(
                "var all = {identity};\nfor k in 0..N {{\nall = f(all, {elements});\ny[i, k] = all{field};\n}}\n"
            ),
            _ => format!("y {sign} {scan}{field};\n"),
        }
    };
    row.map_or(body.clone(), |row| s.forall(&[&row], &body))
}
