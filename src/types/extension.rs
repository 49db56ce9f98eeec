//! The OpenCL extensions that a kernel can need, as signatures list them.

use super::Scalar;

pub const F16: &str = "cl_khr_fp16";
pub const F64: &str = "cl_khr_fp64";
pub const IMAGE_3D_WRITES: &str = "cl_khr_3d_image_writes";
pub const SUB_GROUPS: &str = "cl_khr_subgroups";

/// The one that arithmetic on this type needs.
pub fn of_scalar(scalar: Scalar) -> Option<&'static str> {
    match scalar {
        Scalar::F16 => Some(F16),
        Scalar::F64 => Some(F64),
        _ => None,
    }
}

/// What one allows, in words for a message.
pub fn purpose(name: &str) -> &'static str {
    match name {
        F16 => "f16 arithmetic",
        F64 => "f64",
        IMAGE_3D_WRITES => "writes to 3D images",
        SUB_GROUPS => "sub-groups",
        _ if name.starts_with("cl_khr_int64") => "64-bit atomics",
        _ => "an extension",
    }
}
