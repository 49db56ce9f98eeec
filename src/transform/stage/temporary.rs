//! Scratch tensors that last no longer than an iteration, and how code uses their parts.

use foldhash::HashMap;
use itertools::Itertools;

use crate::analysis::variation::Variation;
use crate::ir::{
    Access, Block, Builder, Edge, For, ForKind, Function, Instruction, Object, Op, Value,
};
use crate::types::Type;

/// A scratch tensor of which an iteration reads only what it has written itself.
#[derive(Clone, Debug)]
pub struct Temporary {
    pub tensor: Object,
    /// The axes that choose an iteration's part. It has one index along each, which is in range.
    pub outer: Vec<usize>,
}

impl Temporary {
    /// Appends loops that store `value` all through the part at these `outer` indices.
    pub fn fill(&self, builder: &mut Builder, outer: &[Value], value: Value) {
        let (start, extents) = (builder.i32(0), builder[self.tensor].extents.clone());
        let (mut indices, mut loops) = (Vec::new(), Vec::new());
        for (axis, end) in extents.into_iter().enumerate() {
            indices.push(match self.outer.iter().position(|&it| it == axis) {
                Some(position) => outer[position],
                None => {
                    let index = builder.computed(Type::I32, Some("element".into()));
                    loops.push((index, end));
                    index
                }
            });
        }
        let mut body =
            builder.block(|it| it.store(Access::new(self.tensor, indices, Edge::Inside), value));
        for (index, end) in loops.into_iter().rev() {
            let repeat = For { kind: ForKind::PARALLEL, index, start, end, step: 1, body };
            body = builder.block(|builder| builder.run(Op::For(repeat)));
        }
        builder.append(body);
    }
}

pub fn uses(block: &Block, tensor: Object) -> impl Iterator<Item = &Instruction> {
    block.walk().filter(move |it| it.op.objects().contains(&&tensor))
}

pub fn places(block: &Block, tensor: Object) -> impl Iterator<Item = &Access> {
    uses(block, tensor).filter_map(|it| it.op.access())
}

pub fn for_each_place(block: &mut Block, tensor: Object, mut visit: impl FnMut(&mut Access)) {
    block.walk_mut(&mut |it| {
        it.op.access_mut().filter(|it| it.object == tensor).into_iter().for_each(&mut visit)
    });
}

/// The axes of a tensor along which one run of `body` stays at one index.
pub fn fixed_axes(function: &Function, body: &Block, tensor: Object) -> Vec<usize> {
    // Each loop works out its own indices, so those that are worked out alike count as one.
    let (mut firsts, mut computed) =
        (HashMap::<Value, Option<Value>>::default(), HashMap::default());
    let first = |firsts: &HashMap<_, _>, value| firsts.get(&value).copied().unwrap_or(Some(value));
    for instruction in body.walk() {
        let Some(value) = instruction.defines() else { continue };
        let mut op = Some(&instruction.op).filter(|op| op.is_pure()).cloned();
        let are_fixed = op
            .iter_mut()
            .flat_map(Op::values_mut)
            .all(|operand| first(&firsts, *operand).inspect(|&it| *operand = it).is_some());
        let op = op.filter(|_| are_fixed);
        firsts
            .insert(value, op.map(|op| *computed.entry((function.ty(value), op)).or_insert(value)));
    }
    let rank = function[tensor].extents.len();
    let has_runs = uses(body, tensor).any(|it| function.elements_touched(it) > 1);
    let is_fixed = |&axis: &usize| {
        let mut indices = places(body, tensor).map(|it| first(&firsts, it.indices[axis].value));
        matches!(indices.all_equal_value(), Ok(Some(_)))
    };
    (0..rank - usize::from(has_runs)).filter(is_fixed).collect()
}

/// Whether the index along one of a tensor's `outer` axes depends on the loop whose `body` this is.
pub fn picks_part(
    function: &Function,
    body: &Block,
    index: Value,
    tensor: Object,
    outer: &[usize],
) -> bool {
    let variation = Variation::along(function, body, index);
    places(body, tensor)
        .all(|it| outer.iter().any(|&axis| variation.varies(it.indices[axis].value)))
}
