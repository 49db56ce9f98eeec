//! The work that a host does to run an entry point.

use serde::{Deserialize, Serialize};

use crate::diagnostic::Location;
use crate::types::{Formula, Scalar, Type};

/// Each step finishes before the next begins, as on an in-order queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    /// Provides a temporary tensor. Its extents are evaluated in 32 bits and cannot be negative.
    Allocate(Scratch),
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
}

impl Step {
    pub(super) fn stages_mut(&mut self) -> Vec<&mut Stage> {
        match self {
            Self::Stage(stage) => vec![stage],
            Self::Repeat { steps, .. } => steps.iter_mut().flat_map(Self::stages_mut).collect(),
            _ => Vec::new(),
        }
    }

    pub(super) fn stages(&self) -> Vec<&Stage> {
        match self {
            Self::Allocate(_) | Self::Swap { .. } => Vec::new(),
            Self::Stage(stage) => vec![stage],
            Self::Repeat { steps, .. } => steps.iter().flat_map(Self::stages).collect(),
        }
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
    /// The host runs the first whose conditions all hold. The last has no conditions.
    pub variants: Vec<Variant>,
}

/// One way to run a stage. Its formulas are evaluated in 64 bits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub name: String,
    /// A condition that cannot be evaluated does not hold.
    pub conditions: Vec<Formula>,
    /// Tensors that only this variant's dispatches use.
    pub scratch: Vec<Scratch>,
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
    /// The local memory that the kernel declares.
    pub local_bytes: u64,
}

/// One physical argument of an OpenCL kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    /// The type as OpenCL C spells it: `global float*`, `read_only image2d_t`, `int`.
    #[serde(rename = "type")]
    pub ty: String,
    #[serde(flatten)]
    pub source: Source,
}

/// Where a host finds the value of an [`Argument`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "source", rename_all = "snake_case")]
pub enum Source {
    /// A parameter or a scratch tensor: its whole buffer, image or sampler, or its value.
    ///
    /// A `bool` is passed as a byte, an `f16` as its bits, and three lanes take the room of four.
    /// An empty tensor still needs a buffer.
    Named { name: String },
    /// The value of a formula, as an `i32` or an `i64`.
    Formula { formula: Formula, scalar: Scalar },
    /// The buffer that receives the first fault.
    FaultRecord,
}
