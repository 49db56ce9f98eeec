//! Opens a GGUF file, which holds the configuration, the tokeniser and the weights.

use std::collections::HashMap;
use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use gguf_rs_lib::prelude::{GGUFError, GGUFFileReader};
use quern::Scalar;

use crate::checkpoint::{Checkpoint, Format, Rotation, Shape, Weight, frequencies, map};
use crate::text::{Text, Tokeniser};

pub fn open(path: &Path) -> Result<(Checkpoint, Text)> {
    let file = map(path)?;
    let bytes = file.as_bytes()?;
    ensure!(
        bytes.starts_with(b"GGUF"),
        "it is not a GGUF file; for safetensors, name their folder"
    );
    let gguf = match GGUFFileReader::new(Cursor::new(bytes)) {
        Err(GGUFError::UnexpectedEof | GGUFError::Io(_)) => bail!("it is truncated"),
        other => other?,
    };
    let metadata = gguf.metadata();
    let kind = metadata.get_string("general.architecture").unwrap_or("unnamed");
    ensure!(kind == "llama", "its architecture is `{kind}`, not `llama`");

    let number = |key: &str| metadata.get_f64(&format!("llama.{key}"));
    let size = |key: &str| {
        let size = metadata.get_u64(&format!("llama.{key}")).filter(|&it| it > 0);
        size.map(|it| it as usize).with_context(|| format!("it has no `llama.{key}`"))
    };
    let (width, heads) = (size("embedding_length")?, size("attention.head_count")?);
    let shape = Shape {
        layers: size("block_count")?,
        width,
        heads,
        groups: size("attention.head_count_kv").unwrap_or(heads),
        head_width: size("attention.key_length").unwrap_or(width / heads),
        feed_width: size("feed_forward_length")?,
        context: size("context_length")?,
        epsilon: number("attention.layer_norm_rms_epsilon").context("it has no epsilon")? as f32,
    };

    let mut weights = HashMap::new();
    for tensor in gguf.tensor_infos() {
        let weight = Weight {
            file: 0,
            offset: (gguf.tensor_data_offset() + tensor.data_offset()) as usize,
            format: Format::named(tensor.tensor_type().name(), tensor.name())?,
            shape: tensor.shape().dims().iter().rev().map(|&it| it as usize).collect(),
        };
        weights.insert(tensor.name().to_owned(), weight);
    }

    let turned = size("rope.dimension_count").unwrap_or(shape.head_width);
    ensure!(turned == shape.head_width, "only a part of each head is rotated");
    let stretch = match metadata.get_string("llama.rope.scaling.type") {
        None | Some("none") => 1.0,
        Some("linear") => number("rope.scaling.factor").unwrap_or(1.0) as f32,
        Some(other) => bail!("its positions are scaled by `{other}`, which is not supported"),
    };
    let stretches = match weights.get("rope_freqs.weight") {
        Some(table) => {
            let floats = file.slice(0, table.offset..)?.slice(0, ..4 * (turned / 2))?;
            floats.reinterpret(Scalar::F32)?.to_vec()?
        }
        None => vec![stretch; turned / 2],
    };
    let plain = frequencies(number("rope.freq_base").unwrap_or(10_000.0) as f32, turned);
    let frequencies = plain.zip(stretches).map(|(plain, stretch)| plain / stretch).collect();
    let rotation = Rotation { frequencies, is_interleaved: true };

    let template = metadata.get_string("tokenizer.chat_template").map(String::from);
    let ends = ["eos", "eot"].map(|it| metadata.get_u64(&format!("tokenizer.ggml.{it}_token_id")));
    let ends = ends.into_iter().flatten().map(|it| it as u32).collect();
    // Both crates hold the vocabulary.
    drop(gguf);
    let tokeniser = shimmytok::Tokenizer::from_bytes(bytes)?;
    let [first, last] = [tokeniser.bos_token(), tokeniser.eos_token()];
    let marks = [tokeniser.token_to_piece(first)?, tokeniser.token_to_piece(last)?];
    let text = Text { tokeniser: Tokeniser::Gguf(Box::new(tokeniser)), template, marks, ends };
    Ok((Checkpoint { shape, rotation, files: vec![file], weights }, text))
}
