//! The network: which kernel runs on which weights. Nothing here waits, or reads from the device.

use std::path::Path;

use quern::{Device, Result, Tensor, TensorOf};

use crate::kernels::Kernels;

type Floats = TensorOf<f32>;

/// ResNet-18, with its weights on the device. Their shapes give the numbers of channels and classes.
pub struct Model {
    kernels: Kernels,
    stem: Conv,
    blocks: Vec<Block>,
    classifier: [Floats; 2],
}

struct Block {
    first: Conv,
    second: Conv,
    /// Present where the block halves the picture.
    downsample: Option<Conv>,
}

/// A convolution, with its batch normalisation folded in.
struct Conv {
    name: String,
    weight: Floats,
    bias: Floats,
}

impl Model {
    /// Reads an archive whose tensors have the names that torchvision and timm give them.
    pub fn load(device: &Device, kernels: &Kernels, file: &Path) -> Result<Self> {
        let read = |key: &str| Tensor::load(format!("{}:{key}", file.display()));
        let upload = |key: &str| device.share(read(key)?)?.typed();
        let conv = |name: String, norm: String| -> Result<Conv> {
            let weight = upload(&format!("{name}.weight"))?.with_layout("OIHW")?;
            let [gain, shift, mean, variance] = ["weight", "bias", "running_mean", "running_var"]
                .map(|part| upload(&format!("{norm}.{part}")));
            let (weight, bias) = kernels.fold(&weight, &gain?, &shift?, &mean?, &variance?)?;
            weight.mark_constant();
            Ok(Conv { name, weight, bias })
        };
        let block = |number: usize| -> Result<Block> {
            let conv = |name: &str, norm: &str| {
                let prefix = format!("layer{}.{}", number / 2 + 1, number % 2);
                conv(format!("{prefix}.{name}"), format!("{prefix}.{norm}"))
            };
            let halves = matches!(number, 2 | 4 | 6);
            Ok(Block {
                first: conv("conv1", "bn1")?,
                second: conv("conv2", "bn2")?,
                downsample: halves.then(|| conv("downsample.0", "downsample.1")).transpose()?,
            })
        };
        Ok(Self {
            kernels: kernels.clone(),
            stem: conv("conv1".into(), "bn1".into())?,
            blocks: (0..8).map(block).collect::<Result<_>>()?,
            classifier: [upload("fc.weight")?, upload("fc.bias")?],
        })
    }

    /// The logits of NHWC pictures. `launched` hears of each layer, and may wait for it.
    pub fn forward(
        &self,
        pictures: &Floats,
        mut launched: impl FnMut(&str, &Floats) -> Result<()>,
    ) -> Result<Floats> {
        const RELU: f32 = 0.0;
        const LINEAR: f32 = f32::NEG_INFINITY;
        let kernels = &self.kernels;
        let mut layer = |name: &str, y: Floats| launched(name, &y).map(|()| y);
        let conv = |x: &Floats, conv: &Conv, stride, floor| {
            kernels.conv(x, &conv.weight, &conv.bias, stride, floor)
        };

        let mut x = layer(&self.stem.name, conv(pictures, &self.stem, 2, RELU)?)?;
        x = layer("max_pool", kernels.max_pool(&x)?)?;
        for Block { first, second, downsample } in &self.blocks {
            let stride = if downsample.is_some() { 2 } else { 1 };
            let middle = layer(&first.name, conv(&x, first, stride, RELU)?)?;
            if let Some(downsample) = downsample {
                x = layer(&downsample.name, conv(&x, downsample, stride, LINEAR)?)?;
            }
            x = layer(&second.name, kernels.conv_add(&middle, &second.weight, &second.bias, &x)?)?;
        }
        x = layer("mean_pool", kernels.mean_pool(&x)?)?;
        let [weight, bias] = &self.classifier;
        layer("fc", kernels.dense(&x, weight, bias)?)
    }
}
