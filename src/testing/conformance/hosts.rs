//! The three hosts against one signature that was written by hand, so that all of the format is
//! tested, whatever the compiler emits. Its kernels leave a trace of the steps that ran.

use std::fs;
use std::process::Command;

use itertools::Itertools;
use ocl::{core as cl, ffi};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use super::harness::drivers::skip;
use crate::bindings;
use crate::bundle::{Build, Bundle};
use crate::error::Result;
use crate::runtime::{Device, DeviceTensor, LoadOptions};
use crate::signature::{DriverOption, Signature};
use crate::tensor::Tensor;
use crate::types::{FloatMode, Scalar};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hosts");

/// A line for each call that the drivers make. See [`steps`].
const EXPECTED: &str = "\
2 42 128 31 7 8 50 60
2 42 16 30 7 8 40 40 40 50 60
2 42 8 31 7 8 40 50 60
2 42 32 31 7 8 40 50 60
hand.qn:1:1: assertion failed
in a condition, division by zero in `4 / (n + 1)`, with n = -1
`needy` needs magic, which the device lacks
";

/// A line for each step of the drivers' second part. See [`keeping`].
const EXPECTED_OF_CONSTANTS: &str = "\
unmarked: 70 5 72; 70 5 72; 71 72; 0 bytes
marked: 70 5 72; 5 72; 70 6 72; 5 72; 70 14 72; 48 bytes
another view: 70 9 72; 9 72; 5 72; 64 bytes
written by a call: 70 4 72; 4 72; 16 bytes
written by the caller: 70 2 72; 2 72; 16 bytes
limited: 2 72; 70 3 72; 70 3 72; 71 72; 16 bytes
freed: 0 bytes
";

/// A panel is `w` plus `n`. Filling it leaves 70, and then its first texel is shown. When `n` is 9 it
/// must be kept, or else 71 is left. An output is never read as texels, so 72 always follows.
fn keeping() -> Value {
    let note = |value: i32| call("note", [json!("trace"), json!({ "formula": value })]);
    let offset = json!({ "offset_of": "w" });
    let fill = call(
        "fill",
        [
            json!("panel"),
            json!("w"),
            json!({ "formula": ["add", offset, 0] }),
            json!({ "formula": "n" }),
        ],
    );
    let [fill, noted] = [fill, note(70)].map(|it| with(it, json!({ "fills": "panel" })));
    let texel = |name| {
        let mut dispatch = call("texel", [json!("trace"), json!(name)]);
        dispatch["arguments"][1] = json!({ "type": "read_only image1d_buffer_t", "source": "texels", "name": name, "channel": "u32" });
        dispatch
    };
    let kept = json!({ "from": ["w"], "form": "sum", "key": [offset, "n"], "otherwise": [["ne", "n", 9]] });
    let panel = with(scratch("panel", "variant"), json!({ "extents": [4], "kept": kept }));
    let options = json!({ "options": DriverOption::for_kernels(FloatMode::Default, &[""; 0]) });
    let packing = with(variant(&[fill, noted, texel("panel")]), json!({ "scratch": [panel] }));
    json!([
        run(call("set", [json!("trace"), json!({ "formula": 0 })])),
        stage(&[with(packing, options.clone()), variant(&[note(71)])]),
        stage(&[with(variant(&[texel("trace")]), options), variant(&[note(72)])]),
    ])
}

fn steps(build: i32) -> Value {
    let note = |value: Value| call("note", [json!("trace"), json!({ "formula": value })]);
    let set = |name, value: Value| call("set", [json!(name), json!({ "formula": value })]);
    let show = |name| call("show", [json!("trace"), json!(name)]);
    let branch = |condition: Value, then: &[Value], otherwise: &[Value]| json!({ "step": "if", "condition": condition, "then": then, "else": otherwise });
    let repeat = |variable, steps: &[Value]| json!({ "step": "repeat", "variable": variable, "start": 0, "end": 5, "steps": steps });
    let leave = |loops| json!({ "step": "break", "loops": loops });
    let option = |text, when| json!({ "text": text, "when": when, "source_only": true, "retry_only": false });
    let options = [
        option("-DTENS=40", always()),
        option("-DUNWANTED", never()),
        option("-DUNITS=2", always()),
    ];
    let needs = json!([{ "what": "nothing", "test": always() }]);
    let allocate = |name| with(scratch(name, "call"), json!({ "step": "allocate" }));
    json!([
        run(set("trace", json!(0))),
        run(note(json!(build))),
        // A variant gives way for its needs, and the next gets just the options that apply.
        stage(&[
            with(variant(&[call("magic", [])]), json!({ "needs": magic() })),
            with(variant(&[call("options", [json!("trace")])]), json!({ "needs": needs, "options": options })),
        ]),
        run(note(json!({ "alignment_of": "x" }))),
        branch(json!(["eq", ["div", 4, ["add", "n", 1]], 1]), &[run(note(json!(30)))], &[run(note(json!(31)))]),
        // Among these, one that has no value only fails.
        branch(json!({ "all": [1, ["div", 1, 0]] }), &[leave(1)], &[]),
        branch(json!({ "all": [1, ["ge", "n", -9]] }), &[], &[leave(1)]),
        // The second variant gets the first's buffer, but not that which lasts for the call.
        stage(&[with(
            variant(&[set("first", json!(7)), set("held", json!(8))]),
            json!({
                "conditions": [["eq", { "alignment_of": "first" }, 128]],
                "scratch": [scratch("held", "call"), scratch("first", "variant")],
            }),
        ), variant(&[])]),
        stage(&[with(
            variant(&[show("second"), set("second", json!(9)), show("held")]),
            json!({ "scratch": [scratch("second", "variant")] }),
        )]),
        // Only the rehearsal takes this arm, which must not renumber the buffers after it.
        branch(json!({ "flag": "held" }), &[], &[allocate("unused"), run(set("unused", json!(0)))]),
        allocate("left"),
        run(set("left", json!("n"))),
        { "step": "loop", "steps": [
            branch(json!({ "flag": "left" }), &[], &[leave(1)]),
            run(call("decrement", [json!("left")])),
            run(note(json!(40))),
        ] },
        repeat("i", &[repeat("j", &[branch(json!("i"), &[leave(2)], &[]), run(note(json!(50))), leave(1)])]),
        // Only the fault ends this loop.
        branch(json!(["eq", "n", 9]), &[json!({ "step": "loop", "steps": [
            run(call("set", [Value::Null, json!({ "formula": 1 })])),
            branch(json!({ "flag": "held" }), &[], &[leave(1)]),
        ] })], &[]),
        run(note(json!(60))),
        leave(1),
        run(note(json!(99))),
    ])
}

/// With [`never`], it has every kind of test, passed and failed.
fn always() -> Value {
    json!({ "all": [
        { "equals": [ffi::CL_DEVICE_AVAILABLE, 1] },
        { "at_least": [ffi::CL_DEVICE_MAX_MEM_ALLOC_SIZE, 1 << 20] },
        { "has_bits": [ffi::CL_DEVICE_EXECUTION_CAPABILITIES, ffi::CL_EXEC_KERNEL] },
        { "has_word": [ffi::CL_DEVICE_VERSION, "OpenCL"] },
        { "any": [never(), { "contains": [ffi::CL_DEVICE_VERSION, "penC"] }] },
        { "not": never() },
    ] })
}

fn never() -> Value {
    json!({ "any": [
        { "equals": [ffi::CL_DEVICE_AVAILABLE, 2] },
        { "at_least": [ffi::CL_DEVICE_MAX_MEM_ALLOC_SIZE, 1_u64 << 60] },
        { "has_bits": [ffi::CL_DEVICE_EXECUTION_CAPABILITIES, 0x101] },
        { "has_word": [ffi::CL_DEVICE_VERSION, "Open"] },
        { "all": [{ "all": [] }, { "contains": [ffi::CL_DEVICE_VERSION, "Vulkan"] }] },
        // No driver knows this query.
        { "at_least": [1, 0] },
    ] })
}

fn magic() -> Value {
    json!([{ "what": "magic", "test": never() }])
}

/// An argument is a name, a formula within an object, or null for the fault record.
fn call<const N: usize>(function: &str, arguments: [Value; N]) -> Value {
    let arguments = arguments.map(|argument| match argument {
        Value::Null => json!({ "type": "global int*", "source": "fault_record" }),
        Value::String(name) => json!({ "type": "global int*", "source": "named", "name": name }),
        _ => with(argument, json!({ "type": "int", "source": "formula", "scalar": "i32" })),
    });
    json!({ "function": function, "arguments": arguments[..], "global": [1], "local": null, "local_bytes": 0, "has_effects": true })
}

fn variant(dispatches: &[Value]) -> Value {
    json!({ "name": "only", "conditions": [], "needs": [], "options": [], "scratch": [], "dispatches": dispatches })
}

fn stage(variants: &[Value]) -> Value {
    json!({ "step": "stage", "label": "", "location": location(), "sizes": [], "variants": variants })
}

fn run(dispatch: Value) -> Value {
    stage(&[variant(&[dispatch])])
}

fn scratch(name: &str, lifetime: &str) -> Value {
    json!({ "name": name, "element": "i32", "extents": [], "storage": "buffer", "lifetime": lifetime })
}

fn location() -> Value {
    json!({ "file": "hand.qn", "line": 1, "column": 1, "length": 0, "text": "" })
}

fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

fn signature(build: i32) -> Value {
    let tensor = |name, direction, extent| {
        json!({ "name": name, "doc": "", "direction": direction, "kind": "tensor",
                "element": "i32", "extents": [extent], "layout": null })
    };
    let n = json!({ "name": "n", "doc": "", "direction": "in", "kind": "value", "element": "i32" });
    let empty = json!({
        "doc": "", "kind": "kernel", "parameters": [], "requirements": [], "needs": [],
        "steps": [], "faults": [], "builtins": [], "extensions": [],
    });
    let probe = json!({
        "name": "probe", "parameters": [tensor("x", "in", 1), n, tensor("trace", "out", 32)],
        "steps": steps(build), "faults": [{ "fault": "assert", "location": location() }],
    });
    let keep = json!({
        "name": "keep", "parameters": [tensor("w", "in", 4), n, tensor("trace", "out", 32)],
        "steps": keeping(),
    });
    let lower = json!({
        "name": "lower", "parameters": [tensor("w", "inout", 4)],
        "steps": [run(call("decrement", [json!("w")]))],
    });
    let needy = json!({ "name": "needy", "needs": magic() });
    let entries = [probe, needy, keep, lower].map(|it| with(empty.clone(), it));
    json!({ "version": 2, "profile": "cpu", "float": "default", "entries": entries })
}

/// In one the first match wins, and in the other nothing matches. Build 2 must run in both.
fn bundles() -> [Bundle; 2] {
    let build = |(number, devices)| Build {
        devices: serde_json::from_value(devices).unwrap(),
        ..Build::new(
            Signature::from_json(signature(number)).unwrap(),
            include_str!("../../../tests/hosts/handmade/kernels.cl").into(),
        )
    };
    [vec![(1, never()), (2, always()), (3, always())], vec![(2, never()), (1, never())]].map(
        |builds| Bundle { builds: builds.into_iter().map(build).collect(), tuning: String::new() },
    )
}

/// What a script prints, in a folder that has one file. `$1` is [`FOLDER`].
fn output(script: &str, file: &str, text: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(file), text).unwrap();
    let output = Command::new("sh")
        .args(["-c", script, "sh", FOLDER])
        .current_dir(&folder)
        .env("QUERN_CACHE", "off")
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Whether there is a device, and `probe` succeeds. If not, it says so.
fn can_run(test: &str, probe: &str) -> bool {
    let succeeds =
        Command::new("sh").args(["-c", probe]).output().is_ok_and(|it| it.status.success());
    let can = succeeds && Device::open().is_ok();
    can || skip(test, &format!("a device, and `{probe}` to succeed")).map(|()| false).unwrap()
}

#[test]
fn rust() -> Result<()> {
    if !can_run("the handmade signature in Rust", "true") {
        return Ok(());
    }
    let mut memory = Tensor::zeros(Scalar::I32, [256])?;
    let device = Device::open()?;
    let part = &memory.as_mut_slice::<i32>()?[2..66];
    // SAFETY: the memory outlives the device, and no kernel touches it.
    #[expect(unsafe_code)]
    let lent = unsafe { cl::create_buffer(device.context(), cl::MEM_USE_HOST_PTR, 64, Some(part)) };
    let (own, lent) =
        (device.zeros(Scalar::I32, [64])?, device.wrap(&lent.unwrap(), Scalar::I32, [64])?);
    for bundle in bundles() {
        let bundle = Bundle::from_bytes(&bundle.to_bytes())?;
        let program = device.load_with(&bundle, LoadOptions::default().cache(None))?;
        let cases =
            [(&own, 0, 0), (&own, 4, 3), (&lent, 0, 1), (&lent, 6, 1), (&own, 0, 9), (&own, 0, -1)];
        let outcomes = cases.map(|(whole, offset, n)| -> Result<_> {
            let (probe, x) = (program.kernel("probe")?, whole.with_strides([1], [1], offset)?);
            let trace = probe.call().arg("x", &x).arg("n", n).launch()?.tensor("trace")?;
            let words = trace.read()?.to_vec::<i32>()?;
            Ok(words[1..=words[0] as usize].iter().join(" "))
        });
        let needy = program.kernel("needy").map(|_| String::new());
        let lines = outcomes
            .into_iter()
            .chain([needy])
            .map(|it| it.unwrap_or_else(|e| e.to_string()) + "\n");
        assert_eq!(
            lines.collect::<String>().replace(&device.info().to_string(), "the device"),
            EXPECTED
        );
    }
    Ok(())
}

#[test]
fn rust_keeps_forms() -> Result<()> {
    if !can_run("constants in Rust", "true") {
        return Ok(());
    }
    let device = Device::open()?;
    let program = device.load_with(&bundles()[0], LoadOptions::default().cache(None))?;
    let mut lines = String::new();
    let mut step = |name: &str, calls: &[(&DeviceTensor, i32)]| -> Result<()> {
        lines += &format!("{name}: ");
        for &(w, n) in calls {
            let outputs = program.kernel("keep")?.call().arg("w", w).arg("n", n).launch()?;
            let words = outputs.tensor("trace")?.read()?.to_vec::<i32>()?;
            lines += &format!("{}; ", words[1..=words[0] as usize].iter().format(" "));
        }
        lines += &format!("{} bytes\n", device.kept_bytes());
        Ok(())
    };
    let whole = device.upload(&"8xi32=5,6,7,8,9,10,11,12".parse()?)?;
    let (w, other) = (whole.slice(0, ..4)?, whole.slice(0, 4..)?);
    step("unmarked", &[(&w, 0), (&w, 0), (&w, 9)])?;
    whole.mark_constant();
    step("marked", &[(&w, 0), (&w, 0), (&w, 1), (&w, 0), (&w, 9)])?;
    step("another view", &[(&other, 0), (&other, 0), (&w, 0)])?;
    let alias = device.wrap(whole.as_mem(), Scalar::I32, [4])?;
    program.kernel("lower")?.call().arg("w", &alias).launch()?;
    step("written by a call", &[(&w, 0), (&w, 0)])?;
    whole.write(&"8xi32=2".parse()?)?;
    step("written by the caller", &[(&w, 0), (&w, 0)])?;
    device.set_kept_limit(16);
    step("limited", &[(&w, 0), (&w, 1), (&w, 1), (&w, 9)])?;
    drop((whole, w, other));
    step("freed", &[])?;
    assert_eq!(lines, EXPECTED_OF_CONSTANTS);
    Ok(())
}

#[test]
fn c() {
    let script = r#"gcc -std=c99 -Wall -Wextra -Wpedantic -Wshadow -Werror -I. \
        -fsanitize=address,undefined -fno-sanitize-recover=all "$1/handmade/driver.c" -lOpenCL &&
        ASAN_OPTIONS=detect_leaks=0 ./a.out"#;
    if can_run("the handmade signature in C", "gcc --version") {
        for bundle in bundles() {
            assert_eq!(
                output(script, "handmade.h", &bindings::c_header(&bundle, "handmade")),
                [EXPECTED, EXPECTED_OF_CONSTANTS].concat()
            );
        }
    }
}

#[test]
fn python() {
    let script = r#"PYTHONPATH=. python3 "$1/handmade/driver.py""#;
    if can_run("the handmade signature in Python", "python3 -c 'import pyopencl'") {
        for bundle in bundles() {
            assert_eq!(
                output(script, "handmade.py", &bindings::python_module(&bundle)),
                [EXPECTED, EXPECTED_OF_CONSTANTS].concat()
            );
        }
    }
}

#[test]
fn the_schema_allows_it() {
    let script = r#"python3 "$1/validate.py" "$1/../../docs/signature.schema.json" it.json"#;
    if can_run("the handmade signature's schema", "python3 -c 'import jsonschema'") {
        output(script, "it.json", &json!(bundles()[0].builds[0].signature).to_string());
    }
}
