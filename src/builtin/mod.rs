//! The built-in functions, of Quern and of OpenCL C.
//!
//! All that is known about one is in its row of the [`table`]. A row has two faces. [`Builtin`] is
//! the function as Quern programs call it, with Quern's types and meaning. [`Declaration`] is one
//! overload exactly as OpenCL C has it, which the back ends call and mangled names resolve to. Some
//! rows have only one face: OpenCL C lacks `ceil_div`, and Quern lacks whatever takes a pointer.

mod c_type;
mod declaration;
mod demangle;
mod evaluate;
mod form;
mod kind;
mod mangle;
pub mod maths;
mod overload;
pub mod printf;
mod reserved;
mod row;
mod table;
#[cfg(test)]
mod tests;

pub use c_type::{AddressSpace, CType, ImageAccess, ImageType, Pointer};
pub use declaration::Declaration;
pub use evaluate::{Conversion, Rounding};
pub use kind::{ImageOperation, ImageQuery, Kind};
#[cfg(feature = "llvm")]
pub use mangle::mangle;
pub use overload::{Overload, Parameter};
pub use reserved::is_reserved;
pub use row::Accuracy;

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::types::{Constant, Type};
use evaluate::Evaluator;
use row::{Row, Uniformity};

/// One built-in function of the language.
#[derive(Clone, Copy)]
pub struct Builtin(&'static Row);

/// What a call does besides giving a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    Pure,
    /// Tells the work-item where it is.
    WorkItem,
    /// Reads or queries an image.
    ImageRead,
    ImageWrite,
    Atomic,
    /// Every work-item of the group must reach it: `barrier`, `work_group_*` and `sub_group_*`.
    Collective,
    Print,
}

impl Effect {
    /// Whether a call whose result is unused can be left out.
    pub fn only_gives_a_value(self) -> bool {
        matches!(self, Self::Pure | Self::WorkItem | Self::ImageRead)
    }
}

/// The name of every built-in of either language.
pub fn names() -> impl Iterator<Item = &'static str> {
    table::rows().iter().map(|row| &*row.name)
}

impl Builtin {
    pub fn named(name: &str) -> Option<Self> {
        table::find(name).filter(|row| row.is_in_quern()).map(Self)
    }

    /// Every built-in of the language, in the order of the reference page.
    pub fn all() -> impl Iterator<Item = Self> {
        table::rows().iter().filter(|row| row.is_in_quern()).map(Self)
    }

    pub fn name(self) -> &'static str {
        &self.0.name
    }

    /// One sentence on what it does, which calls the arguments `a`, `b` and `c`.
    pub fn summary(self) -> &'static str {
        self.0.summary
    }

    pub fn kind(self) -> Kind {
        self.0.kind
    }

    pub fn effect(self) -> Effect {
        self.0.effect
    }

    /// The extension that it needs, whatever the types of its arguments.
    pub fn extension(self) -> Option<&'static str> {
        self.0.extension
    }

    /// How far a device's float result may be from the exact one.
    pub fn accuracy(self) -> Accuracy {
        self.0.accuracy
    }

    /// Every list of arguments that it takes. None of them broadcasts: a scalar that stands for a
    /// vector is the checker's to splat.
    pub fn overloads(self) -> &'static [Overload] {
        self.0.overloads()
    }

    /// The overloads in a few lines, such as `pown(TxN, i32xN) -> TxN where T: f16 f32 f64`.
    pub fn synopsis(self) -> Vec<String> {
        self.0.quern_forms().map(|form| form.describe(self.name())).collect()
    }

    /// Whether some call of it can fault.
    pub fn can_fault(self) -> bool {
        self.0.can_fault
    }

    /// Whether it has an overload on vectors that does the scalar one's work on each lane.
    pub fn is_lanewise(self) -> bool {
        self.0.evaluator.is_some_and(Evaluator::is_lanewise)
    }

    /// Whether all work-items of a group get the same result, given which arguments they share.
    pub fn is_uniform(self, arguments: &[bool]) -> bool {
        match self.0.uniformity {
            Uniformity::Never => false,
            Uniformity::WithArgumentsFrom(first) => arguments.iter().skip(first).all(|&same| same),
        }
    }

    /// For a `convert_*`, what its name asks for.
    pub fn conversion(self) -> Option<Conversion> {
        match self.0.evaluator? {
            Evaluator::Convert(conversion) => Some(conversion),
            _ => None,
        }
    }

    /// Whether it is one of `as_uint` and its kin, which [`crate::ir::Op::Bitcast`] stands for.
    pub fn is_bitcast(self) -> bool {
        self.kind() == Kind::Conversion && self.conversion().is_none()
    }

    /// Whether it only picks among the bits of its arguments, whatever number they stand for.
    pub fn only_moves_bits(self) -> bool {
        self.kind() == Kind::Shuffle || matches!(self.name(), "select" | "bitselect")
    }

    /// The result of a call of one of the overloads, unless it has an effect or faults.
    pub fn evaluate(self, arguments: &[Constant], result: Type) -> Option<Constant> {
        self.0.evaluator?.apply(arguments, result)
    }
}

impl PartialEq for Builtin {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Builtin {}

impl Hash for Builtin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl fmt::Debug for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
