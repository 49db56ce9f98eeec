//! The three hosts on drivers that differ from the installed one, as `tests/hosts/mock.c` has it.

use itertools::Itertools;
use pretty_assertions::assert_eq;

use super::cases::{self, Case};
use super::{Project, c, can_run, has_python, python};

type Mock<'a> = &'a [(&'a str, &'a str)];

/// A GPU with no 64-bit integers, and as little room for arguments as OpenCL allows.
const EMBEDDED: Mock = &[
    ("MOCK_DEVICE_1000", "4"),
    ("MOCK_DEVICE_1017", "256"),
    ("MOCK_DEVICE_102E", "EMBEDDED_PROFILE"),
    ("MOCK_PREAMBLE", "#define long no_long\n#define ulong no_ulong"),
];

/// One program and its cases, built for each host.
struct Hosts {
    project: Project,
    cases: Vec<Case>,
}

/// What a host makes of the cases.
#[derive(Debug, Default, PartialEq)]
struct Transcript {
    /// A line for each, without the position of a failure.
    outcomes: Vec<String>,
    warnings: Vec<String>,
    has_build_log: bool,
}

impl Hosts {
    fn new(source: &str, cases: &str, flags: &str) -> Option<Self> {
        let test = "the hosts on a mock driver";
        if !(can_run(test, &["gcc"]) && has_python(test, &["pyopencl"])) {
            return None;
        }
        let project = Project::copy_of("tests/hosts");
        project.write("kernels.qn", source);
        project.write("cases.txt", cases);
        let cases = cases::all(&project);
        for host in ["qnb", "h", "py"] {
            project.run(&format!("quern build kernels.qn {flags} -o kernels.{host}"));
        }
        project.run("gcc -shared -fPIC mock.c -o mock.so -Wl,--no-as-needed -lOpenCL");
        project.write("cases.inc", &cases.iter().map(c::statements).join(""));
        let sanitizers = "-fsanitize=address,undefined -fno-sanitize-recover=all";
        project
            .run(&format!("gcc -std=c99 {} {sanitizers} cases.c -o cases -lOpenCL", c::WARNINGS));
        project.write("cases.inc", &cases.iter().map(python::statement).join("\n"));
        Some(Self { project, cases })
    }

    /// Every case has its outcome, after just these warnings.
    #[track_caller]
    fn succeed(&self, mock: Mock, warnings: &[&str]) {
        let transcript = self.agree(mock);
        assert_eq!(transcript.outcomes, self.cases.iter().map(|it| &*it.outcome).collect_vec());
        assert_eq!(transcript.warnings, warnings);
    }

    #[track_caller]
    fn agree(&self, mock: Mock) -> Transcript {
        let rust = self.cases.iter().map(|case| {
            let inputs = case.given().map(|(it, text)| format!("-i {}={text}", it.name)).join(" ");
            format!(
                "quern run kernels.qnb --via source --no-cache --kernel {} {inputs}",
                case.entry
            )
        });
        let rust = self.transcript(mock, rust);
        assert_eq!(self.transcript(mock, ["./cases".into()]), rust, "C, and Rust");
        assert_eq!(self.transcript(mock, ["python3 cases.py".into()]), rust, "Python, and Rust");
        rust
    }

    fn transcript(&self, mock: Mock, lines: impl IntoIterator<Item = String>) -> Transcript {
        self.hear(&[mock, &[("MOCK_DEVICE_102B", "mock")]].concat(), lines)
    }

    fn hear(&self, mock: Mock, lines: impl IntoIterator<Item = String>) -> Transcript {
        let mut transcript = Transcript::default();
        for line in lines {
            let mut command = self.project.command(&line);
            command
                .env("QUERN_CACHE", "off")
                .env_remove("QUERN_FALLBACK")
                .envs(mock.iter().copied())
                .envs([
                    ("LD_PRELOAD", "./mock.so"),
                    ("ASAN_OPTIONS", "verify_asan_link_order=0:detect_leaks=0"),
                    ("PYOPENCL_NO_CACHE", "1"),
                ]);
            let output = command.output().unwrap();
            let [out, err] =
                [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
            let is_command = line.starts_with("quern");
            let has_reported = is_command && err.contains("error: ");
            assert!(output.status.success() || has_reported, "{line}: {}\n{err}", output.status);
            if is_command && output.status.success() {
                transcript.outcomes.push(cases::gives(out.lines()));
            }
            transcript.hear(&(out + &err).replace("the device `mock`", "the device"));
        }
        transcript
    }
}

impl Transcript {
    fn hear(&mut self, text: &str) {
        self.has_build_log |= text.contains("Stopped.");
        for line in text.lines() {
            match line.split_once(' ') {
                Some(("gives", _)) => self.outcomes.push(line.into()),
                Some(("fails" | "error:", message)) => {
                    let located = message.split_once(": ").filter(|it| it.0.contains(".qn:"));
                    self.outcomes.push(format!("fails {}", located.map_or(message, |it| it.1)));
                }
                Some(("warning:", message)) => self.warnings.push(message.into()),
                _ => {}
            }
        }
    }
}

/// It would give another result if any of its work were done twice.
fn accumulator() -> Option<Hosts> {
    Hosts::new(
        "kernel total(x: i32[N], inout y: i32[2]) {
            forall i in 0..2 { y[i] += 100; }
            y[1] += sum(x[i] for i in 0..N);
        }",
        "total x=3xi32=1,2,3 y=2xi32=10,20\ngives y=2xi32=110,126",
        "--target cpu --no-fusion",
    )
}

#[test]
fn a_failed_build_is_tried_without_restrict_and_then_gives_way() {
    let Some(hosts) = accumulator() else { return };
    let failure = |name| {
        format!("the device could not build the kernel `total_{name}`: error: not this kernel")
    };
    let retry = |name| format!("{}; trying again with `-Drestrict=`", failure(name));
    let give_way = |name| format!("{}; trying the variant `general`", failure(name));

    hosts.succeed(&[], &[]);
    hosts.succeed(
        &[("MOCK_REFUSE", "restrict")],
        &[&retry("stage1"), &retry("stage2"), &retry("stage2_join")],
    );
    hosts.succeed(&[("MOCK_REFUSE", "total_stage1(")], &[&retry("stage1"), &give_way("stage1")]);

    let hopeless = hosts.agree(&[("MOCK_REFUSE", "total_stage1")]);
    assert_eq!(hopeless.outcomes, [format!("fails {}", failure("stage1_general"))]);
    assert_eq!(hopeless.warnings, [retry("stage1"), give_way("stage1"), retry("stage1_general")]);
    assert!(hopeless.has_build_log);

    let silent = hosts.agree(&[("MOCK_FAIL", "clBuildProgram")]);
    assert!(silent.outcomes[0].ends_with("`: OpenCL error -7777"), "{silent:?}");
}

#[test]
fn a_failed_launch_gives_way_and_nothing_runs_twice() {
    let Some(hosts) = accumulator() else { return };
    let failure =
        |name| format!("the device could not launch the kernel `{name}`: OpenCL error -7777");
    for name in ["total_stage1", "total_stage2", "total_stage2_join"] {
        let warning = |next| format!("{}; trying {next}", failure(name));
        hosts.succeed(
            &[("MOCK_NO_LAUNCH", name)],
            &[&warning("again with `-Drestrict=`"), &warning("the variant `general`")],
        );
    }
    for function in ["clEnqueueNDRangeKernel", "clSetKernelArg"] {
        let hopeless = hosts.agree(&[("MOCK_FAIL", function)]);
        assert_eq!(hopeless.outcomes, [format!("fails {}", failure("total_stage1_general"))]);
    }
}

#[test]
fn values_beyond_the_room_for_arguments_are_packed() {
    const TENSORS: i32 = 60;
    let each = |text: fn(i32) -> String, separator| (0..TENSORS).map(text).join(separator);
    let source = format!(
        "kernel crowd({}, tint: u8x3, wide: i64, on: bool, inout y: i64[M, N]) {{
            for pass in 0..3 {{
                forall i in 0..M, j in 0..N {{
                    if on {{ y[i, j] += (({}) * pass + tint.z as i32) as i64 + wide; }}
                }}
            }}
        }}",
        each(|n| format!("a{n}: i32[M, N]"), ", "),
        each(|n| format!("a{n}[i, j]"), " + "),
    );
    let tensors = each(|n| format!("a{n}=2x1xi32={n},1"), " ");
    let cases = [(true, 3i64 << 32, 7), (true, -1, 9), (false, 5, 5)].map(|(on, wide, z)| {
        let [first, second] = [(0..TENSORS).sum(), TENSORS]
            .map(|sum| 3 * (i64::from(sum + z) + wide) * i64::from(on));
        format!(
            "crowd {tensors} tint=1,2,{z} wide={wide} on={on} y=2x1xi64=0,0
             gives y=2x1xi64={first},{second}"
        )
    });
    let Some(hosts) = Hosts::new(&source, &cases.join("\n"), "--target cpu") else { return };
    hosts.succeed(&[("MOCK_DEVICE_1017", "1024")], &[]);
}

#[test]
fn tables_beyond_constant_memory_are_buffers() {
    let small = (0..12).map(|n| format!("const T{n}: i32[2] = [{n}, -{n}00];")).join("\n");
    let source = format!(
        "{small}
        const LARGE: u16[40000] = [{}];
        const COLOURS: i64x3[2] = [i64x3(1, 2, 3), i64x3(4, 5, -6000000000)];
        map look(i: i32, at: i32) -> i64 {{ ({} + LARGE[at] as i32) as i64 + COLOURS[i].z }}",
        (0..40000).rev().join(","),
        (0..12).map(|n| format!("T{n}[i]")).join(" + "),
    );
    let cases = "look i=2xi32=0,1 at=2xi32=0,39998\ngives result=2xi64=40068,-6000006599";
    let Some(hosts) = Hosts::new(&source, cases, "--target cpu") else { return };
    hosts.succeed(&[("MOCK_REFUSE", "constant ushort")], &[]);
}

#[test]
fn a_device_without_64_bit_integers_runs_all_that_has_none() {
    let names = (0..12).map(|n| format!("a{n}")).collect_vec();
    let source = format!(
        "kernel add({}, out y: i32[M, N]) {{ forall i in 0..M, j in 0..N {{ y[i, j] = {}; }} }}
        kernel total(x: i32[N], out y: i32[]) {{ y[] = sum(x[i] for i in 0..N); }}
        map widen(a: i32) -> i64 {{ a as i64 }}",
        names.iter().map(|it| format!("{it}: i32[M, N]")).join(", "),
        names.iter().map(|it| format!("{it}[i, j]")).join(" + "),
    );
    let cases = format!(
        "add {}
        gives y=2x1xi32=12,24
        total x=3xi32=1,2,3
        gives y=i32=6
        widen a=1xi32=1
        fails `widen` needs 64-bit integers, which the device lacks",
        names.iter().map(|it| format!("{it}=2x1xi32=1,2")).join(" "),
    );
    let flags = "--profile gpu --profile embedded";
    let Some(hosts) = Hosts::new(&source, &cases, flags) else { return };
    hosts.succeed(EMBEDDED, &[]);
}

#[test]
fn sub_groups_need_no_extension_from_opencl_3() {
    let source = "kernel lanes(out y: i32[1]) {
        launch global(1) local(1) { y[0] = get_sub_group_size(); }
    }";
    let Some(hosts) = Hosts::new(source, "lanes y=1xi32=0\ngives y=1xi32=1", "--target cpu") else {
        return;
    };
    // The installed driver need have none of its own.
    let preamble = "#undef get_sub_group_size\n#define get_sub_group_size() 1u";
    let mock = |most| {
        [
            ("MOCK_DEVICE_1030", "cl_khr_fp64"),
            ("MOCK_DEVICE_105C", most),
            ("MOCK_PREAMBLE", preamble),
        ]
    };
    hosts.succeed(&mock("4"), &[]);
    assert_eq!(
        hosts.agree(&mock("0")).outcomes,
        ["fails `lanes` needs sub-groups (cl_khr_subgroups), which the device lacks"]
    );
}

#[test]
fn a_broken_device_hides_no_other() {
    let Some(hosts) = accumulator() else { return };
    let mock = [("MOCK_BROKEN", "1"), ("OCL_DEFAULT_DEVICE_TYPE", "GPU")];
    // A C application finds its own device.
    for line in ["quern run kernels.qnb -i x=3xi32=1,2,3 -i y=2xi32=10,20", "python3 cases.py"] {
        let Transcript { outcomes, warnings, .. } = hosts.transcript(&mock, [line.into()]);
        assert_eq!(outcomes, [&*hosts.cases[0].outcome]);
        assert!(
            warnings[0].starts_with("the OpenCL driver failed to describe a device"),
            "{warnings:?}"
        );
    }
}

/// It has one kernel, since making a binary is slow.
fn doubler(flags: &str) -> Option<Hosts> {
    let source = "map twice(a: i32) -> i32 { a + a }";
    Hosts::new(
        source,
        "twice a=1xi32=4\ngives result=1xi32=8",
        &format!("-O0 --target cpu {flags}"),
    )
}

/// What C and Python both say, on a device that keeps its name.
fn of_c_and_python(hosts: &Hosts, mock: Mock) -> Vec<String> {
    let [c, python] = ["./cases", "python3 cases.py"].map(|line| hosts.hear(mock, [line.into()]));
    assert_eq!(c, python);
    assert_eq!(c.outcomes, [&*hosts.cases[0].outcome]);
    c.warnings
}

const NO_SOURCE: (&str, &str) = ("MOCK_PREAMBLE", "#error no source");
const NO_BINARY: (&str, &str) = ("MOCK_FAIL", "clCreateProgramWithBinary");
const REFUSED: &str = "the device could not build the kernel `twice`: OpenCL error -7777; trying";

#[test]
fn c_and_python_take_precompiled_binaries() {
    let Some(hosts) = doubler("--precompile") else { return };
    assert_eq!(of_c_and_python(&hosts, &[NO_SOURCE]), [""; 0]);
    assert_eq!(of_c_and_python(&hosts, &[NO_BINARY]), [format!("{REFUSED} OpenCL C")]);
}

#[test]
fn c_and_python_cache_binaries() {
    let Some(hosts) = doubler("") else { return };
    let cache = ("QUERN_CACHE", "cache");
    hosts.project.write("cache/other", "");
    assert_eq!(of_c_and_python(&hosts, &[cache]), [""; 0]);
    assert_eq!(of_c_and_python(&hosts, &[cache, NO_SOURCE]), [""; 0]);
    let again = format!("{REFUSED} again without the cache");
    assert_eq!(of_c_and_python(&hosts, &[cache, NO_BINARY]), [again]);

    for entry in std::fs::read_dir(hosts.project.0.path().join("cache")).unwrap() {
        std::fs::write(entry.unwrap().path(), [0; 99]).unwrap();
    }
    assert_eq!(of_c_and_python(&hosts, &[cache]), [""; 0]);
}
