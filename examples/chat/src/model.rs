//! Compiles `llama.qn` for a checkpoint, and calls it once for each token.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use quern::build::Compiler;
use quern::{Bundle, Call, Device, DeviceTensor, Kernel, Scalar, StageTime, Tensor};

use crate::checkpoint::{Checkpoint, Rotation};
use crate::weights;

/// The most tokens of a prompt in one call, which bounds its scratch memory.
const BATCH: usize = 256;

#[derive(Clone, Copy, clap::Args)]
pub struct Sampling {
    /// How freely tokens are drawn. At 0, the likeliest always is.
    #[arg(long, default_value_t = 0.2)]
    temperature: f32,
    /// Leaves out the tokens that are less likely than this share of the likeliest.
    #[arg(long, default_value_t = 0.05)]
    min_p: f32,
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Sampling {
    pub fn check(&self) -> Result<()> {
        ensure!(
            (0.0..f32::INFINITY).contains(&self.temperature),
            "--temperature must be 0 or more"
        );
        ensure!((0.0..=1.0).contains(&self.min_p), "--min-p must be from 0 to 1");
        Ok(())
    }
}

pub struct Model {
    kernel: Kernel,
    /// The weights and the cache.
    tensors: Vec<(&'static str, DeviceTensor)>,
    epsilon: f32,
    sampling: Sampling,
}

pub fn compile(checkpoint: &Checkpoint, device: &Device) -> Result<Bundle> {
    let (shape, matrix) = (&checkpoint.shape, checkpoint.weight("blk.0.attn_q")?.format);
    let compiler = Compiler::new()
        .device(device)
        .define("Matrix", matrix.element)
        .define("BLOCK", matrix.block)
        .define("Embedding", checkpoint.weight("token_embd")?.format.element)
        .define("Head", checkpoint.head()?.format.element)
        .define("Gain", checkpoint.weight("output_norm")?.format.element)
        .define("WIDTH", shape.width)
        .define("FEED", shape.feed_width)
        .define("HEADS", shape.heads)
        .define("GROUPS", shape.groups)
        .define("HEAD", shape.head_width);
    Ok(compiler.bundle_source("llama.qn", include_str!("../llama.qn"))?)
}

impl Model {
    /// The cache has room for `capacity` tokens.
    pub fn new(
        kernel: Kernel,
        checkpoint: Checkpoint,
        capacity: usize,
        sampling: Sampling,
    ) -> Result<Self> {
        let device = kernel.device();
        let (shape, (partner, frequency)) = (&checkpoint.shape, partners(&checkpoint.rotation));
        let cache = [shape.layers, shape.groups, capacity, shape.head_width];
        let mut tensors = vec![
            ("partner", device.upload(&Tensor::from_slice([partner.len()], &partner)?)?),
            ("frequency", device.upload(&Tensor::from_slice([frequency.len()], &frequency)?)?),
            ("keys", device.zeros(Scalar::F16, cache)?),
            ("values", device.zeros(Scalar::F16, cache)?),
        ];
        let epsilon = shape.epsilon;
        tensors.extend(weights::bind(device, checkpoint)?);
        Ok(Self { kernel, tensors, epsilon, sampling })
    }

    /// Gives up to `most` tokens and their logits to `hear`, for as long as that wants more.
    /// Returns how long after the start each came.
    pub fn answer(
        &self,
        prompt: &[u32],
        most: usize,
        mut hear: impl FnMut(u32, &DeviceTensor) -> Result<bool>,
    ) -> Result<Vec<Duration>> {
        let (clock, mut times) = (Instant::now(), Vec::new());
        let (mut waiting, mut position) = (self.upload(prompt)?, 0);
        loop {
            let count = waiting.len().min(BATCH);
            let outputs = self.forward(&waiting.slice(0, ..count)?, position).launch()?;
            position += count;
            if count < waiting.len() {
                waiting = waiting.slice(0, count..)?;
                continue;
            }
            waiting = outputs.tensor("next")?.clone();
            let token = waiting.read()?.to_vec::<i32>()?[0];
            ensure!(token >= 0, "every logit is NaN, so the weights may be damaged");
            times.push(clock.elapsed());
            if !hear(token as u32, &outputs.tensor("logits")?)? || times.len() == most {
                return Ok(times);
            }
        }
    }

    /// What each stage takes for the first batch of a prompt, and for one token after it.
    pub fn profile(&self, prompt: &[u32]) -> Result<[Vec<StageTime>; 2]> {
        let batch = self.upload(&prompt[..prompt.len().min(BATCH)])?;
        let (_, whole) = self.forward(&batch, 0).profile()?;
        let (_, single) = self.forward(&batch.slice(0, ..1)?, batch.len() - 1).profile()?;
        Ok([whole, single])
    }

    fn upload(&self, tokens: &[u32]) -> quern::Result<DeviceTensor> {
        self.kernel.device().upload(&Tensor::from_fn([tokens.len()], |at| tokens[at] as i32)?)
    }

    fn forward<'a>(&'a self, tokens: &'a DeviceTensor, position: usize) -> Call<'a> {
        let call = self.kernel.call().arg("tokens", tokens).arg("start", position as i32);
        let call = self.tensors.iter().fold(call, |call, (name, tensor)| call.arg(name, tensor));
        let Sampling { temperature, min_p, seed } = self.sampling;
        let call = call.arg("temperature", temperature).arg("min_p", min_p).arg("seed", seed);
        call.arg("epsilon", self.epsilon)
    }
}

/// For each element of a head, the one that it turns with, and how fast. The first of a pair has the
/// opposite sign.
fn partners(Rotation { frequencies, is_interleaved }: &Rotation) -> (Vec<i32>, Vec<f32>) {
    let pairs = frequencies.len();
    let each = (0..2 * pairs).map(|element| {
        let (pair, partner) = match is_interleaved {
            true => (element / 2, element ^ 1),
            false => (element % pairs, (element + pairs) % (2 * pairs)),
        };
        (partner as i32, if element < partner { -frequencies[pair] } else { frequencies[pair] })
    });
    each.unzip()
}
