//! What a schedule may assume about the device.

use serde::{Deserialize, Serialize};

/// The family of devices that kernels are scheduled for. Code for either runs on both.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    /// Work-groups of one item, with vectors and long loops inside.
    #[default]
    Cpu,
    /// Neighbouring work-items on neighbouring addresses, and tiles in local memory.
    Gpu,
}
