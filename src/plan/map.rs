//! The one shape of a map's tensors, folded into as few and as long axes as possible.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::bind::allocate;
use super::{Bound, Elements, Given};
use crate::error::{Result, bail};
use crate::signature::{Interface, ParameterKind, map_extent};
use crate::types::{Layout, MAX_RANK};

/// Completes the arguments that are elements of the map, and names the extents of their shape.
pub fn bind(
    interface: &Interface,
    coordinates: usize,
    given: &[Given<'_>],
    layout: Option<&Layout>,
    found: &mut [Option<Bound>],
    names: &mut BTreeMap<String, i64>,
) -> Result<()> {
    let mut first: Option<(&str, Vec<usize>)> = None;
    let mut tensors = Vec::new();
    for ((parameter, &given), bound) in interface.parameters.iter().zip(given).zip(found) {
        let ParameterKind::Element { .. } = parameter.kind else { continue };
        let name = &parameter.name;
        if bound.is_none() {
            let Some((_, shape)) = &first else {
                bail!(Argument, "the shape of `{name}` must be given, since the map has no inputs");
            };
            *bound = Some(allocate(parameter, shape.clone(), given, layout)?);
        }
        let Some(Bound::Tensor { elements, .. }) = bound else { unreachable!("it is a tensor") };
        let (other, shape) = first.get_or_insert_with(|| (name, elements.extents.clone()));
        if *shape != elements.extents {
            let found = &elements.extents;
            bail!(
                Argument,
                "a map's tensors share one shape, but `{other}` is {shape:?} and `{name}` is {found:?}"
            );
        }
        tensors.push((elements, parameter.lanes().unwrap_or(1)));
    }

    let shape = first.map(|(_, shape)| shape).unwrap_or_default();
    let strides = tensors.iter().map(|(elements, _)| &elements.strides[..]).collect_vec();
    let mut axes = fold(&shape, &strides, coordinates);
    if axes.len() > MAX_RANK {
        bail!(
            Argument,
            "a map can step along {MAX_RANK} axes, but the strides of its tensors leave {} of {shape:?} \
             apart; pack them first",
            axes.len()
        );
    }
    axes.resize(MAX_RANK, Axis { extent: 1, innermost: None });
    names.extend(axes.iter().enumerate().map(|(i, axis)| (map_extent(i), axis.extent as i64)));
    for (elements, lanes) in tensors {
        let stride = |axis: &Axis| axis.innermost.map_or(0, |axis| elements.strides[axis]);
        let (extents, strides) = axes.iter().rev().map(|axis| (axis.extent, stride(axis))).unzip();
        *elements = Elements::new(extents, strides, elements.offset, lanes);
    }
    Ok(())
}

/// Neighbouring axes that every tensor steps across evenly.
#[derive(Clone, Copy)]
struct Axis {
    extent: usize,
    /// The one of them whose stride serves for all.
    innermost: Option<usize>,
}

/// The folded axes, innermost first. The innermost `coordinates` stay as they are.
fn fold(shape: &[usize], strides: &[&[isize]], coordinates: usize) -> Vec<Axis> {
    if shape.contains(&0) {
        return vec![Axis { extent: 0, innermost: None }];
    }
    let mut axes: Vec<Axis> = Vec::new();
    for (axis, &extent) in shape.iter().enumerate().rev() {
        let continues = |inner: &Axis| {
            let steps_evenly = |strides: &&[isize]| {
                let run = inner.innermost.map(|at| strides[at] as i128 * inner.extent as i128);
                run == Some(strides[axis] as i128)
            };
            inner.extent * extent <= i32::MAX as usize && strides.iter().all(steps_evenly)
        };
        match axes.get_mut(coordinates..) {
            Some(_) if extent == 1 => {}
            Some([.., inner]) if continues(inner) => inner.extent *= extent,
            _ => axes.push(Axis { extent, innermost: Some(axis) }),
        }
    }
    axes
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    fn extents(shape: &[usize], strides: &[&[isize]], coordinates: usize) -> Vec<usize> {
        fold(shape, strides, coordinates).iter().rev().map(|axis| axis.extent).collect()
    }

    #[test]
    fn axes_merge_only_where_every_tensor_steps_evenly() {
        let (packed, padded, repeated) = (&[12, 12, 4, 1], &[15, 99, 5, 1], &[0, 0, 0, 0]);
        assert_eq!(extents(&[2, 1, 3, 4], &[packed, repeated], 0), [24]);
        assert_eq!(extents(&[2, 1, 3, 4], &[packed, padded], 0), [6, 4]);
    }

    #[test]
    fn axes_with_coordinates_stay_apart() {
        assert_eq!(extents(&[5, 2, 1, 4], &[&[8, 4, 4, 1]], 2), [10, 1, 4]);
    }

    #[test]
    fn no_extent_reaches_two_to_the_31() {
        assert_eq!(extents(&[2, 1 << 15, 1 << 15], &[&[1 << 30, 1 << 15, 1]], 0), [2, 1 << 30]);
    }
}
