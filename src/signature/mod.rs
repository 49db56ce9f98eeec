//! Everything that a host needs in order to launch compiled kernels.
//!
//! This is the only bridge from the compiler to the runtime and to generated bindings. To run an
//! [`Entry`], a host binds its [`Interface`], then works through its [`Step`]s in order. Zeroing
//! an output or a scratch tensor is an ordinary stage, so a host never fills anything. What it
//! must ask of a device is data too, which `policy` writes.

mod device;
mod fault;
mod interface;
#[cfg(feature = "cli")]
mod json;
mod migrate;
mod policy;
mod record;
mod step;
#[cfg(feature = "compiler")]
pub mod text;

pub use device::{DeviceTest, DriverOption, Need, Query};
pub use fault::{FAULT_RECORD_WORDS, Fault, FaultSite};
pub use interface::{
    EntryKind, Interface, Parameter, ParameterKind, Requirement, SamplerLimits, map_extent,
};
pub use policy::{Demands, Limits};
pub use record::{Field, FieldType, Record};
pub use step::{
    Allocation, Argument, Condition, Dispatch, Kept, Lifetime, Log, Scratch, Source, Stage, Step,
    Variant,
};

use serde::{Deserialize, Serialize};

use crate::types::{FloatMode, Profile};

/// The version of the JSON form that this release writes.
pub const VERSION: u32 = 2;

/// The entry points of one program, as scheduled for one profile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub version: u32,
    pub profile: Profile,
    pub float: FloatMode,
    pub entries: Vec<Entry>,
}

/// One `map` or `kernel`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub interface: Interface,
    /// What a device must have, whichever variants run.
    pub needs: Vec<Need>,
    pub steps: Vec<Step>,
    /// The places that can fault. The fault record holds a position in this list, plus one.
    pub faults: Vec<FaultSite>,
    /// The classes of built-in function that the emitted code calls, sorted.
    pub builtins: Vec<String>,
    /// The OpenCL extensions that any of that code uses, sorted. It is only for reports.
    pub extensions: Vec<String>,
}

impl Entry {
    pub fn stages_mut(&mut self) -> Vec<&mut Stage> {
        self.steps.iter_mut().flat_map(Step::stages_mut).collect()
    }

    /// Every stage once, in the order of the source, those within loops and branches included.
    pub fn stages(&self) -> Vec<&Stage> {
        let stages = self.all_steps().into_iter().filter_map(|step| match step {
            Step::Stage(stage) => Some(stage),
            _ => None,
        });
        stages.collect()
    }

    /// The variant that has a function. If its stage has no other, so too those of the neighbouring
    /// stages that were cut from the same source, as a stencil's rim is, and that take the same options.
    pub fn variants_with(&self, function: &str) -> Option<Vec<&Variant>> {
        let has = |it: &&Variant| it.dispatches.iter().any(|it| it.function == function);
        let are_parts = |a: &&Stage, b: &&Stage| match (&a.variants[..], &b.variants[..]) {
            ([one], [other]) => a.location == b.location && one.options == other.options,
            _ => false,
        };
        self.stages().chunk_by(are_parts).find_map(|stages| {
            let variants = stages.iter().flat_map(|stage| &stage.variants);
            let own = variants.clone().find(has)?;
            Some(if stages.len() > 1 { variants.collect() } else { vec![own] })
        })
    }

    /// Whether data decides what runs, so that a launch waits for the device.
    pub fn waits(&self) -> bool {
        self.steps.iter().any(Step::waits)
    }

    /// How many of the first [`Self::stages`] run in a way that no data has a say in.
    pub fn foreseeable_stages(&self) -> usize {
        let steps = self.steps.iter().take_while(|step| !step.waits()).flat_map(Step::with_inner);
        steps.filter(|step| matches!(step, Step::Stage(_))).count()
    }

    /// Each step, before those within it.
    pub fn all_steps(&self) -> Vec<&Step> {
        self.steps.iter().flat_map(Step::with_inner).collect()
    }
}
