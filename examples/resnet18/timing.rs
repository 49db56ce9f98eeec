//! Times the network, whole and a layer at a time.

use std::time::{Duration, Instant};

use quern::{Result, TensorOf};

use crate::model::Model;

/// Prints the medians of some runs. Layers are timed in runs of their own, which wait after each.
pub fn report(model: &Model, input: &TensorOf<f32>, runs: usize) -> Result<()> {
    let mut wholes = Vec::new();
    let mut layers: Vec<(String, Vec<Duration>)> = Vec::new();
    for _ in 0..runs {
        let start = Instant::now();
        model.forward(input, |_, _| Ok(()))?.read()?;
        wholes.push(start.elapsed());

        let (mut start, mut position) = (Instant::now(), 0);
        model.forward(input, |name, output| {
            output.device().wait()?;
            if position == layers.len() {
                layers.push((format!("{name:22} {:?}", output.shape()), Vec::new()));
            }
            layers[position].1.push(start.elapsed());
            (start, position) = (Instant::now(), position + 1);
            Ok(())
        })?;
    }
    println!();
    for (label, mut times) in layers.into_iter().chain([("whole network".into(), wholes)]) {
        times.sort();
        println!("{:8.2} ms  {label}", times[runs / 2].as_secs_f64() * 1e3);
    }
    Ok(())
}
