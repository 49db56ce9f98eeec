//! Random statements, one to a line.

use itertools::Itertools;

use super::writer::{Array, Writer};
use crate::types::Type;

impl Writer<'_> {
    pub fn statements(&mut self, most: u8, depth: u8) -> String {
        (0..self.some(most)).map(|_| self.part("", |w| w.statement(depth))).collect()
    }

    /// At least one statement, in a scope of its own.
    fn body(&mut self, depth: u8) -> String {
        self.scoped(|w| {
            w.statements(1, depth) + &w.part("", Self::assignment) + &w.part("", Self::jump)
        })
    }

    fn statement(&mut self, depth: u8) -> String {
        match (self.random.u8(..14), self.deeper(depth)) {
            (0..3, Some(depth)) => {
                let (condition, then) = (self.condition(1), self.body(depth));
                let otherwise = if self.random.bool() { self.body(depth) } else { String::new() };
                format!("if {condition} {{\n{then}}} else {{\n{otherwise}}}\n")
            }
            (3..5, Some(depth)) if self.scope.loops > 0 => self.scoped(|w| {
                let range = w.range();
                w.enter_loop();
                format!("for {range} {{\n{}}}\n", w.body(depth))
            }),
            (5, Some(depth)) if self.scope.loops > 0 => self.repeat(depth),
            (6, _) => self.array(),
            (7, _) if self.dares() => format!("assert({});\n", self.condition(1)),
            (7, _) => self.jump(),
            (8, _) if self.scope.counters.is_some() => {
                let (counter, amount) = (self.offset(1), self.expression(Type::I32, 1));
                let name = self.scope.counters.as_deref().unwrap_or_default();
                format!("atomic_add({name}[{counter} & 7], {amount});\n")
            }
            (8..11, _) => self.assignment(),
            _ => self.variable(),
        }
    }

    pub fn variable(&mut self) -> String {
        let (name, ty) = (self.name("v"), self.any_type());
        let value = if ty == Type::I32 { self.offset(2) } else { self.expression(ty, 2) };
        self.scope.values.push((name.clone(), ty));
        self.scope.places.push((name.clone(), ty));
        format!("var {name}: {ty} = {value};\n")
    }

    pub fn assignment(&mut self) -> String {
        let Some((mut place, mut ty)) = self.pick_any(self.scope.places.clone()) else {
            return String::new();
        };
        if ty.is_vector() && self.one_in(3) {
            let lane = format!("[{} & 1]", self.offset(1));
            (place, ty) = (place + &self.pick(&[".y".into(), lane]), ty.lane());
        }
        let sign =
            if ty.scalar.is_float() { "=" } else { self.pick(&["=", "+=", "-=", "*=", "^="]) };
        let is_index = ty == Type::I32 && self.random.bool();
        format!(
            "{place} {sign} {};\n",
            if is_index { self.offset(1) } else { self.expression(ty, 2) }
        )
    }

    fn jump(&mut self) -> String {
        match self.pick_any(self.scope.jumps.clone()) {
            Some(jump) if self.one_in(3) => format!("if {} {{ {jump}; }}\n", self.condition(1)),
            _ => String::new(),
        }
    }

    fn enter_loop(&mut self) {
        self.scope.jumps.extend(["break", "continue"].map(String::from));
    }

    /// A `while` that ends, unless only a fault can end it.
    fn repeat(&mut self, depth: u8) -> String {
        let (name, start) = (self.name("w"), self.offset(1));
        let flat =
            self.scope.arrays.iter().filter(|it| it.extents.len() == 1 && !it.element.is_vector());
        if let Some(Array { name: array, .. }) = self.pick_any(flat.cloned().collect_vec())
            && self.dares()
        {
            return format!("var {name} = 0;\nwhile {array}[{name}] != 5 {{ {name} += 1; }}\n");
        }
        let (start, test, step) = self.pick(&[
            (format!("{start} & 3"), "> 0", "-= 1"),
            (format!("{start} & 7"), "> 0", "/= 2"),
            (format!("{start} % 3"), "< 3", "+= 2"),
            (format!("({start} & 3) + 1"), "< 6", "*= 2"),
        ]);
        self.scope.values.push((name.clone(), Type::I32));
        let body = self.scoped(|w| {
            w.scope.loops -= 1;
            w.enter_loop();
            w.body(depth)
        });
        format!("var {name} = {start};\nwhile {name} {test} {{\n{name} {step};\n{body}}}\n")
    }

    fn array(&mut self) -> String {
        let (name, element) = (self.name("t"), self.any_type());
        let stores = (0..2).map(|_| {
            let mask = if self.dares() { 7 } else { 3 };
            format!("{name}[{} & {mask}] = {};\n", self.offset(1), self.expression(element, 1))
        });
        let text = format!("var {name}: {element}[4];\n{}", stores.format(""));
        self.scope.arrays.push(Array { name, element, extents: vec!["4".into()] });
        text
    }
}
