//! Mangling and lookup, against every overload that clang declares.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use itertools::Itertools;
use pretty_assertions::assert_eq;
use serde::Deserialize;

use crate::builtin::demangle::{Numbering, demangle};
use crate::builtin::mangle::mangle;
use crate::builtin::{Builtin, CType, Declaration, is_reserved, names};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    #[serde(default)]
    kind: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    mangled_name: String,
    #[serde(rename = "type")]
    ty: Option<Spelling>,
    #[serde(default)]
    inner: Vec<Node>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spelling {
    qual_type: String,
}

struct Function {
    name: String,
    parameters: Vec<String>,
    result: String,
}

fn clang(arguments: &[&str]) -> String {
    let output = Command::new("clang-22")
        .args(["-x", "cl", "-cl-no-stdinc", "-include", "opencl-c.h", "-"])
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .expect("the tests need clang-22");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// By symbol. Version 1.2 has the named address spaces, and 2.0 the generic one.
static FUNCTIONS: LazyLock<BTreeMap<String, Function>> = LazyLock::new(|| {
    let targets = [("--target=spir", "int"), ("--target=spir64", "long")];
    let setups = itertools::iproduct!(targets, ["-cl-std=CL1.2", "-cl-std=CL2.0"]);
    setups.flat_map(|((target, word), version)| declared(target, version, word)).collect()
});

/// `word` is the integer as wide as the target's addresses.
fn declared(target: &str, version: &str, word: &'static str) -> Vec<(String, Function)> {
    let dump = clang(&[target, version, "-fsyntax-only", "-Xclang", "-ast-dump=json"]);
    let nodes = serde_json::from_str::<Node>(&dump).unwrap().inner.into_iter();
    let spelling = |node: &Node| node.ty.as_ref().unwrap().qual_type.clone();
    let functions = nodes.filter(|node| node.kind == "FunctionDecl").map(|node| {
        let parameters = node.inner.iter().filter(|inner| inner.kind == "ParmVarDecl");
        // A symbol does not tell the target, so results are given as on a 64-bit one.
        let result = spelling(&node).split('(').next().unwrap().replace("size_t", "ulong");
        let function = Function {
            parameters: parameters.map(|parameter| plain(&spelling(parameter), word)).collect(),
            result: plain(&result, word),
            name: node.name,
        };
        (node.mangled_name, function)
    });
    functions.collect()
}

/// A type as clang spells it, without typedefs or the qualifiers of the parameter itself.
fn plain(spelling: &str, word: &str) -> String {
    let (pointee, star) = spelling.split_once('*').map_or((spelling, ""), |(it, _)| (it, "*"));
    let replacements = [
        ("__", ""),
        ("unsigned ", "u"),
        ("size_t", "uintptr_t"),
        ("intptr_t", word),
        ("ptrdiff_t", word),
        ("cl_mem_fence_flags", "uint"),
        ("clk_profiling_info", "int"),
        ("atomic_flag", "atomic_int"),
    ];
    let pointee =
        replacements.iter().fold(pointee.to_owned(), |it, (from, to)| it.replace(from, to));
    let is_own = |word: &&str| star.is_empty() && ["private", "const"].contains(word);
    pointee.split_whitespace().filter(|word| !is_own(word)).join(" ") + star
}

fn is_a_vendors(name: &str) -> bool {
    ["amd_", "arm_", "intel_"].iter().any(|vendor| name.starts_with(vendor))
}

fn spell(types: &[CType]) -> Vec<String> {
    types.iter().map(|ty| ty.to_string().replace("ocl_", "")).collect()
}

#[test]
fn every_symbol_demangles_to_its_parameters_and_mangles_back() {
    assert!(FUNCTIONS.len() > 12_000);
    for (symbol, function) in FUNCTIONS.iter().filter(|(symbol, _)| *symbol != "printf") {
        let (name, parameters) = demangle(symbol, Numbering::Clang).unwrap();
        assert_eq!(
            (name, &spell(&parameters)),
            (&*function.name, &function.parameters),
            "{symbol}"
        );
        assert_eq!(&mangle(name, &parameters), symbol);
    }
}

#[test]
fn every_standard_symbol_is_found_with_its_result() {
    let standard = FUNCTIONS.iter().filter(|(_, function)| !is_a_vendors(&function.name));
    let wrong = standard.filter_map(|(symbol, function)| match Declaration::from_mangled(symbol) {
        Ok(found) if found.result().to_string() == function.result => None,
        Ok(found) => Some(format!("{found} should give {}", function.result)),
        Err(error) => Some(error.to_string()),
    });
    assert_eq!(wrong.collect_vec(), [""; 0]);
}

#[test]
fn every_overload_of_the_table_is_among_clangs() {
    // Clang declares these in named address spaces only under OpenCL C 3.0's feature macros.
    let is_elsewhere = |overload: &Declaration| matches!(overload.parameters(), [CType::Pointer(it), ..] if matches!(it.pointee, CType::Atomic(_)));
    let overloads = names().flat_map(|name| Declaration::overloads(name).unwrap_or_default());
    let missing =
        overloads.filter(|it| !FUNCTIONS.contains_key(&it.mangled()) && !is_elsewhere(it));
    assert_eq!(missing.map(|it| it.name()).dedup().collect_vec(), [""; 0]);
}

#[test]
fn every_function_and_macro_is_reserved() {
    let definitions = clang(&["--target=spir64", "-cl-std=CL2.0", "-E", "-dM"]);
    let macros = definitions.lines().filter_map(|line| line.split([' ', '(']).nth(1));
    let claimed = macros.chain(FUNCTIONS.values().map(|function| function.name.as_str()));
    assert_eq!(claimed.dedup().filter(|name| !is_reserved(name)).collect_vec(), [""; 0]);
    assert!(Builtin::all().all(|builtin| is_reserved(builtin.name())));
}
