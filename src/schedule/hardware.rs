//! What the rules know of each profile's devices.

use super::matrix_unit::{INTEL_8, INTEL_16, MatrixUnit, NVIDIA};
use crate::types::Profile;

#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    /// The cores or compute units of a large device of the family.
    pub units: u32,
    /// The work-items in a group.
    pub group: u32,
    /// The neighbouring work-items whose accesses memory serves together.
    pub sub_group: u32,
    /// What a CPU's vector should hold, or the most that a GPU's work-item loads at once.
    pub vector_bytes: u32,
    /// The registers that one work-item's accumulators may fill.
    pub accumulator_bytes: u32,
    /// The width of those registers, if drivers would by themselves use only half of each.
    pub register_bits: Option<u32>,
    /// The local memory to use. None, where it is only main memory by another name.
    pub local_bytes: u32,
    /// How much of a core's own cache to count on.
    pub cache_bytes: u32,
    /// Whether even a plain stream of 32-bit elements gains from wide loads.
    pub needs_wide_loads: bool,
    /// The widest fields whose quickest dot product takes an unsigned word and a signed one.
    pub mixed_dot_bits: i32,
    /// Whether an atomic operation shows every core all that was stored before it.
    pub atomics_order_memory: bool,
    /// Whether only images are read through the nearest cache.
    pub prefers_images: bool,
    /// Whether 32-bit offsets save registers and instructions.
    pub has_narrow_offsets: bool,
    /// Those that some devices of the family have.
    pub matrix_units: &'static [MatrixUnit],
}

const CPU: Hardware = Hardware {
    units: 64,
    group: 1,
    sub_group: 1,
    // A cache line.
    vector_bytes: 64,
    // Twelve of AVX2's sixteen registers.
    accumulator_bytes: 12 * 32,
    register_bits: None,
    local_bytes: 0,
    cache_bytes: 160 << 10,
    needs_wide_loads: false,
    mixed_dot_bits: 0,
    atomics_order_memory: false,
    prefers_images: false,
    has_narrow_offsets: false,
    matrix_units: &[],
};

const GPU: Hardware = Hardware {
    units: 128,
    group: 256,
    sub_group: 32,
    vector_bytes: 16,
    accumulator_bytes: 64 * 4,
    register_bits: None,
    // The least that OpenCL allows.
    local_bytes: 32 << 10,
    cache_bytes: 0,
    needs_wide_loads: false,
    mixed_dot_bits: 0,
    atomics_order_memory: false,
    prefers_images: false,
    has_narrow_offsets: true,
    matrix_units: &[],
};

const PHONE: Hardware = Hardware {
    units: 16,
    group: 64,
    sub_group: 16,
    accumulator_bytes: 32 * 4,
    local_bytes: 0,
    needs_wide_loads: true,
    ..GPU
};

pub fn has_matrix_units(profile: Profile) -> bool {
    !Hardware::of(profile).matrix_units.is_empty()
}

impl Hardware {
    pub fn of(profile: Profile) -> Self {
        match profile {
            Profile::Cpu => CPU,
            Profile::Avx2 => Self { mixed_dot_bits: 7, atomics_order_memory: true, ..CPU },
            Profile::Avx512 => Self {
                accumulator_bytes: 24 * 64,
                register_bits: Some(512),
                mixed_dot_bits: 8,
                atomics_order_memory: true,
                cache_bytes: 512 << 10,
                ..CPU
            },
            Profile::Neon => Self { vector_bytes: 32, accumulator_bytes: 24 * 16, ..CPU },
            Profile::Gpu => GPU,
            Profile::Nvidia => Self { accumulator_bytes: 128 * 4, matrix_units: &[NVIDIA], ..GPU },
            Profile::Amd => Self { sub_group: 64, ..GPU },
            Profile::IntelGpu => Self {
                units: 32,
                sub_group: 16,
                accumulator_bytes: 32 * 4,
                matrix_units: &[INTEL_16, INTEL_8],
                ..GPU
            },
            Profile::Adreno => Self { group: 128, sub_group: 64, prefers_images: true, ..PHONE },
            // A thread with more than 32 registers halves the threads that a core holds.
            Profile::Mali => Self { accumulator_bytes: 16 * 4, ..PHONE },
            Profile::Embedded => Self { units: 4, accumulator_bytes: 16 * 4, ..PHONE },
        }
    }

    /// The groups that give every unit several to switch between.
    pub fn groups(&self, per_unit: u32) -> i64 {
        (self.units * per_unit).into()
    }
}
