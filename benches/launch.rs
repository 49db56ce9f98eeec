//! What a launch costs beyond the driver's own calls: `cargo bench --bench launch`.
//!
//! Quern and a raw `clSetKernelArg` and `clEnqueueNDRangeKernel` loop take turns on one queue, with
//! a kernel so small that only launching counts. The scalar and the buffers change from one launch
//! to the next. Drivers charge for each argument, so there are two raw kernels: one takes offsets
//! and a chunk size as Quern's does, and the other the least that it can.

#![allow(unsafe_code)]

use std::error::Error;
use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::time::Instant;

use quern::build::Compiler;
use quern::ocl::{core, ffi};
use quern::{Device, DeviceTensor, Kernel, Scalar};

const ELEMENTS: i32 = 16;
const LAUNCHES_IN_A_ROUND: usize = 1000;
const ROUNDS: usize = 100;

const LAYERS: i32 = 150;
/// More than a kernel remembers plans for.
const POSITIONS: i32 = 64;

const QUERN: &str = include_str!("kernels/calls.qn");
const OPENCL: &str = include_str!("peers/calls.cl");

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::open()?;
    let ours = device.load(&Compiler::new().bundle_source("calls.qn", QUERN)?)?;
    let saxpy = ours.kernel("saxpy")?;
    let (source, options) = ([CString::new(OPENCL)?], CString::default());
    let devices = None::<&[core::DeviceId]>;
    let program = core::create_build_program(device.context(), &source, devices, &options)?;
    let (least, same) =
        (core::create_kernel(&program, "least")?, core::create_kernel(&program, "same")?);
    let tensors = (0..3).map(|_| device.zeros(Scalar::F32, [ELEMENTS as usize]));
    let tensors: Vec<DeviceTensor> = tensors.collect::<Result<_, _>>()?;
    let buffers: Vec<ffi::cl_mem> = tensors.iter().map(|tensor| tensor.as_mem().as_ptr()).collect();

    let with_quern = |i: usize| {
        let [u, v, result] = [0, 1, 2].map(|turn| &tensors[(i + turn) % 3]);
        let call = saxpy.call().arg("a", i as f32).arg("u", u).arg("v", v).arg("result", result);
        call.launch().expect("the arguments fit");
    };
    let by_hand = |raw: &core::Kernel, i: usize| {
        let (kernel, queue) = (raw.as_ptr(), device.queue().as_ptr());
        // SAFETY: the arguments are those of `OPENCL`, and each buffer has `ELEMENTS` floats.
        let status = unsafe {
            set(kernel, 0, &(i as f32))
                | set(kernel, 1, &buffers[i % 3])
                | set(kernel, 2, &buffers[(i + 1) % 3])
                | set(kernel, 3, &buffers[(i + 2) % 3])
                | set(kernel, 4, &ELEMENTS)
                | if kernel == same.as_ptr() {
                    (6..9).fold(set(kernel, 5, &ELEMENTS), |status, index| {
                        status | set(kernel, index, &0i64)
                    })
                } else {
                    ffi::CL_SUCCESS
                }
                | ffi::clEnqueueNDRangeKernel(
                    queue,
                    kernel,
                    1,
                    null(),
                    &1,
                    &1,
                    0,
                    null(),
                    null_mut(),
                )
        };
        assert_eq!(status, ffi::CL_SUCCESS);
    };
    let microseconds_each = |launch: &dyn Fn(usize)| {
        let start = Instant::now();
        (0..LAUNCHES_IN_A_ROUND).for_each(launch);
        device.wait().map(|()| start.elapsed().as_secs_f64() * 1e6 / LAUNCHES_IN_A_ROUND as f64)
    };

    let launchers: [&dyn Fn(usize); 3] =
        [&with_quern, &|i| by_hand(&same, i), &|i| by_hand(&least, i)];
    let mut times = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        for (times, launch) in times.iter_mut().zip(launchers) {
            times.push(microseconds_each(launch)?);
        }
    }
    let [each, same, least] = times.map(median);
    println!("{} ({})", device.info().name, device.info().platform);
    println!("{each:7.2} µs a launch with Quern");
    for (raw, arguments) in [(same, "the same arguments"), (least, "the fewest arguments")] {
        println!("{raw:7.2} µs raw, with {arguments}: Quern takes {:.2} times that", each / raw);
    }
    decode(&ours.kernel("decode")?, &program)
}

/// Times a call of 300 launches, at a new position each time.
fn decode(kernel: &Kernel, program: &core::Program) -> Result<(), Box<dyn Error>> {
    let device = kernel.device();
    let zeros = || device.zeros(Scalar::F32, [POSITIONS as usize]);
    let (cache, seen) = (zeros()?, zeros()?);
    let stages = [core::create_kernel(program, "look")?, core::create_kernel(program, "store")?];
    let (queue, buffers) =
        (device.queue().as_ptr(), [&cache, &seen].map(|it| it.as_mem().as_ptr()));
    let mut times = [const { Vec::new() }; 2];
    for position in (0..POSITIONS).cycle().take(4 * POSITIONS as usize) {
        let start = Instant::now();
        kernel.call().arg("position", position).arg("cache", &cache).launch()?;
        device.wait()?;
        times[0].push(start.elapsed().as_secs_f64() * 1e6);

        let start = Instant::now();
        for (layer, stage) in itertools::iproduct!(0..LAYERS, &stages) {
            let stage = stage.as_ptr();
            // SAFETY: the arguments are those of `OPENCL`, and the buffers reach the position.
            let status = unsafe {
                set(stage, 0, &buffers[0])
                    | set(stage, 1, &buffers[1])
                    | set(stage, 2, &position)
                    | set(stage, 3, &layer)
                    | ffi::clEnqueueNDRangeKernel(
                        queue,
                        stage,
                        1,
                        null(),
                        &1,
                        &1,
                        0,
                        null(),
                        null_mut(),
                    )
            };
            assert_eq!(status, ffi::CL_SUCCESS);
        }
        device.wait()?;
        times[1].push(start.elapsed().as_secs_f64() * 1e6);
    }
    let [ours, raw] = times.map(median);
    println!(
        "{ours:7.0} µs for 300 launches at a new position: {:.2} times a raw loop",
        ours / raw
    );
    Ok(())
}

/// # Safety
/// `T` must be the type of the kernel's argument.
unsafe fn set<T>(kernel: ffi::cl_kernel, index: u32, value: &T) -> i32 {
    // SAFETY: as the caller promises.
    unsafe { ffi::clSetKernelArg(kernel, index, size_of::<T>(), std::ptr::from_ref(value).cast()) }
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
