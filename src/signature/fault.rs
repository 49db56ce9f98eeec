//! What a host needs in order to explain a fault.

use serde::{Deserialize, Serialize};

use crate::diagnostic::Location;

/// The `i32`s of a fault record, which starts as zeros: the number of the site that faulted first,
/// counted from 1, then the two details that [`Fault::describe`] takes.
pub const FAULT_RECORD_WORDS: usize = 3;

/// A place where a kernel can fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FaultSite {
    #[serde(flatten)]
    pub fault: Fault,
    pub location: Location,
}

/// What went wrong.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "fault", rename_all = "snake_case")]
pub enum Fault {
    /// The details are the index and the extent. `axis` counts from 0 at the outermost.
    Index {
        of: String,
        axis: usize,
    },
    /// The details are the lane and the number of lanes.
    Lane,
    Division,
    Assert,
    /// A helper's argument has the wrong extent. The details are the found and the wanted one.
    Extent {
        of: String,
        axis: usize,
    },
    /// The indices of a `forall` span more than 32 bits, so two iterations could meet.
    IndexWraps,
    /// The ends of a range with a `step` are too far apart for an `i32`.
    LongRange,
    /// A `step` that is no constant is not positive. The first detail is that step.
    Step,
    /// A range among indices reaches outside its axis. The details are its ends.
    Range {
        of: String,
        axis: usize,
    },
    /// The details are the extent of the last axis, and the product of those asked for.
    Split {
        of: String,
    },
    /// A tensor is assigned one of another shape. The details are its extent and the other's.
    Shape {
        of: String,
        axis: usize,
    },
    /// An inclusive range ends at the last `i32`, so there is none to stop at.
    InclusiveEnd,
}

impl Fault {
    /// The message, with `{0}` and `{1}` standing for the details.
    pub fn template(&self) -> String {
        match self {
            Self::Index { of, axis } => {
                format!(
                    "index {{0}} is out of range for axis {axis} of `{of}`, whose extent is {{1}}"
                )
            }
            Self::Lane => "lane {0} is out of range for a vector of {1} lanes".into(),
            Self::Division => "division by zero".into(),
            Self::Assert => "assertion failed".into(),
            Self::Extent { of, axis } => {
                format!("axis {axis} of `{of}` has extent {{0}}, but the helper needs {{1}}")
            }
            Self::IndexWraps => "an index wraps around, so iterations could collide".into(),
            Self::LongRange => "the length of a range with a `step` overflows".into(),
            Self::Step => "a step that is not a constant must be positive, found {0}".into(),
            Self::Range { of, axis } => {
                format!("{{0}}..{{1}} is out of range for axis {axis} of `{of}`")
            }
            Self::Split { of } => {
                format!("the last axis of `{of}` has extent {{0}}, but is split into {{1}}")
            }
            Self::Shape { of, axis } => {
                format!("axis {axis} of `{of}` has extent {{0}}, but that of its value has {{1}}")
            }
            Self::InclusiveEnd => "an inclusive range cannot end at the last `i32`".into(),
        }
    }

    pub fn describe(&self, [first, second]: [i32; 2]) -> String {
        self.template().replace("{0}", &first.to_string()).replace("{1}", &second.to_string())
    }
}
