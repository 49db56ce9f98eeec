//! PNG and JPEG pictures, as height by width by channels. Grey ones have no axis of channels.

use std::io::{Cursor, Read, Write};

use image::codecs::jpeg::{JpegDecoder, JpegEncoder};
use image::codecs::png::{PngDecoder, PngEncoder};
use image::metadata::Orientation;
use image::{ColorType, ImageDecoder, ImageEncoder};

use super::{Cause, Format, damaged};
use crate::error::{Result, bail};
use crate::tensor::Tensor;
use crate::types::{Scalar, View};

/// Deflate shrinks by at most 1032 times, and one bit of a palette picture becomes four bytes.
const GREATEST_EXPANSION: u64 = 1032 * 32;
const JPEG_QUALITY: u8 = 95;

pub fn read(reader: &mut dyn Read, format: Format) -> Result<Tensor> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).map_err(damaged)?;
    let length = bytes.len() as u64;
    if format == Format::Png {
        return decode(PngDecoder::new(Cursor::new(bytes)).map_err(damaged)?, length);
    }
    if !jpeg_ends(&bytes) {
        bail!(Data, "it is cut short: the JPEG data has no end marker");
    }
    decode(JpegDecoder::new(Cursor::new(bytes)).map_err(damaged)?, length)
}

fn decode(mut decoder: impl ImageDecoder, file_bytes: u64) -> Result<Tensor> {
    let ((width, height), colour) = (decoder.dimensions(), decoder.color_type());
    if decoder.total_bytes() / GREATEST_EXPANSION > file_bytes {
        bail!(Data, "it is cut short: {file_bytes} bytes cannot hold {width} by {height} pixels");
    }
    let channels = colour.channel_count();
    let scalar = if colour.bytes_per_pixel() == channels { Scalar::U8 } else { Scalar::U16 };
    let mut shape = vec![height as usize, width as usize];
    shape.extend((channels > 1).then_some(usize::from(channels)));
    let mut tensor = Tensor::zeros(scalar, shape)?;
    let orientation = decoder.orientation().map_err(damaged)?;
    decoder.read_image(tensor.buffer_mut()).map_err(damaged)?;
    upright(tensor, orientation)
}

/// The picture as a viewer shows it. Cameras store the sensor's rows, and note how it was held.
fn upright(mut picture: Tensor, orientation: Orientation) -> Result<Tensor> {
    let (is_transposed, reversed_axes): (_, &[_]) = match orientation {
        Orientation::NoTransforms => (false, &[]),
        Orientation::FlipVertical => (false, &[0]),
        Orientation::FlipHorizontal => (false, &[1]),
        Orientation::Rotate180 => (false, &[0, 1]),
        Orientation::Rotate90FlipH => (true, &[]),
        Orientation::Rotate270 => (true, &[0]),
        Orientation::Rotate90 => (true, &[1]),
        Orientation::Rotate270FlipH => (true, &[0, 1]),
    };
    if is_transposed {
        picture = picture.permute(&[1, 0, 2][..picture.shape().len()])?;
    }
    reversed_axes.iter().try_fold(picture, |it, &axis| it.step_by(axis, -1))?.to_packed()
}

/// Whether an end marker follows the first scan. The decoder would paint what is missing grey.
fn jpeg_ends(bytes: &[u8]) -> bool {
    let mut rest = &bytes[2..];
    // Segments are skipped by their lengths, since one may hold a whole thumbnail.
    loop {
        rest = match *rest {
            [0xff, 0xda, ..] => return rest.windows(2).any(|pair| pair == [0xff, 0xd9]),
            [0xff, 0xc0..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default()
            }
            [_, ..] => &rest[1..],
            [] => return false,
        };
    }
}

pub fn write(writer: &mut dyn Write, tensor: &Tensor, format: Format) -> Result<(), Cause> {
    let colour = colour_of(tensor.view(), format)?;
    let [height, width] = [0, 1].map(|axis| u32::try_from(tensor.shape()[axis]));
    let (height, width) = (height?, width?);
    if format == Format::Png {
        let encoder = PngEncoder::new(writer);
        return Ok(encoder.write_image(tensor.as_bytes()?, width, height, colour.into())?);
    }
    let (mut pixels, mut colour) = (tensor.clone(), colour);
    if colour.has_alpha() {
        let alpha = usize::from(colour.channel_count()) - 1;
        if tensor.select(2, alpha)?.bits().any(|alpha| alpha != 255) {
            return Err("some pixels are not opaque, which a JPEG cannot show; use .png".into());
        }
        pixels = tensor.slice(2, ..alpha)?.to_packed()?;
        colour = if colour.has_color() { ColorType::Rgb8 } else { ColorType::L8 };
    }
    let encoder = JpegEncoder::new_with_quality(writer, JPEG_QUALITY);
    Ok(encoder.write_image(pixels.as_bytes()?, width, height, colour.into())?)
}

pub fn colour_of(view: &View, format: Format) -> Result<ColorType> {
    use ColorType::*;
    let colours = match (view.scalar, format) {
        (Scalar::U8, _) => [L8, La8, Rgb8, Rgba8],
        (Scalar::U16, Format::Png) => [L16, La16, Rgb16, Rgba16],
        (_, Format::Png) => bail!(Data, "{format} holds u8 or u16, found {view}"),
        _ => bail!(Data, "{format} holds u8, found {view}"),
    };
    match view.shape[..] {
        [(1..), (1..)] => Ok(colours[0]),
        [(1..), (1..), channels @ 1..=4] => Ok(colours[channels - 1]),
        _ => bail!(Data, "{format} is height by width by 1 to 4 channels, found {view}"),
    }
}

impl Tensor {
    /// A picture from [`read`] with at least three or four channels: grey is repeated for red,
    /// green and blue, and a missing alpha is opaque. An alpha that it has is kept.
    pub(crate) fn widen_picture(&self, wanted: usize) -> Result<Self> {
        let channels = self.shape().get(2).copied().unwrap_or(1);
        let (wanted, size) = (if channels % 2 == 0 { 4 } else { wanted }, self.scalar().size());
        if channels == wanted {
            return Ok(self.clone());
        }
        let sources = [[0, 0, 0, 4], [0, 0, 0, 1], [0, 1, 2, 4]][channels - 1];
        let mut wide = Self::zeros(self.scalar(), [self.shape()[0], self.shape()[1], wanted])?;
        let pixels = self.as_bytes()?.chunks_exact(channels * size);
        for (target, pixel) in wide.buffer_mut().chunks_exact_mut(wanted * size).zip(pixels) {
            for (target, source) in target.chunks_exact_mut(size).zip(sources) {
                let opaque = &[0xff; 2][..size];
                target.copy_from_slice(
                    pixel.get(source * size..(source + 1) * size).unwrap_or(opaque),
                );
            }
        }
        Ok(wide)
    }
}
