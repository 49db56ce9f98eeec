//! The state of writing one random program.
//!
//! Every program has exactly one right answer. Floats hold small whole numbers, so that neither
//! fusing nor reordering can change a result, and atomics are only used where order cannot show.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::types::{Scalar, Type};

pub struct Writer<'a> {
    pub random: Rng,
    /// Whether the program may go out of range, divide by zero or fail an assertion.
    pub is_risky: bool,
    /// The chance in a hundred that an optional part is written. A driver's time grows with the
    /// code, so many small programs cover more than a few large ones.
    pub vigour: u8,
    /// The types that it mostly uses, so that values meet.
    pub palette: Vec<Type>,
    pub scope: Scope,
    pub helpers: Vec<Helper>,
    pub names: usize,
    /// How many parts have been begun, and the numbers of those to leave out.
    pub parts: usize,
    pub pruned: &'a BTreeSet<usize>,
}

/// What the code being written can use.
#[derive(Clone, Default)]
pub struct Scope {
    /// Expressions that can be read, and those among them that can be assigned.
    pub values: Vec<(String, Type)>,
    pub places: Vec<(String, Type)>,
    pub arrays: Vec<Array>,
    /// Each loop variable, and the extent that it is below.
    pub indices: Vec<(String, String)>,
    /// The extents that no loop around runs over, which bounds the work.
    pub extents: Vec<String>,
    /// The statements that leave early.
    pub jumps: Vec<String>,
    /// A tensor of eight counters, for atomics.
    pub counters: Option<String>,
    /// How many more short loops may nest.
    pub loops: u8,
}

#[derive(Clone)]
pub struct Array {
    pub name: String,
    pub element: Type,
    pub extents: Vec<String>,
}

#[derive(Clone)]
pub struct Helper {
    pub name: String,
    /// The element of a tensor with one axis, which comes before the other parameters.
    pub tensor: Option<Type>,
    pub parameters: Vec<Type>,
    pub result: Type,
}

pub const INTEGERS: [Scalar; 8] = {
    use Scalar::*;
    [I8, I16, I32, I64, U8, U16, U32, U64]
};

impl Writer<'_> {
    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.random.usize(..options.len())].clone()
    }

    pub fn pick_any<T: Clone>(&mut self, options: impl IntoIterator<Item = T>) -> Option<T> {
        let options: Vec<_> = options.into_iter().collect();
        (!options.is_empty()).then(|| self.pick(&options))
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    /// Whether to write an optional part.
    pub fn thrives(&mut self) -> bool {
        self.random.u8(..100) < self.vigour
    }

    /// How many of `most` optional parts to write.
    pub fn some(&mut self, most: u8) -> usize {
        (0..self.random.u8(..=most)).filter(|_| self.thrives()).count()
    }

    /// The depth that is left for operands, if there is room for any.
    pub fn deeper(&mut self, depth: u8) -> Option<u8> {
        depth.checked_sub(1).map(|left| if self.thrives() { left } else { 0 })
    }

    /// Whether to do something that may fault.
    pub fn dares(&mut self) -> bool {
        self.is_risky && self.one_in(2 + u32::from(self.vigour) / 25)
    }

    pub fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    pub fn any_type(&mut self) -> Type {
        self.palette[self.random.usize(..self.palette.len())]
    }

    pub fn new_type(&mut self) -> Type {
        let floats = [Scalar::F32, Scalar::F32, Scalar::F64];
        let scalar = if self.one_in(4) { self.pick(&floats) } else { self.pick(&INTEGERS) };
        Type::new(scalar, if self.one_in(5) { self.pick(&Type::VECTOR_LANES) } else { 1 })
    }

    /// Writes a part that can be replaced by a `plain` one without changing any later choice.
    pub fn part(&mut self, plain: &str, write: impl FnOnce(&mut Self) -> String) -> String {
        let is_pruned = self.pruned.contains(&self.parts);
        self.parts += 1;
        let text = write(self);
        if is_pruned { plain.into() } else { text }
    }

    /// Writes something whose additions to the scope end with it.
    pub fn scoped<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        let written = write(self);
        self.scope = outer;
        written
    }

    /// Brings a loop variable into scope, and gives `name in 0..extent`.
    pub fn index(&mut self, name: &str, extent: &str) -> String {
        self.scope.extents.retain(|free| free != extent);
        self.scope.indices.push((name.into(), extent.into()));
        self.scope.values.push((name.into(), Type::I32));
        format!("{name} in 0..{extent}")
    }

    /// Brings a new loop variable into scope, and gives its range.
    pub fn range(&mut self) -> String {
        let name = self.name("k");
        let extent = self.pick_any(self.scope.extents.clone()).filter(|_| !self.one_in(4));
        self.scope.loops = self.scope.loops.saturating_sub(1);
        let Some(extent) = extent else {
            let (start, end) = match self.random.u8(..3) {
                0 => (self.random.i32(-2..1).to_string(), self.random.i32(0..4).to_string()),
                1 => ("0".into(), format!("{} & 3", self.offset(1))),
                _ => (format!("{} % 3", self.offset(1)), "3".into()),
            };
            self.scope.values.push((name.clone(), Type::I32));
            return format!("{name} in {start}..({end})");
        };
        let outer = self.pick_any(self.scope.indices.clone()).filter(|_| self.one_in(5));
        let whole = self.index(&name, &extent);
        match outer {
            Some((outer, _)) if self.random.bool() => format!("{name} in {outer}..{extent}"),
            Some((outer, _)) => format!("{name} in 0..min({outer}, {extent})"),
            None if self.one_in(12) => format!("{whole} step {}", self.random.u8(2..5)),
            None if self.one_in(12) => {
                format!("{name} in {extent} - 1..-1 step -{}", self.random.u8(1..4))
            }
            None => whole,
        }
    }

    pub fn literal(&mut self, ty: Type) -> String {
        let number = number(&mut self.random, ty.scalar);
        literal(ty, number)
    }
}

/// Mostly a small number, and often one at the edge of its type.
pub fn number(random: &mut Rng, scalar: Scalar) -> i128 {
    let (least, greatest) = if scalar.is_float() { (-8, 8) } else { scalar.limits() };
    match random.u8(..8) {
        0 => [least, least + 1, greatest, greatest - 1, greatest / 2 + 1][random.usize(..5)],
        1 | 2 => random.i128(least..=greatest),
        _ => random.i128(least.max(-4)..=greatest.min(8)),
    }
}

pub fn literal(ty: Type, number: i128) -> String {
    let lane = match ty.scalar {
        Scalar::Bool => (number != 0).to_string(),
        Scalar::F16 | Scalar::BF16 => format!("{number}.0{}", ty.scalar),
        Scalar::F32 => format!("{number}.0"),
        Scalar::F64 => format!("{number}.0f64"),
        Scalar::I32 => number.to_string(),
        scalar => format!("{number}{scalar}"),
    };
    match number {
        _ if ty.is_vector() => format!("{ty}({lane})"),
        ..0 => format!("({lane})"),
        _ => lane,
    }
}
