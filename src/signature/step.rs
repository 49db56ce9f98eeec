//! The work that a host does to run an entry point.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{DriverOption, Need};
use crate::diagnostic::Location;
use crate::types::{Formula, Scalar, Type};

/// Each step finishes before the next begins, as on an in-order queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    /// Provides a temporary tensor. Its extents are evaluated in 32 bits and cannot be negative.
    Allocate(Allocation),
    Stage(Stage),
    /// Exchanges the buffers of two scratch tensors, which always have the same type and extents.
    Swap {
        tensors: [String; 2],
    },
    /// Runs `steps` for each `variable` in `start..end`, which are evaluated in 32 bits.
    Repeat {
        variable: String,
        start: Formula,
        end: Formula,
        steps: Vec<Step>,
    },
    /// Runs `steps` until one of them breaks out.
    Loop {
        steps: Vec<Step>,
    },
    /// Leaves this many of the loops around it. With more than there are, it ends the call.
    Break {
        loops: u32,
    },
    If {
        condition: Condition,
        then: Vec<Step>,
        #[serde(rename = "else")]
        otherwise: Vec<Step>,
    },
}

/// What a branch among steps tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Condition {
    /// Whether the first element of a scratch tensor of `i32` is not zero. The host waits to read
    /// it, and ends the call if there has been a fault, which could leave it set for ever.
    Flag {
        flag: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        log: Option<Log>,
    },
    /// Whether they all hold, as for a variant: one that cannot be evaluated does not.
    All { all: Vec<Formula> },
    /// It is an error if this cannot be evaluated in 64 bits.
    Formula(Formula),
}

/// Lets a host enqueue further turns of a loop before it has read the flag that ends it.
///
/// The host copies the flag to the end of the log, and takes the arm that stays in the loop. The
/// loop's kernels do nothing if the last flag in the log would have left it. When the host reads the
/// log, it undoes the swaps since the first such flag, and empties it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Log {
    /// A scratch tensor of [`Self::CAPACITY`] `i32`s.
    pub tensor: String,
    /// The name that formulas in the loop have for the number of flags in it.
    pub length: String,
}

impl Log {
    pub const CAPACITY: usize = 32;
}

/// A branch with a [`Log`].
pub struct LoggedExit<'a> {
    pub flag: &'a str,
    pub log: &'a Log,
    /// The value of the flag that leaves so many `loops`.
    pub when: bool,
    pub loops: u32,
    pub stay: &'a [Step],
}

impl Step {
    /// Such a branch is a step of a loop itself, and one of its arms is only a break. The loop has
    /// no other flag, and no loop within it.
    pub fn as_logged_exit(&self) -> Option<LoggedExit<'_>> {
        let Self::If { condition: Condition::Flag { flag, log: Some(log) }, then, otherwise } =
            self
        else {
            return None;
        };
        match (&then[..], &otherwise[..]) {
            (&[Self::Break { loops }], stay) => Some((true, loops, stay)),
            (stay, &[Self::Break { loops }]) => Some((false, loops, stay)),
            _ => None,
        }
        .map(|(when, loops, stay)| LoggedExit { flag, log, when, loops, stay })
    }

    /// Whether it, or a step within it, reads a flag.
    pub fn waits(&self) -> bool {
        let reads_flag = |it| matches!(it, &Self::If { condition: Condition::Flag { .. }, .. });
        self.with_inner().into_iter().any(reads_flag)
    }

    pub(super) fn stages_mut(&mut self) -> Vec<&mut Stage> {
        match self {
            Self::Stage(stage) => vec![stage],
            Self::Repeat { steps, .. } | Self::Loop { steps } => {
                steps.iter_mut().flat_map(Self::stages_mut).collect()
            }
            Self::If { then, otherwise, .. } => {
                then.iter_mut().chain(otherwise).flat_map(Self::stages_mut).collect()
            }
            Self::Allocate(_) | Self::Swap { .. } | Self::Break { .. } => Vec::new(),
        }
    }

    pub(super) fn with_inner(&self) -> Vec<&Self> {
        let inner: [&[Self]; 2] = match self {
            Self::Repeat { steps, .. } | Self::Loop { steps } => [steps, &[]],
            Self::If { then, otherwise, .. } => [then, otherwise],
            Self::Allocate(_) | Self::Stage(_) | Self::Swap { .. } | Self::Break { .. } => [&[]; 2],
        };
        [self].into_iter().chain(inner.into_iter().flatten().flat_map(Self::with_inner)).collect()
    }
}

/// A scratch tensor, with where and for how long a host keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    #[serde(flatten)]
    pub tensor: Scratch,
    pub storage: Storage,
    pub lifetime: Lifetime,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<Kept>,
}

/// How a scratch tensor follows from parameters alone. If the caller says that those are constant, a
/// host may keep it beyond its lifetime, and from then on skip the dispatches that fill it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    /// The tensors that it is made from, which are all `in` parameters.
    pub from: Vec<String>,
    /// Stands for the way that it is made. Within a program, scratch tensors hold the same bytes if
    /// they have the same form, the same buffers behind `from`, and the same values of `key`.
    pub form: String,
    /// Its extents, and every other number that its contents depend on.
    pub key: Vec<Formula>,
    /// Further conditions of its variant, for when the host does not keep it.
    pub otherwise: Vec<Formula>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Storage {
    Buffer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lifetime {
    /// Until the last step.
    Call,
    /// Until the last dispatch of the variant that lists it. Other variants then reuse its memory.
    Variant,
}

impl Allocation {
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let kept = self.kept.iter().flat_map(|kept| kept.key.iter().chain(&kept.otherwise));
        self.tensor.extents.iter().chain(kept)
    }
}

impl Scratch {
    pub fn in_buffer(self, lifetime: Lifetime) -> Allocation {
        Allocation { tensor: self, storage: Storage::Buffer, lifetime, kept: None }
    }
}

/// A packed, uninitialised tensor, whose name is unique within the entry point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scratch {
    pub name: String,
    pub element: Type,
    /// Outermost first.
    pub extents: Vec<Formula>,
}

/// One parallel piece of work, compiled in several ways that give the same result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    /// What the stage does, in a few words, such as `forall i, j`.
    pub label: String,
    pub location: Location,
    /// The sizes that the author wrote. It is an error if one cannot be evaluated in 32 bits.
    pub sizes: Vec<Formula>,
    /// The floating-point operations in the source, unless that depends on the data. It is only
    /// for reports.
    #[serde(default)]
    pub operations: Option<Formula>,
    /// The host runs the first that fits the arguments and the device, and that the driver does not
    /// fail on. The last has no conditions.
    pub variants: Vec<Variant>,
}

impl Stage {
    /// Each [`Kept`] scratch tensor that some variant fills.
    pub fn fills(&self) -> impl Iterator<Item = &String> {
        self.variants.iter().flat_map(|it| &it.dispatches).flat_map(|it| &it.fills).unique()
    }
}

/// One way to run a stage. Its formulas are evaluated in 64 bits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub name: String,
    /// A condition that cannot be evaluated does not hold.
    pub conditions: Vec<Formula>,
    /// Beyond those of the entry point. On a device that lacks one, the next variant is tried.
    pub needs: Vec<Need>,
    /// Its functions are built with all of these that apply, in order.
    pub options: Vec<DriverOption>,
    pub scratch: Vec<Allocation>,
    pub dispatches: Vec<Dispatch>,
}

/// One `clEnqueueNDRangeKernel`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    /// The OpenCL kernel's name.
    pub function: String,
    pub arguments: Vec<Argument>,
    /// Innermost first, and already multiples of `local`. Nothing runs if one is zero or less.
    pub global: Vec<Formula>,
    /// `None` leaves the work-group size to the driver.
    pub local: Option<Vec<u32>>,
    /// The local memory that the kernel declares, apart from any among its arguments.
    pub local_bytes: u64,
    /// Whether it may print, or write anything but its variant's scratch and the fault record. Once
    /// such a dispatch is enqueued, the stage cannot start again with another variant.
    pub has_effects: bool,
    /// The [`Kept`] scratch tensor that is all that it writes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fills: Option<String>,
}

/// One physical argument of an OpenCL kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    /// The type as OpenCL C spells it: `global float*`, `read_only image2d_t`, `int`.
    #[serde(rename = "type")]
    pub ty: String,
    /// What the kernel calls it. It is only for reports, and version 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identifier: Option<String>,
    #[serde(flatten)]
    pub source: Source,
}

/// Where a host finds the value of an [`Argument`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "source", rename_all = "snake_case")]
pub enum Source {
    /// A parameter or a scratch tensor: its whole buffer, image or sampler, or its value.
    ///
    /// A `bool` is passed as a byte, an `f16` or a `bf16` as its bits, and three lanes take the
    /// room of four. An empty tensor still needs a buffer.
    Named { name: String },
    /// The whole buffer of a parameter or a scratch tensor, as a read-only `image1d_buffer_t` whose
    /// texels are four unsigned integers of the type `channel`.
    Texels { name: String, channel: Scalar },
    /// The value of a formula, as an `i32` or an `i64`. For a `local` pointer, its size in bytes.
    Formula { formula: Formula, scalar: Scalar },
    /// The buffer that receives the first fault.
    FaultRecord,
    /// A read-only buffer of values that would not fit among the arguments. Each follows the last,
    /// with the bytes that it would have as an argument.
    Packed { values: Vec<Self> },
    /// A read-only buffer of scalars that would not fit in constant memory.
    Table { scalar: Scalar, bits: Vec<u64> },
}

impl Argument {
    /// Its size in bytes, if it is local memory.
    pub fn local_bytes(&self) -> Option<&Formula> {
        match &self.source {
            Source::Formula { formula, .. } if self.ty.starts_with("local ") => Some(formula),
            _ => None,
        }
    }
}

impl Source {
    /// The values that it packs, or else itself.
    pub fn parts(&self) -> &[Self] {
        if let Self::Packed { values } = self { values } else { std::slice::from_ref(self) }
    }
}
