//! Instructions and the blocks that hold them.

use serde::{Deserialize, Serialize};

use super::{BinaryOp, Combiner, Comparison, Fold, Object, Renaming, Tuple, UnaryOp, Value};
use crate::builtin::{Builtin, Declaration};
use crate::diagnostic::Span;
use crate::signature::Fault;
use crate::types::{MatrixFamily, MatrixFormat};

/// Instructions run in order. A `break`, `continue` or `return` can only come last.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Block {
    pub instructions: Vec<Instruction>,
    /// The value of an arm of an `if` that has one, or of a helper's body, unless the block jumps away.
    pub result: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub result: Option<Value>,
    pub op: Op,
    pub span: Span,
}

/// What an instruction does. Where the result's type is not implied, it is that of the result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Copy(Value),
    Unary(UnaryOp, Value),
    /// The language's arithmetic: integers wrap, counts are masked, and a zero divisor faults.
    Binary(BinaryOp, Value, Value),
    /// Integer arithmetic known to need none of that care, so drivers may simplify it. It is
    /// undefined otherwise, so it must stay under the conditions that make it so.
    Exact(BinaryOp, Value, Value),
    /// Gives a `bool` for each lane.
    Compare(Comparison, Value, Value),
    /// The condition is one `bool`, or one for each lane.
    Select {
        condition: Value,
        if_true: Value,
        if_false: Value,
    },
    /// The `i32` `addend` plus the four products of the bytes of two `u32`s, for each lane. It wraps,
    /// and never saturates.
    Dot {
        words: [Value; 2],
        /// Whether the bytes of each word are `i8`s, rather than `u8`s.
        signed: [bool; 2],
        /// Whether just one word is unsigned, with bytes below 128. Two products then fit an `i16`.
        is_short: bool,
        addend: Value,
    },
    /// The language's `as`.
    Convert(Value),
    /// The same bytes as another type of the same size. Neither is `bool`.
    Bitcast(Value),
    /// A value made of lanes of others: a construction, splat, swizzle or shuffle.
    Lanes(Vec<Lane>),
    /// Reads a lane chosen at run time.
    Extract {
        vector: Value,
        lane: Index,
    },
    /// Gives `vector` with one lane, chosen at run time, replaced.
    Insert {
        vector: Value,
        lane: Index,
        value: Value,
    },

    /// Starts the life of a private, local or scratch object, with `initial` in every element.
    Declare {
        object: Object,
        initial: Option<Value>,
    },
    Load(Access),
    Store(Access, Value),
    /// A store that should go past the caches. Its address must be a multiple of the value's size.
    NonTemporalStore(Access, Value),
    /// The low bits of the address of a place in a tensor, as a `u32`.
    Address(Access),
    Accumulate(Accumulation),
    MatrixStep(Box<MatrixStep>),
    /// Between stages, exchanges the contents of two tensors of the same type and extents.
    Swap([Object; 2]),

    /// A built-in function with Quern's types and meaning.
    Builtin(Builtin, Vec<Operand>),
    /// A built-in function exactly as OpenCL declares it.
    Native(Box<Declaration>, Vec<Operand>),
    /// Faults unless `condition` holds. The details are `i32`s for the message.
    Check {
        condition: Value,
        fault: Fault,
        details: Option<[Value; 2]>,
    },

    If {
        condition: Value,
        then: Block,
        otherwise: Block,
    },
    For(For),
    /// Repeats until a `break`.
    Loop(Block),
    /// The body of a helper or a kernel that a `return` may leave. Any other needs no block.
    Inlined(Block),
    /// Runs `body` once for each work-item. Sizes are innermost first, `global` not yet rounded up.
    Launch {
        global: Vec<Value>,
        local: Option<Vec<u32>>,
        body: Block,
    },
    /// Leaves the innermost loop.
    Break,
    /// Ends this iteration of the innermost loop.
    Continue,
    /// Leaves the innermost [`Op::Inlined`], or else ends the work-item.
    Return(Option<Value>),
}

/// The writes that a barrier shows to the group, by their flags in SPIR. The language's fences both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    Local = 1,
    LocalAndGlobal = 3,
}

/// One lane of a value. A scalar has only lane 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    pub of: Value,
    pub index: u8,
}

/// A place in an object.
///
/// Usually the value moved is one whole element. In general it is a run of scalars along the last
/// axis, as if that axis were packed, starting `skip` scalars into the indexed element. A run that
/// is not one element has only [`Edge::Fault`] or [`Edge::Inside`] on that axis, for all of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub object: Object,
    /// Outermost first.
    pub indices: Vec<Index>,
    pub skip: u8,
    /// Whether the address is a multiple of the size of the value moved. For a tensor, that becomes
    /// a launch condition on its layout.
    pub is_aligned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Index {
    pub value: Value,
    pub edge: Edge,
}

/// What happens when an index is out of range. Only loads have the modes that read elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Edge {
    /// It is known to be in range.
    Inside,
    Fault,
    /// The load gives this element instead: zero for `x.zero[i]`.
    Fill(Value),
    Clamp,
    Wrap,
    Mirror,
    Reflect,
}

/// One step of a reduction, inside its [`ForKind::Reduction`] loops: joins `values` to `variables`.
///
/// The variables are declared before those loops, and nothing else in them touches them, so steps
/// may be regrouped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Accumulation {
    pub combiner: &'static Combiner,
    pub variables: Tuple<Object>,
    pub values: Tuple<Value>,
}

/// One instruction of a matrix unit, which a whole sub-group runs together: adds a product of two
/// matrices to a third. Each work-item has a fragment of each, in the instruction's own order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MatrixStep {
    pub family: MatrixFamily,
    /// Of the left matrix, then the right.
    pub formats: [MatrixFormat; 2],
    /// Unsigned registers, with the elements packed in them.
    pub fragments: [Vec<Value>; 2],
    /// Variables of 32 bits.
    pub sums: Vec<Object>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Value(Value),
    /// A whole tensor, array, image or sampler.
    Object(Object),
    /// The target of an atomic, passed by address.
    Element(Access),
    /// The format of a `printf`.
    Text(String),
}

/// Runs `body` with `index` at `start`, `start + step` and so on while it is below `end`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct For {
    pub kind: ForKind,
    pub index: Value,
    pub start: Value,
    pub end: Value,
    /// 1 until scheduling, which also sees to it that a larger step cannot overflow.
    pub step: i32,
    pub body: Block,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ForKind {
    Serial,
    /// A serial loop of a few iterations, such as those that a wider one leaves over.
    Short,
    /// A serial loop of a few iterations, which the driver is asked to write out.
    Unrolled,
    /// A serial loop that the driver is asked not to unroll.
    Rolled,
    /// One range of a reduction. Its body never leaves it by a jump.
    Reduction,
    /// The first range of a `reduce` or a `scan` that may run in parallel.
    Fold(Fold),
    /// One range of a `forall`; several nest directly. The outermost has the `#[schedule]` hints.
    Parallel {
        waiver: Waiver,
        hints: Vec<Hint>,
    },
    /// A loop over stages, which the host runs. Its index is a launch value: a name that nothing
    /// else in the entry point has.
    Stages,
}

/// The races that a `forall` allows. They are judged before any pass renames an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Waiver {
    Only(Vec<Object>),
    All,
}

impl Waiver {
    pub const NONE: Self = Self::Only(Vec::new());
}

/// One setting of a `#[schedule(…)]` attribute: `key = value`, or `key(variable = value)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Hint {
    pub key: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
    /// `true` is 1 and `false` is 0.
    pub value: i64,
    #[serde(skip)]
    pub span: Span,
}

impl Access {
    /// The element at `indices`, which all have the same `edge`.
    pub fn new(object: Object, indices: impl IntoIterator<Item = Value>, edge: Edge) -> Self {
        let indices = indices.into_iter().map(|value| Index { value, edge }).collect();
        Self { object, indices, skip: 0, is_aligned: false }
    }

    pub fn variable(object: Object) -> Self {
        Self::new(object, [], Edge::Inside)
    }

    pub fn is_inside(&self) -> bool {
        self.indices.iter().all(|index| index.edge == Edge::Inside)
    }
}

impl From<Vec<Instruction>> for Block {
    fn from(instructions: Vec<Instruction>) -> Self {
        Self { instructions, result: None }
    }
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl For {
    /// The body of a loop that runs once.
    pub fn only_turn(&self) -> Block {
        Renaming::replacing(self.index, self.start).renamed(&self.body)
    }
}

impl ForKind {
    /// A `forall` with no attributes.
    pub const PARALLEL: Self = Self::Parallel { waiver: Waiver::NONE, hints: Vec::new() };

    pub fn is_parallel(&self) -> bool {
        matches!(self, Self::Parallel { .. })
    }

    /// Whether its iterations must be shown not to race on an object.
    pub fn forbids_race_on(&self, object: Object) -> bool {
        matches!(self, Self::Parallel { waiver: Waiver::Only(waived), .. } if !waived.contains(&object))
    }
}
