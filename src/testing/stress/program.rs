//! Random entry points: maps, kernels of several stages, and launches.

use std::collections::BTreeSet;

use fastrand::Rng;
use itertools::Itertools;

use super::families;
use super::sizes::Sizes;
use super::writer::{Array, Helper, Scope, Writer};
use crate::types::Type;

/// The extents that a kernel's shapes are made of.
pub const EXTENTS: [&str; 3] = ["M", "N", "K"];

/// The source of one entry point and its helpers.
pub struct Source {
    pub text: String,
    /// How many parts it has that can be pruned.
    pub parts: usize,
    pub sizes: Sizes,
}

pub fn entry_name(seed: u64) -> String {
    format!("random{seed}")
}

/// Whether the program of a seed is one of the [`families`], rather than free in form.
pub fn is_of_a_family(seed: u64) -> bool {
    seed % 3 == 2
}

/// The program of a seed, without the `pruned` parts.
pub fn write(seed: u64, pruned: &BTreeSet<usize>) -> Source {
    let mut random = Rng::with_seed(seed);
    let is_risky = random.u8(..4) == 0;
    let vigour = match random.u8(..32) {
        0 => 100,
        1..8 => 55,
        _ => 25,
    };
    let (palette, scope, helpers) = (vec![Type::I32], Scope::default(), Vec::new());
    let (names, parts) = (0, 0);
    let mut w = Writer { random, is_risky, vigour, palette, scope, helpers, names, parts, pruned };
    if is_of_a_family(seed) {
        let (text, sizes) = families::write(&mut w, &entry_name(seed));
        return Source { text: indent(&text), parts: w.parts, sizes };
    }
    for _ in 0..2 {
        let ty = w.new_type();
        w.palette.push(ty);
    }
    let helpers: String = (0..w.some(2)).map(|_| w.part("", Writer::helper)).collect();
    let entry = if w.one_in(6) { w.map(&entry_name(seed)) } else { w.kernel(&entry_name(seed)) };
    Source { text: indent(&(helpers + &entry)), parts: w.parts, sizes: Sizes::Small }
}

fn indent(text: &str) -> String {
    let mut depth = 0;
    let lines = text.lines().map(|line| {
        depth -= usize::from(line.starts_with('}'));
        let indented = format!("{}{line}\n", "    ".repeat(depth));
        depth += usize::from(line.ends_with('{'));
        indented
    });
    lines.collect()
}

fn declare(Array { name, element, extents }: &Array) -> String {
    format!("{name}: {element}[{}]", extents.join(", "))
}

impl Writer<'_> {
    fn helper(&mut self) -> String {
        let (name, result) = (self.name("helper"), self.any_type());
        let parameters = vec![self.any_type(), self.any_type()];
        let mut tensor = None;
        let text = self.scoped(|w| {
            let mut list = parameters.iter().map(|&ty| w.parameter(ty)).join(", ");
            if w.one_in(3) {
                list = format!("{}, {list}", w.input(&["L"]));
                tensor = w.scope.arrays.last().map(|array| array.element);
            }
            format!("fn {name}({list}) -> {result} {{\n{}}}\n", w.function_body(result))
        });
        self.helpers.push(Helper { name, tensor, parameters, result });
        text
    }

    fn parameter(&mut self, ty: Type) -> String {
        let name = self.name("u");
        self.scope.values.push((name.clone(), ty));
        format!("{name}: {ty}")
    }

    fn function_body(&mut self, result: Type) -> String {
        self.scope.loops = 1;
        self.scope.jumps = vec![format!("return {}", self.expression(result, 1))];
        let statements = self.variable() + &self.statements(3, 2);
        format!("{statements}let last: {result} = {};\nlast\n", self.expression(result, 2))
    }

    fn tensor(&mut self, stem: &str, extents: &[&str]) -> Array {
        let extents = extents.iter().map(|&extent| extent.into()).collect();
        Array { name: self.name(stem), element: self.any_type(), extents }
    }

    fn input(&mut self, extents: &[&str]) -> String {
        let array = self.tensor("x", extents);
        self.scope.arrays.push(array.clone());
        declare(&array)
    }

    fn map(&mut self, name: &str) -> String {
        let (result, first, second) = (self.any_type(), self.any_type(), self.any_type());
        let mut parameters = vec![
            format!("uniform {}", self.input(&["K"])),
            format!("uniform {}", self.parameter(Type::I32)),
            self.parameter(first),
            self.parameter(second),
        ];
        for coordinate in ["x", "y", "z"].into_iter().take(self.random.usize(..4)) {
            self.scope.values.push((coordinate.into(), Type::I32));
            parameters.push(coordinate.into());
        }
        self.scope.extents.push("K".into());
        let body = self.function_body(result);
        format!("map {name}({}) -> {result} {{\n{body}}}\n", parameters.join(", "))
    }

    fn kernel(&mut self, name: &str) -> String {
        // Some programs work on pixels, with a short last axis.
        let channels = self.one_in(5).then(|| self.pick(&["2", "3", "4"]));
        let second = self.pick(&[["K", "N"], ["M", "N"], ["N", "M"], ["N", "K"]]);
        let second = second.into_iter().chain(channels).collect_vec();
        let (flat, ty) = (self.pick(&EXTENTS), self.any_type());
        let mut parameters = [&["M", "K"][..], &second, &[flat]].map(|it| self.input(it)).to_vec();
        parameters.extend([Type::I32, ty].map(|ty| self.parameter(ty)));
        self.scope.values.extend(EXTENTS.map(|extent| (extent.into(), Type::I32)));
        (self.scope.extents, self.scope.loops) = (EXTENTS.map(String::from).to_vec(), 2);
        self.scope.extents.extend(channels.map(String::from));
        let count = 1 + self.some(2) * usize::from(self.random.bool());
        let stages = (1..=count)
            .map(|number| self.stage(&mut parameters, channels, number == count))
            .join("");
        format!("kernel {name}({}) {{\n{stages}}}\n", parameters.join(", "))
    }

    /// A stage that writes a tensor of its own, which later ones can read.
    fn stage(
        &mut self,
        parameters: &mut Vec<String>,
        channels: Option<&str>,
        is_last: bool,
    ) -> String {
        let kind = self.random.u8(..12);
        let shapes: &[&[&str]] = match kind {
            0 => &[&[]],
            1 | 2 => &[&["N"], &["M"]],
            3 => &[&["4 * M * N + 8"]],
            _ if let Some(last) = channels => &[&["M", "N", last], &["N", last], &["M", "N"]],
            _ => &[&["M", "N"], &["M", "N"], &["N", "M"], &["M"], &["M", "N", "K"], &["M", "3"]],
        };
        let shape = self.pick(shapes);
        let target = self.tensor("y", shape);
        let mut prelude = String::new();
        match self.random.u8(..4) {
            0 if !is_last => prelude = format!("scratch {};\n", declare(&target)),
            1 => parameters.push(format!("inout {}", declare(&target))),
            _ => parameters.push(format!("out {}", declare(&target))),
        }
        if self.one_in(8) {
            let (name, ty) = (self.name("m"), self.any_type());
            prelude += &format!("var {name}: {ty} = {};\n", self.expression(ty, 2));
            self.scope.values.push((name.clone(), ty));
            self.scope.places.push((name, ty));
        } else if self.random.bool() {
            prelude += &self.part("", Self::assignment);
        }
        let counters = self.one_in(8).then(|| self.name("counts"));
        parameters.extend(counters.iter().map(|name| format!("out {name}: i32[8]")));
        let stage = self.part("", |w| {
            w.scoped(|w| {
                (w.scope.counters, w.scope.places) = (counters, Vec::new());
                match kind {
                    0 => format!("{}[] = {};\n", target.name, w.stored(target.element, is_last)),
                    1 | 2 => w.launch(&target),
                    3 => w.scatter(&target),
                    4 => {
                        let passes = w.pick(&["2", "3", "K % 3"]);
                        w.scope.values.push(("pass".into(), Type::I32));
                        format!("for pass in 0..{passes} {{\n{}}}\n", w.forall(&target, false))
                    }
                    _ => w.forall(&target, is_last),
                }
            })
        });
        self.scope.arrays.push(target);
        prelude + &stage
    }

    /// A float that later code reads has to stay small.
    fn stored(&mut self, ty: Type, is_final: bool) -> String {
        if is_final || !ty.scalar.is_float() { self.result(ty, 3) } else { self.expression(ty, 3) }
    }

    fn forall(&mut self, target: &Array, is_final: bool) -> String {
        let mut axes = ["i", "j", "l"].into_iter().zip(&target.extents).collect_vec();
        let indices = axes.iter().map(|(index, extent)| match self.one_in(10) {
            true => format!("{extent} - 1 - {index}"),
            false => index.to_string(),
        });
        let place = format!("{}[{}]", target.name, indices.format(", "));
        if self.one_in(5) {
            axes.reverse();
        }
        let outermost = if self.one_in(4) { 1 } else { axes.len() };
        let mut text = self.part("", |w| w.schedule(&axes.iter().map(|axis| axis.0).collect_vec()));
        let levels =
            [&axes[..outermost], &axes[outermost..]].into_iter().filter(|it| !it.is_empty());
        for level in levels.clone() {
            let ranges = level.iter().map(|(index, extent)| {
                let whole = self.index(index, extent);
                if self.one_in(12) { format!("{index} in 1..{extent} - 1") } else { whole }
            });
            let ranges = ranges.collect_vec().join(", ");
            (self.scope.places, self.scope.jumps) = (Vec::new(), vec!["continue".into()]);
            text += &format!("forall {ranges} {{\n{}", self.statements(2, 2));
        }
        let is_read = self.one_in(3);
        if is_read {
            self.scope.values.push((place.clone(), target.element));
            self.scope.places.push((place.clone(), target.element));
            text += &self.statements(2, 1);
        }
        text += &if self.one_in(6) && (is_final && !is_read || !target.element.scalar.is_float()) {
            self.scoped(|w| {
                let (range, term) = (w.range(), w.product(target.element, 1));
                format!("for {range} {{\n{place} += {term};\n}}\n")
            })
        } else {
            format!("{place} = {};\n", self.stored(target.element, is_final))
        };
        text + &"}\n".repeat(levels.count())
    }

    pub fn schedule(&mut self, variables: &[&str]) -> String {
        let settings = (0..self.pick(&[0, 0, 1, 2, 3])).map(|_| {
            let variable = self.pick(variables);
            match self.random.u8(..9) {
                0 | 1 => format!("vector({variable} = {})", self.pick(&[2, 4, 8, 16])),
                2 => format!("tile({variable} = {})", self.random.u8(1..5)),
                3 => format!("block({variable} = {})", self.pick(&[1, 3, 8, 32])),
                4 => format!("unroll = {}", self.random.u8(1..4)),
                5 => format!("group = {}", self.pick(&[1, 4, 32, 64])),
                6 => format!("depth = {}", self.pick(&[1, 3, 8])),
                7 => "stream = true".into(),
                _ => self
                    .pick(&["pack = true", "pack = false", "vector = false", "images = true"])
                    .into(),
            }
        });
        let settings = settings.collect_vec();
        if settings.is_empty() {
            String::new()
        } else {
            format!("#[schedule({})]\n", settings.join(", "))
        }
    }

    /// Accesses that may or may not race. What the race rule lets through must not.
    fn scatter(&mut self, target: &Array) -> String {
        let ranges = format!("{}, {}", self.index("i", "M"), self.index("j", "N"));
        let (outer, inner) =
            self.pick(&[("i * N", "j"), ("j * M", "i"), ("i * N", "(N - 1 - j)"), ("i * M", "j")]);
        let scale = self.random.i32(1..4);
        let mut element = || {
            let extra = match self.random.u8(..8) {
                0 => format!("({} & {})", self.offset(1), self.random.i32(0..=scale)),
                1 => "M * N".into(),
                2 => self.offset(1),
                _ => self.random.i32(0..=scale).to_string(),
            };
            format!("{}[({outer} + {inner}) * {scale} + {extra}]", target.name)
        };
        let (written, read) = (element(), element());
        let value = self.expression(target.element, 1);
        format!("forall {ranges} {{\n{written} = max({read}, {value});\n}}\n")
    }

    fn launch(&mut self, target: &Array) -> String {
        let (extent, group) = (&target.extents[0], self.pick(&[0, 1, 3, 4, 16]));
        let mut text = format!("launch global({extent})");
        text += &if group == 0 { " {\n".into() } else { format!(" local({group}) {{\n") };
        text += "let id = get_global_id(0);\n";
        self.scope.extents.retain(|free| free != extent);
        self.scope.values.push(("id".into(), Type::I32));
        text += &self.variable();
        if group > 0 {
            text += "let lane = get_local_id(0);\nlet group = get_group_id(0);\n";
            self.scope.values.extend(["lane", "group"].map(|name| (name.into(), Type::I32)));
            let cells = self.tensor("cells", &[&group.to_string()]);
            text += &format!("local {};\n", declare(&cells));
            for _ in 0..self.random.u8(1..3) {
                text += &self.part("", |w| w.scoped(|w| w.exchange(&cells)));
            }
        }
        self.scope.indices.push(("id".into(), extent.clone()));
        self.scope.jumps.push("return".into());
        text += &format!("if id >= {extent} {{ return; }}\n{}", self.statements(2, 2));
        text + &format!("{}[id] = {};\n}}\n", target.name, self.expression(target.element, 2))
    }

    /// Work that a group does together, under control that may or may not be uniform.
    fn exchange(&mut self, cells: &Array) -> String {
        let shared = self.pick(&["group", "K", "(group + M)"]);
        let control = if self.one_in(8) { self.offset(1) } else { shared.into() };
        let counter = self.name("c");
        let opening = self.pick(&[
            "{\n".into(),
            format!("if {control} % 2 == 0 {{\n"),
            format!("for {counter} in 0..({control} & 3) {{\n"),
            format!("var {counter} = {control} & 3;\nwhile {counter} != 0 {{\n{counter} -= 1;\n"),
        ]);
        self.scope.loops = 1;
        if self.one_in(3) {
            let functions =
                ["reduce_add", "reduce_max", "scan_inclusive_add", "scan_exclusive_min"];
            let (function, value) = (self.pick(&functions), self.expression(Type::I32, 1));
            self.scope.values.extend(std::iter::repeat_n(("all".into(), Type::I32), 8));
            return format!(
                "{opening}let all = work_group_{function}({value});\n{}}}\n",
                self.assignment()
            );
        }
        let own = self.expression(cells.element, 2);
        self.scope.arrays.extend(std::iter::repeat_n(cells.clone(), 4));
        let uses = self.assignment() + &self.statements(1, 1);
        format!("{opening}{}[lane] = {own};\nbarrier();\n{uses}barrier();\n}}\n", cells.name)
    }
}
