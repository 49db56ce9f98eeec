//! Tensors made from others through views, generic helpers and comprehensions.

use super::sketch::{Axis, Sketch, convert};

pub fn write(s: &mut Sketch) -> String {
    let (i, j) = (s.axis("i", "M", 120), s.axis("j", "N", 200));
    s.tensor("x", s.stored, &[&i, &j]);
    let (stored, computed) = (s.stored, s.computed);
    s.helpers += &format!("fn wide<T>(a: T) -> {computed} {{ a as {computed} }}\n");
    match s.random.u8(..4) {
        0 => product(s, &i, &j),
        1 => window(s, &i, &j),
        2 => overlap(s, &i, &j),
        _ => {
            let parts = s.pick(&[2, 3, 8]);
            s.tensor("q", stored, &[&Axis::new("", format!("{parts} * N"))]);
            let split =
                s.pick(&[format!("q.split(N, {parts})[j]"), format!("q.split({parts}, N)[.., j]")]);
            s.cost *= parts;
            s.helpers +=
                &format!("fn top<T>(a: T[K]) -> {computed} {{ max(wide(a[k]) for k in 0..K) }}\n");
            let place = s.result("y", &[&i, &j]);
            let store = place.store(&format!("top({split}) + wide(x[i][j])"), computed);
            s.forall(&[&i, &j], &store)
        }
    }
}

/// Rows by columns, among stages or a row to each iteration.
fn product(s: &mut Sketch, i: &Axis, j: &Axis) -> String {
    let (l, computed) = (s.axis("l", "K", 60), s.computed);
    let is_transposed = s.random.bool();
    s.tensor("w", s.stored, &if is_transposed { [&l, j] } else { [j, &l] });
    s.tensor("inout y", computed, &[i, &l]);
    let column = if is_transposed { "w[l]" } else { "w[.., l]" };
    s.helpers += &format!(
        "fn inner<T>(a: T[N], b: T[N]) -> {computed} {{ sum(wide(a[k]) * wide(b[k]) for k in 0..N) }}\n"
    );
    let sign = s.pick(&["=", "+=", "-="]);
    match s.random.u8(..3) {
        0 => format!("y {sign} [inner(x[i], {column}) for i in 0..M, l in 0..K];\n"),
        1 => format!(
            "let all = [[inner(x[i], {column}) for l in 0..K] for i in 0..M];\ny {sign} all;\n"
        ),
        _ => s.forall(&[i], &format!("y[i] {sign} [inner(x[i], {column}) for l in 0..K];\n")),
    }
}

/// Reads beyond the edges of part of a row. It faults if the range or the mode does not suit it.
fn window(s: &mut Sketch, i: &Axis, j: &Axis) -> String {
    let range =
        s.pick(&["..", "1..", "0..N - 1", "2..N - 1 step 3", "N - 1..-1 step -2", "i % 3..=N / 2"]);
    let (mode, offset) = (s.edge_mode(), s.random.i32(-3..4));
    let value = format!("wide(part{mode}[j + {offset}]) - wide(x[.., j]{mode}[i + 1])");
    let store = s.result("y", &[i, j]).store(&value, s.computed);
    s.forall(&[i, j], &format!("let part = x[i, {range}];\n{store}"))
}

/// Assigns parts of one tensor to others, which may or may not need a copy.
fn overlap(s: &mut Sketch, i: &Axis, j: &Axis) -> String {
    s.tensor("inout z", s.computed, &[i, j]);
    s.cost *= 8;
    let element = convert("x[i, j]", s.stored, s.computed);
    let statements = [
        "z[1..M] = z[0..M - 1];\n".to_owned(),
        "z[.., 0..N / 2] += z[.., N / 2..N / 2 * 2];\n".to_owned(),
        "z -= z[M - 1..-1 step -1];\n".to_owned(),
        "swap(z[0..M / 2], z[M / 2..M / 2 * 2]);\n".to_owned(),
        "for i in 1..min(M, 4) {\nz[i] += z[i - 1];\n}\n".to_owned(),
        format!("z = [z[i, j] + {element} for i in 0..M, j in 0..N];\n"),
        format!("z = [z.wrap[i, j + 1] - {element} for i in 0..M, j in 0..N];\n"),
        format!("forall i in 0..M {{\nz[i, 1..] *= {};\n}}\n", s.constant(2)),
    ];
    (0..3).map(|_| s.pick(&statements)).collect()
}
