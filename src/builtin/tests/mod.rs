//! Tests of the table as a whole.

mod clang;
mod lookup;
mod page;
mod printing;
mod values;

use itertools::Itertools;
use pretty_assertions::assert_eq;

use super::*;

fn builtin(name: &str) -> Builtin {
    Builtin::named(name).unwrap_or_else(|| panic!("no built-in `{name}`"))
}

#[test]
fn each_name_has_one_row_and_each_row_has_overloads() {
    assert_eq!(names().duplicates().collect_vec(), [""; 0]);
    for row in table::rows() {
        assert!(row.overloads().len() + row.prototypes().len() > 0, "{}", row.name);
    }
}

#[test]
fn arguments_decide_the_overload() {
    for row in table::rows() {
        assert!(row.overloads().iter().map(|it| &it.parameters).all_unique(), "{}", row.name);
        assert!(row.prototypes().iter().map(|(types, _)| types).all_unique(), "{}", row.name);
    }
}

#[test]
fn every_pure_function_can_be_evaluated() {
    for builtin in Builtin::all().filter(|it| it.effect() == Effect::Pure) {
        let is_lowered = matches!(builtin.kind(), Kind::VectorData | Kind::Debugging);
        for Overload { parameters, result } in builtin.overloads().iter().filter(|_| !is_lowered) {
            let one = |parameter: &Parameter| match *parameter {
                Parameter::Value(ty) => Constant::splat(ty, 1),
                _ => panic!("`{builtin:?}` takes {parameter}"),
            };
            let value =
                builtin.evaluate(&parameters.iter().map(one).collect_vec(), result.unwrap());
            assert_eq!(value.map(|value| value.ty()), *result, "{builtin:?}");
        }
    }
}

#[test]
fn group_results_are_uniform_unless_they_depend_on_the_work_item() {
    assert!(builtin("work_group_reduce_add").is_uniform(&[false]));
    assert!(builtin("work_group_broadcast").is_uniform(&[false, true]));
    assert!(!builtin("work_group_broadcast").is_uniform(&[true, false]));
    assert!(!builtin("work_group_scan_inclusive_add").is_uniform(&[true]));
    assert!(builtin("get_group_id").is_uniform(&[true]));
    assert!(!builtin("get_local_id").is_uniform(&[true]));
    assert!(!builtin("sin").is_uniform(&[false]));
}

#[test]
fn words_of_opencl_c_are_reserved() {
    let claimed =
        ["half", "or", "float4", "float4x4", "image2d_t", "sincos", "M_PI_F", "__x", "main"];
    assert_eq!(claimed.into_iter().filter(|name| !is_reserved(name)).collect_vec(), [""; 0]);
    let free = ["x", "M", "M_1", "float5", "halfway", "sum", "row", "interior"];
    assert_eq!(free.into_iter().filter(|name| is_reserved(name)).collect_vec(), [""; 0]);
}
