//! What a mangled name tells.

use pretty_assertions::assert_eq;

use crate::builtin::*;
use crate::types::Scalar;

fn find(symbol: &str) -> Declaration {
    Declaration::from_mangled(symbol).unwrap()
}

#[test]
fn a_substitution_can_be_any_earlier_type() {
    let select = find("_Z6selectDv4_fS_Dv4_i");
    assert_eq!(select.to_string(), "float4 select(float4, float4, int4)");
    let gradient = find("_Z11read_imagef20ocl_image2d_array_ro11ocl_samplerDv4_fDv2_fS2_");
    assert_eq!(gradient.parameters()[4].to_string(), "float2");
    let copy = find("_Z21async_work_group_copyPU3AS3Dv2_cPU3AS1KS_m9ocl_event");
    assert_eq!(copy.parameters()[1].to_string(), "const global char2*");
}

#[test]
fn spir_spells_the_same_overloads_otherwise() {
    for (spir, clang) in [
        ("_Z6vload4mPKU3AS1f", "_Z6vload4mPU3AS1Kf"),
        ("_Z10atomic_addPVU3AS3jj", "_Z10atomic_addPU3AS3Vjj"),
        ("_Z15get_image_width17ocl_image1dbuffer", "_Z15get_image_width21ocl_image1d_buffer_ro"),
        ("_Z12write_imagei11ocl_image3dDv4_iS_", "_Z12write_imagei14ocl_image3d_woDv4_iS0_"),
        (
            "_Z11read_imagef21ocl_image2darraydepth11ocl_samplerDv4_fDv2_fS0_",
            "_Z11read_imagef26ocl_image2d_array_depth_ro11ocl_samplerDv4_fDv2_fS2_",
        ),
        (
            "_Z21async_work_group_copyPU3AS3Dv2_cPKU3AS1S_m9ocl_event",
            "_Z21async_work_group_copyPU3AS3Dv2_cPU3AS1KS_m9ocl_event",
        ),
        (
            "_Z20atomic_load_explicitPVU3AS4U7_Atomiciii",
            "_Z20atomic_load_explicitPU3AS4VU7_Atomici12memory_order12memory_scope",
        ),
    ] {
        assert_eq!(find(spir).mangled(), clang);
    }
    assert!(Declaration::from_mangled("_Z12write_imagei14ocl_image3d_roDv4_iS0_").is_err());
    assert!(Declaration::from_mangled("_Z15get_image_depth11ocl_image2d").is_err());
}

#[test]
fn parameters_tell_their_parts() {
    let [pointer, value] = find("_Z8atom_maxPU3AS3Vll").parameters() else { panic!() };
    assert_eq!((pointer.address_space(), value.address_space()), (Some(AddressSpace::Local), None));
    assert_eq!((pointer.element(), pointer.byte_length()), (Some(Scalar::I64), Some(8)));
    assert!(pointer.is_signed() && pointer.vector_size().is_none());

    let convert = find("_Z22convert_uchar4_sat_rteDv4_f");
    assert_eq!((convert.result().vector_size(), convert.result().is_signed()), (Some(4), false));
    assert_eq!(
        find("_Z12retain_event12ocl_clkevent").parameters()[0].struct_name(),
        Some("clk_event_t")
    );

    let image = find("_Z15get_image_width26ocl_image2d_array_depth_rw").parameters()[0].as_image();
    let parts = image.map(|it| (it.dimensions(), it.is_array(), it.is_depth(), it.access()));
    assert_eq!(parts, Some((2, true, true, ImageAccess::ReadWrite)));
}

#[test]
fn the_overload_decides_the_classes() {
    for (symbol, classes) in [
        ("_Z11read_imageh14ocl_image1d_ro11ocl_sampleri", "image sampled-read half"),
        ("_Z12read_imageui14ocl_image3d_rwDv4_i", "image unsampled-read uint"),
        ("_Z12write_imagei14ocl_image3d_woDv4_iS0_", "image write int"),
        ("_Z13get_image_dim14ocl_image2d_ro", "image query dim"),
        ("_Z3maxff", "common"),
        ("_Z3maxii", "integer"),
        ("_Z6sincosfPU8CLglobalf", "maths"),
        ("_Z6vload4jPU3AS1Kf", "vector-data"),
        ("printf", "debugging"),
    ] {
        assert_eq!(find(symbol).classes().join(" "), classes);
    }
}

#[test]
fn errors_say_what_is_wrong() {
    for (symbol, message) in [
        ("sin", "`sin` is not a mangled name: expected `_Z` at byte 0"),
        (
            "_Z9sinf",
            "`_Z9sinf` is not a mangled name: expected a name of the stated length at byte 3",
        ),
        ("_Z3sin", "`_Z3sin` is not a mangled name: expected a type at byte 6"),
        ("_Z4sinef", "`sine` is not a built-in function of OpenCL C"),
        ("_Z8ceil_divii", "`ceil_div` is not a built-in function of OpenCL C"),
        ("_Z3sini", "no overload of `sin` takes (int)"),
        ("_Z3sinv", "no overload of `sin` takes ()"),
    ] {
        assert_eq!(Declaration::from_mangled(symbol).unwrap_err().to_string(), message);
    }
}

#[test]
fn malformed_names_are_errors() {
    let deep = format!("_Z3sin{}f", "P".repeat(100_000));
    let long = format!("_Z3sin{}", "f".repeat(100_000));
    let short = ["", "_Z", "_Z0", "_Z1é", "_Z3powfS_", "_Z3sinDv5_f", "_Z3sinPU3AS9f", "_Z3sinfv"];
    let huge = ["_Z99999999999999999999999sinf", "_Z3powDv2_fSZZZZZZZZZZZZZZZZZZZZ_"];
    for symbol in short.into_iter().chain(huge).chain([&*deep, &*long]) {
        let error = Declaration::from_mangled(symbol).unwrap_err();
        assert!(error.message().contains("is not a mangled name"), "{error}");
    }
}

#[test]
fn a_damaged_name_never_panics() {
    let symbol = "_Z21async_work_group_copyPU3AS3Dv2_cPU3AS1KS_m9ocl_event";
    for at in 0..symbol.len() {
        assert!(Declaration::from_mangled(&symbol[..at]).is_err());
        for replacement in ["", "S", "P", "U", "9", "_", "é", "S1_"] {
            let damaged = [&symbol[..at], replacement, &symbol[at + 1..]].concat();
            if let Ok(found) = Declaration::from_mangled(&damaged) {
                assert_eq!(found.name(), "async_work_group_copy");
            }
        }
    }
}
