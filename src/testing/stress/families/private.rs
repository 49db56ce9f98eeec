//! An inner `forall` writes what its outer iteration owns: a private array, through a helper, or
//! one element of a tensor. A schedule that shares that loop among work-items must share these too.

use super::sketch::{Axis, Sketch};

pub fn write(s: &mut Sketch) -> String {
    if s.one_in(4) { element(s) } else { array(s) }
}

fn element(s: &mut Sketch) -> String {
    let (i, k) = (s.axis("i", "M", 200), s.axis("k", "N", 300));
    s.cost *= 3;
    let (term, one) = (s.input("x", &[&i, &k]), s.constant(1));
    let [each, own] = [("y", &[&i, &k][..]), ("totals", &[&i])]
        .map(|(name, axes)| s.output(name, s.computed, axes).text);
    let chosen = s.pick(&["0", "N / 2", "N - 1"]);
    let body = format!("{each} += {term};\nif k == {chosen} {{ {own} += {term}; }}\n");
    let inner = s.within("forall", &[&k], &body);
    s.forall(&[&i], &format!("for _ in 0..M % 4 {{\n{own} += {one};\n{inner}}}\n"))
}

fn array(s: &mut Sketch) -> String {
    let (i, k) = (s.axis("i", "M", 200), s.fixed("k", &[3, 8, 16, 40, 64, 300]));
    let Axis { extent, .. } = &k;
    let (element, range) = (s.input("x", &[&i, &k]), s.range(&k));
    let (stored, computed) = (s.stored, s.computed);
    s.helpers += &format!(
        "fn fill(x: {stored}[M, {extent}], i: i32, out row: {computed}[{extent}]) {{\n\
         forall {range} {{\nrow[k] = {element};\n}}\n}}\n"
    );
    let mut body = format!("var row: {computed}[{extent}];\nfill(x, i, row);\n");
    body += &match s.random.u8(..3) {
        0 => {
            let total = format!("sum(row[k] * row[{extent} - 1 - k] for {})", s.range(&k));
            s.result("y", &[&i]).store(&total, s.computed)
        }
        1 => {
            let value = format!("row[(k + 1) % {extent}] - row[0]");
            let store = s.result("y", &[&i, &k]).store(&value, s.computed);
            s.within("forall", &[&k], &store)
        }
        _ => {
            let j = s.axis("j", "N", 100);
            let value = format!("sum(row[k] * {} for {})", s.input("q", &[&k, &j]), s.range(&k));
            let store = s.result("y", &[&i, &j]).store(&value, s.computed);
            s.within("forall", &[&j], &store)
        }
    };
    s.forall(&[&i], &body)
}
