//! Whatever can be indexed: tensors, images, tables, and local and private arrays.

use itertools::Itertools;

use super::race::History;
use crate::error::{Result, error};
use crate::ir::ObjectData;
use crate::plan::{Bound, Elements};
use crate::tensor::{Tensor, read_bits, write_bits};
use crate::types::{Scalar, View};

pub struct Array<'a> {
    pub data: &'a ObjectData,
    /// How scalars are stored, which for an image need not be as they are read.
    pub scalar: Scalar,
    pub elements: Elements,
    scalars: Scalars<'a>,
    /// Present if iterations or work-items could race on it.
    pub history: Option<History>,
}

pub enum Scalars<'a> {
    Input(&'a [u8]),
    Output(&'a mut [u8]),
    Owned(Box<[u8]>),
    Table(&'a [u64]),
    /// In each work-item's registers, from this one on.
    Registers(usize),
}

pub const CHANNELS: usize = 4;

impl<'a> Array<'a> {
    pub fn argument(data: &'a ObjectData, bound: &Bound, tensor: &'a mut Tensor) -> Self {
        let elements = match bound {
            Bound::Tensor { elements, .. } => elements.clone(),
            Bound::Image { extents, .. } => packed(extents.clone(), CHANNELS),
            Bound::Value(_) | Bound::Sampler(_) => unreachable!("only arrays have memory"),
        };
        let (scalar, history) =
            (tensor.scalar(), data.is_writable().then(|| History::new(tensor.capacity())));
        let scalars = match data.is_writable() {
            true => Scalars::Output(tensor.buffer_mut()),
            false => Scalars::Input(tensor.buffer()),
        };
        Self { data, scalar, elements, scalars, history }
    }

    pub fn packed(data: &'a ObjectData, extents: Vec<usize>, scalars: Scalars<'a>) -> Self {
        let elements = packed(extents, data.element.lanes.into());
        Self { data, scalar: data.element.scalar, elements, scalars, history: None }
    }

    /// A scratch tensor or a local array.
    pub fn zeroed(data: &'a ObjectData, extents: Vec<usize>) -> Result<Self> {
        let (name, element) = (&data.name, data.element);
        let view = View::packed(element.scalar, [&extents[..], &[element.lanes.into()]].concat())
            .map_err(|error| error.about(format_args!("`{name}`")))?;
        let bytes = view.len() * element.scalar.size();
        let memory = bytemuck::try_zeroed_slice_box(bytes)
            .map_err(|()| error!(Data, "not enough memory for `{name}` ({bytes} bytes)"))?;
        let history = Some(History::new(view.len()));
        Ok(Self { history, ..Self::packed(data, extents, Scalars::Owned(memory)) })
    }

    pub fn extent(&self, axis: usize) -> i32 {
        self.elements.extents[axis] as i32
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.elements.extents.iter().product()
    }

    /// Where the scalar is that comes at this position in row-major order.
    pub fn address(&self, position: usize) -> usize {
        let Elements { extents, strides, offset } = &self.elements;
        let lanes = usize::from(self.data.element.lanes);
        let (mut at, mut rest) = (offset + position % lanes, position / lanes);
        for (extent, stride) in extents.iter().zip(strides).rev() {
            at = at.wrapping_add_signed((rest % extent) as isize * stride);
            rest /= extent;
        }
        at
    }

    #[inline]
    pub fn read(&self, registers: &[u64], at: usize) -> u64 {
        let size = self.scalar.size();
        let bytes: &[u8] = match &self.scalars {
            Scalars::Input(bytes) => bytes,
            Scalars::Output(bytes) => bytes,
            Scalars::Owned(bytes) => bytes,
            Scalars::Table(bits) => return bits[at],
            Scalars::Registers(first) => return registers[first + at],
        };
        read_bits(&bytes[at * size..][..size])
    }

    #[inline]
    pub fn write(&mut self, registers: &mut [u64], at: usize, bits: u64) {
        let size = self.scalar.size();
        let bytes: &mut [u8] = match &mut self.scalars {
            Scalars::Output(bytes) => bytes,
            Scalars::Owned(bytes) => bytes,
            Scalars::Registers(first) => return registers[*first + at] = bits,
            Scalars::Input(_) | Scalars::Table(_) => unreachable!("the checker refuses the write"),
        };
        write_bits(bits, &mut bytes[at * size..][..size]);
    }

    /// The element that holds a scalar, as source would index it: `y[2, 5]`.
    pub fn describe(&self, at: usize) -> String {
        let Elements { extents, strides, offset } = &self.elements;
        // Measured from the lowest address, each axis is one digit, since no elements overlap.
        let last = |axis: usize| extents[axis] - 1;
        let backwards = (0..extents.len()).filter(|&axis| strides[axis] < 0);
        let mut rest = at
            + backwards.map(|axis| last(axis) * strides[axis].unsigned_abs()).sum::<usize>()
            - offset;
        let mut indices = vec![0; extents.len()];
        for axis in (0..extents.len()).sorted_by_key(|&axis| strides[axis].abs()).rev() {
            let steps = rest.checked_div(strides[axis].unsigned_abs()).unwrap_or(0).min(last(axis));
            rest -= steps * strides[axis].unsigned_abs();
            indices[axis] = if strides[axis] < 0 { last(axis) - steps } else { steps };
        }
        format!("{}[{}]", self.data.name, indices.iter().format(", "))
    }
}

fn packed(extents: Vec<usize>, lanes: usize) -> Elements {
    let stride =
        |axis| extents[axis + 1..].iter().fold(lanes, |a, &b| a.saturating_mul(b)) as isize;
    Elements { strides: (0..extents.len()).map(stride).collect(), extents, offset: 0 }
}
