//! Shows the files' bytes to the kernel as tensors, where they lie.

use std::mem;

use anyhow::{Result, bail, ensure};
use quern::{Device, DeviceTensor, Tensor};

use crate::checkpoint::{Checkpoint, Weight};

/// The kernel's parameters that have a part for each layer, and the names of those parts.
const STACKS: [(&str, &str); 9] = [
    ("attention_gain", "attn_norm"),
    ("query", "attn_q"),
    ("key", "attn_k"),
    ("value", "attn_v"),
    ("output", "attn_output"),
    ("feed_gain", "ffn_norm"),
    ("gate", "ffn_gate"),
    ("up", "ffn_up"),
    ("down", "ffn_down"),
];

/// The arguments that are weights, by name.
pub fn bind(
    device: &Device,
    mut checkpoint: Checkpoint,
) -> Result<Vec<(&'static str, DeviceTensor)>> {
    if let Some(bias) = checkpoint.weights.keys().filter(|name| name.ends_with(".bias")).min() {
        bail!("the model has `{bias}`, but a Llama has no biases");
    }
    let files = mem::take(&mut checkpoint.files).into_iter().map(|file| device.share(file));
    let files = Files(files.collect::<Result<_, _>>()?);

    let part = |layer: usize, name: &str| checkpoint.weight(&format!("blk.{layer}.{name}"));
    let layers = 0..checkpoint.shape.layers;
    // Files are often in the order of their names, with layer 10 before layer 2.
    let mut order = Vec::from_iter(layers.clone());
    order.sort_by_key(|&layer| part(layer, "attn_q").map(|it| (it.file, it.offset)).ok());
    let places = layers.filter_map(|layer| order.iter().position(|&it| it == layer));
    let places = Vec::from_iter(places.map(|it| it as i32));

    let mut arguments = vec![
        ("places", device.upload(&Tensor::from_slice([places.len()], &places)?)?),
        ("embedding", files.view(checkpoint.weight("token_embd")?)?),
        ("head_gain", files.view(checkpoint.weight("output_norm")?)?),
        ("head", files.view(checkpoint.head()?)?),
    ];
    for (parameter, name) in STACKS {
        let parts = order.iter().map(|&layer| part(layer, name)).collect::<Result<Vec<_>>>()?;
        arguments.push((parameter, files.stack(name, &parts)?));
    }
    Ok(arguments)
}

struct Files(Vec<DeviceTensor>);

impl Files {
    /// A block is a struct, and so binds as a last axis of bytes.
    fn view(&self, Weight { file, offset, format, shape }: &Weight) -> Result<DeviceTensor> {
        let mut shape = shape.clone();
        if let Some(last) = shape.last_mut().filter(|_| format.block > 1) {
            *last /= format.block;
            shape.push(format.bytes);
        }
        let size = shape.iter().product::<usize>() * format.scalar.size();
        let bytes = self.0[*file].slice(0, *offset..offset + size)?;
        Ok(bytes.reinterpret(format.scalar)?.reshape(shape)?)
    }

    /// One tensor with an axis for the layers. It is a view if they are evenly spaced in one file.
    fn stack(&self, name: &str, parts: &[&Weight]) -> Result<DeviceTensor> {
        let is_alike = |a: &&Weight, b: &&Weight| (a.format, &a.shape) == (b.format, &b.shape);
        ensure!(
            parts.chunk_by(is_alike).count() == 1,
            "the layers' `{name}` differ in type or shape"
        );
        let views = parts.iter().map(|it| self.view(it)).collect::<Result<Vec<_>>>()?;
        let (first, shape) = (&views[0], [&[views.len()], views[0].shape()].concat());
        let distance = |view: &DeviceTensor| view.offset() as isize - first.offset() as isize;
        let stride = views.get(1).map_or(0, distance);
        let is_even = (0..).zip(&views).all(|(place, it)| distance(it) == place * stride);
        if is_even && parts.iter().all(|it| it.file == parts[0].file) {
            let strides = [&[stride], first.strides()].concat();
            return Ok(first.with_strides(shape, strides, first.offset())?);
        }
        eprintln!("note: `{name}` is copied, since its layers are not evenly spaced in one file");
        let stack = first.device().zeros(first.scalar(), shape)?;
        for (place, view) in views.iter().enumerate() {
            stack.select(0, place)?.write(&view.read()?)?;
        }
        Ok(stack)
    }
}
