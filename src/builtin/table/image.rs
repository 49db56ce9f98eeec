//! Image reads, writes and queries, with an overload for each shape of image.

use super::*;
use crate::builtin::ImageOperation::{Query, UnsampledRead, Write};
use crate::builtin::{Accuracy, Effect, ImageAccess, ImageQuery, ImageType, Kind};
use crate::types::Type;

const TEXELS: [(&str, Scalar); 4] = [("f", F32), ("i", I32), ("ui", U32), ("h", F16)];

pub(super) fn rows() -> Vec<Row> {
    TEXELS.map(read).into_iter().chain(TEXELS.map(write)).chain(queries()).collect()
}

fn read((suffix, texel): (&str, Scalar)) -> Row {
    const SUMMARY: &str = "The texel at the coordinates, which list the axes innermost first. \
        Without a sampler, a read outside the image is a fault.";
    let accuracy = if texel.is_float() { Accuracy::Formula } else { Accuracy::Exact };
    let mut row = Row::new(Kind::Image, format!("read_image{suffix}"), SUMMARY)
        .on_images(UnsampledRead(texel))
        .does(Effect::ImageRead)
        .within(accuracy)
        .faulting();
    for image in images_of(texel) {
        let (shape, colour) = (image.shape(), colour(image, texel));
        let (whole, real) = (coordinate(image, I32), coordinate(image, F32));
        let unsampled = match image.is_multisampled() {
            true => format!("{whole}, i32"),
            false => whole.to_string(),
        };
        row = row.opencl(format!("(ro|rw {shape}, {unsampled}) -> {colour}"), FIXED);
        if !is_sampled(image) {
            continue;
        }
        let sampled = [format!("sampler, {whole}"), format!("sampler, {real}")];
        for rest in &sampled {
            row = row.opencl(format!("(ro {shape}, {rest}) -> {colour}"), FIXED);
        }
        if texel == F16 {
            continue;
        }
        let gradient = Type::new(F32, image.dimensions().next_power_of_two());
        for level in ["f32".to_owned(), format!("{gradient}, {gradient}")] {
            row =
                row.opencl(format!("(ro|rw {shape}, sampler, {real}, {level}) -> {colour}"), FIXED);
        }
        for rest in [&unsampled].into_iter().chain(&sampled).filter(|_| image.kind().is_some()) {
            row = row.quern(format!("({shape}<{texel}>, {rest}) -> {colour}"), FIXED);
        }
    }
    row
}

fn write((suffix, texel): (&str, Scalar)) -> Row {
    const SUMMARY: &str = "Writes texel `c` at coordinates `b`. Outside the image, it is a fault.";
    let mut row = Row::new(Kind::Image, format!("write_image{suffix}"), SUMMARY)
        .on_images(Write(texel))
        .does(Effect::ImageWrite)
        .faulting();
    for image in images_of(texel).filter(|image| !image.is_multisampled()) {
        let (shape, at, colour) = (image.shape(), coordinate(image, I32), colour(image, texel));
        row = row.opencl(format!("(wo|rw {shape}, {at}, {colour})"), FIXED);
        if texel != F16 && is_sampled(image) {
            row = row.opencl(format!("(wo|rw {shape}, {at}, i32, {colour})"), FIXED);
        }
        if texel != F16 && image.kind().is_some() {
            row = row.quern(format!("(out {shape}<{texel}>, {at}, {colour})"), FIXED);
        }
    }
    row
}

#[rustfmt::skip]
fn queries() -> [Row; 9] {
    use ImageQuery::*;
    [
        query("width", Width, |_| Some("i32"), "The innermost extent."),
        query("height", Height, |image| (image.dimensions() > 1).then_some("i32"), "The number of rows."),
        query("depth", Depth, |image| (image.dimensions() > 2).then_some("i32"), "The number of slices."),
        query("dim", Dim, |image| [None, Some("i32x2"), Some("i32x4")][usize::from(image.dimensions()) - 1], "The width and height, and for a volume its depth and 0."),
        query("array_size", ArraySize, |image| image.is_array().then_some("size"), "The number of layers."),
        query("channel_data_type", ChannelDataType, |_| Some("i32"), "OpenCL's code for how a channel is stored, such as 0x10DE for `CL_FLOAT`."),
        query("channel_order", ChannelOrder, |_| Some("i32"), "OpenCL's code for the channels, such as 0x10B5 for `CL_RGBA`."),
        query("num_mip_levels", NumMipLevels, |image| is_sampled(image).then_some("i32"), ""),
        query("num_samples", NumSamples, |image| image.is_multisampled().then_some("i32"), ""),
    ]
}

/// `result` gives the result's type for each image that can be asked.
fn query(
    name: &str,
    query: ImageQuery,
    result: fn(ImageType) -> Option<&'static str>,
    summary: &'static str,
) -> Row {
    const READ_AS: Domain = Domain::of(&[F32, I32, U32]);
    let mut row = Row::new(Kind::Image, format!("get_image_{name}"), summary)
        .on_images(Query(query))
        .does(Effect::ImageRead);
    for image in ImageType::all(ImageAccess::ReadOnly) {
        let (shape, Some(result)) = (image.shape(), result(image)) else { continue };
        row = row.opencl(format!("(ro|wo|rw {shape}) -> {result}"), FIXED);
        if image.kind().is_some() && query != ImageQuery::NumMipLevels {
            let result = result.replace("size", "i32");
            row = row.quern(format!("({shape}<T>) -> {result}"), READ_AS);
            row = row.quern(format!("(out {shape}<T>) -> {result}"), READ_AS);
        }
    }
    row
}

fn images_of(texel: Scalar) -> impl Iterator<Item = ImageType> {
    ImageType::all(ImageAccess::ReadOnly).filter(move |image| {
        (texel == F32 || !image.is_depth()) && (texel != F16 || !image.is_multisampled())
    })
}

/// Whether it can have a sampler, and levels of detail.
fn is_sampled(image: ImageType) -> bool {
    !image.is_buffer() && !image.is_multisampled()
}

fn coordinate(image: ImageType, scalar: Scalar) -> Type {
    Type::new(scalar, (image.dimensions() + u8::from(image.is_array())).next_power_of_two())
}

fn colour(image: ImageType, texel: Scalar) -> Type {
    Type::new(texel, if image.is_depth() { 1 } else { 4 })
}
