//! Streams a language model's answer to a prompt. The model itself is `llama.qn`.

mod checkpoint;
mod gguf;
mod hugging_face;
mod model;
mod text;
mod weights;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use quern::{Bundle, Device, StageTime};

use checkpoint::Checkpoint;
use model::{Model, Sampling};

/// Streams a language model's answer to a prompt.
#[derive(Parser)]
struct Arguments {
    prompt: String,
    /// A GGUF file, or a Hugging Face folder with safetensors, config.json and tokenizer.json.
    #[arg(long)]
    model: PathBuf,
    /// Continues the prompt as it is, without the model's template for chats.
    #[arg(long)]
    raw: bool,
    /// The most tokens in the answer.
    #[arg(long, default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..))]
    tokens: u32,
    /// Goes on past the token that ends an answer.
    #[arg(long)]
    endless: bool,
    #[command(flatten)]
    sampling: Sampling,
    /// Keeps the kernels in this file, built for this model and device, so that later runs start at once.
    #[arg(long)]
    bundle: Option<PathBuf>,
    /// Saves the prompt's tokens, and each of the answer's with its logits, as JSON.
    #[arg(long)]
    trace: Option<PathBuf>,
    /// Times the same answer this many more times, when nothing is left to build or load.
    #[arg(long, default_value_t = 0)]
    runs: usize,
    /// Then shows what each stage takes, for the prompt and for one token.
    #[arg(long)]
    stages: bool,
}

fn main() -> ExitCode {
    chat(&Arguments::parse()).map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn chat(arguments: &Arguments) -> Result<()> {
    arguments.sampling.check()?;
    let (start, path) = (Instant::now(), &arguments.model);
    let (checkpoint, text) =
        if path.is_dir() { hugging_face::open(path) } else { gguf::open(path) }
            .with_context(|| format!("cannot use `{}`", path.display()))?;
    let prompt = text.prompt(&arguments.prompt, arguments.raw)?;
    let (length, context) = (prompt.len(), checkpoint.shape.context);
    ensure!(length > 0, "the prompt is empty");
    ensure!(
        length <= context,
        "the prompt has {length} tokens, but the model's context is {context}"
    );
    // The last token of an answer never enters the cache.
    let most = (context - length + 1).min(arguments.tokens as usize);

    let device = Device::open()?;
    let kernel = device.load(&bundle(arguments, &checkpoint, &device)?)?.kernel("forward")?;
    let model = Model::new(kernel, checkpoint, length + most - 1, arguments.sampling)?;
    let goes_on = |token| arguments.endless || !text.ends.contains(&token);

    let (mut stream, mut steps, ready) = (text.stream(), Vec::new(), start.elapsed());
    let times = model.answer(&prompt, most, |token, logits| {
        if arguments.trace.is_some() {
            steps.push((token, logits.read()?.to_vec::<f32>()?));
        }
        show(&stream.push(token)?)?;
        Ok(goes_on(token))
    })?;
    show(&(stream.finish()? + "\n"))?;
    eprintln!("\nfirst token after {:.2?} on {}", ready + times[0], device.info().name);
    report(length, &times);
    for _ in 0..arguments.runs {
        report(length, &model.answer(&prompt, most, |token, _| Ok(goes_on(token)))?);
    }
    if arguments.stages {
        model.profile(&prompt)?.iter().for_each(|stages| report_stages(stages));
    }
    if let Some(file) = &arguments.trace {
        let trace = serde_json::json!({ "prompt": prompt, "steps": steps });
        fs::write(file, trace.to_string())
            .with_context(|| format!("cannot write `{}`", file.display()))?;
    }
    Ok(())
}

fn bundle(arguments: &Arguments, checkpoint: &Checkpoint, device: &Device) -> Result<Bundle> {
    let Some(file) = &arguments.bundle else { return model::compile(checkpoint, device) };
    if file.exists() {
        return Ok(Bundle::load(file)?);
    }
    eprintln!("building every kernel into `{}`", file.display());
    let mut bundle = model::compile(checkpoint, device)?;
    device.precompile(&mut bundle)?;
    bundle.save(file)?;
    Ok(bundle)
}

fn show(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes())?;
    io::stdout().flush()
}

/// `times` has when each token of the answer came.
fn report(prompt: usize, times: &[Duration]) {
    let rate = |tokens: usize, time: Duration| {
        format!("{tokens} tokens at {:.1} a second", tokens as f64 / time.as_secs_f64())
    };
    let answer = match times {
        [first, .., last] => format!(", then {}", rate(times.len() - 1, *last - *first)),
        _ => String::new(),
    };
    eprintln!("prompt of {}{answer}", rate(prompt, times[0]));
}

fn report_stages(stages: &[StageTime]) {
    eprintln!("\n      ms  launches  line  stage");
    for StageTime { elapsed, dispatches, line, label, variant, .. } in stages {
        let milliseconds = 1e3 * elapsed.as_secs_f64();
        eprintln!("{milliseconds:8.3}  {dispatches:8}  {line:4}  {label} ({variant})");
    }
}
