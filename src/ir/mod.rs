//! The typed, structured intermediate representation.
//!
//! A [`Function`] is a tree of [`Block`]s. Each [`Instruction`] does one thing to [`Value`]s, which
//! are assigned once and visible until the end of the block that defines them. All that can change
//! lives in an [`Object`], from a `var` to a tensor. Nothing converts or broadcasts implicitly.
//!
//! One representation serves from the checker to the back ends, narrowing as it goes:
//!
//! | After | It no longer has |
//! | --- | --- |
//! | inlining | [`Op::Inlined`], returns, `continue` in a `forall` |
//! | preparing | `bf16`: only its bits, as `u16` |
//! | splitting into stages | stage loops, scratch declarations, swaps |
//! | scheduling | parallel loops, launches, accumulations, folds |
//! | guarding | checks, edges other than [`Edge::Inside`], inexact divisions and shifts |
//! | laying out | tensors: only flat [`ObjectKind::Buffer`]s |
//! | legalising | [`Op::Builtin`]: only [`Op::Native`] |

mod builder;
mod combiner;
mod copy;
pub mod edge;
pub mod eval;
mod fold;
mod footprint;
mod function;
mod instruction;
mod needs;
mod object;
mod operator;
mod print;
mod stages;
mod trace;
mod verify;
mod walk;

pub use builder::Builder;
pub use combiner::{Combiner, Identity, Tuple};
pub use copy::Renaming;
pub use fold::Fold;
pub use function::{Function, Origin, Value, ValueData};
pub use instruction::{
    Access, Accumulation, Block, Edge, Fence, For, ForKind, Hint, Index, Instruction, Lane,
    MatrixStep, Op, Operand, Waiver,
};
pub use object::{Field, Object, ObjectData, ObjectKind, source_name};
pub use operator::{BinaryOp, Comparison, UnaryOp};
pub use stages::SMALL_REDUCTION;
pub use trace::Trace;

use crate::diagnostic::Span;
use crate::signature::Interface;

/// A checked program, in which every call has been written out.
#[derive(Clone, Debug, Default)]
pub struct Module {
    pub entries: Vec<Entry>,
}

/// A `kernel`, or a `map` written out as a `forall` over six dimensions.
///
/// Its body is a sequence of stages: parallel loops, launches and stage loops, whose sizes are
/// constants or [`Origin::Launch`] values, with serial instructions between them. So is the inside
/// of a stage loop, and of any branch or [`Op::Loop`] among them.
#[derive(Clone, Debug)]
pub struct Entry {
    pub interface: Interface,
    /// Its parameters are those of the interface, in order.
    pub function: Function,
    /// The entry point's name in the source.
    pub span: Span,
}

/// One OpenCL kernel: the code of a single work-item.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// Once laid out, its parameters are the physical arguments.
    pub function: Function,
    /// The work-group size that the code depends on, innermost first.
    pub group: Option<Vec<u32>>,
    /// The bits of the vector registers that it needs, if a driver might prefer narrower ones.
    pub register_bits: Option<u32>,
    /// Whether its work-items wait for what those of other groups write.
    pub is_persistent: bool,
}

impl Kernel {
    pub fn new(function: Function, group: Option<Vec<u32>>) -> Self {
        Self { function, group, register_bits: None, is_persistent: false }
    }

    pub fn is_idle(&self) -> bool {
        self.function.body.instructions.is_empty()
    }
}
