//! Image reads, writes and queries, by the formulas of the OpenCL specification.

use super::array::{Array, CHANNELS};
use super::machine::{Item, Machine};
use super::memory::{Address, fold, outside};
use crate::error::Result;
use crate::ir::{Edge, ObjectKind};
use crate::types::{Addressing, Constant, Filter, Sampler, Scalar, Type};

/// One of the texels that a sample blends along one axis. `None` is the border.
#[derive(Clone, Copy)]
struct Tap {
    index: Option<i32>,
    weight: f64,
}

impl Machine<'_> {
    pub fn write_texel(
        &mut self,
        item: &mut Item,
        array: usize,
        at: &Constant,
        texel: &Constant,
    ) -> Result<()> {
        let (first, stored) =
            (Address { array, at: self.arrays[array].texel_at(at)? }, self.arrays[array].scalar);
        for (&bits, channel) in texel.lanes().iter().zip(0..) {
            self.write(item, first.plus(channel), encode(bits, texel.ty().scalar, stored))?;
        }
        Ok(())
    }
}

impl Array<'_> {
    pub fn read_texel(&self, sampler: Option<Sampler>, at: &Constant) -> Result<Constant> {
        let Some(sampler) = sampler else { return Ok(self.texel(Some(self.texel_at(at)?))) };
        let mut corners = vec![(Some(0), 1.0)];
        for axis in 0..self.elements.extents.len() {
            let taps = self.taps(sampler, axis, at);
            let stride = self.elements.strides[axis] as usize;
            corners = itertools::iproduct!(corners, taps.into_iter().flatten())
                .map(|((so_far, weight), tap)| {
                    let next =
                        so_far.zip(tap.index).map(|(at, index)| at + index as usize * stride);
                    (next, weight * tap.weight)
                })
                .collect();
        }
        if let [(only, _)] = corners[..] {
            return Ok(self.texel(only));
        }
        Ok(Constant::from_fn(self.texel_type(), |channel| {
            let of = |at| Scalar::F32.decode_float(self.texel(at).lanes()[channel]);
            Scalar::F32.encode_float(corners.iter().map(|&(at, weight)| weight * of(at)).sum())
        }))
    }

    pub fn query(&self, function: &str, ty: Type) -> Constant {
        const CL_RGBA: i32 = 0x10B5;
        let rank = self.elements.extents.len();
        let dimensions = rank - usize::from(self.has_layers());
        let size =
            |dimension| if dimension < dimensions { self.extent(rank - 1 - dimension) } else { 0 };
        let answer = |lane| match function.trim_start_matches("get_image_") {
            "width" => size(0),
            "height" => size(1),
            "depth" => size(2),
            "dim" => size(lane),
            "array_size" => self.extent(0),
            "channel_order" => CL_RGBA,
            "channel_data_type" => self.channel_type(),
            _ => unreachable!("`{function}` is no image query"),
        };
        Constant::from_fn(ty, |lane| Scalar::I32.encode_integer(answer(lane).into()))
    }

    /// OpenCL's `cl_channel_type`.
    fn channel_type(&self) -> i32 {
        match (self.scalar, self.data.element.scalar) {
            (Scalar::U8, Scalar::F32) => 0x10D2,
            (Scalar::U16, Scalar::F32) => 0x10D3,
            (Scalar::I8, _) => 0x10D7,
            (Scalar::I16, _) => 0x10D8,
            (Scalar::I32, _) => 0x10D9,
            (Scalar::U8, _) => 0x10DA,
            (Scalar::U16, _) => 0x10DB,
            (Scalar::U32, _) => 0x10DC,
            (Scalar::F16, _) => 0x10DD,
            _ => 0x10DE,
        }
    }

    fn has_layers(&self) -> bool {
        matches!(self.data.kind, ObjectKind::Image(kind, _) if kind.is_array())
    }

    /// Coordinates list the axes innermost first.
    fn coordinate(&self, at: &Constant, axis: usize) -> u64 {
        at.lanes()[self.elements.extents.len() - 1 - axis]
    }

    /// The first scalar of the texel at integer coordinates, which must be inside.
    fn texel_at(&self, at: &Constant) -> Result<usize> {
        self.elements.strides.iter().enumerate().try_fold(0, |so_far, (axis, &stride)| {
            match self.coordinate(at, axis) as i32 {
                index if (0..self.extent(axis)).contains(&index) => {
                    Ok(so_far + index as usize * stride as usize)
                }
                index => Err(outside(self, axis, index)),
            }
        })
    }

    fn texel_type(&self) -> Type {
        self.data.element.with_lanes(CHANNELS as u8)
    }

    fn texel(&self, at: Option<usize>) -> Constant {
        let ty = self.texel_type();
        Constant::from_fn(ty, |channel| {
            at.map_or(0, |at| decode(self.read(&[], at + channel), self.scalar, ty.scalar))
        })
    }

    fn taps(&self, sampler: Sampler, axis: usize, at: &Constant) -> [Option<Tap>; 2] {
        let (bits, extent) = (self.coordinate(at, axis), self.extent(axis));
        let tap = |edge, index: i32, weight: f32| {
            let inside = (0..extent).contains(&index).then_some(index);
            Some(Tap { index: inside.or_else(|| fold(edge, index, extent)), weight: weight.into() })
        };
        let is_layer = axis == 0 && self.has_layers();
        let edge = match sampler.addressing {
            _ if is_layer => Edge::Clamp,
            Addressing::Clamp => Edge::Fault,
            Addressing::Repeat => Edge::Wrap,
            Addressing::ClampToEdge | Addressing::MirroredRepeat => Edge::Clamp,
        };
        if !at.ty().scalar.is_float() {
            return [tap(edge, bits as i32, 1.0), None];
        }
        let given = match f32::from_bits(bits as u32) {
            given if given.is_nan() => -Sampler::FARTHEST,
            given => given.clamp(-Sampler::FARTHEST, Sampler::FARTHEST),
        };
        let pixels = match sampler.addressing {
            _ if is_layer => return [tap(edge, given.round_ties_even() as i32, 1.0), None],
            Addressing::Repeat => (given - given.floor()) * extent as f32,
            Addressing::MirroredRepeat => {
                (given - 2.0 * (0.5 * given).round_ties_even()).abs() * extent as f32
            }
            _ if sampler.normalized => given * extent as f32,
            _ => given,
        };
        if sampler.filter == Filter::Nearest {
            return [tap(edge, pixels.floor() as i32, 1.0), None];
        }
        let below = (pixels - 0.5).floor();
        let (index, share) = (below as i32, pixels - 0.5 - below);
        [tap(edge, index, 1.0 - share), tap(edge, index.saturating_add(1), share)]
    }
}

/// A stored channel as a kernel reads it. Integers read as floats run from 0 to 1.
fn decode(bits: u64, stored: Scalar, read: Scalar) -> u64 {
    match read.is_float() && stored.is_integer() {
        true => read.encode_float(bits as f64 / stored.limits().1 as f64),
        false => stored.convert(bits, read),
    }
}

fn encode(bits: u64, written: Scalar, stored: Scalar) -> u64 {
    if stored.is_float() {
        return written.convert(bits, stored);
    }
    let (least, greatest) = stored.limits();
    let value = match written.is_float() {
        true => (f32::from_bits(bits as u32) * greatest as f32).round_ties_even() as i128,
        false => written.decode_integer(bits),
    };
    stored.encode_integer(value.clamp(least, greatest))
}
