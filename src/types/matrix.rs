//! The units of a GPU that multiply small matrices, each held by a whole sub-group.

use std::fmt;

/// Whether products are scheduled for matrix units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MatrixUnits {
    #[default]
    Off,
    /// With the device's own instructions.
    Native,
    /// With the same fragments, which a stand-in that any device can run multiplies.
    Portable,
}

/// A set of instructions for matrix units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatrixFamily {
    /// PTX's `mma.sync`.
    Nvidia,
    /// `cl_intel_subgroup_matrix_multiply_accumulate`, where the least sub-group is 8.
    Intel8,
    /// The same, where it is 16.
    Intel16,
}

/// What a unit takes the bits of an element for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatrixFormat {
    I8,
    U8,
    F16,
    Bf16,
    /// An `f32` of which only the 10 highest bits of the fraction count.
    Tf32,
}

impl MatrixFormat {
    pub fn bytes(self) -> u32 {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::Tf32 => 4,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::I8 | Self::U8)
    }
}

impl fmt::Display for MatrixFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::I8 => "i8",
            Self::U8 => "u8",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::Tf32 => "tf32",
        })
    }
}

impl fmt::Display for MatrixFamily {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nvidia => "NVIDIA's matrix units",
            Self::Intel8 => "Intel's matrix units for sub-groups of 8",
            Self::Intel16 => "Intel's matrix units for sub-groups of 16",
        })
    }
}
