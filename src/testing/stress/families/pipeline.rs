//! Chains of stages that pass tensors on, for fusion. A stage multiplies values by at most 9.

use itertools::Itertools;

use super::sketch::{Axis, Sketch, convert, indices};
use crate::testing::stress::writer::literal;

pub fn write(s: &mut Sketch) -> String {
    let axes = match s.random.u8(..8) {
        0 | 1 => vec![s.axis("x", "W", 3_000)],
        2 => vec![s.axis("z", "D", 4), s.axis("y", "H", 70), s.axis("x", "W", 40)],
        _ => vec![s.axis("y", "H", 150), s.axis("x", "W", 70)],
    };
    let axes = axes.iter().collect_vec();
    if s.one_in(4) {
        s.allow_vectors();
    }
    let input = s.input("u", &axes);
    let mut chain = Chain { axes: &axes, tensors: Vec::new(), text: String::new() };
    chain.define(s, &input);
    for _ in 0..s.random.u8(1..=3) {
        let value = chain.value(s);
        chain.define(s, &value);
        s.cost += 12;
    }
    if s.one_in(3) {
        chain.totals(s);
    }
    let value = chain.value(s);
    let store = s.result("v", &axes).store(&value, s.computed);
    chain.text += &chain.stage(s, &store);
    chain.text
}

struct Chain<'a> {
    axes: &'a [&'a Axis],
    /// What the stages so far have made.
    tensors: Vec<String>,
    text: String,
}

impl Chain<'_> {
    fn whole(axes: &[&Axis]) -> String {
        axes.iter().map(|Axis { index, extent }| format!("{index} in 0..{extent}")).join(", ")
    }

    /// Mostly over all of each axis, as fusion needs.
    fn stage(&self, s: &mut Sketch, body: &str) -> String {
        match s.one_in(8) {
            true => s.forall(self.axes, body),
            false => format!("forall {} {{\n{body}}}\n", Self::whole(&s.jumbled(12, self.axes))),
        }
    }

    /// Makes one more tensor: a comprehension, a scratch tensor or an output.
    fn define(&mut self, s: &mut Sketch, value: &str) {
        let name = format!("t{}", self.tensors.len());
        self.tensors.push(name.clone());
        match s.random.u8(..8) {
            0..4 => {
                self.text += &format!("let {name} = [{value} for {}];\n", Self::whole(self.axes));
                return;
            }
            4 => s.tensor(&format!("out {name}"), s.computed, self.axes),
            _ => s.scratch(&name, s.computed, self.axes),
        }
        let place = format!("{name}[{}]", indices(self.axes));
        self.text += &self.stage(s, &format!("{place} = {value};\n"));
        if s.one_in(5) {
            let update = format!("{place} -= {};\n", s.constant(1));
            self.text += &self.stage(s, &update);
        }
    }

    /// An element of the next tensor, mostly from the last.
    fn value(&mut self, s: &mut Sketch) -> String {
        let last = self.tensors[self.tensors.len() - 1].clone();
        let (other, here) =
            (self.tensors[s.random.usize(..self.tensors.len())].clone(), indices(self.axes));
        match s.random.u8(..10) {
            0 | 1 => format!("max({last}[{here}], {}) - {other}[{here}]", s.constant(1)),
            2 | 3 if !s.computed.is_vector() => {
                format!("{} - {other}[{here}]", self.greatest_in_row(s, &last))
            }
            4 => {
                let moved = s.pick(self.axes);
                let place = self.axes.iter().map(|it| {
                    if *it == moved { format!("{} + d", it.index) } else { it.index.clone() }
                });
                let place = place.collect_vec().join(", ");
                format!(
                    "sum({last}{}[{place}] for d in {})",
                    edge_mode(s),
                    s.pick(&["-1..2", "-3..4", "0..3", "-4..1"])
                )
            }
            _ => {
                let (count, edge) = (s.random.u8(1..=8), edge_mode(s));
                let terms = (0..count).map(|_| {
                    let place = self
                        .axes
                        .iter()
                        .map(|it| format!("{} + {}", it.index, s.random.i32(-2..=2)));
                    format!("{last}{edge}[{}]", place.collect_vec().join(", "))
                });
                format!("{} - {other}[{here}]", terms.collect_vec().join(" + "))
            }
        }
    }

    /// Reduces the last axis in a stage of its own, and reads the result.
    fn greatest_in_row(&mut self, s: &mut Sketch, tensor: &str) -> String {
        let (last, outer) = self.axes.split_last().expect("there is an axis");
        let name = format!("top{}", self.tensors.len());
        let top = format!("max({tensor}[{}] for {})", indices(self.axes), Self::whole(&[last]));
        s.cost += 2;
        if outer.is_empty() {
            self.text += &format!("let {name} = {top};\n");
            return name;
        }
        self.text += &format!("let {name} = [{top} for {}];\n", Self::whole(outer));
        format!("{name}[{}]", indices(outer))
    }

    /// Two reductions over the same ranges.
    fn totals(&mut self, s: &mut Sketch) {
        for (name, reduction) in [("least", "min"), ("greatest", "max")] {
            let tensor = self.tensors[s.random.usize(..self.tensors.len())].clone();
            s.tensor(&format!("out {name}"), s.stored, &[]);
            let value = format!(
                "{reduction}({tensor}[{}] for {})",
                indices(self.axes),
                Self::whole(self.axes)
            );
            self.text += &format!("{name}[] = {};\n", convert(&value, s.computed, s.stored));
        }
    }
}

fn edge_mode(s: &mut Sketch) -> String {
    let fill = format!(".fill({})", literal(s.computed, 3));
    s.pick(&[".zero", ".clamp", ".clamp", ".wrap", ".mirror", ".reflect", &fill]).into()
}
