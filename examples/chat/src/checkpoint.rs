//! What a model's files hold, whichever format they have. Weights go by GGUF's names.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail};
use memmap2::MmapOptions;
use quern::{Scalar, Tensor};

pub struct Checkpoint {
    pub shape: Shape,
    pub rotation: Rotation,
    /// The bytes of each file.
    pub files: Vec<Tensor>,
    pub weights: HashMap<String, Weight>,
}

pub struct Shape {
    pub layers: usize,
    pub width: usize,
    pub heads: usize,
    /// The heads that have keys and values of their own.
    pub groups: usize,
    pub head_width: usize,
    pub feed_width: usize,
    pub context: usize,
    pub epsilon: f32,
}

/// How positions turn the pairs of a head's elements.
pub struct Rotation {
    /// For each pair, in radians a token.
    pub frequencies: Vec<f32>,
    /// Whether the pairs are neighbours, rather than half a head apart.
    pub is_interleaved: bool,
}

/// Where a tensor lies.
pub struct Weight {
    pub file: usize,
    pub offset: usize,
    pub format: Format,
    /// Outermost first, counting weights and not blocks.
    pub shape: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Format {
    /// Its type in `llama.qn`.
    pub element: &'static str,
    pub scalar: Scalar,
    /// The weights and the bytes in an element.
    pub block: usize,
    pub bytes: usize,
}

impl Format {
    /// The format that a file calls `name`, for the tensor `of`.
    pub fn named(name: &str, of: &str) -> Result<Self> {
        let (element, scalar, block, bytes) = match name {
            "F32" => ("f32", Scalar::F32, 1, 4),
            "F16" => ("f16", Scalar::F16, 1, 2),
            "BF16" => ("bf16", Scalar::BF16, 1, 2),
            "Q8_0" => ("Q8", Scalar::U8, 32, 34),
            "Q4_0" => ("Q4", Scalar::U8, 32, 18),
            _ => bail!("`{of}` is {name}, but only F32, F16, BF16, Q8_0 and Q4_0 are supported"),
        };
        Ok(Self { element, scalar, block, bytes })
    }
}

impl Checkpoint {
    pub fn weight(&self, name: &str) -> Result<&Weight> {
        let name = format!("{name}.weight");
        self.weights.get(&name).with_context(|| format!("the model has no `{name}`"))
    }

    /// The matrix that gives the logits. A small model uses its embedding again.
    pub fn head(&self) -> Result<&Weight> {
        self.weight("output").or_else(|_| self.weight("token_embd"))
    }
}

/// The frequencies of a head's pairs, before any scaling.
pub fn frequencies(base: f32, head_width: usize) -> impl Iterator<Item = f32> {
    (0..head_width / 2).map(move |pair| base.powf(-2.0 * pair as f32 / head_width as f32))
}

/// A file's bytes, of which only those that are used are read.
pub fn map(path: &Path) -> Result<Tensor> {
    // SAFETY: the mapping is private, and nothing may change a model's file while it is in use.
    let mapped = File::open(path).and_then(|file| unsafe { MmapOptions::new().map_copy(&file) });
    Ok(Tensor::from_memory(mapped.with_context(|| format!("cannot read `{}`", path.display()))?)?)
}
