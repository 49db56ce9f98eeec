//! What it costs for data to end a loop of stages: `cargo bench --bench converge`.
//!
//! A Jacobi solver runs the same rounds in two ways, which take turns on one queue. One counts them.
//! The other stops once a round has changed little, which it must wait for the device to find out.
//! Both measure the change in every round, so they differ only in the test.

use std::time::Instant;

use quern::build::Compiler;
use quern::{Device, Kernel, Result, TensorOf};

const ROUNDS: i32 = 189;
const CAPS: [i32; 3] = [200, 16_384, 1_000_000_000];
const SIDES: [usize; 4] = [128, 256, 512, 1024];
const REPEATS: usize = 15;

const SOURCE: &str = include_str!("kernels/converge.qn");

fn main() -> Result<()> {
    let device = Device::open()?;
    let program = device.load(&Compiler::new().bundle_source("converge.qn", SOURCE)?)?;
    let (counted, tested) = (program.kernel("counted")?, program.kernel("tested")?);
    println!("{} ({})", device.info().name, device.info().platform);
    for side in SIDES {
        let x = TensorOf::<f32>::zeros(&device, [side, side])?;
        // Gives the milliseconds, and the change in the last round.
        let solve = |kernel: &Kernel, cap: i32, goal: Option<f32>| -> Result<(f64, f32)> {
            let start = Instant::now();
            let call = kernel.call().arg("cap", cap).arg("x", &x);
            let outputs = goal.into_iter().fold(call, |it, goal| it.arg("goal", goal)).launch()?;
            device.wait()?;
            let milliseconds = start.elapsed().as_secs_f64() * 1e3;
            assert_eq!(outputs.tensor("rounds")?.typed::<i32>()?.to_vec()?, [ROUNDS]);
            Ok((milliseconds, outputs.tensor("change")?.typed::<f32>()?.to_vec()?[0]))
        };
        // The change shrinks by some 4% a round, so only the last comes within this.
        let goal = solve(&counted, ROUNDS, None)?.1 * 1.01;
        for cap in CAPS {
            let mut times = [const { Vec::new() }; 2];
            for _ in 0..REPEATS {
                times[0].push(solve(&counted, ROUNDS, None)?.0);
                times[1].push(solve(&tested, cap, Some(goal))?.0);
            }
            let [exact, ended] = times.map(median);
            println!(
                "{side:4} x {side:<4} {exact:7.2} ms for {ROUNDS} rounds, {ended:7.2} ms under a cap \
                 of {cap}: {:.2} times that",
                ended / exact
            );
        }
    }
    Ok(())
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
