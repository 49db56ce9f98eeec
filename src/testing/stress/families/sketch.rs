//! What the families share: parameters, element types, and the spellings of loops and stores.

use std::ops::{Deref, DerefMut};

use itertools::Itertools;

use crate::testing::stress::sizes::{Extent, Sizes};
use crate::testing::stress::writer::{Writer, literal};
use crate::types::Scalar::{self, F16, F32, F64, I8, I16, I32, U8};
use crate::types::Type;

/// A kernel being written. It dereferences to the source of its choices.
pub struct Sketch<'s, 'w> {
    writer: &'s mut Writer<'w>,
    /// The element of the inputs, and what they are converted to for arithmetic.
    pub stored: Type,
    pub computed: Type,
    parameters: Vec<String>,
    extents: Vec<Extent>,
    /// The operations for each point of all the extents.
    pub cost: i64,
    /// Items to go before the kernel.
    pub helpers: String,
    /// Statements to go before and after the body.
    before: String,
    after: String,
}

/// An index, and the extent that it stays below.
#[derive(Clone, PartialEq)]
pub struct Axis {
    pub index: String,
    pub extent: String,
}

/// An element that can be assigned.
pub struct Place {
    pub text: String,
    pub ty: Type,
}

impl Axis {
    pub fn new(index: impl ToString, extent: impl ToString) -> Self {
        Self { index: index.to_string(), extent: extent.to_string() }
    }
}

impl Place {
    pub fn store(&self, value: &str, ty: Type) -> String {
        format!("{} = {};\n", self.text, convert(value, ty, self.ty))
    }
}

pub fn convert(value: &str, from: Type, to: Type) -> String {
    if from == to { value.into() } else { format!("(({value}) as {to})") }
}

pub fn indices(axes: &[&Axis]) -> String {
    axes.iter().map(|axis| &axis.index).join(", ")
}

impl<'s, 'w> Sketch<'s, 'w> {
    pub fn new(writer: &'s mut Writer<'w>) -> Self {
        let others =
            [(F16, F32), (F16, F32), (F64, F64), (I32, I32), (I8, I32), (U8, I32), (I16, I16)];
        let (stored, computed) =
            if writer.random.bool() { (F32, F32) } else { writer.pick(&others) };
        let (parameters, extents, helpers, before, after) = Default::default();
        let (stored, computed) = (stored.into(), computed.into());
        Self { writer, stored, computed, parameters, extents, cost: 1, helpers, before, after }
    }

    pub fn finish(self, name: &str, body: &str) -> (String, Sizes) {
        let Self { parameters, extents, cost, helpers, before, after, .. } = self;
        let text = format!(
            "{helpers}kernel {name}({}) {{\n{before}{body}{after}}}\n",
            parameters.join(", ")
        );
        (text, Sizes::Large { extents, cost })
    }

    /// Sometimes makes the elements vectors, such as pixels.
    pub fn allow_vectors(&mut self) {
        let (stored, computed): (Scalar, Scalar) = match self.random.u8(..8) {
            0 => (U8, I32),
            1 => (self.stored.scalar, self.computed.scalar),
            _ => return,
        };
        let lanes = self.pick(&[2, 3, 3, 4]);
        (self.stored, self.computed) = (Type::new(stored, lanes), Type::new(computed, lanes));
        self.cost *= 2;
    }

    /// An axis whose extent is chosen for each run, up to `most`.
    pub fn axis(&mut self, index: &str, name: &'static str, most: i64) -> Axis {
        self.extents.push(Extent { name, most });
        Axis::new(index, name)
    }

    /// An axis of constant extent.
    pub fn fixed(&mut self, index: &str, extents: &[i64]) -> Axis {
        let extent = self.pick(extents);
        self.cost *= extent;
        Axis::new(index, extent)
    }

    pub fn maybe<T>(&mut self, one_in: u32, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.one_in(one_in).then(|| make(self))
    }

    /// The axes as given, or sometimes in another order.
    pub fn jumbled<'a>(&mut self, one_in: u32, axes: &[&'a Axis]) -> Vec<&'a Axis> {
        let mut axes = axes.to_vec();
        if self.one_in(one_in) {
            self.random.shuffle(&mut axes);
        }
        axes
    }

    pub fn constant(&self, number: i128) -> String {
        literal(self.computed, number)
    }

    pub fn parameter(&mut self, declaration: String) {
        self.parameters.push(declaration);
    }

    pub fn before(&mut self, statements: &str) {
        self.before += statements;
    }

    pub fn scratch(&mut self, name: &str, ty: Type, axes: &[&Axis]) {
        self.before += &format!("scratch {};\n", declaration(name, ty, axes));
    }

    /// Declares a parameter. `name` may start with its direction.
    pub fn tensor(&mut self, name: &str, ty: Type, axes: &[&Axis]) {
        self.parameter(declaration(name, ty, axes));
    }

    /// Declares an input, and reads it at the axes' indices.
    pub fn input(&mut self, name: &str, axes: &[&Axis]) -> String {
        self.input_through(name, "", axes)
    }

    /// As [`Self::input`], through an edge mode.
    pub fn input_through(&mut self, name: &str, edge: &str, axes: &[&Axis]) -> String {
        self.tensor(name, self.stored, axes);
        convert(&format!("{name}{edge}[{}]", indices(axes)), self.stored, self.computed)
    }

    pub fn edge_mode(&mut self) -> String {
        let fill = format!(".fill({})", literal(self.stored, 3));
        let modes = [".zero", ".zero", ".clamp", ".clamp", ".wrap", ".mirror", ".reflect", &fill];
        self.pick(&modes).into()
    }

    /// Declares an output, which is sometimes written elsewhere and swapped in at the end.
    pub fn output(&mut self, name: &str, ty: Type, axes: &[&Axis]) -> Place {
        let direction = self.pick(&["out", "out", "inout"]);
        self.tensor(&format!("{direction} {name}"), ty, axes);
        let mut written = name.to_owned();
        if self.one_in(12) {
            written += "_next";
            self.scratch(&written, ty, axes);
            self.after += &format!("swap({name}, {written});\n");
        }
        Place { text: format!("{written}[{}]", indices(axes)), ty }
    }

    /// An output as wide as the arithmetic, or as narrow as the inputs.
    pub fn result(&mut self, name: &str, axes: &[&Axis]) -> Place {
        let ty = if self.random.bool() { self.stored } else { self.computed };
        self.output(name, ty, axes)
    }

    /// A range over a whole axis, which sometimes counts down or skips.
    pub fn range(&mut self, Axis { index, extent }: &Axis) -> String {
        match self.random.u8(..32) {
            0..3 => format!("{index} in {extent} - 1..-1 step -1"),
            3 => format!("{index} in {extent} - 1..-1 step -2"),
            4 => format!("{index} in 0..{extent} step 2"),
            5 => format!("{index} in 1..{extent}"),
            _ => format!("{index} in 0..{extent}"),
        }
    }

    pub fn ranges(&mut self, axes: &[&Axis]) -> String {
        axes.iter().map(|axis| self.range(axis)).join(", ")
    }

    /// A top-level `forall` over the axes, which are sometimes reordered, nested or given hints.
    pub fn forall(&mut self, axes: &[&Axis], body: &str) -> String {
        let axes = self.jumbled(8, axes);
        let level = if self.one_in(6) { self.random.usize(1..=axes.len()) } else { axes.len() };
        let (outer, inner) = axes.split_at(level);
        let names = outer.iter().map(|axis| axis.index.as_str()).collect_vec();
        let hints = self.maybe(5, |s| s.part("", |w| w.schedule(&names))).unwrap_or_default();
        let body = if inner.is_empty() { body.into() } else { self.within("forall", inner, body) };
        hints + &self.within("forall", outer, &body)
    }

    /// A `for` or a `forall` over the axes.
    pub fn within(&mut self, keyword: &str, axes: &[&Axis], body: &str) -> String {
        format!("{keyword} {} {{\n{body}}}\n", self.ranges(axes))
    }

    /// What a layer does with its sum. Scaling by two is exact, so fusing cannot show.
    pub fn epilogue(&mut self, value: &str, axes: &[&Axis]) -> String {
        let mut value = value.to_owned();
        if self.one_in(4) {
            value = format!("{} * {value}", self.constant(2));
        }
        if self.one_in(3) {
            let along = if self.one_in(3) { axes.to_vec() } else { vec![self.pick(axes)] };
            let bias = self.input("bias", &along);
            value = self.pick(&[format!("({value} + {bias})"), format!("({bias} - {value})")]);
        }
        if self.one_in(4) {
            value = format!("max({value}, {})", self.constant(0));
        }
        value
    }
}

fn declaration(name: &str, ty: Type, axes: &[&Axis]) -> String {
    format!("{name}: {ty}[{}]", axes.iter().map(|axis| &axis.extent).format(", "))
}

impl<'w> Deref for Sketch<'_, 'w> {
    type Target = Writer<'w>;

    fn deref(&self) -> &Self::Target {
        self.writer
    }
}

impl DerefMut for Sketch<'_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.writer
    }
}
