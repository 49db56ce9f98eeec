//! Where a stage reads and writes, in terms that can be compared with another's.

use itertools::Itertools;

use super::cost::is_long;
use crate::ir::{Block, Edge, Function, Instruction, Object, ObjectKind, Op, Value};
use crate::schedule::nest::Nest;
use crate::schedule::survey::affine::{Affine, Definitions};
use crate::transform::stage::size;
use crate::types::Formula;

/// One use of a tensor or an image.
pub struct Touch {
    pub tensor: String,
    pub writes: bool,
    /// Whether it is a load or a store of one whole element, in the body.
    pub is_plain: bool,
    pub can_fault: bool,
    pub is_in_long_loop: bool,
    /// Outermost first. An image has none.
    pub dimensions: Vec<Dimension>,
}

pub struct Dimension {
    pub extent: Formula,
    pub edge: Edge,
    pub reach: Option<Reach>,
    /// The positions of the axes that the index depends on.
    pub axes: Vec<usize>,
}

/// The indices `scale * axis + base + offset`, where inner loops go through the offsets.
#[derive(Clone, PartialEq)]
pub struct Reach {
    /// By its position in the nest.
    pub axis: usize,
    pub scale: i64,
    pub base: Affine<Formula>,
    /// The least and the greatest.
    pub offsets: [i64; 2],
}

/// An instruction, and the loops around it, outermost first.
pub type Placed<'b> = (&'b Instruction, Vec<&'b Op>);

/// What every stage knows an object by, if they can share it. A struct's fields all go by its name.
pub fn tensor_name(function: &Function, object: Object) -> Option<&str> {
    let data = &function[object];
    match data.kind {
        ObjectKind::Field(_) => Some(data.source_name()),
        ObjectKind::Tensor(_) | ObjectKind::Scratch | ObjectKind::Image(..) => Some(&data.name),
        _ => None,
    }
}

pub fn placed(block: &Block) -> Vec<Placed<'_>> {
    let all = block.instructions.iter().flat_map(|instruction| {
        let op = &instruction.op;
        let mut inner = op.blocks().into_iter().flat_map(placed).collect_vec();
        if let Op::For(_) | Op::Loop(_) = op {
            inner.iter_mut().for_each(|(_, loops)| loops.insert(0, op));
        }
        [(instruction, Vec::new())].into_iter().chain(inner)
    });
    all.collect()
}

/// All the touches of a nest, in order. `faulting` has the loads that can fault, by their results.
pub fn touches(nest: &Nest, faulting: &[Value]) -> Vec<Touch> {
    let (function, mut touches) = (&nest.function, Vec::new());
    let definitions = Definitions::of([&nest.prelude, &nest.body]);
    for (block, is_body) in [(&nest.prelude, false), (&nest.body, true)] {
        for (instruction, loops) in placed(block) {
            let op = &instruction.op;
            for &object in op.objects() {
                let Some(tensor) = tensor_name(function, object) else { continue };
                let (data, access) = (&function[object], op.access());
                let indices = access.into_iter().flat_map(|it| &it.indices).zip(&data.extents);
                let mut dimensions = indices
                    .map(|(index, &extent)| Dimension {
                        extent: size(function, extent),
                        edge: index.edge,
                        reach: reach(nest, &definitions, index.value),
                        axes: axes_behind(nest, &definitions, index.value),
                    })
                    .collect_vec();
                if let Some(reach) = dimensions.last_mut().and_then(|it| it.reach.as_mut()) {
                    reach.offsets[1] += i64::from(function.elements_touched(instruction)) - 1;
                }
                let is_whole =
                    instruction.moved().is_some_and(|it| function.ty(it) == data.element);
                touches.push(Touch {
                    tensor: tensor.into(),
                    writes: op.written(function).contains(&object),
                    is_plain: is_body && is_whole && access.is_some_and(|it| it.skip == 0),
                    can_fault: instruction.result.is_some_and(|it| faulting.contains(&it)),
                    is_in_long_loop: loops.iter().any(|it| is_long(function, it)),
                    dimensions,
                });
            }
        }
    }
    touches
}

/// The range of an inner loop, if that is constant.
pub fn constant_range(nest: &Nest, index: Value) -> Option<[i64; 2]> {
    let range = nest.range(index)?;
    Some([range.start.as_constant()?, range.end.as_constant()?])
}

pub fn reach(nest: &Nest, definitions: &Definitions, index: Value) -> Option<Reach> {
    let Affine { terms, constant } = definitions.modular(&nest.function, index);
    let (mut moving, mut base, mut offsets) = (Vec::new(), Affine::constant(0), [constant; 2]);
    for (term, coefficient) in terms {
        if let Some(axis) = nest.axes.iter().position(|it| it.index == term) {
            moving.push((axis, coefficient));
        } else if let Some(formula) = nest.function.as_formula(term) {
            base = base.plus(coefficient, &Affine::term(formula))?;
        } else {
            let [start, end] = constant_range(nest, term)?;
            let [first, last] = [start, end - 1].map(|it| it * coefficient);
            offsets = [offsets[0] + first.min(last), offsets[1] + first.max(last)];
        }
    }
    let (axis, scale) = moving.into_iter().exactly_one().ok()?;
    Some(Reach { axis, scale, base, offsets })
}

fn axes_behind(nest: &Nest, definitions: &Definitions, index: Value) -> Vec<usize> {
    let behind = definitions.slice(index).uses().chain([index]).collect_vec();
    nest.axes.iter().positions(|axis| behind.contains(&axis.index)).collect()
}

impl Dimension {
    /// The element that an iteration of an axis has to itself, as a distance from that axis.
    pub fn own_element(&self, axis: usize) -> Option<Affine<Formula>> {
        let Reach { base, offsets: [least, greatest], .. } =
            self.reach.as_ref().filter(|it| it.axis == axis && it.scale == 1)?;
        (least == greatest && !self.has_edge_mode()).then(|| base.clone().offset(*least))
    }

    pub fn has_edge_mode(&self) -> bool {
        !matches!(self.edge, Edge::Inside | Edge::Fault)
    }
}

impl Touch {
    pub fn moves_with(&self, axis: usize) -> bool {
        self.dimensions.iter().any(|it| it.axes.contains(&axis))
    }
}
