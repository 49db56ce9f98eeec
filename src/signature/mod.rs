//! Everything that a host needs in order to launch compiled kernels.
//!
//! This is the only bridge from the compiler to the runtime and to generated bindings. To run an
//! [`Entry`], a host binds its [`Interface`], then works through its [`Step`]s in order. Zeroing
//! an output or a scratch tensor is an ordinary stage, so a host never fills anything.

mod device;
mod fault;
mod interface;
#[cfg(feature = "cli")]
mod json;
mod policy;
mod step;
#[cfg(feature = "compiler")]
pub mod text;

pub use device::{DeviceTest, Query};
pub use fault::{FAULT_RECORD_WORDS, Fault, FaultSite};
pub use interface::{
    EntryKind, Interface, Parameter, ParameterKind, Requirement, SamplerLimits, map_extent,
};
pub use step::{Argument, Dispatch, Scratch, Source, Stage, Step, Variant};

use serde::{Deserialize, Serialize};

use crate::types::{FloatMode, Profile};

/// The version of the JSON form that this release writes.
pub const VERSION: u32 = 2;

/// The entry points of one program, as scheduled for one profile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub version: u32,
    #[serde(alias = "target")]
    pub profile: Profile,
    pub float: FloatMode,
    pub entries: Vec<Entry>,
}

/// One `map` or `kernel`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub interface: Interface,
    pub steps: Vec<Step>,
    /// The places that can fault. The fault record holds a position in this list, plus one.
    pub faults: Vec<FaultSite>,
    /// The classes of built-in function that the emitted code calls, sorted.
    pub builtins: Vec<String>,
    /// The OpenCL extensions that the device must have, sorted.
    pub extensions: Vec<String>,
}

impl Entry {
    pub fn stages_mut(&mut self) -> Vec<&mut Stage> {
        self.steps.iter_mut().flat_map(Step::stages_mut).collect()
    }

    /// Every stage once, in the order of the source, those within stage loops included.
    pub fn stages(&self) -> Vec<&Stage> {
        self.steps.iter().flat_map(Step::stages).collect()
    }
}
