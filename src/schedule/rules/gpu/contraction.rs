//! Finds the loops that read one thing along some axes and another along others, as a product does.

use itertools::Itertools;

use super::patterns::{Survey, scatter};
use crate::ir::{For, Value};
use crate::schedule::survey::effects::sets_outer_variable;
use crate::schedule::survey::ranges::{fusable, ranges};
use crate::schedule::survey::reuse::{Movable, Movables};
use crate::transform::accumulate::may_regroup;

pub struct Contraction {
    /// The loops to fuse into the columns of a tile, and those into its rows. The columns may be a
    /// reduction or a `forall` around the contraction, rather than axes.
    pub sides: [Vec<Value>; 2],
    pub depths: Vec<Depth>,
}

/// The loops to fuse into one that is staged, and what it reads along each side.
pub struct Depth {
    pub loops: Vec<Value>,
    pub operands: [Vec<Movable>; 2],
}

impl Depth {
    /// The loop that the others are fused into.
    pub fn end(&self) -> Value {
        self.loops[self.loops.len() - 1]
    }
}

impl Contraction {
    /// The loop that each side is fused into.
    pub fn ends(&self) -> [Value; 2] {
        self.sides.each_ref().map(|side| side[side.len() - 1])
    }

    pub fn of(survey: &Survey) -> Option<Self> {
        let (nest, movables) = (survey.nest, Movables::of(survey.nest));
        let is_free = |it: &&For| match it.kind.is_parallel() {
            true => !sets_outer_variable(&nest.function, &it.body),
            false => may_regroup(&nest.function, it, survey.float),
        };
        let outer = nest.body.instructions.iter().filter_map(|it| it.as_for()).filter(is_free);
        // Any other loop beside it would be repeated by each column's work-item.
        let alone =
            nest.body.instructions.iter().filter(|it| !it.op.blocks().is_empty()).count() == 1;
        let outer =
            outer.filter(|it| alone && ranges(it).len() == 1 && nest.range(it.index).is_some());
        // What the loops read is staged, so the columns are to suit the accesses outside them.
        let rest = nest.body.instructions.iter().filter(|it| it.as_for().is_none());
        let rest = rest.cloned().collect_vec().into();
        let unstaged = |axis| scatter(&nest.function, &rest, axis);
        let mut columns = survey.axes.last().copied().into_iter().chain(outer.map(|it| it.index));
        columns.find_map(|x| {
            let mut rows = survey.axes.iter().rev().filter(|&&y| y != x);
            rows.find_map(|&y| {
                let is_turned = nest.axis(x).is_some() && unstaged(y) < unstaged(x);
                Self::between(survey, &movables, if is_turned { [y, x] } else { [x, y] })
            })
        })
    }

    fn between(survey: &Survey, movables: &Movables, [x, y]: [Value; 2]) -> Option<Self> {
        let nest = survey.nest;
        let reused = [movables.reused(x, y), movables.reused(y, x)];
        let depth_of = |movable: &Movable| movable.loops.last().map(|axis| axis.index);
        let innermost = reused[0].iter().filter_map(depth_of).unique().filter(|&k| k != x);
        let depths = innermost.filter_map(|k| {
            let within = |all: &Vec<Movable>| {
                all.iter().filter(|it| depth_of(it) == Some(k)).cloned().collect_vec()
            };
            let operands = reused.each_ref().map(within);
            let around = operands[1].first()?.loops.iter().rev().skip(1);
            let is_in_step = around.into_iter().all(|axis| nest.range(axis.index).is_some());
            let chain = nest.loops().map(ranges).find(|chain| chain[chain.len() - 1].index == k)?;
            let loops = fusable(&nest.function, &chain).iter().map(|it| it.index).collect_vec();
            let is_innermost = !chain[chain.len() - 1].body.has_loop();
            (is_in_step && is_innermost && !loops.contains(&x)).then_some(Depth { loops, operands })
        });
        let depths = depths.collect_vec();
        depths.first()?;
        let is_read_along = |side: usize, axis: &Value| {
            depths.iter().flat_map(|it| &it.operands[side]).any(|it| it.indices.contains(axis))
        };
        // A bound that moves with an axis could not be solved for once that is fused.
        let is_box =
            nest.live.is_empty() && depths.iter().all(|it| nest.range(it.loops[0]).is_some());
        let sides = [(0, x), (1, y)].map(|(side, own)| {
            let can_join = |axis: &&Value| {
                is_box
                    && nest.axis(own).is_some()
                    && ![x, y].contains(axis)
                    && is_read_along(side, axis)
                    && !is_read_along(1 - side, axis)
            };
            survey.axes.iter().filter(can_join).copied().chain([own]).collect()
        });
        Some(Self { sides, depths })
    }
}
