//! Structs and tuples, in scratch tensors, in private arrays and through helpers.

use super::sketch::Sketch;

pub fn write(s: &mut Sketch) -> String {
    let (i, k) = (s.axis("i", "M", 400), s.fixed("k", &[2, 5, 16, 32]));
    let (stored, computed, width) = (s.stored, s.computed, &k.extent);
    s.cost *= 4;
    s.tensor("x", stored, &[&i, &k]);
    s.helpers += &format!(
        "struct Block {{ ends: ({computed}, {computed}), values: {stored}[{width}], turns: u8 }}\n\
         fn ordered<T>(a: T, b: T) -> (T, T) {{ if b < a {{ (b, a) }} else {{ (a, b) }} }}\n\
         fn block(row: {stored}[{width}]) -> Block {{\n\
         let ends = ordered(row[0] as {computed}, row[{width} - 1] as {computed});\n\
         Block {{ ends, values: row, turns: 0 }}\n}}\n\
         fn turn(inout b: Block) {{\nb.values = b.values[{width} - 1..-1 step -1];\nb.turns += 1;\n}}\n\
         fn weight(b: Block, k: i32) -> {computed} {{\n\
         if b.turns > 1 {{ return b.ends.0; }}\nb.values[k] as {computed} + b.ends.1\n}}\n"
    );
    let (mut stages, mut body) = (String::new(), String::new());
    let subject = if s.random.bool() {
        stages += "var blocks = [block(x[i]) for i in 0..M];\n";
        stages += &s.forall(&[&i], "for _ in 0..i % 3 {\nturn(blocks[i]);\n}\n");
        s.pick(&["blocks[i]", "blocks.zero[i + 1]", "blocks.mirror[i - 2]"])
    } else {
        body += "var own = block(x[i]);\nlet first = own;\nif i % 2 == 0 {\nturn(own);\n}\n";
        s.pick(&["own", "first", "if i % 3 == 0 { own } else { first }"])
    };
    let range = s.range(&k);
    let total = format!("sum(weight({subject}, k) * (k as {computed}) for {range})");
    body += &s.result("y", &[&i]).store(&total, computed);
    stages + &s.forall(&[&i], &body)
}
