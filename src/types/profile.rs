//! The families of devices that kernels are scheduled for.

use serde::{Deserialize, Serialize};

use super::Target;

/// What a schedule may assume about the device. Code for any profile runs on every device.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Profile {
    /// Any CPU.
    #[default]
    Cpu,
    Avx2,
    Avx512,
    Neon,
    /// Any GPU.
    Gpu,
    Nvidia,
    Amd,
    IntelGpu,
    Adreno,
    Mali,
}

impl Profile {
    pub fn target(self) -> Target {
        match self {
            Self::Cpu | Self::Avx2 | Self::Avx512 | Self::Neon => Target::Cpu,
            _ => Target::Gpu,
        }
    }
}

/// The profile that suits any device of a target.
impl From<Target> for Profile {
    fn from(target: Target) -> Self {
        match target {
            Target::Cpu => Self::Cpu,
            Target::Gpu => Self::Gpu,
        }
    }
}
