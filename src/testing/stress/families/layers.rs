//! A loop of many small stages, each of which reads what other iterations of the last one wrote.

use super::sketch::Sketch;
use crate::types::Type;

pub fn write(s: &mut Sketch) -> String {
    let i = s.axis("i", "N", 200);
    s.cost *= 2000;
    s.tensor("inout z", Type::I32, &[&i]);
    s.tensor("w", Type::I32, &[&i, &i]);
    let (mut body, mut last) = (String::new(), "z".to_owned());
    for number in 0..s.random.u8(4..7) {
        let element = s.pick(&[
            "sum(w[i, k] * $[k] for k in 0..N)",
            "sum(w[k, i] * $[k] for k in 0..N) + turn",
            "sum($[k] for k in 0..=i)",
            "max($[k] ^ i for k in 0..N)",
            "$[N - 1 - i] - top",
            "$[$[i] & 7]",
            "{ let near = [$.wrap[i + k] * 3 for k in 0..12]; sum(near[k] ^ k for k in 0..12) }",
        ]);
        if element.contains("top") {
            body += &format!("let top = max({last}[i] for i in 0..N);\n");
        }
        body += &format!("let t{number} = [{} for i in 0..N];\n", element.replace('$', &last));
        last = format!("t{number}");
    }
    let range = s.pick(&["0..3", "-1..N % 3", "0..4 step 2"]);
    format!("for turn in {range} {{\n{body}z += {last};\n}}\n")
}
