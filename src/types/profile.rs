//! The families of devices that kernels are scheduled for.

use std::fmt;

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
    /// Any device with only what OpenCL's embedded profile guarantees.
    Embedded,
}

impl Profile {
    /// Within each target, from the most particular to the one that best serves a stranger.
    pub const ALL: [Self; 11] = [
        Self::Avx512,
        Self::Avx2,
        Self::Neon,
        Self::Cpu,
        Self::Embedded,
        Self::Adreno,
        Self::Mali,
        Self::IntelGpu,
        Self::Amd,
        Self::Nvidia,
        Self::Gpu,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
            Self::Neon => "neon",
            Self::Gpu => "gpu",
            Self::Nvidia => "nvidia",
            Self::Amd => "amd",
            Self::IntelGpu => "intel-gpu",
            Self::Adreno => "adreno",
            Self::Mali => "mali",
            Self::Embedded => "embedded",
        }
    }

    /// The profile that suits any device of the same target.
    pub fn general(self) -> Self {
        self.target().into()
    }

    pub fn target(self) -> Target {
        match self {
            Self::Cpu | Self::Avx2 | Self::Avx512 | Self::Neon => Target::Cpu,
            _ => Target::Gpu,
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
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
