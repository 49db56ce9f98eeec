//! Asks for what a loop will read from a long stream, well before it gets there.
//!
//! A core's own prefetcher stays too close behind the loads to hide main memory from a register tile,
//! and loses its way among short rows that are read side by side.

use std::mem;

use itertools::Itertools;

use super::survey::affine::Definitions;
use crate::builtin::{AddressSpace, CType, Declaration};
use crate::ir::BinaryOp::{Add, Div, Mul, Sub};
use crate::ir::{
    Access, BinaryOp, Builder, Comparison, Edge, For, ForKind, Function, Op, Operand, Renaming,
    Value,
};
use crate::types::{Scalar, Type};

/// A buffer that a kernel's innermost loops read once, and in order.
#[derive(Clone)]
pub enum Stream {
    Panels(String),
    /// Each tile reads several rows side by side, and the next tile has those that follow.
    Rows(String),
}

/// How far ahead to ask, in bytes. An address beyond the buffer is harmless, since nothing is loaded.
const IN_PANELS: i64 = 16 << 10;
const BEYOND_ROWS: i64 = 4 << 10;
/// A larger next tile would not stay in the cache.
const LARGEST_TILE: i64 = 256 << 10;
/// The core follows longer rows better by itself, since each has about a page of its own.
const LONGEST_ROW: i64 = 3 << 10;
const LINE: usize = 64;
/// With fewer loads than this, a loop is only the edge of a tile.
const LEAST_LOADS: usize = 4;

impl Stream {
    pub fn name(&self) -> &str {
        let (Self::Panels(name) | Self::Rows(name)) = self;
        name
    }

    /// Takes a legalised kernel.
    pub fn prefetch(&self, function: &mut Function) {
        function.rewrite(|builder, mut instruction| {
            if let Op::For(repeat) = &mut instruction.op
                && is_busy(repeat)
            {
                self.prefetch_in(builder, repeat);
            }
            builder.push(instruction);
        });
    }

    /// Each turn asks for as many bytes as it reads, in the order of memory.
    fn prefetch_in(&self, builder: &mut Builder, repeat: &mut For) -> Option<()> {
        let loads = repeat.body.instructions.iter().filter_map(|step| match &step.op {
            Op::Load(access) if builder[access.object].name == self.name() => {
                Some((access, builder.ty(step.result?)))
            }
            _ => None,
        });
        let loads = loads.collect_vec();
        let bytes: usize = loads.iter().map(|(_, ty)| ty.padded_size()).sum();
        let (first, _) = loads.into_iter().find(|(_, ty)| ty.is_vector())?;
        let (buffer, origin) =
            (first.object, at_first_turn(builder, repeat, first.indices[0].value)?);
        let size = builder[buffer].element.scalar.size();
        let [distance, pace] =
            self.course(builder, repeat, bytes, size).map(|it| by(builder, Div, it, size as i32));
        let origin = builder.convert(origin, Scalar::I64);
        let origin = builder.exact(Add, origin, distance);
        repeat.body = builder.block(|builder| {
            let turn = turns_until(builder, repeat, repeat.index);
            let advance = builder.exact(Mul, turn, pace);
            let place = builder.exact(Add, origin, advance);
            for line in (0..bytes).step_by(LINE) {
                let place = by(builder, Add, place, (line / size) as i32);
                fetch(builder, Access::new(buffer, [place], Edge::Inside));
            }
            builder.append(mem::take(&mut repeat.body));
        });
        Some(())
    }

    /// How far ahead of the first load the requests start, and how far they move in a turn, in bytes.
    /// A turn reads `bytes` in all, in scalars of `size`.
    fn course(&self, builder: &mut Builder, repeat: &For, bytes: usize, size: usize) -> [Value; 2] {
        let pace = builder.integer(Type::I64, bytes as i64);
        if let Self::Panels(_) = self {
            return [builder.integer(Type::I64, IN_PANELS), pace];
        }
        let along_row = i64::from(repeat.step) * size as i64;
        let most_turns = (LARGEST_TILE / bytes as i64).min(LONGEST_ROW / along_row);
        let [most_turns, still] = [most_turns, 0].map(|it| builder.integer(Type::I64, it));
        let turns = turns_until(builder, repeat, repeat.end);
        let tile = builder.exact(Mul, turns, pace);
        let fits = builder.compare(Comparison::Le, turns, most_turns);
        let distance = builder.exact_by(Add, tile, BEYOND_ROWS);
        [distance, pace].map(|it| builder.select(fits, it, still))
    }
}

/// Appends what computes a value of a loop's body as its first turn would, if that is only arithmetic.
fn at_first_turn(builder: &mut Builder, repeat: &For, value: Value) -> Option<Value> {
    let recipe = Definitions::of([&repeat.body]).slice(value);
    let mut others = repeat.body.walk().filter(|it| !it.op.is_speculable(builder));
    let needed = recipe.uses().chain([value]).collect_vec();
    (!others.any(|it| it.defines().is_some_and(|it| needed.contains(&it)))).then(|| {
        let mut renaming = Renaming::replacing(repeat.index, repeat.start);
        let copy = renaming.duplicate(builder, &recipe);
        builder.append(copy);
        renaming.value(value)
    })
}

/// As an `i64`.
fn turns_until(builder: &mut Builder, repeat: &For, index: Value) -> Value {
    let [start, index] = [repeat.start, index].map(|it| builder.convert(it, Scalar::I64));
    let is_from_zero = builder.as_integer(start) == Some(0);
    let length = if is_from_zero { index } else { builder.exact(Sub, index, start) };
    by(builder, Div, length, repeat.step)
}

/// Leaves out what changes nothing, since no later pass would.
fn by(builder: &mut Builder, op: BinaryOp, value: Value, constant: i32) -> Value {
    match (op, constant) {
        (Add, 0) | (Div, 1) => value,
        _ => builder.exact_by(op, value, constant),
    }
}

fn is_busy(For { kind, body, .. }: &For) -> bool {
    let loads = body.instructions.iter().filter(|it| matches!(it.op, Op::Load(_)));
    *kind != ForKind::Short && !body.has_loop() && loads.count() >= LEAST_LOADS
}

fn fetch(builder: &mut Builder, place: Access) {
    let (scalar, count) =
        (builder[place.object].element.scalar, builder.integer(Scalar::U64.into(), 1));
    let types = [CType::pointer(AddressSpace::Global, scalar), builder.ty(count).into()];
    let declaration = Declaration::new("prefetch", &types).expect("it takes any number");
    builder.run(Op::Native(declaration.into(), vec![Operand::Element(place), count.into()]));
}
