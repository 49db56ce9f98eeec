//! Stages under branches and in loops that jumps leave, on conditions of the host's and the device's.

use super::sketch::{Axis, Sketch};
use crate::types::Type;

pub fn write(s: &mut Sketch) -> String {
    let i = s.axis("i", "N", 3000);
    s.cost *= 40;
    s.tensor("inout z", Type::I32, &[&i]);
    s.tensor("out log", Type::I32, &[]);
    let body = format!("var count = 0;\n{}log[] += count;\n", block(s, &i, 2, false));
    if s.random.bool() {
        return body;
    }
    s.helpers += &format!("fn rounds(inout z: i32[N], out log: i32[]) {{\n{body}}}\n");
    "rounds(z, log);\nrounds(z[1..], log);\n".into()
}

fn block(s: &mut Sketch, i: &Axis, depth: u32, in_loop: bool) -> String {
    (0..s.random.u8(1..4)).map(|_| statement(s, i, depth, in_loop)).collect()
}

fn statement(s: &mut Sketch, i: &Axis, depth: u32, in_loop: bool) -> String {
    let jump =
        if in_loop { s.pick(&["break", "continue", "continue", "return"]) } else { "return" };
    match s.random.u8(..if depth == 0 { 4 } else { 9 }) {
        0 => s.forall(&[i], "z[i] = z[i] * 3 % 11 + count;\n"),
        1 => "z -= [i % 5 for i in 0..N];\ncount += 1;\n".into(),
        2 => "log[] += sum(z[i] for i in 0..N where z[i] > count);\n".into(),
        3 => format!("if {} {{\n{jump};\n}}\n", condition(s, in_loop)),
        4 | 5 => {
            let [then, otherwise] = [(); 2].map(|()| block(s, i, depth - 1, in_loop));
            format!("if {} {{\n{then}}} else {{\n{otherwise}}}\n", condition(s, in_loop))
        }
        6 => format!(
            "count += if {} {{ max(z[i] % 3 for i in 0..N) & 3 }} else {{ 1 }};\n",
            condition(s, in_loop)
        ),
        7 => {
            let range = s.pick(&["0..3", "0..N % 4", "3..=0 step -2", "0..log[] & 3"]);
            format!("for t in {range} {{\n{}}}\n", block(s, i, depth - 1, true))
        }
        _ => {
            let (fuel, body) = (format!("fuel{depth}"), block(s, i, depth - 1, true));
            let head = format!("while {fuel} > 0 && ({})", condition(s, in_loop));
            format!("var {fuel} = 3;\n{head} {{\n{fuel} -= 1;\nlet t = {fuel};\n{body}}}\n")
        }
    }
}

fn condition(s: &mut Sketch, in_loop: bool) -> &'static str {
    let anywhere = [
        "N % 2 == 0",
        "N * 1000000 > 0",
        "count > 1",
        "log[] % 3 != 1",
        "any(z[i] > 8 for i in 0..N)",
    ];
    if in_loop && s.random.bool() {
        s.pick(&["t == 1", "t + 1 < N % 4"])
    } else {
        s.pick(&anywhere)
    }
}
