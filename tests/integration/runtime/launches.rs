//! Arguments, plans, faults and threads.

use std::process::Command;
use std::{env, fs, thread};

use pretty_assertions::assert_eq;
use quern::Addressing::Repeat;
use quern::Filter::Nearest;
use quern::{Call, Device, ErrorKind, ImageKind, Sampler, Scalar, Tensor};

use super::{Rig, text};

fn refusal(call: Call<'_>) -> String {
    let error = call.launch().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Argument, "{error}");
    error.to_string()
}

#[test]
fn wrong_arguments_are_refused_in_the_users_terms() {
    let Some(rig) = Rig::open() else { return };
    let (add, affine, x) = (rig.kernel("add"), rig.kernel("affine"), rig.upload("2xi32=1 2"));
    let with_a = || add.call().arg("a", &x);
    assert_eq!(refusal(with_a()), "no argument was given for `b: i32`");
    assert_eq!(
        refusal(with_a().arg("c", &x)),
        "`add` has no parameter `c`; it has `a`, `b`, `result`"
    );
    assert_eq!(refusal(with_a().arg("b", 1)), "`b` takes a tensor of i32, found i32");
    assert_eq!(
        refusal(with_a().arg("b", &rig.upload("2xf32"))),
        "`b` takes a tensor of i32, found the tensor 2xf32"
    );
    assert_eq!(refusal(affine.call().arg("scale", 2.0)), "`scale` takes i32, found f64");
    let elsewhere = Device::open().unwrap().zeros(Scalar::I32, [2]).unwrap();
    assert_eq!(
        refusal(with_a().arg("b", &elsewhere)),
        "`b` belongs to another `Device` than `add` does"
    );
    assert!(rig.program.kernel("sub").unwrap_err().message().contains("`add`, `affine`"));
}

#[test]
fn a_remembered_plan_follows_every_change_of_argument() {
    let Some(rig) = Rig::open() else { return };
    let affine = rig.kernel("affine");
    for round in 0..80 {
        let values: Vec<i32> = (0..=round % 40).collect();
        let a = rig.device.upload(&Tensor::from_slice([values.len()], &values).unwrap()).unwrap();
        let call = affine.call().arg("scale", round).arg("shift", [1, 0, -round]).arg("a", &a);
        let result = call.launch().unwrap().tensor("result").unwrap().read().unwrap();
        let wanted: Vec<i32> = values.iter().map(|value| value * round + 1 - round).collect();
        assert_eq!(result.to_vec::<i32>().unwrap(), wanted);
    }
}

#[test]
fn a_remembered_plan_does_not_hide_an_overlap() {
    let Some(rig) = Rig::open() else { return };
    let (add, [x, y]) = (rig.kernel("add"), ["2xi32=1 2"; 2].map(|text| rig.upload(text)));
    let call = add.call().arg("a", &x).arg("b", &x);
    call.clone().arg("result", &y).launch().unwrap();
    assert_eq!(
        refusal(call.arg("result", &x.step_by(0, -1).unwrap())),
        "`result` is written, but shares an element with `a`"
    );
}

#[test]
fn stage_loops_of_any_length_run_and_a_failed_requirement_runs_nothing() {
    let Some(rig) = Rig::open() else { return };
    let add_passes = rig.kernel("add_passes");
    for (passes, wanted) in [(3, "1xi32=3"), (4, "1xi32=6"), (5000, "1xi32=12497500")] {
        let total = rig.upload("1xi32");
        let call = add_passes.call().arg("passes", passes).arg("total", &total);
        call.launch().unwrap();
        assert!(refusal(call.arg("passes", -1)).contains("`require passes >= 0` does not hold"));
        assert_eq!(text(&total), wanted);
    }
    let total = rig.upload("1xi32");
    let (_, times) = add_passes.call().arg("passes", 7).arg("total", &total).profile().unwrap();
    assert_eq!(times.iter().map(|time| time.dispatches).collect::<Vec<_>>(), [7]);
}

#[test]
fn queued_launches_share_scratch_memory_as_it_grows() {
    let Some(rig) = Rig::open() else { return };
    let reverse = rig.kernel("reverse");
    let counting = |n| rig.device.upload(&Tensor::from_fn([n], |i| i as i32).unwrap()).unwrap();
    let tensors = [3, 1000, 17, 5000].map(counting);
    for (position, x) in tensors.iter().enumerate() {
        reverse.call().arg("x", x).launch().unwrap();
        if position == 1 {
            rig.device.release_scratch();
        }
    }
    for x in tensors {
        let wanted: Vec<i32> = (0..x.len() as i32).rev().collect();
        assert_eq!(x.read().unwrap().to_vec::<i32>().unwrap(), wanted);
    }
}

#[test]
fn the_first_fault_is_reported_at_the_next_wait_and_only_then() {
    let Some(rig) = Rig::open() else { return };
    let (divide, gather) = (rig.kernel("divide"), rig.kernel("gather"));
    let [zero, one, far] = ["1xi32=0", "1xi32=1", "1xi32=99"].map(|text| rig.upload(text));
    let divide_by = |b| divide.call().arg("a", &one).arg("b", b).launch().unwrap();
    let gather_at = |at| gather.call().arg("x", &one).arg("at", at).launch().unwrap();

    divide_by(&one);
    gather_at(&far);
    // More changes of kernel than there are fault records.
    for _ in 0..200 {
        divide_by(&zero);
        gather_at(&zero);
    }
    let fault = rig.device.wait().unwrap_err();
    assert_eq!(fault.kind(), ErrorKind::Fault);
    let wanted = "kernels.qn:11:16: index 99 is out of range for axis 0 of `x`, whose extent is 1";
    assert_eq!(fault.to_string(), wanted);

    assert_eq!(text(&gather_at(&zero).tensor("y").unwrap()), "1xi32=1");
    let quotient = divide_by(&zero).tensor("result").unwrap();
    assert_eq!(quotient.read().unwrap_err().message(), "division by zero");
}

#[test]
fn a_fault_reaches_its_own_thread_even_if_another_waits_first() {
    let Some(rig) = Rig::open() else { return };
    let zero = rig.upload("1xi32");
    rig.kernel("divide").call().arg("a", &zero).arg("b", &zero).launch().unwrap();
    let elsewhere = thread::scope(|scope| scope.spawn(|| rig.device.wait()).join().unwrap());
    assert_eq!(elsewhere.unwrap_err().message(), "division by zero");
    assert_eq!(rig.device.wait().unwrap_err().message(), "division by zero");
    assert_eq!(rig.device.wait(), Ok(()));
}

#[test]
fn threads_share_kernels_and_scratch_memory() {
    let Some(rig) = &Rig::open() else { return };
    thread::scope(|scope| {
        for length in 20..24 {
            scope.spawn(move || {
                let first = rig.device.upload(&Tensor::from_fn([length], |i| i as i32).unwrap());
                let (mut x, one) = (first.unwrap(), rig.upload(&format!("{length}xi32=1")));
                for _ in 0..101 {
                    x = rig.add(&x, &one);
                    rig.kernel("reverse").call().arg("x", &x).launch().unwrap();
                }
                let wanted: Vec<i32> = (101..101 + length as i32).rev().collect();
                assert_eq!(x.read().unwrap().to_vec::<i32>().unwrap(), wanted);
            });
        }
    });
}

#[test]
fn images_stay_on_the_device_between_launches() {
    let Some(rig) = Rig::open() else { return };
    let (shift, array) = (rig.kernel("shift_image"), "1x3xu8=255 0 255".parse().unwrap());
    let image = |element| rig.device.image(ImageKind::Image2d, element, &array).unwrap();
    let [clamp, edge] = ["pixels,clamp,nearest", "pixels,clamp_to_edge,nearest"]
        .map(|words| shift.call().arg("how", words.parse::<Sampler>().unwrap()));

    let once = clamp.arg("src", &image(Scalar::F32)).launch().unwrap().image("dst").unwrap();
    let twice = image(Scalar::F32);
    edge.clone().arg("src", &once).arg("dst", &twice).launch().unwrap();
    assert_eq!(once.read().unwrap().to_string(), "1x3x4xf32=[[0 0 0 0][1 0 0 1][0 0 0 1]]");
    assert_eq!(twice.read().unwrap().to_string(), "1x3xu8=[0 0 255]");

    let tiled = Sampler { normalized: false, addressing: Repeat, filter: Nearest };
    assert_eq!(
        refusal(edge.clone().arg("src", &once).arg("how", tiled)),
        "`how`: `repeat` needs `normalized` coordinates, found `pixels`"
    );
    let integers = image(Scalar::U32);
    assert!(
        refusal(edge.clone().arg("src", &integers)).contains("image2d<f32>, found image2d<u32>")
    );
    assert!(refusal(edge.arg("src", &once).arg("dst", &once)).contains("shares an element"));
}

/// Runs itself again in a process of its own, where no other test's memory is counted.
#[test]
#[cfg(target_os = "linux")]
fn a_hundred_thousand_launches_leak_nothing() {
    const ALONE: &str = "QUERN_TEST_ALONE";
    let Some(rig) = Rig::open() else { return };
    if env::var_os(ALONE).is_none() {
        let name = thread::current().name().unwrap().to_owned();
        let mut alone = Command::new(env::current_exe().unwrap());
        let report = alone.args(["--exact", &name]).env(ALONE, "1").output().unwrap().stdout;
        let report = String::from_utf8_lossy(&report);
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }

    // Each launch allocates its output, and takes another fault record than the one before.
    let (divide, gather) = (rig.kernel("divide"), rig.kernel("gather"));
    let (one, zero) = (rig.upload("1xi32=1"), rig.upload("1xi32=0"));
    let calls = [
        divide.call().arg("a", &one).arg("b", &one),
        gather.call().arg("x", &one).arg("at", &zero),
    ];
    let resident_kib_after = |launches: usize| {
        for launch in 1..=launches {
            calls[launch / 10 % 2].launch().unwrap();
            if launch % 200 == 0 {
                rig.device.wait().unwrap();
            }
        }
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<i64>().unwrap()
    };
    // Compiling leaves free memory behind, which a small leak would fill unseen, so take that first.
    resident_kib_after(200);
    let _ballast: Vec<_> = (0..1 << 20).map(|_| Box::new([1u8; 24])).collect();
    let before = resident_kib_after(2000);
    let growth = resident_kib_after(100_000) - before;
    // The smallest allocation, leaked by each launch, would come to over 3000 KiB.
    assert!(growth < 1500, "memory grew by {growth} KiB");
}
