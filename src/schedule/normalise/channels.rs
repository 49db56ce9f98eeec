//! Takes a tensor such as `u8[H, W, 3]` for one of vectors, `u8x3[H, W]`.
//!
//! So short an axis would leave most lanes idle. With it out of the way, the axis before it can be
//! vectorised, wherever the data is interleaved with no gaps.

use std::mem;
use std::ops::{Range, RangeInclusive};

use itertools::Itertools;

use crate::analysis::variation::{Pattern, Variation};
use crate::ir::{
    Access, Block, Builder, Edge, Function, Index, Instruction, Lane, Object, ObjectKind, Op, Value,
};
use crate::schedule::jam::{jam, numbered};
use crate::schedule::nest::Nest;
use crate::schedule::vectorise::{Width, is_lanewise, vectorise};
use crate::types::{Formula, Operator, Scalar, Symbol};

const CHANNELS: RangeInclusive<i128> = 2..=4;

/// A tensor, and the tensor of vectors that stands in for it while the nest is scheduled.
#[derive(Clone)]
pub struct Pixels {
    tensor: Object,
    pub stand_in: Object,
}

/// `None` if the nest has no such tensor. With `may_keep_whole`, what is done alike to every channel
/// is done to the pixel.
pub fn interleave(nest: &Nest, may_keep_whole: bool) -> Option<Nest> {
    let tensors = nest.body.free_objects().into_iter();
    let tensors = tensors.filter(|&it| channels(&nest.function, it).is_some()).collect_vec();
    tensors.first().filter(|_| nest.temporaries.is_empty())?;
    let mut nest = without_channel_axis(nest.clone(), &tensors, may_keep_whole)?;
    nest.pixels = tensors.into_iter().filter_map(|it| Pixels::substitute(&mut nest, it)).collect();
    nest.simplify();
    (!nest.pixels.is_empty()).then_some(nest)
}

fn channels(function: &Function, object: Object) -> Option<u8> {
    let data = &function[object];
    let [_, .., last] = data.extents[..] else { return None };
    let is_plain = !data.element.is_vector() && data.element.scalar != Scalar::Bool;
    let count = function.as_integer(last).filter(|count| CHANNELS.contains(count))?;
    (data.may_be_packed() && is_plain).then_some(count as u8)
}

/// Writes out any short axis that goes through the channels. `None` if a hint names that axis.
fn without_channel_axis(mut nest: Nest, tensors: &[Object], may_keep_whole: bool) -> Option<Nest> {
    let accesses = nest.body.walk().filter_map(|instruction| instruction.op.access());
    let lasts =
        accesses.filter(|it| tensors.contains(&it.object)).filter_map(|it| it.indices.last());
    let lasts = lasts.map(|index| index.value).collect_vec();
    let found = nest.axes.iter().enumerate().find_map(|(position, axis)| {
        let count = axis.constant_count().filter(|&count| CHANNELS.contains(&count.into()))?;
        (axis.start == 0.into() && lasts.contains(&axis.index)).then_some((position, count))
    });
    let Some((position, count)) = found else { return Some(nest) };
    if nest
        .hints
        .iter()
        .any(|hint| hint.variable.as_deref() == Some(nest.name(nest.axes[position].index)))
    {
        return None;
    }
    let (index, body) = (nest.axes.remove(position).index, mem::take(&mut nest.body));
    let mut builder = Builder::new(&mut nest.function, nest.span);
    if may_keep_whole && treats_channels_alike(&builder, &body, index, count as u8) {
        let (first, width) = (builder.i32(0), Width { lanes: count as u8, aligned: false });
        builder.define(index, Op::Copy(first));
        let whole = vectorise(&mut builder, body, index, width, &[]);
        builder.append(whole);
    } else {
        let copies = numbered(&mut builder, index, count);
        jam(&mut builder, body, index, copies);
    }
    nest.body = builder.finish();
    nest.live.retain(|sum| sum.coefficient(&index) == 0);
    nest.simplify();
    Some(nest)
}

/// Whether an axis only picks the channel of each pixel, and the same is done to all. The channels
/// then need never be parted.
fn treats_channels_alike(function: &Function, body: &Block, axis: Value, count: u8) -> bool {
    let variation = Variation::along(function, body, axis);
    body.walk().filter(|it| !variation.is_shared(it)).all(|instruction| {
        let is_scalar = |value| !function.ty(value).is_vector();
        let is_alike = match &instruction.op {
            Op::Load(access) | Op::Store(access, _) if !function[access.object].is_variable() => {
                channels(function, access.object) == Some(count)
                    && access.indices.last() == Some(&Index { value: axis, edge: Edge::Inside })
                    && instruction.uses().filter(|&it| it == axis).count() == 1
                    && variation.pattern(access) == Pattern::Run(1)
            }
            _ if instruction.uses().contains(&axis) => false,
            Op::Load(_) | Op::Store(..) | Op::Declare { .. } | Op::Accumulate(_) | Op::Copy(_) => {
                true
            }
            _ => is_lanewise(function, instruction),
        };
        is_alike && instruction.uses().chain(instruction.result).all(is_scalar)
    })
}

impl Pixels {
    /// Succeeds if the nest only reads known channels of a tensor, or only writes one whole pixel.
    fn substitute(nest: &mut Nest, tensor: Object) -> Option<Self> {
        let (function, count) = (&nest.function, channels(&nest.function, tensor)?);
        let uses = nest.body.walk().filter(|it| it.op.objects().contains(&&tensor)).collect_vec();
        let places: Vec<_> = uses.iter().map(|it| split(function, it)).collect::<Option<_>>()?;
        let is_read = uses.iter().all(|it| matches!(it.op, Op::Load(_)));
        let is_store = |it: &&Instruction| matches!(&it.op, Op::Store(access, _) if access.object == tensor && access.is_inside());
        let is_written = nest.body.instructions.iter().filter(is_store).count() == uses.len()
            && places.iter().map(|(pixel, _)| pixel).all_equal()
            && places.iter().flat_map(|(_, channels)| channels.clone()).sorted().eq(0..count);
        if !(is_read && places.iter().all(|(_, channels)| channels.end <= count) || is_written) {
            return None;
        }
        let mut data = function[tensor].clone();
        data.extents.pop();
        data.element.lanes = count;
        let pixels = Self { tensor, stand_in: nest.function.add_object(data) };
        let body = mem::take(&mut nest.body);
        nest.body = pixels.redirect(&mut Builder::new(&mut nest.function, nest.span), body);
        Some(pixels)
    }

    fn redirect(&self, builder: &mut Builder, body: Block) -> Block {
        let mut written = vec![None; builder[self.stand_in].element.lanes.into()];
        builder.rewrite(body, &mut |builder, instruction| {
            let place =
                split(builder, &instruction).filter(|(pixel, _)| pixel.object == self.tensor);
            let Some((pixel, channels)) = place else { return builder.push(instruction) };
            let mut pixel = Access { object: self.stand_in, ..pixel };
            for index in &mut pixel.indices {
                if let Edge::Fill(fill) = &mut index.edge {
                    *fill = builder.splat(*fill, written.len() as u8);
                }
            }
            if let Op::Store(_, value) = instruction.op {
                for (channel, index) in channels.zip(0..) {
                    written[usize::from(channel)] = Some(Lane { of: value, index });
                }
                if let Some(all) = written.iter().copied().collect::<Option<Vec<_>>>() {
                    let whole = builder.lanes(all);
                    builder.store(pixel, whole);
                }
            } else {
                let of = builder.load(pixel);
                let op = Op::Lanes(channels.map(|index| Lane { of, index }).collect());
                builder.push(Instruction { op, ..instruction });
            }
        })
    }

    /// Has the kernel move the same runs of the tensor itself, and gives the condition that they
    /// are contiguous.
    pub fn restore(&self, function: &mut Function) -> Option<Formula> {
        function.rewrite(|builder, mut instruction| {
            if let Some(access) =
                instruction.op.access_mut().filter(|it| it.object == self.stand_in)
            {
                access.object = self.tensor;
                for index in &mut access.indices {
                    if let Edge::Fill(fill) = &mut index.edge {
                        *fill = builder.lane(*fill, 0);
                    }
                }
                access.indices.push(Index { value: builder.i32(0), edge: Edge::Inside });
            }
            builder.push(instruction);
        });
        let data = &function[self.stand_in];
        let stride = Formula::from(Symbol::Stride { stride: 1, of: data.name.clone() });
        let is_packed = stride.apply(Operator::Eq, i64::from(data.element.lanes));
        (data.kind != ObjectKind::Scratch).then_some(is_packed)
    }
}

/// The pixel and the channels of a load or a store, if those are constants.
fn split(function: &Function, instruction: &Instruction) -> Option<(Access, Range<u8>)> {
    let lanes = function.ty(instruction.moved()?).lanes;
    let mut pixel = instruction.op.access().filter(|it| it.skip == 0)?.clone();
    let channel = pixel.indices.pop().filter(|index| index.edge == Edge::Inside)?;
    let first = u8::try_from(function.as_integer(channel.value)?).ok()?;
    Some((pixel, first..first.checked_add(lanes)?))
}
