//! Tensors of structs, which are taken apart into a tensor for each field while a kernel runs.

use std::ops::Range;

use itertools::Itertools;

use super::array::{Array, Scalars};
use super::race::History;
use crate::ir::{Function, Object, ObjectKind, Operand};
use crate::plan::{Binding, Bound, Elements};
use crate::tensor::Tensor;

/// One field of all the structs in an argument, packed.
pub struct Unpacked {
    pub object: Object,
    parameter: usize,
    /// Where it came from, in bytes.
    source: Elements,
    bytes: Vec<u8>,
}

pub fn unpack(function: &Function, binding: &Binding, memory: &[Option<Tensor>]) -> Vec<Unpacked> {
    let fields = function.objects().filter_map(|object| {
        let data = &function[object];
        let ObjectKind::Field(field) = &data.kind else { return None };
        let parameter = function.parameters.iter().position(|parameter| {
            matches!(*parameter, Operand::Object(whole)
                if whole != object && function[whole].name == data.source_name())
        })?;
        let Bound::Tensor { elements, .. } = &binding.arguments[parameter] else { return None };
        let mut source = elements.clone();
        let within = data.extents[source.extents.len()..].iter();
        source.extents.extend(within.filter_map(|&it| Some(function.as_integer(it)? as usize)));
        source.strides.extend(field.strides.iter().map(|&stride| stride as isize));
        source.offset += field.offset as usize;
        let whole = memory[parameter].as_ref()?.buffer();
        let bytes = places(function, object, &source).flat_map(|at| &whole[at]).copied().collect();
        Some(Unpacked { object, parameter, source, bytes })
    });
    fields.collect()
}

/// Puts back the fields that may have been written.
pub fn pack(function: &Function, fields: Vec<Unpacked>, memory: &mut [Option<Tensor>]) {
    for Unpacked { object, parameter, source, bytes } in fields {
        let Some(whole) = memory[parameter].as_mut().filter(|_| function[object].is_writable())
        else {
            continue;
        };
        let whole = whole.buffer_mut();
        places(function, object, &source).flatten().zip(bytes).for_each(|(at, it)| whole[at] = it);
    }
}

impl Unpacked {
    pub fn array<'a>(&'a mut self, function: &'a Function) -> Array<'a> {
        let data = &function[self.object];
        let scalars = self.bytes.len() / data.element.scalar.size();
        let extents = self.source.extents.clone();
        let mut array = Array::packed(data, extents, Scalars::Output(&mut self.bytes));
        array.history = data.is_writable().then(|| History::new(scalars));
        array
    }
}

/// The bytes of each element, in row-major order.
fn places(
    function: &Function,
    field: Object,
    source: &Elements,
) -> impl Iterator<Item = Range<usize>> {
    let element = function[field].element;
    let size = element.scalar.size() * usize::from(element.lanes);
    let axes = source.extents.iter().zip(&source.strides);
    let steps = axes.map(|(&extent, &stride)| (0..extent as isize).map(move |at| at * stride));
    steps.multi_cartesian_product().map(move |steps| {
        let first = source.offset.wrapping_add_signed(steps.iter().sum());
        first..first + size
    })
}
