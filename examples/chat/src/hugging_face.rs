//! Opens a folder as Hugging Face lays it out: safetensors, beside a configuration and a tokeniser.

use std::collections::HashMap;
use std::f32::consts::TAU;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use safetensors::{SafeTensorError, SafeTensors};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::checkpoint::{Checkpoint, Format, Rotation, Shape, Weight, frequencies, map};
use crate::text::{Text, Tokeniser};

/// Parts of the tensors' names, and GGUF's for them.
const NAMES: [(&str, &str); 13] = [
    ("model.embed_tokens", "token_embd"),
    ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
];

#[derive(Deserialize)]
struct Config {
    model_type: String,
    hidden_act: Option<String>,
    num_hidden_layers: usize,
    hidden_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    intermediate_size: usize,
    max_position_embeddings: usize,
    sliding_window: Option<usize>,
    rms_norm_eps: f32,
    rope_theta: Option<f32>,
    #[serde(default, alias = "rope_parameters")]
    rope_scaling: Value,
    /// One token, or a list.
    #[serde(default)]
    eos_token_id: Value,
}

pub fn open(folder: &Path) -> Result<(Checkpoint, Text)> {
    let config: Config = json(folder, "config.json")?;
    let (kind, heads) = (&config.model_type, config.num_attention_heads);
    ensure!(kind == "llama" || kind == "mistral", "its architecture is `{kind}`, not `llama`");
    ensure!(config.hidden_act.as_ref().is_none_or(|it| it == "silu"), "its activation is not SiLU");
    let head_width = config.hidden_size.checked_div(heads).context("it has no heads")?;
    let shape = Shape {
        layers: config.num_hidden_layers,
        width: config.hidden_size,
        heads,
        groups: config.num_key_value_heads.unwrap_or(heads),
        head_width: config.head_dim.unwrap_or(head_width),
        feed_width: config.intermediate_size,
        // Within its window, a model that slides one is a Llama.
        context: config.sliding_window.unwrap_or(usize::MAX).min(config.max_position_embeddings),
        epsilon: config.rms_norm_eps,
    };
    let rotation = rotation(&config, shape.head_width)?;
    let mut checkpoint = Checkpoint { shape, rotation, files: Vec::new(), weights: HashMap::new() };
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == "safetensors") {
            add_file(&mut checkpoint, &path)?;
        }
    }
    ensure!(!checkpoint.files.is_empty(), "it has no safetensors");
    Ok((checkpoint, text(folder, &config)?))
}

fn add_file(checkpoint: &mut Checkpoint, path: &Path) -> Result<()> {
    use SafeTensorError::{HeaderTooSmall, InvalidHeaderLength, MetadataIncompleteBuffer};
    let file = map(path)?;
    let (header, metadata) = match SafeTensors::read_metadata(file.as_bytes()?) {
        Err(HeaderTooSmall | InvalidHeaderLength | MetadataIncompleteBuffer) => {
            bail!("`{}` is truncated", path.display())
        }
        other => other.with_context(|| format!("cannot read `{}`", path.display()))?,
    };
    for (name, info) in metadata.tensors() {
        let weight = Weight {
            file: checkpoint.files.len(),
            offset: size_of::<u64>() + header + info.data_offsets.0,
            format: Format::named(&info.dtype.to_string(), &name)?,
            shape: info.shape.clone(),
        };
        let name = NAMES.iter().fold(name, |name, (from, to)| name.replace(from, to));
        checkpoint.weights.insert(name, weight);
    }
    checkpoint.files.push(file);
    Ok(())
}

fn rotation(config: &Config, head_width: usize) -> Result<Rotation> {
    let scaling = &config.rope_scaling;
    let number = |key: &str| {
        scaling[key].as_f64().map(|it| it as f32).with_context(|| format!("it has no `{key}`"))
    };
    let base = config.rope_theta.or(number("rope_theta").ok()).unwrap_or(10_000.0);
    let stretch = |frequency: f32| match scaling["rope_type"].as_str().or(scaling["type"].as_str())
    {
        None | Some("default") => Ok(frequency),
        Some("linear") => Ok(frequency / number("factor")?),
        // Only the pairs that turn few times in the original context are slowed.
        Some("llama3") => {
            let turns = number("original_max_position_embeddings")? * frequency / TAU;
            let (few, many) = (number("low_freq_factor")?, number("high_freq_factor")?);
            let kept = ((turns - few) / (many - few)).clamp(0.0, 1.0);
            Ok(frequency * (kept + (1.0 - kept) / number("factor")?))
        }
        Some(other) => bail!("its positions are scaled by `{other}`, which is not supported"),
    };
    let frequencies = frequencies(base, head_width).map(stretch).collect::<Result<_>>()?;
    Ok(Rotation { frequencies, is_interleaved: false })
}

fn text(folder: &Path, config: &Config) -> Result<Text> {
    let tokeniser = tokenizers::from_str(&read(folder, "tokenizer.json")?)
        .map_err(|cause| anyhow!("cannot read `tokenizer.json`: {cause}"))?;
    let settings: Value = json(folder, "tokenizer_config.json")?;
    let template = match folder.join("chat_template.jinja").exists() {
        true => Some(read(folder, "chat_template.jinja")?),
        false => settings["chat_template"].as_str().map(String::from),
    };
    let marks = ["bos_token", "eos_token"].map(|key| {
        settings[key].as_str().or(settings[key]["content"].as_str()).unwrap_or_default().to_owned()
    });
    let listed = config.eos_token_id.as_array().into_iter().flatten().chain([&config.eos_token_id]);
    let listed = listed.filter_map(Value::as_u64).map(|it| it as u32);
    let ends = listed.chain(tokeniser.token_to_id(&marks[1])).collect();
    Ok(Text { tokeniser: Tokeniser::HuggingFace(tokeniser), template, marks, ends })
}

fn json<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<T> {
    serde_json::from_str(&read(folder, name)?).with_context(|| format!("cannot read `{name}`"))
}

fn read(folder: &Path, name: &str) -> Result<String> {
    let text = fs::read_to_string(folder.join(name));
    Ok(text.with_context(|| format!("cannot read `{name}`"))?.trim_start_matches('\u{feff}').into())
}
