//! Gives all the rows of a block loops of one length, and keeps each from acting beyond its own.

use foldhash::HashMap;
use itertools::Itertools;

use crate::ir::{Block, Builder, Comparison, For, Function, Object, Op, Renaming, Value};
use crate::schedule::apply::extremes;
use crate::schedule::branches::predicated;
use crate::schedule::survey::affine::Definitions;
use crate::types::Scalar;

pub struct Ragged {
    definitions: Definitions,
    rows: Value,
    /// The first and the last row of the block.
    corners: [Value; 2],
}

impl Ragged {
    pub fn new(body: &Block, rows: Value, corners: [Value; 2]) -> Self {
        Self { definitions: Definitions::of([body]), rows, corners }
    }

    /// Where the shortest and the longest of the rows' loops end.
    pub fn ends(&self, builder: &mut Builder, repeat: &For) -> [Value; 2] {
        if builder.as_formula(repeat.end).is_some() {
            return [repeat.end; 2];
        }
        let end = self.definitions.exact(builder, repeat.end);
        extremes(builder, &end, &[(self.rows, self.corners)])
            .map(|it| builder.convert(it, Scalar::I32))
    }

    fn is_ragged(&self, function: &Function, repeat: &For) -> bool {
        self.definitions.exact(function, repeat.end).coefficient(&self.rows) != 0
    }

    /// Whether each row touches a temporary only at the indices of ragged loops that end together, and so
    /// never reads what is stored past their end.
    pub fn confines(&self, function: &Function, body: &Block, temporary: Object) -> bool {
        let ragged =
            body.walk().filter_map(|it| it.as_for()).filter(|it| self.is_ragged(function, it));
        let ends: HashMap<_, _> =
            ragged.map(|it| (it.index, self.definitions.exact(function, it.end))).collect();
        let places =
            body.walk().filter_map(|it| it.op.access()).filter(|it| it.object == temporary);
        let mut limits = places.map(|place| {
            place.indices.iter().zip(0..).find_map(|(it, axis)| Some((axis, ends.get(&it.value)?)))
        });
        limits.all_equal_value().is_ok_and(|limit| limit.is_some())
    }

    /// The block, with every loop as long as in the longest row. The `confined` temporaries need no masks.
    pub fn level(&self, builder: &mut Builder, block: Block, confined: &[Object]) -> Block {
        let passes =
            block.instructions.iter().filter_map(|it| it.as_for()).map(|it| it.index).collect_vec();
        builder.rewrite(block, &mut |builder, instruction| {
            let Some(repeat) = instruction.as_for().filter(|it| self.is_ragged(builder, it)) else {
                return builder.push(instruction);
            };
            let ([least, most], mut start) = (self.ends(builder, repeat), repeat.start);
            // An inner loop is too busy for masks, so it has them only where it needs them.
            if !passes.contains(&repeat.index) {
                let whole =
                    builder.block(|it| it.run(Op::For(For { end: least, ..repeat.clone() })));
                let whole = Renaming::default().duplicate(builder, &whole);
                builder.append(whole);
                start = least;
            }
            let body = builder.block(|builder| {
                let is_own = builder.compare(Comparison::Lt, repeat.index, repeat.end);
                let body = predicated(builder, repeat.body.clone(), is_own, confined);
                builder.append(body);
            });
            builder.run(Op::For(For {
                kind: repeat.kind.clone(),
                start,
                end: most,
                body,
                ..*repeat
            }));
        })
    }
}
