//! Gives each work-group a tile of two axes, and stages what the tile reads in local memory.
//!
//! That serves values that an inner loop reuses along either axis, and loads that run across the
//! axis of the stores. Work-items past the end of an axis repeat its last iteration, so that all
//! reach the barriers, and then store nothing.

use std::mem;

use itertools::Itertools;

use super::rows::has_outward_effect;
use crate::analysis::variation::{Pattern, Variation};
use crate::ir::{
    Access, BinaryOp, Block, Builder, Comparison, Edge, For, Function, Instruction, Object,
    ObjectKind, Op, Renaming, Value,
};
use crate::schedule::flat::digits;
use crate::schedule::hints::setting;
use crate::schedule::jam::jam;
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::reuse::{Movable, Movables};
use crate::schedule::{Scheduled, Work, product};
use crate::types::{Operator, Type};

/// The iterations of an inner loop that are staged at a time.
const DEPTH: u32 = 16;
/// The local memory that every device has.
const LOCAL_BYTES: u32 = 32 << 10;
/// A tile pays once each axis fills this share of it.
const LEAST_FILL: u32 = 4;

/// One of the two tiled axes.
#[derive(Clone)]
struct Side {
    axis: Axis,
    /// The work-items along it, and the iterations that each takes.
    items: u32,
    cells: u32,
}

/// A stretch of an axis or of an inner loop, whose last iteration stands in for any beyond it.
#[derive(Clone, Copy)]
struct Window {
    index: Value,
    first: Value,
    last: Value,
    size: u32,
}

/// The last axis of the nest must be the one to coalesce.
pub fn tiled(nest: &Nest, group: u32) -> Option<Scheduled> {
    let (x, function) = (nest.axes.len().checked_sub(1)?, &nest.function);
    let variations = nest
        .axes
        .iter()
        .map(|axis| Variation::along(function, &nest.body, axis.index))
        .collect_vec();
    let movables = Movables::of(nest);
    let (y, staged) = (0..x).rev().find_map(|y| {
        let reused = [(x, y), (y, x)].map(|(along, across)| {
            movables.reused(nest.axes[along].index, nest.axes[across].index)
        });
        let staged = match reused {
            [across, down] if !across.is_empty() && !down.is_empty() => [across, down].concat(),
            _ => crosswise_loads(nest, &movables, &variations[x], &variations[y]),
        };
        (!staged.is_empty()).then_some((y, staged))
    })?;
    let head = head_length(function, &nest.body, &staged)?;
    let is_reuse = staged.iter().any(|movable| !movable.loops.is_empty());
    let across = if is_reuse { 1 << group.ilog2().div_ceil(2) } else { group.min(32) };
    let side = |axis: usize, items: u32| {
        let hint = nest
            .hints
            .iter()
            .rfind(|h| h.key == "tile" && h.variable.as_deref() == Some(nest.name(axis)));
        let cells = hint
            .map_or(if is_reuse { 4 } else { (32 / items).clamp(1, 8) }, |hint| hint.value as u32);
        Side { axis: nest.axes[axis].clone(), items, cells }
    };
    let sides = [side(x, across), side(y, group / across)];
    let widest = sides.iter().map(Side::size).max()?;
    let bytes = staged.iter().map(|m| {
        function.ty(m.value).padded_size() as u32
            * (widest + 1)
            * if is_reuse { DEPTH } else { widest }
    });
    if bytes.sum::<u32>() > LOCAL_BYTES {
        return None;
    }

    let others = (0..x).filter(|&axis| axis != y).map(|axis| nest.axes[axis].clone()).collect_vec();
    let tiles = sides
        .iter()
        .rev()
        .map(|side| side.axis.count().apply(Operator::CeilDiv, i64::from(side.size())));
    let parts = others.iter().map(Axis::count).chain(tiles).collect_vec();
    let groups = product(parts.clone());
    let mut conditions =
        vec![groups.clone().apply(Operator::Le, i64::from(i32::MAX as u32 / group))];
    conditions.extend(
        sides
            .iter()
            .map(|side| side.axis.count().apply(Operator::Ge, i64::from(side.size() / LEAST_FILL))),
    );
    let windows =
        sides.iter().map(|side| &side.axis).chain(staged.iter().filter_map(|m| m.loops.last()));
    conditions.extend(windows.map(|axis| {
        axis.count()
            .apply(Operator::Max, axis.end.clone())
            .apply(Operator::Le, i64::from(i32::MAX) / 2)
    }));

    let account = [format!(
        "each group of {group} takes a tile of {} of `{}` by {} of `{}`, staged in local memory",
        sides[1].size(),
        nest.name(y),
        sides[0].size(),
        nest.name(x),
    )];
    let settings = [x, y]
        .iter()
        .zip(&sides)
        .map(|(&axis, side)| setting("tile", Some(nest.name(axis)), side.cells))
        .collect();
    let function = nest.clone().into_function(|builder, _, body| {
        let number = builder.work_item("get_group_id", 0);
        let mut parts = digits(builder, number, &parts);
        let windows = sides
            .each_ref()
            .map(|side| side.window(builder, parts.pop().expect("each side has a part")));
        for (axis, position) in others.iter().zip(parts) {
            let [start, _] = axis.bounds(builder);
            builder.define(axis.index, Op::Exact(BinaryOp::Add, start, position));
        }
        Tile { group, windows, staged: &staged }.run(builder, &sides, body, head);
    });
    let way = Scheduled::new(vec![Work::in_groups(function, groups, group)], account);
    Some(Scheduled { name: "tiled", conditions, settings, ..way })
}

/// The loads outside any loop that are contiguous down the tile but scattered across it.
fn crosswise_loads(
    nest: &Nest,
    movables: &Movables,
    across: &Variation,
    down: &Variation,
) -> Vec<Movable> {
    let loads = nest.body.instructions.iter().filter(|instruction| match &instruction.op {
        Op::Load(access) => {
            across.pattern(access) == Pattern::Scattered && down.pattern(access) == Pattern::Run(1)
        }
        _ => false,
    });
    loads.filter_map(|load| movables.get(load.result?)).collect()
}

/// How many instructions of the body every work-item must run, if that does no harm.
fn head_length(function: &Function, body: &Block, staged: &[Movable]) -> Option<usize> {
    let is_staged =
        |inner: &Instruction| staged.iter().any(|movable| inner.result == Some(movable.value));
    let length =
        1 + body.instructions.iter().rposition(|instruction| instruction.walk().any(is_staged))?;
    let written = body
        .walk()
        .filter(|i| has_outward_effect(function, &i.op))
        .flat_map(|i| i.op.objects())
        .collect_vec();
    let mut head = body.instructions[..length].iter().flat_map(Instruction::walk);
    head.all(|i| {
        !has_outward_effect(function, &i.op) && !i.op.objects().iter().any(|o| written.contains(o))
    })
    .then_some(length)
}

impl Side {
    fn size(&self) -> u32 {
        self.items * self.cells
    }

    fn window(&self, builder: &mut Builder, part: Value) -> Window {
        let [start, end] = self.axis.bounds(builder);
        Window::new(builder, self.axis.index, [start, end], part, self.size())
    }
}

impl Window {
    fn new(
        builder: &mut Builder,
        index: Value,
        [start, end]: [Value; 2],
        part: Value,
        size: u32,
    ) -> Self {
        let distance = builder.exact_by(BinaryOp::Mul, part, size);
        Self {
            index,
            first: builder.exact(BinaryOp::Add, start, distance),
            last: builder.exact_by(BinaryOp::Sub, end, 1),
            size,
        }
    }

    /// The index at a place in the window, and whether there really is one.
    fn at(self, builder: &mut Builder, place: Value) -> (Value, Value) {
        let index = builder.exact(BinaryOp::Add, self.first, place);
        (
            builder.binary(BinaryOp::Min, index, self.last),
            builder.compare(Comparison::Le, index, self.last),
        )
    }
}

struct Tile<'s> {
    group: u32,
    /// Across, then down.
    windows: [Window; 2],
    staged: &'s [Movable],
}

impl Tile<'_> {
    fn run(&self, builder: &mut Builder, sides: &[Side; 2], mut body: Block, head: usize) {
        let own = builder.work_item("get_local_id", 0);
        let places =
            [BinaryOp::Rem, BinaryOp::Div].map(|op| builder.exact_by(op, own, sides[0].items));
        let tail = body.instructions.split_off(head);
        let mut cell = builder.block(|builder| {
            let exist = [0, 1].map(|side| {
                let (index, exists) = self.windows[side].at(builder, places[side]);
                builder.define(self.windows[side].index, Op::Copy(index));
                exists
            });
            let outside_loops = self.staged.iter().filter(|movable| movable.loops.is_empty());
            for movable in outside_loops.collect_vec() {
                let [across, down] = self.windows;
                let local = self.fill(builder, movable, [down, across]);
                builder.barrier();
                body = read_from(builder, body.clone(), movable, local, [places[1], places[0]]);
            }
            let head = builder.rewrite(body, &mut |builder, instruction| match instruction.op {
                Op::For(repeat) => self.stage_loop(builder, repeat, places),
                _ => builder.push(instruction),
            });
            builder.append(head);
            let exists = builder.binary(BinaryOp::And, exist[0], exist[1]);
            builder.when(exists, |builder| _ = builder.append(tail.into()));
        });
        for (side, place) in sides.iter().zip(places) {
            let one = mem::take(&mut cell);
            cell = builder.block(|builder| jam(builder, one, place, side.cells, side.items as i32));
        }
        builder.append(cell);
    }

    /// Runs a loop in stretches, staging for each what the tile reads in it.
    fn stage_loop(&self, builder: &mut Builder, mut repeat: For, places: [Value; 2]) {
        let staged = self
            .staged
            .iter()
            .filter(|m| m.loops.last().is_some_and(|axis| axis.index == repeat.index));
        let staged = staged.collect_vec();
        let Some(axis) = staged.first().and_then(|movable| movable.loops.last()) else {
            return builder.run(Op::For(repeat));
        };
        let bounds = axis.bounds(builder);
        let stretches =
            builder.launch(Type::I32, axis.count().apply(Operator::CeilDiv, i64::from(DEPTH)));
        let zero = builder.i32(0);
        builder.repeat("stretch", (zero, stretches), 1, |builder, stretch| {
            let window = Window::new(builder, repeat.index, bounds, stretch, DEPTH);
            let step = builder.computed(Type::I32, Some("step".into()));
            for movable in staged {
                let side = usize::from(!movable.indices.contains(&self.windows[0].index));
                let local = self.fill(builder, movable, [window, self.windows[side]]);
                repeat.body = read_from(
                    builder,
                    mem::take(&mut repeat.body),
                    movable,
                    local,
                    [step, places[side]],
                );
            }
            builder.barrier();
            let (remaining, depth) =
                (builder.exact(BinaryOp::Sub, bounds[1], window.first), builder.i32(DEPTH as i32));
            let end = builder.binary(BinaryOp::Min, remaining, depth);
            let body = builder.block(|builder| {
                builder.define(repeat.index, Op::Exact(BinaryOp::Add, window.first, step));
                builder.append(repeat.body);
            });
            builder.run(Op::For(For {
                kind: repeat.kind,
                index: step,
                start: zero,
                end,
                step: 1,
                body,
            }));
            builder.barrier();
        });
    }

    /// Has the group compute a value over two windows, into local memory indexed by their places.
    fn fill(&self, builder: &mut Builder, movable: &Movable, windows: [Window; 2]) -> Object {
        // One spare column keeps a walk down the rows out of a single bank.
        let extents = [windows[0].size, windows[1].size + 1];
        let local =
            builder.array("tile", ObjectKind::Local, builder.ty(movable.value), &extents, None);
        let scatter = |window: Window| {
            super::scatter(
                builder,
                &movable.recipe,
                &Variation::along(builder, &movable.recipe, window.index),
            )
        };
        let fastest = usize::from(scatter(windows[1]) <= scatter(windows[0]));
        let bounds = (
            builder.work_item("get_local_id", 0),
            builder.i32((windows[0].size * windows[1].size) as i32),
        );
        builder.repeat("cell", bounds, self.group as i32, |builder, cell| {
            let mut places = [BinaryOp::Rem, BinaryOp::Div]
                .map(|op| builder.exact_by(op, cell, windows[fastest].size));
            places.rotate_left(fastest);
            let mut renaming = Renaming::default();
            for (window, place) in windows.into_iter().zip(places) {
                renaming.values.insert(window.index, window.at(builder, place).0);
            }
            let recipe = renaming.duplicate(builder, &movable.recipe);
            builder.append(recipe);
            builder.store(Access::new(local, places, Edge::Inside), renaming.value(movable.value));
        });
        local
    }
}

fn read_from(
    builder: &mut Builder,
    body: Block,
    movable: &Movable,
    local: Object,
    places: [Value; 2],
) -> Block {
    let read = builder.block(|builder| {
        builder.define(movable.value, Op::Load(Access::new(local, places, Edge::Inside)))
    });
    movable.replace_in(builder, body, &read)
}
