//! OpenCL's types, from the ways that LLVM, SPIR-V and clang's metadata write them.

use spirv::Dim;

use crate::builtin::{CType, ImageAccess, ImageType};
use crate::types::{Scalar, Type};

/// In the order of SPIR-V's access qualifiers.
pub const ACCESSES: [ImageAccess; 3] =
    [ImageAccess::ReadOnly, ImageAccess::WriteOnly, ImageAccess::ReadWrite];

/// The type that LLVM prints as `spelling`. Integers come out signed.
pub fn from_llvm(spelling: &str) -> CType {
    let vector = spelling.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
    let (lanes, lane) =
        vector.and_then(|vector| vector.split_once(" x ")).unwrap_or(("", spelling));
    let scalar = match lane {
        "void" => return CType::Void,
        "i1" if lanes.is_empty() => Some(Scalar::Bool),
        "half" => Some(Scalar::F16),
        "float" => Some(Scalar::F32),
        "double" => Some(Scalar::F64),
        integer => Scalar::named(integer),
    };
    scalar.and_then(|scalar| number(scalar, lanes)).unwrap_or_else(|| foreign(spelling))
}

/// A type with no OpenCL name.
pub fn foreign(spelling: &str) -> CType {
    CType::Named(format!("[{spelling}]"))
}

/// An image from the operands of `OpTypeImage` that follow its sampled type. LLVM's `spirv.Image`
/// has the same ones.
pub fn image(operands: &[u32]) -> Option<CType> {
    let &[dimensions, depth, arrayed, multisampled, _, _, ref access @ ..] = operands else {
        return None;
    };
    let base = match Dim::from_u32(dimensions)? {
        Dim::Dim1D => "image1d",
        Dim::Dim2D => "image2d",
        Dim::Dim3D => "image3d",
        Dim::DimBuffer => "image1d_buffer",
        _ => return None,
    };
    let parts = [(1, base), (arrayed, "_array"), (multisampled, "_msaa"), (depth, "_depth")];
    let shape: String = parts.iter().filter(|part| part.0 == 1).map(|part| part.1).collect();
    let access = ACCESSES.get(access.first().map_or(0, |&access| access as usize))?;
    ImageType::named(&shape, *access).map(CType::Image)
}

/// For a parameter that is marked as zero-extended.
pub fn unsigned(ty: CType) -> CType {
    match ty {
        CType::Value(ty) if ty.scalar.is_signed() => ty.with_scalar(ty.scalar.unsigned()).into(),
        other => other,
    }
}

/// Adds what the compiler recorded of the type in the source, such as `uint4*`, since neither LLVM
/// nor SPIR-V keeps signs, nor LLVM what a pointer points to.
pub fn as_written(declared: CType, written: &str) -> CType {
    let known = match (&declared, written.strip_suffix('*')) {
        (CType::Pointer(pointer), Some(pointee)) => {
            from_opencl(pointee).map(|pointee| CType::pointer(pointer.space, pointee))
        }
        (CType::Value(_), None) => from_opencl(written),
        _ => None,
    };
    known.unwrap_or(declared)
}

/// A scalar or vector type, or `void`, as clang's metadata spells it.
pub fn from_opencl(spelling: &str) -> Option<CType> {
    let spelling = spelling.trim().replace("unsigned ", "u");
    let (scalar, lanes) = match spelling.split_once(" __attribute__((ext_vector_type(") {
        Some((scalar, lanes)) => (scalar, lanes.trim_end_matches(')')),
        None => spelling.split_at(spelling.trim_end_matches(char::is_numeric).len()),
    };
    if scalar == "void" {
        return Some(CType::Void);
    }
    number(Scalar::ALL.into_iter().find(|known| known.opencl_name() == scalar)?, lanes)
}

/// `lanes` is empty for a scalar.
fn number(scalar: Scalar, lanes: &str) -> Option<CType> {
    format!("{scalar}{}{lanes}", if lanes.is_empty() { "" } else { "x" })
        .parse::<Type>()
        .ok()
        .map(CType::Value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::builtin::AddressSpace;
    use pretty_assertions::assert_eq;

    #[test]
    fn llvm_types_without_an_opencl_name_keep_their_spelling() {
        let names = ["i8", "<3 x half>", "i128", "<5 x float>", "<4 x i1>", "<{ i8 }>"]
            .map(|spelling| from_llvm(spelling).to_string());
        assert_eq!(names, ["char", "half3", "[i128]", "[<5 x float>]", "[<4 x i1>]", "[<{ i8 }>]"]);
    }

    #[test]
    fn the_written_type_counts_only_when_opencl_names_it() {
        let pointer = CType::pointer(AddressSpace::Local, CType::Void);
        let names = ["uint __attribute__((ext_vector_type(3)))*", "uchar16*", "Pixel*", "int**"]
            .map(|written| as_written(pointer.clone(), written).to_string());
        assert_eq!(names, ["local uint3*", "local uchar16*", "local void*", "local void*"]);
    }
}
