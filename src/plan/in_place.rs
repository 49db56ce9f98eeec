//! A map whose result is one of its inputs.
//!
//! Kernels take it that nothing changes their inputs: the pointers are `restrict`, a result may be
//! filled with zeros first, and a schedule may compute an element twice. So they read a snapshot.

use itertools::Itertools;

use super::{Binding, Given, Place, bind};
use crate::error::Result;
use crate::signature::{Interface, ParameterKind};
use crate::types::View;

/// As [`bind()`], and gives the positions of the inputs that are the very view that the result is.
/// Those are bound to a new buffer, which the caller fills with the bytes that the view reaches.
pub fn bind_in_place(interface: &Interface, given: &[Given<'_>]) -> Result<(Binding, Vec<usize>)> {
    let is_element =
        |at: usize| matches!(interface.parameters[at].kind, ParameterKind::Element { .. });
    let (result, place, inputs) = match given.split_last() {
        Some((&Given::Array(view, place), inputs)) if !view.is_empty() => (view, place, inputs),
        _ => return Ok((bind(interface, given)?, Vec::new())),
    };
    let is_result = |input: &Given<'_>| matches!(*input, Given::Array(view, at) if at == place && is_same(view, result));
    let overwritten = inputs.iter().positions(is_result).filter(|&at| is_element(at)).collect_vec();

    let snapshot = Place { allocation: !place.allocation, start: 0 };
    let (trimmed, mut given) = (result.trimmed(), given.to_vec());
    overwritten.iter().for_each(|&at| given[at] = Given::Array(&trimmed, snapshot));
    Ok((bind(interface, &given)?, overwritten))
}

fn is_same(a: &View, b: &View) -> bool {
    let mut axes = itertools::izip!(&a.shape, &a.strides, &b.strides);
    (a.scalar, &a.shape, a.offset, &a.layout) == (b.scalar, &b.shape, b.offset, &b.layout)
        && axes.all(|(&extent, first, second)| extent == 1 || first == second)
}
