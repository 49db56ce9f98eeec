//! What a launch costs beyond the driver's own calls: `cargo bench --bench launch`.
//!
//! Quern and a raw `clSetKernelArg` and `clEnqueueNDRangeKernel` loop take turns on one queue, with
//! a kernel so small that only launching counts. Every argument changes from one launch to the
//! next, so that Quern can skip nothing.

#![allow(unsafe_code)]

use std::error::Error;
use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::time::Instant;

use quern::build::Compiler;
use quern::ocl::{core, ffi};
use quern::{Device, DeviceTensor, Scalar};

const ELEMENTS: i32 = 16;
const LAUNCHES_IN_A_ROUND: usize = 1000;
const ROUNDS: usize = 100;

const QUERN: &str = "map saxpy(uniform a: f32, u: f32, v: f32) -> f32 { a * u + v }";
const OPENCL: &str = "
    kernel void saxpy(float a, global const float *u, global const float *v, global float *r, int n) {
        for (int i = 0; i < n; i++) r[i] = a * u[i] + v[i];
    }";

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::open()?;
    let saxpy = device.load(&Compiler::new().bundle_source("saxpy.qn", QUERN)?)?.kernel("saxpy")?;
    let (source, options) = ([CString::new(OPENCL)?], CString::default());
    let devices = None::<&[core::DeviceId]>;
    let program = core::create_build_program(device.context(), &source, devices, &options)?;
    let raw = core::create_kernel(&program, "saxpy")?;
    let tensors = (0..3).map(|_| device.zeros(Scalar::F32, [ELEMENTS as usize]));
    let tensors: Vec<DeviceTensor> = tensors.collect::<Result<_, _>>()?;
    let buffers: Vec<ffi::cl_mem> = tensors.iter().map(|tensor| tensor.as_mem().as_ptr()).collect();

    let with_quern = |i: usize| {
        let [u, v, result] = [0, 1, 2].map(|turn| &tensors[(i + turn) % 3]);
        let call = saxpy.call().arg("a", i as f32).arg("u", u).arg("v", v).arg("result", result);
        call.launch().expect("the arguments fit");
    };
    let by_hand = |i: usize| {
        let (kernel, queue) = (raw.as_ptr(), device.queue().as_ptr());
        // SAFETY: the arguments are those of `OPENCL`, and each buffer has `ELEMENTS` floats.
        let status = unsafe {
            set(kernel, 0, &(i as f32))
                | set(kernel, 1, &buffers[i % 3])
                | set(kernel, 2, &buffers[(i + 1) % 3])
                | set(kernel, 3, &buffers[(i + 2) % 3])
                | set(kernel, 4, &ELEMENTS)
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

    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        ours.push(microseconds_each(&with_quern)?);
        theirs.push(microseconds_each(&by_hand)?);
    }
    let (ours, theirs) = (median(ours), median(theirs));
    println!("{} ({})", device.info().name, device.info().platform);
    println!("Quern {ours:.2} µs a launch, raw OpenCL {theirs:.2} µs: {:.2} times", ours / theirs);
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
