//! Stores long vectors into a buffer whose last stride only the launch knows.
//!
//! A branch and a loop for each store of a tile would be half of its code, and slow the driver's
//! build. So the stores wait for one another, and share one of each.

use std::mem;

use foldhash::HashMap;

use super::advance;
use crate::ir::{
    Access, Block, Builder, Comparison, Edge, ForKind, Index, Instruction, Object, ObjectKind, Op,
    Value,
};
use crate::types::Type;

/// As many vectors as any CPU has registers.
const LONGEST_BATCH: usize = 32;

pub struct Scatterer {
    /// For each such buffer, the distance between lanes. Until this pass, its stores take that to be 1.
    pub strides: HashMap<Object, Value>,
    /// As a CPU's work-item is. A GPU would move a batch, or a loop that is not unrolled, from
    /// registers to the stack.
    pub is_alone_in_group: bool,
}

#[derive(Clone, Copy)]
struct Store {
    buffer: Object,
    offset: Value,
    vector: Value,
}

/// A shorter one is stored by a statement for each lane.
pub fn is_long(vector: Type) -> bool {
    vector.lanes > 4
}

impl Scatterer {
    pub fn block(&self, builder: &mut Builder, block: Block) -> Block {
        let (outer, mut batch) = (builder.open(), Vec::new());
        for mut instruction in block.instructions {
            let store = self.as_store(builder, &instruction);
            let can_wait = |first: &Store| match store {
                Some(next) => {
                    self.is_alone_in_group
                        && batch.len() < LONGEST_BATCH
                        && next.buffer == first.buffer
                        && builder.ty(next.vector) == builder.ty(first.vector)
                }
                None => commutes(&instruction, first.buffer),
            };
            if !batch.first().is_none_or(can_wait) {
                self.store(builder, &mem::take(&mut batch));
            }
            builder.span = instruction.span;
            if let Some(store) = store {
                batch.push(store);
                continue;
            }
            for inner in instruction.op.blocks_mut() {
                *inner = self.block(builder, mem::take(inner));
            }
            builder.push(instruction);
        }
        self.store(builder, &batch);
        builder.close(outer, block.result)
    }

    fn as_store(&self, builder: &Builder, instruction: &Instruction) -> Option<Store> {
        let Op::Store(ref access, vector) = instruction.op else { return None };
        let buffer = access.object;
        (self.strides.contains_key(&buffer) && is_long(builder.ty(vector))).then(|| Store {
            buffer,
            offset: access.indices[0].value,
            vector,
        })
    }

    fn store(&self, builder: &mut Builder, batch: &[Store]) {
        let Some(&first) = batch.first() else { return };
        let stride = self.strides[&first.buffer];
        let one = builder.integer(builder.ty(stride), 1);
        let condition = builder.compare(Comparison::Eq, stride, one);
        let then = builder.block(|builder| {
            for it in batch {
                builder.store(Access::new(it.buffer, [it.offset], Edge::Inside), it.vector);
            }
        });
        let otherwise = builder.block(|builder| {
            if batch.len() == 1 {
                return self.by_lanes(builder, first);
            }
            let offsets = array_of(builder, "offsets", batch, |it| it.offset);
            let vectors = array_of(builder, "vectors", batch, |it| it.vector);
            self.repeat(builder, "store", batch.len() as i32, |builder, number| {
                let [offset, vector] = [offsets, vectors]
                    .map(|array| builder.load(Access::new(array, [number], Edge::Inside)));
                self.by_lanes(builder, Store { offset, vector, ..first });
            });
        });
        builder.run(Op::If { condition, then, otherwise });
    }

    fn by_lanes(&self, builder: &mut Builder, Store { buffer, offset, vector }: Store) {
        let ty = builder.ty(vector);
        self.repeat(builder, "lane", ty.lanes.into(), |builder, lane| {
            let place = advance(builder, offset, lane, self.strides[&buffer]);
            let lane = Index { value: lane, edge: Edge::Inside };
            let scalar = builder.compute(ty.lane(), Op::Extract { vector, lane });
            builder.store(Access::new(buffer, [place], Edge::Inside), scalar);
        });
    }

    fn repeat(
        &self,
        builder: &mut Builder,
        name: &str,
        count: i32,
        body: impl FnOnce(&mut Builder, Value),
    ) {
        let kind = if self.is_alone_in_group { ForKind::Rolled } else { ForKind::Serial };
        let bounds = (builder.i32(0), builder.i32(count));
        builder.repeat_as(kind, name, bounds, body);
    }
}

/// Whether a store to `buffer` can as well come after the instruction.
fn commutes(instruction: &Instruction, buffer: Object) -> bool {
    instruction.walk().all(|it| match &it.op {
        Op::Load(access) | Op::Store(access, _) => access.object != buffer,
        Op::Declare { .. } | Op::If { .. } => true,
        op => op.is_pure(),
    })
}

fn array_of(
    builder: &mut Builder,
    name: &str,
    batch: &[Store],
    part: fn(&Store) -> Value,
) -> Object {
    let (element, length) = (builder.ty(part(&batch[0])), batch.len() as u32);
    let array = builder.array(name, ObjectKind::Private, element, &[length], None);
    for (store, number) in batch.iter().zip(0..) {
        let number = builder.i32(number);
        builder.store(Access::new(array, [number], Edge::Inside), part(store));
    }
    array
}
